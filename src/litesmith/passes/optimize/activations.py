"""Recognises activation functions that the model computes with plain arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterator

from litesmith.dialects import common, tf, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Patterns, Skip, Value
from litesmith.passes.matching import (
    BROADCASTS_OPERAND,
    NOT_PLAIN,
    absorbable,
    is_close,
    is_plain,
    is_real_constant,
    keeps_shape,
    plain,
    why_not_replace,
    with_constant,
)
from litesmith.passes.optimize.polynomial import Polynomial, equals, expand

GELU = Patterns(TflBuilder)
"""Also runs on tf ops, because Erf has no tfl form."""

ACTIVATIONS = Patterns(TflBuilder)

_TANH_SLOPE = math.sqrt(2 / math.pi)


def _gated(op: Op) -> Iterator[tuple[Polynomial, float, Value, Op]]:
    """Yields (polynomial, c, x, gate) for each term `c * x * gate` of `op` in which `x` has the result's shape."""
    has_weights = any(value.constant and value.uniform is None for value in op.operands)
    if has_weights or not op.result.dtype.is_float or not is_plain(op):
        return
    polynomial = expand(op.result)
    for factors, coefficient in polynomial.items():
        for x, gate in (factors, factors[::-1]) if len(factors) == 2 else ():
            if gate.producer is not None and len(gate.users) == 1 and x.type.sizes == op.result.type.sizes:
                yield polynomial, coefficient, x, gate.producer


def _scaled(b: TflBuilder, y: Value, factor: float) -> Value:
    return y if is_close(factor, 1) else b.mul(y, factor)


@GELU.on(common.Mul, common.Add)
def recognise_gelu(op: common.Binary, b: TflBuilder) -> Outcome:
    """x/2 * (1 + erf(x / sqrt 2)), x/2 * erfc(-x / sqrt 2), or the form with tanh"""
    miss = None
    for polynomial, c, x, gate in _gated(op):
        if not isinstance(gate, (tf.Erf, tf.Erfc, common.Tanh)) or not is_plain(gate):
            continue
        inner, gated = expand(gate.x), (c, (x, gate.result))
        if isinstance(gate, tf.Erfc):
            matches = equals(polynomial, gated) and equals(inner, (-math.sqrt(0.5), (x,)))
        elif isinstance(gate, tf.Erf):
            matches = equals(polynomial, gated, (c, (x,))) and equals(inner, (math.sqrt(0.5), (x,)))
        else:
            cubic = (_TANH_SLOPE, (x,)), (_TANH_SLOPE * 0.044715, (x, x, x))
            matches = equals(polynomial, gated, (c, (x,))) and equals(inner, *cubic)
        if matches:
            return _scaled(b, b.op(tfl.Gelu, x, approximate=isinstance(gate, common.Tanh)), 2 * c)
        miss = Skip("the formula is not GELU's")
    return miss


@ACTIVATIONS.on(tfl.Mul)
def recognise_hard_swish(op: common.Binary, b: TflBuilder) -> Outcome:
    """x * relu6(x + 3) / 6, or x * clip(x / 6 + 1/2, 0, 1)"""
    miss = None
    for polynomial, c, x, gate in _gated(op):
        if isinstance(gate, (tfl.Relu6, tfl.Relu0To1)) and is_plain(gate):
            inner, top = expand(gate.x), 6 if isinstance(gate, tfl.Relu6) else 1
        elif isinstance(gate, tfl.Arithmetic) and gate.activation == "RELU6":
            inner, top = expand(gate.result, despite_activation=True), 6
        else:
            continue
        if len(polynomial) == 1 and equals(inner, (top / 6, (x,)), (top / 2, ())):
            return _scaled(b, b.op(tfl.HardSwish, x), top * c)
        miss = Skip("the formula is not hard swish's")
    return miss


_CLAMPS: dict[tuple[float, float], type[common.Unary]] = {
    (0, math.inf): tfl.Relu,
    (0, 6): tfl.Relu6,
    (-1, 1): tfl.ReluN1To1,
    (0, 1): tfl.Relu0To1,
}


