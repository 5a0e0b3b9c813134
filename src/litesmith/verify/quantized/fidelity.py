"""How close a quantized model's outputs are to the float model's, and whether that is close enough.

The limits come from `benchmarks/guard.py`, which compares them with the losses measured on labels.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from litesmith.verify.metrics import decibels

if TYPE_CHECKING:
    from litesmith.quantize.options import QuantizeOptions

Kind: TypeAlias = Literal["values", "scores", "probabilities", "tokens", "labels", "detections"]

LEAST_SNR = 11.0
"""In decibels, for the worst part of an output."""

LEAST_SNR_OF_DISTRIBUTIONS = 6.0
"""For probabilities and a language model's logits, which have better measures and need only this as a backstop."""

MOST_TOP1_LOSS = 5.0
MOST_DIVERGENCE = 0.25
LEAST_EQUAL_LABELS = 92.0
LEAST_MATCHED_DETECTIONS = 85.0

BEST_SNR = 120.0
"""The ratio of an exact output, which has to be finite to be compared or averaged."""

_AGREEMENTS = {"labels": "equal", "detections": "of detections matched"}


class OutputFidelity(NamedTuple):
    """One output over all samples. A measure is None where it does not apply."""

    name: str
    kind: Kind
    snr_db: float | None = None  # Of the worst part.
    agreement: float | None = None  # In per cent: of top-1 answers, labels or detections.
    top1_loss: float | None = None  # The points of accuracy that the changed answers are expected to cost.
    divergence: float | None = None  # Kullback-Leibler, in nats for each token.
    part: str | None = None  # The worst part, if there are several.

    def breaches(self, slack: float = 1) -> dict[str, float]:
        """The text of each limit that applies, with the error as a multiple of what that limit allows.

        `slack` widens the limits on answers, which take many real samples to measure.
        """
        found = {}
        if self.snr_db is not None:
            found[f"at least {self._least_snr:g} dB"] = 10 ** ((self._least_snr - self.snr_db) / 10)
        if self.top1_loss is not None:
            found[f"at most {MOST_TOP1_LOSS:g} points lost"] = self.top1_loss / MOST_TOP1_LOSS / slack
        if self.divergence is not None:
            found[f"a KL divergence of at most {MOST_DIVERGENCE:g}"] = self.divergence / MOST_DIVERGENCE / slack
        if self.agreement is not None and self.kind in _AGREEMENTS:
            least = LEAST_EQUAL_LABELS if self.kind == "labels" else LEAST_MATCHED_DETECTIONS
            found[f"at least {least:g} % {_AGREEMENTS[self.kind]}"] = (100 - self.agreement) / (100 - least) / slack
        return found

    def severity(self, slack: float = 1) -> float:
        """The worst error as a multiple of its limit. Above 1, the output has collapsed."""
        return max(self.breaches(slack).values(), default=0.0)

    @property
    def _least_snr(self) -> float:
        return LEAST_SNR_OF_DISTRIBUTIONS if self.kind in ("probabilities", "tokens") else LEAST_SNR

    @property
    def noise(self) -> float:
        """The noise-to-signal ratio, or one as severe as the other measures. It adds up over separate causes."""
        ratio = 0.0 if self.snr_db is None else 10 ** (-self.snr_db / 10)
        # A few changed answers are too coarse to rank candidates by, unless they are all that there is.
        is_ranked_by_limit = self.kind in ("tokens", "labels", "detections") or self.severity() > 1
        return max(ratio, self.severity() * 10 ** (-LEAST_SNR / 10) * is_ranked_by_limit)

    def describe(self, goal: Goal) -> str:
        """The measures that mean something for this kind of output, and those that the goal names."""
        figures = []
        if self.divergence is not None:
            figures.append(f"KL divergence {self.divergence:.2g}")
        if self.snr_db is not None and (self.kind != "tokens" or goal.snr_db or self.snr_db < self._least_snr):
            where = f" in {self.part}" if self.part else ""
            figures.append("exact" if self.snr_db >= BEST_SNR else f"{self.snr_db:.1f} dB{where}")
        if self.agreement is not None and (self.kind != "values" or goal.agreement is not None):
            figures.append(f"{self.agreement:.1f} % {_AGREEMENTS.get(self.kind, 'top-1 agreement')}")
        if self.top1_loss is not None and self.top1_loss >= 0.05:
            figures.append(f"about {self.top1_loss:.1f} points of accuracy lost")
        return f"{self.name}: {', '.join(figures)}"

    def __str__(self) -> str:
        return self.describe(Goal())


class Fidelity(NamedTuple):
    """The measures of a model's outputs. `unmeasured` names those that were zero or empty in the float model."""

    outputs: tuple[OutputFidelity, ...]
    samples: int
    unmeasured: tuple[str, ...] = ()
    accuracy_drop: float | None = None  # In points, if it was measured on labelled samples.

    @property
    def snr_db(self) -> float:
        """The lowest signal-to-noise ratio of any output."""
        return min((output.snr_db for output in self.outputs if output.snr_db is not None), default=BEST_SNR)

    @property
    def agreement(self) -> float | None:
        """The lowest agreement of any output. Rows of plain values count only if no output is known to hold answers."""
        answers = [output for output in self.outputs if output.kind != "values"] or self.outputs
        return min((output.agreement for output in answers if output.agreement is not None), default=None)

    def severity(self, slack: float = 1) -> float:
        return max((output.severity(slack) for output in self.outputs), default=0.0)

    @property
    def noise(self) -> float:
        return sum(output.noise for output in self.outputs)

    @property
    def score(self) -> float:
        """One figure for all outputs, in decibels."""
        return min(BEST_SNR, decibels(1, self.noise))


class Goal(NamedTuple):
    """The user's `--min-snr`, `--min-agreement` and `--max-accuracy-drop`."""

    snr_db: float | None = None
    agreement: float | None = None
    accuracy_drop: float | None = None

    @staticmethod
    def of(options: QuantizeOptions) -> Goal:
        return Goal(options.min_snr, options.min_agreement, options.max_accuracy_drop)

    @property
    def is_set(self) -> bool:
        return self != Goal()

    def is_met_by(self, fidelity: Fidelity) -> bool:
        return (
            (self.snr_db is None or fidelity.snr_db >= self.snr_db)
            and (self.agreement is None or fidelity.agreement is None or fidelity.agreement >= self.agreement)
            and (self.accuracy_drop is None or (fidelity.accuracy_drop or 0) <= self.accuracy_drop)
        )

    def __str__(self) -> str:
        forms = ("{:g} dB", "{:g} % agreement", "at most {:g} points of accuracy lost")
        return " and ".join(form.format(bound) for form, bound in zip(forms, self, strict=True) if bound is not None)
