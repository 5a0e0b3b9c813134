"""Reads a small tree of arithmetic as a polynomial, so that one rule matches every way to group a formula."""

from __future__ import annotations

import itertools
from typing import TypeAlias

from litesmith.dialects import common
from litesmith.ir import Value
from litesmith.passes.matching import is_close, is_plain

Polynomial: TypeAlias = dict[tuple[Value, ...], float]
"""The coefficient of each product of values. Factors are in the order of `id`, so look them up with `equals`."""

_MAX_DEPTH = 7
_MAX_TERMS = 4


def expand(value: Value, *, despite_activation: bool = False) -> Polynomial:
    """`value` as a polynomial. Its variables are the results of non-arithmetic ops, and values with other users."""
    return _expand_op(value, _MAX_DEPTH, despite_activation) or {(value,): 1.0}


def equals(polynomial: Polynomial, *terms: tuple[float, tuple[Value, ...]]) -> bool:
    return len(polynomial) == len(terms) and all(
        is_close(polynomial.get(_product(factors)), coefficient) for coefficient, factors in terms
    )


def _product(factors: tuple[Value, ...]) -> tuple[Value, ...]:
    return tuple(sorted(factors, key=id))


def _expand_operand(value: Value, depth: int) -> Polynomial:
    if value.constant is not None and isinstance(number := value.uniform, float):
        return {(): number}
    return (depth > 0 and len(value.users) == 1 and _expand_op(value, depth, False)) or {(value,): 1.0}


def _expand_op(value: Value, depth: int, despite_activation: bool) -> Polynomial | None:
    op = value.producer
    if not isinstance(op, (common.Add, common.Sub, common.Mul, common.Div, common.Neg, common.Square)):
        return None
    if not (is_plain(op) or (despite_activation and not value.type.quant)):
        return None
    x = _expand_operand(op.operands[0], depth - 1)
    y = x if op.operands[-1] is op.operands[0] else _expand_operand(op.operands[-1], depth - 1)
    if isinstance(op, common.Neg):
        terms = [(factors, -coefficient) for factors, coefficient in x.items()]
    elif isinstance(op, (common.Mul, common.Square)):
        terms = [(_product(f + g), c * d) for (f, c), (g, d) in itertools.product(x.items(), y.items())]
    elif isinstance(op, common.Div):
        if list(y) != [()] or not y[()]:
            return None
        terms = [(factors, coefficient / y[()]) for factors, coefficient in x.items()]
    else:
        sign = 1 if isinstance(op, common.Add) else -1
        terms = [*x.items(), *((factors, sign * coefficient) for factors, coefficient in y.items())]
    total: Polynomial = {}
    for factors, coefficient in terms:
        total[factors] = total.get(factors, 0.0) + coefficient
    return total if len(total) <= _MAX_TERMS else None
