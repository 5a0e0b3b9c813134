"""Lowers TensorFlow's uniform quantized ops to StableHLO on quantized types."""

from __future__ import annotations

from litesmith.dialects import common, stablehlo
from litesmith.dialects.kernels.general_products import DotAxes
from litesmith.dialects.other.quant import StorageCast
from litesmith.dialects.tf import uniform
from litesmith.ir import Module, Op, Outcome, Patterns, Quantization, Type, Value, define_pass, dtypes, rewrite
from litesmith.quantize.serving.emitter import viewed
from litesmith.quantize.serving.hlo_builder import QuantizedHloBuilder
from litesmith.quantize.serving.units import retyped

_LOWERING = Patterns(QuantizedHloBuilder)


@define_pass("quant-convert-tf-quant-ops-to-mhlo")
def lower_uniform_ops(module: Module) -> None:
    """Turns the UniformQuantized ops whose scales and zero points are constant into StableHLO on quantized types."""
    rewrite(module, _LOWERING, folding=False)


def _typed(b: QuantizedHloBuilder, value: Value, quant: Quantization) -> Value:
    if value.constant:
        return b.quantized_constant(viewed(value.constant, quant.storage), quant)
    cast = value.made_by(StorageCast)
    return cast.x if cast and cast.x.type.quant == quant else retyped(b, value, value.type.with_quant(quant))


def _operand(b: QuantizedHloBuilder, op: uniform.UniformOp, index: int, prefix: str) -> Value:
    value = op.operands[index]
    return _typed(b, value, op.quantization(prefix, value))


def _stored(b: QuantizedHloBuilder, op: Op, result: Value) -> Value:
    return retyped(b, result, Type(op.result.dtype, result.type.dims))


@_LOWERING.on(uniform.UniformQuantize)
def lower_quantize(op: uniform.UniformOp, b: QuantizedHloBuilder) -> Outcome:
    return _stored(b, op, b.quantize(op.operands[0], op.quantization("", op.result)))


@_LOWERING.on(uniform.UniformDequantize)
def lower_dequantize(op: uniform.UniformOp, b: QuantizedHloBuilder) -> Outcome:
    return b.dequantize(_operand(b, op, 0, ""))


@_LOWERING.on(uniform.UniformRequantize)
def lower_requantize(op: uniform.UniformOp, b: QuantizedHloBuilder) -> Outcome:
    return _stored(b, op, b.quantize(_operand(b, op, 0, "input_"), op.quantization("output_", op.result)))


@_LOWERING.on(uniform.QuantizedProduct, uniform.HybridProduct)
def lower_product(op: uniform.QuantizedProduct | uniform.HybridProduct, b: QuantizedHloBuilder) -> Outcome:
    is_hybrid, geometry = isinstance(op, uniform.HybridProduct), op.geometry
    operands = op.lhs if is_hybrid else _operand(b, op, 0, "lhs_"), _operand(b, op, 1, "rhs_")
    if isinstance(geometry, DotAxes):
        result = b.make(stablehlo.DotGeneral, *operands, dtype=dtypes.F32, **stablehlo.dot_attrs(geometry))
    else:
        attrs = stablehlo.convolution_attrs(geometry, op.lhs.shape, op.rhs.shape)
        result = b.make(stablehlo.Convolution, *operands, dtype=dtypes.F32, **attrs)
    if is_hybrid:
        return result
    b.mark_quantized(result, op.quantization("output_", op.result))
    return _stored(b, op, result)


@_LOWERING.on(uniform.UniformQuantizedAdd)
def lower_add(op: uniform.UniformOp, b: QuantizedHloBuilder) -> Outcome:
    sides = [_operand(b, op, index, prefix) for index, prefix in enumerate(("lhs_", "rhs_"))]
    full = next((side for side in sides if side.type.sizes == op.result.type.sizes), None)
    if full is None:
        return None
    quant = op.quantization("output_", op.result)
    return _stored(b, op, b.make(stablehlo.Add, *(b.quantize(b.spread(side, full), quant) for side in sides)))


@_LOWERING.on(uniform.UniformQuantizedClipByValue)
def lower_clip(op: uniform.UniformOp, b: QuantizedHloBuilder) -> Outcome:
    x = _operand(b, op, 0, "")
    quant = op.quantization("", op.result)
    for kind, end, limit in zip((stablehlo.Maximum, stablehlo.Minimum), op.operands[1:3], quant.limits, strict=True):
        if end.uniform != limit:
            bound = _typed(b, end, quant._replace(axis=None if quant.axis is None else 0))
            x = b.make(kind, x, b.spread(bound, x, quant.axis))
    return _stored(b, op, x)


@_LOWERING.on(common.Reshaping)
def reshape_with_the_type(op: common.Reshaping, b: QuantizedHloBuilder) -> Outcome:
    """reshape(storage(x)) -> storage(reshape(x)), so that the next op finds the type again"""
    cast = op.x.made_by(StorageCast)
    quant = cast.x.type.quant if cast else None
    if cast is None or quant is None or not quant.is_per_tensor:
        return None
    types = [op.result.type.with_quant(quant)]
    return _stored(b, op, b.create(type(op), [cast.x, *op.operands[1:]], dict(op.attrs), types=types).result)
