"""Runs two models on the same inputs, and measures how the second differs from the first."""

from __future__ import annotations

import itertools
import statistics
from pathlib import Path

from litesmith.driver.running import Model
from litesmith.errors import ConversionError
from litesmith.ir import Module
from litesmith.progress import Progress
from litesmith.report.comparison import Comparison, DumpComparison, DumpRow, LayerRow, OutputRow
from litesmith.runtime.calls import Call, real_outputs
from litesmith.runtime.interpreter import ExecutionError
from litesmith.samples.options import MOST_SAMPLES
from litesmith.samples.reading import Sample, SampleSource, fit_sample
from litesmith.verify import metrics
from litesmith.verify.layers import compare_layers, inputs_for
from litesmith.verify.quantized.fidelity import Fidelity
from litesmith.verify.quantized.meters import measure

LAYER_SAMPLES = 4
"""Layers are compared on the first samples only: each takes three runs of the reference interpreter."""

_MOST_KEPT_BYTES = 1 << 26
"""The guard's measures need all outputs at once, so they are taken on the first samples only."""


def compare(first: Model, second: Model, source: SampleSource | None, *, with_layers: bool = True) -> Comparison:
    functions = first.function, second.function
    if len(first.function.arguments) != len(second.function.arguments):
        inputs = [", ".join(function.input_names) or "nothing" for function in functions]
        raise ConversionError(f"the two models take different inputs: {inputs[0]}, against {inputs[1]}")
    pairs = _paired_outputs(first.function.output_names, second.function.output_names)
    differences = {name: metrics.OutputDifference() for name in pairs}
    kept: list[tuple[Sample, Sample]] = []
    kept_bytes = 0
    samples = first.samples(source)
    leading = list(itertools.islice(samples, LAYER_SAMPLES))
    with Progress("comparing outputs") as progress:
        for sample in itertools.chain(leading, samples):
            other = fit_sample(inputs_for(second.function, first.function, sample), second.function, f"{second.path}")
            want, got = (
                real_outputs(first.function, first.run(sample)),
                real_outputs(second.function, second.run(other)),
            )
            got = {name: got[partner] for name, partner in pairs.items()}
            for name, difference in differences.items():
                difference.add(want[name], got[name])
            if len(kept) < MOST_SAMPLES and kept_bytes < _MOST_KEPT_BYTES:
                kept.append((want, got))
                kept_bytes += sum(array.nbytes for array in (*want.values(), *got.values()))
            progress.advance()
    unmatched = [name for name in first.function.output_names if name not in pairs]
    unmatched += [name for name in second.function.output_names if name not in pairs.values()]
    rows = [_output_row(name, difference) for name, difference in differences.items()]
    # Where both declare the same dynamic shape, as detectors do, the guard's measures allow for unequal lengths.
    sizes = [dict(zip(f.output_names, (v.type.sizes for v in f.body.results), strict=True)) for f in functions]
    names = [n for n in pairs if differences[n].has_equal_shapes or (sizes[0][n] and sizes[0][n] == sizes[1][pairs[n]])]
    fidelity = _fidelity(first, kept, names, is_generated=source is None)
    paths = str(first.path), str(second.path)
    comparison = Comparison(*paths, progress.count, source is None, rows, unmatched, fidelity, [])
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


def _output_row(name: str, difference: metrics.OutputDifference) -> OutputRow:
    if not difference.has_equal_shapes:
        return OutputRow(name, difference.shapes)
    means = [
        statistics.fmean(values) if values else None for values in (difference.cosines, difference.top1_agreements)
    ]
    return OutputRow(name, difference.shapes, difference.error, difference.snr_db, *means)


def _fidelity(model: Model, kept: list[tuple[Sample, Sample]], names: list[str], *, is_generated: bool) -> Fidelity:
    """The guard's measures of the outputs of these `names`."""
    calls = [Call(model.function.signature_key, {})] * len(kept)
    want, got = ([{name: pair[side][name] for name in names} for pair in kept] for side in (0, 1))
    return measure(model.module, calls, want, got, is_generated=is_generated)
