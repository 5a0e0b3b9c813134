"""Gathers and scatters."""

from __future__ import annotations

import functools

from litesmith.dialects import onnx, tf
from litesmith.dialects.common.scattering import Combination
from litesmith.dialects.tf import scattering
from litesmith.ir import Op, Skip, dims, dtypes
from litesmith.passes.expression import Expr, Replacement, stack
from litesmith.passes.lower.onnx.rules import RULES
from litesmith.passes.lower.onnx.signs import from_the_front

_SCATTERS: dict[Combination, type[Op]] = {
    "update": scattering.TensorScatterUpdate,
    "sum": scattering.TensorScatterAdd,
    "max": scattering.TensorScatterMax,
    "min": scattering.TensorScatterMin,
}


@RULES.rule(onnx.Gather)
def lower_gather(op: onnx.Gather, x: Expr, indices: Expr) -> Replacement:
    size = x.value.shape[op.axis]
    if indices.value.is_known and isinstance(size, int):
        outside = (indices.value.array < -size) | (indices.value.array >= size)
        if outside.any():
            return Skip(f"its index {indices.value.array[outside].flat[0]} lies outside an axis of size {size}")
    if indices.value.is_known and indices.rank == 0:
        return x.along(op.axis, indices.value.scalar_int % size if isinstance(size, int) else indices.value.scalar_int)
    return x.gather(from_the_front(indices, x.dim(op.axis)), op.axis)


@RULES.rule(onnx.GatherElements)
def lower_gather_elements(op: onnx.GatherElements, x: Expr, indices: Expr) -> Expr:
    axis, picks = op.axis % x.rank, from_the_front(indices, x.dim(op.axis))
    is_whole = [each == axis or a == b for each, (a, b) in enumerate(zip(x.value.shape, op.indices.shape, strict=True))]
    if not all(is_whole):
        x = x[tuple(slice(None if whole else indices.dim(each)) for each, whole in enumerate(is_whole))]
    last = x.rank - 1
    return x.move_axis(axis, last).gather(picks.move_axis(axis, last), last, batch_dims=last).move_axis(last, axis)


def _coordinates(x: Expr, indices: Expr, first: int = 0) -> Expr:
    """Indices whose last axis holds coordinates on the axes of `x` from `first`, counted from the front."""
    return from_the_front(indices, stack(x.dims(first, first + dims.static(indices.value.shape[-1]))))


def _offsets(x: Expr, indices: Expr, first: int = 0) -> Expr:
    """As `_coordinates`, with each tuple of them as one index into those axes, merged."""
    stop = first + dims.static(indices.value.shape[-1])
    coordinates = _coordinates(x, indices, first)
    if stop == first + 1:
        return coordinates.op(tf.Squeeze, squeeze_dims=(indices.rank - 1,))
    return (coordinates * stack([x.size(axis + 1, stop) for axis in range(first, stop)])).sum(-1)


@RULES.rule(onnx.GatherND)
def lower_gather_nd(op: onnx.GatherND, x: Expr, indices: Expr) -> Expr:
    batch, stop = op.batch_dims, op.batch_dims + dims.static(indices.value.shape[-1])
    if not batch:
        return x.op(tf.GatherNd, _coordinates(x, indices))
    merged = x.reshape(*x.dims(0, batch), x.size(batch, stop), *x.dims(stop))
    return merged.gather(_offsets(x, indices, batch), batch, batch_dims=batch)


def _scattered(x: Expr, depth: int, offsets: Expr, updates: Expr, how: Combination) -> Expr:
    """Combines `updates` into `x` at these offsets into its first `depth` axes."""
    count, row = offsets.size(), x.dims(depth)
    rows, updates = x.reshape(x.size(0, depth), *row), updates.reshape(count, *row)
    if how == "product":
        result = rows * updates.op(scattering.UnsortedSegmentProd, offsets.reshape(count), rows.dim(0))
    else:
        result = rows.op(_SCATTERS[how], offsets.reshape(count, 1), updates)
    return result.reshape(*x.dims())


@RULES.rule(onnx.ScatterND)
def lower_scatter_nd(op: onnx.ScatterND, x: Expr, indices: Expr, updates: Expr) -> Expr:
    return _scattered(x, dims.static(op.indices.shape[-1]), _offsets(x, indices), updates, op.combination)


@RULES.rule(onnx.ScatterElements)
def lower_scatter_elements(op: onnx.ScatterElements, x: Expr, indices: Expr, updates: Expr) -> Expr:
    axis = op.axis % x.rank
    own = from_the_front(indices, x.dim(axis)) * x.size(axis + 1)
    others = [indices.places(each) * x.size(each + 1) for each in range(x.rank) if each != axis]
    return _scattered(x, x.rank, functools.reduce(Expr.__add__, [*others, own]), updates, op.combination)


@RULES.rule(onnx.TensorScatter)
def lower_tensor_scatter(op: onnx.TensorScatter, x: Expr, update: Expr, positions: Expr | None = None) -> Expr:
    axis = op.axis % x.rank
    if op.mode == "linear" and (positions is None or positions.value.shape == (1,)):
        place = [int(each == axis) for each in range(x.rank)]
        start = x.constant([0] * x.rank, dtypes.I32) if positions is None else positions.cast(dtypes.I32) * place
        return x.op(scattering.XlaDynamicUpdateSlice, update, start)
    places = update.count(update.dim(axis)) + (0 if positions is None else positions.cast(dtypes.I32).expand(1))
    places = places % x.dim(axis) if op.mode == "circular" else places
    rows = x.move_axis(axis, 1)
    offsets = places + (x.count(x.dim(0)) * x.dim(axis)).expand(1)
    return _scattered(rows, 2, offsets, update.move_axis(axis, 1), "update").move_axis(1, axis)


@RULES.rule(onnx.OneHot)
def lower_one_hot(op: onnx.OneHot, indices: Expr, depth: Expr, values: Expr) -> Expr:
    depth = depth.reshape().cast(dtypes.I32)
    indices = from_the_front(indices.saturated(), depth)
    return indices.op(tf.OneHot, depth, values[1], values[0], axis=op.axis % (indices.rank + 1))
