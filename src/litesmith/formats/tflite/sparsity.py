"""Sparse constants. Each axis is dense or compressed, and blocks add axes after the tensor's own."""

from __future__ import annotations

import numpy as np

from litesmith.formats.tflite import schema
from litesmith.formats.tflite.flatbuffer import DamagedError, View
from litesmith.formats.tflite.tensor_data import Array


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
