"""Reads what a user says of an input: `NAME=1,224,224,3:float32`."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from litesmith.errors import UsageError
from litesmith.importers.selection import InputSpec
from litesmith.ir import DType, dtypes

_FORM = "write NAME=1,224,224,3 or NAME=1,-1:int32; -1 is a dynamic size, and NAME= is a scalar"
_DYNAMIC = ("-1", "?", "None")
_ALIASES = {"float": "float32", "half": "float16", "double": "float64", "int": "int32"}
_MOST_ELEMENTS = 2**31 - 1  # A .tflite file stores sizes in 32 bits.


def input_specs(inputs: Mapping[str, Any] | Sequence[str]) -> list[InputSpec]:
    """From texts, or from a dict of shapes or of anything with `shape` and `dtype`."""
    if isinstance(inputs, Mapping):
        return [input_spec(name, getattr(x, "shape", x), getattr(x, "dtype", None)) for name, x in inputs.items()]
    if not all(isinstance(text, str) for text in inputs):
        raise UsageError("each input needs a name", hint="pass a dict: inputs={'x': (1, 224, 224, 3)}")
    return list(map(parse_input, inputs))


def parse_input(text: str) -> InputSpec:
    name, equals, rest = text.rpartition("=")
    if not equals:
        return InputSpec(text)
    sizes, _, dtype = rest.partition(":")
    sizes = sizes.strip("[]() ").rstrip(",")
    words = [word.strip() for word in re.split("[,x]", sizes)] if sizes else []
    if not name or not all(word in _DYNAMIC or word.isdecimal() for word in words):
        raise UsageError(f"cannot read the input '{text}'", hint=_FORM)
    return input_spec(name, [-1 if word in _DYNAMIC else int(word) for word in words], dtype or None)


def input_spec(name: str, shape: Iterable[int | None] | None, dtype: Any = None) -> InputSpec:
    """A size of None or -1 is dynamic. `dtype` is a name, or anything that NumPy takes for a type."""
    try:
        sizes = None if shape is None else tuple(-1 if size is None else operator.index(size) for size in shape)
    except TypeError:
        hint = "give whole numbers, with None for a dynamic size: (None, 224, 224, 3)"
        raise UsageError(f"the input '{name}' cannot have the shape {shape!r}", hint=hint) from None
    if sizes and not all(-1 <= size <= _MOST_ELEMENTS for size in sizes):
        raise UsageError(f"the input '{name}' cannot have the shape {list(sizes)}", hint=_FORM)
    return InputSpec(name, sizes, None if dtype is None else _dtype(dtype))


def _dtype(given: Any) -> DType:
    named = {"string": dtypes.STRING, "bfloat16": dtypes.BF16}
    name = _ALIASES.get(given, given) if isinstance(given, str) else getattr(given, "name", given)
    if type(given).__module__ == "torch":
        name = str(given).removeprefix("torch.")
    try:
        if name in named:
            return named[name]
        is_mlir = isinstance(name, str) and re.fullmatch(r"(f|u?i)(8|16|32|64)", name) and name != "f8"
        return dtypes.named(name) if is_mlir else dtypes.from_numpy(np.dtype(name))
    except (TypeError, KeyError, SyntaxError, ValueError):  # NumPy takes some names for Python literals.
        hint = "use a name such as float32, int32, int64, uint8, bool or string"
        raise UsageError(f"there is no element type '{given}'", hint=hint) from None
