"""TFRecord files: each record is its length, its bytes, and a checksum of either."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

from litesmith.errors import ConversionError
from litesmith.formats.tensorflow.table import masked


def record(data: bytes) -> bytes:
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def read_records(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while length := file.read(8):
            if file.read(4) != _checksum(length):
                raise ConversionError("this is no TFRecord file, or it is damaged", file=str(path))
            data = file.read(min(int.from_bytes(length, "little"), path.stat().st_size))
            if file.read(4) != _checksum(data):
                raise ConversionError("a record is truncated or damaged", file=str(path))
            yield data


def _checksum(data: bytes) -> bytes:
    return struct.pack("<I", masked(google_crc32c.value(data)))
