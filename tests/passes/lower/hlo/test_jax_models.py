"""Whole JAX models, from jax.export and from a jax2tf SavedModel: right, fused, and free of stray transposes."""

from collections import Counter

import numpy as np
import pytest

import litesmith
from litesmith.importers import load
from support.end_to_end import Converted, assert_same

pytestmark = pytest.mark.slow


class Weights:
    """The same numbers each time that the model is traced."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, *shape):
        return np.float32(self.rng.normal(size=shape) / np.sqrt(np.prod(shape[:-1])))


def dense(w, x, units):
    return x @ w(x.shape[-1], units) + w(units)


def resnet(x):
    from jax import lax, nn

    w = Weights()

    def conv_norm(x, size, filters, stride=1):
        kernel = w(size, size, x.shape[-1], filters)
        y = lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        return (y - w(filters)) * lax.rsqrt(abs(w(filters)) + 0.5) * w(filters) + w(filters)

    x = lax.reduce_window(nn.relu(conv_norm(x, 7, 8, 2)), -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    x = nn.relu(x + conv_norm(nn.relu(conv_norm(x, 3, 8)), 3, 8))
    x = nn.relu(conv_norm(x, 1, 16, 2) + conv_norm(nn.relu6(conv_norm(x, 3, 16, 2)), 3, 16))
    return nn.softmax(dense(w, x.mean((1, 2)), 5))


def channels_first(x):
    from jax import lax, nn

    w = Weights()
    x = x.transpose(0, 3, 1, 2)
    for filters in (4, 6):
        x = nn.relu(lax.conv(x, w(filters, x.shape[1], 3, 3), (1, 1), "SAME") + w(filters)[:, None, None])
        x = lax.reduce_window(x, 0.0, lax.add, (1, 1, 2, 2), (1, 1, 2, 2), "VALID") / 4
    return dense(w, x.mean((2, 3)), 5)


def transformer(ids):
    from jax import lax, nn
    from jax import numpy as jnp

    w = Weights()

    def norm(x):
        return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * w(16) + w(16)

    x = jnp.asarray(w(20, 16))[ids] + w(6, 16)
    for approximate in (True, False):
        h = norm(x)
        q, k, v = (dense(w, h, 16).reshape(*ids.shape, 2, 8) for _ in range(3))
        scores = jnp.where(np.tri(6, dtype=bool), jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(8), -1e9)
        x += dense(w, jnp.einsum("bhqk,bkhd->bqhd", nn.softmax(scores), v).reshape(x.shape), 16)
        x += dense(w, nn.gelu(dense(w, norm(x), 32), approximate), 16)
    return nn.log_softmax(dense(w, x, 20))


def lstm(x):
    from jax import lax, nn
    from jax import numpy as jnp

    w = Weights()
    kernel, recurrent, bias = (jnp.asarray(each) for each in (w(3, 32), w(8, 32), w(32)))

    def step(state, row):
        i, f, g, o = jnp.split(row @ kernel + state[0] @ recurrent + bias, 4, -1)
        c = nn.sigmoid(f) * state[1] + nn.sigmoid(i) * jnp.tanh(g)
        h = nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    _, outputs = lax.scan(step, (jnp.zeros((x.shape[0], 8)),) * 2, x.swapaxes(0, 1))
    return dense(w, outputs[-1], 2)


RNG = np.random.default_rng(1)
IMAGES = RNG.normal(size=(2, 32, 32, 3)).astype(np.float32)
CASES = {
    "resnet": (
        resnet,
        IMAGES,
        {"CONV_2D": 6, "ADD": 2, "MAX_POOL_2D": 1, "MEAN": 1, "FULLY_CONNECTED": 1, "SOFTMAX": 1},
    ),
    "channels first": (channels_first, IMAGES, {"CONV_2D": 2, "AVERAGE_POOL_2D": 2, "MEAN": 1, "FULLY_CONNECTED": 1}),
    "transformer": (transformer, RNG.integers(0, 20, (2, 6), np.int32), None),
    "lstm": (lstm, RNG.normal(size=(2, 30, 3)).astype(np.float32), None),
}


def exported(function, x, batch, folder):
    jax = pytest.importorskip("jax")
    specs = jax.export.symbolic_args_specs([x], [f"{batch}, ..."])
    (folder / "model.jax").write_bytes(jax.export.export(jax.jit(function))(*specs).serialize())
    return folder / "model.jax"


def saved_model(function, x, batch, folder):
    tf, jax2tf = pytest.importorskip("tensorflow"), pytest.importorskip("jax.experimental.jax2tf")
    converted = jax2tf.convert(function, polymorphic_shapes=[f"{batch}, ..."], with_gradient=False)
    spec = tf.TensorSpec((None if batch == "b" else batch, *x.shape[1:]), x.dtype, "x")
    module = tf.Module()
    module.serve = tf.function(converted, input_signature=[spec], autograph=False)
    tf.saved_model.save(module, folder / "saved_model")
    return folder / "saved_model"


@pytest.mark.parametrize(("write", "batch"), [(exported, 2), (exported, "b"), (saved_model, "b")])
@pytest.mark.parametrize("name", CASES)
def test_model(name, write, batch, tmp_path):
    function, x, wanted_ops = CASES[name]
    converted = Converted(write(function, x, batch, tmp_path))
    assert_same(converted([x]), [pytest.importorskip("jax").jit(function)(x)])
    ops = Counter(converted.ops)
    if name == "transformer":
        blocks = 2
        assert ops["FULLY_CONNECTED"] == blocks * (3 + 1 + 2) + 1  # q, k and v, their output, the MLP; the head.
        assert (ops["SOFTMAX"], ops["GELU"], ops["LOG_SOFTMAX"]) == (blocks, blocks, 1)
        assert ops["TRANSPOSE"] <= blocks * 4  # At most one for each of q, k, v and the attention's result.
        assert not ops["BROADCAST_TO"]
    elif name == "lstm":
        assert ops["FULLY_CONNECTED"] and ops["TRANSPOSE"] <= 1  # The model's own, to time-major.
    else:
        assert ops == wanted_ops


def test_the_check_runs_the_stablehlo_ops_themselves(tmp_path):
    assert litesmith.convert(saved_model(resnet, IMAGES, "b", tmp_path)).report.check.status == "passed"


def test_names_come_from_the_function(tmp_path):
    jax = pytest.importorskip("jax")

    def function(image, params):
        return {"scores": image * params["gain"], "parts": (image, -image)}

    for specs in (IMAGES, jax.export.symbolic_args_specs(IMAGES, "b, ...")):
        model = jax.export.export(jax.jit(function))(specs, {"gain": np.float32(2)})
        for data in (model.serialize(), model.mlir_module_serialized):
            (tmp_path / "model").write_bytes(data)
            (entry,) = load(tmp_path / "model").entries
            assert (entry.input_names, entry.output_names) == (
                ["image", "params_gain"],
                ["parts_0", "parts_1", "scores"],
            )


def test_what_cannot_be_converted_says_why(tmp_path):
    jax = pytest.importorskip("jax")
    path = exported(jax.numpy.linalg.inv, IMAGES[:, :3, 0], 2, tmp_path)
    with pytest.raises(litesmith.ConversionError, match="only XLA knows what @lapack_sgetrf_ffi computes"):
        litesmith.convert(path)
    data = path.read_bytes()
    for damaged in (data[: len(data) // 2], data[data.index(b"ML\xefR") :][:100]):
        path.write_bytes(damaged)
        with pytest.raises(litesmith.ConversionError, match="damaged"):
            load(path)
