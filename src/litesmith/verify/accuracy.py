"""A classifier's accuracy on labelled samples, before and after quantization, with 95 % confidence intervals."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from litesmith.errors import ConversionError, UsageError
from litesmith.importers.selection import no_such
from litesmith.ir import Array, Function, Module
from litesmith.progress import Progress
from litesmith.runtime.calls import Call, Outputs, is_stateful
from litesmith.runtime.interpreter import find_signature
from litesmith.samples.labelled import Labelled
from litesmith.samples.reading import read_calls

CHANCE = "the float model does no better on the labelled samples than guessing might"

_Z = 1.959964
_MOST_CALLS_AT_ONCE, _MOST_BYTES_AT_ONCE = 1024, 1 << 26


class Accuracy(NamedTuple):
    """Counts of samples. Each figure is in per cent, or in points of it."""

    samples: int
    right_in_float: int
    lost: int | None = None  # Right in float only. None if nothing was quantized.
    gained: int = 0  # Right only after quantization.
    is_chance: bool = False  # Whether guessing could do as well as the float model.

    @property
    def drop(self) -> float:
        return 100 * ((self.lost or 0) - self.gained) / self.samples

    @property
    def drop_interval(self) -> tuple[float, float]:
        """Bonett and Price's interval for paired proportions, which adds one sample to each kind of change."""
        count = self.samples + 2
        lost, gained = ((self.lost or 0) + 1) / count, (self.gained + 1) / count
        margin = _Z * math.sqrt((lost + gained - (lost - gained) ** 2) / count)
        return max(100 * (lost - gained - margin), -100), min(100 * (lost - gained + margin), 100)

    def rows(self) -> list[tuple[str, str]]:
        texts = {
            form: f"{100 * right / self.samples:.1f} % ({_between(wilson_interval(right, self.samples))})"
            for form, right in self._right.items()
        }
        if self.lost is None:
            return [("accuracy", f"{texts['float']}, on {self.samples:,} samples")]
        return [
            ("accuracy", f"{texts['quantized']}, against {texts['float']} in float"),
            ("", f"{self.describe_drop()}, on {self.samples:,} samples"),
        ]

    def describe_drop(self) -> str:
        return f"a drop of {self.drop:.1f} points ({_between(self.drop_interval)})"

    def as_dict(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"samples": self.samples}
        for form, right in self._right.items():
            figures |= {form: 100 * right / self.samples, f"{form}_interval": wilson_interval(right, self.samples)}
        return figures if self.lost is None else figures | {"drop": self.drop, "drop_interval": self.drop_interval}

    @property
    def _right(self) -> dict[str, int]:
        quantized = {} if self.lost is None else {"quantized": self.right_in_float - self.lost + self.gained}
        return {"float": self.right_in_float} | quantized


def wilson_interval(right: int, count: int) -> tuple[float, float]:
    centre = (right + _Z**2 / 2) / (count + _Z**2)
    margin = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4) / (count + _Z**2)
    return 100 * max(centre - margin, 0), 100 * min(centre + margin, 1)


