"""Activation functions, spelled as the optimizer recognises them."""

from __future__ import annotations

import math

from litesmith.dialects import tf
from litesmith.dialects.onnx import activations as onnx
from litesmith.ir import dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.onnx.rules import RULES


def widened(x: Expr) -> Expr:
    """`x` in float32 or wider. Statistics need that range, and the constants of a formula those digits."""
    return x.cast(dtypes.F32) if x.dtype.bits < 32 else x


def _times(x: Expr, factor: float) -> Expr:
    return x if factor == 1 else x * factor


def _leaky(x: Expr, slope: float) -> Expr:
    return x if slope == 1 else x.op(tf.LeakyRelu, alpha=slope)


@RULES.formula(onnx.Softplus)
def lower_softplus(x: Expr) -> Expr:
    return x.op(tf.Softplus)


@RULES.formula(onnx.Softsign)
def lower_softsign(x: Expr) -> Expr:
    return x.op(tf.Softsign)


@RULES.formula(onnx.Mish)
def lower_mish(x: Expr) -> Expr:
    """tanh(softplus(x)) is t / (2 - t), with t = s * (2 - s) and s = sigmoid(x). No step of that can overflow."""
    gate = x.op(tf.Sigmoid)
    gate = gate * (2 - gate)
    return x * (gate / (2 - gate))


@RULES.formula(onnx.HardSwish)
def lower_hard_swish(x: Expr) -> Expr:
    wide = widened(x)
    return (wide * (wide + 3).op(tf.Relu6) * (1 / 6)).cast(x.dtype)


@RULES.formula(onnx.PRelu)
def lower_prelu(x: Expr, slope: Expr) -> Expr:
    return x.op(tf.Relu) + slope * x.at_most(0)


@RULES.rule(onnx.LeakyRelu)
def lower_leaky_relu(op: onnx.LeakyRelu, x: Expr) -> Expr:
    return _leaky(x, op.alpha)


@RULES.rule(onnx.ThresholdedRelu)
def lower_thresholded_relu(op: onnx.ThresholdedRelu, x: Expr) -> Expr:
    return (x > op.alpha).choose(x, 0)


@RULES.rule(onnx.Elu)
def lower_elu(op: onnx.Elu, x: Expr) -> Expr:
    return _leaky(x.elu(), op.alpha)


@RULES.rule(onnx.Selu)
def lower_selu(op: onnx.Selu, x: Expr) -> Expr:
    return _times(_leaky(x.elu(), op.alpha), op.gamma)


@RULES.rule(onnx.Celu)
def lower_celu(op: onnx.Celu, x: Expr) -> Expr:
    if op.alpha > 0:
        return _times(_times(x, 1 / op.alpha).elu(), op.alpha)
    return x.at_least(0) + (x.at_most(0) / op.alpha).op(tf.Expm1) * op.alpha


@RULES.rule(onnx.Gelu)
def lower_gelu(op: onnx.Gelu, x: Expr) -> Expr:
    x = widened(x)
    if op.approximate == "tanh":
        gate = ((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).tanh()
    else:
        gate = (x * math.sqrt(0.5)).op(tf.Erf)
    return (x * (gate + 1) * 0.5).cast(op.result.dtype)


@RULES.rule(onnx.Swish)
def lower_swish(op: onnx.Swish, x: Expr) -> Expr:
    return x * _times(x, op.alpha).op(tf.Sigmoid)


@RULES.rule(onnx.HardSigmoid)
def lower_hard_sigmoid(op: onnx.HardSigmoid, x: Expr) -> Expr:
    return (x * op.alpha + op.beta).clip(0, 1)


@RULES.rule(onnx.Shrink)
def lower_shrink(op: onnx.Shrink, x: Expr) -> Expr:
    real = x if x.dtype.is_float else x.cast(dtypes.F32)
    return (real < -op.lambd).choose(real + op.bias, (real > op.lambd).choose(real - op.bias, 0)).cast(x.dtype)


@RULES.rule(onnx.Affine)
def lower_affine(op: onnx.Affine, x: Expr) -> Expr:
    return x * op.alpha + op.beta


@RULES.rule(onnx.ScaledTanh)
def lower_scaled_tanh(op: onnx.ScaledTanh, x: Expr) -> Expr:
    return (x * op.beta).tanh() * op.alpha
