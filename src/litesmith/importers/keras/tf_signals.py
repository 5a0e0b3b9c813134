"""The functions of `tf.signal`, and those on complex numbers, between the layers of a Keras 2 model."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.limits import TABLE_ELEMENTS
from litesmith.importers.keras import ops
from litesmith.importers.keras.registry import UNSUPPORTED_HINT, Function
from litesmith.importers.keras.tensor import Tensor, tf_op
from litesmith.ir import Array

_WINDOWS = {None: None, "hann_window": "hann", "hamming_window": "hamming", "vorbis_window": "vorbis"}


def _window(function: Any, size: int) -> Array:
    """The weights of a window function, which a file records by its name."""
    name = function.get("config") if isinstance(function, dict) else function
    if isinstance(name, dict) or name not in _WINDOWS:
        raise ConversionError("its window_fn is Python code, which litesmith never runs", hint=UNSUPPORTED_HINT)
    return ops.window_of(_WINDOWS[name], size)


def _frame(
    signal: Tensor, frame_length: int, frame_step: int, pad_end: bool = False, pad_value: float = 0, axis: int = -1
) -> Tensor:
    axis %= signal.ndim
    x, size = ops.moveaxis(signal, axis, -1), signal.size(axis)
    if pad_end:
        missing = (size - 1) // frame_step * frame_step + frame_length - size
        x = ops.pad_last(x, 0, ops.maximum(missing, 0), value=pad_value)
    return ops.moveaxis(ops.extract_sequences(x, frame_length, frame_step), [-2, -1], [axis, axis + 1])


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def _stft(
    signals: Tensor,
    frame_length: int,
    frame_step: int,
    fft_length: int | None = None,
    window_fn: Any = "hann_window",
    pad_end: bool = False,
) -> Tensor:
    frames = _frame(signals, frame_length, frame_step, pad_end) * _window(window_fn, frame_length)
    return ops.half_spectrum(frames, fft_length or _power_of_two(frame_length))


def _in_length(x: Tensor, length: int) -> Tensor:
    return ops.pad_last(x, 0, max(length - x.static_size(-1), 0))[..., :length]


def _inverse_stft(
    stfts: Tensor, frame_length: int, frame_step: int, fft_length: int | None = None, window_fn: Any = "hann_window"
) -> Tensor:
    frames = _in_length(ops.from_half_spectrum(stfts, fft_length or _power_of_two(frame_length)), frame_length)
    return ops.overlap_and_add(frames * _window(window_fn, frame_length), frame_step)


def _cosines(type: int, size: int, norm: str | None) -> Array:
    """The matrix of a discrete cosine transform, with a row for each input."""
    TABLE_ELEMENTS.check(size * size)
    places = np.arange(size)
    inputs, outputs = places + 0.5 * (type in (2, 4)), places + 0.5 * (type in (3, 4))
    matrix = 2 * np.cos(np.pi / (size - (type == 1)) * np.outer(inputs, outputs))
    if norm == "ortho":
        matrix /= math.sqrt(2 * size)
        matrix[:, 0] /= math.sqrt(2) if type == 2 else 1
        matrix[0] /= math.sqrt(2) if type == 3 else 1
    else:
        matrix[{1: [0, -1], 3: [0]}.get(type, [])] /= 2
    return np.asarray(matrix)


def _dct(x: Tensor, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    size = n or x.static_size(-1)
    return _in_length(x, size) @ _cosines(type, size, norm)


def _idct(x: Tensor, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    return _dct(x, {2: 3, 3: 2}.get(type, type), n, axis, norm)


def _modified_cosines(half: int, window_fn: Any, norm: str | None) -> Array:
    """The matrix of the modified transform of `2 * half` samples, with its window."""
    TABLE_ELEMENTS.check(2 * half * half)
    cosines = np.cos(np.pi / half * np.outer(np.arange(2 * half) + 0.5 + half / 2, np.arange(half) + 0.5))
    window = _window(window_fn, 2 * half) * (math.sqrt(0.5) if window_fn is None else 1)
    return np.asarray(cosines * window[:, None] * (math.sqrt(2 / half) if norm == "ortho" else 2))


def _mdct(
    signals: Tensor, frame_length: int, window_fn: Any = "vorbis_window", pad_end: bool = False, norm: str | None = None
) -> Tensor:
    half = frame_length // 2
    return _frame(signals, frame_length, half, pad_end) @ _modified_cosines(half, window_fn, norm)


def _inverse_mdct(mdcts: Tensor, window_fn: Any = "vorbis_window", norm: str | None = None) -> Tensor:
    half = mdcts.static_size(-1)
    matrix = _modified_cosines(half, window_fn, norm).T * (1 if norm == "ortho" else 0.5 / half)
    return ops.overlap_and_add(mdcts @ matrix, half)


def _mfccs(x: Tensor) -> Tensor:
    return x @ (_cosines(2, x.static_size(-1), None) / math.sqrt(2 * x.static_size(-1)))


def _shifted(direction: int, x: Tensor, axes: Any = None) -> Tensor:
    for axis in ops.axes_of(x, axes):
        size = x.size(axis)
        x = ops.gather(x, (ops.arange(size) - direction * (size // 2)) % size, axis)
    return x


def _transform(name: str) -> Function:
    return lambda x: tf_op(name, x.value)[0]


SIGNAL_FUNCTIONS: dict[str, Function] = {
    **{
        f"signal.{name}{rank}": _transform(f"{name}{rank}".upper())
        for name in ("fft", "ifft")
        for rank in ("", "2d", "3d")
    },
    "dtypes.complex": ops.complex_of,
    "math.angle": ops.angle,
    "math.conj": ops.conjugate,
    "math.imag": ops.imag,
    "math.real": ops.real,
    "signal.dct": _dct,
    "signal.fftshift": functools.partial(_shifted, 1),
    "signal.frame": _frame,
    "signal.idct": _idct,
    "signal.ifftshift": functools.partial(_shifted, -1),
    "signal.inverse_mdct": _inverse_mdct,
    "signal.inverse_stft": _inverse_stft,
    "signal.mdct": _mdct,
    "signal.mfccs_from_log_mel_spectrograms": _mfccs,
    "signal.overlap_and_add": lambda signal, frame_step: ops.overlap_and_add(signal, frame_step),
    "signal.stft": _stft,
}
