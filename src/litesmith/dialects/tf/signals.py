"""The tf ops on complex numbers, Fourier transforms and audio features."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects.common import Binary, SameShape, named, shape_of_rank, spectra, unary
from litesmith.ir import Array, Attr, DType, Op, Operand, Shape, dims

Real = named("tf.Real", spectra.Real)
Imag = named("tf.Imag", spectra.Imag)
ComplexAbs = named("tf.ComplexAbs", spectra.ComplexAbs)
Angle = named("tf.Angle", spectra.ComplexToReal, function=staticmethod(np.angle))
Conj = unary(np.conj, "tf.Conj")


class Complex(Binary, name="tf.Complex"):
    def infer_dtype(self) -> DType:
        return spectra.complex_type(self.x.dtype)

    def evaluate(self, x: Array, y: Array) -> Array:
        result = np.empty(np.broadcast_shapes(x.shape, y.shape), np.result_type(x, np.complex64))
        result.real, result.imag = x, y  # x + 1j*y would turn an infinity into NaN.
        return result


class ConjugateTranspose(Op, name="tf.ConjugateTranspose"):
    x = Operand(0)
    perm = Operand(1, rank=1)

    def infer_shape(self) -> Shape:
        return dims.permute(self.x.shape, self.perm.ints)

    def evaluate(self, x: Array, perm: Array) -> Array:
        return x.transpose(perm.tolist()).conj()


class Fft(SameShape):
    """A transform of complex numbers over the last `axes` axes."""

    axes: ClassVar[int]
    is_inverse: ClassVar[bool]

    def evaluate(self, x: Array) -> Array:
        return (np.fft.ifftn if self.is_inverse else np.fft.fftn)(x, axes=range(-self.axes, 0))


class Rfft(spectra.Rfft):
    pass


class Irfft(spectra.RealTransform):
    def infer_dtype(self) -> DType:
        return spectra.real_type(self.x.dtype)

    def infer_shape(self) -> Shape:
        return self.signal_shape

    def evaluate(self, x: Array, lengths: Array) -> Array:
        return np.fft.irfftn(x, lengths.tolist(), range(-self.axes, 0))


RFFT = named("tf.RFFT", Rfft, axes=1)
RFFT2D = named("tf.RFFT2D", Rfft, axes=2)
RFFT3D = named("tf.RFFT3D", Rfft, axes=3)
for _axes, _suffix in enumerate(("", "2D", "3D"), 1):
    named(f"tf.FFT{_suffix}", Fft, axes=_axes, is_inverse=False)
    named(f"tf.IFFT{_suffix}", Fft, axes=_axes, is_inverse=True)
    named(f"tf.IRFFT{_suffix}", Irfft, axes=_axes)


class AudioSpectrogram(Op, name="tf.AudioSpectrogram"):
    """[samples, channels] to [channels, frames, frequencies], under a periodic Hann window."""

    x = Operand(0, rank=2)
    window_size = Attr[int]()
    stride = Attr[int]()
    magnitude_squared = Attr(False)

    @property
    def fft_length(self) -> int:
        return 1 << (self.window_size - 1).bit_length()

    @property
    def window(self) -> Array:
        return np.hanning(self.window_size + 1)[:-1]

    def verify(self) -> None:
        if self.window_size < 2 or self.stride < 1:
            raise self.invalid("requires a window of 2 samples or more, and a positive stride")

    def infer_shape(self) -> Shape:
        samples, channels = shape_of_rank(self.x, 2)
        return channels, dims.maximum((samples - self.window_size) // self.stride + 1, 0), self.fft_length // 2 + 1

    def evaluate(self, x: Array) -> Array:
        starts = np.arange(0, len(x) - self.window_size + 1, self.stride)
        frames = x.T[:, starts[:, None] + np.arange(self.window_size)]
        return np.asarray(np.abs(np.fft.rfft(frames * self.window, self.fft_length)) ** (1 + self.magnitude_squared))


class Mfcc(Op, name="tf.Mfcc"):
    """`log(max(sqrt(spectrogram) @ filter_bank, floor)) @ cosines`"""

    x = Operand(0, rank=3)
    sample_rate = Operand(1)
    upper_frequency_limit = Attr(4000.0)
    lower_frequency_limit = Attr(20.0)
    filterbank_channel_count = Attr(40)
    dct_coefficient_count = Attr(13)
    floor: ClassVar[float] = 1e-12

    def filter_bank(self, bins: int, sample_rate: int) -> Array:
        """Triangles that are evenly spaced in mels: [bins, channels]."""
        low, high, hertz = self.lower_frequency_limit, self.upper_frequency_limit, 0.5 * sample_rate / (bins - 1)
        centres, width = np.linspace(_mel(low), _mel(high), self.filterbank_channel_count + 2, retstep=True)
        index = np.arange(bins)[:, None]
        used = (index >= int(1.5 + low / hertz)) & (index <= int(high / hertz))
        return np.asarray(np.maximum(1 - np.abs(_mel(index * hertz) - centres[1:-1]) / width, 0) * used)

    @property
    def cosines(self) -> Array:
        count = self.filterbank_channel_count
        angles = np.outer(np.arange(count) + 0.5, np.arange(self.dct_coefficient_count)) * np.pi / count
        return np.asarray(np.sqrt(2 / count) * np.cos(angles))

    def infer_shape(self) -> Shape:
        return (*shape_of_rank(self.x, 3)[:2], self.dct_coefficient_count)

    def evaluate(self, x: Array, sample_rate: Array) -> Array:
        energies = np.sqrt(x) @ self.filter_bank(x.shape[-1], sample_rate.item())
        return np.asarray(np.log(np.maximum(energies, self.floor)) @ self.cosines)


def _mel(hertz: Array | float) -> Array:
    return np.asarray(1127 * np.log1p(hertz / 700))
