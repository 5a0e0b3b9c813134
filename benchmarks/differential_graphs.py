"""Converts many seeded TensorFlow, JAX or PyTorch models, and holds each file in LiteRT against the eager framework.

python benchmarks/differential_graphs.py 2000
python benchmarks/differential_graphs.py 2000 --torch
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.graph_cases.judging import OUTCOMES, judge, pytorch, tensorflow_or_jax

BATCH = 50


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--verbose", action="store_true", help="print every model that is not right")
    parser.add_argument("--torch", action="store_true", help="PyTorch models, instead of TensorFlow and JAX ones")
    args = parser.parse_args()
    if not args.torch:
        import jax

        jax.config.update("jax_disable_most_optimizations", True)  # Compiling each eager op takes most of the time.
    counts: Counter[str] = Counter()
    seeds = range(args.first, args.first + args.count)
    for start in range(0, args.count, BATCH):
        for finding in judge(seeds[start : start + BATCH], pytorch if args.torch else tensorflow_or_jax):
            counts[finding.outcome] += 1
            if finding.outcome in ("wrong", "crashed") or (args.verbose and finding.outcome != "right"):
                print(f"{finding.outcome}, seed {finding.seed}: {finding.description}\n    {finding.detail}")
        print(", ".join(f"{counts[name]} {name}" for name in OUTCOMES), flush=True)
    return int(counts["wrong"] + counts["crashed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
