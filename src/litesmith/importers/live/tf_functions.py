"""TensorFlow functions, by way of a SavedModel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from litesmith.errors import UsageError
from litesmith.importers import load
from litesmith.importers.live.naming import SAVED_COPY, flat_names, rename_signature
from litesmith.importers.selection import InputSpec, Selection, no_such
from litesmith.ir import Module
from litesmith.ir.builtin import DEFAULT_SIGNATURE

NEEDS_SHAPES = "say what it takes: inputs={'x': (1, 224, 224, 3)}"


class Traceable(NamedTuple):
    """A function of flat tensors, whose `inputs` are named `tf.TensorSpec`s."""

    call: Callable[..., Any]
    inputs: Sequence[Any]
    output_names: Sequence[str] = ()


class Signatures(NamedTuple):
    """Functions by signature key, and the object that holds what they capture."""

    functions: dict[str, Any]
    owner: Any = None


def import_tf_object(model: Any, selection: Selection, folder: Path) -> Module:
    """Takes a tf.function, a concrete function, a dict of those by signature key, or an object that has some."""
    if isinstance(model, Signatures):
        functions, owner = model
    elif isinstance(model, dict) or _is_function(model):
        functions, owner = model if isinstance(model, dict) else {DEFAULT_SIGNATURE: model}, None
    else:
        functions, owner = dict(getattr(model, "signatures", {})) or _functions_of(model), model
    if not functions:
        raise UsageError("the object has no signature, nor a tf.function", hint="pass the tf.function to convert")
    traceables = {key: _traceable(function, selection.inputs) for key, function in functions.items()}
    return import_traceables(traceables, selection, folder, owner)


def import_traceables(functions: dict[str, Traceable], selection: Selection, folder: Path, owner: Any) -> Module:
    """Traces and imports the functions. `owner` holds whatever they capture besides variables."""
    known = [spec.name for function in functions.values() for spec in function.inputs]
    if unknown := [spec.name for spec in selection.inputs if spec.name not in known]:
        raise no_such("input", unknown[0], known)
    traced = {key: _trace(function, selection) for key, function in functions.items()}
    root = tf.Module()
    root.captured = [variable for concrete, _ in traced.values() for variable in concrete.variables]
    if isinstance(owner, tf.__internal__.tracking.Trackable):
        root.owner = owner
    tf.saved_model.save(root, str(folder / SAVED_COPY), {key: concrete for key, (concrete, _) in traced.items()})
    module = load(folder / SAVED_COPY)
    for function in module.entries:
        key = function.signature_key
        rename_signature(function, [spec.name for spec in functions[key].inputs], traced[key][1])
    return module


def tensor_spec(spec: InputSpec, declared: Any = None) -> Any:
    """Returns the `tf.TensorSpec` of an input: the user's shape and type, and else the declared ones."""
    shape = (
        [None if size < 0 else size for size in spec.shape]
        if spec.shape is not None
        else getattr(declared, "shape", None)
    )
    if spec.dtype is None:
        return tf.TensorSpec(shape, getattr(declared, "dtype", tf.float32), spec.name)
    return tf.TensorSpec(shape, tf.string if spec.dtype.kind == "string" else spec.dtype.numpy_name, spec.name)


def _is_function(model: Any) -> bool:
    return isinstance(model, (tf.types.experimental.PolymorphicFunction, tf.types.experimental.ConcreteFunction))


def _functions_of(owner: Any) -> dict[str, Any]:
    members = {
        name: getattr(owner, name) for name, member in (vars(type(owner)) | vars(owner)).items() if _is_function(member)
    }
    if "__call__" in members:
        return {DEFAULT_SIGNATURE: members["__call__"]}
    return members if len(members) != 1 else {DEFAULT_SIGNATURE: next(iter(members.values()))}


def _traceable(function: Any, given: Sequence[InputSpec]) -> Traceable:
    if not isinstance(function, tf.types.experimental.ConcreteFunction):
        if function.input_signature is None:
            if not given:
                raise UsageError("the tf.function has no input_signature", hint=NEEDS_SHAPES)
            return Traceable(function, [tensor_spec(spec) for spec in given])
        function = function.get_concrete_function()
    structure = function.structured_input_signature
    leaves = tf.nest.flatten(structure)
    specs = [leaf for leaf in leaves if isinstance(leaf, tf.TensorSpec)]

    def call(*tensors: Any) -> Any:
        remaining = iter(tensors)
        filled = [next(remaining) if isinstance(leaf, tf.TensorSpec) else leaf for leaf in leaves]
        arguments, keywords = tf.nest.pack_sequence_as(structure, filled)
        return function(*arguments, **keywords)

    # A spec's own name may be missing or shared; the graph's placeholders have the same ones, made unique.
    names = [spec.name for spec in specs]
    if not all(names) or len(set(names)) < len(names):
        names = [placeholder.op.name for placeholder in function.inputs[: len(specs)]]
    return Traceable(
        call, [tf.TensorSpec(spec.shape, spec.dtype, name) for spec, name in zip(specs, names, strict=True)]
    )


def _trace(function: Traceable, selection: Selection) -> tuple[Any, list[str]]:
    """Traces a function under numbered names, which a SavedModel keeps in order. Also returns the outputs' names."""
    names: list[str] = []

    def numbered(*tensors: Any) -> dict[str, Any]:
        named = flat_names(function.call(*tensors), function.output_names)
        names[:] = named
        return {f"output_{index}": tf.convert_to_tensor(tensor) for index, tensor in enumerate(named.values())}

    specs = [
        tensor_spec(selection.input(declared.name)._replace(name=f"input_{index}"), declared)
        for index, declared in enumerate(function.inputs)
    ]
    return tf.function(numbered).get_concrete_function(*specs), names
