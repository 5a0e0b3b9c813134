"""Converts many seeded TensorFlow and JAX models, and holds each file in LiteRT against the framework run eagerly.

python benchmarks/differential_graphs.py 2000
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import jax

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.graph_cases.judging import OUTCOMES, judge

BATCH = 50


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--verbose", action="store_true", help="print every model that is not right")
    args = parser.parse_args()
    jax.config.update("jax_disable_most_optimizations", True)  # Compiling each eager op takes most of the time.
    counts: Counter[str] = Counter()
    seeds = range(args.first, args.first + args.count)
    for start in range(0, args.count, BATCH):
        for finding in judge(seeds[start : start + BATCH]):
            counts[finding.outcome] += 1
            if finding.outcome in ("wrong", "crashed") or (args.verbose and finding.outcome != "right"):
                print(f"{finding.outcome}, seed {finding.seed}: {finding.description}\n    {finding.detail}")
        print(", ".join(f"{counts[name]} {name}" for name in OUTCOMES), flush=True)
    return int(counts["wrong"] + counts["crashed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
