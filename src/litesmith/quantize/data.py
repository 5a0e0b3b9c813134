"""Calibration data: read as a stream from whatever the user has, with some samples kept back for the guard."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from litesmith.errors import ConversionError
from litesmith.execute.samples import SampleSource, count_samples, fit_sample, read_calls
from litesmith.execute.trial import Call
from litesmith.ir import Module
from litesmith.quantize.options import QuantizeOptions

_ARRAY_SUFFIXES = (".npy", ".npz")
_HELD_OUT_EVERY = 8
_MOST_HELD_OUT = 32
_MOST_FOR_TUNING = 32


class CalibrationData:
    """The user's samples, which can be read once.

    `stream()` gives those to calibrate on. Afterwards `tuning` holds the first of them, to compare choices with,
    and `held_out` every eighth sample, which nothing but the guard may see.
    """

    def __init__(self, module: Module, options: QuantizeOptions, *, holds_out: bool = True) -> None:
        assert options.calibration is not None
        self._source = options.calibration
        self._entries = module.entries
        self._options = options
        self._holds_out = holds_out
        self._arrays, self._photos = _list_folder(self._source)
        self.tuning: list[Call] = []
        self.held_out: list[Call] = []
        self.count = 0

    def expected_count(self) -> int | None:
        """How many samples `stream` will give, if that is cheap to tell."""
        if len(self._entries) != 1 or self._arrays:
            return None
        total = len(self._photos) or count_samples(self._source, self._entries[0])
        if not total or not self._holds_out or total == 1:
            return total
        return total - min(max(total // _HELD_OUT_EVERY, 1), _MOST_HELD_OUT)

    def read_through(self) -> None:
        """Fills `tuning` and `held_out`, where there is nothing to calibrate."""
        for _ in self.stream():
            pass

    def stream(self) -> Iterator[Call]:
        for call in self._split() if self._holds_out else self._read():
            self.count += 1
            if sum(kept.signature == call.signature for kept in self.tuning) < _MOST_FOR_TUNING:
                self.tuning.append(_copied(call))
            yield call

    @property
    def for_guard(self) -> tuple[list[Call], str]:
        """The samples to judge the result on, and what kind they are."""
        return (self.held_out, "held-out") if self.held_out else (self.tuning, "calibration")

    def _split(self) -> Iterator[Call]:
        """A signature with under eight samples gives up its last, so each is passed on one sample late."""
        seen: Counter[str] = Counter()
        latest: dict[str, Call] = {}
        for call in map(_copied, self._read()):
            key = call.signature
            seen[key] += 1
            if seen[key] % _HELD_OUT_EVERY == 0 and seen[key] <= _HELD_OUT_EVERY * _MOST_HELD_OUT:
                self.held_out.append(call)
                continue
            if key in latest:
                yield latest[key]
            latest[key] = call
        for key, call in latest.items():
            if 1 < seen[key] < _HELD_OUT_EVERY:
                self.held_out.append(call)
            else:
                yield call

    def _read(self) -> Iterator[Call]:
        if self._photos:
            return self._read_photos()
        sources: Sequence[SampleSource] = [*self._arrays] or [self._source]
        return (call for source in sources for call in read_calls(source, self._entries))

    def _read_photos(self) -> Iterator[Call]:
        from litesmith.quantize.photos import PhotoReader

        for function in self._entries:
            reader = PhotoReader(function, self._options)
            for path in self._photos:
                yield Call(function.signature_key, fit_sample(reader.read(path), function, f"the photo {path}"))


def _copied(call: Call) -> Call:
    """A generator may fill the same buffer again."""
    return Call(call.signature, {name: array.copy() for name, array in call.inputs.items()})


def _list_folder(source: SampleSource) -> tuple[list[Path], list[Path]]:
    """The array files or else the photos under a folder, in the order of their paths. Other files are strays."""
    if not isinstance(source, (str, os.PathLike)) or not Path(source).is_dir():
        return [], []
    folder = Path(source)
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )
    arrays = [path for path in files if path.suffix.lower() in _ARRAY_SUFFIXES]
    photos = []
    if 2 * len(arrays) < len(files):
        from litesmith.quantize.photos import is_photo

        photos = [path for path in files if is_photo(path)]
    if not arrays and not photos:
        raise ConversionError("the folder holds no .npy file, .npz file or photo", file=str(folder))
    return ([], photos) if len(photos) > len(arrays) else (arrays, [])
