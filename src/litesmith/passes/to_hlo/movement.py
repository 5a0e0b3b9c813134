"""Ops that make tensors or move their elements. A dynamic shape takes StableHLO's `dynamic_` form of the op."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.common import Size
from litesmith.ir import Op, Outcome, Sym, Value, dims
from litesmith.passes.expression import Expr
from litesmith.passes.legalize.forms.blocks import batch_to_space, space_to_batch
from litesmith.passes.to_hlo.builder import RULES, HloLowering


@RULES.on(tf.PassThrough, tf.IdentityN)
def forward_operands(op: Op, b: HloLowering) -> Outcome:
    return op.operands


@RULES.on(tf.ShapeOf)
def shape_by_dimensions(op: common.ShapeOf, b: HloLowering) -> Outcome:
    sizes = b.pack([b.dim(op.x, axis) for axis in range(op.x.rank)]) if op.x.rank else b.ints([])
    return b.cast(sizes, op.result.dtype)


@RULES.on(tf.SizeOf)
def size_by_dimensions(op: tf.SizeOf, b: HloLowering) -> Outcome:
    return b.cast(Expr(b, op.x).size().value, op.result.dtype)


@RULES.on(tf.Reshape, tf.ExpandDims, tf.Squeeze)
def lower_reshape(op: common.Reshaping, b: HloLowering) -> Outcome:
    if op.result.type.is_static:
        return b.emit(hlo.Reshape, op.x, type=op.result.type)
    sizes = _without_free_size(op, b) if isinstance(op, common.Reshape) else b.sizes(op.result.shape, op.x)
    return b.emit(hlo.DynamicReshape, op.x, sizes, type=op.result.type)


def _without_free_size(op: common.Reshape, b: HloLowering) -> Value:
    """The sizes that a reshape asks for, with a -1 worked out."""
    wanted = [b.ints(b.index(op.shape, axis)) for axis in range(op.result.rank)]
    may_be_free = [not dims.is_nonnegative(size) for size in common.integers_of(op.shape)]
    if not any(may_be_free):
        return b.ints(op.shape)
    rest = b.div(Expr(b, op.x).size().value, functools.reduce(b.mul, (b.maximum(size, 1) for size in wanted)))
    sizes = (
        size if not is_open else rest if size.is_known else b.where(b.less(size, 0), rest, size)
        for size, is_open in zip(wanted, may_be_free, strict=True)
    )
    return b.pack(list(sizes))


@RULES.on(tf.Transpose)
def lower_transpose(op: common.Transpose, b: HloLowering) -> Outcome:
    is_identity = list(op.permutation) == sorted(op.permutation)
    return op.x if is_identity else b.emit(hlo.Transpose, op.x, permutation=op.permutation)


@RULES.on(tf.ReverseV2)
def lower_reverse(op: common.Reverse, b: HloLowering) -> Outcome:
    return b.emit(hlo.Reverse, op.x, dimensions=tuple(axis % op.x.rank for axis in op.axes.ints))


@RULES.on(tf.BroadcastTo, tf.Fill)
def lower_broadcast(op: common.BroadcastTo | common.Fill, b: HloLowering) -> Outcome:
    x, rank = op.x if isinstance(op, common.BroadcastTo) else b.reshape(op.value, ()), op.result.rank
    return b.spread(x, range(rank - x.rank, rank), op.result.shape, lambda: b.ints(op.shape))


@RULES.on(tf.Tile)
def tile_by_broadcasting(op: common.Tile, b: HloLowering) -> Outcome:
    x, copies = Expr(b, op.x), Expr(b, b.ints(op.multiples))
    pairs = [(copies[axis], size) for axis, size in enumerate(x.dims())]
    apart = x.reshape(*(each for _, size in pairs for each in (size.constant(1), size)))
    return apart.broadcast_to(*itertools.chain(*pairs)).reshape(*(count * size for count, size in pairs)).value


@RULES.on(tf.Range)
def range_by_iota(op: common.Range, b: HloLowering) -> Outcome:
    if op.result.type.is_static:
        steps = b.emit(hlo.Iota, type=op.result.type, iota_dimension=0)
    else:
        is_integer = op.start.dtype.is_integer
        count = b.neg(b.floor_div(b.sub(op.start, op.limit), op.delta)) if is_integer else None
        count = count or b.ceil(b.div(b.sub(op.limit, op.start), op.delta))
        sizes = b.pack([b.maximum(b.ints(count), 0)])
        steps = b.emit(hlo.DynamicIota, sizes, type=op.result.type, iota_dimension=0)
    scaled = steps if op.delta.uniform == 1 else b.mul(steps, op.delta)
    return scaled if op.start.uniform == 0 else b.add(scaled, op.start)


@RULES.on(tf.ConcatV2)
def lower_concatenation(op: common.Concat, b: HloLowering) -> Outcome:
    return b.emit(hlo.Concatenate, *op.values, dimension=op.axis % op.result.rank)


@RULES.on(tf.Pack)
def pack_by_concatenation(op: common.Pack, b: HloLowering) -> Outcome:
    axis = op.axis % op.result.rank
    return b.concat([b.expand_dims(value, axis) for value in op.values], axis)


def _cut(b: HloLowering, x: Value, starts: Sequence[Size], sizes: Sequence[Size], strides: Sequence[int] = ()) -> Value:
    """Takes `sizes` elements of each axis, from `starts` on. They have to lie inside the tensor."""
    strides = tuple(strides) or (1,) * x.rank
    starts, sizes = ([_simplest(each) for each in part] for part in (starts, sizes))
    type = x.type.with_shape(dims.unknown() if isinstance(size, Value) else size for size in sizes)
    if type.is_static and all(isinstance(start, int) for start in starts):
        begins = tuple(start for start in starts if isinstance(start, int))
        spans = zip(begins, type.static_shape, strides, strict=True)
        limits = tuple(start + max((size - 1) * stride + 1, 0) for start, size, stride in spans)
        return b.emit(hlo.Slice, x, start_indices=begins, limit_indices=limits, strides=strides)
    first = [b.size(start, x) for start in starts]
    if type.is_static and set(strides) == {1}:
        return b.emit(hlo.DynamicSlice, x, *first, slice_sizes=type.static_shape)
    ends = []
    for start, size, stride in zip(first, (b.size(size, x) for size in sizes), strides, strict=True):
        extent = size if stride == 1 else b.maximum(b.sub(b.mul(size, stride), stride - 1), 0)
        ends.append(extent if start.uniform == 0 else b.add(start, extent))
    return b.emit(hlo.RealDynamicSlice, x, b.pack(first), b.pack(ends), b.ints(strides), type=type)


def _simplest(size: Size) -> Size:
    return size.scalar_int if isinstance(size, Value) and size.is_known else size


@RULES.on(tf.Slice)
def lower_slice(op: common.Slice, b: HloLowering) -> Outcome:
    starts = [b.index(b.ints(op.begin), axis) for axis in range(op.x.rank)]
    sizes: list[Size] = list(op.result.shape)
    for axis, length in enumerate(op.result.shape):
        if isinstance(length, Sym) and length != op.x.shape[axis]:
            size = b.index(b.ints(op.size), axis)
            sizes[axis] = b.where(b.less(size, 0), b.sub(b.dim(op.x, axis), starts[axis]), size)
    return _cut(b, op.x, starts, sizes)


@RULES.on(tf.StridedSlice)
def lower_strided_slice(op: common.StridedSlice, b: HloLowering) -> Outcome:
    """Reverses the axes that have a negative stride, slices, and drops the axes that an index selects from."""
    if op.ellipsis_mask or op.new_axis_mask:
        return None
    spans = [span for span in op.spans if span is not None]
    strides = [1 if span.dropped else dims.static(span.stride) for span in spans]
    lengths, starts, sizes = iter(op.result.shape), list[Size](), list[Size]()
    for axis, (span, stride) in enumerate(zip(spans, strides, strict=True)):
        length = 1 if span.dropped else next(lengths)
        start = 0 if span.begin is None else _place(b, op, op.begin, axis, stride)
        if isinstance(length, Sym) and span != common.WHOLE:
            end = b.dim(op.x, axis) if span.end is None else _place(b, op, op.end, axis, stride)
            sizes.append(b.div(b.add(b.maximum(b.sub(end, start), 0), abs(stride) - 1), abs(stride)))
        else:
            sizes.append(length)
        starts.append(start)
    backwards = [axis for axis, stride in enumerate(strides) if stride < 0]
    cut = _cut(b, b.reverse(op.x, backwards) if backwards else op.x, starts, sizes, list(map(abs, strides)))
    return b.squeeze(cut, [axis for axis, span in enumerate(spans) if span.dropped])


def _place(b: HloLowering, op: common.StridedSlice, bounds: Value, axis: int, stride: int) -> Value:
    """A bound as a position from 0 to the size of its axis, counted in the direction of the stride."""
    size, index = b.dim(op.x, axis), b.index(b.saturated(bounds), axis)
    if not index.is_known:
        index = b.where(b.less(index, 0), b.add(index, size), index)
    elif index.scalar_int < 0:
        index = b.add(index, size)
    return b.clip(index if stride > 0 else b.sub(b.sub(size, 1), b.maximum(index, -1)), 0, size)


@RULES.on(tf.Split, tf.SplitV, tf.Unpack)
def part_by_slices(op: common.Splitting | common.Unpack, b: HloLowering) -> Outcome:
    is_unpack = isinstance(op, common.Unpack)
    axis = (op.axis if isinstance(op, common.Unpack) else op.axis.scalar_int) % op.x.rank
    lengths = [1 if is_unpack else result.shape[axis] for result in op.results]
    parts = [
        _cut(b, op.x, _with([0] * op.x.rank, axis, start), _with(op.x.shape, axis, length))
        for start, length in zip(itertools.accumulate(lengths, initial=0), lengths, strict=False)
    ]
    return [b.squeeze(part, axis) for part in parts] if is_unpack else parts


def _with(sizes: Sequence[Size], axis: int, size: Size) -> list[Size]:
    return [size if own == axis else other for own, other in enumerate(sizes)]


@RULES.on(tf.Pad, tf.PadV2)
def lower_pad(op: common.Padding, b: HloLowering) -> Outcome:
    value = b.reshape(op.value, ()) if isinstance(op, common.PadV2) else b.constant(0, op.x.dtype)
    gaps = (0,) * op.x.rank
    if op.paddings.is_known:
        low, high = op.paddings.ints[::2], op.paddings.ints[1::2]
        return b.emit(hlo.Pad, op.x, value, edge_padding_low=low, edge_padding_high=high, interior_padding=gaps)
    rank, flat = op.x.rank, b.reshape(op.paddings, [2 * op.x.rank])
    edges = (_cut(b, flat, [side], [rank], [2]) for side in (0, 1))
    return b.emit(hlo.DynamicPad, op.x, value, *edges, b.constant(gaps, op.paddings.dtype), type=op.result.type)


@RULES.on(tf.MirrorPad)
def mirror_by_reversed_slices(op: common.MirrorPad, b: HloLowering) -> Outcome:
    x, edge = op.x, int(op.mode == "REFLECT")
    for axis, (low, high) in enumerate(np.reshape(op.paddings.ints, (-1, 2)).tolist()):
        before = [b.reverse(b.along(x, axis, slice(edge, low + edge)), axis)] if low else []
        after = [b.reverse(b.along(x, axis, slice(-high - edge, -edge or None)), axis)] if high else []
        x = b.concat([*before, x, *after], axis)
    return x


@RULES.on(tf.Roll)
def roll_by_slicing_two_copies(op: tf.Roll, b: HloLowering) -> Outcome:
    x = op.x
    for place, axis in enumerate(axis % x.rank for axis in op.axes.ints):
        size, shift = x.shape[axis], b.ints(b.index(op.shifts, place) if op.shifts.rank else op.shifts)
        if size == 0 or isinstance(size, Sym):
            return None
        start = b.sub(size, b.op(tf.TruncateMod, b.add(b.op(tf.TruncateMod, shift, b.ints(size)), size), b.ints(size)))
        x = _cut(b, b.concat([x, x], axis), _with([0] * x.rank, axis, start), x.shape)
    return x


@RULES.on(tf.SpaceToBatchND, tf.BatchToSpaceND)
def shuffle_blocks(op: common.BatchShuffle, b: HloLowering) -> Outcome:
    shuffle = space_to_batch if isinstance(op, common.SpaceToBatchND) else batch_to_space
    return shuffle(Expr(b, op.x), *(Expr(b, b.ints(value)) for value in op.operands[1:])).value


@RULES.on(tf.SpaceToDepth, tf.DepthToSpace)
def shuffle_depth(op: common.DepthShuffle, b: HloLowering) -> Outcome:
    channels, block = op.data_format.index("C"), op.block_size
    x = Expr(b, op.x).move_axis(channels, -1)
    batch, height, width, depth = x.dims()
    if isinstance(op, common.SpaceToDepth):
        apart = x.reshape(batch, height // block, block, width // block, block, depth)
        shape = batch, height // block, width // block, depth * block**2
    else:
        apart = x.reshape(batch, height, width, block, block, depth // block**2)
        shape = batch, height * block, width * block, depth // block**2
    return apart.transpose(0, 1, 3, 2, 4, 5).reshape(*shape).move_axis(-1, channels).value


@RULES.on(tf.OneHot)
def one_hot_by_comparison(op: common.OneHot, b: HloLowering) -> Outcome:
    axis, indices = op.axis % op.result.rank, b.ints(op.indices) if op.indices.dtype.bits < 32 else op.indices
    sizes: list[Size] = [b.dim(indices, own) for own in range(indices.rank)]
    sizes.insert(axis, b.reshape(op.depth, ()))
    spread = b.spread(indices, hlo.other_axes(len(sizes), [axis]), op.result.shape, lambda: b.sizes(sizes))
    return b.where(b.equal(spread, b.iota(spread, axis, spread.dtype)), op.on_value, op.off_value)
