"""Scans, norms, losses and random numbers."""

from __future__ import annotations

import math
from collections.abc import Callable

from litesmith.dialects import tf
from litesmith.dialects.common import Scan
from litesmith.dialects.tf import randomness, training
from litesmith.ir import Skip, dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.functions import mul_no_nan
from litesmith.passes.lower.decompose.loops import Inside, repeat
from litesmith.passes.lower.decompose.special import erfinv


def _scan(op: Scan, x: Expr, combine: Callable[[Expr, Expr], Expr], neutral: float) -> Expr:
    """A Hillis-Steele scan: combines each element with the one 1, 2, 4, ... places before it."""
    axis = op.axis.scalar_int
    length, places = x.dim(axis), x.places(axis)

    def earlier(x: Expr, places: Expr, gap: Expr | int) -> Expr:
        source = places + gap if op.reverse else places - gap
        inside = source.at_most(length - 1) if op.reverse else source.at_least(0)
        return source.equals(inside).choose(x.gather(inside.reshape(-1), axis), neutral)

    def step(inside: Inside, gap: Expr, x: Expr) -> list[Expr]:
        return [gap * 2, combine(x, earlier(x, inside(places), gap))]

    if op.exclusive:
        x = earlier(x, places, 1)
    if not length.value.is_known:
        return repeat([length.constant(1), x], lambda gap, _: gap < length, step)[1]
    for level in range(max(length.value.scalar_int - 1, 0).bit_length()):
        x = combine(x, earlier(x, places, 1 << level))
    return x


@RULES.rule(tf.Cumprod)
def cumulative_product(op: Scan, x: Expr, axis: Expr) -> Expr:
    return _scan(op, x, lambda a, b: a * b, 1)


@RULES.rule(tf.CumulativeLogsumexp)
def cumulative_log_sum_exp(op: Scan, x: Expr, axis: Expr) -> Expr:
    def add(a: Expr, b: Expr) -> Expr:
        gap = a.equals(b).choose(0, -abs(a - b))  # Equal infinities have no difference.
        return a.at_least(b) + (gap.exp() + 1).log()

    return _scan(op, x, add, -math.inf)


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
    labels = labels.expand(-1)
    hits = labels.equals(logits.places(1).cast(labels.dtype)).cast(logits.dtype)
    is_valid = (labels >= 0) & (labels < logits.dim(1).cast(labels.dtype))
    return cross_entropy(logits, is_valid.choose(hits, math.nan))


@RULES.rule(randomness.RandomUniformInt)
def random_integers(op: randomness.RandomUniformInt, shape: Expr, low: Expr, high: Expr) -> Expr | Skip:
    span = high - low
    if not span.value.is_known or span.value.scalar_int <= 1 << 16:
        uniform = shape.op(randomness.RandomUniform, seed=op.seed, seed2=op.seed2)
        return (uniform * span.cast(dtypes.F32)).cast(low.dtype).at_most(span - 1) + low
    return Skip("its range is too wide to be drawn evenly from float32 numbers")


@RULES.rule(randomness.TruncatedNormal)
def truncated_normal(op: randomness.TruncatedNormal, shape: Expr) -> Expr:
    uniform = shape.op(randomness.RandomUniform, seed=op.seed, seed2=op.seed2)
    return (erfinv((uniform * 2 - 1) * math.erf(math.sqrt(2))) * math.sqrt(2)).cast(op.result.dtype)
