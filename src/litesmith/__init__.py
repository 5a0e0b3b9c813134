"""litesmith compiles TensorFlow, Keras and StableHLO models into small, fast, checked `.tflite` files."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from litesmith.errors import CheckError, ConversionError, InternalError, LitesmithError, UsageError

if TYPE_CHECKING:
    from litesmith.driver.api import Result, convert
    from litesmith.importers.keras.registry import keras_layer
    from litesmith.report.conversion import Report

__version__ = "0.2.0.dev0"
__all__ = [
    "CheckError",
    "ConversionError",
    "InternalError",
    "LitesmithError",
    "Report",
    "Result",
    "UsageError",
    "convert",
    "keras_layer",
]

# These bring NumPy and the compiler with them, so they load on first use.
_LAZY = {
    "convert": "driver.api",
    "Result": "driver.api",
    "Report": "report.conversion",
    "keras_layer": "importers.keras.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'litesmith' has no attribute '{name}'")
    return getattr(importlib.import_module(f"litesmith.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
