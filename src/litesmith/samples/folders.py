"""Finds the files of samples in a folder, and reads photos as samples."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from litesmith.errors import ConversionError
from litesmith.ir import Array, Function, Module
from litesmith.samples.options import DataOptions
from litesmith.samples.reading import Sample, fit_sample
from litesmith.samples.recordings import SOUND_SUFFIXES
from litesmith.samples.scalings import Scaling
from litesmith.samples.tables import TABLE_SUFFIXES

if TYPE_CHECKING:
    from litesmith.samples.photos import PhotoReader

ARRAY_SUFFIXES = (".npy", ".npz")
_BY_SUFFIX = {
    "are not .npy or .npz files": ARRAY_SUFFIXES,
    "are not recordings": SOUND_SUFFIXES,
}
_NAMED_FILES = 5
_PHOTOS_FOR_SCALING = 16


class Photos:
    """Photos as a source of samples: each is one for every signature that takes one image."""

    def __init__(
        self,
        paths: list[Path],
        options: DataOptions,
        model: Module,
        model_path: Path | None,
        functions: Sequence[Function],
    ) -> None:
        from litesmith.samples.photo_scaling import choose_scaling
        from litesmith.samples.photos import PhotoReader

        self._paths = paths
        self._inputs: list[tuple[Function, PhotoReader, Scaling]] = []
        self.note = ""
        refusals = []
        for function in functions:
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


def photos_among(paths: list[Path]) -> list[Path]:
    from litesmith.samples.photos import is_photo

    return list(filter(is_photo, paths))


def list_folder(folder: Path) -> list[Path]:
    """The files of the commonest kind under a folder, in the order of their paths. Warns of the other files."""
    files = sorted(
        path
        for path in folder.rglob("*")
        if not path.is_dir() and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )
    kinds = {why: [path for path in files if path.suffix.lower() in suffixes] for why, suffixes in _BY_SUFFIX.items()}
    if 2 * max(map(len, kinds.values())) < len(files):
        kinds["could not be read as photos"] = photos_among([path for path in files if path.is_file()])
    if not any(kinds.values()):  # Beside other samples, a table is their index.
        kinds["are not tables"] = [path for path in files if path.suffix.lower() in TABLE_SUFFIXES]
    why, found = max(kinds.items(), key=lambda kind: len(kind[1]))
    if not found:
        others = f", only {_listed(files, folder)}" if files else ""
        message = f"the folder holds no .npy file, .npz file or readable photo, and no recording or table{others}"
        raise ConversionError(message, file=str(folder))
    if skipped := sorted(set(files).difference(found)):
        warnings.warn(
            f"{len(skipped)} of the {len(files)} files in {folder} {why}: {_listed(skipped, folder)}", stacklevel=2
        )
    return found


def _listed(paths: list[Path], folder: Path) -> str:
    names = ", ".join(str(path.relative_to(folder)) for path in paths[:_NAMED_FILES])
    return names + (f" and {len(paths) - _NAMED_FILES} more" if paths[_NAMED_FILES:] else "")
