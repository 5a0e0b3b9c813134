"""Calls between layers: keras.ops in Keras 3, and TensorFlow's functions in Keras 2."""

import numpy as np
import pytest

from litesmith.importers.keras.layers import BUILT_IN
from litesmith.importers.keras.operations import OPERATIONS
from litesmith.importers.keras.tf_functions import FUNCTIONS

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 2, 4, 6)).astype(np.float32)
IMAGE = RNG.normal(size=(2, 4, 6, 4)).astype(np.float32)
IDS = RNG.integers(0, 4, (2, 3), np.int32)
MASKED = np.where(np.arange(4)[:, None] == 1, -np.inf, X).astype(np.float32)
BYTES = np.uint8([[7, 200, 0, 128, 255], [127, 3, 131, 1, 0]])
KERNEL = RNG.normal(size=(2, 2, 4, 4)).astype(np.float32)


@pytest.mark.parametrize("keras", ["keras"], indirect=True)
def test_elementwise_operations(keras, check):
    K = keras.ops
    unary = """
        abs absolute arcsinh arctan cbrt ceil celu copy cos cosh deg2rad elu erf erfc exp exp2 expm1 floor gelu glu
        hard_shrink hard_sigmoid hard_silu hard_tanh isfinite isinf isnan leaky_relu log_sigmoid log_softmax nan_to_num
        negative ones_like rad2deg relu relu6 round selu sigmoid sign silu sin sinh soft_shrink softmax softplus
        softsign sparse_plus sparse_sigmoid sparsemax square squareplus stop_gradient tan tanh tanh_shrink trunc
        zeros_like
    """
    in_unit_range = "arccos arcsin arctanh erfinv log log10 log1p log2 reciprocal rsqrt sqrt"
    binary = """
        add arctan2 divide divide_no_nan equal floor_divide greater greater_equal heaviside hypot isclose less
        less_equal logaddexp maximum minimum mod multiply not_equal subtract true_divide
    """

    def build(x, y, ids):
        unit = K.sigmoid(x)
        return {
            **{name: getattr(K, name)(x) for name in unary.split()},
            **{name: getattr(K, name)(unit) for name in in_unit_range.split()},
            **{name: getattr(K, name)(x, y) for name in binary.split()},
            **{name: getattr(K, name)(x > 0, y > 0) for name in ("logical_and", "logical_or", "logical_xor")},
            "operators": [2 - x, x / 3, 2**x, unit**y, -x, ~(x > 0), x * np.arange(6.0, dtype="float32"), x % 0.7],
            "promotion": [ids / 2, ids * 0.5, ids + 1, ids // 2, K.cast(x * 3, "int32"), K.cast(ids, "float32")],
            "options": [K.gelu(x, False), K.elu(x, 0.3), K.celu(x, 2.0), K.round(x, 1), K.threshold(x, 0.2, 3.0)],
            "choices": [K.where(x > 0, x, 1.0), K.clip(x, -1, 0.5), K.saturate_cast(x * 200, "uint8")],
            "activations": [keras.activations.relu(x, 0.1, 1.0), K.arccosh(unit + 1), K.full_like(x, 2)],
        }

    check(build, X, Y, IDS)


@pytest.mark.parametrize("keras", ["keras"], indirect=True)
def test_operations_on_axes(keras, check):
    K = keras.ops
    reductions = "amax amin argmax argmin logsumexp max mean median min prod ptp std sum var"

    def build(x, y, ids):
        return {
            **{name: [getattr(K, name)(x, 1), getattr(K, name)(x, -1, keepdims=True)] for name in reductions.split()},
            "logic": [K.all(x > -1, 1), K.any(x > 1, (1, 2)), K.count_nonzero(ids, 1), K.sum(x)],
            "scans": [K.cumsum(x, 1), K.cumprod(x, 2), K.diff(x, 2), K.sort(x, 1), K.argsort(x), *K.top_k(x, 2)],
            "norms": [K.norm(x, axis=1), K.norm(x, 1, 2), K.normalize(x), K.normalize(x, 1, 1), *K.moments(x, [1])],
            "normalized": [K.layer_normalization(x), K.rms_normalization(x), K.average(x, 1), K.softmax(x, 1)],
            "shapes": [K.reshape(x, (-1, 3, 8)), K.expand_dims(x, 1), K.squeeze(x[:, :1], 1), K.ravel(x)],
            "orders": [
                K.transpose(x),
                K.swapaxes(x, 1, 2),
                K.moveaxis(x, [0], [2]),
                K.flip(x, [1]),
                K.rot90(x, 1, (1, 2)),
            ],
            "copies": [K.tile(x, (1, 2, 1)), K.repeat(x, 2, 1), K.repeat(x, [1, 0, 2, 1], 1), K.roll(x, 2, 2)],
            "pads": [K.pad(x, [(0, 0), (1, 2), (0, 1)], mode) for mode in ("constant", "reflect", "symmetric")],
            "joins": [K.concatenate([x, y], 1), K.stack([x, y], -1), K.hstack([x, y]), K.append(x, y, 2)],
            "parts": [*K.split(x, 2, 1), *K.split(x, [1, 4], 2), *K.unstack(x, axis=1), *K.array_split(x, 4, 2)],
            "items": [x[:, 1], x[..., ::-2], x[:, None, 1:3, -1], K.tril(x), K.triu(x, 1)],
            "takes": [K.take(x, [3, -1], 2), K.take_along_axis(x, K.argsort(y, 1), 1), K.extract_sequences(x, 3, 2)],
            "hot": [K.one_hot(ids, 4), K.multi_hot(ids, 4), K.digitize(x, np.float32([-1, 0, 1]))],
            "products": [
                K.matmul(x, K.swapaxes(y, 1, 2)),
                K.dot(x, KERNEL.reshape(-1)[:6]),
                K.tensordot(x, y, [[2], [2]]),
            ],
            "einsum": [K.einsum("bij,bkj,bkl->bil", x, y, x), K.einsum("...ij->...ji", x), K.outer(x[:, 0], y[0, 0])],
        }

    check(build, X, Y, IDS, suffixes=["keras"])


@pytest.mark.parametrize("keras", ["keras"], indirect=True)
def test_operations_on_small_integers_and_infinities(keras, check):
    K = keras.ops

    def build(x, masked, unsigned, signed):
        return {
            "sorted": [order(each) for order in (K.sort, K.argsort) for each in (unsigned, signed)],
            "widened": [K.hypot(unsigned, unsigned), K.norm(unsigned, axis=1), K.matmul(signed, K.transpose(signed))],
            "rounded": [K.round(K.cast(signed, "int32"), decimals) for decimals in (-1, 1)],
            "infinite": [K.logsumexp(masked, -1), K.logaddexp(masked, masked), K.isclose(x, masked)],
            "others": [K.average(x, 1, np.float32([1, 2, 3, 4])), K.celu(x, -1.0), K.diff(x > 0), K.log_softmax(x, 1)],
        }

    check(build, X, MASKED, BYTES, BYTES.view(np.int8), suffixes=["keras"])


@pytest.mark.parametrize("keras", ["tf_keras"], indirect=True)
def test_tensorflow_functions_on_small_integers_and_infinities(keras, check):
    import tensorflow as tf

    def build(masked, unsigned):
        return {
            "sorted": [tf.sort(unsigned), tf.sort(unsigned, direction="DESCENDING"), tf.argsort(unsigned)],
            "reduced": [
                tf.reduce_sum(unsigned, 1),
                tf.reduce_prod(unsigned[:, 1:3], 1),
                tf.reduce_logsumexp(masked, -1),
            ],
            "squeezed": tf.squeeze(masked[:, :1], []),
        }

    check(build, MASKED, BYTES, suffixes=["h5"])


@pytest.mark.parametrize("keras", ["keras"], indirect=True)
def test_operations_on_images(keras, check):
    K = keras.ops

    def build(x):
        return {
            "convolutions": [K.conv(x, KERNEL, 2, "same"), K.depthwise_conv(x, KERNEL), K.conv_transpose(x, KERNEL, 2)],
            "pools": [K.max_pool(x, 2), K.average_pool(x, 3, 1, "same"), K.adaptive_average_pool(x, (3, 4))],
            "blocks": [K.depth_to_space(x, 2), K.space_to_depth(x, 2), K.image.extract_patches(x, 2)],
            "resized": K.image.resize(x, (3, 9)),
            "attention": K.dot_product_attention(x, x[:, :, :2], x[:, :, 2:4], is_causal=True),
            "batch norm": K.batch_normalization(x, KERNEL[0, 0, 0], KERNEL[0, 0, 1] ** 2, -1, scale=KERNEL[0, 0, 2]),
        }

    check(build, IMAGE, suffixes=["keras"])


@pytest.mark.parametrize("keras", ["tf_keras"], indirect=True)
def test_tensorflow_functions(keras, check):
    import tensorflow as tf

    def build(x, y, image, ids):
        unit, batch = tf.sigmoid(x), tf.shape(x)[0]
        unary = "abs asinh atan ceil cos erf exp floor is_nan log_sigmoid negative round sign softplus square tanh"
        binary = "add atan2 divide divide_no_nan floordiv floormod greater less_equal maximum squared_difference"
        reductions = "logsumexp max mean min prod std sum variance"
        return {
            **{name: getattr(tf.math, name)(x) for name in unary.split()},
            **{name: getattr(tf.math, name)(x, y) for name in binary.split()},
            **{name: getattr(tf.math, f"reduce_{name}")(x, 1, keepdims=True) for name in reductions.split()},
            **{
                name: getattr(tf.nn, name)(x)
                for name in ["elu", "gelu", "leaky_relu", "relu", "relu6", "selu", "silu", "softmax"]
            },
            "operators": [1 - x, x * y + 2, x / y, unit**2, tf.equal(ids, 1), (x > 0) & (y > 0), x * [1.0] * 6, -x],
            "items": [x[:, 1], x[:, :, ::-2], x[:, None, 1:3, -1], x[: batch - 1], tf.slice(x, [0, 1, 2], [-1, 2, 2])],
            "shapes": [
                tf.reshape(x, [batch, -1]),
                tf.expand_dims(x, 1),
                tf.squeeze(x[:, :1], 1),
                tf.transpose(x, [0, 2, 1]),
            ],
            "made": [tf.zeros_like(x), tf.ones([batch, 2]), tf.fill([batch], 2.0), tf.range(batch), tf.identity(x)],
            "copies": [
                tf.tile(x, [1, 2, 1]),
                tf.repeat(x, 2, 1),
                tf.roll(x, 1, 2),
                tf.broadcast_to(x[:, :1], tf.shape(x)),
            ],
            "pads": [
                tf.pad(x, [[0, 0], [1, 2], [0, 1]], "REFLECT"),
                tf.pad(x, [[0, 0], [1, 0], [0, 0]], constant_values=2),
            ],
            "joins": [tf.concat([x, y], 1), tf.stack([x, y], 2), tf.add_n([x, y]), tf.reverse(x, [1])],
            "parts": [*tf.split(x, 2, 1), *tf.split(x, [1, -1], 2), *tf.unstack(x, axis=1), *tf.math.top_k(x, 2)],
            "picks": [tf.gather(x, [3, 0], axis=2), tf.gather(x, ids, batch_dims=1), tf.one_hot(ids, 4, 2.0, axis=1)],
            "choices": [tf.where(x > 0, x, y), tf.clip_by_value(x, -1, 0.5), tf.argmax(x, 1), tf.cast(x, tf.int32)],
            "orders": [tf.sort(x, direction="DESCENDING"), tf.argsort(x, 1), tf.cumsum(x, 1, exclusive=True)],
            "norms": [tf.norm(x, axis=1), tf.math.l2_normalize(x, -1), *tf.nn.moments(x, [1]), tf.nn.log_softmax(x, 1)],
            "matrix norms": [tf.norm(x[0], 1, keepdims=True), tf.norm(x, 1, (1, 2)), tf.norm(x, 2, (1, 2))],
            "products": [tf.matmul(x, y, transpose_b=True), tf.tensordot(x, y, [2, 2])],
            "windows": [tf.nn.conv2d(image, KERNEL, 2, "SAME"), tf.nn.max_pool(image, 2, 2, "VALID")],
            "images": [tf.image.resize(image, (3, 9), "nearest"), tf.nn.depth_to_space(image, 2)],
        }

    check(build, X, Y, IMAGE, IDS)


def test_a_huge_id_is_no_class_of_a_one_hot(keras, is_keras3, check):
    one_hot = keras.ops.one_hot if is_keras3 else pytest.importorskip("tensorflow").one_hot
    check(lambda ids: {"hot": one_hot(ids, 3)}, np.int64([[2**32 + 1, 1, -(2**32)]]), suffixes=["keras"])


def test_the_tables_are_listable():
    assert {"Dense", "ConvLSTM2D", "Sequential"} <= BUILT_IN.keys()
    assert "take_along_axis" in OPERATIONS
    assert "math.reduce_mean" in FUNCTIONS


@pytest.mark.parametrize("keras", ["keras"], indirect=True)
def test_result_types(keras, check):
    K = keras.ops

    def build(small, ids):
        return {
            "unsigned": [K.sum(small, 1), K.prod(small[:, :2], 1), K.abs(small), K.mod(small, 7)],
            "booleans": [K.square(ids > 1), K.sum(ids > 1, 1)],
            "reals": [K.fabs(ids), K.arctan2(ids, 2), K.divide_no_nan(ids, 2), K.softmax(ids), K.hard_shrink(ids)],
            "wide": K.mean(K.cast(ids, "int64"), 1),
        }

    check(build, BYTES, IDS, suffixes=["keras"])
