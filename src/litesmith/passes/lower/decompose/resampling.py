"""Resizes, crops and warps as gathers and weights. The indices and weights fold where the sizes are static."""

from __future__ import annotations

import math
from collections.abc import Callable

from litesmith.dialects.kernels.resampling import CUBIC_TABLE_STEPS, FILTER_RADII
from litesmith.dialects.tf import images as tf
from litesmith.ir import dtypes
from litesmith.ir.dtypes import F32
from litesmith.passes.expression import Count, Expr, Term
from litesmith.passes.lower.decompose import RULES

Taps = Callable[[int, Expr, Expr], tuple[Expr, Expr]]
"""(side, old size, new size) -> (source pixels, weights), both [new, taps]. `side` is 0 for height, 1 for width."""


def _resample(x: Expr, size: Expr, taps: Taps) -> Expr:
    x = x.cast(F32)
    for side in (0, 1):
        old = x.dim(side + 1).cast(F32)
        pixels, weights = taps(side, old, size[side].cast(F32))
        weights = weights.reshape(*weights.dims(), *[1] * (2 - side))
        x = (x.gather(pixels.clip(0, old - 1), side + 1) * weights).sum(side + 2)
    return x


def _row(like: Expr, count: Count) -> Expr:
    return like.count(count).cast(F32)


def _step(old: Expr, new: Expr, align_corners: bool) -> Expr:
    return (old.at_most(new) > 1).choose((old - 1) / (new - 1), old / new) if align_corners else old / new


def cubic(d: Expr, a: float) -> Expr:
    return (d <= 1).choose(d.polynomial((1, 0, -a - 3, a + 2)), (d < 2).choose(d.polynomial((-4, 8, -5, 1)) * a, 0))


def _normalised(weights: Expr, pixels: Expr, old: Expr) -> Expr:
    """Zeroes the weights of pixels outside the image, and rescales the rest to sum to 1."""
    weights = ((pixels >= 0) & (pixels < old)).choose(weights, 0)
    totals = weights.sum(1, keep_dims=True)
    return (abs(totals) < 1e-35).choose(0, weights / totals)


@RULES.rule(tf.ResizeBicubic)
def bicubic(op: tf.ResizeBicubic, x: Expr, size: Expr) -> Expr:
    def taps(side: int, old: Expr, new: Expr) -> tuple[Expr, Expr]:
        half = 0.5 * op.half_pixel_centers
        centres = (_row(x, new).expand(1) + half) * _step(old, new, op.align_corners) - half
        below = centres.floor()
        offsets = ((centres - below) * CUBIC_TABLE_STEPS).round() / CUBIC_TABLE_STEPS
        pixels, distances = below + [-1, 0, 1, 2], abs(offsets - [-1, 0, 1, 2])  # noqa: RUF005
        return pixels, _normalised(cubic(distances, -0.5), pixels, old) if half else cubic(distances, -0.75)

    return _resample(x, size, taps)


@RULES.rule(tf.ResizeArea)
def area(op: tf.ResizeArea, x: Expr, size: Expr) -> Expr:
    def taps(side: int, old: Expr, new: Expr) -> tuple[Expr, Expr]:
        step, places = _step(old, new, op.align_corners), _row(x, new).expand(1)
        start, stop = places * step, (places + 1) * step
        pixels = start.floor() + _row(x, (stop.ceil() - start.floor()).max((0, 1)))
        return pixels, (stop.at_most(pixels + 1) - start.at_least(pixels)).at_least(0) / step

    return _resample(x, size, taps)


def _filter(name: str, d: Expr) -> Expr:
    radius = FILTER_RADII[name]
    match name:
        case "box":
            return ((0.5 - d).sign() + 1) / 2
        case "triangle":
            return (1 - d).at_least(0)
        case "gaussian":
            return (d < radius).choose((d * d * -2).exp(), 0)
        case "keyscubic":
            return cubic(d, -0.5)
        case "mitchellcubic":
            return (d < 1).choose(
                d.polynomial((16, 0, -36, 21)), (d < 2).choose(d.polynomial((32, -60, 36, -7)), 0)
            ) / 18
    angle = d * math.pi
    return (d <= 1e-3).choose(
        1, (d <= radius).choose(angle.sin() * (angle / radius).sin() * radius / (angle * angle), 0)
    )


