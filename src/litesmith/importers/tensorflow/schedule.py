"""Chooses the nodes of a graph that have to be translated, and their order."""

from __future__ import annotations

from litesmith.importers.tensorflow.graph import Graph, Node
from litesmith.importers.tensorflow.reader import GraphFile
from litesmith.ir import Effect, registry

CALLS = ("PartitionedCall", "StatefulPartitionedCall", "BatchFunction")
BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")
LOOPS = ("While", "StatelessWhile")

# Ops that only check, print or order. A converted model drops them.
_WITHOUT_EFFECT = frozenset(("Assert", "Print", "PrintV2", "NoOp", "ControlTrigger", "CheckNumerics", "Identity"))


def schedule(graph: Graph, file: GraphFile) -> list[Node]:
    """What the results are computed from, and whatever writes state on the way, in an order that keeps every edge.

    A node that only a control edge reaches, and that writes nothing, is left out: so are assertions.
    """
    given = set(graph.arguments)
    needed = set(graph.needs(graph.results, (), given))
    kept = []
    for node in reversed(graph.ordered()):
        if node.name in needed or _may_write(node, file):
            kept.append(node)
            needed.update([tensor[0] for tensor in node.inputs if tensor not in given])
    return kept[::-1]


def callees(node: Node, file: GraphFile) -> list[Graph]:
    """The function of a call or a scatter, the branches of a conditional, or the condition and the body of a loop."""
    if node.op in CALLS:
        names = [node.attrs.get("f")]
    elif node.op in LOOPS:
        names = [node.attrs.get("cond"), node.attrs.get("body")]
    elif node.op == "XlaScatter":
        names = [node.attrs.get("update_computation")]
    elif node.op in BRANCHES:
        listed = node.attrs.get("branches") or (node.attrs.get("then_branch"), node.attrs.get("else_branch"))
        names = list(listed) if type(listed) is tuple else [listed]
    else:
        names = [node.op] if file.is_function(node.op) else []
    return [name if isinstance(name, Graph) else file.function(name, node) for name in names]


def _may_write(node: Node, file: GraphFile) -> bool:
    entered: set[int] = set()
    pending = [node]
    while pending:
        node = pending.pop()
        if graphs := callees(node, file):
            pending += [inner for graph in graphs if id(graph) not in entered for inner in graph.nodes.values()]
            entered.update(map(id, graphs))
        elif node.op not in _WITHOUT_EFFECT and _op_may_write(node.op, file):
            return True
    return False


def _op_may_write(op: str, file: GraphFile) -> bool:
    signature = file.signature(op)
    if signature is None or any(argument.is_reference for argument in signature.inputs):
        return True
    if not signature.is_stateful:
        return False
    kind = registry.find(f"tf.{op}")
    return kind is None or kind.own_effect is Effect.WRITES
