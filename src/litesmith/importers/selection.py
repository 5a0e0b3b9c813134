"""Which part of a model to import."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from litesmith.errors import UsageError
from litesmith.ir import DType, Type

VOCABULARIES = "litesmith.vocabularies"
"""A module attribute: the lookups of strings that a cut has left to the app, as JSON, by the names of their layers."""


class InputSpec(NamedTuple):
    """One `--input`. A size of -1 is dynamic; a shape or a dtype of None stays as the model has it."""

    name: str
    shape: tuple[int, ...] | None = None
    dtype: DType | None = None

    def applied_to(self, declared: Type) -> Type:
        if self.dtype not in (None, declared.dtype):
            raise UsageError(
                f"the input '{self.name}' is of type {declared.dtype.numpy_name}, which --input cannot change",
                hint="--io-type sets the input type of a quantized model",
            )
        return declared if self.shape is None else Type.of(declared.dtype, self.shape, declared.quant)


class Selection(NamedTuple):
    """The inputs, outputs and signatures that the user named. Whatever is empty is as the model has it."""

    inputs: Sequence[InputSpec] = ()
    outputs: Sequence[str] = ()
    signatures: Sequence[str] = ()
    debug_info: str | os.PathLike[str] | None = None
    tags: frozenset[str] = frozenset()
    """The tags of the MetaGraph to read from a SavedModel that has several."""

    channels_last: Sequence[str] = ()
    """The inputs and outputs whose channels move from axis 1 to the end."""

    verbatim: bool = False
    """Whether a .tflite file's recorded ranges and external buffers become ops, which only `opt` can use."""

    @property
    def changes_interface(self) -> bool:
        """Whether the selected model takes or gives other tensors than the file does."""
        return bool(self.inputs or self.outputs or self.channels_last)

    def input(self, name: str) -> InputSpec:
        """Returns the user's spec for this input, or an empty one."""
        return next((spec for spec in self.inputs if tensor_name(spec.name) == tensor_name(name)), InputSpec(name))

    def chosen_signatures(self, available: Sequence[str]) -> list[str]:
        for key in self.signatures:
            if key not in available:
                raise no_such("signature", key, available)
        return list(dict.fromkeys(self.signatures or available))


def tensor_name(name: str) -> str:
    """Normalizes a tensor's name: `node:0` becomes `node`."""
    return name.removesuffix(":0")


def no_such(what: str, name: str, known: Iterable[str]) -> UsageError:
    import difflib

    names = list(dict.fromkeys(filter(None, known)))
    close = [other for other in names if other.endswith(f"/{name}") or other.startswith(f"{name}/")][:5]
    close = close or difflib.get_close_matches(name, names)
    if len(names) <= 8:
        hint = f"it has {', '.join(map(repr, names)) or 'none'}"
    elif close:
        hint = f"did you mean {' or '.join(map(repr, close))}?"
    else:
        hint = "`litesmith inspect` lists the model's inputs and outputs"
    return UsageError(f"the model has no {what} named '{name}'", hint=hint)
