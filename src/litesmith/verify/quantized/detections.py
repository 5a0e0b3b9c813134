"""Matches a quantized detector's detections with the float one's.

A detector lists its boxes by score, so the least noise reorders them, and the weak ones at the end differ after any
rounding. What its user sees is whether each confident detection is still there, and whether there are new ones.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from litesmith.ir import Array

_LEAST_OVERLAP = 0.5
_FAINT, _CONFIDENT = 0.25, 0.5
"""The confidence threshold is half of the float model's best score, clamped between these two."""

_SCORE_SLACK = 0.8
"""A confident detection's partner needs only this share of that score, or noise at the threshold would count."""

_TIE = 0.05
_LEAST_CAPACITY = 8
_MOST_IN_A_ROW = 7  # A box, a score, a class and an image's number.
_LEAST_ANCHORS = 16


class Detections(NamedTuple):
    """The detections of one call, one in each row."""

    boxes: Array  # Two corners, or a centre and a size.
    scores: Array
    classes: Array
    images: Array  # Which of the batch each is in.


class DetectionLayout(NamedTuple):
    """Which outputs hold a suppressing detector's boxes, scores and classes, as (output, column)."""

    boxes: tuple[str, int]
    scores: tuple[str, int] | None
    classes: tuple[str, int] | None
    outputs: tuple[str, ...]  # All that have a row for each detection.
    counter: str | None = None  # How many rows of each image are detections. The others may hold anything.

    def read(self, outputs: Mapping[str, Array]) -> Detections:
        name, start = self.boxes
        shape, boxes = outputs[name].shape, self.rows(outputs, name)[:, start : start + 4]
        scores, classes = (
            np.ones(len(boxes)) if place is None else self.rows(outputs, place[0])[:, place[1]]
            for place in (self.scores, self.classes)
        )
        return Detections(boxes, scores, classes, np.arange(len(boxes)) // max(shape[-2], 1))

    def rows(self, outputs: Mapping[str, Array], name: str) -> Array:
        array, rank = outputs[name], outputs[self.boxes[0]].ndim - 1
        rows = array.reshape(math.prod(array.shape[:rank]), math.prod(array.shape[rank:]))
        if self.counter is None:
            return rows
        is_found = np.arange(array.shape[rank - 1]) < outputs[self.counter].reshape(-1, 1)
        return np.where(is_found.reshape(-1, 1), rows, 0)


def find_layout(want: Sequence[Mapping[str, Array]]) -> DetectionLayout | None:
    """The layout of each call's outputs that follow a suppression; None if there are no boxes among them."""
    widths = {name: a.shape[-1] for name, a in want[0].items() if a.ndim >= 2 and a.dtype.kind == "f"}
    holders = [name for name in sorted(widths, key=widths.__getitem__) if 4 <= widths[name] <= _MOST_IN_A_ROW]
    if not holders:
        return None
    boxes = next((name for name in holders if "box" in name.lower()), holders[0])

    def has_rows(name: str) -> bool:
        return all(
            each[name].dtype.kind in "iuf" and each[name].shape[: each[boxes].ndim - 1] == each[boxes].shape[:-1]
            for each in want
        )

    def is_count(name: str) -> bool:
        return not has_rows(name) and all(
            each[name].ndim <= 1
            and each[name].size == math.prod(each[boxes].shape[:-2])
            and np.isin(each[name], np.arange(each[boxes].shape[-2] + 1)).all()
            for each in want
        )

    start, counter = int(widths[boxes] == _MOST_IN_A_ROW), next(filter(is_count, want[0]), None)
    layout = DetectionLayout((boxes, start), None, None, tuple(filter(has_rows, want[0])), counter)
    for name in layout.outputs:
        rows = np.concatenate([layout.rows(each, name) for each in want])
        columns = range(layout.boxes[1] + 4, rows.shape[1]) if name == boxes else range(rows.shape[1] == 1)
        for column in columns:
            values = rows[:, column]
            if not np.array_equal(values, np.rint(values)):
                layout = layout._replace(scores=layout.scores or (name, column))
            elif "class" in name.lower() or (
                layout.classes is None and values.max(initial=0) < 100 and "ind" not in name
            ):
                layout = layout._replace(classes=(name, column))
    return layout


def find_anchor_axis(want: Sequence[Array]) -> int | None:
    """For a detector's output before suppression: the axis that holds a box's four numbers and then its scores."""
    if any(array.ndim != 3 or array.shape[1:] != want[0].shape[1:] for array in want):
        return None
    for axis in (2, 1):
        rows = (np.moveaxis(array, axis, -1) for array in want)
        if want[0].shape[axis] > 4 and want[0].shape[3 - axis] >= _LEAST_ANCHORS and all(map(_holds_anchors, rows)):
            return axis
    return None


def _holds_anchors(rows: Array) -> bool:
    scores = rows[..., 4:]
    is_confident = scores.max(-1) >= _CONFIDENT
    return bool(scores.min() >= 0 and scores.max() <= 1 and np.all(rows[is_confident][:, 2:4] > 0))


def read_anchors(array: Array, axis: int, like: Array) -> Detections:
    """Anchors as detections. Each gets its own image number, to match only itself. `like` is the float output."""
    rows, wanted = (np.moveaxis(each, axis, -1).reshape(-1, each.shape[axis]) for each in (array, like))
    # If most anchors claim some class, the classes are conditional on the first score, which says "an object is here".
    has_objectness = rows.shape[1] > 5 and np.median(wanted[:, 5:].max(1)) > 10 * np.median(wanted[:, 4]) + 0.05
    scores = rows[:, 4:5] * rows[:, 5:] if has_objectness else rows[:, 4:]
    return Detections(rows[:, :4], scores.max(1), np.zeros(len(rows)), np.arange(len(rows)))


class Matcher:
    """Pairs detections. The float model's detections set the confidence threshold, and show the format of boxes."""

    def __init__(self, want: Sequence[Detections]) -> None:
        best = max(float(each.scores.max(initial=0)) for each in want)
        self._least_score = min(_CONFIDENT, max(_FAINT, best / 2)) if best <= 1 else best / 2
        lengths = {len(each.scores) for each in want}
        self._is_cut_off = len(lengths) == 1 and lengths.pop() >= _LEAST_CAPACITY
        boxes = np.concatenate([each.boxes[each.scores >= self._least_score] for each in want])
        self._has_sizes = bool(len(boxes) and np.mean(np.any(boxes[:, 2:] < boxes[:, :2], 1)) > 0.1)

    def match(self, want: Detections, got: Detections) -> tuple[list[tuple[int, int]], int]:
        """The pairs of rows that are one detection, and how many confident detections of either side have no pair."""
        pairs, unmatched = [], 0
        is_free = [np.ones(len(want.scores), bool), np.ones(len(got.scores), bool)]
        for side, (own, other) in enumerate(((want, got), (got, want))):
            for row in self._confident(own):
                if not is_free[side][row]:
                    continue
                is_free[side][row] = False
                candidates = np.flatnonzero(is_free[1 - side] & (other.images == own.images[row]))
                candidates = candidates[other.classes[candidates] == own.classes[row]]
                candidates = candidates[other.scores[candidates] >= _SCORE_SLACK * self._least_score]
                overlaps = self._overlaps(own.boxes[row], other.boxes[candidates])
                if overlaps.max(initial=0) < _LEAST_OVERLAP:
                    unmatched += not self._is_crowded_out(
                        own.scores[row], other.scores[other.images == own.images[row]]
                    )
                    continue
                partner = int(candidates[overlaps.argmax()])
                is_free[1 - side][partner] = False
                pairs.append((partner, row) if side else (row, partner))
        return pairs, unmatched

    def _is_crowded_out(self, score: float, listed: Array) -> bool:
        """Whether a detection may have lost a tie for the last row of a list that has a fixed length."""
        is_full = self._is_cut_off and len(listed) >= _LEAST_CAPACITY and 0 < listed.min() < 1
        return bool(is_full and abs(score - listed.min()) <= _TIE)

    def _confident(self, found: Detections) -> list[int]:
        """The rows of the confident detections, the best first. A box with no area is padding."""
        low, high = self._corners(found.boxes)
        rows = np.flatnonzero((found.scores >= self._least_score) & (found.scores > 0) & np.all(high > low, -1))
        return list(rows[np.argsort(-found.scores[rows], kind="stable")].tolist())

    def _corners(self, boxes: Array) -> tuple[Array, Array]:
        first, second = boxes[..., :2], boxes[..., 2:]
        if self._has_sizes:
            return first - second / 2, first + second / 2
        return np.minimum(first, second), np.maximum(first, second)

    def _overlaps(self, box: Array, others: Array) -> Array:
        (low, high), (lows, highs) = self._corners(box), self._corners(others)
        shared = np.maximum(np.minimum(high, highs) - np.maximum(low, lows), 0).prod(-1)
        return np.asarray(np.nan_to_num(shared / ((high - low).prod() + np.abs(highs - lows).prod(-1) - shared)))
