"""Sparse constants. Each axis is dense or compressed, and blocks add axes after the tensor's own."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from litesmith.formats.tflite import schema
from litesmith.formats.tflite.flatbuffer import DamagedError, Row, View
from litesmith.formats.tflite.tensor_data import Array

_BLOCK_SIZES = (2, 4, 8, 16)
_INDEX_TYPES: dict[int, np.dtype[np.integer]] = {
    3: np.dtype(np.uint8),
    2: np.dtype(np.uint16),
    1: np.dtype(np.int32),
}  # By their tags, narrowest first.


class Layout(NamedTuple):
    """An encoding that lists, along `axis`, the blocks that are not all zero. A block is a run along `block_axis`."""

    axis: int
    block_axis: int = 0
    block_size: int = 1


def layouts_of(shape: tuple[int, ...]) -> list[Layout]:
    """The encodings that may suit weights: those along their input and their output channels."""
    ends = (len(shape) - 1, 0)
    blocks = [(axis, size) for axis, size in itertools.product(ends, _BLOCK_SIZES) if shape[axis] % size == 0]
    return [Layout(axis, *block) for axis in ends for block in ((), *blocks)]


def encoded_bytes(kept: Array, layout: Layout, itemsize: int) -> tuple[int, int]:
    """The bytes of the values and of the indices of a tensor that is not zero where `kept` is set."""
    blocks = _blocks(kept, layout).any(-1)
    count, length = int(blocks.sum()), blocks.shape[-1]
    segments = (math.prod(blocks.shape[:-1]) + 1) * _INDEX_TYPES[_index_tag(count)].itemsize
    return count * layout.block_size * itemsize, segments + count * _INDEX_TYPES[_index_tag(length - 1)].itemsize


def encode(dense: Array, layout: Layout) -> tuple[Array, Row]:
    """The values to store, and the tensor's `sparsity` table."""
    blocks = _blocks(dense, layout)
    kept = (blocks != 0).any(-1)
    kept.flat[0] |= not kept.any()  # A tensor with an empty buffer is no constant.
    rows = kept.reshape(-1, kept.shape[-1])
    compressed: dict[str, object] = {"format": "SPARSE_CSR"}
    for name, vector in (("array_segments", np.append(0, rows.sum(1).cumsum())), ("array_indices", rows.nonzero()[1])):
        tag = _index_tag(int(vector.max()))
        compressed |= {f"{name}_type": tag, name: (schema.SPARSE_INDICES[tag], {"values": vector.tolist()})}
    is_blocked = layout.block_size > 1
    outer = [{"dense_size": size} for size in kept.shape[:-1]]
    return blocks[kept].ravel(), {
        "traversal_order": [*_order(dense.ndim, layout), *[dense.ndim] * is_blocked],
        "block_map": [layout.block_axis] * is_blocked,
        "dim_metadata": [*outer, compressed, *[{"dense_size": layout.block_size}] * is_blocked],
    }


def _order(rank: int, layout: Layout) -> list[int]:
    return [*(axis for axis in range(rank) if axis != layout.axis), layout.axis]


def _blocks(array: Array, layout: Layout) -> Array:
    """`array` with its axes in the order of their traversal, and one more for the elements of a block."""
    axis = layout.block_axis
    split = array.reshape(*array.shape[:axis], -1, layout.block_size, *array.shape[axis + 1 :])
    return np.moveaxis(split, axis + 1, -1).transpose(*_order(array.ndim, layout), array.ndim)


def _index_tag(largest: int) -> int:
    return next(tag for tag, dtype in _INDEX_TYPES.items() if largest <= np.iinfo(dtype).max)


def densify(values: Array, shape: tuple[int, ...], sparsity: View) -> Array:
    order, blocked_axes, levels = sparsity["traversal_order"], sparsity["block_map"], sparsity["dim_metadata"]
    if sorted(order) != list(range(len(shape) + len(blocked_axes))) or len(levels) != len(order):
        raise DamagedError("a sparse tensor's axes do not match its shape")
    dense = np.zeros(shape, values.dtype)
    coordinates: dict[int, Array] = {}
    count = 1
    try:
        for axis, level in zip(order, levels, strict=True):
            children, indices = _children(level, count, dense.size)
            coordinates = {outer: np.repeat(place, children) for outer, place in coordinates.items()} | {axis: indices}
            count = len(indices)
        for inner, axis in enumerate(blocked_axes, len(shape)):
            coordinates[axis] = coordinates[axis] * levels[order.index(inner)]["dense_size"] + coordinates[inner]
        dense[tuple(coordinates[axis] for axis in range(len(shape)))] = values[:count]
    except (LookupError, ValueError) as error:
        raise DamagedError("a sparse tensor's indices do not match its shape") from error
    return dense


def _children(level: View, parents: int, most: int) -> tuple[Array | int, Array]:
    """Returns the number of children of each entry of the level above, and the children's indices."""
    if level["format"] == "DENSE":
        if max(parents, 1) * level["dense_size"] > max(most, 1):
            raise ValueError
        return level["dense_size"], np.tile(np.arange(level["dense_size"]), parents)
    segments, indices = _vector(level, "array_segments"), _vector(level, "array_indices")
    if segments[-1] - segments[0] != len(indices) or (np.diff(segments) < 0).any():
        raise ValueError
    return np.diff(segments), indices


def _vector(level: View, name: str) -> Array:
    table = level.member(name, schema.SPARSE_INDICES[level[f"{name}_type"]])
    return np.array(table["values"] if table else (), np.int64)
