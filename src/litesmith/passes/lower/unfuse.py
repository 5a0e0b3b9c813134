"""Expands TensorFlow's fused ops, so that graphs that Grappler optimized need no lowerings of their own."""

from __future__ import annotations

import math
from collections.abc import Sequence

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder, fused
from litesmith.ir import Module, Outcome, Patterns, Value, define_pass, op_class, rewrite
from litesmith.ir.dtypes import F32, I8
from litesmith.passes.matching import attrs_in_common

UNFUSIONS = Patterns(TfBuilder)


@define_pass("tf-unfuse-kernels")
def unfuse_kernels(module: Module) -> None:
    """Replaces _FusedConv2D, _FusedMatMul and _FusedBatchNormEx by the ops that they stand for."""
    rewrite(module, UNFUSIONS, folding=False)


@UNFUSIONS.on(fused.FusedMatMul)
def unfuse_matmul(op: fused.FusedMatMul, b: TfBuilder) -> Outcome:
    return _finish(op, b.op(tf.MatMul, op.x, op.filter, **attrs_in_common(op, tf.MatMul)), "NHWC", b)


@UNFUSIONS.on(fused.FusedConv2D)
def unfuse_convolution(op: fused.FusedConv2D, b: TfBuilder) -> Outcome:
    x, filter = op.x, b.transpose(op.filter, op.to_hwio)
    if not op.is_int8:
        return _finish(op, b.op(tf.Conv2D, x, filter, **attrs_in_common(op, tf.Conv2D)), op.data_format, b)
    bias, side, conv_scale, side_scale = op.arguments
    y = b.op(tf.Conv2D, b.cast(x, F32), b.cast(filter, F32), **attrs_in_common(op, tf.Conv2D))
    y = b.op(tf.BiasAdd, b.mul(y, conv_scale), bias, data_format=op.data_format)
    if side.type.size != 0:
        y = b.add(y, b.mul(b.cast(side, F32), side_scale))
    return b.cast(b.round(b.clip(y, 0 if "Relu" in op.fused_ops else -128, 127)), I8)


@UNFUSIONS.on(fused.FusedBatchNormEx)
def unfuse_batch_norm(op: fused.FusedBatchNormEx, b: TfBuilder) -> Outcome:
    y, *statistics = b.results(tf.FusedBatchNormV3, *op.operands[:5], **attrs_in_common(op, tf.FusedBatchNormV3))
    y = b.add(y, op.side) if op.side else y
    return [b.relu(y) if op.activation_mode == "Relu" else y, *statistics]


def _finish(op: fused.FusedContraction, y: Value, data_format: str, b: TfBuilder) -> Value:
    for name, operands in op.steps(op.arguments):
        y = _step(op, name, [y, *operands], data_format, b)
    return y


def _step(op: fused.FusedContraction, name: str, operands: Sequence[Value], data_format: str, b: TfBuilder) -> Value:
    y = operands[0]
    match name:
        case "BiasAdd":
            return b.op(tf.BiasAdd, *operands, data_format=data_format)
        case "FusedBatchNorm":
            return b.op(tf.FusedBatchNormV3, *operands, data_format=data_format, epsilon=op.epsilon, is_training=False)
        case "LeakyRelu":
            return b.leaky_relu(y, op.leakyrelu_alpha)
        case "GeluExact":
            return b.mul(b.mul(y, 0.5), b.add(b.erf(b.mul(y, math.sqrt(0.5))), 1))
        case "GeluApproximate":
            inner = b.mul(b.add(y, b.mul(b.pow(y, 3), 0.044715)), math.sqrt(2 / math.pi))
            return b.mul(b.mul(y, 0.5), b.add(b.tanh(inner), 1))
    return b.op(op_class(f"tf.{name}"), *operands)
