"""Non-maximum suppression."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common.base import requested_shape
from litesmith.ir import Array, Op, Operand, Shape, dims


def suppress(
    boxes: Array, scores: Array, most: int, most_overlap: float, least_score: float, sigma: float = 0
) -> tuple[Array, Array]:
    """The indices and scores of the boxes that are kept, best first.

    A box goes if its overlap with a kept one exceeds `most_overlap`. With a `sigma`, overlaps also lower its score.
    """
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (high - low).prod(1)
    left = np.flatnonzero(scores > least_score)
    scores, kept = scores.copy(), list[int]()
    while len(left) and len(kept) < most:
        kept.append(best := left[scores[left].argmax()])
        left = left[left != best]
        shared = np.maximum(np.minimum(high[left], high[best]) - np.maximum(low[left], low[best]), 0).prod(1)
        overlaps = shared / np.where(shared > 0, areas[left] + areas[best] - shared, 1)
        if sigma > 0:
            scores[left] *= np.exp(-0.5 / sigma * overlaps * overlaps)
        left = left[(overlaps <= most_overlap) & (scores[left] > least_score)]
    return np.array(kept, np.int32), scores[kept]


def zero_padded(rows: Array, length: int) -> Array:
    return np.concatenate([rows, np.zeros((length - len(rows), *rows.shape[1:]), rows.dtype)])


class BoxSelection(Op):
    """An op that selects the best of many boxes. A small change in the scores can reorder its results."""


class Suppression(BoxSelection):
    boxes = Operand(0, rank=2)
    scores = Operand(1, rank=1)
    most = Operand(2)

    def kept_shape(self, padded: bool) -> Shape:
        return requested_shape(self.most) if padded else dims.unknown_shape(1)
