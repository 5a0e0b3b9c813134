"""Pools."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

from litesmith.dialects import common, tf
from litesmith.dialects.common import shape_of_rank
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.onnx import pooling as onnx
from litesmith.dialects.onnx.convolution import reach
from litesmith.dialects.tf import windows
from litesmith.dialects.tf.scattering import TensorScatterUpdate
from litesmith.formats.limits import REPETITIONS
from litesmith.ir import Shape, dims, dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.onnx.images import (
    Amounts,
    amounts_of,
    from_planes,
    margins_of,
    named_padding,
    padded,
    planar,
    size_from,
    to_planes,
)
from litesmith.passes.lower.onnx.rules import RULES


class _Placement:
    """Where the windows of a pool lie on its image, which is as `to_planes` gives it."""

    def __init__(self, op: onnx.Pool, x: Expr) -> None:
        self.axes = len(op.kernel_shape)
        self.image, window = to_planes(x, self.axes), planar(op.window)
        spatial = shape_of_rank(self.image.value, len(window.size) + 2)[1:-1]
        self.overhangs = list(map(min, op.overhangs(window), _overhangs_in_use(op, window, spatial)))
        pads = zip(margins_of(op, window, spatial), self.overhangs, strict=True)
        margins = [(low, high + overhang) for (low, high), overhang in pads]
        named = window if op.auto_pad == "SAME_UPPER" else named_padding(window, margins, spatial)
        self.named = named if _has_kernel(window) else None  # For a kernel that ignores its own padding.
        self.valid = window._replace(padding="VALID")
        self.margins = amounts_of(op, window, margins, self.image)


def _overhangs_in_use(op: onnx.Pool, window: Window, spatial: Shape) -> Iterator[int]:
    """How far past its padding the last window reaches along each axis. It is a stride at most."""
    covered = reach(window, op.extended(window).output(spatial))
    for full, size, pads, stride in zip(covered, spatial, window.pads(spatial), window.strides, strict=True):
        yield max(beyond, 0) if isinstance(beyond := full - size - sum(pads), int) else stride


def _has_kernel(window: Window) -> bool:
    return len(window.size) <= 3 and set(window.dilations) == {1}


def _taps(image: Expr, window: Window, axis: int) -> list[Expr]:
    """For each tap along one spatial axis, what it reads of a padded image."""
    extent, stride = dims.static(window.extents[axis]), window.strides[axis]
    starts = range(0, extent, window.dilations[axis])
    REPETITIONS.check(len(starts))
    return [image.along(axis + 1, slice(start, start + 1 - extent or None, stride)) for start in starts]


def _pooled(image: Expr, window: Window, *, is_max: bool) -> Expr:
    if _has_kernel(window):
        kinds = (tf.AvgPool, tf.MaxPool) if len(window.size) == 2 else (windows.AvgPool3D, windows.MaxPool3D)
        size, strides = (1, *window.size, 1), (1, *window.strides, 1)
        return image.op(kinds[is_max], ksize=size, strides=strides, padding=window.padding)
    for axis in range(len(window.size)):
        image = functools.reduce(Expr.at_least if is_max else Expr.__add__, _taps(image, window, axis))
    return image if is_max else image * (1 / dims.static(dims.product(window.size)))


def _lowest(x: Expr) -> float:
    return x.dtype.limits[0] if x.dtype.is_integer else -math.inf


@RULES.rule(onnx.MaxPool)
def lower_max_pool(op: onnx.MaxPool, x: Expr) -> list[Expr]:
    at = _Placement(op, x)
    if at.named is not None:
        maxima = _pooled(at.image, at.named, is_max=True)
    else:
        # Zeros do as well after a ReLU, and delegates take a plain pad.
        filler = None if isinstance(x.value.producer, (common.Relu, common.Relu6)) else _lowest(x)
        maxima = _pooled(padded(at.image, at.margins, filler), at.valid, is_max=True)
    places = [_places_of_maxima(op, x, at)] if op.results[1:] and op.results[1].users else []
    return [from_planes(each, at.axes) for each in (maxima, *places)]


def _places_of_maxima(op: onnx.MaxPool, x: Expr, at: _Placement) -> Expr:
    """Finds the first maximum along the last axis first, and then among those along the axis before it."""
    places = x.count(x.size()).reshape(*x.dims())
    if op.storage_order:
        places = places.reshape(*x.dims(0, 2), *x.dims(2)[::-1]).transpose(0, 1, *range(x.rank - 1, 1, -1))
    best, places = padded(at.image, at.margins, _lowest(x)), padded(to_planes(places, at.axes), at.margins, -1)
    for axis in reversed(range(len(at.valid.size))):
        (best, places), *others = zip(_taps(best, at.valid, axis), _taps(places, at.valid, axis), strict=True)
        for values, indices in others:
            best, places = best.at_least(values), ((values > best) | (places < 0)).choose(indices, places)
    return places.cast(dtypes.I64)


@RULES.rule(onnx.AveragePool)
def lower_average_pool(op: onnx.AveragePool, x: Expr) -> Expr:
    """The kernel leaves its own padding out of the average. Other uncounted zeros are made up for by a factor."""
    at = _Placement(op, x)
    uncounted: Amounts = [(0, overhang) for overhang in at.overhangs] if op.count_include_pad else at.margins
    if at.named is not None and uncounted == at.margins:
        return from_planes(_pooled(at.image, at.named, is_max=False), at.axes)
    image = padded(at.image, at.margins)
    y = _pooled(image, at.valid, is_max=False)
    if any(pair != (0, 0) for pair in uncounted):
        sizes = [size - low - high for size, (low, high) in zip(image.dims(1, -1), uncounted, strict=True)]
        y = y * (1 / _pooled(padded(x.full(1, [1, *sizes, 1]), uncounted), at.valid, is_max=False))
    return from_planes(y, at.axes)


def _power(x: Expr, p: float) -> Expr:
    return x * x if p == 2 else abs(x) if p == 1 else abs(x) ** p


def _root(x: Expr, p: float) -> Expr:
    return x.sqrt() if p == 2 else x if p == 1 else x ** (1 / p)


@RULES.rule(onnx.LpPool)
def lower_lp_pool(op: onnx.LpPool, x: Expr) -> Expr:
    at = _Placement(op, x)
    means = _pooled(padded(_power(at.image, op.p), at.margins), at.valid, is_max=False)
    return from_planes(_root(means * math.prod(op.kernel_shape), op.p), at.axes)


@RULES.rule(onnx.GlobalPool)
def lower_global_pool(op: onnx.GlobalPool, x: Expr) -> Expr:
    axes = range(2, x.rank)
    if isinstance(op, onnx.GlobalLpPool):
        return _root(_power(x, op.p).sum(axes, keep_dims=True), op.p)
    return (x.max if isinstance(op, onnx.GlobalMaxPool) else x.mean)(axes, keep_dims=True)


@RULES.rule(onnx.MaxUnpool)
def lower_max_unpool(op: onnx.MaxUnpool, x: Expr, indices: Expr, output_shape: Expr | None = None) -> Expr:
    if output_shape is None:
        sizes = [size_from(x, size) for size in op.unpooled(x.value.shape)]
    else:
        sizes = [output_shape.cast(dtypes.I32)[axis] for axis in range(x.rank)]
    zeros = x.full(0, [functools.reduce(Expr.__mul__, sizes)])
    return zeros.op(TensorScatterUpdate, indices.cast(dtypes.I32).reshape(-1, 1), x.reshape(-1)).reshape(*sizes)
