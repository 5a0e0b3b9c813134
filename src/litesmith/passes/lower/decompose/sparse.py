"""Sparse and ragged tensors, and greedy CTC decoding."""

from __future__ import annotations

from litesmith.dialects.tf import sparse as tf
from litesmith.dialects.tf.searching import Where
from litesmith.ir.dtypes import I32, I64
from litesmith.passes.expression import Expr, concat, stack
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.arrays import invert_permutation, unravel_index
from litesmith.passes.lower.decompose.scattering import tally
from litesmith.passes.lower.decompose.searching import top_k


def _running_sum(x: Expr, axis: int, *, exclusive: bool = False) -> Expr:
    return x.wrap(x.builder.cumsum(x.value, axis, exclusive=exclusive))


@RULES.formula(tf.SparseReshape)
def reshape(indices: Expr, old_shape: Expr, new_shape: Expr) -> list[Expr]:
    shape = (new_shape < 0).choose(old_shape.prod(0) // abs(new_shape.prod(0)).at_least(1), new_shape)
    flat = indices[:, 0]
    for axis, size in enumerate(old_shape.unpack()[1:], 1):
        flat = flat * size + indices[:, axis]
    return [unravel_index(flat, shape).transpose(1, 0), shape]


@RULES.formula(tf.SparseFillEmptyRows)
def fill_empty_rows(indices: Expr, values: Expr, dense_shape: Expr, default: Expr) -> list[Expr]:
    is_empty = tally(indices[:, 0], dense_shape[0]).equals(0)
    added = is_empty.op(Where)
    entries = concat([indices, added * indices.places(1).equals(0).cast(I64)])
    _, order = top_k(-entries[:, 0].cast(I32), entries.dim(0))
    filled = values.pad({0: (0, added.dim(0))}, default)
    return [entries.gather(order), filled.gather(order), is_empty, invert_permutation(order)[: values.dim(0)].cast(I64)]


@RULES.rule(tf.CTCGreedyDecoder)
def decode_greedily(op: tf.CTCGreedyDecoder, scores: Expr, lengths: Expr) -> list[Expr]:
    labels = scores.argmax(2).transpose(1, 0)
    is_live = labels.places(1) < lengths.expand(1)
    kept = is_live & labels.differs(lengths.constant(op.blank_index) % scores.dim(2))
    if op.merge_repeated:
        kept = kept & labels.differs(labels.pad({1: (1, 0)}, -1)[:, :-1])
    counts, places = kept.cast(I32), kept.reshape(-1).op(Where).reshape(-1).cast(I32)
    columns = _running_sum(counts, 1, exclusive=True).reshape(-1).gather(places)
    return [
        stack([places // labels.dim(1), columns], 1).cast(I64),
        labels.reshape(-1).gather(places).cast(I64),
        stack([labels.dim(0), counts.sum(1).max(0)]).cast(I64),
        -is_live.choose(scores.max(2).transpose(1, 0), 0).sum(1, keep_dims=True),
    ]


@RULES.rule(tf.RaggedTensorToTensor)
def ragged_to_dense(op: tf.RaggedTensorToTensor, shape: Expr, values: Expr, default: Expr, *partitions: Expr) -> Expr:
    count, rows = values.dim(0), []  # For each ragged axis, where its rows start and how long they are.
    for kind, partition in zip(op.kinds, (each.cast(I32) for each in partitions), strict=True):
        if kind == "FIRST_DIM_SIZE":
            count = partition
        elif kind == "ROW_SPLITS":
            rows.append((partition[:-1], partition[1:] - partition[:-1]))
            count = partition[-1]
        else:
            lengths = tally(partition, count)
            rows.append((_running_sum(lengths, 0, exclusive=True), lengths))
            count = partition.dim(0)
    height, *widths = op.wanted(op.shape.array)
    for (starts, lengths), width in reversed(list(zip(rows, widths, strict=True))):
        steps = values.count(lengths.pad({0: (0, 1)}).max(0) if width < 0 else width)
        picks = (steps < lengths.expand(1)).choose(starts.expand(1) + steps, values.dim(0))
        values = _with_spare_row(values, default).gather(picks)
    return (
        values if height < 0 else _with_spare_row(values, default).gather(values.count(height).at_most(values.dim(0)))
    )


def _with_spare_row(values: Expr, default: Expr) -> Expr:
    return concat([values, default.broadcast_to(1, *values.dims(1))])
