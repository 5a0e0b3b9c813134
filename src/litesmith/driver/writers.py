"""Each output format: how it is named, staged and written."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from litesmith.errors import ConversionError
from litesmith.formats.atomic import atomic_folder, atomic_path
from litesmith.importers import InputSpec, Selection, load

if TYPE_CHECKING:
    from litesmith.driver.options import OutputFormat
    from litesmith.ir import Module

_SAVED_MODEL_PARTS = (
    "saved_model.pb",
    "fingerprint.pb",
    "keras_metadata.pb",
    "debug/saved_model_debug_info.pb",
    "variables/variables.index",
    "variables/variables.data-?????-of-?????",
)
"""What an older SavedModel at the output path may hold. Assets are not among them: they may have no other copy."""


@contextlib.contextmanager
def staged(output: Path, to: OutputFormat, max_ram: int | None = None) -> Iterator[Path]:
    """A scratch path for the model, which becomes `output` if the block ends without an exception."""
    if to == "cc":
        from litesmith.exporters.microcontroller import write_c_files

        with temporary_file() as scratch:
            yield scratch
            write_c_files(load(scratch), scratch.read_bytes(), output, max_ram)
    else:
        with atomic_folder(output, parts=_SAVED_MODEL_PARTS) if to == "saved-model" else atomic_path(output) as scratch:
            yield scratch


@contextlib.contextmanager
def temporary_file() -> Iterator[Path]:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="litesmith-", ignore_cleanup_errors=True) as folder:
        yield Path(folder, "model.tflite")


def write(module: Module, path: Path, to: OutputFormat, *, shown_as: Path) -> None:
    """Writes to a scratch path. A failure, such as a full disk, names the path that the user knows."""
    try:
        _write(module, path, to)
    except OSError as error:
        raise ConversionError(f"cannot write {shown_as}: {error.strerror or error}") from error


def read_back(module: Module, path: Path, to: OutputFormat) -> Module:
    """Imports the file that `module` was written to."""
    if to != "pb":
        return load(path)
    # A GraphDef does not record its signature.
    [written] = module.entries
    read = load(path, Selection([InputSpec(name) for name in written.input_names], written.output_names))
    read.entries[0].export_as(written.signature_key, read.entries[0].input_names, read.entries[0].output_names)
    return read


def companions_of(output: Path, to: OutputFormat) -> list[str]:
    if to != "cc":
        return []
    from litesmith.exporters.microcontroller import companions

    return [str(path) for path in companions(output)]


def is_tflite_file(path: Path) -> bool:
    """Whether LiteRT can open it as it is, which it cannot do with an archive or a folder around a model."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8)[4:] == b"TFL3"


def size_of(path: Path) -> int:
    files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files)


def _write(module: Module, path: Path, to: OutputFormat) -> None:
    if to == "mlir":
        from litesmith.driver.private_paths import shorten_source_paths
        from litesmith.ir.text.printer import module_lines

        shorten_source_paths(module)
        with path.open("w", encoding="utf-8", newline="\n") as text:
            text.writelines(module_lines(module, locations=True))
    elif to == "pb":
        from litesmith.exporters.tensorflow import write_graphdef

        with path.open("wb") as graph:
            write_graphdef(module, graph)
    elif to == "saved-model":
        from litesmith.exporters.tensorflow import write_saved_model

        write_saved_model(module, path)
    else:
        from litesmith.exporters.tflite import write_tflite

        with path.open("w+b") as file:
            write_tflite(module, file)
