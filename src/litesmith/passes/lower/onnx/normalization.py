"""Normalizations and softmax."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects.onnx import normalization as onnx
from litesmith.dialects.tf.windows import LRN
from litesmith.formats.limits import REPETITIONS
from litesmith.ir import dims
from litesmith.passes.expression import Expr
from litesmith.passes.lower.onnx.activations import widened
from litesmith.passes.lower.onnx.images import channels_first, channels_last
from litesmith.passes.lower.onnx.rules import RULES


def _per_channel(vector: Expr, x: Expr) -> Expr:
    return (vector.reshape(-1, *[1] * (x.rank - 2)) if vector.rank == 1 else vector).cast(x.dtype)


def _moments(x: Expr, axes: Sequence[int]) -> tuple[Expr, Expr, Expr]:
    """The mean, the deviations from it, and the variance."""
    mean = x.mean(axes, keep_dims=True)
    deviations = x - mean
    return mean, deviations, (deviations * deviations).mean(axes, keep_dims=True)


@RULES.rule(onnx.BatchNormalization)
def lower_batch_norm(
    op: onnx.BatchNormalization, x: Expr, scale: Expr, bias: Expr, mean: Expr, variance: Expr
) -> list[Expr]:
    x = widened(x)
    scale, bias = _per_channel(scale, x), _per_channel(bias, x)
    if not op.training_mode:
        factor = scale * (_per_channel(variance, x) + op.epsilon).rsqrt()
        return [(x * factor + (bias - _per_channel(mean, x) * factor)).cast(op.x.dtype)]
    own_mean, deviations, own_variance = _moments(x, [0, *range(2, x.rank)])
    y = deviations * (scale * (own_variance + op.epsilon).rsqrt()) + bias
    pairs = ((mean, own_mean), (variance, own_variance))
    running = (old * op.momentum + new.reshape(-1).cast(old.dtype) * (1 - op.momentum) for old, new in pairs)
    return [y.cast(op.x.dtype), *running]


def _group_norm(x: Expr, groups: int, scale: Expr, bias: Expr, epsilon: float) -> Expr:
    """It averages each channel, and then those means. The image is never reshaped, so it can take any layout."""
    dtype, channels, units = x.dtype, dims.static(scale.value.shape[0]), [1] * (x.rank - 2)

    def group_means(values: Expr) -> Expr:
        means = values.mean(range(2, x.rank), keep_dims=True) if units else values
        if groups == channels:
            return means
        means = means.reshape(-1, groups, channels // groups).mean(2)
        return means.gather(np.arange(channels) * groups // channels, 1).reshape(-1, channels, *units)

    x = widened(x)
    deviations = x - group_means(x)
    factor = (group_means(deviations * deviations) + epsilon).rsqrt() * _per_channel(scale, x)
    return (deviations * factor + _per_channel(bias, x)).cast(dtype)


@RULES.rule(onnx.GroupNormalization)
def lower_group_norm(op: onnx.GroupNormalization, x: Expr, scale: Expr, bias: Expr) -> Expr:
    return _group_norm(x, op.num_groups, scale, bias, op.epsilon)


@RULES.rule(onnx.InstanceNormalization)
def lower_instance_norm(op: onnx.InstanceNormalization, x: Expr, scale: Expr, bias: Expr) -> Expr:
    """PyTorch exports a group norm as this op on the image reshaped to [batch, groups, rest]. That is undone."""
    groups, reshape = dims.static(scale.value.shape[0]), x.value.made_by(common.Reshape)
    source = reshape.x.type.dims or () if reshape else ()
    channels = source[1] if len(source) > 2 and source[0] == x.value.shape[0] else None
    if reshape is None or not isinstance(channels, int) or not channels or channels % groups:
        return _group_norm(x, groups, scale, bias, op.epsilon)
    spread = np.arange(channels) * groups // channels
    y = _group_norm(x.wrap(reshape.x), groups, scale.gather(spread), bias.gather(spread), op.epsilon)
    return x.wrap(x.builder.copy_of(reshape, x=y.value))


@RULES.rule(onnx.LayerNormalization)
def lower_layer_norm(op: onnx.LayerNormalization, x: Expr, scale: Expr, bias: Expr | None = None) -> list[Expr]:
    mean, deviations, variance = _moments(widened(x), op.axes(x.rank))
    inverse = (variance + op.epsilon).rsqrt()
    y = (deviations * inverse).cast(x.dtype) * scale.cast(x.dtype)
    return [y if bias is None else y + bias.cast(x.dtype), mean.cast(op.stash_type), inverse.cast(op.stash_type)]


@RULES.rule(onnx.RMSNormalization)
def lower_rms_norm(op: onnx.RMSNormalization, x: Expr, scale: Expr) -> Expr:
    x = widened(x)
    return (x * ((x * x).mean(op.axes(x.rank), keep_dims=True) + op.epsilon).rsqrt()).cast(scale.dtype) * scale


@RULES.rule(onnx.MeanVarianceNormalization)
def lower_mean_variance_norm(op: onnx.MeanVarianceNormalization, x: Expr) -> Expr:
    _, deviations, variance = _moments(x, op.axes_of(op.axes, x.rank))
    return deviations / (variance.sqrt() + op.epsilon)


@RULES.rule(onnx.LRN)
def lower_local_response_norm(op: onnx.LRN, x: Expr) -> Expr:
    if op.size % 2 and x.rank == 4:
        attrs = {"depth_radius": op.size // 2, "bias": op.bias, "alpha": op.alpha / op.size, "beta": op.beta}
        return channels_first(channels_last(x, 2).op(LRN, **attrs), 2)
    REPETITIONS.check(op.size)
    squares = (x * x).pad({1: ((op.size - 1) // 2, op.size // 2)})
    taps = (squares.along(1, slice(start, start + 1 - op.size or None)) for start in range(op.size))
    return x * (functools.reduce(Expr.__add__, taps) * (op.alpha / op.size) + op.bias) ** -op.beta


@RULES.rule(onnx.LpNormalization)
def lower_lp_norm(op: onnx.LpNormalization, x: Expr) -> Expr:
    total = (x * x if op.p == 2 else abs(x)).sum(op.axis % x.rank, keep_dims=True)
    return x * x.constant(1).op(tf.DivNoNan, total.sqrt() if op.p == 2 else total)


@RULES.rule(onnx.Softmax, onnx.LogSoftmax)
def lower_softmax(op: onnx.AlongAxis, x: Expr) -> Expr:
    function = Expr.softmax if isinstance(op, onnx.Softmax) else Expr.log_softmax
    return function(x) if op.axis == -1 else function(x.move_axis(op.axis, -1)).move_axis(-1, op.axis)


@RULES.rule(onnx.Hardmax)
def lower_hardmax(op: onnx.Hardmax, x: Expr) -> Expr:
    return x.argmax(op.axis).expand(op.axis % x.rank).equals(x.places(op.axis)).cast(x.dtype)
