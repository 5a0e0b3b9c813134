"""The user's functions and classes under Keras's names: a live model is traced, and a file is refused."""

import functools

import numpy as np
import pytest

import litesmith
from litesmith.importers import load
from support.end_to_end import Converted, assert_same
from support.keras_models import check_model, randomize, saved

pytestmark = pytest.mark.slow
only_keras3 = pytest.mark.parametrize("keras", ["keras"], indirect=True)

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)


def swish(x):
    return x * x


def chain(keras, *layers):
    return randomize(keras.Sequential([keras.Input(X.shape[1:]), *layers]))


def assert_converts_live(model, x=X):
    assert_same(Converted(model)([x]), [model(x)])


def test_own_activations_are_traced_wherever_they_are(keras):
    L, disguised = keras.layers, functools.wraps(keras.activations.tanh)(lambda x: x / 2)
    assert_converts_live(chain(keras, L.TimeDistributed(L.Dense(2, swish))))
    assert_converts_live(chain(keras, L.RNN(L.SimpleRNNCell(2, disguised), unroll=True)))


def test_replaced_methods_are_traced(keras, monkeypatch):
    layer = keras.layers.Activation("tanh")
    layer.call = lambda x: x * 3
    assert_converts_live(chain(keras, layer))
    monkeypatch.setattr(keras.layers.ReLU, "call", functools.wraps(keras.layers.ReLU.call)(lambda self, x: x + 1))
    assert_converts_live(chain(keras, keras.layers.ReLU()))


def test_a_traced_half_precision_model_returns_float32(keras):
    model = chain(keras, keras.layers.Activation(swish, dtype="mixed_bfloat16"))
    (y,) = Converted(model)([X])
    assert y.dtype == np.float32
    assert_same([y], [X * X], tolerance=2e-2)


@only_keras3
@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_a_file_with_an_own_activation_is_refused(keras, tmp_path, suffix):
    with pytest.raises(litesmith.ConversionError, match="the activation 'swish' is not one of Keras's own"):
        load(saved(chain(keras, keras.layers.Dense(2, swish)), tmp_path / f"m.{suffix}"))


@only_keras3
def test_functions_go_by_their_modules(keras, tmp_path):
    """keras.ops.gelu approximates, and the other two do not."""
    tf, x = pytest.importorskip("tensorflow"), keras.Input(X.shape[1:])
    functions = [keras.ops.gelu, tf.nn.gelu, "gelu", tf.nn.leaky_relu, tf.nn.log_softmax, tf.nn.swish, tf.tanh]
    check_model(keras.Model(x, [keras.layers.Activation(f)(x) for f in functions]), tmp_path, [X], tolerance=1e-5)


def test_an_h5_file_with_a_namesake_class_is_refused(keras, tmp_path):
    class Rescaling(keras.layers.Layer):
        def call(self, x):
            return x / 255

    class Flatten(keras.layers.Flatten):
        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=())

    class ReLU(keras.layers.ReLU):
        def get_config(self):
            return super().get_config() | {"shift": 1}

    for kind, trait in [(Rescaling, "lacks the setting 'scale'"), (Flatten, "has weights"), (ReLU, "setting shift=1")]:
        with pytest.raises(litesmith.ConversionError, match=f"class {kind.__name__} is not supported: .*{trait}"):
            load(saved(chain(keras, kind()), tmp_path / "m.h5"))


def test_a_file_with_a_namesake_model_is_refused(keras, tmp_path):
    class Sequential(keras.Sequential):
        def call(self, x, **options):
            return super().call(x, **options) * 2

    with pytest.raises(litesmith.ConversionError, match="whose code is not in the file"):
        load(saved(Sequential([keras.Input((4,)), keras.layers.Dense(2)]), tmp_path / "m.keras"))


@only_keras3
def test_the_global_image_format(keras, tmp_path):
    image = np.random.default_rng(0).normal(size=(1, 3, 6, 5)).astype(np.float32)
    keras.config.set_image_data_format("channels_first")
    try:
        x = keras.Input(image.shape[1:])
        resized = keras.ops.image.resize(x, (4, 4))
        assert_converts_live(keras.Model(x, resized), image)
        check_model(keras.Model(x, resized + 1), tmp_path, [image])  # The file records the shape between the two.
        with pytest.raises(litesmith.ConversionError, match="come first or last"):
            load(saved(keras.Model(x, resized), tmp_path / "m.keras"))
    finally:
        keras.config.set_image_data_format("channels_last")
