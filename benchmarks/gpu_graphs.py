"""Legalizes many random graphs for the GPU, runs each there, and prints each failure shrunk, as MLIR.

python benchmarks/gpu_graphs.py 1000
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from litesmith.ir.text import print_module
from support.gpu import has_gpu
from support.gpu_graphs import Graph, outcome, shrink

FAULTS = ("failed", "changed", "refused")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    args = parser.parse_args()
    if not has_gpu():
        parser.error("LiteRT finds no GPU; docs/gpu.md shows how to install a software one")
    counts: Counter[str] = Counter()
    for seed in range(args.first, args.first + args.count):
        status, _ = outcome(Graph.numbered(seed))
        counts[status] += 1
        if status in FAULTS:
            smallest = shrink(Graph.numbered(seed))
            print(f"// seed {seed}: {outcome(smallest)[1]!r}\n{print_module(smallest.build())}", flush=True)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()))
    return int(any(counts[status] for status in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
