"""Safetensors files: the length of a JSON header, the header, and the tensors, which are read in place."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.mapped import MappedFile

_FLOATS = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": np.uint16}


class StoredTensor(NamedTuple):
    file: MappedFile
    kind: str
    shape: tuple[int, ...]
    start: int
    size: int

    @property
    def is_float(self) -> bool:
        return self.kind in _FLOATS

    def rows(self, first: int, stop: int) -> np.ndarray[Any, Any]:
        """A range of a float tensor's first axis, in float32."""
        row = self.size // self.shape[0]
        stored = self.file.array(np.dtype(_FLOATS[self.kind]), self.start + first * row, (stop - first) * row)
        if self.kind == "BF16":  # It is the upper half of a float32.
            stored = np.left_shift(stored, 16, dtype=np.uint32).view(np.float32)
        return stored.astype(np.float32, copy=False).reshape(stop - first, *self.shape[1:])


def read_safetensors(path: Path) -> dict[str, StoredTensor]:
    """The file's tensors by name. Only the header is read."""
    try:
        file = MappedFile.open(path)
        base = 8 + int.from_bytes(file.data[:8], "little")
        if base > len(file.data):
            raise ValueError("its header is cut short")
        header = json.loads(file.data[8:base])
        return {name: _tensor(file, base, name, entry) for name, entry in header.items() if name != "__metadata__"}
    except OSError as error:
        raise ConversionError(f"cannot read it: {error.strerror or error}", file=str(path)) from error
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        hint = "download it again; a clone without Git LFS holds only pointers to the weights"
        raise ConversionError(f"it is no whole safetensors file: {error}", hint=hint, file=str(path)) from error


def _tensor(file: MappedFile, base: int, name: str, entry: dict[str, Any]) -> StoredTensor:
    start, stop = map(int, entry["data_offsets"])
    tensor = StoredTensor(file, str(entry["dtype"]), tuple(map(int, entry["shape"])), base + start, stop - start)
    if not 0 <= start <= stop <= len(file.data) - base:
        raise ValueError(f"'{name}' lies beyond its end")
    if tensor.is_float and tensor.size != math.prod(tensor.shape) * np.dtype(_FLOATS[tensor.kind]).itemsize:
        raise ValueError(f"the size of '{name}' does not fit its shape")
    return tensor
