"""What a conversion did."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from litesmith.report import text
from litesmith.report.describe import SignatureInfo, signature_rows
from litesmith.report.problems import problem_records

if TYPE_CHECKING:
    from litesmith.errors import Problem
    from litesmith.language.findings import LanguageFindings
    from litesmith.quantize.findings import Findings
    from litesmith.report.budgets import Budgets
    from litesmith.report.npu import NpuUse
    from litesmith.verify.accuracy import Accuracy
    from litesmith.verify.verdict import Verdict


class Report(NamedTuple):
    """`str(report)` is the summary that the command prints, and `as_dict()` is what `--json` prints."""

    source: str
    output: str | None
    companions: list[str]
    """Other files that were written beside the output."""

    size: int
    target: str
    signatures: list[SignatureInfo]
    source_ops: dict[str, int]
    ops: dict[str, int]
    footprint: dict[str, int]
    check: Verdict
    quantization: Findings | None
    problems: list[Problem]
    """Why the result failed its check. There are none unless `keep_failed` was set."""

    seconds: float = 0.0
    photos: str = ""
    """How photos were scaled and why, if the model told it."""

    accuracy: Accuracy | None = None
    tuning: str = ""
    target_check: Verdict | None = None
    """The check of the file in the target's own runtime; None if the target names none."""

    budgets: Budgets | None = None
    npu: NpuUse | None = None
    language: LanguageFindings | None = None

    def as_dict(self) -> dict[str, Any]:
        return {
            "ok": not self.problems,
            "source": self.source,
            "output": self.output,
            "companions": self.companions,
            "size": self.size,
            "target": self.target,
            "footprint": self.footprint,
            "budgets": self.budgets and self.budgets._asdict(),
            "npu": self.npu and self.npu.as_dict(),
            "signatures": [signature.as_dict() for signature in self.signatures],
            "ops_before": sum(self.source_ops.values()),
            "ops_after": sum(self.ops.values()),
            "ops": self.ops,
            "photos": self.photos or None,
            "check": self.check.as_dict(),
            "target_check": self.target_check and self.target_check.as_dict(),
            "quantization": self.quantization and self.quantization.as_dict(),
            "language": self.language and self.language.as_dict(),
            "tuning": self.tuning or None,
            "accuracy": self.accuracy and self.accuracy.as_dict(),
            "errors": problem_records(self.problems),
            "seconds": round(self.seconds, 3),
        }

    def rows(self) -> list[tuple[str, str]]:
        is_quantized = self.quantization or (self.language and self.language.is_quantized)
        ops = f"{sum(self.source_ops.values()):,} -> {sum(self.ops.values()):,}"
        return [
            ("model", self.language.description()) if self.language else ("ops", ops),
            ("size", text.size(self.size)),
            *((kind, text.size(count)) for kind, count in self.footprint.items() if count != self.size),
            *(self.budgets.rows() if self.budgets else ()),
            *([("photos", self.photos)] if self.photos else ()),
            *([("tuned", self.tuning)] if self.tuning else ()),
            ("float check" if is_quantized else "check", str(self.check)),
            *([("reference", self.check.reference)] if self.check.status != "skipped" else ()),
            *self._target_rows(),
            *(self.npu.rows() if self.npu else ()),
            *(self.quantization.summary() if self.quantization else ()),
            *(self.language.rows() if self.language else ()),
            *(self.accuracy.rows() if self.accuracy else ()),
        ]

    def _target_rows(self) -> list[tuple[str, str]]:
        there = self.target_check
        if there is not None and there.status != "skipped":
            return [("target", f"{self.target}; the file was checked on {there.ran_on}"), ("target check", str(there))]
        if there is None and (self.target == "litert" or not self.check.runs):
            return []
        why = f": {there.reason}" if there else ""
        return [("target", f"{self.target}; the check ran on this computer's CPU, not on the target{why}")]

    def __str__(self) -> str:
        title = f"wrote {', '.join([self.output, *self.companions])}" if self.output else f"converted {self.source}"
        keys = [("signatures", ", ".join(signature.key for signature in self.signatures))]
        rows = [*(keys if self.language else signature_rows(self.signatures)), *self.rows()]
        return f"{title} in {self.seconds:.2f} s\n{text.table(rows, indent='  ')}"
