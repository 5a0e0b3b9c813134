"""How two models differ."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from litesmith.report import text
from litesmith.report.describe import display_name

if TYPE_CHECKING:
    from litesmith.verify.layers import LayerComparison
    from litesmith.verify.quantized.fidelity import Fidelity


class OutputRow(NamedTuple):
    """`error` is the largest, as a share of the first model's peak. The figures are None where the shapes differ."""

    name: str
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    error: float | None = None
    snr_db: float | None = None
    cosine: float | None = None
    top1_agreement: float | None = None


class LayerRow(NamedTuple):
    """`low` and `high` are the range of the tensor in the first model."""

    name: str
    op: str
    own_snr_db: float
    own_error: float
    accumulated_snr_db: float
    accumulated_error: float
    low: float
    high: float

    @staticmethod
    def of(layer: LayerComparison) -> LayerRow:
        value, own, total = layer.value, layer.own, layer.accumulated
        op = display_name(value.producer) if value.producer else "input"
        return LayerRow(value.name, op, own.snr_db, own.error, total.snr_db, total.error, total.low, total.high)


class Comparison(NamedTuple):
    first: str
    second: str
    samples: int
    is_generated: bool
    outputs: list[OutputRow]
    unmatched: list[str]
    """Outputs that only one of the two has."""

    fidelity: Fidelity
    """The measures that the guard takes of a quantized model."""

    layers: list[LayerRow]
    layers_missing: str = ""
    """Why there are no layers."""

    def as_dict(self) -> dict[str, Any]:
        tables = {"outputs": [row._asdict() for row in self.outputs], "layers": [row._asdict() for row in self.layers]}
        return {"ok": True} | self._asdict() | tables | {"fidelity": [row._asdict() for row in self.fidelity.outputs]}

    def rows(self) -> list[tuple[str, str]]:
        return [
            ("against", self.first),
            ("samples", f"{self.samples:,}{', generated' if self.is_generated else ''}"),
            *((row.name, _output_summary(row)) for row in self.outputs),
        ]

    def __str__(self) -> str:
        samples = text.plural(self.samples, "generated sample" if self.is_generated else "sample")
        parts = [f"{self.second} against {self.first}, on {samples}"]
        if self.layers:
            header = ("layer", "op", "own error", "own SNR", "accumulated error", "accumulated SNR")
            parts.append(text.table([header, *map(_layer_cells, self.layers)], align="<<>>>>"))
            worst = min(self.layers, key=lambda row: row.own_snr_db)
            if math.isfinite(worst.own_snr_db) or worst.own_error:
                parts.append(f"The largest error of its own is at '{text.printable(worst.name)}' ({worst.op}).")
        elif self.layers_missing:
            parts.append(f"Layers were not compared: {self.layers_missing}.")
        header = ("output", "shape", "largest error", "SNR", "cosine", "top-1 agreement")
        parts.append(text.table([header, *map(_output_cells, self.outputs)], align="<<>>>>"))
        if self.fidelity.outputs:
            heading = f"The guard's measures, on {text.plural(self.fidelity.samples, 'sample')}:"
            parts.append("\n  ".join([heading, *(text.printable(str(each)) for each in self.fidelity.outputs)]))
        if self.unmatched:
            parts.append(f"Only one of the two has: {', '.join(map(text.printable, self.unmatched))}")
        return "\n\n".join(parts)


class DumpRow(NamedTuple):
    name: str
    runs: int
    error: float
    snr_db: float


class DumpComparison(NamedTuple):
    """Whether the errors are the layers' own or accumulated was decided when they were recorded."""

    layers: list[DumpRow]

    def as_dict(self) -> dict[str, Any]:
        return {"ok": True, "layers": [row._asdict() for row in self.layers]}

    def __str__(self) -> str:
        rows = [(row.name, row.runs, f"{row.error:.1e}", decibels(row.snr_db)) for row in self.layers]
        return text.table([("layer", "runs", "error", "SNR"), *rows], align="<>>>")


def decibels(snr: float) -> str:
    return "exact" if snr == math.inf else f"{snr:.1f} dB"


def _layer_cells(row: LayerRow) -> tuple[str, ...]:
    name = row.name if len(row.name) <= 60 else f"...{row.name[-57:]}"
    own = f"{row.own_error:.1e}", decibels(row.own_snr_db)
    return name, row.op, *own, f"{row.accumulated_error:.1e}", decibels(row.accumulated_snr_db)


def _output_cells(row: OutputRow) -> tuple[str, ...]:
    if row.error is None or row.snr_db is None:
        return row.name, f"{list(row.shapes[0])} but {list(row.shapes[1])}"
    cosine = "-" if row.cosine is None else f"{row.cosine:.6f}"
    agreement = "-" if row.top1_agreement is None else f"{row.top1_agreement:.1%}"
    return row.name, str(list(row.shapes[0])), f"{row.error:.1e}", decibels(row.snr_db), cosine, agreement


def _output_summary(row: OutputRow) -> str:
    if row.error is None or row.snr_db is None:
        return f"the shapes differ: {list(row.shapes[0])} and {list(row.shapes[1])}"
    agreement = "" if row.top1_agreement is None else f", top-1 agreement {row.top1_agreement:.1%}"
    return f"{decibels(row.snr_db)}, largest error {row.error:.2g} of the peak{agreement}"
