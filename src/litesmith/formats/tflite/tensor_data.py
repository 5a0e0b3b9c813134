"""How a buffer holds a tensor's elements: row-major, with strings behind an index and small integers packed."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from litesmith.formats.tflite.flatbuffer import DamagedError

Array: TypeAlias = "np.ndarray[Any, Any]"

BLOCK_BYTES = 1 << 19
"""A block is made and written while it is still in the cache."""

_TILE = 128
"""A transposing copy reads this many cache lines in turn, and finds each still cached when it comes back."""


def row_major_blocks(array: Array) -> Iterator[Array]:
    """Flat arrays that hold the elements in order. A transposed or broadcast array is never copied whole."""
    if array.flags.c_contiguous:
        yield array.reshape(-1)
    elif array.nbytes <= BLOCK_BYTES:
        yield _contiguous(array)
    else:
        # Sixteen rows use all of each cache line that a transposed read brings in.
        least = 16 if array.strides[0] == array.itemsize else 0
        rows = max(least, BLOCK_BYTES * len(array) // array.nbytes)
        if rows:
            yield from (_contiguous(array[start : start + rows]) for start in range(0, len(array), rows))
        else:
            yield from itertools.chain.from_iterable(map(row_major_blocks, array))


def _contiguous(array: Array) -> Array:
    if array.shape[-1] <= _TILE or abs(array.strides[-1]) <= array.itemsize:
        return np.ascontiguousarray(array).reshape(-1)
    copy = np.empty(array.shape, array.dtype)
    for start in range(0, array.shape[-1], _TILE):
        copy[..., start : start + _TILE] = array[..., start : start + _TILE]
    return copy.reshape(-1)


def pack_bits(blocks: Iterable[Array], bits: int) -> Iterator[Array]:
    """Packs 2-bit or 4-bit integers, the first into a byte's lowest bits. Blocks may end within a byte."""
    per_byte = 8 // bits
    rest: Array = np.empty(0, np.uint8)
    for block in blocks:
        values = np.concatenate([rest, block.view(np.uint8) & ((1 << bits) - 1)])
        whole = len(values) - len(values) % per_byte
        rest = values[whole:]
        yield _pack_whole_bytes(values[:whole], bits)
    yield _pack_whole_bytes(np.pad(rest, (0, -len(rest) % per_byte)), bits)


def _pack_whole_bytes(values: Array, bits: int) -> Array:
    per_byte = 8 // bits
    packed = values[::per_byte].copy()
    for index in range(1, per_byte):
        packed |= values[index::per_byte] << (bits * index)
    return packed


def unpack_bits(data: memoryview, bits: int, count: int, *, signed: bool) -> Array:
    """The first `count` packed integers, one to a byte."""
    to_the_top = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    raised = (np.frombuffer(data, np.uint8)[:, None] << to_the_top).reshape(-1)[:count]
    return raised.view(np.int8 if signed else np.uint8) >> (8 - bits)


def pack_strings(strings: Sequence[bytes]) -> bytes:
    """A count, the offset of each string and of the end, then the strings."""
    offsets = itertools.accumulate(map(len, strings), initial=4 * (len(strings) + 2))
    return struct.pack(f"<{len(strings) + 2}i", len(strings), *offsets) + b"".join(strings)


def unpack_strings(data: memoryview, count: int) -> list[bytes]:
    if len(data) < 4 * (count + 2):
        raise DamagedError("a string tensor is cut short")
    stored, *offsets = struct.unpack_from(f"<{count + 2}i", data)
    if stored != count or offsets != sorted(offsets) or offsets[0] < 0 or offsets[-1] > len(data):
        raise DamagedError("a string tensor's index is wrong")
    return [bytes(data[start:stop]) for start, stop in itertools.pairwise(offsets)]
