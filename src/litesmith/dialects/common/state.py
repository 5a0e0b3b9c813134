"""Variables and hash tables, which the tf and tfl dialects share.

At run time a handle is a scalar array that holds a Python object: a `Cell`, a `Table`, or a list's contents.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from litesmith.ir import Array, Attr, Declared, Dense, DType, Effect, Machine, Op, Operand, Shape, Type, Unknown, Value
from litesmith.ir.dtypes import I64, RESOURCE

_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The shared name with which TensorFlow asks for state that is not shared."""


def handle_to(target: object) -> Array:
    handle = np.empty((), object)
    handle[()] = target
    return handle


def held_type(handle: Value) -> Type:
    """The type of what a variable or a list holds."""
    if not handle.dtype.subtypes:
        raise Unknown("the type behind a handle is not known")
    return handle.dtype.subtypes[0]


class Cell:
    """A variable at run time. Its initial value is reread on each use, so that weights are not kept in memory."""

    __slots__ = ("name", "value")

    def __init__(self, name: str, value: Dense | Array | None) -> None:
        self.name = name
        self.value = value

    def read(self) -> Array:
        if self.value is None:
            raise ValueError(f"the variable '{self.name}' is read before it has a value")
        return self.value.array() if isinstance(self.value, Dense) else self.value


class Handle(Declared):
    """A handle to a variable or a table. Handles with the same `key` alias, even across functions."""

    container = Attr("")
    shared_name = Attr("")
    is_foldable = False

    @property
    def key(self) -> Hashable:
        name = "" if self.shared_name == _ANONYMOUS else self.shared_name
        return self.container, name or self.location.name or self

    def infer_dtype(self) -> DType:
        return self.result.dtype if self.results else RESOURCE

    def infer_shape(self) -> Shape | None:
        return None if self.results else ()

    def new_state(self) -> object:
        raise NotImplementedError

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        key = (self.name, self.key)
        if key not in machine.state:
            machine.state[key] = self.new_state()
        return handle_to(machine.state[key])


class VariableHandle(Handle):
    initial_value = Attr[Dense | None](None)

    def infer_dtype(self) -> DType:
        if self.results or self.initial_value is None:
            return super().infer_dtype()
        return RESOURCE.holding(self.initial_value.type)

    def new_state(self) -> Cell:
        return Cell(self.shared_name or self.location.name, self.initial_value)


class ReadVariable(Op):
    resource = Operand(0)
    own_effect = Effect.READS

    def infer_dtype(self) -> DType:
        return held_type(self.resource).dtype

    def infer_shape(self) -> Shape | None:
        return held_type(self.resource).with_fresh_symbols().dims

    def evaluate(self, resource: Array) -> Array:
        cell: Cell = resource.item()
        return cell.read()


class Write(Declared):
    """Changes the state behind `resource`, and has no result."""

    resource = Operand(0)
    own_effect = Effect.WRITES


class AssignVariable(Write):
    value = Operand(1)

    def evaluate(self, resource: Array, value: Array) -> list[Array]:
        resource.item().value = np.array(value)
        return []


Table = dict[Any, Any]


class TableHandle(Handle):
    key_dtype = Attr[DType]()
    value_dtype = Attr[DType]()

    def new_state(self) -> Table:
        return {}


class TableImport(Write):
    """Replaces the table's entries."""

    keys = Operand(1)
    values = Operand(2)

    def evaluate(self, table: Array, keys: Array, values: Array) -> list[Array]:
        entries: Table = table.item()
        entries.clear()
        entries.update(zip(keys.ravel().tolist(), values.ravel().tolist(), strict=True))
        return []


class TableFind(Op):
    resource = Operand(0)
    keys = Operand(1)
    default = Operand(2)
    own_effect = Effect.READS

    def infer_dtype(self) -> DType:
        return self.default.dtype

    def infer_shape(self) -> Shape | None:
        return self.keys.shape if self.default.type.size == 1 else None

    def evaluate(self, table: Array, keys: Array, default: Array) -> Array:
        entries, missing = table.item(), default.item()
        return np.array([entries.get(key, missing) for key in keys.ravel().tolist()], default.dtype).reshape(keys.shape)


class TableSize(Op):
    resource = Operand(0)
    own_effect = Effect.READS
    result_dtype = I64
