"""Preprocessing of numbers and images. Augmentation is off at inference."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from litesmith.formats.limits import TABLE_ELEMENTS
from litesmith.importers.keras import ops
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.layers.basic import masked_in_keras3, refuse_training
from litesmith.importers.keras.registry import lowering
from litesmith.importers.keras.settings import AUGMENTATIONS
from litesmith.importers.keras.tensor import Size, Tensor

_RESIZE_OPTIONS = ("interpolation", "antialias", "crop_to_aspect_ratio", "pad_to_aspect_ratio", "fill_value")


@lowering(*AUGMENTATIONS)
def augmentation(layer: Layer, x: Any) -> Any:
    refuse_training(layer)
    return ops.cast(x, layer.dtype) if isinstance(x, Tensor) else x


@lowering("RandomCrop")
def random_crop(layer: Layer, x: Tensor) -> Any:
    """Converts a RandomCrop. At inference Keras 2 crops and resizes the centre, and Keras 3 does nothing."""
    if layer.version >= (3, 0):
        return augmentation(layer, x)
    refuse_training(layer)
    return ops.resize(x, _target_size(layer), crop_to_aspect_ratio=True)


@lowering("Rescaling")
def rescaling(layer: Layer, x: Tensor) -> Tensor:
    scale, offset = (np.asarray(layer.config.get(key, 0.0), layer.dtype) for key in ("scale", "offset"))
    # The layout is a global setting that the file does not record, so it is inferred from the shapes.
    if scale.ndim == 1 and x.ndim == 4 and x.shape[1] == len(scale) != x.shape[-1]:
        scale = scale[:, None, None]
    y = ops.cast(x, layer.dtype) * scale
    return masked_in_keras3(layer, y + offset if offset.any() else y, x)


@lowering("Normalization")
def normalization(layer: Layer, x: Tensor) -> Tensor:
    given, x, axes = x, ops.cast(x, layer.dtype), layer.config.get("axis")
    axes = sorted(ops.axes_of(x, () if axes is None else axes))
    if layer.config.get("mean") is None:
        mean, variance = (weight.value.array for weight in layer.weights[:2])
    else:
        kept = [x.static_size(axis) for axis in axes]
        TABLE_ELEMENTS.check(math.prod(kept))
        mean, variance = (np.asarray(layer.config[key], layer.dtype) for key in ("mean", "variance"))
        mean, variance = (
            each.reshape(kept) if each.size == np.prod(kept) else each * np.ones(kept) for each in (mean, variance)
        )
    shape = [x.shape[axis] if axis in axes else 1 for axis in range(axes[0], x.ndim)] if axes else []
    center, deviation = (
        ops.reshape(ops.cast(each, layer.dtype), shape) for each in (mean, np.maximum(np.sqrt(variance), ops.EPSILON))
    )
    y = x * deviation + center if layer.config.get("invert") else (x - center) / deviation
    return masked_in_keras3(layer, y, given)


def _target_size(layer: Layer) -> list[int]:
    return [layer.config["height"], layer.config["width"]]


@lowering("Resizing")
def resizing(layer: Layer, x: Tensor) -> Tensor:
    options = {key: layer.config[key] for key in (*_RESIZE_OPTIONS, "data_format") if key in layer.config}
    if layer.version < (3, 16) or not x.value.dtype.is_integer:
        return ops.resize(ops.cast(x, layer.dtype), _target_size(layer), **options)
    y = ops.resize(x, _target_size(layer), **options)
    return y if y.dtype == x.dtype else ops.saturate_cast(ops.round(y), x.dtype)


@lowering("CenterCrop")
def center_crop(layer: Layer, x: Tensor) -> Tensor:
    size = _target_size(layer)

    def cropped(images: Tensor) -> Tensor:
        if any(have is not None and have < wanted for have, wanted in zip(images.shape[1:], size, strict=False)):
            return ops.resize(images, size, crop_to_aspect_ratio=True)
        return ops.center_crop(images, *size)

    return ops.on_images(cropped, ops.cast(x, layer.dtype), layer.config.get("data_format"))


@lowering("AutoContrast")
def auto_contrast(layer: Layer, x: Tensor) -> Tensor:
    bottom, top = layer.config.get("value_range", (0, 255))

    def stretched(images: Tensor) -> Tensor:
        low, high = ops.amin(images, (1, 2), True), ops.amax(images, (1, 2), True)
        return ops.where(
            high > low, (images - low) / ops.where(high > low, high - low, 1) * (top - bottom) + bottom, images
        )

    return ops.on_images(stretched, ops.cast(x, layer.dtype), None)


@lowering("ContrastLimitedAdaptiveHistogramEqualization")
def adaptive_equalization(layer: Layer, x: Tensor) -> Tensor:
    """Converts CLAHE: each tile has a table from its histogram, and a pixel blends the four nearest tables."""
    (bottom, top), grid = layer.config["value_range"], layer.config["tile_grid_size"]

    def equalized(images: Tensor) -> Tensor:
        sizes, channels = ops.shape(images)[1:3], images.size(3)
        tile = [(size + count - 1) // count for size, count in zip(sizes, grid, strict=True)]
        levels = images if (bottom, top) == (0, 255) else (images - bottom) / (top - bottom) * 255
        levels = ops.cast(ops.clip(levels, 0, 255), "int32")
        # All tables form one vector. This is a pixel's place in the first table of its image and channel.
        planes = ops.reshape(ops.arange(images.size(0) * channels), [-1, 1, 1, channels])
        places = planes * (grid[0] * grid[1] * 256) + levels
        strides = (grid[1] * 256, 256)

        margins = [(0, each * count - size) for each, count, size in zip(tile, grid, sizes, strict=True)]
        padded = ops.pad(places, [(0, 0), *margins, (0, 0)], "symmetric")
        rows, columns = (ops.arange(tile[i] * grid[i]) // tile[i] * strides[i] for i in range(2))
        bins = ops.ravel(padded + ops.expand_dims(ops.expand_dims(rows, 1) + columns, -1))
        counts = ops.segment_sum(ops.ones_like(bins, "float32"), bins, ops.size(planes) * (grid[0] * grid[1] * 256))
        tables = _equalizing(ops.reshape(counts, [-1, 256]), tile[0] * tile[1], layer.config["clip_limit"])

        taps = []
        for i, shape in enumerate(([-1, 1, 1], [-1, 1])):
            position = ops.reshape(ops.arange(sizes[i]), shape) / tile[i] - 0.5
            before, share = ops.cast(ops.floor(position), "int32"), position - ops.floor(position)
            nearest = [ops.clip(before + step, 0, grid[i] - 1) * strides[i] for step in (0, 1)]
            taps.append(zip(nearest, (1 - share, share), strict=True))
        terms = [
            ops.gather(ops.ravel(tables), places + (row + column)) * (down * across)
            for (row, down), (column, across) in itertools.product(*taps)
        ]
        blended: Tensor = sum(terms[1:], terms[0]) * ((top - bottom) / 255) + bottom
        return blended

    y = ops.on_images(equalized, ops.cast(x, "float32"), layer.config.get("data_format"))
    return ops.cast(y, x.dtype)


def _equalizing(counts: Tensor, area: Size, clip_limit: float) -> Tensor:
    """For each histogram, the new value of each level. What exceeds the limit is spread over all levels."""
    if clip_limit > 0:
        clipped = ops.minimum(counts, area * (clip_limit / 256))
        counts = clipped + ops.sum(counts - clipped, 1, True) / 256
    below = ops.cumsum(counts, 1)
    span = area - below[:, :1]
    return ops.clip((below - below[:, :1]) * 255 / ops.where(span == 0, 1, span), 0, 255)


@lowering("MaxNumBoundingBoxes")
def max_num_bounding_boxes(layer: Layer, data: Any) -> Any:
    if not isinstance(data, dict) or "bounding_boxes" not in data:
        return data
    count, boxes = layer.config["max_number"], dict(data["bounding_boxes"])
    for key in ("boxes", "labels"):
        margins = [(0, count if axis == 1 else 0) for axis in range(boxes[key].ndim)]
        boxes[key] = ops.pad(boxes[key], margins, constant_values=layer.config.get("fill_value", -1))[:, :count]
    return data | {"bounding_boxes": boxes}
