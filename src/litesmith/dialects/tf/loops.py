"""Builds a loop over sequences."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith.dialects.common.control import common_shape
from litesmith.dialects.tf import lists
from litesmith.dialects.tf.builder import TfBuilder
from litesmith.dialects.tf.control import WhileRegion, Yield
from litesmith.ir import Block, Type, Value, dims
from litesmith.ir.dtypes import I32

Step = Callable[[TfBuilder, list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]]
"""A loop body: takes a builder, a row of each sequence and the states; returns output rows and the next states."""


def scan(
    b: TfBuilder, step: Step, sequences: Sequence[Value], states: Sequence[Value], *, reverse: bool = False
) -> tuple[list[Value], list[Value]]:
    """Runs `step` along the first axis of `sequences`. Returns its outputs, stacked, and the last states.

    With `reverse` it starts at the end; the output for row `t` is still at `t`. `step` may use values from outside.
    It is called again, with less exact types, if it changes a state's shape.
    """
    length = b.dim(sequences[0], 0)
    body, inside, outputs, carried = _body(b, step, sequences, states)
    time = body.arguments[0]
    any_shape, empty, filled = b.ints(-1), [], []
    for output in outputs:
        type = lists.list_type(output.type)
        empty.append(b.op(lists.TensorListReserve, any_shape, length, type=type))
        filled.append(inside.op(lists.TensorListSetItem, body.add_argument(type), time, output))
    inside.create(Yield, [inside.add(time, -1 if reverse else 1), *carried, *filled])

    condition = Block(argument.type for argument in body.arguments)
    inside, time = b.at(condition), condition.arguments[0]
    inside.create(Yield, [inside.greater_equal(time, 0) if reverse else inside.less(time, length)])

    start = b.sub(length, 1) if reverse else b.ints(0)
    _, *results = b.create(WhileRegion, [start, *states, *empty], regions=[condition, body]).results
    outside = {size for value in (*sequences, *states) for size in value.shape}
    stacks = []
    for output, result in zip(outputs, results[len(states) :], strict=True):
        row = (size if isinstance(size, int) or size in outside else dims.unknown() for size in output.shape)
        type = output.type.with_shape((sequences[0].shape[0], *row))
        stacks.append(b.op(lists.TensorListStack, result, b.ints(type.sizes[1:] if type.sizes else ()), type=type))
    return stacks, results[: len(states)]


def _body(
    b: TfBuilder, step: Step, sequences: Sequence[Value], states: Sequence[Value]
) -> tuple[Block, TfBuilder, Sequence[Value], Sequence[Value]]:
    types = [state.type for state in states]
    while True:
        body = Block([Type(I32, ()), *types])
        inside = b.at(body)
        time, *current = body.arguments
        outputs, carried = step(inside, [inside.gather(sequence, time) for sequence in sequences], current)
        wider = [_widened(*each) for each in zip(types, states, carried, strict=True)]
        if wider == types:
            return body, inside, outputs, carried
        types = wider
        for op in body:
            op.erase()


def _widened(assumed: Type, start: Value, returned: Value) -> Type:
    """Widens a state's type to fit what the body returned. A dynamic size stays dynamic, so the iteration ends."""
    common = common_shape([assumed.dims, returned.type.dims])
    if common is None:
        return assumed.with_shape(None)
    return assumed.with_shape(
        new if old == first else old for old, first, new in zip(assumed.shape, start.shape, common, strict=True)
    )
