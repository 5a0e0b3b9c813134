"""Shorthands for building tfl ops."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects.common import Tensor, TensorBuilder
from litesmith.dialects.tfl import affine, arrays, indexing
from litesmith.ir import Value


class TflBuilder(TensorBuilder, dialect="tfl"):
    dialect = "tfl"

    def concat(self, values: Sequence[Tensor], axis: int) -> Value:
        parts = self.alike(*values)
        return parts[0] if len(parts) == 1 else self.op(arrays.Concat, *parts, axis=axis)

    def pack(self, values: Sequence[Tensor], axis: int = 0) -> Value:
        return self.op(arrays.Pack, *self.alike(*values), axis=axis, values_count=len(values))

    def gather(self, params: Value, indices: Tensor, axis: int = 0, batch_dims: int = 0) -> Value:
        return self.op(indexing.Gather, params, *self.alike(indices), axis=axis, batch_dims=batch_dims)

    def fully_connected(self, x: Value, filter: Value, bias: Value | None = None) -> Value:
        """`x @ filter.T + bias` over the last axis of `x`."""
        return self.op(affine.FullyConnected, x, filter, bias, keep_num_dims=x.rank != 2)