@RULES.rule(tf.ScaleAndTranslate)
def scale_and_translate(op: tf.ScaleAndTranslate, x: Expr, size: Expr, scale: Expr, translation: Expr) -> Expr:
    def taps(side: int, old: Expr, new: Expr) -> tuple[Expr, Expr]:
        step = 1 / scale[side]
        centres = (_row(x, new).expand(1) + 0.5) * step - step * translation[side]
        width = step.at_least(1) if op.antialias else step.constant(1)
        reach = width * FILTER_RADII[op.kernel_type]
        pixels = (centres - reach - 0.5).ceil() + _row(x, (reach * 2).floor() + 1)
        weights = _filter(op.kernel_type, abs(pixels + 0.5 - centres) * (1 / width))
        return pixels, _normalised(((centres >= 0) & (centres <= old)).choose(weights, 0), pixels, old)

    return _resample(x, size, taps)


def _sample(images: Expr, which: Expr, y: Expr, x: Expr, nearest: bool, border: int = 0) -> Expr:
    """Samples images[which, y, x], clamping at the edges. The coordinates are relative to the inside of `border`."""
    _, height, width, channels = images.dims()
    pixels = images.cast(F32).reshape(images.size(0, 3), channels)
    first_row = which.cast(dtypes.I32).reshape(-1, 1, 1) * height

    def index(place: Expr, length: Expr) -> Expr:
        return (place + border).clip(0, (length - 1).cast(F32)).cast(dtypes.I32)

    def row_start(place: Expr) -> Expr:
        return (first_row + index(place, height)) * width

    if nearest:
        y, x = (place.sign() * (abs(place) + 0.5).floor() for place in (y, x))
        return pixels.gather(row_start(y) + index(x, width))
    top, left = y.floor(), x.floor()
    columns = index(left, width), index(left + 1, width)
    upper, lower = (
        _blend(pixels.gather(start + columns[0]), pixels.gather(start + columns[1]), x - left)
        for start in (row_start(top), row_start(top + 1))
    )
    return _blend(upper, lower, y - top)


def _blend(first: Expr, second: Expr, share: Expr) -> Expr:
    return first + (second - first) * share.expand(-1)


@RULES.rule(tf.CropAndResize)
def crop_and_resize(op: tf.CropAndResize, images: Expr, boxes: Expr, which: Expr, size: Expr) -> Expr:
    def places(side: int) -> tuple[Expr, Expr]:
        start, stop = boxes[:, side : side + 1], boxes[:, side + 2 : side + 3]
        last, new = (images.dim(side + 1) - 1).cast(F32), size[side].cast(F32)
        spread = start * last + _row(images, new) * ((stop - start) * last / (new - 1))
        if new.value.uniform is None or new.value.uniform == 1:
            spread = (new > 1).choose(spread, (start + stop) * 0.5 * last)
        spread = spread.expand(2 - side)
        return spread, (spread >= 0) & (spread <= last)

    (y, is_row_inside), (x, is_column_inside) = places(0), places(1)
    crops = _sample(images, which, y, x, op.method == "nearest")
    return (is_row_inside & is_column_inside).expand(-1).choose(crops, op.extrapolation_value)


def _apply_fill_mode(places: Expr, length: Expr, mode: str) -> Expr:
    if mode == "CONSTANT":
        return places
    if mode == "REFLECT":
        places = places % (length * 2)
        places = (places >= length).choose(length * 2 - 1 - places, places)
    elif mode == "WRAP":
        turns = (abs(places) / (length - 1).at_least(1)).floor()
        beyond = (places > length - 1).choose(places - length * turns, places)
        places = (places < 0).choose(places + length * (turns + 1), beyond)
    return places.clip(0, length - 1)


@RULES.rule(tf.Warp)
def warp(op: tf.Warp, images: Expr, transforms: Expr, size: Expr, fill: Term = 0) -> Expr:
    t = transforms.reshape(-1, 8, 1, 1).unpack(1)
    rows, columns = _row(images, size[0]).expand(1), _row(images, size[1])
    depth = t[6] * columns + t[7] * rows + 1
    is_at_infinity = depth.equals(0)
    x, y = (
        _apply_fill_mode(
            (a * columns + b * rows + c) / is_at_infinity.choose(1, depth), images.dim(axis).cast(F32), op.fill_mode
        )
        for axis, (a, b, c) in ((2, t[:3]), (1, t[3:6]))
    )
    fill = images.constant(fill)
    framed = images.pad({1: (1, 1), 2: (1, 1)}, fill)
    warped = _sample(framed, images.count(images.dim(0)), y, x, op.interpolation == "NEAREST", border=1)
    return is_at_infinity.expand(-1).choose(fill, warped.cast(images.dtype))
