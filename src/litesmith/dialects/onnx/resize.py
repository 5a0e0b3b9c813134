"""ONNX's Resize. Coordinates are float32, as in ONNX Runtime, since the nearest pixel depends on their rounding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects.common import requested_shape_of_rank
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.resampling import cubic
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, Dim, Operand, OptionalOperand, Shape, Work, dims

_FINEST_EXACT_SCALE = 64  # A float32 product of a size and a multiple of 1/64 is exact for any likely size.
_HALF = np.float32(0.5)


class Resize(OnnxOp, name="onnx.Resize"):
    """Resamples each of `axes` by itself. The `nearest_mode` "simple" is the rule of opset 10, which had no name."""

    x = Operand(0)
    roi = OptionalOperand(1)
    scales = OptionalOperand(2)
    sizes = OptionalOperand(3)
    mode = Attr("nearest", choices=("nearest", "linear", "cubic"))
    coordinate_transformation_mode = Attr(
        "half_pixel",
        choices=(
            *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
            *("tf_half_pixel_for_nn", "tf_crop_and_resize"),
        ),
    )
    nearest_mode = Attr(
        "round_prefer_floor", choices=("round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple")
    )
    keep_aspect_ratio_policy = Attr("stretch", choices=("stretch", "not_larger", "not_smaller"))
    axes = Attr[tuple[int, ...]](())
    antialias = Attr(False)
    exclude_outside = Attr(False)
    cubic_coeff_a = Attr(-0.75)
    extrapolation_value = Attr(0.0)

    @property
    def crops(self) -> bool:
        return self.coordinate_transformation_mode == "tf_crop_and_resize"

    @property
    def radius(self) -> int:
        """How far the interpolation reaches to each side, in pixels, without antialiasing."""
        return 1 if self.mode == "linear" else 2

    @property
    def rank(self) -> int:
        if self.x.type.dims is None and not self.axes and (given := self.sizes or self.scales) is not None:
            return dims.static(given.type.size)
        return self.x.rank

    def resized_axes(self, rank: int) -> list[int]:
        return self.axes_of(self.axes or range(rank), rank)

    def verify(self) -> None:
        self.require_integers(self.sizes)
        given = self.sizes or self.scales
        if given is None or (self.sizes and self.scales) or (self.crops and self.roi is None):
            raise self.invalid("requires either scales or sizes, and a region in the mode tf_crop_and_resize")
        count = len(self.resized_axes(self.rank))
        region = self.roi if self.crops else None
        if given.type.shape_conflicts((count,)) or (region and region.type.shape_conflicts((2 * count,))):
            raise self.invalid(f"requires a scale or a size, and two bounds of any region, for each of {count} axes")
        if not ((given.array > 0) & np.isfinite(given.array)).all():
            raise self.invalid(f"requires positive scales or sizes, but found {given.array.tolist()}")

    def infer_shape(self) -> Shape:
        axes = self.resized_axes(self.rank)
        shape = list(dims.unknown_shape(self.rank) if self.x.type.dims is None else self.x.shape)
        old, new = [shape[axis] for axis in axes], dims.unknown_shape(len(axes))
        if self.scales is not None and self.scales.is_known:
            new = tuple(map(_scaled, old, self.scales.array.astype(np.float32)))
        elif self.sizes is not None and self.keep_aspect_ratio_policy == "stretch":
            new = requested_shape_of_rank(self.sizes, len(axes))
        elif self.sizes is not None and self.sizes.is_known and all(isinstance(size, int) and size for size in old):
            new = tuple(self._plan(list(map(dims.static, old)), None, self.sizes.array)[1].tolist())
        for axis, size in zip(axes, new, strict=True):
            shape[axis] = size
        return tuple(shape)

    def evaluate(
        self, x: Array, roi: Array | None = None, scales: Array | None = None, sizes: Array | None = None
    ) -> Array:
        axes = self.resized_axes(x.ndim)
        factors, lengths = self._plan([x.shape[axis] for axis in axes], scales, sizes)
        bounds = roi if self.crops and roi is not None else np.repeat([0, 1], len(axes))
        regions = bounds.astype(np.float32).reshape(2, -1).T
        for axis, scale, new, (start, end) in zip(axes, factors, lengths.tolist(), regions, strict=True):
            old = x.shape[axis]
            if (scale, new, start, end) == (1, old, 0, 1):
                continue
            places = self.source_places(old, new, scale, start, end)
            if self.mode == "nearest":
                x = x.take(self.nearest_pixels(places, scale).clip(0, old - 1), axis)
            else:
                x = self._interpolated(widened(x), axis, places, scale)
            if self.crops:
                is_outside = ((places < 0) | (places > old - 1)).reshape(-1, *[1] * (x.ndim - 1 - axis))
                x = np.where(is_outside, self.extrapolation_value, x)
        return x

    def _plan(self, old: Sequence[int], scales: Array | None, sizes: Array | None) -> tuple[Array, Array]:
        """The scale and the new size of each axis."""
        before = np.array(old, np.float32)
        if sizes is None:
            assert scales is not None
            factors, lengths = scales.astype(np.float32), np.floor(scales.astype(np.float32) * before)
        else:
            factors, lengths = sizes.astype(np.float32) / before, sizes
        if sizes is not None and self.keep_aspect_ratio_policy != "stretch":
            factors[:] = factors.min() if self.keep_aspect_ratio_policy == "not_larger" else factors.max()
            lengths = np.floor(factors * before + _HALF)
        if not (factors > 0).all() or not np.isfinite(factors).all():
            raise ValueError(f"the scales {factors.tolist()} are not all positive")
        return factors, lengths.astype(np.int64)

    def source_places(self, old: int, new: int, scale: np.float32, start: Any = 0, end: Any = 1) -> Array:
        """The coordinate in the input of each pixel of the result, along one axis."""
        pixels: Array = np.arange(new, dtype=np.float32)
        match self.coordinate_transformation_mode:
            case "asymmetric":
                return pixels / scale
            case "align_corners":
                return np.asarray(pixels * (old - 1) / max(new - 1, 1))
            case "tf_crop_and_resize" if new == 1:
                return np.asarray(pixels + _HALF * (start + end) * (old - 1))
            case "tf_crop_and_resize":
                return np.asarray(start * (old - 1) + pixels * (end - start) * (old - 1) / (new - 1))
            case "tf_half_pixel_for_nn":
                return (pixels + _HALF) / scale
            case "pytorch_half_pixel" if new == 1:
                return pixels
            case "half_pixel_symmetric":
                return old * _HALF * (1 - new / (scale * old)) + (pixels + _HALF) / scale - _HALF
        return (pixels + _HALF) / scale - _HALF

    def nearest_pixels(self, places: Array, scale: np.float32) -> Array:
        mode = self.nearest_mode if self.nearest_mode != "simple" else "ceil" if scale < 1 else "floor"
        shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(mode, 0)
        rounding = np.ceil if mode in ("ceil", "round_prefer_floor") else np.floor
        return np.asarray(rounding(places.astype(np.float64) + shift), np.intp)

    def _interpolated(self, x: Array, axis: int, places: Array, scale: np.float32) -> Array:
        old, sharpness = x.shape[axis], min(float(scale), 1) if self.antialias else 1
        reach = self.radius / sharpness
        pixels = np.floor(places[:, None].astype(np.float64) - reach) + 1 + np.arange(math.ceil(2 * reach))
        distances = np.abs(pixels - places[:, None]) * sharpness
        weights = np.maximum(1 - distances, 0) if self.mode == "linear" else cubic(distances, self.cubic_coeff_a)
        if self.exclude_outside:
            weights *= (pixels >= 0) & (pixels < old)
        totals = weights.sum(1, keepdims=True)
        weights = (weights / np.where(totals == 0, 1, totals)).astype(x.dtype)
        taps = zip(pixels.T.clip(0, old - 1).astype(np.intp), weights.T, strict=True)
        return np.asarray(sum(x.take(at, axis) * w.reshape(-1, *[1] * (x.ndim - 1 - axis)) for at, w in taps))

    @property
    def work(self) -> Work:
        return Work("copy" if self.mode == "nearest" else "function", self.result)


def _scaled(size: Dim, scale: np.float32) -> Dim:
    if isinstance(size, int):
        return int(np.float32(size) * scale)
    steps = float(scale) * _FINEST_EXACT_SCALE
    return size * int(steps) // _FINEST_EXACT_SCALE if steps.is_integer() else dims.unknown()
