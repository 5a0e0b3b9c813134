"""What a quantized conversion has to tell its user."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from litesmith.errors import Problem
from litesmith.quantize.guard import COLLAPSE_SNR, Fidelity, Goal, Status, judge


class Fault(NamedTuple):
    """A layer, and how little of its signal survives its own rounding."""

    layer: str
    op: str
    snr_db: float


class Findings(NamedTuple):
    mode: str
    ops: dict[str, int]  # How many compute in each precision.
    repairs: tuple[str, ...] = ()
    float_ops: tuple[tuple[str, str], ...] = ()  # Layers that had to stay in float, each with the reason.
    calibration_samples: int = 0
    float_size: int | None = None
    size: int | None = None

    # What the guard measured, if it ran.
    status: Status | None = None
    fidelity: Fidelity | None = None
    evidence: str = ""  # Which samples it used, or why it had none.
    goal: Goal = Goal()
    float_latency: float | None = None
    latency: float | None = None
    faults: Sequence[Fault] = ()
    advice: str = ""

    def without_inputs(self) -> Findings:
        return self._replace(status="inconclusive", evidence="it has no inputs to run on; add --sample X.npz")

    def judged(self, fidelity: Fidelity, kind: str) -> Findings:
        """With the guard's verdict on samples of some `kind`, such as "held-out"."""
        status, count = judge(fidelity, self.goal), fidelity.samples
        evidence = f"{count} {kind} sample{'s' * (count != 1)}"
        if status == "inconclusive":
            return self._replace(status=status, evidence=f"the float model's outputs are empty or zero on {evidence}")
        return self._replace(status=status, fidelity=fidelity, evidence=evidence)

    @property
    def is_refused(self) -> bool:
        return self.status in ("collapsed", "missed-goal")

    @property
    def problems(self) -> list[Problem]:
        """Why the model must be refused; empty if it need not be."""
        if self.fidelity is None or not self.is_refused:
            return []
        if self.status == "collapsed":
            outputs = [output for output in self.fidelity.outputs if output.has_collapsed]
            verdict = f"the {self.mode} model has collapsed (an output needs {COLLAPSE_SNR:g} dB)"
        else:
            outputs = list(self.fidelity.outputs)
            verdict = f"the {self.mode} model misses the goal of {self.goal}"
        lines = [f"{verdict}: {'; '.join(map(str, outputs))}, on {self.evidence}"]
        if self.faults:
            lines.append("  the layers that lose most by their own rounding:")
            lines += [f"    {fault.snr_db:6.1f} dB  {fault.op}  {fault.layer}" for fault in self.faults]
        return [Problem("\n".join(lines), hint=f"{self.advice}; --keep-failed writes the file anyway")]

    def summary(self) -> list[tuple[str, str]]:
        counts = ", ".join(f"{count} {precision}" for precision, count in self.ops.items())
        calibrated = f", calibrated on {self.calibration_samples} samples" if self.calibration_samples else ""
        rows = [("quantized", f"{self.mode}{calibrated}; ops: {counts or 'none'}")]
        if self.repairs:
            rows.append(("repairs", ", ".join(self.repairs)))
        rows += [("in float", text) for text in self._float_ops_by_reason()]
        if self.float_size and self.size:
            rows.append(("shrunk", f"{self.float_size / self.size:.1f}x"))
        if self.status is None:
            return [*rows, ("guard", "skipped")]
        rows.append(("guard", f"{self.status}{':' if self.fidelity is None else ', on'} {self.evidence}"))
        rows += [("", str(output)) for output in (self.fidelity.outputs if self.fidelity else ())]
        if self.latency and self.float_latency:
            rows.append(
                ("latency", f"{_milliseconds(self.latency)}, against {_milliseconds(self.float_latency)} in float")
            )
        return rows

    def as_dict(self) -> dict[str, Any]:
        return {
            **self._asdict(),
            "float_ops": [{"layer": layer, "reason": reason} for layer, reason in self.float_ops],
            "fidelity": self.fidelity and [output._asdict() for output in self.fidelity.outputs],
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
