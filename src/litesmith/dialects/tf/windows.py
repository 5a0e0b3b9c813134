"""The tf ops for 3-D pooling, patch extraction, morphology and local response normalization."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects.common import SameShape, named, sequences, shape_of_rank
from litesmith.dialects.kernels import convolution
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tf.convolution import Conv3D, Pool, Windowed
from litesmith.ir import Array, Attr, DType, Operand, Shape, dims, dtypes

LRN = named("tf.LRN", sequences.LocalResponseNormalization)


def _patches(x: Array, window: Window, padding: Any) -> Array:
    """[batch, *places, taps, channels]"""
    padded = window.pad(x, padding)
    return np.stack([padded[part] for _, part in window.taps(window.output(x.shape[1:-1]))], -2)


def lowest(dtype: np.dtype[Any]) -> float:
    return np.iinfo(dtype).min if dtype.kind in "iu" else float(np.finfo(np.float32).min)


class Pool3D(Pool):
    rank = 5
    data_format = Conv3D.data_format


MaxPool3D = named("tf.MaxPool3D", Pool3D, pool=staticmethod(convolution.max_pool))
AvgPool3D = named("tf.AvgPool3D", Pool3D, pool=staticmethod(convolution.average_pool))


class MaxPoolWithArgmax(Windowed, name="tf.MaxPoolWithArgmax"):
    """Also gives each maximum's place in its flattened image, or in the flattened batch."""

    x = Operand(0, rank=4)
    ksize = Attr[tuple[int, ...]]()
    include_batch_in_index = Attr(False)
    result_names = ("output", "argmax")

    @property
    def window(self) -> Window:
        return self.window_of(self.spatial(self.ksize))

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype, self.attrs.get("Targmax", dtypes.I64)]

    def infer_shape(self) -> Shape:
        shape = shape_of_rank(self.x, 4)
        return self.slid_shape(shape, self.window, shape[-1])

    def evaluate(self, x: Array) -> list[Array]:
        places = np.arange(x.size).reshape(x.shape) % (x.size if self.include_batch_in_index else x[0].size)
        patches = _patches(x, self.window, lowest(x.dtype))
        best = patches.argmax(-2, keepdims=True)
        return [patches.max(-2), np.take_along_axis(_patches(places, self.window, -1), best, -2)[..., 0, :]]


class Patches(Windowed):
    """Lays each window's elements out along the channels."""

    x = Operand(0)
    ksizes = Attr[tuple[int, ...]]()
    rates = Attr[tuple[int, ...]](())

    @property
    def window(self) -> Window:
        return self.window_of(self.spatial(self.ksizes), self.rates)

    def infer_shape(self) -> Shape:
        shape = shape_of_rank(self.x, self.rank)
        return self.slid_shape(shape, self.window, dims.product(self.window.size) * shape[-1])

    def evaluate(self, x: Array) -> Array:
        patches = _patches(x, self.window, 0)
        return patches.reshape(*patches.shape[:-2], patches.shape[-2] * patches.shape[-1])


ExtractImagePatches = named("tf.ExtractImagePatches", Patches)
ExtractVolumePatches = named("tf.ExtractVolumePatches", Patches, rank=5)


class Dilation2D(Windowed, name="tf.Dilation2D"):
    """The maximum of image plus filter under each window."""

    x = Operand(0, rank=4)
    filter = Operand(1, rank=3)
    rates = Attr[tuple[int, ...]]()

    @property
    def window(self) -> Window:
        return self.window_of(shape_of_rank(self.filter, 3)[:2], self.rates)

    def infer_shape(self) -> Shape:
        shape = shape_of_rank(self.x, 4)
        return self.slid_shape(shape, self.window, shape[-1])

    def evaluate(self, x: Array, filter: Array) -> Array:
        patches = _patches(x.astype(np.float64), self.window_of(filter.shape[:2], self.rates), -np.inf)
        return np.asarray((patches + filter.reshape(-1, x.shape[-1])).max(-2, initial=lowest(x.dtype)))


class BatchNormWithGlobalNormalization(SameShape, name="tf.BatchNormWithGlobalNormalization"):
    x = Operand(0, rank=4)
    mean = Operand(1)
    variance = Operand(2)
    offset = Operand(3)
    scale = Operand(4)
    variance_epsilon = Attr[float]()
    scale_after_normalization = Attr[bool]()

    def evaluate(self, x: Array, mean: Array, variance: Array, offset: Array, scale: Array) -> Array:
        normal = (x - mean) / np.sqrt(variance + self.variance_epsilon)
        return np.asarray((normal * scale if self.scale_after_normalization else normal) + offset)
