"""The outcome of the check."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

TOLERANCE = 1e-4
"""The largest error that passes, as a share of an output's peak."""

AS_IMPORTED = "the model as imported"
AS_WRITTEN = "the model as written"


class Verdict(NamedTuple):
    """`error` is the largest that was seen, and `tolerance` what it was held to, as shares of an output's peak."""

    status: Literal["passed", "inconclusive", "failed", "skipped"]
    reason: str = ""
    error: float = 0.0
    tolerance: float = TOLERANCE
    runs: int = 0
    hint: str | None = None
    """What would make an inconclusive check conclusive, if anything would."""

    reference: str = AS_IMPORTED
    """What the result was compared with: the source's own framework, or the interpreter on the imported graph."""

    runtime_failure: str = ""
    """Why the source's own framework was meant to be the reference, and is not."""

    ran_on: str = ""
    """The runtime that ran the result."""

    def as_dict(self) -> dict[str, Any]:
        measured = self.runs or self.status == "failed"
        record = self._asdict() | {"reason": self.reason or None, "error": self.error if measured else None}
        del record["runtime_failure"]
        reference = None if self.status == "skipped" else self.reference
        return record | {"reference": reference, "ran_on": self.ran_on or None}

    def __str__(self) -> str:
        if self.status != "passed":
            return f"{self.status}: {self.reason}"
        if not self.runs and self.reference == AS_WRITTEN:
            return "passed: it takes the file, but computes no outputs to compare"
        runs = f"{self.runs} run{'' if self.runs == 1 else 's'}"
        return f"passed: largest error {self.error:.2g} of the peak in {runs} (tolerance {self.tolerance:.2g})"


SKIPPED = Verdict("skipped", "it was turned off")
