"""Turns every op that only changes a shape into a reshape, and sinks reshapes until they meet and cancel."""

from __future__ import annotations

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Patterns, Skip, Value, dims
from litesmith.passes.canonicalize.movement import DYNAMIC_SHAPE, RESCALES, has_literal_shape
from litesmith.passes.matching import (
    MISDECLARED,
    absorbable,
    inserted_axes,
    is_misdeclared,
    is_quantized,
    moves_nothing,
    plain,
)

RESHAPES = Patterns(TflBuilder)


@RESHAPES.on(tfl.Squeeze, tfl.ExpandDims, tfl.Transpose, tfl.Pack, tfl.Unpack, tfl.StridedSlice, tfl.BroadcastTo)
def convert_to_reshape(op: Op, b: TflBuilder) -> Outcome:
    """An op that keeps all elements in their order -> reshape"""
    x = op.operands[0]
    if len(op.results) != 1 or (not isinstance(op, common.Reshaping) and x.type.size != op.result.type.size):
        return None
    if isinstance(op, common.Transpose) and not moves_nothing(x.shape, op.permutation):
        return Skip("it reorders elements")
    if isinstance(op, common.StridedSlice) and any(span and span.stride != 1 for span in op.spans):
        return Skip("it has a stride")
    if x.type.quant != op.result.type.quant:
        return RESCALES
    return b.reshape(x, op.result.shape) if has_literal_shape(op.result) else DYNAMIC_SHAPE


@RESHAPES.on(tfl.StridedSlice)
def convert_to_slice(op: common.StridedSlice, b: TflBuilder) -> Outcome:
    """A strided slice of fixed bounds and no stride -> slice, which more delegates take"""
    spans = [span for span in op.spans if span and not span.dropped and span.stride == 1]
    if len(spans) != len(op.spans) or is_quantized(op) or 0 in op.result.type.static_shape:
        return Skip("it has a stride, changes the rank, or is quantized or empty")
    sizes = op.x.type.static_shape
    begin = [range(size)[dims.static(span.begin or 0) :].start for span, size in zip(spans, sizes, strict=True)]
    return b.slice(op.x, begin, op.result.shape)


@RESHAPES.on(tfl.Sum, tfl.Mean, tfl.Prod, tfl.Max, tfl.Min, tfl.AllOf, tfl.AnyOf)
def drop_reduction_of_unit_axes(op: common.Reduction, b: TflBuilder) -> Outcome:
    if is_quantized(op) or any(op.x.shape[axis] != 1 for axis in op.reduced_axes):
        return Skip("it is quantized, or an axis may be longer than 1")
    if is_misdeclared(op):
        return MISDECLARED
    return op.x if op.keep_dims else b.squeeze(op.x, op.reduced_axes)


@RESHAPES.on(common.Reshaping)
def fold_reshape_into_reduction(op: common.Reshaping, b: TflBuilder) -> Outcome:
    """reshape(mean(x)) -> mean(x) with the other `keep_dims`, if that gives the same shape"""
    reduction = op.x.made_only_for_this_by(common.Reduction)
    if reduction is None or op.x.type.quant != op.result.type.quant:
        return None if reduction is None else RESCALES
    other = b.copy_of(reduction, keep_dims=not reduction.keep_dims)
    return other if other.shape == op.result.shape else Skip("the other keep_dims gives another shape")


def _unreshaped(b: TflBuilder, value: Value, reshape: common.Reshaping) -> Value | None:
    """`value`, which broadcasts against the result of `reshape`, reshaped to broadcast against its operand."""
    old, new = reshape.x.shape, reshape.result.shape
    if (sibling := plain(value, common.Reshaping)) and sibling.x.shape == old and value.shape == new:
        return sibling.x
    if value.constant is None or value.rank > len(new):
        return None
    if value.type.size == 1:
        return b.reshape(value, [])
    padded = (1,) * (len(new) - value.rank) + value.shape
    varying = [axis for axis, size in enumerate(padded) if size != 1]
    first, last = varying[0], varying[-1] + 1
    if padded[first:last] != new[first:last]:
        return None
    # The constant varies over consecutive axes. Find the consecutive old axes that hold the same elements.
    after, within = dims.product(new[last:]), dims.product(new[first:])
    stop = next((axis for axis in range(len(old) + 1) if dims.product(old[axis:]) == after), None)
    start = next((axis for axis in reversed(range(len(old))) if dims.product(old[axis:]) == within), None)
    if start is None or stop is None or not all(isinstance(size, int) for size in old[start:stop]):
        return None
    return b.reshape(value, [*old[start:stop], *[1] * (len(old) - stop)])


@RESHAPES.on(common.Elementwise)
def sink_reshape(op: common.Elementwise, b: TflBuilder) -> Outcome:
    """f(reshape(x), c) -> reshape(f(x, c)), so that `f` can fuse with the producer of x, and the reshape can cancel"""
    reshape = next((found for value in op.operands if (found := absorbable(value, common.Reshaping))), None)
    if reshape is None or op.dialect != "tfl" or is_quantized(op) or reshape.result.shape != op.result.shape:
        return None if reshape is None else Skip("it is no float tfl op, or broadcasts the reshaped tensor")
    if reshape.x.rank > max(4, reshape.result.rank):
        return Skip("kernels are slower or missing above four axes")
    operands = [_unreshaped(b, value, reshape) for value in op.operands]
    if None in operands:
        return Skip("another operand does not fit the shape before the reshape")
    (inner,) = b.rebuild(op, operands)
    return b.op(type(reshape), inner, *reshape.operands[1:], **reshape.attrs)


@RESHAPES.on(common.Reshaping)
def sink_pad(op: common.Reshaping, b: TflBuilder) -> Outcome:
    """expand_dims(pad(x)) -> pad(expand_dims(x)), so that the pad can fuse with its 1-D convolution"""
    pad = absorbable(op.x, tfl.Pad)
    if pad is None or not isinstance(op.result.only_user, tfl.Convolution) or is_quantized(op):
        return None if pad is None else Skip("no float convolution follows")
    for axis in inserted_axes(op.x.shape, op.result.shape):
        pairs = pad.paddings.array.tolist()
        return b.pad(b.expand_dims(pad.x, axis), [*pairs[:axis], (0, 0), *pairs[axis:]])
    return Skip("the reshape does more than add one axis")


@RESHAPES.on(tfl.Sum, tfl.Mean, tfl.Max, tfl.Min)
def reduce_before_squeeze(op: common.Reduction, b: TflBuilder) -> Outcome:
    """mean(squeeze(x)) -> mean(x) over the unit axis too"""
    squeeze = absorbable(op.x, common.Reshaping)
    if squeeze is None or op.keep_dims or is_quantized(op):
        return None if squeeze is None else Skip("it keeps its axes, or is quantized")
    for unit in inserted_axes(op.x.shape, squeeze.x.shape):
        axes = sorted([unit, *(axis + (axis >= unit) for axis in op.reduced_axes)])
        return b.copy_of(op, x=squeeze.x, axes=b.ints(axes))
    return Skip("the reshape does more than drop one axis")
