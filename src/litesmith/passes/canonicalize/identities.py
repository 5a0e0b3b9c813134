"""Ops that give back an operand, or whose result is known from shapes alone."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects.common import TensorBuilder
from litesmith.ir import Op, Outcome, Patterns, Skip, Value, dtypes
from litesmith.ir.dims import merge, static
from litesmith.ir.dtypes import DType
from litesmith.passes.matching import is_plain, is_quantized, keeps_shape, plain

IDENTITIES = Patterns()


@IDENTITIES.on(tf.PassThrough)
def drop_pass_through(op: tf.PassThrough, b: TensorBuilder) -> Outcome:
    if op.x.type.sizes != op.result.type.sizes and op.result.type.dims is not None:
        # It was told more of the shape than its operand knows, as by EnsureShape; the operand is the same tensor.
        known = op.x.type.dims
        if op.x.producer is not None and op.x.producer.block is op.block and not op.x.type.is_static:
            op.x.type = op.x.type.with_shape(op.result.shape if known is None else map(merge, known, op.result.shape))
    return op.x


@IDENTITIES.on(tf.IdentityN)
def drop_identity_n(op: tf.IdentityN, b: TensorBuilder) -> Outcome:
    return list(op.operands)


@IDENTITIES.on(
    common.Reshaping, common.Slice, common.Padding, common.Tile, common.BroadcastTo, common.Reduction, common.Resize
)
def drop_op_that_keeps_the_shape(op: Op, b: TensorBuilder) -> Outcome:
    """Unless it says otherwise, each of these changes the elements only if it changes the shape."""
    if isinstance(op, (common.Reduction, common.Resize)) and op.always_changes_elements:
        return None
    x = op.operands[0]
    return x if x.type.dims is not None and x.type == op.result.type else None


@IDENTITIES.on(common.StridedSlice)
def drop_whole_slice(op: common.StridedSlice, b: TensorBuilder) -> Outcome:
    forwards = all(span is None or span.stride == 1 for span in op.spans)
    return op.x if forwards and op.x.type == op.result.type else None


@IDENTITIES.on(common.Concat, common.AddN)
def drop_single_join(op: common.Concat | common.AddN, b: TensorBuilder) -> Outcome:
    parts = op.values
    if isinstance(op, common.Concat):
        parts = [part for part in parts if part.type.dims is None or part.shape[op.axis] != 0] or parts[:1]
    if not is_plain(op) or len(parts) == len(op.values) > 1:
        return None
    return b.concat(parts, op.axis) if isinstance(op, common.Concat) else parts[0]


@IDENTITIES.on(common.Splitting)
def drop_single_split(op: common.Splitting, b: TensorBuilder) -> Outcome:
    return op.x if len(op.results) == 1 and not is_quantized(op) else None


@IDENTITIES.on(common.Cumsum)
def drop_sum_of_one_element(op: common.Cumsum, b: TensorBuilder) -> Outcome:
    return op.x if not op.exclusive and op.x.shape[op.axis.scalar_int] == 1 else None


@IDENTITIES.on(common.Reverse)
def drop_reversal_of_unit_axes(op: common.Reverse, b: TensorBuilder) -> Outcome:
    return op.x if all(op.x.shape[axis] == 1 for axis in op.axes.ints) else None


@IDENTITIES.on(common.Cast)
def shorten_casts(op: common.Cast, b: TensorBuilder) -> Outcome:
    """cast(cast(x)) -> cast(x), if the first cast loses nothing."""
    if is_quantized(op):
        return None
    if op.x.dtype is op.result.dtype:
        return op.x
    first = plain(op.x, common.Cast)
    if first is None:
        return None
    if not _holds_all_of(op.x.dtype, first.x.dtype):
        return Skip("the first cast rounds or wraps")
    return b.cast(first.x, op.result.dtype)


def _holds_all_of(wide: DType, narrow: DType) -> bool:
    if narrow is dtypes.BOOL:
        return wide.is_integer or wide.is_float
    if wide.is_integer and narrow.is_integer:
        return wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]
    return wide.is_float and narrow.is_float and wide.bits > narrow.bits


@IDENTITIES.on(common.Round)
def drop_rounding_of_integers(op: common.Unary, b: TensorBuilder) -> Outcome:
    return op.x if op.x.dtype.is_integer and not is_quantized(op) else None


@IDENTITIES.on(common.Neg, common.LogicalNot)
def drop_double_negation(op: common.Unary, b: TensorBuilder) -> Outcome:
    inner = plain(op.x, type(op))
    return inner.x if inner and is_plain(op) else None


@IDENTITIES.on(common.ZerosLike, tf.OnesLike)
def fill_known_shape(op: common.Unary, b: TensorBuilder) -> Outcome:
    if is_quantized(op) or op.x.dtype.bits == 0:
        return None
    return b.full(op.x.type.static_shape, int(isinstance(op, tf.OnesLike)), op.x.dtype)


@IDENTITIES.on(common.Select, common.SelectV2)
def select_by_constant(op: common.Select | common.SelectV2, b: TensorBuilder) -> Outcome:
    choice = op.condition.uniform
    if choice is None or is_quantized(op):
        return None
    picked: Value = op.x if choice else op.y
    return picked if keeps_shape(op, picked) else None


@IDENTITIES.on(common.Less, common.LessEqual, common.Greater, common.GreaterEqual, common.Equal, common.NotEqual)
def compare_sizes(op: common.Binary, b: TensorBuilder) -> Outcome:
    """Decides a comparison of dynamic sizes whose difference is a constant."""
    if op.x.content is None and op.y.content is None:
        return None
    if not op.x.dtype.is_integer or op.x.shape != op.y.shape:
        return None
    gaps = [static(x - y) for x, y in zip(op.x.elements, op.y.elements, strict=True)]
    return b.constant(op.evaluate(np.array(gaps), np.array(0)).reshape(op.x.type.static_shape))
