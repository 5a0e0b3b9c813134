"""Ops that pick elements by an operand of indices."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects.common.base import Rearranges, normal_axis, requested_shape
from litesmith.ir import Array, Attr, Op, Operand, Shape, dims


class Gather(Rearranges):
    params = Operand(0)
    indices = Operand(1)
    batch_dims = Attr(0)

    @property
    def axis(self) -> int:
        raise NotImplementedError

    def infer_shape(self) -> Shape:
        params, indices = self.params.shape, self.indices.shape
        axis = normal_axis(self, self.axis, len(params))
        batch = self.batch_dims + len(indices) * (self.batch_dims < 0)
        return (*map(dims.merge, params[:batch], indices), *params[batch:axis], *indices[batch:], *params[axis + 1 :])

    def gather(self, params: Array, indices: Array, axis: int) -> Array:
        axis %= params.ndim
        batch = self.batch_dims + indices.ndim * (self.batch_dims < 0)
        _check_indices(indices, params.shape[axis])
        if not batch:
            return np.asarray(params.take(indices, axis), params.dtype)
        if params.shape[:batch] != indices.shape[:batch]:
            raise ValueError(f"the batches of shapes {params.shape} and {indices.shape} differ")
        count, inner = math.prod(params.shape[:batch]), math.prod(params.shape[axis + 1 :])
        rows = params.reshape(count, math.prod(params.shape[batch:axis]), params.shape[axis], inner)
        picked = np.take_along_axis(rows, indices.reshape(count, 1, math.prod(indices.shape[batch:]), 1), 2)
        return picked.reshape(*params.shape[:axis], *indices.shape[batch:], *params.shape[axis + 1 :])


class GatherNd(Rearranges):
    params = Operand(0)
    indices = Operand(1)

    def infer_shape(self) -> Shape:
        if not self.indices.shape:
            raise self.invalid("requires indices of rank 1 or more")
        *batch, depth = self.indices.shape
        return (*batch, *self.params.shape[dims.static(depth) :])

    def evaluate(self, params: Array, indices: Array) -> Array:
        depth = indices.shape[-1]
        _check_indices(indices, np.array(params.shape[:depth]))
        picked = params[(*np.moveaxis(indices, -1, 0), ...)]
        return np.broadcast_to(picked, (*indices.shape[:-1], *params.shape[depth:]))


def _check_indices(indices: Array, limit: int | Array) -> None:
    """Raises for an index that is out of range. NumPy would wrap a negative one, where TensorFlow fails."""
    outside = (indices < 0) | (indices >= limit)
    if outside.any():
        raise IndexError(f"index {indices[outside].flat[0]} is not in [0, {limit})")


class OneHot(Op):
    indices = Operand(0)
    depth = Operand(1)
    on_value = Operand(2)
    off_value = Operand(3)
    axis = Attr(-1)
    data_slice = slice(2, None)

    def infer_shape(self) -> Shape:
        shape = list(self.indices.shape)
        shape.insert(normal_axis(self, self.axis, len(shape) + 1), requested_shape(self.depth)[0])
        return tuple(shape)

    def evaluate(self, indices: Array, depth: Array, on_value: Array, off_value: Array) -> Array:
        hits = indices[..., None] == np.arange(depth.item())
        return np.moveaxis(np.where(hits, on_value, off_value), -1, self.axis)
