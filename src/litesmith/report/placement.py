"""What `litesmith place` found."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from litesmith.report import text

if TYPE_CHECKING:
    from litesmith.verify.verdict import Verdict

_MOST_ROWS = 40
_MOST_OP_KINDS = 4


class Partition(NamedTuple):
    name: str
    device: str
    inference_type: str
    ops: dict[str, int]
    cost: float
    alternatives: dict[str, float]
    """What its other views would cost, by names such as `CPU_FLOAT`."""


class Placement(NamedTuple):
    model: str
    output: str | None
    devices: list[str]
    cost_file: str | None
    partitions: list[Partition]
    compute_cost: float
    crossing_cost: float
    is_optimal: bool
    greedy_cost: float
    cpu_cost: float
    check: Verdict

    @property
    def cost(self) -> float:
        return self.compute_cost + self.crossing_cost

    def as_dict(self) -> dict[str, Any]:
        nested = {"partitions": [each._asdict() for each in self.partitions], "check": self.check.as_dict()}
        return {"ok": True, "cost": self.cost} | self._asdict() | nested

    def __str__(self) -> str:
        rows = [
            (each.name, each.device, each.inference_type, text.quantity(each.cost), _summary(each.ops))
            for each in self.partitions[:_MOST_ROWS]
        ]
        lines = [text.table([("subgraph", "device", "type", "cost", "ops"), *rows], align="<<<><")]
        if hidden := len(self.partitions) - len(rows):
            lines.append(f"... and {hidden:,} more; --json lists them all")
        return "\n".join([*lines, "", text.table(self.rows())])

    def rows(self) -> list[tuple[str, str]]:
        parts = f"compute {text.quantity(self.compute_cost)}, crossings {text.quantity(self.crossing_cost)}"
        standing = "optimal" if self.is_optimal else "the best found"
        return [
            ("this plan", f"{text.quantity(self.cost)} ({parts}): {standing}"),
            ("greedy plan", text.quantity(self.greedy_cost)),
            ("CPU alone", text.quantity(self.cpu_cost)),
            ("costs", self.cost_file or "upstream's placeholders; --costs takes measured ones"),
            *([("wrote", self.output), ("check", str(self.check))] if self.output else ()),
            *([("reference", self.check.reference)] if self.check.status != "skipped" else ()),
        ]


def _summary(ops: dict[str, int]) -> str:
    kinds = [f"{count} {name}" for name, count in ops.items()]
    return ", ".join(kinds[:_MOST_OP_KINDS]) + ", ..." * (len(kinds) > _MOST_OP_KINDS)
