"""Subgraphs as functions, and as the regions of IF and WHILE."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects.tfl.control import Yield
from litesmith.dialects.tfl.external import ExternalConstant
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.errors import ConversionError
from litesmith.formats.limits import NESTING, NODES
from litesmith.formats.tflite import schema
from litesmith.formats.tflite.builtins import BY_CODE, FUNCTION_OPTIONS, LSTM_INTERMEDIATES, Builtin
from litesmith.formats.tflite.flatbuffer import DamagedError, View
from litesmith.importers.tflite.tensors import Buffers, Tensors, entry
from litesmith.ir import Block, Builder, Dense, Function, Location, Module, Op, Return, Type, Value, dtypes, op_class
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.inference import infer
from litesmith.ir.verifier import MALFORMED_OP, verify_op

_IMPLIED_OPTIONS = frozenset((
    "output_type", "out_type", "idx_out_type", "in_data_type", "out_data_type", "quantized_bias_type", "new_shape",
    "new_height", "new_width", "validate_indices",
))  # fmt: skip
"""Options that an op's operands and results imply."""


class Graphs:
    """Adds a model's subgraphs to a module. If `verbatim`, recorded ranges and external buffers become ops."""

    def __init__(self, model: View, buffers: Buffers, module: Module, *, verbatim: bool) -> None:
        self.verbatim = verbatim
        self._external_groups: list[View] = model["external_buffer_groups"]
        self._external_buffers = {buffer["id"]: buffer for buffer in model["external_buffers"]}
        self.subgraphs: list[View] = model["subgraphs"]
        self.codes: list[View] = model["operator_codes"]
        self.buffers = buffers
        self.module = module
        self.depth = self.op_count = 0
        self._private: dict[int, str] = {}

    def function(self, index: int, name: str, *, private: bool = False) -> Function:
        body = self.region(index, Return)
        function = Function.create(self.module.unused_name(name), body, private=private)
        self.module.body.insert(function)
        return function

    def external_attrs(self, id: int) -> dict[str, Any]:
        if (buffer := self._external_buffers.get(id)) is None:
            raise DamagedError(f"it refers to the external buffer {id}, and lists no such buffer")
        group = entry(self._external_groups, buffer["group"], "external buffer group")
        return ExternalConstant.attrs_for(group["name"], buffer["offset"], buffer["length"], buffer["packing"])

    def private_function(self, index: int) -> str:
        if index not in self._private:
            name = entry(self.subgraphs, index, "subgraph")["name"]
            self._private[index] = self.function(index, name or f"subgraph_{index}", private=True).sym_name
        return self._private[index]

    def region(self, index: int, terminator: type[Op], captured: Sequence[Value] | None = None) -> Block:
        """A subgraph whose inputs are the block's arguments, or else the values `captured`."""
        self.depth += 1
        NESTING.check(self.depth)
        block = _Graph(self, entry(self.subgraphs, index, "subgraph")).read(terminator, captured)
        self.depth -= 1
        return block


