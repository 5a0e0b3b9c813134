"""The ONNX matrix products."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from litesmith.dialects.common import broadcast_shapes, shape_of_rank
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.products import matmul
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.dialects.tf import products as tf
from litesmith.ir import Array, Attr, Dim, Operand, Operands, OptionalOperand, Shape, Work, dims
from litesmith.ir.types import NONE


class Product(OnnxOp):
    data_slice = slice(None)

    def verify(self) -> None:
        if len({value.dtype for value in self.operands if value.type != NONE}) != 1:
            raise self.invalid(f"requires operands of one element type, but found {[x.type for x in self.operands]}")


class MatMul(Product, name="onnx.MatMul"):
    """NumPy's `matmul`: either operand may be a vector."""

    x = Operand(0)
    y = Operand(1)

    def infer_shape(self) -> Shape:
        x, y = self.x.shape, self.y.shape
        if not x or not y or dims.differ(x[-1], y[-2:][0]):
            raise self.invalid(f"cannot multiply {self.x.type} by {self.y.type}")
        return (*broadcast_shapes(self, [x[:-2], y[:-2]]), *x[-2:-1], *y[1:][-1:])

    def evaluate(self, x: Array, y: Array) -> Array:
        return matmul(x, y)

    @property
    def work(self) -> Work:
        return Work("product", self.result, self.x.shape[-1])


class Gemm(Product, name="onnx.Gemm"):
    x = Operand(0, rank=2)
    y = Operand(1, rank=2)
    bias = OptionalOperand(2)
    alpha = Attr(1.0)
    beta = Attr(1.0)
    transpose_x = Attr(False, name="transA")
    transpose_y = Attr(False, name="transB")

    def infer_shape(self) -> Shape:
        rows, x_depth = shape_of_rank(self.x, 2)[:: -1 if self.transpose_x else 1]
        y_depth, columns = shape_of_rank(self.y, 2)[:: -1 if self.transpose_y else 1]
        if dims.differ(x_depth, y_depth):
            raise self.invalid(f"cannot multiply {self.x.type} by {self.y.type}: depths {x_depth} and {y_depth} differ")
        added = () if self.bias is None else self.bias.type.dims or ()
        if len(added) > 2 or any(
            a != 1 and dims.differ(a, b) for a, b in zip(added[::-1], (columns, rows), strict=False)
        ):
            raise self.invalid(f"cannot add a bias of shape {list(added)} to a product of shape {[rows, columns]}")
        return rows, columns

    def evaluate(self, x: Array, y: Array, bias: Array | None = None) -> Array:
        product = matmul(x.T if self.transpose_x else x, y.T if self.transpose_y else y)
        product = product if self.alpha == 1 else product * self.alpha
        if bias is None or not self.beta:
            return product
        return np.asarray(product + (bias if self.beta == 1 else bias * self.beta))

    @property
    def work(self) -> Work:
        return Work("product", self.result, self.x.shape[0 if self.transpose_x else 1])


class Einsum(Product, name="onnx.Einsum"):
    """As in NumPy, the equation may leave out its result, and an axis of size 1 broadcasts."""

    values = Operands()
    equation = Attr[str]()

    def labels(self, ranks: Sequence[int]) -> tuple[list[str], str]:
        """A letter for each axis of each operand and of the result, with the ellipsis spelled out."""
        equation = self.equation.replace(" ", "")
        if "->" not in equation:
            once = sorted(letter for letter in equation if letter.isalpha() and equation.count(letter) == 1)
            equation += "->" + "..." * ("..." in equation) + "".join(once)
        terms, output = tf.Einsum(attrs={"equation": equation}, location=self.location).labels(ranks)
        if not re.fullmatch("[A-Za-z]*", "".join(terms) + output) or len(set(output)) < len(output):
            raise self.invalid(f"has the malformed equation '{self.equation}'")
        return terms, output

    def label_sizes(self) -> dict[str, Dim]:
        sizes: dict[str, Dim] = {}
        for term, value in zip(self.labels([value.rank for value in self.values])[0], self.values, strict=True):
            for label, size in zip(term, value.shape, strict=True):
                (sizes[label],) = broadcast_shapes(self, [(sizes.get(label, size),), (size,)])
        return sizes

    def infer_shape(self) -> Shape:
        sizes = self.label_sizes()
        return tuple(sizes[label] for label in self.labels([value.rank for value in self.values])[1])

    def evaluate(self, *values: Array) -> Array:
        terms, output = self.labels([value.ndim for value in values])
        arrays = [value if value.dtype.kind in "iu" else widened(value) for value in values]
        return np.asarray(np.einsum(f"{','.join(terms)}->{output}", *arrays, optimize=True))


class Det(OnnxOp, name="onnx.Det"):
    x = Operand(0)

    def infer_shape(self) -> Shape:
        if self.x.rank < 2 or dims.differ(*self.x.shape[-2:]):
            raise self.invalid(f"requires square matrices, but found {self.x.type}")
        return self.x.shape[:-2]

    def evaluate(self, x: Array) -> Array:
        return np.asarray(np.linalg.det(widened(x)))
