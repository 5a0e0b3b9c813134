"""Finds a message's fields without parsing them, so that weights and unused functions are never copied."""

from __future__ import annotations

import mmap
from typing import TypeAlias

from litesmith.errors import ConversionError

Bytes: TypeAlias = bytes | mmap.mmap
Span: TypeAlias = tuple[int, int]

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


def damaged() -> ConversionError:
    return ConversionError("the file is truncated or damaged: it is no valid protobuf")


def fields(data: Bytes, start: int, stop: int) -> list[tuple[int, int, int]]:
    """The number of each field in `data[start:stop]`, and where its payload starts and stops."""
    found = []
    position = start
    while position < stop:
        tag, start = read_varint(data, position)
        kind = tag & 7
        if kind == _DELIMITED:
            size, start = read_varint(data, start)
            position = start + size
        elif kind == _VARINT:
            position = read_varint(data, start)[1]
        elif kind in (_FIXED32, _FIXED64):
            position = start + (4 if kind == _FIXED32 else 8)
        else:
            raise damaged()
        if position > stop or tag < 8:
            raise damaged()
        found.append((tag >> 3, start, position))
    return found


def spans(data: Bytes, message: Span, number: int) -> list[Span]:
    return [(start, stop) for found, start, stop in fields(data, *message) if found == number]


def first_field(data: Bytes, position: int) -> Span:
    """The payload of the string or message that the message at `position` starts with."""
    size, start = read_varint(data, position + 1)
    return start, start + size


def read_varint(data: Bytes, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    try:
        value = data[position]
        if value < 0x80:
            return value, position + 1
        value &= 0x7F
        for count in range(1, 10):
            byte = data[position + count]
            value |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                return value, position + count + 1
    except IndexError:
        pass
    raise damaged()


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes((*encoded, value))
