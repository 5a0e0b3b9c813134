"""Calibration data: read as a stream, with some samples kept for the search and the guard."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from litesmith.errors import ConversionError
from litesmith.ir import Module
from litesmith.quantize.options import QuantizeOptions
from litesmith.runtime.calls import Call, digest, evenly
from litesmith.samples.reading import count_samples, read_calls

_HELD_OUT_EVERY = 8
_MOST_HELD_OUT = 32
_MOST_FOR_TUNING = 32
_MOST_KEPT, _MOST_KEPT_BYTES = 256, 1 << 28  # For each signature.


class CalibrationData:
    """The user's samples, as a stream that can be read once.

    `stream()` yields the samples to calibrate on. Afterwards `kept` holds them, or an even selection if they are very
    many. `held_out` holds every eighth sample, which only the guard sees.
    """

    def __init__(self, module: Module, options: QuantizeOptions, *, holds_out: bool = True) -> None:
        assert options.calibration is not None
        self._source = options.calibration
        self._entries = module.entries
        self._holds_out = holds_out
        self._kept: defaultdict[str, _EvenSelection] = defaultdict(_EvenSelection)
        self._variation: defaultdict[str, _VariationCheck] = defaultdict(_VariationCheck)
        self.held_out: list[Call] = []
        self.count = 0

    @property
    def kept(self) -> list[Call]:
        return [call for selection in self._kept.values() for call in selection.calls]

    @property
    def tuning(self) -> list[Call]:
        """The samples to compare candidates on."""
        return [call for selection in self._kept.values() for call in evenly(selection.calls, _MOST_FOR_TUNING)]

    @property
    def zero_inputs(self) -> list[str]:
        """The float tensors among the inputs that are zero in every sample."""
        return [name for variation in self._variation.values() for name in variation.zero_inputs]

    def expected_count(self) -> int | None:
        """How many samples `stream` will give, if that is cheap to tell."""
        if len(self._entries) != 1:
            return None
        total = count_samples(self._source, self._entries[0])
        if not total or not self._holds_out or total == 1:
            return total
        return total - min(max(total // _HELD_OUT_EVERY, 1), _MOST_HELD_OUT)

    def read_through(self) -> None:
        """Fills `kept` and `held_out`, where there is nothing to calibrate."""
        for _ in self.stream():
            pass

    def stream(self) -> Iterator[Call]:
        """Raises at the end if the samples never varied."""
        for call in self._split() if self._holds_out else self._read():
            self.count += 1
            self._kept[call.signature].add(call)
            yield call
        for key, variation in self._variation.items():
            if fault := variation.fault:
                of = f" of the signature '{key}'" if len(self._entries) > 1 else ""
                raise ConversionError(
                    f"the calibration data{of} never varies: {fault}",
                    hint="the ranges of the activations come from these samples, so give about a hundred real inputs",
                )

    def _split(self) -> Iterator[Call]:
        """Holds samples out. A signature with under eight holds out its last, so each is yielded one sample late."""
        seen: Counter[str] = Counter()
        latest: dict[str, Call] = {}
        for call in self._read():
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
        for key, inputs in read_calls(self._source, self._entries):
            # A generator may reuse its buffer.
            call = Call(key, {name: array.copy() for name, array in inputs.items()})
            self._variation[key].add(call)
            yield call


class _EvenSelection:
    """Keeps every call of a stream until they are too many, then every second, and so on."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._seen, self._stride = 0, 1

    def add(self, call: Call) -> None:
        if self._seen % self._stride == 0:
            self.calls.append(call)
        self._seen += 1
        size = sum(array.nbytes for array in call.inputs.values())
        if len(self.calls) > min(_MOST_KEPT, max(2 * _MOST_FOR_TUNING, _MOST_KEPT_BYTES // max(size, 1))):
            self.calls, self._stride = self.calls[::2], 2 * self._stride


class _VariationCheck:
    """Tracks whether the samples of one signature differ. Scalar inputs are settings, and need not."""

    def __init__(self) -> None:
        self._first: Call | None = None
        self._count, self._varies = 0, False
        self.zero_inputs: list[str] = []

    def add(self, call: Call) -> None:
        if self._first is None:
            self._first = call
            self.zero_inputs = [name for name, x in call.inputs.items() if x.dtype.kind == "f" and x.size > 1]
        self._count += 1
        self._varies = self._varies or digest(call) != digest(self._first)
        self.zero_inputs = [name for name in self.zero_inputs if not call.inputs[name].any()]

    @property
    def fault(self) -> str | None:
        tensors = [array for array in self._first.inputs.values() if array.ndim] if self._first else []
        if self._varies or not tensors:
            return None
        if self._count > 1:
            return f"its {self._count} samples are all the same"
        is_flat = all(array.size > 1 and np.all(array == array.flat[0]) for array in tensors)
        return "its one sample repeats a single number" if is_flat else None
