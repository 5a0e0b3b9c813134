"""Image resizing under TensorFlow's three conventions. Coordinates are float32, as in its kernels."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.kernels.functions import widened
from litesmith.ir import Array


def resize_nearest(x: Array, size: Array, align_corners: bool, half_pixel_centers: bool) -> Array:
    for axis, new in enumerate(size.tolist(), 1):
        old = x.shape[axis]
        places = np.arange(new, dtype=np.float32) + np.float32(0.5 * half_pixel_centers)
        places *= pixel_step(old, new, align_corners)
        nearest = np.floor(places.astype(np.float64) + 0.5 * align_corners)
        x = x.take(np.clip(nearest.astype(np.intp), 0, old - 1), axis)
    return x


def resize_bilinear(x: Array, size: Array, align_corners: bool, half_pixel_centers: bool) -> Array:
    x = widened(x)
    half = np.float32(0.5 * half_pixel_centers)
    for axis, new in ((2, int(size[1])), (1, int(size[0]))):
        old = x.shape[axis]
        places = (np.arange(new, dtype=np.float32) + half) * pixel_step(old, new, align_corners) - half
        below, above = (x.take(np.clip(edge(places).astype(np.intp), 0, old - 1), axis) for edge in (np.floor, np.ceil))
        x = below + (above - below) * (places - np.floor(places)).reshape(-1, *[1] * (3 - axis))
    return x


def pixel_step(old: int, new: int, align_corners: bool) -> np.float32:
    """Returns the distance between two output pixels, in input pixels."""
    shortening = int(align_corners and min(old, new) > 1)
    return np.float32(old - shortening) / np.float32(new - shortening)
