"""Standardizes input features of very different scales, which one range or one weight step cannot represent."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import tfl
from litesmith.ir import Array, Op, Value
from litesmith.passes.matching import is_real_constant, with_constant
from litesmith.passes.optimize.preprocessing import (
    MOST_SPREAD,
    are_unlike,
    as_scale_and_shift,
    is_clustered,
    is_from_input,
    is_standardized,
)
from litesmith.quantize.lite.calibrated import CalibratedModule
from litesmith.quantize.lite.exact import backward_slice
from litesmith.quantize.lite.graph import is_real, tied_weights
from litesmith.quantize.lite.weights import LEAST_WEIGHTS
from litesmith.quantize.recipe import Precision
from litesmith.quantize.statistics import HUGE, TensorStatistics

_MOST_COLUMN_RATIO = 16
_LEAST_UNITS = 4  # With fewer, a column may be small by chance.
_TOLERABLE_NOISE = 10**-3.5  # Of a first layer's result, against its power.
_LEAST_GAIN = 16  # In noise, for which two more ops are worth having.
_LOSS_FOR_FEWER_OPS = 1.5


def standardize_features(model: CalibratedModule, precision: Precision, *, has_wide_inputs: bool) -> None:
    """Moves the inputs' scales into separate ops or into the first layer's weights, whichever gives less noise.

    The optimizer does not fold unlike scales into weights, but a source may have folded them in, or learnt them.
    """
    if precision.mode == "float" or (precision.bits and not model.statistics):
        return
    tied = tied_weights(model.module)
    # Between layers `equalize` does this, but only where activations are rounded too.
    takes_all = precision.mode == "weights" and bool(model.statistics)
    layers = [op for op in model.layers if isinstance(op, (tfl.FullyConnected, tfl.Conv2D)) and _is_plain_layer(op)]
    for layer in [layer for layer in layers if takes_all or is_from_input(layer.x)]:
        is_small = precision.mode in ("weights", "dynamic") and layer.filter.type.size < LEAST_WEIGHTS
        if is_small or layer.filter.constant in tied or is_clustered(layer.filter.array, layer.output_axis):
            continue
        if _statistics_of(model, layer.x) is None:
            is_raw = not precision.bits and is_from_input(layer.x) and not is_standardized(layer.x)
            step = _from_weights(layer) if is_raw else None
        else:
            _fold_standardization(model, layer, precision)
            step = _from_statistics(layer, model.statistics[layer.x], precision) if has_wide_inputs else None
        if step is not None:
            _insert_standardization(model, layer, *step)


def standardizing_ops(model: CalibratedModule, bits: int) -> set[Op]:
    """The arithmetic that brings the inputs to one scale, if it would magnify their rounding to that many bits."""
    ends = []
    for op in model.layers:
        if isinstance(op, tfl.Arithmetic) and _amplifies_rounding(model, op, bits) and is_from_input(op.result):
            last = op.result
            while isinstance(user := last.only_user, tfl.Arithmetic) and any(with_constant(user)):
                last = user.result
            ends.append(last)
    return backward_slice(model.module, ends, stops_at=lambda value: False) if ends else set()


def _amplifies_rounding(model: CalibratedModule, op: tfl.Arithmetic, bits: int) -> bool:
    most = MOST_SPREAD ** (bits // 4 - 1)
    for x, constant in with_constant(op):
        before, after = model.range(x), model.range(op.result)
        if before is None or after is None or not is_real_constant(constant):
            return False
        factors = np.abs(constant.array) if isinstance(op, tfl.Mul) else np.ones(1)
        return are_unlike(factors, most) or bool(before.span * factors.max(initial=0) > most * after.span > 0)
    return False


def _is_plain_layer(op: tfl.Affine) -> bool:
    """Whether it has float constants, and each unit reads all channels."""
    has_constants = is_real_constant(op.filter) and (op.bias is None or is_real_constant(op.bias))
    return has_constants and is_real(op.x) and op.filter.shape[-1:] == (op.x.type.dims or ())[-1:]


def _statistics_of(model: CalibratedModule, value: Value) -> TensorStatistics | None:
    """The value's statistics, if they are per channel and finite."""
    found = model.statistics.get(value)
    return found if found is not None and found.mean.size == value.shape[-1] and found.range.peak < HUGE else None


def _columns(layer: tfl.Affine) -> Array:
    """The weights, with a column for each input channel."""
    weights = layer.filter.array
    return weights.reshape(-1, weights.shape[-1]).astype(np.float64)


