"""Arithmetic in terms of simpler arithmetic."""

from __future__ import annotations

import functools
import math

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.common import sequences
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.quantization import Dequantize, Quantize, dequantize, quantize
from litesmith.ir import Op, Outcome, Skip, Value, dims
from litesmith.ir.dtypes import F32
from litesmith.passes.expression import Expr
from litesmith.passes.legalize.form import Forms
from litesmith.passes.lower.decompose.functions import atan2
from litesmith.passes.lower.decompose.special import erf
from litesmith.passes.matching import is_quantized

FORMS = Forms()

ACTIVATION_OPS: dict[str, type[Op]] = {"RELU": tfl.Relu, "RELU6": tfl.Relu6, "RELU_N1_TO_1": tfl.ReluN1To1}
_BOUNDS: dict[type[Op], tuple[int, int]] = {tfl.Relu6: (0, 6), tfl.ReluN1To1: (-1, 1), tfl.Relu0To1: (0, 1)}
_MOST_MULTIPLIED_POWER = 64


@FORMS.of(tfl.Fusable, quantized=True)
def apply_activation_apart(op: tfl.Fusable, b: TflBuilder) -> Outcome:
    if op.activation not in ACTIVATION_OPS:
        return Skip("it has no activation that is an op of its own")
    bare = b.copy_of(op, activation="NONE")
    return b.op(ACTIVATION_OPS[op.activation], bare, type=bare.type)


@FORMS.of(tfl.Relu, tfl.Relu6, tfl.ReluN1To1, tfl.Relu0To1)
def clamp_with_bounds(op: Op, b: TflBuilder) -> Outcome:
    (x,) = op.operands
    return b.maximum(x, 0) if isinstance(op, tfl.Relu) else b.clip(x, *_BOUNDS[type(op)])


@FORMS.of(tfl.Relu, tfl.Relu6, quantized=True)
def rescale_after_clamping(op: Op, b: TflBuilder) -> Outcome:
    (x,), quant = op.operands, op.result.type.quant
    if quant is None or x.type.quant in (None, quant):
        return Skip("it keeps the scale")
    return quantize(b, b.op(type(op), x, type=x.type), quant)


@FORMS.of(tfl.Gelu)
def spell_gelu(op: tfl.Gelu, b: TflBuilder) -> Outcome:
    x = op.x
    if op.approximate:
        scale = math.sqrt(2 / math.pi)
        odd = b.tanh(b.mul(x, b.add(b.mul(b.mul(x, x), 0.044715 * scale), scale)))
    else:
        odd = erf(Expr(b, x) * math.sqrt(0.5)).value
    return b.mul(b.mul(x, 0.5), b.add(odd, 1))


@FORMS.of(tfl.HardSwish)
def spell_hard_swish(op: Op, b: TflBuilder) -> Outcome:
    (x,) = op.operands
    return b.mul(b.mul(x, 1 / 6), b.relu6(b.add(x, 3)))


@FORMS.of(tfl.LeakyRelu, tfl.Prelu)
def spell_leaky_relu(op: Op, b: TflBuilder) -> Outcome:
    x, slope = op.operands[0], op.alpha if isinstance(op, tfl.LeakyRelu) else op.operands[1]
    return b.add(b.maximum(x, 0), b.mul(b.minimum(x, 0), slope))


@FORMS.of(tfl.Neg)
def negate_by_product(op: Op, b: TflBuilder) -> Outcome:
    return b.mul(op.operands[0], -1) if op.result.dtype.kind != "uint" else Skip("the type is unsigned")


@FORMS.of(tfl.Sub)
def add_the_negative(op: Op, b: TflBuilder) -> Outcome:
    if not op.result.dtype.is_float:
        return Skip("the operands are not floats")
    return b.op(tfl.Add, op.operands[0], b.mul(op.operands[1], -1), **op.attrs)


@FORMS.of(tfl.Abs)
def spell_abs(op: Op, b: TflBuilder) -> Outcome:
    return b.maximum(op.operands[0], b.neg(op.operands[0]))


@FORMS.of(tfl.Sign)
def spell_sign(op: Op, b: TflBuilder) -> Outcome:
    (x,) = op.operands
    return b.sub(b.cast(b.greater(x, 0), x.dtype), b.cast(b.less(x, 0), x.dtype))


@FORMS.of(tfl.Ceil)
def ceil_by_floor(op: Op, b: TflBuilder) -> Outcome:
    return b.neg(b.floor(b.neg(op.operands[0])))


@FORMS.of(tfl.Round)
def round_by_floor(op: common.Unary, b: TflBuilder) -> Outcome:
    """A tie goes to the even neighbour."""
    below = b.floor(op.x)
    above, fraction = b.add(below, 1), b.sub(op.x, below)
    even = b.mul(b.floor(b.mul(above, 0.5)), 2)
    return b.where(b.greater(fraction, 0.5), above, b.where(b.equal(fraction, 0.5), even, below))


@FORMS.of(tfl.Square)
def square_by_product(op: common.Unary, b: TflBuilder) -> Outcome:
    return b.mul(op.x, op.x)


@FORMS.of(tfl.SquaredDifference)
def square_the_difference(op: common.Binary, b: TflBuilder) -> Outcome:
    difference = b.sub(op.x, op.y)
    return b.mul(difference, difference)


@FORMS.of(tfl.Rsqrt)
def divide_by_root(op: Op, b: TflBuilder) -> Outcome:
    return b.div(1, b.sqrt(op.operands[0]))


@FORMS.of(tfl.AddN)
def add_in_turn(op: Op, b: TflBuilder) -> Outcome:
    return functools.reduce(b.add, op.operands)


