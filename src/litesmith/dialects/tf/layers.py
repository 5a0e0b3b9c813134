"""The tf ops that work per channel: bias and batch norm."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects.common import require_equal
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.tf.convolution import HasLayout
from litesmith.ir import Array, Attr, DType, Operand, Shape, dims


class PerChannel(HasLayout):
    x = Operand(0)

    def spread(self, vector: Array, rank: int) -> Array:
        """A vector with one value per channel, shaped to broadcast against the image."""
        return vector.reshape(-1, *[1] * (rank - 2)) if self.channels_first else vector


class BiasAdd(PerChannel, name="tf.BiasAdd"):
    bias = Operand(1, rank=1)

    def infer_shape(self) -> Shape:
        shape = list(self.x.shape)
        if len(shape) < 1 + self.channels_first:
            raise self.invalid(f"requires an operand with a channel axis, but found {self.x.type}")
        if self.bias.type.dims:
            if dims.differ(shape[self.channel_axis], self.bias.shape[0]):
                raise self.invalid(
                    "requires channel dimension and feature dimension to match; "
                    f"found {shape[self.channel_axis]} and {self.bias.shape[0]}, respectively"
                )
            shape[self.channel_axis] = dims.merge(shape[self.channel_axis], self.bias.shape[0])
        return tuple(shape)

    def evaluate(self, x: Array, bias: Array) -> Array:
        require_equal("the channels of the input and the bias", x.shape[self.channel_axis], len(bias))
        return np.asarray(x + self.spread(bias, x.ndim))


class BiasAddV1(BiasAdd, name="tf.BiasAddV1"):
    pass


class FusedBatchNorm(PerChannel, name="tf.FusedBatchNorm"):
    """Normalises by the given statistics or, in training, by the batch's own. The other results serve training."""

    scale = Operand(1, rank=1)
    offset = Operand(2, rank=1)
    mean = Operand(3)
    variance = Operand(4)
    epsilon = Attr(1e-4)
    exponential_avg_factor = Attr(1.0)
    is_training = Attr(True)
    data_format = Attr("NHWC", choices=("NHWC", "NCHW", "NDHWC", "NCDHW"), what="convnet data format")
    result_names: ClassVar[tuple[str, ...]] = (
        "y",
        "batch_mean",
        "batch_variance",
        "reserve_space_1",
        "reserve_space_2",
    )

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype] + [self.scale.dtype] * (len(self.result_names) - 1)

    def infer_shape(self) -> list[Shape | None]:
        # Upstream leaves the statistics' shapes unspecified at inference, and files disagree on them.
        statistics = self.scale.type.dims if self.is_training else None
        return [self.x.type.dims, statistics, statistics] + [None] * (len(self.result_names) - 3)

    def evaluate(self, x: Array, scale: Array, offset: Array, mean: Array, variance: Array) -> list[Array]:
        x = widened(x)
        running = [mean, variance]
        if self.is_training:
            axes = tuple(axis for axis in range(x.ndim) if axis != self.channel_axis % x.ndim)
            mean, variance = x.mean(axes, np.float64).astype(x.dtype), x.var(axes, np.float64).astype(x.dtype)
            count, factor = x.size // max(mean.size, 1), self.exponential_avg_factor
            batch = [mean, variance * count / max(count - 1, 1)]
            running = (
                batch if factor == 1 else [old + factor * (new - old) for old, new in zip(running, batch, strict=True)]
            )
        y = x - self.spread(mean, x.ndim)
        y *= self.spread(scale / np.sqrt(variance + self.epsilon), x.ndim)
        y += self.spread(offset, x.ndim)
        return [y, *running, mean, variance, np.zeros(self.workspace_shape)][: len(self.result_names)]

    @property
    def workspace_shape(self) -> tuple[int, ...]:
        """The shape of cuDNN's scratch space, which holds nothing here: as it is declared, with 0 for an open size."""
        declared = self.results[-1].type.sizes if self.results else None
        return tuple(max(size, 0) for size in declared or ())


class FusedBatchNormV2(FusedBatchNorm, name="tf.FusedBatchNormV2"):
    pass


class FusedBatchNormV3(FusedBatchNorm, name="tf.FusedBatchNormV3"):
    result_names = (*FusedBatchNorm.result_names, "reserve_space_3")
