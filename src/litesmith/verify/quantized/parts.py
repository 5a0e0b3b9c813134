"""Splits an output into parts of similar scale, and measures the signal-to-noise ratio of each.

One ratio for a whole tensor hides two kinds of damage: errors in small columns beside large ones, such as scores
beside box coordinates, and errors in a small variation on top of a large offset.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith.ir import Array
from litesmith.verify.metrics import distances

_BAND = 8.0
"""Columns whose spreads lie within this factor are one part."""

_NARROW = 32
"""In an output of at most so many columns, each is taken to have a meaning of its own."""

_LEAST_FOR_A_MEAN, _LEAST_FOR_A_SPREAD = 8, 16
_MOST_COLUMNS, _MOST_CHANNELS_FIRST = 1 << 14, 256
_ROUNDING = 1e-10  # A variance below this share of a column's power is float32's own noise.

_FAINT_SCORE, _FAINT_POWER = 0.1, 0.02**2
"""Scores that all stay below the first mean "nothing detected". The second then stands in for their power."""


class Part(NamedTuple):
    columns: Array  # A mask.
    power: float  # The mean square of its signal, without the offset.

    def __str__(self) -> str:
        """Such as "columns 0-3, 7"."""
        edges = np.flatnonzero(np.diff(self.columns, prepend=False, append=False)).reshape(-1, 2)
        runs = [f"{start}-{stop - 1}" if stop - start > 1 else str(start) for start, stop in edges]
        count = int(self.columns.sum())
        return f"column{'s' * (count > 1)} {', '.join(runs)}" if len(runs) <= 3 else f"{count} columns of like scale"


class Parts:
    """The parts of one output, found from the float model's values for some samples.

    `has_scores` says that columns within 0 and 1 are probabilities, whose scale is given and has no offset.
    `is_real_data` says that the samples are real, so that what does not vary between them is an offset.
    """

    def __init__(self, want: Sequence[Array], *, has_scores: bool, is_real_data: bool) -> None:
        want = [array if np.isfinite(array).all() else np.where(np.isfinite(array), array, 0) for array in want]
        self._power_limit = np.inf if has_scores else _outlier_power(want)
        usual = [array for array in want if _power(array) <= self._power_limit]
        splits = {axis: _split(usual, axis, has_scores, is_real_data) for axis in _column_axes(want)}
        self._axis, self.parts = max(splits.items(), key=lambda each: len(each[1]))

    def noise_ratios(self, want: Sequence[Array], got: Sequence[Array]) -> list[float]:
        """The noise-to-signal ratio of each part."""
        noise, rows = np.zeros(len(self.parts[0].columns)), 0
        for wanted, given in zip(want, got, strict=True):
            errors = _as_rows(distances(wanted, given), self._axis) ** 2
            power = _power(wanted)
            noise += errors.sum(0) * (self._power_limit / power if self._power_limit < power < np.inf else 1)
            rows += len(errors)
        return [float(noise[part.columns].mean()) / max(rows, 1) / part.power for part in self.parts]


def _power(array: Array) -> float:
    return float(np.mean(np.square(np.abs(array), dtype=np.float64)))


def _outlier_power(want: Sequence[Array]) -> float:
    """The power above which a sample is an outlier. Its weight is capped there, or it would dominate the ratio."""
    powers = sorted(map(_power, want))
    usual = powers[-1 - len(powers) // 16]
    return 4 * usual if usual else np.inf


def _column_axes(want: Sequence[Array]) -> list[int | None]:
    """The axes that may hold channels. With None, all elements are one column."""
    shape = want[0].shape

    def is_fixed(axis: int) -> bool:
        return all(array.ndim == len(shape) and array.shape[axis] == shape[axis] for array in want)

    axes: list[int | None] = [-1 if shape and is_fixed(-1) and shape[-1] <= _MOST_COLUMNS else None]
    if len(shape) >= 3 and is_fixed(1) and 1 < shape[1] < min(shape[-1], _MOST_CHANNELS_FIRST):
        axes.append(1)
    return axes


def _as_rows(array: Array, axis: int | None) -> Array:
    return array.reshape(-1, 1) if axis is None else np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])


class _Columns(NamedTuple):
    """Each column's statistics over all samples."""

    rows: int
    means: Array
    variances: Array
    lows: Array
    highs: Array
    density: Array  # The share of its elements that are not zero.

    @staticmethod
    def of(arrays: Sequence[Array], axis: int | None) -> _Columns:
        counts, figures = [], []
        for array in arrays:
            rows = _as_rows(np.abs(array) if array.dtype.kind == "c" else array, axis)
            counts.append(len(rows))
            moments = rows.mean(0, np.float64), rows.var(0, np.float64)
            figures.append([*moments, rows.min(0), rows.max(0), np.mean(rows != 0, 0)])
        means, variances, lows, highs, densities = np.swapaxes(np.array(figures), 0, 1)
        mean = np.average(means, 0, counts)
        variance = np.average(variances + (means - mean) ** 2, 0, counts)
        return _Columns(sum(counts), mean, variance, lows.min(0), highs.max(0), np.average(densities, 0, counts))


