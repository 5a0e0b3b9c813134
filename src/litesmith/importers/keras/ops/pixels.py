"""Colours, borders, filters and measures of images."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.formats.limits import TABLE_ELEMENTS
from litesmith.importers.keras.ops.elementwise import cast, log10, square
from litesmith.importers.keras.ops.image import on_images
from litesmith.importers.keras.ops.indexing import slice
from litesmith.importers.keras.ops.numbers import as_floats
from litesmith.importers.keras.ops.reductions import mean
from litesmith.importers.keras.ops.shaping import moveaxis, pad, per_axis, reshape, shape
from litesmith.importers.keras.ops.windows import depthwise_conv
from litesmith.importers.keras.tensor import Size, Tensor, TensorLike, tf_op
from litesmith.ir import Array

LUMINANCE = np.array([[0.2989], [0.587], [0.114]])


def rgb_to_grayscale(images: Tensor, data_format: str | None = None) -> Tensor:
    def grey(x: Tensor) -> Tensor:
        return x.with_mask(None) if x.shape[-1] == 1 else cast(_with_three_channels(x) @ LUMINANCE, x.dtype)

    return on_images(grey, images, data_format)


def rgb_to_hsv(images: Tensor, data_format: str | None = None) -> Tensor:
    return on_images(lambda x: tf_op("RGBToHSV", _with_three_channels(x).value)[0], images, data_format)


def hsv_to_rgb(images: Tensor, data_format: str | None = None) -> Tensor:
    return on_images(lambda x: tf_op("HSVToRGB", _with_three_channels(x).value)[0], images, data_format)


def _with_three_channels(x: Tensor) -> Tensor:
    if x.shape[-1] not in (3, None):
        raise ValueError(f"its images have {x.shape[-1]} channels, and not 3")
    return x


def _margins(spare: Size | None, before: Size | None, after: Size | None) -> tuple[Size, Size]:
    """The margins on the two sides of an axis. If one is missing, they add up to `spare`."""
    if before is not None and after is not None:
        return before, after
    if spare is not None and before is not None:
        return before, spare - before
    if spare is not None and after is not None:
        return spare - after, after
    raise ValueError("two of the margins and the target size must be given")


def pad_images(
    images: Tensor,
    top_padding: Size | None = None,
    left_padding: Size | None = None,
    bottom_padding: Size | None = None,
    right_padding: Size | None = None,
    target_height: Size | None = None,
    target_width: Size | None = None,
    data_format: str | None = None,
) -> Tensor:
    def padded(x: Tensor) -> Tensor:
        rows = _margins(None if target_height is None else target_height - x.size(1), top_padding, bottom_padding)
        columns = _margins(None if target_width is None else target_width - x.size(2), left_padding, right_padding)
        return pad(x, [(0, 0), rows, columns, (0, 0)])

    return on_images(padded, images, data_format)


def crop_images(
    images: Tensor,
    top_cropping: Size | None = None,
    left_cropping: Size | None = None,
    bottom_cropping: Size | None = None,
    right_cropping: Size | None = None,
    target_height: Size | None = None,
    target_width: Size | None = None,
    data_format: str | None = None,
) -> Tensor:
    def cropped(x: Tensor) -> Tensor:
        height, width = x.size(1), x.size(2)
        top, bottom = _margins(None if target_height is None else height - target_height, top_cropping, bottom_cropping)
        left, right = _margins(None if target_width is None else width - target_width, left_cropping, right_cropping)
        return slice(x, [0, top, left, 0], [-1, height - top - bottom, width - left - right, -1])

    return on_images(cropped, images, data_format)


def _filtered(x: Tensor, kernels: Array, padding: str) -> Tensor:
    """Applies [height, width, count] kernels to each channel of a channels-last batch."""
    return depthwise_conv(x, cast(np.repeat(kernels[:, :, None], x.static_size(-1), 2), x.dtype), 1, padding)


def _blurred(x: Tensor, sizes: Sequence[int], sigmas: Sequence[float], padding: str) -> Tensor:
    """A Gaussian filter, as one pass along each axis."""
    for size, sigma, along in zip(sizes, sigmas, ((-1, 1, 1), (1, -1, 1)), strict=True):
        TABLE_ELEMENTS.check(size * x.static_size(-1))
        weights = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
        x = _filtered(x, (weights / weights.sum()).reshape(along), padding)
    return x


def gaussian_blur(
    images: Tensor,
    kernel_size: Sequence[int] = (3, 3),
    sigma: Sequence[float] = (1.0, 1.0),
    data_format: str | None = None,
) -> Tensor:
    return on_images(lambda x: _blurred(x, per_axis(kernel_size, 2), sigma, "same"), images, data_format)


def sobel_edges(images: Tensor, data_format: str | None = None) -> Tensor:
    x = moveaxis(images, 1, -1) if data_format == "channels_first" else images
    down = np.outer([-1.0, 0, 1], [1, 2, 1])
    edges = _filtered(pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect"), np.stack([down, down.T], -1), "valid")
    edges = reshape(edges, [*shape(x), 2])
    return moveaxis(edges, 3, 1) if data_format == "channels_first" else edges


def similarity_maps(
    x: Tensor, y: Tensor, max_val: TensorLike, filter_size: int, filter_sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """The two factors of SSIM at each place of channels-last images: luminance, and contrast with structure."""

    def local_mean(images: Tensor) -> Tensor:
        blurred = _blurred(reshape(images, [-1, *shape(images)[-3:]]), [filter_size] * 2, [filter_sigma] * 2, "valid")
        return reshape(blurred, [*shape(images)[:-3], *shape(blurred)[1:]])

    c1, c2 = (square(cast(max_val, x.dtype) * k) for k in (k1, k2))
    mean_x, mean_y = local_mean(x), local_mean(y)
    product, squares = 2 * mean_x * mean_y, square(mean_x) + square(mean_y)
    structure = (2 * local_mean(x * y) - product + c2) / (local_mean(square(x) + square(y)) - squares + c2)
    return (product + c1) / (squares + c1), structure


def ssim(
    image1: TensorLike,
    image2: TensorLike,
    max_val: float = 1.0,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    data_format: str | None = None,
) -> Tensor:
    x, y = (moveaxis(each, -3, -1) if data_format == "channels_first" else each for each in as_floats(image1, image2))
    luminance, structure = similarity_maps(x, y, max_val, filter_size, filter_sigma, k1, k2)
    return cast(mean(luminance * structure, (-3, -2, -1)), image1.dtype if isinstance(image1, Tensor) else None)


def psnr(x1: Tensor, x2: TensorLike, max_val: TensorLike, axis: Sequence[int] | None = None) -> Tensor:
    return 20 * log10(max_val) - 10 * log10(mean(square(x1 - x2), axis))
