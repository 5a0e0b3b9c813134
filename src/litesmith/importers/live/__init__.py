"""Takes models that live in the caller's process. Their own framework writes them out, and we read that file.

A framework is imported only if the caller has imported it already.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from litesmith.errors import ConversionError, LitesmithError, UsageError
from litesmith.importers.cutting import cut
from litesmith.importers.selection import Selection
from litesmith.ir import Module

_ACCEPTED = "pass a path, a Keras model, a tf.function, a tf.Module with signatures, or a JAX function"


def import_live(model: Any, selection: Selection, folder: Path) -> Module:
    """The weights stay in `folder` until they are read."""
    try:
        module = _import(model, selection, folder)
    except (LitesmithError, MemoryError, OSError):
        raise
    except Exception as error:  # The user's own code has run, and may have raised anything.
        cause = next((line for line in reversed(str(error).splitlines()) if line.strip()), "").strip()
        raise ConversionError(f"the model cannot be traced: {type(error).__name__}: {cause}") from error
    if selection.outputs or selection.signatures:
        cut(module, selection._replace(inputs=()))
    return module


def name_of(model: Any) -> str:
    name = getattr(model, "name", None) or getattr(model, "__name__", None)
    return name if isinstance(name, str) else type(model).__name__


def _import(model: Any, selection: Selection, folder: Path) -> Module:
    frameworks = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if frameworks & {"keras", "tf_keras"} and hasattr(model, "layers"):
        from litesmith.importers.live.keras_model import import_keras_model

        return import_keras_model(model, selection, folder)
    if "tensorflow" in frameworks or (
        "tensorflow" in sys.modules and isinstance(getattr(model, "functions", model), dict)
    ):
        from litesmith.importers.live.tf_functions import import_tf_object

        return import_tf_object(model, selection, folder)
    if "torch" in frameworks:
        raise ConversionError("this is a PyTorch model, which litesmith does not read", hint="export it to StableHLO")
    if "jax" in sys.modules and (callable(model) or "jax" in frameworks):
        from litesmith.importers.live.jax_function import import_jax_function

        return import_jax_function(model, selection.inputs, folder)
    raise UsageError(f"a {type(model).__name__} is not a model", hint=_ACCEPTED)
