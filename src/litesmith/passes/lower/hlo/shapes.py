"""Ops that make tensors or move their elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects import tf
from litesmith.dialects.common import Size, integers_of
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Dim, Function, Outcome, Sym, Type, Value, dims, dtypes, op_class
from litesmith.passes.lower.hlo.elementwise import broadcast, unbroadcast
from litesmith.passes.lower.hlo.rules import RULES


def size_of(b: TfBuilder, x: Value, axis: int) -> int | Value:
    size = x.shape[axis]
    return size if isinstance(size, int) else b.dim(x, axis)


def sizes_of(b: TfBuilder, x: Value) -> list[int | Value]:
    return [size_of(b, x, axis) for axis in range(x.rank)]


def product(b: TfBuilder, sizes: Sequence[int | Value]) -> int | Value:
    total = b.ints(1)
    for size in sizes:
        total = b.ints(size) if total.uniform == 1 else b.mul(total, size)
    return total.scalar_int if total.is_known else total


def with_unit_axes(b: TfBuilder, x: Value, axes: Sequence[int], rank: int) -> Value:
    """Reshapes `x` to `rank` axes: its own go to the ascending positions `axes`, and the rest have size 1."""
    if sum(isinstance(size, Sym) for size in x.shape) <= 1:
        sizes = dict(zip(axes, x.shape, strict=True))
        return b.reshape(x, [sizes.get(axis, 1) for axis in range(rank)])
    for axis in hlo.other_axes(rank, axes):
        x = b.expand_dims(x, axis)
    return x


@RULES.on(hlo.Constant)
def lower_constant(op: hlo.Constant, b: TfBuilder) -> Outcome:
    return None if op.result.constant is None else b.constant(op.result.constant)


@RULES.on(hlo.ConstantLike)
def lower_constant_like(op: hlo.ConstantLike, b: TfBuilder) -> Outcome:
    return broadcast(b, b.constant(op.value, op.x.dtype), b.shape(op.x))


@RULES.on(hlo.Reshape, hlo.DynamicReshape)
def lower_reshape(op: hlo.Reshape | hlo.DynamicReshape, b: TfBuilder) -> Outcome:
    shape = op.result.shape
    if isinstance(op, hlo.DynamicReshape) and sum(isinstance(size, Sym) for size in shape) > 1:
        return b.reshape(op.x, op.shape)
    return b.reshape(op.x, op.result.type.sizes or ()) if op.x.type.dims != shape else op.x


@RULES.on(hlo.Transpose)
def lower_transpose(op: hlo.Transpose, b: TfBuilder) -> Outcome:
    return b.transpose(op.x, op.permutation)


@RULES.on(hlo.AxisBroadcast)
def lower_broadcast_in_dim(op: hlo.AxisBroadcast, b: TfBuilder) -> Outcome:
    x, rank, shape = unbroadcast(op.x), op.result.rank, op.result.shape
    axes = op.axes[len(op.axes) - x.rank :]
    places = sorted(axes)
    sizes = dict(zip(axes, x.shape, strict=True))
    only_reshapes = bool(axes) and all(size == sizes.get(axis, 1) for axis, size in enumerate(shape))
    first = 0 if only_reshapes else min(places, default=rank)  # tf adds leading axes by itself.
    x = with_unit_axes(b, b.transpose(x, np.argsort(axes).tolist()), [axis - first for axis in places], rank - first)
    if only_reshapes:
        return x
    if isinstance(op, hlo.DynamicBroadcastInDim) and not op.result.type.is_static:
        return broadcast(b, x, b.ints(op.shape))
    wanted = [size if isinstance(size, int) else b.dim(op.x, op.axes.index(axis)) for axis, size in enumerate(shape)]
    return broadcast(b, x, b.sizes(wanted))


@RULES.on(hlo.Broadcast)
def lower_broadcast(op: hlo.Broadcast, b: TfBuilder) -> Outcome:
    return broadcast(b, unbroadcast(op.x), b.sizes(op.result.shape, op.x))


@RULES.on(hlo.IotaBase)
def lower_iota(op: hlo.IotaBase, b: TfBuilder) -> Outcome:
    shape = b.ints(op.operands[0]) if op.operands else b.ints(op.result.type.static_shape)
    length, rank = op.result.shape[op.axis], op.result.rank
    limit = length if isinstance(length, int) else b.index(shape, op.axis)
    counted = b.cast(b.range(b.ints(0), limit), op.result.dtype)
    return counted if rank == 1 else broadcast(b, with_unit_axes(b, counted, [0], rank - op.axis), shape)


@RULES.on(hlo.GetDimensionSize)
def lower_dimension_size(op: hlo.GetDimensionSize, b: TfBuilder) -> Outcome:
    """Reads the size from an input if one has it, so that no tensor is computed only for its shape."""
    function, size = op.enclosing(Function), op.x.shape[op.axis]
    return b.size(size, *(function.arguments if function else ()), op.x)


@RULES.on(hlo.Reverse)
def lower_reverse(op: hlo.Reverse, b: TfBuilder) -> Outcome:
    return b.reverse(op.x, op.axes) if op.axes else op.x


@RULES.on(hlo.Concatenate)
def lower_concatenate(op: hlo.Concatenate, b: TfBuilder) -> Outcome:
    return b.concat(op.values, op.axis)


@RULES.on(hlo.Slice)
def lower_slice(op: hlo.Slice, b: TfBuilder) -> Outcome:
    if op.result.type == op.x.type:
        return op.x
    if set(op.strides) == {1}:
        return b.slice(op.x, op.starts, op.result.shape)
    return b.index(op.x, *op.spans)


@RULES.on(hlo.RealDynamicSlice)
def lower_real_dynamic_slice(op: hlo.RealDynamicSlice, b: TfBuilder) -> Outcome:
    """Lowers to a strided slice. An axis that is taken whole is masked, so its run-time size is not needed."""
    starts, strides = b.ints(op.starts), b.ints(op.strides)
    if not op.strides.is_known:
        return b.op(tf.StridedSlice, op.x, starts, b.ints(op.limits), strides)
    spans = []
    for axis, (start, limit, size) in enumerate(
        zip(*map(integers_of, (op.starts, op.limits)), op.x.shape, strict=True)
    ):
        begin = start if isinstance(start, int) else b.index(starts, axis)
        end = None if limit == size else limit if isinstance(limit, int) else b.index(b.ints(op.limits), axis)
        spans.append(slice(begin, end, op.strides.ints[axis]))
    moving = [axis for axis, span in enumerate(spans) if span != slice(0, None, 1)]
    if len(moving) == 1 and op.result.shape[moving[0]] == 1 and isinstance(row := spans[moving[0]].start, Value):
        return _one_row(b, op.x, row, moving[0])
    return b.index(op.x, *spans)


def clamped(b: TfBuilder, start: Value, highest: Size) -> Value:
    """A start index as i32, moved into the range where its window fits."""
    fits_i32 = start.dtype is dtypes.I32 or start.dtype.bits < 32
    if start.dtype is dtypes.U64:  # A cast would make a huge index negative.
        start = b.minimum(start, dtypes.I64.limits[1])
    wide = b.cast(start, dtypes.I32 if fits_i32 else dtypes.I64)
    return b.ints(b.clip(wide, 0, b.cast(b.size(highest), wide.dtype)))


@RULES.on(hlo.DynamicSlice)
def lower_dynamic_slice(op: hlo.DynamicSlice, b: TfBuilder) -> Outcome:
    moving = [axis for axis, size in enumerate(op.sizes) if size != op.x.shape[axis]]
    starts = {axis: clamped(b, op.starts[axis], b.sub(b.dim(op.x, axis), op.sizes[axis])) for axis in moving}
    if len(moving) == 1 and op.sizes[moving[0]] == 1 and not starts[moving[0]].is_known:
        return _one_row(b, op.x, starts[moving[0]], moving[0])
    return b.slice(op.x, [starts.get(axis, 0) for axis in range(op.x.rank)], op.sizes) if moving else op.x


def _one_row(b: TfBuilder, x: Value, index: Value, axis: int) -> Value:
    """Slices one row with a gather, the form in which the loop passes recognise a step of a sequence."""
    return b.expand_dims(b.gather(x, index, axis), axis)


@RULES.on(hlo.DynamicUpdateSlice)
def lower_dynamic_update_slice(op: hlo.DynamicUpdateSlice, b: TfBuilder) -> Outcome:
    if not op.starts:
        return op.update
    starts = [s if s.dtype is dtypes.I32 else clamped(b, s, size_of(b, op.x, axis)) for axis, s in enumerate(op.starts)]
    return b.op(op_class("tf.XlaDynamicUpdateSlice"), op.x, op.update, b.pack(starts))


@RULES.on(hlo.Pad)
def lower_pad(op: hlo.Pad, b: TfBuilder) -> Outcome:
    return padded(b, op.x, op.value, list(zip(op.low, op.high, strict=True)), op.interior)


@RULES.on(hlo.DynamicPad)
def lower_dynamic_pad(op: hlo.DynamicPad, b: TfBuilder) -> Outcome:
    edges = b.pack([b.ints(op.low), b.ints(op.high)], 1)
    return padded_dynamically(b, padded(b, op.x, op.value, [(0, 0)] * op.x.rank, op.interior.ints), op.value, edges)


def padded(
    b: TfBuilder, x: Value, value: Value | None, edges: Sequence[tuple[Dim, Dim]], interior: Sequence[int] = ()
) -> Value:
    """Pads as `stablehlo.pad` does, with negative and interior padding. A `value` of None is zero."""
    value = None if value is None or (value.is_known and not value.array.any()) else value
    pairs = [[dims.static(low), dims.static(high)] for low, high in edges]
    for axis, gap in enumerate(interior):
        if gap and x.shape[axis] not in (0, 1):
            # Each element gets a gap after it, and the last gap is cut off again.
            sizes = sizes_of(b, x)
            sizes[axis] = product(b, [sizes[axis], gap + 1])
            gaps = [(0, gap * (each == axis + 1)) for each in range(x.rank + 1)]
            x = b.reshape(b.pad(b.expand_dims(x, axis + 1), gaps, value), sizes)
            pairs[axis][1] -= gap
    x = b.pad(x, [[max(amount, 0) for amount in pair] for pair in pairs], value)
    if all(amount >= 0 for pair in pairs for amount in pair):
        return x
    begin = [max(-low, 0) for low, _ in pairs]
    sizes = [b.add(b.dim(x, axis), high - begin[axis]) if high < 0 else -1 for axis, (_, high) in enumerate(pairs)]
    return b.slice(x, begin, sizes)


def padded_dynamically(b: TfBuilder, x: Value, value: Value | None, edges: Value) -> Value:
    """`edges` is an i32 tensor with a pair for each axis."""
    if edges.is_known:
        return padded(b, x, value, edges.array.tolist())
    grown = b.pad(x, b.maximum(edges, 0), value)
    begin, cut = b.unpack(b.maximum(b.neg(edges), 0), 1)
    return b.slice(grown, begin, b.sub(b.sub(b.shape(grown), begin), cut))


@RULES.on(hlo.BitcastConvert)
def lower_bitcast(op: hlo.BitcastConvert, b: TfBuilder) -> Outcome:
    dtype = op.result.dtype
    return op.x if op.x.dtype is dtype else b.op(op_class("tf.Bitcast"), op.x, type=Type(dtype, None))
