"""The guard: how close a quantized model's answers are to the float model's, and whether that is close enough."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from litesmith.execute.metrics import decibels, energies
from litesmith.execute.trial import Call
from litesmith.ir import Array, Module
from litesmith.quantize.detections import in_order_of, is_detector
from litesmith.quantize.options import QuantizeOptions

Outputs: TypeAlias = "Mapping[str, Array]"
Status: TypeAlias = Literal["passed", "missed-goal", "collapsed", "inconclusive"]

COLLAPSE_SNR = 10.0
"""Below this many decibels an output is mostly noise, unless its top-1 answers show otherwise."""
COLLAPSE_AGREEMENT = 75.0
BEST_SNR = 120.0
"""What an exact output counts as, where ratios are compared or averaged."""


class OutputFidelity(NamedTuple):
    """One output over all samples. `agreement` is in per cent: of top-1 answers, or of an integer output's elements."""

    name: str
    snr_db: float | None
    agreement: float | None

    @property
    def has_collapsed(self) -> bool:
        if self.agreement is not None and self.agreement >= COLLAPSE_AGREEMENT:
            return self.snr_db is not None and self.snr_db < COLLAPSE_SNR / 2
        return self.snr_db is None or self.snr_db < COLLAPSE_SNR

    def __str__(self) -> str:
        figures = [] if self.snr_db is None else ["exact" if self.snr_db >= BEST_SNR else f"{self.snr_db:.1f} dB"]
        if self.agreement is not None:
            figures.append(f"{self.agreement:.1f} % {'equal' if self.snr_db is None else 'top-1 agreement'}")
        return f"{self.name}: {', '.join(figures)}"


class Fidelity(NamedTuple):
    """The outputs that could be compared."""

    outputs: tuple[OutputFidelity, ...]
    samples: int

    @property
    def snr_db(self) -> float:
        """The worst output's."""
        return min((output.snr_db for output in self.outputs if output.snr_db is not None), default=BEST_SNR)

    @property
    def agreement(self) -> float | None:
        return min((output.agreement for output in self.outputs if output.agreement is not None), default=None)

    @property
    def noise(self) -> float:
        """The outputs' noise-to-signal ratios, summed. The harm of separate causes adds up in this figure."""
        return sum(
            1 - (output.agreement or 0) / 100 if output.snr_db is None else 10 ** (-output.snr_db / 10)
            for output in self.outputs
        )

    @property
    def score(self) -> float:
        """One figure for all outputs, in decibels."""
        return min(BEST_SNR, decibels(1, self.noise))

    @property
    def has_collapsed(self) -> bool:
        return any(output.has_collapsed for output in self.outputs)


class Goal(NamedTuple):
    snr_db: float | None = None
    agreement: float | None = None

    @staticmethod
    def asked_for(options: QuantizeOptions) -> Goal:
        return Goal(options.min_snr, options.min_agreement)

    @property
    def is_set(self) -> bool:
        return self != Goal()

    def is_met_by(self, fidelity: Fidelity) -> bool:
        return (
            not fidelity.has_collapsed
            and (self.snr_db is None or fidelity.snr_db >= self.snr_db)
            and (self.agreement is None or fidelity.agreement is None or fidelity.agreement >= self.agreement)
        )

    def __str__(self) -> str:
        snr = [] if self.snr_db is None else [f"{self.snr_db:g} dB"]
        return " and ".join(snr + ([] if self.agreement is None else [f"{self.agreement:g} % agreement"]))


def judge(fidelity: Fidelity, goal: Goal) -> Status:
    if not fidelity.outputs:
        return "inconclusive"
    if fidelity.has_collapsed:
        return "collapsed"
    return "passed" if goal.is_met_by(fidelity) else "missed-goal"


def measure(module: Module, calls: Sequence[Call], want: Sequence[Outputs], got: Sequence[Outputs]) -> Fidelity:
    """Compares the outputs of two forms of `module`, as real numbers, for the same calls."""
    if is_detector(module):
        got = list(map(in_order_of, want, got))
    several = len({call.signature for call in calls}) > 1
    pairs: defaultdict[str, list[tuple[Array, Array]]] = defaultdict(list)
    for call, wanted, given in zip(calls, want, got, strict=True):
        for name, array in wanted.items():
            pairs[f"{call.signature}/{name}" if several else name].append((array, given[name]))
    outputs = (_compare(name, arrays) for name, arrays in pairs.items())
    return Fidelity(tuple(output for output in outputs if output is not None), len(calls))


def _compare(name: str, pairs: list[tuple[Array, Array]]) -> OutputFidelity | None:
    pairs = [_aligned(want, got) for want, got in pairs if want.size or got.size]
    if not pairs:
        return None
    if pairs[0][0].dtype.kind not in "fc":
        return OutputFidelity(name, None, _percent([want == got for want, got in pairs]))
    signal, noise = map(math.fsum, zip(*(energies(want, got) for want, got in pairs), strict=True))
    if not signal:
        return None
    agreement = None
    if all(_holds_scores(want) for want, _ in pairs):
        agreement = _percent([want.argmax(-1) == got.argmax(-1) for want, got in pairs])
    return OutputFidelity(name, max(-BEST_SNR, min(BEST_SNR, decibels(signal, noise))), agreement)


def _aligned(want: Array, got: Array) -> tuple[Array, Array]:
    """A detector may find more or fewer things. What one side lacks counts as zeros."""
    if want.shape == got.shape:
        return want, got
    size = max(want.size, got.size)
    return np.pad(want.ravel(), (0, size - want.size)), np.pad(got.ravel(), (0, size - got.size))


def _holds_scores(array: Array) -> bool:
    """Whether it has the shape of a classifier's output: a row of scores for each item of the batch."""
    return array.dtype.kind == "f" and array.ndim >= 2 and array.shape[-1] > 1 and math.prod(array.shape[1:-1]) == 1


def _percent(matches: list[Array]) -> float:
    return 100 * float(np.concatenate([np.ravel(match) for match in matches]).mean())
