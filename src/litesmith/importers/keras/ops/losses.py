"""Cross-entropies, and connectionist temporal classification."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import tf
from litesmith.importers.keras.ops.activations import log_softmax, softplus
from litesmith.importers.keras.ops.elementwise import cast, clip, log, where
from litesmith.importers.keras.ops.indexing import gather, take_along_axis
from litesmith.importers.keras.ops.loops import iterate
from litesmith.importers.keras.ops.reductions import EPSILON, logsumexp, sum
from litesmith.importers.keras.ops.shaping import (
    arange,
    broadcast_to,
    expand_dims,
    pad,
    reshape,
    squeeze,
    stack,
    swapaxes,
)
from litesmith.importers.keras.tensor import Tensor, TensorLike, builder, size_values, tf_op

_LOG_ZERO = -1e30
"""Finite, so that the difference of two impossible paths is no NaN."""


def _logits(output: Tensor, from_logits: bool) -> Tensor | None:
    """The logits, if they are known. Keras reads them from behind a softmax or a sigmoid."""
    activation = output.value.made_by(tf.Softmax) or output.value.made_by(tf.Sigmoid)
    return Tensor(activation.x) if activation else output if from_logits else None


def _clipped(probabilities: Tensor) -> Tensor:
    return clip(probabilities, EPSILON, 1 - EPSILON)


def binary_crossentropy(target: TensorLike, output: Tensor, from_logits: bool = False) -> Tensor:
    target = cast(target, output.dtype)
    if (logits := _logits(output, from_logits)) is not None:
        return softplus(logits) - logits * target
    return -(target * log(_clipped(output)) + (1 - target) * log(1 - _clipped(output)))


def categorical_crossentropy(target: TensorLike, output: Tensor, from_logits: bool = False, axis: int = -1) -> Tensor:
    logits = _logits(output, from_logits)
    logs = log(_clipped(output / sum(output, axis, True))) if logits is None else log_softmax(logits, axis)
    return -sum(logs * target, axis)


def sparse_categorical_crossentropy(
    target: TensorLike, output: Tensor, from_logits: bool = False, axis: int = -1
) -> Tensor:
    logits, labels = _logits(output, from_logits), cast(target, "int32")
    logs = log_softmax(log(_clipped(output)) if logits is None else logits, axis)
    labels = labels if labels.ndim == output.ndim else expand_dims(labels, axis)
    return -squeeze(take_along_axis(logs, labels, axis), axis)


def ctc_loss(
    target: TensorLike, output: Tensor, target_length: TensorLike, output_length: TensorLike, mask_index: int = 0
) -> Tensor:
    """By the forward algorithm, over the labels with a blank on each side of each one."""
    labels, blank = clip(cast(target, "int32"), 0, output.size(2) - 1), mask_index % output.size(2)
    pairs = pad(expand_dims(labels, 2), [(0, 0), (0, 0), (1, 0)], constant_values=blank)
    states = pad(reshape(pairs, [-1, 2 * labels.size(1)]), [(0, 0), (0, 1)], constant_values=blank)
    may_skip = states != _moved_on(states, 2, blank)
    lengths = reshape(cast(output_length, "int32"), [-1, 1])

    def step(time: Tensor, emitted: Tensor, paths: Tensor) -> list[Tensor]:
        skipping = where(may_skip, _moved_on(paths, 2, _LOG_ZERO), _LOG_ZERO)
        arriving = logsumexp(stack([paths, _moved_on(paths, 1, _LOG_ZERO), skipping]), 0)
        return [where(time < lengths, arriving + emitted, paths)]

    emissions = swapaxes(gather(log_softmax(output), states, 2, 1), 0, 1)
    start = where(arange(states.size(1)) == 0, 0.0, _LOG_ZERO)
    (paths,) = iterate(
        step, [arange(output.size(1)), emissions], [broadcast_to(start, [output.size(0), states.size(1)])]
    )
    ends = 2 * reshape(cast(target_length, "int32"), [-1, 1]) + np.array([0, 1], np.int32)
    return -logsumexp(gather(pad(paths, [(0, 0), (1, 0)], constant_values=_LOG_ZERO), ends, 1, 1), 1)


def _moved_on(rows: Tensor, places: int, fill_value: TensorLike) -> Tensor:
    return pad(rows, [(0, 0), (places, 0)], constant_values=fill_value)[:, :-places]


def ctc_decode(
    inputs: Tensor,
    sequence_lengths: TensorLike,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> list[Tensor]:
    scores, lengths = swapaxes(inputs, 0, 1), cast(sequence_lengths, "int32").value
    blank = (-1 if mask_index is None else mask_index) % inputs.static_size(2)
    if strategy == "greedy":
        *paths, totals = tf_op(
            "CTCGreedyDecoder", scores.value, lengths, merge_repeated=merge_repeated, blank_index=blank
        )
    else:  # The beam search wants the blank last.
        classes = np.array([*range(blank), *range(blank + 1, inputs.static_size(2)), blank], np.int32)
        options = {"beam_width": beam_width, "top_paths": top_paths, "merge_repeated": False}
        *paths, totals = tf_op("CTCBeamSearchDecoder", gather(scores, classes, 2).value, lengths, dtype=None, **options)
    count, sizes = len(paths) // 3, builder().sizes(size_values([inputs.size(0), inputs.size(1)]))
    decoded = []
    for places, labels in zip(paths[:count], paths[count : 2 * count], strict=True):
        labels = cast(labels, "int32") if strategy == "greedy" else gather(classes, labels)
        decoded.append(tf_op("ScatterNd", cast(places, "int32").value, (labels + 1).value, sizes)[0] - 1)
    return [stack(decoded), totals]
