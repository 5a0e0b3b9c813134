"""The ONNX signal ops. The last axis of a signal holds a real number, or the two parts of a complex one."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects.common import named, normal_axis, requested_shape, shape_of_rank
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, Dim, DType, Operand, OptionalOperand, Shape, Work, dims, dtypes


def _joined(x: Array) -> Array:
    x = widened(x)
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _parted(z: Array) -> Array:
    return np.stack([z.real, z.imag], -1)


class Transform(OnnxOp):
    x = Operand(0)

    def verify(self) -> None:
        if self.x.rank < 2 or dims.static(self.x.shape[-1]) not in (1, 2):
            raise self.invalid(f"requires a last axis of size 1 or 2, but found {self.x.type}")

    @property
    def work(self) -> Work:
        return Work("function", self.result)


class DFT(Transform, name="onnx.DFT"):
    """With `onesided`, the forward transform gives half a spectrum, and the inverse takes one to a real signal."""

    length = OptionalOperand(1)
    axis = OptionalOperand(2)
    inverse = Attr(False)
    onesided = Attr(False)

    @property
    def signal_axis(self) -> int:
        axis = normal_axis(self, -2 if self.axis is None else self.axis.scalar_int, self.x.rank)
        if axis == self.x.rank - 1:
            raise self.invalid("cannot transform along the last axis, which holds the parts of the numbers")
        return axis

    def default_length(self, size: Dim) -> Dim:
        return 2 * (size - 1) if self.inverse and self.onesided else size

    @property
    def signal_length(self) -> Dim:
        if self.length is not None:
            return requested_shape(self.length)[0]
        return self.default_length(self.x.shape[self.signal_axis])

    def verify(self) -> None:
        self.require_integers(self.length, self.axis)
        super().verify()
        if dims.static(self.signal_length) < 1:
            raise self.invalid("requires a positive length")

    def infer_shape(self) -> Shape:
        parts = 1 if self.inverse and self.onesided else 2
        if self.axis is not None and not self.axis.is_known:
            return (*dims.unknown_shape(self.x.rank - 1), parts)
        shape, length = list(self.x.shape[:-1]), self.signal_length
        shape[self.signal_axis] = length // 2 + 1 if self.onesided and not self.inverse else length
        return (*shape, parts)

    def evaluate(self, x: Array, length: Array | None = None, axis: Array | None = None) -> Array:
        along = (-2 if axis is None else axis.item()) % x.ndim
        size = dims.static(self.default_length(x.shape[along])) if length is None else length.item()
        if self.inverse and self.onesided:
            return np.fft.irfft(_joined(x), size, along)[..., None]
        spectrum = (np.fft.ifft if self.inverse else np.fft.fft)(_joined(x), size, along)
        return _parted(spectrum.take(range(size // 2 + 1), along) if self.onesided else spectrum)


class STFT(Transform, name="onnx.STFT"):
    """The spectra of the frames of `x`, which is [batch, samples, parts]. ONNX Runtime also takes it without parts."""

    step = Operand(1)
    window = OptionalOperand(2)
    length = OptionalOperand(3)
    onesided = Attr(True)

    @property
    def frame_length(self) -> Dim:
        if self.window is not None:
            return shape_of_rank(self.window, 1)[0]
        return self.x.shape[1] if self.length is None else requested_shape(self.length)[0]

    def verify(self) -> None:
        self.require_integers(self.step, self.length)
        if self.x.rank != 2:
            super().verify()
        if self.x.rank > 3 or self.step.scalar_int < 1 or dims.static(self.frame_length) < 1:
            raise self.invalid("requires a batch of signals, and a positive step and frame length")
        if self.length is not None and dims.differ(self.length.scalar_int, self.frame_length):
            raise self.invalid("requires a window as long as a frame")

    def infer_shape(self) -> Shape:
        (batch, samples, *_), length = self.x.shape, self.frame_length
        frames = (samples - length) // self.step.scalar_int + 1 if self.step.is_known else dims.unknown()
        if isinstance(frames, int) and frames < 1:
            raise self.invalid(f"has frames of {length} samples, longer than its signal")
        return batch, frames, length // 2 + 1 if self.onesided else length, 2

    def evaluate(self, x: Array, step: Array, window: Array | None = None, length: Array | None = None) -> Array:
        size = len(window) if window is not None else x.shape[1] if length is None else length.item()
        frames = np.lib.stride_tricks.sliding_window_view(x if x.ndim == 2 else _joined(x), size, 1)[:, :: step.item()]
        spectra = np.fft.fft(frames if window is None else frames * window)
        return _parted(spectra[..., : size // 2 + 1] if self.onesided else spectra)


class Table(OnnxOp):
    """An op that computes a table from a few numbers."""

    output_datatype = Attr[DType](dtypes.F32)

    def infer_dtype(self) -> DType:
        return self.output_datatype

    def verify(self) -> None:
        self.require_integers(*self.operands[:2])


class CosineWindow(Table):
    """The sum over k of `coefficients[k] * cos(2 * pi * k * n / period)`."""

    size = Operand(0)
    periodic = Attr(True)
    coefficients: ClassVar[tuple[float, ...]]

    def infer_shape(self) -> Shape:
        return requested_shape(self.size)

    def evaluate(self, size: Array) -> Array:
        angles = np.arange(size.item()) * (2 * np.pi) / np.float64(size.item() - (not self.periodic))
        return np.asarray(sum(weight * np.cos(k * angles) for k, weight in enumerate(self.coefficients)))


HannWindow = named("onnx.HannWindow", CosineWindow, coefficients=(0.5, -0.5))
HammingWindow = named("onnx.HammingWindow", CosineWindow, coefficients=(25 / 46, -21 / 46))
BlackmanWindow = named("onnx.BlackmanWindow", CosineWindow, coefficients=(0.42, -0.5, 0.08))


class MelWeightMatrix(Table, name="onnx.MelWeightMatrix"):
    """Triangular filters, of shape [frequencies, bands], whose corners are rounded down to whole frequency bins."""

    bands = Operand(0)
    length = Operand(1)
    sample_rate = Operand(2)
    lowest = Operand(3)
    highest = Operand(4)

    def infer_shape(self) -> Shape:
        return requested_shape(self.length)[0] // 2 + 1, *requested_shape(self.bands)

    def evaluate(self, *operands: Array) -> Array:
        bands, length, sample_rate, lowest, highest = (operand.item() for operand in operands)
        low, high = np.log1p(lowest / 700), np.log1p(highest / 700)
        hertz = 700 * np.expm1(low + np.arange(bands + 2) * (high - low) / (bands + 2))
        corners, bins = np.floor((length + 1) * hertz / sample_rate), np.arange(length // 2 + 1)[:, None]
        left, peak, right = corners[:-2], corners[1:-1], corners[2:]
        slopes = np.where(bins < peak, np.maximum(peak - left, 1), np.maximum(right - peak, 1))
        return np.asarray(np.maximum(1 - np.abs(bins - peak) / slopes, 0))
