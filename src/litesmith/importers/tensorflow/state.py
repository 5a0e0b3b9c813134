"""Finishes a module's variables and tables, once all its functions are imported."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from litesmith.dialects.common.state import AssignVariable, Handle, ReadVariable, TableHandle, VariableHandle
from litesmith.dialects.tf import TfBuilder
from litesmith.errors import ConversionError, Problem
from litesmith.formats.limits import path_inside
from litesmith.ir import Dense, DType, Effect, Function, Module, Op, Value, erase_dead_ops, op_class
from litesmith.ir.attributes import string_bytes

_WHOLE_LINE, _LINE_NUMBER = -2, -1


def require_values(module: Module, hint: str) -> None:
    """Refuses variables that have no stored value, and that nothing assigns."""
    handles = [op for op in module.walk() if isinstance(op, VariableHandle) and op.initial_value is None]
    assigned = {op.key for op in handles if any(isinstance(user, AssignVariable) for user in op.result.users)}
    empty = list({op.key: op for op in handles if op.key not in assigned}.values())
    if empty:
        others = f", and nor have {len(empty) - 1} others" if len(empty) > 1 else ""
        raise ConversionError([Problem(f"this variable has no stored value{others}", empty[0].location, hint)])


def trim_initializer(initializer: Function, entries: Sequence[Function]) -> None:
    """Erases the writes to state that no signature uses."""
    used = {op.key for function in entries for op in function.walk() if isinstance(op, Handle)}
    for op in reversed(initializer.body.ops()):
        touched = _state_of(op)
        if op.is_dead or (
            op.effect is Effect.WRITES and used.isdisjoint(touched) and not any(r.users for r in op.results)
        ):
            op.erase()
        else:
            used.update(touched)


def read_vocabularies(initializer: Function, assets: Path) -> None:
    """Fills tables from constants, where the model fills them from text files."""
    for op in initializer.body:
        if op.name != "tf.InitializeTableFromTextFileV2" or len(op.operands) != 2:
            continue
        table, name = op.operands[0].made_by(TableHandle), _file_name(op.operands[1])
        if table is None or name is None:
            continue
        # Only the model's own assets are read, whichever path the graph was built with.
        path = path_inside(assets, name.replace("\\", "/").rpartition("/")[2])
        lines = path.read_bytes().replace(b"\r", b"").removesuffix(b"\n").split(b"\n")
        size = op.attrs.get("vocab_size", -1)
        lines = lines if size < 0 else lines[:size]
        builder = TfBuilder.before(op)
        keys = builder.constant(_column(op, lines, op.attrs.get("key_index", _WHOLE_LINE), table.key_dtype, path))
        values = builder.constant(
            _column(op, lines, op.attrs.get("value_index", _LINE_NUMBER), table.value_dtype, path)
        )
        builder.create(op_class("tf.LookupTableImportV2"), [table.result, keys, values])
        op.erase()
    erase_dead_ops(initializer.body.ops())


def _state_of(op: Op) -> set[Hashable]:
    return {handle.key for value in op.operands + op.captured() if (handle := value.made_by(Handle))}


def _file_name(value: Value) -> str | None:
    """Returns the file name that a value holds. TensorFlow 2 keeps an asset's path in a variable."""
    read = value.producer
    handle = read.operands[0].made_by(VariableHandle) if isinstance(read, ReadVariable) else None
    stored = handle.initial_value if handle else value.constant
    name = stored.uniform() if stored else None
    return name.decode(errors="replace") if isinstance(name, bytes) else None


def _column(op: Op, lines: list[bytes], index: int, dtype: DType, path: Path) -> Dense:
    if index == _LINE_NUMBER:
        return Dense.of(np.arange(len(lines)) + op.attrs.get("offset", 0), dtype)
    delimiter = string_bytes(op.attrs.get("delimiter", "\t"))
    try:
        cells = lines if index == _WHOLE_LINE else [line.split(delimiter)[index] for line in lines]
        return Dense.of(cells if dtype.kind == "string" else list(map(float if dtype.is_float else int, cells)), dtype)
    except (IndexError, OverflowError, ValueError):
        message = f"a line has no {dtype.numpy_name} in column {index}"
        raise ConversionError(message, at=op.location, file=str(path)) from None
