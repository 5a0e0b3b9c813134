"""Merges the constants of a chain of arithmetic, so that it takes fewer ops."""

from __future__ import annotations

import functools

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.quantization import Dequantize, Quantize
from litesmith.ir import Op, Outcome, Patterns, Skip, Value, dims
from litesmith.ir.dense import SMALL
from litesmith.passes.matching import QUANTIZED, absorbable, is_quantized, is_real_constant, with_constant
from litesmith.passes.steps import feeds_a_step

CONSTANTS = Patterns(TflBuilder)

_GROWS = Skip("the merged constant would be larger than both")

LARGEST_MOVED_SHIFT = 1024.0
"""The largest added constant that may be reassociated. A larger one rounds away digits, which models can rely on."""


def is_tame(constant: Value) -> bool:
    """Whether multiplying weights by this constant can neither overflow them nor make a NaN."""
    return bool(np.abs(constant.array).max(initial=0).astype(np.float64) < (1e15 if constant.dtype.bits > 16 else 256))


def _fit_together(a: Value, c: Value) -> bool:
    """Whether broadcasting two constants together gives a small one, or one no larger than either."""
    shape = dims.broadcast(a.shape, c.shape)
    return shape is not None and dims.product(shape) <= max(SMALL // 16, *(dims.static(v.type.size) for v in (a, c)))


def as_shift(op: Op | None, b: TflBuilder) -> tuple[Value, Value] | None:
    """(x, c), if `op` is x + c or x - (-c)."""
    if isinstance(op, (tfl.Add, tfl.Sub)) and not is_quantized(op):
        for x, constant in with_constant(op):
            return x, constant if op.is_commutative else b.neg(constant)
    return None


def as_scale(op: Op | None, b: TflBuilder) -> tuple[Value, Value] | None:
    """(x, c), if `op` is x * c, a division of floats by 1 / c, or a negation."""
    if not isinstance(op, (tfl.Mul, tfl.Div, tfl.Neg)) or is_quantized(op):
        return None
    if not isinstance(op, common.Binary):
        return (op.x, b.constant(-1, op.x.dtype)) if op.x.dtype.is_float else None
    for x, constant in with_constant(op):
        if op.is_commutative or x.dtype.is_float:
            scale = constant if op.is_commutative else b.div(1, constant)
            return (x, scale) if not x.dtype.is_float or is_tame(scale) else None
    return None


def rounded_constant(value: Value) -> tuple[Value, Value] | None:
    """(w, q), if `value` is dequantize(q), and q is the constant w or quantize(w)."""
    cast = value.made_by(Dequantize)
    if cast is None or cast.x.type.quant is None:
        return None
    rounding = cast.x.made_by(Quantize)
    if rounding is not None:
        return (rounding.x, cast.x) if is_real_constant(rounding.x) else None
    return (cast.x, cast.x) if cast.x.is_known else None


def as_rounded(value: Value, b: TflBuilder) -> Value:
    """For a `rounded_constant`, a float constant of its numbers after rounding. Any other value as it is."""
    if (found := rounded_constant(value)) is None or (quant := found[1].type.quant) is None:
        return value
    stored = found[0].array if found[0] is found[1] else quant.quantize(found[0].array)
    return b.constant(quant.dequantize(stored), value.dtype)


def activation_of(op: Op) -> str:
    return op.activation if isinstance(op, tfl.Fusable) else "NONE"


@CONSTANTS.on(tfl.Add, tfl.Sub)
def merge_shifts(op: common.Binary, b: TflBuilder) -> Outcome:
    """(x + a) + c -> x + (a + c)"""
    inner = next((inner for x, _ in with_constant(op) if (inner := absorbable(x, tfl.Arithmetic))), None)
    if not ((first := as_shift(inner, b)) and (second := as_shift(op, b))):
        return None
    if not _fit_together(first[1], second[1]):
        return _GROWS
    is_large = op.x.dtype.is_float and not np.abs(first[1].array).max(initial=0) <= LARGEST_MOVED_SHIFT
    if is_large or feeds_a_step(op.result, b):
        return Skip("the rounding of the first sum may matter")
    return b.op(tfl.Add, first[0], b.add(first[1], second[1]), fused_activation_function=activation_of(op))


@CONSTANTS.on(tfl.Mul, tfl.Div, tfl.Neg)
def merge_scales(op: Op, b: TflBuilder) -> Outcome:
    """(x * a) * c -> x * (a * c), and (x * a + s) * c -> x * (a * c) + s * c"""
    inner = next((inner for x in op.operands if (inner := absorbable(x, common.Elementwise))), None)
    if inner is None or (second := as_scale(op, b)) is None or second[0] is not inner.result:
        return None
    shift = as_shift(inner, b)
    first = as_scale(absorbable(shift[0], common.Elementwise) if shift else inner, b)
    if first is None or not all(_fit_together(pair[1], second[1]) for pair in (first, shift) if pair):
        return None if first is None else _GROWS
    if feeds_a_step(op.result, b):
        return Skip("the rounding of the first product may matter")
    scale = b.mul(first[1], second[1])
    if shift is None:
        return b.op(tfl.Mul, first[0], scale, fused_activation_function=activation_of(op))
    return b.op(
        tfl.Add, b.mul(first[0], scale), b.mul(shift[1], second[1]), fused_activation_function=activation_of(op)
    )


@CONSTANTS.on(tfl.Div)
def multiply_by_reciprocal(op: common.Binary, b: TflBuilder) -> Outcome:
    """x / 5 -> x * 0.2. Only a power of two gives the same last digit."""
    if (scale := as_scale(op, b)) is None:
        return None
    is_exact = (np.abs(np.frexp(op.y.array.astype(np.float64))[0]) == 0.5).all()
    if not is_exact and (op.x.dtype.bits < 32 or not is_tame(op.y) or feeds_a_step(op.result, b)):
        return Skip("the rounding of the reciprocal may matter")
    return b.op(tfl.Mul, *scale, fused_activation_function=activation_of(op))


@CONSTANTS.on(tfl.Arithmetic, tfl.Maximum, tfl.Minimum, tfl.SquaredDifference, tfl.SelectV2)
def shrink_uniform_constant(op: Op, b: TflBuilder) -> Outcome:
    """Replaces a large splat constant with a scalar, if another operand has the full shape."""
    for index, value in enumerate(op.operands):
        if value.constant is None or value.constant.size < SMALL // 16 or value.uniform is None:
            continue
        if any(other.constant is None and other.type.dims == op.result.shape for other in op.operands):
            operands = [*op.operands[:index], b.constant(value.uniform, value.dtype), *op.operands[index + 1 :]]
            return b.results(type(op), *operands, types=[op.result.type], **op.attrs)
        return Skip("no other operand has the full shape")
    return None


@CONSTANTS.on(
    tfl.Arithmetic,
    tfl.Maximum,
    tfl.Minimum,
    tfl.SquaredDifference,
    tfl.SelectV2,
    *(tfl.Less, tfl.LessEqual, tfl.Greater, tfl.GreaterEqual, tfl.Equal, tfl.NotEqual, tfl.LogicalAnd, tfl.LogicalOr),
)
def broadcast_implicitly(op: Op, b: TflBuilder) -> Outcome:
    """add(x, broadcast_to(y)) -> add(x, y), if the result keeps its shape; likewise for a tile or a fill"""
    miss = None
    for index, value in enumerate(op.operands):
        spread = value.producer
        if not isinstance(spread, (common.BroadcastTo, common.Tile, common.Fill)):
            continue
        miss, source = Skip("implicit broadcasting would not do the same"), spread.data_operands[0]
        if op.result.rank > 4 + isinstance(op, tfl.SelectV2) or source.type.quant != value.type.quant:
            continue
        sizes = zip(source.shape, value.shape, strict=True) if isinstance(spread, common.Tile) else ()
        operands = [*op.operands[:index], source, *op.operands[index + 1 :]]
        shapes = (operand.shape for operand in operands)
        if all(old in (1, new) for old, new in sizes) and common.broadcast_shapes(op, shapes) == op.result.shape:
            return b.results(type(op), *operands, types=[op.result.type], **op.attrs)
    return miss


@CONSTANTS.on(tfl.AddN)
def add_in_pairs(op: common.AddN, b: TflBuilder) -> Outcome:
    """add_n(x, y, z) -> (x + y) + z, because delegates do not take ADD_N"""
    return QUANTIZED if is_quantized(op) else functools.reduce(b.add, op.values)
