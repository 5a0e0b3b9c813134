"""The tf ops of training graphs that compute losses, the gradient of a bias, and layouts."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import (
    Rearranges,
    SameShape,
    require_equal,
    shape_of_rank,
)
from litesmith.dialects.kernels import functions
from litesmith.dialects.tf.layers import PerChannel
from litesmith.ir import Array, Attr, DType, Op, Operand, Shape, dims


class DataFormatVecPermute(SameShape, Rearranges, name="tf.DataFormatVecPermute"):
    """Reorders a value, or a pair, for each axis; or for each spatial axis only."""

    src_format = Attr("NHWC")
    dst_format = Attr("NCHW")

    def evaluate(self, x: Array) -> Array:
        skipped = "" if len(x) == len(self.src_format) else "NC"
        source = [letter for letter in self.src_format if letter not in skipped]
        return x[[source.index(letter) for letter in self.dst_format if letter not in skipped]]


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
