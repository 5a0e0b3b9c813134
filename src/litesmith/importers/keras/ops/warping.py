"""Ops that read images at computed places."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from litesmith.errors import ConversionError
from litesmith.importers.keras.ops.elementwise import abs, cast, clip, divide_no_nan, floor, maximum, round, where
from litesmith.importers.keras.ops.image import on_images
from litesmith.importers.keras.ops.indexing import gather
from litesmith.importers.keras.ops.linalg import solve
from litesmith.importers.keras.ops.numbers import as_floats, sinc
from litesmith.importers.keras.ops.pixels import gaussian_blur
from litesmith.importers.keras.ops.reductions import amax, amin, sum
from litesmith.importers.keras.ops.shaping import (
    arange,
    concatenate,
    expand_dims,
    moveaxis,
    ones_like,
    reshape,
    shape,
    stack,
    zeros_like,
)
from litesmith.importers.keras.tensor import Size, Tensor, TensorLike, as_tensor, as_value, builder, size_values, tf_op
from litesmith.ir import dtypes


def affine_transform(
    images: Tensor,
    transform: TensorLike,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    def warped(x: Tensor) -> Tensor:
        size = builder().sizes(size_values(shape(x)[1:3]))
        operands = x.value, reshape(cast(transform, "float32"), [-1, 8]).value, size, as_value(fill_value, dtypes.F32)
        modes = {"interpolation": interpolation.upper(), "fill_mode": fill_mode.upper()}
        return tf_op("ImageProjectiveTransformV3", *operands, dtype=None, **modes)[0]

    return on_images(warped, images, data_format)


def perspective_transform(
    images: Tensor,
    start_points: TensorLike,
    end_points: TensorLike,
    interpolation: str = "bilinear",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    """Solves for the projection that takes each of the four end points to its start point."""
    starts, ends = (reshape(cast(points, "float32"), [-1, 4, 2]) for points in (start_points, end_points))
    homogeneous = concatenate([ends, ones_like(ends[..., :1])], -1)
    nothing = zeros_like(homogeneous)
    for_x = concatenate([homogeneous, nothing, -starts[..., :1] * ends], -1)
    for_y = concatenate([nothing, homogeneous, -starts[..., 1:] * ends], -1)
    transform = solve(reshape(stack([for_x, for_y], 2), [-1, 8, 8]), reshape(starts, [-1, 8]))
    return affine_transform(images, transform, interpolation, "constant", fill_value, data_format)


def _inside(index: Tensor, size: Size, fill_mode: str) -> Tensor:
    """The index within an axis that stands in for `index`."""
    if fill_mode == "wrap":
        return index % size
    if fill_mode == "mirror":
        return abs((index + (size - 1)) % maximum(2 * (size - 1), 1) - (size - 1))
    if fill_mode == "reflect":
        return where(index % (2 * size) < size, index % size, size - 1 - index % size)
    return clip(index, 0, size - 1)


def _sampled(x: Tensor, coordinates: Sequence[Tensor], order: int, fill_mode: str, fill_value: float) -> Tensor:
    """Interpolates along the first axes of `x`, one for each coordinate. An integer coordinate is exact."""
    sizes, others = shape(x)[: len(coordinates)], shape(x)[len(coordinates) :]
    (rows,) = as_floats(reshape(x, [-1, *others]))
    taps: list[list[tuple[Tensor, TensorLike]]] = []
    for place in coordinates:
        if order == 0 or place.value.dtype.is_integer:
            taps.append([(cast(round(place), "int32"), 1.0)])
        else:
            below, share = cast(floor(place), "int32"), place - floor(place)
            taps.append([(below, 1 - share), (below + 1, share)])
    terms, trailing = [], range(-len(others), 0)
    for corner in itertools.product(*taps):
        row, weight, is_outside = as_tensor(0), as_tensor(1.0), as_tensor(False)
        for (index, factor), size in zip(corner, sizes, strict=True):
            row, weight = row * size + _inside(index, size, fill_mode), weight * factor
            is_outside = is_outside | (index < 0) | (index >= size)
        values = gather(rows, row)
        values = where(expand_dims(is_outside, trailing), fill_value, values) if fill_mode == "constant" else values
        terms.append(values * expand_dims(weight, trailing))
    y: Tensor = functools.reduce(operator.add, terms)
    return cast(round(y) if x.value.dtype.is_integer else y, x.dtype)


def map_coordinates(
    inputs: TensorLike, coordinates: TensorLike, order: int, fill_mode: str = "constant", fill_value: float = 0
) -> Tensor:
    return _sampled(as_tensor(inputs), list(as_tensor(coordinates)), order, fill_mode, fill_value)


def elastic_transform(
    images: Tensor,
    alpha: float = 20.0,
    sigma: float = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: float = 0.0,
    seed: int | None = None,
    data_format: str | None = None,
) -> Tensor:
    if not isinstance(seed, int):
        raise ConversionError("without a seed, elastic_transform is random", hint="pass an integer seed")

    def warped(x: Tensor) -> Tensor:
        sizes = builder().sizes(size_values([*shape(x)[:3], 1]))
        (noise,) = tf_op("StatelessRandomNormal", sizes, builder().ints([seed, 0]), dtype=dtypes.F32)
        shift = alpha * gaussian_blur(noise * sigma, [6 * int(sigma) | 1] * 2, [sigma] * 2)[..., 0]
        image, row, column = (reshape(arange(x.size(axis)), [-1, *[1] * (2 - axis)]) for axis in range(3))
        order = ("nearest", "bilinear").index(interpolation)
        return _sampled(x, [image, row + shift, column + shift], order, fill_mode, fill_value)

    return on_images(warped, images, data_format)


def _cubic(x: Tensor) -> Tensor:
    return where(x >= 2, 0, where(x >= 1, ((2.5 - 0.5 * x) * x - 4) * x + 2, (1.5 * x - 2.5) * x * x + 1))


_FILTERS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(("linear", "bilinear", "trilinear", "triangle"), lambda x: maximum(1 - x, 0)),
    **dict.fromkeys(("cubic", "bicubic", "tricubic"), _cubic),
    "lanczos3": lambda x: where(x > 3, 0, sinc(x) * sinc(x / 3)),
    "lanczos5": lambda x: where(x > 5, 0, sinc(x) * sinc(x / 5)),
}


def scale_and_translate(
    images: Tensor,
    output_shape: Sequence[int],
    scale: TensorLike,
    translation: TensorLike,
    spatial_dims: Sequence[int],
    method: str,
    antialias: bool = True,
) -> Tensor:
    (y,), scales, shifts = as_floats(images), cast(scale, "float32"), cast(translation, "float32")
    for index, axis in enumerate(spatial_dims):
        size, step = images.size(axis), 1 / scales[index]
        places = (arange(output_shape[axis]) + 0.5) * step - shifts[index] * step - 0.5
        distances = abs(places - expand_dims(arange(size), 1))
        weights = _FILTERS[method](distances / maximum(step, 1) if antialias else distances)
        totals = sum(weights, 0)
        counts = (abs(totals) > 1000 * float(np.finfo(np.float32).eps)) & (places >= -0.5) & (places <= size - 0.5)
        y = moveaxis(moveaxis(y, axis, -1) @ where(counts, divide_no_nan(weights, totals), 0), -1, axis)
    if images.value.dtype.is_integer:
        return cast(clip(round(y), amin(images), amax(images)), images.dtype)
    return y
