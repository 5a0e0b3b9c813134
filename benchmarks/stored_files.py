"""Checks that the statistics and recipes of an earlier release still give files within 1 dB of that release's own.

    python benchmarks/stored_files.py FOLDER --release CHECKOUT [--models ../shared/models] [--only NAME...]
    python benchmarks/stored_files.py FOLDER

With `--release`, that checkout first fills FOLDER with the statistics, the recipe and the file of each model and mode.
Without it, FOLDER must hold them already. Both files then run in LiteRT against the float model, on samples that
neither has seen. Exits 1 if a file is refused or loses more than 1 dB.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from quantization_modes import variations

import litesmith

ROOT = Path(__file__).resolve().parents[1]
OWN = ROOT / "tests" / "quantize" / "data" / "release_0_1"
PUBLIC = (
    *("keypoint_classifier", "kws_ds_cnn_s", "kws_lstm_s", "lstm_forecaster", "mlperf_ad", "mlperf_kws"),
    *("mlperf_resnet8", "mlperf_streaming_ww", "retail_transformer", "stock_transformer", "tinymaix_mobilenet_128"),
)
MODES = {"int8": {"quantize": "int8"}, "auto": {"quantize": "auto", "min_snr": 35}}
CALIBRATED_ON = 16
ALLOWED_LOSS = 1.0
FLOAT_NOISE = 1e-10  # Past 100 dB nothing was quantized, and only float rounding is left.


def models(shared):
    """Each model's name, its path, the keywords that select its inputs and outputs, and its samples."""
    for folder in sorted(OWN.iterdir()):
        yield folder.name, folder / "model.keras", {}, [{"x": x} for x in np.load(folder / "samples.npy")]
    for name in PUBLIC if shared.exists() else ():
        case = json.loads((shared / name / "case.json").read_text())
        pairs = list(itertools.pairwise(case["flags"]))
        selection = {f"{side}s": [b for a, b in pairs if a == f"--{side}"] for side in ("input", "output")}
        samples = list(variations(shared / name, case, 3 * CALIBRATED_ON))
        yield name, shared / name / case["model"], selection, samples


def write(stem, model, selection, samples, mode):
    files = {"save_statistics": f"{stem}.npz", "save_recipe": f"{stem}.json"}
    calibration = samples[:CALIBRATED_ON]
    result = litesmith.convert(model, calibration=calibration, keep_failed=True, **MODES[mode], **files, **selection)
    result.save(f"{stem}.tflite")


def outputs(content, samples):
    runner = Interpreter(model_content=content).get_signature_runner()
    types = {name: details["dtype"] for name, details in runner.get_input_details().items()}
    runs = [runner(**{name: array.astype(types[name]) for name, array in sample.items()}) for sample in samples]
    return np.concatenate([run[name].ravel() for run in runs for name in sorted(run)]).astype(np.float64)


def compare(stem, model, selection, samples):
    """Prints a row, and returns whether today's file is good enough."""
    unseen = samples[CALIBRATED_ON:]
    want = outputs(bytes(litesmith.convert(model, verify=False, **selection)), unseen)
    try:
        with warnings.catch_warnings(record=True) as notes:
            result = litesmith.convert(
                model, statistics=f"{stem}.npz", recipe=f"{stem}.json", verify=False, **selection
            )
    except litesmith.LitesmithError as error:
        print(f"| {stem.name} | refused: {str(error).splitlines()[0]} |")
        return False
    files = Path(f"{stem}.tflite").read_bytes(), bytes(result)
    noises = (np.sum((outputs(file, unseen) - want) ** 2) / np.sum(want**2) for file in files)
    then, now = (-10 * np.log10(max(noise, FLOAT_NOISE)) for noise in noises)
    said = "; ".join(str(note.message) for note in notes)
    print(f"| {stem.name} | {then:.1f} | {now:.1f} | {len(files[0])} | {len(files[1])} | {said} |", flush=True)
    return now >= then - ALLOWED_LOSS


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--release", type=Path, metavar="CHECKOUT")
    parser.add_argument("--models", type=Path, default=ROOT.parent / "shared" / "models")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--write", action="store_true", help="only fill FOLDER, with the litesmith that Python finds")
    args = parser.parse_args()
    if args.release:
        only = ["--only", *args.only] if args.only else []
        command = [sys.executable, __file__, args.folder, "--write", "--models", args.models, *only]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(args.release / "src")}, check=True)
    chosen = [model for model in models(args.models) if not args.only or model[0] in args.only]
    jobs = [(args.folder / f"{name}.{mode}", model, mode) for name, *model in chosen for mode in MODES]
    if args.write:
        args.folder.mkdir(parents=True, exist_ok=True)
        for stem, model, mode in jobs:
            write(stem, *model, mode)
        return 0
    print("| model | dB then | dB now | bytes then | bytes now | warnings |\n|---|--:|--:|--:|--:|---|")
    return int(sum(not compare(stem, *model) for stem, model, _ in jobs) > 0)


if __name__ == "__main__":
    sys.exit(main())
