"""LevelDB's table format, in which a checkpoint keeps its index: sorted keys, in blocks with checksums."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping

import google_crc32c

from litesmith.errors import ConversionError
from litesmith.formats.protobuf.wire import read_varint, varint

_MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER_SIZE = 48
_UNCOMPRESSED = b"\0"


def masked(crc: int) -> int:
    """A CRC as it is stored: rotated and offset, so that data which holds CRCs does not weaken it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_table(data: bytes) -> dict[bytes, bytes]:
    if len(data) < _FOOTER_SIZE or not data.endswith(_MAGIC):
        raise _damaged()
    position = len(data) - _FOOTER_SIZE
    for _ in range(2):  # The offset and the size of the meta-index, which is empty.
        position = read_varint(data, position)[1]
    index = _block(data, data[position:])
    return dict(entry for _, handle in _entries(index) for entry in _entries(_block(data, handle)))


def write_table(entries: Mapping[bytes, bytes]) -> bytes:
    """Encodes a table as a single block in which every entry is a restart point."""
    table = bytearray()
    data_handle = _append_block(table, entries)
    handles = _append_block(table, {}) + _append_block(table, {max(entries): data_handle})
    return bytes(table + handles.ljust(_FOOTER_SIZE - len(_MAGIC), b"\0") + _MAGIC)


def _block(data: bytes, handle: bytes) -> bytes:
    start, position = read_varint(handle, 0)
    stop = start + read_varint(handle, position)[0]
    if struct.pack("<I", masked(google_crc32c.value(data[start : stop + 1]))) != data[stop + 1 : stop + 5]:
        raise _damaged()
    if data[stop : stop + 1] != _UNCOMPRESSED:
        raise ConversionError("the checkpoint's index is compressed, which TensorFlow never does")
    return data[start:stop]


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    stop = len(block) - 4 * (1 + int.from_bytes(block[-4:], "little"))
    key, position = b"", 0
    while position < stop:
        shared, position = read_varint(block, position)
        unshared, position = read_varint(block, position)
        size, position = read_varint(block, position)
        key = key[:shared] + block[position : position + unshared]
        position += unshared + size
        yield key, block[position - size : position]


def _append_block(table: bytearray, entries: Mapping[bytes, bytes]) -> bytes:
    block, restarts = bytearray(), []
    for key, value in sorted(entries.items()):
        restarts.append(len(block))
        block += varint(0) + varint(len(key)) + varint(len(value)) + key + value
    restarts = restarts or [0]
    block += struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
    handle = varint(len(table)) + varint(len(block))
    block += _UNCOMPRESSED
    table += block + struct.pack("<I", masked(google_crc32c.value(bytes(block))))
    return handle


def _damaged() -> ConversionError:
    return ConversionError("the checkpoint's index is truncated or damaged")
