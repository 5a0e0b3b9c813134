"""The tf convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, TypeVar

import numpy as np

from litesmith.dialects.common import requested_shape, shape_of_rank
from litesmith.dialects.kernels.convolution import average_pool, convolve, convolve_transposed, max_pool
from litesmith.dialects.kernels.window import Window
from litesmith.ir import Array, Attr, Dim, Op, Operand, Shape, Value, Work, dims

T = TypeVar("T")


class HasLayout(Op):
    """An op on images, whose channel axis comes first or last."""

    data_format = Attr("NHWC", choices=("NHWC", "NCHW"), what="convnet data format")

    @property
    def channels_first(self) -> bool:
        return self.data_format.startswith("NC")

    @property
    def channel_axis(self) -> int:
        return 1 if self.channels_first else -1

    def spatial(self, per_axis: Sequence[T]) -> tuple[T, ...]:
        return tuple(per_axis[2:] if self.channels_first else per_axis[1:-1])

    def laid_out(self, batch: Dim, spatial: Shape, channels: Dim) -> Shape:
        return (batch, channels, *spatial) if self.channels_first else (batch, *spatial, channels)


class Windowed(HasLayout):
    """An op that slides a window over an image of `rank` axes."""

    rank: ClassVar[int] = 4
    strides = Attr[tuple[int, ...]]()
    padding = Attr[str](choices=("SAME", "VALID", "EXPLICIT"))
    explicit_paddings = Attr[tuple[int, ...]](())

    def window_of(self, size: Sequence[Dim], dilations: Sequence[int] = ()) -> Window:
        pads = tuple(zip(self.explicit_paddings[::2], self.explicit_paddings[1::2], strict=False))
        padding = self.spatial(pads) if self.padding == "EXPLICIT" else self.padding
        return Window(tuple(size), self.spatial(self.strides), self.spatial(dilations or (1,) * self.rank), padding)

    def verify(self) -> None:
        self.verify_per_axis("strides", self.strides)
        if self.padding == "EXPLICIT":
            if len(self.explicit_paddings) != 2 * self.rank:
                raise self.invalid(f"requires explicit_paddings attribute length to be {2 * self.rank}")
            if min(self.explicit_paddings) < 0:
                raise self.invalid("requires non negative explicit paddings")

    def verify_per_axis(self, name: str, values: Sequence[int]) -> None:
        if len(values) != self.rank:
            raise self.invalid(f"requires {name} attribute length to be {self.rank}")
        if min(values) < 1:
            raise self.invalid(f"requires positive {name}")

    def slid_shape(self, shape: Shape, window: Window, channels: Dim) -> Shape:
        spatial = window.output(self.spatial(shape))
        if any(isinstance(size, int) and size < 0 for size in spatial):
            raise self.invalid(
                f"has a window of {list(window.extents)}, larger than its input {list(self.spatial(shape))}"
            )
        return self.laid_out(shape[0], spatial, channels)

    def to_channels_last(self, x: Array) -> Array:
        return np.moveaxis(x, self.channel_axis, -1)

    def from_channels_last(self, x: Array) -> Array:
        return np.moveaxis(x, -1, self.channel_axis)


class Filtering(Windowed):
    """A convolution or its transpose. The filter is [*window, inputs, outputs], or [*window, channels, multiplier]."""

    is_depthwise: ClassVar[bool] = False
    x = Operand(0)
    filter = Operand(1)
    dilations = Attr[tuple[int, ...]]((1, 1, 1, 1))

    @property
    def data_operands(self) -> list[Value]:
        return [self.x, self.filter]

    @property
    def window(self) -> Window:
        return self.window_of(shape_of_rank(self.filter, self.rank)[:-2], self.dilations)

    def verify(self) -> None:
        if any(value.type.dims is not None and value.rank != self.rank for value in self.data_operands):
            raise self.invalid(f"requires operands to be {self.rank}D tensor")
        super().verify()
        self.verify_per_axis("dilations", self.dilations)

    def kernel_of(self, filter: Array) -> tuple[Array, Window]:
        """Returns the filter in the layout of a grouped convolution, and its window."""
        size = filter.shape[:-2]
        return filter.reshape(*size, 1, -1) if self.is_depthwise else filter, self.window_of(size, self.dilations)


class Convolution(Filtering):
    def verify(self) -> None:
        super().verify()
        channels, depth = dims.static(self.x.shape[self.channel_axis]), dims.static(self.filter.shape[-2])
        if self.is_depthwise and channels != depth:
            raise self.invalid(f"requires a filter for each input channel; found {depth} for {channels} channels")
        if depth == 0 or channels % depth:
            raise self.invalid(
                "requires the number of input channels to be divisible by the number of filter input channels; "
                f"found {channels} and {depth}, respectively"
            )

    def infer_shape(self) -> Shape:
        *_, depth, outputs = shape_of_rank(self.filter, self.rank)
        channels = depth * outputs if self.is_depthwise else outputs
        return self.slid_shape(shape_of_rank(self.x, self.rank), self.window, channels)

    def evaluate(self, x: Array, filter: Array) -> Array:
        if self.is_depthwise and x.shape[self.channel_axis] != filter.shape[-2]:
            raise ValueError(f"a filter of shape {filter.shape} does not fit {x.shape[self.channel_axis]} channels")
        return self.from_channels_last(convolve(self.to_channels_last(x), *self.kernel_of(filter)))

    @property
    def work(self) -> Work:
        if self.is_depthwise:
            return Work("depthwise", self.result, dims.product(self.filter.shape[:-2]))
        return Work("convolution", self.result, dims.product(self.filter.shape[:-1]))


class TransposedConvolution(Filtering):
    sizes = Operand(0)
    x = Operand(2)

    def infer_shape(self) -> Shape:
        shape, depth = shape_of_rank(self.x, self.rank), shape_of_rank(self.filter, self.rank)[-2]
        wanted = requested_shape(self.sizes) if self.sizes.type.is_static else dims.unknown_shape(self.rank)
        if len(wanted) != self.rank:
            return self.laid_out(shape[0], wanted, depth)
        channels = wanted[self.channel_axis]  # A multiple of `depth`, if there are groups.
        channels = dims.merge(depth, channels) if self.is_depthwise else channels
        return self.laid_out(dims.merge(shape[0], wanted[0]), self.spatial(wanted), channels)

    def evaluate(self, sizes: Array, filter: Array, x: Array) -> Array:
        wanted = sizes.tolist()
        if len(wanted) == self.rank:
            shape = (wanted[0], *self.spatial(wanted), wanted[self.channel_axis])
        else:
            shape = (len(x), *wanted, filter.shape[-2])
        spread = convolve_transposed(self.to_channels_last(x), *self.kernel_of(filter), shape)
        return self.from_channels_last(spread)

    @property
    def work(self) -> Work:
        return Work("convolution", self.x, dims.product(self.filter.shape[: -2 if self.is_depthwise else -1]))


class Conv2D(Convolution, name="tf.Conv2D"):
    pass


class DepthwiseConv2dNative(Convolution, name="tf.DepthwiseConv2dNative"):
    is_depthwise = True


class Conv3D(Convolution, name="tf.Conv3D"):
    rank = 5
    data_format = Attr("NDHWC", choices=("NDHWC", "NCDHW"), what="convnet data format")
    dilations = Attr[tuple[int, ...]]((1, 1, 1, 1, 1))


class Conv2DBackpropInput(TransposedConvolution, name="tf.Conv2DBackpropInput"):
    pass


class DepthwiseConv2dNativeBackpropInput(TransposedConvolution, name="tf.DepthwiseConv2dNativeBackpropInput"):
    is_depthwise = True


class Conv3DBackpropInputV2(TransposedConvolution, name="tf.Conv3DBackpropInputV2"):
    rank = 5
    data_format, dilations = Conv3D.data_format, Conv3D.dilations


class Pool(Windowed):
    x = Operand(0)
    ksize = Attr[tuple[int, ...]]()

    @property
    def window(self) -> Window:
        return self.window_of(self.spatial(self.ksize))

    @property
    def is_spatial(self) -> bool:
        """Whether it leaves the batch and the channels alone."""
        return all(values[axis] == 1 for values in (self.ksize, self.strides) for axis in (0, self.channel_axis))

    def verify(self) -> None:
        super().verify()
        self.verify_per_axis("ksize", self.ksize)

    def pool(self, x: Array, window: Window) -> Array:
        raise NotImplementedError

    def infer_shape(self) -> Shape:
        shape = shape_of_rank(self.x, self.rank)
        if not self.is_spatial:
            return self._window_on_all_axes().output(shape)
        return self.slid_shape(shape, self.window, shape[self.channel_axis])

    def evaluate(self, x: Array) -> Array:
        if not self.is_spatial:
            return self.pool(x[None, ..., None], self._window_on_all_axes())[0, ..., 0]
        return self.from_channels_last(self.pool(self.to_channels_last(x), self.window))

    def _window_on_all_axes(self) -> Window:
        return Window(self.ksize, self.strides, (1,) * self.rank, "SAME" if self.padding == "SAME" else "VALID")


class MaxPool(Pool, name="tf.MaxPool"):
    def pool(self, x: Array, window: Window) -> Array:
        return max_pool(x, window)


class AvgPool(Pool, name="tf.AvgPool"):
    def pool(self, x: Array, window: Window) -> Array:
        return average_pool(x, window)
