"""Ragged tensors. Each op finds the row and the column of each value of its result, and gathers by those."""

from __future__ import annotations

from litesmith.dialects.tf import ragged as tf
from litesmith.ir.dtypes import I32, I64
from litesmith.passes.expression import Expr, concat, stack
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.scattering import tally
from litesmith.passes.lower.decompose.sparse import count_in_rows, fill_empty_rows


def _splits(lengths: Expr) -> Expr:
    return lengths.pad({0: (1, 0)}).cumsum(0)


def _rows(splits: Expr, count: Expr) -> Expr:
    """The row of each of `count` values: the number of rows that start at or before it, less one."""
    return tally(splits, count + 1).cumsum(0)[:-1] - 1


def _rows_and_columns(splits: Expr, count: Expr) -> tuple[Expr, Expr]:
    rows = _rows(splits, count)
    return rows, rows.count(rows.dim(0)) - splits.gather(rows)


@RULES.rule(tf.RaggedRange)
def ragged_range(op: tf.RaggedRange, starts: Expr, limits: Expr, deltas: Expr) -> list[Expr]:
    if starts.dtype.is_float:
        lengths = ((limits - starts) / deltas).ceil()
    elif deltas.value.uniform == 1 and not deltas.rank:
        lengths = limits - starts
    else:
        lengths = -((starts - limits) // deltas)
    splits = _splits(lengths.at_least(0).cast(I32).reshape(-1))
    rows, columns = _rows_and_columns(splits, splits[-1])
    start, delta = (each.gather(rows) if each.rank else each for each in (starts, deltas))
    return [splits.cast(op.result.dtype), start + columns.cast(starts.dtype) * delta]


@RULES.rule(tf.RaggedGather)
def ragged_gather(op: tf.RaggedGather, *operands: Expr) -> list[Expr]:
    *nested, values, indices = operands
    results = [indices.count(indices.size(0, axis) + 1) * indices.dim(axis) for axis in range(1, indices.rank)]
    picks = indices.cast(I32).reshape(-1)
    for splits in (each.cast(I32) for each in nested):
        starts = splits.gather(picks)
        results.append(_splits(splits.gather(picks + 1) - starts))
        rows, columns = _rows_and_columns(results[-1], results[-1][-1])
        picks = starts.gather(rows) + columns
    kept = results[len(results) + 1 - len(op.results) :]  # A scalar index takes an axis away.
    return [*(each.cast(nested[0].dtype) for each in kept), values.gather(picks)]


@RULES.formula(tf.RaggedTensorToSparse)
def ragged_to_sparse(*operands: Expr) -> list[Expr]:
    *nested, values = operands
    places, count, sizes = values.count(values.size()), values.dim(0), values.dims(1)
    inner: list[Expr] = []
    for size in reversed(sizes):
        places, inner = places // size.at_least(1), [places % size.at_least(1), *inner]
    for splits in (each.cast(I32) for each in reversed(nested)):
        rows = _rows(splits, count).gather(places)
        places, inner = rows, [places - splits.gather(rows), *inner]
        count, sizes = splits.dim(0) - 1, [(splits - splits.pad({0: (1, 0)})[:-1]).max(0), *sizes]
    return [stack([places, *inner], 1).cast(I64), values.reshape(-1), stack([count, *sizes]).cast(I64)]


@RULES.rule(tf.RaggedBincount)
def ragged_bin_count(op: tf.RaggedBincount, splits: Expr, ids: Expr, bins: Expr, weights: Expr) -> Expr:
    rows = _rows(splits.cast(I32), ids.size())
    return count_in_rows(rows, ids.reshape(-1), weights, splits.dim(0) - 1, bins, binary=op.binary_output)


@RULES.formula(tf.RaggedFillEmptyRows)
def fill_empty_ragged_rows(rows: Expr, values: Expr, count: Expr, default: Expr) -> list[Expr]:
    indices, *rest = fill_empty_rows(rows.expand(1), values, count.reshape(1), default)
    return [indices.reshape(-1), *rest]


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
            rows.append((lengths.cumsum(0, exclusive=True), lengths))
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
