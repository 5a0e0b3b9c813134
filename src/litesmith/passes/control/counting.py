"""What can be told of a loop's counters, and of how often it turns."""

from __future__ import annotations

from typing import NamedTuple

from litesmith.ir import Block, Dim, Unknown, Value, dims
from litesmith.ops import common
from litesmith.ops.common.control import Loop
from litesmith.passes.matching import plain

# `counter <op> limit` holds while `direction * (limit - counter) + slack > 0`.
_COMPARISONS = {common.Less: (1, 0), common.LessEqual: (1, 1), common.Greater: (-1, 0), common.GreaterEqual: (-1, 1)}


class Counter(NamedTuple):
    """An integer that is `start + offset + turn * step`."""

    start: Value
    offset: int
    step: int

    @property
    def first(self) -> Dim:
        return self.start.elements[0] + self.offset


def counter(loop: Loop, value: Value, region: Block | None = None) -> Counter | None:
    """`value` as a counter, if it is one of the region's arguments that counts, give or take a constant."""
    arguments = (region or loop.body).arguments
    base, offset = _split_offset(value)
    if base not in arguments or not base.dtype.is_integer or base.type.dims != ():
        return None
    index = arguments.index(base)
    previous, step = _split_offset(loop.body.results[index])
    return Counter(loop.operands[index], offset, step) if step and previous is loop.body.arguments[index] else None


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
    least = counts[0]
    for count in counts[1:]:
        least = dims.minimum(least, count)
    return least


def range_of(loop: Loop, value: Value) -> tuple[Dim, Dim] | None:
    """The least and the greatest value that a counter has in the body."""
    position = counter(loop, value)
    if position is None or (turns := trip_count(loop)) is None:
        return None
    if not position.start.is_known and position.start.content is None:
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
        counted = counter(loop, variable, loop.condition)
        is_fixed = limit.is_known or (limit.producer is not None and limit.producer.block is not loop.condition)
        if counted is not None and is_fixed and counted.step * sign > 0:
            try:
                distance = sign * (limit.elements[0] - counted.first) + slack
            except Unknown:
                return None
            return dims.maximum(dims.ceil_div(distance, abs(counted.step)), 0)
    return None


def _split_offset(value: Value) -> tuple[Value, int]:
    """`value` as another value plus a constant."""
    offset = 0
    while value.dtype.is_integer and (op := plain(value, common.Add) or plain(value, common.Sub)):
        (left, right), sign = op.operands, 1 if isinstance(op, common.Add) else -1
        if right.is_known and right.type.dims == ():
            value, offset = left, offset + sign * right.scalar_int
        elif left.is_known and left.type.dims == () and sign == 1:
            value, offset = right, offset + left.scalar_int
        else:
            break
    return value, offset
