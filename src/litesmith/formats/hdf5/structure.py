"""Walks the groups of a plain HDF5 file: superblock 0, object headers of version 1, and arrays in one piece."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from litesmith.errors import ConversionError
from litesmith.formats import limits

COPY_AGAIN = "copy or save the model again"

_SUPERBLOCK = b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08"  # Every part has version 0, and addresses take 8 bytes.
_NOWHERE = 2**64 - 1
_LONGEST_PATH = 4096
_SHARED, _SHARED_PARTS = 0x2, 0x3  # Flags of a message and of an attribute, for what is stored elsewhere.
_SOFT_LINK, _CONTIGUOUS, _NULL_SPACE = 2, 1, 2  # Kinds of member, of layout and of dataspace.


class _Message(IntEnum):
    DATASPACE = 0x01
    DATATYPE = 0x03
    EXTERNAL_FILES = 0x07
    LAYOUT = 0x08
    ATTRIBUTE = 0x0C
    CONTINUATION = 0x10
    SYMBOL_TABLE = 0x11


class NotPlainError(Exception):
    """The file has a feature that is not read here, such as compression or a newer kind of group."""


class Elements(NamedTuple):
    """Where the elements of an array or an attribute lie. `size` bytes are set aside for them."""

    datatype: bytes
    shape: tuple[int, ...]
    start: int
    size: int


class Entry(NamedTuple):
    """A group, or else an array."""

    attributes: dict[str, Elements]
    array: Elements | None


def damaged(what: str) -> ConversionError:
    return ConversionError(f"the HDF5 file's {what} is damaged", hint=COPY_AGAIN)


def read_entries(file: memoryview) -> dict[str, Entry]:
    """Each entry by its path. The root's is empty."""
    if file[: len(_SUPERBLOCK)] != _SUPERBLOCK:
        raise NotPlainError
    try:
        return _Walk(file).entries()
    except (struct.error, OverflowError, KeyError):
        raise damaged("structure") from None


class _Walk:
    def __init__(self, file: memoryview) -> None:
        self._file = file
        self._visited: set[int] = set()

    def entries(self) -> dict[str, Entry]:
        base, end, root = self._read("<24xQ8xQ16xQ", 0)
        if end > len(self._file):
            raise ConversionError("the HDF5 file is cut short", hint=COPY_AGAIN)
        if base:
            raise NotPlainError
        entries, pending = {}, [("", root)]
        for path, header in pending:  # It grows on the way.
            if len(path) > _LONGEST_PATH:
                raise damaged("list of names")
            entries[path], members = self._entry(header)
            pending += ((f"{path}/{name}" if path else name, member) for name, member in members)
        return entries

    def _entry(self, header: int) -> tuple[Entry, list[tuple[str, int]]]:
        places: dict[int, int] = {}
        attributes: dict[str, Elements] = {}
        for kind, start, size in self._messages(header):
            places[kind] = start
            if kind == _Message.ATTRIBUTE:
                name, attributes[name] = self._attribute(start, size)
        if _Message.SYMBOL_TABLE in places:
            return Entry(attributes, None), list(self._members(*self._read("<2Q", places[_Message.SYMBOL_TABLE])))
        if _Message.LAYOUT not in places or _Message.EXTERNAL_FILES in places:
            raise NotPlainError
        return Entry(attributes, self._array(places)), []

    def _messages(self, header: int) -> Iterator[tuple[int, int, int]]:
        """The kind, start and size of each message in an object's header."""
        version, size = self._read("<B7xI", header)
        if version != 1 and self._read("4s", header) != (b"OHDR",):
            raise damaged("structure")
        if version != 1 or header in self._visited:  # An object may have two names.
            raise NotPlainError
        self._visited.add(header)
        blocks = [(header + 16, size)]
        for place, size in blocks:  # It grows on the way.
            end = self._visit(place) + size
            while place < end:
                kind, length, flags = self._read("<HHB", place)
                start, place = place + 8, place + 8 + length
                if flags & _SHARED:
                    raise NotPlainError
                if place > end or end > len(self._file):
                    raise damaged("structure")
                if kind == _Message.CONTINUATION:
                    blocks.append(self._read("<2Q", start))
                yield kind, start, length

    def _members(self, tree: int, heap: int) -> Iterator[tuple[str, int]]:
        """The name and header of each member of a group, from the leaves of its B-tree."""
        signature, names_size, names = self._read("<4s4xQ8xQ", heap)
        if signature != b"HEAP":
            raise damaged("list of names")
        nodes = [tree]
        for node in nodes:  # It grows on the way.
            signature, count = self._read("<4s2xH", self._visit(node))
            if signature == b"TREE":
                nodes += self._read("<24x" + "8xQ" * count, node)
                continue
            if signature != b"SNOD":
                raise damaged("list of names")
            for place in range(node + 8, node + 8 + 40 * count, 40):
                offset, header, kind = self._read("<2QI", place)
                if kind == _SOFT_LINK:
                    raise NotPlainError
                yield self._name(names + offset, min(names_size - offset, _LONGEST_PATH)), header

    def _attribute(self, start: int, size: int) -> tuple[str, Elements]:
        version, flags, *sizes = self._read("<2B3H", start)
        if version not in (1, 2, 3):
            raise damaged("list of attributes")
        if version > 1 and flags & _SHARED_PARTS:
            raise NotPlainError
        name_size, type_size, space_size = (each + -each % 8 if version == 1 else each for each in sizes)
        name = start + 8 + (version == 3)
        datatype = name + name_size
        space = datatype + type_size
        data = space + space_size
        elements = Elements(bytes(self._file[datatype:space]), self._shape(space), data, start + size - data)
        return self._name(name, name_size), elements

    def _array(self, places: dict[int, int]) -> Elements:
        version, layout = self._read("<2B", places[_Message.LAYOUT])
        if (version, layout) != (3, _CONTIGUOUS):
            raise NotPlainError
        start, size = self._read("<2x2Q", places[_Message.LAYOUT])
        if not size:
            start = 0
        elif start == _NOWHERE:  # It was never written, and stands for its fill value.
            raise NotPlainError
        elif start + size > len(self._file):
            raise damaged("structure")
        datatype = places[_Message.DATATYPE]
        return Elements(
            bytes(self._file[datatype : datatype + 24]), self._shape(places[_Message.DATASPACE]), start, size
        )

    def _shape(self, place: int) -> tuple[int, ...]:
        version, rank, kind = self._read("<2BxB", place)
        if version == 2 and kind == _NULL_SPACE:
            return (0,)
        shape = self._read(f"<{8 if version == 1 else 4}x{rank}Q", place)
        limits.check_shape(shape, "an array")
        return shape

    def _name(self, start: int, most: int) -> str:
        name, end, _ = bytes(self._file[start : start + most]).partition(b"\0")
        if not name or not end:
            raise damaged("list of names")
        return name.decode(errors="replace")

    def _visit(self, place: int) -> int:
        """No part is used twice, so a second visit would be the start of an endless walk."""
        if place in self._visited:
            raise damaged("structure")
        self._visited.add(place)
        return place

    def _read(self, layout: str, place: int) -> tuple[Any, ...]:
        return struct.unpack_from(layout, self._file, place)
