"""The gradients of convolutions' filters and of pools.

They are built of two steps that are each other's transposes. `_unfolded` lays the windows of one axis end to end, and
`_folded` adds them back where they came from. Both keep the rank, and work for dynamic sizes.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from litesmith.dialects import tf as everyday
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tf import window_gradients as tf
from litesmith.ir import Skip, dims, dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.scattering import segments
from litesmith.passes.lower.decompose.windows import patches


class _Slide(NamedTuple):
    """How a pool's window moves along one axis of a channels-last image."""

    axis: int
    size: int
    stride: int
    length: Expr  # Of the input.
    windows: Expr  # Their number.
    margin: Expr  # The padding before the input.


def _slides(window: Window, lengths: list[Expr], dy: Expr) -> list[_Slide]:
    """The axes on which the pool does something."""
    slides = []
    for index, (size, stride) in enumerate(zip(map(dims.static, window.size), window.strides, strict=True)):
        length, count = lengths[index], dy.dim(index + 1)
        if window.padding == "SAME":
            margin = ((count - 1) * stride + size - length).at_least(0) // 2
        else:
            margin = length.constant(0 if isinstance(window.padding, str) else window.padding[index][0])
        if count.value.uniform == 1:
            stride = size
        if (size, stride) != (1, 1):
            slides.append(_Slide(index + 1, size, stride, length, count, margin))
    return slides


def _as_windows(x: Expr, slide: _Slide, taps: int) -> Expr:
    """An unfolded image as [outer, windows, taps, inner]."""
    return x.reshape(x.size(0, slide.axis), slide.windows, taps, x.size(slide.axis + 1))


def _like(windows: Expr, image: Expr, axis: int, length: Expr) -> Expr:
    return windows.reshape(*image.dims(0, axis), length, *image.dims(axis + 1))


def _unfolded(x: Expr, slide: _Slide, padding: float | None = None) -> Expr:
    x = x.cut_out(slide.axis, -slide.margin, (slide.windows - 1) * slide.stride + slide.size, padding)
    if slide.size == slide.stride:
        return x
    places = (x.count(slide.windows) * slide.stride).expand(1) + x.count(slide.size)
    return x.gather(places.reshape(-1), slide.axis)


