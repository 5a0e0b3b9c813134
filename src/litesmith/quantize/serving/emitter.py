"""Emitters: each op set's way to build a quantized function for a unit, and the casts between units."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from litesmith.dialects.other.quant import DequantizeCast, QuantizeCast, StorageCast
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.control import PartitionedCall
from litesmith.ir import Block, Builder, Dense, DType, Function, Module, Op, Quantization, Return, Type, Value, dtypes
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.names import NumberedNames
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.quantize.parameters import quant_of, stored_as
from litesmith.quantize.serving.layers import Layer
from litesmith.quantize.serving.options import Scheme
from litesmith.quantize.serving.units import BIAS_INDEX, PLAIN_CALL, Unit, retyped


class Plan(NamedTuple):
    """A unit, and what its quantized function takes and gives. The values have quantized types, but `x` may not."""

    unit: Unit
    scheme: Scheme
    x: Value
    weights: Value
    bias: Value | None = None
    output: Quantization | None = None  # The result's range, if it has one.
    gives_floats: bool = True

    @property
    def layer(self) -> Layer:
        return self.unit.layer

    @property
    def result_type(self) -> Type:
        real = self.unit.call.result.type
        return real if self.gives_floats or self.output is None else real.with_quant(self.output)


class Emitter:
    def __init__(self, module: Module) -> None:
        self.module = module
        self._taken = {function.sym_name for function in module.functions}
        self._names = NumberedNames(self._taken)
        self._data: dict[Hashable, Dense] = {}

    def why_not(self, plan: Plan) -> str | None:
        """Why this op set cannot compute the unit, if it cannot."""
        raise NotImplementedError

    def call(self, plan: Plan) -> Value:
        """Puts a call of the quantized function before the unit's, and gives its result, of `plan.result_type`."""
        raise NotImplementedError

    def lower_casts(self) -> None:
        """Replaces the quantize and dequantize casts that are left."""
        raise NotImplementedError

    def stored_constant(self, quantized: Value) -> Dense | None:
        """The integers of a quantized constant. Units that share weights get the same object."""
        cast = quantized.made_by(QuantizeCast)
        if cast is None or cast.x.constant is None:
            return quantized.constant
        key = cast.x.constant, quant_of(quantized)
        if key not in self._data:
            self._data[key] = stored_as(*key)
        return self._data[key]

    def add_function(self, name: str, body: Block, result: Value) -> SymbolRef:
        body.insert(Return([result]))
        self.module.body.insert(Function.create(name, body, private=True))
        self._taken.add(name)
        return SymbolRef(name)

    def name_for(self, plan: Plan) -> str:
        suffix = "_float_output" if plan.scheme == "ptq" and plan.gives_floats else ""
        return self._names.take(f"quantized_{plan.layer.name}{suffix}_fn")


class Stored(NamedTuple):
    """A quantized tensor as a function of tf ops has it: integers, scales and zero points."""

    data: Value
    scale: Value
    zero_point: Value
    quant: Quantization


class Operands(NamedTuple):
    """The arguments of a quantized function. `output` has the parameters of the result, and no `data` of its own."""

    x: Value
    weights: Stored
    input: Stored | None = None
    bias: Stored | None = None
    output: Stored | None = None
    others: Sequence[Value] = ()  # A gather's indices and axis, or a reshape's shape.


