"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.common.moments import MOMENTS_ATTR
from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.layer import Layer, TrainingModeError
from litesmith.importers.keras.registry import lowering
from litesmith.importers.keras.tensor import Tensor, builder
from litesmith.ir import Array, Dense


def _gamma_and_beta(layer: Layer) -> list[Any]:
    is_rms = layer.config.get("rms_scaling")
    return layer.weights_if(is_rms or layer.config.get("scale", True), not is_rms and layer.config.get("center", True))


@lowering("BatchNormalization", "BatchNormalizationV1", "BatchNormalizationV2", keeps_mask=True)
@lowering("SyncBatchNormalization", keeps_mask=True)
def batch_normalization(layer: Layer, x: Tensor) -> Tensor:
    config, (gamma, beta) = layer.config, _gamma_and_beta(layer)
    axis, epsilon, group = config.get("axis", -1), config.get("epsilon", 1e-3), config.get("virtual_batch_size")
    # With virtual batches Keras puts an axis in front, and records its weights and its axes with that one.
    axes = ops.axes_of(x, [each - (each > 0) for each in np.ravel(axis)] if group else axis)
    if layer.config.get("trainable", True) and any(other.training != layer.training for other in layer.earlier_calls()):
        raise TrainingModeError(layer, "each run changes the statistics that another of its calls uses")
    if layer.training and layer.config.get("trainable", True):
        if x.mask is not None or config.get("renorm"):
            raise ConversionError("with training=True, a BatchNormalization with a mask or renorm is not supported")
        grouped = ops.reshape(x, [group, -1, *ops.shape(x)[1:]]) if group else x
        others = [each + (each > 0 and bool(group)) for each in range(x.ndim) if each not in axes]
        y = ops.layer_normalization(grouped, axis=others, epsilon=epsilon)
        return (
            ops.reshape(ops.scaled(y, gamma, beta, axes), ops.shape(x)) if group else ops.scaled(y, gamma, beta, axes)
        )
    # There are only a few numbers for each channel, which NumPy combines faster than the folder would.
    learned = (gamma is not None) + (beta is not None)
    mean, variance = (weight.value.array.astype(np.float64) for weight in layer.weights[learned : learned + 2])
    factor = (1 if gamma is None else gamma.value.array) / np.sqrt(variance + epsilon)
    shift = (0 if beta is None else beta.value.array) - mean * factor
    if group:
        mean, variance, factor, shift = (each[0] for each in (mean, variance, factor, shift))
    x = _with_moments(x, mean, variance, axes)
    return ops.scaled(x, ops.cast(factor, layer.dtype), ops.cast(shift, layer.dtype), axes)


def _with_moments(x: Tensor, mean: Array, variance: Array, axes: Sequence[int]) -> Tensor:
    """Returns `x` annotated with its training statistics, against which calibration samples are checked."""
    if mean.ndim not in (len(axes), x.ndim) or mean.shape != variance.shape:
        return x
    sizes = dict(zip(sorted(axes) if mean.ndim == len(axes) else range(x.ndim), mean.shape, strict=True))
    moments = np.stack([mean, variance]).reshape(2, *(sizes.get(axis, 1) for axis in range(min(sizes), x.ndim)))
    attrs: dict[str, Any] = {MOMENTS_ATTR: Dense.of(moments)}
    return Tensor(builder().op(tf.Identity, x.value, **attrs), x.mask)


@lowering("LayerNormalization", keeps_mask=True)
def layer_normalization(layer: Layer, x: Tensor) -> Tensor:
    config, (gamma, beta) = layer.config, _gamma_and_beta(layer)
    axis, epsilon = config.get("axis", -1), config.get("epsilon", 1e-3)
    return ops.layer_normalization(x, gamma, beta, axis, epsilon, config.get("rms_scaling", False))


@lowering("GroupNormalization", keeps_mask=True)
def group_normalization(layer: Layer, x: Tensor) -> Tensor:
    if x.mask is not None and layer.version < (3, 0):
        raise ConversionError("a GroupNormalization of Keras 2 with a mask is not supported")
    axis, epsilon = layer.config.get("axis", -1), layer.config.get("epsilon", 1e-3)
    y = ops.moveaxis(x, axis, -1)
    channels, groups = y.static_size(-1), layer.config["groups"]
    if groups in (-1, channels) and x.ndim > 2:
        y = ops.layer_normalization(y, axis=range(1, x.ndim - 1), epsilon=epsilon)
    else:
        groups = channels if groups == -1 else groups
        grouped = ops.reshape(y, [y.size(0), ops.product_of(ops.shape(y)[1:-1]), groups, channels // groups])
        y = ops.reshape(ops.layer_normalization(grouped, axis=[1, 3], epsilon=epsilon), ops.shape(y))
    gamma, beta = _gamma_and_beta(layer)
    return ops.moveaxis(ops.scaled(y, gamma, beta, -1), -1, axis)


@lowering("RMSNormalization")
def rms_normalization(layer: Layer, x: Tensor) -> Tensor:
    return ops.rms_normalization(x, layer.weights[0], layer.config.get("axis", -1), layer.config.get("epsilon"))


@lowering("UnitNormalization", keeps_mask=True)
def unit_normalization(layer: Layer, x: Tensor) -> Tensor:
    return ops.l2_normalize(x, layer.config.get("axis", -1), 1e-12 if layer.version < (3, 0) else 1e-24)