@FORMS.of(tfl.Pow)
def spell_power(op: Op, b: TflBuilder) -> Outcome:
    """A logarithm serves only where a negative base has no power anyway, or where there is none."""
    base, exponent = op.operands
    if not base.dtype.is_float and not (exponent.uniform or 0) > 0:
        return Skip("an integer power needs a positive constant exponent")
    if base.is_known and (base.array > 0).all() and np.isfinite(base.array).all() and (base.array != 1).all():
        return b.exp(b.mul(exponent, b.log(base))) if base.dtype.is_float else None
    power = exponent.uniform
    if not power or not math.isfinite(power) or base.type.dims != op.result.type.dims:
        return Skip("the base may be negative, and the exponent is not one finite number")
    if power != int(power):
        return b.exp(b.mul(b.log(base), power))
    if abs(power) > _MOST_MULTIPLIED_POWER:
        return Skip("the exponent is too large to multiply out")
    product = _multiplied(b, base, int(abs(power)))
    return product if power > 0 else b.div(1, product)


@FORMS.of(tfl.Pow)
def power_of_the_magnitude(op: common.Binary, b: TflBuilder) -> Outcome:
    """A negative base gives its sign to an odd power, and has no power that is not whole."""
    if not op.x.dtype.is_float:
        return Skip("the operands are not floats")
    magnitude = b.where(b.equal(op.y, 0), 1, b.exp(b.mul(b.log(b.abs(op.x)), op.y)))
    parity = b.sub(op.y, b.mul(b.floor(b.mul(op.y, 0.5)), 2))
    sign = b.where(b.equal(b.floor(parity), parity), b.sub(1, b.mul(parity, 2)), math.nan)
    return b.where(b.less(op.x, 0), b.mul(magnitude, sign), magnitude)


@FORMS.of(tfl.Atan2)
def spell_atan2(op: common.Binary, b: TflBuilder) -> Outcome:
    return atan2(Expr(b, op.x), Expr(b, op.y)).value if op.x.dtype is F32 else Skip("it is not on float32")


def _multiplied(b: TflBuilder, x: Value, times: int) -> Value:
    if times == 1:
        return x
    root = _multiplied(b, x, times // 2)
    return b.mul(b.mul(root, root), x) if times % 2 else b.mul(root, root)


@FORMS.of(tfl.FloorDiv, tfl.FloorMod)
def divide_integers_downwards(op: Op, b: TflBuilder) -> Outcome:
    """DIV rounds towards zero, which is one too high where the remainder and the divisor differ in sign."""
    x, y = op.operands
    if x.dtype.kind != "int":
        return Skip("the operands are not signed integers")
    quotient = b.div(x, y)
    rest = b.sub(x, b.mul(quotient, y))
    excess = b.cast(b.less(b.mul(rest, b.sign(y)), 0), x.dtype)
    return b.sub(quotient, excess) if isinstance(op, tfl.FloorDiv) else b.add(rest, b.mul(excess, y))


@FORMS.of(tfl.Softmax)
def scale_before_softmax(op: common.Softmax, b: TflBuilder) -> Outcome:
    return b.softmax(b.mul(op.x, op.beta)) if op.beta != 1 else Skip("it has no temperature")


@FORMS.of(tfl.LogSoftmax)
def spell_log_softmax(op: Op, b: TflBuilder) -> Outcome:
    (x,) = op.operands
    shifted = b.sub(x, b.max(x, x.rank - 1, True))
    return b.sub(shifted, b.log(b.sum(b.exp(shifted), x.rank - 1, True)))


@FORMS.of(tfl.L2Normalization)
def spell_l2_normalization(op: tfl.L2Normalization, b: TflBuilder) -> Outcome:
    if op.activation != "NONE":
        return Skip("it has an activation")
    return b.div(op.x, b.maximum(b.sqrt(b.sum(b.mul(op.x, op.x), op.x.rank - 1, True)), 1e-6))


@FORMS.of(tfl.LocalResponseNormalization)
def spell_local_response_normalization(op: sequences.LocalResponseNormalization, b: TflBuilder) -> Outcome:
    channels = np.arange(dims.static(op.x.shape[-1]))
    neighbours = b.constant(op.alpha * (abs(channels[:, None] - channels) <= op.radius), op.x.dtype)
    sums = b.fully_connected(b.mul(op.x, op.x), neighbours, b.full(channels.shape, op.bias, op.x.dtype))
    return b.mul(op.x, b.pow(sums, -op.beta))


@FORMS.of(
    Dequantize, quantized=True, caveat="{target} cannot dequantize {count} of the weights, so they are stored as floats"
)
def store_in_float(op: Dequantize, b: TflBuilder) -> Outcome:
    (stored,) = op.operands
    return None if stored.constant is None else b.constant(_real(b, stored).array, op.result.dtype)


@FORMS.of(Op, quantized=True, caveat="{target} has no integer kernel for {count} of the ops, so they run in float")
def compute_in_float(op: Op, b: TflBuilder) -> Outcome:
    """The last resort, for a model that came quantized."""
    if not is_quantized(op) or op.takes_quantized or op.regions or op.effect or isinstance(op, (Quantize, Dequantize)):
        return None
    operands = [_real(b, value) for value in op.operands]
    types = [r.type.with_dtype(r.type.quant.expressed) if r.type.quant else r.type for r in op.results]
    results = b.create(type(op), operands, dict(op.attrs), types=types).results
    return [
        quantize(b, new, old.type.quant) if old.type.quant else new
        for new, old in zip(results, op.results, strict=True)
    ]


def _real(b: TflBuilder, value: Value) -> Value:
    if value.type.quant is None:
        return value
    return dequantize(b, value) if value.constant is None else b.constant(value.type.quant.dequantize(value.array))
