"""Shows how near the limits litesmith is, on models from make_zoo.py.

    python benchmarks/limits.py ZOO/*

A conversion cannot beat a Python that imports NumPy and copies the weights. A file cannot beat its multiply-adds at the
processor's peak, which is taken as the best rate of OpenBLAS on square matrices, on one thread.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from race import latencies, measure

from litesmith.importers import load

COPY = "import numpy, shutil, sys; shutil.copyfile(*sys.argv[1:])"
RUNS = 3


def peak():
    """Multiply-adds in a second."""
    matrices = [np.ones((size, size), np.float32) for size in (384, 768)]
    return max(len(x) ** 3 / min(timeit.repeat(lambda x=x: x @ x, number=1, repeat=20)) for x in matrices)


def seconds(command, output):
    times = []
    for _ in range(RUNS):
        output.unlink(missing_ok=True)
        times.append(measure(list(map(str, command)))[0])
    return statistics.median(times)


def measured(folder):
    """The seconds of the conversion and of the copy, and the file's multiply-adds and latency."""
    with tempfile.TemporaryDirectory() as scratch:
        file, copy = Path(scratch, "model.tflite"), Path(scratch, "copy")
        converting = seconds(["litesmith", "convert", folder / "saved_model", "-o", file, "--no-verify"], file)
        copying = seconds([sys.executable, "-c", COPY, file, copy], copy)
        products = sum(op.work.typical_count for op in load(file).walk() if op.work.is_multiply_adds)
        [latency] = latencies([file, file], 0, loads=3)
    return converting, copying, products, latency


def main():
    folders, ratios = list(map(Path, sys.argv[1:])), []
    # On a shared computer the speed varies, so the peak is sought throughout the run.
    rows, peaks = zip(*((measured(folder), peak()) for folder in folders), strict=True)
    print(f"peak: {max(peaks) / 1e9:.1f} G multiply-adds a second")
    for folder, (converting, copying, products, latency) in zip(folders, rows, strict=True):
        ratios.append((converting / copying, products / max(peaks) / latency))
        print(
            f"{folder.name:24} {converting:5.2f} s against {copying:4.2f} s   "
            f"{products / 1e9:5.2f} G multiply-adds, {latency * 1e3:5.1f} ms, {ratios[-1][1]:.0%} of the peak"
        )
    time, share = (statistics.geometric_mean(each) for each in zip(*ratios, strict=True))
    print(f"conversion takes {time:.1f} times the copy; the files run at {share:.0%} of the peak")


if __name__ == "__main__":
    main()
