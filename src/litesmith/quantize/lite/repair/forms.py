"""Forms of layer norm and of activations that are equivalent in float, and more accurate in integers.

In a transformer a few channels and tokens are a hundred times larger than the rest. The usual form of a norm stores
their squares, which need twice the bits, and takes the root of variances that differ a thousandfold.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Container

import numpy as np

from litesmith.dialects import tfl
from litesmith.ir import Array, Dense, Op, Value, dims
from litesmith.passes.optimize.preprocessing import is_clustered, is_compressed
from litesmith.quantize.lite.calibrated import CalibratedModule
from litesmith.quantize.lite.graph import tied_weights
from litesmith.quantize.lite.repair.attention import centre_values
from litesmith.quantize.lite.repair.equalize import insert_rescale
from litesmith.quantize.lite.repair.norms import Norm, find_norms
from litesmith.quantize.parameters import Range
from litesmith.quantize.statistics import TensorStatistics
from litesmith.targets import Target
from litesmith.targets.quantized import Kernels

_BAND_RATIOS = {8: 9, 16: 32}
"""The ratio of variances that one scale serves. The 16-bit RSQRT interpolates between only 256 points."""

_MOST_BANDS = 5
_HEADROOM = 1.5
_HANDOVER = 0.75  # The share of a band's range from which the next band takes over.
_UNEVEN = 8  # The ratio of the largest channel to a typical one at which a plain 8-bit norm fails.
_LARGEST_DRIFT = 4
_LARGEST_RELATIVE_MEAN = 0.25
_SHIFT_DEVIATIONS = 3  # How many times its typical size a row's mean may reach.
_SPLIT_SHARE = 32
_LEAST_SPLIT_GAIN = 2


def use_robust_forms(model: CalibratedModule, kernels: Kernels, *, of_norms: bool = True) -> bool:
    tied = tied_weights(model.module)
    changed = of_norms and _rewrite_norms(model, kernels.target.npu, tied)
    for op in model.module.walk():
        changed |= isinstance(op, (tfl.Gelu, tfl.HardSwish, tfl.Elu)) and _split_off_large_channels(model, op, tied)
        changed |= centre_values(model, op, kernels.target)
    for op in reversed(list(model.module.walk())) if changed else ():
        if op.is_dead:
            op.erase()
    return changed


def _rewrite_norms(model: CalibratedModule, npu: Target | None, tied: Container[Dense | None]) -> bool:
    changed, streams = False, []
    norms = [norm for norm in find_norms(model.module) if norm.x.rank <= 4]
    norms = [norm for norm in norms if {norm.x, norm.variance, norm.result} <= model.statistics.keys()]
    # One norm that needs the true scale of a residual stream would keep all of the stream in it.
    has_outliers = any(_has_outliers(model, norm) for norm in norms)
    for norm in norms:
        widths = {model.bits(op) for op in norm.ops}
        if npu is not None and not all(npu.takes(tfl.BatchMatMul.name, f"qi{bits}") for bits in widths):
            continue  # The product that sums the squares would run on the CPU.
        if widths == {16}:
            rewriter = _NormRewriter(model, norm, 16)
            is_small = norm.mean in model.statistics and _relative_mean(model, norm) < _LARGEST_RELATIVE_MEAN
            if npu is None and is_small and _readers_can_centre(norm, tied):
                rewriter.write_wide_uncentred()
            else:
                rewriter.write_wide()
        elif widths == {8} and has_outliers and _has_small_mean(model, norm):
            _NormRewriter(model, norm, 8).write_narrow()
            streams.append(norm.x)
        else:
            continue
        changed = True
    _rescale_streams(model, streams)
    return changed


def _profile(found: TensorStatistics) -> Array:
    """Each channel's mean peak, relative to the median channel's."""
    sizes = np.maximum(found.highs, -found.lows).mean(0) + 1e-30
    return np.asarray(sizes / np.median(sizes))


def _has_outliers(model: CalibratedModule, norm: Norm) -> bool:
    low, high = (end + norm.epsilon for end in model.statistics[norm.variance].range)
    return bool(_profile(model.statistics[norm.x]).max() > _UNEVEN) or high > _BAND_RATIOS[16] * low


def _has_small_mean(model: CalibratedModule, norm: Norm) -> bool:
    """Whether the mean is small against the deviation. The 8-bit form needs that, as it subtracts the mean last."""
    found = model.statistics[norm.x]
    return found.mean.size > 1 and bool(found.power.mean() < 2 * model.statistics[norm.variance].mean[0])


def _relative_mean(model: CalibratedModule, norm: Norm) -> float:
    """The typical size of a row's mean, in deviations."""
    assert norm.mean is not None
    variance = model.statistics[norm.variance].mean[0] + norm.epsilon
    return math.sqrt(model.statistics[norm.mean].power[0] / variance) if variance > 0 else math.inf


