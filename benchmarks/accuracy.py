"""Quantize a trained image model from make_zoo.py or make_torch_zoo.py, and compare it with its float form.

    python benchmarks/accuracy.py ZOO/vit-base-patch16-224 --quantize auto --photos ../shared/images --agreement 98

Calibrates on every 8th photo and scores on the others. A photo's file number is its class. Exits 1 if a figure falls
under its bar.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image


def split_photos(folder, most):
    """The photos to calibrate on, and at most so many others to score on."""
    photos = sorted(folder.glob("*.jpg"))
    others = [path for index, path in enumerate(photos) if index % 8]
    return photos[::8], others[:: -(-len(others) // most)]


def read_photos(paths, model):
    scaling = json.loads((model / "preprocess.json").read_text())
    pixels = np.stack([np.asarray(Image.open(path).convert("RGB")) for path in paths])
    return ((pixels / 255 - scaling["mean"]) / scaling["std"]).astype(np.float32)[:, None]


def classify(path, samples):
    """Return the logits of every sample, and the best latency."""
    run = Interpreter(model_path=str(path), num_threads=2).get_signature_runner()
    logits, best = [], float("inf")
    for sample in samples:
        start = time.perf_counter()
        logits.append(run(image=sample)["logits"][0])
        best = min(best, time.perf_counter() - start)
    return np.stack(logits), best


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--quantize", required=True)
    parser.add_argument("--command", default="litesmith")
    parser.add_argument("--flags", default="", help="for the quantizing run, as in --flags=--keep-failed")
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--count", type=int, default=1000, help="score on at most this many photos")
    parser.add_argument("--agreement", type=float, default=0, help="per cent of top-1 answers kept")
    parser.add_argument("--speedup", type=float, default=0, help="float latency over quantized latency")
    args = parser.parse_args()
    for_calibration, scored = split_photos(args.photos, args.count)
    with tempfile.TemporaryDirectory() as scratch:
        plain, small, calibration = (Path(scratch, n) for n in ("f.tflite", "q.tflite", "c.npz"))
        np.savez(calibration, image=read_photos(for_calibration, args.model))
        program = args.model / "model.pt2"
        source = [program, "--channels-last", "image"] if program.exists() else [args.model / "saved_model"]
        job = [*shlex.split(args.command), "convert", *map(str, source), "-o"]
        subprocess.run([*job, str(plain)], check=True)
        start = time.perf_counter()
        options = ["--quantize", args.quantize, "--calibration", str(calibration), *shlex.split(args.flags)]
        status = subprocess.run([*job, str(small), *options], check=False).returncode
        if not small.exists():
            sys.exit(f"no quantized file (exit {status})")
        seconds = time.perf_counter() - start
        samples = read_photos(scored, args.model)
        (want, slow), (got, fast) = classify(plain, samples), classify(small, samples)
        shrink = plain.stat().st_size / small.stat().st_size
    labels = np.array([int(path.stem) for path in scored])
    agreement = 100 * np.mean(got.argmax(1) == want.argmax(1))
    snr = 10 * np.log10(np.sum(want**2) / max(np.sum((got - want) ** 2), 1e-30))
    print(
        f"{len(scored)} photos: top-1 {100 * np.mean(want.argmax(1) == labels):.1f} -> "
        f"{100 * np.mean(got.argmax(1) == labels):.1f} %, agreement {agreement:.1f} %, {snr:.1f} dB, "
        f"{slow / fast:.2f}x faster, {shrink:.1f}x smaller, quantized in {seconds:.0f} s"
    )
    return agreement < args.agreement or slow / fast < args.speedup


if __name__ == "__main__":
    sys.exit(int(main()))
