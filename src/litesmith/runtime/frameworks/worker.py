"""The child process of `--against-source`, which holds a training framework."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from litesmith.formats.child_server import serve
from litesmith.importers import Format
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.frameworks import InputsRejected, ReferenceUnavailable, Signatures, SourceRuntime, gist_of


class Session:
    """One loaded model."""

    def load(
        self, path: Path, format: Format, package: str, signatures: Signatures, has_state: bool
    ) -> tuple[str, float]:
        """Gives the runtime's name and precision."""
        try:
            self._runtime = _runtime(path, format, package, signatures, has_state)
        except (ReferenceUnavailable, MemoryError):
            raise
        except Exception as error:
            raise ReferenceUnavailable(gist_of(error)) from error
        return self._runtime.name, self._runtime.precision

    def run(self, calls: list[tuple[str, Any]]) -> Outputs | InputsRejected:
        try:
            return self._runtime.run([Call(*call) for call in calls])
        except InputsRejected as rejection:
            return rejection


def _runtime(path: Path, format: Format, package: str, signatures: Signatures, has_state: bool) -> SourceRuntime:
    if format is Format.KERAS:
        from litesmith.runtime.frameworks.keras import KerasRuntime, load_model

        model = load_model(path, package)
        inner = {layer.name for layer in model.layers if type(layer).__name__ != "InputLayer"}
        if any(inner.intersection(names.inputs) for names in signatures.values()):
            raise ReferenceUnavailable("it runs whole models only, and this one was cut")
        return KerasRuntime(model, signatures)
    if format is Format.ONNX:
        from litesmith.runtime.frameworks.onnx import OnnxRuntime

        return OnnxRuntime(path, signatures)
    if format is Format.PT2:
        import torch

        from litesmith.runtime.frameworks.torch import TorchRuntime

        with path.open("rb") as file:  # By its path, PyTorch takes only a file that is named .pt2.
            return TorchRuntime(torch.export.load(file), signatures, has_state=has_state)
    if format is Format.STABLEHLO:
        from jax import export

        from litesmith.runtime.frameworks.jax import JaxRuntime

        return JaxRuntime(export.deserialize(bytearray(path.read_bytes())), signatures)
    from litesmith.runtime.frameworks.tensorflow import GraphDefRuntime, SavedModelRuntime

    if format is Format.SAVED_MODEL:
        return SavedModelRuntime(path if path.is_dir() else path.parent, signatures, has_state=has_state)
    return GraphDefRuntime(path, signatures, is_text=format is Format.GRAPHDEF_TEXT)


if __name__ == "__main__":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    serve(Session)
