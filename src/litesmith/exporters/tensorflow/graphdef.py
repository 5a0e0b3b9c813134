"""Writes a frozen GraphDef, whose inputs are Placeholders and whose outputs are nodes of the same names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import BinaryIO

from litesmith.dialects.common.state import VariableHandle
from litesmith.dialects.nodedef.encoding import new_node, node_name
from litesmith.errors import ConversionError, UsageError
from litesmith.exporters.tensorflow.nodes import VERSIONS, GraphWriter, Library
from litesmith.formats.tensorflow import protos
from litesmith.ir import Function, Module, Value

_ROOM_FOR_NODES = 1 << 24
_USE_SAVED_MODEL = "write a SavedModel, with --to saved-model"


def write_graphdef(module: Module, file: BinaryIO) -> None:
    function = _only_entry(module)
    inputs, outputs = (
        _by_node(function.input_names, function.arguments),
        _by_node(function.output_names, function.body.results),
    )

    def emit(node: protos.Message) -> None:
        # Concatenated messages merge, so nodes are written one by one and only one weight is in memory.
        file.write(protos.new("GraphDef", node=[node]).SerializeToString())

    writer = GraphWriter(Library(module), emit, (*inputs, *outputs))
    for name, values in inputs.items():
        for index, value in values.items():
            own = name if list(values) == [0] else writer.names.take(f"{name}/input_{index}")
            emit(new_node("Placeholder", own, (), {"dtype": value.dtype, "shape": value.type}))
            writer.tensors[value] = own
        if list(values) != [0]:
            emit(_alias(writer, name, values))
            writer.tensors.update((value, writer.spell(name, index, "")) for index, value in values.items())
    writer.write_block(function.body)
    for name, values in outputs.items():
        if name not in inputs:
            emit(_alias(writer, name, values))
        elif not values.items() <= inputs[name].items():
            raise ConversionError(f"'{name}' names both an input and another output", hint=_USE_SAVED_MODEL)
    library = {"function": writer.library.function_defs}
    file.write(protos.new("GraphDef", library=library, versions=VERSIONS).SerializeToString())


def _only_entry(module: Module) -> Function:
    entries = module.entries
    if len(entries) != 1:
        keys = ", ".join(function.signature_key for function in entries)
        hint = f"choose one with --signature ({keys}), or {_USE_SAVED_MODEL}"
        raise UsageError(f"a GraphDef holds one signature, and the model has {len(entries)}", hint=hint)
    weights = {id(result.constant): result.constant for op in module.walk() for result in op.results}
    size = sum(dense.size * dense.dtype.bits // 8 for dense in weights.values() if dense and not dense.is_splat)
    if size > protos.MOST_BYTES - _ROOM_FOR_NODES:
        raise ConversionError("the weights pass the 2 GB that a GraphDef can hold", hint=_USE_SAVED_MODEL)
    has_state = any(isinstance(op, VariableHandle) and op.initial_value is not None for op in module.walk())
    if has_state or any(function.is_initializer for function in module.functions):
        raise ConversionError("the model has variables or tables, which a GraphDef cannot fill", hint=_USE_SAVED_MODEL)
    return entries[0]


def _by_node(names: Sequence[str], values: Sequence[Value]) -> dict[str, dict[int, Value]]:
    """Groups values by node and result index, since `split:1` must be the second result of a node `split`."""
    nodes: dict[str, dict[int, Value]] = {}
    for name, value in zip(names, values, strict=True):
        node, _, index = name.partition(":")
        if node_name(node) != node or not (index or "0").isdecimal() or len(index) > 4:
            raise ConversionError(f"no node of a GraphDef can be called '{name}'", hint=_USE_SAVED_MODEL)
        nodes.setdefault(node, {})[int(index or 0)] = value
    return nodes


def _alias(writer: GraphWriter, name: str, values: dict[int, Value]) -> protos.Message:
    listed = [values.get(index, values[max(values)]) for index in range(max(values) + 1)]
    inputs = [*map(writer.tensor, listed), *(f"^{write}" for write in writer.writes)]
    if len(listed) == 1:
        return new_node("Identity", name, inputs, {"T": listed[0].dtype})
    return new_node("IdentityN", name, inputs, {"T": tuple(value.dtype for value in listed)})
