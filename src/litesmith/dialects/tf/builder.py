"""Shorthands for building tf ops."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects.common import Tensor, TensorBuilder
from litesmith.dialects.tf import arrays, elementwise, graph, products
from litesmith.ir import Value


class TfBuilder(TensorBuilder, dialect="tf"):
    dialect = "tf"
    constant_op = graph.Const

    def concat(self, values: Sequence[Tensor], axis: int) -> Value:
        parts = self.alike(*values)
        return parts[0] if len(parts) == 1 else self.op(arrays.ConcatV2, *parts, self.ints(axis))

    def pack(self, values: Sequence[Tensor], axis: int = 0) -> Value:
        return self.op(arrays.Pack, *self.alike(*values), axis=axis)

    def gather(self, params: Value, indices: Tensor, axis: int = 0, batch_dims: int = 0) -> Value:
        return self.op(arrays.GatherV2, params, *self.alike(indices), self.ints(axis), batch_dims=batch_dims)

    def einsum(self, equation: str, *values: Tensor) -> Value:
        return self.op(products.Einsum, *self.alike(*values), equation=equation)

    def erf(self, x: Value) -> Value:
        return self.op(elementwise.Erf, x)
