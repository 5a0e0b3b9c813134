"""Respells the float ops that have no integer kernel with ops that have one, before anything is measured."""

from __future__ import annotations

import functools

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl.quantization import Dequantize, dequantize
from litesmith.ir import Dense, Module, Outcome, Patterns, dtypes, rewrite
from litesmith.passes.matching import absorbable
from litesmith.quantize.lite.kernels import is_constant, is_real, weight_axes

WIDEN = Patterns(tfl.TflBuilder)
"""Undoes the smaller storage that a `.tflite` input may have, so that its ops can be quantized anew."""

COMPOSE = Patterns(tfl.TflBuilder)


@WIDEN.on(Dequantize)
def widen_halves(op: Dequantize, b: tfl.TflBuilder) -> Outcome:
    half = op.x.constant
    if half is None or half.is_elided or half.dtype is not dtypes.F16:
        return None
    return b.constant(Dense.deferred(dtypes.F32, half.shape, half.array, cost=half.cost + 1))


@WIDEN.on(tfl.Affine, tfl.BatchMatMul)
def separate_hybrid_weights(op: tfl.Affine | common.BatchMatMul, b: tfl.TflBuilder) -> Outcome:
    weights = op.operands[1]
    if not (is_real(op.x) and weight_axes(op) and weights.type.quant and weights.is_known):
        return None
    has_blocks = weights.type.quant.block_size is not None
    real = b.constant(weights.type.quant.dequantize(weights.array)) if has_blocks else dequantize(b, weights)
    attrs = {name: value for name, value in op.attrs.items() if name != "asymmetric_quantize_inputs"}
    return b.rebuild(op, [op.operands[0], real, *op.operands[2:]], attrs)


@COMPOSE.on(tfl.Square)
def square_by_multiplying(op: common.Unary, b: tfl.TflBuilder) -> Outcome:
    return b.mul(op.x, op.x) if is_real(op.x) else None


@COMPOSE.on(tfl.SquaredDifference)
def subtract_then_square(op: common.Binary, b: tfl.TflBuilder) -> Outcome:
    """The kernel has no 16-bit form, and XNNPACK has no 8-bit one."""
    if not is_real(op.x):
        return None
    difference = b.sub(op.x, op.y)
    return b.mul(difference, difference)


@COMPOSE.on(tfl.Neg)
def negate_by_multiplying(op: common.Unary, b: tfl.TflBuilder) -> Outcome:
    return b.mul(op.x, -1) if is_real(op.x) else None


@COMPOSE.on(tfl.AddN)
def add_in_turn(op: common.AddN, b: tfl.TflBuilder) -> Outcome:
    return functools.reduce(b.add, op.operands) if is_real(op.result) else None


@COMPOSE.on(tfl.Div)
def multiply_by_reciprocal(op: tfl.Arithmetic, b: tfl.TflBuilder) -> Outcome:
    """The integer kernel fails as soon as a divisor rounds to zero. A table of reciprocals cannot."""
    if not is_real(op.x) or (is_constant(op.x) and op.x.type.size == 1):
        return None
    root = absorbable(op.y, tfl.Sqrt)
    return b.op(tfl.Mul, op.x, b.rsqrt(root.x) if root else b.div(1, op.y), **op.attrs)


def prepare(module: Module, *, for_integers: bool) -> None:
    rewrite(module, WIDEN + COMPOSE if for_integers else WIDEN)
