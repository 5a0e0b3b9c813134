"""The parts of complex numbers, and Fourier transforms."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects.common.base import requested_shape
from litesmith.dialects.common.elementwise import Unary
from litesmith.ir import Array, DType, Op, Operand, Shape, dims, dtypes


def real_type(dtype: DType) -> DType:
    return {dtypes.C64: dtypes.F32, dtypes.C128: dtypes.F64}.get(dtype, dtype)


def complex_type(dtype: DType) -> DType:
    return dtypes.C128 if dtype is dtypes.F64 else dtypes.C64


class ComplexToReal(Unary):
    def infer_dtype(self) -> DType:
        return real_type(self.x.dtype)


class Real(ComplexToReal):
    function = staticmethod(np.real)


class Imag(ComplexToReal):
    function = staticmethod(np.imag)


class ComplexAbs(ComplexToReal):
    function = np.abs


class RealTransform(Op):
    """A transform between real signals and their half spectra, over the last `axes` axes. Input is cut or padded."""

    x = Operand(0)
    lengths = Operand(1, rank=1)
    axes: ClassVar[int]

    @property
    def signal_shape(self) -> Shape:
        lengths = requested_shape(self.lengths) if self.lengths.type.is_static else dims.unknown_shape(self.axes)
        if len(lengths) != self.axes or self.x.rank < self.axes:
            raise self.invalid(f"requires {self.axes} lengths, and an operand with as many axes or more")
        return (*self.x.shape[: -self.axes], *lengths)


class Rfft(RealTransform):
    def infer_dtype(self) -> DType:
        return complex_type(self.x.dtype)

    def infer_shape(self) -> Shape:
        *others, last = self.signal_shape
        return (*others, last // 2 + 1)

    def evaluate(self, x: Array, lengths: Array) -> Array:
        return np.fft.rfftn(x, lengths.tolist(), range(-self.axes, 0))