class _Graph:
    def __init__(self, model: Graphs, subgraph: View) -> None:
        self.model = model
        self.subgraph = subgraph
        self.tensors = Tensors(subgraph["tensors"], model.buffers)
        self.builder = Builder(Block())
        self.values: dict[int, Value] = {}
        self.variables: set[int] = set()

    def read(self, terminator: type[Op], captured: Sequence[Value] | None) -> Block:
        block, inputs = self.builder.block, self.subgraph["inputs"]
        if captured is None:
            captured = [
                block.add_argument(self.tensors.type(index, scalar_if_unsure=True), self.tensors[index]["name"])
                for index in inputs
            ]
            captured = list(map(self._with_range, inputs, captured))
        if len(captured) != len(inputs):
            raise DamagedError(f"a subgraph of {len(inputs)} inputs is given {len(captured)}")
        self.values.update(zip(inputs, captured, strict=True))
        operators = self.subgraph["operators"]
        self.model.op_count += len(operators) + 1
        NODES.check(self.model.op_count)
        for operator in operators:
            self._read_operator(operator)
        self.builder.insert(terminator([self._value(index) for index in self.subgraph["outputs"]]))
        return block

    def _value(self, index: int, *, is_state: bool = False) -> Value:
        if index == schema.ABSENT:
            return self.builder.none()
        if index in self.values:
            return self.values[index]
        tensor = self.tensors[index]
        if tensor["external_buffer"] and self.model.verbatim:
            attrs = self.model.external_attrs(tensor["external_buffer"])
            value = self.builder.create(ExternalConstant, (), attrs, types=[self.tensors.type(index)]).result
        elif (data := self.tensors.data(index)) is None:
            raise ConversionError(
                f"the tensor '{tensor['name']}' is read before it has a value",
                at=self.builder.location,
                hint="if an accelerator's compiler wrote this file, use the file that it was given",
            )
        else:
            quant = self.tensors.type(index).quant
            value = quantized_constant(self.builder, data, quant) if quant else self.builder.constant(data)
        value.name = tensor["name"]
        value = self._with_range(index, value)
        if not tensor["is_variable"]:
            self.values[index] = value
        elif not is_state or index in self.variables:
            raise ConversionError(
                f"the variable tensor '{value.name}' is used as more than the state of one RNN operator",
                at=self.builder.location,
            )
        self.variables.add(index)
        return value

    def _with_range(self, index: int, value: Value) -> Value:
        """The value behind a statistics op, if the file records a range for that float tensor."""
        recorded = self.tensors[index]["quantization"] if self.model.verbatim and value.dtype.is_float else None
        if recorded is None or not recorded["min"] or len(recorded["min"]) != len(recorded["max"]):
            return value
        ranges = np.array([recorded["min"], recorded["max"]], np.float32).T
        attrs: dict[str, Any] = {"layerStats": Dense.of([ranges[:, 0].min(), ranges[:, 1].max()], dtypes.F32)}
        if len(ranges) > 1:
            attrs |= {"axisStats": Dense.of(ranges.copy()), "axis": recorded["quantized_dimension"]}
        result = self.builder.create(op_class("quantfork.stats"), [value], attrs).result
        result.name = value.name
        return result

    def _read_operator(self, operator: View) -> None:
        code = entry(self.model.codes, operator["opcode_index"], "operator code")
        number = max(code["builtin_code"], code["deprecated_builtin_code"])
        if number not in BY_CODE:
            raise ConversionError(f"the operator with code {number} is not known", hint="upgrade litesmith")
        builtin, outputs = BY_CODE[number], operator["outputs"]
        name = self.tensors[outputs[0]]["name"] if outputs else ""
        self.builder.location = Location(name, source_op=code["custom_code"] or builtin.name)
        operands = [self._value(tensor, is_state=at in builtin.state) for at, tensor in enumerate(operator["inputs"])]
        if builtin.name == "DENSIFY" and len(operands) == len(outputs) == 1:
            self.values[outputs[0]] = operands[0]  # Sparse constants are dense once they are read.
            return
        op = self._op(builtin, operator, code, operands, [self.tensors.type(index) for index in outputs])
        self.builder.insert(op)
        try:
            verify_op(op)
            self._infer(op)
        except MALFORMED_OP as error:
            raise DamagedError(f"a {builtin.name} operator has operands or options that make no sense") from error
        if len(op.results) != len(outputs):
            raise DamagedError(f"a {builtin.name} operator has {len(outputs)} outputs, not {len(op.results)}")
        for index, result in zip(outputs, op.results, strict=True):
            result.name = self.tensors[index]["name"]
            self.values[index] = self._with_range(index, result)

    def _infer(self, op: Op) -> None:
        try:
            infer(op)
        except ConversionError:
            # The runtime recomputes shapes, so a file that runs may still declare wrong ones.
            for result in op.results:
                result.type = result.type.with_shape(None)
            infer(op)

    def _op(self, builtin: Builtin, operator: View, code: View, operands: list[Value], types: list[Type]) -> Op:
        options = _options(builtin, operator)
        kind, regions = builtin.op_name, []
        attrs: dict[str, Any] = {}
        if builtin.name == "IF":
            branches = options["then_subgraph_index"], options["else_subgraph_index"]
            operands, regions = operands[:1], [self.model.region(index, Yield, operands[1:]) for index in branches]
        elif builtin.name == "WHILE":
            regions = [self.model.region(options[f"{role}_subgraph_index"], Yield) for role in ("cond", "body")]
        elif builtin.name == "CUSTOM":
            attrs = self._custom_attrs(operator, code)
        else:
            attrs = {name: self._attr(builtin, name, options[name]) for name in options if name not in _IMPLIED_OPTIONS}
            attrs |= zip(LSTM_INTERMEDIATES, map(self.tensors.type, operator["intermediates"]), strict=False)
        if builtin.name == "RESHAPE" and (len(operands) < 2 or not _is_shape(operands[1])):
            sizes = () if options["new_shape"] == (0,) else options["new_shape"]  # The oldest spelling of a scalar.
            operands[1:] = [self.builder.constant(sizes, dtypes.I32)]
        if attrs.get("kernel_type") == "BASIC":
            kind = "tfl.basic_lstm"
        if "pot_scale_int16" in attrs and not (attrs["pot_scale_int16"] and types and types[0].dtype is dtypes.I16):
            del attrs["pot_scale_int16"]
        return op_class(kind)(operands, attrs, types, regions, self.builder.location)

    def _attr(self, builtin: Builtin, name: str, value: Any) -> Any:
        if name == "session_init_function":
            return self.model.private_function(value)
        if name in FUNCTION_OPTIONS:
            if isinstance(value, tuple):
                return tuple(SymbolRef(self.model.private_function(index)) for index in value)
            return SymbolRef(self.model.private_function(value))
        if builtin.options.fields[name].cases is schema.TENSOR_TYPE.cases:
            return dtypes.named(value)
        return bytes(value) if isinstance(value, memoryview) else value

    def _custom_attrs(self, operator: View, code: View) -> dict[str, Any]:
        buffers, span = self.model.buffers, operator.span("custom_options")
        if operator["large_custom_options_offset"] > 1:
            span = buffers.checked(operator["large_custom_options_offset"], operator["large_custom_options_size"])
        attrs = {"custom_code": code["custom_code"], "custom_option": buffers.read(*span)}
        return attrs if code["version"] == 1 else attrs | {"custom_version": code["version"]}


def _options(builtin: Builtin, operator: View) -> dict[str, Any]:
    """Reads an operator's options. As in the runtime, missing or mistyped options have their defaults."""
    is_own = operator[f"{builtin.union}_type"] == builtin.options_tag
    table = (is_own and operator.member(builtin.union, builtin.options)) or View.empty(builtin.options)
    if table.has_unknown_fields:
        raise ConversionError(f"a {builtin.name} operator has an option that is not known", hint="upgrade litesmith")
    return {name: table[name] for name in builtin.options.fields}


def _is_shape(value: Value) -> bool:
    return value.dtype is dtypes.I32 and (value.type.dims is None or value.rank == 1)
