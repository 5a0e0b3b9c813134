"""Induction-variable analysis: the counters of a loop, their ranges, and its trip count."""

from __future__ import annotations

import functools
from typing import NamedTuple

from litesmith.dialects import common
from litesmith.dialects.common.control import Loop
from litesmith.ir import Block, Dim, Value, dims
from litesmith.passes.matching import plain

# `counter <op> limit` holds while `direction * (limit - counter) + slack > 0`.
_COMPARISONS = {common.Less: (1, 0), common.LessEqual: (1, 1), common.Greater: (-1, 0), common.GreaterEqual: (-1, 1)}


class Counter(NamedTuple):
    """An induction variable, `first + iteration * step`. `first` is None if it depends on the data."""

    first: Dim | None
    step: int


def counter(loop: Loop, value: Value, region: Block | None = None) -> Counter | None:
    """`value` as an induction variable, if it is plus or minus such an argument of the region, plus an offset."""
    arguments = (region or loop.body).arguments
    base, sign, offset = _as_affine(value, loop)
    if base not in arguments or not base.dtype.is_integer or base.type.dims != ():
        return None
    index = arguments.index(base)
    previous, direction, step = _as_affine(loop.body.results[index], loop)
    if previous is not loop.body.arguments[index] or direction != 1 or not isinstance(step, int) or not step:
        return None
    start = _invariant(loop.operands[index], loop)
    return Counter(None if start is None else sign * start + offset, sign * step)


def trip_count(loop: Loop) -> Dim | None:
    """The number of iterations, if the condition only compares induction variables with known limits."""
    counts = []
    pending = [loop.condition.results[0]]
    while pending:
        test = pending.pop()
        if both := test.made_by(common.LogicalAnd):
            pending += both.operands
        elif (count := _trips_allowed_by(test, loop)) is not None:
            counts.append(count)
        else:
            return None
    return functools.reduce(dims.minimum, counts)


def range_of(loop: Loop, value: Value) -> tuple[Dim, Dim] | None:
    """The least and the greatest value that a counter has in the body."""
    position = counter(loop, value)
    if position is None or position.first is None or (trips := trip_count(loop)) is None:
        return None
    ends = (position.first, position.first + (trips - 1) * position.step)
    return ends if position.step > 0 else ends[::-1]


def runs_at_least_once(loop: Loop) -> bool:
    """Whether the body provably runs at least once."""
    count = trip_count(loop)
    return count is not None and dims.is_nonnegative(count - 1)


def _trips_allowed_by(test: Value, loop: Loop) -> Dim | None:
    if test.is_known and not test.array.any():
        return 0
    kind = next((kind for kind in _COMPARISONS if test.made_by(kind)), None)
    if test.producer is None or kind is None or test.type.dims != ():
        return None
    direction, slack = _COMPARISONS[kind]
    left, right = test.producer.operands
    for variable, limit, sign in ((left, right, direction), (right, left, -direction)):
        counted, end = counter(loop, variable, loop.condition), _invariant(limit, loop)
        if counted is not None and counted.first is not None and end is not None and counted.step * sign > 0:
            trips = dims.maximum(dims.ceil_div(sign * (end - counted.first) + slack, abs(counted.step)), 0)
            last, (least, most) = counted.first + trips * counted.step, variable.dtype.limits
            wraps = isinstance(last, int) and not least <= last <= most  # After an overflow the condition holds again.
            return None if wraps else trips
    return None


def _invariant(value: Value, loop: Loop) -> Dim | None:
    """The constant or symbolic value of a loop-invariant integer scalar, if it is known."""
    if value.type.dims != () or not value.dtype.is_integer:
        return None
    is_outside = value.producer is not None and value.producer.parent is not loop
    return value.elements[0] if value.is_known or (is_outside and value.content is not None) else None


def _as_affine(value: Value, loop: Loop) -> tuple[Value, int, Dim]:
    """`value` as `sign * base + offset`."""
    sign = 1
    offset: Dim = 0
    while (op := plain(value, common.Add) or plain(value, common.Sub)) and op.parent is loop:
        second_sign = sign if isinstance(op, common.Add) else -sign
        if (term := _invariant(op.y, loop)) is not None:
            value, offset = op.x, offset + second_sign * term
        elif (term := _invariant(op.x, loop)) is not None:
            value, sign, offset = op.y, second_sign, offset + sign * term
        else:
            break
    return value, sign, offset
