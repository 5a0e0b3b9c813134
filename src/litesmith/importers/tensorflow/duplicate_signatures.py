"""Detects that two signatures are the same, without translating either."""

from __future__ import annotations

from collections.abc import Hashable

from litesmith.importers.tensorflow.entries import Entry
from litesmith.importers.tensorflow.graph import Graph, Tensor
from litesmith.importers.tensorflow.reader import GraphFile
from litesmith.importers.tensorflow.schedule import CALLS, callees

_WRAPPER_OPS = frozenset((*CALLS, "Identity", "NoOp"))
_MOST_WRAPPERS = 4


def are_same_signature(file: GraphFile, first: Entry, second: Entry) -> bool:
    """Whether both only pass the same inputs and variables to the same function."""
    return _meaning(file, first) == _meaning(file, second)


def _meaning(file: GraphFile, entry: Entry) -> Hashable:
    arguments: dict[Tensor, Hashable] = {
        tensor: (name, type.dtype, type.sizes) for name, (tensor, type) in entry.inputs.items()
    }
    steps: list[Hashable] = []
    graph = file.main._replace(arguments=list(arguments), results=list(entry.outputs.values()))
    results = _trace(file, graph, dict(arguments), steps, _MOST_WRAPPERS)
    return tuple(arguments.values()), tuple(entry.outputs), tuple(steps), results


def _trace(
    file: GraphFile, graph: Graph, values: dict[Tensor, Hashable], steps: list[Hashable], depth: int
) -> tuple[Hashable, ...]:
    """Records in `steps` each node of the main graph and each call, looking through wrapper functions."""
    step_of: dict[str, int] = {}

    def value(tensor: Tensor) -> Hashable:
        return values.get(tensor) or (step_of.get(tensor[0]), tensor[1])

    for node in graph.ordered(allow_cycles=True):
        operands = tuple(map(value, node.inputs))
        function = callees(node, file)[0] if node.op in CALLS else None
        if function and depth and _WRAPPER_OPS.issuperset(inner.op for inner in function.nodes.values()):
            operands = _trace(file, function, dict(zip(function.arguments, operands, strict=False)), steps, depth - 1)
        elif node.op not in ("Identity", "NoOp"):
            step_of[node.name] = len(steps)
            steps.append((function.name if function else node.name, operands))
            continue
        values.update(((node.name, index), operand) for index, operand in enumerate(operands))
    return tuple(map(value, graph.results))
