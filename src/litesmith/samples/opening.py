"""Turns the paths that a user gives into samples: arrays, photos, recordings or tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from litesmith.ir import Function, Module
from litesmith.ir.builtin import DEFAULT_SIGNATURE
from litesmith.runtime.calls import Call
from litesmith.runtime.interpreter import find_signature
from litesmith.samples.folders import ARRAY_SUFFIXES, Photos, list_folder, photos_among
from litesmith.samples.options import DataOptions, sample_files
from litesmith.samples.reading import ArrayFiles, SampleSource, read_calls
from litesmith.samples.recordings import SOUND_SUFFIXES, Recordings
from litesmith.samples.tables import TABLE_SUFFIXES, Table


def open_samples(source: SampleSource, options: DataOptions, model: Module, path: Path | None = None) -> SampleSource:
    """A source that `read_calls` takes. Files and folders are opened, and other sources stay as they are.

    `model` is as it was imported from `path`, before any pass.
    """
    files = [] if isinstance(source, ArrayFiles) else sample_files(source)
    parts = []
    for key, file in files:
        functions = model.entries if key is None else [find_signature(model, key)]
        parts.append((_open(file, options, model, path, functions), functions))
    if len(parts) == 1 and files[0].signature is None:
        return parts[0][0]
    return Several(parts) if parts else source


def _open(file: Path, options: DataOptions, model: Module, path: Path | None, entries: list[Function]) -> SampleSource:
    suffix = file.suffix.lower()
    if file.is_dir():
        return open_files(file, list_folder(file), options, model, path, entries)
    if suffix in TABLE_SUFFIXES or suffix in SOUND_SUFFIXES or (suffix not in ARRAY_SUFFIXES and photos_among([file])):
        return open_files(file, [file], options, model, path, entries)
    return file


def open_files(
    given: Path,
    files: list[Path],
    options: DataOptions,
    model: Module,
    path: Path | None,
    functions: Sequence[Function],
    *,
    one_from_each: bool = False,
) -> SampleSource:
    """The samples in `files`, which are of one kind. With `one_from_each`, a recording gives only its first clip."""
    suffix = files[0].suffix.lower()
    if suffix in ARRAY_SUFFIXES:
        return ArrayFiles(given, files)
    if suffix in SOUND_SUFFIXES:
        return Recordings(files, model, functions, options.sample_rate, one_from_each)
    if suffix in TABLE_SUFFIXES:
        tables = [Table(file) for file in files]
        function = next((each for each in functions if each.signature_key == DEFAULT_SIGNATURE), functions[0])
        arrays = [each.inputs(function, each.label_column(options.label_column), may_window=True) for each in tables]
        return Several([(each, list(functions)) for each in arrays])
    return Photos(files, options, model, path, functions)


class Several:
    """Sources one after another, each for some signatures."""

    def __init__(self, parts: list[tuple[SampleSource, list[Function]]]) -> None:
        self.parts = parts

    def __call__(self) -> Iterator[Call]:
        for source, functions in self.parts:
            yield from read_calls(source, functions)


def photos_in(*sources: SampleSource | None) -> Photos | None:
    """The first photos among the sources."""
    for source in sources:
        found = photos_in(*(part for part, _ in source.parts)) if isinstance(source, Several) else source
        if isinstance(found, Photos):
            return found
    return None


def describe_photos(*sources: SampleSource | None) -> str:
    """How the first photos among the sources are scaled and why, if the user has not said it; else empty."""
    return photos.note if (photos := photos_in(*sources)) is not None else ""