class Evaluation:
    """Runs the float `module` on the labelled samples, and then measures its quantized forms against that."""

    def __init__(
        self, module: Module, labelled: Labelled, output: str | None, run_float: Callable[[Sequence[Call]], Outputs]
    ) -> None:
        self._function, self._labelled = find_signature(module), labelled
        self._output = _output_with_classes(self._function, output)
        # Samples are independent, so each starts from the initial state.
        self._most_calls = 1 if is_stateful(module) else _MOST_CALLS_AT_ONCE
        self._width = 1
        answers = self._answers(run_float)
        is_binary = answers.dtype.kind == "f"
        self._threshold = 0.5 if is_binary and answers.min() >= 0 and answers.max() <= 1 else 0.0
        self._classes = labelled.numbers(2 if is_binary else self._width if self._width > 1 else None)
        self._is_right = self._judge(answers)
        right, count = int(self._is_right.sum()), len(answers)
        guessed = self._as_classes(answers)
        shares = [np.mean(self._classes == each) * np.mean(guessed == each) for each in np.unique(guessed)]
        is_chance = len(np.unique(self._classes)) > 1 and wilson_interval(right, count)[0] <= 100 * sum(shares)
        self.in_float = Accuracy(count, right, is_chance=bool(is_chance))
        if is_chance:
            warnings.warn(f"{CHANCE}; check the order of the classes and the scaling of the inputs", stacklevel=2)

    def measure(self, run_quantized: Callable[[Sequence[Call]], Outputs]) -> Accuracy:
        is_right = self._judge(self._answers(run_quantized))
        lost, gained = self._is_right & ~is_right, is_right & ~self._is_right
        return self.in_float._replace(lost=int(lost.sum()), gained=int(gained.sum()))

    def some_calls(self, count: int) -> list[Call]:
        """Up to about `count` calls from all over the data, which is often sorted by class."""
        step = -(-len(self._classes) // count)
        return [call for index, call in enumerate(self._calls()) if index % step == 0]

    def _as_classes(self, answers: Array) -> Array:
        return (answers > self._threshold).astype(np.int64) if answers.dtype.kind == "f" else answers

    def _judge(self, answers: Array) -> Array:
        return np.asarray(self._as_classes(answers) == self._classes)

    def _answers(self, run: Callable[[Sequence[Call]], Outputs]) -> Array:
        """For each sample, the best class; or the one number that the output holds."""
        answers, expected = [], len(self._labelled.labels)
        with Progress("measuring accuracy", expected) as progress:
            for calls in self._chunks():
                for call, outputs in zip(calls, run(calls), strict=True):
                    rows = self._rows(call, outputs[self._output])
                    self._width = rows.shape[1]
                    answers.append(rows.argmax(1) if self._width > 1 else rows[:, 0])
                    progress.advance()
        if (count := sum(map(len, answers))) != expected:
            raise ConversionError(f"there are {count} samples, but {expected} labels", file=self._labelled.file)
        return np.concatenate(answers)

    def _rows(self, call: Call, scores: Array) -> Array:
        batches = {len(x) for x in call.inputs.values() if x.ndim > 1}
        rows = scores.reshape(len(scores) if scores.ndim and batches == {len(scores)} else 1, -1)
        is_scores = scores.dtype.kind == "f" and rows.shape[1] in (1, *scores.shape)
        if not rows.size or not (is_scores or (scores.dtype.kind in "biu" and rows.shape[1] == 1)):
            raise ConversionError(
                f"--eval needs a row of scores or a class for each sample, but '{self._output}' is "
                f"{scores.dtype.name}{list(scores.shape)}",
                hint="it measures classifiers; for other models, --min-snr and --min-agreement bound the error",
            )
        return rows

    def _calls(self) -> Iterator[Call]:
        for key, inputs in read_calls(self._labelled.samples, [self._function]):
            yield Call(key, {name: array.copy() for name, array in inputs.items()})  # A generator may reuse its buffer.

    def _chunks(self) -> Iterator[list[Call]]:
        calls: list[Call] = []
        size = 0
        for call in self._calls():
            calls.append(call)
            size += sum(array.nbytes for array in call.inputs.values())
            if len(calls) == self._most_calls or size > _MOST_BYTES_AT_ONCE:
                yield calls
                calls, size = [], 0
        if calls:
            yield calls


def _output_with_classes(function: Function, named: str | None) -> str:
    names = function.output_names
    if named is not None and named not in names:
        raise no_such("output", named, names)
    if named is None and len(names) != 1:
        raise UsageError("--eval needs one output", hint=f"choose with --eval-output: {', '.join(names)}")
    return named or names[0]


def _between(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.1f} to {interval[1]:.1f}"
