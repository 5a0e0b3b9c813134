"""Reductions and scans."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from litesmith.dialects import common, onnx, tf
from litesmith.ir import Op, dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.onnx.rules import RULES

_DIRECT: dict[type[Op], type[Op]] = {
    onnx.ReduceSum: tf.Sum,
    onnx.ReduceProd: tf.Prod,
    onnx.ReduceMean: tf.Mean,
    onnx.ReduceMax: tf.Max,
    onnx.ReduceMin: tf.Min,
}
_ON_BOOLEANS: dict[type[Op], type[Op]] = {onnx.ReduceMax: tf.AnyOf, onnx.ReduceMin: tf.AllOf}


def _reduced(op: onnx.Reduction, kind: type[Op], x: Expr, *, keep_dims: bool | None = None) -> Expr:
    keep_dims = op.keepdims if keep_dims is None else keep_dims
    if op.axes is not None and not op.axes.is_known and op.axes.type.static_shape[0]:
        return x.op(kind, x.wrap(op.axes).cast(dtypes.I32), keep_dims=keep_dims)
    axes = op.reduced_axes
    return x.op(kind, list(axes), keep_dims=keep_dims) if axes else x


def _in_floats(function: Callable[[Expr], Expr], x: Expr) -> Expr:
    return function(x) if x.dtype.is_float else function(x.cast(dtypes.F32)).cast(x.dtype)


@RULES.rule(*_DIRECT)
def lower_reduction(op: onnx.Reduction, x: Expr, axes: Expr | None = None) -> Expr:
    kind = (_ON_BOOLEANS if x.dtype is dtypes.BOOL else _DIRECT)[type(op)]
    reduced = _reduced(op, kind, x)
    if kind in (tf.Max, tf.Min) and x.dtype.is_float and 0 in (x.value.type.dims or ()):
        return reduced.full(-np.inf if kind is tf.Max else np.inf)  # The kernel would give a finite number.
    return reduced


@RULES.rule(onnx.ReduceL1)
def lower_l1(op: onnx.Reduction, x: Expr, axes: Expr | None = None) -> Expr:
    return _reduced(op, tf.Sum, abs(x))


@RULES.rule(onnx.ReduceSumSquare, onnx.ReduceL2)
def lower_squares(op: onnx.Reduction, x: Expr, axes: Expr | None = None) -> Expr:
    total = _reduced(op, tf.Sum, x.op(tf.Square))
    return _in_floats(Expr.sqrt, total) if isinstance(op, onnx.ReduceL2) else total


@RULES.rule(onnx.ReduceLogSum)
def lower_log_sum(op: onnx.Reduction, x: Expr, axes: Expr | None = None) -> Expr:
    return _in_floats(Expr.log, _reduced(op, tf.Sum, x))


@RULES.rule(onnx.ReduceLogSumExp)
def lower_log_sum_exp(op: onnx.Reduction, x: Expr, axes: Expr | None = None) -> Expr:
    def log_sum_exp(x: Expr) -> Expr:
        largest = float(np.finfo(np.float32).max)  # An infinite peak would cancel itself to NaN.
        peak = _reduced(op, tf.Max, x, keep_dims=True).clip(-largest, largest)
        total = _reduced(op, tf.Sum, (x - peak).exp(), keep_dims=True).log() + peak
        return total if op.keepdims else _reduced(op, tf.Sum, total)

    return _in_floats(log_sum_exp, x)


@RULES.rule(onnx.ArgExtreme)
def lower_arg_extreme(op: onnx.ArgExtreme, x: Expr) -> Expr:
    axis = op.axis % x.rank
    rows = x.op(tf.ReverseV2, [axis]) if op.select_last_index else x
    found = rows.retyped(tf.ArgMax if op.is_max else tf.ArgMin, dtypes.I64, axis)
    if op.select_last_index:
        found = (x.dim(axis) - 1).cast(dtypes.I64) - found
    return found.expand(axis) if op.keepdims else found


@RULES.rule(onnx.CumSum, onnx.CumProd)
def lower_scan(op: common.Scan, x: Expr, axis: Expr) -> Expr:
    axis = axis.reshape().cast(dtypes.I32)
    if axis.value.is_known:
        axis = axis.constant(common.normal_axis(op, axis.value.scalar_int, x.rank))
    return x.op(
        tf.Cumsum if isinstance(op, onnx.CumSum) else tf.Cumprod, axis, exclusive=op.exclusive, reverse=op.reverse
    )


@RULES.rule(onnx.LogCumSumExp)
def lower_log_cum_sum_exp(op: onnx.LogCumSumExp, x: Expr) -> Expr:
    return x.op(tf.CumulativeLogsumexp, op.axis % x.rank)
