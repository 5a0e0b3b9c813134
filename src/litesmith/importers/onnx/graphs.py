"""Imports graphs, their subgraphs and the bodies of the functions that they call, node by node."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from litesmith.dialects.onnx import OnnxBuilder, OnnxOp
from litesmith.errors import ConversionError
from litesmith.formats.limits import NESTING, NODES
from litesmith.formats.onnx.protos import Message
from litesmith.importers.onnx import (  # noqa: F401 - these register every upgrade
    control,
    network_upgrades,
    ngrams,
    tensor_upgrades,
)
from litesmith.importers.onnx.boundary import declared_type, true_inputs
from litesmith.importers.onnx.locations import frames_of
from litesmith.importers.onnx.node import Node, Subgraph, Unsupported
from litesmith.importers.onnx.schema_functions import DOMAINS, schema_function
from litesmith.importers.onnx.tensors import TensorReader
from litesmith.importers.onnx.upgrades import apply_upgrades
from litesmith.importers.selection import Selection
from litesmith.ir import Block, Location, Type, Unknown, Value, dtypes, registry
from litesmith.ir.builtin import REFUSAL, unknown_class
from litesmith.ir.ordering import topological_order
from litesmith.ir.verifier import MALFORMED_OP

NEWEST_OPSETS = {"": 29, "ai.onnx.ml": 5, "ai.onnx.preview": 1, "com.microsoft": 1}
"""A later opset may give an op another meaning."""

_SPELLED_AS_CONTRIB = ("QLinearConv", "QLinearMatMul", "SimplifiedLayerNormalization")
_FLOAT, _INT, _STRING, _TENSOR, _GRAPH, _FLOATS, _INTS, _STRINGS, _SPARSE_TENSOR, _TYPE = *range(1, 9), 11, 13
_AFTER_A_GUESS = "it reads the result of an unknown op, whose type the file does not declare"


class Scope(NamedTuple):
    """What the nodes of one graph or function body can see."""

    values: ChainMap[str, Value | None]
    """None stands for an optional input of a function that its caller has left out."""

    opsets: Mapping[str, int]
    declared: Mapping[str, Message]
    """The types that the graph declares. They are often stale, and serve only for the results of unknown ops."""

    arguments: Mapping[str, Any]
    """The attributes that the function was called with."""

    callers: tuple[Location, ...] = ()


class GraphImporter:
    """Imports the graphs of one model. Calls of functions are inlined."""

    def __init__(self, model: Message, tensors: TensorReader, selection: Selection) -> None:
        self._model, self._tensors, self._selection = model, tensors, selection
        self._functions = {(_domain(each.domain), each.name, each.overload): each for each in model.functions}
        self._node_count = 0
        self._guesses: set[Value] = set()  # What follows from the results of an unknown op, whose types we guess.

    def import_into(self, body: Block) -> list[Value]:
        """Imports the main graph, whose inputs are the arguments of `body`, and returns its outputs."""
        scope = Scope(ChainMap({value.name: value for value in body.arguments}), _opsets(self._model), {}, {})
        return self._import_graph(self._model.graph, OnnxBuilder(body), scope)

    def _import_graph(self, graph: Message, b: OnnxBuilder, scope: Scope) -> list[Value]:
        scope = scope._replace(declared={info.name: info.type for info in (*graph.value_info, *graph.output)})
        constants = [(tensor.name, self._tensors.dense(tensor)) for tensor in graph.initializer]
        constants += [(tensor.values.name, self._tensors.sparse(tensor)) for tensor in graph.sparse_initializer]
        for name, dense in constants:
            b.location = Location(name)
            _bind(scope, name, b.constant(dense))
        return self._import_nodes(graph.node, [info.name for info in graph.output], b, scope)

    def _subgraph(self, graph: Message, scope: Scope) -> Subgraph:
        def import_into(b: OnnxBuilder, arguments: Sequence[Value]) -> list[Value]:
            inputs = true_inputs(graph)
            if len(arguments) != len(inputs):
                raise ConversionError(f"a subgraph takes {len(inputs)} inputs, but is given {len(arguments)}")
            values = scope.values.new_child({info.name: value for info, value in zip(inputs, arguments, strict=True)})
            return self._import_graph(graph, b, scope._replace(values=values))

        return Subgraph([declared_type(info.type) for info in graph.input], import_into)

    def _import_nodes(self, nodes: Sequence[Message], outputs: list[str], b: OnnxBuilder, scope: Scope) -> list[Value]:
        self._node_count += len(nodes) + 1
        NODES.check(self._node_count)
        for proto in _in_order(nodes):
            location = b.location = _location(proto, scope)
            try:
                results = self._import_node(proto, b, scope)
            except ConversionError as error:
                error.problems = [problem._replace(at=problem.at or location) for problem in error.problems]
                raise
            except MALFORMED_OP as error:
                message = f"{proto.op_type} has operands or attributes that make no sense ({error})"
                raise ConversionError(message, at=location) from None
            for name, value in zip(proto.output, results, strict=False):
                _bind(scope, name, value)
        return [_required(scope, name) for name in outputs]

    def _import_node(self, proto: Message, b: OnnxBuilder, scope: Scope) -> Sequence[Value]:
        domain = _domain(proto.domain)
        operands = [_lookup(scope, name) if name else None for name in proto.input]
        op_type = f"{domain}.{proto.op_type}" if domain else proto.op_type
        is_guess, made = not self._guesses.isdisjoint(operands), len(b.made)
        try:
            opset, attrs = scope.opsets.get(domain, 1), self._attrs(proto, scope)
            node = Node(op_type, opset, list(operands), attrs, list(proto.output), b)
            results = self._build(node, proto, scope)
            if any(node.outputs[len(results) :]):
                raise Unsupported(f"litesmith computes only its first {len(results)} outputs")
        except (Unsupported, Unknown, ConversionError) as refusal:
            if isinstance(refusal, ConversionError) and not is_guess:
                raise
            for op in reversed(b.made[made:]):
                op.erase()
            reason = _AFTER_A_GUESS if isinstance(refusal, ConversionError) else str(refusal)
            return self._unknown_op(op_type, proto, operands, b, scope, reason)
        if is_guess:
            self._guesses.update(results)
        return results

    def _build(self, node: Node, proto: Message, scope: Scope) -> Sequence[Value]:
        """The outputs by the first definition that there is: the model's own, ours, or the specification's."""
        domain = _domain(proto.domain)
        if function := self._functions.get((domain, proto.op_type, proto.overload)):
            return self._inline(function, node, scope)
        if node.opset > NEWEST_OPSETS.get(domain, node.opset):
            raise Unsupported(f"litesmith knows opsets up to {NEWEST_OPSETS[domain]}, and this is {node.opset}")
        if domain == "ai.onnx.ml":
            from litesmith.importers.onnx import classical  # noqa: F401 - it registers that domain's ops
        if domain == "com.microsoft" or node.op_type in _SPELLED_AS_CONTRIB:
            from litesmith.importers.onnx.contrib import attention, fused, quantized  # noqa: F401 - likewise
        if (results := apply_upgrades(node)) is not None:
            return results
        kind = registry.find(f"onnx.{node.op_type}")
        if kind is not None and issubclass(kind, OnnxOp) and not kind.is_terminator:
            return node.build(kind)
        if domain in DOMAINS and (function := schema_function(node, proto, domain)):
            return self._inline(function, node, scope)
        raise Unsupported("")

    def _unknown_op(
        self, op_type: str, proto: Message, operands: list[Value | None], b: OnnxBuilder, scope: Scope, reason: str
    ) -> list[Value]:
        guess = next((value.dtype for value in operands if value is not None), dtypes.F32)
        declared = [declared_type(scope.declared[name]) if name in scope.declared else None for name in proto.output]
        types = [
            type or Type(self._selection.input(name).dtype or guess, None)
            for name, type in zip(proto.output, declared, strict=True)
        ]
        op = b.create(unknown_class(f"onnx.{op_type}"), operands, {REFUSAL: reason} if reason else {}, types=types)
        self._guesses.update(result for result, type in zip(op.results, declared, strict=True) if type is None)
        return op.results

    def _inline(self, function: Message, node: Node, scope: Scope) -> list[Value]:
        NESTING.check(len(scope.callers) + 1)
        if len(node.operands) > len(function.input) or len(node.outputs) > len(function.output):
            raise ConversionError(f"the call does not fit the inputs and outputs of the function '{function.name}'")
        defaults = {each.name: self._attribute(each, scope) for each in function.attribute_proto}
        inner = Scope(
            scope.values.new_child({name: node.operand(index) for index, name in enumerate(function.input)}),
            {**scope.opsets, **_opsets(function)},
            {},
            defaults | node.attrs,
            (*scope.callers, node.b.location),
        )
        wanted = [name for name, asked in zip(function.output, node.outputs, strict=False) if asked]
        results = iter(self._import_nodes(function.node, wanted, node.b, inner))
        return [next(results) if asked else node.b.none() for asked in node.outputs]

    def _attrs(self, proto: Message, scope: Scope) -> dict[str, Any]:
        attrs = {}
        for attribute in proto.attribute:
            if not attribute.ref_attr_name:
                attrs[attribute.name] = self._attribute(attribute, scope)
            elif attribute.ref_attr_name in scope.arguments:
                attrs[attribute.name] = scope.arguments[attribute.ref_attr_name]
        return attrs

    def _attribute(self, proto: Message, scope: Scope) -> Any:
        kind = proto.type
        if kind in (_INT, _FLOAT):
            return proto.i if kind == _INT else proto.f
        if kind in (_INTS, _FLOATS):
            return tuple(proto.ints if kind == _INTS else proto.floats)
        if kind in (_STRING, _STRINGS):
            return _text(proto.s) if kind == _STRING else tuple(map(_text, proto.strings))
        if kind in (_TENSOR, _SPARSE_TENSOR):
            return self._tensors.dense(proto.t) if kind == _TENSOR else self._tensors.sparse(proto.sparse_tensor)
        if kind in (_GRAPH, _TYPE):
            return self._subgraph(proto.g, scope) if kind == _GRAPH else declared_type(proto.tp)
        raise Unsupported(f"its attribute '{proto.name}' is of a type that litesmith does not read")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(proto: Message) -> dict[str, int]:
    return {_domain(opset.domain): opset.version for opset in proto.opset_import}


def _location(proto: Message, scope: Scope) -> Location:
    name = proto.name or next(filter(None, proto.output), "")
    if not scope.callers:
        return Location(name, frames_of(proto), proto.op_type)
    caller = scope.callers[-1]
    return Location(f"{caller.name}/{name}", frames_of(proto) or caller.frames, proto.op_type)


def _bind(scope: Scope, name: str, value: Value) -> None:
    if name:
        scope.values[name] = value
        if not scope.callers:  # The names in a function's body repeat with each call.
            value.name = value.name or name


def _lookup(scope: Scope, name: str) -> Value | None:
    try:
        return scope.values[name]
    except KeyError:
        raise ConversionError(f"the file is damaged: nothing computes the tensor '{name}'") from None


def _required(scope: Scope, name: str) -> Value:
    if (value := _lookup(scope, name)) is None:
        raise ConversionError(f"a function returns its input '{name}', which its caller has left out")
    return value


def _in_order(nodes: Sequence[Message]) -> list[Message]:
    """Each node after those whose outputs it reads. Files should be in this order, but not all are."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    waits = {index: [makers[name] for name in _names_read(node) if name in makers] for index, node in enumerate(nodes)}
    order = topological_order(waits)
    if len(order) < len(nodes):
        raise ConversionError("the file is damaged: some of its nodes depend on their own outputs")
    return [nodes[index] for index in order]


def _names_read(node: Message) -> list[str]:
    """The inputs of a node, and the names that its subgraphs take from around them."""
    names = list(node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.type == _GRAPH):
        own = {each.name for each in (*graph.input, *graph.initializer)}.union(*(inner.output for inner in graph.node))
        read = [name for inner in graph.node for name in _names_read(inner)] + [info.name for info in graph.output]
        names += [name for name in read if name not in own]
    return names