def as_clamp(op: Op | None) -> tuple[Value, float, float] | None:
    """The operand and the bounds of an op that only clamps."""
    if op is None or not is_plain(op):
        return None
    for bounds, kind in _CLAMPS.items():
        if isinstance(op, kind):
            return op.x, *bounds
    if isinstance(op, (tfl.Maximum, tfl.Minimum)):
        for x, constant in with_constant(op):
            if isinstance(bound := constant.uniform, float) and keeps_shape(op, x):
                return (x, bound, math.inf) if isinstance(op, tfl.Maximum) else (x, -math.inf, bound)
    return None


@ACTIVATIONS.on(tfl.Maximum, tfl.Minimum, *_CLAMPS.values())
def recognise_relu(op: Op, b: TflBuilder) -> Outcome:
    """max(x, 0) -> relu(x); two clamps in a row -> the one op with both bounds, if there is one"""
    if (outer := as_clamp(op)) is None:
        return Skip("it is no plain clamp to a constant that keeps the shape")
    x, low, high = outer
    if (inner := as_clamp(x.producer)) and (both := _CLAMPS.get((max(low, inner[1]), min(high, inner[2])))):
        return x if isinstance(x.producer, both) else b.op(both, inner[0])
    kind = _CLAMPS.get((low, high))
    return Skip("no builtin has these bounds") if kind is None else None if isinstance(op, kind) else b.op(kind, x)


@ACTIVATIONS.on(tfl.Maximum)
def recognise_leaky_relu(op: common.Binary, b: TflBuilder) -> Outcome:
    """max(a * x, x) -> leaky_relu(x, a)"""
    for scaled, x in op.either_order():
        for source, slope in with_constant(mul) if (mul := plain(scaled, tfl.Mul)) else ():
            if source is x and isinstance(alpha := slope.uniform, float):
                if not 0 <= alpha < 1:
                    return Skip("the slope is not between 0 and 1")
                return why_not_replace(op, x) or b.leaky_relu(x, alpha)
    return None


@ACTIVATIONS.on(tfl.LeakyRelu)
def avoid_unusual_slope(op: common.LeakyRelu, b: TflBuilder) -> Outcome:
    """leaky_relu(x, a) -> prelu(x, a), or a min or max of x and a * x, as GPU delegates assume 0 <= a <= 1"""
    if 0 <= op.alpha <= 1 or not is_plain(op):
        return Skip("the slope is between 0 and 1, or the op is quantized")
    if op.x.type.dims is not None and 2 <= op.x.rank <= 4 and isinstance(channels := op.x.shape[-1], int):
        return b.op(tfl.Prelu, op.x, b.full([channels], op.alpha, op.x.dtype))
    return (b.minimum if op.alpha > 1 else b.maximum)(op.x, b.mul(op.x, op.alpha))


def _negative_part(value: Value, x: Value) -> float | None:
    """`k`, if `value` is `k * min(x, 0)`."""
    op = value.producer
    if (clamp := as_clamp(op)) is not None:
        if clamp == (x, -math.inf, 0):
            return 1
        return -1 if clamp[1:] == (0, math.inf) and equals(expand(clamp[0]), (-1, (x,))) else None
    difference = plain(value, tfl.Sub)
    magnitude = plain(difference.y, tfl.Abs) if difference and difference.x is x else None
    return 2 if magnitude and magnitude.x is x else None


@ACTIVATIONS.on(tfl.Add, tfl.Sub)
def recognise_prelu(op: common.Binary, b: TflBuilder) -> Outcome:
    """relu(x) + slope * min(x, 0) -> prelu(x, slope), for each common way to write min(x, 0)"""
    miss = None
    for positive, negative in op.allowed_orders():
        relu, mul = plain(positive, tfl.Relu), absorbable(negative, tfl.Mul)
        if relu is None or mul is None:
            continue
        for part, slope in with_constant(mul):
            if (k := _negative_part(part, relu.x)) is None or not is_real_constant(slope):
                miss = Skip("the other term is no constant times the negative part of x")
                continue
            if not is_plain(op) or op.result.shape != relu.x.shape:
                return BROADCASTS_OPERAND if is_plain(op) else NOT_PLAIN
            slope = b.mul(slope, k if op.is_commutative else -k)
            if slope.uniform is not None:
                return b.leaky_relu(relu.x, slope.uniform)
            if relu.x.rank > 4:
                return Skip("PRELU takes at most four axes")
            if slope.rank == relu.x.rank and slope.shape[0] == 1:
                slope = b.reshape(slope, slope.shape[1:])
            return b.op(tfl.Prelu, relu.x, slope)
    return miss
