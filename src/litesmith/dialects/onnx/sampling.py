"""The ONNX ops that read an image at computed coordinates."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from litesmith.dialects.common import requested_shape, shape_of_rank
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.resampling import cubic
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.dialects.onnx.convolution import Convolution
from litesmith.dialects.onnx.windows import channels_first, channels_last
from litesmith.ir import Array, Attr, Operand, OptionalOperand, Shape, Work, dims

_Taps: TypeAlias = list[tuple[Array, Array]]
"""The pixels that each sample reads along one axis, each with its weight."""

GRID_CUBIC_COEFFICIENT = -0.75


def _terms(images: Array, which: Array, axes: Sequence[_Taps]) -> Iterator[Array]:
    """Yields the weighted pixels of channels-last images, for each choice of one tap along each axis."""
    for taps in itertools.product(*axes):
        pixels, weights = zip(*taps, strict=True)
        weight = functools.reduce(np.multiply, weights)[..., None].astype(images.dtype)
        yield images[(which, *(pixel.astype(np.intp) for pixel in pixels))] * weight


def _linear_taps(places: Array) -> _Taps:
    below = np.floor(places)
    return [(below, 1 - (places - below)), (below + 1, places - below)]


def _zero_outside(taps: _Taps, size: int) -> _Taps:
    return [(pixel.clip(0, size - 1), np.where((pixel >= 0) & (pixel < size), weight, 0)) for pixel, weight in taps]


class GridSample(OnnxOp, name="onnx.GridSample"):
    """`grid` holds coordinates from -1 to 1 in its last axis, with that of the image's last axis first."""

    x = Operand(0)
    grid = Operand(1)
    mode = Attr("linear", choices=("linear", "nearest", "cubic"))
    padding_mode = Attr("zeros", choices=("zeros", "border", "reflection"))
    align_corners = Attr(False)

    def verify(self) -> None:
        if self.x.rank < 3 or self.grid.rank != self.x.rank or dims.differ(self.grid.shape[-1], self.x.rank - 2):
            raise self.invalid(f"cannot sample {self.x.type} on the grid {self.grid.type}")

    def infer_shape(self) -> Shape:
        return (*shape_of_rank(self.x, self.grid.rank)[:2], *self.grid.shape[1:-1])

    def evaluate(self, x: Array, grid: Array) -> Array:
        if len(x) != len(grid):
            raise ValueError(f"there are {len(grid)} grids for {len(x)} images")
        axes = [self._taps(widened(grid[..., -1 - axis]), size) for axis, size in enumerate(x.shape[2:])]
        which = np.arange(len(x)).reshape(-1, *[1] * len(axes))
        return channels_first(functools.reduce(np.add, _terms(channels_last(widened(x)), which, axes)))

    def _taps(self, unit: Array, size: int) -> _Taps:
        places = (unit + 1) / 2 * (size - 1) if self.align_corners else ((unit + 1) * size - 1) / 2
        if self.mode == "cubic":
            pixels = [np.floor(places) + offset for offset in (-1, 0, 1, 2)]
            taps = [(pixel, cubic(np.abs(places - pixel), GRID_CUBIC_COEFFICIENT)) for pixel in pixels]
        else:
            taps = _linear_taps(places) if self.mode == "linear" else [(np.rint(places), np.ones_like(places))]
        if self.padding_mode == "reflection":
            period, shift = (max(2 * size - 2, 1), 0) if self.align_corners else (2 * size, 1)
            taps = [(np.minimum(pixel % period, period - shift - pixel % period), weight) for pixel, weight in taps]
        return (
            _zero_outside(taps, size) if self.padding_mode == "zeros" else [(p.clip(0, size - 1), w) for p, w in taps]
        )

    @property
    def work(self) -> Work:
        return Work("function", self.result)


class AffineGrid(OnnxOp, name="onnx.AffineGrid"):
    """The grid on which GridSample applies the transforms `theta`, for a result of the shape `size`."""

    theta = Operand(0, rank=3)
    size = Operand(1, rank=1)
    align_corners = Attr(False)

    def verify(self) -> None:
        self.require_integers(self.size)
        axes = dims.static(self.size.shape[0]) - 2
        if axes not in (2, 3) or self.theta.type.shape_conflicts((dims.unknown(), axes, axes + 1)):
            raise self.invalid(f"cannot apply the transforms {self.theta.type} to {axes} axes")

    def infer_shape(self) -> Shape:
        _, _, *spatial = requested_shape(self.size)
        return (shape_of_rank(self.theta, 3)[0], *spatial, len(spatial))

    def evaluate(self, theta: Array, size: Array) -> Array:
        spatial = size.tolist()[2:]
        ticks = [np.linspace(-1, 1, n) if self.align_corners else (2 * np.arange(n) + 1) / n - 1 for n in spatial]
        points = np.stack([*np.meshgrid(*ticks, indexing="ij")[::-1], np.ones(spatial)], -1)
        return np.asarray(points.reshape(-1, points.shape[-1]) @ theta.swapaxes(1, 2)).reshape(len(theta), *spatial, -1)


