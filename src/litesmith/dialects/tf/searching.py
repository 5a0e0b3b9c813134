"""The tf ops that rank elements, look for them or count them."""

from __future__ import annotations

from typing import ClassVar, Literal

import numpy as np

from litesmith.dialects.common import (
    TypedByAttr,
    named,
    normal_axis,
    requested_shape,
    require_equal,
    searching,
    shape_of_rank,
)
from litesmith.ir import Array, Attr, DType, Op, Operand, Shape, Value, dims, dtypes

TopKV2 = named("tf.TopKV2", searching.TopK)
Where = named("tf.Where", searching.Where)
Unique = named("tf.Unique", searching.Unique)
UniqueWithCounts = named("tf.UniqueWithCounts", searching.Unique, result_names=("y", "idx", "count"))
Bucketize = named("tf.Bucketize", searching.Bucketize)


class ApproxTopK(Op, name="tf.ApproxTopK"):
    """An approximate top-k, which is evaluated exactly."""

    x = Operand(0)
    k = Attr[int]()
    axis = Attr(-1, name="reduction_dimension")
    is_max_k = Attr(True)
    result_names = ("values", "indices")

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype, dtypes.I32]

    def infer_shape(self) -> Shape:
        axis = normal_axis(self, self.axis, self.x.rank)
        return (*self.x.shape[:axis], self.k, *self.x.shape[axis + 1 :])

    def evaluate(self, x: Array) -> list[Array]:
        rows = np.moveaxis(x if self.is_max_k else -x, self.axis, -1)
        indices = np.moveaxis(searching.top_k(rows, self.k)[1], -1, self.axis)
        return [np.take_along_axis(x, indices, self.axis), indices]


class NthElement(Op, name="tf.NthElement"):
    x = Operand(0)
    n = Operand(1)
    reverse = Attr(False)

    def infer_shape(self) -> Shape:
        return self.x.shape[:-1]

    def evaluate(self, x: Array, n: Array) -> Array:
        return np.sort(x)[..., ~n.item() if self.reverse else n.item()]


class InTopKBase(Op):
    """Whether fewer than k predictions beat the target's, in a row that is all finite."""

    predictions = Operand(0, rank=2)
    targets = Operand(1, rank=1)
    result_dtype = dtypes.BOOL

    def infer_shape(self) -> Shape:
        return shape_of_rank(self.predictions, 2)[:1]

    def evaluate(self, predictions: Array, targets: Array, k: Array | None = None) -> Array:
        require_equal("the numbers of predictions and of targets", len(predictions), len(targets))
        clipped = np.clip(targets, 0, predictions.shape[1] - 1)
        better = (predictions > np.take_along_axis(predictions, clipped[:, None], 1)).sum(1)
        is_valid = (clipped == targets) & np.isfinite(predictions).all(1)
        return np.asarray(is_valid & (better < (self.attrs["k"] if k is None else k)))


InTopK = named("tf.InTopK", InTopKBase, k=Attr[int]())
InTopKV2 = named("tf.InTopKV2", InTopKBase, k=Operand(2))


class SearchSorted(TypedByAttr):
    """A binary search: the position at which each value would be inserted into its sorted row."""

    rows = Operand(0, rank=2)
    values = Operand(1, rank=2)
    dtype_attr, default_dtype = "out_type", dtypes.I32
    side: ClassVar[Literal["left", "right"]]

    def infer_shape(self) -> Shape:
        return shape_of_rank(self.values, 2)

    def evaluate(self, rows: Array, values: Array) -> Array:
        if (rows[:, 1:] < rows[:, :-1]).any():
            raise ValueError("the rows to search are not sorted")
        places = [np.searchsorted(row, wanted, self.side) for row, wanted in zip(rows, values, strict=True)]
        return np.reshape(places, values.shape)


LowerBound = named("tf.LowerBound", SearchSorted, side="left")
UpperBound = named("tf.UpperBound", SearchSorted, side="right")


class ListDiff(Op, name="tf.ListDiff"):
    x = Operand(0, rank=1)
    y = Operand(1, rank=1)
    result_names = ("out", "idx")

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype, self.attrs.get("out_idx", dtypes.I32)]

    def infer_shape(self) -> Shape:
        return dims.unknown_shape(1)

    def evaluate(self, x: Array, y: Array) -> list[Array]:
        kept = np.flatnonzero(~np.isin(x, y))
        return [x[kept], kept]


class HistogramFixedWidth(TypedByAttr, name="tf.HistogramFixedWidth"):
    values = Operand(0)
    value_range = Operand(1, rank=1)
    bins = Operand(2)
    dtype_attr, default_dtype = "dtype", dtypes.I32

    def infer_shape(self) -> Shape:
        return requested_shape(self.bins)

    def evaluate(self, values: Array, value_range: Array, bins: Array) -> Array:
        low, high = value_range.tolist()
        places = (values.ravel() - low).astype(np.float64) / ((high - low) / bins.item())
        return np.bincount(np.clip(places, 0, bins.item() - 1).astype(np.intp), minlength=bins.item())


class BinCounting(Op):
    """Adds each weight, or 1 if there are none, to the bin of its id. Ids past the last bin are dropped."""

    ids = Operand(0)
    bins = Operand(1)
    weights = Operand(2)
    binary_output = Attr(False)
    keeps_rows: ClassVar[bool]

    @property
    def data_operands(self) -> list[Value]:
        return [self.weights]

    def infer_shape(self) -> Shape:
        return (*(self.ids.shape[:-1] if self.keeps_rows else ()), *requested_shape(self.bins))

    def evaluate(self, ids: Array, bins: Array, weights: Array) -> Array:
        require_equal("the shapes of the ids and the weights", ids.shape, weights.shape if weights.size else ids.shape)
        batch = ids.shape[:-1] if self.keeps_rows else ()
        counts = np.zeros((*batch, bins.item()), weights.dtype)
        for row in np.ndindex(batch):
            kept = ids[row] < bins
            counts[row] = np.bincount(ids[row][kept], weights[row][kept] if weights.size else None, bins.item())
        return counts != 0 if self.binary_output else counts


Bincount = named("tf.Bincount", BinCounting, keeps_rows=False)
DenseBincount = named("tf.DenseBincount", BinCounting, keeps_rows=True)


class UniqueAlongAxis(searching.Unique):
    """A unique along an axis. It is defined only for vectors, where the axis has no effect."""

    axis = Operand(1)

    def evaluate(self, x: Array, axis: Array | None = None) -> list[Array]:
        return super().evaluate(x)


UniqueV2 = named("tf.UniqueV2", UniqueAlongAxis)
UniqueWithCountsV2 = named("tf.UniqueWithCountsV2", UniqueAlongAxis, result_names=UniqueWithCounts.result_names)
