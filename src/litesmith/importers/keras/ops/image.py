"""Resizing and cropping of batches of images."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith.importers.keras.ops.elementwise import cast, maximum, minimum
from litesmith.importers.keras.ops.indexing import slice
from litesmith.importers.keras.ops.shaping import expand_dims, pad, squeeze, stack, zeros
from litesmith.importers.keras.ops.windows import channels_last
from litesmith.importers.keras.tensor import Size, Tensor, builder, size_values, tf_op

_PLAIN_RESIZES = {"bilinear": "ResizeBilinear", "bicubic": "ResizeBicubic"}
_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}


def resize(
    images: Tensor,
    size: Sequence[Size] | Tensor,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    def compute(x: Tensor) -> Tensor:
        if crop_to_aspect_ratio or pad_to_aspect_ratio:
            height, width = size
            fitting = [x.size(2) * height // width, x.size(1) * width // height]
            x = _cropped(x, fitting) if crop_to_aspect_ratio else _padded(x, fitting, fill_value)
        return _resized(x, Tensor(builder().sizes(size_values(size))), interpolation, antialias)

    return on_images(compute, images, data_format)


def on_images(compute: Callable[[Tensor], Tensor], images: Tensor, data_format: str | None) -> Tensor:
    """Runs `compute`, which wants a channels-last batch, on a batch or a single image of either layout."""
    if images.ndim == 3:
        return squeeze(channels_last(compute, expand_dims(images, 0), data_format), 0)
    return channels_last(compute, images, data_format)


def center_crop(images: Tensor, height: Size, width: Size) -> Tensor:
    """Crops the centre of a channels-last batch."""
    corner = [0, (images.size(1) - height) // 2, (images.size(2) - width) // 2, 0]
    return slice(images, corner, [-1, height, width, -1])


def _cropped(x: Tensor, fitting: list[Size]) -> Tensor:
    return center_crop(x, *(maximum(minimum(x.size(axis), size), 1) for axis, size in enumerate(fitting, 1)))


def _padded(x: Tensor, fitting: list[Size], fill_value: float) -> Tensor:
    rows, columns = (maximum(size - x.size(axis), 0) // 2 for axis, size in enumerate(fitting, 1))
    return pad(x, [(0, 0), (rows, rows), (columns, columns), (0, 0)], constant_values=fill_value)


def _resized(x: Tensor, size: Tensor, method: str, antialias: bool) -> Tensor:
    """As `tf.image.resize`."""
    if method == "nearest":
        return tf_op("ResizeNearestNeighbor", x.value, size.value, half_pixel_centers=True)[0]
    x = cast(x, "float32")
    if method == "area":
        return tf_op("ResizeArea", x.value, size.value)[0]
    if method in _PLAIN_RESIZES and not antialias:
        return tf_op(_PLAIN_RESIZES[method], x.value, size.value, half_pixel_centers=True)[0]
    scale = size / stack([x.size(1), x.size(2)])
    operands = (x.value, size.value, scale.value, zeros(2).value)
    return tf_op("ScaleAndTranslate", *operands, kernel_type=_KERNELS.get(method, method), antialias=antialias)[0]
