"""A Keras file that comes with the caller's own classes and functions."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from litesmith.errors import ConversionError
from litesmith.importers import locate
from litesmith.importers.keras.files import open_model
from litesmith.importers.keras.registry import PLUG_INS
from litesmith.runtime.frameworks import gist_of
from litesmith.runtime.frameworks.keras import load_model


def with_custom_objects(path: Path, objects: Mapping[str, Any]) -> Any:
    """The model as Keras loads it, if its layers name any of `objects`. Otherwise `path`, which needs no Keras.

    Such an object may bear a built-in's name, so reading the file without it could give another model.
    """
    found = locate(path)
    with open_model(found) as model:
        settings = repr([(layer.kind, layer.config) for layer in model.walk()])
    if not any(repr(name) in settings for name in objects if name not in PLUG_INS):
        return path
    try:
        return load_model(found, "keras" if model.version >= (3, 0) else "tf_keras", objects)
    except Exception as error:  # The user's own code has run, and may have raised anything.
        raise ConversionError(f"Keras cannot load it with custom_objects: {gist_of(error)}", file=str(path)) from error
