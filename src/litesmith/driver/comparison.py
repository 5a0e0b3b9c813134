"""Runs two models on the same inputs, and measures how the second differs from the first."""

from __future__ import annotations

import itertools
import statistics
from typing import TYPE_CHECKING

from litesmith.errors import ConversionError
from litesmith.progress import Progress
from litesmith.report.comparison import Comparison, DumpComparison, DumpRow, LayerRow, OutputRow
from litesmith.runtime.interpreter import ExecutionError, as_real
from litesmith.samples.reading import fit_sample
from litesmith.verify import metrics
from litesmith.verify.layers import compare_layers, inputs_for

if TYPE_CHECKING:
    from pathlib import Path

    from litesmith.driver.running import Model
    from litesmith.ir import Array, Module
    from litesmith.samples.reading import Sample, SampleSource

LAYER_SAMPLES = 4
"""Layers are compared on the first samples only: each takes three runs of the reference interpreter."""


def compare(first: Model, second: Model, source: SampleSource | None, *, with_layers: bool = True) -> Comparison:
    if len(first.function.arguments) != len(second.function.arguments):
        inputs = [", ".join(model.function.input_names) or "nothing" for model in (first, second)]
        raise ConversionError(f"the two models take different inputs: {inputs[0]}, against {inputs[1]}")
    pairs = _paired_outputs(first.function.output_names, second.function.output_names)
    tallies = {name: _Tally(name) for name in pairs}
    samples = first.samples(source)
    leading = list(itertools.islice(samples, LAYER_SAMPLES))
    with Progress("comparing outputs") as progress:
        for sample in itertools.chain(leading, samples):
            other = fit_sample(inputs_for(second.function, first.function, sample), second.function, f"{second.path}")
            want, got = _real_outputs(first, sample), _real_outputs(second, other)
            for name, tally in tallies.items():
                tally.add(want[name], got[pairs[name]])
            progress.advance()
    unmatched = [name for name in first.function.output_names if name not in pairs]
    unmatched += [name for name in second.function.output_names if name not in pairs.values()]
    rows = [tally.row() for tally in tallies.values()]
    comparison = Comparison(str(first.path), str(second.path), progress.count, source is None, rows, unmatched, [])
    if not with_layers:
        return comparison
    try:
        keys = first.function.signature_key, second.function.signature_key
        layers = layer_rows(first.module, second.module, leading, keys[0] if keys[0] == keys[1] else None)
    except ExecutionError as error:
        return comparison._replace(layers_missing=error.problems[0].message)
    return comparison._replace(layers=layers, layers_missing="" if layers else "no tensor has the same name in both")


def compare_dumps(folder: Path) -> DumpComparison:
    """The float and the quantized tensors that a SavedModel recorded as it ran."""
    from litesmith.quantize.serving.dumps import read_dumps

    rows = []
    for dump in read_dumps(folder):
        difference, runs = metrics.Difference(), 0
        for runs, (want, got) in enumerate(dump.pairs(), 1):
            if want.shape != got.shape:
                raise ConversionError(f"the two tensors of run {runs} differ in shape", file=str(dump.folder))
            difference.add(want, got)
        rows.append(DumpRow(dump.layer, runs, difference.error, difference.snr_db))
    return DumpComparison(rows)


def layer_rows(reference: Module, other: Module, samples: list[Sample], signature: str | None) -> list[LayerRow]:
    with Progress("comparing layers", len(samples)) as progress:
        return [LayerRow.of(layer) for layer in compare_layers(reference, other, progress.counting(samples), signature)]


def _paired_outputs(first: list[str], second: list[str]) -> dict[str, str]:
    """By name, or by position if no name is shared."""
    pairs = {name: name for name in first if name in second} or dict(zip(first, second, strict=False))
    if not pairs:
        raise ConversionError("there are no outputs to compare")
    return pairs


def _real_outputs(model: Model, sample: Sample) -> dict[str, Array]:
    outputs = zip(model.function.body.results, model.run(sample).items(), strict=True)
    return {name: as_real(value, array) for value, (name, array) in outputs}


class _Tally:
    def __init__(self, name: str) -> None:
        self._name = name
        self._shapes: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
        self._difference = metrics.Difference()
        self._cosines: list[float] = []
        self._agreements: list[float] = []

    def add(self, want: Array, got: Array) -> None:
        if self._shapes[0] != self._shapes[1]:
            return
        self._shapes = want.shape, got.shape
        if want.shape != got.shape:
            return
        self._difference.add(want, got)
        if want.dtype.kind == "f" and want.size:
            self._cosines.append(metrics.cosine(want, got))
            if want.ndim == 2 and want.shape[1] > 1:
                self._agreements.append(metrics.top1_agreement(want, got))

    def row(self) -> OutputRow:
        if self._shapes[0] != self._shapes[1]:
            return OutputRow(self._name, self._shapes)
        means = [statistics.fmean(values) if values else None for values in (self._cosines, self._agreements)]
        return OutputRow(self._name, self._shapes, self._difference.error, self._difference.snr_db, *means)
