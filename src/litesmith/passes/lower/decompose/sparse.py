"""Sparse tensors, by sorts and segments over their entries. No op builds a dense tensor that its result is not."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.dialects.common import normal_axis
from litesmith.dialects.tf import sparse as tf
from litesmith.dialects.tf.scattering import TensorScatterAdd
from litesmith.dialects.tf.searching import Where
from litesmith.ir import dims, op_class
from litesmith.ir.dtypes import BOOL, I32, I64
from litesmith.passes.expression import Count, Expr, concat, stack
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.arrays import invert_permutation, unravel_index
from litesmith.passes.lower.decompose.scattering import segments, tally
from litesmith.passes.lower.decompose.searching import top_k


def _rank(shape: Expr) -> int:
    return dims.static(shape.value.shape[0])


def _order(indices: Expr, axes: Sequence[int]) -> Expr:
    """The order of the entries by these axes of their indices. A stable sort for each axis cannot overflow."""
    order = indices.count(indices.dim(0))
    for turn, axis in enumerate(reversed(axes)):
        keys = -1 - indices[:, axis]
        _, places = top_k(keys.gather(order) if turn else keys, indices.dim(0))
        order = order.gather(places) if turn else places
    return order


def grouped(indices: Expr, axes: Sequence[int]) -> tuple[Expr, Expr]:
    """The distinct indices in order, and where each entry's is among them. They differ only along `axes`."""
    order = _order(indices, axes)
    ordered = indices.gather(order)
    is_first = ~ordered.equals(ordered.pad({0: (1, 0)}, -1)[:-1]).all(1)
    groups = is_first.cast(I32).cumsum(0) - 1
    return ordered.gather(places_of(is_first)), segments("sum", groups, order, order.dim(0))


def places_of(is_kept: Expr) -> Expr:
    return is_kept.op(Where).reshape(-1)


def count_in_rows(rows: Expr, ids: Expr, weights: Expr, height: Count, bins: Expr, *, binary: bool) -> Expr:
    """Adds each weight, or 1 if there are none, to the bin of its id in its row. Ids past the last bin are dropped."""
    width = bins.cast(I32)
    places = (ids < bins).choose(rows.cast(I32) * width + ids.cast(I32), -1)
    if binary or weights.value.type.size == 0:
        counts = tally(places, width * height)
    else:  # Weights of a dynamic size may still turn out to be none.
        counts = segments(
            "sum", weights.reshape(-1).pad({0: (0, ids.dim(0) - weights.size())}, 1), places, width * height
        )
    return (counts > 0 if binary else counts).cast(weights.dtype).reshape(height, width)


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


@RULES.formula(tf.SparseReorder)
def reorder(indices: Expr, values: Expr, shape: Expr) -> list[Expr]:
    order = _order(indices, range(_rank(shape)))
    return [indices.gather(order), values.gather(order)]


@RULES.rule(tf.SparseConcat)
def join(op: tf.SparseConcat, *parts: Expr) -> list[Expr]:
    count, rank = len(parts) // 3, _rank(parts[-1])
    along = (np.arange(rank) == normal_axis(op, op.concat_dim, rank)).astype(int)
    moved, shape = [parts[0]], parts[-count]
    for indices, sizes in zip(parts[1:count], parts[2 * count + 1 :], strict=True):
        moved.append(indices + shape * along)
        shape = shape + sizes * along
    return [*reorder(concat(moved), concat(parts[count:-count]), shape), shape]


@RULES.formula(tf.SparseSlice)
def cut(indices: Expr, values: Expr, shape: Expr, start: Expr, size: Expr) -> list[Expr]:
    moved = indices - start
    kept = places_of(((moved >= 0) & (moved < size)).all(1))
    return [moved.gather(kept), values.gather(kept), (shape - start).clip(0, size)]


