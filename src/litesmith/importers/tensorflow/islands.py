"""Imports a GraphDef as it is, node for node, in the tf_executor dialect. Nothing is inlined, raised or dropped."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from litesmith.dialects.nodedef.decoding import decode_dtype
from litesmith.dialects.other import executor
from litesmith.errors import ConversionError, UsageError
from litesmith.importers.selection import Selection
from litesmith.importers.tensorflow.graph import Graph, Node, Tensor, parse_tensor
from litesmith.importers.tensorflow.graphdef import open_graphdef, source_stacks
from litesmith.importers.tensorflow.op_creation import declared_sizes, make_op, result_dtypes
from litesmith.importers.tensorflow.reader import GraphFile
from litesmith.ir import Block, Function, Location, Module, Op, Return, Type, Value, dtypes, op_class
from litesmith.ir.attributes import SymbolRef, TypedInt
from litesmith.ir.names import result_name
from litesmith.ir.ordering import topological_order
from litesmith.ir.types import CONTROL, TOKEN

_V1_CONTROL_FLOW = ("Switch", "_SwitchN", "Merge", "Enter", "Exit", "LoopCond", "ControlTrigger")
_FUNCTIONAL = ("If", "Case", "While")


def import_islands(path: Path, selection: Selection, *, is_text: bool = False) -> Module:
    """Imports a graph, with the selected inputs as the arguments of `@main` and the outputs as its results."""
    file = open_graphdef(path, is_text=is_text)
    importer = _Importer(file, selection)
    module = Module.create([importer.main()])
    for name, caller in importer.called:
        module.body.insert(importer.function(name, caller))
    module.attrs["tf.versions"] = {"producer": TypedInt(file.producer, dtypes.I32)}
    return module


class _Importer:
    def __init__(self, file: GraphFile, selection: Selection) -> None:
        self.called: list[tuple[str, Node]] = []  # Grows as functions are imported.
        self._is_called: set[str] = set()
        self._file, self._selection = file, selection
        self._stacks = source_stacks(file, selection)

    def main(self) -> Function:
        inputs, outputs = [spec.name for spec in self._selection.inputs], list(self._selection.outputs)
        graph = self._file.main._replace(
            arguments=list(map(self._tensor, inputs)), results=list(map(self._tensor, outputs))
        )
        types = []
        for spec, (name, index) in zip(self._selection.inputs, graph.arguments, strict=True):
            node = graph.nodes[name]
            elements = result_dtypes(node, self._file.signature(node.op), graph, [])
            if index >= len(elements):
                raise UsageError(f"the node '{name}' has no output {index}")
            types.append(spec.applied_to(Type.of(elements[index], declared_sizes(node, index, "shape"))))
        function = self._function("main", graph, types)
        if inputs or outputs:
            function.attrs["tf.entry_function"] = {"inputs": ",".join(inputs), "outputs": ",".join(outputs)}
        return function

    def function(self, name: str, caller: Node) -> Function:
        graph, signature = self._file.function(name, caller), self._file.signature(name)
        if signature is None or not all(argument.data_type for argument in signature.inputs):
            raise caller.error(f"the function '{name}' leaves the types of its arguments to attributes")
        function = self._function(name, graph, [Type(decode_dtype(each.data_type), None) for each in signature.inputs])
        function.attrs["sym_visibility"] = "private"
        return function

    def _tensor(self, name: str) -> Tensor:
        tensor = parse_tensor(name)
        if tensor[0] not in self._file.main.nodes:
            raise UsageError(f"the graph has no node '{tensor[0]}'")
        return tensor

    def _function(self, name: str, graph: Graph, types: list[Type]) -> Function:
        outer, body = Block(types), Block()
        values = dict(zip(graph.arguments, outer.arguments, strict=True))
        for (node_name, _), argument in values.items():
            argument.name = node_name.removeprefix("%")
        controls: dict[str, Value] = {}
        sources: dict[Node, Op] = {}
        made: Op
        for node in _nodes(graph):
            if node.op == "NextIteration":
                element = result_dtypes(node, self._file.signature(node.op), graph, [])[0]
                results = [Type(element, None), TOKEN, CONTROL]
                made = sources[node] = executor.NextIterationSource((), None, results, (), self._location(node, graph))
            else:
                made = self._node(node, graph, *_edges(node, values, controls))
            body.insert(made)
            controls[node.name] = made.results[-1]
            for index, value in enumerate(executor.data_of(made.results)):
                values.setdefault((node.name, index), value)
        for node, source in sources.items():
            data, waits = _edges(node, values, controls)
            body.insert(executor.NextIterationSink([source.results[1], *data, *waits], location=source.location))
        fetched, targets = _edges(Node(name, "", graph.results, graph.targets), values, controls)
        body.insert(executor.Fetch(fetched + targets))
        outer.insert(holder := executor.Graph((), None, [value.type for value in fetched], [body]))
        outer.insert(Return(holder.results))
        return Function.create(name, outer)

    def _node(self, node: Node, graph: Graph, operands: list[Value], controls: list[Value]) -> Op:
        location = self._location(node, graph)
        op = make_op(node, self._file.signature(node.op), operands, graph, location)
        types = [result.type for result in op.results]
        if node.op == "Placeholder":
            types = [Type.of(op.result.dtype, declared_sizes(node, 0, "shape"))]
        attrs, name = op.attrs, node.op
        op.erase()
        if name in _V1_CONTROL_FLOW:
            types[1:] = [Type(dtypes.I32, ())] if name == "Merge" else types[1:]
            return op_class(f"tf_executor.{name}")(operands + controls, attrs, [*types, CONTROL], (), location)
        if self._file.is_function(name):
            attrs, name = attrs | {"f": SymbolRef(name)}, "LegacyCall"
        elif name.removeprefix("Stateless") in _FUNCTIONAL:
            attrs, name = attrs | {"is_stateless": name not in _FUNCTIONAL}, name.removeprefix("Stateless")
        for callee in _symbols(attrs):
            if callee not in self._is_called:
                self._is_called.add(callee)
                self.called.append((callee, node))
        op = op_class(f"tf.{name}")(operands, attrs, types, (), location)
        for index, result in enumerate(op.results):
            result.name = result_name(node.name, index)
        return executor.Island.holding([op], op.results, controls, location)

    def _location(self, node: Node, graph: Graph) -> Location:
        return Location(node.name, self._stacks.frames(f"{node.name}@{graph.name}") if self._stacks else (), node.op)


def _nodes(graph: Graph) -> list[Node]:
    """Returns the nodes that the results need, or all, in topological order apart from back edges."""
    given = set(graph.arguments)
    nodes = graph.nodes
    if graph.results and not graph.name:
        needed = {node.name for node in graph.ordered(allow_cycles=True)}
        nodes = {name: node for name, node in nodes.items() if name in needed}
    waits: dict[str, list[str]] = {}
    for name, node in nodes.items():
        waits[name] = [] if node.op == "NextIteration" else graph.needs(node.inputs, node.controls, given)
        if missing := [earlier for earlier in waits[name] if earlier not in nodes]:
            raise node.error(f"the graph refers to the node '{missing[0]}', which is not in it")
    order = topological_order(waits)
    if len(order) < len(waits):
        raise nodes[min(waits.keys() - order)].error("the node depends on a cycle that is no loop")
    return [nodes[name] for name in order if (name, 0) not in given or nodes[name].op != "Placeholder"]


def _edges(node: Node, values: dict[Tensor, Value], controls: dict[str, Value]) -> tuple[list[Value], list[Value]]:
    for name, index in node.inputs:
        if (name, index) not in values:
            raise ConversionError(f"the node '{name}' has no output {index}", at=Location(node.name))
    return [values[tensor] for tensor in node.inputs], [controls[name] for name in node.controls if name in controls]


def _symbols(attrs: dict[str, Any]) -> Iterator[str]:
    for value in attrs.values():
        yield from (
            item for item in (value if type(value) is tuple else (value,)) if isinstance(item, SymbolRef) and item
        )
