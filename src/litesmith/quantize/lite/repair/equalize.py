"""Evens out the channels of 8-bit tensors, by moving their scales into the weights on either side.

This is cross-layer equalisation and the smoothing of outliers at once. It passes through ReLU, pools, residual
sums, concatenations and a norm's gain. How far to go is decided by a model of the noise in activations and weights.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from litesmith.ir import Array, Dense, Op, Value, dtypes
from litesmith.ops import tfl
from litesmith.quantize.lite import kernels as rules
from litesmith.quantize.lite.draft import Draft
from litesmith.quantize.lite.repair.channels import PINNED, Absorber, Channels
from litesmith.quantize.statistics import TensorStatistics

SCALED_SUFFIX = ";scaled"
"""Ends the name of a tensor that is its namesake times a positive number for each channel."""

_STRENGTHS = (0.25, 0.5, 0.7, 0.85, 1.0)
_LEAST_GAIN = 1.1
_LEAST_GAIN_OF_BRIDGE = 3.0
_SAMPLED_ROWS = 64


def equalize(draft: Draft) -> bool:
    bridges = _add_bridges(draft)
    channels = Channels(draft.module)
    scales = np.ones(channels.count)
    for family in _families(draft, channels):
        family.choose(scales, _LEAST_GAIN_OF_BRIDGE if family.touches(bridges) else _LEAST_GAIN)
    _rescale_constants(channels.absorbers, scales)
    for value, ids in channels.ids.items():
        if (scales[ids] != 1).any():
            value.name = value.name and value.name.removesuffix(SCALED_SUFFIX) + SCALED_SUFFIX
            if value in draft.statistics:
                draft.statistics[value] = draft.statistics[value].scaled(1 / scales[ids])
    for bridge in bridges:
        if (bridge.operands[1].array == 1).all():
            bridge.result.replace_with(bridge.operands[0])
            bridge.erase()
    return bool((scales != 1).any())


def _rounds_input(draft: Draft, op: Op) -> bool:
    return draft.bits(op) == 8 or draft.precision(op).mode == "dynamic"


def _add_bridges(draft: Draft) -> set[Op]:
    """Where a layer's 8 bits meet a wider op, a multiplication on the wide side lets the two have their own scales."""
    bridges = set()
    for value, found in list(draft.statistics.items()):
        maker = value.producer
        if maker not in draft.layers or maker is None or found.mean.size == 1:
            continue
        wide = [user for user in value.users if user in draft.layers and not _rounds_input(draft, user)]
        narrow = [user for user in value.users if isinstance(user, tfl.Affine) and _rounds_input(draft, user)]
        if draft.bits(maker) == 8 and isinstance(maker, tfl.Affine):
            users, like = wide, next(iter(wide), None)
        elif draft.bits(maker) != 8 and not isinstance(maker, tfl.Affine) and maker.name not in rules.MOVERS:
            users, like = narrow, maker
        else:
            continue
        if users and like is not None and not (isinstance(like, tfl.Mul) and _has_vector(like)):
            bridges.add(add_bridge(draft, value, users, like))
    return bridges


def _has_vector(op: Op) -> bool:
    return any(value.constant is not None and value.constant.size > 1 for value in op.operands)


def add_bridge(draft: Draft, value: Value, users: list[Op], like: Op) -> Op:
    """Makes `users` read `value` through a multiplication by ones, which has the precision of `like`."""
    assert value.producer is not None
    b = tfl.TflBuilder.after(value.producer)
    bridge = b.create(tfl.Mul, [value, b.constant(np.ones(draft.statistics[value].mean.size, np.float32))])
    draft.adopt(b.made, like)
    draft.statistics[bridge.result] = draft.statistics[value]
    for user in users:
        user.set_operands(bridge.result if operand is value else operand for operand in user.operands)
    return bridge


