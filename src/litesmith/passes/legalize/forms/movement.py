"""Ways to move data, in terms of one another."""

from __future__ import annotations

import itertools
import math

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Skip, Value, dims
from litesmith.passes.legalize.form import Forms

FORMS = Forms()

_MOST_COPIES = 64
"""The most copies that a tile may have as a concatenation, which takes an input for each."""


@FORMS.of(tfl.Squeeze, tfl.ExpandDims, quantized=True)
def reshape_instead(op: Op, b: TflBuilder) -> Outcome:
    return b.reshape(op.operands[0], op.result.shape)


@FORMS.of(tfl.StridedSlice, quantized=True)
def index_every_axis(op: tfl.StridedSlice, b: TflBuilder) -> Outcome:
    """Slices with no masks, and then reshapes to add and drop axes."""
    spans = [span for span in op.spans if span is not None]
    ranges = []
    for span, size in zip(spans, op.x.type.static_shape, strict=True):
        begin, end, stride = (None if bound is None else dims.static(bound) for bound in span[:3])
        taken = range(size)
        ranges.append(taken[begin:][:1] if span.dropped else taken[begin:end:stride])
    if not all(ranges):
        return Skip("the slice is empty")
    if all(taken.step == 1 for taken in ranges):
        cut = b.slice(op.x, [taken.start for taken in ranges], list(map(len, ranges)))
    else:
        cut = b.index(op.x, *(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in ranges))
    return b.reshape(op.x if cut.shape == op.x.shape and all(r.step > 0 for r in ranges) else cut, op.result.shape)


@FORMS.of(tfl.StridedSlice, quantized=True)
def gather_at_computed_index(op: tfl.StridedSlice, b: TflBuilder) -> Outcome:
    """`x[i]`, where `i` is known only at run time and may count from the end."""
    masks = op.shrink_axis_mask, op.ellipsis_mask, op.new_axis_mask
    if masks != (1, 0, 0) or op.begin.shape != (1,) or op.begin.is_known:
        return Skip("it does more than index the first axis at run time")
    size = dims.static(op.x.shape[0])
    index = b.add(op.begin, b.mul(b.cast(b.less(op.begin, 0), op.begin.dtype), size))
    return b.reshape(b.gather(op.x, index), op.result.shape)


@FORMS.of(tfl.Reverse, quantized=True)
def reverse_axis_by_axis(op: common.Reverse, b: TflBuilder) -> Outcome:
    x = op.x
    for axis in op.axes.ints:
        x = b.reverse(x, axis)
    return x


@FORMS.of(tfl.Concat, quantized=True)
def concatenate_in_halves(op: tfl.Concat, b: TflBuilder) -> Outcome:
    if len(op.operands) < 4:
        return Skip("it has too few operands to halve")
    half = len(op.operands) // 2
    return b.rebuild(op, [*b.rebuild(op, op.operands[:half]), *b.rebuild(op, op.operands[half:])])


@FORMS.of(tfl.Pack, quantized=True)
def pack_by_concatenation(op: common.Pack, b: TflBuilder) -> Outcome:
    """pack(xs, axis) -> reshape(concatenation(xs, axis))"""
    parts, shape = op.operands, op.result.type.static_shape
    if not all(part.type.is_static and part.type.quant == op.result.type.quant for part in parts):
        return Skip("the operands are dynamic, or are quantized unlike the result")
    axis = op.axis % len(shape)
    if axis == parts[0].rank:  # No operand has that axis yet.
        parts = [b.reshape(part, (*part.shape, 1)) for part in parts]
    return b.reshape(b.concat(parts, axis), shape)


@FORMS.of(tfl.Split, tfl.SplitV, quantized=True)
def split_by_slices(op: common.Splitting, b: TflBuilder) -> Outcome:
    cut_axes = [axis for axis, size in enumerate(op.x.shape) if dims.differ(size, op.result.shape[axis])]
    if not op.axis.is_known and len(cut_axes) != 1:
        return Skip("the axis is not known")
    axis = op.axis.scalar_int % op.x.rank if op.axis.is_known else cut_axes[0]
    sizes = [dims.static(result.shape[axis]) for result in op.results]
    starts = itertools.accumulate(sizes, initial=0)
    return [_cut(b, op.x, axis, start, size) for start, size in zip(starts, sizes, strict=False)]


