"""Converts architectures from transformers out of `.pt2` files, and holds them against eager PyTorch at two sizes.

    python benchmarks/torch_architectures.py DIR [NAME...]

The models have small random configs. They are exported to DIR once, which needs torch and transformers.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from litesmith import LitesmithError
from support.torch_architectures import ARCHITECTURES, TOLERANCE, export, measure


def main(root, names):
    print("| architecture | dynamic | operators | error | check |\n|---|---|---|---|---|")
    failures = 0
    for name in names or ARCHITECTURES:
        architecture = ARCHITECTURES[name]
        if not (root / name / "io.npz").exists():
            export(architecture, root / name)
        try:
            report, error = measure(root / name)
        except LitesmithError as refusal:
            print(f"| {name} | | | | {refusal.problems[0].message} |", flush=True)
            failures += 1
            continue
        dynamic, ops = " and ".join(architecture.dynamic), sum(report.ops.values())
        print(f"| {name} | {dynamic} | {ops} | {error:.1e} | {report.check.status} |", flush=True)
        failures += not error <= TOLERANCE
    print(f"\n{len(names or ARCHITECTURES) - failures} of {len(names or ARCHITECTURES)} match to {TOLERANCE}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
