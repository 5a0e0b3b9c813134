"""Converts TensorFlow's executor graphs of islands to plain sequences of ops."""

from __future__ import annotations

from litesmith.dialects.other.executor import Graph, Island
from litesmith.errors import ConversionError
from litesmith.ir import Module, Op, Value, define_pass


def graphs_of(module: Module) -> list[Graph]:
    return [op for function in module.functions if function.regions for op in function.body if isinstance(op, Graph)]


@define_pass("tf-executor-to-functional-conversion")
def to_functional(module: Module) -> None:
    """Replaces each executor graph with the ops of its islands, in an order that respects every edge."""
    for graph in graphs_of(module):
        islands = [_as_island(node) for node in graph.body.ops()[:-1]]
        assert graph.block is not None
        for island in islands:
            _forward(island.results, island.handed_on)
            for op in island.ops:
                op.detach()
                graph.block.insert(op, graph)
        _forward(graph.results, graph.handed_on)
        graph.erase()


def _as_island(node: Op) -> Island:
    if not isinstance(node, Island):
        raise ConversionError(
            f"'{node.name}' op is TensorFlow 1's control flow, which has no functional form",
            at=node.location,
            hint="`litesmith convert` raises it to loops and branches if it is given the GraphDef itself",
        )
    return node


def _forward(results: list[Value], values: list[Value]) -> None:
    for result, value in zip(results, values, strict=False):
        result.replace_with(value)
