"""Ops that read a shape, change it, or make a tensor of one."""

from __future__ import annotations

from litesmith.dialects import onnx, tf
from litesmith.dialects.common import integers_of
from litesmith.ir import Dim, Sym, dims, dtypes
from litesmith.passes.expression import Count, Expr, Replacement, stack
from litesmith.passes.lower.onnx.rules import RULES


def sizes_in(vector: Expr) -> list[Expr]:
    """The elements of an operand of sizes as i32 scalars, which are constants where they are known."""
    flat, elements = vector.cast(dtypes.I32).reshape(-1), integers_of(vector.value)
    return [flat[index] if isinstance(size, Sym) else flat.constant(size) for index, size in enumerate(elements)]


@RULES.formula(onnx.Identity)
def lower_identity(x: Expr) -> Expr:
    return x


@RULES.rule(onnx.ShapeOf)
def lower_shape(op: onnx.ShapeOf, x: Expr) -> Expr:
    shape = x.wrap(x.builder.shape(x.value))
    return (shape if (op.start, op.end) == (0, None) else shape[op.start : op.end]).cast(dtypes.I64)


@RULES.formula(onnx.SizeOf)
def lower_size(x: Expr) -> Expr:
    return x.op(tf.SizeOf).cast(dtypes.I64)


@RULES.rule(onnx.Reshape)
def lower_reshape(op: onnx.Reshape, x: Expr, shape: Expr) -> Expr:
    if op.result.type.is_static:
        return x.reshape(*op.result.type.static_shape)
    if op.allowzero or not any(map(_may_copy, elements := integers_of(shape.value))):
        return x.op(tf.Reshape, shape.cast(dtypes.I32))
    sizes = sizes_in(shape)
    for axis, size in enumerate(elements[: x.rank]):
        if _may_copy(size):
            sizes[axis] = x.dim(axis) if size == 0 else sizes[axis].equals(0).choose(x.dim(axis), sizes[axis])
    return x.op(tf.Reshape, stack(sizes))


def _may_copy(size: Dim) -> bool:
    """Whether an entry of a new shape may be the 0 that copies a size. One that is itself a size means that size."""
    return size == 0 or (isinstance(size, Sym) and not size.is_size)


@RULES.rule(onnx.Flatten)
def lower_flatten(op: onnx.Flatten, x: Expr) -> Expr:
    return x.reshape(x.size(0, op.axis), x.size(op.axis))


@RULES.rule(onnx.Squeeze)
def lower_squeeze(op: onnx.Squeeze, x: Expr, axes: Expr | None = None) -> Expr:
    if axes is None or axes.value.type.size == 0:
        return x.op(tf.Squeeze)
    return x.op(tf.Squeeze, squeeze_dims=tuple(op.dropped_axes))


@RULES.rule(onnx.Unsqueeze)
def lower_unsqueeze(op: onnx.Unsqueeze, x: Expr, axes: Expr) -> Expr:
    for axis in op.new_axes:
        x = x.expand(axis)
    return x


@RULES.rule(onnx.Transpose)
def lower_transpose(op: onnx.Transpose, x: Expr) -> Expr:
    return x.transpose(*op.permutation)


@RULES.rule(onnx.Expand)
def lower_expand(op: onnx.Expand, x: Expr, shape: Expr) -> Expr:
    rank = op.result.rank
    wanted, sizes = integers_of(shape.value), sizes_in(shape)
    target: list[Count] = []
    for axis in range(-rank, 0):
        if isinstance(size := op.result.shape[axis], int):
            target.append(size)
        elif axis < -x.rank or x.value.shape[axis] == 1:
            target.append(sizes[axis])
        elif axis < -len(wanted) or wanted[axis] in (1, x.value.shape[axis]):
            target.append(x.dim(axis))
        else:
            target.append(sizes[axis].equals(1).choose(x.dim(axis), sizes[axis]))
    return x.broadcast_to(*target)


@RULES.formula(onnx.Tile)
def lower_tile(x: Expr, repeats: Expr) -> Expr:
    return x.op(tf.Tile, repeats.cast(dtypes.I32)) if x.rank else x


@RULES.rule(onnx.ConstantOfShape)
def lower_constant_of_shape(op: onnx.ConstantOfShape, shape: Expr) -> Expr:
    return shape.cast(dtypes.I32).reshape(-1).op(tf.Fill, shape.constant(op.value.array().reshape(()), op.value.dtype))


@RULES.rule(onnx.Range)
def lower_range(op: onnx.Range, *operands: Expr) -> Replacement:
    start, limit, delta = (each.reshape() for each in operands)
    if start.dtype.is_integer:
        # The kernel fails on a range that is empty because its limit lies behind its start.
        if not delta.value.is_known:
            limit = (delta > 0).choose(limit.at_least(start), limit.at_most(start))
        elif not _is_ahead(start, limit, delta.value.scalar_int):
            limit = limit.at_least(start) if delta.value.scalar_int > 0 else limit.at_most(start)
        return start.op(tf.Range, limit, delta)
    # The kernel adds the step over and over, which drifts.
    count = ((limit - start) / delta).ceil().at_least(0)
    return start + start.count(count).cast(start.dtype) * delta


def _is_ahead(start: Expr, limit: Expr, delta: int) -> bool:
    return dims.is_nonnegative((integers_of(limit.value)[0] - integers_of(start.value)[0]) * delta)


@RULES.rule(onnx.EyeLike)
def lower_eye_like(op: onnx.EyeLike, x: Expr) -> Expr:
    return diagonals(x).equals(x.constant(op.k, dtypes.I64).saturated()).cast(op.result.dtype)


def diagonals(x: Expr) -> Expr:
    """For each place in a matrix of `x`, how far it lies above the main diagonal."""
    return x.count(x.dim(-1)) - x.count(x.dim(-2)).expand(1)
