"""Exact integer forms of ops that have no kernel for any type wide enough."""

from __future__ import annotations

import functools

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, dtypes
from litesmith.ir.rewrite import Pattern
from litesmith.passes.expression import Expr, Formulas, stack
from litesmith.passes.legalize.form import Form, Forms
from litesmith.passes.legalize.forms.element_types import lacks_type
from litesmith.passes.matching import is_plain, keeps_shape
from litesmith.targets import Target, operands

_RULES = Formulas()

_NEARLY_2_TO_63 = 9e18
_DIVISION_STEPS = 4
_MOST_EXPONENT_BITS = 6


@_RULES.formula(tfl.Sign)
def sign(x: Expr) -> Expr:
    return x.clip(-1, 1)


@_RULES.formula(tfl.Round, tfl.Floor, tfl.Ceil)
def already_whole(x: Expr) -> Expr:
    return x


def _is_rounded_up(x: Expr, y: Expr) -> Expr:
    """1 where truncating the quotient rounds it up, and else 0."""
    return ((x % y).differs(0) & (x < 0).differs(y < 0)).cast(x.dtype)


@_RULES.formula(tfl.FloorDiv)
def floor_divide(x: Expr, y: Expr) -> Expr:
    return x / y - _is_rounded_up(x, y)


@_RULES.rule(tfl.Div)
def divide(op: Op, x: Expr, y: Expr) -> Expr | None:
    """Divides int64 by refining float32 estimates. Each gains 22 bits of the quotient, and the last is exact."""
    if x.dtype is dtypes.U32 and is_plain(op):
        divisor = y.value.uniform
        if divisor and divisor.bit_count() == 1 and keeps_shape(op, x.value):
            return x.op(tfl.RightShift, x.constant(divisor.bit_length() - 1))
        return (x.cast(dtypes.I64) / y.cast(dtypes.I64)).cast(x.dtype)
    if x.dtype is not dtypes.I64 or not is_plain(op):
        return None
    rest, estimate, parts = x - (x % y - y * _is_rounded_up(x, y)), y.cast(dtypes.F32), []
    for _ in range(_DIVISION_STEPS):
        parts.append((rest.cast(dtypes.F32) / estimate).round().clip(-_NEARLY_2_TO_63, _NEARLY_2_TO_63).cast(x.dtype))
        rest = rest - parts[-1] * y
    return functools.reduce(Expr.__add__, parts)


@_RULES.formula(tfl.Pow)
def power(x: Expr, y: Expr) -> Expr:
    """Raises by squaring. An exponent past 63 overflows unless the base is -1, 0 or 1, so its parity will do."""
    exponent = (y < 1 << _MOST_EXPONENT_BITS).choose(y, y % 2 + 62).cast(dtypes.I32)
    result = (exponent % 2).equals(1).choose(x, 1)
    for bit in range(1, _MOST_EXPONENT_BITS):
        x = x * x
        result = result * (exponent // (1 << bit) % 2).equals(1).choose(x, 1)
    return result


@_RULES.rule(tfl.ArgMax, tfl.ArgMin)
def position_of_extreme(op: common.ArgExtreme, x: Expr, axis: Expr) -> Expr:
    along = op.axis.scalar_int
    extreme = x.max(along, keep_dims=True) if isinstance(op, common.ArgMax) else x.min(along, keep_dims=True)
    return x.equals(extreme).cast(dtypes.F32).argmax(along).cast(op.result.dtype)


@_RULES.rule(tfl.Unpack)
def unpack(op: common.Unpack, x: Expr) -> list[Expr]:
    return [x.along(op.axis, index) for index in range(len(op.results))]


@_RULES.formula(tfl.ZerosLike)
def zeros(x: Expr) -> Expr:
    return x.full(0)


@_RULES.rule(tfl.BatchMatMul)
def matrix_product(op: common.BatchMatMul, x: Expr, y: Expr) -> Expr:
    wide = dtypes.I64 if x.dtype.bits > 32 else dtypes.I32
    x, y = x.move_axis(-1, -2) if op.adj_x else x, y if op.adj_y else y.move_axis(-1, -2)
    return (x.cast(wide).expand(-2) * y.cast(wide).expand(-3)).sum(-1).cast(op.result.dtype)


@_RULES.formula(tfl.UnsortedSegmentSum)
def segment_sum(data: Expr, ids: Expr, count: Expr) -> Expr:
    """Sums by SCATTER_ND. Rows with a negative id go to an extra first row, which is then dropped."""
    shape = stack([count.reshape() + 1, *data.dims(ids.rank)])
    return (
        (ids.at_least(-1) + 1)
        .reshape(-1, 1)
        .op(tfl.ScatterNd, data.reshape(ids.size(), *data.dims(ids.rank)), shape)[1:]
    )


def _for_integers(pattern: Pattern) -> Form:
    def build(target: Target, op: Op, b: TflBuilder) -> Outcome:
        data = operands.data_type(op)
        if data is None or not data.dtype.is_integer or not lacks_type(target, op):
            return None
        # Where a target lacks them, narrowing to int32 would spoil the 64-bit steps.
        has_steps = data.dtype.bits <= 32 or all(
            target.takes(name, dtypes.I64) for name in ("tfl.add", "tfl.floor_mod")
        )
        return pattern.rule(op, b) if has_steps else None

    return Form(pattern.name, pattern.roots, build)


FORMS = Forms(map(_for_integers, _RULES.patterns))
