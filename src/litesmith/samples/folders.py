"""Samples in a folder, as array files or as photos, and a lone photo."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from litesmith.errors import ConversionError
from litesmith.ir import Array, Function, Module
from litesmith.samples.options import PhotoOptions
from litesmith.samples.reading import ArrayFiles, Sample, SampleSource, fit_sample
from litesmith.samples.scalings import Scaling

if TYPE_CHECKING:
    from litesmith.samples.photos import PhotoReader

_ARRAY_SUFFIXES = (".npy", ".npz")
_NAMED_FILES = 5
_PHOTOS_FOR_SCALING = 16


def open_samples(source: SampleSource, options: PhotoOptions, model: Module, path: Path | None = None) -> SampleSource:
    """A source that `read_calls` takes: a folder is listed, and photos get their scaling. Others stay as they are.

    `model` is as it was imported from `path`, before any pass.
    """
    if not isinstance(source, (str, os.PathLike)) or isinstance(source, ArrayFiles):
        return source
    given = Path(source)
    if given.is_dir():
        arrays, photos = _list_folder(given)
        return Photos(photos, options, model, path) if photos else ArrayFiles(given, arrays)
    if given.suffix.lower() not in _ARRAY_SUFFIXES and _photos_among([given]):
        return Photos([given], options, model, path)
    return source


def describe_photos(*sources: SampleSource | None) -> str:
    """How the first photos among the sources are scaled and why, if the user has not said it; else empty."""
    return next((source.note for source in sources if isinstance(source, Photos)), "")


class Photos:
    """Photos as a source of samples: each is one for every signature that takes one image."""

    def __init__(self, paths: list[Path], options: PhotoOptions, model: Module, model_path: Path | None) -> None:
        from litesmith.samples.photo_scaling import choose_scaling
        from litesmith.samples.photos import PhotoReader

        self._paths = paths
        self._inputs: list[tuple[Function, PhotoReader, Scaling]] = []
        self.note = ""
        refusals = []
        for function in model.entries:
            try:
                reader = PhotoReader(function, options)
            except ConversionError as error:
                refusals.append(error)
                continue
            pixels = functools.partial(self._some, reader)
            scaling, self.note = choose_scaling(model, model_path, function, options, pixels)
            self._inputs.append((function, reader, scaling))
        if refusals and not self._inputs:
            raise refusals[0]

    @property
    def scaling(self) -> Scaling:
        """That of the first signature which takes photos."""
        return self._inputs[0][2]

    def __len__(self) -> int:
        return len(self._paths) * len(self._inputs)

    def __call__(self) -> Iterator[tuple[str, Sample]]:
        for path in self._paths:
            for function, reader, scaling in self._inputs:
                values = scaling.apply(reader.read(path), reader.axis)
                yield function.signature_key, fit_sample(values, function, f"the photo {path}")

    def _some(self, reader: PhotoReader) -> list[Array]:
        return [reader.read(path) for path in self._paths[:: -(-len(self._paths) // _PHOTOS_FOR_SCALING)]]


def _photos_among(paths: list[Path]) -> list[Path]:
    from litesmith.samples.photos import is_photo

    return list(filter(is_photo, paths))


def _list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """The array files or else the photos under a folder, in the order of their paths. Warns of the other files."""
    files = sorted(
        path
        for path in folder.rglob("*")
        if not path.is_dir() and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )
    arrays = [path for path in files if path.suffix.lower() in _ARRAY_SUFFIXES]
    photos = _photos_among([path for path in files if path.is_file()]) if 2 * len(arrays) < len(files) else []
    if not arrays and not photos:
        others = f", only {_listed(files, folder)}" if files else ""
        raise ConversionError(f"the folder holds no .npy file, .npz file or readable photo{others}", file=str(folder))
    has_photos = len(photos) > len(arrays)
    if skipped := sorted(set(files).difference(photos if has_photos else arrays)):
        why = "could not be read as photos" if has_photos else "are not .npy or .npz files"
        warnings.warn(
            f"{len(skipped)} of the {len(files)} files in {folder} {why}: {_listed(skipped, folder)}", stacklevel=2
        )
    return ([], photos) if has_photos else (arrays, [])


def _listed(paths: list[Path], folder: Path) -> str:
    names = ", ".join(str(path.relative_to(folder)) for path in paths[:_NAMED_FILES])
    return names + (f" and {len(paths) - _NAMED_FILES} more" if paths[_NAMED_FILES:] else "")
