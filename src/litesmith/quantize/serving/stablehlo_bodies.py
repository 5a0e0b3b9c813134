"""The op set `stablehlo`: each unit becomes a function of StableHLO ops on quantized types."""

from __future__ import annotations

from typing import Any

from litesmith.dialects import stablehlo, tf
from litesmith.dialects.kernels.general_products import ConvolutionAxes, GeneralConvolution
from litesmith.dialects.other.quant import DequantizeCast, QuantizeCast
from litesmith.ir import Block, Call, Module, Op, Unknown, Value, dtypes
from litesmith.ir.cloning import clone
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.quantize import parameters
from litesmith.quantize.parameters import quant_of
from litesmith.quantize.serving import units
from litesmith.quantize.serving.emitter import Emitter, Plan
from litesmith.quantize.serving.hlo_builder import QuantizedHloBuilder
from litesmith.quantize.serving.integer_bodies import IntegerEmitter
from litesmith.quantize.serving.layers import BOUNDS, dot_axes, output_channel_axis


class StableHloEmitter(Emitter):
    """It takes units of tf ops too. A gather has no StableHLO form here, and reads its int8 table with tf ops."""

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._for_gathers = IntegerEmitter(module)

    def why_not(self, plan: Plan) -> str | None:
        if plan.layer.is_gather:
            return None
        if plan.scheme == "drq" or plan.layer.shape:
            return "the op set has no such form"
        try:
            _product_of(plan)
        except Unknown as missing:
            return str(missing)
        return None

    def name_for(self, plan: Plan) -> str:
        return self.module.unused_name(plan.unit.function.sym_name.replace("composite", "quantized", 1))

    def call(self, plan: Plan) -> Value:
        if plan.layer.is_gather:
            return self._for_gathers.call(plan)
        call = plan.unit.call
        b = QuantizedHloBuilder.before(call)
        given = [plan.x, plan.weights, *([plan.bias] if plan.bias else call.operands[2:])]
        operands = [self._typed(b, value) for value in given]
        block = Block(value.type.with_fresh_symbols() for value in operands)
        inside = QuantizedHloBuilder(block, None, call.location)
        result = _static(inside, plan, *block.arguments) if plan.scheme == "ptq" else _weight_only(inside, plan, block)
        attrs = {key: call.attrs[key] for key in (units.METHOD,) if key in call.attrs}
        attrs["callee"] = self.add_function(self.name_for(plan), block, result)
        return b.create(Call, operands, attrs, types=[plan.result_type]).result

    def lower_casts(self) -> None:
        for op in self.module.walk():
            if isinstance(op, (QuantizeCast, DequantizeCast)):
                b, quant = QuantizedHloBuilder.before(op), op.result.type.quant
                replace_op(op, [b.quantize(op.x, quant) if quant else b.dequantize(op.x)])

    def _typed(self, b: QuantizedHloBuilder, value: Value) -> Value:
        data = self.stored_constant(value) if value.type.quant else None
        return value if data is None else b.quantized_constant(data, quant_of(value))


def _product_of(plan: Plan) -> tuple[type[Op], dict[str, Any], tuple[int, ...]]:
    """The StableHLO op, its attributes, and the transpose that has to follow it."""
    op, x, weights = plan.layer.product, plan.x.shape, plan.weights.shape
    if op.dialect == "stablehlo":
        return type(op), dict(op.attrs), ()
    if not isinstance(op, tf.Convolution):
        axes, order = dot_axes(op)
        return stablehlo.DotGeneral, stablehlo.dot_attrs(axes), order
    window, ones = op.window_of(weights[:-2], op.dilations), (1,) * (op.rank - 2)
    geometry = GeneralConvolution(
        ConvolutionAxes.channels_last(op.rank), window.strides, window.padding, ones, window.dilations
    )
    return stablehlo.Convolution, stablehlo.convolution_attrs(geometry, x, weights), ()


def _product(b: QuantizedHloBuilder, plan: Plan, x: Value, weights: Value) -> Value:
    kind, attrs, order = _product_of(plan)
    result = b.make(kind, x, weights, dtype=dtypes.F32, **attrs)
    if order and order != tuple(sorted(order)):
        result = b.make(stablehlo.Transpose, result, permutation=order)
    return result


def _weight_only(b: QuantizedHloBuilder, plan: Plan, block: Block) -> Value:
    layer = plan.layer
    mapping = dict(zip(plan.unit.function.arguments, block.arguments, strict=True))
    mapping[layer.product.result] = _product(b, plan, *block.arguments[:2])
    for op in plan.unit.function.body.ops()[:-1] if layer.ops[1:] else ():
        if op is not layer.product:
            b.insert(clone(op, mapping, same_run=False))
    return mapping[layer.result]


def _static(b: QuantizedHloBuilder, plan: Plan, x: Value, weights: Value, bias: Value | None = None) -> Value:
    total = _product(b, plan, x, weights)
    axis = output_channel_axis(plan.layer.product) if plan.layer.kind.name == "conv" else total.rank - 1
    wide = parameters.for_bias(quant_of(x), quant_of(weights))
    b.mark_quantized(total, wide._replace(axis=wide.axis if wide.axis is None else axis))
    if bias:
        total = b.make(stablehlo.Add, total, b.spread(bias, total, axis))
    low, high = BOUNDS[plan.layer.activation]
    output = None if plan.gives_floats else plan.output
    if output:
        held, slack = parameters.range_of(output), output.scales[0] / 2
        if low - slack <= held.low and held.high <= high + slack:  # The range does the activation's work.
            return b.quantize(total, output)
    real = b.dequantize(total)
    if plan.layer.activation:
        real = b.make(stablehlo.Clamp, b.constant(low), real, b.constant(high))
    return b.quantize(real, output) if output else real
