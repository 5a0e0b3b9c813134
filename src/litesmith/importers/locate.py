"""Finds the model behind the path that a user gave, or says what is there instead."""

from __future__ import annotations

import atexit
import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from litesmith.errors import ConversionError, Problem
from litesmith.formats import foreign

_SAVED_MODEL_NAMES = ("saved_model.pb", "saved_model.pbtxt")
_ARCHIVE_STARTS = (b"PK\x03\x04", b"PK\x05\x06", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_MOST_LEVELS = 4  # The most levels of folders above the model, and of archives around it.
_MOST_LISTED = 8
# A source model is preferred to files that may have been made from it. "" stands for a folder.
_PREFERENCE = (
    ("", ".keras", ".h5", ".hdf5", ".pb", ".onnx", ".pt2"),
    (".pbtxt", ".mlir", ".mlirbc"),
    (".tflite",),
    (".zip", ".gz"),
)
_FORMATS = "litesmith reads SavedModels, GraphDefs, .keras, .h5, .pt2, .onnx and .tflite files, StableHLO and MLIR text"


def locate(path: Path) -> Path:
    """The model's own file or folder. An archive is unpacked to a folder that lasts as long as the process."""
    with _naming(path):
        return _locate(path, archives_left=_MOST_LEVELS)


def locate_packed(path: Path) -> Path:
    """As `locate`, but a model in an archive is given as that archive."""
    with _naming(path):
        return _file_or_folder(path)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ConversionError as error:
        error.file = error.file or str(path)
        raise
    except OSError as error:
        raise ConversionError(f"cannot be read: {error.strerror or error}", file=str(path)) from None


def unrecognised(path: Path) -> ConversionError:
    """The error for a file whose content no reader knows."""
    if foreign.is_checkpoint_name(path.name):
        return ConversionError([foreign.CHECKPOINT], file=str(path))
    return ConversionError("this is no model, or it is damaged", hint=_FORMATS, file=str(path))


def is_pt2(names: Sequence[str]) -> bool:
    """Whether these are the members of an archive that `torch.export.save` wrote."""
    return any(name.partition("/")[2] == "archive_format" for name in names)


def _file_or_folder(path: Path) -> Path:
    if not path.exists():
        is_prefix = Path(f"{path}.index").exists()
        raise ConversionError([foreign.CHECKPOINT if is_prefix else Problem("no such file or folder")])
    if path.is_dir():
        path = _only_model_below(path)
    if path.is_dir():
        return _checked_folder(path)
    head = _checked_head(path)
    if path.name in _SAVED_MODEL_NAMES and not _is_graph_def(head):
        return _checked_folder(path.parent)
    return path


def _locate(path: Path, archives_left: int) -> Path:
    path = _file_or_folder(path)
    head = b"" if path.is_dir() else _checked_head(path)
    if not (head.startswith(_ARCHIVE_STARTS) or head[257:262] == b"ustar"):
        return path
    from litesmith.formats import archives

    names = archives.zip_names(path) if head.startswith(b"PK") else []
    if is_pt2(names) or ("config.json" in names and not set(names) & set(_SAVED_MODEL_NAMES)):
        return path
    if problem := foreign.identify_zip(names):
        raise ConversionError([problem])
    if not archives_left:
        raise ConversionError("archives are nested too deeply", hint="unpack it, and pass the model inside")
    folder = _scratch_folder() / path.name
    folder.mkdir()
    archives.unpack(path, folder)
    return _locate(folder, archives_left - 1)


def _scratch_folder() -> Path:
    import tempfile

    scratch = tempfile.TemporaryDirectory(prefix="litesmith-", ignore_cleanup_errors=True)
    atexit.register(scratch.cleanup)  # Weights are read lazily, so the files have to outlive the import.
    return Path(scratch.name)


def _checked_head(file: Path) -> bytes:
    if not file.is_file():
        raise ConversionError("this is a pipe or a device", hint="save the model to a file", file=str(file))
    with file.open("rb") as opened:
        head = opened.read(foreign.HEAD_SIZE)
    if problem := foreign.identify(head):
        raise ConversionError([problem], file=str(file))
    return head


def _is_graph_def(head: bytes) -> bool:
    """Whether the file is a frozen graph. Those are often named `saved_model.pb`."""
    return head.startswith((b"\x0a", b"node")) and b"meta_graphs" not in head


def _checked_folder(folder: Path) -> Path:
    """Returns the folder, but refuses Git LFS pointers in it, which a reader would report as damaged files."""
    for file in (*folder.glob("model.weights.h5"), *folder.glob("variables/variables.*")):
        with file.open("rb") as opened:
            if problem := foreign.identify_pointer(opened.read(foreign.HEAD_SIZE)):
                raise ConversionError([problem], file=str(file))
    graph = folder / _SAVED_MODEL_NAMES[0]
    return graph if graph.exists() and _is_graph_def(_checked_head(graph)) else folder


def _is_model_folder(folder: Path) -> bool:
    is_keras = (folder / "config.json").exists() and any(folder.glob("model.weights.*"))
    return is_keras or any((folder / name).exists() for name in _SAVED_MODEL_NAMES)


def _only_model_below(folder: Path) -> Path:
    found = list(_candidates(folder, _MOST_LEVELS))
    for suffixes in _PREFERENCE:
        models = [path for path in found if _kind(path) in suffixes]
        if len(models) == 1:
            return models[0]
        if models:
            names = ", ".join(path.relative_to(folder).as_posix() for path in models[:_MOST_LISTED])
            more = ", ..." if len(models) > _MOST_LISTED else ""
            raise ConversionError(f"there are {len(models)} models here: {names}{more}", hint="pass one of them")
    if len(found) == 1:
        return found[0]
    if any(foreign.is_checkpoint_name(path.name) for path in found):
        raise ConversionError([foreign.CHECKPOINT])
    for path in found:
        if path.suffix in (".safetensors", ".pt", ".pth", ".bin", ".gguf") or path.name == "model.json":
            _locate(path, archives_left=1)
    raise ConversionError("there is no model here, nor a saved_model.pb in a folder below", hint=_FORMATS)


def _kind(path: Path) -> str | None:
    if path.is_dir():
        return ""
    return None if path.name.endswith(".weights.h5") else path.suffix.lower() or None


def _candidates(folder: Path, levels: int) -> Iterator[Path]:
    """Model folders, and files outside them."""
    if _is_model_folder(folder):
        yield folder
        return
    for name in sorted(os.listdir(folder)):
        path = folder / name
        if name.startswith((".", "__MACOSX")):
            continue
        if not path.is_dir():
            yield path
        elif levels and os.access(path, os.R_OK | os.X_OK):
            yield from _candidates(path, levels - 1)
