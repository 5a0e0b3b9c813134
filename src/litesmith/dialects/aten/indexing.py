"""The aten ops that read and write at tensors of indices, and those that search."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects import onnx
from litesmith.dialects.aten.base import shared
from litesmith.dialects.common import SameShape, broadcast_shapes, normal_axis, searching
from litesmith.dialects.tf import searching as tf_searching
from litesmith.ir import Array, Attr, Op, Operand, Operands, Shape

Gather = shared("gather", onnx.GatherElements)
Scatter = shared("scatter", onnx.ScatterElements)
Topk = shared("topk", searching.TopK)
Nonzero = shared("nonzero", searching.Where)
Searchsorted = shared("searchsorted", tf_searching.LowerBound)
SearchsortedRight = shared("searchsorted_right", tf_searching.UpperBound)


class Index(Op, name="aten.index"):
    """NumPy's indexing of adjacent axes, from `dim` on. The indices broadcast, and may count from the end."""

    x = Operand(0)
    indices = Operands(1)
    dim = Attr(0)

    def verify(self) -> None:
        if not (self.indices and 0 <= self.dim <= self.x.rank - len(self.indices)):
            raise self.invalid(f"cannot take {len(self.indices)} indices at axis {self.dim} of {self.x.type}")

    def infer_shape(self) -> Shape:
        picked = broadcast_shapes(self, [index.shape for index in self.indices])
        return (*self.x.shape[: self.dim], *picked, *self.x.shape[self.dim + len(self.indices) :])

    def evaluate(self, x: Array, *indices: Array) -> Array:
        whole: list[Any] = [slice(None)] * self.dim
        return np.asarray(x[(*whole, *indices)])


class IndexPut(SameShape, name="aten.index_put"):
    """`x` with `x[indices] = values`, or `+=`. `values` has the shape of `x[indices]`."""

    values = Operand(1)
    indices = Operands(2)
    accumulate = Attr(False)

    def evaluate(self, x: Array, values: Array, *indices: Array) -> Array:
        result = np.array(x)
        if self.accumulate:
            np.add.at(result, indices, values)
        else:
            result[indices] = values
        return result


class SliceScatter(SameShape, name="aten.slice_scatter"):
    """`x` with `part` written along `dim`, from `start` on. `start` lies between 0 and the axis's size."""

    part = Operand(1)
    start = Operand(2, rank=0)
    dim = Attr(0)

    def verify(self) -> None:
        normal_axis(self, self.dim, self.x.rank)

    def evaluate(self, x: Array, part: Array, start: Array) -> Array:
        result = np.array(x)
        result.swapaxes(0, self.dim)[start.item() : start.item() + part.shape[self.dim]] = part.swapaxes(0, self.dim)
        return result
