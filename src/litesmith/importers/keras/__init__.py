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
