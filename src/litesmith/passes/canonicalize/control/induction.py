"""What can be told of a loop's counters, and of how often it turns."""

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
    """An integer that is `first + turn * step`. `first` is None if it depends on the data."""

    first: Dim | None
    step: int


def counter(loop: Loop, value: Value, region: Block | None = None) -> Counter | None:
    """`value` as a counter, if it is one of the region's arguments that counts, give or take a sign and an offset."""
    arguments = (region or loop.body).arguments
    base, sign, offset = _as_line(value, loop)
    if base not in arguments or not base.dtype.is_integer or base.type.dims != ():
        return None
    index = arguments.index(base)
    previous, direction, step = _as_line(loop.body.results[index], loop)
    if previous is not loop.body.arguments[index] or direction != 1 or not isinstance(step, int) or not step:
        return None
    start = _fixed(loop.operands[index], loop)
    return Counter(None if start is None else sign * start + offset, sign * step)


def trip_count(loop: Loop) -> Dim | None:
    """How often the body runs, where the condition only compares counters with known limits."""
    counts = []
    pending = [loop.condition.results[0]]
    while pending:
        test = pending.pop()
        if both := test.made_by(common.LogicalAnd):
            pending += both.operands
        elif (count := _turns_allowed_by(test, loop)) is not None:
            counts.append(count)
        else:
            return None
    return functools.reduce(dims.minimum, counts)


def range_of(loop: Loop, value: Value) -> tuple[Dim, Dim] | None:
    """The least and the greatest value that a counter has in the body."""
    position = counter(loop, value)
    if position is None or position.first is None or (turns := trip_count(loop)) is None:
        return None
    ends = (position.first, position.first + (turns - 1) * position.step)
    return ends if position.step > 0 else ends[::-1]


def surely_turns(loop: Loop) -> bool:
    count = trip_count(loop)
    return count is not None and dims.is_nonnegative(count - 1)


def _turns_allowed_by(test: Value, loop: Loop) -> Dim | None:
    if test.is_known and not test.array.any():
        return 0
    kind = next((kind for kind in _COMPARISONS if test.made_by(kind)), None)
    if test.producer is None or kind is None or test.type.dims != ():
        return None
    direction, slack = _COMPARISONS[kind]
    left, right = test.producer.operands
    for variable, limit, sign in ((left, right, direction), (right, left, -direction)):
        counted, end = counter(loop, variable, loop.condition), _fixed(limit, loop)
        if counted is not None and counted.first is not None and end is not None and counted.step * sign > 0:
            turns = dims.maximum(dims.ceil_div(sign * (end - counted.first) + slack, abs(counted.step)), 0)
            last, (least, most) = counted.first + turns * counted.step, variable.dtype.limits
            wraps = isinstance(last, int) and not least <= last <= most  # Then it passes the test again.
            return None if wraps else turns
    return None


def _fixed(value: Value, loop: Loop) -> Dim | None:
    """What is known of an integer scalar that is the same on every turn."""
    if value.type.dims != () or not value.dtype.is_integer:
        return None
    is_outside = value.producer is not None and value.producer.parent is not loop
    return value.elements[0] if value.is_known or (is_outside and value.content is not None) else None


def _as_line(value: Value, loop: Loop) -> tuple[Value, int, Dim]:
    """`value` as `sign * base + offset`."""
    sign = 1
    offset: Dim = 0
    while (op := plain(value, common.Add) or plain(value, common.Sub)) and op.parent is loop:
        second_sign = sign if isinstance(op, common.Add) else -sign
        if (term := _fixed(op.y, loop)) is not None:
            value, offset = op.x, offset + second_sign * term
        elif (term := _fixed(op.x, loop)) is not None:
            value, sign, offset = op.y, second_sign, offset + sign * term
        else:
            break
    return value, sign, offset
