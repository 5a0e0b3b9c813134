"""Recognises activations and boolean identities that the model computes with selects, comparisons and exp."""

from __future__ import annotations

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Patterns, Skip, Value, dtypes
from litesmith.passes.matching import (
    BROADCASTS_OPERAND,
    QUANTIZED,
    is_plain,
    is_quantized,
    keeps_shape,
    plain,
    varies_only_on,
    why_not_replace,
    with_constant,
)
from litesmith.passes.optimize.normalizations import OTHER_AXES, of_each_row

SELECTS = Patterns(TflBuilder)

_SELECTS = (tfl.Select, tfl.SelectV2)
_COMPARISONS = (tfl.Equal, tfl.NotEqual, tfl.Less, tfl.LessEqual, tfl.Greater, tfl.GreaterEqual)
_OTHER_SLOPE = Skip("the slope is neither one small number nor one for each channel")


@SELECTS.on(*_SELECTS)
def swap_negated_select(op: Op, b: TflBuilder) -> Outcome:
    """select(not c, x, y) -> select(c, y, x)"""
    condition, x, y = op.operands
    negation = condition.made_by(tfl.LogicalNot)
    return None if negation is None else QUANTIZED if is_quantized(op) else b.rebuild(op, [negation.x, y, x])


@SELECTS.on(*_SELECTS)
def drop_select_of_truth_values(op: Op, b: TflBuilder) -> Outcome:
    """select(c, true, false) -> c, and select(c, false, true) -> not c"""
    condition, x, y = op.operands
    if x.dtype is not dtypes.BOOL or {x.uniform, y.uniform} != {True, False}:
        return None
    return why_not_replace(op, condition) or (condition if x.uniform else b.logical_not(condition))


@SELECTS.on(*_COMPARISONS)
def compare_truth_values(op: common.Binary, b: TflBuilder) -> Outcome:
    """cast(c) > 0 -> c, and cast(c) == 0 -> not c, for a boolean c"""
    for number, bound in op.either_order():
        cast = plain(number, tfl.Cast)
        if cast is None or cast.x.dtype is not dtypes.BOOL or bound.uniform is None:
            continue
        pairs = ((truth, bound.uniform) if number is op.x else (bound.uniform, truth) for truth in (0, 1))
        if_false, if_true = (bool(type(op).function(*pair)) for pair in pairs)
        if if_false == if_true or not keeps_shape(op, number):
            return Skip("the result is the same for 0 and 1, or is broadcast")
        return cast.x if if_true else b.logical_not(cast.x)
    return None


def _by_sign(op: Op | None) -> tuple[Value, Value, Value] | None:
    """(x, p, n), if `op` selects p where the float x is positive and n where it is negative."""
    if not isinstance(op, _SELECTS) or is_quantized(op):
        return None
    condition, first, second = op.operands
    test = condition.producer
    if not isinstance(test, (tfl.Greater, tfl.GreaterEqual, tfl.Less, tfl.LessEqual)) or test.y.uniform != 0:
        return None
    if not test.x.dtype.is_float or test.x.shape != op.result.shape:
        return None
    return (test.x, first, second) if isinstance(test, (tfl.Greater, tfl.GreaterEqual)) else (test.x, second, first)


@SELECTS.on(*_SELECTS)
def recognise_selected_leaky_relu(op: Op, b: TflBuilder) -> Outcome:
    """select(x > 0, x, a * x) -> leaky_relu(x, a), or prelu(x, a) if there is an `a` for each channel"""
    if (sides := _by_sign(op)) is None or sides[1] is not sides[0]:
        return None
    x = sides[0]
    for source, slope in with_constant(mul) if (mul := plain(sides[2], tfl.Mul)) else ():
        if source is x and isinstance(slope.uniform, float) and abs(slope.uniform) < 1:
            return b.leaky_relu(x, slope.uniform)
        if source is x and x.dtype is dtypes.F32 and 0 < x.rank <= 4 and slope.type.size == x.shape[-1]:
            return b.op(tfl.Prelu, x, b.reshape(slope, [-1])) if varies_only_on(slope, -1, x.rank) else _OTHER_SLOPE
    return _OTHER_SLOPE


@SELECTS.on(*_SELECTS)
def recognise_elu(op: Op, b: TflBuilder) -> Outcome:
    """select(x > 0, x, exp(x) - 1) -> elu(x). The exponential's operand may be 0 where x is positive."""
    if (sides := _by_sign(op)) is None or sides[1] is not sides[0]:
        return None
    x, _, negative = sides
    less_one = plain(negative, tfl.Sub)
    exp = plain(less_one.x, tfl.Exp) if less_one and less_one.y.uniform == 1 else None
    if exp is None:
        return None
    guard = _by_sign(exp.x.producer)
    is_guarded = guard is not None and guard[0] is x and guard[1].uniform == 0 and guard[2] is x
    return b.elu(x) if exp.x is x or is_guarded else Skip("the exponential is of another tensor")


@SELECTS.on(tfl.Div)
def recognise_sigmoid(op: common.Binary, b: TflBuilder) -> Outcome:
    """1 / (1 + exp(-x)) -> logistic(x)"""
    add = plain(op.y, tfl.Add) if is_plain(op) and op.x.uniform == 1 else None
    for power, one in with_constant(add) if add else ():
        exp = plain(power, tfl.Exp)
        negation = plain(exp.x, tfl.Neg) if exp and one.uniform == 1 else None
        if negation:
            return b.sigmoid(negation.x) if negation.x.shape == op.result.shape else BROADCASTS_OPERAND
    return None


@SELECTS.on(tfl.Sub)
def recognise_spelled_out_log_softmax(op: common.Binary, b: TflBuilder) -> Outcome:
    """x - log(sum(exp(x))) -> log_softmax(x)"""
    log = plain(op.y, tfl.Log) if is_plain(op) else None
    powers = of_each_row(log.x, tfl.Sum) if log else None
    exp = plain(powers, tfl.Exp) if powers else None
    return b.log_softmax(op.x) if exp and exp.x is op.x else None if log is None else OTHER_AXES
