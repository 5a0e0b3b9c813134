"""The rarer tf reductions and scans, losses, and random numbers."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import Reduction, Scan, named, randomness, shape_of_rank
from litesmith.dialects.common.base import require_equal
from litesmith.dialects.kernels import functions
from litesmith.dialects.tf.layers import PerChannel
from litesmith.ir import Array, DType, Op, Operand, Shape, dims

Cumprod = named("tf.Cumprod", Scan, combine=np.multiply)
CumulativeLogsumexp = named("tf.CumulativeLogsumexp", Scan, combine=np.logaddexp)

RandomUniform = named("tf.RandomUniform", randomness.RandomUniform)
RandomStandardNormal = named("tf.RandomStandardNormal", randomness.RandomNormal)
Multinomial = named("tf.Multinomial", randomness.Multinomial)


class RandomUniformInt(randomness.RandomFill, name="tf.RandomUniformInt"):
    low = Operand(1)
    high = Operand(2)

    def infer_dtype(self) -> DType:
        return self.low.dtype

    def evaluate(self, shape: Array, low: Array, high: Array) -> Array:
        return self.generator.integers(low, high, shape.tolist())


class TruncatedNormal(randomness.RandomFill, name="tf.TruncatedNormal"):
    def evaluate(self, shape: Array) -> Array:
        drawn = np.asarray(self.generator.standard_normal(shape.tolist()))
        while (outside := np.abs(drawn) > 2).any():
            drawn[outside] = self.generator.standard_normal(outside.sum())
        return drawn


class EuclideanNorm(Reduction, name="tf.EuclideanNorm"):
    always_changes_elements = True  # It takes the sign off.

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return np.asarray(np.sqrt(np.square(np.abs(x)).sum(axes, np.float64, keepdims=self.keep_dims)))


class L2Loss(Op, name="tf.L2Loss"):
    x = Operand(0)

    def infer_shape(self) -> Shape:
        return ()

    def evaluate(self, x: Array) -> Array:
        return np.asarray(np.square(x).sum(dtype=np.float64) / 2)


class BiasAddGrad(PerChannel, name="tf.BiasAddGrad"):
    def infer_shape(self) -> Shape:
        return (self.x.shape[self.channel_axis],)

    def evaluate(self, x: Array) -> Array:
        return np.asarray(np.moveaxis(x, self.channel_axis, -1).sum(tuple(range(x.ndim - 1)), np.float64))


class CrossEntropy(Op):
    """The loss of each row, and its gradient."""

    logits = Operand(0)
    labels = Operand(1)
    result_names = ("loss", "backprop")

    def infer_dtype(self) -> list[DType]:
        return [self.logits.dtype] * 2

    def loss(self, logits: Array, labels: Array) -> list[Array]:
        logs = functions.log_softmax(logits)
        return [np.where(labels == 0, 0, -logs * labels).sum(-1), np.exp(logs) - labels]


class SoftmaxCrossEntropyWithLogits(CrossEntropy, name="tf.SoftmaxCrossEntropyWithLogits"):
    def infer_shape(self) -> list[Shape | None]:
        shape = dims.broadcast(self.logits.shape, self.labels.shape)
        return [shape and shape[:-1], shape]

    def evaluate(self, logits: Array, labels: Array) -> list[Array]:
        return self.loss(logits, labels)


class SparseSoftmaxCrossEntropyWithLogits(CrossEntropy, name="tf.SparseSoftmaxCrossEntropyWithLogits"):
    """A label that is out of range gives NaN."""

    def infer_shape(self) -> list[Shape | None]:
        shape = shape_of_rank(self.logits, 2)
        return [shape[:1], shape]

    def evaluate(self, logits: Array, labels: Array) -> list[Array]:
        hits = labels[:, None] == np.arange(logits.shape[1])
        require_equal("the numbers of logits and of labels", len(logits), len(labels))
        return self.loss(logits, np.where(hits.any(1, keepdims=True), hits, np.nan))
