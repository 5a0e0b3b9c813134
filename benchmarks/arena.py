"""Holds the arena estimate against what LiteRT Micro reports, for float and for int8 models.

python benchmarks/arena.py ../shared/models/mlperf_*
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from targets import Case

from litesmith.importers import load
from litesmith.targets.arena import arena_bytes
from support.runtimes import micro_arenas


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+", type=Path)
    for folder in parser.parse_args().cases:
        case = Case(folder, fixed_sizes=True)
        with tempfile.TemporaryDirectory() as scratch:
            samples, output = Path(scratch, "samples.npz"), Path(scratch, "model.tflite")
            np.savez(samples, **{name: [inputs[name] for inputs, _ in case.calls] for name in case.spec["inputs"]})
            for label, flags in (("float", []), ("int8", ["--quantize", "int8", "--calibration", str(samples)])):
                case.flags += flags
                if refusal := case.convert("micro", output):
                    print(f"{folder.name}, {label}: {refusal}")
                    continue
                estimate, (reported,) = arena_bytes(load(output)), micro_arenas([output.read_bytes()])
                print(f"{folder.name}, {label}: {estimate} against {reported}, {estimate / reported - 1:+.1%}")


if __name__ == "__main__":
    main()
