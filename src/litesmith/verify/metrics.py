"""How far one tensor is from another. `want` is the reference, and both have the same shape."""

from __future__ import annotations

import math

import numpy as np

from litesmith.ir import Array

SMALLEST_PEAK = 1e-6
"""Errors are relative to a tensor's peak, or to this if the tensor is all but zero."""


def is_real(array: Array) -> bool:
    """Whether its elements are inexact numbers. NumPy gives bfloat16 the kind V."""
    return array.dtype.kind in "fcV"


def as_numbers(array: Array) -> Array:
    """The array in double precision, so that differences and squares neither wrap nor overflow."""
    return np.asarray(array, np.complex128 if array.dtype.kind == "c" else np.float64)


def peak(array: Array) -> float:
    """The largest finite magnitude."""
    magnitudes = np.abs(as_numbers(array))
    return max(SMALLEST_PEAK, float(np.max(magnitudes, initial=0.0, where=np.isfinite(magnitudes))))


def distances(want: Array, got: Array) -> Array:
    """`|got - want|` for each element: 0 where both are the same infinity or NaN, and infinite where only one is."""
    if want.dtype.kind in "OSU":
        return np.asarray(want != got, np.float64)
    a, b = as_numbers(want), as_numbers(got)
    with np.errstate(invalid="ignore"):
        gaps = np.asarray(np.abs(b - a))
    if want.dtype.kind in "iu":  # Doubles cannot tell neighbouring 64-bit integers apart.
        return np.asarray(np.maximum(gaps, want != got))
    if not np.isfinite(gaps).all():
        gaps = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, np.where(np.isnan(gaps), np.inf, gaps))
    return gaps


def relative_errors(want: Array, got: Array, *, where_finite: bool = False) -> Array:
    """Each element's error, as a share of the reference's peak. `where_finite` gives 0 where `want` is not finite."""
    errors = distances(want, got)
    if where_finite and is_real(want):
        errors = np.where(np.isfinite(want), errors, 0.0)
    return errors if want.dtype.kind in "OSU" else np.asarray(errors / peak(want))


def relative_error(want: Array, got: Array) -> float:
    """The largest error, as a share of the reference's peak; infinite if the shapes differ."""
    return float(relative_errors(want, got).max(initial=0.0)) if want.shape == got.shape else math.inf


def energies(want: Array, got: Array) -> tuple[float, float]:
    """The sums of squares of the signal and of the error. Those of several samples add up."""
    signal = np.ones(want.shape) if want.dtype.kind in "OSU" else np.abs(as_numbers(want))
    return float(np.sum(signal**2, where=np.isfinite(signal))), float(np.sum(distances(want, got) ** 2))


def decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return math.inf
    return 10 * math.log10(signal / noise) if signal / noise > 0 else -math.inf


def snr_db(want: Array, got: Array) -> float:
    """The signal-to-noise ratio in decibels; infinite if the two are equal."""
    return decibels(*energies(want, got))


def cosine(want: Array, got: Array) -> float:
    a, b = as_numbers(want).ravel(), as_numbers(got).ravel()
    norms = float(np.linalg.norm(a) * np.linalg.norm(b))
    return float(np.vdot(a, b).real) / norms if norms else float(np.array_equal(a, b))


class Difference:
    """How far a tensor is from its reference, over any number of samples."""

    def __init__(self) -> None:
        self._signal = self._noise = self._largest = self._peak = 0.0
        self.low, self.high = math.inf, -math.inf
        """The reference's range."""

    def add(self, want: Array, got: Array) -> None:
        if not want.size:
            return
        if want.dtype == got.dtype == np.float32 and math.isfinite(noise := float(np.vdot(gap := got - want, gap))):
            # The common case, and the one with large tensors: it stays in single precision.
            signal, largest = float(np.vdot(want, want)), float(np.abs(gap).max())
        else:
            (signal, noise), largest = energies(want, got), float(distances(want, got).max())
        self._signal += signal
        self._noise += noise
        self._largest = max(self._largest, largest)
        if want.dtype.kind not in "OSc":
            self.low, self.high = min(self.low, float(want.min())), max(self.high, float(want.max()))
        if math.isfinite(self.low) and math.isfinite(self.high):
            self._peak = max(self._peak, -self.low, self.high)
        else:
            self._peak = max(self._peak, 1.0 if want.dtype.kind in "OS" else peak(want))

    @property
    def snr_db(self) -> float:
        return decibels(self._signal, self._noise)

    @property
    def error(self) -> float:
        """The largest error, as a share of the reference's peak."""
        return self._largest / max(self._peak, SMALLEST_PEAK)


class OutputDifference(Difference):
    """The difference in an output, with each sample's cosine and top-1 agreement. It stops at unequal shapes."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
        self.cosines: list[float] = []
        self.top1_agreements: list[float] = []

    @property
    def has_equal_shapes(self) -> bool:
        return self.shapes[0] == self.shapes[1]

    def add(self, want: Array, got: Array) -> None:
        if self.has_equal_shapes:
            self.shapes = want.shape, got.shape
        if not self.has_equal_shapes:
            return
        super().add(want, got)
        if want.dtype.kind == "f" and want.size:
            self.cosines.append(cosine(want, got))
            if want.ndim == 2 and want.shape[1] > 1:
                self.top1_agreements.append(float(np.mean(want.argmax(-1) == got.argmax(-1))))
