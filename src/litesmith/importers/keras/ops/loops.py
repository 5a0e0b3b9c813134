"""A loop over tensors, for the ops whose algorithm takes many steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith.dialects.tf import TfBuilder, loops
from litesmith.importers.keras.tensor import Tensor, builder, building
from litesmith.ir import Value


def iterate(step: Callable[..., Sequence[Tensor]], rows: Sequence[Tensor], states: Sequence[Tensor]) -> list[Tensor]:
    """Runs `states = step(*row, *states)` along the first axis of `rows`, and returns the last states."""

    def body(inside: TfBuilder, row: list[Value], current: list[Value]) -> tuple[list[Value], list[Value]]:
        with building(inside):
            return [], [state.value for state in step(*map(Tensor, row), *map(Tensor, current))]

    _, last = loops.scan(builder(), body, [each.value for each in rows], [each.value for each in states])
    return list(map(Tensor, last))
