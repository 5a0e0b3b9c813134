"""Steps of random TensorFlow programs, written as users write them."""

import numpy as np
import tensorflow as tf

FRAMEWORK, LACKS, tensor = "tensorflow", (), tf.constant
SIZES = (1, 0, 10)


def _size(x, axis=0, dtype=tf.int32):
    return tf.shape(x, dtype)[axis]


def _weights(x, *shape):
    return tf.cast(np.random.default_rng(0).integers(-8, 9, shape).astype("f4") / 4, x.dtype)


def _real(x):
    return x if x.dtype.is_floating else tf.cast(x, tf.float32)


def _with_nans(x):
    return tf.where(x > 2, tf.constant(np.nan, x.dtype), x)


def _row_by_row(step):
    """Run eagerly on no rows, a loop never learns the shape of its elements. In a graph it has that of the rows."""
    return lambda x: tf.reshape(step(x), tf.shape(x)) if tf.executing_eagerly() else step(x)


def _collected(x):
    rows = tf.TensorArray(x.dtype, size=0, dynamic_size=True, element_shape=x.shape[1:])
    return tf.while_loop(lambda i, _: i < _size(x), lambda i, a: (i + 1, a.write(i, x[i] + 1)), (0, rows))[1].stack()


EXACT = {
    "add": lambda x: x + 3,
    "subtract from": lambda x: 1 - x,
    "scale": lambda x: x * 41,
    "divide": lambda x: x / 41,
    "there and back": lambda x: x / 7 * 7,
    "shift and back": lambda x: x + 3 - 3,
    "abs": tf.abs,
    "relu": tf.nn.relu,
    "clip": lambda x: tf.clip_by_value(x, 0, 6),
    "minimum": lambda x: tf.minimum(x, 60),
    "transpose": tf.transpose,
    "flatten": lambda x: tf.reshape(x, [-1]),
    "rows": lambda x: tf.reshape(x, [_size(x), tf.reduce_prod(tf.shape(x)[1:])]),
    "merge leading": lambda x: tf.reshape(x, [_size(x) * _size(x, 1), *tf.unstack(tf.shape(x))[2:]]),
    "new axis": lambda x: x[:, None],
    "last new axis": lambda x: x[..., None],
    "drop first": lambda x: x[1:],
    "drop last": lambda x: x[..., :-1],
    "every other, backwards": lambda x: x[::-2],
    "first half": lambda x: x[: _size(x) // 2],
    "all but two": lambda x: x[: _size(x) - 2],
    "last few": lambda x: x[-(_size(x, -1) - 1) :],
    "far end": lambda x: x[: _size(x, 0, tf.int64) * 2**33],
    "slice to the end": lambda x: tf.slice(x, [0] * len(x.shape), tf.minimum(tf.shape(x) - 2, 1) * 0 - 1),
    "slice of computed size": lambda x: tf.slice(x, [0] * len(x.shape), tf.maximum(tf.shape(x) - 3, -1)),
    "reshape by computed size": lambda x: tf.reshape(x, [tf.where(_size(x) > 2, -1, tf.size(x)), 1]),
    "a share in float64": lambda x: x[: tf.cast(tf.cast(_size(x), tf.float64) * 0.7, tf.int32)],
    "a ratio of sizes": lambda x: x[: tf.cast(tf.math.ceil(_size(x) / 3 * (3 / 2)), tf.int32)],
    "root of a size": lambda x: x[: tf.cast(tf.sqrt(tf.cast(_size(x) ** 2, tf.float32)), tf.int32)],
    "a time in int64": lambda x: x[: tf.cast(_size(x, 0, tf.int64) * 999_999_937 // 1_000_000_007, tf.int32)],
    "shape": tf.shape,
    "add size": lambda x: x + tf.cast(_size(x), x.dtype),
    "concat": lambda x: tf.concat([x, x[:1]], 0),
    "stack": lambda x: tf.stack([x, tf.zeros_like(x)], -1),
    "tile": lambda x: tf.tile(x, [2] + [1] * (len(x.shape) - 1)),
    "repeat": lambda x: tf.repeat(x, 2, axis=0),
    "pad": lambda x: tf.pad(x, [[1, 2]] * len(x.shape)),
    "pad to a multiple": lambda x: tf.pad(x, [[0, -_size(x) % 4]] + [[0, 0]] * (len(x.shape) - 1)),
    "reverse": lambda x: tf.reverse(x, [-1]),
    "roll": lambda x: tf.roll(x, 2, 0),
    "gather": lambda x: tf.gather(x, tf.range(_size(x) - 1, -1, -2)),
    "outer": lambda x: x[:, None] - x[None],
    "max": lambda x: tf.reduce_max(x, -1),
    "min": lambda x: tf.reduce_min(x, 0, keepdims=True),
    "any": lambda x: tf.reduce_any(x, 0),
    "triangle": lambda x: tf.linalg.band_part(x, -1, 0),
    "to float32": lambda x: tf.cast(x, tf.float32),
    "to float64": lambda x: tf.cast(x, tf.float64),
    "cond on size": lambda x: tf.cond(_size(x) > 1, lambda: x[1:], lambda: x),
    "while": lambda x: tf.while_loop(lambda i, _: i < _size(x), lambda i, y: (i + 1, y + 1), (0, x))[1],
    "map": _row_by_row(lambda x: tf.map_fn(lambda row: row * 2, x)),
    "scan": _row_by_row(lambda x: tf.scan(tf.maximum, x, tf.zeros(tf.shape(x)[1:], x.dtype))),
    "tensor array": _row_by_row(_collected),
}

ROUNDING = {
    "sum": lambda x: tf.reduce_sum(x, 0),
    "mean": lambda x: tf.reduce_mean(x, -1, keepdims=True),
    "cumsum": lambda x: tf.cumsum(x, exclusive=True),
    "softmax": lambda x: tf.nn.softmax(tf.tanh(x)),
    "logsumexp": lambda x: tf.reduce_logsumexp(x, -1),
    "sigmoid": tf.sigmoid,
    "selu": tf.nn.selu,
    "gelu": tf.nn.gelu,
    "swish": tf.nn.silu,
    "steep leaky relu": lambda x: tf.nn.leaky_relu(x, 1.5),
    "negative leaky relu": lambda x: tf.maximum(x, -0.5 * x),
    "l2 normalize": lambda x: tf.math.l2_normalize(tf.abs(x) + 1, -1),
    "dense": lambda x: tf.nn.relu(tf.tensordot(x, _weights(x, x.shape[-1], 3), 1) + _weights(x, 3)),
    "gram": lambda x: tf.matmul(x, x, transpose_b=True),
    "einsum": lambda x: tf.einsum("...i,...j->...ij", x, x),
    "conv1d": lambda x: tf.nn.conv1d(x, _weights(x, 3, x.shape[-1], 2), 2, "SAME"),
    "conv2d": lambda x: tf.nn.conv2d(x, _weights(x, 3, 3, x.shape[-1], 2), 1, "SAME"),
    "pool": lambda x: tf.nn.avg_pool(x, 2, 2, "SAME"),
    "resize": lambda x: tf.image.resize(x, tf.shape(x)[-3:-1] * 2),
    "map softmax": _row_by_row(lambda x: tf.map_fn(lambda row: tf.nn.softmax(tf.tanh(row)), x)),
}

DECIDING = {
    "floor": tf.floor,
    "ceil": tf.math.ceil,
    "round": tf.round,
    "sign": tf.sign,
    "floor division": lambda x: x // 3,
    "remainder": lambda x: x % 3,
    "to int32": lambda x: tf.cast(tf.clip_by_value(x, -100, 100) * 10, tf.int32),
    "to int64": lambda x: tf.cast(x, tf.int64),
    "greater": lambda x: x > tf.cast(tf.constant(0.7, tf.float64), x.dtype),
    "equal": lambda x: tf.equal(x, tf.reverse(x, [0])),
    "where": lambda x: tf.where(x >= 1, x, tf.zeros_like(x)),
    "indices": lambda x: tf.where(x > 0),
    "mask": lambda x: tf.boolean_mask(x, x > 1),
    "argmax": lambda x: tf.argmax(x, -1),
    "argmin": lambda x: tf.argmin(x, 0, tf.int32),
    "sort": tf.sort,
    "argsort": lambda x: tf.argsort(x, stable=True),
    "top k": lambda x: tf.math.top_k(x, tf.minimum(2, _size(x, -1))).indices,
    "unique": lambda x: tf.unique(tf.reshape(x, [-1])).idx,
    "one hot": lambda x: tf.one_hot(x, 3),
    "sequence mask": lambda x: tf.sequence_mask(x, 4),
    "search": lambda x: tf.searchsorted(tf.constant([0, 1, 2], x.dtype), tf.reshape(x, [-1])),
    "cond on data": lambda x: tf.cond(tf.reduce_any(x > 2), lambda: x + 1, lambda: x * 2),
    "NaN in a maximum": lambda x: tf.math.is_nan(tf.reduce_max(_with_nans(_real(x)), -1)),
    "NaN in a clip": lambda x: tf.math.is_finite(tf.minimum(tf.maximum(_with_nans(_real(x)), 0), 6)),
    "NaN in a relu": lambda x: tf.math.is_nan(tf.nn.relu(_with_nans(_real(x)) + 1)),
    "NaN in a sum": lambda x: tf.math.is_nan(tf.reduce_sum(tf.tanh(_with_nans(_real(x)) * 2), 0)),
    "NaN in an exponential": lambda x: tf.math.is_nan(tf.exp(tf.sin(_with_nans(_real(x))))),
    "NaN in a pool": lambda x: tf.math.is_nan(tf.nn.avg_pool(_with_nans(_real(x)), 2, 1, "SAME")),
    "infinite inverse root": lambda x: tf.math.is_inf(tf.pow(tf.nn.relu(_real(x)), -0.5)),
    "NaN of a root": lambda x: tf.math.is_nan(tf.sqrt(_real(x))),
    "NaN of a logarithm": lambda x: tf.math.is_finite(tf.math.log(_real(x))),
}
