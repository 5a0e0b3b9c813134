"""Ops that write elements to the places that an operand of indices names."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np

from litesmith.dialects.common.base import SameShape, ShapeFromOperand, requested_shape
from litesmith.ir import Array, Attr, Op, Operand, Shape, Value, dims

Combination: TypeAlias = Literal["update", "sum", "difference", "product", "max", "min"]

_UFUNCS: dict[Combination, np.ufunc] = {
    "sum": np.add,
    "difference": np.subtract,
    "product": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def scatter(target: Array, indices: Array, updates: Array, how: Combination) -> Array:
    """A copy of `target` with `updates` combined into it. The last axis of `indices` holds coordinates."""
    if ((indices < 0) | (indices >= np.array(target.shape[: indices.shape[-1]]))).any():
        raise IndexError(f"an index lies outside a tensor of shape {target.shape}")
    wanted = (*indices.shape[:-1], *target.shape[indices.shape[-1] :])
    if updates.ndim and updates.shape != wanted and (updates.size or indices.size):
        raise ValueError(f"the updates have the shape {updates.shape}, where the indices ask for {wanted}")
    result, where = target.copy(), tuple(np.moveaxis(indices, -1, 0))
    if how == "update":
        result[where] = updates
    else:
        _UFUNCS[how].at(result, where, updates)
    return result


def reduce_segments(data: Array, ids: Array, count: int, how: Combination) -> Array:
    """Rows with a negative id are dropped. An empty segment's maximum is the lowest finite number."""
    if ids.shape != data.shape[: ids.ndim] or count < 0:
        raise ValueError(f"ids of shape {ids.shape} cannot put data of shape {data.shape} into {count} segments")
    neutral: Any = int(how == "product")
    if how in ("max", "min"):
        # When the check evaluates in float64, the identity must still be that of float32.
        limits: Any = np.iinfo(data.dtype) if data.dtype.kind in "iu" else np.finfo(np.float32)
        neutral = limits.min if how == "max" else limits.max
    start = np.full((count, *data.shape[ids.ndim :]), neutral, data.dtype)
    return scatter(start, ids[ids >= 0][:, None], data[ids >= 0], how)


def require_sorted(ids: Array) -> None:
    if ids.ndim != 1 or (np.diff(ids, prepend=0) < 0).any():
        raise ValueError("the segment ids are no rising vector from 0 up")


def segment_count(ids: Array) -> int:
    return int(ids.max(initial=-1)) + 1


class ScatterNd(ShapeFromOperand):
    """Adds the updates to zeros."""

    indices = Operand(0)
    updates = Operand(1)
    shape = Operand(2, rank=1)

    @property
    def data_operands(self) -> list[Value]:
        return [self.updates]

    def evaluate(self, indices: Array, updates: Array, shape: Array) -> Array:
        indices = indices[:, None] if indices.ndim == 1 else indices
        return scatter(np.zeros(shape.tolist(), updates.dtype), indices, updates, "sum")


class SparseToDense(ShapeFromOperand):
    indices = Operand(0)
    shape = Operand(1, rank=1)
    values = Operand(2)
    default = Operand(3)
    validate_indices = Attr(True)
    data_slice = slice(2, None)

    def evaluate(self, indices: Array, shape: Array, values: Array, default: Array) -> Array:
        blank = np.full(shape.tolist(), default, values.dtype)
        return scatter(blank, indices.reshape(-1, len(shape)), values, "update")


class DynamicUpdateSlice(SameShape):
    """Writes `update` into `x` at `start`, which is clamped so that the update fits."""

    update = Operand(1)
    start = Operand(2, rank=1)
    moves_data = True
    data_slice = slice(2)

    def evaluate(self, x: Array, update: Array, start: Array) -> Array:
        if len(start) != x.ndim or np.greater(update.shape, x.shape).any():
            raise ValueError(f"an update of shape {update.shape} at {start.tolist()} does not fit in {x.shape}")
        begin = np.clip(start, 0, np.subtract(x.shape, update.shape))
        result = x.copy()
        result[tuple(map(slice, begin, begin + update.shape))] = update
        return result


class Segments(Op):
    """Combines the rows of `data` that have the same id."""

    data = Operand(0)
    ids = Operand(1)
    how: Combination


class UnsortedSegments(Segments):
    count = Operand(2)

    def infer_shape(self) -> Shape:
        return (*requested_shape(self.count), *self.data.shape[self.ids.rank :])

    def evaluate(self, data: Array, ids: Array, count: Array) -> Array:
        return reduce_segments(data, ids, count.item(), self.how)


class SortedSegments(Segments):
    """A segment reduction with `last id + 1` segments. An empty segment holds 0, or 1 for a product."""

    def infer_shape(self) -> Shape:
        return (segment_count(self.ids.array) if self.ids.is_known else dims.unknown(), *self.data.shape[1:])

    def evaluate(self, data: Array, ids: Array) -> Array:
        require_sorted(ids)
        reduced = reduce_segments(data, ids, segment_count(ids), self.how)
        reduced[np.bincount(ids) == 0] = self.how == "product"
        return reduced
