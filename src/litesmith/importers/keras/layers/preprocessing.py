"""Preprocessing of numbers and images. Augmentation is off at inference."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.limits import TABLE_ELEMENTS
from litesmith.importers.keras import ops
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.layers.basic import masked_in_keras3, refuse_training
from litesmith.importers.keras.registry import UNSUPPORTED_HINT, lowering
from litesmith.importers.keras.settings import AUGMENTATIONS
from litesmith.importers.keras.tensor import Tensor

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


@lowering("CategoryEncoding")
def category_encoding(layer: Layer, x: Tensor, count_weights: Tensor | None = None) -> Tensor:
    return _encoded(layer, x, layer.config["num_tokens"], count_weights)


@lowering("Discretization")
def discretization(layer: Layer, x: Tensor) -> Tensor:
    boundaries = layer.config.get("bin_boundaries")
    if boundaries is None:
        raise ConversionError("the file does not hold the bins that this Discretization learned", hint=UNSUPPORTED_HINT)
    bins = ops.digitize(ops.cast(x, "float32"), np.asarray(boundaries, np.float32))
    if layer.config.get("output_mode", "int") != "int":
        return _encoded(layer, bins, len(boundaries) + 1)
    return ops.cast(bins, "int64") if layer.version < (3, 0) or layer.dtype == "int64" else bins


@lowering("IntegerLookup")
def integer_lookup(layer: Layer, x: Tensor) -> Tensor:
    """Converts an IntegerLookup. The mask token, if any, and the out-of-vocabulary buckets get the first indices."""
    config, mode = layer.config, layer.config.get("output_mode", "int")
    if config.get("vocabulary") is None or isinstance(config["vocabulary"], str) or mode == "tf_idf":
        raise ConversionError(
            "IntegerLookup is supported only with a listed vocabulary, and without tf_idf", hint=UNSUPPORTED_HINT
        )
    x, mask_token, buckets = ops.cast(x, "int64"), config.get("mask_token"), config.get("num_oov_indices", 1)
    if buckets > 1 and config.get("oov_method", "floormod") != "floormod" and not config.get("invert"):
        raise ConversionError(
            f"IntegerLookup with oov_method={config['oov_method']!r} is not supported", hint=UNSUPPORTED_HINT
        )
    masks = [mask_token] * (mask_token is not None and mode == "int")
    TABLE_ELEMENTS.check(buckets)
    special = masks + [config.get("oov_token", -1)] * buckets
    listed = np.ravel(config["vocabulary"]).tolist()
    tokens = np.array(listed if listed[: len(special)] == special else special + listed, np.int64)
    if config.get("invert"):
        is_known = (x >= 0) & (x < len(tokens))
        return ops.where(is_known, ops.gather(tokens, ops.where(is_known, x, 0)), config.get("oov_token", -1))
    hits = ops.cast(ops.expand_dims(x, -1) == tokens[len(special) :], "int32")
    found = ops.cast(ops.sum(hits * np.arange(len(special) + 1, len(tokens) + 1, dtype=np.int32), -1), "int64") - 1
    indices = ops.where(found >= 0, found, x % buckets + len(masks) if buckets else -1)
    if mask_token is not None:
        indices = ops.where(x == mask_token, 0 if masks else -1, indices)
    if mode == "int":
        return indices
    return _encoded(layer, indices, config["max_tokens"] if config.get("pad_to_max_tokens") else len(tokens))


def _encoded(layer: Layer, indices: Tensor, depth: int, weights: Tensor | None = None) -> Tensor:
    mode = layer.config.get("output_mode", "multi_hot")
    is_int = layer.spec.kind == "IntegerLookup" and layer.version >= (3, 0)
    dtype = "int64" if is_int else "float32" if layer.spec.kind == "IntegerLookup" else layer.dtype
    if mode == "one_hot":
        keeps_last_axis = layer.spec.kind == "CategoryEncoding" and (3, 0) <= layer.version < (3, 4)
        is_column = indices.ndim > 1 and indices.shape[-1] == 1 and not keeps_last_axis
        return ops.one_hot(ops.squeeze(indices, -1) if is_column else indices, depth, dtype=dtype)
    hits = ops.one_hot(indices, depth, dtype=dtype)
    if mode == "count":
        return ops.sum(hits if weights is None else hits * ops.expand_dims(weights, -1), int(indices.ndim > 1))
    return ops.amax(hits, int(indices.ndim > 1))
