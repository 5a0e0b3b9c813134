"""What `inspect` found."""

from __future__ import annotations

from typing import Any, NamedTuple

from litesmith.errors import Problem
from litesmith.report import text
from litesmith.report.describe import SignatureInfo, signature_rows
from litesmith.report.metadata import metadata_rows
from litesmith.report.npu import NpuUse
from litesmith.report.problems import problem_records


class Inspection(NamedTuple):
    """`converted_ops` is None where there are `blockers`, and `multiply_adds` where sizes are dynamic."""

    source: str
    format: str
    size: int
    signatures: list[SignatureInfo]
    ops: dict[str, int]
    weight_bytes: int
    multiply_adds: int | None
    target: str
    converted_ops: dict[str, int] | None
    blockers: list[Problem]
    obstacles: list[Problem]
    """Why a `.tflite` file would not run on the target as it is, though it would once converted."""

    footprint: dict[str, int]
    """Bytes of each kind of memory that the target needs, where it can be told."""

    metadata: dict[str, Any] | None = None
    """What a `.tflite` file tells apps of its inputs and outputs."""

    npu: NpuUse | None = None
    """Where the ops would run, by the target's file, once the model is converted and quantized."""

    def as_dict(self) -> dict[str, Any]:
        signatures = [signature.as_dict() for signature in self.signatures]
        problems = {"blockers": problem_records(self.blockers), "obstacles": problem_records(self.obstacles)}
        npu = self.npu and self.npu.as_dict()
        return {"ok": True} | self._asdict() | {"signatures": signatures, "npu": npu} | problems

    def rows(self) -> list[tuple[str, str]]:
        macs = "depend on dynamic sizes; fix those with --input"
        return [
            ("format", self.format),
            ("size", text.size(self.size)),
            ("weights", text.size(self.weight_bytes)),
            ("MACs", macs if self.multiply_adds is None else text.quantity(self.multiply_adds)),
            *((kind, text.size(count)) for kind, count in self.footprint.items()),
            *(self.npu.rows() if self.npu else ()),
            *metadata_rows(self.metadata),
        ]

    def __str__(self) -> str:
        parts = [
            self.source + "\n" + text.table([*signature_rows(self.signatures), *self.rows()], indent="  "),
            _op_table(f"{text.plural(sum(self.ops.values()), 'op')}:", self.ops),
        ]
        if self.obstacles:
            parts.append(f"As it is, it does not run on {self.target}:")
            parts[-1] += "".join(f"\n{problem._replace(hint=None).render()}" for problem in self.obstacles)
        if self.converted_ops is None:
            parts.append(f"{text.plural(len(self.blockers), 'blocker')} for {self.target}:")
            parts[-1] += "".join(f"\n{problem.render()}" for problem in self.blockers)
        elif self.converted_ops == self.ops:
            parts.append(f"Nothing blocks its conversion for {self.target}.")
        else:
            count = text.plural(sum(self.converted_ops.values()), "op")
            parts.append(_op_table(f"Nothing blocks its conversion for {self.target}, to {count}:", self.converted_ops))
        return "\n\n".join(parts)


def _op_table(title: str, counts: dict[str, int]) -> str:
    return f"{title}\n{text.table(((f'{n:,}', name) for name, n in counts.items()), align='>', indent='  ')}".rstrip()
