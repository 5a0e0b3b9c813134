"""Folds activations, scales, shifts and pads into the convolution or dense layer beside them."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Patterns, Skip, Value, dims
from litesmith.passes.matching import absorbable, is_quantized, is_real_constant, keeps_shape, plain, varies_only_on
from litesmith.passes.optimize.constants import activation_of, as_rounded, as_scale, as_shift, rounded_constant
from litesmith.passes.optimize.preprocessing import is_clustered, is_from_input, is_standardized
from litesmith.passes.steps import feeds_a_step_exactly

FUSIONS = Patterns(TflBuilder)
"""Folds of an op into the layer before it."""

INPUT_FUSIONS = Patterns(TflBuilder)
"""Folds of an op into the layer after it. They run last, because they would break up patterns such as hard swish."""

Rounding: TypeAlias = Literal["none", "calibrated", "uncalibrated"]
"""Whether the weights will be quantized, and if so, whether with statistics of the activations."""

_ACTIVATIONS = {tfl.Relu: "RELU", tfl.Relu6: "RELU6", tfl.ReluN1To1: "RELU_N1_TO_1"}
_LINEAR_IN_FIRST_OPERAND: Any = (common.Reshaping, common.Transpose, tfl.BatchMatMul)
_SUMMING_LAYERS = (tfl.FullyConnected, tfl.Convolution)
_MOST_SHARING_LAYERS = 8
_MOST_SCALED_WEIGHTS = 1 << 27  # Half a gigabyte, which the conversion would have to rewrite.
_MOST_CANCELLATION = 64  # The sum has to cancel a shift that is folded into the bias, which costs precision.
_NOT_PER_CHANNEL = Skip("the constant is neither one value nor one for each channel")
_LAYER_IS_TAKEN = Skip("the layer is quantized, or has an activation or another reader")
_STEP_FOLLOWS = Skip("a step follows, which would show the changed rounding")


@FUSIONS.on(*_ACTIVATIONS)
def fuse_activation(op: common.Unary, b: TflBuilder) -> Outcome:
    """relu(conv(x)) -> conv(x) with a fused relu; likewise for dense layers, pools and arithmetic"""
    inner = plain(op.x, tfl.Fusable)
    if not isinstance(inner, (tfl.Affine, tfl.Pool, tfl.Arithmetic)) or is_quantized(op):
        return None
    if len(op.x.users) != 1:
        return Skip("another op reads the result")
    return b.copy_of(inner, activation=_ACTIVATIONS[type(op)])


def layer_before(op: Op) -> tfl.Affine | Skip | None:
    """The float layer that `op` can be folded into; a `Skip` if a layer feeds it but cannot take it; else None."""
    for value in op.operands:
        if (layer := absorbable(value, tfl.Affine)) and value.dtype.is_float:
            return layer
    return _LAYER_IS_TAKEN if any(value.made_by(tfl.Affine) for value in op.operands) else None


def _per_channel(b: TflBuilder, constant: Value, image: Value) -> Value | None:
    """A constant that is applied to `image` as a scalar or a vector, if it varies along the last axis only."""
    if constant.rank <= 1 or varies_only_on(constant, -1, image.rank):
        return b.reshape(constant, [] if constant.type.size == 1 else constant.shape[-1:])
    return None if constant.uniform is None else b.constant(constant.uniform, constant.dtype)


def _along(b: TflBuilder, vector: Value, axis: int, filter: Value) -> Value:
    trailing = filter.rank - 1 - axis % filter.rank
    return b.reshape(vector, [-1, *[1] * trailing]) if vector.rank and trailing else vector


def _shifted_bias(b: TflBuilder, layer: tfl.Affine, shift: Value) -> Value:
    bias = layer.bias or b.full([dims.static(layer.filter.shape[layer.output_axis])], 0, shift.dtype)
    return b.add(bias, shift)


def _has_constant_bias(layer: tfl.Affine) -> bool:
    return layer.bias is None or is_real_constant(layer.bias)


def _shows_rounding(scale: Value, result: Value, b: TflBuilder) -> bool:
    """Whether moving this factor could flip a comparison or a rounding of `result`. A power of two is exact."""
    return feeds_a_step_exactly(result, b) and not (np.abs(np.frexp(scale.array.astype(np.float64))[0]) == 0.5).all()


@FUSIONS.on(tfl.Add, tfl.Sub)
def fold_shift_into_bias(op: common.Binary, b: TflBuilder) -> Outcome:
    """layer(x, w, bias) + c -> layer(x, w, bias + c)"""
    if not isinstance(layer := layer_before(op), tfl.Affine):
        return layer
    if not _has_constant_bias(layer):
        return Skip("the bias is not a float constant")
    if isinstance(op, tfl.Sub) and is_real_constant(op.x) and is_real_constant(layer.filter) and not is_quantized(op):
        return b.op(tfl.Add, b.neg(op.y), op.x, fused_activation_function=activation_of(op))  # Both steps then fold.
    if (shift := as_shift(op, b)) is None:
        return None
    vector = _per_channel(b, shift[1], layer.result) if keeps_shape(op, layer.result) else None
    if vector is None:
        return _NOT_PER_CHANNEL
    if layer.bias is not None and layer.bias.uniform != 0 and feeds_a_step_exactly(op.result, b):
        return _STEP_FOLLOWS
    return b.copy_of(layer, bias=_shifted_bias(b, layer, vector), activation=activation_of(op))


@FUSIONS.on(tfl.Mul, tfl.Div, tfl.Neg)
def fold_scale_into_weights(op: Op, b: TflBuilder) -> Outcome:
    """layer(x, w, bias) * c -> layer(x, w * c, bias * c)"""
    if not isinstance(layer := layer_before(op), tfl.Affine):
        return layer
    if (scale := as_scale(op, b)) is None:
        return Skip("the factor is not a finite constant")
    if not _has_plain_weights(layer):
        return Skip("the filter and the bias are not float constants")
    if dims.static(layer.filter.type.size) > _MOST_SCALED_WEIGHTS:
        return Skip("the filter is so large that the product costs nothing beside it")
    vector = _per_channel(b, scale[1], layer.result) if keeps_shape(op, layer.result) else None
    if vector is None:
        return _NOT_PER_CHANNEL
    if _shows_rounding(vector, op.result, b):
        return _STEP_FOLLOWS
    filter = b.mul(layer.filter, _along(b, vector, layer.output_axis, layer.filter))
    return b.copy_of(layer, filter=filter, bias=layer.bias and b.mul(layer.bias, vector), activation=activation_of(op))


@FUSIONS.on(tfl.Mul, tfl.Div)
def move_scale_to_its_layer(op: tfl.Arithmetic, b: TflBuilder) -> Outcome:
    """(transpose(layer(x)) @ k) * c -> transpose(layer(x) * c) @ k, where it folds: the scale of attention scores"""
    scale = as_scale(op, b) if op.activation == "NONE" else None
    if scale is None or not keeps_shape(op, scale[0]):
        return None
    if scale[1].type.size != 1:
        return Skip("the factor is not a single value")
    path: list[Op] = []
    value = scale[0]
    while value.has_one_use and (step := absorbable(value, _LINEAR_IN_FIRST_OPERAND)):
        path.append(step)
        value = step.operands[0]
    layer = absorbable(value, tfl.Affine)
    if not path or layer is None or not _has_plain_weights(layer):
        return None
    if _shows_rounding(scale[1], op.result, b):
        return _STEP_FOLLOWS
    value = b.mul(value, b.reshape(scale[1], []))
    for step in reversed(path):
        (value,) = b.rebuild(step, [value, *step.operands[1:]])
    return value


@FUSIONS.on(tfl.Gather)
def fold_channel_order_into_weights(op: tfl.Gather, b: TflBuilder) -> Outcome:
    """layer(x, w, bias)[..., order] -> layer(x, w[order], bias[order]), as before a pixel shuffle"""
    layer = op.params.made_only_for_this_by(tfl.Affine)
    if layer is None or op.axis % op.params.rank != op.params.rank - 1 or op.batch_dims or op.indices.rank != 1:
        return None
    is_reordering = sorted(op.indices.ints) == list(range(dims.static(op.params.shape[-1])))
    if not _has_plain_weights(layer) or layer.filter.shape[layer.input_axis] != layer.x.shape[-1]:
        return Skip("the layer is grouped, or its filter and bias are not float constants")
    if isinstance(layer, (tfl.DepthwiseConv2D, tfl.TransposedConvolution)) or not is_reordering:
        return Skip("it is no reordering of all the channels of a convolution or a dense layer")
    filter = b.gather(layer.filter, op.indices, layer.output_axis % layer.filter.rank)
    return b.copy_of(layer, filter=filter, bias=layer.bias and b.gather(layer.bias, op.indices))


@FUSIONS.on(tfl.Convolution)
def absorb_pad(conv: tfl.Convolution, b: TflBuilder) -> Outcome:
    """A VALID convolution of a padded image -> a SAME one, if that has the same zeros in front and the same size"""
    pad = conv.x.made_by(common.Pad)
    if pad is None or conv.padding != "VALID" or pad.x.type.quant != conv.x.type.quant:
        return None
    first, *pairs, last = pad.pairs
    spatial, same = pad.x.shape[1:-1], conv.window._replace(padding="SAME")
    if first != (0, 0) or last != (0, 0) or same.output(spatial) != conv.result.shape[1:-1]:
        return None
    if [low for low, _ in pairs] != [low for low, _ in same.pads(spatial)]:
        return Skip("SAME would put another number of zeros in front")
    return b.copy_of(conv, x=pad.x, padding="SAME")


def _over_inputs(b: TflBuilder, layer: tfl.Affine, constant: Value) -> Value | None:
    """A constant that is applied to the layer's input, shaped to broadcast against its filter."""
    vector = _per_channel(b, constant, layer.x)
    if vector is None or not vector.rank:
        return vector
    axis = layer.output_axis if isinstance(layer, tfl.DepthwiseConv2D) else layer.input_axis
    return _along(b, vector, axis, layer.filter) if vector.shape[0] == layer.filter.shape[axis] else None


