"""Writes blocks as nodes. Regions and called functions go to the library, with what they capture as arguments."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from litesmith.dialects import tf
from litesmith.dialects.common.control import Branching, Conditional, Loop
from litesmith.dialects.nodedef.encoding import encode_attr, encode_dtype, new_node, node_def, node_name, output_names
from litesmith.errors import ConversionError, Problem
from litesmith.exporters.tensorflow.executor import write_executor_graph
from litesmith.formats.tensorflow import protos
from litesmith.formats.tensorflow.op_signatures import signature_of
from litesmith.ir import Block, CallOp, ConstantOp, Dense, DType, Effect, Function, Module, Op, Type, Value, dtypes
from litesmith.ir.attributes import ShapeAttr, SymbolRef
from litesmith.ir.names import UniqueNames, result_name

VERSIONS = {"producer": 1766, "min_consumer": 12}  # As TensorFlow 2.16 writes them.


class Resource(NamedTuple):
    """A node of the main graph that makes a handle. Functions get it as an argument."""

    node: str

    @property
    def dtype(self) -> DType:
        return dtypes.RESOURCE


Source: TypeAlias = Value | Resource


class Library:
    """A file's function library. `resource_for` maps a constant or a handle op to its resource in the main graph."""

    def __init__(self, module: Module, resource_for: Callable[[Op], Resource | None] = lambda op: None) -> None:
        _require_tf_ops(module)
        self.resource_for = resource_for
        self.function_defs: list[protos.Message] = []
        self._functions = {function.sym_name: function for function in module.functions}
        self._written: dict[str, FunctionWriter] = {}
        self._names = UniqueNames()

    def function(self, name: str) -> FunctionWriter:
        if name not in self._written:
            function = self._functions.get(name)
            if function is None or not function.is_defined:
                raise ConversionError(f"the function '{name}' is called, but is not defined")
            self._written[name] = writer = FunctionWriter(self, name, function.body, {})
            writer.fill()
            writer.finish(function.body.results)
        return self._written[name]

    def unused_name(self, wanted: str) -> SymbolRef:
        """Returns a unique function name. Its prefix prevents a clash with an op's name."""
        return SymbolRef(self._names.take("__inference_" + re.sub(r"\W", "_", wanted, flags=re.ASCII)))


