"""The inputs and outputs of a function that is being imported, with the cuts that the user asked for."""

from __future__ import annotations

from collections.abc import Iterable

from litesmith.importers.selection import Selection, tensor_name
from litesmith.importers.tensorflow.graph import Graph, Tensor, parse_tensor
from litesmith.ir import Block, Type, Value


class Boundary:
    """The inputs and outputs of an import. A tensor in an outer graph shadows one of the same name in a callee."""

    def __init__(self, selection: Selection, cuts: Iterable[str] = (), fetches: Iterable[str] = ()) -> None:
        self.selection = selection
        self.body = Block()
        self.inputs: dict[str, Value] = {}
        self.fetched: dict[str, Value] = {}
        self.keeps_shapes = True  # Whether the shapes that the file records still hold for these inputs.
        self.seen: list[tuple[str, Graph]] = []
        self._cuts = list(map(tensor_name, cuts))
        self._fetches = list(map(tensor_name, fetches))

    def input(self, name: str, declared: Type) -> Value:
        if name not in self.inputs:
            wanted = self.selection.input(name).applied_to(declared)
            self.keeps_shapes &= _refines(wanted.sizes, declared.sizes)
            self.inputs[name] = self.body.add_argument(wanted, name)
        return self.inputs[name]

    def cuts_in(self, graph: Graph, prefix: str) -> dict[str, Tensor]:
        """Returns the cuts in `graph`. Those with a given shape come first, as other shapes may depend on them."""
        found = _take(self._cuts, graph, prefix)
        return dict(sorted(found.items(), key=lambda item: self.selection.input(item[0]).shape is None))

    def fetches_in(self, graph: Graph, prefix: str) -> dict[str, Tensor]:
        self.seen.append((prefix, graph))
        return _take(self._fetches, graph, prefix)

    def names_seen(self) -> list[str]:
        nodes = [prefix + name for prefix, graph in self.seen for name in graph.nodes]
        return [*map(tensor_name, (*self.inputs, *self.fetched)), *nodes]


def _take(names: list[str], graph: Graph, prefix: str) -> dict[str, Tensor]:
    tensors = {name: parse_tensor(name.removeprefix(prefix)) for name in names if name.startswith(prefix)}
    found = {name: tensor for name, tensor in tensors.items() if tensor[0] in graph.nodes}
    names[:] = [name for name in names if name not in found]
    return found


def _refines(sizes: tuple[int, ...] | None, declared: tuple[int, ...] | None) -> bool:
    if sizes is None or declared is None:
        return declared is None
    return len(sizes) == len(declared) and all(old in (-1, new) for new, old in zip(sizes, declared, strict=True))
