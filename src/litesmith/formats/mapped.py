"""A file whose tensors are read in place. A tensor's pages count as our memory only while its array lives."""

from __future__ import annotations

import errno
import mmap
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

PIECE_BYTES = 1 << 22
_READ_AROUND = 1 << 16


class MappedFile:
    """A memory-mapped file. One mapping serves all tensors, and stays valid if the file is deleted or replaced."""

    __slots__ = ("data", "path")

    def __init__(self, data: mmap.mmap | bytes, path: Path | None = None) -> None:
        self.data = data
        self.path = path  # Where another process finds the same bytes.

    @staticmethod
    def open(path: str | os.PathLike[str]) -> MappedFile:
        with open(path, "rb") as file:
            try:
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if os.fstat(file.fileno()).st_size else b""
            except OSError as error:
                if error.errno == errno.ENOMEM:
                    raise MemoryError("the file cannot be mapped") from error
                raise
        return MappedFile(data, Path(path).absolute())

    def array(self, dtype: np.dtype[Any], offset: int, size: int) -> np.ndarray[Any, Any]:
        """The `size` bytes at `offset`, as a flat array."""
        array = np.frombuffer(self.data, dtype, size // dtype.itemsize, offset)
        weakref.finalize(array, self.release, offset, size).atexit = False
        return array if array.flags.aligned else array.copy()  # BLAS and most of NumPy are slow on unaligned data.

    def pieces(self, dtype: np.dtype[Any], offset: int, size: int) -> Iterator[np.ndarray[Any, Any]]:
        for start in range(0, size, PIECE_BYTES):
            yield self.array(dtype, offset + start, min(PIECE_BYTES, size - start))

    def release(self, offset: int, size: int) -> None:
        """Drops a range's pages from memory. They are paged in again on access, so a neighbouring tensor is safe."""
        if size and isinstance(self.data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            # The kernel maps neighbouring pages on each fault, so the range is widened to drop those too.
            start = offset - offset % _READ_AROUND
            self.data.madvise(mmap.MADV_DONTNEED, start, offset - start + size + _READ_AROUND)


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
