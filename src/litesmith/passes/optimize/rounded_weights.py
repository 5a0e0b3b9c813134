"""Folds into layers whose weights were rounded by quantization-aware training, without rounding them again."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.tf.fake_quant import FakeQuant
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.quantization import Dequantize, Quantize, dequantize, quantize, quantized_constant
from litesmith.ir import Builder, Dense, Op, Outcome, Patterns, Skip
from litesmith.passes.matching import is_real_constant, keeps_shape, varies_only_on
from litesmith.passes.optimize.constants import activation_of, as_rounded, as_scale, rounded_constant
from litesmith.passes.optimize.fusion import layer_before

REARRANGING_ROUNDED_WEIGHTS = Patterns()
"""These rules work on tf and tfl ops alike."""

ROUNDING_LAST = Patterns()

_SCALING = Patterns(TflBuilder)


@REARRANGING_ROUNDED_WEIGHTS.on(common.Transpose, common.Reshaping)
def rearrange_weights_before_rounding(op: Op, b: Builder) -> Outcome:
    """transpose(dequantize(quantize(w))) -> dequantize(quantize(transpose(w))), so that a layer sees the type"""
    found = rounded_constant(op.operands[0])
    if found is None or found[0] is found[1] or (quant := found[1].type.quant) is None:
        return None
    if quant.axis is not None and isinstance(op, common.Transpose):
        quant = quant._replace(axis=op.permutation.index(quant.axis))
    elif not quant.is_per_tensor:
        return Skip("the axis with the scales may not survive")
    (weights,) = b.rebuild(op, [found[0], *op.operands[1:]])
    return dequantize(b, quantize(b, weights, quant)) if weights.constant else None


@ROUNDING_LAST.on(common.Transpose, common.Reshaping)
def rearrange_before_rounding(op: Op, b: Builder) -> Outcome:
    """reshape(dequantize(quantize(x))) -> dequantize(quantize(reshape(x))), so that the next layer sees the type"""
    cast = op.operands[0].made_only_for_this_by(Dequantize)
    rounding = cast.x.made_only_for_this_by(Quantize) if cast else None
    if rounding is None or (quant := rounding.result.type.quant) is None or rounding.x.type.quant:
        return None
    if not quant.is_per_tensor or rounding.x.producer is not None:
        return Skip("the scales lie along an axis, or the op before needs the type for its own result")
    return dequantize(b, quantize(b, b.rebuild(op, [rounding.x, *op.operands[1:]])[0], quant))


@ROUNDING_LAST.on(common.Transpose, common.Reshaping)
def rearrange_before_fake_quant(op: Op, b: Builder) -> Outcome:
    """reshape(fake_quant(x, low, high)) -> fake_quant(reshape(x), low, high), for a range known only at run time"""
    rounding = op.operands[0].made_only_for_this_by(FakeQuant)
    if rounding is None:
        return None
    if any(bound.type.dims != () for bound in rounding.operands[1:]):
        return Skip("the range lies along an axis")
    return b.rebuild(rounding, [*b.rebuild(op, [rounding.operands[0], *op.operands[1:]]), *rounding.operands[1:]])


@_SCALING.on(tfl.Mul, tfl.Div)
def fold_scale_into_rounded_weights(op: Op, b: TflBuilder) -> Outcome:
    """layer(x, dequantize(q), bias) * c -> the same integers, with c's sign, under scales that are |c| times theirs"""
    if not isinstance(layer := layer_before(op), tfl.Affine):
        return layer
    found = rounded_constant(layer.filter)
    if found is None or (scale := as_scale(op, b)) is None or (quant := found[1].type.quant) is None:
        return None
    axis, units = layer.output_axis % layer.filter.rank, layer.filter.type.static_shape[layer.output_axis]
    if quant.is_per_tensor and found[0] is found[1] and quant.narrowed:  # As a dense layer is trained.
        quant = quant._replace(scales=quant.scales * units, zero_points=quant.zero_points * units, axis=axis)
    if quant.axis != axis or any(quant.zero_points):
        return Skip("the weights have no symmetric scale for each output channel")
    if not (keeps_shape(op, layer.result) and varies_only_on(scale[1], -1, layer.result.rank)):
        return Skip("the constant is neither one value nor one for each channel")
    factors = np.broadcast_to(scale[1].array.ravel(), len(quant.scales))
    if not factors.all() or (factors.min() < 0 and sum(quant.limits)):
        return Skip("a factor is 0, or is negative while the range of the integers is not symmetric")
    if layer.bias and not is_real_constant(layer.bias):
        return Skip("the bias is not a float constant")
    weights, is_stored = found[0].array, found[0] is found[1]
    signs = np.sign(factors).astype(np.int8).reshape(-1, *[1] * (weights.ndim - 1 - axis))
    stored = (weights if is_stored else quant.quantize(weights)) * signs
    scaled = quant._replace(scales=tuple((np.array(quant.scales) * np.abs(factors)).tolist()))
    if is_stored:
        rounded = quantized_constant(b, Dense.of(stored, quant.storage), scaled)
    else:
        rounded = quantize(b, b.constant(scaled.dequantize(stored)), scaled)
    bias = layer.bias and b.mul(layer.bias, factors)
    return b.copy_of(layer, filter=dequantize(b, rounded), bias=bias, activation=activation_of(op))


@_SCALING.on(tfl.Add)
def unround_shift_after_layer(op: common.Binary, b: TflBuilder) -> Outcome:
    """layer(x) + dequantize(q) -> layer(x) + the same numbers as floats, which then fold into the bias"""
    shift = next((value for value in op.operands if rounded_constant(value)), None)
    if shift is None or not isinstance(layer := layer_before(op), tfl.Affine):
        return None
    is_bias = keeps_shape(op, layer.result) and varies_only_on(shift, -1, layer.result.rank)
    if not is_bias or (layer.bias and not is_real_constant(layer.bias)):
        return Skip("it would not fold into the bias")
    return b.rebuild(op, [as_rounded(value, b) for value in op.operands])


ROUNDED_WEIGHTS = REARRANGING_ROUNDED_WEIGHTS + _SCALING