def _readers_can_centre(norm: Norm, tied: Container[Dense | None]) -> bool:
    """Whether only dense layers with weights of their own read the norm's rows."""

    def can_centre(op: Op) -> bool:
        if not isinstance(op, tfl.FullyConnected) or op.filter.constant is None or op.filter.constant in tied:
            return False
        weights = op.filter.array
        return op.x is norm.result and weights.shape[1] == norm.x.shape[-1] and not is_compressed(weights, 0)

    return all(map(can_centre, norm.result.users))


class _NormRewriter:
    """Rewrites a norm to sum its squares in a matrix product's accumulator, once for each band of variance."""

    def __init__(self, model: CalibratedModule, norm: Norm, bits: int) -> None:
        assert norm.result.producer is not None
        self._model, self._norm, self._like = model, norm, norm.result.producer
        self._b = tfl.TflBuilder.before(self._like)
        self._depth = dims.static(norm.x.shape[-1])
        low, high = (self._depth * (end + norm.epsilon) for end in model.statistics[norm.variance].range)
        ratio, most = _BAND_RATIOS[bits], max(high * _HEADROOM, 1e-20)
        least = max(low / _HEADROOM, most / ratio**_MOST_BANDS)
        count = math.ceil(math.log(most / least, ratio) - 1e-9)
        self._bounds: list[float] = np.geomspace(least, most, count + 1).tolist()  # Of the sums of squares.

    def write_wide(self) -> None:
        """The 16-bit form."""
        sums = [self._squares(self._norm.deviation, top) for top in self._bounds[1:]]
        self._norm.inverse.replace_with(self._inverse_deviation(sums))
        self._model.inherit_layer(self._b.made, self._like)

    def write_wide_uncentred(self) -> None:
        """The 16-bit form without MEAN and SUB, whose kernels are the slowest. The readers' weights take off the mean.

        The sum of the squared deviations is that of the squares, less the square of `sum(x) / sqrt(n)`.
        """
        b, model, norm, root = self._b, self._model, self._norm, math.sqrt(self._depth)
        assert norm.mean is not None
        peak = model.statistics[norm.mean].range.peak * root * _HEADROOM
        # Without a bias, LiteRT would take a kernel that is slow for one output.
        weights, bias = b.constant(np.full((1, self._depth), 1 / root, np.float32)), b.constant([0.0])
        total, sums = self._ranged(b.fully_connected(norm.x, weights, bias), -peak, peak), []
        for top in self._bounds[1:]:
            squares, offset = self._squares(norm.x, top), self._ranged(b.mul(total, total), 0, top)
            sums.append(self._ranged(b.op(tfl.Sub, squares, offset, fused_activation_function="RELU"), 0, top))
        scaled, found = b.mul(norm.x, self._inverse_deviation(sums)), model.statistics[norm.result]
        shift = _SHIFT_DEVIATIONS * _relative_mean(model, norm)
        model.statistics[scaled] = found._replace(lows=found.lows - shift, highs=found.highs + shift)
        scaled.name = f"{norm.result.name};uncentred"
        model.inherit_layer(b.made, self._like)
        for layer in list(norm.result.users):
            filter = layer.operands[1].array
            centred = tfl.TflBuilder.before(layer).constant(filter - filter.mean(1, keepdims=True))
            layer.set_operands([scaled, centred, *layer.operands[2:]])

    def write_narrow(self) -> None:
        """The 8-bit form: a sum over the bands, each gated to its own tokens. `x` may keep a scale for each channel."""
        b, model, norm = self._b, self._model, self._norm
        found, given = model.statistics[norm.result], model.statistics[norm.x]
        whole, is_centred = found.range.times(1.05), norm.deviation is not norm.x
        parts: list[Value] = []
        overflow = None  # From 0 to 6, as the band below fills up.
        for bottom, top in zip(self._bounds, self._bounds[1:], strict=False):
            reach = given.range.times(_HEADROOM).within(Range(-math.sqrt(top), math.sqrt(top)))
            x = self._unscaled(norm.x, reach)
            if is_centred:
                x = self._centred(x, reach, math.sqrt(top / self._depth))
            total = self._squares(x, top)
            largest = (bottom * _HANDOVER if parts else bottom) ** -0.5
            inverse, gain = self._ranged(b.rsqrt(total), 0, largest), math.sqrt(self._depth)
            if overflow is not None:
                inverse, largest, gain = self._ranged(b.mul(inverse, overflow), 0, 6 * largest), 6 * largest, gain / 6
            if top != self._bounds[-1]:
                overflow = self._overflow(total, top)
                room = self._ranged(b.sub(6, overflow), 0, 6)
                inverse, largest, gain = self._ranged(b.mul(inverse, room), 0, 6 * largest), 6 * largest, gain / 6
            scaled = b.mul(norm.x, self._ranged(b.mul(inverse, gain), 0, largest * gain))
            peaks = np.minimum(
                np.maximum(found.highs, -found.lows), np.maximum(given.highs, -given.lows) * largest * gain
            )
            model.statistics[scaled] = found._replace(lows=-1.1 * peaks, highs=1.1 * peaks)
            model.equalized.add(scaled)
            parts.append(self._unscaled(scaled, whole))
        result = functools.reduce(lambda x, y: self._ranged(b.add(x, y), *whole), parts)
        result = self._centred(result, whole, 1) if is_centred else result
        model.statistics[result], result.name = found, norm.result.name
        norm.result.replace_with(result)
        model.inherit_layer(b.made, self._like)

    def _inverse_deviation(self, sums: list[Value]) -> Value:
        """From each band's sum of squares: the least of their RSQRTs, which can only be too large outside its band."""
        b, largest = self._b, self._bounds[0] ** -0.5
        roots = [self._ranged(b.rsqrt(total), 0, largest) for total in sums]
        root = functools.reduce(lambda x, y: self._ranged(b.minimum(x, y), 0, largest), roots)
        return self._ranged(b.mul(root, math.sqrt(self._depth)), 0, largest * math.sqrt(self._depth))

    def _ranged(self, value: Value, low: float, high: float) -> Value:
        self._model.chosen_ranges[value] = Range(low, high)
        self._model.statistics[value] = TensorStatistics.spanning(Range(low, high))
        return value

    def _squares(self, x: Value, top: float) -> Value:
        b, epsilon = self._b, self._depth * self._norm.epsilon
        row = b.expand_dims(x, x.rank - 1)
        total = b.squeeze(self._ranged(b.matmul(row, row, adj_y=True), 0, top), x.rank)
        return self._ranged(b.add(total, epsilon), 0, top) if epsilon > 1e-5 * self._bounds[0] else total

    def _unscaled(self, x: Value, range: Range) -> Value:
        """`x` with equalization undone, by a multiplication that `equalize` fills in."""
        rescale = self._b.create(tfl.Mul, [x, self._b.constant(np.ones(self._depth, np.float32))])
        self._model.unscale_ops.add(rescale)
        return self._ranged(rescale.result, *range)

    def _centred(self, x: Value, range: Range, largest_mean: float) -> Value:
        mean = self._ranged(self._b.mean(x, x.rank - 1, True), -largest_mean, largest_mean)
        return self._ranged(self._b.sub(x, mean), *range)

    def _overflow(self, total: Value, top: float) -> Value:
        b, width = self._b, top * (1 - _HANDOVER) * 0.8
        excess = self._ranged(b.sub(total, top * _HANDOVER), 0, width)
        return self._ranged(b.op(tfl.Mul, *b.alike(excess, 6 / width), fused_activation_function="RELU6"), 0, 6)


