"""Passes on TensorFlow's executor graphs: merging and splitting islands, pruning, and wrapping functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from litesmith.dialects.other.executor import (
    Fetch,
    Graph,
    Island,
    NextIterationSource,
    V1ControlFlow,
    controls_of,
    data_of,
)
from litesmith.ir import Block, Builder, Effect, Function, Module, Op, Outcome, Patterns, Value, define_pass, op_class
from litesmith.ir.cloning import inline_block
from litesmith.ir.core import replace_uses
from litesmith.ir.ordering import dependencies
from litesmith.passes.canonicalize.executor import graphs_of

TRIVIAL_GRAPHS = Patterns(Builder)


@define_pass("tf-executor-island-coarsening")
def coarsen_islands(module: Module) -> None:
    """Merges islands that an edge joins, wherever no cycle results."""
    for graph in graphs_of(module):
        _gather_fetches(graph)
        for nodes in _Coarsening(graph).groups():
            merged = _merge([node for node in nodes if isinstance(node, Island)]) if len(nodes) > 1 else nodes[0]
            merged.detach()
            graph.body.insert(merged, graph.body.last)


@define_pass("tf-executor-break-up-islands", "tf-executor-split-into-island-per-op")
def break_up_islands(module: Module) -> None:
    """Gives each op an island of its own, with control edges that keep the order of effects."""
    for graph in graphs_of(module):
        has_dead_tensors = any(isinstance(node, V1ControlFlow) for node in graph.body)
        for island in graph.body:
            if isinstance(island, Island) and (len(island.ops) != 1 or island.ops[0].results != island.handed_on):
                targets = _break_up(island, controls_each_op=has_dead_tensors)
                if not has_dead_tensors:
                    _add_controls(graph.body.terminator, targets)


def _gather_fetches(graph: Graph) -> None:
    """Routes the fetches through one empty island, so that all the fetched islands merge into it."""
    fetch = graph.body.terminator
    if fetch.operands:
        controls = controls_of(fetch.operands)
        island = Island.holding((), data_of(fetch.operands), controls, fetch.location)
        graph.body.insert(island, fetch)
        fetch.set_operands(island.results if controls else island.results[:-1])


class _Coarsening:
    """Groups nodes by union-find. A group merges up into its last predecessor or down into its first successor."""

    def __init__(self, graph: Graph) -> None:
        self._waits = dependencies(graph.body, effects=False)
        self._position = {node: index for index, node in enumerate(self._waits)}
        self._leader = {node: node for node in self._waits}  # A group takes the position of its leader.
        self._fetched = {value.producer for value in graph.body.results}
        # An island runs entirely or not at all, so track the Switch and Merge results that each one depends on.
        self._conditions: dict[Op, frozenset[Value]] = {}
        for node in self._waits:
            used = [value for op in (node, *node.walk()) for value in op.operands]
            self._conditions[node] = frozenset(v for v in used if isinstance(v.producer, V1ControlFlow)).union(
                *(self._conditions[earlier] for earlier in self._waits[node] if isinstance(earlier, Island))
            )
        # A control edge is what puts a constant into a branch or a loop's frame, and merging would lose it.
        self._pivots = [
            (node, control.producer)
            for node in self._waits
            for control in controls_of(node.operands)
            if control.producer and self._conditions[control.producer]
        ]

    def groups(self) -> list[list[Op]]:
        while self._sweep(upwards=True) | self._sweep(upwards=False):
            pass
        members: dict[Op, list[Op]] = {node: [] for node in self._waits if self._find(node) is node}
        for node in self._waits:
            members[self._find(node)].append(node)
        return list(members.values())

    def _sweep(self, *, upwards: bool) -> bool:
        neighbours: dict[Op, set[Op]] = defaultdict(set)
        apart: dict[Op, set[Op]] = defaultdict(set)
        for node, pivot in self._pivots:
            apart[self._find(node)].add(pivot)
            apart[self._find(pivot)].add(node)
        for node, earlier in self._waits.items():
            for other in earlier:
                mover, fixed = (node, other) if upwards else (other, node)
                neighbours[self._find(mover)].add(fixed)
        writers = {self._find(node) for node in self._waits if node in self._fetched or node.effect is Effect.WRITES}
        merged = False
        for group in sorted(neighbours, key=self._position.__getitem__, reverse=not upwards):
            others = set(map(self._find, neighbours[group])) - {group}
            nearest = (max if upwards else min)(others, key=self._position.__getitem__, default=None)
            if not (isinstance(group, Island) and isinstance(nearest, Island)):
                continue
            if nearest in map(self._find, apart[group]):
                continue
            serves_only_it = not upwards and len(others) == 1 and group not in writers
            if serves_only_it or self._conditions[group] == self._conditions[nearest]:
                self._leader[group], merged = nearest, True
                apart[nearest] |= apart[group]
        return merged

    def _find(self, node: Op) -> Op:
        leader = self._leader
        while leader[node] is not node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node


def _merge(islands: list[Island]) -> Island:
    ops = [op for island in islands for op in island.ops]
    inside = {op for island in islands for op in (island, *island.walk())}
    exported: dict[Value, Value] = {}
    for island in islands:
        for result, value in zip(island.results, island.handed_on, strict=False):
            replace_uses(result, value, [user for user in result.users if user in inside])
            if result.users:
                exported[result] = value
    controls = [control for island in islands for control in island.operands if control.producer not in inside]
    for op in ops:
        op.detach()
    merged = Island.holding(ops, list(exported.values()), controls, islands[0].location)
    for old, new in zip(exported, merged.results, strict=False):
        old.replace_with(new)
    for island in islands:
        island.erase()
    for island in islands:
        for user in list(island.control.users):
            _swap_control(user, island.control, [merged.control])
    return merged


def _break_up(island: Island, *, controls_each_op: bool) -> list[Value]:
    """Splits the island, and returns the control tokens that keep alive the ops whose results are unused."""
    graph = island.block
    assert graph is not None
    if not island.ops:
        _fill(island)
    waits = dependencies(island.body)
    homes: dict[Op, Island] = {}
    for op, earlier in waits.items():
        read = {value.producer for each in (op, *op.walk()) for value in each.operands}
        controls = [homes[other].control for other in earlier if homes[other] not in read]
        if controls_each_op or not earlier:
            controls += island.operands
        op.detach()
        home = homes[op] = Island.holding([op], op.results, controls, op.location)
        graph.insert(home, island)
        for inner, outer in zip(op.results, home.results, strict=False):
            inner.replace_with(outer, except_in=home.body.terminator)
    awaited = {other for earlier in waits.values() for other in earlier}
    last = [home.control for op, home in homes.items() if op not in awaited]
    writers = [home.control for op, home in homes.items() if op.effect is Effect.WRITES][-1:]
    for user in list(island.control.users):
        _swap_control(user, island.control, last)
    for result, value in zip(island.results, island.handed_on, strict=False):
        for user in list(result.users):
            _add_controls(_node_of(user), writers)
        result.replace_with(value)
    island.erase()
    return [*writers, *(c for c in last if c.producer and not any(result.users for result in c.producer.results))]


def _fill(island: Island) -> None:
    """Gives an empty island a NoOp or an identity, because a GraphDef has no node for an empty one."""
    values = island.handed_on
    name = "tf.NoOp" if not values else "tf.Identity" if len(values) == 1 else "tf.IdentityN"
    op = op_class(name)(values, None, [value.type for value in values], (), island.location)
    island.body.insert(op, island.body.terminator)
    island.body.terminator.set_operands(op.results)


def _node_of(op: Op) -> Op:
    while op.parent is not None and not isinstance(op.parent, Graph):
        op = op.parent
    return op


def _swap_control(user: Op, old: Value, new: Iterable[Value]) -> None:
    user.set_operands([value for value in user.operands if value is not old])
    _add_controls(user, new)


def _add_controls(node: Op, controls: Iterable[Value]) -> None:
    node.set_operands([*node.operands, *(control for control in dict.fromkeys(controls) if node not in control.users)])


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
