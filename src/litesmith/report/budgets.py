"""What was done to meet `--max-ram` and `--max-flash`."""

from __future__ import annotations

from typing import NamedTuple

from litesmith.report import text


class Budgets(NamedTuple):
    max_ram: int | None = None
    max_flash: int | None = None
    arena: int | None = None  # As the target's runtime measured it, if that ran.
    strips: tuple[tuple[int, int], ...] = ()  # For each stage, its number of ops and of strips.
    added_multiply_adds: float = 0.0  # A share of those without strips.
    has_offline_plan: bool = False
    has_short_names: bool = False
    layers_in_4_bits: int = 0

    def rows(self) -> list[tuple[str, str]]:
        rows = []
        if self.max_ram is not None:
            steps = [f"within {text.size(self.max_ram)}, {'as measured' if self.arena else 'by the estimate'}"]
            if self.strips:
                stages = ", ".join(f"{text.plural(ops, 'op')} in {strips} strips" for ops, strips in self.strips)
                steps.append(f"{stages}, for {self.added_multiply_adds * 100:.1f} % more MACs")
            rows.append(("RAM", "; ".join(steps + ["an offline memory plan"] * self.has_offline_plan)))
        if self.max_flash is not None:
            steps = [f"within {text.size(self.max_flash)}", *["short tensor names"] * self.has_short_names]
            if self.layers_in_4_bits:
                steps.append(f"4-bit weights in {text.plural(self.layers_in_4_bits, 'layer')}")
            rows.append(("flash", "; ".join(steps)))
        return rows
