"""The gradients of convolutions' filters and of pools. That of a convolution's input is a transposed convolution."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.common import SameShape, named, requested_shape, requested_shape_of_rank
from litesmith.dialects.common.scattering import reduce_segments
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.window import Window
from litesmith.ir import Array, Attr, DType, Op, Operand, Shape, Value

NEAR_MAXIMUM = 1e-5
"""How close to its window's maximum an element has to be for MaxPool3DGrad to give it the gradient."""


def _taps(x: Array, window: Window, dy: Array, padding: float = 0) -> list[Array]:
    """For each tap of the window, the elements of the channels-last `x` that it sees, in the shape of `dy`."""
    if (len(x), *window.output(x.shape[1:-1])) != dy.shape[:-1]:
        raise ValueError(f"a gradient of shape {dy.shape} does not fit an input of shape {x.shape}")
    padded = window.pad(x, padding)
    return [padded[part] for _, part in window.taps(dy.shape[1:-1])]


def _summed_taps(taps: Iterable[Array], window: Window, shape: Sequence[int], dy: Array) -> Array:
    """The transpose of `_taps`: adds each tap's elements to the places that it sees in an input of `shape`."""
    spatial = shape[1:-1]
    total = window.pad(np.zeros(shape, dy.dtype))
    for tap, (_, part) in zip(taps, window.taps(window.output(spatial)), strict=True):
        total[part] += tap
    inside = (slice(low, low + size) for size, (low, _) in zip(spatial, window.static_pads(spatial), strict=True))
    return total[(slice(None), *inside)]


class FilterGradient(tf.Windowed):
    """The gradient of a convolution of `x` with respect to a filter of shape `sizes`."""

    is_depthwise: ClassVar[bool] = False
    x = Operand(0)
    sizes = Operand(1)
    gradient = Operand(2)
    dilations = Attr[tuple[int, ...]]((1, 1, 1, 1))

    @property
    def data_operands(self) -> list[Value]:
        return [self.x, self.gradient]

    def infer_shape(self) -> Shape:
        return requested_shape(self.sizes)

    def evaluate(self, x: Array, sizes: Array, dy: Array) -> Array:
        *size, depth, _ = sizes.tolist()
        x, dy = (self.to_channels_last(widened(each)) for each in (x, dy))
        depth = 1 if self.is_depthwise else depth
        groups = x.shape[-1] // depth
        rows = dy.reshape(-1, groups, dy.shape[-1] // groups).swapaxes(0, 1)
        taps = _taps(x, self.window_of(size, self.dilations), dy)
        products = [tap.reshape(-1, groups, depth).transpose(1, 2, 0) @ rows for tap in taps]
        return np.stack(products).swapaxes(1, 2).reshape(sizes.tolist())


class Conv2DBackpropFilter(FilterGradient, name="tf.Conv2DBackpropFilter"):
    x = Operand(0, rank=4)
    gradient = Operand(2, rank=4)


class DepthwiseConv2dNativeBackpropFilter(FilterGradient, name="tf.DepthwiseConv2dNativeBackpropFilter"):
    is_depthwise = True


class Conv3DBackpropFilterV2(FilterGradient, name="tf.Conv3DBackpropFilterV2"):
    rank = 5
    data_format, dilations = tf.Conv3D.data_format, tf.Conv3D.dilations


class PoolGradient(tf.Windowed):
    """The gradient of a pool's input, from that of its result, which is the last operand."""

    gradient = Operand(-1)
    ksize = Attr[tuple[int, ...]]()

    @property
    def window(self) -> Window:
        return self.window_of(self.spatial(self.ksize))

    def verify(self) -> None:
        super().verify()
        self.verify_per_axis("ksize", self.ksize)
        if any(values[axis] != 1 for values in (self.ksize, self.strides) for axis in (0, self.channel_axis)):
            raise self.invalid("requires a window that does not slide over the batch or the channels")

    def infer_dtype(self) -> DType:
        return self.gradient.dtype


class AvgPoolGradient(PoolGradient):
    sizes = Operand(0, rank=1)

    def infer_shape(self) -> Shape:
        return requested_shape_of_rank(self.sizes, self.rank)

    def evaluate(self, sizes: Array, dy: Array) -> Array:
        dy, shape = self.to_channels_last(widened(dy)), sizes.tolist()
        shape = [shape[0], *self.spatial(shape), shape[self.channel_axis]]
        taps = _taps(np.ones((*shape[:-1], 1), dy.dtype), self.window, dy)
        return self.from_channels_last(_summed_taps([dy / sum(taps)] * len(taps), self.window, shape, dy))


AvgPoolGrad = named("tf.AvgPoolGrad", AvgPoolGradient)
AvgPool3DGrad = named("tf.AvgPool3DGrad", AvgPoolGradient, rank=5, data_format=tf.Conv3D.data_format)


class MaxPoolGrad(SameShape, PoolGradient, name="tf.MaxPoolGrad"):
    """Gives each window's gradient to the first of its maxima."""

    y = Operand(1)

    def evaluate(self, x: Array, y: Array, dy: Array) -> Array:
        x, dy = (self.to_channels_last(widened(each)) for each in (x, dy))
        taps = _taps(x, self.window, dy, -np.inf)
        first = np.argmax(taps, 0)
        shares = (np.where(first == index, dy, 0) for index in range(len(taps)))
        return self.from_channels_last(_summed_taps(shares, self.window, x.shape, dy))


class MaxPool3DGrad(SameShape, PoolGradient, name="tf.MaxPool3DGrad"):
    """Gives each window's gradient to all of its maxima, as TensorFlow's CPU kernel does."""

    rank = 5
    y = Operand(1)
    data_format = tf.Conv3D.data_format

    def evaluate(self, x: Array, y: Array, dy: Array) -> Array:
        x, y, dy = (self.to_channels_last(widened(each)) for each in (x, y, dy))
        shares = (np.where(np.abs(tap - y) < NEAR_MAXIMUM, dy, 0) for tap in _taps(x, self.window, dy))
        return self.from_channels_last(_summed_taps(shares, self.window, x.shape, dy))


class MaxPoolGradV2(SameShape, name="tf.MaxPoolGradV2"):
    y = Operand(1)
    gradient = Operand(2)
    ksize = Operand(3, rank=1)
    strides = Operand(4, rank=1)

    def plain(self, ksize: Array, strides: Array) -> MaxPoolGrad:
        attrs = self.attrs | {"ksize": tuple(ksize.tolist()), "strides": tuple(strides.tolist())}
        return MaxPoolGrad(attrs=attrs, location=self.location)

    def evaluate(self, x: Array, y: Array, dy: Array, ksize: Array, strides: Array) -> Array:
        return self.plain(ksize, strides).evaluate(x, y, dy)


class MaxPoolGradWithArgmax(Op, name="tf.MaxPoolGradWithArgmax"):
    """Adds each gradient to the place that `argmax` names in its flattened image, or in the flattened batch."""

    x = Operand(0, rank=4)
    gradient = Operand(1, rank=4)
    argmax = Operand(2, rank=4)
    include_batch_in_index = Attr(False)

    def infer_shape(self) -> Shape:
        return self.x.shape

    def evaluate(self, x: Array, dy: Array, argmax: Array) -> Array:
        if not self.include_batch_in_index:
            argmax = argmax + np.arange(len(x)).reshape(-1, 1, 1, 1) * np.prod(x.shape[1:])
        return reduce_segments(dy.ravel(), argmax.ravel(), x.size, "sum").reshape(x.shape)
