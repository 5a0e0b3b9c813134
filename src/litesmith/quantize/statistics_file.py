"""The statistics file, and the matching of its tensors to a graph that may have changed since."""

from __future__ import annotations

import io
import json
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from litesmith import __version__
from litesmith.errors import ConversionError
from litesmith.ir import Array, Module, Value
from litesmith.quantize.fingerprint import Fingerprint, weights_checksum
from litesmith.quantize.options import FilePath
from litesmith.quantize.statistics import TensorStatistics

FORMAT_VERSION = 2

T = TypeVar("T")


class Origin(NamedTuple):
    """Where a tensor comes from in the source. With no `step` it equals the source's tensor `name`.

    Otherwise it is an intermediate result of the node `name`, and `step` is the op that makes it.
    """

    name: str
    step: str = ""

    @staticmethod
    def of(value: Value) -> Origin:
        if value.name:
            return Origin(value.name)
        return Origin(value.producer.location.name, value.producer.name) if value.producer else Origin("", "argument")

    @property
    def group(self) -> tuple[str, bool]:
        return self.name, bool(self.step)


class Entry(NamedTuple):
    key: str  # Its place in the graph that was measured. It means nothing in any other.
    origin: Origin
    statistics: TensorStatistics


class StatisticsFile(NamedTuple):
    path: str
    version: int
    graph: str  # A digest of the graph that was measured.
    entries: list[Entry]
    is_proven: bool  # Whether the fingerprint shows that it is of this very model.

    def of_another_model(self, evidence: str) -> ConversionError:
        return _another_model(self.path, evidence)


def encode_statistics(entries: Sequence[Entry], source: Module, graph: str) -> bytes:
    """An `.npz` file. `source` is the model as imported, and `graph` a digest of the graph that was measured."""
    header = {
        "format": "litesmith-statistics",
        "version": FORMAT_VERSION,
        "release": __version__,
        "model": Fingerprint(source).of_module,
        "weights": weights_checksum(source),
        "graph": graph,
        "tensors": [{"key": entry.key, **entry.origin._asdict()} for entry in entries],
    }
    arrays = {"header": np.array(json.dumps(header))}
    for index, entry in enumerate(entries):
        fields = entry.statistics._asdict().items()
        arrays |= {f"{index}/{field}": value for field, value in fields if value is not None}
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def read_statistics(path: FilePath, source: Module) -> StatisticsFile:
    """Refuses a file whose fingerprint is of another model than `source`. Format 1 is left to the caller."""
    file = str(path)
    try:
        with Path(path).open("rb") as stream, np.lib.npyio.NpzFile(stream) as arrays:
            header = json.loads(arrays["header"].item())
            if (version := header["version"]) not in (1, FORMAT_VERSION):
                message = f"these statistics have version {version}, but we read up to version {FORMAT_VERSION}"
                raise ConversionError(message, file=file, hint="upgrade litesmith, or calibrate again")
            tensors = header["tensors"]
            if version == 1:
                keys, origins = tensors, origins_by_order(key.partition(":")[2] for key in tensors)
            else:
                keys, origins = [t["key"] for t in tensors], [Origin(str(t["name"]), str(t["step"])) for t in tensors]
            entries = [Entry(str(key), origins[index], _read_tensor(arrays, index)) for index, key in enumerate(keys)]
            graph = header["graph"]
    except OSError as error:
        raise ConversionError(f"cannot read the statistics: {error.strerror or error}", file=file) from error
    except (zipfile.BadZipFile, EOFError, AttributeError, KeyError, TypeError, ValueError) as error:
        hint = "--statistics takes what --save-statistics wrote; samples go to --calibration"
        raise ConversionError("this is not a file of statistics, or it is damaged", file=file, hint=hint) from error
    return StatisticsFile(file, version, graph, entries, version > 1 and _is_proven(header, source, file))


def origins_by_order(names: Iterable[str]) -> list[Origin]:
    """Origins for format 1, which stores only names: an unnamed tensor is an intermediate of the next named one."""
    origins, following = [], ""
    for name in reversed(list(names)):
        origins.append(Origin(name) if name else Origin(following, "unknown"))
        following = name or following
    return origins[::-1]


def grouped(items: Iterable[tuple[Origin, T]]) -> defaultdict[tuple[str, bool], list[T]]:
    """The items of each source tensor, and those of the steps of each node, in order."""
    groups = defaultdict(list)
    for origin, item in items:
        groups[origin.group].append(item)
    return groups


def pair_by_origin(entries: Iterable[Entry], origins: Mapping[Value, Origin]) -> dict[Value, Entry]:
    """Each value's entry. The steps of a node are paired only if it still takes the same steps."""
    stored = grouped((entry.origin, entry) for entry in entries)
    pairs: dict[Value, Entry] = {}
    for group, values in grouped((origin, value) for value, origin in origins.items()).items():
        if [origins[value] for value in values] == [entry.origin for entry in stored[group]]:
            pairs.update(zip(values, stored[group], strict=True))
    return pairs


def _is_proven(header: dict[str, Any], source: Module, file: str) -> bool:
    """Whether the fingerprint matches. Raises if the file is of another model.

    Another release may import the model as other ops, so its files need only have the same weights.
    """
    if header.get("model") == Fingerprint(source).of_module:
        return True
    if header.get("weights") != weights_checksum(source):
        raise _another_model(file, "its weights differ")
    if header.get("release") == __version__:
        raise _another_model(file, "its ops, their settings or some constants differ")
    return False


def _another_model(file: str, evidence: str) -> ConversionError:
    message = f"these statistics were measured on another model: {evidence}"
    return ConversionError(message, file=file, hint="calibrate again, with --calibration and --save-statistics")


def _read_tensor(arrays: Mapping[str, Array], index: int) -> TensorStatistics:
    lows, highs, mean, power, count = (arrays[f"{index}/{field}"] for field in TensorStatistics._fields[:5])
    rows = arrays.get(f"{index}/rows")
    if not (lows.ndim == 2 and lows.size and lows.shape == highs.shape and mean.shape == power.shape == lows.shape[1:]):
        raise ValueError("the shapes disagree")
    if rows is not None and not (rows.size and rows.shape[1:] == mean.shape):
        raise ValueError("the rows do not fit")
    if not (np.isfinite(lows) & np.isfinite(highs) & (lows <= highs)).all():
        raise ValueError("the extremes make no range")
    return TensorStatistics(lows, highs, mean, power, int(count), rows)
