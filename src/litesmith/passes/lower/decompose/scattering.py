"""Scatters and segments, on the builtins for unsorted segments."""

from __future__ import annotations

from litesmith.dialects import tf as everyday
from litesmith.dialects.common import StridedSlice, scattering
from litesmith.dialects.common.scattering import Combination
from litesmith.dialects.tf import scattering as tf
from litesmith.dialects.tf.searching import Where
from litesmith.ir import Op, dims, dtypes
from litesmith.passes.expression import Count, Expr, concat, stack
from litesmith.passes.lower.decompose import RULES

_UNSORTED: dict[Combination, type[Op]] = {
    "sum": tf.UnsortedSegmentSum,
    "product": tf.UnsortedSegmentProd,
    "max": tf.UnsortedSegmentMax,
    "min": tf.UnsortedSegmentMin,
}
_MAX_SPARSE_TO_DENSE_AXES = 4


def segments(how: Combination, data: Expr, ids: Expr, count: Count) -> Expr:
    return data.op(_UNSORTED[how], ids.saturated(), ids.constant(count, dtypes.I32))


def tally(ids: Expr, count: Count) -> Expr:
    """How often each of `count` ids occurs."""
    return segments("sum", ids.full(1, dtype=dtypes.I32), ids, count)


def _segment_count(ids: Expr) -> Expr:
    return (ids.cast(dtypes.I32).max(range(ids.rank)) + 1).at_least(0)


def _sizes(ids: Expr, count: Expr, like: Expr) -> Expr:
    """How many rows each segment has, shaped to broadcast against `like`."""
    return tally(ids, count).reshape(-1, *[1] * (like.rank - 1))


@RULES.rule(scattering.SortedSegments)
def sorted_segments(op: scattering.SortedSegments, data: Expr, ids: Expr) -> Expr | None:
    """Lowers to the unsorted builtins, because SEGMENT_SUM fails on an empty segment."""
    if op.dialect != "tf":
        return None
    count = _segment_count(ids)
    reduced = segments(op.how, data, ids, count)
    if isinstance(op, tf.SegmentMean):
        return reduced / _sizes(ids, count, data).at_least(1).cast(data.dtype)
    return (_sizes(ids, count, data) > 0).choose(reduced, 0) if op.how in ("max", "min") else reduced


@RULES.rule(tf.SparseSegments)
def sparse_segments(op: tf.SparseSegments, data: Expr, indices: Expr, ids: Expr, count: Expr | None = None) -> Expr:
    count = _segment_count(ids) if count is None else count
    totals = segments("sum", data.gather(indices), ids, count)
    if not op.power:
        return totals
    sizes = _sizes(ids, count, data).at_least(1).cast(data.dtype)
    return totals / (sizes if op.power == 1 else sizes.sqrt())


@RULES.rule(tf.SparseTensorDenseMatMul)
def sparse_product(op: tf.SparseTensorDenseMatMul, indices: Expr, values: Expr, shape: Expr, y: Expr) -> Expr:
    side = int(op.adjoint_a)
    terms = values.expand(1) * (y.transpose(1, 0) if op.adjoint_b else y).gather(indices[:, 1 - side])
    return segments("sum", terms, indices[:, side], shape[side])


def _last_writers(ids: Expr, count: Expr, first: Count = 0) -> Expr:
    """For each of `count` places, `first` plus the position of the last id that names it; negative if none does."""
    positions = ids.count(ids.dim(0))
    return segments("max", positions if isinstance(first, int) and not first else positions + first, ids, count)


def _overwritten(rows: Expr, ids: Expr, updates: Expr) -> Expr:
    """Replaces the rows at `ids`. It only gathers, so it is right for repeated ids, NaN and every element type."""
    count = rows.dim(0)
    if ids.value.shape == (1,):
        start = (ids * ([1] + [0] * (rows.rank - 1))).cast(dtypes.I32)
        return rows.op(tf.XlaDynamicUpdateSlice, updates, start)
    return concat([rows, updates]).gather(_last_writers(ids, count, count).at_least(rows.count(count)))


