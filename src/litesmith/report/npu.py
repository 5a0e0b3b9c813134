"""Which ops an NPU takes, and what its compiler expects of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from litesmith.report import text

if TYPE_CHECKING:
    from litesmith.runtime.devices import Compilation

_MEMORY_LABELS = {"sram": "SRAM", "dram": "DRAM", "flash": "flash"}


class CpuOps(NamedTuple):
    """Ops of one operator that the CPU runs for one reason."""

    operator: str
    ops: int
    layer: str  # The name of the first, if that is known.
    reason: str

    def __str__(self) -> str:
        count = f" ({self.ops:,})" if self.ops > 1 else ""
        place = f"{', first' * (self.ops > 1)} at '{self.layer}'" if self.layer else ""
        return f"{self.operator}{count}{place}: {self.reason}"


class NpuUse(NamedTuple):
    """Without a `compilation`, the target's file has decided where each op runs."""

    ops: int
    on_cpu: list[CpuOps]
    compilation: Compilation | None = None

    @property
    def on_npu(self) -> int:
        return max(self.ops - sum(group.ops for group in self.on_cpu), 0)

    def as_dict(self) -> dict[str, Any]:
        fields = ("compiler", "configuration", "cycles", "seconds", "memory")
        found = {field: getattr(self.compilation, field, None) for field in fields}
        return {"ops_on_npu": self.on_npu, "on_cpu": [group._asdict() for group in self.on_cpu]} | found

    def rows(self) -> list[tuple[str, str]]:
        found, share = self.compilation, f"{self.on_npu:,} of" if self.on_cpu else "all"
        judge = f"says {found.compiler}" if found else "by its published limits; its compiler was not run"
        rows = [("NPU", f"takes {share} {text.plural(self.ops, 'op')}, {judge}")]
        rows += [("on the CPU", str(group)) for group in self.on_cpu]
        if found is not None:
            beside = ", without the CPU's ops" * bool(self.on_cpu)
            time = f"{found.cycles:,} ({found.seconds * 1e3:.3g} ms){beside}"
            rows.append(("cycles", f"{time}, estimated for {found.configuration}"))
            rows += [(_MEMORY_LABELS[kind], text.size(count)) for kind, count in found.memory.items()]
        return rows