class _Family:
    """Tensors that share scales, and the constants that read them."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.tensors: dict[Value, Array] = {}
        self.readers: list[Absorber] = []

    def touches(self, bridges: set[Op]) -> bool:
        return any(reader.op in bridges for reader in self.readers) or any(v.producer in bridges for v in self.tensors)

    def choose(self, scales: Array, least_gain: float) -> None:
        """Sets the family's entries of `scales`, if some strength promises that much less noise."""
        rounded = [(self._draft.statistics[v], ids) for v, ids in self.tensors.items() if self._is_rounded(v)]
        if not rounded or not self.readers:
            return
        members = np.unique(np.concatenate([[PINNED], *self.tensors.values()]))
        places = np.zeros(len(scales), np.intp)
        places[members] = np.arange(len(members))
        tensors = [(found, places[ids]) for found, ids in rounded]
        sizes = _channel_sizes(tensors, len(members))
        power = np.zeros(len(members))
        for found, ids in tensors:
            np.maximum.at(power, ids, found.power)
        noise = _Noise(tensors, [self._reader(each, places[each.ids], power) for each in self.readers], len(members))
        best = min((sizes**strength for strength in _STRENGTHS), key=noise)
        if noise(best) * least_gain < noise(np.ones(len(members))):
            scales[members] = best

    def _is_rounded(self, value: Value) -> bool:
        draft = self._draft
        found = draft.statistics.get(value)
        if found is None or found.mean.size != len(self.tensors[value]):
            return False
        return draft.bits(value.producer) == 8 or any(_rounds_input(draft, user) for user in value.users)

    def _reader(self, absorber: Absorber, ids: Array, power: Array) -> _Reader:
        op = absorber.op
        data = op.operands[absorber.index].array
        if isinstance(op, tfl.Mul):
            data = np.broadcast_to(data, np.broadcast_shapes(data.shape, ids.shape))
        rows = np.moveaxis(data, absorber.axis, -1).reshape(-1, len(ids))
        rows = np.abs(rows[:: max(1, len(rows) // _SAMPLED_ROWS) | 1])
        precision = self._draft.precision(op)
        shares_a_scale = rules.is_heavy(op) and not isinstance(op, tfl.DepthwiseConv2D)
        is_rounded = (shares_a_scale and precision.mode not in ("float", "fp16")) or (
            isinstance(op, tfl.Mul) and precision.bits == 8
        )
        found = self._draft.statistics.get(op.x if isinstance(op, tfl.Affine) else op.operands[1 - absorber.index])
        own_power = found.power if found is not None and found.power.size == len(ids) else power[ids]
        return _Reader(rows, ids, own_power, 2**precision.weight_bits - 2 if is_rounded else None)


class _Reader:
    """Some rows of the weights that read a family. `levels` is None if scaling does not change their error."""

    def __init__(self, rows: Array, ids: Array, power: Array, levels: int | None) -> None:
        self.rows, self.ids, self.power, self.levels = rows, ids, power, levels
        self.gains = (rows.astype(np.float64) ** 2).mean(0)
        self.signal = float(self.gains @ power) + 1e-60


class _Noise:
    """The noise-to-signal ratio after a family's readers, as a function of its scales."""

    def __init__(self, tensors: list[tuple[TensorStatistics, Array]], readers: list[_Reader], count: int) -> None:
        self._tensors = [(found.lows.min(0), found.highs.max(0), ids) for found, ids in tensors]
        self._readers = readers
        self._importance = sum(np.bincount(r.ids, r.gains / r.signal, count) for r in readers) / np.float64(
            len(readers)
        )

    def __call__(self, scales: Array) -> float:
        total = 0.0
        for low, high, ids in self._tensors:
            by = scales[ids]
            step = (max((high / by).max(), 0) - min((low / by).min(), 0)) / 255
            total += step**2 * (self._importance[ids] @ by**2)
        for reader in self._readers:
            if reader.levels:
                by = scales[reader.ids]
                steps = 2 * (reader.rows * by.astype(np.float32)).max(1) / reader.levels
                total += np.mean(steps.astype(np.float64) ** 2) * np.sum(reader.power / by**2) / reader.signal
        return total


def _channel_sizes(tensors: list[tuple[TensorStatistics, Array]], count: int) -> Array:
    """How much room each channel needs, against a typical one, or against those that cannot be scaled."""
    sizes, activity = np.zeros(count), np.zeros(count)
    for found, ids in tensors:
        peaks = np.sort(np.maximum(found.highs, -found.lows), 0)
        # A channel whose peaks vary much will exceed them on other samples, so it gets more room.
        np.maximum.at(sizes, ids, 2 * peaks[-1] - peaks[len(peaks) * 3 // 4])
        np.maximum.at(activity, ids, (peaks > 0).mean(0))
    alive = sizes[sizes > 0]
    typical = sizes[PINNED] or (float(np.median(alive)) if alive.size else 1.0)
    sizes = np.where(activity > 0.5, sizes / typical, np.maximum(sizes / typical, 1))
    sizes[PINNED] = 1
    return np.asarray(sizes.clip(1e-6, 1e6))


def _families(draft: Draft, channels: Channels) -> Iterator[_Family]:
    label = np.arange(channels.count)
    for ids in channels.ids.values():
        joined = np.unique(label[ids[ids != PINNED]])
        if len(joined) > 1:
            label[np.isin(label, joined, kind="table")] = joined[0]
    families: defaultdict[int, _Family] = defaultdict(lambda: _Family(draft))
    for value, ids in channels.ids.items():
        families[label[ids.max()]].tensors[value] = ids
    for absorber in channels.absorbers:
        if absorber.power == 1:
            families[label[absorber.ids.max()]].readers.append(absorber)
    return iter(families.values())


def _rescale_constants(absorbers: list[Absorber], scales: Array) -> None:
    factors: defaultdict[rules.Use, list[tuple[int, Array]]] = defaultdict(list)
    for op, index, axis, ids, power in absorbers:
        if (scales[ids] != 1).any():
            factors[op, index].append((axis, (scales[ids] ** power).astype(np.float32)))
    for (op, index), each in factors.items():
        data = np.atleast_1d(op.operands[index].array)
        for axis, factor in each:
            data = data * factor.reshape(-1, *[1] * (data.ndim - 1 - axis % data.ndim))
        op.set_operand(index, tfl.TflBuilder.before(op).constant(Dense.of(data, dtypes.F32)))
