"""Quantization ops as exact arithmetic, for those that `quantized_types` has not given a quantized type."""

from __future__ import annotations

import functools
from collections.abc import Callable

from litesmith.dialects.onnx import MatMul
from litesmith.dialects.onnx import quantization as onnx
from litesmith.dialects.onnx.convolution import Conv
from litesmith.ir import Dim, Skip, dims
from litesmith.ir.dtypes import F32, I32, U8
from litesmith.passes.expression import Expr, Replacement
from litesmith.passes.lower.onnx.rules import RULES

_EXACT_IN_FLOAT32 = 1 << 24


def spread(op: onnx.LinearQuantization, parameter: Expr, x: Expr) -> Expr:
    """Scales or zero points as floats that broadcast against `x`."""
    parameter = parameter.cast(F32)
    if op.is_per_tensor:
        return parameter.reshape()
    if op.block_size:
        return parameter.gather(x.count(x.dim(op.axis)) // op.block_size, op.axis)
    return parameter.reshape(-1, *[1] * (x.rank - 1 - op.axis % x.rank))


def rounded_steps(op: onnx.QuantizeLinear, x: Expr) -> Expr:
    """The op's integers, held in floats."""
    steps = (x.cast(F32) / spread(op, x.wrap(op.scale), x)).round()
    steps = steps if op.zero_point is None else steps + spread(op, x.wrap(op.zero_point), x)
    return steps.clip(*op.result.dtype.limits)


def real_numbers(op: onnx.DequantizeLinear, steps: Expr) -> Expr:
    """What the op makes of these integers."""
    steps = steps.cast(F32)
    steps = steps if op.zero_point is None else steps - spread(op, steps.wrap(op.zero_point), steps)
    return (steps * spread(op, steps.wrap(op.scale), steps)).cast(op.result.dtype)


@RULES.rule(onnx.QuantizeLinear)
def lower_quantize(op: onnx.QuantizeLinear, x: Expr, *_: Expr | None) -> Replacement:
    dtype = op.result.dtype
    if not dtype.is_integer or dtype.bits < 8:
        return Skip(f"LiteRT cannot compute a tensor of {dtype}")
    return rounded_steps(op, x).cast(dtype)


@RULES.rule(onnx.DequantizeLinear)
def lower_dequantize(op: onnx.DequantizeLinear, x: Expr, *_: Expr | None) -> Expr:
    return real_numbers(op, x)


@RULES.formula(onnx.DynamicQuantizeLinear)
def lower_dynamic_quantize(x: Expr) -> list[Expr]:
    x = x.cast(F32)
    row = x.reshape(-1)
    low, high = row.min(0).at_most(0), row.max(0).at_least(0)
    scale = (high > low).choose((high - low) / 255, 1)
    zero_point = (-low / scale).round().clip(0, 255)
    return [((x / scale).round() + zero_point).clip(0, 255).cast(U8), scale, zero_point.cast(U8)]


def _centred(x: Expr, zero_point: Expr | None, trailing_axes: int) -> Expr:
    if zero_point is None:
        return x.cast(F32)
    zero = zero_point.reshape(-1, *[1] * trailing_axes) if zero_point.rank == 1 else zero_point
    return x.cast(F32) - (zero.reshape() if zero.value.type.size == 1 else zero).cast(F32)


def _exact_product(x: Expr, times_weights: Callable[[Expr], Expr], terms: Dim) -> Expr:
    """An int32 product by float kernels. `x` is cut into digits so small that no sum of `terms` can round.

    Where that number is dynamic, it is taken to be one whose sums fit in int32.
    """
    most = terms if isinstance(terms, int) else (1 << 31) // 255**2
    base = 1 << max((_EXACT_IN_FLOAT32 // (255 * max(most, 1))).bit_length() - 1, 1)
    products, weight = [], 1
    while weight * base < 256:
        higher = (x * (1 / base)).floor()
        products.append(times_weights(x - higher * base).round().cast(I32) * weight)
        x, weight = higher, weight * base
    return functools.reduce(Expr.__add__, products, times_weights(x).round().cast(I32) * weight)


@RULES.formula(onnx.MatMulInteger)
def lower_integer_matmul(x: Expr, y: Expr, x_zero: Expr | None = None, y_zero: Expr | None = None) -> Expr:
    weights = _centred(y, y_zero, 0)
    return _exact_product(_centred(x, x_zero, 1), lambda rows: rows.op(MatMul, weights), x.value.shape[-1])


@RULES.rule(onnx.ConvInteger)
def lower_integer_convolution(
    op: onnx.ConvInteger, x: Expr, filter: Expr, x_zero: Expr | None = None, filter_zero: Expr | None = None
) -> Expr:
    weights, terms = _centred(filter, filter_zero, filter.rank - 1), dims.product(filter.value.shape[1:])
    return _exact_product(_centred(x, x_zero, 0), lambda image: image.op(Conv, weights, **op.attrs), terms)
