"""The tf matrix products."""

from __future__ import annotations

import string
from collections.abc import Sequence

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import named
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.products import matmul
from litesmith.ir import Array, Attr, Dim, DType, Op, Operand, Operands, Shape, dims, dtypes

BatchMatMulV2 = named("tf.BatchMatMulV2", common.BatchMatMul)
BatchMatMul = named("tf.BatchMatMul", common.BatchMatMul)


class BatchMatMulV3(common.BatchMatMul, name="tf.BatchMatMulV3"):
    def infer_dtype(self) -> DType:
        dtype: DType = self.attrs.get("Tout", self.x.dtype)
        return dtype


class MatMul(common.BatchMatMul, name="tf.MatMul"):
    x = Operand(0, rank=2)
    y = Operand(1, rank=2)
    adj_x = Attr(False, name="transpose_a")
    adj_y = Attr(False, name="transpose_b")

    def infer_shape(self) -> Shape:
        if self.x.type.dims is None or self.y.type.dims is None:
            return common.shape_of_rank(self.x, 2)[self.adj_x], common.shape_of_rank(self.y, 2)[not self.adj_y]
        return super().infer_shape()

    def evaluate(self, x: Array, y: Array) -> Array:
        return matmul(x.T if self.adj_x else x, y.T if self.adj_y else y)


class SparseMatMul(Op, name="tf.SparseMatMul"):
    """A product of float32 or bfloat16 matrices in float32, with a hint that one of them is mostly zeros."""

    x, y = Operand(0, rank=2), Operand(1, rank=2)
    adj_x, adj_y = MatMul.adj_x, MatMul.adj_y
    a_is_sparse = Attr(False)
    b_is_sparse = Attr(False)

    def infer_dtype(self) -> DType:
        return dtypes.F32

    def infer_shape(self) -> Shape:
        return common.shape_of_rank(self.x, 2)[self.adj_x], common.shape_of_rank(self.y, 2)[not self.adj_y]

    def evaluate(self, x: Array, y: Array) -> Array:
        return matmul(widened(x.T if self.adj_x else x), widened(y.T if self.adj_y else y))


class Einsum(Op, name="tf.Einsum"):
    values = Operands()
    equation = Attr[str]()

    def labels(self, ranks: Sequence[int]) -> tuple[list[str], str]:
        """A letter for each axis of each operand and of the result, with the ellipsis spelled out."""
        inputs, arrow, output = self.equation.replace(" ", "").partition("->")
        terms = inputs.split(",")
        hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=False)]
        fits = all(count == 0 or (count > 0 and "..." in term) for term, count in zip(terms, hidden, strict=False))
        if not arrow or len(terms) != len(ranks) or not fits or not set(output) <= {".", *inputs}:
            raise self.invalid(
                f"has the equation '{self.equation}', which does not fit operands of ranks {list(ranks)}"
            )
        spare = "".join(letter for letter in string.ascii_letters if letter not in self.equation)[: max(hidden)]
        spelled = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, hidden, strict=True)]
        return spelled, output.replace("...", spare)

    def infer_shape(self) -> Shape:
        terms, output = self.labels([value.rank for value in self.values])
        sizes: dict[str, Dim] = {}
        for term, value in zip(terms, self.values, strict=True):
            for label, size in zip(term, value.shape, strict=True):
                known = sizes.get(label, size)
                if label not in self.equation:
                    (sizes[label],) = common.broadcast_shapes(self, [(known,), (size,)])
                elif dims.differ(known, size):
                    raise self.invalid(f"has sizes {known} and {size} for the label '{label}' of '{self.equation}'")
                else:
                    sizes[label] = dims.merge(known, size)
        return tuple(sizes[label] for label in output)

    def evaluate(self, *values: Array) -> Array:
        terms, output = self.labels([value.ndim for value in values])
        arrays = [value if value.dtype.kind in "iu" else widened(value) for value in values]
        return np.asarray(np.einsum(f"{','.join(terms)}->{output}", *arrays, optimize=True))