class GraphWriter:
    """Writes the main graph. Ops with effects are chained by control edges, in the order of their block."""

    def __init__(self, library: Library, emit: Callable[[protos.Message], None], reserved: Iterable[str] = ()) -> None:
        self.library = library
        self.emit = emit
        self.names = UniqueNames(reserved=reserved)
        self.tensors: dict[Source, str] = {}
        self.effect = Effect.NONE
        self.is_stateful = False
        self.writes: list[str] = []  # The last write, if there has been one.
        self._reads: list[str] = []

    def tensor(self, source: Source) -> str:
        return source.node if isinstance(source, Resource) else self.tensors[source]

    def spell(self, node: str, index: int, output: str) -> str:
        return result_name(node, index)

    def add(self, op: str, name: str, inputs: Sequence[str] = (), **attrs: Any) -> str:
        name = self.names.take(node_name(name))
        self.emit(new_node(op, name, inputs, attrs))
        return name

    def write_block(self, block: Block) -> None:
        for op in block.ops()[:-1]:
            if op.name == "tf_executor.graph":
                write_executor_graph(self, op)
            else:
                self.write(op)

    def write(self, op: Op, controls: Sequence[str] = ()) -> str | None:
        """Writes an op and returns its node's name, or None for a handle that the main graph creates."""
        wanted = (op.results[0].name.partition(":")[0] if op.results else "") or op.location.name or op.source_name
        resource = self.library.resource_for(op)
        if isinstance(op, ConstantOp):
            return self._write_constant(op, wanted, resource, controls)
        if resource:
            self.tensors[op.result] = self.tensor(resource)
            return None
        if isinstance(op, CallOp) and op.callee:  # An XlaCallModule that still holds its bytecode has no callee.
            return self.call(self.library.function(op.callee), wanted, op.operands, op.results, controls)
        if isinstance(op, (Branching, Loop)):
            return self._write_regions(op, wanted, controls)
        return self._write_plain(op, wanted, controls)

    def call(
        self,
        callee: FunctionWriter,
        name: str,
        operands: Sequence[Value],
        results: Sequence[Value],
        controls: Sequence[str] = (),
    ) -> str:
        sources = [*operands, *callee.captured]
        attrs: dict[str, Any] = {"f": callee.name, "Tin": _dtypes(sources), "Tout": _dtypes(results)}
        op = "StatefulPartitionedCall" if callee.is_stateful else "PartitionedCall"
        return self._add_caller(op, name, [callee], sources, results, attrs, controls)

    def forget_order(self) -> None:
        """Starts a new chain of control edges, as each signature needs."""
        self.writes, self._reads = [], []

    def _write_constant(self, op: ConstantOp, wanted: str, resource: Resource | None, controls: Sequence[str]) -> str:
        dtype = op.result.dtype
        inputs = [f"^{control}" for control in controls]
        if resource:
            self.is_stateful = True
            name = self.add("ReadVariableOp", wanted, [self.tensor(resource), *inputs], dtype=dtype)
        else:
            try:
                name = self.add("Const", wanted, inputs, dtype=dtype, value=_stored(op))
            except ConversionError as error:
                raise op.invalid(error.problems[0].message) from None
        self.tensors[op.result] = self.spell(name, 0, "value:0" if resource else "output:0")
        return name

    def _write_plain(self, op: Op, wanted: str, controls: Sequence[str]) -> str:
        signature = signature_of(op.source_name)
        is_stateful = signature is None or signature.is_stateful
        self.is_stateful |= is_stateful
        name = self.names.take(node_name(wanted))
        inputs = [self.tensor(operand) for operand in op.operands]
        has_state = is_stateful and op.name != "tf.XlaCallModule"
        ordering = self._order(name, op.effect if has_state or op.effect is Effect.WRITES else Effect.NONE, controls)
        node = node_def(self._with_library_names(op), name, inputs + ordering)
        if op.name == "tf.XlaScatter" and op.regions:
            node.attr.add(key="update_computation", value=encode_attr(self._write_combiner(op, wanted)))
        if _is_grouped_convolution(op):
            # Otherwise TensorFlow fuses it with its bias at load time, into an op that cannot run groups.
            node.attr.add(key="_grappler_do_not_remove", value=encode_attr(True))
        self.emit(node)
        outputs = output_names(op) if isinstance(self, FunctionWriter) else [""] * len(op.results)
        for index, (result, output) in enumerate(zip(op.results, outputs, strict=True)):
            self.tensors[result] = self.spell(name, index, output)
        return name

    def _write_combiner(self, op: Op, wanted: str) -> SymbolRef:
        """Writes the op's region as a function, and returns its name."""
        part = FunctionWriter(self.library, wanted, op.regions[0], {})
        part.fill()
        if part.captured:
            raise op.invalid("has a function that uses more than its two arguments")
        part.finish(op.regions[0].results)
        return SymbolRef(part.name)

    def _with_library_names(self, op: Op) -> Op:
        """Returns `op` with its function references renamed to those in the library, as for a `tf.While`."""

        def renamed(value: Any) -> Any:
            if type(value) is tuple and value and isinstance(value[0], SymbolRef):
                return tuple(map(renamed, value))
            if not isinstance(value, SymbolRef):
                return value
            callee = self.library.function(value)
            if callee.captured:
                raise op.invalid("names a function that holds variables; convert it to region form first")
            return callee.name

        attrs = {key: value if key.startswith("_") else renamed(value) for key, value in op.attrs.items()}
        if all(attrs[key] is value for key, value in op.attrs.items()):
            return op
        return type(op)([Value(v.type) for v in op.operands], attrs, [r.type for r in op.results], (), op.location)

    def _write_regions(self, op: Branching | Loop, wanted: str, controls: Sequence[str]) -> str:
        captured: dict[Source, str] = {}
        parts = [FunctionWriter(self.library, wanted, region, captured) for region in op.regions]
        for part in parts:
            part.fill()
        sources: list[Source] = [*op.operands, *captured]
        attrs: dict[str, Any]
        if isinstance(op, Loop):
            parts[0].finish(op.condition.results[:1])
            parts[1].finish([*op.body.results, *captured])
            kind, attrs = "While", {"cond": parts[0].name, "body": parts[1].name, "T": _dtypes(sources)}
            around = [source.type if isinstance(source, Value) else Type(source.dtype, ()) for source in captured]
            attrs["output_shapes"] = (*(argument.type for argument in op.body.arguments), *around)
        else:
            for part, region in zip(parts, op.regions, strict=True):
                part.finish(region.results)
            attrs = {"Tin": _dtypes(captured), "Tout": _dtypes(op.results)}
            attrs["output_shapes"] = tuple(result.type for result in op.results)
            if isinstance(op, Conditional):
                kind = "If"
                attrs |= {"Tcond": op.selector.dtype, "then_branch": parts[0].name, "else_branch": parts[1].name}
            else:
                kind, attrs["branches"] = "Case", tuple(part.name for part in parts)
        kind = kind if any(part.is_stateful for part in parts) else f"Stateless{kind}"
        return self._add_caller(kind, wanted, parts, sources, op.results, attrs, controls)

    def _add_caller(
        self,
        op: str,
        name: str,
        callees: Sequence[FunctionWriter],
        sources: Sequence[Source],
        results: Sequence[Value],
        attrs: dict[str, Any],
        controls: Sequence[str],
    ) -> str:
        self.is_stateful |= any(callee.is_stateful for callee in callees)
        if "output_shapes" not in attrs:
            attrs["_output_shapes"] = tuple(ShapeAttr(result.type.sizes) for result in results)
        name = self.names.take(node_name(name))
        inputs = [self.tensor(source) for source in sources]
        self.emit(new_node(op, name, inputs + self._order(name, max(c.effect for c in callees), controls), attrs))
        for index, result in enumerate(results):
            self.tensors[result] = self.spell(name, index, f"output:{index}")
        return name

    def _order(self, name: str, effect: Effect, controls: Sequence[str]) -> list[str]:
        """The control inputs of a node with this effect."""
        self.effect = max(self.effect, effect)
        before = [] if effect is Effect.NONE else self.writes + (self._reads if effect is Effect.WRITES else [])
        if effect is Effect.WRITES:
            self.writes, self._reads = [name], []
        elif effect is Effect.READS:
            self._reads.append(name)
        return [f"^{node}" for node in dict.fromkeys((*controls, *before))]


