"""Imports the nodes of a graph, and holds each result against the type that the file declares for it."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

from litesmith.dialects import aten
from litesmith.errors import ConversionError
from litesmith.formats.pytorch.archive import damaged
from litesmith.formats.pytorch.program import Graph, Node, Reference, ScalarType, TensorMeta
from litesmith.importers.pytorch import operators, registry  # noqa: F401 - the first fills the table
from litesmith.importers.pytorch.symbols import Symbols
from litesmith.importers.pytorch.tensor import GraphBuilder, Tensor, Unsupported, default_type
from litesmith.ir import DType, Frame, Location, Type, Value, dims, dtypes
from litesmith.ir.builtin import REFUSAL, unknown_class
from litesmith.ir.names import result_name
from litesmith.ir.verifier import MALFORMED_OP, verify_op

_FRAME = re.compile(r'File "([^"\n]*)", line (\d{1,9})')
_TORCH_ITSELF = re.compile(r"-packages[/\\]torch[/\\]")


def element_type(dtype: ScalarType) -> DType:
    """An opaque type for one that litesmith lacks."""
    return aten.ELEMENT_TYPES.get(dtype.name) or dtypes.named(f"!torch.{dtype.name.replace(' ', '_')}")


class GraphImporter:
    """Builds one graph's ops at the end of the builder's block.

    A call that cannot be converted becomes an unknown op with the reason, which does no harm if it is dead or cut away.
    """

    def __init__(self, b: GraphBuilder, symbols: Symbols, graph: Graph, scope: str = "") -> None:
        self._b, self._symbols, self._graph, self._scope = b, symbols, graph, scope
        self._values: dict[str, Any] = {}

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """The graph's outputs: tensors, Python numbers or None."""
        if len(arguments) != len(self._graph.inputs):
            raise damaged("a graph is called with the wrong number of operands")
        pairs = zip(self._graph.inputs, arguments, strict=True)
        self._values = {input.name: argument for input, argument in pairs if isinstance(input, Reference)}
        for node in self._graph.nodes:
            self._import(node)
        return list(map(self._resolved, self._graph.outputs))

    def _import(self, node: Node) -> None:
        name, overload = _operator_name(node.target)
        arguments = [(key, self._resolved(value, node.name)) for key, value in node.arguments]
        b = self._b
        b.location = location = Location(self._name_of(node), _frames(node.stack_trace), name)
        b.made = []
        try:
            results = self._call(node, name, overload, arguments)
        except (Unsupported, ConversionError, *MALFORMED_OP) as error:
            b.location = location
            results = self._refused(node, name, overload, [value for _, value in arguments], _reason(error))
        for index, (output, result) in enumerate(zip(node.outputs, results, strict=True)):
            if isinstance(output, Reference):
                self._values[output.name] = result
                if isinstance(result, Tensor) and not result.value.name:
                    result.value.name = result_name(location.name, index)

    def _call(self, node: Node, name: str, overload: str, arguments: list[tuple[str, Any]]) -> list[Any]:
        operator = registry.find(name, overload)
        if operator is None:
            raise Unsupported("")
        b, metas = self._b, list(map(self._meta, node.outputs))
        types = [element_type(meta.dtype) for meta in metas if meta]
        types += [x.dtype if isinstance(x, Tensor) else x for _, x in arguments if isinstance(x, (Tensor, DType))]
        if opaque := [dtype.name.removeprefix("!torch.") for dtype in types if dtype.kind == "opaque"]:
            raise Unsupported(f"litesmith has no element type {opaque[0]}")
        if any(meta and not meta.is_dense for meta in metas):
            raise Unsupported("its result is sparse")
        b.operand_meta = self._meta(node.arguments[0][1]) if node.arguments else None
        b.result_metas, b.shape_of = metas, self._symbols.shape
        if name.startswith("aten.") and any(metas) and arguments and arguments[0][0] == "self":
            arguments = [("self", _as_tensor(b, arguments[0][1], [x for _, x in arguments[1:]])), *arguments[1:]]
        location = b.location
        returned = operator.call(b, arguments)
        b.location = location
        for op in b.made:
            verify_op(op)
        results = list(returned) if isinstance(returned, (list, tuple)) else [returned]
        if operator.is_in_place:
            results = [self._in_place(node, operator, arguments[0][1], results[0])]
        elif not operator.is_view:
            results = [result.copy() if isinstance(result, Tensor) else result for result in results]
        if not any(node.outputs):
            return node.outputs
        if len(results) != len(node.outputs):
            raise Unsupported(f"it has {len(results)} results, and the file declares {len(node.outputs)}")
        return [
            self._refused(node, name, overload, [], f"litesmith does not compute its result {index}", index)[0]
            if result is None
            else self._conformed(result, meta)
            for index, (result, meta) in enumerate(zip(results, metas, strict=True))
        ]

    def _in_place(self, node: Node, operator: registry.Operator, target: Tensor, result: Tensor) -> Tensor:
        if operator.is_view:  # Such as `unsqueeze_`, which changes the tensor's shape and not its storage.
            self._values[node.arguments[0][1].name] = result
            return result
        target.write(result.to(target.dtype).expand_as(target))
        return target

    def _conformed(self, result: Any, meta: TensorMeta | None) -> Any:
        if meta is None:
            is_known = isinstance(result, Tensor) and result.is_number and result.value.is_known
            return result.value.array.item() if is_known else result
        declared, value = Type(element_type(meta.dtype), self._symbols.shape(meta)), result.value
        if value.dtype is not declared.dtype or value.type.shape_conflicts(declared.dims):
            raise Unsupported(f"litesmith computes a {value.type} where the file declares a {declared}")
        if not value.type.is_static and value.producer in self._b.made:
            inferred = value.type.dims or dims.unknown_shape(len(meta.sizes))
            value.type = value.type.with_shape(map(self._symbols.refined, inferred, meta.sizes))
        result.is_number = False
        return result

    def _refused(
        self, node: Node, name: str, overload: str, arguments: list[Any], reason: str, only: int | None = None
    ) -> list[Any]:
        b, kind = self._b, unknown_class(f"{name}.{overload or 'default'}")
        attrs = {REFUSAL: reason} if reason else {}
        outputs = node.outputs if only is None else node.outputs[only : only + 1]
        tensors = [
            x for each in arguments for x in (each if isinstance(each, list) else [each]) if isinstance(x, Tensor)
        ]

        def unknown(operands: Sequence[Tensor], types: Sequence[Type]) -> list[Value]:
            return b.create(kind, [x.value for x in operands], dict(attrs), types=types).results

        values = iter(unknown(tensors, [self._type_of(output) for output in outputs if isinstance(output, Reference)]))
        if not name.startswith("aten.") and tensors and self._used.isdisjoint(filter(_is_reference, outputs)):
            unknown(tensors, [])  # A custom operator whose results are unused is called for its effect, so it stays.
        if tensors and registry.functional_name(name):
            tensors[0].write(Tensor(b, unknown(tensors, [tensors[0].value.type])[0]))

        def result(output: Reference) -> Tensor:
            value = next(values)
            if not tensors or self._meta(output) is None:
                return Tensor(b, value, is_number=self._meta(output) is None)
            # For all that we know it is a view, so a write to it makes its operand unknown too.
            return tensors[0].view(
                lambda base: Tensor(b, unknown([base], [value.type])[0]),
                lambda base, new: Tensor(b, unknown([base, new], [base.value.type])[0]),
                value,
            )

        return [result(output) if isinstance(output, Reference) else output for output in outputs]

    @functools.cached_property
    def _used(self) -> set[Reference]:
        arguments = [*self._graph.outputs, *(value for node in self._graph.nodes for _, value in node.arguments)]
        return {x for each in arguments for x in (each if isinstance(each, list) else [each]) if _is_reference(x)}

    def _resolved(self, argument: Any, user: str = "") -> Any:
        if isinstance(argument, Reference):
            if argument.name not in self._values:
                raise damaged(f"'{argument.name}' is used before it is computed")
            return self._values[argument.name]
        if isinstance(argument, list):
            return [self._resolved(each) for each in argument]
        if isinstance(argument, Graph):
            return functools.partial(self._run_inner, argument, f"{self._scope}{user}/")
        return element_type(argument) if isinstance(argument, ScalarType) else argument

    def _run_inner(self, graph: Graph, scope: str, *arguments: Any) -> list[Any]:
        b, outer = self._b, dict(vars(self._b))
        try:
            return GraphImporter(b, self._symbols, graph, scope).run(arguments)
        finally:
            vars(b).update(outer)

    def _meta(self, argument: Any) -> TensorMeta | None:
        return self._graph.tensors.get(argument.name) if isinstance(argument, Reference) else None

    def _type_of(self, output: Reference) -> Type:
        if meta := self._meta(output):
            return Type(element_type(meta.dtype), self._symbols.shape(meta))
        is_float = output.name in self._graph.floats
        return Type(dtypes.I64 if output.name in self._graph.integers else dtypes.F64 if is_float else dtypes.BOOL, ())

    def _name_of(self, node: Node) -> str:
        """The path of the innermost module, and the node's own name: `layer1.0.conv1/conv2d_1`."""
        _, module, *_ = *node.module_stack.rpartition(";")[2].split(","), ""
        return f"{module}/{self._scope}{node.name}".removeprefix("/")


