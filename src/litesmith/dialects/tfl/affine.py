"""The tfl ops that apply weights or a window: convolutions, fully connected, and pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from litesmith.dialects.common import requested_shape_of_rank, shape_of_rank
from litesmith.dialects.kernels import convolution
from litesmith.dialects.kernels.products import matmul
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tfl.activation import Fusable
from litesmith.ir import Array, Attr, Dim, DType, Op, Operand, OptionalOperand, Shape, Value, Work, dims
from litesmith.ir.work import WorkKind


class Affine(Fusable):
    """`activation(linear(x, filter) + bias)`, with the output channel last."""

    x = Operand(0)
    filter = Operand(1)
    bias = OptionalOperand(2)
    output_axis: ClassVar[int] = 0  # The filter's axis of output channels.
    input_axis: ClassVar[int] = -1
    work_kind: ClassVar[WorkKind] = "convolution"

    @property
    def data_operands(self) -> list[Value]:
        return [self.x, self.filter]

    def infer_dtype(self) -> DType:
        return self.x.dtype

    def finish(self, product: Array, bias: Array | None) -> Array:
        return self.activate(product if bias is None else product + bias)

    @property
    def work(self) -> Work:
        return Work(self.work_kind, self.result, self.weights_along(self.output_axis))

    def weights_along(self, axis: int) -> Dim:
        """How many weights share each index of the filter's `axis`."""
        shape = self.filter.shape
        return dims.product(size for own, size in enumerate(shape) if own != axis % len(shape))


