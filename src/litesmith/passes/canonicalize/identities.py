"""Removes ops that return an operand unchanged, and folds ops whose result follows from shapes alone."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects.common import TensorBuilder
from litesmith.ir import Op, Outcome, Patterns, Skip, dtypes
from litesmith.ir.dims import merge, static
from litesmith.ir.dtypes import DType
from litesmith.passes.matching import (
    NOT_PLAIN,
    QUANTIZED,
    is_plain,
    is_quantized,
    plain,
    why_not_replace,
)

IDENTITIES = Patterns()


@IDENTITIES.on(tf.PassThrough)
def drop_pass_through(op: tf.PassThrough, b: TensorBuilder) -> Outcome:
    if op.x.type.sizes != op.result.type.sizes and op.result.type.dims is not None:
        # EnsureShape and the like know more of the shape than their operand, which is the same tensor.
        known = op.x.type.dims
        if op.x.producer is not None and op.x.producer.block is op.block and not op.x.type.is_static:
            op.x.type = op.x.type.with_shape(op.result.shape if known is None else map(merge, known, op.result.shape))
    return op.x


@IDENTITIES.on(tf.IdentityN)
def drop_identity_n(op: tf.IdentityN, b: TensorBuilder) -> Outcome:
    return list(op.operands)


@IDENTITIES.on(tf.ShapeN)
def separate_shapes(op: tf.ShapeN, b: TensorBuilder) -> Outcome:
    """shape_n(x, y) -> shape(x), shape(y), whose elements inference follows."""
    return [b.op(tf.ShapeOf, x, type=result.type) for x, result in zip(op.operands, op.results, strict=True)]


@IDENTITIES.on(
    common.Reshaping, common.Slice, common.Padding, common.Tile, common.BroadcastTo, common.Reduction, common.Resize
)
def drop_op_that_keeps_the_shape(op: Op, b: TensorBuilder) -> Outcome:
    """Each of these ops is an identity if its result has its operand's type, unless it `always_changes_elements`."""
    x = op.operands[0]
    if x.type.dims is None or x.type != op.result.type:
        return Skip("the type may change")
    changes = isinstance(op, (common.Reduction, common.Resize)) and op.always_changes_elements
    return Skip("it changes the elements even so") if changes else x


@IDENTITIES.on(common.StridedSlice)
def drop_whole_slice(op: common.StridedSlice, b: TensorBuilder) -> Outcome:
    forwards = all(span is None or span.stride == 1 for span in op.spans)
    return op.x if forwards and op.x.type == op.result.type else Skip("it may cut or reverse an axis")


@IDENTITIES.on(common.Concat, common.AddN)
def drop_trivial_join(op: common.Concat | common.AddN, b: TensorBuilder) -> Outcome:
    """Drops the empty operands of a concat, and a concat or sum of one operand."""
    parts = op.values
    if isinstance(op, common.Concat):
        parts = [part for part in parts if part.type.dims is None or part.shape[op.axis] != 0] or parts[:1]
    if len(parts) == len(op.values) > 1:
        return None
    return NOT_PLAIN if not is_plain(op) else b.concat(parts, op.axis) if isinstance(op, common.Concat) else parts[0]


@IDENTITIES.on(common.Splitting)
def drop_single_split(op: common.Splitting, b: TensorBuilder) -> Outcome:
    return None if len(op.results) != 1 else QUANTIZED if is_quantized(op) else op.x


@IDENTITIES.on(common.Cumsum)
def drop_sum_of_one_element(op: common.Cumsum, b: TensorBuilder) -> Outcome:
    return None if op.x.shape[op.axis.scalar_int] != 1 else Skip("the sum is exclusive") if op.exclusive else op.x


@IDENTITIES.on(common.Reverse)
def drop_reversal_of_unit_axes(op: common.Reverse, b: TensorBuilder) -> Outcome:
    return op.x if all(op.x.shape[axis] == 1 for axis in op.axes.ints) else Skip("an axis may be longer than 1")


@IDENTITIES.on(common.Cast)
def shorten_casts(op: common.Cast, b: TensorBuilder) -> Outcome:
    """cast(cast(x)) -> cast(x), if the first cast loses nothing."""
    if is_quantized(op):
        return QUANTIZED
    if op.x.dtype is op.result.dtype:
        return op.x
    first = plain(op.x, common.Cast)
    if first is None:
        return None
    if not _represents_all_of(op.x.dtype, first.x.dtype):
        return Skip("the first cast rounds or wraps")
    return b.cast(first.x, op.result.dtype)


def _represents_all_of(wide: DType, narrow: DType) -> bool:
    if narrow is dtypes.BOOL:
        return wide.is_integer or wide.is_float
    if wide.is_integer and narrow.is_integer:
        return wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]
    return wide.is_float and narrow.is_float and wide.bits > narrow.bits


@IDENTITIES.on(common.Round)
def drop_rounding_of_integers(op: common.Unary, b: TensorBuilder) -> Outcome:
    return QUANTIZED if is_quantized(op) else op.x if op.x.dtype.is_integer else Skip("its operand is no integer")


@IDENTITIES.on(common.Neg, common.LogicalNot)
def drop_double_negation(op: common.Unary, b: TensorBuilder) -> Outcome:
    inner = plain(op.x, type(op))
    return None if inner is None else inner.x if is_plain(op) else NOT_PLAIN


@IDENTITIES.on(common.ZerosLike, tf.OnesLike)
def fill_known_shape(op: common.Unary, b: TensorBuilder) -> Outcome:
    if is_quantized(op) or op.x.dtype.bits == 0:
        return Skip("its elements are not plain numbers")
    return b.full(op.x.type.static_shape, int(isinstance(op, tf.OnesLike)), op.x.dtype)


@IDENTITIES.on(common.Select, common.SelectV2)
def select_by_constant(op: common.Select | common.SelectV2, b: TensorBuilder) -> Outcome:
    if (choice := op.condition.uniform) is None:
        return None
    picked = op.x if choice else op.y
    return why_not_replace(op, picked) or picked


@IDENTITIES.on(common.Less, common.LessEqual, common.Greater, common.GreaterEqual, common.Equal, common.NotEqual)
def compare_sizes(op: common.Binary, b: TensorBuilder) -> Outcome:
    """Decides a comparison of dynamic sizes whose difference is a constant."""
    if op.x.content is None and op.y.content is None:
        return None
    if not op.x.dtype.is_integer or op.x.shape != op.y.shape:
        return Skip("the operands are not integers of one shape")
    gaps = [static(x - y) for x, y in zip(op.x.elements, op.y.elements, strict=True)]
    return b.constant(op.evaluate(np.array(gaps), np.array(0)).reshape(op.x.type.static_shape))
