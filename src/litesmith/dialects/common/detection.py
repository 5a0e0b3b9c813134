"""The last step of an SSD detector, which LiteRT has as the custom op TFLite_Detection_PostProcess."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from litesmith.dialects.common.boxes import BoxSelection, suppress, zero_padded
from litesmith.ir import Array, Operand, Shape, dtypes

DETECTION_POST_PROCESS = "TFLite_Detection_PostProcess"


class DetectionSettings(NamedTuple):
    """The op's options, under the names that the kernel reads."""

    max_detections: int
    max_classes_per_detection: int
    num_classes: int
    nms_score_threshold: float
    nms_iou_threshold: float
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float
    use_regular_nms: bool = False
    detections_per_class: int = 100


class DetectionPostProcess(BoxSelection):
    """Decodes boxes against their anchors and suppresses overlaps. Gives boxes, classes, scores and their count.

    Rows past the count are zeros here. The kernel may leave whatever was in memory there.
    """

    encodings = Operand(0)
    scores = Operand(1)
    anchors = Operand(2)
    is_foldable = False
    data_slice = slice(None)
    result_dtype = (dtypes.F32, dtypes.F32, dtypes.F32, dtypes.F32)

    @property
    def options(self) -> Mapping[str, Any]:
        return self.attrs

    @property
    def settings(self) -> DetectionSettings:
        options = dict(DetectionSettings._field_defaults) | dict(self.options)
        for name in DetectionSettings._fields:
            if not isinstance(options.get(name), (int, float)):
                raise self.invalid(f"requires a number as its option '{name}'")
        kinds = {name: float if name.endswith(("_threshold", "_scale")) else int for name in DetectionSettings._fields}
        return DetectionSettings._make(kind(options[name]) for name, kind in kinds.items())

    def infer_shape(self) -> list[Shape | None]:
        # These checks are not the verifier's, so that MLIR text with made-up shapes still opens.
        settings = self.settings
        if len(self.operands) != 3:
            raise self.invalid(f"requires box encodings, scores and anchors, but has {len(self.operands)} operands")
        if min(settings.max_detections, settings.max_classes_per_detection, settings.num_classes) < 1:
            raise self.invalid("requires positive numbers of detections and of classes")
        if any(x.type.dims is not None and x.rank != rank for x, rank in zip(self.operands, (3, 3, 2), strict=True)):
            raise self.invalid("requires box encodings and scores of rank 3, and anchors of rank 2")
        batch, _, classes = self.scores.type.dims or (None, None, None)
        if isinstance(batch, int) and batch != 1:
            raise self.invalid(f"requires a batch of 1, but its scores are a {self.scores.type}")
        if isinstance(classes, int) and classes - settings.num_classes not in (0, 1):
            raise self.invalid(f"has {classes} scores for each box, but {settings.num_classes} classes")
        rows = settings.max_detections * settings.max_classes_per_detection
        return [(1, rows, 4), (1, rows), (1, rows), (1,)]

    def evaluate(self, encodings: Array, scores: Array, anchors: Array) -> list[Array]:
        settings = self.settings
        (encodings,), (scores,) = encodings, scores
        offsets = encodings[:, :4] / [settings.y_scale, settings.x_scale, settings.h_scale, settings.w_scale]
        centres = (offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(encodings.dtype)
        halves = (0.5 * np.exp(offsets[:, 2:]) * anchors[:, 2:]).astype(encodings.dtype)
        boxes = np.concatenate([centres - halves, centres + halves], 1)
        scores = scores[:, scores.shape[1] - settings.num_classes :]  # Without the background's.
        pick = _best_of_each_class if settings.use_regular_nms else _best_boxes
        rows, classes, count = pick(boxes, scores, settings)
        length = settings.max_detections * settings.max_classes_per_detection
        found = (
            np.where(classes[:, None] < 0, 0, boxes[rows]),
            np.maximum(classes, 0),
            scores[rows, classes] * (classes >= 0),
        )
        return [*(zero_padded(each, length)[None] for each in found), np.array([count])]


def _kept(boxes: Array, scores: Array, most: int, settings: DetectionSettings) -> Array:
    """Returns the boxes that survive suppression. Unlike in TensorFlow, a score at the threshold is kept."""
    least = float(np.nextafter(scores.dtype.type(settings.nms_score_threshold), -np.inf))
    return suppress(boxes, scores, most, settings.nms_iou_threshold, least)[0]


def _best_boxes(boxes: Array, scores: Array, settings: DetectionSettings) -> tuple[Array, Array, int]:
    """The fast form: one suppression by each box's best score, and then some rows for each box. -1 is no class."""
    kept, each = _kept(boxes, scores.max(1), settings.max_detections, settings), settings.max_classes_per_detection
    classes = np.argsort(-scores[kept], 1, kind="stable")[:, :each]
    classes = np.pad(classes, [(0, 0), (0, each - classes.shape[1])], constant_values=-1)
    return kept.repeat(each), classes.ravel(), len(kept)


def _best_of_each_class(boxes: Array, scores: Array, settings: DetectionSettings) -> tuple[Array, Array, int]:
    """The regular form: a suppression for each class, and then the best of all that are left."""
    kept = [_kept(boxes, column, settings.detections_per_class, settings) for column in scores.T]
    rows, classes = np.concatenate(kept), np.repeat(np.arange(len(kept)), list(map(len, kept)))
    best = np.argsort(-scores[rows, classes], kind="stable")[: settings.max_detections]
    return rows[best], classes[best], len(best)
