"""Shorthands for StableHLO on quantized types."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from litesmith.dialects import stablehlo
from litesmith.ir import Dense, DType, Op, Quantization, Type, Value, dtypes


class QuantizedHloBuilder(stablehlo.HloBuilder):
    """A builder that does not fold, so that broadcasts stay broadcasts and weights stay 8-bit."""

    def make(self, kind: type[Op], *operands: Value, dtype: DType | None = None, **attrs: Any) -> Value:
        """The result has the element type `dtype`, or else the first operand's, quantized or not."""
        like = operands[0].type
        type = Type(dtype, None) if dtype else like.with_shape(None)
        return self.create(kind, operands, attrs, types=[type]).result

    def mark_quantized(self, value: Value, quant: Quantization) -> None:
        """Gives a quantized type to a new product, and to any transpose after it."""
        value.type = value.type.with_quant(quant)
        if transpose := value.made_by(stablehlo.Transpose):
            axis = quant.axis if quant.axis is None else transpose.permutation[quant.axis]
            transpose.x.type = transpose.x.type.with_quant(quant._replace(axis=axis))

    def quantized_constant(self, data: Dense, quant: Quantization) -> Value:
        return self.create(stablehlo.Constant, (), {"value": data}, types=[data.type.with_quant(quant)]).result

    def quantize(self, x: Value, quant: Quantization) -> Value:
        if x.type.quant == quant:
            return x
        return self.create(stablehlo.UniformQuantize, [x], types=[x.type.with_quant(quant)]).result

    def dequantize(self, x: Value) -> Value:
        return self.make(stablehlo.UniformDequantize, x, dtype=dtypes.F32)

    def convert(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self.make(stablehlo.Convert, x, dtype=dtype)

    def spread(self, x: Value, like: Value, axis: int | None = None) -> Value:
        """`x` in the shape of `like`. Its last axis becomes `axis`, which by default is the last."""
        if x.type.dims == like.type.dims:
            return x
        last = like.rank - 1 if axis is None else axis
        others = [other for other in range(like.rank) if other != last]
        axes = (*others[len(others) - x.rank + 1 :], last) if x.rank else ()
        quant = x.type.quant and x.type.quant._replace(
            axis=None if x.type.quant.axis is None else axes[x.type.quant.axis]
        )
        types, attrs = [Type(x.dtype, like.shape, quant)], {"broadcast_dimensions": axes}
        if like.type.is_static:
            return self.create(stablehlo.BroadcastInDim, [x], attrs, types=types).result
        return self.create(stablehlo.DynamicBroadcastInDim, [x, self._shape_of(like)], attrs, types=types).result

    def combine(self, kind: type[Op], x: Value, numbers: ArrayLike, axis: int | None = None) -> Value:
        """An elementwise op on `x` and one number, or one for each index of `axis`."""
        array = np.asarray(numbers).reshape(() if axis is None else -1)
        return self.make(kind, x, self.spread(self.constant(array, x.dtype), x, axis))

    def _shape_of(self, x: Value) -> Value:
        sizes = []
        for axis, size in enumerate(x.shape):
            if isinstance(size, int):
                sizes.append(self.constant([size]))
            else:
                scalar = self.make(stablehlo.GetDimensionSize, x, dtype=dtypes.I32, dimension=axis)
                sizes.append(self.create(stablehlo.Reshape, [scalar], types=[Type(dtypes.I32, (1,))]).result)
        return self.make(stablehlo.Concatenate, *sizes, dimension=0)