def _fold_standardization(model: CalibratedModule, layer: tfl.Affine, precision: Precision) -> None:
    """layer(x * scale + shift) -> layer(x), if the statistics show that this adds little noise"""
    result = layer.x
    x, scale, shift = as_scale_and_shift(result, with_shifts=_sums_no_padding(layer))
    before, after = _statistics_of(model, x), model.statistics[result]
    if x is result or before is None or not (scale.all() and np.isfinite(scale).all()):
        return
    columns = _columns(layer)
    if not _noise(columns * scale, before, precision) <= _LOSS_FOR_FEWER_OPS * _noise(columns, after, precision):
        return
    if before.rows is None and after.rows is not None:
        model.statistics[x] = before._replace(rows=((after.rows - shift) / scale).astype(np.float32))
    _absorb(layer, x, scale, shift)
    while result is not x and (op := result.producer) is not None and op.is_dead:
        result = next(value for value in op.operands if value.constant is None)
        del model.layers[op]
        op.erase()


def _absorb(layer: tfl.Affine, x: Value, scale: Array, shift: Array) -> None:
    """Makes the layer read `x`, where it has read `x * scale + shift`."""
    b, weights, bias = tfl.TflBuilder.before(layer), layer.filter.array.astype(np.float64), layer.bias
    if shift.any():
        added = (weights * shift).reshape(len(weights), -1).sum(1)
        bias = b.constant((added if bias is None else added + bias.array).astype(np.float32))
    layer.set_operands([x, b.constant((weights * scale).astype(np.float32)), bias or b.none()])


def _sums_no_padding(op: tfl.Affine) -> bool:
    return not isinstance(op, tfl.Conv2D) or op.padding == "VALID" or set(op.window.size) == {1}


def _from_weights(layer: tfl.Affine) -> tuple[Array, Array] | None:
    """Centres and factors estimated without samples: a small column of weights is taken to mean a large feature."""
    columns = _columns(layer)
    sizes = np.sqrt((columns**2).mean(0))
    if len(columns) < _LEAST_UNITS or not np.isfinite(sizes).all() or not are_unlike(sizes, _MOST_COLUMN_RATIO):
        return None
    return np.zeros_like(sizes), np.maximum(sizes / sizes.max(), 1e-12)


def _from_statistics(layer: tfl.Affine, found: TensorStatistics, precision: Precision) -> tuple[Array, Array] | None:
    """The centres and the factors that standardize the features, if the layer needs that and gains much by it."""
    columns, variances = _columns(layer), np.maximum(found.power - found.mean**2, 0)
    centres = found.mean * _sums_no_padding(layer)
    spreads = np.sqrt(variances + (found.mean - centres) ** 2)
    varies = (found.highs.max(0) > found.lows.min(0)) & (spreads > 0)
    if not varies.any():
        return None
    factors = 1 / np.where(varies, spreads, spreads.max())
    noise = _noise(columns, found, precision)
    matters = noise > _TOLERABLE_NOISE * ((columns**2).mean(0) @ variances)
    gains = noise > _LEAST_GAIN * _noise(columns / factors, _shifted(found, centres).scaled(factors), precision)
    return (centres, factors) if matters and gains else None


def _noise(columns: Array, found: TensorStatistics, precision: Precision) -> float:
    """The mean square error of a product, from rounding its weights and its input."""
    if precision.mode == "fp16":
        return float(np.maximum(np.abs(columns) * 2**-11, 2**-24).mean(0) ** 2 @ found.power / 12)
    steps = np.abs(columns).max(1) / (2 ** (precision.weight_bits - 1) - 1)
    step = 0 if precision.mode == "weights" else found.range.span / 2 ** (precision.bits or 8)
    return float((np.mean(steps**2) * found.power.sum() + step**2 * (columns**2).mean(0).sum()) / 12)


def _shifted(found: TensorStatistics, centres: Array) -> TensorStatistics:
    by, mean = centres.astype(np.float32), found.mean - centres
    power = np.maximum(found.power - found.mean**2, 0) + mean**2
    rows = None if found.rows is None else found.rows - by
    return TensorStatistics(found.lows - by, found.highs - by, mean, power, found.row_count, rows)


def _insert_standardization(model: CalibratedModule, layer: tfl.Affine, centres: Array, factors: Array) -> None:
    """layer(x, w, bias) -> layer((x - centres) * factors, w / factors, bias + w @ centres)"""
    b, x, found = tfl.TflBuilder.before(layer), layer.x, _statistics_of(model, layer.x)
    centres, factors = centres.astype(np.float32), factors.astype(np.float32)
    if found is not None and centres.any():
        x, found = b.sub(x, b.constant(centres)), _shifted(found, centres)
        model.statistics[x] = found
    x = b.mul(x, b.constant(factors))
    if found is not None:
        model.statistics[x] = found.scaled(factors)
    model.layers |= {op: f"{model.layers[layer]};input" for op in b.made if op.operands}
    _absorb(layer, x, 1 / factors.astype(np.float64), centres)
