"""Takes models that live in the caller's process. Their own framework writes them out, and we read that file.

A framework is imported only if the caller has imported it already.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, Literal

from litesmith.errors import ConversionError, LitesmithError, UsageError
from litesmith.importers.live.keras_state import initial_state
from litesmith.importers.selection import Selection
from litesmith.ir import Module

_ACCEPTED = (
    "pass a path, a Keras model, a tf.function, a tf.Module with signatures, a PyTorch module, or a JAX function"
)


def import_live(model: Any, selection: Selection, folder: Path) -> Module:
    """The whole model, with the input types of `selection`. The weights stay in `folder` until they are read."""
    try:
        return _import(model, selection, folder)
    except (LitesmithError, MemoryError, OSError):
        raise
    except Exception as error:  # The user's own code has run, and may have raised anything.
        cause = next((line for line in reversed(str(error).splitlines()) if line.strip()), "").strip()
        raise ConversionError(f"the model cannot be traced: {type(error).__name__}: {cause}") from error


def name_of(model: Any) -> str:
    name = getattr(model, "name", None) or getattr(model, "__name__", None)
    return name if isinstance(name, str) else type(model).__name__


def framework_of(model: Any) -> Literal["keras", "tensorflow", "torch", "jax"]:
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if packages & {"keras", "tf_keras"} and hasattr(model, "layers"):
        return "keras"
    is_dict_of_functions = isinstance(getattr(model, "functions", model), dict)
    if "tensorflow" in packages or ("tensorflow" in sys.modules and is_dict_of_functions):
        return "tensorflow"
    if "torch" in packages:
        return "torch"
    if "jax" in sys.modules and (callable(model) or "jax" in packages):
        return "jax"
    raise UsageError(f"a {type(model).__name__} is not a model", hint=_ACCEPTED)


def _import(model: Any, selection: Selection, folder: Path) -> Module:
    match framework_of(model):
        case "keras":
            from litesmith.importers.live.keras_model import import_keras_model

            with initial_state(model):
                return import_keras_model(model, selection, folder)
        case "tensorflow":
            from litesmith.importers.live.tf_functions import import_tf_object

            return import_tf_object(model, selection, folder)
        case "torch":
            from litesmith.importers.live.torch_module import import_torch_object

            return import_torch_object(model, selection.inputs, folder)
        case "jax":
            from litesmith.importers.live.jax_function import import_jax_function

            return import_jax_function(model, selection.inputs, folder)
