"""Recognises the variables in which a tfl loop collects a row on each iteration."""

from __future__ import annotations

from typing import NamedTuple

from litesmith.dialects import common
from litesmith.dialects.common.control import Loop
from litesmith.dialects.common.scattering import DynamicUpdateSlice
from litesmith.ir import Value


class Output(NamedTuple):
    """The loop's variable `variable` starts as zeros, and an iteration only does `write` to it, at `position`."""

    variable: int
    write: DynamicUpdateSlice
    position: Value

    @property
    def row(self) -> Value:
        return self.write.operands[1]


def is_zeros(value: Value) -> bool:
    spread = value.made_by(common.Fill) or value.made_by(common.BroadcastTo)
    return bool((spread.data_operands[0] if spread else value).uniform == 0)


def outputs_of(loop: Loop) -> list[Output]:
    outputs = []
    for index, (start, inner, returned) in enumerate(
        zip(loop.operands, loop.body.arguments, loop.body.results, strict=True)
    ):
        write = returned.made_by(DynamicUpdateSlice)
        if write is None or write.operands[0] is not inner or not is_zeros(start):
            continue
        if not (inner.has_one_use and returned.has_one_use) or loop.condition.arguments[index].users:
            continue
        starts = write.operands[2].made_by(common.Pack)
        is_whole_row = inner.type.dims and write.operands[1].type.dims == (1, *inner.shape[1:])
        if starts and is_whole_row and inner.type.dims == start.type.dims:
            outputs.append(Output(index, write, starts.values[0]))
    return outputs
