"""Patches, morphology and 3-D pooling."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects import tf as everyday
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tf import windows as tf
from litesmith.ir import Op, Skip, dims, dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.decompose import RULES


def window_places(length: Expr, count: int, stride: int, dilation: int = 1) -> Expr:
    """The indices [windows, count] that a window sees as it slides over `length` elements."""
    windows = ((length - ((count - 1) * dilation + 1)) // stride + 1).at_least(0)
    return (length.count(windows) * stride).expand(1) + np.arange(count) * dilation


def _padded(x: Expr, window: Window, value: float) -> Expr:
    if window.padding != "SAME":
        return x
    pairs = {}
    for axis, (extent, stride) in enumerate(zip(map(dims.static, window.extents), window.strides, strict=True), 1):
        length = x.dim(axis)
        total = ((length - 1) // stride * stride + extent - length).at_least(0)
        pairs[axis] = (total // 2, total - total // 2)
    return x.pad(dict(pairs), value or None)


def patches(x: Expr, window: Window, padding: float) -> Expr:
    """The patches as [batch, *positions, taps, channels]. It gathers the windows along each axis, and transposes."""
    x, sizes, counts = _padded(x, window, padding), list(map(dims.static, window.size)), []
    for axis, (size, stride, dilation) in enumerate(zip(sizes, window.strides, window.dilations, strict=True), 1):
        if size == stride and dilation == 1:
            counts.append(x.dim(axis) // size)
            if (x.dim(axis) % size).value.uniform != 0:
                x = x.along(axis, slice(counts[-1] * size))
        else:
            places = window_places(x.dim(axis), size, stride, dilation)
            counts.append(places.dim(0))
            x = x.gather(places.reshape(-1), axis)
    batch, channels, axes = x.dim(0), x.dim(-1), len(sizes)
    pairs = [each for pair in zip(counts, map(batch.constant, sizes), strict=True) for each in pair]
    tiles = x.reshape(batch * pairs[0], *pairs[1:-1], pairs[-1] * channels)
    return tiles.transpose(*range(0, 2 * axes, 2), *range(1, 2 * axes, 2)).reshape(
        batch, *counts, math.prod(sizes), channels
    )


@RULES.rule(tf.Patches)
def extract_patches(op: tf.Patches, x: Expr) -> Expr:
    seen = patches(x, op.window, 0)
    return seen.reshape(*seen.dims(0, -2), seen.size(-2))


def _pooled(kind: type[Op], x: Expr, window: Window) -> Expr:
    if set(window.size) | set(window.strides) == {1}:
        return x
    return x.op(kind, ksize=(1, *window.size, 1), strides=(1, *window.strides, 1), padding=window.padding)


@RULES.rule(tf.Dilation2D)
def dilation(op: tf.Dilation2D, x: Expr, filter: Expr) -> Expr:
    height: float | None = filter.value.uniform
    if height is not None and op.window.dilations == (1, 1) and x.dtype.is_float:
        return _pooled(everyday.MaxPool, x, op.window) + height
    if not x.dtype.is_float:  # Its padding has to stay the lowest after the filter is added.
        sums = patches(x.cast(dtypes.I64), op.window, -(1 << 62)) + filter.cast(dtypes.I64).reshape(-1, x.dim(-1))
        return sums.max(-2).at_least(x.dtype.limits[0]).cast(x.dtype)
    return (patches(x, op.window, tf.lowest(x.dtype.numpy)) + filter.reshape(filter.size(0, 2), x.dim(-1))).max(-2)


@RULES.rule(tf.MaxPoolWithArgmax)
def max_pool_with_argmax(op: tf.MaxPoolWithArgmax, x: Expr) -> list[Expr]:
    window, (_, height, width, channels) = op.window, x.dims()
    taps = patches(x, window, tf.lowest(x.dtype.numpy)).argmax(-2)
    pixels = patches(x.count(height * width).reshape(1, height, width, 1), window, 0).reshape(-1)
    windows = (taps.places(1) * taps.dim(2) + taps.places(2)) * math.prod(map(dims.static, window.size))
    places = pixels.gather(windows + taps) * channels + x.places(3)
    if op.include_batch_in_index:
        places = places + x.places(0) * x.size(1)
    return [_pooled(everyday.MaxPool, x, window), places.cast(op.results[1].dtype)]


@RULES.rule(tf.Pool3D)
def pool_3d(op: tf.Pool3D, x: Expr) -> Expr | Skip:
    """Pools over height and width, and then over depth. An average that excludes the padding separates too."""
    if not op.is_spatial:
        return Skip("it pools over the batch or the channels")
    kind, window = everyday.MaxPool if isinstance(op, tf.MaxPool3D) else everyday.AvgPool, op.window
    x = x.move_axis(op.channel_axis, -1)
    batch, depth, *plane, channels = x.dims()
    planar = Window(window.size[1:], window.strides[1:], (1, 1), window.padding)
    flat = _pooled(kind, x.reshape(batch * depth, *plane, channels), planar)
    height, width = flat.dims(1, 3)
    deep = Window((window.size[0], 1), (window.strides[0], 1), (1, 1), window.padding)
    pooled = _pooled(kind, flat.reshape(batch, depth, height * width, channels), deep)
    return pooled.reshape(batch, pooled.dim(1), height, width, channels).move_axis(-1, op.channel_axis)


@RULES.rule(tf.BatchNormWithGlobalNormalization)
def global_batch_norm(
    op: tf.BatchNormWithGlobalNormalization, x: Expr, mean: Expr, variance: Expr, offset: Expr, scale: Expr
) -> Expr:
    factor = (variance + op.variance_epsilon).rsqrt()
    factor = factor * scale if op.scale_after_normalization else factor
    return x * factor + (offset - mean * factor)
