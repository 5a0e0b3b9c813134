"""The reference for a model file: its framework in a child process, or LiteRT for a `.tflite` file."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from litesmith.errors import UsageError
from litesmith.formats.child import Child, ChildError, ChildExited
from litesmith.importers import Format, detect
from litesmith.importers.detection import MLIR_BYTECODE
from litesmith.ir import Module
from litesmith.runtime.calls import Call, Outputs, is_stateful
from litesmith.runtime.frameworks import InputsRejected, ReferenceUnavailable, SourceRuntime, signature_names
from litesmith.runtime.litert import LiteRT, LiteRTError
from litesmith.runtime.runners import LiteRTRunner

_MOST_SECONDS = 600
_PACKAGES = {
    "tensorflow": "tensorflow",
    "keras": "keras",
    "tf_keras": "tf-keras",
    "jax": "jax",
    "onnxruntime": "onnxruntime",
    "torch": "torch",
}


class LiteRTRuntime(SourceRuntime):
    """A `.tflite` source in LiteRT, whose integer kernels round slightly otherwise than the interpreter."""

    def __init__(self, path: Path, module: Module) -> None:
        self.name = "LiteRT, on the source file"
        self._path, self._module, self._has_state = path, module, is_stateful(module)
        self._litert: LiteRT | None = None

    def _run(self, calls: Sequence[Call]) -> Outputs:
        if self._litert is None:
            self._litert = LiteRT()
            self._litert.load(self._path)
        elif self._has_state:
            self._litert.reset()
        try:
            return LiteRTRunner(self._litert, self._module).run(calls)
        except LiteRTError as error:
            self._litert.reset()
            raise InputsRejected(error.problems[0].message) from error

    def close(self) -> None:
        if self._litert is not None:
            self._litert.close()


class ChildRuntime(SourceRuntime):
    """A file in its training framework, which loads it in a child process while we convert."""

    def __init__(self, path: Path, module: Module) -> None:
        format = detect(path)
        package = _package_for(path, format)
        if importlib.util.find_spec(package) is None:
            raise UsageError(
                f"--against-source needs {_PACKAGES[package]} to run this model",
                hint=f"install it beside litesmith: pip install {_PACKAGES[package]}",
            )
        self.name = _PACKAGES[package]
        self._child = Child("litesmith.runtime.frameworks.worker")
        self._child.send("load", path.absolute(), format, package, signature_names(module), is_stateful(module))
        self._is_loaded = False

    def _run(self, calls: Sequence[Call]) -> Outputs:
        if not self._is_loaded:
            self.name, self.precision = self._answer()
            self._is_loaded = True
        self._child.send("run", [tuple(call) for call in calls])
        outputs: Outputs | InputsRejected = self._answer()
        if isinstance(outputs, InputsRejected):
            raise outputs
        return outputs

    def _answer(self) -> Any:
        try:
            return self._child.receive(_MOST_SECONDS)
        except ChildError as error:
            raise ReferenceUnavailable(str(error)) from error
        except ChildExited as error:
            raise ReferenceUnavailable(f"it {error}") from error

    def close(self) -> None:
        self._child.close()


def _package_for(path: Path, format: Format) -> str:
    """The package that wrote the file, by the name under which it is imported."""
    if format is Format.KERAS:
        from litesmith.importers.keras.files import open_model

        with open_model(path) as model:
            return "keras" if model.version >= (3, 0) else "tf_keras"
    if format is Format.ONNX:
        return "onnxruntime"
    if format is Format.PT2:
        return "torch"
    if format is Format.STABLEHLO:
        with path.open("rb") as file:
            if file.read(len(MLIR_BYTECODE)) != MLIR_BYTECODE:
                return "jax"
    if format in (Format.MLIR, Format.STABLEHLO):
        raise UsageError("no framework runs bare MLIR, so --against-source cannot", hint="leave the flag out")
    return "tensorflow"
