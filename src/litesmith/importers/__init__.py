"""Reads a model of any supported format into the IR. Each format's code is imported only when it is needed."""

from __future__ import annotations

import importlib
import os
from pathlib import Path

from litesmith.errors import ConversionError, LitesmithError
from litesmith.importers.cutting import cut
from litesmith.importers.detection import Format, detect
from litesmith.importers.locate import locate
from litesmith.importers.selection import InputSpec, Selection
from litesmith.ir import Module

__all__ = ["Format", "InputSpec", "Selection", "apply_layout", "detect", "load", "locate"]

_IMPORTERS = {
    Format.GRAPHDEF: ("tensorflow", "import_graphdef"),
    Format.GRAPHDEF_TEXT: ("tensorflow", "import_text_graphdef"),
    Format.SAVED_MODEL: ("tensorflow", "import_saved_model"),
    Format.KERAS: ("keras", "import_keras"),
    Format.PT2: ("pytorch", "import_pt2"),
    Format.ONNX: ("onnx", "import_onnx"),
    Format.TFLITE: ("tflite", "import_tflite"),
    Format.MLIR: ("mlir", "import_mlir"),
    Format.STABLEHLO: ("stablehlo", "import_stablehlo"),
}
_EVERYTHING = Selection()


def load(path: str | os.PathLike[str], selection: Selection = _EVERYTHING) -> Module:
    """The selected part of the model at `path`. Its weights stay in the file until they are read."""
    try:
        found = locate(Path(path))
        package, function = _IMPORTERS[detect(found)]
        importer = getattr(importlib.import_module(f"{__name__}.{package}"), function)
        module: Module = importer(found, selection)
        # TensorFlow graphs are cut as they are read, so that what lies outside the cut is never looked at.
        if package != "tensorflow" and (selection.inputs or selection.outputs or selection.signatures):
            cut(module, selection)
        apply_layout(module, selection)
    except LitesmithError as error:
        error.file = error.file or os.fspath(path)
        raise
    except OSError as error:
        raise ConversionError(
            f"cannot be read: {error.strerror or error}", file=error.filename or os.fspath(path)
        ) from None
    return module


def apply_layout(module: Module, selection: Selection) -> None:
    if selection.channels_last:
        from litesmith.importers.channels_last import make_channels_last

        make_channels_last(module, selection.channels_last)
