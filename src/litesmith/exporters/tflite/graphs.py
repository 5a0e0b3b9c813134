"""Functions and regions as subgraphs. The module is only read, never changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from litesmith.dialects.common.control import Conditional, Loop
from litesmith.dialects.common.state import Handle
from litesmith.dialects.other.quant import Statistics
from litesmith.dialects.tfl import TransposeConv
from litesmith.dialects.tfl.arrays import SparseConstant
from litesmith.dialects.tfl.custom import Custom
from litesmith.dialects.tfl.external import ExternalConstant
from litesmith.errors import ConversionError, Problem
from litesmith.exporters.tflite.buffers import Buffers
from litesmith.exporters.tflite.options import options_of
from litesmith.exporters.tflite.tensors import Tensors
from litesmith.formats.tflite import schema
from litesmith.formats.tflite.builtins import BY_OP_NAME, FUNCTION_OPTIONS, LSTM_INTERMEDIATES, Builtin
from litesmith.formats.tflite.flatbuffer import Row
from litesmith.formats.tflite.sparsity import Layout
from litesmith.ir import Block, Call, Dense, Function, Module, Op, Type, Value
from litesmith.ir.dtypes import I32
from litesmith.ir.types import NONE
from litesmith.targets.versions import Release, release, version_of


class Graphs:
    """All the subgraphs of a model, and what they share. The signatures come first."""

    def __init__(self, module: Module, buffers: Buffers) -> None:
        self.buffers = buffers
        self.rows: list[Row] = []
        self.ops: list[dict[int, Op]] = []  # For each subgraph, the op behind each operator.
        self.indices: dict[Function, dict[Value, int]] = {}  # The tensor of each value.
        self.codes: dict[tuple[int, int, str | None], int] = {}  # (builtin code, version, custom code) -> index
        self.runtime: Release = release("1.5")
        self.problems: list[Problem] = []
        self.external_groups = {"": 0}  # The runtime reserves group 0.
        self.external_buffers: list[Row] = []
        self._functions = {function.sym_name: function for function in module.functions}
        self._numbers: dict[Function, int] = {}
        entries = module.entries
        self._numbers.update((function, self.reserve()) for function in entries)
        for function in entries:
            self._build_function(function)
        if self.problems:
            raise ConversionError(self.problems)

    def reserve(self) -> int:
        self.rows.append({})
        self.ops.append({})
        return len(self.rows) - 1

    def add_external(self, op: ExternalConstant) -> int:
        """Lists the constant's data as an external buffer, and returns its id. 0 stands for none."""
        fields, id = op.buffer.fields, len(self.external_buffers) + 1
        group = self.external_groups.setdefault(fields["group_name"], len(self.external_groups))
        place = {name: fields.get(name) for name in ("offset", "length", "packing")}
        self.external_buffers.append({"id": id, "group": group, **place})
        return id

    def function(self, name: str, user: Op) -> Function:
        function = self._functions.get(name)
        if function is None or not function.is_defined:
            raise user.invalid(f"refers to the function @{name}, which is not defined")
        return function

    def number_of(self, name: str, user: Op) -> int:
        function = self.function(name, user)
        if function not in self._numbers:
            self._numbers[function] = self.reserve()
            self._build_function(function)
        return self._numbers[function]

    def _build_function(self, function: Function) -> None:
        graph = _Graph(self, self._numbers[function])
        graph.names.update(zip(function.body.results, function.output_names, strict=True))
        graph.names.update(zip(function.arguments, function.input_names, strict=True))
        graph.build(function.body)
        self.rows[self._numbers[function]] = graph.row(function.sym_name)
        self.indices[function] = graph.indices


