"""The report of a quantized conversion: what was done, and what the guard measured."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from litesmith.errors import Problem
from litesmith.verify.accuracy import Accuracy
from litesmith.verify.quantized.fidelity import Fidelity, Goal
from litesmith.verify.quantized.guard import Status


class LayerNoise(NamedTuple):
    """The signal-to-noise ratio of a layer's result, counting only the layer's own rounding."""

    layer: str
    op: str
    snr_db: float


class Findings(NamedTuple):
    mode: str
    ops: dict[str, int]  # How many compute in each precision.
    repairs: tuple[str, ...] = ()
    float_ops: tuple[tuple[str, str], ...] = ()  # Layers that had to stay in float, each with the reason.
    calibration_samples: int = 0
    float_size: int | None = None  # Of the file that the same conversion writes without quantization.
    size: int | None = None
    is_unchanged: bool = False  # Nothing at all was quantized.

    # What the guard measured, if it ran.
    status: Status | None = None
    fidelity: Fidelity | None = None
    evidence: str = ""  # Which samples it used, or why it had none.
    is_generated: bool = False
    caveat: str = ""  # Why measures within the limits did not earn "passed".
    doubts: tuple[Problem, ...] = ()  # What is wrong with the calibration samples.
    goal: Goal = Goal()
    accuracy: Accuracy | None = None
    float_latency: float | None = None
    latency: float | None = None
    faults: Sequence[LayerNoise] = ()
    advice: str = ""

    @property
    def is_inaccurate(self) -> bool:
        """Whether the guard refuses the model for its loss of accuracy."""
        return self.status in ("collapsed", "missed-goal")

    @property
    def problems(self) -> list[Problem]:
        """Why the model must be refused; empty if it need not be."""
        problems = list(self.doubts)
        if self.is_inaccurate:
            problems.append(Problem(self._verdict(), hint=self.advice))
        return [each._replace(hint=f"{each.hint}; --keep-failed writes the file anyway") for each in problems]

    def _verdict(self) -> str:
        outputs = self.fidelity.outputs if self.fidelity else ()
        if self.status == "collapsed":
            lines = [f"the {self.mode} model has collapsed, on {self.evidence}"]
            for output in outputs:
                if limits := [limit for limit, excess in output.breaches().items() if excess > 1]:
                    lines.append(f"  {output.describe(self.goal)} (a pass takes {' and '.join(limits)})")
        else:
            lines = [f"the {self.mode} model misses the goal of {self.goal}, on {self.evidence}"]
            lines += [f"  {output.describe(self.goal)}" for output in outputs]
        if self.accuracy is not None:
            lines.append(f"  accuracy: {self.accuracy.describe_drop()}, on {self.accuracy.samples:,} labelled samples")
        if self.faults:
            lines.append("  the layers that lose most by their own rounding:")
            lines += [f"    {fault.snr_db:6.1f} dB  {fault.op}  {fault.layer}" for fault in self.faults]
        return "\n".join(lines)

    def summary(self) -> list[tuple[str, str]]:
        counts = ", ".join(f"{count} {precision}" for precision, count in self.ops.items())
        calibrated = f", calibrated on {self.calibration_samples} samples" if self.calibration_samples else ""
        mode = f"nothing, by {self.mode}" if self.is_unchanged else self.mode
        rows = [("quantized", f"{mode}{calibrated}; ops: {counts or 'none'}")]
        if self.repairs:
            rows.append(("repairs", ", ".join(self.repairs)))
        rows += [("in float", text) for text in self._float_ops_by_reason()]
        if self.float_size and self.size:
            ratio = self.float_size / self.size
            rows.append(("shrunk", f"{ratio:.1f}x") if ratio >= 0.95 else ("grew", f"{1 / ratio:.1f}x"))
        if self.status is None:
            return [*rows, ("guard", "skipped")]
        caveat = f"; {self.caveat}" if self.caveat else ""
        rows.append(("guard", f"{self.status}{':' if self.fidelity is None else ', on'} {self.evidence}{caveat}"))
        rows += [("", output.describe(self.goal)) for output in (self.fidelity.outputs if self.fidelity else ())]
        if self.latency and self.float_latency:
            rows.append(
                ("latency", f"{_milliseconds(self.latency)}, against {_milliseconds(self.float_latency)} in float")
            )
        return rows

    def as_dict(self) -> dict[str, Any]:
        return {
            **{name: value for name, value in self._asdict().items() if name != "accuracy"},  # The report has that.
            "float_ops": [{"layer": layer, "reason": reason} for layer, reason in self.float_ops],
            "fidelity": self.fidelity and [output._asdict() for output in self.fidelity.outputs],
            "doubts": [problem.message for problem in self.doubts],
            "goal": self.goal._asdict(),
            "faults": [fault._asdict() for fault in self.faults],
        }

    def _float_ops_by_reason(self) -> list[str]:
        layers: dict[str, list[str]] = {}
        for layer, reason in self.float_ops:
            layers.setdefault(reason, []).append(layer)
        return [
            f"{', '.join(names[:2])}{f' and {len(names) - 2} more' if names[2:] else ''}: {reason}"
            for reason, names in layers.items()
        ]


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.0f} ms" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"
