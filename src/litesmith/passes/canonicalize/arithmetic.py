"""Algebraic identities: neutral operands, constant powers and negations."""

from __future__ import annotations

from litesmith.dialects import common
from litesmith.dialects.common import TensorBuilder
from litesmith.ir import Outcome, Patterns, Skip
from litesmith.passes.matching import (
    NOT_PLAIN,
    is_plain,
    plain,
    splat_value,
    why_not_replace,
    with_constant,
)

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
        number = splat_value(other)
        if number is None:
            continue
        if number == next(neutral for kind, neutral in _NEUTRAL.items() if isinstance(op, kind)):
            return why_not_replace(op, x) or x
    return None


@ARITHMETIC.on(common.Pow)
def expand_constant_power(op: common.Binary, b: TensorBuilder) -> Outcome:
    """x ** 2 -> x * x, x ** 3 -> x * x * x, x ** 0.5 -> sqrt(x), and x ** -0.5 -> rsqrt(x)"""
    for x, exponent in with_constant(op):
        if exponent.uniform in (2, 3):
            return why_not_replace(op, x) or b.mul(x if exponent.uniform == 2 else b.mul(x, x), x)
        if x.dtype.is_float and exponent.uniform in (0.5, -0.5):
            return why_not_replace(op, x) or (b.sqrt(x) if exponent.uniform > 0 else b.rsqrt(x))
    return None


@ARITHMETIC.on(common.Div)
def divide_one_by_root(op: common.Binary, b: TensorBuilder) -> Outcome:
    """1 / sqrt(x) -> rsqrt(x)"""
    root = plain(op.y, common.Sqrt)
    return (why_not_replace(op, op.y) or b.rsqrt(root.x)) if root and op.x.uniform == 1 else None


@ARITHMETIC.on(common.Add, common.Sub)
def absorb_negation(op: common.Binary, b: TensorBuilder) -> Outcome:
    """x + -y -> x - y, and x - -y -> x + y"""
    for x, other in op.allowed_orders():
        if negation := plain(other, common.Neg):
            return (b.sub if op.is_commutative else b.add)(x, negation.x) if is_plain(op) else NOT_PLAIN
    return None


_OPPOSITES: dict[type[common.Binary], type[common.Binary]] = {
    common.Equal: common.NotEqual,
    common.NotEqual: common.Equal,
    common.Less: common.GreaterEqual,
    common.GreaterEqual: common.Less,
    common.Greater: common.LessEqual,
    common.LessEqual: common.Greater,
}


@ARITHMETIC.on(common.LogicalNot)
def negate_comparison(op: common.Unary, b: TensorBuilder) -> Outcome:
    """not (x == y) -> x != y, and not (x < y) -> x >= y"""
    for kind, opposite in _OPPOSITES.items():
        if test := op.x.made_only_for_this_by(kind):
            is_total = test.x.dtype.is_integer or kind in (common.Equal, common.NotEqual)
            return b.common(opposite, test.x, test.y) if is_total else Skip("floats are unordered where one is NaN")
    return None
