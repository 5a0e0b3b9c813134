"""TFRecord files, compressed with zlib: each record is its length, its bytes, and a checksum of either."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

from litesmith.errors import ConversionError
from litesmith.formats.limits import unpacking_limit
from litesmith.formats.tensorflow.table import masked


class RecordWriter:
    """Appends records to a file. It keeps no descriptor open, so hundreds of writers can exist at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._compressor = zlib.compressobj(level=1)

    def add(self, data: bytes) -> None:
        length = struct.pack("<Q", len(data))
        self._append(self._compressor.compress(length + _checksum(length) + data + _checksum(data)))

    def close(self) -> None:
        self._append(self._compressor.flush())

    def _append(self, data: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(data)


def read_records(path: Path) -> Iterator[bytes]:
    data, position = _unpacked(path), 0
    while position < len(data):
        length, start = data[position : position + 8], position + 12
        stop = start + int.from_bytes(length, "little")
        record = data[start:stop]
        if data[start - 4 : start] != _checksum(length) or data[stop : stop + 4] != _checksum(record):
            raise ConversionError("a record is truncated or damaged", file=str(path))
        yield record
        position = stop + 4


def _unpacked(path: Path) -> bytes:
    """Decompresses a file, which has one zlib stream for each process that appended to it."""
    packed, data = path.read_bytes(), b""
    limit = unpacking_limit(len(packed))
    while packed:
        stream = zlib.decompressobj()
        try:
            data += stream.decompress(packed, limit.most + 1)
        except zlib.error:
            raise ConversionError("this is no compressed TFRecord file, or it is damaged", file=str(path)) from None
        limit.check(len(data))
        packed = stream.unused_data
    return data


def _checksum(data: bytes) -> bytes:
    return struct.pack("<I", masked(google_crc32c.value(data)))
