"""`--trust-code`: loads a Keras file with the installed Keras, and so runs the code that it holds or names."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from litesmith.errors import ConversionError, UsageError
from litesmith.importers.keras.files import read_config
from litesmith.importers.keras.registry import PLUG_IN_NAMES
from litesmith.runtime.frameworks import gist_of
from litesmith.runtime.frameworks.keras import load_model

_CUSTOMARY_NAMES = {"np": "numpy", "tf": "tensorflow"}
_FRAMEWORKS = ("keras", "tensorflow", "tf_keras")


@contextlib.contextmanager
def loaded_by_keras(path: Path) -> Iterator[Any]:
    """The model as a live object, whose Lambdas can be called until the block ends."""
    config, version = read_config(path)
    package = "keras" if version >= (3, 0) else "tf_keras"
    if importlib.util.find_spec(package) is None:
        name = package.replace("_", "-")
        raise UsageError(f"--trust-code needs {name} to load this model", hint=f"install it: pip install {name}")
    with contextlib.ExitStack() as stack:
        try:
            objects = _custom_objects(config)
            names = {"keras": importlib.import_module(package), **_imported(_CUSTOMARY_NAMES), **PLUG_IN_NAMES}
            stack.enter_context(_visible_to_lambdas(package, names))
            model = load_model(path, package, objects, trust_code=True)
        except Exception as error:  # The user's own code has run, and may have raised anything.
            raise ConversionError(
                f"Keras cannot load the model: {gist_of(_first_cause(error))}",
                file=str(path),
                hint="name the file that defines its custom objects with --plugin FILE.py, or install their package",
            ) from error
        yield model


def _first_cause(error: BaseException) -> BaseException:
    """Keras wraps an error once for each enclosing model, with the whole configuration in the message."""
    while isinstance(error, TypeError) and isinstance(error.__context__, (NameError, TypeError, ValueError)):
        error = error.__context__
    return error


def _imported(modules: Mapping[str, str]) -> dict[str, Any]:
    return {name: sys.modules[module] for name, module in modules.items() if module in sys.modules}


def _custom_objects(config: Any) -> dict[str, Any]:
    """The classes and functions that the file names: from the plug-ins, or else from the modules that it records."""
    objects = {}
    for module, name in dict.fromkeys(_named_in(config)):
        bare, package = name.rpartition(">")[2], module.partition(".")[0]
        if package in _FRAMEWORKS:
            continue
        found = PLUG_IN_NAMES.get(bare) or getattr(_module_named(module), bare, None)
        # A script also has names that it imported from a framework, which may be another Keras than the file's.
        if callable(found) and str(getattr(found, "__module__", "")).partition(".")[0] not in _FRAMEWORKS:
            objects[name] = found
    return objects


def _module_named(name: str) -> ModuleType | None:
    """The module, if it is installed. Keras records none for the main script's objects, nor in an .h5 file."""
    package = name.partition(".")[0]
    if package in ("", "builtins"):
        return sys.modules["__main__"]
    return importlib.import_module(name) if package in sys.modules or importlib.util.find_spec(package) else None


def _named_in(item: Any) -> Iterator[tuple[str, str]]:
    """The module, if it is recorded, and the name of each class and function in a configuration."""
    if isinstance(item, dict):
        name = item.get("config") if item.get("class_name") == "function" else item.get("class_name")
        if isinstance(name, str):
            module = item.get("module") or ""
            yield module, name
            if isinstance(registered := item.get("registered_name"), str) and ">" in registered:
                yield module, registered
        for key in ("activation", "recurrent_activation", "function"):
            if isinstance(item.get(key), str):
                yield "", item[key]
    for inner in item.values() if isinstance(item, dict) else item if isinstance(item, list) else ():
        yield from _named_in(inner)


@contextlib.contextmanager
def _visible_to_lambdas(package: str, names: Mapping[str, Any]) -> Iterator[None]:
    """Lends global names to Lambdas. A file holds only their bytecode, which Keras binds to a module of its own."""
    home = "keras.src.utils.python_utils" if package == "keras" else "tf_keras.src.layers.core.lambda_layer"
    scope = vars(importlib.import_module(home))
    lent = {name: value for name, value in names.items() if name not in scope}
    scope.update(lent)
    try:
        yield
    finally:
        for name in lent:
            del scope[name]
