"""Convolutions and pools of any spatial rank, channels last, with the products done by BLAS."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.window import Window
from litesmith.ir import Array, dims

_MOST_PATCH_ELEMENTS = 1 << 24  # Above this, im2col is replaced by one matrix product for each filter tap.


def convolve(x: Array, filter: Array, window: Window) -> Array:
    """`filter` is [*window, channels / groups, outputs]. The result is float32 or wider."""
    x, filter = widened(x), widened(filter)
    *_, depth, outputs = filter.shape
    groups, remainder = divmod(x.shape[-1], depth)
    if remainder or outputs % groups:
        raise ValueError(f"a filter of shape {filter.shape} does not fit {x.shape[-1]} channels")
    spatial = _output_sizes(x, window)
    x = window.pad(x)
    if groups == 1:
        return _convolve_one_group(x, filter, window, spatial)
    if depth == 1:
        return _convolve_depthwise(x, filter, window, spatial)
    parts = zip(np.split(x, groups, -1), np.split(filter, groups, -1), strict=True)
    return np.concatenate([_convolve_one_group(part, weights, window, spatial) for part, weights in parts], -1)


def convolve_transposed(y: Array, filter: Array, window: Window, shape: Sequence[int]) -> Array:
    """The gradient of `convolve` for an input of `shape`, where `y` has the shape of its result."""
    y, filter = widened(y), widened(filter)
    batch, *spatial, channels = shape
    if (batch, *window.output(spatial)) != y.shape[:-1]:
        raise ValueError(f"a convolution of {tuple(shape)} does not give {y.shape}")
    groups = channels // filter.shape[-2]
    pads = window.static_pads(spatial)
    padded = [low + n + high for n, (low, high) in zip(spatial, pads, strict=True)]
    total = np.zeros((batch, *padded, channels), np.result_type(y, filter))
    rows = y.reshape(-1, groups, y.shape[-1] // groups).swapaxes(0, 1)
    for tap, part in window.taps(y.shape[1:-1]):
        weights = filter[tap].reshape(filter.shape[-2], groups, -1).transpose(1, 2, 0)
        total[part] += (rows @ weights).swapaxes(0, 1).reshape(*y.shape[:-1], channels)
    return total[(slice(None), *(slice(low, low + n) for n, (low, _) in zip(spatial, pads, strict=True)))]


def max_pool(x: Array, window: Window) -> Array:
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    return _pool(np.maximum, x, window, lowest)


def average_pool(x: Array, window: Window) -> Array:
    """Padding does not count towards the average."""
    x = widened(x)
    counts = _pool(np.add, np.ones((1, *x.shape[1:-1], 1), x.dtype), window, 0)
    return np.asarray(_pool(np.add, x, window, 0) / counts)


def _output_sizes(x: Array, window: Window) -> tuple[int, ...]:
    sizes = tuple(map(dims.static, window.output(x.shape[1:-1])))
    if min(sizes, default=0) < 0:
        raise ValueError(f"an input of shape {x.shape} is smaller than the window {window.extents}")
    return sizes


def _pool(combine: np.ufunc, x: Array, window: Window, neutral: float) -> Array:
    spatial = _output_sizes(x, window)
    padded = window.pad(x, neutral)
    total = np.full((len(x), *spatial, x.shape[-1]), neutral, x.dtype)
    for _, part in window.taps(spatial):
        combine(total, padded[part], out=total)
    return total


def _convolve_one_group(x: Array, filter: Array, window: Window, spatial: tuple[int, ...]) -> Array:
    *_, depth, outputs = filter.shape
    parts = [(tap, x[part]) for tap, part in window.taps(spatial)]
    rows = len(x) * math.prod(spatial)
    if rows * depth * len(parts) <= _MOST_PATCH_ELEMENTS:
        patches = parts[0][1] if len(parts) == 1 else np.concatenate([part for _, part in parts], -1)
        total = patches.reshape(rows, depth * len(parts)) @ filter.reshape(-1, outputs)
    else:
        total = np.zeros((rows, outputs), np.result_type(x, filter))
        for tap, part in parts:
            total += part.reshape(rows, depth) @ filter[tap]
    return np.asarray(total.reshape(len(x), *spatial, outputs))


def _convolve_depthwise(x: Array, filter: Array, window: Window, spatial: tuple[int, ...]) -> Array:
    outputs = filter.shape[-1]
    if outputs != x.shape[-1]:
        x = np.repeat(x, outputs // x.shape[-1], -1)
    total = np.zeros((len(x), *spatial, outputs), np.result_type(x, filter))
    product = np.empty_like(total)
    for tap, part in window.taps(spatial):
        total += np.multiply(x[part], filter[tap][0], out=product)
    return total
