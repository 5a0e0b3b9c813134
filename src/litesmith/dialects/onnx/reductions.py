"""The ONNX reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import SameShape, named, normal_axis
from litesmith.dialects.kernels import functions
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, Operand, OptionalOperand, Shape, Work, dims, dtypes

Axes = tuple[int, ...]


class Reduction(OnnxOp):
    """Without axes it reduces all of them, or with `noop_with_empty_axes` none."""

    x = Operand(0)
    axes = OptionalOperand(1)
    keepdims = Attr(True)
    noop_with_empty_axes = Attr(False)

    @property
    def reduced_axes(self) -> Axes:
        is_absent = self.axes is None or self.axes.type.dims == (0,)
        return self._axes(() if self.axes is None or is_absent else self.axes.ints, self.x.rank)

    def _axes(self, given: Sequence[int], rank: int) -> Axes:
        if not given and not self.noop_with_empty_axes:
            return tuple(range(rank))
        return tuple(sorted({normal_axis(self, axis, rank) for axis in given}))

    def infer_shape(self) -> Shape:
        shape = self.x.shape
        if self.keepdims and self.axes is not None and not self.axes.is_known and self.axes.type.dims != (0,):
            return dims.unknown_shape(len(shape))
        axes = self.reduced_axes
        return tuple(
            1 if axis in axes else size for axis, size in enumerate(shape) if self.keepdims or axis not in axes
        )

    def evaluate(self, x: Array, axes: Array | None = None) -> Array:
        reduced = self._axes(() if axes is None else axes.ravel().tolist(), x.ndim)
        result = np.asarray(self.reduce(x if x.dtype.kind in "iubO" else functions.widened(x), reduced))
        return result if self.keepdims else result.squeeze(reduced)

    def reduce(self, x: Array, axes: Axes) -> Any:
        """The result, with the reduced axes kept."""
        raise NotImplementedError

    @property
    def work(self) -> Work:
        return Work("reduction", self.x)


def _sum(x: Array, axes: Axes) -> Array:
    # NumPy adds pairwise only along the last axis; elsewhere float32 would drift.
    return np.asarray(x.sum(axes, np.float64 if x.dtype.kind == "f" else None, keepdims=True))


def _limits(x: Array) -> tuple[Any, Any]:
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return (False, True) if x.dtype.kind == "b" else (-np.inf, np.inf)


def _log_sum_exp(x: Array, axes: Axes) -> Array:
    x = functions.widened(x)
    peak = np.nan_to_num(x.max(axes, keepdims=True, initial=-np.inf), posinf=0, neginf=0)
    return np.asarray(peak + np.log(_sum(np.exp(x - peak), axes)))


def _mean(x: Array, axes: Axes) -> Array:
    total = _sum(x, axes)
    return functions.divide(total, np.asarray(math.prod(x.shape[axis] for axis in axes), total.dtype))


def _reduction(name: str, reduce: Any, **members: Any) -> type[Reduction]:
    return named(f"onnx.Reduce{name}", Reduction, reduce=staticmethod(reduce), **members)


ReduceSum = _reduction("Sum", _sum, takes_symbols=True)
ReduceProd = _reduction("Prod", lambda x, axes: x.prod(axes, keepdims=True), takes_symbols=True)
ReduceMean = _reduction("Mean", _mean)
ReduceMax = _reduction("Max", lambda x, axes: x.max(axes, keepdims=True, initial=_limits(x)[0]))
ReduceMin = _reduction("Min", lambda x, axes: x.min(axes, keepdims=True, initial=_limits(x)[1]))
ReduceL1 = _reduction("L1", lambda x, axes: _sum(np.abs(x), axes))
ReduceL2 = _reduction("L2", lambda x, axes: np.sqrt(_sum(x * x, axes)))
ReduceSumSquare = _reduction("SumSquare", lambda x, axes: _sum(x * x, axes))
ReduceLogSum = _reduction("LogSum", lambda x, axes: np.log(_sum(x, axes)))
ReduceLogSumExp = _reduction("LogSumExp", _log_sum_exp)


class ArgExtreme(OnnxOp):
    x = Operand(0)
    axis = Attr(0)
    keepdims = Attr(True)
    select_last_index = Attr(False)
    result_dtype = dtypes.I64
    is_max: ClassVar[bool]

    def infer_shape(self) -> Shape:
        axis = normal_axis(self, self.axis, self.x.rank)
        return (*self.x.shape[:axis], *[1] * self.keepdims, *self.x.shape[axis + 1 :])

    def evaluate(self, x: Array) -> Any:
        rows = np.flip(x, self.axis) if self.select_last_index else x
        found = (np.argmax if self.is_max else np.argmin)(rows, self.axis, keepdims=self.keepdims)
        return x.shape[self.axis] - 1 - found if self.select_last_index else found


ArgMax = named("onnx.ArgMax", ArgExtreme, is_max=True)
ArgMin = named("onnx.ArgMin", ArgExtreme, is_max=False)

CumSum = named("onnx.CumSum", common.Scan, OnnxOp, combine=np.add)
CumProd = named("onnx.CumProd", common.Scan, OnnxOp, combine=np.multiply)


class LogCumSumExp(SameShape, OnnxOp, name="onnx.LogCumSumExp"):
    axis = Attr(0)

    def verify(self) -> None:
        normal_axis(self, self.axis, self.x.rank)

    def evaluate(self, x: Array) -> Array:
        return np.asarray(np.logaddexp.accumulate(functions.widened(x), self.axis))
