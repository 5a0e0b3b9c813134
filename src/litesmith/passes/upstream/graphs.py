"""Prunes TensorFlow's executor graphs, wraps functions in them, and unwraps trivial ones."""

from __future__ import annotations

from collections.abc import Iterable

from litesmith.dialects.other.executor import Fetch, Graph, Island, NextIterationSource
from litesmith.ir import Block, Builder, Function, Module, Op, Outcome, Patterns, define_pass
from litesmith.ir.cloning import inline_block
from litesmith.passes.canonicalize.executor import graphs_of

TRIVIAL_GRAPHS = Patterns(Builder)


@define_pass("tf-executor-graph-pruning")
def prune_graphs(module: Module, *, ops_to_preserve: tuple[str, ...] = ()) -> None:
    """Removes the nodes that no fetch reaches over data and control edges."""
    for graph in graphs_of(module):
        function = graph.parent
        # This is an imported GraphDef with no named outputs, so every node may be wanted.
        if isinstance(function, Function) and function.sym_name == "main" and "tf.entry_function" not in function.attrs:
            continue
        preserved = [node for node in graph.body if any(op.name in ops_to_preserve for op in node.walk())]
        prune(graph, preserved)


def prune(graph: Graph, preserved: Iterable[Op] = ()) -> None:
    pending = [graph.body.terminator, *preserved]
    reached = set(pending)
    while pending:
        node = pending.pop()
        needed = [value.producer for op in (node, *node.walk()) for value in op.operands]
        if isinstance(node, NextIterationSource):
            needed += node.results[1].users
        fresh = {op for op in needed if op is not None and op.block is graph.body} - reached
        reached |= fresh
        pending += fresh
    for node in graph.body:
        if node not in reached:
            node.erase()


@define_pass("tf-functional-to-executor-conversion")
def to_executor(module: Module) -> None:
    """Wraps the body of each function in a graph of one island."""
    for function in module.functions:
        if not function.regions or any(isinstance(op, Graph) for op in function.body):
            continue
        *ops, terminator = function.body.ops()
        for op in ops:
            op.detach()
        island = Island.holding(ops, terminator.operands, (), function.location)
        body = Block()
        body.insert(island)
        body.insert(Fetch(island.results[:-1], location=function.location))
        graph = Graph((), None, [value.type for value in terminator.operands], [body], function.location)
        function.body.insert(graph, terminator)
        terminator.set_operands(graph.results)


@TRIVIAL_GRAPHS.on(Graph)
def hoist_only_island(graph: Graph, b: Builder) -> Outcome:
    """Replaces a graph of at most one island with that island's ops."""
    *nodes, _ = graph.body.ops()
    if not nodes:
        return graph.handed_on
    if len(nodes) > 1 or not isinstance(island := nodes[0], Island):
        return None
    hoisted = dict(zip(island.results, inline_block(b, island.body, ()), strict=False))
    return [hoisted.get(value, value) for value in graph.handed_on]
