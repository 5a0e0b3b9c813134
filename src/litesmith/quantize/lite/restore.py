"""Matches stored statistics to the current graph, which may be another optimized form of the one that was measured.

The optimizer keeps a value's name only while it equals that tensor of the source, so named tensors match by name.
Intermediate results match by their order within their node. Where a tensor's statistics follow from those of its
operands, the match is checked against them. An unmatched tensor gets such derived statistics, or none.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence

from litesmith.ir import Module, Value
from litesmith.quantize.fingerprint import Fingerprint
from litesmith.quantize.lite.calibration import channels_of, tensors_to_measure
from litesmith.quantize.lite.graph import definitions, is_constant, is_real, propagates_type, real_operands
from litesmith.quantize.lite.predict import Predictor, contradicts, fits_derived, fits_rows
from litesmith.quantize.statistics import TensorStatistics
from litesmith.quantize.statistics_file import Entry, Origin, StatisticsFile, grouped, origins_by_order, pair_by_origin


def graph_digest(module: Module) -> str:
    """Equal for two graphs whose measured tensors are the same, in the same order."""
    return Fingerprint(module).with_order_of(tensors_to_measure(module).values())


def restore_statistics(module: Module, file: StatisticsFile) -> tuple[dict[Value, TensorStatistics], set[Value]]:
    """The statistics, and the values that are left without a range. Raises if the file is of another model."""
    tensors = tensors_to_measure(module)
    if file.graph == (_digest_of_format_1(module) if file.version == 1 else graph_digest(module)):
        by_place = {key.partition(":")[0]: value for key, value in tensors.items()}
        places = ((entry.key.partition(":")[0], entry.statistics) for entry in file.entries)
        known = {by_place[place]: statistics for place, statistics in places if place in by_place}
        if all(found.mean.size == channels_of(value) for value, found in known.items()):
            if not file.is_proven:
                _count_confirmed_layers(file, known)
            return known, set()
    values = list(tensors.values())
    described = origins_by_order(value.name for value in values) if file.version == 1 else map(Origin.of, values)
    origins = dict(zip(values, described, strict=True))
    pairs = pair_by_origin(file.entries, origins)
    if not file.is_proven:
        _require_same_model(file, list(tensors), origins, pairs)
    known = _Matcher(file.entries, origins, pairs).match()
    unmeasured: set[Value] = set()
    for value in definitions(module):
        op = value.producer
        if op is not None and propagates_type(op) and not is_constant(real_operands(op)[0][1]):
            lacks_range = real_operands(op)[0][1] in unmeasured
        else:
            lacks_range = value in origins
        if lacks_range and value not in known:
            unmeasured.add(value)
    return known, unmeasured


def _digest_of_format_1(module: Module) -> str:
    """Format 1 hashes the optimized graph's ops, their types and four elements of each constant."""
    digest = hashlib.sha256()
    for op in module.walk():
        digest.update(f"{op.name}{[str(value.type) for value in op.results]}".encode())
        if op.results and is_real(op.result) and op.result.constant is not None:
            digest.update(op.result.array.flat[:4].astype("<f2").tobytes())
    return digest.hexdigest()[:16]


def _require_same_model(
    file: StatisticsFile, keys: list[str], origins: dict[Value, Origin], pairs: dict[Value, Entry]
) -> None:
    """Checks a file with no fingerprint: its names, channel counts and ranges must agree with the model."""
    named = {value: entry.statistics for value, entry in pairs.items() if not entry.origin.step}
    counts = (sum(not origin.step for origin in side) for side in (origins.values(), (e.origin for e in file.entries)))
    if 2 * len(named) <= max(counts):
        raise file.of_another_model("most of its tensors have other names")
    for value, found in named.items():
        if found.mean.size != channels_of(value):
            raise file.of_another_model(f"'{value.name}' had {found.mean.size} channels")
    totals = Counter(value.name for value in named)
    confirmed = _count_confirmed_layers(file, {v: found for v, found in named.items() if totals[v.name] == 1})
    # Where every tensor is in its old place, it is the constants that made the digest differ.
    if file.version == 1 and not confirmed and keys == [entry.key for entry in file.entries]:
        known = {value: entry.statistics for value, entry in pairs.items()}
        fits = all(found.mean.size == channels_of(value) for value, found in known.items())
        if not (fits and _count_confirmed_layers(file, known)):
            raise file.of_another_model("it has the same tensors, but other ops or weights")


def _count_confirmed_layers(file: StatisticsFile, known: dict[Value, TensorStatistics]) -> int:
    """Runs the stored rows through each layer that can take them, and raises if a result is out of its stored range."""
    predictor, confirmed = Predictor(known), 0
    for value, found in known.items():
        rows = predictor.layer_rows(value)
        if contradicts(found, value.producer, rows):
            raise file.of_another_model(f"the range of '{Origin.of(value).name}' does not fit that layer")
        confirmed += rows is not None
    return confirmed


class _Matcher:
    """Keeps the matches that are consistent with derived statistics, and derives the missing ones where it can."""

    def __init__(self, entries: Sequence[Entry], origins: dict[Value, Origin], pairs: dict[Value, Entry]) -> None:
        self._origins = origins
        self._stored = grouped((entry.origin, entry.statistics) for entry in entries)
        self._pairs = {value: entry.statistics for value, entry in pairs.items()}
        # The groups whose order is not to be relied on.
        self._distrusted = {origins[v].group for v, found in self._pairs.items() if found.mean.size != channels_of(v)}

    def match(self) -> dict[Value, TensorStatistics]:
        while True:
            doubts, known = len(self._distrusted), self._sweep()
            if len(self._distrusted) == doubts:
                return known

    def _sweep(self) -> dict[Value, TensorStatistics]:
        known: dict[Value, TensorStatistics] = {}
        predictor, confirmed = Predictor(known), set()
        for value, origin in self._origins.items():
            paired = None if origin.group in self._distrusted else self._pairs.get(value)
            derived = predictor.derive(value)
            if (fits := _consistency_test(value, derived, predictor)) is None:
                found = paired
            else:
                candidates = (*filter(None, [paired]), *self._stored[origin.group])
                found = next(filter(fits, candidates), derived)
                if found is paired or derived is None:
                    confirmed.add(value)
                if paired is not None and found is not paired:
                    self._distrust(value, confirmed)
            if found is not None:
                known[value] = found
        return known

    def _distrust(self, value: Value, confirmed: set[Value]) -> None:
        """Stops matching by order around a mismatch: at the value, and at its unconfirmed operands."""
        assert value.producer is not None
        suspects = [each for each in value.producer.operands if each.producer and each not in confirmed]
        self._distrusted.update(self._origins[each].group for each in (value, *suspects) if each in self._origins)


def _consistency_test(
    value: Value, derived: TensorStatistics | None, predictor: Predictor
) -> Callable[[TensorStatistics], bool] | None:
    """A test of whether stored statistics can be those of `value`; None if nothing can be derived for it."""
    if derived is not None:
        return lambda stored: fits_derived(stored, derived)
    rows = predictor.layer_rows(value)
    return None if rows is None else lambda stored: fits_rows(stored, rows)
