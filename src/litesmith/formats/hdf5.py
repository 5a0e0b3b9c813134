"""Finds the arrays of an HDF5 file with h5py, and reads each in place when it is wanted."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats import limits
from litesmith.formats.hdf5_checks import HEAP_SIGNATURE, check_attributes, check_heap
from litesmith.formats.mapped import MappedFile

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class Span(NamedTuple):
    """A run of bytes in a file, such as a member of a zip archive that is not compressed."""

    file: MappedFile
    start: int
    size: int

    @staticmethod
    def whole(file: MappedFile) -> Span:
        return Span(file, 0, len(file.data))

    def view(self) -> memoryview:
        return memoryview(self.file.data)[self.start : self.start + self.size]


class _Reader(io.RawIOBase):
    """A span as the file object that h5py wants."""

    def __init__(self, span: Span) -> None:
        self._span = span
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._span.size)[whence]
        return self._position

    def readinto(self, buffer: WriteableBuffer) -> int:
        (file, start, size), view = self._span, memoryview(buffer)
        data = file.data[start + self._position : start + min(self._position + len(view), size)]
        if data.startswith(HEAP_SIGNATURE):
            check_heap(self._span.view(), self._position)
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


class StoredArray(NamedTuple):
    """`read` gives the elements in row-major order, and `pieces` gives them a part at a time."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    read: Callable[[], np.ndarray[Any, Any]]
    pieces: Callable[[], Iterator[np.ndarray[Any, Any]]] | None = None


class Hdf5File:
    """An open file, for use in a `with` block. Its arrays can still be read afterwards.

    External links, virtual datasets and external storage reach into other files, so they are refused.
    """

    def __init__(self, span: Span) -> None:
        self._span = span
        self._file = h5py.File(_Reader(span), "r")
        self.paths: dict[str, None] = {}  # Of every group and dataset.
        if link := self._file.id.links.visit(self._note_path, info=True):
            self._file.close()
            raise _outside(link)

    def _note_path(self, path: bytes, link: Any) -> str | None:
        name = path.decode(errors="replace")
        self.paths[name] = None
        return name if link.type == h5py.h5l.TYPE_EXTERNAL else None

    def __enter__(self) -> Hdf5File:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._span.file.release(self._span.start, self._span.size)

    def text(self, group: str, name: str) -> str | None:
        """A string attribute."""
        value = self._attributes(group).get(name)
        return None if value is None else _decoded(value)

    def texts(self, group: str, name: str) -> list[str]:
        """An attribute that lists strings. A long list is stored in parts, as `name0`, `name1` and so on."""
        attrs = self._attributes(group)
        if name in attrs:
            return [_decoded(item) for item in attrs[name]]
        parts: list[Any] = []
        while f"{name}{len(parts)}" in attrs:
            parts.append(attrs[f"{name}{len(parts)}"])
        return [_decoded(item) for part in parts for item in part]

    def _attributes(self, group: str) -> Any:
        holder = self._file[group]
        check_attributes(self._span.view(), h5py.h5o.get_info(holder.id).addr)
        return holder.attrs

    def array(self, path: str) -> StoredArray:
        dataset = h5py.h5d.open(self._file.id, path.encode())
        dtype, shape, offset = dataset.dtype, dataset.shape, dataset.get_offset()
        if dtype.kind == "V" and dtype.itemsize == 2:  # HDF5 has no bfloat16, so writers store it as opaque.
            import ml_dtypes

            dtype = np.dtype(ml_dtypes.bfloat16)
        size = math.prod(shape) * dtype.itemsize
        if offset is not None and not dtype.hasobject and dtype.isnative and dataset.get_storage_size() == size:
            if offset + size > self._span.size:
                raise ConversionError(f"the file ends inside '{path}'", hint="it is truncated; copy it again")
            place = dtype, self._span.start + offset, size
            return StoredArray(
                dtype, shape, lambda: self._span.file.array(*place), lambda: self._span.file.pieces(*place)
            )
        layout = dataset.get_create_plist()
        if layout.get_external_count() or layout.get_layout() == h5py.h5d.VIRTUAL:
            raise _outside(path)
        limits.CONSTANT_BYTES.check(size)
        decoded = np.asarray(h5py.Dataset(dataset)[()])  # Compressed, chunked or big-endian: only HDF5 can read it.
        array = decoded.view(dtype) if decoded.dtype.kind == "V" else decoded.astype(decoded.dtype.newbyteorder("="))
        return StoredArray(array.dtype, shape, lambda: array)


def _decoded(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _outside(path: str) -> ConversionError:
    return ConversionError(
        f"'{path}' refers to data in another file", hint="a model must hold its own weights; save it again from Keras"
    )
