"""The tf ops that scatter updates, combine segments, and work on sparse tensors."""

from __future__ import annotations

from typing import ClassVar, Literal

import numpy as np

from litesmith.dialects.common import (
    SameShape,
    StridedSlice,
    named,
    requested_shape,
    requested_shape_of_rank,
    scattering,
    shape_of_rank,
)
from litesmith.dialects.common.scattering import Combination, reduce_segments, scatter, segment_count
from litesmith.dialects.kernels import functions
from litesmith.ir import Array, Attr, DType, Op, Operand, Operands, OptionalOperand, Shape, Value, dims

ScatterNd = named("tf.ScatterNd", scattering.ScatterNd)
SparseToDense = named("tf.SparseToDense", scattering.SparseToDense)
XlaDynamicUpdateSlice = named("tf.XlaDynamicUpdateSlice", scattering.DynamicUpdateSlice)

SegmentSum = named("tf.SegmentSum", scattering.SortedSegments, how="sum")
SegmentProd = named("tf.SegmentProd", scattering.SortedSegments, how="product")
SegmentMax = named("tf.SegmentMax", scattering.SortedSegments, how="max")
SegmentMin = named("tf.SegmentMin", scattering.SortedSegments, how="min")
UnsortedSegmentSum = named("tf.UnsortedSegmentSum", scattering.UnsortedSegments, how="sum")
UnsortedSegmentProd = named("tf.UnsortedSegmentProd", scattering.UnsortedSegments, how="product")
UnsortedSegmentMax = named("tf.UnsortedSegmentMax", scattering.UnsortedSegments, how="max")
UnsortedSegmentMin = named("tf.UnsortedSegmentMin", scattering.UnsortedSegments, how="min")


def _segment_sizes(ids: Array, totals: Array) -> Array:
    """How many rows each segment has, but at least 1, shaped to divide the totals."""
    sizes = np.maximum(np.bincount(ids, minlength=len(totals)), 1).astype(totals.dtype)
    return np.asarray(sizes.reshape(-1, *[1] * (totals.ndim - 1)))


class SegmentMean(scattering.SortedSegments, name="tf.SegmentMean"):
    how = "sum"

    def evaluate(self, data: Array, ids: Array) -> Array:
        totals = super().evaluate(data, ids)
        return functions.divide(totals, _segment_sizes(ids, totals))


class SparseSegments(Op):
    """Sums segments of the picked rows of `data`, and divides each by a power of its size."""

    data = Operand(0)
    indices = Operand(1, rank=1)
    ids = Operand(2, rank=1)
    count = OptionalOperand(3)
    power: ClassVar[float]

    def infer_shape(self) -> Shape:
        if self.count is not None:
            return (*requested_shape(self.count), *self.data.shape[1:])
        return (segment_count(self.ids.array) if self.ids.is_known else dims.unknown(), *self.data.shape[1:])

    def evaluate(self, data: Array, indices: Array, ids: Array, count: Array | None = None) -> Array:
        scattering.require_sorted(ids)
        if (indices < 0).any():
            raise IndexError("an index is negative")
        totals = reduce_segments(data[indices], ids, segment_count(ids) if count is None else count.item(), "sum")
        return np.asarray(totals / _segment_sizes(ids, totals) ** self.power)


for _name, _power in (("Sum", 0), ("SqrtN", 0.5), ("Mean", 1)):
    named(f"tf.SparseSegment{_name}", SparseSegments, power=_power)
    named(f"tf.SparseSegment{_name}WithNumSegments", SparseSegments, power=_power)


class TensorScatter(SameShape):
    """A scatter into a tensor. Of several updates to one element the last wins, as on TensorFlow's CPU."""

    indices = Operand(1)
    updates = Operand(2)
    how: ClassVar[Combination]
    index_kind: ClassVar[Literal["coordinates", "rows"]] = "coordinates"

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        if self.index_kind == "rows":
            indices = indices % len(x)
        return scatter(x, indices[:, None] if indices.ndim == 1 else indices, updates, self.how)


TensorScatterUpdate = named("tf.TensorScatterUpdate", TensorScatter, how="update")
TensorScatterAdd = named("tf.TensorScatterAdd", TensorScatter, how="sum")
TensorScatterSub = named("tf.TensorScatterSub", TensorScatter, how="difference")
TensorScatterMax = named("tf.TensorScatterMax", TensorScatter, how="max")
TensorScatterMin = named("tf.TensorScatterMin", TensorScatter, how="min")
InplaceUpdate = named("tf.InplaceUpdate", TensorScatter, how="update", index_kind="rows")
InplaceAdd = named("tf.InplaceAdd", TensorScatter, how="sum", index_kind="rows")
InplaceSub = named("tf.InplaceSub", TensorScatter, how="difference", index_kind="rows")


