"""The file beside a model that tells an app how to turn text into the ids that the model takes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from litesmith.driver.user_files import UserFile, protect
from litesmith.formats.atomic import atomic_file, is_stream

_SIGNATURE = rb'\A\{\s*"format": "litesmith vocabulary"'
_VERSION = 1


@contextlib.contextmanager
def vocabulary_beside(output: Path, layers: str | None) -> Iterator[list[str]]:
    """Writes `model.vocabulary.json` for `model.tflite` if the block ends well, and gives the paths that it writes.

    `layers` is the JSON that the importer left on the module, if it did. A pipe has nothing beside it.
    """
    if layers is None or is_stream(output):
        yield []
        return
    import json

    path = (output if output.name else output.absolute()).with_suffix(".vocabulary.json")
    protect([], [UserFile("the vocabulary", path, _SIGNATURE)])
    yield [str(path)]
    content = {"format": "litesmith vocabulary", "version": _VERSION, "layers": json.loads(layers)}
    with atomic_file(path) as file:
        file.write(json.dumps(content, ensure_ascii=False, indent=1).encode() + b"\n")