class _Graph:
    def __init__(self, model: Graphs, number: int) -> None:
        self.model = model
        self.number = number
        self.tensors = Tensors(model.buffers)
        self.names: dict[Value, str] = {}  # Generated names for unnamed values.
        self.indices: dict[Value, int] = {}
        self._inputs: list[int] = []
        self._outputs: list[int] = []
        self._operators: list[Row] = []
        self._calls: list[Function] = []

    def build(self, block: Block, captured: Sequence[Value] = (), passed_on: Sequence[Value] = ()) -> None:
        """The inputs are the block's arguments and `captured`; the outputs, its results and `passed_on`."""
        self._inputs = [self._define(value) for value in (*block.arguments, *captured)]
        self._emit_block(block)
        self._outputs = [self._use(value) for value in (*block.results, *passed_on)]

    def row(self, name: str) -> Row:
        return {
            "tensors": self.tensors.rows,
            "inputs": self._inputs,
            "outputs": self._outputs,
            "operators": self._operators,
            "name": name,
        }

    def _define(self, value: Value) -> int:
        at = value.producer.location if value.producer else None
        index = self.indices[value] = self.tensors.add(value.type, self._name(value), at, value.constant)
        return index

    def _name(self, value: Value) -> str:
        """Returns a tensor's name. A generated name contains `;`, so it cannot be mistaken for a source tensor's."""
        if name := value.name or self.names.get(value):
            return name
        if value.producer is None or value.constant is not None:
            return "const;" if value.producer else "argument;"
        return f"{value.producer.location.name};{value.producer.source_name}"

    def _use(self, value: Value) -> int:
        if value not in self.indices:
            if value.type == NONE:
                return schema.ABSENT
            if not isinstance(value.producer, Handle):
                return self._define(value)
            self._emit(value.producer)  # Resources are shared by name, so each subgraph makes its own handle.
        return self.indices[value]

    def _emit_block(self, block: Block) -> None:
        for op in block.ops()[:-1]:
            if op.results and (op.result.constant is not None or op.result.type == NONE):
                continue
            if isinstance(op, Handle) and all(user.block is not block for user in op.result.users):
                continue
            try:
                if isinstance(op, Call):
                    self._inline(op)
                elif isinstance(op, SparseConstant) and op.x.constant is not None:
                    layout = Layout(op.axis, op.block_axis, op.block_size)
                    self.indices[op.result] = self.tensors.add_sparse(
                        op.x.type, self._name(op.x), op.x.constant, layout
                    )
                elif isinstance(op, ExternalConstant):
                    self.tensors.rows[self._define(op.result)]["external_buffer"] = self.model.add_external(op)
                elif isinstance(op, Statistics):
                    self.indices[op.result] = self._use(op.x)
                    self.tensors.set_range(self.indices[op.result], op)
                else:
                    self._emit(op)
            except ConversionError as error:
                self.model.problems += error.problems
                self.indices.update(dict.fromkeys(op.results, 0))

    def _inline(self, call: Call) -> None:
        """Emits the callee's body in place of the call, since LiteRT has no kernel for calls."""
        function = self.model.function(call.callee, call)
        if function in self._calls:
            raise ConversionError(f"the function {call.callee} calls itself, which LiteRT cannot do", at=call.location)
        self.indices.update(zip(function.arguments, list(map(self._use, call.operands)), strict=True))
        self._calls.append(function)
        self._emit_block(function.body)
        self._calls.pop()
        self.indices.update(zip(call.results, list(map(self._use, function.body.results)), strict=True))

    def _emit(self, op: Op) -> None:
        builtin = BY_OP_NAME.get(op.name)
        if builtin is None:
            raise ConversionError(f"{op.source_name} has no builtin TFLite operator", at=op.location)
        operands = op.operands
        if isinstance(op, TransposeConv) and operands[-1].type == NONE:
            operands = operands[:-1]  # Versions 1 and 2 count their inputs.
        inputs = [self._state(op, v) if i in builtin.state else self._use(v) for i, v in enumerate(operands)]
        outputs = [self._define(result) for result in op.results]
        options = options_of(op, builtin)
        if isinstance(op, Conditional):
            options = self._outline_if(op, inputs)
        elif isinstance(op, Loop):
            options = self._outline_while(op, inputs, outputs)
        else:
            options |= {name: self._subgraphs(op, options[name]) for name in options if name in FUNCTION_OPTIONS}
        row = {"opcode_index": self._code(op, builtin), "inputs": inputs, "outputs": outputs}
        self.model.ops[self.number][len(self._operators)] = op
        self._operators.append(row | self._extras(op, builtin, options))

    def _code(self, op: Op, builtin: Builtin) -> int:
        version = version_of(op)
        self.model.runtime = max(self.model.runtime, version.runtime)
        key: tuple[int, int, str | None] = builtin.code, version.number, None
        if isinstance(op, Custom):
            key = builtin.code, op.attrs.get("custom_version", 1), op.custom_code
        return self.model.codes.setdefault(key, len(self.model.codes))

    def _extras(self, op: Op, builtin: Builtin, options: Row) -> dict[str, Any]:
        if isinstance(op, Custom):
            return {"custom_options": op.option_bytes or None}
        extras = _options_fields(builtin, options)
        if builtin.state and (names := [name for name in LSTM_INTERMEDIATES if name in op.attrs]):
            # They hold no data, so one tensor serves all of one type. Each costs arena on a microcontroller.
            by_type = {op.attrs[name]: name for name in reversed(names)}
            tensors = {type: self.tensors.add(type, name, op.location) for type, name in by_type.items()}
            extras["intermediates"] = [tensors[op.attrs[name]] for name in names]
        return extras

    def _subgraphs(self, op: Op, names: str | Iterable[str] | None) -> int | list[int] | None:
        if isinstance(names, str):
            return self.model.number_of(names, op)
        return None if names is None else [self.model.number_of(name, op) for name in names]

    def _state(self, op: Op, value: Value) -> int:
        """Returns the variable tensor for a state operand. Each use of a constant gets its own, as kernels write it."""
        if statistics := value.made_only_for_this_by(Statistics):
            self.tensors.set_range(index := self._state(op, statistics.x), statistics)
        elif value.constant is not None:
            stored = value.constant.array()
            if (value.type.quant.dequantize(stored) if value.type.quant else stored).any():
                raise op.invalid("starts from a state that is not zero, which a variable tensor cannot hold")
            index = self.tensors.add(value.type, value.name or f"{op.location.name};state", op.location)
        elif value.has_one_use:
            index = self._use(value)
        else:
            raise op.invalid("overwrites a state that is used elsewhere too")
        self.tensors.rows[index]["is_variable"] = True
        return index

    def _outline_if(self, op: Op, inputs: list[int]) -> dict[str, Any]:
        captured = _captured(op)
        inputs += map(self._use, captured)
        then, otherwise = op.regions
        if otherwise.last is None:
            raise op.invalid("has an empty else region")
        return {
            "then_subgraph_index": self._outline(op, "then", then, captured),
            "else_subgraph_index": self._outline(op, "else", otherwise, captured),
        }

    def _outline_while(self, op: Op, inputs: list[int], outputs: list[int]) -> dict[str, Any]:
        """Outlines a loop's regions. Captured values, and operands with no result, become unchanged loop variables."""
        captured = _captured(op)
        inputs += map(self._use, captured)
        condition, body = op.regions
        for value in (*op.operands[len(op.results) :], *captured):
            outputs.append(self.tensors.add(value.type, f"{op.location.name};unchanged", op.location))
        unchanged = (*body.arguments[len(body.results) :], *captured)
        return {
            "cond_subgraph_index": self._outline(op, "cond", condition, captured),
            "body_subgraph_index": self._outline(op, "body", body, captured, unchanged),
        }

    def _outline(self, op: Op, role: str, block: Block, captured: list[Value], passed_on: Sequence[Value] = ()) -> int:
        number = self.model.reserve()
        graph = _Graph(self.model, number)
        graph._calls = self._calls
        graph.build(block, captured, passed_on)
        graph._separate_outputs(block.results, is_loop=role == "body")
        self.model.rows[number] = graph.row(f"{op.location.name or op.source_name}_{role}")
        return number

    def _separate_outputs(self, results: list[Value], *, is_loop: bool) -> None:
        """Copies the outputs that would be overwritten, or never written.

        IF has a branch write straight into its results, so one tensor cannot be two of them. WHILE keeps a body's
        inputs where its results go and updates them one by one, so an input may come back only in its own place.
        """
        taken = set(self._inputs) if is_loop else set()
        for position, value in enumerate(results):
            index = self._outputs[position]
            if index in taken and not (is_loop and index == self._inputs[position]) and not value.dtype.is_handle:
                self._outputs[position] = self._copy(index, value.type)
            if not is_loop and value.constant is None:  # IF copies constants itself.
                taken.add(index)

    def _copy(self, index: int, type: Type) -> int:
        def apply(name: str, inputs: list[int], result: Type, options: Row) -> int:
            builtin = BY_OP_NAME[name]
            output = self.tensors.add(result, "copy;")
            code = self.model.codes.setdefault((builtin.code, 1, None), len(self.model.codes))
            row = {"opcode_index": code, "inputs": inputs, "outputs": [output]}
            self._operators.append(row | _options_fields(builtin, options))
            return output

        if type.is_static:
            sizes = Dense.of(type.static_shape, I32)
            shape = self.tensors.add(sizes.type, "const;", data=sizes)
        else:
            rank = None if type.dims is None else type.rank
            shape = apply("tfl.shape", [index], Type.of(I32, [rank]), {"out_type": I32.name})
        return apply("tfl.reshape", [index, shape], type, {})


def _options_fields(builtin: Builtin, options: Row) -> dict[str, Any]:
    if not builtin.options_tag:
        return {}
    return {f"{builtin.union}_type": builtin.options_tag, builtin.union: (builtin.options, options)}


def _captured(op: Op) -> list[Value]:
    """The values that have to be passed to the op's subgraphs."""
    return [
        value
        for value in dict.fromkeys(op.captured())
        if value.constant is None and value.type != NONE and not value.made_by(Handle)
    ]
