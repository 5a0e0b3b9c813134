"""Works out what a tensor's statistics must be from those of its operands, without running the model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.ir import Array, Op, Value
from litesmith.quantize.lite.calibration import channels_of
from litesmith.quantize.lite.graph import is_constant, real_constant
from litesmith.quantize.statistics import HUGE, TensorStatistics

_GRID = np.linspace(0, 1, 33).reshape(-1, 1, 1)
_ROUNDING = 1e-3
_RANGE_TOLERANCE = 0.1  # Of the span. A calibration method may have clipped either range.
_MOST_POWER_RATIO = 4


class _Curve(NamedTuple):
    """A tensor that is an elementwise function of `root`, at some points of `root`. Each array is [..., channels]."""

    root: TensorStatistics
    grid: Array  # [points, slots]: from the lowest to the highest value of each slot.
    moments: Array  # At a standard deviation on each side of the mean, which is exact for a scale and a shift.
    rows: Array


class Predictor:
    """Derives statistics from those in `known`, which the caller fills in graph order."""

    def __init__(self, known: Mapping[Value, TensorStatistics]) -> None:
        self._known = known
        self._curves: dict[Value, _Curve] = {}

    def derive(self, value: Value) -> TensorStatistics | None:
        """The statistics of an elementwise function of one known tensor, or of a concatenation of channels."""
        op = value.producer
        if isinstance(op, tfl.Concat) and value.type.dims and op.axis in (-1, value.rank - 1):
            return self._concatenated(op)
        curve = self._curve_of(op) if op is not None and op.is_elementwise else None
        if curve is None or curve.grid.shape[-1] != channels_of(value):
            return None
        self._curves[value] = curve
        lows, highs = curve.grid.min(0).astype(np.float32), curve.grid.max(0).astype(np.float32)
        mean = curve.moments.mean(0).clip(lows.min(0), highs.max(0))
        rows = curve.rows.astype(np.float32) if curve.rows.size else None
        return TensorStatistics(lows, highs, mean, (curve.moments**2).mean(0), curve.root.row_count, rows)

    def layer_rows(self, value: Value) -> Array | None:
        """Some rows of the result of a dense layer or a 1x1 convolution, computed from those kept of its input."""
        op = value.producer
        if not (isinstance(op, tfl.FullyConnected) or (isinstance(op, tfl.Conv2D) and op.is_pointwise)):
            return None
        found, weights = self._known.get(op.x), real_constant(op.filter)
        bias = np.zeros(1) if op.bias is None else real_constant(op.bias)
        if found is None or found.rows is None or weights is None or bias is None or found.range.peak >= HUGE:
            return None
        if (weights.shape[-1], len(weights)) != (found.mean.size, channels_of(value)):
            return None
        return op.finish(found.rows @ weights.reshape(len(weights), -1).T, bias)

    def _curve_of(self, op: Op) -> _Curve | None:
        curves = {value: self._curve(value) for value in op.operands if not is_constant(value)}
        first = next(iter(curves.values()), None)
        if first is None or any(curve is None or curve.root is not first.root for curve in curves.values()):
            return None
        constants = {value: real_constant(value) for value in op.operands if value not in curves}
        if any(data is None or data.size != (data.shape or (1,))[-1] for data in constants.values()):
            return None

        def evaluate(field: str) -> Array:
            operands = (getattr(curves[v], field) if v in curves else np.ravel(constants[v]) for v in op.operands)  # type: ignore[arg-type]
            with np.errstate(all="ignore"):
                return np.asarray(np.nan_to_num(op.evaluate(*operands)).clip(-HUGE, HUGE), np.float64)

        return _Curve(first.root, *map(evaluate, _Curve._fields[1:]))

    def _curve(self, value: Value) -> _Curve | None:
        while value not in self._known and (reshape := value.made_by(common.Reshaping)):
            if channels_of(reshape.x) != channels_of(value):
                return None
            value = reshape.x
        if value not in self._curves and (found := self._known.get(value)) is not None:
            grid = found.lows + _GRID * (found.highs - found.lows)
            kink = np.zeros_like(found.lows).clip(found.lows, found.highs)
            deviation = np.sqrt(np.maximum(found.power - found.mean**2, 0))
            moments = np.stack([found.mean - deviation, found.mean + deviation])
            rows = np.empty((0, found.mean.size)) if found.rows is None else found.rows
            self._curves[value] = _Curve(found, np.concatenate([grid, kink[None]]), moments, rows)
        return self._curves.get(value)

    def _concatenated(self, op: Op) -> TensorStatistics | None:
        parts = [self._known[value] for value in op.operands if value in self._known]
        if len(parts) < len(op.operands) or sum(part.mean.size for part in parts) != channels_of(op.result):
            return None
        if len({len(part.lows) for part in parts}) > 1:
            return None
        lows, highs, mean, power = (np.concatenate([part[field] for part in parts], -1) for field in range(4))
        has_rows = all(part.rows is not None for part in parts) and len({part.row_count for part in parts}) == 1
        rows = np.concatenate([part.rows for part in parts if part.rows is not None], -1) if has_rows else None
        return TensorStatistics(lows, highs, mean, power, parts[0].row_count, rows)


def contradicts(stored: TensorStatistics, op: Op | None, rows: Array | None) -> bool:
    """Whether `stored` cannot describe the result of `op`, under any calibration method. `rows` are samples of it."""
    low, high = stored.range
    if max(-low, high) >= HUGE:
        return False
    if isinstance(op, tfl.Fusable):
        ends = np.array([low, high])
        if np.abs(op.activate(ends) - ends).max() > _RANGE_TOLERANCE * stored.range.peak:
            return True
    if rows is None:
        return False
    # A method may have clipped the tensor's range, but it does not end at exactly 0 by chance.
    clipped, slack = rows.clip(low or -np.inf, high or np.inf), _ROUNDING * np.abs(rows).max()
    return bool((clipped < stored.lows.min(0) - slack).any() or (clipped > stored.highs.max(0) + slack).any())


def fits_rows(stored: TensorStatistics, rows: Array) -> bool:
    """Whether `rows` lie within the stored ranges, and are of about the stored size."""
    if stored.mean.size != rows.shape[1] or contradicts(stored, None, rows):
        return False
    powers = float(np.mean(rows.astype(np.float64) ** 2)), float(stored.power.mean())
    return max(powers) <= _MOST_POWER_RATIO * min(powers)


def fits_derived(stored: TensorStatistics, derived: TensorStatistics) -> bool:
    """Whether the ranges are about the same. A derived channel also covers inputs that no sample had."""
    if stored.lows.shape != derived.lows.shape:
        return False
    excess = max((derived.lows - stored.lows).max(), (stored.highs - derived.highs).max())
    gap = np.abs(np.subtract(stored.range, derived.range)).max()
    return bool(max(excess, gap) <= _RANGE_TOLERANCE * derived.range.span)
