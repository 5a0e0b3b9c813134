"""Ops that cut tensors, join them or mask them."""

from __future__ import annotations

from litesmith.dialects import onnx, tf
from litesmith.dialects.common import Size, integers_of
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Dim, Outcome, Skip, Value, dims, dtypes
from litesmith.passes.expression import Expr, concat
from litesmith.passes.lower.onnx.rules import RULES
from litesmith.passes.lower.onnx.shapes import diagonals, sizes_in


@RULES.on(onnx.Slice)
def lower_slice(op: onnx.Slice, b: TfBuilder) -> Outcome:
    def bound(found: Dim | None, operand: Value | None, index: int) -> Size | None:
        if found is None or isinstance(found, int) or operand is None:
            return found
        return b.saturated(b.index(operand, index))

    slices = [slice(None)] * op.x.rank
    for index, (axis, span) in enumerate(op.spans.items()):
        start, step = bound(span.begin, op.starts, index), bound(span.stride, op.steps, index)
        given = integers_of(op.starts)[index]
        is_forward = isinstance(step, int) and step > 0
        if not (
            is_forward or dims.is_nonnegative(given + 1) or (isinstance(span.begin, int) and isinstance(step, int))
        ):
            # Going backwards from before the first element, ONNX starts at that element.
            start = b.maximum(b.saturated(b.index(op.starts, index)), b.neg(b.dim(op.x, axis)))
        slices[axis] = slice(start, bound(span.end, op.ends, index), step)
    return b.index(op.x, *slices) if slices else op.x


@RULES.rule(onnx.Concat)
def lower_concat(op: onnx.Concat, *values: Expr) -> Expr:
    return concat([x for x in values if 0 not in (x.value.type.dims or ())] or values, op.axis)


@RULES.on(onnx.Split)
def lower_split(op: onnx.Split, b: TfBuilder) -> Outcome:
    lengths, axis = op.lengths, op.axis % op.x.rank
    if all(isinstance(length, int) for length in lengths):
        return b.split(op.x, op.count if len(set(lengths)) == 1 else list(map(dims.static, lengths)), axis)
    if len(set(lengths)) == 1:
        return b.split(op.x, op.count, axis)
    if op.sizes is not None and op.sizes.type.size != 0:
        sizes = b.cast(op.sizes, dtypes.I32)
    else:
        most = b.floor_div(b.add(b.dim(op.x, axis), op.count - 1), op.count)
        sizes = b.pack([*[most] * (op.count - 1), b.sub(b.dim(op.x, axis), b.mul(most, op.count - 1))])
    return b.results(tf.SplitV, op.x, sizes, b.ints(axis), num_split=op.count)


@RULES.rule(onnx.CenterCropPad)
def lower_center_crop_pad(op: onnx.CenterCropPad, x: Expr, shape: Expr) -> Expr:
    for axis, size in zip(op.changed_axes(x.rank), sizes_in(shape), strict=True):
        excess, lack = (x.dim(axis) - size).at_least(0), (size - x.dim(axis)).at_least(0)
        x = x.along(axis, slice(excess // 2, excess // 2 + size)).pad({axis: (lack // 2, lack - lack // 2)})
    return x


@RULES.rule(onnx.Trilu)
def lower_trilu(op: onnx.Trilu, x: Expr, k: Expr | None = None) -> Expr:
    limit = 0 if k is None else k.reshape().saturated()
    return (diagonals(x) >= limit if op.upper else diagonals(x) <= limit).choose(x, 0)


@RULES.rule(onnx.ReverseSequence)
def lower_reverse_sequence(op: onnx.ReverseSequence, x: Expr, lengths: Expr) -> Expr | Skip:
    if op.seq_dim == op.batch_dim:
        return Skip("its time axis is its batch axis")
    return x.op(tf.ReverseSequence, lengths.cast(dtypes.I32), seq_dim=op.seq_dim, batch_dim=op.batch_dim)