@RULES.rule(tf.TensorScatter)
def tensor_scatter(op: tf.TensorScatter, x: Expr, indices: Expr, updates: Expr) -> Expr:
    indices = indices.cast(dtypes.I32)
    if op.index_kind == "rows":
        indices = indices % x.dim(0).at_least(1)
    return _scattered(x, indices.expand(1) if indices.rank == 1 else indices, updates, op.how)


def _scattered(x: Expr, indices: Expr, updates: Expr, how: Combination) -> Expr:
    if how in ("sum", "difference"):
        change = indices.op(tf.ScatterNd, updates, stack(x.dims()))
        return x + change if how == "sum" else x - change
    depth = dims.static(indices.value.shape[-1])
    if depth > 1:
        indices = (indices * stack([x.size(axis + 1, depth) for axis in range(depth)])).sum(-1)
    ids, row = indices.reshape(indices.size(0, -1 if depth <= 1 else None)), x.dims(depth)
    rows, updates = x.reshape(x.size(0, depth), *row), updates.reshape(ids.dim(0), *row)
    if how == "update":
        return _overwritten(rows, ids, updates).reshape(*x.dims())
    reduced = segments(how, updates, ids, rows.dim(0))
    combined = rows.at_least(reduced) if how == "max" else rows.at_most(reduced)
    return (_sizes(ids, rows.dim(0), rows) > 0).choose(combined, rows).reshape(*x.dims())


@RULES.formula(tf.SparseToDense)
def deep_sparse_to_dense(indices: Expr, shape: Expr, values: Expr, default: Expr) -> Expr | None:
    rank = dims.static(shape.value.shape[0])
    if rank <= _MAX_SPARSE_TO_DENSE_AXES:
        return None
    blank = default.full(default, shape.cast(dtypes.I32).unpack())
    return _scattered(blank, indices.cast(dtypes.I32), values.broadcast_to(indices.dim(0)), "update")


@RULES.rule(tf.TensorStridedSliceUpdate)
def slice_update(op: tf.TensorStridedSliceUpdate, x: Expr, begin: Expr, end: Expr, strides: Expr, value: Expr) -> Expr:
    def cut(tensor: Expr) -> Expr:
        return tensor.op(everyday.StridedSlice, begin, end, strides, **op.masks)

    old = cut(x)
    if value.rank and not old.value.type.is_static:  # TensorFlow takes a value of any size for an empty slice.
        value = value[tuple(slice(None, size) for size in old.dims(-value.rank))]
    value, slicing = value.broadcast_to(*old.dims()), old.value.made_by(StridedSlice)
    spans = [span for span in slicing.spans if span is not None] if slicing else []
    if x.value.type.is_static and spans and all(s.stride == 1 and isinstance(s.begin or 0, int) for s in spans):
        sizes = x.value.type.static_shape
        start = [slice(span.begin, None).indices(size)[0] for span, size in zip(spans, sizes, strict=True)]
        if old.value.type.is_static:
            lengths = (1 if s.dropped else dims.static(s.length(n)) for s, n in zip(spans, sizes, strict=True))
            return x.op(tf.XlaDynamicUpdateSlice, value.reshape(*lengths), start)
    places = cut(x.count(x.size()).reshape(*x.dims()))
    return _overwritten(x.reshape(-1), places.reshape(-1), value.reshape(-1)).reshape(*x.dims())


@RULES.rule(tf.DynamicPartition)
def partition(op: tf.DynamicPartition, data: Expr, partitions: Expr) -> list[Expr]:
    rows, labels = data.reshape(partitions.size(), *data.dims(partitions.rank)), partitions.reshape(-1)
    return [rows.gather(labels.equals(label).op(Where).reshape(-1)) for label in range(op.num_partitions)]


@RULES.formula(tf.Stitch)
def stitch(*operands: Expr) -> Expr:
    pairs = list(zip(operands[: len(operands) // 2], operands[len(operands) // 2 :], strict=True))
    ids = concat([places.reshape(-1) for places, _ in pairs])
    rows = concat([data.reshape(places.size(), *data.dims(places.rank)) for places, data in pairs])
    return rows.pad({0: (1, 0)}).gather(_last_writers(ids, _segment_count(ids), 1).at_least(0))
