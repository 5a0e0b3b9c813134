"""Scans, norms and losses."""

from __future__ import annotations

import math
from collections.abc import Callable

from litesmith.dialects import tf
from litesmith.dialects.common import Scan
from litesmith.dialects.tf import training
from litesmith.ir import dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.functions import mul_no_nan
from litesmith.passes.lower.decompose.loops import Inside, repeat


def scan(
    x: Expr,
    axis: int,
    combine: Callable[[Expr, Expr], Expr],
    neutral: float,
    *,
    exclusive: bool = False,
    reverse: bool = False,
) -> Expr:
    """A Hillis-Steele scan: combines each element with the one 1, 2, 4, ... places before it."""
    length, places = x.dim(axis), x.places(axis)

    def earlier(x: Expr, places: Expr, gap: Expr | int) -> Expr:
        source = places + gap if reverse else places - gap
        inside = source.at_most(length - 1) if reverse else source.at_least(0)
        return source.equals(inside).choose(x.gather(inside.reshape(-1), axis), neutral)

    def step(inside: Inside, gap: Expr, x: Expr) -> list[Expr]:
        return [gap * 2, combine(x, earlier(x, inside(places), gap))]

    if exclusive:
        x = earlier(x, places, 1)
    if not length.value.is_known:
        return repeat([length.constant(1), x], lambda gap, _: gap < length, step)[1]
    for level in range(max(length.value.scalar_int - 1, 0).bit_length()):
        x = combine(x, earlier(x, places, 1 << level))
    return x


@RULES.rule(tf.Cumprod)
def cumulative_product(op: Scan, x: Expr, axis: Expr) -> Expr:
    return scan(x, op.axis.scalar_int, Expr.__mul__, 1, exclusive=op.exclusive, reverse=op.reverse)


@RULES.rule(tf.CumulativeLogsumexp)
def cumulative_log_sum_exp(op: Scan, x: Expr, axis: Expr) -> Expr:
    def add(a: Expr, b: Expr) -> Expr:
        gap = a.equals(b).choose(0, -abs(a - b))  # Equal infinities have no difference.
        return a.at_least(b) + (gap.exp() + 1).log()

    return scan(x, op.axis.scalar_int, add, -math.inf, exclusive=op.exclusive, reverse=op.reverse)


@RULES.rule(tf.EuclideanNorm)
def euclidean_norm(op: tf.EuclideanNorm, x: Expr, axes: Expr) -> Expr:
    return (x * x).op(tf.Sum, axes, keep_dims=op.keep_dims).cast(dtypes.F32).sqrt().cast(x.dtype)


@RULES.formula(tf.L2Loss)
def l2_loss(x: Expr) -> Expr:
    return (x * x).sum(range(x.rank)) / 2


@RULES.rule(training.BiasAddGrad)
def bias_gradient(op: training.BiasAddGrad, x: Expr) -> Expr:
    return x.sum(axis for axis in range(x.rank) if axis != op.channel_axis % x.rank)


@RULES.formula(training.SoftmaxCrossEntropyWithLogits)
def cross_entropy(logits: Expr, labels: Expr) -> list[Expr]:
    return [mul_no_nan(logits.log_softmax(), -labels).sum(-1), logits.softmax() - labels]


@RULES.formula(training.SparseSoftmaxCrossEntropyWithLogits)
def sparse_cross_entropy(logits: Expr, labels: Expr) -> list[Expr]:
    hits = labels.op(tf.OneHot, logits.dim(1), logits.constant(1), logits.constant(0), axis=-1)
    is_valid = ((labels >= 0) & (labels < logits.dim(1).cast(labels.dtype))).expand(-1)
    return cross_entropy(logits, is_valid.choose(hits, math.nan))
