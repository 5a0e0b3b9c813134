"""The reference for a live object: its own framework, which the caller has loaded already."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from litesmith.importers.live import framework_of
from litesmith.importers.live.naming import SAVED_COPY
from litesmith.ir import Module
from litesmith.runtime.calls import is_stateful
from litesmith.runtime.frameworks import Signatures, SourceRuntime, signature_names


def live_runtime(model: Any, signatures: Signatures, folder: Path, module: Module) -> SourceRuntime | None:
    """The runtime for `module`, which `import_live` made of `model` in `folder`; None if it was cut at inner tensors.

    `signatures` are those of the whole model.
    """
    for key, (inputs, outputs) in signature_names(module).items():
        if set(inputs) != set(signatures[key].inputs) or not set(outputs) <= set(signatures[key].outputs):
            return None
    match framework_of(model):
        case "keras":
            from litesmith.runtime.frameworks.keras import KerasRuntime

            inner = {layer.name for layer in model.layers if type(layer).__name__ != "InputLayer"}
            is_cut = any(inner.intersection(names.inputs) for names in signatures.values())
            return None if is_cut else KerasRuntime(model, signatures)
        case "tensorflow":
            from litesmith.runtime.frameworks.tensorflow import SavedModelRuntime

            return SavedModelRuntime(folder / SAVED_COPY, signatures, has_state=is_stateful(module), is_numbered=True)
        case "torch":
            from litesmith.runtime.frameworks.torch import TorchRuntime

            return TorchRuntime(model, signatures, has_state=is_stateful(module))
        case "jax":
            from litesmith.runtime.frameworks.jax import JaxRuntime

            return JaxRuntime(model, signatures)
