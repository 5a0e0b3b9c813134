"""Matrix products."""

from __future__ import annotations

from litesmith.dialects.common.base import broadcast_shapes
from litesmith.dialects.kernels.products import matmul
from litesmith.ir import Array, Attr, Op, Operand, Shape, Work, dims


class BatchMatMul(Op):
    x = Operand(0)
    y = Operand(1)
    adj_x = Attr(False)
    adj_y = Attr(False)
    data_slice = slice(None)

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

    @property
    def work(self) -> Work:
        return Work("product", self.result, self.x.shape[-2 if self.adj_x else -1])


def _adjoint(x: Array) -> Array:
    return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)
