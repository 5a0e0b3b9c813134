"""The ONNX ops that read or write the elements that an operand of indices names. An index may count from the end."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects.common import Rearranges, SameShape, normal_axis, requested_shape
from litesmith.dialects.common.scattering import Combination, scatter
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, DType, Operand, OptionalOperand, Shape, dims

_COMBINATIONS: dict[str, Combination] = {
    "none": "update", "add": "sum", "mul": "product", "max": "max", "min": "min",
}  # fmt: skip


class Indexed(OnnxOp):
    x = Operand(0)
    indices = Operand(1)

    def verify(self) -> None:
        if self.indices.dtype.kind != "int":
            raise self.invalid(f"requires integers as indices, but found {self.indices.type}")


def _coordinates(indices: Array, axis: int) -> Array:
    """The place of each element of `indices`, with its own value on `axis`. The last axis holds the coordinates."""
    places = np.indices(indices.shape)
    places[axis] = indices
    return np.moveaxis(places, 0, -1)


class Gather(Rearranges, Indexed, name="onnx.Gather"):
    axis = Attr(0)

    def infer_shape(self) -> Shape:
        axis = normal_axis(self, self.axis, self.x.rank)
        return (*self.x.shape[:axis], *self.indices.shape, *self.x.shape[axis + 1 :])

    def evaluate(self, x: Array, indices: Array) -> Array:
        return np.asarray(x.take(indices, self.axis), x.dtype)


class GatherElements(Rearranges, Indexed, name="onnx.GatherElements"):
    axis = Attr(0)

    def infer_shape(self) -> Shape:
        normal_axis(self, self.axis, self.indices.rank)
        if self.x.type.dims is not None and self.x.rank != self.indices.rank:
            raise self.invalid(f"requires operands of one rank, but found {self.x.type} and {self.indices.type}")
        return self.indices.shape

    def evaluate(self, x: Array, indices: Array) -> Array:
        return np.asarray(x[tuple(np.moveaxis(_coordinates(indices, self.axis), -1, 0))])


class GatherND(Rearranges, Indexed, name="onnx.GatherND"):
    batch_dims = Attr(0)

    def infer_shape(self) -> Shape:
        shape, batch = self.indices.shape, self.batch_dims
        if not 0 <= batch < len(shape) or batch + dims.static(shape[-1]) > self.x.rank:
            raise self.invalid(f"cannot index {self.x.type} by {self.indices.type} with {batch} batch axes")
        return (*shape[:-1], *self.x.shape[batch + dims.static(shape[-1]) :])

    def evaluate(self, x: Array, indices: Array) -> Array:
        batches = np.indices(indices.shape[:-1], sparse=True)[: self.batch_dims]
        return np.asarray(x[(*batches, *np.moveaxis(indices, -1, 0), ...)])


class Scatter(SameShape, Indexed):
    updates = Operand(2)
    reduction = Attr("none", choices=tuple(_COMBINATIONS))

    @property
    def combination(self) -> Combination:
        return _COMBINATIONS[self.reduction]

    def verify(self) -> None:
        super().verify()
        if self.x.dtype != self.updates.dtype:
            raise self.invalid(f"cannot write {self.updates.type} into {self.x.type}")

    def scatter(self, x: Array, coordinates: Array, updates: Array) -> Array:
        sizes = np.array(x.shape[: coordinates.shape[-1]], np.int64)
        return scatter(x, np.where(coordinates < 0, coordinates + sizes, coordinates), updates, self.combination)


class ScatterElements(Scatter, name="onnx.ScatterElements"):
    axis = Attr(0)

    def verify(self) -> None:
        super().verify()
        normal_axis(self, self.axis, self.x.rank)
        if self.indices.rank != self.x.rank or self.updates.type.shape_conflicts(self.indices.shape):
            raise self.invalid(f"cannot write {self.updates.type} at {self.indices.type} into {self.x.type}")

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        return self.scatter(x, _coordinates(indices, self.axis), updates)


class ScatterND(Scatter, name="onnx.ScatterND"):
    def verify(self) -> None:
        super().verify()
        if not self.indices.rank or not 0 < (depth := dims.static(self.indices.shape[-1])) <= self.x.rank:
            raise self.invalid(f"cannot index {self.x.type} by {self.indices.type}")
        if self.updates.type.shape_conflicts((*self.indices.shape[:-1], *self.x.shape[depth:])):
            raise self.invalid(f"cannot write {self.updates.type} at {self.indices.type} into {self.x.type}")

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        return self.scatter(x, indices, updates)


class TensorScatter(SameShape, OnnxOp, name="onnx.TensorScatter"):
    """Writes `update` into a cache along `axis`, from a position of its own for each entry of the batch."""

    update = Operand(1)
    positions = OptionalOperand(2)
    axis = Attr(-2)
    mode = Attr("linear", choices=("linear", "circular"))

    def verify(self) -> None:
        if not normal_axis(self, self.axis, self.x.rank) or self.update.rank != self.x.rank:
            raise self.invalid(f"cannot write {self.update.type} into {self.x.type} along axis {self.axis}")

    def evaluate(self, x: Array, update: Array, positions: Array | None = None) -> Array:
        result = x.copy()
        rows, written = np.moveaxis(result, self.axis, 1), np.moveaxis(update, self.axis, 1)
        places = np.arange(written.shape[1]) + (np.zeros(len(x), int) if positions is None else positions)[:, None]
        if self.mode == "circular":
            places %= rows.shape[1]
        elif (places < 0).any():
            raise IndexError("a position to write at is negative")
        rows[np.arange(len(x))[:, None], places] = written
        return result


class OneHot(OnnxOp, name="onnx.OneHot"):
    indices = Operand(0)
    depth = Operand(1)
    values = Operand(2, rank=1)
    axis = Attr(-1)

    def infer_dtype(self) -> DType:
        return self.values.dtype

    def infer_shape(self) -> Shape:
        if self.depth.dtype.is_integer:
            depth = requested_shape(self.depth)[0]
        else:
            depth = math.trunc(self.depth.array.item()) if self.depth.is_known else dims.unknown()
        if isinstance(depth, int) and depth < 1:
            raise self.invalid(f"requires a positive depth, but found {depth}")
        shape = list(self.indices.shape)
        shape.insert(normal_axis(self, self.axis, len(shape) + 1), depth)
        return tuple(shape)

    def evaluate(self, indices: Array, depth: Array, values: Array) -> Array:
        count, indices = int(depth.item()), indices.astype(np.int64)
        hits = np.where(indices < 0, indices + count, indices)[..., None] == np.arange(count)
        return np.asarray(np.moveaxis(np.where(hits, values[1], values[0]), -1, self.axis))