def _op_before(layer: tfl.Affine, *, may_be_rounded: bool = False) -> common.Elementwise | None:
    """The elementwise op before `layer`, if all its users can absorb it, as queries, keys and values can a norm's."""
    before, users = plain(layer.x, common.Elementwise), layer.x.users
    most_users = _MOST_SHARING_LAYERS if isinstance(layer, tfl.FullyConnected) else 1
    if before is None or len(users) > most_users:
        return None
    has_weights = _has_known_weights if may_be_rounded else _has_plain_weights
    return before if all(isinstance(user, type(layer)) and has_weights(user) for user in users) else None


def _has_known_weights(layer: tfl.Affine) -> bool:
    is_known = is_real_constant(layer.filter) or rounded_constant(layer.filter) is not None
    return not is_quantized(layer) and is_known and _has_constant_bias(layer)


def _has_plain_weights(layer: tfl.Affine) -> bool:
    return not is_quantized(layer) and is_real_constant(layer.filter) and _has_constant_bias(layer)


@INPUT_FUSIONS.on(tfl.Affine)
def fold_input_scale_into_weights(layer: tfl.Affine, b: TflBuilder) -> Outcome:
    """layer(x * c, w) -> layer(x, w * c)"""
    if (before := _op_before(layer)) is None or (scale := as_scale(before, b)) is None:
        return None
    spread = _over_inputs(b, layer, scale[1]) if keeps_shape(before, scale[0]) else None
    if spread is None:
        return _NOT_PER_CHANNEL
    if _shows_rounding(spread, layer.result, b):
        return _STEP_FOLLOWS
    mixes_channels = scale[1].uniform is None and not isinstance(layer, tfl.DepthwiseConv2D)
    if mixes_channels and is_clustered(layer.filter.array, layer.output_axis):
        return Skip("the weights would lose their clusters")
    return b.copy_of(layer, x=scale[0], filter=b.mul(layer.filter, spread))


