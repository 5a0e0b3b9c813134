"""The ONNX ops that rank elements or look for them."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import normal_axis, requested_shape
from litesmith.dialects.common.searching import top_k
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, DType, Operand, Shape, dims, dtypes


class TopK(OnnxOp, name="onnx.TopK"):
    """Of equal elements the earlier comes first."""

    x = Operand(0)
    k = Operand(1)
    axis = Attr(-1)
    largest = Attr(True)
    ignored_attrs = ("sorted",)  # Without it any order will do.

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype, dtypes.I64]

    def infer_shape(self) -> Shape:
        shape, axis, (k,) = self.x.shape, normal_axis(self, self.axis, self.x.rank), requested_shape(self.k)
        if isinstance(k, int) and isinstance(shape[axis], int) and not 0 <= k <= shape[axis]:
            raise self.invalid(f"cannot take {k} elements along axis {axis} of {self.x.type}")
        return (*shape[:axis], k, *shape[axis + 1 :])

    def evaluate(self, x: Array, k: Array) -> list[Array]:
        keys = x if self.largest else ~x if x.dtype.kind in "iu" else -x
        indices = np.moveaxis(top_k(np.moveaxis(keys, self.axis, -1), k.item())[1], -1, self.axis)
        return [np.take_along_axis(x, indices, self.axis), indices]


class NonZero(OnnxOp, name="onnx.NonZero"):
    """The coordinates of the elements that are not zero, one in each column. A scalar counts as a vector."""

    x = Operand(0)
    result_dtype = dtypes.I64

    def infer_shape(self) -> Shape:
        return dims.unknown() if self.x.type.dims is None else max(self.x.rank, 1), dims.unknown()

    def evaluate(self, x: Array) -> Array:
        return np.argwhere(np.atleast_1d(x)).T


class Compress(OnnxOp, name="onnx.Compress"):
    x = Operand(0)
    condition = Operand(1, rank=1)
    axis = Attr[int | None](None)
    moves_data = True

    def infer_shape(self) -> Shape:
        shape = list(dims.unknown_shape(1) if self.axis is None else self.x.shape)
        shape[normal_axis(self, self.axis or 0, len(shape))] = (
            int(np.count_nonzero(self.condition.array)) if self.condition.is_known else dims.unknown()
        )
        return tuple(shape)

    def evaluate(self, x: Array, condition: Array) -> Array:
        return np.compress(condition, x, self.axis)


class Unique(OnnxOp, name="onnx.Unique"):
    """The distinct elements or slices, where each first appears, where each of `x` is among them, and their counts."""

    x = Operand(0)
    axis = Attr[int | None](None)
    is_sorted = Attr(True, name="sorted")

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype, dtypes.I64, dtypes.I64, dtypes.I64]

    def infer_shape(self) -> list[Shape | None]:
        shape = (self.x.type.size,) if self.axis is None else self.x.shape
        axis, count = normal_axis(self, self.axis or 0, len(shape)), dims.unknown()
        return [(*shape[:axis], count, *shape[axis + 1 :]), (count,), (shape[axis],), (count,)]

    def evaluate(self, x: Array) -> list[Array]:
        _, firsts, places, counts = np.unique(x, True, True, True, axis=self.axis)
        order = np.arange(len(firsts)) if self.is_sorted else np.argsort(firsts)
        return [x.take(firsts[order], self.axis), firsts[order], np.argsort(order)[places.ravel()], counts[order]]
