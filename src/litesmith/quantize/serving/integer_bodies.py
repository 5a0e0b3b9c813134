"""The op set `tf`: quantized layers as integer arithmetic in plain ops. The op set `xla` starts from these too."""

from __future__ import annotations

from typing import Any

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Dense, DType, Value, dims
from litesmith.ir.dtypes import F32, I8, I32
from litesmith.quantize.serving.emitter import Operands, Plan, StorageEmitter, Stored, viewed
from litesmith.quantize.serving.layers import Layer

_LEAST, _MOST = I8.limits


class IntegerEmitter(StorageEmitter):
    def why_not(self, plan: Plan) -> str | None:
        return None if plan.layer.product.dialect == "tf" else "it is StableHLO, and needs that op set"

    def laid_out(self, plan: Plan, weights: Dense) -> Dense:
        filter = plan.layer.product.operands[1]
        return viewed(weights, I8, filter.type.static_shape) if plan.layer.is_depthwise and filter.producer else weights

    def quantize(self, b: TfBuilder, x: Value, scale: Value, zero_point: Value) -> Value:
        return _to_int8(b, b.add(b.div(x, scale), b.cast(zero_point, F32)), _LEAST, _MOST)

    def dequantize(self, b: TfBuilder, x: Value, scale: Value, zero_point: Value) -> Value:
        return b.mul(b.cast(b.sub(b.cast(x, I32), zero_point), F32), scale)

    def body(self, b: TfBuilder, plan: Plan, operands: Operands) -> Value:
        if plan.layer.is_gather:
            return gather_rows(b, plan.layer, operands)
        if operands.input:
            return _static(b, plan, operands.input, operands)
        layer, weights = plan.layer, operands.weights
        if plan.scheme == "drq":
            x, scale, zero_point = _quantize_at_run_time(b, operands.x)
            return b.mul(b.cast(_accumulate(b, layer, x, zero_point, weights), F32), b.mul(scale, weights.scale))
        steps = _centered(b, layer, weights, F32) if any(weights.quant.zero_points) else _kept_narrow(b, weights.data)
        return b.mul(_product(b, layer, operands.x, b.cast(steps, F32)), weights.scale)


def gather_rows(b: TfBuilder, layer: Layer, operands: Operands) -> Value:
    """Gathers 8-bit rows, and then scales them."""
    table, (indices, axis) = operands.weights, operands.others
    rows = b.cast(b.op(tf.GatherV2, _kept_narrow(b, table.data), indices, axis, **_carried(layer)), F32)

    def for_rows(parameter: Value) -> Value:
        if table.quant.is_per_tensor:
            return parameter
        return b.gather(b.reshape(parameter, [-1, *[1] * (table.data.rank - 1)]), indices)

    if any(table.quant.zero_points):
        rows = b.sub(rows, b.cast(for_rows(table.zero_point), F32))
    return b.mul(rows, for_rows(table.scale))


def _static(b: TfBuilder, plan: Plan, x: Stored, operands: Operands) -> Value:
    layer, output = plan.layer, operands.output
    total = _accumulate(b, layer, x.data, x.zero_point, operands.weights)
    if layer.shape:
        total = b.reshape(total, operands.others[0])
    if operands.bias:
        total = b.add(total, operands.bias.data)
    scale = b.mul(x.scale, operands.weights.scale)
    if output is None:
        real = b.mul(b.cast(total, F32), scale)
        return b.relu6(real) if layer.activation == "relu6" else b.relu(real) if layer.activation else real
    zero = b.cast(output.zero_point, F32)
    low = zero if layer.activation else b.constant(float(_LEAST))
    high = b.constant(float(_MOST))
    if layer.activation == "relu6":
        high = b.minimum(b.add(b.div(6.0, output.scale), zero), high)
    if plan.gives_floats:
        low, high = (b.mul(b.sub(end, zero), output.scale) for end in (low, high))
        return b.op(tf.ClipByValue, b.mul(b.cast(total, F32), scale), low, high)
    return _to_int8(b, b.add(b.mul(b.cast(total, F32), b.div(scale, output.scale)), zero), low, high)


def _quantize_at_run_time(b: TfBuilder, x: Value) -> tuple[Value, Value, Value]:
    flat = b.reshape(x, [-1])
    low, high = b.minimum(b.min(flat, 0), 0.0), b.maximum(b.max(flat, 0), 0.0)
    step = b.div(b.sub(high, low), float(_MOST - _LEAST))
    scale = b.where(b.greater(step, 0.0), step, 1.0)  # An input of zeros has no range.
    zero_point = b.cast(b.sub(float(_MOST), b.div(high, scale)), I32)
    rounded = b.floor(b.add(b.div(x, scale), b.add(b.cast(zero_point, F32), 0.5)))
    return b.cast(b.op(tf.ClipByValue, *b.alike(rounded, _LEAST, _MOST)), I8), scale, zero_point


def _accumulate(b: TfBuilder, layer: Layer, x: Value, zero_point: Value, weights: Stored) -> Value:
    left, right = b.sub(b.cast(x, I32), zero_point), _centered(b, layer, weights, I32)
    if layer.is_convolution and not _has_integer_kernel(layer, x, weights.data):
        return b.cast(_product(b, layer, b.cast(left, F32), b.cast(right, F32)), I32)
    return _product(b, layer, left, right)


def _has_integer_kernel(layer: Layer, x: Value, filter: Value) -> bool:
    is_grouped = x.type.dims and filter.type.dims and dims.differ(x.shape[-1], filter.shape[-2])
    return isinstance(layer.product, tf.Conv2D) and not is_grouped


def _centered(b: TfBuilder, layer: Layer, weights: Stored, dtype: DType) -> Value:
    zero_point, axis = b.cast(weights.zero_point, dtype), weights.quant.axis
    if axis is not None and layer.is_depthwise:
        zero_point = b.reshape(zero_point, weights.data.shape[-2:])
    elif axis is not None and axis != weights.data.rank - 1:
        zero_point = b.reshape(zero_point, [-1, *[1] * (weights.data.rank - 1 - axis)])
    return b.sub(b.cast(_kept_narrow(b, weights.data), dtype), zero_point)


def _kept_narrow(b: TfBuilder, weights: Value) -> Value:
    """The weights behind an Identity, which keeps the cast after it from being folded into wide constants."""
    return b.op(tf.Identity, weights)


def _product(b: TfBuilder, layer: Layer, x: Value, weights: Value) -> Value:
    return b.op(type(layer.product), x, weights, **_carried(layer))


def _carried(layer: Layer) -> dict[str, Any]:
    attrs = layer.product.attrs
    return {key: attrs[key] for key in layer.kind.carried if key in attrs}


def _to_int8(b: TfBuilder, steps: Value, low: Value | int, high: Value | int) -> Value:
    return b.cast(b.round(b.op(tf.ClipByValue, *b.alike(steps, low, high))), I8)
