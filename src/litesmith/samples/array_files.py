"""`.npy` and `.npz` files. They are read a few rows at a time, so that a data set need not fit in memory."""

from __future__ import annotations

import contextlib
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from tokenize import TokenError
from typing import IO

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.atomic import atomic_file
from litesmith.ir import Array

_NPY_MAGIC = b"\x93NUMPY"
_DAMAGE = (
    ValueError, EOFError, OSError, RuntimeError, SyntaxError, TypeError, TokenError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip
"""What NumPy and zipfile raise for a damaged file."""


class StoredArray:
    """An array in a file, of which only the header has been read."""

    def __init__(self, file: str, open_stream: Callable[[], contextlib.AbstractContextManager[IO[bytes]]]) -> None:
        self._file, self._open_stream = file, open_stream
        with self._reading() as stream:
            self.shape, self._is_fortran, self.dtype = _read_header(stream)
        if self.dtype.hasobject:
            raise ConversionError(
                "it holds pickled Python objects, which are never loaded",
                hint="save arrays of numbers or of fixed-width strings, each of one shape",
                file=file,
            )

    def chunks(self, rows: int | None) -> Iterator[Array]:
        """Yields slices of `rows` along the first axis; with None, the whole array."""
        with self._reading() as stream:
            _read_header(stream)
            if rows is None:
                yield self._read(stream, self.shape)
            elif self._is_fortran:
                whole = self._read(stream, self.shape)
                yield from (whole[start : start + rows] for start in range(0, len(whole), rows))
            else:
                for _ in range(self.shape[0] // rows):
                    yield self._read(stream, (rows, *self.shape[1:]))

    def _read(self, stream: IO[bytes], shape: tuple[int, ...]) -> Array:
        size = math.prod(shape) * self.dtype.itemsize
        data = stream.read(size)
        if len(data) < size:
            raise EOFError("it is cut short")
        return np.frombuffer(data, self.dtype).reshape(shape, order="F" if self._is_fortran else "C")

    @contextlib.contextmanager
    def _reading(self) -> Iterator[IO[bytes]]:
        with _reporting_damage(self._file), self._open_stream() as stream:
            yield stream


def open_arrays(path: str | os.PathLike[str]) -> dict[str, StoredArray]:
    """The arrays of an `.npz` file by name, or that of an `.npy` file under the name ""."""
    file = os.fspath(path)
    try:
        with open(file, "rb") as stream:
            magic = stream.read(len(_NPY_MAGIC))
    except OSError as error:
        raise ConversionError(error.strerror or str(error), file=file) from error
    if magic == _NPY_MAGIC:
        return {"": StoredArray(file, lambda: open(file, "rb"))}
    if not magic.startswith(b"PK"):
        what = "it is not an .npz or .npy file" if magic else "the file is empty"
        raise ConversionError(what, hint="write one with numpy.savez(path, input_name=array)", file=file)

    def stored(member: str) -> StoredArray:
        @contextlib.contextmanager
        def open_member() -> Iterator[IO[bytes]]:
            with zipfile.ZipFile(file) as archive, archive.open(member) as stream:
                yield stream

        return StoredArray(file, open_member)

    with _reporting_damage(file), zipfile.ZipFile(file) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
    return {member.removesuffix(".npy"): stored(member) for member in members}


def save_arrays(path: str | os.PathLike[str], arrays: Mapping[str, Array]) -> None:
    """Writes an `.npz` file. `numpy.savez` takes names as keywords, and so cannot save an array named `file`."""
    with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, as_plain(array), allow_pickle=False)


def as_plain(array: Array) -> Array:
    """The array in a type that NumPy alone can read back: strings are not objects, and bfloat16 is widened."""
    return array.astype({"O": "S", "V": "f4"}.get(array.dtype.kind, array.dtype))


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


@contextlib.contextmanager
def _reporting_damage(file: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ConversionError(f"the file is damaged: {error}", file=file) from error
