"""Converts cases with TensorFlow's own converter, builtin ops only, for the benchmarks that compare with its files.

    python benchmarks/tensorflow_files.py OUT ../shared/models ../shared/cases

Writes OUT/<case>.tflite for each case that TensorFlow converts.
"""

import argparse
import json
import multiprocessing
import os
from pathlib import Path

import numpy as np
import tensorflow as tf

SECONDS = 120


def converter_for(folder, case):
    model = str(folder / case["model"])
    if case["format"] == "saved-model":
        return tf.lite.TFLiteConverter.from_saved_model(model, [case.get("signature", "serving_default")])
    if case["format"].startswith("graphdef"):
        arrays = np.load(folder / "io.npz")
        shapes = {name: list(arrays[f"0/in/{name}"].shape) for name in case["inputs"]}
        return tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(model, list(shapes), case["outputs"], shapes)
    import keras
    import tf_keras

    try:
        loaded = (tf_keras if case["format"] == "keras-h5" else keras).models.load_model(model, compile=False)
    except (TypeError, ValueError):
        loaded = (keras if case["format"] == "keras-h5" else tf_keras).models.load_model(model, compile=False)
    return tf.lite.TFLiteConverter.from_keras_model(loaded)


def convert(folder, case, output):
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    converter = converter_for(folder, case)
    if "--quantize" in case["flags"]:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if (folder / "calibration.npz").exists():
        arrays = dict(np.load(folder / "calibration.npz"))
        converter.representative_dataset = lambda: (list(row) for row in zip(*arrays.values(), strict=True))
    output.write_bytes(converter.convert())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("roots", nargs="+", type=Path)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    tf.lite.TFLiteConverter  # noqa: B018 - loaded once, before the forks
    for path in (path for root in args.roots for path in sorted(root.glob("*/case.json"))):
        case, output = json.loads(path.read_text()), args.output / f"{path.parent.name}.tflite"
        if output.exists() or case["tensorflow"]["outcome"] in ("needs-flex", "error", "crash"):
            continue
        # In a process of its own, because the converter can abort.
        child = multiprocessing.get_context("fork").Process(target=convert, args=(path.parent, case, output))
        child.start()
        child.join(SECONDS)
        child.kill()
        print(path.parent.name, "written" if output.exists() else "not converted", flush=True)


if __name__ == "__main__":
    main()
