"""Evens out the channels of 8-bit tensors, by moving their scales into the weights on either side.

This is cross-layer equalisation and the smoothing of outliers at once. It passes through ReLU, pools, residual
sums, concatenations and a norm's gain. How far to go is plan by a model of the noise in activations and weights.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np

from litesmith.dialects import tfl
from litesmith.ir import Array, Dense, Op, Value, dtypes
from litesmith.quantize.lite.calibrated import CalibratedModule
from litesmith.quantize.lite.graph import Use
from litesmith.quantize.lite.repair.channels import PINNED, Channels, ScaledOperand
from litesmith.quantize.lite.repair.clipping import COST_OF_A_PEAK
from litesmith.quantize.statistics import TensorStatistics
from litesmith.targets.quantized import DATA_MOVEMENT, is_matmul_like
from litesmith.verify.layers import RESCALED

_STRENGTHS = (0.25, 0.5, 0.7, 0.85, 1.0)
_LEAST_GAIN = 1.1
_LEAST_GAIN_OF_RESCALE = 3.0
_HEADROOMS = (1.0, 1.1, 1.25, 1.5, 2.0)
_SAMPLED_ROWS = 64


def equalize(model: CalibratedModule) -> bool:
    rescales = _insert_rescales(model)
    channels = Channels(model.module, [op.result for op in model.unscale_ops])
    scales = np.ones(channels.count)
    for group in _scale_groups(model, channels):
        group.choose(scales, _LEAST_GAIN_OF_RESCALE if group.touches(rescales) else _LEAST_GAIN)
    _rescale_constants(channels.scaled_operands, scales)
    for value, ids in channels.ids.items():
        if (scales[ids] != 1).any():
            value.name = value.name and value.name.removesuffix(RESCALED) + RESCALED
            if value in model.statistics:
                model.statistics[value] = model.statistics[value].scaled(1 / scales[ids])
    for rescale in rescales:
        if (rescale.operands[1].array == 1).all():
            rescale.result.replace_with(rescale.operands[0])
            rescale.erase()
    return bool((scales != 1).any())


def _rounds_input(model: CalibratedModule, op: Op) -> bool:
    return model.bits(op) == 8 or model.precision(op).mode == "dynamic"


def _insert_rescales(model: CalibratedModule) -> set[Op]:
    """Inserts a multiplication where an 8-bit layer meets a wider op, so that each side can have its own scales."""
    rescales = set()
    for value, found in list(model.statistics.items()):
        producer = value.producer
        if producer not in model.layers or producer is None or found.mean.size == 1:
            continue
        wide = [user for user in value.users if user in model.layers and not _rounds_input(model, user)]
        narrow: list[Op] = [user for user in value.users if isinstance(user, tfl.Affine) and _rounds_input(model, user)]
        if model.bits(producer) == 8 and isinstance(producer, tfl.Affine):
            users, like = wide, next(iter(wide), None)
        elif model.bits(producer) != 8 and not isinstance(producer, tfl.Affine) and producer.name not in DATA_MOVEMENT:
            users, like = narrow, producer
        else:
            continue
        has_own_factors = isinstance(like, tfl.Mul) and any(v.constant and v.constant.size > 1 for v in like.operands)
        if users and like is not None and not has_own_factors:
            rescales.add(insert_rescale(model, value, users, like))
    return rescales


def insert_rescale(model: CalibratedModule, value: Value, users: list[Op], like: Op) -> Op:
    """Makes `users` read `value` through a multiplication by ones, which has the precision of `like`."""
    assert value.producer is not None
    b = tfl.TflBuilder.after(value.producer)
    rescale = b.create(tfl.Mul, [value, b.constant(np.ones(model.statistics[value].mean.size, np.float32))])
    model.inherit_layer(b.made, like)
    model.statistics[rescale.result] = model.statistics[value]
    for user in users:
        user.set_operands(rescale.result if operand is value else operand for operand in user.operands)
    return rescale


class _ScaleGroup:
    """Tensors whose channels are scaled together, and the constants that read them."""

    def __init__(self, model: CalibratedModule) -> None:
        self._model = model
        self.tensors: dict[Value, Array] = {}
        self.readers: list[ScaledOperand] = []

    def touches(self, rescales: set[Op]) -> bool:
        return any(reader.op in rescales for reader in self.readers) or any(
            v.producer in rescales for v in self.tensors
        )

    def choose(self, scales: Array, least_gain: float) -> None:
        """Sets the group's entries of `scales`, if that is expected to cut the noise by a factor of `least_gain`.

        Unseen samples peak in other channels than calibration saw. So each choice is fitted on half of the samples
        and scored on the other half, which also gives the headroom for each tensor.
        """
        statistics = self._model.statistics
        rounded = [value for value in self.tensors if self._is_rounded(value)]
        if not rounded or not self.readers:
            return
        members = np.unique(np.concatenate([[PINNED], *self.tensors.values()]))
        place = members.searchsorted
        tensors = [(statistics[value], place(self.tensors[value])) for value in rounded]
        power = np.zeros(len(members))
        for found, ids in tensors:
            np.maximum.at(power, ids, found.power)
        noise = _Noise(tensors, [self._reader(each, place(each.ids), power) for each in self.readers], len(members))
        fitted = _channel_sizes(tensors, len(members), slice(0, None, 2))
        tried = {strength: noise(fitted**strength) for strength in _STRENGTHS}
        strength = min(tried, key=lambda strength: tried[strength][0])
        if tried[strength][0] * least_gain < noise(np.ones(len(members)))[0]:
            chosen = _channel_sizes(tensors, len(members), slice(None)) ** strength
            if any(reader.op in self._model.unscale_ops for reader in self.readers):
                step = chosen.max() / 255  # An unscale op's 8-bit constant has to hold the scales exactly.
                chosen = np.maximum(np.rint(chosen / step), 1) * step
            scales[members[1:]] = chosen[1:]
            for value, headroom in zip(rounded, tried[strength][1], strict=True):
                found = statistics[value]
                statistics[value] = found._replace(lows=found.lows * headroom, highs=found.highs * headroom)
            self._model.equalized.update(rounded)

    def _is_rounded(self, value: Value) -> bool:
        model = self._model
        found = model.statistics.get(value)
        if found is None or found.mean.size != len(self.tensors[value]) or value in model.equalized:
            return False
        return model.bits(value.producer) == 8 or any(_rounds_input(model, user) for user in value.users)

    def _reader(self, scaled_operand: ScaledOperand, ids: Array, power: Array) -> _Reader:
        op = scaled_operand.op
        data = op.operands[scaled_operand.position].array
        if isinstance(op, tfl.Mul):
            data = np.broadcast_to(data, np.broadcast_shapes(data.shape, ids.shape))
        rows = np.moveaxis(data, scaled_operand.axis, -1).reshape(-1, len(ids))
        rows = np.abs(rows[:: max(1, len(rows) // _SAMPLED_ROWS) | 1])
        precision = self._model.precision(op)
        shares_a_scale = is_matmul_like(op) and not isinstance(op, tfl.DepthwiseConv2D)
        is_rounded = (shares_a_scale and precision.mode not in ("float", "fp16")) or (
            isinstance(op, tfl.Mul) and precision.bits == 8 and op not in self._model.unscale_ops
        )
        found = self._model.statistics.get(
            op.x if isinstance(op, tfl.Affine) else op.operands[1 - scaled_operand.position]
        )
        own_power = found.power if found is not None and found.power.size == len(ids) else power[ids]
        return _Reader(rows, ids, own_power, 2**precision.weight_bits - 2 if is_rounded else None)


class _Reader:
    """Some rows of the weights that read a group. `levels` is None if scaling does not change their error."""

    def __init__(self, rows: Array, ids: Array, power: Array, levels: int | None) -> None:
        self.rows, self.ids, self.power, self.levels = rows, ids, power, levels
        self.gains = (rows.astype(np.float64) ** 2).mean(0)
        self.signal = float(self.gains @ power) + 1e-60


class _Noise:
    """The noise-to-signal ratio after a group's readers, as a function of its scales."""

    def __init__(self, tensors: list[tuple[TensorStatistics, Array]], readers: list[_Reader], count: int) -> None:
        self._tensors, self._readers = tensors, readers
        self._importance = np.mean([np.bincount(r.ids, r.gains / r.signal, count) for r in readers], 0)

    def __call__(self, scales: Array) -> tuple[float, list[float]]:
        """The noise, and the best headroom for each tensor."""
        total, headrooms = 0.0, []
        for found, ids in self._tensors:
            by = scales[ids].astype(np.float32)
            noises = _tensor_noises(found.lows / by, found.highs / by, self._importance[ids] * by**2, found.row_count)
            total += noises.min()
            headrooms.append(_HEADROOMS[noises.argmin()])
        for reader in self._readers:
            if reader.levels:
                by = scales[reader.ids]
                steps = 2 * (reader.rows * by.astype(np.float32)).max(1) / reader.levels
                total += np.mean(steps.astype(np.float64) ** 2) / 12 * np.sum(reader.power / by**2) / reader.signal
        return total, headrooms


