"""The index of an HDF5 file, and the child process that makes it."""

from __future__ import annotations

import atexit
import functools
import os
import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple

from litesmith.errors import ConversionError
from litesmith.formats.child import Child, ChildError, ChildExited
from litesmith.formats.mapped import MappedFile, Span

_LEAST_SECONDS = 20
_SLOWEST_BYTES_PER_SECOND = 1 << 20

_lock = threading.Lock()


class Numbers(NamedTuple):
    """The location of a numeric array: in the file, or in the unpacked copy if it is compressed or chunked."""

    dtype: str
    shape: tuple[int, ...]
    offset: int
    is_unpacked: bool


class Entry(NamedTuple):
    """A group's text attributes, or an array: the place of its numbers, or its strings themselves."""

    attributes: dict[str, list[bytes]]
    array: Numbers | Any = None


def start_indexer() -> None:
    """Lets the child import h5py while this process does other work."""
    _indexer(os.getpid())


def read_index(span: Span) -> tuple[dict[str, Entry], Span]:
    """Returns the entry of every group and array by its path, and the file of unpacked copies."""
    with _lock, tempfile.TemporaryDirectory(prefix="litesmith-", ignore_cleanup_errors=True) as folder:
        path, start, unpacked = span.file.path, span.start, Path(folder, "unpacked")
        if path is None:
            path, start = Path(folder, "file"), 0
            path.write_bytes(span.view())
        unpacked.touch()
        child = _indexer(os.getpid())
        child.send("index", path, start, span.size, unpacked)
        try:
            entries = child.receive(_LEAST_SECONDS + span.size / _SLOWEST_BYTES_PER_SECOND)
        except BaseException as error:
            if not isinstance(error, ChildError):
                child.close()
                _indexer.cache_clear()
            if not isinstance(error, (ChildError, ChildExited)):
                raise
            cause = f"it {error}" if isinstance(error, ChildExited) else error
            hint = "it is probably damaged; copy or save the model again"
            raise ConversionError(f"the HDF5 library cannot read the file: {cause}", hint=hint) from None
        if isinstance(entries, ConversionError):
            raise entries
        return entries, Span.whole(MappedFile.open(unpacked))


@functools.cache
def _indexer(process: int) -> Child:
    """Returns the child that serves all files. It is cached by process id, so a forked process starts its own."""
    child = Child("litesmith.formats.hdf5.indexer")
    atexit.register(lambda: child.close() if os.getpid() == process else None)
    return child
