"""Checks many random chains of ops against LiteRT, and prints each failure shrunk, as MLIR.

python benchmarks/random_chains.py 5000
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from litesmith.ir.text import print_module
from litesmith.runtime.litert import LiteRT
from support.chains import Chain, outcome, shrink


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    args = parser.parse_args()
    counts: Counter[str] = Counter()
    with LiteRT() as runtime:
        for seed in range(args.first, args.first + args.count):
            status, _ = outcome(Chain.numbered(seed), runtime)
            counts[status] += 1
            if status in ("failed", "refused"):
                smallest = shrink(Chain.numbered(seed), runtime)
                print(
                    f"// seed {seed}: {outcome(smallest, runtime)[1]!r}\n{print_module(smallest.build())}", flush=True
                )
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()))
    return int(counts["failed"] + counts["refused"] > 0)


if __name__ == "__main__":
    sys.exit(main())
