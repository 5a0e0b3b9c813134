"""Sends every float model of a folder of cases through every mode, and prints what the guard measured.

    python benchmarks/quantization_modes.py ../shared/models [--modes int8 auto] [--only NAME...]

Each model is calibrated on variations of the inputs in its io.npz. Exits 1 if a conversion crashes, or if a mode that
should take any model refuses one.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

import litesmith
from litesmith.cli.main import build_parser
from litesmith.errors import InternalError, LitesmithError

MODES = ("fp16", "weights", "dynamic", "int8", "int16x8", "auto")
ALWAYS_WORK = ("fp16", "weights", "dynamic", "auto")


def variations(folder, case, count):
    """The recorded inputs in turn, shifted along an axis, with a little gain and noise. Parameters stay as they are."""
    arrays, random = np.load(folder / "io.npz"), np.random.default_rng(0)
    calls = sorted({key.split("/")[0] for key in arrays})
    for index in range(count):
        sample = {}
        for name in case["inputs"]:
            array = arrays[f"{calls[index % len(calls)]}/in/{name}"]
            if array.dtype.kind == "f" and array.size > 3:
                axis = int(np.argmax(array.shape))
                array = np.roll(array, random.integers(-3, 4), axis)
                if not np.array_equal(array, np.rint(array)):
                    array = array * random.uniform(0.9, 1.1) + random.normal(0, 0.02 * array.std(), array.shape)
            sample[name] = array
        yield sample


def convert(folder, case, mode, count):
    args = build_parser().parse_args(["convert", "model", "-o", "model.tflite", *case["flags"]])
    result = litesmith.convert(
        folder / case["model"],
        inputs=getattr(args, "inputs", ()),
        outputs=getattr(args, "outputs", ()),
        quantize=mode,
        calibration=list(variations(folder, case, count)),
    )
    return result.report.quantization


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("--modes", nargs="+", default=MODES, choices=MODES)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--samples", type=int, default=16)
    args = parser.parse_args()
    failures = 0
    for path in sorted(args.root.glob("*/case.json")):
        case, name = json.loads(path.read_text()), path.parent.name
        if case["expect"] != "match" or (args.only and name not in args.only):
            continue
        cells, notes = [], []
        for mode in args.modes:
            try:
                found = convert(path.parent, case, mode, args.samples)
                cells.append(f"{mode} {found.fidelity.snr_db:.1f} dB" if found.fidelity else f"{mode} {found.status}")
            except LitesmithError as error:
                failures += mode in ALWAYS_WORK or isinstance(error, InternalError)
                cells.append(f"{mode} REFUSED")
                notes.append(f"    {mode}: {str(error).splitlines()[0]}")
        print(f"{name}: {', '.join(cells)}", *notes, sep="\n", flush=True)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
