"""Fits int8 networks into budgets, and measures each file in LiteRT Micro against the one without strips.

    python benchmarks/max_ram.py [NAME...]

The networks have seeded random weights, on which memory and MACs do not depend. A budget of `least` is the size that
litesmith names when it is asked for one byte. Needs Keras and the `micro` extra.
"""

import argparse
import re
import sys
import tempfile
import warnings
from pathlib import Path

import keras
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import litesmith
from litesmith.importers import load
from litesmith.quantize.options import REPAIRS
from litesmith.report.describe import total_multiply_adds
from support.runtimes import micro_arenas, run_all

layers = keras.layers


def application(name, pixels, **options):
    return getattr(keras.applications, name)((pixels, pixels, 3), weights=None, classifier_activation=None, **options)


def resnet_18():
    x = image = keras.Input((224, 224, 3))
    x = layers.MaxPooling2D(3, 2, "same")(layers.Conv2D(64, 7, 2, "same", activation="relu")(x))
    for width, stride in ((64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)):
        y = layers.Conv2D(width, 3, 1, "same")(layers.Conv2D(width, 3, stride, "same", activation="relu")(x))
        x = layers.ReLU()(y + (layers.Conv2D(width, 1, stride)(x) if stride > 1 else x))
    return keras.Model(image, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


def u_net():
    x = image = keras.Input((96, 96, 3))
    skips = []
    for width in (16, 32, 64):
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
        skips.append(x)
        x = layers.MaxPooling2D()(x)
    for width in (64, 32, 16):
        x = layers.Concatenate()([layers.Conv2DTranspose(width, 2, 2)(x), skips.pop()])
        x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
    return keras.Model(image, layers.Conv2D(2, 1)(x))


def tcn():
    signal = keras.Input((4000, 4))
    x = layers.Conv1D(32, 9, 2, "same", activation="relu")(signal)
    for dilation in (1, 2, 4, 8):
        x = x + layers.Conv1D(32, 3, dilation_rate=dilation, padding="causal", activation="relu")(x)
    return keras.Model(signal, layers.Dense(5)(layers.GlobalAveragePooling1D()(layers.MaxPooling1D(4)(x))))


NETWORKS = {
    "MobileNetV2-0.35-144": (lambda: application("MobileNetV2", 144, alpha=0.35), ["256K", "least"]),
    "MobileNetV2-1.0-224": (lambda: application("MobileNetV2", 224), ["640K", "least"]),
    "ResNet-18-224": (resnet_18, ["least"]),
    "U-Net-96": (u_net, ["512K", "least"]),
    "TCN-4000": (tcn, ["least"]),
}


def measure(name, folder):
    make, budgets = NETWORKS[name]
    keras.utils.set_random_seed(0)
    network, source, output = make(), folder / "model.keras", folder / "model.tflite"
    samples = np.random.default_rng(0).uniform(-1, 1, (4, 1, *network.input_shape[1:])).astype(np.float32)
    for layer in network.layers:  # With fresh statistics the signal would die out, and any two outputs would agree.
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    network(samples[:, 0], training=True)
    network.save(source)
    options = {"quantize": "int8", "io_type": "int8", "calibration": [[x] for x in samples], "skip_repairs": REPAIRS}
    litesmith.convert(source, target="micro", verify=False, **options).save(output)
    whole, files, work = load(output), [output.read_bytes()], []
    for budget in budgets:
        size = least(output) if budget == "least" else budget
        litesmith.convert(output, max_ram=size, verify=False).save(folder / "fitted.tflite")
        files.append((folder / "fitted.tflite").read_bytes())
        work.append(total_multiply_adds(load(folder / "fitted.tflite")) / total_multiply_adds(whole) - 1)
    calls = [[whole.entries[0].arguments[0].type.quant.quantize(x)] for x in samples[:1]]
    (before, *arenas), (want, *outputs) = micro_arenas(files), run_all("micro", [(file, calls) for file in files])
    for budget, arena, added, got in zip(budgets, arenas, work, outputs, strict=True):
        steps = np.abs(np.array(got, int) - np.array(want, int)).max()
        sizes = f"{before / 1024:.1f} -> {arena / 1024:.1f} KiB ({before / arena:.2f}x)"
        print(f"{name}, {budget}: {sizes}, {added:+.1%} MACs, outputs differ by {steps} steps", flush=True)


def least(model):
    try:
        litesmith.convert(model, max_ram=1, verify=False)
    except litesmith.ConversionError as error:
        return re.findall(r"--max-ram (\d+K)", error.problems[0].hint)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NETWORKS))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().names or NETWORKS:
        with tempfile.TemporaryDirectory() as folder:
            measure(name, Path(folder))


if __name__ == "__main__":
    main()
