"""The lowerings of Keras's built-in layers. Importing this package registers them."""

from litesmith.importers.keras import graph
from litesmith.importers.keras.layers import (
    activations,
    attention,
    audio,
    basic,
    categories,
    merging,
    normalization,
    preprocessing,
    recurrent,
    reshaping,
    toolkit,
    windows,
)
from litesmith.importers.keras.registry import BUILT_IN

__all__ = [
    "BUILT_IN", "activations", "attention", "audio", "basic", "categories", "graph", "merging", "normalization",
    "preprocessing", "recurrent", "reshaping", "toolkit", "windows",
]  # fmt: skip
