"""Resize: a builtin for the two axes of an image where one means the same, and else gathers and weights."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.kernels.resize import resize_nearest
from litesmith.dialects.onnx import resize as onnx
from litesmith.ir import Dim, Skip, dims
from litesmith.ir.dtypes import F32, I32
from litesmith.passes.expression import Expr, Replacement, stack
from litesmith.passes.lower.decompose.resampling import cubic
from litesmith.passes.lower.onnx.images import from_planes, size_from, to_planes
from litesmith.passes.lower.onnx.rules import RULES

_HALF_PIXEL = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
_CONVENTIONS = [
    {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    for align_corners, half_pixel_centers in ((False, True), (False, False), (True, False))
]
_MOST_SEPARATE_TAPS = 4


class _Axis(NamedTuple):
    """How one axis is resized."""

    old: Dim
    new: Dim
    length: Expr
    scale: Expr
    region: tuple[Expr, Expr] | None
    is_exact: bool  # Whether the scale is provably the ratio of the two sizes.


@RULES.rule(onnx.Resize)
def lower_resize(
    op: onnx.Resize, x: Expr, roi: Expr | None = None, scales: Expr | None = None, sizes: Expr | None = None
) -> Replacement:
    if op.mode != "nearest" and not x.dtype.is_float:
        return Skip("runtimes disagree on how interpolated integers are rounded; cast them to float first")
    plan, rank = _plan(op, x, roi, scales, sizes), x.rank
    if rank == 4 and 3 not in plan and 1 in plan:  # The image is channels last already.
        return _resized(op, x, plan)
    if rank < 3 or not plan:
        return functools.reduce(lambda x, item: _resampled(op, x, *item), plan.items(), x)
    moved = {0: 0, 1: max(rank, 4) - 1} | {axis: axis - (rank > 3) for axis in range(2, rank)}
    return from_planes(_resized(op, to_planes(x, rank - 2), {moved[axis]: plan[axis] for axis in plan}), rank - 2)


def _plan(op: onnx.Resize, x: Expr, roi: Expr | None, scales: Expr | None, sizes: Expr | None) -> dict[int, _Axis]:
    """The axes that may change."""
    axes, plan = op.resized_axes(x.rank), {}
    before = [x.dim(axis).cast(F32) for axis in axes]
    is_stretched = sizes is not None and op.keep_aspect_ratio_policy == "stretch"
    if sizes is None:
        assert scales is not None
        factors = [scales.cast(F32)[index] for index in range(len(axes))]
        lengths = [(old * scale).cast(I32) for old, scale in zip(before, factors, strict=True)]
    else:
        lengths = [sizes.cast(I32)[index] for index in range(len(axes))]
        factors = [new.cast(F32) / old for old, new in zip(before, lengths, strict=True)]
    if sizes is not None and not is_stretched:
        scale = functools.reduce(
            Expr.at_most if op.keep_aspect_ratio_policy == "not_larger" else Expr.at_least, factors
        )
        factors, lengths = [scale] * len(axes), [(old * scale + 0.5).cast(I32) for old in before]
    for index, (axis, scale, length) in enumerate(zip(axes, factors, lengths, strict=True)):
        old, new, factor = x.value.shape[axis], op.result.shape[axis], scale.value.uniform
        if isinstance(new, int) or (scales is not None and factor is not None and factor.is_integer()):
            length = size_from(x, new)
        region = (roi.cast(F32)[index], roi.cast(F32)[index + len(axes)]) if op.crops and roi is not None else None
        is_exact = is_stretched or (factor is not None and _is_ratio(factor, old, new))
        is_whole = region is None or (region[0].value.uniform, region[1].value.uniform) == (0, 1)
        if not (old == new and is_exact and is_whole):
            plan[axis] = _Axis(old, new, length, scale, region, is_exact)
    return plan


def _is_ratio(scale: float, old: Dim, new: Dim) -> bool:
    if isinstance(old, int) and isinstance(new, int):
        return bool(np.float32(new) / np.float32(old) == scale)
    return scale.is_integer() and new == old * int(scale)


def _resized(op: onnx.Resize, image: Expr, plan: dict[int, _Axis]) -> Expr:
    plane = {axis: plan[axis] for axis in (1, 2) if axis in plan}
    if image.rank == 4 and plane and (convention := _builtin_convention(op, image, list(plane.values()))):
        if op.mode == "linear" and op.coordinate_transformation_mode == "pytorch_half_pixel":
            image = functools.reduce(_cut_for_single_pixel, plane.items(), image)
        size = stack([plane[axis].length if axis in plane else image.dim(axis) for axis in (1, 2)])
        kind = tf.ResizeNearestNeighbor if op.mode == "nearest" else tf.ResizeBilinear
        image = image.op(kind, size, **convention).cast(image.dtype)
        plan = {axis: each for axis, each in plan.items() if axis not in plane}
    return functools.reduce(lambda x, item: _resampled(op, x, *item), plan.items(), image)


def _builtin_convention(op: onnx.Resize, image: Expr, plane: list[_Axis]) -> dict[str, bool] | None:
    """The attributes with which a builtin resizes these axes as the op does, if there are any."""
    coordinates = op.coordinate_transformation_mode
    if op.crops or op.mode == "cubic" or not (image.dtype.is_float or image.dtype.bits == 8):
        return None
    if op.mode == "nearest":
        return next((each for each in _CONVENTIONS if all(_picks_alike(op, axis, each) for axis in plane)), None)
    if op.antialias and not all((axis.scale.value.uniform or 0) >= 1 for axis in plane):
        return None
    if coordinates != "align_corners" and not all(axis.is_exact for axis in plane):
        return None
    convention = {"align_corners": coordinates == "align_corners", "half_pixel_centers": coordinates in _HALF_PIXEL}
    return None if coordinates == "tf_half_pixel_for_nn" else convention


def _picks_alike(op: onnx.Resize, axis: _Axis, convention: dict[str, bool]) -> bool:
    """Whether the builtin picks the same pixels. A whole scale repeats a pattern, which one size shows for all."""
    old, new, scale = axis.old, axis.new, axis.scale.value.uniform
    if scale is None:
        return False
    if not (isinstance(old, int) and isinstance(new, int)):
        repeats = axis.is_exact and scale.is_integer() and op.coordinate_transformation_mode != "align_corners"
        if not (repeats and convention["half_pixel_centers"]):  # The other conventions round at ties.
            return False
        old, new = 3, 3 * int(scale)
    wanted = op.nearest_pixels(op.source_places(old, new, np.float32(scale)), np.float32(scale)).clip(0, old - 1)
    return np.array_equal(resize_nearest(np.arange(old)[None], np.array([new]), **convention)[0], wanted)


def _cut_for_single_pixel(image: Expr, item: tuple[int, _Axis]) -> Expr:
    """In the mode pytorch_half_pixel a result of one pixel is the first, where the builtin would take the middle."""
    index, axis = item
    if dims.differ(axis.new, 1) or (axis.scale.value.uniform or 0) >= 1:
        return image
    return image.along(index, slice(1 if axis.new == 1 else axis.length.equals(1).choose(1, image.dim(index))))


def _resampled(op: onnx.Resize, x: Expr, index: int, axis: _Axis) -> Expr:
    last, units = (x.dim(index) - 1).cast(F32), [1] * (x.rank - 1 - index)
    places = _source_places(op, axis, last)
    if op.mode == "nearest":
        y = x.gather(_nearest_pixels(op, places, axis.scale).clip(0, last), index)
    else:
        pixels, weights = _taps(op, places.expand(1), axis.scale, last)
        pixels, weights, count = pixels.clip(0, last), weights.cast(x.dtype), pixels.value.shape[1]
        if isinstance(count, int) and count <= _MOST_SEPARATE_TAPS:
            terms = (x.gather(pixels[:, tap], index) * weights[:, tap].reshape(-1, *units) for tap in range(count))
            y = functools.reduce(Expr.__add__, terms)
        else:
            y = (x.gather(pixels, index) * weights.reshape(*weights.dims(), *units)).sum(index + 1)
    if axis.region is None:
        return y
    return ((places < 0) | (places > last)).reshape(-1, *units).choose(op.extrapolation_value, y)


def _source_places(op: onnx.Resize, axis: _Axis, last: Expr) -> Expr:
    pixels, new, scale = last.count(axis.length).cast(F32), axis.length.cast(F32), axis.scale
    if axis.region is not None:
        start, end = axis.region
        spread = start * last + pixels * (end - start) * last / (new - 1).at_least(1)
        return (new > 1).choose(spread, (start + end) * 0.5 * last)
    centres = (pixels + 0.5) / scale
    match op.coordinate_transformation_mode:
        case "asymmetric":
            return pixels / scale
        case "align_corners":
            return pixels * last / (new - 1).at_least(1)
        case "tf_half_pixel_for_nn":
            return centres
        case "pytorch_half_pixel":
            return (new > 1).choose(centres - 0.5, 0)
        case "half_pixel_symmetric":
            return (last + 1) * 0.5 * (1 - new / (scale * (last + 1))) + centres - 0.5
    return centres - 0.5


def _nearest_pixels(op: onnx.Resize, places: Expr, scale: Expr) -> Expr:
    below = places.floor()
    match op.nearest_mode:
        case "floor":
            return below
        case "ceil":
            return places.ceil()
        case "simple":
            return (scale < 1).choose(places.ceil(), below)
    rest = places - below
    return below + (rest > 0.5 if op.nearest_mode == "round_prefer_floor" else rest >= 0.5).cast(F32)


def _taps(op: onnx.Resize, places: Expr, scale: Expr, last: Expr) -> tuple[Expr, Expr]:
    """The pixels that each place reads, and their weights, both of shape [places, taps]."""
    sharpness = scale.at_most(1) if op.antialias else scale.constant(1)
    reach = op.radius / sharpness
    pixels = (places - reach).floor() + (last.count((reach * 2).ceil()).cast(F32) + 1)
    distances = abs(pixels - places) * sharpness
    weights = (1 - distances).at_least(0) if op.mode == "linear" else cubic(distances, op.cubic_coeff_a)
    if op.exclude_outside:
        weights = ((pixels >= 0) & (pixels <= last)).choose(weights, 0)
    if op.exclude_outside or op.antialias:
        weights = weights.op(tf.DivNoNan, weights.sum(1, keep_dims=True))
    return pixels, weights
