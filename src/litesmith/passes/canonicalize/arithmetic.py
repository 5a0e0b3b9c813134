"""Arithmetic with neutral constants, and powers that have an op of their own."""

from __future__ import annotations

from litesmith.dialects import common
from litesmith.dialects.common import TensorBuilder
from litesmith.ir import Outcome, Patterns, Skip
from litesmith.passes.matching import filling, is_plain, keeps_shape, plain, with_constant

ARITHMETIC = Patterns()

_NEUTRAL = {
    common.Add: 0,
    common.Sub: 0,
    common.Mul: 1,
    common.Div: 1,
    common.Pow: 1,
    common.LogicalAnd: True,
    common.LogicalOr: False,
}


@ARITHMETIC.on(*_NEUTRAL)
def drop_neutral_operand(op: common.Binary, b: TensorBuilder) -> Outcome:
    """x + 0 -> x, x * 1 -> x, and so on"""
    for x, other in op.allowed_orders():
        number = filling(other)
        if number is None or not is_plain(op):
            continue
        if number == next(neutral for kind, neutral in _NEUTRAL.items() if isinstance(op, kind)):
            return x if keeps_shape(op, x) else Skip("the constant broadcasts its partner to a larger shape")
    return None


@ARITHMETIC.on(common.Pow)
def name_the_power(op: common.Binary, b: TensorBuilder) -> Outcome:
    for x, exponent in with_constant(op):
        if not is_plain(op) or not keeps_shape(op, x):
            return None
        if exponent.uniform in (2, 3):
            return b.mul(x if exponent.uniform == 2 else b.mul(x, x), x)
        if x.dtype.is_float and exponent.uniform in (0.5, -0.5):
            return b.sqrt(x) if exponent.uniform > 0 else b.rsqrt(x)
    return None


@ARITHMETIC.on(common.Div)
def divide_one_by_root(op: common.Binary, b: TensorBuilder) -> Outcome:
    """1 / sqrt(x) -> rsqrt(x)"""
    root = plain(op.y, common.Sqrt)
    return b.rsqrt(root.x) if root and op.x.uniform == 1 and is_plain(op) and keeps_shape(op, op.y) else None


@ARITHMETIC.on(common.Add, common.Sub)
def absorb_negation(op: common.Binary, b: TensorBuilder) -> Outcome:
    """x + -y -> x - y, and x - -y -> x + y"""
    for x, other in op.allowed_orders():
        if (negation := plain(other, common.Neg)) and is_plain(op):
            return b.sub(x, negation.x) if op.is_commutative else b.add(x, negation.x)
    return None


_OPPOSITES = {common.Equal: common.NotEqual, common.NotEqual: common.Equal}
_OPPOSITES_OF_ORDERED = {
    common.Less: common.GreaterEqual,
    common.GreaterEqual: common.Less,
    common.Greater: common.LessEqual,
    common.LessEqual: common.Greater,
}


@ARITHMETIC.on(common.LogicalNot)
def negate_comparison(op: common.Unary, b: TensorBuilder) -> Outcome:
    """not (x == y) -> x != y. Floats are not ordered, because of NaN."""
    test = op.x.made_only_for_this_by(common.Binary)
    if test is None:
        return None
    opposites = _OPPOSITES | _OPPOSITES_OF_ORDERED if test.x.dtype.is_integer else _OPPOSITES
    opposite = next((opposite for kind, opposite in opposites.items() if isinstance(test, kind)), None)
    return b.common(opposite, test.x, test.y) if opposite else None
