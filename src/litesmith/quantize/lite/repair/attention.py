"""A form of attention that survives the rounding of its probabilities.

An 8-bit softmax has steps of 1/256. Over hundreds of tokens most probabilities round to zero, so a row sums to well
under 1, and every layer's output shrinks towards the few tokens that are left.
"""

from __future__ import annotations

import numpy as np

from litesmith.dialects import tfl
from litesmith.ir import Op
from litesmith.quantize.lite.calibrated import CalibratedModule
from litesmith.quantize.parameters import Range
from litesmith.quantize.statistics import TensorStatistics
from litesmith.targets import Target

_LEAST_TOKENS = 64
"""With fewer, a token's even share is several steps, and the rounding errors of a row cancel."""

_HEADROOM = 1.1


def centre_values(model: CalibratedModule, op: Op, target: Target) -> bool:
    """softmax(s) @ v -> softmax(s) @ (v - mean(v)) + mean(v), which gives the lost share to the average token"""
    if not isinstance(op, tfl.BatchMatMul) or op.adj_x or not op.x.made_by(tfl.Softmax) or op.y.constant is not None:
        return False
    sizes, values, mixed = op.x.type.sizes, model.measured(op.y), model.statistics.get(op.result)
    if sizes is None or 0 <= sizes[-1] < _LEAST_TOKENS or values is None or mixed is None or op.y.rank > 4:
        return False
    if model.bits(op) != 8 or not all(target.takes(kind.name, "qi8") for kind in (tfl.Mean, tfl.Sub, tfl.Add)):
        return False
    b, last = tfl.TflBuilder.before(op), op.y.rank - 1
    mean = b.mean(op.y, last if op.adj_y else last - 1, keep_dims=True)
    centred = b.sub(op.y, mean)
    deviation = b.copy_of(op, y=centred)
    result = b.add(deviation, b.transpose(mean, (*range(last - 1), last, last - 1)) if op.adj_y else mean)
    spread = float(np.maximum(values.highs - values.mean, values.mean - values.lows).max())
    model.statistics[mean] = TensorStatistics.spanning(values.range)
    for value, peak in ((centred, spread), (deviation, mixed.range.peak)):
        model.statistics[value] = TensorStatistics.spanning(Range(-peak, peak).times(_HEADROOM))
    model.statistics[result], result.name = mixed, op.result.name
    op.result.replace_with(result)
    model.inherit_layer(b.made, op)
    return True
