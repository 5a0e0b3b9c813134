"""The tfl forms of non-maximum suppression."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import (
    boxes,
)
from litesmith.ir import Array, DType, Operand, Shape, dtypes


class NonMaxSuppression(boxes.Suppression):
    """LiteRT's suppression. Unlike TensorFlow's it pads, drops a box at the threshold, and repeats empty boxes."""

    most_overlap = Operand(3)
    least_score = Operand(4)

    def kept(self, corners: Array, all_scores: Array, most: Array, overlap: Array, *rest: Array) -> list[Array]:
        just_below = np.nextafter(overlap, -1, dtype=overlap.dtype).item()
        indices, scores = boxes.suppress(
            corners, all_scores, most.item(), just_below, *(value.item() for value in rest)
        )
        flat = np.flatnonzero((corners[indices, :2] == corners[indices, 2:]).any(1))
        if len(flat):
            picks = np.minimum(np.arange(min(most.item(), (all_scores > rest[0]).sum())), flat[0])
            indices, scores = indices[picks], scores[picks]
        return [boxes.zero_padded(indices, most.item()), boxes.zero_padded(scores, most.item()), np.array(len(indices))]


class NonMaxSuppressionV4(NonMaxSuppression, name="tfl.non_max_suppression_v4"):
    result_dtype = (dtypes.I32, dtypes.I32)

    def infer_shape(self) -> list[Shape | None]:
        return [self.kept_shape(padded=True), ()]

    def evaluate(self, *operands: Array) -> list[Array]:
        return self.kept(*operands)[::2]


class NonMaxSuppressionV5(NonMaxSuppression, name="tfl.non_max_suppression_v5"):
    sigma = Operand(5)

    def infer_dtype(self) -> list[DType]:
        return [dtypes.I32, self.scores.dtype, dtypes.I32]

    def infer_shape(self) -> list[Shape | None]:
        return [*[self.kept_shape(padded=True)] * 2, ()]

    def evaluate(self, *operands: Array) -> list[Array]:
        return self.kept(*operands)
