"""Writes the models of `npu.py`: for each, its source, calibration samples and the int8 file of TensorFlow's converter.

    python benchmarks/make_npu_models.py OUT ../shared/models/mlperf_*

The models that are built here have random weights. Each batch norm takes its statistics from the samples.
"""

import argparse
import json
import multiprocessing
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras

L, APPLICATIONS = keras.layers, keras.applications
SAMPLES = 8


def mobilenet(build, **options):
    return lambda: build(input_shape=(96, 96, 3), weights=None, classes=10, **options)


def recurrent(layer, **options):
    return lambda: keras.Sequential([keras.Input((24, 10)), layer(32, **options), L.Dense(12)])


def tcn(head):
    x = given = keras.Input((128, 8))
    for dilation in (1, 2, 4, 8, 16):
        y = x
        for _ in range(2):
            y = L.Conv1D(32, 3, padding="causal", dilation_rate=dilation, activation="relu")(y)
        x = L.ReLU()(y + (x if x.shape[-1] == 32 else L.Conv1D(32, 1)(x)))
    return keras.Model(given, L.Dense(10)(head(x)))


def transformer():
    given = keras.Input((32, 16))
    x = L.Dense(64)(given)
    for _ in range(2):
        x = L.LayerNormalization()(x + L.MultiHeadAttention(4, 16)(x, x))
        x = L.LayerNormalization()(x + L.Dense(64)(L.Dense(128, activation="gelu")(x)))
    return keras.Model(given, L.Dense(10)(L.GlobalAveragePooling1D()(x)))


MODELS = {
    "lstm": recurrent(L.LSTM),
    "gru": recurrent(L.GRU),
    "gru_unrolled": recurrent(L.GRU, unroll=True),  # TensorFlow's converter crashes on the loop of the other one.
    "tcn": lambda: tcn(L.GlobalAveragePooling1D()),
    "tcn_last_step": lambda: tcn(lambda x: x[:, -1]),
    "tcn_max": lambda: tcn(L.GlobalMaxPooling1D()),
    "transformer": transformer,
    "mobilenet_v1": mobilenet(APPLICATIONS.MobileNet, alpha=0.25),  # MLPerf Tiny's model for visual wake words.
    "mobilenet_v2": mobilenet(APPLICATIONS.MobileNetV2, alpha=0.35),
    "mobilenet_v3": mobilenet(APPLICATIONS.MobileNetV3Small, include_preprocessing=False),
}


def enliven(model, samples):
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        if len(weight.shape) == 1:
            weight.assign_add(rng.normal(0, 0.1, weight.shape).astype(np.float32))
    for layer in model.layers:
        if isinstance(layer, L.BatchNormalization):
            layer.momentum = 0.0
    model(samples, training=True)


def by_tensorflow(model, samples):
    function = tf.function(model).get_concrete_function(tf.TensorSpec(samples[:1].shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def write(folder, source):
    folder.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)
    model = source() if callable(source) else keras.models.load_model(source, compile=False)
    samples = np.random.default_rng(0).uniform(-1, 1, (SAMPLES, *model.input_shape[1:])).astype(np.float32)
    if callable(source):
        enliven(model, samples)
    model.save(folder / "model.h5", include_optimizer=False)
    np.save(folder / "samples.npy", samples)
    (folder / "tensorflow.tflite").write_bytes(by_tensorflow(model, samples))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("cases", nargs="*", type=Path, help="folders with a case.json and a Keras model")
    args = parser.parse_args()
    cases = {case.name: case / json.loads((case / "case.json").read_text())["model"] for case in args.cases}
    tf.lite.TFLiteConverter  # noqa: B018 - loaded once, before the forks
    for name, source in (MODELS | cases).items():
        folder = args.output / name
        if not (folder / "model.h5").exists():
            # In a process of its own, because the converter can crash.
            child = multiprocessing.get_context("fork").Process(target=write, args=(folder, source))
            child.start()
            child.join()
            print(name, "written" if child.exitcode == 0 else "not converted by TensorFlow", flush=True)


if __name__ == "__main__":
    main()
