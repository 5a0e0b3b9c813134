"""Imports If, Loop and Scan, whose subgraphs become regions."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects.onnx import control
from litesmith.errors import ConversionError
from litesmith.importers.onnx.node import Node, Subgraph, Unsupported
from litesmith.importers.onnx.upgrades import upgrade
from litesmith.ir import Block, Type, Value, dims, dtypes
from litesmith.ir.types import NONE


def _subgraph(node: Node, name: str) -> Subgraph:
    graph = node.attrs.pop(name, None)
    if not isinstance(graph, Subgraph):
        raise ConversionError(f"{node.op_type} lacks its subgraph '{name}'")
    return graph


def _region(node: Node, graph: Subgraph, types: Sequence[Type]) -> Block:
    region = Block(types)
    results = graph.import_into(node.b.inside(region), region.arguments)
    region.insert(control.Yield(results, location=node.b.location))
    if any(value.type == NONE for value in results):
        _discard(region)
        raise Unsupported("whether an optional has a value is decided at run time")
    return region


def _discard(region: Block) -> None:
    for op in region:
        op.erase()


def _body(node: Node, graph: Subgraph, before: list[Type], starts: Sequence[Value], after: list[Type]) -> Block:
    """A loop's body. Its variables get their first ranks if it keeps those, and inference finds their sizes later."""
    types = [x.type.with_shape(x.type.dims and dims.unknown_shape(x.rank)) for x in starts]
    while True:
        body = _region(node, graph, [*before, *types, *after])
        returned = (value.type for value in body.results[bool(before) :])
        kept = [a if _rank(a) == _rank(b) else a.with_shape(None) for a, b in zip(types, returned, strict=False)]
        if kept == types[: len(kept)]:
            return body
        _discard(body)
        types[: len(kept)] = kept


def _rank(type: Type) -> int | None:
    return None if type.dims is None else type.rank


@upgrade("If")
def import_if(node: Node) -> list[Value]:
    graphs = [_subgraph(node, name) for name in ("then_branch", "else_branch")]
    node.require_no_attrs()
    return node.build(control.If, [_region(node, graph, ()) for graph in graphs])


@upgrade("Loop")
def import_loop(node: Node) -> list[Value]:
    graph = _subgraph(node, "body")
    node.require_no_attrs()
    # A body may declare the turn's number and the condition as vectors of one element.
    shapes = [(1,) if type and _rank(type) == 1 else () for type in graph.input_types[:2]]
    controls = [Type(dtype, shape) for dtype, shape in zip((dtypes.I64, dtypes.BOOL), shapes, strict=False)]
    starts = [node.required(index) for index in range(2, len(node.operands))]
    return node.build(control.Loop, [_body(node, graph, controls, starts, [])])


@upgrade("Scan", before=9)
def import_batched_scan(node: Node) -> list[Value]:
    """In opset 8 every operand had a batch axis in front. That becomes an outer scan without variables."""
    if node.operands.pop(0) is not None:
        raise Unsupported("it has lengths for its sequences, which only opset 8 had; export it with a later one")
    node.attrs["scan_input_directions"] = node.attrs.pop("directions", ())
    batches = [node.required(index) for index in range(len(node.operands))]
    body = Block(x.type.with_shape(x.type.dims and x.shape[1:]) for x in batches)
    inner = Node("Scan", 9, list(body.arguments), node.attrs, node.outputs, node.b.inside(body))
    body.insert(control.Yield(import_scan(inner), location=node.b.location))
    return node.b.verified(control.Scan, batches, {"num_scan_inputs": len(batches)}, [body]).results


@upgrade("Scan")
def import_scan(node: Node) -> list[Value]:
    graph, operands = _subgraph(node, "body"), [node.required(index) for index in range(len(node.operands))]
    first = len(operands) - node.attrs.get("num_scan_inputs", 0)
    rows = [x.type.with_shape(x.type.dims and dims.unknown_shape(x.rank - 1)) for x in operands[first:]]
    node.attrs_for(control.Scan)  # A refusal has to come before the body is imported.
    return node.build(control.Scan, [_body(node, graph, [], operands[:first], rows)])
