"""A file's buffers. They are numbered while the tables are built, and computed one at a time as they are written."""

from __future__ import annotations

import contextlib
import itertools
import struct
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import BinaryIO

import numpy as np

from litesmith.errors import InternalError
from litesmith.formats.tflite.flatbuffer import Row, Slot
from litesmith.formats.tflite.schema import BUFFER_ALIGNMENT
from litesmith.formats.tflite.tensor_data import pack_bits, pack_strings, row_major_blocks
from litesmith.ir import Array, Dense
from litesmith.ir.attributes import string_bytes
from litesmith.ir.dense import SMALL
from litesmith.ir.dtypes import STRING

_PREFIX_BYTES = 1024
_BACKGROUND_BYTES = 1 << 25  # For less, a second thread saves less time than importing its executor takes.


class _Buffer:
    __slots__ = ("data", "size", "slot")

    def __init__(self, data: bytes | Dense) -> None:
        self.data = data
        self.size = len(data) if isinstance(data, bytes) else (data.size * data.dtype.bits + 7) // 8
        self.slot = Slot()

    def blocks(self) -> Iterator[Array]:
        if isinstance(self.data, bytes):
            return iter((np.frombuffer(self.data, np.uint8),))
        return _blocks_of(self.data)


def _blocks_of(dense: Dense) -> Iterator[Array]:
    """Yields a constant's bytes in blocks. Nothing is computed until the first block is requested."""
    pieces = (piece.astype(dense.dtype.numpy, copy=False) for piece in dense.pieces())
    blocks: Iterator[Array] = itertools.chain.from_iterable(map(row_major_blocks, pieces))
    if dense.dtype.bits < 8:
        blocks = pack_bits(blocks, dense.dtype.bits)
    yield from (block.view(np.uint8) for block in blocks if block.size)


class Buffers:
    """The buffers of a file, deduplicated. Buffer 0 is the empty one of tensors that are not constant."""

    def __init__(self) -> None:
        self._buffers: list[_Buffer] = []
        self._numbers: dict[Hashable, int] = {}

    def add(self, data: bytes | Dense) -> int:
        if isinstance(data, Dense):
            if data.dtype is STRING:
                strings = data.array().ravel().tolist()
                data = pack_strings(list(map(string_bytes, strings)))
            elif data.size <= SMALL:
                blocks = _blocks_of(data) if data.dtype.bits < 8 else (data.array(),)
                data = b"".join([block.tobytes() for block in blocks])
        if not data:
            return 0
        key = data if isinstance(data, bytes) else data.key()
        if key not in self._numbers:
            self._buffers.append(_Buffer(data))
            self._numbers[key] = len(self._buffers)
        return self._numbers[key]

    @property
    def size(self) -> int:
        """An upper bound on the bytes that follow the tables."""
        return sum(buffer.size + BUFFER_ALIGNMENT + 4 for buffer in self._buffers)

    def rows(self, *, outside: bool) -> list[Row]:
        """Returns the Buffer tables. With `outside`, large buffers are found by file offset, which may pass 2 GB."""
        return [{}] + [
            {"offset": buffer.slot, "size": buffer.size} if outside and _is_large(buffer) else {"data": buffer.slot}
            for buffer in self._buffers
        ]

    def write(self, tables: bytearray, file: BinaryIO, *, outside: bool) -> None:
        """Reserves space for the tables, writes the buffers, and then writes the tables with their offsets patched."""
        origin = file.tell()
        file.write(bytes(len(tables)))
        # The small ones come first, to stay within reach of 32-bit offsets.
        end = _write_each(
            [b for b in self._buffers if not _is_large(b)], tables, len(tables), file.write, outside=False
        )
        with _writer(file, self.size) as write:
            end = _write_each([b for b in self._buffers if _is_large(b)], tables, end, write, outside=outside)
        # Kernels may read a vector's width past the end of a tensor.
        file.write(bytes(BUFFER_ALIGNMENT + -end % BUFFER_ALIGNMENT))
        stop = file.tell()
        file.seek(origin)
        file.write(tables)
        file.seek(stop)


def _writer(file: BinaryIO, size: int) -> contextlib.AbstractContextManager[Callable[[memoryview], int]]:
    if size < _BACKGROUND_BYTES:
        return contextlib.nullcontext(file.write)
    from litesmith.formats.background import background_writer

    return background_writer(file)


def _write_each(
    buffers: list[_Buffer], tables: bytearray, end: int, write: Callable[[memoryview], int], *, outside: bool
) -> int:
    """Appends buffers to a file of `end` bytes, and points the tables to them. Returns the file's new size."""
    sizes = Counter(buffer.size for buffer in buffers if _is_large(buffer))
    written = _Deduplicator()
    for buffer in buffers:
        padding = -(end + 4) % BUFFER_ALIGNMENT
        start = fresh = end + padding + 4
        blocks: Iterable[Array] = buffer.blocks()
        if sizes[buffer.size] > 1:
            start, blocks = written.place(buffer, fresh)
        if start == fresh:
            write(memoryview(bytes(padding) + struct.pack("<I", min(buffer.size, 0xFFFFFFFF))))
            count = sum(write(block.data) for block in blocks)
            if count != buffer.size:
                raise InternalError(f"a constant of {buffer.size} bytes gave {count}")
            end = start + count
        if outside:
            struct.pack_into("<Q", tables, buffer.slot.position, start)
        else:
            struct.pack_into("<I", tables, buffer.slot.position, start - 4 - buffer.slot.position)
    return end


def _is_large(buffer: _Buffer) -> bool:
    return isinstance(buffer.data, Dense)


class _Deduplicator:
    """Deduplicates large buffers. Only those with the same size and prefix are hashed, so most are read once."""

    def __init__(self) -> None:
        self._unhashed: dict[tuple[int, bytes], tuple[_Buffer, int] | None] = {}
        self._by_digest: dict[bytes, int] = {}

    def place(self, buffer: _Buffer, fresh: int) -> tuple[int, Iterable[Array]]:
        """Returns the offset of an equal buffer, or else `fresh`, and this buffer's blocks."""
        blocks = buffer.blocks()
        first = next(blocks)
        key = buffer.size, first[:_PREFIX_BYTES].tobytes()
        if key not in self._unhashed:
            self._unhashed[key] = buffer, fresh
            return fresh, itertools.chain((first,), blocks)
        if earlier := self._unhashed[key]:
            self._by_digest[_digest(earlier[0].blocks())] = earlier[1]
            self._unhashed[key] = None
        return self._by_digest.setdefault(_digest(itertools.chain((first,), blocks)), fresh), buffer.blocks()


def _digest(blocks: Iterable[Array]) -> bytes:
    import hashlib

    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block.data)
    return digest.digest()
