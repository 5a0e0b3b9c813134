"""Fourier transforms, windows and frames. Keras passes a complex signal as a pair of its parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.limits import TABLE_ELEMENTS
from litesmith.importers.keras.ops.indexing import extract_sequences
from litesmith.importers.keras.ops.numbers import complex_of, imag, real
from litesmith.importers.keras.ops.reductions import sum
from litesmith.importers.keras.ops.shaping import pad, reshape, shape, swapaxes
from litesmith.importers.keras.tensor import Size, Tensor, TensorLike, builder, tf_op
from litesmith.ir import Array

Parts = Sequence[Tensor]
Window: TypeAlias = "str | Array | Sequence[float] | None"

_WINDOW_OFFSETS = {"hann": 0.5, "hamming": 0.54}


def _parts(x: Tensor) -> list[Tensor]:
    return [real(x), imag(x)]


def fft(x: Parts) -> list[Tensor]:
    return _parts(tf_op("FFT", complex_of(*x).value)[0])


def fft2(x: Parts) -> list[Tensor]:
    return _parts(tf_op("FFT2D", complex_of(*x).value)[0])


def ifft2(x: Parts) -> list[Tensor]:
    return _parts(tf_op("IFFT2D", complex_of(*x).value)[0])


def half_spectrum(x: Tensor, length: int) -> Tensor:
    return tf_op("RFFT", x.value, builder().ints([length]))[0]


def from_half_spectrum(x: Tensor, length: int) -> Tensor:
    return tf_op("IRFFT", x.value, builder().ints([length]))[0]


def rfft(x: Tensor, fft_length: int | None = None) -> list[Tensor]:
    return _parts(half_spectrum(x, fft_length or x.static_size(-1)))


def irfft(x: Parts, fft_length: int | None = None) -> Tensor:
    return from_half_spectrum(complex_of(*x), fft_length or 2 * (x[0].static_size(-1) - 1))


def window_of(window: Window, size: int) -> Array:
    """The weights of a window, from its name or as given. As in TensorFlow, one of even size is periodic."""
    TABLE_ELEMENTS.check(abs(size))
    if not isinstance(window, str):
        return np.ones(size) if window is None else np.asarray(window, np.float64)
    if window == "vorbis":
        return np.asarray(np.sin(np.pi / 2 * np.sin(np.pi / size * (np.arange(size) + 0.5)) ** 2))
    if window not in _WINDOW_OFFSETS:
        raise ConversionError(f"the window {window!r} is not supported")
    offset, period = _WINDOW_OFFSETS[window], size - size % 2
    return offset - (1 - offset) * np.cos(2 * np.pi * np.arange(size) / period) if period else np.ones(size)


def _centered(window: Window, size: int, length: int) -> Array:
    """A window of this size in the middle of a transform's length. Without one, the whole length counts."""
    TABLE_ELEMENTS.check(abs(length))
    margin = 0 if window is None else length - size
    return np.pad(window_of(window, length - margin), (margin // 2, margin - margin // 2))


def pad_last(x: Tensor, before: Size, after: Size, mode: str = "constant", value: TensorLike = 0) -> Tensor:
    return pad(x, [*[(0, 0)] * (x.ndim - 1), (before, after)], mode, value)


def complex_stft(x: Tensor, size: int, stride: int, length: int, window: Window, center: bool) -> Tensor:
    frames = extract_sequences(pad_last(x, length // 2, length // 2, "reflect") if center else x, length, stride)
    return half_spectrum(frames * _centered(window, size, length), length)


def stft(
    x: Tensor, sequence_length: int, sequence_stride: int, fft_length: int, window: Window = "hann", center: bool = True
) -> list[Tensor]:
    return _parts(complex_stft(x, sequence_length, sequence_stride, fft_length, window, center))


def istft(
    x: Parts,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Window = "hann",
    center: bool = True,
) -> Tensor:
    frames = irfft(x, fft_length)
    if window is not None:  # Dividing by the squared windows that overlap at each sample undoes `stft`.
        weights, phases = _centered(window, sequence_length, fft_length), np.arange(fft_length) % sequence_stride
        overlap = np.bincount(phases, weights**2)[phases]
        frames = frames * (weights / np.where(overlap == 0, 1, overlap))
    start = fft_length // 2 if center else 0
    return overlap_and_add(frames, sequence_stride)[..., start : (-start or None) if length is None else start + length]


def overlap_and_add(frames: Tensor, step: int) -> Tensor:
    """Sums [..., frames, length] into signals, with each frame `step` after the one before.

    The frames are cut into pieces of `step`. Rows that are padded by one more place than they are read back with
    each start one place later, which moves every piece to its position at once.
    """
    count, length = frames.size(-2), frames.static_size(-1)
    pieces = -(-length // step)
    rows = swapaxes(reshape(pad_last(frames, 0, pieces * step - length), [-1, count, pieces, step]), 1, 2)
    batch, total = rows.size(0), (count + pieces - 1) * step
    flat = reshape(pad(rows, [(0, 0), (0, 0), (0, pieces), (0, 0)]), [batch, pieces * (total + step)])
    signals = sum(reshape(flat[:, : -pieces * step], [batch, pieces, total]), 1)
    wanted = (count - 1) * step + length
    return reshape(signals[:, : length - pieces * step or None], [*shape(frames)[:-2], wanted])
