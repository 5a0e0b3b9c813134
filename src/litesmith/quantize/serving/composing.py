"""Gives quantized types to a layer that a StableHLO program spells as float arithmetic on integers:

    q = uniform_quantize(x, 1 / scale, zero_point)
    y = (product(convert(q), weights) - product(zero_point, weights)) * scales
    uniform_dequantize(uniform_quantize(y, ...), ...)

The two functions are known by their names, and then held against what those names say on a range of numbers.
"""

from __future__ import annotations

import numpy as np

from litesmith.dialects import stablehlo as hlo
from litesmith.errors import LitesmithError
from litesmith.ir import Array, CallOp, Dense, Module, Op, Outcome, Patterns, Quantization, Skip, Value, dtypes
from litesmith.quantize.serving.hlo_builder import QuantizedHloBuilder
from litesmith.runtime.interpreter import Interpreter

COMPOSING = Patterns(QuantizedHloBuilder)

_CONSTANT_STEPS = (hlo.Convert, hlo.Reshape, hlo.BroadcastInDim, hlo.Multiply, hlo.Product)
_PROBES = np.add.outer([-0.4, 0.4], np.linspace(-130, 130, 14).round()).ravel()
"""In steps. They lie on both sides of an integer, inside the range and beyond its ends."""


@COMPOSING.on(CallOp)
def compose_quantized_layer(last: CallOp, b: QuantizedHloBuilder) -> Outcome:
    rounding = _call(last.operands[0], "uniform_quantize") if _is_call(last, "uniform_dequantize") else None
    scaling = rounding.operands[0].made_by(hlo.Multiply) if rounding else None
    if rounding is None or scaling is None:
        return None
    shift = scaling.x.made_by(hlo.Subtract)
    product = (shift.x if shift else scaling.x).made_by(hlo.Product)
    widening = product.lhs.made_by(hlo.Convert) if isinstance(product, (hlo.DotGeneral, hlo.Convolution)) else None
    if product is None or widening is None or (first := _call(widening.x, "uniform_quantize")) is None:
        return None
    source, output = _type_of(first), _type_of(rounding)
    if source is None or output is None or _type_of(last) != output:
        return Skip("a function does not compute what its name says, with one constant scale and zero point")
    weights, factors, offsets = _constant(product.rhs), _constant(scaling.y), _constant(shift.y) if shift else 0
    if weights is None or factors is None or offsets is None or not np.array_equal(weights, _as_bytes(weights)):
        return Skip("the weights are no constant 8-bit integers, or the scales or offsets are not constant")
    zeros = np.full(product.lhs.type.static_shape, source.zero_points[0], np.float32)
    if (product.evaluate(zeros, weights.astype(np.float32)) != offsets).any():
        return Skip("the offsets are not those of the input's zero point")
    axis, channels = _channel_axes(product)
    rows = np.moveaxis(factors, channels, -1).reshape(-1, factors.shape[channels])
    scales = rows[0].astype(np.float64) / source.scales[0]
    if (rows != rows[0]).any() or scales.min() <= 0 or (axis is None and np.ptp(scales)):
        return Skip("the scales are not positive, or vary within a channel")
    scales = scales[:1] if axis is None else scales
    quant = Quantization(dtypes.I8, tuple(scales.tolist()), (0,) * len(scales), axis=axis)
    operands = b.quantize(first.operands[0], source), b.quantized_constant(Dense.of(_as_bytes(weights)), quant)
    layer = b.create(type(product), operands, dict(product.attrs), types=[product.result.type.with_quant(output)])
    return b.dequantize(layer.result)


def _is_call(op: CallOp, name: str) -> bool:
    return name in op.callee and len(op.operands) == 3 and len(op.results) == 1


def _call(value: Value, name: str) -> CallOp | None:
    op = value.made_by(CallOp)
    return op if op and _is_call(op, name) else None


def _as_bytes(array: Array) -> Array:
    return np.asarray(np.clip(np.nan_to_num(array), -128, 127), np.int8)


def _channel_axes(product: Op) -> tuple[int | None, int]:
    """The axis of the output channels in the weights, if they have exactly one, and in the result."""
    if isinstance(product, hlo.Convolution):
        return product.layout("kernel")[-1], product.layout("output")[-1]
    assert isinstance(product, hlo.DotGeneral)
    free = hlo.other_axes(product.rhs.rank, *product.roles("rhs", product.rhs.rank))
    return free[0] if len(free) == 1 else None, -1


def _constant(value: Value) -> Array | None:
    """The numbers of a constant, also behind the casts, broadcasts and products that spell the offsets."""
    if value.is_known:
        return value.array
    if not isinstance(op := value.producer, _CONSTANT_STEPS):
        return None
    operands = [array for operand in op.operands if (array := _constant(operand)) is not None]
    return np.asarray(op.evaluate(*operands), value.dtype.numpy) if len(operands) == len(op.operands) else None


def _type_of(call: CallOp) -> Quantization | None:
    """The type that a call quantizes to or dequantizes from, if its function does just that."""
    x, inverse, zero = call.operands
    is_rounding = x.dtype is dtypes.F32
    if {x.dtype, call.result.dtype} != {dtypes.F32, dtypes.I8} or x.type.dims != call.result.type.dims:
        return None
    if inverse.uniform is None or zero.uniform is None or not inverse.uniform > 0 or not x.type.size:
        return None
    quant = Quantization(dtypes.I8, (1 / float(inverse.uniform),), (int(zero.uniform),))
    module: Op = call
    while module.parent is not None:
        module = module.parent
    if not isinstance(module, Module) or (function := module.function(call.callee)) is None:
        return None
    shape, size = x.type.static_shape, int(np.prod(x.type.static_shape))
    for start in range(0, len(_PROBES), size):
        steps = np.resize(np.roll(_PROBES, -start), shape)
        given = (steps - quant.zero_points[0]) * quant.scales[0] if is_rounding else _as_bytes(steps)
        try:
            (found,) = Interpreter(module).call(function, [given, inverse.array, zero.array])
        except LitesmithError:
            return None
        if not np.allclose(found, quant.quantize(given) if is_rounding else quant.dequantize(given), 1e-5, 0):
            return None
    return quant
