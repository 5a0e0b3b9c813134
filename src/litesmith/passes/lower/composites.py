"""Expands the common tf ops that have no tfl counterpart, or whose counterpart rounds differently."""

from __future__ import annotations

import functools

from litesmith.dialects import common, tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Outcome, Patterns, Skip, dtypes
from litesmith.passes.integer_bounds import fits_int32

COMPOSITES = Patterns(TfBuilder)
INFERENCE_ONLY = Patterns(TfBuilder)


@INFERENCE_ONLY.on(tf.Resultless)
def drop_assertion(op: tf.Resultless, b: TfBuilder) -> Outcome:
    return []


@COMPOSITES.on(tf.BiasAdd)
def bias_as_add(op: tf.BiasAdd, b: TfBuilder) -> Outcome:
    return b.add(op.x, b.reshape(op.bias, [-1, *[1] * (op.x.rank - 2)]) if op.channels_first else op.bias)


@COMPOSITES.on(tf.AddN)
def add_n_as_adds(op: common.AddN, b: TfBuilder) -> Outcome:
    return functools.reduce(b.add, op.values) if op.result.dtype.bits else None


@COMPOSITES.on(tf.SparseMatMul)
def sparse_product_as_dense(op: tf.SparseMatMul, b: TfBuilder) -> Outcome:
    x, y = (b.cast(value, op.result.dtype) for value in op.operands)
    return b.op(tf.MatMul, x, y, transpose_a=op.adj_x, transpose_b=op.adj_y)


@COMPOSITES.on(tf.ClipByValue)
def clip_as_min_and_max(op: tf.ClipByValue, b: TfBuilder) -> Outcome:
    return b.clip(op.x, op.low, op.high)


@COMPOSITES.on(tf.Relu, tf.Relu6)
def integer_relu_as_max(op: common.Unary, b: TfBuilder) -> Outcome:
    if not op.x.dtype.is_integer:
        return None
    return b.maximum(op.x, 0) if isinstance(op, common.Relu) else b.clip(op.x, 0, 6)


@COMPOSITES.on(tf.Reciprocal)
def reciprocal_as_division(op: common.Unary, b: TfBuilder) -> Outcome:
    return b.div(1, op.x)


@COMPOSITES.on(tf.FloorDiv)
def float_floor_division(op: common.Binary, b: TfBuilder) -> Outcome:
    """x // y -> floor(x / y). FLOOR_DIV divides in float64, where 1 // 0.1f is 9; TensorFlow gets 10."""
    return b.floor(b.div(op.x, op.y)) if op.x.dtype.is_float else None


@COMPOSITES.on(tf.TruncateDiv)
def truncated_division(op: common.Binary, b: TfBuilder) -> Outcome:
    quotient = b.div(op.x, op.y)
    return quotient if op.x.dtype.is_integer else b.mul(b.sign(quotient), b.floor(b.abs(quotient)))


@COMPOSITES.on(tf.TruncateMod)
def truncated_remainder(op: common.Binary, b: TfBuilder) -> Outcome:
    if op.x.dtype.is_integer:
        return b.sub(op.x, b.mul(b.div(op.x, op.y), op.y))
    return b.mul(b.sign(op.x), b.floor_mod(b.abs(op.x), b.abs(op.y)))


@COMPOSITES.on(tf.OnesLike)
def ones_as_fill(op: common.Unary, b: TfBuilder) -> Outcome:
    return b.fill(b.shape(op.x), b.constant(1, op.x.dtype))


@COMPOSITES.on(tf.SizeOf)
def size_as_product(op: tf.SizeOf, b: TfBuilder) -> Outcome:
    return b.cast(b.prod(b.shape(op.x), 0), op.result.dtype)


@COMPOSITES.on(tf.ReverseV2)
def reverse_axis_by_axis(op: common.Reverse, b: TfBuilder) -> Outcome:
    """Reverses one axis at a time. The kernel takes several only if they are adjacent, and older ones take one."""
    axes = op.axes.ints
    if len(axes) == 1 and axes[0] >= 0:
        return None
    return functools.reduce(b.reverse, [axis % op.x.rank for axis in axes], op.x)


@COMPOSITES.on(tf.Transpose)
def normalize_negative_permutation(op: common.Transpose, b: TfBuilder) -> Outcome:
    return b.transpose(op.x, op.permutation) if min(op.perm.ints, default=0) < 0 else None


@COMPOSITES.on(tf.Gather, tf.GatherV2)
def widen_indices(op: common.Gather, b: TfBuilder) -> Outcome:
    return b.copy_of(op, indices=b.cast(op.indices, dtypes.I32)) if op.indices.dtype.bits < 32 else None


@COMPOSITES.on(tf.OneHot)
def saturate_one_hot_indices(op: common.OneHot, b: TfBuilder) -> Outcome:
    """Clamps int64 indices to int32. ONE_HOT reads only the low 32 bits, so a huge index could match a class."""
    if op.indices.dtype is not dtypes.I64 or fits_int32(op.indices):
        return None
    return b.copy_of(op, indices=b.clip(op.indices, -1, dtypes.I32.limits[1]))


@COMPOSITES.on(tf.Placeholder)
def explain_placeholder(op: tf.Placeholder, b: TfBuilder) -> Outcome:
    return Skip("it is an input that nothing feeds; name it with --input")
