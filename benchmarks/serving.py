"""Quantizes a model of make_zoo.py to a SavedModel in each form, and measures size, accuracy and latency in TensorFlow.

    python benchmarks/serving.py ZOO/resnet-50 --photos ../shared/images xla:int8 stablehlo:int8
    python benchmarks/serving.py ZOO/all-MiniLM-L6-v2 tf:weights

An image model is calibrated on every 8th photo and scored on others, by top-1 agreement with its float form. A text
model is scored on seeded tokens, by the lowest cosine similarity. Latency is the best processor time, on one thread.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from accuracy import read_photos, split_photos

from litesmith.importers import load
from litesmith.report.text import table
from litesmith.runtime.interpreter import Interpreter
from litesmith.verify.metrics import cosine, snr_db

TEXT_SAMPLES = 16


def text_samples(specs):
    random = np.random.default_rng(0)
    shape = specs["input_ids"].shape
    tokens = (random.integers(1000, 30000, shape, np.int32) for _ in range(TEXT_SAMPLES))
    return [{"input_ids": ids, "attention_mask": np.ones(shape, np.int32)} for ids in tokens]


def run(folder, samples):
    """The first output for each sample, and the best time."""
    model = tf.saved_model.load(str(folder))
    outputs, best = [], float("inf")
    for sample in samples:
        start = time.process_time()
        result = model.signatures["serving_default"](**{name: tf.constant(value) for name, value in sample.items()})
        best = min(best, time.process_time() - start)
        outputs.append(next(iter(result.values())).numpy())
    return np.stack(outputs), best


def interpret(folder, samples):
    interpreter = Interpreter(load(folder))
    return np.stack([next(iter(interpreter.run(sample).values())) for sample in samples])


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("forms", nargs="+", metavar="OP_SET:MODE")
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="score on at most this many photos")
    parser.add_argument("--interpret", action="store_true", help="for slow kernels: TensorFlow runs one sample only")
    parser.add_argument("--flags", default="", help="passed to litesmith")
    args = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    source = args.model / "saved_model"
    with tempfile.TemporaryDirectory() as scratch:
        flags = args.flags.split()
        if args.photos:
            for_calibration, scored = split_photos(args.photos, args.count)
            np.savez(Path(scratch, "calibration.npz"), image=read_photos(for_calibration, args.model))
            flags += ["--calibration", f"{scratch}/calibration.npz"]
            samples = [{"image": image} for image in read_photos(scored, args.model)]
        else:
            samples = text_samples(
                tf.saved_model.load(str(source)).signatures["serving_default"].structured_input_signature[1]
            )
        want, latency = run(source, samples)
        rows = [["form", "MB", "smaller", "top-1" if args.photos else "cosine", "dB", "ms"]]
        rows.append(["float", f"{megabytes(source):.1f}", "", "", "", f"{latency * 1e3:.0f}"])
        for form in args.forms:
            op_set, mode = form.split(":")
            folder = Path(scratch, "quantized")
            words = ["convert", source, "--to", "saved-model", "-o", folder, "--quantize", mode, "--op-set", op_set]
            subprocess.run([sys.executable, "-m", "litesmith", *words, *flags], check=True)
            got, latency = run(folder, samples[:1] if args.interpret else samples)
            if args.interpret:
                first, got = got[0], interpret(folder, samples)
                print(f"the interpreter is within {snr_db(first, got[0]):.1f} dB of TensorFlow on the first sample")
            agreement = np.mean(got.argmax(-1) == want.argmax(-1))
            score = f"{100 * agreement:.1f} %" if args.photos else f"{min(map(cosine, want, got)):.5f}"
            size = [f"{megabytes(folder):.1f}", f"{megabytes(source) / megabytes(folder):.2f}x"]
            rows.append([form, *size, score, f"{snr_db(want, got):.1f}", f"{latency * 1e3:.0f}"])
            print(*rows[-1], flush=True, file=sys.stderr)
    print(f"{len(samples)} samples\n{table(rows)}")


if __name__ == "__main__":
    main()