def _tensor_noises(lows: Array, highs: Array, weights: Array, row_count: int) -> Array:
    """For each headroom over the range of the even slots: the noise of rounding, and of clipping the odd slots."""
    low, high = min(float(lows[::2].min()), 0), max(float(highs[::2].max()), 0)
    noises = ((high - low) * np.array(_HEADROOMS) / 255) ** 2 / 12 * weights.sum()
    for peaks, limit in ((highs[1::2], high), (-lows[1::2], -low)):
        slots, channels = np.nonzero(peaks > limit)
        excess = np.maximum(peaks[slots, channels] - limit * np.array(_HEADROOMS)[:, None], 0)
        noises += excess**2 @ weights[channels] * min(1, COST_OF_A_PEAK * len(highs) / row_count) / (len(highs) / 2)
    return np.asarray(noises)


def _channel_sizes(tensors: list[tuple[TensorStatistics, Array]], count: int, slots: slice) -> Array:
    """Each channel's RMS peak, relative to that of the pinned channels, or else to the median."""
    sizes, activity = np.zeros(count), np.zeros(count)
    for found, ids in tensors:
        peaks = np.maximum(found.highs[slots], -found.lows[slots]).astype(np.float64)
        np.maximum.at(sizes, ids, np.sqrt((peaks**2).mean(0)))
        np.maximum.at(activity, ids, (peaks > 0).mean(0))
    alive = sizes[sizes > 0]
    typical = sizes[PINNED] or (float(np.median(alive)) if alive.size else 1.0)
    # The peak of a channel that is mostly zero is unreliable, so it is never scaled up.
    sizes = np.where(activity > 0.5, sizes / typical, np.maximum(sizes / typical, 1))
    sizes[PINNED] = 1
    return np.asarray(sizes.clip(1e-6, 1e6))


