"""The child of `repack`: copies the HDF5 file on standard input to standard output, in its plain form."""

from __future__ import annotations

import contextlib
import json
import math
import os
import sys
from typing import Any

import h5py
import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats import limits
from litesmith.formats.hdf5.repack import OUT_OF_MEMORY, REFUSED
from litesmith.formats.memory import require_memory

_SLAB_BYTES = 1 << 26
_LEAST_MEMORY = 1 << 30


def copy_file(source: h5py.File, copy: h5py.File, limit: limits.Limit) -> None:
    links: dict[bytes, int] = {}
    source.id.links.visit(lambda path, link: links.update({path: link.type}), info=True)
    for path, kind in links.items():
        if kind == h5py.h5l.TYPE_EXTERNAL:
            raise _outside(path)
    entries = {path: source.get(path) for path in links}
    limit.check(sum(entry.nbytes for entry in entries.values() if isinstance(entry, h5py.Dataset)))
    _copy_texts(source, copy)
    for path, entry in entries.items():
        if isinstance(entry, h5py.Group):
            _copy_texts(entry, copy.create_group(path))
        elif isinstance(entry, h5py.Dataset) and entry.shape is not None:
            if entry.external or entry.is_virtual:
                raise _outside(path)
            _copy_array(entry, copy.create_dataset(path, entry.shape, entry.dtype))


def _copy_texts(source: h5py.Group, copy: h5py.Group) -> None:
    for name in source.attrs:
        if h5py.check_string_dtype(source.attrs.get_id(name).dtype):
            # A header holds 64 KiB, but strings of a variable length lie outside it.
            copy.attrs.create(name, np.asarray(source.attrs[name], object), dtype=h5py.string_dtype())


def _copy_array(source: h5py.Dataset, copy: h5py.Dataset) -> None:
    slabs: list[Any] = [...]
    if source.nbytes > _SLAB_BYTES and source.shape:
        rows = max(1, len(source) * _SLAB_BYTES // source.nbytes)
        slabs = [slice(start, start + rows) for start in range(0, len(source), rows)]
    for slab in slabs:
        try:
            copy[slab] = source[slab]
        except (OSError, MemoryError):
            chunk_bytes = math.prod(source.chunks or ()) * source.dtype.itemsize
            try:
                require_memory(_SLAB_BYTES + 3 * min(chunk_bytes, source.nbytes))  # Inflating doubles its buffer.
            except MemoryError:
                sys.exit(OUT_OF_MEMORY)
            raise


def _outside(path: bytes) -> ConversionError:
    return ConversionError(
        f"'{path.decode(errors='replace')}' refers to data in another file",
        hint="a model must hold its own weights; save it again from Keras",
    )


def _limit_memory(most: int) -> None:
    """The library clears as much memory as a damaged length asks for."""
    if sys.platform != "win32":
        import resource

        with contextlib.suppress(ValueError, OSError):  # There is a lower limit already.
            resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def main() -> None:
    size = os.fstat(0).st_size
    _limit_memory(_LEAST_MEMORY + 4 * size)
    try:
        with (
            h5py.File(sys.stdin.buffer, "r") as source,
            open(1, "r+b", closefd=False) as output,
            h5py.File(output, "w", libver="earliest") as copy,
        ):
            copy_file(source, copy, limits.unpacking_limit(size))
    except ConversionError as refusal:
        (problem,) = refusal.problems
        print(json.dumps([problem.message, problem.hint]), file=sys.stderr)
        sys.exit(REFUSED)


if __name__ == "__main__":
    main()
