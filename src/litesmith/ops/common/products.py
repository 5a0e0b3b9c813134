"""Matrix products."""

from __future__ import annotations

import numpy as np

from litesmith.ir import Array, Attr, Op, Operand, Shape, Value, dims
from litesmith.ops.common.base import broadcast_shapes
from litesmith.ops.kernels.functions import widened


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` through BLAS. Integers stay exact: sums too large for float64's digits go the slow way."""
    if a.dtype.kind in "iu" and _peak(a) * _peak(b) * a.shape[-1] >= 1 << 53:
        return np.asarray(a @ b)
    if b.ndim == 2 and a.ndim > 2 and a.size:
        return matmul(a.reshape(-1, a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[-1])
    product = widened(a) @ widened(b)
    return np.asarray(product.astype(np.int64) if a.dtype.kind in "iu" else product)


def _peak(integers: Array) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


class BatchMatMul(Op):
    x = Operand(0)
    y = Operand(1)
    adj_x = Attr(False)
    adj_y = Attr(False)

    @property
    def data_operands(self) -> list[Value]:
        return self.operands

    def infer_shape(self) -> Shape:
        x, y = self.x.shape, self.y.shape
        if len(x) < 2 or len(y) < 2:
            raise self.invalid(f"requires operands of rank 2 or more, but found {self.x.type} and {self.y.type}")
        rows, x_depth = x[:-3:-1] if self.adj_x else x[-2:]
        y_depth, columns = y[:-3:-1] if self.adj_y else y[-2:]
        if dims.differ(x_depth, y_depth):
            raise self.invalid(f"cannot multiply {self.x.type} by {self.y.type}: depths {x_depth} and {y_depth} differ")
        return (*broadcast_shapes(self, [x[:-2], y[:-2]]), rows, columns)

    def evaluate(self, x: Array, y: Array) -> Array:
        return matmul(_adjoint(x) if self.adj_x else x, _adjoint(y) if self.adj_y else y)


def _adjoint(x: Array) -> Array:
    return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)
