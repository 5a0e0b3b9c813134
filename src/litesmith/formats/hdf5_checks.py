"""Finds the damage that the HDF5 library would answer with an endless loop, or by taking all the memory."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from litesmith.errors import ConversionError

HEAP_SIGNATURE = b"GCOL\x01"

_ATTRIBUTE, _CONTINUATION = 0x0C, 0x10  # Kinds of message in an object's header.
_VARIABLE_LENGTH = 9  # A class of data types.


def check_heap(file: memoryview, start: int) -> None:
    """HDF5 walks a heap of strings by each object's own size, and would never end on one that takes no room."""
    end = min(start + int.from_bytes(file[start + 8 : start + 16], "little"), len(file))
    place = start + 16
    while place + 16 <= end:
        index, size = struct.unpack_from("<H6xQ", file, place)
        room = 16 + size + -size % 8 if index else size  # Object 0 is the free space, and counts its own header.
        if not 0 < room <= end - place:
            raise _damaged("heap of strings")
        place += room


def check_attributes(file: memoryview, header: int) -> None:
    """HDF5 clears as much memory as a string claims to need before it looks whether the file holds so much."""
    for message in _attribute_messages(file, header):
        version, *sizes = struct.unpack_from("<Bx3H", message)
        name_size, type_size, space_size = (size + -size % 8 if version == 1 else size for size in sizes)
        type = message[8 + (version == 3) + name_size :]
        if len(type) >= 16 and type[0] & 0xF == _VARIABLE_LENGTH:
            (element_size,) = struct.unpack_from("<I", type, 12)
            strings = type[type_size + space_size :]
            lengths = struct.iter_unpack("<I12x", strings[: len(strings) // 16 * 16])
            if any(max(length, 1) * element_size > len(file) for (length,) in lengths):
                raise _damaged("list of attributes")


def _attribute_messages(file: memoryview, header: int) -> Iterator[memoryview]:
    """Only those in a header of version 1. Later ones have checksums, by which HDF5 finds damage itself."""
    version, size = struct.unpack_from("<B7xI", file, header)
    blocks = [(header + 16, size)] if version == 1 else []
    for place, size in blocks:  # It grows on the way.
        end = min(place + size, len(file))
        while place + 8 <= end:
            kind, length = struct.unpack_from("<2H", file, place)
            message, place = file[place + 8 : place + 8 + length], place + 8 + length
            if kind == _ATTRIBUTE:
                yield message
            elif kind == _CONTINUATION and (block := struct.unpack_from("<2Q", message)) not in blocks:
                blocks.append(block)


def _damaged(what: str) -> ConversionError:
    return ConversionError(f"the HDF5 file's {what} is damaged", hint="copy or save the model again")
