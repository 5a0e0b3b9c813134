"""The functions of `tf.image` between the layers of a Keras 2 model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from litesmith.importers.keras import ops
from litesmith.importers.keras.registry import Function, call_lowering
from litesmith.importers.keras.tensor import Size, Tensor, as_tensor, as_value, builder, dtype_named, size_values, tf_op
from litesmith.ir import Value, dtypes

_COLOUR_MATRICES = {
    "rgb_to_yiq": [[0.299, 0.59590059, 0.2115], [0.587, -0.27455667, -0.52273617], [0.114, -0.32134392, 0.31119955]],
    "yiq_to_rgb": [[1, 1, 1], [0.95598634, -0.27201283, -1.10674021], [0.6208248, -0.64720424, 1.70423049]],
    "rgb_to_yuv": [
        [0.299, -0.14714119, 0.61497538],
        [0.587, -0.28886916, -0.51496512],
        [0.114, 0.43601035, -0.10001026],
    ],
    "yuv_to_rgb": [[1, 1, 1], [0, -0.394642334, 2.03206185], [1.13988303, -0.58062185, 0]],
}
_V1_RESIZES = {
    "bilinear": "ResizeBilinear",
    "nearest": "ResizeNearestNeighbor",
    "bicubic": "ResizeBicubic",
    "area": "ResizeArea",
}
"""In the order of their numbers in TensorFlow 1."""
_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
_IMAGE_AXES = (-3, -2, -1)


def _float(x: Any) -> Value:
    return as_value(x, dtypes.F32)


def _int(x: Any) -> Value:
    return as_value(x, dtypes.I32)


def _converted(image: Tensor, dtype: str, saturate: bool = False) -> Tensor:
    """The image in another type. Floats run from 0 to 1, and integers over their whole positive range."""
    old, new = image.value.dtype, dtype_named(dtype)
    cast = ops.saturate_cast if saturate else ops.cast
    if old is new or not new.is_integer:
        return (
            ops.cast(image, dtype) * (1 / old.limits[1])
            if old.is_integer and old is not new
            else ops.cast(image, dtype)
        )
    if not old.is_integer:
        return cast(image * (new.limits[1] + 0.5), dtype)
    have, wanted = old.limits[1] + 1, new.limits[1] + 1
    return cast(image // (have // wanted), dtype) if have > wanted else cast(image, dtype) * (wanted // have)


def _in_floats(adjust: Callable[[Tensor], Tensor], image: Tensor, saturate: bool = True) -> Tensor:
    return _converted(adjust(_converted(image, "float32")), image.dtype, saturate)


def _adjusted(name: str, image: Tensor, amount: Any, saturate: bool) -> Tensor:
    return _in_floats(lambda x: tf_op(name, x.value, _float(amount))[0], image, saturate)


def _recoloured(matrix: Any) -> Function:
    return lambda images: images @ np.array(matrix, np.float64)


def _standardized(image: Tensor) -> Tensor:
    x = ops.cast(image, "float32")
    least = ops.rsqrt(ops.product_of(ops.shape(x)[-3:]))
    return (x - ops.mean(x, _IMAGE_AXES, True)) / ops.maximum(ops.std(x, _IMAGE_AXES, True), least)


def _central_crop(image: Tensor, central_fraction: float) -> Tensor:
    sizes = (ops.cast(image.size(axis), "float64") for axis in (-3, -2))
    rows, columns = (ops.cast((size - size * central_fraction) / 2, "int32") for size in sizes)
    return ops.crop_images(image, rows, columns, rows, columns)


def _cropped_or_padded(image: Tensor, target_height: Size, target_width: Size) -> Tensor:
    spare = [image.size(-3) - target_height, image.size(-2) - target_width]
    top, left = (ops.maximum(each, 0) // 2 for each in spare)
    height, width = ops.minimum(image.size(-3), target_height), ops.minimum(image.size(-2), target_width)
    cropped = ops.crop_images(image, top, left, None, None, height, width)
    top, left = (ops.maximum(-each, 0) // 2 for each in spare)
    return ops.pad_images(cropped, top, left, None, None, target_height, target_width)


def _fitted(images: Tensor, size: Any) -> list[Tensor]:
    """The largest size within `size` that has the proportions of the images."""
    sizes = ops.cast(ops.stack(ops.shape(images)[-3:-1]), "float32")
    return list(ops.cast(ops.round(sizes * ops.amin(ops.cast(size, "float32") / sizes)), "int32"))


def _resize(
    images: Tensor, size: Any, method: str = "bilinear", preserve_aspect_ratio: bool = False, antialias: bool = False
) -> Tensor:
    return ops.resize(images, _fitted(images, size) if preserve_aspect_ratio else size, method, antialias)


def _resized_by(name: str, images: Tensor, size: Any, **attrs: Any) -> Tensor:
    def resized(x: Tensor) -> Tensor:
        x = x if name == "ResizeNearestNeighbor" else ops.cast(x, "float32")
        return tf_op(name, x.value, builder().sizes(size_values(size)), **attrs)[0]

    return ops.on_images(resized, images, None)


def _resize_v1(
    images: Tensor, size: Any, method: int | str = 0, align_corners: bool = False, preserve_aspect_ratio: bool = False
) -> Tensor:
    name = _V1_RESIZES[method] if isinstance(method, str) else list(_V1_RESIZES.values())[method]
    size = _fitted(images, size) if preserve_aspect_ratio else size
    wanted = as_tensor(size).value
    if wanted.is_known and tuple(wanted.array.tolist()) == images.shape[-3:-1]:
        return ops.copy(images)  # Integers keep their type then.
    return _resized_by(name, images, size, align_corners=align_corners)


def _resize_op(name: str) -> Function:
    def call(images: Tensor, size: Any, align_corners: bool = False, half_pixel_centers: bool = False) -> Tensor:
        centers = {"half_pixel_centers": True} if half_pixel_centers else {}
        return _resized_by(name, images, size, align_corners=align_corners, **centers)

    return call


def _with_pad(resize: Function) -> Function:
    def call(image: Tensor, target_height: Size, target_width: Size, **options: Any) -> Tensor:
        have, wanted = (
            ops.cast(ops.stack(sizes), "float32") for sizes in (ops.shape(image)[-3:-1], (target_height, target_width))
        )
        fitting = have / ops.amax(have / wanted)
        top, left = ops.maximum(ops.cast(ops.floor((wanted - fitting) / 2), "int32"), 0)
        resized = call_lowering(resize, image, list(ops.cast(ops.floor(fitting), "int32")), **options)
        return ops.pad_images(resized, top, left, None, None, target_height, target_width)

    return call


def _crop_and_resize(
    image: Tensor,
    boxes: Any,
    box_indices: Any = None,
    crop_size: Any = None,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    box_ind: Any = None,
) -> Tensor:
    operands = image.value, _float(boxes), _int(box_ind if box_indices is None else box_indices), _int(crop_size)
    return tf_op("CropAndResize", *operands, method=method, extrapolation_value=float(extrapolation_value))[0]


def _glimpse(
    images: Tensor, size: Any, offsets: Any, centered: bool = True, normalized: bool = True, noise: str = "uniform"
) -> Tensor:
    attrs = {"centered": centered, "normalized": normalized, "noise": noise, "uniform_noise": False}
    return tf_op("ExtractGlimpseV2", images.value, _int(size), _float(offsets), dtype=None, **attrs)[0]


def _patches(
    images: Tensor, sizes: Any = None, strides: Any = (), rates: Any = (), padding: str = "", ksizes: Any = None
) -> Tensor:
    return ops.image_patches(images, (sizes or ksizes)[1:3], strides[1:3], rates[1:3], padding)


def _gradients(image: Tensor) -> list[Tensor]:
    return [ops.pad_images(ops.diff(image, 1, 1), 0, 0, 1, 0), ops.pad_images(ops.diff(image, 1, 2), 0, 0, 0, 1)]


def _total_variation(images: Tensor) -> Tensor:
    down, across = (ops.sum(ops.abs(ops.diff(images, 1, axis)), _IMAGE_AXES) for axis in (-3, -2))
    return ops.cast(down + across, images.dtype)


def _compared(first: Tensor, second: Any, max_val: Any) -> list[Tensor]:
    """Two images and their largest possible value, in floats."""
    return [_converted(ops.cast(each, first.dtype), "float32") for each in (first, second, max_val)]


def _psnr(a: Tensor, b: Any, max_val: Any) -> Tensor:
    x, y, peak = _compared(a, b, max_val)
    return ops.psnr(x, y, peak, _IMAGE_AXES)


def _ssim(
    img1: Tensor,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    x, y, peak = _compared(img1, img2, max_val)
    luminance, structure = ops.similarity_maps(x, y, peak, filter_size, filter_sigma, k1, k2)
    return ops.mean(luminance * structure, -1 if return_index_map else _IMAGE_AXES)


def _ssim_multiscale(
    img1: Tensor,
    img2: Any,
    max_val: Any,
    power_factors: Sequence[float] = _SCALE_WEIGHTS,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    x, y, peak = _compared(img1, img2, max_val)
    product = as_tensor(1.0)
    for scale, power in enumerate(power_factors, 1):
        luminance, structure = ops.similarity_maps(x, y, peak, filter_size, filter_sigma, k1, k2)
        factor = luminance * structure if scale == len(power_factors) else structure
        product = product * ops.relu(ops.mean(factor, (-3, -2))) ** power
        x, y = (ops.on_images(lambda images: ops.average_pool(images, 2, 2, "same"), each, None) for each in (x, y))
    return ops.mean(product, -1)


def _suppression(
    boxes: Tensor, scores: Any, max_output_size: Any, iou_threshold: Any = 0.5, score_threshold: Any = -math.inf
) -> Tensor:
    operands = boxes.value, _float(scores), _int(max_output_size), _float(iou_threshold), _float(score_threshold)
    return tf_op("NonMaxSuppressionV3", *operands)[0]


def _soft_suppression(
    boxes: Tensor,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    soft_nms_sigma: Any = 0.0,
) -> list[Tensor]:
    limits = map(_float, (iou_threshold, score_threshold, soft_nms_sigma))
    return tf_op("NonMaxSuppressionV5", boxes.value, _float(scores), _int(max_output_size), *limits)[:2]


def _combined_suppression(
    boxes: Tensor,
    scores: Any,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> list[Tensor]:
    limits = _int(max_output_size_per_class), _int(max_total_size), _float(iou_threshold), _float(score_threshold)
    name = "CombinedNonMaxSuppression"
    return tf_op(name, boxes.value, _float(scores), *limits, pad_per_class=pad_per_class, clip_boxes=clip_boxes)


_CURRENT: dict[str, Function] = {
    **{name: _recoloured(matrix) for name, matrix in _COLOUR_MATRICES.items()},
    "adjust_brightness": lambda image, delta: _in_floats(lambda x: x + delta, image),
    "adjust_contrast": lambda images, contrast_factor: _adjusted("AdjustContrastv2", images, contrast_factor, True),
    "adjust_gamma": lambda image, gamma=1, gain=1: _in_floats(lambda x: x**gamma * gain, image),
    "adjust_hue": lambda image, delta: _adjusted("AdjustHue", image, delta, False),
    "adjust_saturation": lambda image, saturation_factor: _adjusted(
        "AdjustSaturation", image, saturation_factor, False
    ),
    "central_crop": _central_crop,
    "combined_non_max_suppression": _combined_suppression,
    "convert_image_dtype": _converted,
    "crop_and_resize": _crop_and_resize,
    "crop_to_bounding_box": lambda image, offset_height, offset_width, target_height, target_width: ops.crop_images(
        image, offset_height, offset_width, None, None, target_height, target_width
    ),
    "extract_glimpse": _glimpse,
    "extract_patches": _patches,
    "flip_left_right": lambda image: ops.flip(image, -2),
    "flip_up_down": lambda image: ops.flip(image, -3),
    "grayscale_to_rgb": lambda images: ops.tile(images, [3]),
    "hsv_to_rgb": lambda images: tf_op("HSVToRGB", images.value)[0],
    "image_gradients": _gradients,
    "non_max_suppression": _suppression,
    "non_max_suppression_with_scores": _soft_suppression,
    "pad_to_bounding_box": lambda image, offset_height, offset_width, target_height, target_width: ops.pad_images(
        image, offset_height, offset_width, None, None, target_height, target_width
    ),
    "per_image_standardization": _standardized,
    "psnr": _psnr,
    "resize": _resize,
    "resize_with_crop_or_pad": _cropped_or_padded,
    "resize_with_pad": _with_pad(_resize),
    "rgb_to_grayscale": lambda images: _in_floats(lambda x: x @ ops.LUMINANCE, images, saturate=False),
    "rgb_to_hsv": lambda images: tf_op("RGBToHSV", images.value)[0],
    "rot90": lambda image, k=1: ops.rot90(image, k, (-3, -2)),
    "sobel_edges": ops.sobel_edges,
    "ssim": _ssim,
    "ssim_multiscale": _ssim_multiscale,
    "total_variation": _total_variation,
    "transpose": lambda image: ops.swapaxes(image, -3, -2),
}
_OF_VERSION_1: dict[str, Function] = {
    "crop_and_resize": _crop_and_resize,
    "extract_image_patches": _patches,
    "resize": _resize_v1,
    "resize_area": _resize_op("ResizeArea"),
    "resize_bicubic": _resize_op("ResizeBicubic"),
    "resize_bilinear": _resize_op("ResizeBilinear"),
    "resize_image_with_pad": _with_pad(_resize_v1),
    "resize_images": _resize_v1,
    "resize_nearest_neighbor": _resize_op("ResizeNearestNeighbor"),
}
IMAGE_FUNCTIONS = {
    f"{module}.{name}": function
    for module, functions in (("image", _CURRENT), ("compat.v1.image", _OF_VERSION_1))
    for name, function in functions.items()
}
