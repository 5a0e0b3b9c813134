"""What a conversion starts from: the model in the IR, and the user's samples."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from litesmith.importers import Selection, load
from litesmith.ir import Module

if TYPE_CHECKING:
    from litesmith.driver.options import Options
    from litesmith.runtime.frameworks import SourceRuntime


class Imported(NamedTuple):
    """A model that is in the IR already, and what to call it in messages."""

    name: str
    module: Module
    path: Path | None = None
    open_runtime: Callable[[Module], SourceRuntime | None] | None = None
    """For a live object: gives its own framework as the check's reference."""


def read(path: str | os.PathLike[str], selection: Selection) -> Imported:
    return Imported(os.fspath(path), load(path, selection), Path(path))


def with_samples_open(options: Options, source: Imported) -> tuple[Options, str]:
    """The options with folders listed and the scaling of photos settled; and a note on how it was."""
    calibration = options.quantize.calibration if options.quantize else None
    if options.sample is None and calibration is None and options.labelled is None:
        return options, ""
    from litesmith.samples.opening import describe_photos, open_samples

    if options.sample is not None:
        options = options._replace(sample=open_samples(options.sample, options.data, source.module, source.path))
    if options.quantize is not None and calibration is not None:
        calibration = open_samples(calibration, options.data, source.module, source.path)
        options = options._replace(quantize=options.quantize._replace(calibration=calibration))
    if options.labelled is None:
        return options, describe_photos(calibration, options.sample)
    from litesmith.samples.labelled import open_labelled

    labelled = open_labelled(options.labelled, options.data, source.module, source.path)
    return options._replace(labelled=labelled), describe_photos(calibration, options.sample, labelled.samples)
