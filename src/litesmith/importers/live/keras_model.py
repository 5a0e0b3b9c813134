"""Keras models: read as a `.keras` file if all their code is Keras's own, and else traced by their backend."""

from __future__ import annotations

import contextlib
import importlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from litesmith.errors import ConversionError, LitesmithError, UsageError
from litesmith.importers import load
from litesmith.importers.keras.layer import TrainingModeError
from litesmith.importers.live.keras_quantized import QuantizedKernels
from litesmith.importers.live.keras_state import is_keras_2
from litesmith.importers.live.keras_stock import is_stock
from litesmith.importers.selection import InputSpec, Selection, no_such
from litesmith.ir import Module, dtypes
from litesmith.ir.builtin import DEFAULT_SIGNATURE

_HALVES = ("float16", "bfloat16")


def import_keras_model(model: Any, selection: Selection, folder: Path) -> Module:
    keras = importlib.import_module("tf_keras" if is_keras_2(model) else "keras")
    refusal = None
    if _symbolic_inputs(model) and is_stock(model, keras):
        try:
            return load(_saved(model, folder / "model.keras"), Selection(selection.inputs))
        except LitesmithError as error:
            error.file = None  # The file is a temporary one.
            if isinstance(error, TrainingModeError) or not isinstance(error, ConversionError):
                raise
            refusal = error
    if (backend := keras.backend.backend()) not in ("tensorflow", "jax"):
        raise refusal or ConversionError(
            f"custom layers cannot be traced on Keras's {backend} backend",
            hint="set KERAS_BACKEND to tensorflow or jax",
        )
    inputs, call = _signature(model, keras, selection)
    kernels = QuantizedKernels(model, keras)
    module = _traced(model, backend, [*inputs, *kernels.inputs], kernels.as_last_arguments(call), folder)
    kernels.put_back(module.entries[0])
    return module


def _traced(model: Any, backend: str, inputs: list[InputSpec], call: Callable[..., Any], folder: Path) -> Module:
    output_names = getattr(model, "output_names", None) or ()
    if backend == "tensorflow":
        from litesmith.importers.live.tf_functions import Traceable, import_traceables, tensor_spec

        traceable = Traceable(call, [tensor_spec(spec) for spec in inputs], output_names)
        return import_traceables({DEFAULT_SIGNATURE: traceable}, Selection(), folder, _tables_of(model))
    from litesmith.importers.live.jax_function import import_jax_function

    return import_jax_function(call, inputs, folder, output_names)


def _symbolic_inputs(model: Any) -> list[Any]:
    with contextlib.suppress(AttributeError, ValueError):  # How Keras says that a model has no graph.
        return list(model.inputs or ())
    return []


def _layers_of(model: Any) -> list[Any]:
    return list(model._flatten_layers())


def _tables_of(model: Any) -> Any:
    """Returns an object that holds the model's lookup tables, since a SavedModel must be able to reach them."""
    import tensorflow as tf

    owner = tf.Module()
    owner.tables = [layer.lookup_table for layer in _layers_of(model) if hasattr(layer, "lookup_table")]
    return owner


def _saved(model: Any, path: Path) -> Path:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about loading the file in Keras again.
            model.save(path)
    except (NotImplementedError, TypeError, ValueError) as error:
        raise ConversionError(f"Keras cannot save the model: {error}") from error
    return path


def _signature(model: Any, keras: Any, selection: Selection) -> tuple[list[InputSpec], Callable[..., Any]]:
    """The model's inputs, with the user's changes, and a function of them that runs it for inference."""
    tensors = _symbolic_inputs(model)
    if tensors:
        names = getattr(model, "input_names", None) or [tensor.name for tensor in tensors]
        declared = [_spec(name, tensor.shape, tensor.dtype) for name, tensor in zip(names, tensors, strict=True)]
    else:
        declared = list(selection.inputs) or _built_with(model)
    if unknown := [spec.name for spec in selection.inputs if spec.name not in [each.name for each in declared]]:
        raise no_such("input", unknown[0], [each.name for each in declared])
    inputs = []
    for spec in declared:
        given = selection.input(spec.name)
        inputs.append(
            InputSpec(spec.name, spec.shape if given.shape is None else given.shape, given.dtype or spec.dtype)
        )
    structure = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))
    trees = keras.tree if hasattr(keras, "tree") else importlib.import_module("tensorflow").nest

    has_half_policy = any(layer.compute_dtype in _HALVES for layer in _layers_of(model))

    def widened(y: Any) -> Any:
        """Casts a half-precision output to float32, as the import from a file does."""
        is_half = getattr(getattr(y, "dtype", None), "name", None) in _HALVES
        return getattr(keras, "ops", keras.backend).cast(y, "float32") if is_half else y

    def call(*arrays: Any) -> Any:
        if structure is not None:
            outputs = model(trees.pack_sequence_as(structure, list(arrays)), training=False)
        else:
            outputs = model(arrays[0] if len(arrays) == 1 else list(arrays), training=False)
        return trees.map_structure(widened, outputs) if has_half_policy else outputs

    return inputs, call


def _built_with(model: Any) -> list[InputSpec]:
    """Returns the inputs of a subclassed model, from the shapes that it was built with."""
    shape = (model.get_build_config() or {}).get("input_shape")
    if not shape or not all(size is None or isinstance(size, int) for size in shape):
        raise UsageError(
            "the Keras model does not know its inputs", hint="say what it takes: inputs={'x': (1, 28, 28)}"
        )
    return [_spec("inputs", (None, *shape[1:]), "float32")]


def _spec(name: str, shape: Any, dtype: Any) -> InputSpec:
    dtype_name = getattr(dtype, "name", dtype)
    element = dtypes.STRING if dtype_name == "string" else dtypes.from_numpy(np.dtype(dtype_name))
    return InputSpec(name, tuple(-1 if size is None else size for size in shape), element)
