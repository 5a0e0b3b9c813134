"""Non-maximum suppression.

The builtin differs from TensorFlow in four ways, which these rules make up for: it always pads its results, it takes
boxes of equal score in no set order, it drops a box whose overlap just equals the threshold, and it applies that
threshold in soft suppression too.
"""

from __future__ import annotations

import math

import numpy as np

from litesmith.ir import dtypes
from litesmith.ops.tf import boxes as tf
from litesmith.ops.tf.scattering import XlaDynamicUpdateSlice
from litesmith.ops.tfl import rare as tfl
from litesmith.passes.decompose.loops import Inside, repeat
from litesmith.passes.decompose.searching import top_k
from litesmith.passes.expression import Expr, Formulas, Term

RULES = Formulas()


def _just_above(threshold: Expr) -> Expr:
    if threshold.value.is_known:
        return threshold.constant(max(np.nextafter(threshold.value.array, np.float32(2)), 1e-30))
    return (threshold * (1 + 2**-23)).at_least(1e-30)


def _suppress(boxes: Expr, scores: Expr, most: Expr, overlap: Expr, least_score: Term) -> tuple[Expr, Expr]:
    """The indices of the kept boxes, padded with anything to `most`, and their count."""
    # A spare box that never wins keeps the tensors from being empty, which TOPK_V2 and GATHER do not take.
    boxes, scores = boxes.pad({0: (0, 1)}), (scores > least_score).choose(scores, -math.inf).pad({0: (0, 1)}, -math.inf)
    ordered, order = top_k(scores, scores.dim(0))
    ranks = (ordered > -math.inf).choose(-scores.count(scores.dim(0)).cast(dtypes.F32), -math.inf)
    kept, count = boxes.gather(order).results(tfl.NonMaxSuppressionV4, ranks, most, _just_above(overlap), -math.inf)
    return order.gather(kept), count


@RULES.rule(tf.NonMaxSuppression)
def non_max_suppression(op: tf.NonMaxSuppression, boxes: Expr, scores: Expr, most: Expr, *limits: Expr) -> list[Expr]:
    overlap, least_score, sigma = [*limits, *map(scores.constant, (op.iou_threshold, -math.inf, 0)[len(limits) :])]
    if sigma.value.uniform == 0:
        indices, count = _suppress(boxes, scores, most, overlap, least_score)
        if op.pad_to_max_output_size:
            is_kept = most.count(most) < count
            scores = is_kept.choose(scores.pad({0: (0, 1)}).gather(indices), 0)
            indices = is_kept.choose(indices, 0)
        else:
            indices = indices[:count]
            scores = scores.gather(indices)
    else:
        overlap = (sigma > 0).choose(2, _just_above(overlap))
        indices, scores, count = boxes.results(tfl.NonMaxSuppressionV5, scores, most, overlap, least_score, sigma)
        if not op.pad_to_max_output_size:
            indices, scores = indices[:count], scores[:count]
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

    _, table = repeat([rows.constant(0), rows.full(-1, [rows, per_class])], lambda row: row < rows, step)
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
