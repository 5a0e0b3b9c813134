"""GridSample, AffineGrid, RoiAlign and DeformConv: gathers of whole pixels, which are weighted and added."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from litesmith.dialects.onnx import sampling as onnx
from litesmith.dialects.onnx.convolution import Conv
from litesmith.formats.limits import REPETITIONS, TABLE_ELEMENTS
from litesmith.ir import Array, dims
from litesmith.ir.dtypes import F32, I32
from litesmith.passes.expression import Expr
from litesmith.passes.lower.decompose.loops import Inside, repeat
from litesmith.passes.lower.decompose.resampling import cubic
from litesmith.passes.lower.onnx.images import channels_first, channels_last
from litesmith.passes.lower.onnx.rules import RULES

_Taps: TypeAlias = list[tuple[Expr, Expr | None]]
"""The pixels, as floats, that each sample reads along one axis, each with its weight. None stands for 1."""


def _terms(image: Expr, which: Expr, axes: Sequence[_Taps], groups: Expr | None = None) -> Iterator[Expr]:
    """Yields the weighted pixels of a channels-last image, for each choice of one tap along each axis.

    With `groups`, which counts from 0 along one axis, each sample reads only that part of the channels.
    """
    parts = 1 if groups is None else dims.static(groups.value.type.size)
    rows = image.reshape(image.size(0, -1) * parts, image.dim(-1) // parts)
    strides = [image.size(axis, -1) * parts for axis in range(1, image.rank)]
    first = which * strides[0] if groups is None else which * strides[0] + groups
    steps = [
        # The second clip is for a NaN, whose cast may give any number.
        [(pixel.clip(0, last.cast(pixel.dtype)).cast(I32).at_least(0) * stride, weight) for pixel, weight in taps]
        for taps, last, stride in zip(axes, (size - 1 for size in image.dims(1, -1)), strides[1:], strict=True)
    ]
    REPETITIONS.check(math.prod(map(len, steps)))
    for taps in itertools.product(*steps):
        pixels = rows.gather(sum((step for step, _ in taps), first))
        weights = [weight for _, weight in taps if weight is not None]
        yield pixels * functools.reduce(Expr.__mul__, weights).cast(image.dtype).expand(-1) if weights else pixels


def _linear_taps(places: Expr) -> list[tuple[Expr, Expr]]:
    below = places.floor()
    rest = places - below
    return [(below, 1 - rest), (below + 1, rest)]


def _zero_outside(taps: Sequence[tuple[Expr, Expr | None]], size: Expr) -> _Taps:
    inside = ((pixel >= 0) & (pixel < size) for pixel, _ in taps)
    return [
        (pixel, test.choose(size.constant(1) if w is None else w, 0))
        for test, (pixel, w) in zip(inside, taps, strict=True)
    ]


@RULES.rule(onnx.GridSample)
def lower_grid_sample(op: onnx.GridSample, x: Expr, grid: Expr) -> Expr:
    count = x.rank - 2
    image = channels_last(x if x.dtype.is_float else x.cast(F32), count)
    units = grid.cast(F32).unpack(-1)[::-1]
    axes = [_grid_taps(op, unit, size.cast(F32)) for unit, size in zip(units, x.dims(2), strict=True)]
    which = x.count(x.dim(0)).reshape(-1, *[1] * count)
    return channels_first(functools.reduce(Expr.__add__, _terms(image, which, axes)), count).cast(x.dtype)


def _grid_taps(op: onnx.GridSample, unit: Expr, size: Expr) -> _Taps:
    places = (unit + 1) * 0.5 * (size - 1) if op.align_corners else ((unit + 1) * size - 1) * 0.5
    if op.mode == "cubic":
        pixels = [places.floor() + offset for offset in (-1, 0, 1, 2)]
        taps: _Taps = [(pixel, cubic(abs(places - pixel), onnx.GRID_CUBIC_COEFFICIENT)) for pixel in pixels]
    else:
        taps = [*_linear_taps(places)] if op.mode == "linear" else [(places.round(), None)]
    if op.padding_mode == "reflection":
        period, shift = ((size * 2 - 2).at_least(1), 0) if op.align_corners else (size * 2, 1)
        return [((pixel % period).at_most(period - shift - pixel % period), weight) for pixel, weight in taps]
    return _zero_outside(taps, size) if op.padding_mode == "zeros" else taps


@RULES.rule(onnx.AffineGrid)
def lower_affine_grid(op: onnx.AffineGrid, theta: Expr, size: Expr) -> Expr:
    """Adds a term for each axis, so that no constant is as large as the grid."""
    *columns, grid = (column.reshape(-1, *[1] * (op.result.rank - 2), op.result.rank - 2) for column in theta.unpack(2))
    for index, column in enumerate(columns):
        length = size.cast(I32)[-1 - index]
        ticks, length = theta.count(length).cast(theta.dtype) * 2, length.cast(theta.dtype)
        ticks = ticks / (length - 1).at_least(1) if op.align_corners else (ticks + 1) / length
        grid = grid + (ticks - 1).reshape(-1, *[1] * (index + 1)) * column
    return grid


@RULES.rule(onnx.RoiAlign)
def lower_roi_align(op: onnx.RoiAlign, x: Expr, regions: Expr, batch_indices: Expr) -> Expr:
    image, which = channels_last(x, 2), batch_indices.cast(I32).reshape(-1, 1, 1)
    left, top, right, bottom = (
        (regions.cast(F32) * op.spatial_scale - 0.5 * op.is_aligned).reshape(-1, 1, 1, 4).unpack(3)
    )
    spans = [span if op.is_aligned else span.at_least(1) for span in (bottom - top, right - left)]
    steps = [span / bins for span, bins in zip(spans, op.bins, strict=True)]
    counts = [step.constant(op.sampling_ratio) if op.sampling_ratio else step.ceil() for step in steps]
    combine = Expr.at_least if op.mode == "max" else Expr.__add__

    def samples(image: Expr, bins: Sequence[Array], indices: Sequence[Expr]) -> Expr:
        """The sample with these indices in each of these bins, as [regions, rows, columns, channels]."""
        axes: list[_Taps] = []
        for axis, (start, step, count, index) in enumerate(zip((top, left), steps, counts, indices, strict=True)):
            places = index.constant(bins[axis].reshape(-1, *[1] * (1 - axis))) * step + start
            places, size = places + (index + 0.5) * step / count.at_least(1), image.dim(axis + 1).cast(F32)
            is_near = (places >= -1) & (places <= size)
            axes.append([(pixel, is_near.choose(w, 0)) for pixel, w in _linear_taps(places.clip(0, size - 1))])
        return functools.reduce(combine, _terms(image, image.wrap(which.value), axes))

    (height, width), ratio = op.bins, op.sampling_ratio
    TABLE_ELEMENTS.check(height * width * max(ratio, 1) ** 2)
    if ratio:
        rows, columns = np.arange(height * ratio), np.arange(width * ratio)
        indices = [top.constant(rows[:, None] % ratio), top.constant(columns % ratio)]
        taken = samples(image, [rows // ratio, columns // ratio], indices)
        blocks = taken.reshape(taken.dim(0) * height, ratio, width, ratio, image.dim(3))
        pooled = (blocks.max if op.mode == "max" else blocks.mean)((1, 3))
        return channels_first(pooled.reshape(taken.dim(0), height, width, image.dim(3)), 2)

    # Each region has its own number of samples, so a loop takes one sample in every bin at a time.
    most = [count.reshape(-1).pad({0: (0, 1)}).max(0) for count in counts]

    def step(inside: Inside, turn: Expr, total: Expr) -> list[Expr]:
        row = ((turn + 0.5) / most[1]).floor()
        column = turn - row * most[1]
        merged = combine(total, samples(inside(image), [np.arange(height), np.arange(width)], [row, column]))
        return [turn + 1, ((row < counts[0]) & (column < counts[1])).expand(3).choose(merged, total)]

    start = x.full(-math.inf if op.mode == "max" else 0, [regions.dim(0), height, width, image.dim(3)])
    _, total = repeat([top.constant(0), start], lambda turn, _: turn < most[0] * most[1], step)
    taken = (counts[0].at_least(0) * counts[1].at_least(0)).expand(3).cast(x.dtype)
    return channels_first((taken > 0).choose(total, 0) if op.mode == "max" else total / taken.at_least(1), 2)


@RULES.rule(onnx.DeformConv)
def lower_deformable_convolution(
    op: onnx.DeformConv, x: Expr, filter: Expr, offset: Expr, bias: Expr | None = None, mask: Expr | None = None
) -> Expr:
    """Lays the samples of each window out along the channels, and applies the filter as a pointwise one."""
    outputs, depth, *size = filter.value.type.static_shape
    window, count, taps, groups = op.window_of(size), len(size), math.prod(size), op.offset_group
    batch, sizes = x.dim(0), offset.dims(2)
    offsets = channels_last(offset, count).cast(F32).reshape(batch, offset.size(2), groups, taps, count).unpack(4)
    axes = []
    for axis, (tap, (low, _)) in enumerate(zip(np.indices(size), window.static_pads(x.value.shape[2:]), strict=True)):
        starts = x.count(offset.size(2)) // offset.size(3 + axis) % sizes[axis] * window.strides[axis]
        regular = (starts.reshape(-1, 1, 1) + (tap.ravel() * window.dilations[axis] - low)).cast(F32)
        axes.append(_zero_outside(_linear_taps(offsets[axis] + regular), x.dim(2 + axis).cast(F32)))
    if mask is not None:
        factors = channels_last(mask, count).cast(F32).reshape(batch, offset.size(2), groups, taps)
        axes[0] = [(pixel, factors * weight) for pixel, weight in axes[0] if weight is not None]
    which, part = x.count(batch).reshape(-1, 1, 1, 1), x.count(groups).expand(1)
    samples = functools.reduce(Expr.__add__, _terms(channels_last(x, count), which, axes, part))
    if op.group == 1:
        filter = filter.reshape(outputs, groups, depth // groups, taps).transpose(0, 1, 3, 2)
    else:
        samples = samples.transpose(0, 1, 2, 4, 3)
    columns = channels_first(samples.reshape(batch, *sizes, op.group * depth * taps), count)
    filter = filter.reshape(outputs, depth * taps, *[1] * count)
    return columns.op(Conv, filter, *([] if bias is None else [bias]), group=op.group)
