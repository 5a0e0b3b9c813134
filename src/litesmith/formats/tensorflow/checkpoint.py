"""Checkpoints (TensorBundles): an index, and shards that hold the tensors' bytes one after another."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import google_crc32c
import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.limits import check_shape
from litesmith.formats.mapped import MappedFile
from litesmith.formats.protobuf.wire import read_varint
from litesmith.formats.tensorflow import protos
from litesmith.formats.tensorflow.table import masked, read_table, write_table

Array: TypeAlias = "np.ndarray[Any, Any]"

_ALIGNMENT = 64
_WHOLE_AXIS = -1


class Checkpoint:
    """The files `prefix.index` and `prefix.data-*`."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        index = Path(f"{prefix}.index")
        try:
            self._entries = read_table(index.read_bytes())
            header = protos.parse("BundleHeaderProto", self._entries.pop(b"", b""))
        except OSError as error:
            raise _unreadable(index, error) from None
        except ConversionError as error:
            error.file = str(index)
            raise
        if header.endianness:
            raise ConversionError("the checkpoint is big-endian, which litesmith does not read", file=str(index))
        self._shard_count = header.num_shards
        self._shards: dict[int, MappedFile] = {}

    def tensor(self, key: str) -> StoredTensor:
        return StoredTensor(self, key, self.entry(key, key.encode()))

    def entry(self, name: str, key: bytes) -> protos.Message:
        if key not in self._entries:
            raise ConversionError(
                f"the checkpoint has no tensor '{name}'",
                hint="the variables folder belongs to another model; export the SavedModel again",
                file=f"{self.prefix}.index",
            )
        return protos.parse("BundleEntryProto", self._entries[key])

    def shard_path(self, number: int) -> Path:
        return _shard_path(self.prefix, number, self._shard_count)

    def shard(self, number: int) -> MappedFile:
        if number not in self._shards:
            try:
                self._shards[number] = MappedFile.open(self.shard_path(number))
            except OSError as error:
                raise _unreadable(self.shard_path(number), error) from None
        return self._shards[number]


class StoredTensor:
    """A tensor in a checkpoint. Its bounds are checked at once, and its checksum on the first read."""

    __slots__ = ("_checkpoint", "_entry", "_is_checked", "_slices", "data_type", "name", "shape")

    def __init__(self, checkpoint: Checkpoint, name: str, entry: protos.Message) -> None:
        self.name = name
        self.data_type: int = entry.dtype
        self.shape: tuple[int, ...] = tuple([dim.size for dim in entry.shape.dim])
        self._checkpoint = checkpoint
        self._entry = entry
        self._is_checked = False
        check_shape(self.shape, f"the checkpoint's tensor '{name}'")
        if min(entry.offset, entry.size) < 0:
            raise self._damaged("has a negative size")
        self._slices = [self._slice(piece.extent) for piece in entry.slices]
        if self._slices:
            if sum(math.prod(part.shape) for _, part in self._slices) != math.prod(self.shape):
                raise self._damaged("lacks some of its slices")
        elif entry.size < math.prod(self.shape):
            raise self._damaged("has a size that does not fit its shape")
        elif entry.offset + entry.size > len(checkpoint.shard(entry.shard_id).data):
            raise self._damaged("lies past the end of the file, which is truncated")

    def read(self, dtype: np.dtype[Any]) -> Array:
        """The elements. Strings are read as objects of type `bytes`."""
        if self._slices:
            whole = np.zeros(self.shape, dtype)
            for where, part in self._slices:
                whole[where] = part.read(dtype)
            return whole
        if dtype.hasobject:
            return self._read_strings()
        array = self._file_for(dtype).array(dtype, self._entry.offset, self._entry.size)
        if not self._is_checked:
            self._check(google_crc32c.value(array.view(np.uint8)))
        return array.reshape(self.shape)

    def pieces(self, dtype: np.dtype[Any]) -> Iterator[Array]:
        if self._slices or dtype.hasobject:
            yield self.read(dtype)
            return
        crc = 0
        for piece in self._file_for(dtype).pieces(dtype, self._entry.offset, self._entry.size):
            if not self._is_checked:
                crc = google_crc32c.extend(crc, piece.view(np.uint8))
            yield piece
        if not self._is_checked:
            self._check(crc)

    def _file_for(self, dtype: np.dtype[Any]) -> MappedFile:
        if self._entry.size != math.prod(self.shape) * dtype.itemsize:
            raise self._damaged("has a size that does not fit its shape")
        return self._checkpoint.shard(self._entry.shard_id)

    def _read_strings(self) -> Array:
        """Reads a string tensor, which is stored as the lengths, their checksum, and then the bytes."""
        entry = self._entry
        data = self._checkpoint.shard(entry.shard_id).data[entry.offset : entry.offset + entry.size]
        lengths, position = [], 0
        for _ in range(math.prod(self.shape)):
            length, position = read_varint(data, position)
            lengths.append(length & 0xFFFFFFFF)
        self._check(google_crc32c.value(struct.pack(f"<{len(lengths)}I", *lengths) + data[position:]))
        position += 4
        strings = np.empty(len(lengths), object)
        strings[:] = [data[position : (position := position + length)] for length in lengths]
        return strings.reshape(self.shape)

    def _slice(self, extents: Iterable[protos.Message]) -> tuple[tuple[slice, ...], StoredTensor]:
        bounds = [(e.start, e.length if e.HasField("length") else _WHOLE_AXIS) for e in extents]
        if len(bounds) != len(self.shape):
            raise self._damaged("has a slice that does not fit it")
        entry = self._checkpoint.entry(self.name, _slice_key(self.name, bounds))
        where = tuple(slice(start, None if length == _WHOLE_AXIS else start + length) for start, length in bounds)
        if entry.slices or sliced_shape(self.shape, where) != tuple(dim.size for dim in entry.shape.dim):
            raise self._damaged("has a slice that does not fit it")
        return where, StoredTensor(self._checkpoint, self.name, entry)

    def _check(self, crc: int) -> None:
        if masked(crc) != self._entry.crc32c:
            raise self._damaged("does not match its checksum, so the file is damaged")
        self._is_checked = True

    def _damaged(self, what: str) -> ConversionError:
        file = str(self._checkpoint.shard_path(self._entry.shard_id))
        return ConversionError(f"the tensor '{self.name}' {what}", hint="copy or export the model again", file=file)