class FunctionWriter(GraphWriter):
    """Writes a FunctionDef. The regions of one op share `captured`, since they have to take the same arguments."""

    def __init__(self, library: Library, name: str, block: Block, captured: dict[Source, str]) -> None:
        self._nodes: list[protos.Message] = []
        super().__init__(library, self._nodes.append)
        self.name = library.unused_name(name)
        self.captured = captured
        self._block = block
        self._arguments = {value: f"arg_{index}_" for index, value in enumerate(block.arguments)}
        self.tensors.update(self._arguments.items())

    def tensor(self, source: Source) -> str:
        if source not in self.tensors:
            # A constant is copied, because shape inference and XLA cannot see through an argument.
            if isinstance(source, Value) and isinstance(source.producer, ConstantOp):
                self.write(source.producer)
            else:
                self.tensors[source] = self.captured.setdefault(source, f"capture_{len(self.captured)}_")
        return self.tensors[source]

    def spell(self, node: str, index: int, output: str) -> str:
        return f"{node}:{output}"

    def fill(self) -> None:
        self.write_block(self._block)
        for value in self._block.results:
            self.tensor(value)

    def finish(self, results: Sequence[Source]) -> None:
        returned = {}
        for index, result in enumerate(results):
            # Once TensorFlow has inlined a call, it drops the writes that no result waits for.
            inputs = [self.tensor(result), *(f"^{write}" for write in self.writes)]
            copy = self.add("Identity", "Identity", inputs, T=result.dtype)
            returned[f"result_{index}_"] = f"{copy}:output:0"
        arguments: dict[Source, str] = {**self._arguments, **self.captured}  # type: ignore[dict-item]
        signature = {
            "name": str(self.name),
            "input_arg": [{"name": name, "type": encode_dtype(source.dtype)} for source, name in arguments.items()],
            "output_arg": [
                {"name": name, "type": encode_dtype(r.dtype)} for name, r in zip(returned, results, strict=True)
            ],
            "is_stateful": self.is_stateful,
            "control_output": self.writes,
        }
        self.library.function_defs.append(
            protos.new(
                "FunctionDef",
                signature=signature,
                node_def=self._nodes,
                ret=[{"key": key, "value": value} for key, value in returned.items()],
                control_ret=[{"key": name, "value": name} for name in self.writes],
            )
        )
        self._nodes.clear()


def _dtypes(sources: Iterable[Source]) -> tuple[DType, ...]:
    return tuple(source.dtype for source in sources)


def _is_grouped_convolution(op: Op) -> bool:
    if not isinstance(op, (tf.Conv2D, tf.Conv3D)) or None in (op.x.type.dims, op.filter.type.dims):
        return False
    return op.x.shape[op.channel_axis] != op.filter.shape[-2]


def _stored(op: ConstantOp) -> Dense:
    if op.result.constant is None:
        raise ConversionError("has a value that is no tensor")
    return op.result.constant


def _require_tf_ops(module: Module) -> None:
    foreign: dict[str, Op] = {}
    for op in module.walk():
        is_structure = op.is_terminator or isinstance(op, (Function, CallOp, ConstantOp))
        if not (is_structure or op.dialect in ("tf", "tf_executor")) or any(r.type.quant for r in op.results):
            foreign.setdefault(op.name, op)
    if foreign:
        hint = "a GraphDef and a SavedModel hold only tf ops on plain types"
        raise ConversionError(
            [Problem(f"'{name}' cannot be written for TensorFlow", op.location, hint) for name, op in foreign.items()]
        )
