"""Ops that combine the elements along some axes."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from litesmith.dialects.common.base import SameShape, TypedByAttr, normal_axis
from litesmith.dialects.kernels import functions
from litesmith.ir import Array, Attr, Dense, Op, Operand, Shape, Unknown, Work, dims, dtypes


class Reduction(Op):
    x = Operand(0)
    axes = Operand(1)
    keep_dims = Attr(False)
    combine: ClassVar[np.ufunc]
    always_changes_elements: ClassVar[bool] = False  # Even over an axis of size 1.

    @property
    def reduced_axes(self) -> tuple[int, ...]:
        """The reduced axes, sorted and non-negative."""
        return tuple(sorted({normal_axis(self, axis, self.x.rank) for axis in self.axes.ints}))

    def infer_shape(self) -> Shape:
        shape = self.x.shape
        if not self.axes.is_known:
            if not self.keep_dims and self.axes.type.size != 1:
                raise Unknown("the axes are computed at run time, and may repeat")
            return dims.unknown_shape(len(shape) - (not self.keep_dims))
        axes = self.reduced_axes
        return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape) if self.keep_dims or axis not in axes)

    def evaluate(self, x: Array, axes: Array) -> Any:
        if x.dtype.kind not in "iubO":
            x = functions.widened(x)
        return self.reduce(x, tuple({axis % x.ndim for axis in axes.ravel().tolist()}))

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return type(self).combine.reduce(x, axes, keepdims=self.keep_dims)

    @property
    def work(self) -> Work:
        return Work("reduction", self.x)


class Sum(Reduction):
    combine = np.add
    takes_symbols = True

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        # NumPy adds pairwise only along the last axis; elsewhere float32 would drift.
        return x.sum(axes, np.float64 if x.dtype.kind == "f" else None, keepdims=self.keep_dims)

    def evaluate_splat(self, *operands: Dense) -> Any:
        x = operands[0]
        if not x.is_splat:
            return None
        return np.asarray(x.uniform()) * math.prod(x.shape[axis] for axis in self.reduced_axes)


class Prod(Reduction):
    combine = np.multiply
    takes_symbols = True


class Mean(Reduction):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        total = x.sum(axes, np.float64 if x.dtype.kind == "f" else None, keepdims=self.keep_dims)
        return functions.divide(np.asarray(total), np.asarray(math.prod(x.shape[a] for a in axes), total.dtype))


class Max(Reduction):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return x.max(axes, keepdims=self.keep_dims, initial=np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf)


class Min(Reduction):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return x.min(axes, keepdims=self.keep_dims, initial=np.iinfo(x.dtype).max if x.dtype.kind in "iu" else np.inf)


class AllOf(Reduction):
    combine = np.logical_and


class AnyOf(Reduction):
    combine = np.logical_or


class ArgExtreme(TypedByAttr):
    x = Operand(0)
    axis = Operand(1)
    dtype_attr, default_dtype = "output_type", dtypes.I64

    def infer_shape(self) -> Shape:
        shape = list(self.x.shape)
        if not self.axis.is_known:
            return dims.unknown_shape(len(shape) - 1)
        del shape[normal_axis(self, self.axis.scalar_int, len(shape))]
        return tuple(shape)


class ArgMax(ArgExtreme):
    def evaluate(self, x: Array, axis: Array) -> Any:
        return x.argmax(axis.item())


class ArgMin(ArgExtreme):
    def evaluate(self, x: Array, axis: Array) -> Any:
        return x.argmin(axis.item())


class Scan(SameShape):
    """A running total along an axis."""

    axis = Operand(1)
    exclusive = Attr(False)
    reverse = Attr(False)
    combine: ClassVar[np.ufunc]

    def evaluate(self, x: Array, axis: Array) -> Array:
        step, combine = -1 if self.reverse else 1, type(self).combine
        rows = np.moveaxis(x, axis.item(), 0)[::step]
        if self.exclusive:
            rows = np.concatenate([np.full_like(rows[:1], combine.identity), rows[:-1]])
        return np.moveaxis(combine.accumulate(rows)[::step], 0, axis.item())


class Cumsum(Scan):
    combine = np.add


class AlongLastAxis(SameShape):
    """An op that normalises each row, and keeps the shape."""

    @property
    def work(self) -> Work:
        return Work("softmax", self.result)


class Softmax(AlongLastAxis):
    beta = Attr(1.0)

    def evaluate(self, x: Array) -> Array:
        return functions.softmax(x if self.beta == 1 else x * self.beta)


class LogSoftmax(AlongLastAxis):
    def evaluate(self, x: Array) -> Array:
        return functions.log_softmax(x)
