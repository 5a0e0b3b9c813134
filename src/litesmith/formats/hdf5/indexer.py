"""The child process that holds h5py."""

from __future__ import annotations

import contextlib
import io
import math
import sys
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats import limits
from litesmith.formats.child_server import serve
from litesmith.formats.hdf5.index import Entry, Numbers

_SLAB_BYTES = 1 << 26
_LEAST_MEMORY = 1 << 30


class Session:
    working_bytes = 0

    def index(self, path: Path, start: int, size: int, unpacked: Path) -> dict[str, Entry] | ConversionError:
        """Lists the HDF5 file of `size` bytes at `start`. Arrays that are not plain are copied to `unpacked`."""
        _limit_memory(_LEAST_MEMORY + 4 * size)
        self.working_bytes, self._size, self._unpacked_bytes = 0, size, 0
        with path.open("rb") as whole, unpacked.open("wb") as self._unpacked:
            try:
                with h5py.File(_Window(whole, start, size), "r") as file:
                    return self._entries(file)
            except ConversionError as refusal:
                return refusal
            except MemoryError as error:  # Under the memory limit, this usually means that a length is damaged.
                raise OSError("a length in the file is impossibly large") from error

    def _entries(self, file: h5py.File) -> dict[str, Entry]:
        links: dict[bytes, int] = {}
        file.id.links.visit(lambda path, link: links.update({path: link.type}), info=True)
        for path, kind in links.items():
            if kind == h5py.h5l.TYPE_EXTERNAL:
                raise _outside(path)
        entries = {"": Entry(_texts(file.id))}
        for path, kind in links.items():
            if kind == h5py.h5l.TYPE_SOFT and file.get(path) is None:
                continue
            item = h5py.h5o.open(file.id, path)
            is_array = isinstance(item, h5py.h5d.DatasetID)
            entries[path.decode(errors="replace")] = (
                Entry({}, self._array(item, path)) if is_array else Entry(_texts(item))
            )
        return entries

    def _array(self, dataset: Any, path: bytes) -> Numbers | Any:
        dtype, shape = dataset.dtype, dataset.shape
        is_text = h5py.check_string_dtype(dtype) is not None
        name = "bfloat16" if dtype.kind == "V" and dtype.itemsize == 2 and not dtype.names else dtype.str
        if shape is None or not (is_text or dtype.kind in "biufc" or name == "bfloat16"):
            return None
        size, offset = math.prod(shape) * dtype.itemsize, dataset.get_offset()
        if offset is not None and not is_text:
            if dataset.get_storage_size() != size or offset + size > self._size:
                raise OSError(f"the array '{path.decode(errors='replace')}' has a size that does not fit its shape")
            if name == "bfloat16" or dataset.get_type() == h5py.h5t.py_create(dtype):
                return Numbers(name, shape, offset, is_unpacked=False)
        array = h5py.Dataset(dataset)
        if array.external or array.is_virtual:
            raise _outside(path)
        self._unpacked_bytes += size
        limits.unpacking_limit(self._size).check(self._unpacked_bytes)
        if is_text:
            return np.asarray(array[()], object)
        chunk_bytes = math.prod(array.chunks or ()) * dtype.itemsize
        self.working_bytes = min(size, _SLAB_BYTES) + 3 * min(size, chunk_bytes)  # Inflating doubles its buffer.
        numbers = Numbers(name, shape, self._unpacked.tell(), is_unpacked=True)
        rows = max(1, shape[0] * _SLAB_BYTES // size) if shape and size else 0
        for slab in [slice(row, row + rows) for row in range(0, shape[0], rows)] if rows else [()]:
            self._unpacked.write(np.asarray(array[slab], dtype).tobytes())
        return numbers


class _Window(io.RawIOBase):
    """A byte range of a file as a file object, for the weights inside a `.keras` archive."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._start, self._size = file, start, size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        base = self.tell() if whence == io.SEEK_CUR else self._size if whence == io.SEEK_END else 0
        return self._file.seek(self._start + base + offset) - self._start

    def tell(self) -> int:
        return self._file.tell() - self._start

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer)[: max(0, self._size - self.tell())]
        return self._file.readinto(wanted)  # type: ignore[attr-defined, no-any-return]


def _texts(item: Any) -> dict[str, list[bytes]]:
    """Returns the string attributes, including empty ones such as an empty list of names."""
    texts: dict[str, list[bytes]] = {}
    for index in range(h5py.h5a.get_num_attrs(item)):
        attribute = h5py.h5a.open(item, index=index)
        name, shape = attribute.name.decode(errors="replace"), attribute.shape
        if shape is None or 0 in shape:
            texts[name] = []
        elif h5py.check_string_dtype(attribute.dtype):
            attribute.read(strings := np.empty(shape, attribute.dtype))
            texts[name] = strings.ravel().tolist()
    return texts


def _outside(path: bytes) -> ConversionError:
    return ConversionError(
        f"'{path.decode(errors='replace')}' refers to data in another file",
        hint="a model must hold its own weights; save it again from Keras",
    )


def _limit_memory(most: int) -> None:
    """Limits the process's memory, since HDF5 allocates and clears whatever a damaged length asks for."""
    if sys.platform != "win32":
        import resource

        with contextlib.suppress(ValueError, OSError):  # There is a lower limit already.
            resource.setrlimit(resource.RLIMIT_DATA, (most, resource.getrlimit(resource.RLIMIT_DATA)[1]))


if __name__ == "__main__":
    serve(Session)
