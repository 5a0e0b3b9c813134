"""Ranking, searching and counting."""

from __future__ import annotations

from litesmith.dialects.tf import searching as tf
from litesmith.ir import Op, Skip, dtypes
from litesmith.passes.expression import Expr, Term
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.functions import is_finite
from litesmith.passes.lower.decompose.scattering import segments, tally

_LONGEST_LINEAR_SEARCH = 32


def top_k(x: Expr, k: Term) -> list[Expr]:
    return x.results(tf.TopKV2, x.constant(k, dtypes.I32))


@RULES.rule(tf.ApproxTopK)
def approximate_top_k(op: tf.ApproxTopK, x: Expr) -> list[Expr] | Skip:
    if isinstance(size := op.operands[0].shape[op.axis], int) and size < op.k:
        return Skip("the axis has fewer than k elements")
    values, indices = top_k((x if op.is_max_k else -x).move_axis(op.axis, -1), op.k)
    return [(values if op.is_max_k else -values).move_axis(-1, op.axis), indices.move_axis(-1, op.axis)]


@RULES.rule(tf.NthElement)
def nth_element(op: tf.NthElement, x: Expr, n: Expr) -> Expr:
    return top_k(x, n + 1 if op.reverse else x.dim(-1) - n)[0].along(-1, -1)


@RULES.rule(tf.InTopKBase)
def among_top_k(op: tf.InTopKBase, predictions: Expr, targets: Expr, k: Expr | None = None) -> Expr:
    clipped = targets.clip(0, (predictions.dim(1) - 1).cast(targets.dtype))
    better = (predictions > predictions.gather(clipped.expand(-1), 1, batch_dims=1)).cast(dtypes.I32).sum(1)
    is_valid = clipped.equals(targets) & is_finite(predictions).all(1)
    return is_valid & (better < better.constant(op.attrs["k"] if k is None else k))


@RULES.rule(tf.SearchSorted)
def search_sorted(op: tf.SearchSorted, rows: Expr, values: Expr) -> Expr:
    def precede(entries: Expr, wanted: Expr) -> Expr:
        return entries < wanted if op.side == "left" else entries <= wanted

    length = op.rows.shape[1]
    if not isinstance(length, int) or length <= _LONGEST_LINEAR_SEARCH:
        return precede(rows.expand(1), values.expand(2)).cast(dtypes.I32).sum(2).cast(op.result.dtype)
    found = values.full(0, dtype=dtypes.I32)
    for level in reversed(range(length.bit_length())):
        further = (found + (1 << level)).at_most(length)
        found = precede(rows.gather(further - 1, 1, batch_dims=1), values).choose(further, found)
    return found.cast(op.result.dtype)


@RULES.rule(tf.ListDiff)
def list_difference(op: tf.ListDiff, x: Expr, y: Expr) -> list[Expr]:
    kept = x.expand(1).differs(y).all(1).op(tf.Where).reshape(-1)
    return [x.gather(kept), kept.cast(op.results[1].dtype)]


@RULES.rule(tf.UniqueWithCounts, tf.UniqueAlongAxis)
def unique_with_counts(op: Op, x: Expr, axis: Expr | None = None) -> list[Expr]:
    distinct, places = x.results(tf.Unique)
    return [distinct, *(each.cast(op.results[1].dtype) for each in (places, tally(places, distinct.dim(0))))]


@RULES.rule(tf.HistogramFixedWidth)
def histogram(op: tf.HistogramFixedWidth, values: Expr, value_range: Expr, bins: Expr) -> Expr:
    low, high, count = value_range[0], value_range[1], bins.cast(dtypes.F32)
    places = (values - low).cast(dtypes.F32) * count / (high - low).cast(dtypes.F32)
    return tally(places.clip(0, count - 1).cast(dtypes.I32), bins).cast(op.result.dtype)


@RULES.rule(tf.BinCounting)
def bin_count(op: tf.BinCounting, ids: Expr, bins: Expr, weights: Expr) -> Expr:
    is_kept, bins = ids < bins.cast(ids.dtype), bins.cast(dtypes.I32)
    ids, rows = ids.cast(dtypes.I32), ids.dims(0, -1) if op.keeps_rows else []
    places, total = (ids + ids.places(0) * bins, rows[0] * bins) if rows else (ids, bins)
    places = is_kept.choose(places, -1)
    counts = tally(places, total) if op.weights.type.size == 0 else segments("sum", weights, places, total)
    return (counts.differs(0) if op.binary_output else counts).cast(weights.dtype).reshape(*rows, bins)