def sliced_shape(shape: tuple[int, ...], where: tuple[slice, ...]) -> tuple[int, ...]:
    return tuple(len(range(size)[axis]) for size, axis in zip(shape, where, strict=True))


class NewTensor(NamedTuple):
    """A numeric tensor to write, whose elements come a piece at a time."""

    key: str
    data_type: int
    shape: tuple[int, ...]
    pieces: Iterable[Array]


def write_checkpoint(prefix: Path, tensors: Iterable[NewTensor]) -> None:
    entries = {b"": protos.new("BundleHeaderProto", num_shards=1, version={"producer": 1}).SerializeToString()}
    with _shard_path(prefix, 0, 1).open("wb") as shard:
        for tensor in tensors:
            shard.write(bytes(-shard.tell() % _ALIGNMENT))
            offset, crc = shard.tell(), 0
            for piece in tensor.pieces:
                stored = np.ascontiguousarray(piece).reshape(-1).view(np.uint8)
                crc = google_crc32c.extend(crc, stored)
                shard.write(stored.data)
            entries[tensor.key.encode()] = protos.new(
                "BundleEntryProto",
                dtype=tensor.data_type,
                shape={"dim": [{"size": size} for size in tensor.shape]},
                offset=offset,
                size=shard.tell() - offset,
                crc32c=masked(crc),
            ).SerializeToString()
    Path(f"{prefix}.index").write_bytes(write_table(entries))


def _shard_path(prefix: Path, number: int, count: int) -> Path:
    return Path(f"{prefix}.data-{number:05}-of-{count:05}")


def _unreadable(path: Path, error: OSError) -> ConversionError:
    hint = "a SavedModel needs its whole variables folder"
    return ConversionError(f"the weights cannot be read: {error.strerror}", hint=hint, file=str(path))


def _slice_key(name: str, bounds: list[tuple[int, int]]) -> bytes:
    """The key of one part of a partitioned variable, in an encoding that sorts as its parts do."""
    rank = bytes((1, len(bounds))) if bounds else b"\0"
    numbers = b"".join(_ordered(number) for bound in bounds for number in bound)
    return b"\0" + name.encode() + b"\0\x01" + rank + numbers


def _ordered(number: int) -> bytes:
    """Encodes a signed number as TensorFlow's OrderedCode does: in n bytes, whose first n bits give n."""
    size = max(number, ~number).bit_length() // 7 + 1
    length_bits = ((1 << size) - 1) << 7 * size
    return (number % (1 << 8 * size) ^ length_bits).to_bytes(size, "big")
