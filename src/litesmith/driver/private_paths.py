"""Keeps the folders of this computer out of the files that users pass on: reports and converted models."""

from __future__ import annotations

import os
from pathlib import Path, PurePosixPath, PureWindowsPath

from litesmith.errors import Problem
from litesmith.ir import Location, Module


def shareable(path: str) -> str:
    """An absolute path as one relative to the current folder if it lies below that, and else as its last part."""
    as_written = PurePosixPath(path) if path.startswith("/") else PureWindowsPath(path)  # A model may come from either.
    if not as_written.is_absolute():
        return path
    here = Path(os.getcwd())
    is_below = here != here.parent and Path(path).is_relative_to(here)
    return Path(path).relative_to(here).as_posix() if is_below else as_written.name


def shorten_source_paths(module: Module) -> None:
    """Makes the source files in the ops' locations `shareable`."""
    for op in (module, *module.walk()):
        origins = tuple(map(_shortened, op.location.origins())) if op.location.fused else ()
        op.location = _shortened(op.location, origins)


def with_shareable_place(problem: Problem) -> Problem:
    return problem._replace(at=_shortened(problem.at)) if isinstance(problem.at, Location) else problem


def _shortened(location: Location, fused: tuple[Location, ...] = ()) -> Location:
    frames = tuple(frame._replace(file=shareable(frame.file)) for frame in location.frames)
    return Location(location.name, frames, location.source_op, fused) if frames or fused else location
