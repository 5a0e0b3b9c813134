"""Ops that treat one axis as a sequence of neighbours."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common.base import SameShape
from litesmith.dialects.common.reductions import AlongLastAxis
from litesmith.ir import Array, Attr, Op, Operand, Shape, dims


class ReverseSequence(SameShape):
    lengths = Operand(1, rank=1)
    seq_dim = Attr[int]()
    batch_dim = Attr(0)
    moves_data = True

    def evaluate(self, x: Array, lengths: Array) -> Array:
        result = x.copy()
        rows = np.moveaxis(result, (self.batch_dim, self.seq_dim), (0, 1))
        for row, length in zip(rows, lengths.tolist(), strict=True):
            if not 0 <= length <= len(row):
                raise IndexError(f"a length of {length} is not in [0, {len(row)}]")
            row[:length] = row[:length][::-1].copy()
        return result


class LocalResponseNormalization(AlongLastAxis):
    radius = Attr(5, name="depth_radius")
    bias = Attr(1.0)
    alpha = Attr(1.0)
    beta = Attr(0.5)

    def evaluate(self, x: Array) -> Array:
        channels = np.arange(x.shape[-1])
        neighbours = np.abs(channels[:, None] - channels) <= self.radius
        return np.asarray(x / (self.bias + self.alpha * ((x * x) @ neighbours.astype(x.dtype))) ** self.beta)


class BroadcastArgs(Op):
    """The shape that two shapes broadcast to."""

    x = Operand(0, rank=1)
    y = Operand(1, rank=1)

    def infer_shape(self) -> Shape:
        return (dims.maximum(self.x.shape[0], self.y.shape[0]),)

    def infer_content(self) -> Array | None:
        shape = dims.broadcast(self.x.elements, self.y.elements)
        return None if shape is None else np.array(shape, object)

    def evaluate(self, x: Array, y: Array) -> Array:
        return np.array(np.broadcast_shapes(x.tolist(), y.tolist()), x.dtype)