def _as_tensor(b: GraphBuilder, first: Any, others: Sequence[Any]) -> Any:
    """A call on numbers alone, such as `torch.div(length, 2)`, takes the first as a tensor without axes."""
    is_number = first.is_number if isinstance(first, Tensor) else isinstance(first, (int, float))
    if not is_number or any(isinstance(x, Tensor) and not x.is_number for x in others):
        return first
    return b.tensor(first, default_type(first))


def _is_reference(argument: Any) -> bool:
    return isinstance(argument, Reference)


def _operator_name(target: str) -> tuple[str, str]:
    """`torch.ops.aten.add.Tensor` is `aten.add` and `Tensor`. A Python function has no overload."""
    if not target.startswith("torch.ops."):
        return target, ""
    namespace, name, overload, *_ = *target.removeprefix("torch.ops.").split("."), "", ""
    return f"{namespace}.{name}", overload


def _frames(stack_trace: str) -> tuple[Frame, ...]:
    """The model's own lines, innermost first. Those inside PyTorch count only if there are no others."""
    frames = [Frame(file, int(line)) for file, line in reversed(_FRAME.findall(stack_trace))]
    return tuple(frame for frame in frames if not _TORCH_ITSELF.search(frame.file)) or tuple(frames)


def _reason(error: Exception) -> str:
    if isinstance(error, ConversionError):
        return error.problems[0].message
    return str(error) if isinstance(error, (Unsupported, dims.Unknown)) else f"its arguments make no sense ({error})"
