"""The ONNX losses. Axis 1 of their scores holds the classes."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.kernels import functions
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, DType, Operand, OptionalOperand, Shape


class Loss(OnnxOp):
    scores = Operand(0)
    labels = Operand(1)
    weights = OptionalOperand(2)
    ignore_index = Attr[int | None](None)
    reduction = Attr("mean", choices=("none", "sum", "mean"))

    def verify(self) -> None:
        shape = self.scores.shape
        if len(shape) < 2 or self.labels.type.shape_conflicts((shape[0], *shape[2:])):
            raise self.invalid(f"cannot take {self.labels.type} as the labels of {self.scores.type}")

    @property
    def loss_shape(self) -> Shape | None:
        return self.labels.type.dims if self.reduction == "none" else ()

    def loss(self, log_probabilities: Array, labels: Array, weights: Array | None) -> Array:
        counts = np.ones(labels.shape, bool) if self.ignore_index is None else labels != self.ignore_index
        labels = np.where(counts, labels, 0)
        if (labels < 0).any():
            raise IndexError("a label is negative")
        shares = counts * (1.0 if weights is None else weights[labels])
        losses = np.where(counts, -np.take_along_axis(log_probabilities, labels[:, None], 1)[:, 0] * shares, 0)
        if self.reduction == "none":
            return losses
        return np.asarray(losses.sum() / (shares.sum() if self.reduction == "mean" else 1))


class NegativeLogLikelihoodLoss(Loss, name="onnx.NegativeLogLikelihoodLoss"):
    def infer_shape(self) -> Shape | None:
        return self.loss_shape

    def evaluate(self, scores: Array, labels: Array, weights: Array | None = None) -> Array:
        return self.loss(scores, labels, weights)


class SoftmaxCrossEntropyLoss(Loss, name="onnx.SoftmaxCrossEntropyLoss"):
    def infer_dtype(self) -> list[DType]:
        return [self.scores.dtype] * 2

    def infer_shape(self) -> list[Shape | None]:
        return [self.loss_shape, self.scores.type.dims]

    def evaluate(self, scores: Array, labels: Array, weights: Array | None = None) -> list[Array]:
        log_probabilities = np.moveaxis(functions.log_softmax(np.moveaxis(scores, 1, -1)), -1, 1)
        return [self.loss(log_probabilities, labels, weights), log_probabilities]
