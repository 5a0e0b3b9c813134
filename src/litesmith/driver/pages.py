"""What each command puts on its HTML page."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from litesmith.driver.comparison import layer_rows
from litesmith.driver.private_paths import shareable, shorten_source_paths, with_shareable_place
from litesmith.progress import Progress
from litesmith.report import describe, text
from litesmith.report.page import Page, write_page
from litesmith.runtime.interpreter import ExecutionError
from litesmith.samples.reading import read_calls
from litesmith.verify.inputs import generate_inputs

if TYPE_CHECKING:
    from litesmith.driver.conversion import Conversion
    from litesmith.driver.options import Options
    from litesmith.ir import Function, Module
    from litesmith.report.comparison import Comparison, LayerRow
    from litesmith.report.inspection import Inspection
    from litesmith.report.placement import Placement
    from litesmith.samples.reading import Sample

_LAYER_SAMPLES = 2
_MOODS = {"passed": "good", "inconclusive": "doubtful", "failed": "bad", "skipped": "neutral"}


def write_conversion_page(conversion: Conversion, options: Options, path: Path) -> None:
    report, module = conversion.report, conversion.module
    status = "failed" if report.problems else report.check.status
    facts = report._replace(target=shareable(report.target)).rows()
    if macs := describe.total_multiply_adds(module):
        facts.insert(2, ("MACs", text.quantity(macs)))
    layers = [] if module is conversion.float_module else _quantization_errors(conversion)
    title = f"{shareable(report.source)} \u2192 {shareable(report.output or '')}"
    _write(Page("convert", title, module, facts, f"check {status}", _MOODS[status], layers, report.problems), path)


def write_inspection_page(inspection: Inspection, module: Module, path: Path) -> None:
    blockers = inspection.blockers
    badge = f"{text.plural(len(blockers), 'blocker') if blockers else 'converts'} for {shareable(inspection.target)}"
    mood = "bad" if blockers else "good"
    title = shareable(inspection.source)
    _write(Page("inspect", title, module, inspection.rows(), badge, mood, problems=blockers), path)


def write_comparison_page(comparison: Comparison, module: Module, path: Path) -> None:
    comparison = comparison._replace(first=shareable(comparison.first), second=shareable(comparison.second))
    title = f"{comparison.second} against {comparison.first}"
    _write(Page("compare", title, module, comparison.rows(), layers=comparison.layers), path)


def write_placement_page(placement: Placement, module: Module, path: Path) -> None:
    output, costs = (path and shareable(path) for path in (placement.output, placement.cost_file))
    facts = placement._replace(output=output, cost_file=costs).rows()
    _write(Page("place", shareable(placement.model), module, facts, ", ".join(placement.devices)), path)


def _write(page: Page, path: Path) -> None:
    with Progress("drawing the report"):
        shorten_source_paths(page.module)
        write_page(page._replace(problems=list(map(with_shareable_place, page.problems))), path)


def _quantization_errors(conversion: Conversion) -> list[LayerRow]:
    rows = []
    for function in conversion.float_module.entries:
        samples = list(itertools.islice(_samples_for(function, conversion), _LAYER_SAMPLES))
        try:
            samples = samples or [generate_inputs(function)]
            rows += layer_rows(conversion.float_module, conversion.module, samples, function.signature_key)
        except ExecutionError as error:
            warnings.warn(f"the report has no errors by layer: {error.problems[0].message}", stacklevel=2)
    return rows


def _samples_for(function: Function, conversion: Conversion) -> Iterator[Sample]:
    yield from conversion.samples.get(function.signature_key, ())
    if conversion.calibration is not None:
        calls = read_calls(conversion.calibration, conversion.float_module.entries)
        yield from (call.inputs for call in calls if call.signature == function.signature_key)
