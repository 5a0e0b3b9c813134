"""Convolutions and pools."""

from __future__ import annotations

import math
from typing import Any

from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.config import Config
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.layers.activations import activated
from litesmith.importers.keras.layers.basic import biased, kernel_and_bias
from litesmith.importers.keras.registry import lowering
from litesmith.importers.keras.tensor import Tensor


def in_each_rank(pattern: str, ranks: str = "123") -> list[str]:
    return [pattern.replace("#", rank) for rank in ranks]


def window_options(layer: Layer) -> Config:
    return {key: layer.config[key] for key in ("strides", "padding", "dilation_rate") if layer.config.get(key)}


def _convolved(layer: Layer, x: Tensor, convolve: Any, **options: Any) -> Tensor:
    kernels = list(layer.weights)
    bias = kernels.pop() if layer.config.get("use_bias", True) else None
    options |= window_options(layer)
    y = ops.channels_last(lambda x: biased(convolve(x, *kernels, **options), bias), x, layer.config.get("data_format"))
    return activated(layer, y)


@lowering(*in_each_rank("Conv#D"))
def conv(layer: Layer, x: Tensor) -> Tensor:
    rank = int(layer.spec.kind[4]) + 2
    if x.ndim <= rank:
        return _convolved(layer, x, ops.conv)
    batch = ops.shape(x)[: 1 - rank]  # Keras 2 takes any number of batch axes.
    y = conv(layer, ops.reshape(x, [-1, *ops.shape(x)[1 - rank :]]))
    return ops.reshape(y, [*batch, *ops.shape(y)[1:]])


@lowering(*in_each_rank("DepthwiseConv#D", "12"))
def depthwise_conv(layer: Layer, x: Tensor) -> Tensor:
    return _convolved(layer, x, ops.depthwise_conv)


@lowering(*in_each_rank("SeparableConv#D", "12"))
def separable_conv(layer: Layer, x: Tensor) -> Tensor:
    return _convolved(layer, x, ops.separable_conv)


@lowering(*in_each_rank("Conv#DTranspose"))
def conv_transpose(layer: Layer, x: Tensor) -> Tensor:
    return _convolved(layer, x, ops.conv_transpose, output_padding=layer.config.get("output_padding"))


@lowering(*in_each_rank("LocallyConnected#D", "12"))
def locally_connected(layer: Layer, x: Tensor) -> Tensor:
    """A convolution with a separate kernel for each output position."""
    if layer.config.get("implementation", 1) != 1 or layer.config.get("data_format") == "channels_first":
        raise ConversionError(f"{layer.spec.kind} is supported only with implementation=1 and channels last")
    kernel, bias = kernel_and_bias(layer)
    size, strides = ([1, *layer.config[key]][-2:] for key in ("kernel_size", "strides"))
    patches = ops.extract_patches(x if x.ndim == 4 else ops.expand_dims(x, 1), size, strides)
    places = [patches.static_size(axis) for axis in range(5 - x.ndim, 3)]
    y = ops.einsum("bpi,pio->bpo", ops.reshape(patches, [-1, math.prod(places), kernel.shape[1]]), kernel)
    y = ops.reshape(y, [-1, *places, kernel.shape[2]])
    return activated(layer, y if bias is None else y + bias)


@lowering(*in_each_rank("MaxPooling#D"), *in_each_rank("AveragePooling#D"))
def pool(layer: Layer, x: Tensor) -> Tensor:
    function = ops.max_pool if "Max" in layer.spec.kind else ops.average_pool
    return function(x, layer.config["pool_size"], data_format=layer.config.get("data_format"), **window_options(layer))


@lowering(*in_each_rank("AdaptiveMaxPooling#D"), *in_each_rank("AdaptiveAveragePooling#D"))
def adaptive_pool(layer: Layer, x: Tensor) -> Tensor:
    function = ops.adaptive_max_pool if "Max" in layer.spec.kind else ops.adaptive_average_pool
    return function(x, layer.config["output_size"], layer.config.get("data_format"))


@lowering(*in_each_rank("GlobalMaxPooling#D"), *in_each_rank("GlobalAveragePooling#D"))
def global_pool(layer: Layer, x: Tensor, mask: Tensor | None = None) -> Tensor:
    is_first, keepdims = layer.config.get("data_format") == "channels_first", layer.config.get("keepdims", False)
    axes = range(2, x.ndim) if is_first else range(1, x.ndim - 1)
    mask = x.mask if mask is None else mask
    if layer.spec.kind != "GlobalAveragePooling1D" or mask is None:
        return (ops.amax if "Max" in layer.spec.kind else ops.mean)(x, axes, keepdims)
    counted = ops.expand_dims(ops.cast(mask, x.dtype), 1 if is_first else 2)
    return ops.sum(x * counted, axes, keepdims) / ops.sum(counted, axes, keepdims)
