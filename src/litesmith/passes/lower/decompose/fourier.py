"""Fourier transforms and audio features, all on one primitive: the half spectrum of real rows."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.tf import signals as tf
from litesmith.ir import Array, Unknown, dims
from litesmith.passes.expression import Expr, Formulas
from litesmith.passes.lower.decompose.complex_numbers import Parts, join, parts
from litesmith.passes.lower.decompose.windows import window_places

RULES = Formulas(takes_complex=True)

LONGEST_MATRIX = 2048
"""The longest transform that is one matrix product. A longer one is factored, as its matrix would be too large."""


def is_power_of_two(length: int) -> bool:
    return length > 1 and length & (length - 1) == 0


def _pad_or_cut(x: Expr, axis: int, length: int) -> Expr:
    if x.value.shape[axis] == length:
        return x
    return x.pad({axis: (0, (length - x.dim(axis)).at_least(0))}).along(axis, slice(length))


def _times(x: Expr, matrix: Array) -> Expr:
    return x @ matrix if x.rank > 1 else (x.expand(0) @ matrix).reshape(-1)


def _twiddles(rows: int, columns: int, period: int) -> Array:
    return np.asarray(np.exp(-2j * np.pi / period * (np.outer(np.arange(rows), np.arange(columns)) % period)))


def spectrum_by_matrix(x: Expr, length: int) -> Parts:
    """The half spectrum of rows of this length, without the builtin."""
    half = length // 2 + 1
    if length <= LONGEST_MATRIX:
        twiddles = _twiddles(length, half, length)
        return _times(x, twiddles.real), _times(x, twiddles.imag)
    outer = max(factor for factor in range(1, int(length**0.5) + 1) if length % factor == 0)
    inner = length // outer
    if inner > LONGEST_MATRIX:
        raise Unknown(f"a transform of length {length} has no two factors of at most {LONGEST_MATRIX}")
    # Cooley and Tukey's step: transform the columns, apply the twiddle factors, and transform the rows.
    columns = x.reshape(x.size(0, -1), outer, inner).transpose(0, 2, 1)
    a, b = _transform((columns, columns.constant(0).broadcast_with(columns)), 2, inverse=False)
    twiddles = _twiddles(inner, outer, length)
    rows = _transform((a * twiddles.real - b * twiddles.imag, a * twiddles.imag + b * twiddles.real), 1, inverse=False)
    real, imag = (part.reshape(*x.dims()).along(-1, slice(half)) for part in rows)
    return real, imag


def _half_spectrum(x: Expr) -> Expr:
    return x.op(tf.RFFT, [dims.static(x.value.shape[-1])])


def _mirrored(half: Parts, length: int) -> Parts:
    """The whole spectrum of a real signal."""
    places = np.arange(length)
    sources = np.minimum(places, length - places)
    return half[0].gather(sources, -1), half[1].gather(sources, -1) * (np.sign(length - 2 * places) * (places > 0))


def _transform(z: Parts, axis: int, *, inverse: bool) -> Parts:
    length = dims.static(z[0].value.shape[axis])
    (a, b), (c, d) = (_mirrored(_spectrum_parts(part.move_axis(axis, -1)), length) for part in z)
    real, imag = ((a + d) / length, (c - b) / length) if inverse else (a - d, b + c)
    return real.move_axis(-1, axis), imag.move_axis(-1, axis)


def _spectrum_parts(x: Expr) -> Parts:
    length = dims.static(x.value.shape[-1])
    return parts(_half_spectrum(x)) if is_power_of_two(length) else spectrum_by_matrix(x, length)


@RULES.rule(tf.Fft)
def complex_transform(op: tf.Fft, z: Expr) -> Expr:
    result = parts(z)
    for axis in range(-op.axes, 0):
        result = _transform(result, axis, inverse=op.is_inverse)
    return join(*result)


@RULES.rule(tf.Rfft)
def real_transform(op: tf.Rfft, x: Expr, lengths: Expr, *, by_matrix: bool = False) -> Expr | None:
    """`by_matrix` is for targets without the builtin."""
    sizes = lengths.value.ints
    if not by_matrix and op.axes <= 2 and all(map(is_power_of_two, sizes)):
        return None  # The builtin does it.
    for axis, length in enumerate(sizes, -op.axes):
        x = _pad_or_cut(x, axis, length)
    result = spectrum_by_matrix(x, sizes[-1]) if by_matrix else _spectrum_parts(x)
    for axis in range(-op.axes, -1):
        result = _transform(result, axis, inverse=False)
    return join(*result)


@RULES.rule(tf.Irfft)
def inverse_real_transform(op: tf.Irfft, z: Expr, lengths: Expr) -> Expr:
    """Inverts by the Hartley transform, the real part minus the imaginary part, which is its own inverse."""
    *others, length = lengths.value.ints
    real, imag = parts(z)
    for axis, size in enumerate([*others, length // 2 + 1], -op.axes):
        real, imag = _pad_or_cut(real, axis, size), _pad_or_cut(imag, axis, size)
    for axis in range(-op.axes, -1):
        real, imag = _transform((real, imag), axis, inverse=True)
    real, imag = _mirrored((real, imag), length)
    real, imag = _mirrored(_spectrum_parts(real - imag), length)
    return (real - imag) / length


@RULES.rule(tf.AudioSpectrogram)
def spectrogram(op: tf.AudioSpectrogram, x: Expr) -> Expr:
    frames = x.transpose(1, 0).gather(window_places(x.dim(0), op.window_size, op.stride), 1) * op.window
    sizes = _half_spectrum(_pad_or_cut(frames, -1, op.fft_length)).op(tf.ComplexAbs)
    return sizes * sizes if op.magnitude_squared else sizes


@RULES.rule(tf.Mfcc)
def mfcc(op: tf.Mfcc, x: Expr, sample_rate: Expr) -> Expr:
    energies = x.sqrt() @ op.filter_bank(dims.static(x.value.shape[-1]), sample_rate.value.scalar_int)
    return energies.at_least(op.floor).log() @ op.cosines