def _scale_groups(model: CalibratedModule, channels: Channels) -> Iterator[_ScaleGroup]:
    leaders = np.arange(channels.count)

    def leader(ids: Array) -> Array:
        while not np.array_equal(ids, above := leaders[ids]):
            ids = above
        return ids

    for ids in channels.ids.values():
        joined = leader(ids[ids != PINNED])
        leaders[joined] = joined.min()
    groups: defaultdict[int, _ScaleGroup] = defaultdict(lambda: _ScaleGroup(model))
    for value, ids in channels.ids.items():
        groups[int(leader(ids.max()))].tensors[value] = ids
    for scaled_operand in channels.scaled_operands:
        if scaled_operand.power == 1:
            groups[int(leader(scaled_operand.ids.max()))].readers.append(scaled_operand)
    return iter(groups.values())


def _rescale_constants(scaled_operands: list[ScaledOperand], scales: Array) -> None:
    factors: defaultdict[Use, list[tuple[int, Array]]] = defaultdict(list)
    for op, index, axis, ids, power in scaled_operands:
        if (scales[ids] != 1).any():
            factors[op, index].append((axis, (scales[ids] ** power).astype(np.float32)))
    scaled: dict[Hashable, Dense] = {}  # Tied weights stay one constant.
    for (op, index), each in factors.items():
        key = op.operands[index].constant, *((axis, factor.tobytes()) for axis, factor in each)
        if key not in scaled:
            data = np.atleast_1d(op.operands[index].array)
            for axis, factor in each:
                data = data * factor.reshape(-1, *[1] * (data.ndim - 1 - axis % data.ndim))
            scaled[key] = Dense.of(data, dtypes.F32)
        op.set_operand(index, tfl.TflBuilder.before(op).constant(scaled[key]))
