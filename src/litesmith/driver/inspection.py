"""Describes a model, and tries its conversion without writing anything."""

from __future__ import annotations

from pathlib import Path

from litesmith.driver.conversion import passes_for
from litesmith.driver.options import Options
from litesmith.driver.writers import size_of
from litesmith.errors import ConversionError, Problem
from litesmith.importers import detect, load, locate
from litesmith.ir import Module, run_passes
from litesmith.ir.cloning import clone
from litesmith.passes.legalize.blockers import blockers as blockers_of
from litesmith.passes.legalize.stages import fix_batch_size
from litesmith.progress import Progress
from litesmith.quantize.options import QuantizeOptions
from litesmith.report import describe
from litesmith.report.inspection import Inspection
from litesmith.report.metadata import describe_metadata
from litesmith.targets import find_target


def inspect(model: Path, options: Options, loaded: Module | None = None) -> tuple[Inspection, Module]:
    """The findings, and the module to show: the converted one, or the source if that is a `.tflite` file.

    `loaded` is the model, if it has been imported already.
    """
    target = find_target(options.target)
    with Progress("reading"):
        found = locate(model)
        source = loaded or load(found, options.selection)
    converted = clone(source)
    if target.npu is not None and not describe.has_integers(source):  # It is judged as it will be once quantized.
        options, target = options._replace(quantize=QuantizeOptions("int8")), target.before_quantization()
    blockers: list[Problem] = []
    try:
        with Progress("converting"):
            fix_batch_size(converted, target=target)
            run_passes(converted, passes_for(options, source))
    except ConversionError as error:
        blockers = error.problems
    format = str(detect(found))
    # Conversion works out the shapes that a source leaves open, even if it does not get to its end.
    shown = source if format == "tflite" else converted
    obstacles = list(blockers_of(source, target)) if format == "tflite" and not blockers else []
    npu = None
    if target.npu is not None and not blockers:
        from litesmith.driver.npus import expected_npu_use

        npu = expected_npu_use(converted, target)
    inspection = Inspection(
        source=str(model),
        format=format,
        size=size_of(found),
        signatures=describe.signatures_of(shown),
        ops=describe.op_counts(source),
        weight_bytes=describe.weight_bytes(source),
        multiply_adds=describe.total_multiply_adds(shown),
        target=options.target,
        converted_ops=None if blockers else describe.op_counts(converted),
        blockers=blockers,
        footprint={} if blockers or obstacles else describe.footprint_of(shown, target),
        obstacles=obstacles,
        metadata=describe_metadata(source),
        npu=npu,
    )
    return inspection, shown
