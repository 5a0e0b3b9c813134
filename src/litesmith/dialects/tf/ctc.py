"""The tf ops that decode the scores of connectionist temporal classification (CTC) to sequences of labels."""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from litesmith.dialects.common import shape_of_rank
from litesmith.ir import Array, Attr, DType, Op, Operand, Shape, dims
from litesmith.ir.dtypes import I64


def _require_lengths(scores: Array, lengths: Array) -> None:
    if len(lengths) != scores.shape[1] or (lengths > len(scores)).any():
        raise ValueError(f"the lengths do not fit scores of shape {scores.shape}")


class CTCGreedyDecoder(Op, name="tf.CTCGreedyDecoder"):
    """From scores [time, batch, classes] to the best labels without blanks, as a sparse tensor."""

    scores = Operand(0, rank=3)
    lengths = Operand(1, rank=1)
    merge_repeated = Attr(False)
    blank_index = Attr(-1)
    result_names = ("decoded_indices", "decoded_values", "decoded_shape", "log_probability")

    def infer_dtype(self) -> list[DType]:
        return [I64, I64, I64, self.scores.dtype]

    def infer_shape(self) -> list[Shape | None]:
        count = dims.unknown()
        return [(count, 2), (count,), (2,), (shape_of_rank(self.scores, 3)[1], 1)]

    def evaluate(self, scores: Array, lengths: Array) -> list[Array]:
        _require_lengths(scores, lengths)
        labels, is_live = scores.argmax(2).T, np.arange(len(scores)) < lengths[:, None]
        kept = is_live & (labels != self.blank_index % scores.shape[2])
        if self.merge_repeated:
            kept &= np.diff(labels, prepend=-1) != 0
        indices = np.column_stack([kept.nonzero()[0], kept.cumsum(1)[kept] - 1])
        costs = -scores.max(2).T.sum(1, where=is_live, keepdims=True)
        return [indices, labels[kept], np.array([len(kept), kept.sum(1).max(initial=0)]), costs]


class _Beam(NamedTuple):
    """A sequence of labels, with the log probability of all its alignments, and of those that end in either way."""

    total: float
    labels: tuple[int, ...]
    in_blank: float
    in_label: float

    def before(self, label: int) -> float:
        """The log probability of the alignments after which `label` is a new label."""
        return self.in_blank if self.labels[-1:] == (label,) else self.total


def _next_beams(beams: list[_Beam], frame: list[float], width: int) -> list[_Beam]:
    """One step of the search, from the best beams in falling order to the same.

    As in TensorFlow, a beam is not extended if it has been pushed out by the time that its parent is extended to it.
    """
    by_labels, heap = {beam.labels: beam for beam in beams}, []
    for beam in beams:
        in_blank, in_label = beam.total + frame[-1], beam.in_label
        if beam.labels:
            parent, last = by_labels.get(beam.labels[:-1]), beam.labels[-1]
            in_label = np.logaddexp(in_label, parent.before(last) if parent else -np.inf) + frame[last]
        heap.append(_Beam(np.logaddexp(in_blank, in_label), beam.labels, in_blank, in_label))
    heapq.heapify(heap)
    pushed_out: set[tuple[int, ...]] = set()
    dropped: set[tuple[int, ...]] = set()
    for beam in beams:
        for label, score in enumerate(frame[:-1] if beam.labels not in dropped else ()):
            labels, total = (*beam.labels, label), beam.before(label) + score
            if labels in by_labels:
                dropped |= {labels} & pushed_out
            elif len(heap) < width and total > -np.inf:
                heapq.heappush(heap, _Beam(total, labels, -np.inf, total))
            elif total > heap[0].total:
                pushed_out.add(heapq.heapreplace(heap, _Beam(total, labels, -np.inf, total)).labels)
    return sorted(heap, reverse=True)


class CTCBeamSearchDecoder(Op, name="tf.CTCBeamSearchDecoder"):
    """From scores [time, batch, classes], whose last class is the blank, to the likeliest sequences of labels.

    The results are the indices of a sparse tensor for each path, their values, their shapes, and the log probabilities.
    """

    scores = Operand(0, rank=3)
    lengths = Operand(1, rank=1)
    beam_width = Attr[int]()
    top_paths = Attr[int]()
    merge_repeated = Attr(True)

    def verify(self) -> None:
        if not 0 < self.top_paths <= self.beam_width:
            raise self.invalid(f"cannot find {self.top_paths} paths in a beam of width {self.beam_width}")

    def infer_dtype(self) -> list[DType]:
        return [I64] * (3 * self.top_paths) + [self.scores.dtype]

    def infer_shape(self) -> list[Shape | None]:
        counts = dims.unknown_shape(self.top_paths)
        sparse: list[Shape | None] = [*((n, 2) for n in counts), *((n,) for n in counts), *((2,) for _ in counts)]
        return [*sparse, (shape_of_rank(self.scores, 3)[1], self.top_paths)]

    def evaluate(self, scores: Array, lengths: Array) -> list[Array]:
        _require_lengths(scores, lengths)
        scores = scores.astype(np.float64)
        frames = scores - np.logaddexp.reduce(scores, 2, keepdims=True)
        paths = np.full((self.top_paths, len(lengths), len(scores)), -1)
        totals = np.zeros((len(lengths), self.top_paths))
        for row, length in enumerate(lengths):
            beams = [_Beam(0, (), 0, -np.inf)]
            for frame in frames[: max(length, 0), row].tolist():
                beams = _next_beams(beams, frame, self.beam_width)
            if len(beams) < self.top_paths:
                raise ValueError(f"only {len(beams)} sequences are possible, and not {self.top_paths}")
            for path, beam in enumerate(beams[: self.top_paths]):
                labels = np.array(beam.labels)
                labels = labels[np.diff(labels, prepend=-1) != 0] if self.merge_repeated else labels
                paths[path, row, : len(labels)], totals[row, path] = labels, beam.total
        return [
            *(np.argwhere(path >= 0) for path in paths),
            *(path[path >= 0] for path in paths),
            *(np.array([len(path), (path >= 0).sum(1).max(initial=0)]) for path in paths),
            totals,
        ]
