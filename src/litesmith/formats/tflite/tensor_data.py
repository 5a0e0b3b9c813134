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
"""The size of an output block: small enough to stay in the cache until it is written."""

_TILE_ROWS, _TILE_COLUMNS, _TILE_PADDING = 128, 256, 16


def row_major_blocks(array: Array) -> Iterator[Array]:
    """Flat arrays that hold the elements in order. A transposed or broadcast array is never copied whole."""
    if array.flags.c_contiguous or array.nbytes <= BLOCK_BYTES // 8:
        yield array.ravel()
        return
    array = _with_fewest_axes(array)
    if array.ndim == 2 and array.strides[0] == array.itemsize:
        yield from _transposed_blocks(array)
    elif rows := BLOCK_BYTES * len(array) // array.nbytes:
        yield from (array[start : start + rows].ravel() for start in range(0, len(array), rows))
    else:
        yield from itertools.chain.from_iterable(map(row_major_blocks, array))


def _with_fewest_axes(array: Array) -> Array:
    """Returns a view with contiguous axes merged. An OHWI view of an HWIO filter so becomes a matrix."""
    array = array.squeeze()
    shape = [array.shape[0]]
    for size, stride, outer_stride in zip(array.shape[1:], array.strides[1:], array.strides, strict=False):
        shape.append(shape.pop() * size if outer_stride == stride * size else size)
    return array.reshape(shape)


def _transposed_blocks(matrix: Array) -> Iterator[Array]:
    """Transposes through a small padded tile, since a column of a power-of-two matrix maps to one cache set."""
    tile = np.empty((_TILE_COLUMNS, _TILE_ROWS + _TILE_PADDING), matrix.dtype)
    for first in range(0, len(matrix), _TILE_ROWS):
        rows = matrix[first : first + _TILE_ROWS]
        block = np.empty(rows.shape, matrix.dtype)
        for start in range(0, rows.shape[1], _TILE_COLUMNS):
            columns = rows[:, start : start + _TILE_COLUMNS].T
            staged = tile[: len(columns), : len(rows)]
            staged[...] = columns
            block[:, start : start + _TILE_COLUMNS] = staged.T
        yield block.ravel()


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
    """Encodes a string tensor: the count, the offset of each string and of the end, and then the strings."""
    offsets = itertools.accumulate(map(len, strings), initial=4 * (len(strings) + 2))
    return struct.pack(f"<{len(strings) + 2}i", len(strings), *offsets) + b"".join(strings)


def unpack_strings(data: memoryview, count: int) -> list[bytes]:
    if len(data) < 4 * (count + 2):
        raise DamagedError("a string tensor is cut short")
    stored, *offsets = struct.unpack_from(f"<{count + 2}i", data)
    if stored != count or offsets != sorted(offsets) or offsets[0] < 0 or offsets[-1] > len(data):
        raise DamagedError("a string tensor's index is wrong")
    return [bytes(data[start:stop]) for start, stop in itertools.pairwise(offsets)]
