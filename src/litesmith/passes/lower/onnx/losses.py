"""The losses."""

from __future__ import annotations

from litesmith.dialects.onnx import losses
from litesmith.ir import dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.onnx.rules import RULES


def _loss(op: losses.Loss, log_probabilities: Expr, labels: Expr, weights: Expr | None) -> Expr:
    """The loss, for log-probabilities that have the classes on their last axis."""
    counts = labels.full(True, dtype=dtypes.BOOL) if op.ignore_index is None else labels.differs(op.ignore_index)
    labels = counts.choose(labels, 0).cast(dtypes.I32)
    picked = log_probabilities.gather(labels, -1, batch_dims=labels.rank)
    shares = counts.cast(picked.dtype) if weights is None else counts.choose(weights.gather(labels), 0)
    each, axes = counts.choose(-picked * shares, 0), range(labels.rank)
    if op.reduction == "none":
        return each
    return each.sum(axes) / shares.sum(axes) if op.reduction == "mean" else each.sum(axes)


@RULES.rule(losses.NegativeLogLikelihoodLoss)
def lower_negative_log_likelihood(op: losses.Loss, scores: Expr, labels: Expr, weights: Expr | None = None) -> Expr:
    return _loss(op, scores.move_axis(1, -1), labels, weights)


@RULES.rule(losses.SoftmaxCrossEntropyLoss)
def lower_cross_entropy(op: losses.Loss, scores: Expr, labels: Expr, weights: Expr | None = None) -> list[Expr]:
    log_probabilities = scores.move_axis(1, -1).log_softmax()
    return [_loss(op, log_probabilities, labels, weights), log_probabilities.move_axis(-1, 1)]
