"""Histograms that grow batch by batch, and the calibration methods that choose a range from one."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from litesmith.ir import Array
from litesmith.quantize.options import Method
from litesmith.quantize.parameters import Range

DEFAULT_BINS = 512
_MOST_BINS = 2048
"""Past this a growing histogram doubles its bins' width, so that memory and the search stay bounded."""


class Histogram(NamedTuple):
    """Bin `i` counts the values from `lower + i * width` up to the next bin. Width 0 means that all were `lower`."""

    lower: float
    width: float
    counts: Array

    @staticmethod
    def of(values: Array, bins: int = DEFAULT_BINS) -> Histogram:
        """The histogram of one batch of finite values. Its width is a power of two."""
        low, high = float(values.min()), float(values.max())
        if low == high:
            return Histogram(low, 0.0, np.bincount([0], minlength=bins) * values.size)
        width = 2.0 ** math.ceil(math.log2((high - low) / bins))
        first = math.floor(low / width)
        indices = np.floor(values.astype(np.float64).ravel() / width) - first
        return Histogram(first * width, width, np.bincount(indices.clip(0, bins - 1).astype(np.intp), minlength=bins))

    @property
    def edges(self) -> Array:
        return np.asarray(self.lower + self.width * np.arange(len(self.counts) + 1))

    @property
    def middles(self) -> Array:
        return np.asarray(self.edges[:-1] + self.width / 2)

    def plus(self, batch: Histogram) -> Histogram:
        """Adds bins at either end as needed, and shares the batch's counts out in proportion to their overlap."""
        batch = batch._replace(counts=np.trim_zeros(batch.counts, "b"))
        if not self.width and not batch.width and self.lower == batch.lower:
            return self._replace(counts=np.array([self.counts.sum() + batch.counts.sum()]))
        width = self.width or batch.width or 2.0 ** math.ceil(math.log2(abs(self.lower - batch.lower) / DEFAULT_BINS))
        low, high = min(self.lower, batch.lower), max(self.edges[-1], batch.edges[-1])
        width *= 2 ** max(0, math.ceil(math.log2((high - low) / width / _MOST_BINS)))
        lower = math.floor(low / width) * width
        edges = lower + width * np.arange(math.ceil((high - lower) / width) + 1)
        return Histogram(lower, width, self._counts_between(edges) + batch._counts_between(edges))

    def _counts_between(self, edges: Array) -> Array:
        if self.width:
            return np.asarray(np.diff(np.interp(edges, self.edges, np.append(0, np.cumsum(self.counts)))))
        index = min(int(np.searchsorted(edges, self.lower, "right")), len(edges) - 1) - 1
        return np.asarray(np.bincount([index], minlength=len(edges) - 1) * float(self.counts.sum()))


def uses_histogram(method: Method) -> bool:
    return method not in ("min-max", "average-min-max")


def percentile_range(histogram: Histogram, low: float = 0.001, high: float = 99.999) -> Range:
    """From the first bin whose cumulative share passes `low` per cent, to the first that reaches `high`."""
    totals = np.cumsum(histogram.counts)
    shares = totals / totals[-1]
    first, last = np.argmax(shares > low / 100), np.argmax(shares >= high / 100)
    return Range(*histogram.middles[[first, last]].tolist())


def least_error_range(histogram: Histogram, method: Method = "mse") -> Range:
    """The range whose 256 levels give the least squared error, among those that the method tries."""
    bins = len(histogram.counts)
    if not histogram.width or bins < 2:
        return Range(*histogram.middles[[0, -1]].tolist())
    if method == "mse":
        firsts, lasts = _promising_pairs(histogram)
    else:
        firsts, lasts = _widening_pairs(
            int(histogram.counts.argmax()) if method == "mse-max-frequency" else bins // 2, bins
        )
    errors = _errors(histogram, firsts, lasts)
    best = np.lexsort((lasts, firsts, errors))[0]
    return Range(*histogram.middles[[firsts[best], lasts[best]]].tolist())


def _widening_pairs(start: int, bins: int) -> tuple[Array, Array]:
    """Pairs of first and last bins that grow outwards from `start`, to the left first and then alternately."""
    first = last = start
    pairs = []
    for turn in range(bins - 1):
        if first > 0 and (turn % 2 == 0 or last == bins - 1):
            first -= 1
        else:
            last += 1
        pairs.append((first, last))
    firsts, lasts = np.array(pairs).T
    return firsts, lasts


def _promising_pairs(histogram: Histogram) -> tuple[Array, Array]:
    """All pairs of bins, except those whose clipping error alone exceeds the total error of a known pair."""
    middles, counts = histogram.middles, histogram.counts
    bins = len(counts)
    known = _errors(histogram, *_widening_pairs(int(counts.argmax()), bins)).min()
    # Rounding the zero point moves an end by at most half a step.
    gaps = np.maximum(middles[:, None] - middles - (middles[-1] - middles[0]) / 510, 0) ** 2
    below, above = gaps @ counts, counts @ gaps
    firsts, lasts = np.nonzero(np.triu(below[:, None] + above <= known * (1 + 1e-9), 1))
    return firsts, lasts


def _errors(histogram: Histogram, firsts: Array, lasts: Array) -> Array:
    middles = histogram.middles
    is_used = histogram.counts > 0
    values, counts = middles[is_used], histogram.counts[is_used]
    errors = []
    for start in range(0, len(firsts), 256):
        low, high = middles[firsts[start : start + 256], None], middles[lasts[start : start + 256], None]
        scale = (high - low) / 255
        zero_point = np.rint(-low / scale)
        back = scale * (np.clip(np.rint(values / scale) + zero_point, 0, 255) - zero_point)
        errors.append(((values - back) ** 2 * counts).sum(1))
    return np.concatenate(errors)
