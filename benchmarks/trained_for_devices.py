"""Holds our int8 LSTM's arena and our sparse files' sizes against those of TensorFlow's converter.

python benchmarks/trained_for_devices.py
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import litesmith
from litesmith.verify.metrics import snr_db
from support.runtimes import micro_arenas, run_all

L, RANDOM = keras.layers, np.random.default_rng(0)


def by_tensorflow(model, optimizations, samples=None, io_type=tf.float32):
    function = tf.function(model).get_concrete_function(tf.TensorSpec([1, *model.input_shape[1:]]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], model)
    converter.optimizations = optimizations
    if samples is not None:
        converter.representative_dataset = lambda: ([sample[None]] for sample in samples)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = io_type
    return converter.convert()


def by_litesmith(model, folder, samples=None, **options):
    model.save(path := folder / "model.keras")
    if samples is not None:
        options |= {"quantize": "int8", "calibration": [[sample[None]] for sample in samples]}
    return bytes(litesmith.convert(path, inputs={"x": (1, *model.input_shape[1:])}, **options))


def in_micro(file, samples, *, fresh):
    """The real outputs of a file with int8 inputs and outputs. With `fresh`, each call loads the file anew."""
    interpreter = tf.lite.Interpreter(model_content=file)
    (step, zero), (out_step, out_zero) = (
        details[0]["quantization"] for details in (interpreter.get_input_details(), interpreter.get_output_details())
    )
    calls = [[np.clip(np.rint(sample[None] / step) + zero, -128, 127).astype(np.int8)] for sample in samples]
    answers = run_all("micro", [(file, [call]) for call in calls] if fresh else [(file, calls)])
    return (np.concatenate([outputs[0] for answer in answers for outputs in answer]) - float(out_zero)) * out_step


def lstms(folder):
    models = {
        "last output, dense, softmax": [L.LSTM(32), L.Dense(12, activation="softmax")],
        "sequence, flatten, dense": [L.LSTM(32, return_sequences=True), L.Flatten(), L.Dense(12)],
        "sequence alone": [L.LSTM(32, return_sequences=True)],
    }
    for name, layers in models.items():
        model = keras.Sequential([keras.Input((49, 10), name="x"), *layers])
        samples, unseen = RANDOM.normal(size=(2, 40, 49, 10)).astype(np.float32)
        ours = by_litesmith(model, folder, samples, target="micro", io_type="int8")
        theirs = by_tensorflow(model, [tf.lite.Optimize.DEFAULT], samples, tf.int8)
        ratios = [
            snr_db(model(unseen).numpy(), in_micro(file, unseen, fresh=file is theirs)) for file in (ours, theirs)
        ]
        print(f"LSTM, {name}: arenas {micro_arenas([ours, theirs])}, dB {np.round(ratios, 1)}")


def pruned_network(block):
    """A network with 80 % of its weights zero: singly, or in its dense layers in runs of `block`."""
    convolutions = [L.Conv2D(16, 3, activation="relu"), L.Conv2D(32, 1, activation="relu"), L.MaxPooling2D(4)]
    head = [L.Conv2D(32, 3, activation="relu"), L.Flatten(), L.Dense(256, "relu"), L.Dense(128, "relu"), L.Dense(4)]
    model = keras.Sequential([keras.Input((16, 16, 3), name="x"), *convolutions, *head])
    for layer in filter(lambda layer: layer.weights, model.layers):
        kernel, bias = layer.get_weights()
        run = block if kernel.ndim == 2 else 1
        kept = np.repeat(RANDOM.random(kernel[..., ::run, :].shape) < 0.2, run, -2)
        layer.set_weights([2 * kernel * kept, RANDOM.normal(size=bias.shape) / 10])
    return model


def sparse_files(folder):
    sparsity, default = tf.lite.Optimize.EXPERIMENTAL_SPARSITY, tf.lite.Optimize.DEFAULT
    samples = RANDOM.normal(size=(32, 16, 16, 3)).astype(np.float32)
    for block in (1, 16):
        model = pruned_network(block)
        for mode, data, options in (
            ("float", None, {}),
            ("dynamic", None, {"quantize": "dynamic"}),
            ("int8", samples, {}),
        ):
            files = [by_litesmith(model, folder, data, sparse=sparse, **options) for sparse in (False, True)]
            files.append(by_tensorflow(model, [sparsity, *[default] * (mode != "float")], data))
            runs = [not isinstance(answer, str) for answer in run_all("litert", [(f, [[samples[:1]]]) for f in files])]
            print(f"runs of {block}, {mode}: dense, sparse and TensorFlow's {[*map(len, files)]}, load {runs}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    keras.utils.set_random_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        lstms(Path(scratch))
        sparse_files(Path(scratch))
