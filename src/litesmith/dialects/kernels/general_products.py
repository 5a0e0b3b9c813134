"""Convolutions and matrix products as XLA has them, with the role of each axis spelled out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from litesmith.dialects.kernels.convolution import convolve
from litesmith.dialects.kernels.products import matmul
from litesmith.dialects.kernels.window import Pads, Window, spread_and_pad
from litesmith.ir import Array, Dim, Shape, dims


class DotAxes(NamedTuple):
    """The axes of a dot_general. The result has the batch axes, then the free axes of the left and right side."""

    lhs_contracting: tuple[int, ...]
    rhs_contracting: tuple[int, ...]
    lhs_batch: tuple[int, ...] = ()
    rhs_batch: tuple[int, ...] = ()

    def lhs_free(self, rank: int) -> tuple[int, ...]:
        return tuple(axis for axis in range(rank) if axis not in self.lhs_contracting + self.lhs_batch)

    def rhs_free(self, rank: int) -> tuple[int, ...]:
        return tuple(axis for axis in range(rank) if axis not in self.rhs_contracting + self.rhs_batch)

    def shape(self, lhs: Shape, rhs: Shape) -> Shape:
        batch = map(dims.merge, dims.permute(lhs, self.lhs_batch), dims.permute(rhs, self.rhs_batch))
        return (*batch, *dims.permute(lhs, self.lhs_free(len(lhs))), *dims.permute(rhs, self.rhs_free(len(rhs))))

    def multiply(self, lhs: Array, rhs: Array) -> Array:
        rows = _grouped(lhs, self.lhs_batch, self.lhs_free(lhs.ndim), self.lhs_contracting)
        columns = _grouped(rhs, self.rhs_batch, self.rhs_contracting, self.rhs_free(rhs.ndim))
        return matmul(rows, columns).reshape([dims.static(size) for size in self.shape(lhs.shape, rhs.shape)])


class ConvolutionAxes(NamedTuple):
    input_batch: int
    input_feature: int
    input_spatial: tuple[int, ...]
    kernel_input: int
    kernel_output: int
    kernel_spatial: tuple[int, ...]
    output_batch: int
    output_feature: int
    output_spatial: tuple[int, ...]

    @staticmethod
    def from_orders(x: Sequence[int], kernel: Sequence[int], y: Sequence[int]) -> ConvolutionAxes:
        """Makes the axes from orders: batch, space, feature for the images, and space, input, output for the kernel."""
        return ConvolutionAxes(
            x[0], x[-1], tuple(x[1:-1]), kernel[-2], kernel[-1], tuple(kernel[:-2]), y[0], y[-1], tuple(y[1:-1])
        )

    @staticmethod
    def channels_last(rank: int) -> ConvolutionAxes:
        """NHWC by HWIO, and likewise for other ranks."""
        return ConvolutionAxes.from_orders(range(rank), range(rank), range(rank))

    @property
    def input_order(self) -> tuple[int, ...]:
        """The transpose that makes the input channels-last."""
        return self.input_batch, *self.input_spatial, self.input_feature

    @property
    def kernel_order(self) -> tuple[int, ...]:
        return *self.kernel_spatial, self.kernel_input, self.kernel_output

    @property
    def output_order(self) -> tuple[int, ...]:
        """The transpose that takes a channels-last result to the wanted layout."""
        places = (self.output_batch, *self.output_spatial, self.output_feature)
        return tuple(map(places.index, range(len(places))))


class GeneralConvolution(NamedTuple):
    """An XLA convolution's parameters. The number of feature groups follows from the operands' channels."""

    axes: ConvolutionAxes
    strides: tuple[int, ...]
    padding: str | Pads
    input_dilations: tuple[int, ...]
    kernel_dilations: tuple[int, ...]

    def window(self, kernel: Shape) -> Window:
        return Window(dims.permute(kernel, self.axes.kernel_spatial), self.strides, self.kernel_dilations, self.padding)

    def shape(self, x: Shape, kernel: Shape) -> Shape:
        spatial = self.window(kernel).output(self._dilated(dims.permute(x, self.axes.input_spatial)))
        return dims.permute(
            (x[self.axes.input_batch], *spatial, kernel[self.axes.kernel_output]), self.axes.output_order
        )

    def pads(self, x: Shape, kernel: Shape) -> Pads:
        return self.window(kernel).static_pads(self._dilated(dims.permute(x, self.axes.input_spatial)))

    def multiply(self, x: Array, kernel: Array) -> Array:
        edges, gaps = self.pads(x.shape, kernel.shape), [step - 1 for step in self.input_dilations]
        x = spread_and_pad(x.transpose(self.axes.input_order), 0, [(0, 0), *edges, (0, 0)], [0, *gaps, 0])
        window = self.window(kernel.shape)._replace(padding="VALID")
        return convolve(x, kernel.transpose(self.axes.kernel_order), window).transpose(self.axes.output_order)

    def _dilated(self, spatial: Sequence[Dim]) -> Shape:
        return tuple((size - 1) * step + 1 for size, step in zip(spatial, self.input_dilations, strict=True))


def _grouped(array: Array, *groups: tuple[int, ...]) -> Array:
    sizes = [math.prod(array.shape[axis] for axis in group) for group in groups]
    return array.transpose([axis for group in groups for axis in group]).reshape(sizes)
