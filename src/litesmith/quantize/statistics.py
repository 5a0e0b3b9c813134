"""Per-channel statistics of tensors, collected in constant memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from litesmith.ir import Array
from litesmith.quantize.histogram import Histogram, least_error_range, percentile_range, uses_histogram
from litesmith.quantize.options import Method
from litesmith.quantize.parameters import Range

HUGE = 1e30
"""Infinities are recorded as this."""

_SLOTS = 32
_KEPT_ROWS = 256
_ROWS_PER_BATCH = 32
_MOMENT_ROWS = 64


class Request(NamedTuple):
    """What to measure of a tensor. It is read as rows of `channels` numbers, which is its last axis or 1."""

    channels: int = 1
    keeps_rows: bool = False
    method: Method = "min-max"


class Batch(NamedTuple):
    """The summary of one tensor in one run. It is small enough to send between processes."""

    low: Array
    high: Array
    mean: Array
    power: Array
    row_count: int
    rows: Array | None
    histogram: Histogram | None


def summarize(array: Array, request: Request) -> Batch | None:
    if not array.size:
        return None
    rows = np.asarray(array, np.float32).reshape(-1, request.channels)
    low, high = _extremes(rows)
    if not max(-low.min(), high.max()) < HUGE:
        rows = np.nan_to_num(rows).clip(-HUGE, HUGE)
        low, high = _extremes(rows)
    some = _spread(rows, max(_MOMENT_ROWS, 4096 // request.channels)).astype(np.float64)
    return Batch(
        low,
        high,
        some.mean(0),
        np.einsum("rc,rc->c", some, some) / len(some),
        len(rows),
        _spread(rows, _ROWS_PER_BATCH) if request.keeps_rows else None,
        Histogram.of(rows) if uses_histogram(request.method) else None,
    )


def summarize_run(
    requests: Mapping[str, Request], outputs: Mapping[str, str], arrays: Mapping[str, Array]
) -> tuple[dict[str, Batch | None], dict[str, Array]]:
    """A batch for each request, and a copy of each array that `outputs` gives a name."""
    batches = {name: summarize(arrays[name], request) for name, request in requests.items()}
    return batches, {name: arrays[source].copy() for name, source in outputs.items()}


def _extremes(rows: Array) -> tuple[Array, Array]:
    channels = rows.shape[1]
    # NumPy reduces long rows much faster than short ones.
    wide = rows.reshape(-1, channels * np.gcd(len(rows), max(1, 1024 >> channels.bit_length())))
    return wide.min(0).reshape(-1, channels).min(0), wide.max(0).reshape(-1, channels).max(0)


def _spread(rows: Array, count: int) -> Array:
    """Up to `count` rows, taken at golden-ratio steps so that they do not alias with an image's width."""
    if len(rows) <= count:
        return rows.copy()
    return np.asarray(rows[(np.arange(count) * 0.6180339887 % 1 * len(rows)).astype(np.intp)])


class TensorStatistics(NamedTuple):
    """A tensor's statistics over all samples. They are per channel, so that they can follow a rescaling of channels."""

    lows: Array  # [slots, channels]: the extremes of each of up to 32 parts of the samples, which describe the tails.
    highs: Array
    mean: Array
    power: Array  # The mean square.
    row_count: int  # How many values each channel had.
    rows: Array | None = None  # A sample of the rows themselves.

    @staticmethod
    def spanning(range: Range, channels: int = 1) -> TensorStatistics:
        """Statistics for a tensor of which only the range is known."""
        low, high = (np.full((1, channels), end, np.float32) for end in range)
        return TensorStatistics(low, high, (low + high)[0] / 2, np.full(channels, range.peak**2 / 3), 1)

    @property
    def range(self) -> Range:
        return Range(float(self.lows.min()), float(self.highs.max()))

    def scaled(self, factors: Array | float) -> TensorStatistics:
        """The statistics after each channel is multiplied by its positive factor."""
        by = np.asarray(factors, np.float32)
        rows = None if self.rows is None else self.rows * by
        return TensorStatistics(
            self.lows * by, self.highs * by, self.mean * by, self.power * by**2, self.row_count, rows
        )

    def of_channels(self, channels: Array) -> TensorStatistics:
        lows, highs, mean, power = (array[..., channels] for array in (self.lows, self.highs, self.mean, self.power))
        return TensorStatistics(
            lows, highs, mean, power, self.row_count, None if self.rows is None else self.rows[:, channels]
        )

    def clipped(self, range: Range) -> TensorStatistics:
        lows, highs, mean = (array.clip(*range) for array in (self.lows, self.highs, self.mean))
        return self._replace(lows=lows, highs=highs, mean=mean, power=np.minimum(self.power, range.peak**2))


class Collector:
    """Adds up the batches of one tensor."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.batches = 0
        self._row_count = 0
        self._lows = np.full((_SLOTS, request.channels), np.inf, np.float32)
        self._highs = -self._lows
        self._sums = np.zeros((2, request.channels))
        self._sum_of_ends = np.zeros(2)
        self._histogram: Histogram | None = None
        self._rows: list[Array] = []
        self._rows_seen = 0
        self._random = np.random.default_rng(0)

    def add(self, batch: Batch | None) -> None:
        if batch is None:
            return
        slot = self.batches % _SLOTS
        np.minimum(self._lows[slot], batch.low, out=self._lows[slot])
        np.maximum(self._highs[slot], batch.high, out=self._highs[slot])
        self._sums += np.array([batch.mean, batch.power]) * batch.row_count
        self._sum_of_ends += (batch.low.min(), batch.high.max())
        self._row_count += batch.row_count
        self.batches += 1
        if batch.histogram is not None:
            self._histogram = self._histogram.plus(batch.histogram) if self._histogram else batch.histogram
        if batch.rows is not None:
            self._sample_rows(batch.rows)

    def _sample_rows(self, rows: Array) -> None:
        """Reservoir sampling: every row so far has the same chance of being kept."""
        places = self._random.integers(0, self._rows_seen + 1 + np.arange(len(rows)))
        self._rows_seen += len(rows)
        free = _KEPT_ROWS - len(self._rows)
        self._rows += list(rows[:free].copy())
        for index in np.flatnonzero(places[free:] < _KEPT_ROWS) + free:
            self._rows[places[index]][:] = rows[index]

    def range(self, low_percentile: float = 0.001, high_percentile: float = 99.999) -> Range:
        """The range by the request's method. There must have been a batch."""
        method = self.request.method
        if method == "average-min-max":
            return Range(*(self._sum_of_ends / self.batches).tolist())
        if self._histogram is None:
            return Range(float(self._lows.min()), float(self._highs.max()))
        if method == "percentile":
            return percentile_range(self._histogram, low_percentile, high_percentile)
        return least_error_range(self._histogram, method)

    def statistics(self, percentile: float = 99.999) -> TensorStatistics:
        """The statistics, cut to the method's range."""
        mean, power = self._sums / self._row_count
        rows = np.stack(self._rows) if self._rows else None
        found = TensorStatistics(
            self._lows[: self.batches], self._highs[: self.batches], mean, power, self._row_count, rows
        )
        return found.clipped(self.range(100 - percentile, percentile))
