"""Saves what the aggregators measured, and gives stored statistics back to them."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Mapping

from litesmith.dialects.tf.probes import CustomAggregator
from litesmith.ir import Module, Value
from litesmith.quantize.options import FilePath
from litesmith.quantize.statistics import TensorStatistics
from litesmith.quantize.statistics_file import Entry, Origin, encode_statistics, pair_by_origin, read_statistics


def encode(tensors: Mapping[str, TensorStatistics], probes: Mapping[str, CustomAggregator], source: Module) -> bytes:
    entries = [Entry(key, Origin.of(probes[key].x), statistics) for key, statistics in tensors.items()]
    return encode_statistics(entries, source, _digest(probes))


def restore_statistics(
    path: FilePath, probes: Mapping[str, CustomAggregator], source: Module
) -> dict[str, TensorStatistics]:
    """The statistics by the keys of `probes`. `source` is the model as imported."""
    file = read_statistics(path, source)
    if file.graph == _digest(probes):
        return {entry.key: entry.statistics for entry in file.entries if entry.key in probes}
    if file.version == 1:
        raise file.of_another_model("its layers' tensors have other names or shapes")
    pairs = pair_by_origin(file.entries, {op.x: Origin.of(op.x) for op in probes.values()})
    found = {key: pairs[op.x].statistics for key, op in probes.items() if op.x in pairs and _fits(pairs[op.x], op.x)}
    if probes and not found:
        raise file.of_another_model("its layers' tensors have other names")
    if lacking := len(probes) - len(found):
        message = f"the statistics lack {lacking} tensors, so the layers that read them stay in float"
        warnings.warn(f"{message}; calibrate again to quantize those", stacklevel=2)
    return found


def _digest(probes: Mapping[str, CustomAggregator]) -> str:
    """Of each measured tensor's place, its name in the source and its type. Format 1 has no other fingerprint."""
    return hashlib.sha256(repr([(key, op.x.name, op.x.type) for key, op in probes.items()]).encode()).hexdigest()


def _fits(entry: Entry, value: Value) -> bool:
    return entry.statistics.mean.size == max((value.type.sizes or (1,))[-1], 1)
