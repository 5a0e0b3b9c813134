"""The rarer tf ops that make tensors or move their elements."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import Rearranges, TypedByAttr, named, requested_shape, sequences
from litesmith.ir import Array, Op, Operand, Shape

ReverseSequence = named("tf.ReverseSequence", sequences.ReverseSequence)
BroadcastArgs = named("tf.BroadcastArgs", sequences.BroadcastArgs)


class Roll(Rearranges, name="tf.Roll"):
    x = Operand(0)
    shifts = Operand(1)
    axes = Operand(2)

    def infer_shape(self) -> Shape:
        return self.x.shape

    def evaluate(self, x: Array, shifts: Array, axes: Array) -> Array:
        return np.roll(x, shifts.ravel().tolist(), axes.ravel().tolist())


class Reverse(Rearranges, name="tf.Reverse"):
    x = Operand(0)
    flags = Operand(1, rank=1)

    def infer_shape(self) -> Shape:
        return self.x.shape

    def evaluate(self, x: Array, flags: Array) -> Array:
        return np.flip(x, tuple(np.flatnonzero(flags).tolist()))


class Empty(TypedByAttr, name="tf.Empty"):
    shape = Operand(0, rank=1)
    dtype_attr = "dtype"

    def infer_shape(self) -> Shape:
        return requested_shape(self.shape)

    def evaluate(self, shape: Array) -> Array:
        return np.zeros(shape.tolist(), self.result.dtype.numpy)


class LinSpace(Op, name="tf.LinSpace"):
    start = Operand(0)
    stop = Operand(1)
    count = Operand(2)

    def infer_shape(self) -> Shape:
        return requested_shape(self.count)

    def evaluate(self, start: Array, stop: Array, count: Array) -> Array:
        return np.asarray(np.linspace(start, stop, count.item()))


class InvertPermutation(Op, name="tf.InvertPermutation"):
    x = Operand(0, rank=1)

    def infer_shape(self) -> Shape:
        return self.x.shape

    def evaluate(self, x: Array) -> Array:
        inverse = np.argsort(x)
        if (x[inverse] != np.arange(len(x))).any():
            raise ValueError("the operand is no permutation")
        return inverse


class UnravelIndex(Op, name="tf.UnravelIndex"):
    indices = Operand(0)
    sizes = Operand(1, rank=1)

    def infer_shape(self) -> Shape:
        return (*self.sizes.shape, *self.indices.shape)

    def evaluate(self, indices: Array, sizes: Array) -> Array:
        return np.array(np.unravel_index(indices, sizes.tolist()))
