"""Finds the steps of unrolled recurrent layers, whose rounding errors add up from step to step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from litesmith.dialects import common, tfl
from litesmith.ir import Dense, Module, Op


def unrolled_cells(module: Module) -> set[Op]:
    """The dense layers that feed themselves, the gates' arithmetic around those, and the dense layers at either end."""
    layers: dict[Dense, list[Op]] = defaultdict(list)
    for op in module.walk():
        if isinstance(op, tfl.FullyConnected) and op.filter.constant is not None:
            layers[op.filter.constant].append(op)
    cells: set[Op] = set()
    for steps in layers.values():
        if len(steps) > 1 and not _reached(steps[:1], _readers).isdisjoint(steps[1:]):
            reached = _reached(steps, lambda op: (*_readers(op), *_writers(op)))
            cells.update(op for op in reached if _is_gate_arithmetic(op) or isinstance(op, tfl.FullyConnected))
    return cells


def _is_gate_arithmetic(op: Op) -> bool:
    is_cut = isinstance(op, (common.Splitting, common.Unpack, common.Slice, common.StridedSlice, common.Reshaping))
    return op.is_elementwise or is_cut or (isinstance(op, tfl.Concat) and len(op.operands) == 2)


def _readers(op: Op) -> list[Op]:
    return [user for result in op.results for user in result.users]


def _writers(op: Op) -> list[Op]:
    return [value.producer for value in op.operands if value.producer is not None and value.constant is None]


def _reached(starts: list[Op], neighbours: Callable[[Op], Iterable[Op]]) -> set[Op]:
    """The ops that a walk from `starts` meets. It goes on only through the gates' arithmetic."""
    found, pending = set(starts), list(starts)
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += filter(_is_gate_arithmetic, new)
    return found