@INPUT_FUSIONS.on(*_SUMMING_LAYERS)
def fold_input_shift_into_bias(layer: tfl.Affine, b: TflBuilder) -> Outcome:
    """layer(x + c, w, bias) -> layer(x, w, bias + sum(w * c))"""
    if (before := _op_before(layer, may_be_rounded=True)) is None or (shift := as_shift(before, b)) is None:
        return None
    if isinstance(layer, tfl.Convolution) and layer.padding != "VALID" and set(layer.window.size) != {1}:
        return Skip("the zeros of the padding are not shifted")
    spread = _over_inputs(b, layer, shift[1]) if keeps_shape(before, shift[0]) else None
    if spread is None:
        return _NOT_PER_CHANNEL
    if feeds_a_step_exactly(layer.result, b):
        return _STEP_FOLLOWS
    filter = as_rounded(layer.filter, b)
    if isinstance(layer, tfl.FullyConnected) and spread.rank:
        added = b.reshape(b.matmul(filter, b.reshape(spread, [-1, 1])), [-1])
    else:
        added = b.sum(b.mul(filter, spread), set(range(filter.rank)) - {layer.output_axis})
    if not np.abs(added.array).max(initial=0) <= _MOST_CANCELLATION:
        return Skip("the shift is so large that the sum would lose its digits")
    return b.copy_of(layer, x=shift[0], bias=_shifted_bias(b, layer, added))


def input_fusions(rounding: Rounding) -> Patterns:
    """`INPUT_FUSIONS`, without the folds that would lose accuracy once the weights are quantized.

    Between two layers, a calibrated quantizer equalizes the channels again. It cannot do so for the model's inputs.
    """
    if rounding == "none":
        return INPUT_FUSIONS
    patterns = Patterns(TflBuilder)

    @patterns.on(tfl.Affine)
    def fold_input_unless_it_harms_quantization(layer: tfl.Affine, b: TflBuilder) -> Outcome:
        if (before := _op_before(layer)) is None:
            return None
        if is_standardized(layer.x) and (rounding == "uncalibrated" or is_from_input(layer.x)):
            return Skip("the rounded weights would meet features of unlike size, or far from zero")
        if as_scale(before, b) is None:
            return fold_input_shift_into_bias(layer, b) if isinstance(layer, _SUMMING_LAYERS) else None
        return fold_input_scale_into_weights(layer, b)

    return patterns
