"""Encodes tf ops as protobuf messages. Nested messages are dicts, which `protos.new` accepts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from litesmith.dialects.nodedef.decoding import VALUE_LISTS
from litesmith.errors import ConversionError
from litesmith.formats.tensorflow import data_types, protos
from litesmith.formats.tensorflow.op_signatures import Argument, Signature, signature_of
from litesmith.ir import Dense, DType, Op, Type, dtypes
from litesmith.ir.attributes import ShapeAttr, SymbolRef, string_bytes
from litesmith.ir.declarations import REQUIRED

Fields: TypeAlias = dict[str, Any]

_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
_KINDS = (
    (SymbolRef, "func"), ((str, bytes), "string"), (bool, "bool"), (int, "int"), (float, "float"), (DType, "type"),
    (ShapeAttr, "shape"), (Dense, "tensor"),
)  # fmt: skip


def node_name(wanted: str) -> str:
    """Returns `wanted` with the characters that TensorFlow forbids in a node's name replaced."""
    return re.sub(r"[^\w./-]", "_", wanted, flags=re.ASCII).lstrip("_/-") or "node"


def node_def(op: Op, name: str, inputs: Sequence[str]) -> protos.Message:
    """Returns the NodeDef of `op`, including the attributes that its operands and results imply."""
    try:
        return new_node(op.source_name, name, inputs, node_attrs(op))
    except ConversionError as error:
        raise op.invalid(error.problems[0].message) from None


def new_node(op: str, name: str, inputs: Sequence[str] = (), attrs: Mapping[str, Any] | None = None) -> protos.Message:
    signature = signature_of(op)
    kinds = signature.attr_kinds if signature else {}
    entries = [
        {"key": key, "value": encode_attr(value, kinds.get(key))} for key, value in sorted((attrs or {}).items())
    ]
    return protos.new("NodeDef", name=name, op=op, input=inputs, attr=entries)


def node_attrs(op: Op) -> dict[str, Any]:
    """Returns the attributes for the NodeDef of `op`, without those that TensorFlow would refuse as unknown."""
    signature = signature_of(op.source_name)
    if signature is None:
        return {key: value for key, value in op.attrs.items() if key != "device" and not key.startswith(("_", "tf."))}
    defaults = {attr.name: attr.default for attr in op.declared_attrs.values()}
    attrs = {
        key: value
        for key, value in (defaults | op.attrs).items()
        if key in signature.attr_kinds and value is not None and value is not REQUIRED
    }
    if "element_dtype" in signature.attr_kinds:
        held = [value.dtype.subtypes for value in (*op.results, *op.operands) if value.dtype.subtypes]
        attrs = ({"element_dtype": held[0][0].dtype} if held else {}) | attrs
    for arguments, values in ((signature.outputs, op.results), (signature.inputs, op.operands)):
        start = 0
        for argument, length in zip(arguments, _lengths(signature, arguments, len(values), attrs), strict=True):
            elements = tuple(value.dtype for value in values[start : start + length])
            start += length
            if argument.count_attr:
                attrs[argument.count_attr] = length
            if signature.attr_kinds.get(argument.type_attr) == "list(type)":
                attrs[argument.type_attr] = elements
            elif argument.type_attr and elements:
                attrs[argument.type_attr] = elements[0]
    return attrs


def output_names(op: Op) -> list[str]:
    """Returns the name of each result of `op` as a FunctionDef writes it after the node's name: `output:0`."""
    signature = signature_of(op.source_name)
    if signature is None:
        raise op.invalid("is a custom op, and its outputs' names are not known; it cannot be written to a function")
    lengths = _lengths(signature, signature.outputs, len(op.results), op.attrs)
    return [f"{arg.name}:{i}" for arg, length in zip(signature.outputs, lengths, strict=True) for i in range(length)]


def encode_dtype(dtype: DType) -> int:
    if dtype.name not in data_types.MLIR_NAMES:
        raise ConversionError(f"has the type {dtype}, which TensorFlow lacks")
    return data_types.MLIR_NAMES.index(dtype.name)


def encode_shape(sizes: Sequence[int] | None) -> Fields:
    return {"unknown_rank": True} if sizes is None else {"dim": [{"size": size} for size in sizes]}


def encode_tensor(dense: Dense) -> Fields:
    """Returns the fields of a TensorProto. A splat is stored as one value."""
    if dense.is_elided:
        raise ConversionError("has a constant whose data was elided")
    tensor = {"dtype": encode_dtype(dense.dtype), "tensor_shape": encode_shape(dense.shape)}
    if dense.dtype is dtypes.STRING:
        return tensor | {"string_val": [dense.array().flat[0]] if dense.is_splat else dense.array().ravel().tolist()}
    if dense.is_splat and dense.dtype.is_float and dense.dtype.bits == 16:
        return tensor | {"half_val": [np.array(dense.array().flat[0]).view(np.uint16).item()]}
    if dense.is_splat and (dense.dtype in VALUE_LISTS or dense.dtype.is_integer):
        return tensor | {VALUE_LISTS.get(dense.dtype, "int_val"): [dense.array().item(0)]}
    return tensor | {"tensor_content": b"".join(piece.tobytes() for piece in dense.pieces())}


def encode_attr(value: Any, kind: str | None = None) -> Fields:
    """Returns the fields of an `AttrValue`. `kind` comes from the op's signature, or else from the Python type."""
    is_list = isinstance(value, (tuple, list)) and not isinstance(value, ShapeAttr)
    if not (kind.startswith("list") if kind else is_list):
        return dict([_encode_item(value, kind)])
    items = [_encode_item(item, kind and kind[len("list(") : -1]) for item in value]
    return {"list": {items[0][0]: [item for _, item in items]} if items else {}}


def _encode_item(value: Any, kind: str | None) -> tuple[str, Any]:
    kind = kind or next((kind for types, kind in _KINDS if isinstance(value, types)), None)
    match kind, value:
        case "string", str() | bytes():
            return "s", string_bytes(value)
        case "int" | "float" | "bool", int() | float() | np.generic():
            return _FIELDS[kind], {"int": int, "float": float, "bool": bool}[kind](value)
        case "type", DType():
            return kind, encode_dtype(value)
        case "shape", ShapeAttr() | Type():
            return kind, encode_shape(value.sizes)
        case "tensor", Dense():
            return kind, encode_tensor(value)
        case "func", str():
            return kind, {"name": str(value)}
    raise ConversionError(f"has the attribute value {value!r}, which a TensorFlow node cannot hold")


def _lengths(signature: Signature, arguments: Sequence[Argument], total: int, attrs: Mapping[str, Any]) -> list[int]:
    """Returns how many of `total` tensors each argument takes. Lists without a length attribute share the rest."""
    lengths: list[int | None] = []
    for argument in arguments:
        key = argument.count_attr or argument.type_attr
        given = None if key in signature.derived_attrs else attrs.get(key, signature.defaults.get(key))
        lengths.append((len(given) if isinstance(given, tuple) else given) if signature.is_list(argument) else 1)
    left = total - sum(filter(None, lengths))
    settled = [left // lengths.count(None) if length is None else length for length in lengths]
    if sum(settled) != total or left < 0:
        raise ConversionError(f"has {total} operands or results, which does not fit TensorFlow's op of that name")
    return settled
