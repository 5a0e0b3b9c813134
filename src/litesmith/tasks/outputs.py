"""For each task, what the model's outputs are and how MediaPipe wants them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects.common.builder import TensorBuilder
from litesmith.dialects.common.detection import DetectionPostProcess
from litesmith.dialects.tf.boxes import CombinedNonMaxSuppression
from litesmith.errors import ConversionError
from litesmith.formats.tflite import model_metadata as metadata
from litesmith.formats.tflite.flatbuffer import Row
from litesmith.importers.adapters import Adapter
from litesmith.importers.channels_last import TO_CHANNELS_LAST
from litesmith.ir import Array, Function, Op, Value, dtypes

LABELS_FILE = "labels.txt"

# The names by which MediaPipe knows a detector's outputs, in the order of each op's results.
_BOXES, _CLASSES, _SCORES, _COUNT = "location", "category", "score", "number of detections"
_ROLES = {
    CombinedNonMaxSuppression: (_BOXES, _SCORES, _CLASSES, _COUNT),
    DetectionPostProcess: (_BOXES, _CLASSES, _SCORES, _COUNT),
}
_LEFT_TOP_RIGHT_BOTTOM = (1, 0, 3, 2)  # Where those stand in a box of either op.
_MOST_RATIO = 4  # A typical coordinate beyond it is in pixels, and not a share of the image.

Probe = Callable[[Value], Array]
"""Gives the elements of a value when the model runs on some image."""


class Head(NamedTuple):
    """The metadata of the outputs, and the steps that some of them need."""

    rows: list[Row]
    adapters: Mapping[str, Adapter] = {}
    custom: Mapping[str, bytes] = {}


class AsFloat(NamedTuple):
    """Casts to float32, and multiplies."""

    factor: tuple[float, ...] = (1,)

    def build(self, b: TensorBuilder, x: Value) -> Value:
        x = b.cast(x, dtypes.F32)
        return x if self.factor == (1,) else b.mul(x, self.factor)

    def apply(self, x: Array) -> Array:
        return x.astype(np.float32) * np.array(self.factor, np.float32)


class AddChannels:
    def build(self, b: TensorBuilder, x: Value) -> Value:
        return b.reshape(x, (*x.shape, 1))

    def apply(self, x: Array) -> Array:
        return x[..., None]


def vectors(entry: Function, labels: Sequence[str]) -> Head:
    """The outputs of a classifier or an embedder. The labels go to each output that has as many classes."""
    sizes = {}
    for name, y in _real_outputs(entry).items():
        sizes[name] = max(y.type.static_shape, default=1)
        if sizes[name] != y.type.size:
            raise ConversionError(
                f"MediaPipe reads one row of numbers from each output, but '{name}' is {y.type}",
                hint="name the outputs to keep with --output",
            )
    if labels and len(labels) not in sizes.values():
        raise _wrong_count(labels, " or ".join(map(str, dict.fromkeys(sizes.values()))))
    return Head([_features(name, "TENSOR_AXIS_LABELS", size == len(labels)) for name, size in sizes.items()])


def masks(entry: Function, labels: Sequence[str], probe: Probe, *, is_channels_first: bool) -> Head:
    """The output of a segmenter. MediaPipe is told to turn logits into confidences, if the model does not."""
    outputs = _real_outputs(entry)
    name, y = next(iter(outputs.items()))
    if len(outputs) != 1 or y.rank not in (3, 4) or y.shape[0] != 1:
        listed = ", ".join(f"'{name}', a {y.type}" for name, y in outputs.items())
        raise ConversionError(
            f"MediaPipe reads one output with a score for each pixel and class, but the model gives {listed}",
            hint="name that output with --output",
        )
    classes = 1 if y.rank == 3 else y.type.static_shape[1 if is_channels_first else -1]
    if labels and len(labels) != classes:
        raise _wrong_count(labels, str(classes))
    scores = probe(y)
    activation = "NONE" if scores.min() >= 0 and scores.max() <= 1.001 else "SOFTMAX" if classes > 1 else "SIGMOID"
    adapter = AddChannels() if y.rank == 3 else TO_CHANNELS_LAST if is_channels_first else None
    rows = [_features(name, "TENSOR_AXIS_LABELS", bool(labels))]
    return Head(rows, {name: adapter} if adapter else {}, metadata.segmenter_entry(activation))


def detections(entry: Function, labels: Sequence[str], probe: Probe, image_size: Sequence[int]) -> Head:
    """The four outputs of a detector, each known by the result of the suppression that it comes from."""
    outputs = dict(zip(entry.output_names, entry.body.results, strict=True))
    origins = {name: _origin(y) for name, y in outputs.items()}
    ops = {origin[0] for origin in origins.values() if origin}
    roles = {name: origin[1] for name, origin in origins.items() if origin}
    if len(ops) != 1 or len(outputs) != 4 or len(set(roles.values())) != 4:
        raise ConversionError(
            "MediaPipe reads a detector's boxes, classes, scores and count, but the model's outputs are not just those",
            hint="end it in tf.image.combined_non_max_suppression or TFLite_Detection_PostProcess, and give all four "
            "results; --output leaves others out",
        )
    [op] = ops
    classes = op.settings.num_classes if isinstance(op, DetectionPostProcess) else op.operands[1].type.static_shape[-1]
    if labels and len(labels) < classes:
        raise _wrong_count(labels, str(classes))
    rows: list[Row] = []
    adapters = {name: AsFloat() for name, y in outputs.items() if y.dtype is not dtypes.F32}
    for name, role in roles.items():
        if role != _BOXES:
            rows.append(_features(role, "TENSOR_VALUE_LABELS", role == _CLASSES and bool(labels)))
            continue
        rows.append(metadata.tensor_row(role, metadata.BOXES, index=_LEFT_TOP_RIGHT_BOTTOM, type="BOUNDARIES"))
        if _is_in_pixels(outputs[name], op, probe):
            adapters[name] = AsFloat(tuple(1 / size for size in image_size) * 2)
    return Head(rows, adapters)


def _origin(y: Value) -> tuple[Op, str] | None:
    """The suppression that `y` comes from through casts and arithmetic with constants, and its role there."""
    while (op := y.producer) is not None:
        for kind, roles in _ROLES.items():
            if isinstance(op, kind):
                return op, roles[op.results.index(y)]
        varying = [operand for operand in op.operands if not operand.is_known]
        if not op.is_elementwise or len(varying) != 1:
            return None
        [y] = varying
    return None


def _is_in_pixels(boxes: Value, suppression: Op, probe: Probe) -> bool:
    """Judged by all candidates, since none may be kept, put through the arithmetic that the kept ones go through."""
    steps = []
    while (op := boxes.producer) is not suppression:
        assert op is not None
        steps.append(op)
        boxes = next(operand for operand in op.operands if not operand.is_known)
    corners = np.full((1, 1, 4), 0.5, np.float32)
    if isinstance(suppression, CombinedNonMaxSuppression) and not suppression.clip_boxes:
        corners = np.median(np.abs(probe(suppression.boxes)).reshape(1, -1, 4), 1, keepdims=True)
    for op in reversed(steps):
        corners = np.asarray(op.evaluate(*(each.array if each.is_known else corners for each in op.operands)))
    return bool(np.median(corners) > _MOST_RATIO)


def _real_outputs(entry: Function) -> dict[str, Value]:
    outputs = dict(zip(entry.output_names, entry.body.results, strict=True))
    for name, y in outputs.items():
        if not (y.type.is_static and (y.dtype is dtypes.F32 or (y.type.quant and y.dtype.numpy_name == "uint8"))):
            raise ConversionError(
                f"MediaPipe reads scores of a fixed shape, in float32 or quantized uint8, but '{name}' is {y.type}",
                hint="name the tensors that hold the scores with --output",
            )
    return outputs


def _features(name: str, kind_of_labels: str, has_labels: bool) -> Row:
    files = [{"name": LABELS_FILE, "type": kind_of_labels}] if has_labels else None
    return metadata.tensor_row(name, metadata.FEATURES) | {"associated_files": files}


def _wrong_count(labels: Sequence[str], classes: str) -> ConversionError:
    return ConversionError(
        f"--labels has {len(labels)} names, but the model has {classes} classes",
        hint="give one for each class in order, a background class too, and no heading",
    )