def _split(want: Sequence[Array], axis: int | None, has_scores: bool, is_real_data: bool) -> list[Part]:
    rows, means, variances, lows, highs, density = _Columns.of(want, axis)
    width, squares = len(means), variances + means**2
    is_score = has_scores & (lows >= 0) & (highs <= 1)

    if is_real_data and rows >= _LEAST_FOR_A_MEAN and (width <= _NARROW or want[0].ndim >= 3):
        powers = variances
    elif np.sum(~is_score) >= _LEAST_FOR_A_MEAN:
        powers = variances + (means - np.median(means[~is_score])) ** 2
    else:
        powers = squares
    powers = np.where(powers > _ROUNDING * squares, powers, 0)
    if not powers[~is_score].any():
        powers = squares

    bands = _bands(powers, ~is_score, density > 0.5, is_rough=width > _NARROW and rows < _LEAST_FOR_A_SPREAD)
    parts = [Part(band, float(powers[band].mean())) for band in bands]
    if is_score.any():
        power = float(squares[is_score].mean())
        is_faint = power > 0 and highs[is_score].max() < _FAINT_SCORE
        parts.append(Part(is_score, max(power, _FAINT_POWER) if is_faint else power))
    return [part for part in parts if part.power > 0]


def _bands(powers: Array, columns: Array, is_dense: Array, *, is_rough: bool) -> list[Array]:
    """Masks of columns of similar power, the greatest first. Outliers, such as nearly dead units, join the first.

    `is_rough` says that the powers come from a few rows. Columns of one scale, such as a classifier's logits, then
    spread over several bands by chance, so a band has to be larger, and its mean a whole band below the first's.
    """
    bands: list[Array] = []
    left = columns & (powers > 0)
    while left.any():
        band = left & (powers * _BAND**2 >= powers[left].max())
        left &= ~band
        if is_rough and bands and powers[band].mean() * _BAND**2 > powers[bands[0]].mean():
            continue
        share = band.mean()
        is_distinct = (share >= 0.1 and not is_rough) or len(band) <= _NARROW or _is_appended(band, powers)
        if not bands or share >= 0.25 or (is_distinct and is_dense[band].all()):
            bands.append(band)
    if bands:
        bands[0] |= columns & ~np.any(bands, 0)
    return bands


def _is_appended(band: Array, powers: Array) -> bool:
    """Whether a band is a run of columns at one end, far weaker than the next, like a score after coordinates."""
    count = int(band.sum())
    ends = ((band, powers), (band[::-1], powers[::-1]))
    return count < len(band) and any(
        mask[:count].all() and each[:count].max() * _BAND**2 < each[count] for mask, each in ends
    )
