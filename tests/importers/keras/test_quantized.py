"""Models after `model.quantize()` keep their integers."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import litesmith
from support.end_to_end import Converted, assert_same
from support.keras_models import randomize, saved

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
MODES = {"int8": None, "int4 by channel": None, "int4 in groups of 4": 4, "int4 in groups of 128": 128}


@pytest.fixture
def keras():
    return pytest.importorskip("keras")


def quantized(keras, model, mode):
    """Keras's int8 layers would also round their inputs, which the converted model does not."""
    configs = keras.quantizers
    if mode == "int8":
        model.quantize(config=configs.Int8QuantizationConfig(activation_quantizer=None))
    else:
        model.quantize(config=configs.Int4QuantizationConfig(block_size=MODES[mode]))
    return model


@pytest.mark.parametrize("mode", MODES)
def test_each_layer_computes_what_keras_does(keras, tmp_path, mode):
    L, ids, x = keras.layers, keras.Input((3,), dtype="int32"), keras.Input((3, 7))
    tables = [L.ReversibleEmbedding(9, 7, tie_weights=tied) for tied in (True, False)]
    outputs = [
        *(L.Embedding(9, 5)(ids), L.Dense(5, "tanh")(x), keras.Sequential([L.Dense(2, use_bias=False), L.Dense(3)])(x)),
        *(L.EinsumDense("abc,dce->abed", (3, 2, 3), bias_axes="e")(x), L.MultiHeadAttention(2, 3, value_dim=2)(x, x)),
        *(table(table(ids), reverse=True) for table in tables),
    ]
    model = quantized(keras, randomize(keras.Model([ids, x], outputs)), mode)
    arrays = [RNG.integers(0, 9, (2, 3), np.int32), RNG.normal(size=(2, 3, 7)).astype(np.float32)]
    for suffix in ("keras", "h5"):
        assert_same(Converted(saved(model, tmp_path / f"m.{suffix}"))(arrays), model(arrays))


@pytest.mark.parametrize(("mode", "bits"), [("int8", 8), ("int4 by channel", 4), ("int4 in groups of 128", 4)])
def test_the_file_is_as_small_as_the_weights(keras, tmp_path, mode, bits):
    L, ids = keras.layers, keras.Input((4,), dtype="int32")
    x = L.Dense(256, "relu")(L.Embedding(256, 256)(ids))
    model = keras.Model(ids, L.EinsumDense("abc,cde->abde", (4, 4, 64))(L.MultiHeadAttention(4, 64)(x, x)))
    model = quantized(keras, randomize(model), mode)
    for source in (model, saved(model, tmp_path / "m.keras")):
        assert len(bytes(litesmith.convert(source))) < 7 * 256 * 256 * bits / 8 + 60_000


@pytest.mark.parametrize(("mode", "bits"), [("int8", 8), ("int4 in groups of 128", 4)])
def test_a_model_that_has_to_be_traced_keeps_its_integers_too(keras, mode, bits):
    L = keras.layers

    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.table, self.dense = L.ReversibleEmbedding(256, 256), L.Dense(256, "tanh")
            self.attention = L.MultiHeadAttention(4, 64)

        def call(self, ids):
            x = self.dense(self.table(ids))
            return self.table(x + self.attention(x, x), reverse=True)

    ids, model = RNG.integers(0, 256, (2, 4), np.int32), Net()
    model(ids)
    wanted = quantized(keras, randomize(model), mode)(ids)
    result = litesmith.convert(model, inputs={"ids": ids})
    assert len(bytes(result)) < 7 * 256 * 256 * bits / 8 + 60_000
    (got,) = Interpreter(model_content=bytes(result)).get_signature_runner()(ids=ids).values()
    assert_same([got, np.asarray(model(ids))], [wanted, wanted])
