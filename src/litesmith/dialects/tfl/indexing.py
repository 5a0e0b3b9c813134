"""The tfl ops that gather, scatter or look up elements by an operand of indices."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import (
    named,
    requested_shape,
    scattering,
)
from litesmith.dialects.tfl.base import i32_attr
from litesmith.ir import Array, Attr, DType, Op, Operand, Shape, Value, dtypes

GatherNd = named("tfl.gather_nd", common.GatherNd)
OneHot = named("tfl.one_hot", common.OneHot, axis=i32_attr(-1))

ScatterNd = named("tfl.scatter_nd", scattering.ScatterNd)
SparseToDense = named("tfl.sparse_to_dense", scattering.SparseToDense, validate_indices=Attr(False))
DynamicUpdateSlice = named("tfl.dynamic_update_slice", scattering.DynamicUpdateSlice)
SegmentSum = named("tfl.segment_sum", scattering.SortedSegments, how="sum")
UnsortedSegmentSum = named("tfl.unsorted_segment_sum", scattering.UnsortedSegments, how="sum")
UnsortedSegmentProd = named("tfl.unsorted_segment_prod", scattering.UnsortedSegments, how="product")
UnsortedSegmentMax = named("tfl.unsorted_segment_max", scattering.UnsortedSegments, how="max")
UnsortedSegmentMin = named("tfl.unsorted_segment_min", scattering.UnsortedSegments, how="min")


class Gather(common.Gather, name="tfl.gather"):
    axis_attr = i32_attr(0, name="axis")
    batch_dims = i32_attr(0)

    @property
    def axis(self) -> int:
        return self.axis_attr

    def evaluate(self, params: Array, indices: Array) -> Array:
        return self.gather(params, indices, self.axis)


class Lookup(Op):
    """An op that picks rows of its last operand."""

    ids = Operand(0, rank=1)
    table = Operand(-1)

    @property
    def data_operands(self) -> list[Value]:
        return [self.table]


class EmbeddingLookup(Lookup, name="tfl.embedding_lookup"):
    def infer_shape(self) -> Shape:
        return (*self.ids.shape, *self.table.shape[1:])

    def evaluate(self, ids: Array, table: Array) -> Array:
        if (ids < 0).any():
            raise IndexError(f"index {ids.min()} is not in [0, {len(table)})")
        return np.asarray(table[ids])


class HashtableLookup(Lookup, name="tfl.hashtable_lookup"):
    """The row of each id among the sorted keys, or zeros; and whether it was found."""

    keys = Operand(1, rank=1)

    def infer_dtype(self) -> list[DType]:
        return [self.table.dtype, dtypes.U8]

    def infer_shape(self) -> list[Shape | None]:
        return [(*self.ids.shape, *self.table.shape[1:]), self.ids.shape]

    def evaluate(self, ids: Array, keys: Array, table: Array) -> list[Array]:
        places = np.minimum(np.searchsorted(keys, ids), len(keys) - 1)
        rows, found = table[places], keys[places] == ids
        rows[~found] = b"" if table.dtype.hasobject else 0
        return [rows, found]


class EmbeddingLookupSparse(Lookup, name="tfl.embedding_lookup_sparse"):
    """Combines weighted rows over the last axis of a sparse tensor of ids."""

    indices = Operand(1, rank=2)
    dense_shape = Operand(2, rank=1)
    weights = Operand(3, rank=1)
    combiner = Attr("SUM", choices=("SUM", "MEAN", "SQRTN"))

    def infer_shape(self) -> Shape:
        return (*requested_shape(self.dense_shape)[:-1], *self.table.shape[1:])

    def evaluate(self, ids: Array, indices: Array, dense_shape: Array, weights: Array, table: Array) -> Array:
        def totals(rows: Array) -> Array:
            return scattering.scatter(np.zeros((*dense_shape[:-1], *rows.shape[1:])), indices[:, :-1], rows, "sum")

        weights = weights.reshape(-1, *[1] * (table.ndim - 1))
        if self.combiner == "SUM":
            return totals(table[ids] * weights)
        divisor = totals(weights) if self.combiner == "MEAN" else np.sqrt(totals(weights * weights))
        return np.asarray(totals(table[ids] * weights) / np.where(divisor == 0, 1, divisor))
