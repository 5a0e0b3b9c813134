"""The ONNX pools, and the inverse of a max pool."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects.common import requested_shape_of_rank, shape_of_rank
from litesmith.dialects.kernels.convolution import average_pool, max_pool
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.dialects.onnx.convolution import reach
from litesmith.dialects.onnx.windows import Sliding, channels_first, channels_last
from litesmith.ir import Array, Attr, Dim, DType, Operand, OptionalOperand, Shape, Work, dims, dtypes


class Pool(Sliding):
    ceil_mode = Attr(False)

    def overhangs(self, window: Window) -> tuple[int, ...]:
        """The further padding behind each axis with which rounding down gives the size that `ceil_mode` asks for.

        It is less than the window's extent, since no window may start in the padding.
        """
        if not self.ceil_mode or isinstance(window.padding, str):
            return (0,) * len(window.size)
        axes = zip(window.strides, map(dims.static, window.extents), window.padding, strict=True)
        return tuple(max(min(stride - 1, extent - 1 - high), 0) for stride, extent, (_, high) in axes)

    def extended(self, window: Window) -> Window:
        """The window with its overhangs as a part of its padding."""
        if isinstance(window.padding, str):
            return window
        axes = zip(window.padding, self.overhangs(window), strict=True)
        return window._replace(padding=tuple((low, high + more) for (low, high), more in axes))

    def window_over(self, spatial: Sequence[int]) -> Window:
        window = self.placed(self.kernel_shape, spatial)
        return window if self.auto_pad.startswith("SAME") else self.extended(window)

    def infer_shape(self) -> Shape:
        batch, channels, *spatial = shape_of_rank(self.x, len(self.kernel_shape) + 2)
        return (batch, channels, *self.slid_sizes(self.extended(self.window), spatial))

    @property
    def work(self) -> Work:
        return Work("reduction", self.result, math.prod(self.kernel_shape))


class MaxPool(Pool, name="onnx.MaxPool"):
    """A second result has the place of each window's first maximum in the flattened input.

    With `storage_order` the spatial axes are flattened in reverse order.
    """

    storage_order = Attr(False)
    num_outputs = Attr(1)

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype, dtypes.I64][: max(self.num_outputs, 1)]

    def evaluate(self, x: Array) -> list[Array]:
        window, image = self.window_over(x.shape[2:]), channels_last(x)
        maxima = max_pool(image, window)
        if self.num_outputs < 2:
            return [channels_first(maxima)]
        places = np.arange(x.size).reshape(x.shape)
        if self.storage_order:
            places = places.reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(0, 1, *range(x.ndim - 1, 1, -1))
        image, places = window.pad(image), window.pad(channels_last(places), -1)
        found = np.full(maxima.shape, -1)
        for _, part in window.taps(maxima.shape[1:-1]):
            found = np.where((found < 0) & (image[part] == maxima), places[part], found)
        return [channels_first(maxima), channels_first(found)]


class AveragePool(Pool, name="onnx.AveragePool"):
    """An overhang never counts towards the average, and the padding only with `count_include_pad`."""

    count_include_pad = Attr(False)

    def evaluate(self, x: Array) -> Array:
        window, image = self.window_over(x.shape[2:]), channels_last(x)
        if self.count_include_pad:
            image = self.placed(self.kernel_shape, x.shape[2:]).pad(image)
            window = window._replace(padding=tuple((0, more) for more in self.overhangs(self.window)))
        return channels_first(average_pool(image, window))


class LpPool(Pool, name="onnx.LpPool"):
    p = Attr(2.0)

    def verify(self) -> None:
        _require_positive_power(self)
        super().verify()

    def evaluate(self, x: Array) -> Array:
        window = self.window_over(x.shape[2:])
        powers = window.pad(channels_last(np.abs(widened(x)) ** self.p))
        sums = average_pool(powers, window._replace(padding="VALID")) * math.prod(self.kernel_shape)
        return channels_first(sums ** (1 / self.p))


class GlobalPool(OnnxOp):
    x = Operand(0)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        raise NotImplementedError

    def infer_shape(self) -> Shape:
        return (*self.x.shape[:2], *[1] * (self.x.rank - 2))

    def evaluate(self, x: Array) -> Any:
        return self.reduce(widened(x), tuple(range(2, x.ndim)))

    @property
    def work(self) -> Work:
        return Work("reduction", self.x)


class GlobalAveragePool(GlobalPool, name="onnx.GlobalAveragePool"):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return x.mean(axes, np.float64, keepdims=True)


class GlobalMaxPool(GlobalPool, name="onnx.GlobalMaxPool"):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return x.max(axes, keepdims=True)


class GlobalLpPool(GlobalPool, name="onnx.GlobalLpPool"):
    p = Attr(2.0)

    def verify(self) -> None:
        _require_positive_power(self)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Any:
        return (np.abs(x) ** self.p).sum(axes, np.float64, keepdims=True) ** (1 / self.p)


def _require_positive_power(op: LpPool | GlobalLpPool) -> None:
    if not op.p > 0:
        raise op.invalid(f"requires a positive p, but found {op.p}")


class MaxUnpool(Sliding, name="onnx.MaxUnpool"):
    """Writes `x` into zeros, at the places in the flattened result that `indices` names."""

    indices = Operand(1)
    output_shape = OptionalOperand(2)

    def verify(self) -> None:
        self.require_integers(self.output_shape)
        super().verify()

    def unpooled(self, shape: Sequence[Dim]) -> Shape:
        """The result's shape where no operand gives it."""
        window, spatial = self.window, shape[2:]
        axes = zip(reach(window, spatial), window.pads(spatial), strict=True)
        return (*shape[:2], *(full - low - high for full, (low, high) in axes))

    def infer_shape(self) -> Shape:
        rank = len(self.kernel_shape) + 2
        if self.output_shape is not None:
            return requested_shape_of_rank(self.output_shape, rank)
        return self.unpooled(shape_of_rank(self.x, rank))

    def evaluate(self, x: Array, indices: Array, output_shape: Array | None = None) -> Array:
        shape = tuple(map(dims.static, self.unpooled(x.shape))) if output_shape is None else output_shape.tolist()
        if indices.shape != x.shape or indices.min(initial=0) < 0:
            raise IndexError("the indices are negative, or are not one for each element")
        result = np.zeros(math.prod(shape), x.dtype)
        result[indices.ravel()] = x.ravel()
        return result.reshape(shape)
