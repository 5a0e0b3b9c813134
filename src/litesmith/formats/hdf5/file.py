"""The arrays and text attributes of an HDF5 file, by their paths. An array is read in place when it is wanted."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.hdf5.elements import Strings, number_type
from litesmith.formats.hdf5.structure import COPY_AGAIN, Entry, NotPlainError, damaged, read_entries
from litesmith.formats.mapped import Span


class StoredArray(NamedTuple):
    """`read` gives the elements in row-major order, and `pieces` gives them a part at a time."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    read: Callable[[], np.ndarray[Any, Any]]
    pieces: Callable[[], Iterator[np.ndarray[Any, Any]]] | None = None


class Hdf5File:
    """An open file, for use in a `with` block. Its arrays can still be read afterwards."""

    def __init__(self, span: Span) -> None:
        self._span, self._entries = _plain_form(span)
        self._strings = Strings(self._span.view())

    def __enter__(self) -> Hdf5File:
        return self

    def __exit__(self, *_: object) -> None:
        self._span.file.release(self._span.start, self._span.size)

    @property
    def paths(self) -> Collection[str]:
        """Of every group and array."""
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
        if (dtype := number_type(elements)) is None:
            if (strings := self._strings.read(elements)) is None:
                raise _no_array(path)
            array = np.array(strings, object)
            return StoredArray(array.dtype, elements.shape, lambda: array)
        file, place = self._span.file, (dtype, self._span.start + elements.start, elements.size)
        if not dtype.isnative:
            native = dtype.newbyteorder("=")
            return StoredArray(native, elements.shape, lambda: file.array(*place).astype(native))
        return StoredArray(dtype, elements.shape, lambda: file.array(*place), lambda: file.pieces(*place))

    def _attribute(self, group: str, name: str) -> list[str] | None:
        elements = self._entry(group).attributes.get(name)
        if elements is None:
            return None
        if (strings := self._strings.read(elements)) is None:
            raise damaged(f"attribute '{name}'")
        return [string.decode(errors="replace") for string in strings]

    def _entry(self, path: str) -> Entry:
        entry = self._entries.get("/".join(step for step in path.split("/") if step not in ("", ".")))
        if entry is None:
            raise _no_array(path)
        return entry


def _plain_form(span: Span) -> tuple[Span, dict[str, Entry]]:
    try:
        return span, read_entries(span.view())
    except NotPlainError:
        from litesmith.formats.hdf5.repack import repacked

        span = repacked(span)
    try:
        return span, read_entries(span.view())
    except NotPlainError:
        raise damaged("structure") from None


def _no_array(path: str) -> ConversionError:
    return ConversionError(f"the HDF5 file has no array of numbers at '{path}'", hint=COPY_AGAIN)
