"""The step of a conversion that `--task` asks for."""

from __future__ import annotations

from litesmith.driver import stages
from litesmith.driver.options import Options
from litesmith.driver.pass_flags import for_source
from litesmith.driver.sources import Imported, with_samples_open
from litesmith.importers.adapters import Adapters
from litesmith.ir import run_passes
from litesmith.ir.cloning import clone
from litesmith.samples.labelled import Labelled
from litesmith.tasks.task import Task, narrow_to_one_call, pixel_scaling


def fit_to_task(source: Imported, options: Options) -> tuple[Options, str, Adapters]:
    """Changes the source's module. Returns the options for that, a note on the pixels' scaling, and the adapters."""
    narrow_to_one_call(source.module, options.app, options.data)
    options, note = with_samples_open(options, source._replace(module=clone(source.module)))  # As it is now.
    quantize, scaling = options.quantize, None
    if options.app.takes_images:
        calibration = quantize and quantize.calibration
        scaling, note = pixel_scaling(source.module, source.path, options.data, calibration, options.sample)
    flat = clone(source.module)
    run_passes(flat, for_source(flat, stages.flatten(options)))
    task = Task(
        flat, options.app, options.data, scaling, is_uint8=quantize is not None and quantize.io_types[0] == "uint8"
    )
    task.add_to(source.module)
    if options.sample is not None:
        options = options._replace(sample=task.samples(options.sample, stacked=False))
    if quantize is not None and quantize.calibration is not None:
        quantize = quantize._replace(calibration=task.samples(quantize.calibration, stacked=True))
    if isinstance(labelled := options.labelled, Labelled):
        options = options._replace(labelled=labelled._replace(samples=task.samples(labelled.samples, stacked=True)))
    return options._replace(quantize=quantize, unroll_loops=True), note, task.adapters
