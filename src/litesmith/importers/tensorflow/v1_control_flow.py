"""Turns TensorFlow 1's dataflow loops and conditionals into While and If nodes, whose attributes hold their graphs.

Only the outermost are raised. Those inside them follow when the new graphs are translated in their turn.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from litesmith.importers.tensorflow.graph import Graph, Node, Tensor

Conditions: TypeAlias = frozenset[tuple[Tensor, int]]
"""The predicates, each with its value, under which a tensor is not dead."""

_CHEAP_TO_REPEAT = ("Switch", "Identity", "Const")


def raise_control_flow(graph: Graph) -> Graph:
    if not any(node.op == "Merge" for node in graph.nodes.values()):
        return graph
    live = {node.name: node for node in graph.ordered(allow_cycles=True)}
    for node in live.values():
        if len(node.inputs) < {"Switch": 2, "Merge": 1, "Enter": 1, "Exit": 1, "NextIteration": 1}.get(node.op, 0):
            raise node.error(f"{node.op} lacks an input")
    graph = graph._replace(nodes=live)
    _raise_loops(graph)
    _Conditionals(graph).raise_outermost()
    return graph


class _Outliner:
    """Outlines subgraphs of `graph`. They share one argument list, which grows as they use outside tensors."""

    def __init__(
        self,
        graph: Graph,
        parameters: Iterable[Tensor],
        is_inside: Callable[[str], bool],
        is_pivot: Callable[[Node], bool],
    ) -> None:
        self.graph = graph
        self.arguments = list(parameters)
        self.controls: dict[str, None] = {}
        self._given = {*graph.arguments, *self.arguments}
        self._is_inside = is_inside
        self._is_pivot = is_pivot

    def outline(self, results: Sequence[Tensor], targets: Sequence[str] = ()) -> Graph:
        nodes: dict[str, Node] = {}
        root = self._copy(Node("", "", results, targets))
        pending = [root]
        while pending:
            node = pending.pop()
            for tensor in node.inputs:
                if tensor not in self._given and not self._is_inside(tensor[0]):
                    self._given.add(tensor)
                if tensor in self._given and tensor not in self.arguments:
                    self.arguments.append(tensor)
            for name in self.graph.needs(node.inputs, node.controls, self._given):
                if name not in nodes:
                    nodes[name] = self._copy(self.graph.nodes[name])
                    pending.append(nodes[name])
        return Graph(self.graph.name, nodes, self.arguments, results, root.controls)

    def _copy(self, node: Node) -> Node:
        op, inputs, controls = node.op, node.inputs, node.controls
        if op == "Switch" and self._is_pivot(node):
            op, inputs = "IdentityN", [inputs[0]] * 2
        controls = [name for name in controls if (name, 0) not in self._given]
        self.controls.update((name, None) for name in controls if not self._is_inside(name))
        copy = Node(node.name, op, inputs, list(filter(self._is_inside, controls)), lambda: node.attrs)
        copy.origin = node.origin
        return copy


def _raise_loops(graph: Graph) -> None:
    """Raises the outermost loops. Walking back from the results, the first Exit belongs to such a loop."""
    frames: dict[str, list[Node]] = defaultdict(list)
    users: dict[Tensor, list[Node]] = defaultdict(list)
    for node in graph.nodes.values():
        if node.op == "Enter":
            frames[_frame_of(node)].append(node)
        for tensor in dict.fromkeys(node.inputs):
            users[tensor].append(node)
    given = set(graph.arguments)
    seen: set[str] = set()
    pending = graph.needs(graph.results, graph.targets, given)
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            if graph.nodes[name].op == "Exit":
                _raise_loop(graph, graph.nodes[name], frames, users)
            pending += graph.needs(graph.nodes[name].inputs, graph.nodes[name].controls, given)


def _frame_of(enter: Node) -> str:
    return str(enter.attrs.get("frame_name", ""))


def _raise_loop(graph: Graph, exit: Node, frames: dict[str, list[Node]], users: dict[Tensor, list[Node]]) -> None:
    """Raises one loop. Each variable passes Enter, Merge and Switch, and then Exit or the body and NextIteration."""

    def feeding(node: Node, op: str) -> Node:
        for name, _ in node.inputs:
            if name in graph.nodes and graph.nodes[name].op == op:
                return graph.nodes[name]
        raise node.error(f"this {node.op} is part of no well-formed loop: no {op} feeds it")

    switch = feeding(exit, "Switch")
    condition = feeding(switch, "LoopCond")
    frame = _frame_of(feeding(feeding(switch, "Merge"), "Enter"))
    enters = frames[frame]
    variables = {
        merge.name: (enter, feeding(merge, "NextIteration"))
        for enter in enters
        if not enter.attrs.get("is_constant")
        for merge in users[enter.name, 0]
        if merge.op == "Merge"
    }
    carried = {enter for enter, _ in variables.values()}
    invariants = [enter for enter in enters if enter not in carried]
    parameters = [(name, 0) for name in (*variables, *(enter.name for enter in invariants))]
    switches = users[condition.name, 0]
    outliner = _Outliner(graph, parameters, lambda name: True, lambda node: node in switches)
    steps = [step for _, step in variables.values()]
    test = outliner.outline(condition.inputs, condition.controls)
    body = outliner.outline([step.inputs[0] for step in steps], [name for step in steps for name in step.controls])
    body = body._replace(results=[*body.results, *outliner.arguments[len(steps) :]])
    initial = [enter.inputs[0] for enter in (*(enter for enter, _ in variables.values()), *invariants)]
    controls = [name for enter in enters for name in enter.controls]
    inputs = [*initial, *outliner.arguments[len(initial) :]]
    loop = Node(graph.unused_name(frame or "while"), "While", inputs, controls, {"cond": test, "body": body})
    graph.nodes[loop.name] = loop
    for switch in switches:
        for exit in users[switch.name, 0]:
            if exit.op == "Exit" and switch.inputs[0] in parameters:
                graph.nodes[exit.name] = Node(exit.name, "Identity", [(loop.name, parameters.index(switch.inputs[0]))])


class _Conditionals:
    """Finds conditionals: the Merges of one predicate, and the nodes between them and that predicate's Switches."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.given = set(graph.arguments)
        self.conditions: dict[str, Conditions] = {}
        self.merges: dict[Node, tuple[Tensor, list[Tensor]]] = {}  # The predicate; the inputs for false and true.
        for node in graph.ordered():
            self._label(node)

    def raise_outermost(self) -> None:
        merged = {predicate for predicate, _ in self.merges.values()}
        outermost = [m for m in self.merges if merged.isdisjoint(predicate for predicate, _ in self.conditions[m.name])]
        raised = [node for group in self._groups(outermost) for node in self._raised(group)]
        self.graph.nodes.update((node.name, node) for node in raised)

    def _predicate(self, switch: Node) -> Tensor:
        return self.graph.source_of(switch.inputs[1])

    def _of(self, tensor: Tensor) -> Conditions:
        if tensor in self.given:
            return frozenset()
        node = self.graph.nodes[tensor[0]]
        own = self.conditions[node.name]
        return own | {(self._predicate(node), tensor[1])} if node.op == "Switch" else own

    def _label(self, node: Node) -> None:
        sides = [self._of(tensor) for tensor in node.inputs]
        conditions = frozenset().union(*sides, *(self.conditions.get(name, ()) for name in node.controls))
        if node.op == "Merge" and len(sides) == 2:
            opposed = sorted((p, value) for p, value in sides[0] - sides[1] if (p, 1 - value) in sides[1])
            if opposed:
                predicate, first_value = opposed[0]
                self.merges[node] = predicate, list(node.inputs[::-1] if first_value else node.inputs)
                conditions -= {(predicate, 0), (predicate, 1)}
        self.conditions[node.name] = conditions

    def _is_inside(self, name: str, predicate: Tensor) -> bool:
        node, conditions = self.graph.nodes[name], self.conditions[name]
        is_pivot = node.op == "Switch" and self._predicate(node) == predicate
        return is_pivot or (predicate, 0) in conditions or (predicate, 1) in conditions

    def _groups(self, merges: list[Node]) -> list[list[Node]]:
        """Groups the Merges that one `tf.cond` made, or that share work that must not be duplicated."""
        groups = {merge: [merge] for merge in merges}
        owners: dict[tuple[Tensor, str], Node] = {}
        for merge in merges:
            predicate = self.merges[merge][0]
            marker = f"{merge.name.rpartition('/')[0]}/pred_id"
            claims = [marker] if marker in self.graph.nodes else []
            pending, seen = self.graph.needs(merge.inputs, (), self.given), set()
            while pending:
                node = self.graph.nodes[pending.pop()]
                if node.name not in seen and self._is_inside(node.name, predicate):
                    seen.add(node.name)
                    if node.op not in _CHEAP_TO_REPEAT:
                        claims.append(node.name)
                    if (predicate, node.name) not in owners:
                        pending += self.graph.needs(node.inputs, node.controls, self.given)
            for name in claims:
                older, newer = groups[owners.setdefault((predicate, name), merge)], groups[merge]
                if older is not newer:
                    older += newer
                    groups.update(dict.fromkeys(newer, older))
        return [group for merge, group in groups.items() if group[0] is merge]

    def _raised(self, group: list[Node]) -> list[Node]:
        predicate = self.merges[group[0]][0]
        outliner = _Outliner(
            self.graph,
            (),
            lambda name: self._is_inside(name, predicate),
            lambda switch: self._predicate(switch) == predicate,
        )
        branches = {
            attr: outliner.outline([self.merges[merge][1][value] for merge in group])
            for value, attr in enumerate(("else_branch", "then_branch"))
        }
        controls = [*outliner.controls, *(name for merge in group for name in merge.controls)]
        name = self.graph.unused_name(f"{group[0].name}/If")
        aliases = [Node(merge.name, "Identity", [(name, index)]) for index, merge in enumerate(group)]
        return [Node(name, "If", [predicate, *outliner.arguments], controls, branches), *aliases]
