"""The op set `uniform`: quantized layers as TensorFlow's UniformQuantized ops."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects.kernels.general_products import ConvolutionAxes
from litesmith.dialects.nodedef.axes import encode_axes
from litesmith.dialects.tf import TfBuilder, uniform
from litesmith.dialects.tf.uniform import parameter_attrs
from litesmith.ir import Dense, DType, Op, Type, Value, dims
from litesmith.ir.dtypes import F32, I8, I32, QINT8, QINT32
from litesmith.quantize.serving.emitter import Operands, Plan, StorageEmitter, Stored, viewed
from litesmith.quantize.serving.integer_bodies import gather_rows
from litesmith.quantize.serving.layers import BOUNDS


class UniformEmitter(StorageEmitter):
    storage: ClassVar = {I8: QINT8, I32: QINT32}

    def why_not(self, plan: Plan) -> str | None:
        op, (x, weights) = plan.layer.product, (plan.x.type, plan.weights.type)
        if plan.layer.is_gather:
            return None
        if plan.scheme == "weight_only":
            return "the op set has no weight-only form"
        if isinstance(op, tf.Convolution):
            is_known = x.sizes and weights.sizes and -1 not in (x.sizes[-1], weights.sizes[-2])
            return None if is_known else "its channels are not known"
        if (
            not isinstance(op, common.BatchMatMul)
            or op.adj_x
            or (op.adj_y and self.stored_constant(plan.weights) is None)
        ):
            return "the op set has only the plain product of two matrices"
        is_plain = isinstance(op, tf.MatMul) or (x.dims is not None and weights.is_static and weights.rank == 2)
        return None if is_plain else "the op set has no batched product"

    def laid_out(self, plan: Plan, weights: Dense) -> Dense:
        return viewed(weights, I8, transposed=getattr(plan.layer.product, "adj_y", False))

    def quantize(self, b: TfBuilder, x: Value, scale: Value, zero_point: Value) -> Value:
        return _op(b, uniform.UniformQuantize, QINT8, [x, scale, zero_point], parameter_attrs("", I8, None))

    def dequantize(self, b: TfBuilder, x: Value, scale: Value, zero_point: Value) -> Value:
        return _op(b, uniform.UniformDequantize, F32, [x, scale, zero_point], parameter_attrs("", I8, None))

    def body(self, b: TfBuilder, plan: Plan, operands: Operands) -> Value:
        layer, x, weights = plan.layer, operands.x, operands.weights
        if layer.is_gather:
            return gather_rows(b, layer, operands)
        rank = layer.product.rank if isinstance(layer.product, tf.Convolution) else 2
        is_batched = not layer.is_convolution and not isinstance(layer.product, tf.MatMul)
        rows = b.reshape(x, [-1, weights.data.shape[0]]) if is_batched else x
        axis = None if weights.quant.is_per_tensor else rank - 1
        attrs = parameter_attrs("rhs_", I8, axis) | _geometry(layer.product, rows, weights.data)
        if operands.input:
            y = _static(b, plan, operands.input._replace(data=rows), operands, attrs, axis)
        else:
            kind = (
                uniform.UniformQuantizedConvolutionHybrid if layer.is_convolution else uniform.UniformQuantizedDotHybrid
            )
            y = _op(b, kind, F32, [rows, *weights[:3]], attrs)
        return b.reshape(y, (*x.shape[:-1], weights.data.shape[1]), x) if is_batched else y


def _static(b: TfBuilder, plan: Plan, x: Stored, operands: Operands, attrs: dict[str, Any], axis: int | None) -> Value:
    """A product, an addition, a clamp and a change of scale."""
    layer, weights, output = plan.layer, operands.weights, operands.output
    wide = [b.mul(x.scale, weights.scale), b.zeros_like(weights.zero_point)]
    attrs = attrs | parameter_attrs("lhs_", I8, None) | parameter_attrs("output_", I32, axis)
    kind = uniform.UniformQuantizedConvolution if layer.is_convolution else uniform.UniformQuantizedDot
    total = _op(b, kind, QINT32, [x.data, weights.data, *x[1:3], *weights[1:3], *wide], attrs)
    if layer.shape:
        total = b.reshape(total, operands.others[0])
    if operands.bias:
        attrs = parameter_attrs("lhs_", I32, axis) | parameter_attrs("rhs_", I32, axis and 0)
        attrs |= parameter_attrs("output_", I32, axis)
        total = _op(b, uniform.UniformQuantizedAdd, QINT32, [total, operands.bias.data, *wide * 3], attrs)
    if layer.activation:
        steps = np.reshape(weights.quant.scales, () if axis is None else -1) * x.quant.scales[0]
        ends = [b.constant(np.rint(np.clip(end / steps, *I32.limits)), QINT32) for end in BOUNDS[layer.activation]]
        total = _op(
            b, uniform.UniformQuantizedClipByValue, QINT32, [total, *ends, *wide], parameter_attrs("", I32, axis)
        )
    if output is None or plan.gives_floats:
        return _op(b, uniform.UniformDequantize, F32, [total, *wide], parameter_attrs("", I32, axis))
    attrs = parameter_attrs("input_", I32, axis) | parameter_attrs("output_", I8, None)
    return _op(b, uniform.UniformRequantize, QINT8, [total, *wide, *output[1:3]], attrs)


def _geometry(op: Op, x: Value, filter: Value) -> dict[str, Any]:
    if not isinstance(op, tf.Convolution):
        return {}
    is_explicit = op.padding == "EXPLICIT"
    return {
        "window_strides": op.spatial(op.strides),
        "padding": op.padding,
        "explicit_padding": tuple(op.explicit_paddings[2:-2]) if is_explicit else (),
        "lhs_dilation": (1,) * (op.rank - 2),
        "rhs_dilation": op.spatial(op.dilations),
        "batch_group_count": 1,
        "feature_group_count": dims.static(x.shape[-1] // filter.shape[-2]),
        "dimension_numbers": encode_axes(ConvolutionAxes.channels_last(op.rank), "UniformConvolutionDimensions"),
    }


def _op(b: TfBuilder, kind: type[Op], dtype: DType, operands: list[Any], attrs: dict[str, Any]) -> Value:
    return b.create(kind, operands, attrs, types=[Type(dtype, None)]).result
