"""The ONNX convolutions, and Col2Im, which sums overlapping patches as a transposed convolution does."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from litesmith.dialects.common import requested_shape, shape_of_rank
from litesmith.dialects.kernels.convolution import convolve, convolve_transposed
from litesmith.dialects.kernels.window import Window, spread_and_pad
from litesmith.dialects.onnx.windows import Sliding, channels_first, channels_last
from litesmith.ir import Array, Attr, Dim, Operand, OptionalOperand, Shape, Work, dims


class Filtering(Sliding):
    """A convolution or its transpose. The spatial axes of the filter come after its two channel axes."""

    filter = Operand(1)
    group = Attr(1)

    @property
    def window_size(self) -> Shape:
        return self.kernel_shape or self.filter.shape[2:]

    @property
    def channels(self) -> tuple[Dim, Dim]:
        """The numbers of input and of output channels."""
        outputs, depth, *_ = shape_of_rank(self.filter, len(self.window_size) + 2)
        return depth * self.group, outputs

    def verify_operands(self) -> None:
        if self.group < 1:
            raise self.invalid("requires a positive number of groups")
        super().verify_operands()
        shape, (inputs, outputs) = self.filter.shape, self.channels
        fits = len(shape) == self.x.rank and not any(map(dims.differ, shape[2:], self.window_size))
        if not fits or dims.differ(inputs, self.x.shape[1]) or dims.differ(shape[0] % self.group, 0):
            raise self.invalid(f"cannot apply a filter {self.filter.type} in {self.group} groups to {self.x.type}")
        bias = getattr(self, "bias", None)
        if bias is not None and bias.type.shape_conflicts((outputs,)):
            raise self.invalid(f"requires a bias for each of its {outputs} outputs, but found {bias.type}")


class Convolution(Filtering):
    """The filter is [outputs, inputs / group, *window]."""

    def infer_shape(self) -> Shape:
        window = self.window
        batch, _, *spatial = shape_of_rank(self.x, len(window.size) + 2)
        return (batch, self.channels[1], *self.slid_sizes(window, spatial))

    def convolved(self, x: Array, filter: Array) -> Array:
        """The result without a bias, channels last."""
        if x.shape[1] != filter.shape[1] * self.group:
            raise ValueError(f"a filter of shape {filter.shape} does not fit {x.shape[1]} channels")
        return convolve(channels_last(x), _window_first(filter), self.placed(filter.shape[2:], x.shape[2:]))

    @property
    def work(self) -> Work:
        return Work("convolution", self.result, dims.product(self.filter.shape[1:]))


class Conv(Convolution, name="onnx.Conv"):
    bias = OptionalOperand(2)

    def evaluate(self, x: Array, filter: Array, bias: Array | None = None) -> Array:
        y = self.convolved(x, filter)
        return channels_first(y if bias is None else y + bias)


class ConvTranspose(Filtering, name="onnx.ConvTranspose"):
    """The filter is [inputs, outputs / group, *window]. The result is a crop of all that the windows reach."""

    bias = OptionalOperand(2)
    output_padding = Attr[tuple[int, ...]](())
    output_shape = Attr[tuple[int, ...]](())

    @property
    def channels(self) -> tuple[Dim, Dim]:
        outputs, inputs = super().channels
        return inputs, outputs

    def verify_operands(self) -> None:
        count = len(self.window_size)
        if len(self.output_padding) not in (0, count) or len(self.output_shape) not in (0, count, count + 2):
            raise self.invalid(f"requires an output_padding and an output_shape for each of its {count} axes, or none")
        if min((*self.output_padding, *self.output_shape), default=0) < 0:
            raise self.invalid("requires an output_padding and an output_shape that are not negative")
        super().verify_operands()

    def crops(self, window: Window, spatial: Sequence[Dim]) -> list[tuple[Dim, Dim]]:
        """What is cut off before and after each axis of `reach`. A negative amount behind adds zeros."""
        extras, reaches = self.output_padding or (0,) * len(spatial), reach(window, spatial)
        if not self.output_shape and window.padding != "SAME":
            return [(low, high - extra) for (low, high), extra in zip(window.pads(spatial), extras, strict=True)]
        wanted = self.output_shape[-len(spatial) :] or [n * s for n, s in zip(spatial, window.strides, strict=True)]
        crops = []
        for full, extra, size in zip(reaches, extras, wanted, strict=True):
            total = dims.maximum(full + extra - size, 0)
            low = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
            crops.append((low, full - low - size if self.output_shape else total - low - extra))
        return crops

    def infer_shape(self) -> Shape:
        window = self.window
        batch, _, *spatial = shape_of_rank(self.x, len(window.size) + 2)
        axes = zip(reach(window, spatial), self.crops(window, spatial), strict=True)
        sizes = [full - low - high for full, (low, high) in axes]
        if any(isinstance(size, int) and size < 0 for size in sizes):
            raise self.invalid("has pads that are larger than its result")
        return (batch, self.channels[1], *sizes)

    def evaluate(self, x: Array, filter: Array, bias: Array | None = None) -> Array:
        window, spatial = self.window_of(filter.shape[2:]), x.shape[2:]
        shape = (len(x), *map(dims.static, reach(window, spatial)), filter.shape[1] * self.group)
        y = convolve_transposed(channels_last(x), _window_first(filter), window._replace(padding="VALID"), shape)
        edges = [(-dims.static(low), -dims.static(high)) for low, high in self.crops(window, spatial)]
        y = spread_and_pad(y, 0, [(0, 0), *edges, (0, 0)], (0,) * y.ndim)
        return channels_first(y if bias is None else y + bias)

    @property
    def work(self) -> Work:
        return Work("convolution", self.x, dims.product(self.filter.shape[1:]))


class Col2Im(Sliding, name="onnx.Col2Im"):
    """Sums the patches `x`, of shape [batch, channels * taps, places], into an image."""

    x = Operand(0, rank=3)
    image_shape = Operand(1, rank=1)
    block_shape = Operand(2, rank=1)

    @property
    def window_size(self) -> Shape:
        return requested_shape(self.block_shape)

    def verify(self) -> None:
        self.require_integers(self.image_shape, self.block_shape)
        super().verify()

    def verify_operands(self) -> None:
        if self.image_shape.type.shape_conflicts(self.block_shape.shape) or min(self.block_shape.ints) < 1:
            raise self.invalid("requires a positive block size for each axis of the image")

    def infer_shape(self) -> Shape:
        batch, depth, _ = shape_of_rank(self.x, 3)
        return (batch, depth // dims.product(self.window_size), *requested_shape(self.image_shape))

    def evaluate(self, x: Array, image_shape: Array, block_shape: Array) -> Array:
        spatial, taps = image_shape.tolist(), math.prod(block_shape.tolist())
        window = self.placed(block_shape.tolist(), spatial)
        patches = x.reshape(len(x) * x.shape[1] // taps, taps, *map(dims.static, window.output(spatial)))
        picks = np.eye(taps, dtype=x.dtype).reshape(*block_shape.tolist(), 1, taps)
        image = convolve_transposed(channels_last(patches), picks, window, (len(patches), *spatial, 1))
        return image.reshape(len(x), x.shape[1] // taps, *spatial)


def reach(window: Window, spatial: Sequence[Dim]) -> Shape:
    """The sizes of the image that these numbers of windows cover."""
    return tuple((n - 1) * s + extent for n, s, extent in zip(spatial, window.strides, window.extents, strict=True))


def _window_first(filter: Array) -> Array:
    return filter.transpose(*range(2, filter.ndim), 1, 0)
