"""Range repairs: clips what no reader distinguishes, clips outliers, or adds headroom for unseen samples."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from litesmith.dialects import tfl
from litesmith.ir import Array, Module, Op, Value
from litesmith.quantize.lite import graph
from litesmith.quantize.lite.calibrated import CalibratedModule
from litesmith.quantize.lite.graph import real_operands
from litesmith.quantize.lite.sharing import widest
from litesmith.quantize.parameters import Range
from litesmith.quantize.statistics import TensorStatistics
from litesmith.targets.quantized import DATA_MOVEMENT

EVERYTHING = Range(-math.inf, math.inf)

_CLAMPS = {
    "tfl.relu": Range(0, math.inf),
    "tfl.relu6": Range(0, 6),
    "tfl.relu_0_to_1": Range(0, 1),
    "tfl.relu_n1_to_1": Range(-1, 1),
    "tfl.hard_swish": Range(-3, math.inf),
}
COST_OF_A_PEAK = 64
"""The weight of clipping error against rounding error: a recorded peak stands for many, and its error is biased."""

_COST_BEFORE_A_GATE = 0.05
_SELDOM = 0.9
_CENTRED = 0.25
_CENTRED_ENDS = 0.7
_CUTS = np.geomspace(1, 1 / 8, 37)


def useful_ranges(module: Module, bits: int) -> dict[Value, Range]:
    """For each value, the range outside of which its readers' results are the same, to that many bits."""
    useful: dict[Value, Range] = {}
    for value in reversed(list(graph.definitions(module))):
        if graph.is_real(value) and value.constant is None:
            useful[value] = widest([_needed_by(user, value, useful, bits) for user in value.users]) or EVERYTHING
    return useful


def _needed_by(op: Op, value: Value, useful: dict[Value, Range], bits: int) -> Range | None:
    flat = (bits + 1) * math.log(2)  # exp(-flat) is half a step.
    if op.name in ("tfl.shape", "tfl.rank"):
        return None
    if op.name in DATA_MOVEMENT or isinstance(op, (tfl.MaxPool2D, tfl.Max, tfl.Min)):
        return widest([useful.get(result, EVERYTHING) for result in op.results])
    if isinstance(op, tfl.Sigmoid):
        return Range(-flat, flat)
    if isinstance(op, tfl.Tanh):
        return Range(-flat / 2, flat / 2)
    if isinstance(op, tfl.Elu):
        return Range(-flat, math.inf)
    if isinstance(op, tfl.Gelu):
        return Range(-math.sqrt(2 * flat), math.inf)
    if isinstance(op, tfl.Mul) and any(
        gate.x is value for other in op.operands if (gate := other.made_by(tfl.Sigmoid))
    ):
        return Range(-flat, math.inf)
    if isinstance(op, (tfl.Maximum, tfl.Minimum, tfl.Add, tfl.Mul)):
        return _needed_beside_constant(op, useful.get(op.result, EVERYTHING))
    return _CLAMPS.get(op.name, EVERYTHING)


def _needed_beside_constant(op: Op, after: Range) -> Range:
    data = next((data for data in map(graph.real_constant, op.operands) if data is not None and data.size), None)
    if data is None:
        return EVERYTHING
    least, most = float(data.min()), float(data.max())
    if isinstance(op, tfl.Maximum):
        return after.within(Range(least, math.inf))
    if isinstance(op, tfl.Minimum):
        return after.within(Range(-math.inf, most))
    low, high = after.within(Range(*tfl.CLAMPS.get(op.attrs.get("fused_activation_function", ""), EVERYTHING)))
    if isinstance(op, tfl.Add):
        return Range(low - most, high - least)
    return Range(min(low, 0) / least, max(high, 0) / least) if least > 0 else EVERYTHING


def feeding_gates(module: Module) -> set[Value]:
    """The values that reach only sigmoids and tanhs, through copies and sums. Clipping them costs little."""
    onward = {use: carried.values for carried in graph.carried_values(module) for use in carried.uses}
    sources: defaultdict[Value, list[Value]] = defaultdict(list)
    pending = []
    for op in module.walk():
        passes_on = op.name in DATA_MOVEMENT or isinstance(op, (tfl.Add, tfl.Sub))
        for index, value in real_operands(op):
            if (op, index) in onward or passes_on:
                for later in onward.get((op, index), op.results):
                    sources[later].append(value)
            elif not isinstance(op, (tfl.Sigmoid, tfl.Tanh)):
                pending.append(value)
    others: set[Value] = set()
    while pending:
        if (value := pending.pop()) not in others:
            others.add(value)
            pending += sources[value]
    return {value for value in graph.definitions(module) if value not in others}


def above_what_relu_drops(model: CalibratedModule, value: Value) -> Range:
    """The useful range of `value` in `relu(value + other)`: down to minus the usual maximum of `other`."""
    add = value.only_user
    if not isinstance(add, tfl.Add) or add.attrs.get("fused_activation_function") not in ("RELU", "RELU6"):
        return EVERYTHING
    other = model.statistics.get(add.y if value is add.x else add.x) if value.has_one_use else None
    return EVERYTHING if other is None else Range(-max(0, float(np.quantile(other.highs, _SELDOM))), math.inf)


def with_headroom(found: TensorStatistics) -> Range:
    """The range, made symmetric if the tensor is centred on zero: unseen samples may peak on either side."""
    low, high = found.range
    is_centred = (found.mean**2).mean() < _CENTRED * found.power.mean() and min(
        -low, high
    ) > _CENTRED_ENDS * found.range.peak
    return Range(-found.range.peak, found.range.peak) if is_centred else found.range


def without_outliers(value: Value, found: TensorStatistics, *, feeds_gate: bool = False) -> Range | None:
    """The 8-bit range with the least squared error, from rounding all values and from clipping the peaks.

    None if that is the whole range.
    """
    low, high = found.range
    if len(found.highs) < 4 or _peaks_matter(value):
        return None
    count = found.row_count * found.mean.size
    lows, highs = min(low, 0) * _CUTS, max(high, 0) * _CUTS
    rounding = count * ((highs - lows[:, None]) / 255) ** 2 / 12
    clipping = _excess(-found.lows, -lows)[:, None] + _excess(found.highs, highs)
    best_low, best_high = np.unravel_index(
        np.argmin(rounding + (_COST_BEFORE_A_GATE if feeds_gate else COST_OF_A_PEAK) * clipping), rounding.shape
    )
    cut = found.range.within(Range(float(lows[best_low]), float(highs[best_high])))
    return None if cut == found.range else cut


def _excess(peaks: Array, limits: Array) -> Array:
    """For each limit, the summed squares of what the peaks exceed it by."""
    above = np.sort(peaks[peaks > limits.min()], None)[::-1].astype(np.float64)
    counts = np.searchsorted(-above, -limits)
    sums, squares = (np.append(0, np.cumsum(above**power))[counts] for power in (1, 2))
    return np.asarray(squares - 2 * limits * sums + counts * limits**2)


def _peaks_matter(value: Value) -> bool:
    """Whether the greatest elements are the answer, or decide it."""
    deciders = (tfl.Softmax, tfl.LogSoftmax, tfl.ArgMax, tfl.Max, tfl.Rsqrt)
    return any(user.is_terminator or isinstance(user, deciders) for user in graph.readers_through_copies(value))
