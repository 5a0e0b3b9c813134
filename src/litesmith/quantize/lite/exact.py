"""Finds the float arithmetic behind sizes, indices and thresholds, where one step of error changes the answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from litesmith.dialects import tfl
from litesmith.dialects.common.boxes import Suppression
from litesmith.ir import Module, Op, Value, dtypes
from litesmith.quantize.lite.graph import carried_values, is_real, real_results
from litesmith.targets.quantized import is_matmul_like

_ROUNDERS = (tfl.Floor, tfl.Ceil, tfl.Round, tfl.FloorDiv, tfl.FloorMod, tfl.Range)


def ops_on_parameters(module: Module) -> set[Op]:
    """The ops that depend on no layer with weights, and whose results are rounded or compared."""
    learned: set[Value] = set()
    decisive: list[Value] = []
    comparisons: set[Op] = set()
    for op in module.walk():
        if any(map(is_matmul_like, (op, *op.walk()))) or not learned.isdisjoint(op.operands):
            learned.update(real_results(op))
        for region in op.regions:
            learned.update(arg for arg, start in zip(region.arguments, op.operands, strict=False) if start in learned)
        if isinstance(op, _ROUNDERS):
            decisive += op.results
        elif op.is_elementwise and not real_results(op):
            decisive += op.operands
            if learned.isdisjoint(op.operands):
                comparisons.add(op)
    return comparisons | backward_slice(module, decisive, stops_at=learned.__contains__)


def ops_on_coordinates(module: Module) -> set[Op]:
    """The ops between the last layer and a non-maximum suppression, or a cast to an index."""
    coordinates = (value for op in module.walk() if _takes_coordinates(op) for value in op.operands)
    return backward_slice(
        module, coordinates, stops_at=lambda value: bool(value.producer and is_matmul_like(value.producer))
    )


def _takes_coordinates(op: Op) -> bool:
    if isinstance(op, tfl.Cast) and op.result.dtype in (dtypes.I32, dtypes.I64):
        return any(not user.is_terminator for user in op.result.users)
    return isinstance(op, Suppression)


def backward_slice(module: Module, values: Iterable[Value], stops_at: Callable[[Value], bool]) -> set[Op]:
    """The ops that compute these real values, through loops, branches and variables."""
    handed_in = {value: carried.uses for carried in carried_values(module) for value in carried.values}
    pending, seen, found = list(values), set[Value](), set[Op]()
    while pending:
        value = pending.pop()
        if value in seen or not is_real(value) or stops_at(value):
            continue
        seen.add(value)
        if value in handed_in:
            pending += [op.operands[index] for op, index in handed_in[value]]
        elif value.producer is not None:
            found.add(value.producer)
            pending += value.producer.operands
    return found
