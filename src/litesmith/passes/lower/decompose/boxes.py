"""Lowers non-maximum suppression.

These rules compensate for four differences between the builtin and TensorFlow. The builtin always pads its results.
It takes boxes of equal score in no fixed order. It drops a box whose overlap equals the threshold, in soft suppression
too. And it selects a box repeatedly unless the box suppresses itself, which a box with no area never does.
"""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tf import boxes as tf
from litesmith.dialects.tf.scattering import XlaDynamicUpdateSlice
from litesmith.ir import dtypes
from litesmith.passes.expression import Expr, Formulas
from litesmith.passes.lower.decompose.loops import Inside, repeat
from litesmith.passes.lower.decompose.searching import top_k

RULES = Formulas()


_FAR_AWAY = -(2.0**23)


def _just_above(threshold: Expr) -> Expr:
    if threshold.value.is_known:
        return threshold.constant(np.nextafter(threshold.value.array, np.float32(2))).clip(1e-30, 1)
    return (threshold * (1 + 2**-23)).clip(1e-30, 1)


def _suppress(boxes: Expr, scores: Expr, most: Expr, overlap: Expr, least_score: Expr) -> tuple[Expr, Expr]:
    """The indices of the kept boxes, padded with anything to `most`, and their count."""
    # Add a box that is never selected, because TOPK_V2 and GATHER reject empty tensors.
    boxes, scores = boxes.pad({0: (0, 1)}), scores.pad({0: (0, 1)}, -math.inf)
    ordered, order = top_k(scores, scores.dim(0))
    boxes, ranks = boxes.gather(order), scores.count(scores.dim(0)).cast(dtypes.F32)
    stand_ins = ranks.expand(1) * (1, 0, 1, 0) + np.array([0, _FAR_AWAY, 1, _FAR_AWAY + 1])
    never_suppresses = (boxes[:, 2:] - boxes[:, :2]).prod(1, keep_dims=True).equals(0) | (overlap >= 1)
    kept, count = never_suppresses.choose(stand_ins, boxes).results(
        tfl.NonMaxSuppressionV4,
        (ordered > least_score).choose(-ranks, -math.inf),
        most,
        _just_above(overlap),
        -math.inf,
    )
    return order.gather(kept), count


def _suppress_softly(boxes: Expr, scores: Expr, most: Expr, overlap: Expr, least: Expr, sigma: Expr) -> list[Expr]:
    """The count of the kept boxes, and their indices and scores, padded with zeros."""
    boxes, scores = boxes.pad({0: (0, 1)}), scores.pad({0: (0, 1)}, -math.inf)
    low, high = boxes[:, :2].at_most(boxes[:, 2:]), boxes[:, :2].at_least(boxes[:, 2:])
    areas, places, slots = (high - low).prod(1), scores.places(0), most.count(most)
    decay, overlap = (sigma > 0).choose(-0.5 / sigma, 0), (sigma > 0).choose(2, overlap)

    def step(inside: Inside, count: Expr, indices: Expr, kept: Expr, live: Expr) -> list[Expr]:
        best = live.argmax(0)
        sides = inside(high).gather(best).at_most(high) - inside(low).gather(best).at_least(low)
        shared = sides.at_least(0).prod(1)
        overlaps = (shared > 0).choose(shared / (inside(areas).gather(best) + areas - shared), 0)
        stays = best.differs(places) & (overlaps <= overlap) & (live > least)
        lowered, is_next = stays.choose(live * (overlaps * overlaps * decay).exp(), -math.inf), count.equals(slots)
        return [count + 1, is_next.choose(best, indices), is_next.choose(live.gather(best), kept), lowered]

    start = [most.constant(0), slots.full(0), slots.full(0, dtype=scores.dtype), scores]
    return repeat(start, lambda count, _, __, live: (count < most) & (live.max(0) > least), step)[:3]


@RULES.rule(tf.NonMaxSuppression)
def non_max_suppression(op: tf.NonMaxSuppression, boxes: Expr, scores: Expr, most: Expr, *limits: Expr) -> list[Expr]:
    overlap, least_score, sigma = [*limits, *map(scores.constant, (op.iou_threshold, -math.inf, 0)[len(limits) :])]
    if sigma.value.uniform == 0:
        indices, count = _suppress(boxes, scores, most, overlap, least_score)
        scores = scores.pad({0: (0, 1)}).gather(indices)
    else:
        count, indices, scores = _suppress_softly(boxes, scores, most, overlap, least_score, sigma)
    indices, scores = (
        (most.count(most) < count).choose(each, 0) if op.pad_to_max_output_size else each[:count]
        for each in (indices, scores)
    )
    results = {"selected_indices": indices, "selected_scores": scores, "valid_outputs": count}
    return [results[name] for name in op.result_names]


@RULES.rule(tf.CombinedNonMaxSuppression)
def combined_non_max_suppression(
    op: tf.CombinedNonMaxSuppression,
    boxes: Expr,
    scores: Expr,
    per_class: Expr,
    most: Expr,
    overlap: Expr,
    least_score: Expr,
) -> list[Expr]:
    """A loop over each class of each image fills a table of kept boxes, and one top k merges the classes."""
    (batch, count, classes), sets = scores.dims(), boxes.dim(2)
    most = most.at_most(per_class * classes) if op.pad_per_class else most
    boxes = boxes.transpose(0, 2, 1, 3).reshape(batch * sets, count, 4)
    scores = scores.transpose(0, 2, 1).reshape(batch * classes, count)
    rows = scores.dim(0)

    def step(inside: Inside, row: Expr, table: Expr) -> list[Expr]:
        corners = inside(boxes).gather(row // classes * sets + row % sets)
        kept, found = _suppress(corners, inside(scores).gather(row), per_class, overlap, least_score)
        kept = (row.count(per_class) < found).choose(kept, -1)
        return [row + 1, table.op(XlaDynamicUpdateSlice, kept.expand(0), row * (1, 0))]

    _, table = repeat([rows.constant(0), rows.full(-1, [rows, per_class])], lambda row, _: row < rows, step)
    found_scores = (table >= 0).choose(scores.gather(table.at_least(0), 1, batch_dims=1), -math.inf)
    slots = classes * per_class
    best_scores, best = top_k(
        found_scores.reshape(batch, slots).pad({1: (0, (most - slots).at_least(0))}, -math.inf), most
    )
    is_valid, best = best_scores > -math.inf, best.at_most(slots - 1)
    labels, picks = best // per_class, table.reshape(batch, slots).gather(best, 1, batch_dims=1).at_least(0)
    corners = boxes.reshape(batch, sets * count, 4).gather(labels % sets * count + picks, 1, batch_dims=1)
    return [
        is_valid.expand(-1).choose(corners.clip(0, 1) if op.clip_boxes else corners, 0),
        is_valid.choose(best_scores, 0),
        is_valid.choose(labels.cast(dtypes.F32), 0),
        is_valid.cast(dtypes.I32).sum(1),
    ]
