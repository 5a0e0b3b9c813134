"""Detects whether a live Keras model consists only of Keras's own code, so that its saved file describes it fully.

Names are not enough: a user's function or class may have a built-in name, and a method may be replaced.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
from pathlib import Path
from typing import Any

_DEFAULT_SETTINGS = {"image_data_format": "channels_last", "epsilon": 1e-7, "floatx": "float32"}
"""Global settings that some layers read when they run, and that no file records."""

_WRAPPED_BY_KERAS = ("build", "quantize")
_FOR_ADAPTING = ("_adapt_function", "_reset_state_impl", "reset_state")
_RUN_A_MODEL = ("call", "__call__", "compute_mask")


def is_stock(model: Any, keras: Any) -> bool:
    if any(getattr(keras.backend, name)() != value for name, value in _DEFAULT_SETTINGS.items()):
        return False
    code = _StockCode(keras)
    layers = model._flatten_layers()
    # The calls of `keras.ops` in a graph are no layers.
    parts = {id(part): part for layer in layers for part in (layer, *getattr(layer, "operations", ()))}.values()
    return all(map(code.has_class, {type(part) for part in parts})) and all(map(code.has_attributes_of, parts))


class _StockCode:
    """The code that Keras is shipped with, and that of TensorFlow, which wraps some of it."""

    def __init__(self, keras: Any) -> None:
        self._keras = keras
        packages = (keras, sys.modules.get("tensorflow"))
        folders = [f"{Path(package.__file__).parent}{os.sep}" for package in packages if package and package.__file__]
        self._places = (*folders, contextlib.__file__)

    def has_class(self, kind: type) -> bool:
        """Whether Keras defines this class, and none of its methods has been replaced."""
        if not self._is_keras(kind) or getattr(sys.modules[kind.__module__], kind.__name__, None) is not kind:
            return False
        members = [pair for base in kind.__mro__ if self._is_keras(base) for pair in vars(base).items()]
        return all(
            self._has_function(member) for name, member in members if inspect.isfunction(member) or name in _RUN_A_MODEL
        )

    def has_attributes_of(self, layer: Any) -> bool:
        """Whether every callable that a layer holds is Keras's own, ignoring those that only training calls."""
        attributes = vars(layer)
        if isinstance(layer, self._keras.Model):
            return not any(name in attributes for name in _RUN_A_MODEL)
        return all(self._has_attribute(layer, name, value) for name, value in attributes.items() if callable(value))

    def _has_attribute(self, layer: Any, name: str, value: Any) -> bool:
        if name in _FOR_ADAPTING:
            return True
        if name in _WRAPPED_BY_KERAS or type(layer).__name__.endswith("OpLambda"):
            return self._has_function(value)
        if inspect.isfunction(getattr(type(layer), name, None)):
            return False
        if isinstance(value, functools.partial):
            return not name.endswith("activation") and self._has_function(value.func)
        if inspect.isroutine(value):
            is_named_so = getattr(self._keras.activations, value.__name__, None) is value
            return (is_named_so or not name.endswith("activation")) and self._has_function(value)
        return self.has_class(value if isinstance(value, type) else type(value))

    def _has_function(self, function: Any) -> bool:
        """Whether a function is Keras's own, judged by its code's file, since `functools.wraps` copies names."""
        code = getattr(function, "__code__", None)
        if code is None or not code.co_filename.startswith(self._places):
            return False
        return not hasattr(function, "__wrapped__") or self._has_function(function.__wrapped__)

    def _is_keras(self, kind: type) -> bool:
        return kind.__module__.startswith(f"{self._keras.__name__}.")
