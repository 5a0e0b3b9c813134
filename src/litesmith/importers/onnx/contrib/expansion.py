"""What the importers of ONNX Runtime's own ops share. Each spells its op with standard ones."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from litesmith.errors import ConversionError
from litesmith.importers.onnx.node import Node, Unsupported
from litesmith.ir import Op, Value


def contrib(*names: str) -> list[str]:
    return [f"com.microsoft.{name}" for name in names]


def settings(node: Node, **defaults: Any) -> SimpleNamespace:
    """The node's attributes with their defaults. It may have no others."""
    if unknown := [name for name in node.attrs if name not in defaults and not name.startswith("_")]:
        raise Unsupported(f"litesmith does not know its attribute '{unknown[0]}'")
    return SimpleNamespace(**defaults | node.attrs)


def operands(node: Node, required: str) -> list[Any]:
    """One operand for each character of `required`: a value for "!", and a value or None for "?"."""
    given = [node.operand(index) for index in range(len(required))]
    if any(value is None and mark == "!" for value, mark in zip(given, required, strict=True)):
        raise ConversionError(f"{node.op_type} lacks a required input")
    if any(value is not None for value in node.operands[len(required) :]):
        raise Unsupported(f"litesmith takes only its first {len(required)} inputs")
    return given


def built(node: Node, kind: type[Op], *values: Value | None, **attrs: Any) -> list[Value]:
    """The results of a standard op, which is verified as if the file had it. An attribute that is None is left out."""
    given = {name: value for name, value in attrs.items() if value is not None}
    return Node(node.op_type, node.opset, list(values), given, [""], node.b).build(kind)  # type: ignore[arg-type]
