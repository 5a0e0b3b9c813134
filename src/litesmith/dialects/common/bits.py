"""Ops on the bits of numbers."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common.base import TypedByAttr
from litesmith.dialects.common.elementwise import binary
from litesmith.ir import Array, DType, Operand, Shape


def shift_count(x: Array, count: Array) -> Array:
    """Clamps a shift count to the range from 0 to the last bit of `x`."""
    return np.asarray(np.clip(count, 0, 8 * x.itemsize - 1))


def reinterpreted(x: Array, dtype: DType) -> Array:
    """The bits of `x` as another type. A narrower one adds a last axis, and a wider one takes it away."""
    size = dtype.numpy.itemsize
    viewed = np.ascontiguousarray(x if x.itemsize < size else x[..., None]).view(dtype.numpy)
    return viewed if x.itemsize > size else viewed[..., 0]


BitwiseXor = binary(np.bitwise_xor, is_commutative=True)
RightShift = binary(lambda x, count: x >> shift_count(x, count))


class Bitcast(TypedByAttr):
    """Reinterprets bits. A narrower type adds a last axis, and a wider one removes it."""

    x = Operand(0)
    dtype_attr = "type"

    def infer_shape(self) -> Shape:
        old, new = self.x.dtype.bits, self.infer_dtype().bits
        if not (old and new):
            raise self.invalid("requires element types of a fixed size")
        return self.x.shape if old == new else (*self.x.shape, old // new) if old > new else self.x.shape[:-1]

    def evaluate(self, x: Array) -> Array:
        return reinterpreted(x, self.result.dtype)
