"""The aten ops on complex numbers, and the Fourier transforms, which work on the last axis."""

from __future__ import annotations

from litesmith.dialects.aten.base import shared
from litesmith.dialects.tf import signals
from litesmith.ir import op_class

Complex = shared("complex", signals.Complex)
Real = shared("real", signals.Real)
Imag = shared("imag", signals.Imag)
Conj = shared("conj", signals.Conj)
Angle = shared("angle", signals.Angle)
ComplexAbs = shared("complex_abs", signals.ComplexAbs)

Fft = shared("fft_fft", op_class("tf.FFT"))
Ifft = shared("fft_ifft", op_class("tf.IFFT"))
Rfft = shared("fft_rfft", signals.RFFT)
Irfft = shared("fft_irfft", op_class("tf.IRFFT"))
