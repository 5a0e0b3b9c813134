"""Decodes the elements of HDF5 arrays and attributes: numbers, and strings of a fixed or a variable length."""

from __future__ import annotations

import math
import struct
from enum import IntEnum
from typing import Any

import numpy as np

from litesmith.formats.hdf5.structure import Elements, damaged

_BIG_ENDIAN, _SIGNED = 0x1, 0x8
_IEEE_EXPONENT_BITS = {2: 5, 4: 8, 8: 11}  # By the size of the number.
_STRING_REFERENCE = struct.Struct("<IQI")  # The length, the heap, and the number of the object in it.


class _Class(IntEnum):
    INTEGER = 0
    FLOAT = 1
    STRING = 3
    OPAQUE = 5
    COMPOUND = 6
    ENUM = 8
    VARIABLE_LENGTH = 9


def number_type(elements: Elements) -> np.dtype[Any] | None:
    """The type as NumPy knows it, in the file's byte order. None if the elements are not numbers."""
    dtype = _number_type(elements.datatype)
    if dtype is not None and math.prod(elements.shape) * dtype.itemsize != elements.size:
        raise damaged("record of an array's size")
    return dtype


def _number_type(datatype: bytes) -> np.dtype[Any] | None:
    kind, flags, size, properties = _parts(datatype)
    order = ">" if flags & _BIG_ENDIAN else "<"
    if kind == _Class.INTEGER and size in (1, 2, 4, 8):
        return np.dtype(f"{order}{'i' if flags & _SIGNED else 'u'}{size}")
    if kind == _Class.FLOAT and _IEEE_EXPONENT_BITS.get(size) == properties[5]:
        return np.dtype(f"{order}f{size}")
    # HDF5 lacks the next three, and these are h5py's ways to store them.
    if kind == _Class.ENUM and (flags, size) == (2, 1):  # The flags count its values.
        return np.dtype(bool)
    if kind == _Class.COMPOUND and size in (8, 16) and properties.startswith(b"r\0"):
        return np.dtype("<c8") if size == 8 else np.dtype("<c16")
    if kind == _Class.OPAQUE and size == 2:
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return None


def _parts(datatype: bytes) -> tuple[int, int, int, bytes]:
    version_and_kind, flags, size, properties = struct.unpack_from("<2B2xI8s", datatype.ljust(16, b"\0"))
    return version_and_kind & 0xF, flags, size, properties


class Strings:
    """Reads the strings of one file. Those of a variable length lie in heaps, each of which is walked once."""

    def __init__(self, file: memoryview) -> None:
        self._file = file
        self._heaps: dict[int, dict[int, memoryview]] = {}

    def read(self, elements: Elements) -> list[bytes] | None:
        """None if there are elements, and they are not strings."""
        kind, _, size, _ = _parts(elements.datatype)
        count = math.prod(elements.shape)
        if not count:
            return []
        if kind not in (_Class.STRING, _Class.VARIABLE_LENGTH):
            return None
        size = size if kind == _Class.STRING else _STRING_REFERENCE.size
        if not 0 < count * size <= elements.size:
            raise damaged("list of strings")
        data = bytes(self._file[elements.start : elements.start + count * size])
        if kind == _Class.STRING:
            return [data[start : start + size].partition(b"\0")[0] for start in range(0, len(data), size)]
        references = list(_STRING_REFERENCE.iter_unpack(data))
        if sum(length for length, _, _ in references) > len(self._file):
            raise damaged("list of strings")
        return [self._from_heap(*reference) for reference in references]

    def _from_heap(self, length: int, heap: int, number: int) -> bytes:
        if not length:
            return b""
        if heap not in self._heaps:
            self._heaps[heap] = _objects(self._file[heap:])
        text = self._heaps[heap].get(number, b"")
        if len(text) != length:
            raise damaged("heap of strings")
        return bytes(text)


def _objects(heap: memoryview) -> dict[int, memoryview]:
    if bytes(heap[:5]) != b"GCOL\x01":
        raise damaged("heap of strings")
    rest, objects = heap[16 : int.from_bytes(heap[8:16], "little")], {}
    while len(rest) >= 16:
        number, size = struct.unpack_from("<H6xQ", rest)
        if not number:  # The free space, which comes last.
            break
        objects[number], rest = rest[16 : 16 + size], rest[16 + size + -size % 8 :]
    return objects
