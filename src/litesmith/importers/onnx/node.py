"""A node on its way to becoming an op, and the closed reading of its attributes."""

from __future__ import annotations

import dataclasses
import functools
import typing
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Any, NamedTuple

import numpy as np

from litesmith.dialects.onnx import OnnxBuilder, OnnxOp, element_type
from litesmith.errors import ConversionError
from litesmith.ir import Attr, Block, Dense, DType, Type, Value, dtypes


class Unsupported(Exception):
    """A node cannot be converted, for the reason given. It is imported as an unknown op, which a cut may remove."""


class Subgraph(NamedTuple):
    """A graph attribute, which is imported once the types of its arguments are known."""

    input_types: list[Type | None]
    """As the graph declares them."""

    import_into: Callable[[OnnxBuilder, Sequence[Value]], list[Value]]
    """Imports the graph on these arguments, and returns its outputs."""


@dataclasses.dataclass(slots=True)
class Node:
    """What a node says, with its attributes as Python values. An upgrade edits it."""

    op_type: str
    """With its domain in front, unless that is the default one: `com.microsoft.Gelu`."""

    opset: int
    operands: list[Value | None]
    attrs: dict[str, Any]
    outputs: list[str]
    """The names of its outputs. One that is not asked for has an empty name."""

    b: OnnxBuilder

    def operand(self, index: int) -> Value | None:
        return self.operands[index] if index < len(self.operands) else None

    def required(self, index: int) -> Value:
        if (value := self.operand(index)) is None:
            raise ConversionError(f"{self.op_type} lacks its input number {index}")
        return value

    def set_operand(self, index: int, value: Value | None) -> None:
        self.operands += [None] * (index + 1 - len(self.operands))
        self.operands[index] = value

    def move_to_operand(self, name: str, index: int, dtype: DType = dtypes.I64) -> None:
        """Makes a constant operand of an attribute, if the node has it."""
        if name in self.attrs:
            self.set_operand(index, self.b.constant(Dense.of(np.array(self.attrs.pop(name)), dtype)))

    def require_no_attrs(self) -> None:
        """For an upgrade that builds ops itself, once it has popped the attributes that it reads."""
        self.attrs_for(OnnxOp)

    def build(self, kind: type[OnnxOp], regions: Sequence[Block] = ()) -> list[Value]:
        """The results of an op of this kind on the node's operands and attributes."""
        operands = list(self.operands)
        while operands and operands[-1] is None:
            operands.pop()
        return self.b.verified(kind, operands, self.attrs_for(kind), regions).results

    def attrs_for(self, kind: type[OnnxOp]) -> dict[str, Any]:
        """The attributes as `kind` declares them. Raises `Unsupported` for any other."""
        declared = _attribute_types(kind)  # type: ignore[arg-type]
        attrs: dict[str, Any] = {"num_outputs": len(self.outputs)} if "num_outputs" in declared else {}
        for name, value in self.attrs.items():
            if name in kind.ignored_attrs or name.startswith("_"):  # ONNX reserves such names for annotations.
                continue
            if name not in declared:
                raise Unsupported(f"litesmith does not know its attribute '{name}'")
            if declared[name] is not DType or value != 0:  # ONNX numbers an undefined type 0.
                attrs[name] = _as_declared(name, value, declared[name])
        return attrs


@functools.cache
def _attribute_types(kind: type[OnnxOp]) -> dict[str, Any]:
    return {attr.name: _type_of(attr) for attr in kind.declared_attrs.values()}


def _type_of(attr: Attr[Any]) -> Any:
    """The `T` of `Attr[T]` or `Attr[T | None]`, or else the type of the default."""
    if not hasattr(attr, "__orig_class__"):
        return type(attr.default)
    (given,) = typing.get_args(attr.__orig_class__)
    options = typing.get_args(given) if typing.get_origin(given) in (UnionType, typing.Union) else (given,)
    return next(option for option in options if option is not NoneType)


def _as_declared(name: str, value: Any, wanted: Any) -> Any:
    if isinstance(value, int) and wanted in (bool, float, DType):
        return element_type(value) if wanted is DType else wanted(value)
    if typing.get_origin(wanted) is tuple and isinstance(value, tuple):
        return tuple(_as_declared(name, each, typing.get_args(wanted)[0]) for each in value)
    if wanted is not Any and not isinstance(value, typing.get_origin(wanted) or wanted):
        raise Unsupported(f"its attribute '{name}' is of the wrong type")
    return value
