"""Layers that only move elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.layers.windows import in_each_rank
from litesmith.importers.keras.registry import lowering
from litesmith.importers.keras.tensor import Tensor, builder, size_values, tf_op


def _is_channels_first(layer: Layer) -> bool:
    return layer.config.get("data_format") == "channels_first"


def _margins(layer: Layer, x: Tensor, key: str) -> list[Any]:
    """A pair of amounts for each axis of `x`."""
    amounts = np.array(layer.config[key])
    pairs = np.broadcast_to(amounts[:, None] if amounts.ndim == 1 and x.ndim > 3 else amounts, (x.ndim - 2, 2))
    return [[0, 0], [0, 0], *pairs.tolist()] if _is_channels_first(layer) else [[0, 0], *pairs.tolist(), [0, 0]]


@lowering("Flatten")
def flatten(layer: Layer, x: Tensor) -> Tensor:
    if _is_channels_first(layer) and x.ndim > 1:
        x = ops.moveaxis(x, 1, -1)
    return ops.reshape(x, [x.size(0), ops.product_of(ops.shape(x)[1:])])


@lowering("Reshape")
def reshape(layer: Layer, x: Tensor) -> Tensor:
    target = layer.config["target_shape"]
    known = ops.product_of([size for size in target if size not in (-1, None)])
    sizes = [ops.product_of(ops.shape(x)[1:]) // known if size in (-1, None) else size for size in target]
    return ops.reshape(x, [x.size(0), *sizes])


@lowering("Permute")
def permute(layer: Layer, x: Tensor) -> Tensor:
    return ops.transpose(x, [0, *layer.config["dims"]])


@lowering("RepeatVector")
def repeat_vector(layer: Layer, x: Tensor) -> Tensor:
    return ops.tile(ops.expand_dims(x, 1), [1, layer.config["n"], 1])


@lowering(*in_each_rank("ZeroPadding#D"))
def zero_padding(layer: Layer, x: Tensor) -> Tensor:
    return ops.pad(x, _margins(layer, x, "padding"))


@lowering(*in_each_rank("Cropping#D"))
def cropping(layer: Layer, x: Tensor) -> Tensor:
    return x[tuple(slice(before or None, -after or None) for before, after in _margins(layer, x, "cropping"))]


@lowering(*in_each_rank("UpSampling#D"))
def up_sampling(layer: Layer, x: Tensor) -> Tensor:
    factors = ops.per_axis(layer.config["size"], x.ndim - 2)
    has_centers = layer.config.get("half_pixel_centers", True)
    if has_centers is None:
        raise ConversionError(
            "bilinear UpSampling2D changed in TensorFlow 1.15, and the file does not say which side of that it is from",
            hint="load it in the TensorFlow that trained it, and convert its SavedModel",
        )

    def enlarged(x: Tensor) -> Tensor:
        if x.ndim == 4:
            size = [x.size(axis) * factor for axis, factor in enumerate(factors, 1)]
            if not has_centers:
                return tf_op("ResizeBilinear", x.value, builder().sizes(size_values(size)), half_pixel_centers=False)[0]
            return ops.resize(x, size, layer.config.get("interpolation", "nearest"))
        for axis, factor in enumerate(factors, 1):
            x = ops.repeat(x, factor, axis)
        return x

    return ops.channels_last(enlarged, x, layer.config.get("data_format"))
