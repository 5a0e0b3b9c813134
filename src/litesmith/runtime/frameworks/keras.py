"""Keras 2 and Keras 3 models, called eagerly on the CPU."""

from __future__ import annotations

import contextlib
import importlib
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from litesmith.importers.live.keras_state import initial_state, is_keras_2
from litesmith.importers.live.naming import flat_names
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.frameworks import ReferenceUnavailable, Signatures, SourceRuntime

_PRECISIONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


class KerasRuntime(SourceRuntime):
    """A Keras model. The variables that a call changes are restored afterwards."""

    def __init__(self, model: Any, signatures: Signatures) -> None:
        self._model = model
        [self._names] = signatures.values()
        self._keras = importlib.import_module("tf_keras" if is_keras_2(model) else "keras")
        self._trees = importlib.import_module("tensorflow").nest if is_keras_2(model) else self._keras.tree
        self.name = f"Keras {self._keras.__version__}"
        self.precision = max(map(_precision_of, model._flatten_layers()))

    def _run(self, calls: Sequence[Call]) -> Outputs:
        with self._on_cpu(), initial_state(self._model):
            return [self._call([inputs[name] for name in self._names.inputs]) for _, inputs in calls]

    def _call(self, arrays: list[Any]) -> dict[str, Any]:
        model, wanted = self._model, self._names.outputs
        tensors = list(map(self._tensor, arrays))
        structure = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))
        if structure is not None:
            results = model(self._trees.pack_sequence_as(structure, tensors), training=False)
        else:
            results = model(tensors[0] if len(tensors) == 1 else tensors, training=False)
        named = flat_names(results, getattr(model, "output_names", None) or ())
        if not set(wanted) <= set(named):
            leaves = [leaf for leaf in self._trees.flatten(results) if leaf is not None]
            if len(leaves) != len(wanted):
                raise ReferenceUnavailable(f"it gives {len(leaves)} outputs, where {len(wanted)} were imported")
            named = dict(zip(wanted, leaves, strict=True))
        return {name: self._array(named[name]) for name in wanted}

    def _tensor(self, array: Any) -> Any:
        if is_keras_2(self._model) or array.dtype.kind in "OS":
            return importlib.import_module("tensorflow").constant(array)
        return self._keras.ops.convert_to_tensor(array)

    def _array(self, tensor: Any) -> Any:
        return np.asarray(tensor.numpy() if is_keras_2(self._model) else self._keras.ops.convert_to_numpy(tensor))

    def _on_cpu(self) -> contextlib.AbstractContextManager[Any]:
        """Selects the CPU, since a GPU may multiply in a narrower type than float32."""
        if is_keras_2(self._model):
            return importlib.import_module("tensorflow").device("/CPU:0")  # type: ignore[no-any-return]
        return self._keras.device("cpu")  # type: ignore[no-any-return]


def load_model(
    path: Path, package: str, custom_objects: Mapping[str, Any] | None = None, *, trust_code: bool = False
) -> Any:
    """Loads a file with `keras` or `tf_keras`. Without `trust_code`, neither Lambda bytecode nor a pickle is run."""
    keras = importlib.import_module(package)
    scopes = importlib.import_module(f"{package}.src.saving.serialization_lib")
    # The scope is for .h5 files, for which `safe_mode` alone has no effect in Keras 2.
    with _under_its_suffix(path) as named, scopes.SafeModeScope(not trust_code):
        return keras.models.load_model(str(named), custom_objects, compile=False, safe_mode=not trust_code)


@contextlib.contextmanager
def _under_its_suffix(path: Path) -> Iterator[Path]:
    """A link to the file under the suffix of its format, since Keras goes by the name and not by the content."""
    if path.is_dir():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="litesmith-") as folder:
        link = Path(folder, "model.keras" if zipfile.is_zipfile(path) else "model.h5")
        link.symlink_to(path.resolve())
        yield link


def _precision_of(layer: Any) -> float:
    if getattr(layer, "quantization_mode", None):  # Keras then rounds the layer's inputs to 8 bits too.
        return 2.0**-7
    return _PRECISIONS.get(str(layer.compute_dtype), 0.0)
