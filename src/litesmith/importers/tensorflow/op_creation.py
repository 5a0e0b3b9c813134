"""Creates the op for one node of a graph."""

from __future__ import annotations

import functools
from typing import Any

from litesmith.dialects.nodedef.decoding import argument_dtypes
from litesmith.errors import ConversionError
from litesmith.formats.tensorflow.op_signatures import Signature
from litesmith.importers.tensorflow.graph import Graph, Node
from litesmith.importers.tensorflow.reader import OUTPUT_SHAPES, OUTPUT_TYPES
from litesmith.ir import Dense, DType, Location, Op, Type, Value, dtypes, op_class
from litesmith.ir.attributes import ShapeAttr

_TYPE_ATTRS = (OUTPUT_TYPES, "output_types", "Tout", "component_types", "out_type", "dtype", "T")


def make_op(node: Node, signature: Signature | None, operands: list[Value], graph: Graph, location: Location) -> Op:
    """Creates a node's op. Its results have their element types, but no shapes yet."""
    kind, dropped = _class_and_dropped_attrs(node.op, frozenset() if signature is None else signature.derived_attrs)
    attrs = {key: value for key, value in node.attrs.items() if key not in dropped}
    if node.op == "Const":
        return kind((), attrs, (), (), location)
    elements = result_dtypes(node, signature, graph, operands)
    if elements and elements[0].is_handle:
        return kind(operands, attrs, _handle_types(node, elements, operands), (), location)
    return kind(operands, attrs, [Type(dtype, None) for dtype in elements], (), location)


@functools.cache
def declared_attrs(op: str, derived: frozenset[str]) -> frozenset[str]:
    """Returns the attributes that the op's definition reads, and those that its operands and results imply."""
    return derived | {attr.name for attr in op_class(f"tf.{op}").declared_attrs.values()}


def make_variable(node: Node, stored: Dense | None, location: Location) -> Op:
    """A VarHandleOp, or one of TensorFlow 1's variables, with its stored value."""
    dtype = node.attrs.get("dtype")
    if not isinstance(dtype, DType):
        raise node.error(f"{node.op}: the attribute 'dtype' is missing, or is no type")
    held = Type.of(dtype, declared_sizes(node, 0, "shape"))
    attrs: dict[str, Any] = {"shared_name": node.attrs.get("shared_name") or location.name}
    if container := node.attrs.get("container"):
        attrs["container"] = container
    if stored is not None:
        # Old graphs spell an unknown shape like a scalar's.
        if stored.dtype is not dtype or (held.dims and held.shape_conflicts(stored.shape)):
            raise node.error(f"the variable is a {held}, but the checkpoint holds a {stored.type}")
        attrs["initial_value"] = stored
        held = stored.type if held.dims == () else held
    type = Type(dtypes.RESOURCE.holding(held), ()) if node.op == "VarHandleOp" else held
    return op_class(f"tf.{node.op}")((), attrs, [type], (), location)


def result_dtypes(node: Node, signature: Signature | None, graph: Graph, operands: list[Value]) -> list[DType]:
    if signature is None:
        return _guessed_dtypes(node, graph, operands)
    try:
        return [dtype for output in signature.outputs for dtype in argument_dtypes(signature, output, node.attrs)]
    except ConversionError as error:
        raise node.error(f"{node.op}: {error.problems[0].message}") from None


def declared_sizes(node: Node, index: int, attr: str = OUTPUT_SHAPES) -> tuple[int, ...] | None:
    """Returns a result's shape as TensorFlow recorded it in the graph, or None."""
    shapes = node.attrs.get(attr)
    shapes = (shapes,) if isinstance(shapes, ShapeAttr) else shapes
    shape = shapes[index] if isinstance(shapes, tuple) and index < len(shapes) else None
    return shape.sizes if isinstance(shape, ShapeAttr) else None


@functools.cache
def _class_and_dropped_attrs(op: str, derived: frozenset[str]) -> tuple[type[Op], frozenset[str]]:
    kind = op_class(f"tf.{op}")
    return kind, derived - declared_attrs(op, frozenset()) | {OUTPUT_SHAPES, OUTPUT_TYPES}


def _handle_types(node: Node, elements: list[DType], operands: list[Value]) -> list[Type]:
    """Returns the result types of an op that yields a handle. A list's type includes its element type."""
    handle = elements[0]
    if handle is dtypes.VARIANT and operands and operands[0].dtype.kind == "variant":
        handle = operands[0].dtype
    elif handle is dtypes.VARIANT and isinstance(held := node.attrs.get("element_dtype"), DType):
        handle = handle.holding(Type(held, None))
    return [Type(dtype, None) for dtype in (handle, *elements[1:])]


def _guessed_dtypes(node: Node, graph: Graph, operands: list[Value]) -> list[DType]:
    """Guesses the result types of an op that has no signature, such as a custom op."""
    named: Any = next((node.attrs[key] for key in _TYPE_ATTRS if node.attrs.get(key)), None)
    if isinstance(named, tuple) and all(isinstance(dtype, DType) for dtype in named):
        return list(named)
    used = [*graph.results, *(tensor for user in graph.nodes.values() for tensor in user.inputs)]
    count = 1 + max((index for name, index in used if name == node.name and index < len(used)), default=-1)
    fallback = operands[0].dtype if operands and not operands[0].dtype.is_handle else dtypes.F32
    return [named if isinstance(named, DType) else fallback] * count
