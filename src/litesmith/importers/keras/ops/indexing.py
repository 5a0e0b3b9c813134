"""Ops that pick, place or rank elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.limits import TABLE_ELEMENTS
from litesmith.importers.keras.ops.elementwise import cast, where
from litesmith.importers.keras.ops.shaping import (
    arange,
    broadcast_to,
    expand_dims,
    moveaxis,
    product_of,
    ravel,
    reshape,
    shape,
)
from litesmith.importers.keras.tensor import (
    Size,
    Tensor,
    TensorLike,
    as_classes,
    as_tensor,
    as_value,
    builder,
    size_values,
    tf_op,
)
from litesmith.ir import dtypes


def get_item(x: Tensor, key: Any) -> Tensor:
    return x[tuple(key) if isinstance(key, list) else key]  # JSON has turned the tuple into a list.


def gather(x: TensorLike, indices: TensorLike, axis: int = 0, batch_dims: int = 0) -> Tensor:
    """As `tf.gather`: an index is never negative."""
    params, picks = as_value(x), as_value(indices)
    picks = picks if picks.dtype is dtypes.I64 else builder().cast(picks, dtypes.I32)
    return Tensor(builder().gather(params, picks, axis % params.rank, batch_dims))


def take(x: TensorLike, indices: TensorLike, axis: int | None = None) -> Tensor:
    source, axis = (ravel(as_tensor(x)), 0) if axis is None else (as_tensor(x), axis)
    return gather(source, _from_front(indices, source.size(axis)), axis)


def take_along_axis(x: Tensor, indices: TensorLike, axis: int | None = None) -> Tensor:
    if axis is None:
        return take(x, indices)
    x, picks = moveaxis(x, axis, -1), moveaxis(_from_front(indices, x.size(axis)), axis, -1)
    rows = [picks.size(each) if x.shape[each] == 1 else x.size(each) for each in range(x.ndim - 1)]
    if x.shape[:-1] != picks.shape[:-1]:
        x, picks = broadcast_to(x, [*rows, x.size(-1)]), broadcast_to(picks, [*rows, picks.size(-1)])
    return moveaxis(gather(x, picks, -1, x.ndim - 1), -1, axis)


def _from_front(indices: TensorLike, length: Size) -> Tensor:
    picks = as_tensor(indices)
    return where(picks < 0, picks + length, picks)


def repeat(x: TensorLike, repeats: Size | Sequence[int], axis: int | None = None) -> Tensor:
    source, axis = (ravel(as_tensor(x)), 0) if axis is None else (as_tensor(x), axis)
    if isinstance(repeats, int) and repeats == 1:
        return source.with_mask(None)
    if isinstance(repeats, int) or (isinstance(repeats, Tensor) and not repeats.ndim):
        return gather(source, arange(source.size(axis) * repeats) // repeats, axis)
    if isinstance(repeats, Tensor):
        raise ConversionError("repeating each element a computed number of times is not supported")
    size, counts = source.static_size(axis), np.ravel(repeats).tolist()
    TABLE_ELEMENTS.check(max(size, size * counts[0] if len(counts) == 1 else sum(counts)))
    return gather(source, np.arange(size, dtype=np.int32).repeat(counts), axis)


def slice(inputs: Tensor, start_indices: Sequence[Size] | Tensor, shape: Sequence[Size] | Tensor) -> Tensor:
    return Tensor(builder().slice(inputs.value, size_values(start_indices), size_values(shape)))


def scatter_update(inputs: Tensor, indices: TensorLike, updates: TensorLike, reduction: str | None = None) -> Tensor:
    values = as_value(updates, inputs.value.dtype)
    if reduction == "mul":
        places = cast(indices, "int32")
        sizes = shape(inputs)[: places.static_size(-1)]
        rows = as_tensor(sum(places[..., axis] * product_of(sizes[axis + 1 :]) for axis in range(len(sizes))))
        (factors,) = tf_op("UnsortedSegmentProd", values, rows.value, as_value(product_of(sizes)))
        return inputs * reshape(factors, shape(inputs))
    name = {None: "Update", "add": "Add", "max": "Max", "min": "Min"}[reduction]
    return tf_op(f"TensorScatter{name}", inputs.value, as_value(indices), values)[0]


def extract_sequences(x: Tensor, sequence_length: int, sequence_stride: int) -> Tensor:
    starts = arange(0, x.size(-1) - sequence_length + 1, sequence_stride)
    return gather(x, expand_dims(starts, 1) + arange(sequence_length), -1)


def one_hot(x: TensorLike, num_classes: Size, axis: int = -1, dtype: str | None = None, sparse: bool = False) -> Tensor:
    """Sparse results are stored dense, with the same elements."""
    indices, (on, off) = as_classes(x), (cast(number, dtype or "float32").value for number in (1, 0))
    axis %= indices.rank + 1
    return Tensor(builder().one_hot(indices, as_value(num_classes), on, off, -1 if axis == indices.rank else axis))


def top_k(x: Tensor, k: Size, sorted: bool = True, is_stable: bool = True) -> list[Tensor]:
    return tf_op("TopKV2", x.value, as_value(k), sorted=True)


def sort(x: Tensor, axis: int | None = -1) -> Tensor:
    return mirrored(_ranked(mirrored(x), axis)[0])


def argsort(x: Tensor, axis: int | None = -1) -> Tensor:
    return _ranked(mirrored(x), axis)[1]


def mirrored(x: Tensor) -> Tensor:
    """Reverses the ordering of values, and is its own inverse. Negation would overflow for the least integer."""
    return sum(x.value.dtype.limits) - x if x.value.dtype.is_integer else -x


def _ranked(x: Tensor, axis: int | None) -> list[Tensor]:
    """The values and their indices, largest first."""
    x, axis = (ravel(x), 0) if axis is None else (x, axis)
    return [moveaxis(result, -1, axis) for result in top_k(moveaxis(x, axis, -1), x.size(axis))]