def _repeated(y: Expr, slide: _Slide) -> Expr:
    """A pool's result, with each element once for each tap of its window."""
    return y.gather(y.count(slide.windows * slide.size) // slide.size, slide.axis)


def _folded(x: Expr, slide: _Slide) -> Expr:
    """Overlap-add. Each stride's worth of taps tiles the axis, so it takes one addition for each of those."""
    if slide.size != slide.stride:
        parts = -(-slide.size // slide.stride)
        windows = _as_windows(x, slide, slide.size).pad({2: (0, parts * slide.stride - slide.size)})
        tiles = [
            windows.along(2, slice(part * slide.stride, (part + 1) * slide.stride)).pad({1: (part, parts - 1 - part)})
            for part in range(parts)
        ]
        x = _like(sum(tiles[1:], tiles[0]), x, slide.axis, (slide.windows + (parts - 1)) * slide.stride)
    return x.cut_out(slide.axis, slide.margin, slide.length)


@RULES.rule(tf.AvgPoolGradient)
def average_pool_gradient(op: tf.AvgPoolGradient, sizes: Expr, dy: Expr) -> Expr:
    dy = dy.move_axis(op.channel_axis, -1)
    slides = _slides(op.window, [sizes[axis] for axis in op.spatial(range(op.rank))], dy)
    counts = dy.constant(1, dtypes.I32)  # Padding does not count towards an average.
    for slide in slides:
        if op.padding == "VALID":
            counts = counts * slide.size
        else:
            starts = dy.places(slide.axis) * slide.stride - slide.margin
            counts = counts * ((starts + slide.size).at_most(slide.length) - starts.at_least(0))
    dy = dy / counts.cast(dy.dtype)
    for slide in slides:
        dy = _folded(_repeated(dy, slide), slide)
    return dy.move_axis(-1, op.channel_axis)


@RULES.rule(tf.MaxPoolGrad)
def max_pool_gradient(op: tf.MaxPoolGrad, x: Expr, y: Expr, dy: Expr) -> Expr:
    """Pools the width and then the height, which finds the same first maximum, and goes back the same way."""
    x, dy = (each.move_axis(op.channel_axis, -1) for each in (x, dy))
    slides, winners = _slides(op.window, x.dims(1, -1), dy), []
    for slide in reversed(slides):
        windows = _as_windows(_unfolded(x, slide, -math.inf), slide, slide.size)
        winners.append(windows.argmax(2).expand(2).equals(windows.places(2)))
        x = _like(windows.max(2), x, slide.axis, slide.windows)
    for slide in slides:
        shares = winners.pop().choose(_as_windows(dy, slide, 1), 0)
        dy = _folded(_like(shares, dy, slide.axis, slide.windows * slide.size), slide)
    return dy.move_axis(-1, op.channel_axis)


@RULES.rule(tf.MaxPool3DGrad)
def max_pool_3d_gradient(op: tf.MaxPool3DGrad, x: Expr, y: Expr, dy: Expr) -> Expr:
    x, y, dy = (each.move_axis(op.channel_axis, -1) for each in (x, y, dy))
    slides = _slides(op.window, x.dims(1, -1), dy)
    for slide in slides:
        x, y, dy = _unfolded(x, slide), _repeated(y, slide), _repeated(dy, slide)
    dy = (abs(x - y) < tf.NEAR_MAXIMUM).choose(dy, 0)
    for slide in slides:
        dy = _folded(dy, slide)
    return dy.move_axis(-1, op.channel_axis)


@RULES.rule(tf.MaxPoolGradV2)
def max_pool_gradient_v2(op: tf.MaxPoolGradV2, x: Expr, y: Expr, dy: Expr, ksize: Expr, strides: Expr) -> Expr:
    return x.op(tf.MaxPoolGrad, y, dy, **op.plain(ksize.value.array, strides.value.array).attrs)


@RULES.rule(tf.MaxPoolGradWithArgmax)
def max_pool_gradient_with_argmax(op: tf.MaxPoolGradWithArgmax, x: Expr, dy: Expr, places: Expr) -> Expr:
    places = places.cast(dtypes.I32)
    if not op.include_batch_in_index:
        places = places + x.places(0) * x.size(1)
    return segments("sum", dy.reshape(-1), places.reshape(-1), x.size()).reshape(*x.dims())


@RULES.rule(tf.FilterGradient)
def filter_gradient(op: tf.FilterGradient, x: Expr, sizes: Expr, dy: Expr) -> Expr | Skip:
    """The product of the input's patches and the gradient, over all the windows of the batch."""
    *size, depth, outputs = sizes.value.ints
    x, dy = (each.move_axis(op.channel_axis, -1) for each in (x, dy))
    channels = dims.static(dims.merge(depth, x.value.shape[-1]))  # One group, unless more are known.
    if op.is_depthwise:
        depth, outputs = 1, depth * outputs
    if not depth or channels % depth or outputs % (channels // depth):
        return Skip("the filter does not fit the input's channels")
    window, taps, groups = op.window_of(size, op.dilations), math.prod(size), channels // depth
    if not isinstance(window.padding, str):
        x, window = x.pad(dict(enumerate(window.padding, 1))), window._replace(padding="VALID")
    seen = patches(x, window, 0)
    if groups == 1:
        total = seen.reshape(-1, taps * depth).op(everyday.MatMul, dy.reshape(-1, outputs), transpose_a=True)
    elif depth == 1:
        total = (seen.reshape(-1, taps, groups, 1) * dy.reshape(-1, 1, groups, outputs // groups)).sum(0)
    else:
        rows = seen.reshape(-1, taps, groups, depth).transpose(2, 1, 3, 0).reshape(groups, taps * depth, -1)
        total = (rows @ dy.reshape(-1, groups, outputs // groups).transpose(1, 0, 2)).transpose(1, 0, 2)
    return total.reshape(*sizes.value.ints)
