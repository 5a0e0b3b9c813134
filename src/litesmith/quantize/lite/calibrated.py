"""A float module, with its statistics and the precisions planned for its ops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from litesmith.dialects.tfl.base import is_state
from litesmith.ir import Module, Op, Value
from litesmith.ir.cloning import clone
from litesmith.quantize.lite.graph import propagates_type, real_operands, real_results
from litesmith.quantize.parameters import Range
from litesmith.quantize.recipe import FLOAT, Precision
from litesmith.quantize.statistics import TensorStatistics


class CalibratedModule:
    """A float module and the tables that describe it. Repairs edit the module, and update the tables to match."""

    def __init__(self, module: Module, statistics: dict[Value, TensorStatistics], layers: dict[Op, str]) -> None:
        self.module = module
        self.statistics = statistics
        self.layers = layers  # The name that a recipe knows each op by.
        self.unmeasured: set[Value] = set()  # Values that the stored statistics lack.
        self.precisions: dict[Op, Precision] = {}
        self.equalized: set[Value] = set()  # Values whose statistics include their headroom.
        self.unscale_ops: set[Op] = set()  # Multiplications that undo equalization exactly.
        self.cells: set[Op] = set()  # The steps of unrolled recurrent layers, which get 16 bits.
        self.fused_layers: dict[str, list[str]] = {}  # For the name of a fused op, the layers that it stands for.
        self.chosen_ranges: dict[Value, Range] = {}  # Ranges that a repair has set, which override statistics.

    def copy(self) -> CalibratedModule:
        values: dict[Value, Value] = {}
        module = clone(self.module, values)
        ops = dict(zip(self.module.walk(), module.walk(), strict=True))
        statistics = {values[value]: found for value, found in self.statistics.items()}
        copy = CalibratedModule(module, statistics, {ops[op]: name for op, name in self.layers.items()})
        copy.unmeasured = {values[value] for value in self.unmeasured}
        return copy

    def precision(self, op: Op) -> Precision:
        return self.precisions.get(op, FLOAT)

    def bits(self, op: Op | None) -> int | None:
        return None if op is None else self.precision(op).bits

    def inherit_layer(self, ops: Iterable[Op], like: Op) -> None:
        """Gives new ops the layer name and the precision of the op `like`."""
        for op in ops:
            self.layers[op], self.precisions[op] = self.layers[like], self.precision(like)

    def measured(self, value: Value) -> TensorStatistics | None:
        """The statistics of a value, or else of the one whose type it shares. That one's channels may differ."""
        while value not in self.statistics and value.producer is not None and propagates_type(value.producer):
            value = real_operands(value.producer)[0][1]
        return self.statistics.get(value)

    def range(self, value: Value) -> Range | None:
        found = self.measured(value)
        return found and found.range


def name_layers(module: Module) -> dict[Op, str]:
    """A name for each op that touches real numbers: its node's, with `#1`, `#2` where a node became several ops."""
    names = {
        op: op.location.name or (op.results and op.result.name) or op.source_name
        for op in module.walk()
        if not op.is_terminator and op.operands and (real_operands(op) or real_results(op))
        if not any(map(is_state, op.results))  # It gets its type from the op whose state it clears.
    }
    totals, seen = Counter(names.values()), Counter[str]()
    for op, name in names.items():
        if totals[name] > 1:
            seen[name] += 1
            names[op] = f"{name}#{seen[name]}"
    return names
