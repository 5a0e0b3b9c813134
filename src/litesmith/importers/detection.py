"""Tells a model's format from its content, and says what a file is when it is no model that we read."""

from __future__ import annotations

import enum
import os
import re
from pathlib import Path

from litesmith.errors import ConversionError


class Format(enum.StrEnum):
    GRAPHDEF = "graphdef"
    GRAPHDEF_TEXT = "graphdef-text"
    SAVED_MODEL = "saved-model"
    KERAS = "keras"
    TFLITE = "tflite"
    MLIR = "mlir"
    STABLEHLO = "stablehlo"


_HEAD_SIZE = 1 << 16
_MLIR_BYTECODE = b"ML\xefR"
_CHECKPOINT_INDEX_TAIL = bytes.fromhex("57fb808b247547db")
_NEEDS_A_GRAPH = "holds weights but no graph; export a SavedModel or a .keras file"

_FOREIGN_BINARY = (
    (rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar", "an archive, not a model; unpack it first"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8", "an image, not a model"),
    (rb"%PDF", "a PDF document, not a model"),
    (rb"\x7fELF|MZ", "a program, not a model"),
    (rb"\x93NUMPY", "a NumPy array, not a model"),
    (rb"GGUF", "a GGUF model, which litesmith does not read"),
    (rb"\x80[\x02-\x05]", "a Python pickle, which litesmith never loads"),
    (rb'.{4}\0{4}\{\s*"', f"a safetensors file, which {_NEEDS_A_GRAPH}"),
    (rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a\x42]", "an ONNX model, which litesmith does not read"),
    (rb"\x0a[\x80-\xff]*[\0-\x7f](\x0a\x02v1)?\x12[\x80-\xff]*[\0-\x7f]\x0a", "a MetaGraph; export a SavedModel"),
)
_FOREIGN_TEXT = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the model itself; run `git lfs pull`"),
    (rb"(?i)<!doctype|<html", "a web page, not a model; the download may have failed"),
    (rb'\{\s*"', "JSON, not a model; for a Keras model, give the .keras or .h5 file"),
    (rb"model_checkpoint_path:", f"part of a training checkpoint, which {_NEEDS_A_GRAPH}"),
)


def detect(path: str | os.PathLike[str]) -> Format:
    path = Path(path)
    try:
        found = _of_folder(path) if path.is_dir() else _of_file(path)
    except OSError as error:
        found = "no such file or folder" if isinstance(error, FileNotFoundError) else f"{error.strerror}".lower()
    if isinstance(found, Format):
        return found
    raise ConversionError(found, file=str(path))


def _of_folder(folder: Path) -> Format | str:
    names = sorted(os.listdir(folder))
    if "saved_model.pb" in names or "saved_model.pbtxt" in names:
        return Format.SAVED_MODEL
    if "config.json" in names and any(name.startswith("model.weights.") for name in names):
        return Format.KERAS
    for name in names:
        if name.endswith((".keras", ".h5", ".pb", ".tflite")) or os.path.isfile(folder / name / "saved_model.pb"):
            return f"this folder has no saved_model.pb; did you mean {folder / name}?"
    if any(name.endswith(".index") for name in names):
        return f"this is a training checkpoint, which {_NEEDS_A_GRAPH}"
    return "this folder has no saved_model.pb, and is no Keras model either" if names else "the folder is empty"


def _of_file(path: Path) -> Format | str:
    with path.open("rb") as file:
        head = file.read(_HEAD_SIZE)
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_CHECKPOINT_INDEX_TAIL)))
        tail = file.read()
    if not head.strip():
        return "the file is empty"
    if head[4:8] == b"TFL3":
        return Format.TFLITE
    if head.startswith(b"\x89HDF"):
        return Format.KERAS
    if head.startswith(b"PK\x03\x04"):
        return _of_zip(path)
    if head.startswith(_MLIR_BYTECODE):
        return Format.STABLEHLO
    if len(head.translate(None, bytes([*range(9), *range(14, 32)]))) == len(head) and _is_utf8(head):
        return _of_text(head)
    if tail == _CHECKPOINT_INDEX_TAIL or ".data-0" in path.name:
        return f"this is part of a checkpoint, which {_NEEDS_A_GRAPH}"
    if head.startswith(b"\x08\x01\x12"):  # Schema version 1, then the MetaGraphs.
        return Format.SAVED_MODEL
    for pattern, what in _FOREIGN_BINARY:
        if re.match(pattern, head, re.DOTALL):
            return f"this is {what}"
    if head[:1] in (b"\x0a", b"\x12", b"\x22") and head[1:4] != b"\0\0\0":  # Nodes, functions or versions come first.
        return Format.GRAPHDEF
    if head[1:4] == b"\0\0\0" and _MLIR_BYTECODE in path.read_bytes():  # jax.export wraps bytecode in a flatbuffer.
        return Format.STABLEHLO
    return "this is not a TensorFlow, Keras, StableHLO or .tflite model"


def _is_utf8(head: bytes) -> bool:
    return "\ufffd" not in head.decode(errors="replace")[: -1 if len(head) == _HEAD_SIZE else None]


def _of_zip(path: Path) -> Format | str:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return "this zip archive is truncated or damaged"
    if "config.json" in names:
        return Format.KERAS
    if any(name.endswith("data.pkl") for name in names):
        return "this is a PyTorch model, which litesmith does not read"
    if all(name.endswith(".npy") for name in names):
        return "this is an archive of NumPy arrays, not a model"
    return "this is a zip archive, but no .keras model; unpack it first"


def _of_text(head: bytes) -> Format | str:
    text = re.sub(rb"(?m)^\s*(#(?![\w.]+\s*=)|//).*", b"", head).lstrip()  # `#name =` is MLIR, and no comment.
    if re.match(rb"(node|library|versions)\s*:?\s*[{<]", text):
        return Format.GRAPHDEF_TEXT
    if re.match(rb"saved_model_schema_version|meta_graphs", text):
        return Format.SAVED_MODEL
    if re.match(rb'module\b|func\.func\b|"\w+\.[\w.]+"\s*\(|[#!%][\w.]+\s*=', text):
        return Format.MLIR
    for pattern, what in _FOREIGN_TEXT:
        if re.match(pattern, text):
            return f"this is {what}"
    return "this is text, but neither a GraphDef nor MLIR"
