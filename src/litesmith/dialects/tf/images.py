"""The tf ops that resample images or change their colours."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import Resize, SameShape, named, requested_shape_of_rank, require_equal, shape_of_rank
from litesmith.dialects.kernels import resampling
from litesmith.ir import Array, Attr, Op, Operand, OptionalOperand, Shape, dtypes


class ResizeToFloat(Resize):
    result_dtype = dtypes.F32


class ResizeBicubic(ResizeToFloat, name="tf.ResizeBicubic"):
    def evaluate(self, x: Array, size: Array) -> Array:
        convention = self.align_corners, self.half_pixel_centers
        return resampling.resample(x, size, lambda _, old, new: resampling.bicubic_matrix(old, new, *convention))


class ResizeArea(ResizeToFloat, name="tf.ResizeArea"):
    def evaluate(self, x: Array, size: Array) -> Array:
        return resampling.resample(x, size, lambda _, old, new: resampling.area_matrix(old, new, self.align_corners))


class ScaleAndTranslate(ResizeToFloat, name="tf.ScaleAndTranslate"):
    scale = Operand(2, rank=1)
    translation = Operand(3, rank=1)
    kernel_type = Attr("lanczos3", choices=tuple(resampling.FILTER_RADII))
    antialias = Attr(True)
    always_changes_elements = True

    def evaluate(self, x: Array, size: Array, scale: Array, translation: Array) -> Array:
        def matrix(side: int, old: int, new: int) -> Array:
            return resampling.filter_matrix(old, new, scale[side], translation[side], self.kernel_type, self.antialias)

        return resampling.resample(x, size, matrix)


class CropAndResize(Op, name="tf.CropAndResize"):
    x = Operand(0, rank=4)
    boxes = Operand(1, rank=2)
    box_indices = Operand(2, rank=1)
    size = Operand(3, rank=1)
    method = Attr("bilinear", choices=("bilinear", "nearest"))
    extrapolation_value = Attr(0.0)
    result_dtype = dtypes.F32

    def infer_shape(self) -> Shape:
        return shape_of_rank(self.boxes, 2)[0], *requested_shape_of_rank(self.size, 2), shape_of_rank(self.x, 4)[3]

    def evaluate(self, x: Array, boxes: Array, box_indices: Array, size: Array) -> Array:
        require_equal("the numbers of boxes and of their images", len(boxes), len(box_indices))
        is_nearest = self.method == "nearest"
        return resampling.crop_and_resize(x, boxes, box_indices, size, is_nearest, self.extrapolation_value)


class Warp(Op):
    """A projective transform of images. Each matrix maps output coordinates to input coordinates."""

    x = Operand(0, rank=4)
    transforms = Operand(1, rank=2)
    size = Operand(2, rank=1)
    fill_value = OptionalOperand(3)
    interpolation = Attr[str](choices=("NEAREST", "BILINEAR"))
    fill_mode = Attr("CONSTANT", choices=("CONSTANT", "REFLECT", "WRAP", "NEAREST"))

    def infer_shape(self) -> Shape:
        batch, _, _, channels = shape_of_rank(self.x, 4)
        return batch, *requested_shape_of_rank(self.size, 2), channels

    def evaluate(self, x: Array, transforms: Array, size: Array, fill_value: Array | float = 0) -> Array:
        return resampling.warp(x, transforms, size, self.interpolation == "NEAREST", self.fill_mode, fill_value)


ImageProjectiveTransformV2 = named("tf.ImageProjectiveTransformV2", Warp)
ImageProjectiveTransformV3 = named("tf.ImageProjectiveTransformV3", Warp)


def _to_hsv(rgb: Array) -> Array:
    red, green, blue = np.moveaxis(rgb, -1, 0)
    value, spread = rgb.max(-1), np.ptp(rgb, axis=-1)
    differences = [green - blue, blue - red + 2 * spread, red - green + 4 * spread]
    hue = np.choose(rgb.argmax(-1), differences) / (6 * spread)
    hue = np.where(spread > 0, hue + (hue < 0), 0)
    return np.stack([hue, np.where(value > 0, spread / value, 0), value], -1)


def _from_hsv(hsv: Array) -> Array:
    hue, saturation, value = np.split(hsv, 3, -1)
    ramps = [np.abs(6 * hue - 3) - 1, 2 - np.abs(6 * hue - 2), 2 - np.abs(6 * hue - 4)]
    return np.asarray((1 - saturation + saturation * np.clip(np.concatenate(ramps, -1), 0, 1)) * value)


class Recolouring(SameShape):
    pass


RGBToHSV = named("tf.RGBToHSV", Recolouring, evaluate=staticmethod(_to_hsv))
HSVToRGB = named("tf.HSVToRGB", Recolouring, evaluate=staticmethod(_from_hsv))


class Adjustment(Recolouring):
    amount = Operand(1)


class AdjustContrast(Adjustment, name="tf.AdjustContrastv2"):
    def evaluate(self, x: Array, factor: Array) -> Array:
        mean = x.mean((-3, -2), np.float64, keepdims=True)
        return np.asarray((x - mean) * factor + mean)


class AdjustSaturation(Adjustment, name="tf.AdjustSaturation"):
    def evaluate(self, x: Array, factor: Array) -> Array:
        hsv = _to_hsv(x)
        hsv[..., 1] = np.clip(hsv[..., 1] * factor, 0, 1)
        return _from_hsv(hsv)


class AdjustHue(Adjustment, name="tf.AdjustHue"):
    """Turns the hue, and keeps each pixel's least and greatest component, whatever their signs."""

    def evaluate(self, x: Array, delta: Array) -> Array:
        least = x.min(-1, keepdims=True)
        hsv = _to_hsv(x - least)
        hsv[..., 0] = (hsv[..., 0] + delta) % 1
        return np.asarray(_from_hsv(hsv) + least)
