"""ONNX's non-maximum suppression."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects.common.boxes import BoxSelection, suppress
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, Operand, OptionalOperand, Shape, dims, dtypes


class NonMaxSuppression(BoxSelection, OnnxOp, name="onnx.NonMaxSuppression"):
    """Suppresses within each class of each image. The result has a row (image, class, box) for each kept box."""

    boxes = Operand(0, rank=3)
    scores = Operand(1, rank=3)
    most_per_class = OptionalOperand(2)
    most_overlap = OptionalOperand(3)
    least_score = OptionalOperand(4)
    center_point_box = Attr(False)
    result_dtype = dtypes.I64

    def verify(self) -> None:
        if self.boxes.type.shape_conflicts((self.scores.shape[0], self.scores.shape[2], 4)):
            raise self.invalid(f"has boxes {self.boxes.type} that do not fit the scores {self.scores.type}")

    def infer_shape(self) -> Shape:
        return dims.unknown(), 3

    def evaluate(self, boxes: Array, scores: Array, *limits: Array | None) -> Array:
        given = zip([*limits, None, None, None], (0, 0, -math.inf), strict=False)
        most, overlap, least = (default if limit is None else limit.item() for limit, default in given)
        if boxes.shape != (len(scores), scores.shape[2], 4) or not 0 <= overlap <= 1:
            raise ValueError("the boxes do not fit the scores, or the overlap threshold is not from 0 to 1")
        if self.center_point_box:
            boxes = np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)
        rows = [
            (image, label, box)
            for image, label in np.ndindex(scores.shape[:2])
            for box in suppress(boxes[image], scores[image, label], int(most), overlap, least)[0]
        ]
        return np.array(rows, np.int64).reshape(-1, 3)
