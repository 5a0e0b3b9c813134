"""Detects a model's format from its content."""

from __future__ import annotations

import enum
import re
from pathlib import Path

from litesmith.importers.locate import is_pt2, unrecognised


class Format(enum.StrEnum):
    GRAPHDEF = "graphdef"
    GRAPHDEF_TEXT = "graphdef-text"
    SAVED_MODEL = "saved-model"
    KERAS = "keras"
    ONNX = "onnx"
    PT2 = "pt2"
    TFLITE = "tflite"
    MLIR = "mlir"
    STABLEHLO = "stablehlo"


_HEAD_SIZE = 1 << 16
_CONTROL_CHARACTERS = bytes([*range(9), *range(14, 32)])
_ONNX_START = rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a\x42]"  # The version of its IR, and the tag of a later field.
MLIR_BYTECODE = b"ML\xefR"


def detect(path: Path) -> Format:
    """The format of a file or folder that `locate` has found."""
    if path.is_dir():
        return Format.SAVED_MODEL if any(path.glob("saved_model.pb*")) else Format.KERAS
    with path.open("rb") as file:
        head = file.read(_HEAD_SIZE)
    is_text = len(head.translate(None, _CONTROL_CHARACTERS)) == len(head)
    found = _of_text(head) if is_text else _of_binary(head, path)
    if found is None:
        raise unrecognised(path)
    return found


def _of_binary(head: bytes, path: Path) -> Format | None:
    if head[4:8] == b"TFL3":
        return Format.TFLITE
    if head.startswith(b"\x89HDF"):
        return Format.KERAS
    if head.startswith(b"PK\x03\x04"):
        from litesmith.formats.archives import zip_names

        return Format.PT2 if is_pt2(zip_names(path)) else Format.KERAS
    if head.startswith(MLIR_BYTECODE):
        return Format.STABLEHLO
    if head.startswith(b"\x08\x01\x12"):  # Schema version 1, and then the MetaGraphs.
        return Format.SAVED_MODEL
    if re.match(_ONNX_START, head):
        return Format.ONNX
    if head[1:4] == b"\0\0\0":  # A flatbuffer: jax.export wraps bytecode in one.
        return Format.STABLEHLO if MLIR_BYTECODE in path.read_bytes() else None
    starts_a_graph = head[:1] in (b"\x0a", b"\x12", b"\x22")  # With a node, a library or versions.
    return Format.GRAPHDEF if starts_a_graph and path.suffix != ".meta" else None


def _of_text(head: bytes) -> Format | None:
    text = re.sub(rb"(?m)^[ \t]*(#(?![\w.]+ *=)|//).*", b"", head).lstrip()  # `#name =` is MLIR, and no comment.
    if re.match(rb"(node|library|versions)\s*:?\s*[{<]", text):
        return Format.GRAPHDEF_TEXT
    if text.startswith((b"saved_model_schema_version", b"meta_graphs")):
        return Format.SAVED_MODEL
    return Format.MLIR if re.match(rb'module\b|func\.func\b|"\w+\.[\w.]+"\s*\(|[#!%][\w.]+\s*=', text) else None
