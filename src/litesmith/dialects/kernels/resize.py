"""Image resizing under TensorFlow's three conventions. Coordinates are float32, as in its kernels."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.kernels.functions import widened
from litesmith.ir import Array


def resize_nearest(x: Array, size: Array, align_corners: bool, half_pixel_centers: bool) -> Array:
    for axis, new in enumerate(size.tolist(), 1):
        x = x.take(nearest_pixels(x.shape[axis], new, align_corners, half_pixel_centers), axis)
    return x


def nearest_pixels(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    """Returns the input pixel that each output pixel of one axis copies."""
    places = np.arange(new, dtype=np.float32) + np.float32(0.5 * half_pixel_centers)
    places *= pixel_step(old, new, align_corners)
    return np.clip(np.floor(places.astype(np.float64) + 0.5 * align_corners).astype(np.intp), 0, old - 1)


def resize_bilinear(x: Array, size: Array, align_corners: bool, half_pixel_centers: bool) -> Array:
    x = widened(x)
    for axis, new in ((2, int(size[1])), (1, int(size[0]))):
        *pixels, shares = neighbouring_pixels(x.shape[axis], new, align_corners, half_pixel_centers)
        below, above = (x.take(places, axis) for places in pixels)
        x = below + (above - below) * shares.reshape(-1, *[1] * (3 - axis))
    return x


def neighbouring_pixels(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> list[Array]:
    """Returns the input pixels below and above each output pixel of one axis, and the share of the one above."""
    half = np.float32(0.5 * half_pixel_centers)
    places = (np.arange(new, dtype=np.float32) + half) * pixel_step(old, new, align_corners) - half
    pixels = [np.clip(edge(places).astype(np.intp), 0, old - 1) for edge in (np.floor, np.ceil)]
    return [*pixels, places - np.floor(places)]


def pixel_step(old: int, new: int, align_corners: bool) -> np.float32:
    """Returns the distance between two output pixels, in input pixels."""
    shortening = int(align_corners and min(old, new) > 1)
    return np.float32(old - shortening) / np.float32(new - shortening)