class StorageEmitter(Emitter):
    """For op sets of tf ops, where quantized types become plain ones, and their parameters operands."""

    storage: ClassVar[dict[DType, DType]] = {}

    def body(self, b: TfBuilder, plan: Plan, operands: Operands) -> Value:
        raise NotImplementedError

    def quantize(self, b: TfBuilder, x: Value, scale: Value, zero_point: Value) -> Value:
        raise NotImplementedError

    def dequantize(self, b: TfBuilder, x: Value, scale: Value, zero_point: Value) -> Value:
        raise NotImplementedError

    def laid_out(self, plan: Plan, weights: Dense) -> Dense:
        """Constant weights, in the layout that the quantized function takes."""
        return weights

    def call(self, plan: Plan) -> Value:
        """The operands are the unit's own, and then a scale and a zero point for each quantized tensor."""
        call, weight_index = plan.unit.call, plan.layer.weight_index
        b = TfBuilder.before(call)
        typed = {0: plan.x} if plan.scheme == "ptq" else {}
        typed |= {weight_index: plan.weights} | ({BIAS_INDEX: plan.bias} if plan.bias else {})
        operands = [
            self._plain(b, typed[index], plan if index == weight_index else None) if index in typed else value
            for index, value in enumerate(call.operands)
        ]
        block = Block(value.type.with_fresh_symbols() for value in operands)
        own = list(block.arguments)

        def with_parameters(data: Value, quant: Quantization) -> Stored:
            scale, zero_point = self._parameters(b, quant)
            operands.extend((scale, zero_point))
            return Stored(data, block.add_argument(scale.type), block.add_argument(zero_point.type), quant)

        stored = {index: with_parameters(own[index], quant_of(value)) for index, value in typed.items()}
        given = Operands(
            own[0],
            stored[weight_index],
            stored[0] if plan.scheme == "ptq" else None,
            stored.get(BIAS_INDEX),
            with_parameters(own[0], plan.output) if plan.output else None,
            [value for index, value in enumerate(own) if index and index not in typed],
        )
        result = self.body(TfBuilder(block, None, call.location), plan, given)
        called = self._call(b, self.add_function(self.name_for(plan), block, result), operands, plan.result_type)
        return retyped(b, called, plan.result_type) if plan.result_type.quant else called

    def edge_function(self, name: str) -> SymbolRef:
        """`quantize_i8` or `dequantize_i8`, on tensors of any shape."""
        if name not in self._taken:
            is_quantize = name == "quantize_i8"
            element = dtypes.F32 if is_quantize else self._dtype(dtypes.I8)
            block = Block([Type(element, None), Type(dtypes.F32, ()), Type(dtypes.I32, ())])
            build: Callable[..., Value] = self.quantize if is_quantize else self.dequantize
            self.add_function(name, block, build(TfBuilder(block), *block.arguments))
        return SymbolRef(name)

    def lower_casts(self) -> None:
        for op in self.module.walk():
            if isinstance(op, (QuantizeCast, DequantizeCast)):
                is_quantize = isinstance(op, QuantizeCast)
                b, quant = TfBuilder.before(op), quant_of(op.result if is_quantize else op.x)
                if not quant.is_per_tensor or quant.storage is not dtypes.I8 or quant.narrowed:
                    raise op.invalid("has a type that activations cannot have: it needs one scale, and all of int8")
                function = self.edge_function("quantize_i8" if is_quantize else "dequantize_i8")
                called = self._call(b, function, [op.x, *self._parameters(b, quant)], op.result.type)
                called.type = op.result.type  # Until its users have read the parameters.
                replace_op(op, [called])
        for op in self.module.walk():
            for result in op.results:
                if result.type.quant:
                    result.type = self._plain_type(result.type)
            if isinstance(op, StorageCast):
                replace_op(op, [op.x])

    def _dtype(self, storage: DType) -> DType:
        return self.storage.get(storage, storage)

    def _plain_type(self, type: Type) -> Type:
        return type.with_dtype(self._dtype(type.dtype))

    def _plain(self, b: Builder, quantized: Value, weights_of: Plan | None) -> Value:
        data = self.stored_constant(quantized)
        if data is None:
            return retyped(b, quantized, self._plain_type(quantized.type))
        data = self.laid_out(weights_of, data) if weights_of else data
        return b.constant(data if weights_of and weights_of.layer.is_gather else viewed(data, self._dtype(data.dtype)))

    def _parameters(self, b: Builder, quant: Quantization) -> list[Value]:
        shape = () if quant.is_per_tensor else (-1,)
        return [
            b.constant(np.reshape(quant.scales, shape), dtypes.F32),
            b.constant(np.reshape(quant.zero_points, shape), dtypes.I32),
        ]

    def _call(self, b: Builder, function: SymbolRef, operands: list[Value], type: Type) -> Value:
        call: Op = PartitionedCall(operands, PLAIN_CALL | {"f": function}, [self._plain_type(type)], (), b.location)
        b.insert(call)
        return call.result


def viewed(data: Dense, dtype: DType, shape: tuple[int, ...] | None = None, *, transposed: bool = False) -> Dense:
    """The same elements with another element type of equal storage, or in another layout."""
    shape = data.shape[:: -1 if transposed else 1] if shape is None else shape
    if (dtype, shape, transposed) == (data.dtype, data.shape, False):
        return data
    if data.is_splat:
        return Dense.splat(data.uniform(), dtype, shape)
    return Dense.deferred(dtype, shape, lambda: data.array().T if transposed else data.array(), cost=data.cost + 1)
