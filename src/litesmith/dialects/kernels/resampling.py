"""Resizing by wide filters, cropping and warping. Coordinates are float32, as in TensorFlow's kernels."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.resize import pixel_step
from litesmith.ir import Array

CUBIC_TABLE_STEPS = 1024
"""The steps for each pixel in TensorFlow's table of bicubic weights, to which it rounds positions."""

FILTER_RADII = {
    "lanczos1": 1.0, "lanczos3": 3.0, "lanczos5": 5.0, "gaussian": 1.5,
    "box": 1.0, "triangle": 1.0, "keyscubic": 2.0, "mitchellcubic": 2.0,
}  # fmt: skip


def resample(x: Array, size: Array, matrix: Callable[[int, int, int], Array]) -> Array:
    """Applies `matrix(0 or 1, old size, new size)`, of shape [new, old], to the height and to the width."""
    x = widened(x)
    for side, new in enumerate(size.tolist()):
        weights = matrix(side, x.shape[side + 1], new).astype(x.dtype)
        x = np.moveaxis(np.tensordot(weights, x, (1, side + 1)), 0, side + 1)
    return x


def bicubic_matrix(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    half = np.float32(0.5 * half_pixel_centers)
    places = (np.arange(new, dtype=np.float32) + half) * pixel_step(old, new, align_corners) - half
    rounded = np.rint(places.astype(np.float64) * CUBIC_TABLE_STEPS) / CUBIC_TABLE_STEPS
    weights = cubic(np.abs(np.arange(-2, old + 2) - rounded[:, None]), -0.5 if half_pixel_centers else -0.75)
    return _normalised(weights[:, 2:-2]) if half_pixel_centers else _edges_repeated(weights, 2, 2)


def area_matrix(old: int, new: int, align_corners: bool) -> Array:
    step = pixel_step(old, new, align_corners)
    edges = np.arange(new + 1, dtype=np.float32)[:, None] * step
    beyond = max(int(edges[-1, 0]) + 1 - old, 0)
    pixels = np.arange(old + beyond)
    overlaps = np.maximum(np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels), 0)
    return _edges_repeated(overlaps / step, 0, beyond)


def filter_matrix(old: int, new: int, scale: float, translation: float, name: str, antialias: bool) -> Array:
    step = np.float32(1) / np.float32(scale)
    centres = (np.arange(new, dtype=np.float32)[:, None] + np.float32(0.5)) * step - step * np.float32(translation)
    width = max(step, np.float32(1)) if antialias else np.float32(1)
    distances = np.abs(np.arange(old, dtype=np.float32) + np.float32(0.5) - centres) * (np.float32(1) / width)
    return _normalised(_filter(name, distances.astype(np.float64)) * ((centres >= 0) & (centres <= old)))


def crop_and_resize(images: Array, boxes: Array, which: Array, size: Array, nearest: bool, fill: float) -> Array:
    if ((which < 0) | (which >= len(images))).any():
        raise IndexError(f"a box's image is not in [0, {len(images)})")
    boxes = boxes.astype(np.float32)
    rows, columns = (_crop_places(boxes[:, i], boxes[:, i + 2], images.shape[i + 1], int(size[i])) for i in (0, 1))
    y, x = rows[:, :, None], columns[:, None, :]
    inside = (y >= 0) & (y <= images.shape[1] - 1) & (x >= 0) & (x <= images.shape[2] - 1)
    return np.where(inside[..., None], _sample(widened(images), which, y, x, nearest, 0), fill)


def warp(images: Array, transforms: Array, size: Array, nearest: bool, mode: str, fill: Array | float) -> Array:
    if transforms.shape not in ((1, 8), (len(images), 8)):
        raise ValueError(f"{len(images)} images cannot take transforms of shape {transforms.shape}")
    t = transforms.astype(np.float32).T[..., None, None]
    rows, columns = np.indices(size.tolist(), np.float32)
    depth = t[6] * columns + t[7] * rows + 1
    x = _brought_inside((t[0] * columns + t[1] * rows + t[2]) / depth, images.shape[2], mode)
    y = _brought_inside((t[3] * columns + t[4] * rows + t[5]) / depth, images.shape[1], mode)
    sampled = _sample(widened(images), np.arange(len(images)), y, x, nearest, fill)
    return np.where((depth == 0)[..., None], fill, sampled)


def cubic(d: Array, a: float) -> Array:
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
    return np.asarray(np.select([d <= 1, d < 2], [near, far]))


def _filter(name: str, d: Array) -> Array:
    radius = FILTER_RADII[name]
    match name:
        case "box":
            return np.asarray((np.sign(0.5 - d) + 1) / 2)
        case "triangle":
            return np.asarray(np.maximum(1 - d, 0))
        case "gaussian":
            return np.asarray(np.exp(-2 * d * d) * (d < radius))
        case "keyscubic":
            return cubic(d, -0.5)
        case "mitchellcubic":
            near, far = np.polyval((21, -36, 0, 16), d), np.polyval((-7, 36, -60, 32), d)
            return np.asarray(np.select([d < 1, d < 2], [near, far]) / 18)
    return np.asarray(np.sinc(d) * np.sinc(d / radius) * (d <= radius))


def _normalised(weights: Array) -> Array:
    totals = weights.sum(1, keepdims=True)
    return np.asarray(weights / np.where(np.abs(totals) < 1e-35, np.inf, totals))


def _edges_repeated(weights: Array, before: int, after: int) -> Array:
    """Adds the weights of pixels outside the image to those of its edge pixels."""
    stop = weights.shape[1] - after
    inside = weights[:, before:stop].copy()
    inside[:, 0] += weights[:, :before].sum(1)
    inside[:, -1] += weights[:, stop:].sum(1)
    return inside


def _crop_places(start: Array, stop: Array, old: int, new: int) -> Array:
    if new == 1:
        return np.asarray((start + stop) / 2 * (old - 1))[:, None]
    step = (stop - start) * (old - 1) / (new - 1)
    return np.asarray(start[:, None] * (old - 1) + np.arange(new, dtype=np.float32) * step[:, None])


def _brought_inside(places: Array, size: int, mode: str) -> Array:
    if mode == "CONSTANT":
        return places
    if mode == "REFLECT":
        places = places % (2 * size)
        places = np.where(places >= size, 2 * size - 1 - places, places)
    elif mode == "WRAP" and size > 1:
        turns = np.trunc(np.abs(places) / (size - 1))
        places = np.select(
            [places < 0, places > size - 1], [places + size * (turns + 1), places - size * turns], places
        )
    return np.asarray(np.clip(places, 0, size - 1))


def _sample(images: Array, which: Array, y: Array, x: Array, nearest: bool, fill: Array | float) -> Array:
    def read(row: Array, column: Array) -> Array:
        inside = (row >= 0) & (row < images.shape[1]) & (column >= 0) & (column < images.shape[2])
        row, column = (np.where(inside, place, 0).astype(np.intp) for place in (row, column))
        return np.where(inside[..., None], images[which[:, None, None], row, column], fill)

    if nearest:
        return read(*(np.trunc(place + np.copysign(0.5, place, dtype=np.float64)) for place in (y, x)))
    top, left = np.floor(y), np.floor(x)
    down, across = (y - top)[..., None], (x - left)[..., None]
    upper, lower = (read(row, left) * (1 - across) + read(row, left + 1) * across for row in (top, top + 1))
    return np.asarray(upper * (1 - down) + lower * down)
