"""A zip file whose uncompressed members are read in place."""

from __future__ import annotations

import contextlib
import functools
import struct
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats import limits
from litesmith.formats.mapped import MappedFile, Span

_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the member's name and of its extra field.


class MappedZip:
    """An open zip file. Its methods raise one of `archives.DAMAGE` if it is damaged."""

    def __init__(self, archive: zipfile.ZipFile, file: MappedFile, worker: ThreadPoolExecutor) -> None:
        self.names = archive.namelist()
        self._archive, self._file, self._worker = archive, file, worker
        self._unpacked = 0
        self._checksums: list[tuple[Future[int], int]] = []

    @staticmethod
    @contextlib.contextmanager
    def open(path: Path) -> Iterator[MappedZip]:
        """Opens the file. Another thread verifies the checksums of mapped members, which the block's end waits for."""
        with zipfile.ZipFile(path) as archive, ThreadPoolExecutor(max_workers=1) as worker:
            opened = MappedZip(archive, MappedFile.open(path), worker)
            try:
                yield opened
            finally:  # Damage explains any other error, so it takes that error's place.
                if any(found.result() != expected for found, expected in opened._checksums):
                    hint = "the file is damaged; copy it again"
                    raise ConversionError("the weights do not match their checksum", hint=hint)

    def read(self, name: str) -> bytes:
        self._unpacked += self._archive.getinfo(name).file_size
        limits.unpacking_limit(len(self._file.data)).check(self._unpacked)
        return self._archive.read(name)

    def span(self, name: str) -> Span:
        """A member's bytes, which stay readable after the file is closed."""
        member = self._archive.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED:
            return Span.whole(MappedFile(self.read(name)))
        start = member.header_offset + _LOCAL_HEADER.size
        if member.header_offset >= 0 and start <= len(self._file.data):
            start += sum(_LOCAL_HEADER.unpack_from(self._file.data, member.header_offset))
        if member.header_offset < 0 or start + member.file_size > len(self._file.data):
            raise EOFError(f"{name} is cut short")
        pieces = self._file.pieces(np.dtype(np.uint8), start, member.file_size)
        try:
            checksum = self._worker.submit(functools.reduce, lambda crc, piece: zlib.crc32(piece.data, crc), pieces, 0)
        except RuntimeError as error:  # There is no room for the thread's stack.
            raise MemoryError from error
        self._checksums.append((checksum, member.CRC))
        return Span(self._file, start, member.file_size)
