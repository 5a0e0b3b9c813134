"""Imports MLIR text."""

from __future__ import annotations

from pathlib import Path

import litesmith.ops  # noqa: F401  (Tells the parser where the dialects are defined.)
from litesmith.errors import ConversionError
from litesmith.importers.selection import Selection
from litesmith.ir import Module
from litesmith.ir.inference import infer_block
from litesmith.ir.text import parse
from litesmith.ir.verifier import verify


def import_mlir(path: Path, selection: Selection) -> Module:
    module = parse(decode_text(path.read_bytes(), str(path)), str(path))
    verify(module)
    if not module.entries:
        raise ConversionError("the module has no public function", hint="name the model's function @main")
    infer_block(module.body)
    return module


def decode_text(raw: bytes, file: str) -> str:
    if raw.startswith(b"ML\xefR"):
        hint = "`litesmith convert FILE -o x.mlir` reads StableHLO bytecode"
        raise ConversionError("this is MLIR bytecode, not text", file=file, hint=hint)
    if b"\0" in raw[:4096]:
        raise ConversionError("this is not MLIR text", file=file, hint="`litesmith convert FILE -o x.mlir` makes some")
    return raw.decode("utf-8-sig", errors="surrogateescape")
