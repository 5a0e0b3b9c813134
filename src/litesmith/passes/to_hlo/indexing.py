"""Gathers and scatters, and the resizes, which are gathers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.common import scattering
from litesmith.dialects.kernels import resize
from litesmith.dialects.tf import scattering as tf_scattering
from litesmith.ir import Dim, Op, Outcome, Value, dims
from litesmith.ir.attributes import Struct
from litesmith.passes.to_hlo.builder import RULES, HloLowering

_COMBINERS: dict[scattering.Combination, type[Op]] = {
    "sum": hlo.Add, "difference": hlo.Subtract, "product": hlo.Multiply, "max": hlo.Maximum, "min": hlo.Minimum,
}  # fmt: skip


def _numbers(kind: str, index_vector_dim: int, **axes: Sequence[int]) -> Struct:
    fields: dict[str, Any] = {name: tuple(listed) for name, listed in axes.items() if listed}
    return Struct(f"stablehlo.{kind}", fields | {"index_vector_dim": index_vector_dim})


def _gather(b: HloLowering, x: Value, indices: Value, numbers: Struct, window: list[Dim]) -> Value:
    if all(isinstance(size, int) for size in window):
        return b.emit(hlo.Gather, x, indices, dimension_numbers=numbers, slice_sizes=tuple(window))
    return b.emit(hlo.DynamicGather, x, indices, b.sizes(window, x), dimension_numbers=numbers)


@RULES.on(tf.Gather, tf.GatherV2)
def lower_gather(op: common.Gather, b: HloLowering) -> Outcome:
    x, indices = op.params, op.indices
    axis, batch = op.axis % x.rank, op.batch_dims + indices.rank * (op.batch_dims < 0)
    numbers = _numbers(
        "gather",
        indices.rank,
        offset_dims=(*range(batch, axis), *range(axis + indices.rank - batch, op.result.rank)),
        collapsed_slice_dims=[axis],
        operand_batching_dims=range(batch),
        start_indices_batching_dims=range(batch),
        start_index_map=[axis],
    )
    return _gather(b, x, indices, numbers, [1 if own < batch or own == axis else n for own, n in enumerate(x.shape)])


@RULES.on(tf.GatherNd)
def lower_gather_nd(op: common.GatherNd, b: HloLowering) -> Outcome:
    outer, depth = op.indices.rank - 1, dims.static(op.indices.shape[-1])
    numbers = _numbers(
        "gather",
        outer,
        offset_dims=range(outer, op.result.rank),
        collapsed_slice_dims=range(depth),
        start_index_map=range(depth),
    )
    return _gather(b, op.params, op.indices, numbers, [*[1] * depth, *op.params.shape[depth:]])


def _scatter(b: HloLowering, x: Value, indices: Value, updates: Value, how: scattering.Combination) -> Value:
    """Combines `updates` into `x` at the coordinates in the last axis of `indices`. Those outside are dropped."""
    outer, depth = indices.rank - 1, dims.static(indices.shape[-1])
    if not updates.rank:
        updates = b.broadcast_to(updates, (*indices.shape[:-1], *x.shape[depth:]), indices, x)
    numbers = _numbers(
        "scatter",
        outer,
        update_window_dims=range(outer, updates.rank),
        inserted_window_dims=range(depth),
        scatter_dims_to_operand_dims=range(depth),
    )
    attrs, region = {"scatter_dimension_numbers": numbers}, b.combiner(_COMBINERS[how], x.dtype)
    return b.create(hlo.Scatter, [x, indices, updates], attrs, regions=[region]).result


def _coordinates(b: HloLowering, indices: Value) -> Value:
    return b.expand_dims(indices, 1) if indices.rank == 1 else indices


@RULES.on(tf_scattering.TensorScatter)
def lower_tensor_scatter(op: tf_scattering.TensorScatter, b: HloLowering) -> Outcome:
    """Overwriting is left to the decomposition, since StableHLO does not say which of two updates to a place wins."""
    if op.how == "update" or op.index_kind == "rows":
        return None
    return _scatter(b, op.x, _coordinates(b, op.indices), op.updates, op.how)


@RULES.on(tf_scattering.ScatterNd)
def lower_scatter_into_zeros(op: scattering.ScatterNd, b: HloLowering) -> Outcome:
    zeros = b.fill(op.shape, b.constant(0, op.updates.dtype))
    return _scatter(b, zeros, _coordinates(b, op.indices), op.updates, "sum")


@RULES.on(scattering.UnsortedSegments)
def lower_segments(op: scattering.UnsortedSegments, b: HloLowering) -> Outcome:
    data, ids, count = op.operands
    empty = scattering.reduce_segments(np.zeros(0, data.dtype.numpy), np.zeros(0, int), 1, op.how).reshape(())
    start = b.fill([b.ints(b.reshape(count, ())), *data.shape[ids.rank :]], b.constant(empty, data.dtype), data)
    return _scatter(b, start, b.expand_dims(ids, ids.rank), data, op.how)


@RULES.on(tf_scattering.XlaDynamicUpdateSlice)
def lower_slice_update(op: Op, b: HloLowering) -> Outcome:
    x, update, starts = op.operands
    return b.emit(hlo.DynamicUpdateSlice, x, update, *b.unpack(starts))


@RULES.on(tf.ResizeNearestNeighbor)
def resize_by_gathering(op: common.ResizeNearest, b: HloLowering) -> Outcome:
    x = op.x
    for axis, new in enumerate(op.size.ints, 1):
        places = resize.nearest_pixels(dims.static(x.shape[axis]), new, op.align_corners, op.half_pixel_centers)
        x = b.gather(x, b.ints(places), axis)
    return x


@RULES.on(tf.ResizeBilinear)
def resize_by_interpolating(op: common.ResizeBilinear, b: HloLowering) -> Outcome:
    x = b.cast(op.x, op.result.dtype)
    for axis in (2, 1):
        old, new = dims.static(x.shape[axis]), op.size.ints[axis - 1]
        *pixels, shares = resize.neighbouring_pixels(old, new, op.align_corners, op.half_pixel_centers)
        below, above = (b.gather(x, b.ints(places), axis) for places in pixels)
        x = b.add(below, b.mul(b.sub(above, below), shares.reshape(-1, *[1] * (3 - axis))))
    return x
