"""External data: the files beside a model that hold its weights."""

from __future__ import annotations

import os
from pathlib import Path

from litesmith.errors import ConversionError
from litesmith.formats import foreign
from litesmith.formats.limits import path_inside
from litesmith.formats.mapped import MappedFile, Span
from litesmith.formats.onnx.protos import Message


class ExternalData:
    """Maps the files that a model names, each once. It opens none outside the model's folder.

    Otherwise a model could have any file of the user's copied into the converted one.
    """

    def __init__(self, model: Path) -> None:
        self._model = model.absolute()
        self._files: dict[str, MappedFile] = {}

    def span(self, tensor: Message, size: int) -> Span:
        """Where the `size` bytes of a tensor lie."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = os.fsdecode(entries.get(b"location", b""))
        if location not in self._files:
            self._files[location] = self._open(location)
        file = self._files[location]
        offset, length = entries.get(b"offset", b"0"), entries.get(b"length", b"0")
        are_numbers = all(number.isdigit() and len(number) < 20 for number in (offset, length))
        if not are_numbers or int(length) not in (0, size):
            raise ConversionError(f"the file is damaged: the place of '{tensor.name}' in {location!r} makes no sense")
        if int(offset) + size > len(file.data):
            raise ConversionError(
                f"the external data {location!r} is truncated: '{tensor.name}' lies beyond its end",
                hint="copy or download it again",
            )
        return Span(file, int(offset), size)

    def _open(self, location: str) -> MappedFile:
        if not location:
            raise ConversionError("the file is damaged: a tensor has external data, but does not say where")
        path = Path(os.path.realpath(path_inside(self._model.parent, location)))
        # In a download cache, the model and its data are both links into one other folder.
        folders = (os.path.realpath(self._model.parent), os.path.dirname(os.path.realpath(self._model)))
        if not any(map(path.is_relative_to, folders)):
            raise ConversionError(
                f"the external data {location!r} is a link that leads outside the model's folder",
                hint="copy the model and its data into one folder; `cp -L` replaces links by their files",
            )
        if not path.is_file():
            raise ConversionError(f"the external data {location!r} is missing", hint="put it beside the model")
        file = MappedFile.open(path)
        if problem := foreign.identify_pointer(file.data[: foreign.HEAD_SIZE]):
            raise ConversionError([problem], file=str(path))
        return file
