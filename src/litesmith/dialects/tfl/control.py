"""Branches, loops, variables and hash tables."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from litesmith.dialects.common import state
from litesmith.dialects.common.control import Conditional, Loop
from litesmith.ir import Array, Attr, Declared, Effect, Machine, Shape, Terminator


class Yield(Terminator, name="tfl.yield"):
    pass


class If(Conditional, name="tfl.if"):
    pass


class While(Loop, name="tfl.while"):
    pass


class ControlNode(Declared, name="tfl.control_node"):
    """Runs its ops after those whose tokens it takes. Its last result is its own token."""

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        return [*machine.run(self.regions[0], ()), None]


class CustomTf(Declared, name="tfl.custom_tf"):
    """Wraps a tf op, which upstream's passes then leave alone. Its region computes on real numbers."""

    own_effect = Effect.READS

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        pairs = zip(self.operands, operands, strict=True)
        results = machine.run(self.regions[0], [v.type.quant.dequantize(x) if v.type.quant else x for v, x in pairs])
        return [v.type.quant.quantize(x) if v.type.quant else x for v, x in zip(self.results, results, strict=True)]


class CallOnce(Declared, name="tfl.call_once"):
    """Runs a function, unless some signature has run it already."""

    session_init_function = Attr[str]()
    own_effect = Effect.WRITES

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        key = (self.name, self.session_init_function)
        if key not in machine.state:
            machine.state[key] = machine.call(self.session_init_function, ())
        return []


class VarHandle(state.VariableHandle, name="tfl.var_handle"):
    pass


class ReadVariable(state.ReadVariable, name="tfl.read_variable"):
    pass


class AssignVariable(state.AssignVariable, name="tfl.assign_variable"):
    pass


class Hashtable(state.TableHandle, name="tfl.hashtable"):
    table_id = Attr[int](spelling="i32")

    @property
    def key(self) -> Hashable:
        return self.table_id

    def infer_shape(self) -> Shape | None:
        return None if self.results else (1,)

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        return super().execute(machine, operands).reshape(self.result.type.sizes or ())


class HashtableImport(state.TableImport, name="tfl.hashtable_import"):
    """Fills a table. Only the first import into a table has an effect."""

    def evaluate(self, table: Array, keys: Array, values: Array) -> list[Array]:
        return [] if table.item() else super().evaluate(table, keys, values)


class HashtableFind(state.TableFind, name="tfl.hashtable_find"):
    pass


class HashtableSize(state.TableSize, name="tfl.hashtable_size"):
    def infer_shape(self) -> Shape | None:
        return None if self.results else (1,)

    def evaluate(self, table: Array) -> Array:
        return np.full(self.result.type.sizes or (), len(table.item()))
