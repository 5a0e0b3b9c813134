"""JAX functions, by way of StableHLO."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import jax
from jax import export

from litesmith.errors import UsageError
from litesmith.importers import load
from litesmith.importers.live.naming import flat_names, rename_signature
from litesmith.importers.selection import InputSpec
from litesmith.ir import Module
from litesmith.ir.builtin import DEFAULT_SIGNATURE


def import_jax_function(
    function: Any, inputs: Sequence[InputSpec], folder: Path, output_names: Sequence[str] = ()
) -> Module:
    """Takes a function of the arrays that `inputs` describes, or a `jax.export.Exported`."""
    path = folder / "model.stablehlo"
    if isinstance(function, export.Exported):
        path.write_bytes(function.serialize())
        return load(path)
    if not inputs or any(spec.shape is None for spec in inputs):
        raise UsageError("a JAX function does not know its inputs", hint="say what it takes: inputs={'x': (1, 784)}")
    names: list[str] = []

    def flattened(*arrays: Any) -> tuple[Any, ...]:
        named = flat_names(function(*arrays), output_names)
        names[:] = named
        return tuple(named.values())

    scope = export.SymbolicScope()
    exported = export.export(jax.jit(flattened, keep_unused=True), platforms=["cpu"])
    path.write_bytes(exported(*(_abstract(spec, scope) for spec in inputs)).mlir_module_serialized)
    module = load(path)
    for op in module.walk():  # Keep only the frames of the user's function.
        op.location.frames = tuple(takewhile(lambda frame: frame.file != __file__, op.location.frames))
    rename_signature(module.entries[0], [spec.name for spec in inputs], names, DEFAULT_SIGNATURE)
    return module


def _abstract(spec: InputSpec, scope: Any) -> Any:
    """Returns JAX's abstract value for an input. Dynamic sizes on the same axis are assumed to be equal."""
    sizes = ", ".join(f"size{axis}" if size < 0 else str(size) for axis, size in enumerate(spec.shape or ()))
    return jax.ShapeDtypeStruct(
        export.symbolic_shape(sizes, scope=scope), spec.dtype.numpy if spec.dtype else "float32"
    )
