"""Shrinks attention masks. Where -10000 shares a tensor with the scores, all scores round to the same integer."""

from __future__ import annotations

from litesmith.dialects import tfl
from litesmith.ir import Op, Value
from litesmith.quantize.lite.calibrated import CalibratedModule
from litesmith.quantize.lite.graph import propagates_type, real_operands
from litesmith.quantize.parameters import Range, peaks
from litesmith.targets.quantized import DATA_MOVEMENT

_MARGIN = 6.0
"""A masked score ends this far below the lowest real one, where softmax gives it nothing."""

_HUGE_RATIO = 8
_JOINS = (tfl.Add, tfl.Sub, tfl.Select, tfl.SelectV2)


def shrink_masks(model: CalibratedModule) -> bool:
    """Clips the huge constants that masks are made of, to just below the scores. Returns whether it changed any."""
    joins: dict[Op, tuple[Value, Range]] = {}
    for op in model.module.walk():
        if isinstance(op, tfl.Softmax) and op.beta > 0:
            x = op.x
            while x.producer and x.has_one_use and x.producer.name in DATA_MOVEMENT and propagates_type(x.producer):
                x = real_operands(x.producer)[0][1]
            if isinstance(x.producer, _JOINS) and x.has_one_use and (found := _mask_and_scores(model, x.producer)):
                joins[x.producer] = found[0], Range(found[1].low - _MARGIN / op.beta, found[1].high)
    if not joins:
        return False
    depth = max(scores.high - scores.low for _, scores in joins.values())
    reach = max(depth, *(scores.peak for _, scores in joins.values()))
    cones = {join: _huge_sources(model, mask, reach) for join, (mask, _) in joins.items()}
    inside = {value.producer for cone in cones.values() for value in cone or ()} | set(joins)
    changed = False
    for join, cone in cones.items():
        if cone and all(value.constant is not None or inside.issuperset(value.users) for value in cone):
            for value in cone:
                _clip(model, value, inside, Range(-reach, reach))
            model.statistics[join.result] = model.statistics[join.result].clipped(joins[join][1])
            changed = True
    return changed


def _peak(model: CalibratedModule, value: Value) -> float:
    if value.constant is not None:
        return float(peaks(value.array, None)[0])
    range = model.range(value)
    return range.peak if range else 0.0


def _mask_and_scores(model: CalibratedModule, join: Op) -> tuple[Value, Range] | None:
    operands = [value for _, value in real_operands(join)]
    if join.result not in model.statistics or len(operands) != 2:
        return None
    for scores, mask in (operands, operands[::-1]):
        range = model.range(scores)
        cone = range and _huge_sources(model, mask, _HUGE_RATIO * (range.peak + _MARGIN))
        if range and cone and not (isinstance(join, tfl.Sub) and mask is join.x):
            return mask, range
    return None


def _huge_sources(model: CalibratedModule, mask: Value, limit: float) -> list[Value] | None:
    """The mask and the huge values that it is computed from; None unless they all come from constants."""
    found: dict[Value, None] = {}
    pending = [mask]
    while pending:
        value = pending.pop()
        op = value.producer
        if value in found:
            continue
        found[value] = None
        if value.constant is not None:
            if _peak(model, value) <= limit:
                return None
            continue
        if op is None or not (op.name in DATA_MOVEMENT or isinstance(op, (tfl.Add, tfl.Sub, tfl.Mul))):
            return None
        huge = [operand for _, operand in real_operands(op) if _is_huge(model, operand, limit)]
        if not huge:
            return None
        pending += huge
    return list(found)


def _is_huge(model: CalibratedModule, value: Value, limit: float) -> bool:
    """Whether the value or its constant factor exceeds `limit`. A mask may have been all zeros in calibration."""
    op = value.producer
    while op is not None and propagates_type(op):
        op = real_operands(op)[0][1].producer
    factors = [operand for operand in op.operands if operand.constant is not None] if isinstance(op, tfl.Mul) else []
    return any(_peak(model, each) > limit for each in (value, *factors))


def _clip(model: CalibratedModule, value: Value, inside: set[Op | None], range: Range) -> None:
    if value.constant is None:
        if value in model.statistics:
            model.statistics[value] = model.statistics[value].clipped(range)
            model.chosen_ranges[value] = range
        return
    for user in [user for user in value.users if user in inside]:
        clipped = tfl.TflBuilder.before(user).constant(value.array.clip(*range))
        user.set_operands(clipped if operand is value else operand for operand in user.operands)
