"""Shorthands for building aten ops."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects.aten import tensors
from litesmith.dialects.common import Tensor, TensorBuilder
from litesmith.ir import Value


class AtenBuilder(TensorBuilder, dialect="aten"):
    dialect = "aten"

    def concat(self, values: Sequence[Tensor], axis: int) -> Value:
        parts = self.alike(*values)
        return parts[0] if len(parts) == 1 else self.op(tensors.Cat, *parts, self.ints(axis))

    def pack(self, values: Sequence[Tensor], axis: int = 0) -> Value:
        return self.op(tensors.Stack, *self.alike(*values), axis=axis)

    def gather(self, params: Value, indices: Tensor, axis: int = 0, batch_dims: int = 0) -> Value:
        return self.op(tensors.IndexSelect, params, *self.alike(indices), self.ints(axis), batch_dims=batch_dims)