@FORMS.of(tfl.Unpack, quantized=True)
def unpack_by_slices(op: common.Unpack, b: TflBuilder) -> Outcome:
    axis, shape = op.axis % op.x.rank, op.result.type.static_shape
    return [b.reshape(_cut(b, op.x, axis, index, 1), shape) for index in range(len(op.results))]


def _cut(b: TflBuilder, x: Value, axis: int, start: int, size: int) -> Value:
    begin = [start if own == axis else 0 for own in range(x.rank)]
    return b.slice(x, begin, [size if own == axis else -1 for own in range(x.rank)])


@FORMS.of(tfl.Tile, quantized=True)
def tile_by_broadcasting(op: common.Tile, b: TflBuilder) -> Outcome:
    x, shape = op.x, list(op.x.type.static_shape)
    for axis, copies in enumerate(op.multiples.ints):
        if copies != 1:
            outer, inner = math.prod(shape[:axis]), math.prod(shape[axis:])
            x = b.broadcast_to(b.reshape(x, [outer, 1, inner]), [outer, copies, inner])
            shape[axis] *= copies
    return b.reshape(x, shape)


@FORMS.of(tfl.Tile, quantized=True)
def tile_by_concatenation(op: common.Tile, b: TflBuilder) -> Outcome:
    x = op.x
    for axis, copies in enumerate(op.multiples.ints):
        if not 0 < copies <= _MOST_COPIES:
            return Skip("it makes no copies, or too many")
        x = b.concat([x] * copies, axis)
    return x


@FORMS.of(tfl.BroadcastTo, quantized=True)
def broadcast_by_tiling(op: common.BroadcastTo, b: TflBuilder) -> Outcome:
    wanted = op.result.type.static_shape
    shape = (1,) * (len(wanted) - op.x.rank) + op.x.type.static_shape
    return b.tile(b.reshape(op.x, shape), [new if old == 1 else 1 for old, new in zip(shape, wanted, strict=True)])


@FORMS.of(tfl.Gather, quantized=True)
def gather_with_a_vector(op: tfl.Gather, b: TflBuilder) -> Outcome:
    if op.batch_dims or op.indices.rank == 1:
        return Skip("it is batched, or its indices are a vector already")
    return b.reshape(b.gather(op.params, b.reshape(op.indices, [op.indices.type.size]), op.axis), op.result.shape)


@FORMS.of(tfl.Select, quantized=True)
def select_by_broadcasting(op: common.Select, b: TflBuilder) -> Outcome:
    shape = op.condition.shape + (1,) * (op.x.rank - op.condition.rank)
    return b.op(tfl.SelectV2, b.reshape(op.condition, shape), op.x, op.y, type=op.result.type)


@FORMS.of(tfl.SelectV2, quantized=True)
def select_among_equal_shapes(op: common.SelectV2, b: TflBuilder) -> Outcome:
    shape = op.result.type.static_shape
    if any(value.shape != shape and value.constant is None for value in op.operands):
        return Skip("an operand that is no constant would have to be broadcast")
    return b.op(tfl.Select, *(b.broadcast_to(value, shape) for value in op.operands), type=op.result.type)


@FORMS.of(tfl.SelectV2)
def select_integers_by_products(op: common.SelectV2, b: TflBuilder) -> Outcome:
    """where(c, x, y) -> c * x + (1 - c) * y, for integers only: in floats, an infinity times zero is NaN."""
    if op.x.dtype.kind != "int":
        return Skip("the operands are not signed integers")
    chosen = b.cast(op.condition, op.x.dtype)
    return b.add(b.mul(chosen, op.x), b.mul(b.sub(1, chosen), op.y))


@FORMS.of(tfl.MatrixDiag, tfl.MatrixSetDiag)
def select_the_diagonal(op: Op, b: TflBuilder) -> Outcome:
    rows, columns = op.result.type.static_shape[-2:]
    if rows != columns:
        return Skip("the matrices are not square")
    diagonal = op.operands[-1]
    others = op.operands[0] if isinstance(op, tfl.MatrixSetDiag) else 0
    return b.where(b.constant(np.eye(rows, dtype=bool)), b.reshape(diagonal, (*diagonal.shape, 1)), others)
