"""Converts the smallest member of each family of keras.applications from its .keras file, and compares with Keras.

    python benchmarks/keras_applications.py [NAME ...]

The weights are random. Each batch norm first takes its statistics from the test images, as training would have it:
otherwise a deep network's output hardly depends on its input, and a wrong layer could hide.
"""

import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
from ai_edge_litert.interpreter import Interpreter

import litesmith

IMAGE_SIZES = {
    "ConvNeXtTiny": 64, "DenseNet121": 64, "EfficientNetB0": 64, "EfficientNetV2B0": 64, "InceptionResNetV2": 107,
    "InceptionV3": 107, "MobileNet": 64, "MobileNetV2": 64, "MobileNetV3Small": 64, "NASNetMobile": 64, "ResNet50": 64,
    "ResNet50V2": 64, "VGG16": 32, "Xception": 71,
}  # fmt: skip
OPTIONS = {"weights": None, "classes": 10, "classifier_activation": None}
TOLERANCE = 1e-4


def lively_model(name: str, images: np.ndarray) -> keras.Model:
    model = getattr(keras.applications, name)(input_shape=images.shape[1:], **OPTIONS)
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if len(weight.shape) == 1 and weight.trainable:
            weight.assign(weight + rng.normal(0, 0.1, weight.shape).astype(np.float32))
    norms = [layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)]
    for layer in norms:
        layer.momentum = 0.0
    if norms:
        model(images, training=True)
    return model


def in_float64(name: str, model: keras.Model, images: np.ndarray) -> np.ndarray:
    keras.config.set_dtype_policy("float64")
    exact = getattr(keras.applications, name)(input_shape=images.shape[1:], **OPTIONS)
    keras.config.set_dtype_policy("float32")
    exact.set_weights(model.get_weights())
    return np.asarray(exact(images, training=False))


def gap(got: np.ndarray, wanted: np.ndarray) -> float:
    return float(np.abs(got - wanted).max() / np.abs(wanted).max())


def main() -> int:
    keras.utils.set_random_seed(0)
    failures = 0
    print(f"{'model':<20}{'layers':>7}{'ops':>6}{'error':>10}  check")
    for name in sys.argv[1:] or IMAGE_SIZES:
        size = IMAGE_SIZES.get(name, 224)
        images = np.random.default_rng(0).uniform(0, 255, (8, size, size, 3)).astype(np.float32)
        model = lively_model(name, images)
        wanted = np.asarray(model(images[:2], training=False))
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model.keras"))
            result = litesmith.convert(Path(folder, "model.keras"), sample=images[:1])
        interpreter = Interpreter(model_content=bytes(result))
        op_count = len(interpreter._get_ops_details())
        run = interpreter.get_signature_runner()
        (got,) = run(**dict.fromkeys(run.get_input_details(), images[:2])).values()
        error, allowed, note = gap(got, wanted), TOLERANCE, ""
        if error > allowed:  # A deep random network magnifies rounding. Keras's own tells by how much.
            exact = in_float64(name, model, images[:2])
            note = f"; from float64: {gap(got, exact):.1e}, where Keras is at {gap(wanted, exact):.1e}"
            error, allowed = gap(got, exact), max(TOLERANCE, 2 * gap(wanted, exact))
        failures += not error <= allowed
        status = result.report.check.status + note
        print(f"{name:<20}{len(model.layers):>7}{op_count:>6}{gap(got, wanted):>10.1e}  {status}", flush=True)
        keras.backend.clear_session()
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
