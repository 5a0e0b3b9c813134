"""Reads .keras and .h5 models without Keras, as tf ops."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from litesmith.importers.selection import Selection
    from litesmith.ir import Module


def import_keras(path: Path, selection: Selection) -> Module:
    from litesmith.formats.hdf5.index import start_indexer

    start_indexer()  # It starts up while the layers are imported.
    from litesmith.importers.keras.files import open_model
    from litesmith.importers.keras.model import build_module

    with open_model(path) as model:
        return build_module(model, selection)


def supported_layers() -> list[str]:
    """The classes of the built-in layers that convert."""
    from litesmith.importers.keras.layers import BUILT_IN

    return sorted(BUILT_IN)


def supported_operations() -> list[str]:
    """The functions of `keras.ops` that convert as nodes of a functional model."""
    from litesmith.importers.keras.operations import OPERATIONS

    return sorted(OPERATIONS)


def supported_tf_functions() -> list[str]:
    """The TensorFlow functions that convert as TFOpLambda layers."""
    from litesmith.importers.keras.tf_functions import FUNCTIONS

    return sorted(FUNCTIONS)
