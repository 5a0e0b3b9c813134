"""Set LITESMITH_CHAINS for another number of chains; benchmarks/random_chains.py makes long runs."""

import os

from litesmith.ir.text import print_module
from litesmith.runtime.litert import LiteRT
from support.chains import Chain, outcome, shrink

COUNT = int(os.environ.get("LITESMITH_CHAINS", "300"))


def test_random_chains_compute_the_same_in_litert():
    passed = 0
    with LiteRT() as runtime:
        for seed in range(COUNT):
            status, reason = outcome(Chain.numbered(seed), runtime)
            if status in ("failed", "refused"):
                smallest = shrink(Chain.numbered(seed), runtime)
                raise AssertionError(f"chain {seed} {status}: {reason}\n{print_module(smallest.build())}")
            passed += status == "passed"
    assert passed >= 0.75 * COUNT, "too many chains are constant to prove anything"