class FullyConnected(Affine, name="tfl.fully_connected"):
    """The filter is [units, depth]. `x` is cut into rows of that depth, whatever its shape."""

    work_kind = "dense"
    filter = Operand(1, rank=2)
    keep_num_dims = Attr(False)
    weights_format = Attr("DEFAULT")
    asymmetric_quantize_inputs = Attr(False)

    def infer_shape(self) -> Shape:
        units, depth = shape_of_rank(self.filter, 2)
        if self.keep_num_dims:
            return (*self.x.shape[:-1], units)
        return (dims.unknown() if self.x.type.dims is None or depth == 0 else self.x.type.size // depth), units

    def evaluate(self, x: Array, filter: Array, bias: Array | None = None) -> Array:
        return self.finish(matmul(x if self.keep_num_dims else x.reshape(-1, filter.shape[1]), filter.T), bias)


class Windowed(Op):
    """An op that slides a window over a channels-last image."""

    axes: ClassVar[str] = "hw"
    padding = Attr[str](choices=("SAME", "VALID"))
    stride_h = Attr[int](spelling="i32")
    stride_w = Attr[int](spelling="i32")

    @property
    def window(self) -> Window:
        raise NotImplementedError

    def window_of(self, size: Sequence[Dim]) -> Window:
        strides = tuple(self.attrs[f"stride_{axis}"] for axis in self.axes)
        dilations = tuple(self.attrs.get(f"dilation_{axis}_factor", 1) for axis in self.axes)
        return Window(tuple(size), strides, dilations, self.padding)

    @classmethod
    def attrs_for(cls, window: Window) -> dict[str, Any]:
        """The attributes that spell a SAME or VALID window."""
        attrs: dict[str, Any] = {"padding": window.padding}
        for axis, stride, dilation in zip(cls.axes, window.strides, window.dilations, strict=True):
            attrs[f"stride_{axis}"] = stride
            if f"dilation_{axis}_factor" in cls.declared_attrs:
                attrs[f"dilation_{axis}_factor"] = dilation
        return attrs

    def verify(self) -> None:
        rank = len(self.axes) + 2
        for name, value in zip(("x", "filter"), self.data_operands, strict=False):
            if value.type.dims is not None and value.rank != rank:
                raise self.invalid(f"requires {name} to be a {rank}D tensor, but found {value.type}")
        window = self.window
        if min(*window.strides, *window.dilations) < 1:
            raise self.invalid("requires positive strides and dilations")

    def slid_shape(self, x: Value, channels: Dim | None = None) -> Shape:
        batch, *spatial, depth = shape_of_rank(x, len(self.axes) + 2)
        return (batch, *self.window.output(spatial), depth if channels is None else channels)


class Filtering(Windowed, Affine):
    """A convolution or its transpose."""

    window_axes: ClassVar[slice] = slice(1, 3)  # The filter's spatial axes.

    @property
    def filter_shape(self) -> Shape:
        return shape_of_rank(self.filter, len(self.axes) + 2)

    @property
    def window(self) -> Window:
        return self.window_of(self.filter_shape[self.window_axes])


class Convolution(Filtering):
    dilation_h_factor = Attr(1, spelling="i32")
    dilation_w_factor = Attr(1, spelling="i32")

    def infer_shape(self) -> Shape:
        return self.slid_shape(self.x, self.filter_shape[self.output_axis])

    def evaluate(self, x: Array, filter: Array, bias: Array | None = None) -> Array:
        window = self.window_of(filter.shape[self.window_axes])
        return self.finish(
            convolution.convolve(x, np.moveaxis(filter, (self.input_axis, self.output_axis), (-2, -1)), window), bias
        )

    @property
    def is_pointwise(self) -> bool:
        """Whether each pixel of the result comes from the same pixel of the input alone."""
        return self.window.size == self.window.strides == (1, 1)


class Conv2D(Convolution, name="tfl.conv_2d"):
    """The filter is [outputs, height, width, channels / groups]."""


class DepthwiseConv2D(Convolution, name="tfl.depthwise_conv_2d"):
    """The filter is [1, height, width, channels * depth_multiplier]."""

    output_axis, input_axis = 3, 0
    work_kind = "depthwise"
    depth_multiplier = Attr(1, spelling="i32")


class Conv3D(Convolution, name="tfl.conv_3d"):
    """The filter is [depth, height, width, channels, outputs]."""

    axes, window_axes = "dhw", slice(0, 3)
    output_axis, input_axis = 4, 3
    stride_d = Attr[int](spelling="i32")
    dilation_d_factor = Attr(1, spelling="i32")


class TransposedConvolution(Filtering):
    sizes = Operand(0)
    x = Operand(2)
    bias = OptionalOperand(3)

    def infer_shape(self) -> Shape:
        rank = len(self.axes) + 2
        wanted = requested_shape_of_rank(self.sizes, rank)
        batch = dims.merge(shape_of_rank(self.x, rank)[0], wanted[0])
        return (batch, *wanted[1:-1], dims.merge(wanted[-1], self.filter_shape[self.output_axis]))

    def evaluate(self, sizes: Array, filter: Array, x: Array, bias: Array | None = None) -> Array:
        window = self.window_of(filter.shape[self.window_axes])
        weights = np.moveaxis(filter, (self.output_axis, self.input_axis), (-2, -1))
        return self.finish(convolution.convolve_transposed(x, weights, window, sizes.tolist()), bias)

    @property
    def work(self) -> Work:
        return Work(self.work_kind, self.x, self.weights_along(self.input_axis))


class TransposeConv(TransposedConvolution, name="tfl.transpose_conv"):
    """The filter is [outputs, height, width, channels]."""


class Conv3DTranspose(TransposedConvolution, name="tfl.conv_3d_transpose"):
    """The filter is [depth, height, width, outputs, channels]."""

    axes, window_axes = "dhw", slice(0, 3)
    output_axis, input_axis = 3, 4
    stride_d = Attr[int](spelling="i32")
    dilation_d_factor, dilation_h_factor, dilation_w_factor = (Attr(1, spelling="i32") for _ in range(3))


class Pool(Windowed, Fusable):
    x = Operand(0)
    filter_height = Attr[int](spelling="i32")
    filter_width = Attr[int](spelling="i32")

    @property
    def window(self) -> Window:
        return self.window_of((self.filter_height, self.filter_width))

    @classmethod
    def attrs_for(cls, window: Window) -> dict[str, Any]:
        return super().attrs_for(window) | {"filter_height": window.size[0], "filter_width": window.size[1]}

    def infer_shape(self) -> Shape:
        return self.slid_shape(self.x)

    @property
    def work(self) -> Work:
        return Work("reduction", self.x)


class MaxPool2D(Pool, name="tfl.max_pool_2d"):
    def evaluate(self, x: Array) -> Array:
        return self.activate(convolution.max_pool(x, self.window))


class AveragePool2D(Pool, name="tfl.average_pool_2d"):
    def evaluate(self, x: Array) -> Array:
        return self.activate(convolution.average_pool(x, self.window))


class L2Pool2D(Pool, name="tfl.l2_pool_2d"):
    def evaluate(self, x: Array) -> Array:
        return self.activate(np.sqrt(convolution.average_pool(x * x, self.window)))
