"""Decodes the scores of connectionist temporal classification (CTC), greedily or by a beam search."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith.dialects.tf import ctc as tf
from litesmith.dialects.tf.searching import LowerBound, Where
from litesmith.ir.dtypes import BOOL, I32, I64
from litesmith.passes.expression import Expr, concat, stack
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.loops import Inside, repeat
from litesmith.passes.lower.decompose.searching import top_k

_IMPOSSIBLE = -1e30
"""Stands for the logarithm of 0. It is finite, so that no difference is NaN."""


def _as_sparse(labels: Expr, kept: Expr) -> list[Expr]:
    """The labels [batch, time] that are kept, moved to the start of their rows, as a sparse tensor."""
    counts, places = kept.cast(I32), kept.reshape(-1).op(Where).reshape(-1).cast(I32)
    columns = counts.cumsum(1, exclusive=True).reshape(-1).gather(places)
    return [
        stack([places // labels.dim(1), columns], 1).cast(I64),
        labels.reshape(-1).gather(places).cast(I64),
        stack([labels.dim(0), counts.sum(1).max(0)]).cast(I64),
    ]


def _is_new(labels: Expr) -> Expr:
    return labels.differs(labels.pad({1: (1, 0)}, -1)[:, :-1])


@RULES.rule(tf.CTCGreedyDecoder)
def decode_greedily(op: tf.CTCGreedyDecoder, scores: Expr, lengths: Expr) -> list[Expr]:
    labels = scores.argmax(2).transpose(1, 0)
    is_live = labels.places(1) < lengths.expand(1)
    kept = is_live & labels.differs(lengths.constant(op.blank_index) % scores.dim(2))
    costs = -is_live.choose(scores.max(2).transpose(1, 0), 0).sum(1, keep_dims=True)
    return [*_as_sparse(labels, kept & _is_new(labels) if op.merge_repeated else kept), costs]


class _Beams(NamedTuple):
    """The best sequences of each row in falling order, as tensors that start with [batch, width]."""

    total: Expr  # The log probability of all its alignments,
    in_blank: Expr  # of those that end in a blank,
    in_label: Expr  # and of the others.
    last: Expr  # Its last label, or -1.
    length: Expr
    labels: Expr  # [batch, width, time + 1], padded with -1.
    shared: Expr  # [batch, width, width]: the length of the prefix that two beams have in common.


@RULES.rule(tf.CTCBeamSearchDecoder)
def search_beams(op: tf.CTCBeamSearchDecoder, scores: Expr, lengths: Expr) -> list[Expr]:
    (steps, batch, classes), width = scores.dims(), op.beam_width
    only_blank = scores.count(classes).equals(classes - 1).choose(scores.constant(0), _IMPOSSIBLE)
    is_live = scores.places(0) < lengths.expand(1)
    frames = is_live.choose(scores.log_softmax().at_least(_IMPOSSIBLE), only_blank)  # A blank changes no beam.
    first = scores.constant(np.where(np.arange(width) == 0, 0, _IMPOSSIBLE)).broadcast_to(batch, width)
    start = _Beams(
        total=first,
        in_blank=first,
        in_label=first.full(_IMPOSSIBLE),
        last=first.full(-1, dtype=I32),
        length=first.full(0, dtype=I32),
        labels=lengths.full(-1, [batch, width, steps + 1]),
        shared=lengths.full(0, [batch, width, width]),
    )

    def step(inside: Inside, time: Expr, *beams: Expr) -> list[Expr]:
        return [time + 1, *_next_beams(_Beams(*beams), inside(frames).gather(time), width)]

    longest = lengths.max(0).at_most(steps)
    beams = _Beams(*repeat([lengths.constant(0), *start], lambda time, *_: time < longest, step)[1:])
    paths = [beams.labels[:, path] for path in range(op.top_paths)]
    sparse = [_as_sparse(path, (path >= 0) & _is_new(path) if op.merge_repeated else path >= 0) for path in paths]
    return [*(each[part] for part in range(3) for each in sparse), beams.total[:, : op.top_paths]]


def _log_add(x: Expr, y: Expr) -> Expr:
    return x.at_least(y) + ((-abs(x - y)).exp() + 1).log()


def _picked(x: Expr, places: Expr) -> Expr:
    return x.gather(places, 1, batch_dims=1)


def _next_beams(old: _Beams, frame: Expr, width: int) -> _Beams:
    """Keeps the best of the beams as they are, and of each with each label added. `frame` is [batch, classes]."""
    batch, count = frame.dim(0), frame.dim(1) - 1
    all_labels, last = frame.count(count), old.last.at_least(0)
    repeats = old.last.expand(2).equals(all_labels)
    children = repeats.choose(old.in_blank.expand(2), old.total.expand(2)) + frame[:, :-1].expand(1)

    # A child that is among the beams already adds to that beam. In `is_parent`, axis 1 has the child.
    is_possible = old.total > _IMPOSSIBLE / 2
    is_prefix = old.shared.equals(old.length.expand(1)) & is_possible.expand(1) & is_possible.expand(2)
    is_parent = (is_prefix & old.length.expand(2).equals(old.length.expand(1) + 1)).cast(I32)
    has_parent, parent = is_parent.max(2) > 0, is_parent.argmax(2)
    from_parent = has_parent.choose(_picked(children.reshape(batch, width * count), parent * count + last), _IMPOSSIBLE)
    in_label = _log_add(old.in_label + _picked(frame, last), from_parent)
    in_blank = old.total + frame[:, -1:]
    total = _log_add(in_blank, in_label)
    is_merged = is_parent.cast(frame.dtype).transpose(0, 2, 1) @ repeats.cast(frame.dtype) > 0.5
    children = is_merged.choose(_IMPOSSIBLE, children)
    is_dropped = _is_dropped(total, children, has_parent.choose(parent, width), last, width)
    children = is_dropped.expand(2).choose(_IMPOSSIBLE, children)

    best, picks = top_k(concat([total, children.reshape(batch, width * count)], 1), width)
    is_child = picks >= width
    source = is_child.choose((picks - width) // count, picks)
    added, length = is_child.choose((picks - width) % count, -1), _picked(old.length, source)
    labels = _picked(old.labels, source)
    labels = labels.places(2).equals(length.expand(2)).choose(added.expand(2), labels)
    # Each beam has grown by at most one label, and so has a common prefix.
    shared = _picked(old.shared, source).gather(source, 2, batch_dims=1)
    following = labels.gather(shared, 2, batch_dims=2)
    return _Beams(
        total=best,
        in_blank=is_child.choose(_IMPOSSIBLE, _picked(in_blank, source)),
        in_label=is_child.choose(best, _picked(in_label, source)),
        last=is_child.choose(added, _picked(old.last, source)),
        length=length + is_child.cast(I32),
        labels=labels,
        shared=shared + ((following >= 0) & following.equals(following.transpose(0, 2, 1))).cast(I32),
    )


def _is_dropped(total: Expr, children: Expr, parent: Expr, last: Expr, width: int) -> Expr:
    """Which beams TensorFlow does not extend, as they are pushed out by the time that their parent is extended to them.

    It takes the children in order, so such a beam is one that `width` candidates beat before that time. Children of
    dropped beams are no candidates, which is why the answer is refined until it stands.
    """
    batch, order = total.dim(0), total.count(width)
    ranked, _ = top_k(children, children.dim(2).at_most(width))
    bars = total.expand(1).broadcast_to(batch, width, width).reshape(batch * width, width)
    beating = (-ranked).reshape(batch * width, ranked.dim(2)).op(LowerBound, -bars).reshape(batch, width, width)
    siblings = _picked(children, parent.at_most(width - 1))
    beating_siblings = ((siblings > total.expand(2)) & (children.places(2) < last.expand(2))).cast(I32).sum(2)
    # `rivals[row, i, j]` counts the children of beam i that beat beam j in time.
    rivals = (order.expand(1) < parent.expand(1)).choose(beating, 0)
    rivals = order.expand(1).equals(parent.expand(1)).choose(beating_siblings.expand(1), rivals)
    room = width - (total.expand(2) > total.expand(1)).cast(I32).sum(1)
    is_reached = order.expand(1).equals(parent.expand(1)) & (order.expand(1) < order)

    def refine(inside: Inside, _: Expr, dropped: Expr) -> list[Expr]:
        is_extended = (1 - dropped).expand(2)
        is_out = (inside(rivals) * is_extended).sum(1) >= room
        found = is_out.choose(inside(is_reached).choose(is_extended, 0).sum(1), 0)
        return [~found.equals(dropped).all([0, 1]), found]

    return repeat([total.constant(True, BOOL), room.full(0)], lambda changed, _: changed, refine)[1] > 0