class TensorStridedSliceUpdate(SameShape, name="tf.TensorStridedSliceUpdate"):
    begin = Operand(1, rank=1)
    end = Operand(2, rank=1)
    strides = Operand(3, rank=1)
    value = Operand(4)

    @property
    def masks(self) -> dict[str, int]:
        return {name: self.attrs.get(name, 0) for name in StridedSlice.declared_attrs}

    def evaluate(self, x: Array, begin: Array, end: Array, strides: Array, value: Array) -> Array:
        result = x.copy()
        StridedSlice(attrs=self.masks).evaluate(result, begin, end, strides)[...] = value
        return result


class DynamicPartition(Op, name="tf.DynamicPartition"):
    data = Operand(0)
    partitions = Operand(1)
    num_partitions = Attr[int]()

    def infer_dtype(self) -> list[DType]:
        return [self.data.dtype] * self.num_partitions

    def infer_shape(self) -> list[Shape | None]:
        return [(dims.unknown(), *self.data.shape[self.partitions.rank :]) for _ in range(self.num_partitions)]

    def evaluate(self, data: Array, partitions: Array) -> list[Array]:
        if (
            partitions.shape != data.shape[: partitions.ndim]
            or ((partitions < 0) | (partitions >= self.num_partitions)).any()
        ):
            raise ValueError(f"the partitions do not give each row a number below {self.num_partitions}")
        return [data[partitions == index] for index in range(self.num_partitions)]


class Stitch(Op):
    """Interleaves rows by index. The operands are the index tensors, and then the data for each."""

    values = Operands()
    takes_symbols = True  # The gradient of a reduction computes a shape with it.

    @property
    def indices(self) -> list[Value]:
        return self.operands[: len(self.operands) // 2]

    @property
    def data_operands(self) -> list[Value]:
        return self.operands[len(self.operands) // 2 :]

    def infer_shape(self) -> Shape:
        is_known = all(indices.is_known for indices in self.indices)
        count = max(segment_count(indices.array) for indices in self.indices) if is_known else dims.unknown()
        return (count, *self.data_operands[0].shape[self.indices[0].rank :])

    def evaluate(self, *values: Array) -> Array:
        indices, data = values[: len(values) // 2], values[len(values) // 2 :]
        result = np.zeros((max(map(segment_count, indices)), *data[0].shape[indices[0].ndim :]), data[0].dtype)
        for places, rows in zip(indices, data, strict=True):
            if rows.shape != places.shape + result.shape[1:] or (places < 0).any():
                raise ValueError(f"indices of shape {places.shape} do not give a place to data of shape {rows.shape}")
            result[places.ravel()] = rows.reshape(places.size, *result.shape[1:])
        return result


DynamicStitch = named("tf.DynamicStitch", Stitch)
ParallelDynamicStitch = named("tf.ParallelDynamicStitch", Stitch)


class SparseTensorDenseMatMul(Op, name="tf.SparseTensorDenseMatMul"):
    indices = Operand(0, rank=2)
    values = Operand(1, rank=1)
    dense_shape = Operand(2, rank=1)
    y = Operand(3, rank=2)
    adjoint_a = Attr(False)
    adjoint_b = Attr(False)

    @property
    def data_operands(self) -> list[Value]:
        return [self.values, self.y]

    def infer_shape(self) -> Shape:
        shape = requested_shape_of_rank(self.dense_shape, 2)
        return shape[self.adjoint_a], shape_of_rank(self.y, 2)[not self.adjoint_b]

    def evaluate(self, indices: Array, values: Array, dense_shape: Array, y: Array) -> Array:
        rows, columns = indices.T[::-1] if self.adjoint_a else indices.T
        is_outside = ((indices < 0) | (indices >= dense_shape)).any()
        if is_outside or len(values) != len(indices) or dense_shape[1 - self.adjoint_a] != y.shape[self.adjoint_b]:
            raise ValueError("the sparse tensor does not fit its shape, or the dense one")
        terms = values[:, None] * (y.T if self.adjoint_b else y)[columns]
        return reduce_segments(terms, rows, dense_shape.item(int(self.adjoint_a)), "sum")
