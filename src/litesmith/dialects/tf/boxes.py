"""The tf forms of non-maximum suppression."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from litesmith.dialects.common import detection, named, requested_shape, require_equal, shape_of_rank
from litesmith.dialects.common.boxes import BoxSelection, Suppression, suppress, zero_padded
from litesmith.ir import Array, Attr, Dim, DType, Operand, OptionalOperand, Shape, dims, dtypes


class NonMaxSuppression(Suppression):
    """The base of all versions, each of which has more operands or results than the one before."""

    most_overlap = OptionalOperand(3)
    least_score = OptionalOperand(4)
    sigma = OptionalOperand(5)
    iou_threshold = Attr(0.5)
    pad_to_max_output_size = Attr(False)
    result_names: ClassVar[tuple[str, ...]] = ("selected_indices",)

    def infer_dtype(self) -> list[DType]:
        return [self.scores.dtype if name == "selected_scores" else dtypes.I32 for name in self.result_names]

    def infer_shape(self) -> list[Shape | None]:
        kept = self.kept_shape(self.pad_to_max_output_size)
        return [() if name == "valid_outputs" else kept for name in self.result_names]

    def evaluate(self, boxes: Array, scores: Array, most: Array, *limits: Array) -> list[Array]:
        require_equal("the numbers of boxes and of scores", len(boxes), len(scores))
        given = [limit.item() for limit in limits]
        overlap, score, sigma = given + [self.iou_threshold, -math.inf, 0][len(given) :]
        indices, scores = suppress(boxes, scores, most.item(), math.inf if sigma > 0 else overlap, score, sigma)
        length = most.item() if self.pad_to_max_output_size else len(indices)
        results = {
            "selected_indices": zero_padded(indices, length),
            "selected_scores": zero_padded(scores, length),
            "valid_outputs": np.array(len(indices)),
        }
        return [results[name] for name in self.result_names]


named("tf.NonMaxSuppression", NonMaxSuppression)
named("tf.NonMaxSuppressionV2", NonMaxSuppression)
named("tf.NonMaxSuppressionV3", NonMaxSuppression)
NonMaxSuppressionV4 = named(
    "tf.NonMaxSuppressionV4", NonMaxSuppression, result_names=("selected_indices", "valid_outputs")
)
named(
    "tf.NonMaxSuppressionV5", NonMaxSuppression, result_names=("selected_indices", "selected_scores", "valid_outputs")
)


class CombinedNonMaxSuppression(BoxSelection, name="tf.CombinedNonMaxSuppression"):
    """Suppresses within each class of each image, then keeps each image's best boxes."""

    boxes = Operand(0, rank=4)
    scores = Operand(1, rank=3)
    most_per_class = Operand(2)
    most = Operand(3)
    most_overlap = Operand(4)
    least_score = Operand(5)
    pad_per_class = Attr(False)
    clip_boxes = Attr(True)
    result_names = ("nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections")
    result_dtype = (dtypes.F32, dtypes.F32, dtypes.F32, dtypes.I32)

    def length(self, most: Dim, per_class: Dim, classes: Dim) -> Dim:
        return dims.minimum(most, per_class * classes) if self.pad_per_class else most

    def infer_shape(self) -> list[Shape | None]:
        batch, _, classes = shape_of_rank(self.scores, 3)
        length = self.length(requested_shape(self.most)[0], requested_shape(self.most_per_class)[0], classes)
        return [(batch, length, 4), (batch, length), (batch, length), (batch,)]

    def evaluate(self, boxes: Array, scores: Array, per_class: Array, most: Array, *limits: Array) -> list[Array]:
        require_equal("the numbers of boxes and of scores", boxes.shape[:2], scores.shape[:2])
        length = dims.static(self.length(most.item(), per_class.item(), scores.shape[2]))
        boxes = np.broadcast_to(boxes, (*scores.shape, 4))
        table, counts = np.zeros((len(scores), length, 6), scores.dtype), np.zeros(len(scores))
        for image in range(len(scores)):
            found = []
            for label in range(scores.shape[2]):
                corners = boxes[image, :, label]
                kept, values = suppress(corners, scores[image, :, label], per_class.item(), *map(float, limits))
                found.append(np.column_stack([corners[kept], values, np.full(len(kept), label)]))
            rows = np.concatenate(found)
            rows = rows[np.argsort(-rows[:, 4], kind="stable")[:length]]
            table[image, : len(rows)], counts[image] = rows, len(rows)
        return [table[..., :4].clip(0, 1) if self.clip_boxes else table[..., :4], table[..., 4], table[..., 5], counts]


class DetectionPostProcess(detection.DetectionPostProcess, name=f"tf.{detection.DETECTION_POST_PROCESS}"):
    pass
