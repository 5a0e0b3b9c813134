"""The arrays and text attributes of an HDF5 file, by their paths. An array is read in place when it is wanted."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.hdf5.index import Entry, Numbers, read_index
from litesmith.formats.mapped import Span


class StoredArray(NamedTuple):
    """An array in the file. `read` returns its elements in row-major order, and `pieces` yields them in parts."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    read: Callable[[], np.ndarray[Any, Any]]
    pieces: Callable[[], Iterator[np.ndarray[Any, Any]]] | None = None


class Hdf5File:
    """An open file, for use in a `with` block. Its arrays can still be read afterwards."""

    def __init__(self, span: Span) -> None:
        self._span = span
        self._entries, self._unpacked = read_index(span)

    def __enter__(self) -> Hdf5File:
        return self

    def __exit__(self, *_: object) -> None:
        self._span.file.release(self._span.start, self._span.size)

    @property
    def paths(self) -> Collection[str]:
        """The paths of all groups and arrays."""
        return self._entries.keys()

    def text(self, group: str, name: str) -> str | None:
        """A string attribute."""
        return next(iter(self._attribute(group, name) or ()), None)

    def texts(self, group: str, name: str) -> list[str]:
        """An attribute that lists strings. A long list is stored in parts, as `name0`, `name1` and so on."""
        if (whole := self._attribute(group, name)) is not None:
            return whole
        parts: list[list[str]] = []
        while (part := self._attribute(group, f"{name}{len(parts)}")) is not None:
            parts.append(part)
        return [item for part in parts for item in part]

    def array(self, path: str) -> StoredArray:
        elements = self._entry(path).array
        if elements is None:
            raise _no_array(path)
        if not isinstance(elements, Numbers):
            return StoredArray(elements.dtype, elements.shape, elements.ravel)
        span, dtype = self._unpacked if elements.is_unpacked else self._span, _dtype_named(elements.dtype)
        file, place = span.file, (dtype, span.start + elements.offset, math.prod(elements.shape) * dtype.itemsize)
        if not dtype.isnative:
            native = dtype.newbyteorder("=")
            return StoredArray(native, elements.shape, lambda: file.array(*place).astype(native))
        return StoredArray(dtype, elements.shape, lambda: file.array(*place), lambda: file.pieces(*place))

    def _attribute(self, group: str, name: str) -> list[str] | None:
        strings = self._entry(group).attributes.get(name)
        return None if strings is None else [string.decode(errors="replace") for string in strings]

    def _entry(self, path: str) -> Entry:
        entry = self._entries.get("/".join(step for step in path.split("/") if step not in ("", ".")))
        if entry is None:
            raise _no_array(path)
        return entry


def _dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401 - teaches NumPy the name
    return np.dtype(name)


def _no_array(path: str) -> ConversionError:
    return ConversionError(f"the HDF5 file has no array of numbers at '{path}'", hint="copy or save the model again")