class RoiAlign(OnnxOp, name="onnx.RoiAlign"):
    """Pools a grid of samples in each bin of each region (x1, y1, x2, y2).

    A `sampling_ratio` of 0 takes about one sample for each pixel. The mode "max" takes the largest of the samples'
    four weighted pixels, and not the largest sample, as ONNX Runtime and ONNX's own reference do.
    """

    x = Operand(0, rank=4)
    rois = Operand(1, rank=2)
    batch_indices = Operand(2, rank=1)
    coordinate_transformation_mode = Attr("half_pixel", choices=("half_pixel", "output_half_pixel"))
    mode = Attr("avg", choices=("avg", "max"))
    output_height = Attr(1)
    output_width = Attr(1)
    sampling_ratio = Attr(0)
    spatial_scale = Attr(1.0)

    @property
    def is_aligned(self) -> bool:
        return self.coordinate_transformation_mode == "half_pixel"

    @property
    def bins(self) -> tuple[int, int]:
        return self.output_height, self.output_width

    def verify(self) -> None:
        if min(self.bins) < 1 or self.sampling_ratio < 0 or dims.differ(self.rois.shape[1], 4):
            raise self.invalid("requires regions of four numbers, positive output sizes and no negative sampling_ratio")

    def infer_shape(self) -> Shape:
        return (shape_of_rank(self.rois, 2)[0], shape_of_rank(self.x, 4)[1], *self.bins)

    def evaluate(self, x: Array, regions: Array, batch_indices: Array) -> Array:
        if ((batch_indices < 0) | (batch_indices >= len(x))).any():
            raise IndexError(f"a batch index is not in [0, {len(x)})")
        images, corners = channels_last(widened(x)), widened(regions) * self.spatial_scale - 0.5 * self.is_aligned
        pooled = np.zeros((len(regions), *self.bins, x.shape[1]), images.dtype)
        for row, (left, top, right, bottom), which in zip(pooled, corners, batch_indices, strict=True):
            rows = self._taps(top, bottom, self.output_height, x.shape[2], (-1, 1, 1))
            columns = self._taps(left, right, self.output_width, x.shape[3], (-1,))
            terms = np.stack(list(_terms(images, which, [rows, columns])))
            if terms.size:
                row[:] = terms.max((0, 2, 4)) if self.mode == "max" else terms.sum(0).mean((1, 3))
        return channels_first(pooled)

    def _taps(self, start: Array, end: Array, bins: int, size: int, shape: tuple[int, ...]) -> _Taps:
        step = (end - start if self.is_aligned else np.maximum(end - start, 1)) / bins
        count = self.sampling_ratio or max(math.ceil(step), 0)
        samples = (np.arange(count, dtype=step.dtype) + 0.5) * step / max(count, 1)
        places = (start + np.arange(bins, dtype=step.dtype) * step).reshape(bins, *[1] * len(shape))
        places = places + samples.reshape(count, *shape[1:])
        is_near = (places >= -1) & (places <= size)
        return [(np.minimum(pixel, size - 1), w * is_near) for pixel, w in _linear_taps(places.clip(0, size - 1))]

    @property
    def work(self) -> Work:
        return Work("function", self.result, (self.sampling_ratio or 2) ** 2)


class DeformConv(Convolution, name="onnx.DeformConv"):
    """A convolution each of whose taps reads at its own offset. The channels of `offset` are [group, tap, axis]."""

    offset = Operand(2)
    bias = OptionalOperand(3)
    mask = OptionalOperand(4)
    offset_group = Attr(1)

    def verify_operands(self) -> None:
        if self.offset_group < 1 or dims.differ(self.channels[0] % self.offset_group, 0):
            raise self.invalid(f"cannot divide its channels into {self.offset_group} groups of offsets")
        super().verify_operands()
        (batch, _, *spatial), taps = self.infer_shape(), self.offset_group * dims.product(self.window_size)
        for value, depth in ((self.offset, taps * len(spatial)), (self.mask, taps)):
            if value is not None and value.type.shape_conflicts((batch, depth, *spatial)):
                raise self.invalid(f"has offsets or a mask {value.type} that do not fit its taps and its result")

    def evaluate(
        self, x: Array, filter: Array, offset: Array, bias: Array | None = None, mask: Array | None = None
    ) -> Array:
        (batch, _, *spatial), (outputs, depth, *size), sizes = x.shape, filter.shape, offset.shape[2:]
        window, count, taps = self.placed(size, spatial), batch * self.offset_group, math.prod(size)
        if window.output(spatial) != sizes:
            raise ValueError(f"the offsets of shape {offset.shape} do not fit the result")
        images = channels_last(widened(x).reshape(count, -1, *spatial))
        offsets, (pads, _) = offset.reshape(count, taps, len(size), -1), zip(*window.static_pads(spatial), strict=True)
        tap_of, place_of = (np.indices(shape).reshape(len(size), -1) for shape in (size, sizes))
        axes = []
        for axis, length in enumerate(spatial):
            regular = (
                tap_of[axis, :, None] * window.dilations[axis] + place_of[axis] * window.strides[axis] - pads[axis]
            )
            axes.append(_zero_outside(_linear_taps(offsets[:, :, axis] + regular.astype(images.dtype)), length))
        samples = functools.reduce(np.add, _terms(images, np.arange(count).reshape(-1, 1, 1), axes))
        samples = samples if mask is None else samples * mask.reshape(count, taps, -1, 1)
        columns = samples.transpose(0, 3, 1, 2).reshape(batch, self.group, depth * taps, -1)
        y = (widened(filter).reshape(self.group, -1, depth * taps) @ columns).reshape(batch, outputs, *sizes)
        return np.asarray(y if bias is None else y + bias.reshape(-1, *[1] * len(sizes)))