@RULES.rule(tf.SparseSplit)
def split(op: tf.SparseSplit, axis: Expr, indices: Expr, values: Expr, shape: Expr) -> list[Expr]:
    along = shape.count(shape.dim(0)).equals(axis.cast(I32) % shape.dim(0))
    size, longer = shape // op.num_split, shape % op.num_split
    parts = []
    for n in range(op.num_split):
        start, length = size * n + longer.at_most(n), size + (longer > n).cast(I64)
        parts.append(cut(indices, values, shape, along.choose(start, 0), along.choose(length, shape)))
    return [part[index] for index in range(3) for part in parts]


@RULES.rule(tf.OnUnion)
def on_union(op: tf.OnUnion, indices: Expr, values: Expr, shape: Expr, *other: Expr) -> list[Expr]:
    distinct, groups = grouped(concat([indices, other[0]]), range(_rank(shape)))
    count, middle = distinct.dim(0), values.dim(0)
    first, second = segments("sum", values, groups[:middle], count), segments("sum", other[1], groups[middle:], count)
    combined = first.op(op_class(op.applied), second)
    if not isinstance(op, tf.SparseAdd):
        return [distinct, combined]
    if op.threshold.uniform == 0 and combined.dtype.is_integer:
        return [distinct, combined, shape]
    kept = places_of((tally(groups, count) < 2) | (abs(combined) >= other[3]))
    return [distinct.gather(kept), combined.gather(kept), shape]


@RULES.rule(tf.WithDense)
def with_dense(op: tf.WithDense, indices: Expr, values: Expr, shape: Expr, dense: Expr) -> Expr:
    if dense.rank:
        places = indices[:, _rank(shape) - dense.rank :].at_most((stack(dense.dims()) - 1).cast(I64)).cast(I32)
        strides = stack([dense.size(axis + 1) for axis in range(dense.rank)])
        dense = dense.reshape(-1).gather((places * strides).sum(1))
    return values.op(op_class(op.applied), dense)


@RULES.formula(tf.SparseTensorDenseAdd)
def add_to_dense(indices: Expr, values: Expr, shape: Expr, dense: Expr) -> Expr:
    return dense.op(TensorScatterAdd, indices, values)


@RULES.rule(tf.SparseReduction)
def reduce(op: tf.SparseReduction, indices: Expr, values: Expr, shape: Expr, axes: Expr) -> Expr | list[Expr]:
    is_reduced = op.is_reduced(op.axes.array, _rank(shape))
    kept = np.flatnonzero(~is_reduced | op.keep_dims)
    sizes = shape.constant(is_reduced, BOOL).choose(1, shape)
    if isinstance(op, tf.ReductionToSparse):
        distinct, groups = grouped(indices * (~is_reduced).astype(int), np.flatnonzero(~is_reduced).tolist())
        return [distinct.gather(kept, 1), segments(op.how, values, groups, distinct.dim(0)), sizes.gather(kept)]
    lengths = sizes.cast(I32).unpack()
    count, strides = shape.constant(1, I32), []
    for length, is_gone in zip(lengths[::-1], is_reduced[::-1], strict=True):
        strides.append(count.constant(0) if is_gone else count)
        count = count * length
    places = (indices.cast(I32) * stack(strides[::-1])).sum(1)
    totals = segments(op.how, values, places, count)
    totals = totals if op.how == "sum" else (tally(places, count) > 0).choose(totals, 0)
    return totals.reshape(*(lengths[axis] for axis in kept))


@RULES.formula(tf.SparseSoftmax)
def softmax(indices: Expr, values: Expr, shape: Expr) -> Expr:
    indices, values = reorder(indices, values, shape)
    rows, groups = grouped(indices[:, :-1], ())
    weights = (values - segments("max", values, groups, rows.dim(0)).gather(groups)).exp()
    return weights / segments("sum", weights, groups, rows.dim(0)).gather(groups)


@RULES.rule(tf.SparseBincount)
def bin_count(op: tf.SparseBincount, indices: Expr, ids: Expr, shape: Expr, bins: Expr, weights: Expr) -> Expr:
    if _rank(shape) > 1:
        return count_in_rows(indices[:, 0], ids, weights, shape[0].cast(I32), bins, binary=op.binary_output)
    return count_in_rows(ids.constant(0), ids, weights, 1, bins, binary=op.binary_output).reshape(-1)
