"""A TensorFlow graph as its file has it: named nodes in no order, with edges of data and of control."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from litesmith.dialects.tf.stubs import Implemented
from litesmith.errors import ConversionError
from litesmith.ir import Location

Tensor: TypeAlias = tuple[str, int]
"""A node's name, and the index of one of its results."""

DETECTION_POST_PROCESS = "TFLite_Detection_PostProcess"


class Node:
    """A node of a graph. `attrs` are decoded on first use, since most nodes of a SavedModel are never read."""

    __slots__ = ("_attrs", "controls", "inputs", "name", "op", "origin")

    def __init__(
        self,
        name: str,
        op: str,
        inputs: Sequence[Tensor] = (),
        controls: Sequence[str] = (),
        attrs: dict[str, Any] | Callable[[], dict[str, Any]] = dict,
    ) -> None:
        self.name = name
        self.op = op
        self.inputs = inputs
        self.controls = controls
        self.origin = ""  # The key of its source stack, if it was renamed since that was recorded.
        self._attrs = attrs

    @property
    def attrs(self) -> dict[str, Any]:
        if not isinstance(self._attrs, dict):
            try:
                self._attrs = self._attrs()
            except ConversionError as error:
                raise self.error(error.problems[0].message, error.problems[0].hint) from None
        return self._attrs

    def error(self, message: str, hint: str | None = None) -> ConversionError:
        return ConversionError(message, at=Location(self.name), hint=hint)


class Graph(NamedTuple):
    """A function, or a part of the main graph. The producers of `arguments` are not part of it."""

    name: str
    nodes: dict[str, Node]
    arguments: Sequence[Tensor] = ()
    results: Sequence[Tensor] = ()
    targets: Sequence[str] = ()  # Nodes that run for their effects.
    stands_for: Implemented | None = None  # If set, the body is a stub and must not be converted.

    def needs(self, tensors: Iterable[Tensor], controls: Iterable[str], given: set[Tensor]) -> list[str]:
        """Returns the source nodes of these data and control edges, except for those that are arguments."""
        names = [tensor[0] for tensor in tensors if tensor not in given]
        return names + [name for name in controls if (name, 0) not in given] if controls else names

    def ordered(self, *, allow_cycles: bool = False) -> list[Node]:
        """Returns the nodes that the results and targets depend on, in topological order."""
        given = set(self.arguments)
        order: list[Node] = []
        is_done: dict[str, bool] = {}
        root = Node("", "")
        path = [(root, iter(self.needs(self.results, self.targets, given)))]
        while path:
            node, pending = path[-1]
            for name in pending:
                if name not in is_done:
                    if (needed := self.nodes.get(name)) is None:
                        raise node.error(f"the graph refers to the node '{name}', which is not in it")
                    is_done[name] = False
                    path.append((needed, iter(self.needs(needed.inputs, needed.controls, given))))
                    break
                if not is_done[name] and not allow_cycles:
                    hint = "if it lies inside a loop, choose an --output outside the loop"
                    raise node.error(f"the node depends on itself, by way of '{name}'", hint)
            else:
                is_done[node.name] = True
                order.append(path.pop()[0])
        return order[:-1]

    def source_of(self, tensor: Tensor) -> Tensor:
        """The tensor behind any Identity nodes."""
        for _ in range(len(self.nodes)):
            node = self.nodes.get(tensor[0])
            if node is None or node.op != "Identity" or not node.inputs or tensor in self.arguments:
                break
            tensor = node.inputs[0]
        return tensor

    def unused_name(self, wanted: str) -> str:
        while wanted in self.nodes:
            wanted += "_"
        return wanted


def parse_tensor(name: str) -> Tensor:
    node, colon, index = name.rpartition(":")
    return (node, int(index)) if colon and index.isdecimal() else (name, 0)