def _rescale_streams(model: CalibratedModule, sums: list[Value]) -> None:
    """Inserts a rescale into a residual stream wherever the relative sizes of its channels have drifted."""
    bounds: dict[Value, tuple[Array, Array]] = {}
    for value in sums:
        add = value.made_by(tfl.Add)
        least = most = _profile(model.statistics[value])
        for earlier in add.operands if add else ():
            if add is not None and earlier in model.statistics and (earlier in bounds or earlier.made_by(tfl.Add)):
                before = bounds.get(earlier) or (_profile(model.statistics[earlier]),) * 2
                low, high = np.minimum(least, before[0]), np.maximum(most, before[1])
                if (high / low).max() > _LARGEST_DRIFT:
                    insert_rescale(model, earlier, [add], add)
                else:
                    least, most = low, high
        bounds[value] = least, most


def _split_off_large_channels(model: CalibratedModule, op: Op, tied: Container[Dense | None]) -> bool:
    """dense -> activation -> dense: the largest channels get an activation of their own, and are then scaled down."""
    first, second = op.operands[0].made_only_for_this_by(tfl.FullyConnected), op.result.only_user
    if first is None or not isinstance(second, tfl.FullyConnected) or op.result not in model.statistics:
        return False
    weights = (first.filter, second.filter, first.bias or first.filter)
    if {model.bits(each) for each in (first, op, second)} != {8} or any(value.constant is None for value in weights):
        return False
    if any(value.constant in tied for value in weights) or is_clustered(second.filter.array, 0):
        return False
    before, after = model.statistics[first.result], model.statistics[op.result]
    peaks = after.highs.max(0)
    order, count = np.argsort(peaks, kind="stable"), len(peaks) // _SPLIT_SHARE // 8 * 8
    if (
        not count
        or second.filter.shape[1] != len(peaks)
        or not 0 < _LEAST_SPLIT_GAIN * peaks[order[-count - 1]] <= peaks.max()
    ):
        return False
    b, ratio = tfl.TflBuilder.before(second), float(peaks.max() / peaks[order[-count - 1]])
    parts = []
    for channels in (order[:-count], order[-count:]):
        bias = first.bias and b.constant(first.bias.array[channels])
        x = b.copy_of(first, filter=b.constant(first.filter.array[channels]), bias=bias)
        model.inherit_layer(b.made, first)
        b.made.clear()
        parts.append(b.copy_of(op, x=x))
        model.statistics[x], model.statistics[parts[-1]] = before.of_channels(channels), after.of_channels(channels)
        model.inherit_layer(b.made, op)
        b.made.clear()
    factors = np.append(np.ones(len(peaks) - count), np.full(count, ratio)).astype(np.float32)
    shrunk = b.mul(parts[1], 1 / ratio)
    joined = b.concat([parts[0], shrunk], shrunk.rank - 1)
    model.statistics[shrunk] = model.statistics[parts[1]].scaled(1 / ratio)
    model.statistics[joined] = after.of_channels(order).scaled(1 / factors)
    second.set_operands([joined, b.constant(second.filter.array[:, order] * factors), *second.operands[2:]])
    model.inherit_layer(b.made, op)
    return True
