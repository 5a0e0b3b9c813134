"""Names for the inputs and outputs of a traced function, and for its saved copy."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from litesmith.ir import Function

SAVED_COPY = "saved_model"
"""The subfolder in which a live TensorFlow object is saved."""


def flat_names(structure: Any, preferred: Sequence[str] = ()) -> dict[str, Any]:
    """Flattens nested lists and dicts. Leaves are named by their dict keys, or `preferred`, or `output_N`."""
    leaves = list(_leaves(structure, ()))
    if len(preferred) != len(leaves) or len(set(preferred)) < len(leaves):
        preferred = [f"output_{index}" for index in range(len(leaves))]
    return {
        "/".join(map(str, path)) if any(isinstance(step, str) for step in path) else default: leaf
        for (path, leaf), default in zip(leaves, preferred, strict=True)
    }


def rename_signature(function: Function, inputs: Sequence[str], outputs: Sequence[str], key: str | None = None) -> None:
    function.export_as(key or function.signature_key, inputs, outputs)
    for argument, name in zip(function.arguments, inputs, strict=True):
        argument.name = name


def _leaves(structure: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if hasattr(structure, "_asdict"):
        structure = structure._asdict()
    if isinstance(structure, Mapping):
        for key, item in structure.items():
            yield from _leaves(item, (*path, str(key)))
    elif isinstance(structure, (list, tuple)):
        for index, item in enumerate(structure):
            yield from _leaves(item, (*path, index))
    elif structure is not None:
        yield path, structure
