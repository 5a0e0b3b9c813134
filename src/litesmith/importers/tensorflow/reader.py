"""Reads a GraphDef in place. A function is parsed when it is called, and a weight when it is used."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from litesmith.dialects.nodedef.decoding import argument_dtypes, decode_attr, decode_dtype, decode_shape
from litesmith.errors import ConversionError
from litesmith.formats.limits import NODES, check_shape
from litesmith.formats.mapped import MappedFile
from litesmith.formats.protobuf import wire
from litesmith.formats.tensorflow import op_signatures, protos
from litesmith.formats.tensorflow.data_types import NUMBERS
from litesmith.formats.tensorflow.op_signatures import Argument, Signature
from litesmith.importers.tensorflow.annotations import read_annotations
from litesmith.importers.tensorflow.graph import DETECTION_POST_PROCESS, Graph, Node, Tensor, parse_tensor
from litesmith.ir import Dense, dtypes

OUTPUT_SHAPES = "_output_shapes"
OUTPUT_TYPES = "_output_types"  # The result types of a custom op, as TensorFlow 1's tools record them.

_READ_NOTES = (OUTPUT_SHAPES.encode(), OUTPUT_TYPES.encode())
_LARGE = 1 << 14  # Bytes. A larger node is searched for a weight that can stay in the file.
_RAW_FIELDS = {4: None, 5: dtypes.F32, 6: dtypes.F64}  # TensorProto fields that hold raw little-endian data.

# TensorFlow 1's ops on references that are equivalent to an op on values or resources.
_SYNONYMS = {f"Ref{op}": op for op in ("Switch", "Merge", "Enter", "Exit", "NextIteration")} | {
    op: f"{op}V2"
    for op in (
        *("HashTable", "MutableHashTable", "InitializeTable", "InitializeTableFromTextFile"),
        *("LookupTableFind", "LookupTableSize", "LookupTableImport", "LookupTableInsert"),
    )
}


def _of_floats(inputs: str, outputs: str) -> Signature:
    taken, given = (
        tuple(Argument(name, NUMBERS["DT_FLOAT"], "", "", False) for name in names.split())
        for names in (inputs, outputs)
    )
    return Signature(taken, given, {}, {}, frozenset(), False)


# The Object Detection API writes this node into graphs, though TensorFlow has no such op.
_UNREGISTERED = {DETECTION_POST_PROCESS: _of_floats("encodings scores anchors", "boxes classes scores count")}


class GraphFile:
    """The main graph and the function library of one GraphDef."""

    def __init__(self, file: MappedFile, span: wire.Span, op_list: wire.Span = (0, 0)) -> None:
        """`op_list` is a SavedModel's description of the ops that it uses."""
        self._file = file
        self._op_list = op_list
        self._decoded: dict[bytes, tuple[str, Any]] = {}  # Most attributes of a graph are repeats.
        self._functions: dict[str, Graph] = {}
        self._function_spans: dict[str, wire.Span] = {}
        self._signatures: dict[str, Signature | None] = {}
        self.producer = 0
        self.debug_info = b""
        data, nodes = file.data, []
        for number, start, stop in wire.fields(data, *span):
            if number == 1:
                nodes.append(self._node(start, stop))
            elif number == 2:
                self._function_spans |= self._by_name(wire.spans(data, (start, stop), 1))
            elif number == 4:
                self.producer = protos.parse("VersionDef", data[start:stop]).producer
            elif number == 5:
                self.debug_info = data[start:stop]
        for node, inputs in nodes:
            node.inputs = [parse_tensor(name) for name in inputs]
        self.main = Graph("", _indexed(node for node, _ in nodes))
        file.release(span[0], span[1] - span[0])

    def is_function(self, name: str) -> bool:
        return name in self._function_spans

    def function(self, name: object, caller: Node) -> Graph:
        if not isinstance(name, str) or name not in self._function_spans:
            raise caller.error(f"the node calls the function {name!r}, which is not in the file")
        if name not in self._functions:
            self._functions[name] = self._function(name)
        return self._functions[name]

    def signature(self, op: str) -> Signature | None:
        if op not in self._signatures:
            self._signatures[op] = (
                op_signatures.signature_of(op) or _UNREGISTERED.get(op) or self._signature_in_file(op)
            )
        return self._signatures[op]

    def _signature_in_file(self, op: str) -> Signature | None:
        data = self._file.data
        if op in self._function_spans:
            candidates = wire.spans(data, self._function_spans[op], 1)
        else:
            candidates = wire.spans(data, self._op_list, 1)
        op_defs = (protos.parse("OpDef", data[start:stop]) for start, stop in candidates)
        return next((op_signatures.from_op_def(op_def) for op_def in op_defs if op_def.name == op), None)

    def _by_name(self, functions: list[wire.Span]) -> dict[str, wire.Span]:
        data, named = self._file.data, {}
        for span in functions:
            start, stop = wire.first_field(data, wire.first_field(data, span[0])[0])  # The signature's name.
            named[data[start:stop].decode(errors="replace")] = span
        return named

    def _function(self, name: str) -> Graph:
        data, span = self._file.data, self._function_spans[name]
        nodes, header = [], []
        previous = span[0]
        for number, start, stop in wire.fields(data, *span):
            if number == 3:
                nodes.append(self._node(start, stop))
            elif number in (1, 4, 5, 6):
                header.append(data[previous:stop])
            previous = stop
        function = protos.parse("FunctionDef", b"".join(header))
        graph = Graph(name, _indexed(node for node, _ in nodes))
        arguments = {arg.name: (f"%{arg.name}", 0) for arg in function.signature.input_arg}
        for node, inputs in nodes:
            node.inputs = [arguments.get(spelling) or self._output(graph, spelling) for spelling in inputs]
            if node.controls:
                node.controls = [name for name in node.controls if name in graph.nodes or name not in arguments]
        returned = {entry.key: entry.value for entry in function.ret}
        spellings = [returned.get(arg.name, arg.name) for arg in function.signature.output_arg]
        self._file.release(span[0], span[1] - span[0])
        graph = graph._replace(
            arguments=list(arguments.values()),
            results=[arguments.get(spelling) or self._output(graph, spelling) for spelling in spellings],
            targets=sorted(entry.value for entry in function.control_ret),
        )
        return graph._replace(stands_for=read_annotations(graph, {entry.key: entry.value for entry in function.attr}))

    def _output(self, graph: Graph, spelling: str) -> Tensor:
        """Resolves a function's `node:output:index`, where `output` may name a list of results."""
        name, _, rest = spelling.partition(":")
        output, _, index = rest.partition(":")
        offset = int(index) if index.isdecimal() else 0
        node = graph.nodes.get(name)
        if node is None or (signature := self.signature(node.op)) is None or len(signature.outputs) == 1:
            return name, offset
        for argument in signature.outputs:
            if argument.name == output:
                return name, offset
            offset += len(argument_dtypes(signature, argument, node.attrs)) if signature.is_list(argument) else 1
        raise node.error(f"{node.op} has no output named '{output}'")

    def _node(self, start: int, stop: int) -> tuple[Node, list[str]]:
        """A node, and its inputs as they are spelled."""
        data = self._file.data
        large: list[wire.Span] = []
        small = data[start:stop] if stop - start < _LARGE else self._split(start, stop, 5, large)
        message = protos.parse("ShallowNodeDef", small)
        op, inputs = message.op, message.input[:]
        attrs = functools.partial(self._attrs, message.attr[:], large)
        node = Node(message.name, _SYNONYMS.get(op, op), (), (), attrs)
        if b"^" in small and (controls := [name[1:] for name in inputs if name.startswith("^")]):
            node.controls, inputs = controls, [name for name in inputs if not name.startswith("^")]
        if message.HasField("experimental_debug_info"):
            origins = message.experimental_debug_info
            node.origin = "@".join(
                next(iter(names), "") for names in (origins.original_node_names, origins.original_func_names)
            )
        return node, inputs

    def _split(self, start: int, stop: int, wanted: int, large: list[wire.Span]) -> bytes:
        """Returns a message without its large fields numbered `wanted`, and appends their spans to `large`."""
        data, kept = self._file.data, []
        for number, payload, end in wire.fields(data, start, stop):
            if number == wanted and end - payload >= _LARGE:
                large.append((payload, end))
            else:
                kept.append(data[start:end])
            start = end
        self._file.release(large[0][0] if large else stop, 1)
        return b"".join(kept)

    def _attrs(self, entries: Sequence[bytes], large: Sequence[wire.Span]) -> dict[str, Any]:
        decoded = self._decoded
        attrs = dict([decoded.get(entry) or decoded.setdefault(entry, _decode_entry(entry)) for entry in entries])
        for start, stop in large:
            weight = self._weight((start, stop))
            key, attrs[key] = ("value", weight) if weight else _decode_entry(self._file.data[start:stop])
            self._file.release(start, stop - start)
        attrs.pop("", None)
        return attrs

    def _weight(self, entry: wire.Span) -> Dense | None:
        """The attribute `value` as a tensor that stays in the file, if its elements are stored raw."""
        file, data = self._file, self._file.data
        tensors = [span for value in wire.spans(data, entry, 2) for span in wire.spans(data, value, 8)]
        if len(tensors) != 1 or [data[a:b] for a, b in wire.spans(data, entry, 1)] != [b"value"]:
            return None
        number, start, stop = max(wire.fields(data, *tensors[0]), key=lambda field: field[2] - field[1])
        if number not in _RAW_FIELDS:
            return None
        header = protos.parse("TensorProto", self._split(*tensors[0], number, []))
        dtype, shape = decode_dtype(header.dtype), decode_shape(header.tensor_shape).sizes or ()
        if not dtype.bits or _RAW_FIELDS[number] not in (None, dtype):
            return None
        check_shape(shape)
        place = dtype.numpy, start, stop - start
        if stop - start != math.prod(shape) * dtype.numpy.itemsize:
            return None
        return Dense.deferred(dtype, shape, lambda: file.array(*place), pieces=lambda: file.pieces(*place))


def _decode_entry(data: bytes) -> tuple[str, Any]:
    """Decodes an attribute. TensorFlow's internal ones, often unique to a node, are skipped and get the key `""`."""
    if data.startswith((b"_", b"debug_name"), 2) and not data.startswith(_READ_NOTES, 2):
        return "", None
    entry = protos.parse("AttrEntry", data)
    # An XlaCallModule's bytecode may hold weights, which would take up to four times the memory as a `str`.
    return entry.key, (entry.key == "module" and entry.value.s) or decode_attr(entry.value)


def _indexed(nodes: Iterable[Node]) -> dict[str, Node]:
    indexed: dict[str, Node] = {}
    for node in nodes:
        if not node.name or not node.op:
            raise ConversionError("this is no GraphDef, or it is damaged: a node has no name or no op")
        if indexed.setdefault(node.name, node) is not node:
            raise node.error("two nodes have this name")
    NODES.check(len(indexed))
    return indexed
