"""Ops that read a shape, change it, or make a tensor of one."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects.common.base import (
    Rearranges,
    ScalarResult,
    ShapeFromOperand,
    TypedByAttr,
    normal_axis,
    requested_shape,
)
from litesmith.ir import Array, Attr, Dense, Op, Operand, Shape, Unknown, Value, Work, dims, dtypes


class ShapeOf(TypedByAttr):
    x = Operand(0)
    dtype_attr, default_dtype = "out_type", dtypes.I32

    def infer_shape(self) -> Shape:
        return dims.unknown_shape(1) if self.x.type.dims is None else (self.x.rank,)

    def infer_content(self) -> Array:
        return np.array(self.x.shape, object)

    def evaluate(self, x: Array) -> Array:
        return np.array(x.shape, np.int64)


class Rank(ScalarResult, TypedByAttr):
    x = Operand(0)
    dtype_attr, default_dtype = "out_type", dtypes.I32

    def infer_content(self) -> Array:
        return np.array(self.x.rank, object)

    def evaluate(self, x: Array) -> int:
        return x.ndim


class Reshaping(Rearranges):
    """An op that keeps the elements and their order."""

    x = Operand(0)

    @property
    def work(self) -> Work:
        return Work("copy")


class Reshape(Reshaping):
    shape = Operand(1)

    def infer_shape(self) -> Shape:
        return reshaped(self, self.x, requested_shape(self.shape))

    def evaluate(self, x: Array, shape: Array) -> Array:
        return x.reshape(shape.ravel().tolist())


def reshaped(op: Op, x: Value, wanted: Shape) -> Shape:
    """The shape that `x` has after a reshape to `wanted`, in which -1 stands for the rest."""
    given = dims.product(dim for dim in wanted if dim != -1)
    size = dims.unknown() if x.type.dims is None else x.type.size
    free = wanted.count(-1)
    if free > 1 or any(isinstance(dim, int) and dim < -1 for dim in wanted):
        raise op.invalid(f"requires sizes that are not negative, and at most one -1, but found {list(wanted)}")
    if isinstance(size, int) and isinstance(given, int) and (size % given if free and given else size != given):
        raise op.invalid(f"cannot reshape {x.type}, which has {size} elements, to {list(wanted)}")
    if free:
        rest = dims.unknown() if given == 0 else size // given
        return tuple(rest if dim == -1 else dim for dim in wanted)
    symbolic = [axis for axis, dim in enumerate(wanted) if not isinstance(dim, int)]
    others = dims.product(dim for dim in wanted if isinstance(dim, int))
    if len(symbolic) == 1 and others and x.type.dims is not None:
        # The element count determines the one unknown size, in terms of the operand's sizes.
        return tuple(dim if isinstance(dim, int) else size // others for dim in wanted)
    if given == size:
        return wanted
    return tuple(dim if dim in (x.type.dims or ()) else dims.as_length(dim) for dim in wanted)


class ExpandDims(Reshaping):
    axis = Operand(1)

    def infer_shape(self) -> Shape:
        shape = self.x.shape
        if not self.axis.is_known:
            return dims.unknown_shape(len(shape) + 1)
        axis = normal_axis(self, self.axis.scalar_int, len(shape) + 1)
        return (*shape[:axis], 1, *shape[axis:])

    def evaluate(self, x: Array, axis: Array) -> Array:
        return np.expand_dims(x, axis.item())


class Squeeze(Reshaping):
    squeeze_dims = Attr[tuple[int, ...]](())

    def infer_shape(self) -> Shape:
        if not self.squeeze_dims:
            return tuple(size for size in self.x.type.static_shape if size != 1)
        shape = self.x.shape
        axes = {normal_axis(self, axis, len(shape)) for axis in self.squeeze_dims}
        if any(dims.differ(shape[axis], 1) for axis in axes):
            raise self.invalid(f"cannot squeeze axes {list(self.squeeze_dims)} of {self.x.type}")
        return tuple(dim for axis, dim in enumerate(shape) if axis not in axes)

    def evaluate(self, x: Array) -> Array:
        return x.squeeze(tuple({axis % x.ndim for axis in self.squeeze_dims}) or None)


class Transpose(Rearranges):
    x = Operand(0)
    perm = Operand(1, rank=1)

    @property
    def permutation(self) -> tuple[int, ...]:
        perm = self.perm.ints
        return tuple(normal_axis(self, axis, len(perm)) for axis in perm)

    def infer_shape(self) -> Shape:
        if not self.perm.is_known or self.x.type.dims is None:
            return dims.unknown_shape(dims.static(self.perm.type.size))
        if sorted(self.permutation) != list(range(self.x.rank)):
            raise self.invalid(f"requires a permutation of the axes of {self.x.type}, but found {list(self.perm.ints)}")
        return dims.permute(self.x.shape, self.permutation)

    def evaluate(self, x: Array, perm: Array) -> Array:
        return x.transpose(perm.tolist())


class BroadcastTo(ShapeFromOperand, Rearranges):
    x = Operand(0)
    shape = Operand(1)

    def evaluate(self, x: Array, shape: Array) -> Array:
        return np.broadcast_to(x, shape.tolist())


class Tile(Rearranges):
    x = Operand(0)
    multiples = Operand(1)

    def infer_shape(self) -> Shape:
        multiples = requested_shape(self.multiples)
        if len(multiples) != self.x.rank:
            raise self.invalid(f"requires a multiple for each axis of {self.x.type}, but found {len(multiples)}")
        return tuple(dim * multiple for dim, multiple in zip(self.x.shape, multiples, strict=True))

    def evaluate(self, x: Array, multiples: Array) -> Array:
        return np.tile(x, multiples.tolist())


class Fill(ShapeFromOperand):
    shape = Operand(0)
    value = Operand(1)
    moves_data = True
    takes_symbols = True
    data_slice = slice(1, None)

    def evaluate(self, shape: Array, value: Array) -> Array:
        return np.broadcast_to(value.reshape(()), shape.ravel().tolist())

    def evaluate_splat(self, *operands: Dense) -> Any:
        return operands[1].array().flat[0]


class Range(Op):
    start = Operand(0)
    limit = Operand(1)
    delta = Operand(2)

    def infer_shape(self) -> Shape:
        try:
            if not self.start.dtype.is_integer:
                return (_count(self.start.array, self.limit.array, self.delta.array),)
            span, delta = self.limit.elements[0] - self.start.elements[0], self.delta.scalar_int
            return (dims.as_size(dims.maximum(dims.ceil_div(span if delta > 0 else -span, abs(delta)), 0)),)
        except (Unknown, ArithmeticError, ValueError):
            return dims.unknown_shape(1)

    def evaluate(self, start: Array, limit: Array, delta: Array) -> Array:
        return np.asarray(start + np.arange(_count(start, limit, delta)).astype(start.dtype) * delta)


def _count(start: Array, limit: Array, delta: Array) -> int:
    if not delta:
        raise ValueError("a range's step must not be 0")
    if start.dtype.kind in "iu":
        return len(range(start.item(), limit.item(), delta.item()))
    return max(int(np.ceil((limit - start) / delta).item()), 0)
