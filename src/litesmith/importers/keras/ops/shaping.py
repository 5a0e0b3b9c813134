"""Ops that make tensors, change their shape, or join and part them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects import tf
from litesmith.errors import ConversionError
from litesmith.formats.limits import PARTS, REPETITIONS
from litesmith.importers.keras.ops.elementwise import cast, where
from litesmith.importers.keras.tensor import (
    Size,
    Tensor,
    TensorLike,
    as_tensor,
    as_value,
    builder,
    promoted,
    size_values,
    tf_op,
)

Axes = int | Sequence[int] | None


def axes_of(x: Tensor, axis: Axes) -> list[int]:
    """Returns the axes as non-negative numbers. None means all axes."""
    if axis is None:
        return list(range(x.ndim))
    axes = axis if isinstance(axis, range) else np.ravel(axis).astype(int).tolist()  # A damaged range may be huge.
    if any(not -x.ndim <= each < x.ndim for each in axes):
        raise ConversionError(f"axis {axis} is out of range for {x.value.type}")
    return [each % x.ndim for each in axes]


def per_axis(value: int | Sequence[int], rank: int) -> tuple[int, ...]:
    values = (value,) if isinstance(value, int) else tuple(value)
    return values * rank if len(values) == 1 else values


def shape(x: Tensor) -> tuple[Size, ...]:
    return tuple(x.size(axis) for axis in range(x.ndim))


def size(x: Tensor) -> Size:
    return product_of(shape(x))


def product_of(sizes: Sequence[Size]) -> Size:
    total: Size = math.prod(each for each in sizes if isinstance(each, int))
    for each in sizes:
        if isinstance(each, Tensor):
            total = each if isinstance(total, int) and total == 1 else each * total
    return total


def full(shape: Sequence[Size] | Size, fill_value: TensorLike, dtype: str | None = None) -> Tensor:
    b = builder()
    return Tensor(b.fill(b.sizes(size_values(shape)), cast(fill_value, dtype or "float32").value))


def zeros(shape: Sequence[Size] | Size, dtype: str | None = None) -> Tensor:
    return full(shape, 0, dtype)


def ones(shape: Sequence[Size] | Size, dtype: str | None = None) -> Tensor:
    return full(shape, 1, dtype)


def full_like(x: Tensor, fill_value: TensorLike, dtype: str | None = None) -> Tensor:
    return full(Tensor(builder().shape(x.value)), fill_value, dtype or x.dtype)


def zeros_like(x: Tensor, dtype: str | None = None) -> Tensor:
    return full_like(x, 0, dtype)


def ones_like(x: Tensor, dtype: str | None = None) -> Tensor:
    return full_like(x, 1, dtype)


def arange(
    start: TensorLike, stop: TensorLike | None = None, step: TensorLike | None = None, dtype: str | None = None
) -> Tensor:
    bounds = (0, start) if stop is None else (start, stop)
    return cast(Tensor(builder().range(*promoted(*bounds, 1 if step is None else step))), dtype)


def reshape(x: TensorLike, newshape: Sequence[Size | None] | Size) -> Tensor:
    return Tensor(builder().reshape(as_value(x), size_values(newshape)))


def ravel(x: Tensor) -> Tensor:
    return reshape(x, [-1])


def expand_dims(x: TensorLike, axis: int | Sequence[int]) -> Tensor:
    value, axes = as_value(x), np.ravel(axis).tolist()
    rank = value.rank + len(axes)
    for each in sorted(each % rank for each in axes):
        value = builder().expand_dims(value, each)
    return Tensor(value)


def squeeze(x: Tensor, axis: Axes = None) -> Tensor:
    axes = [each for each, length in enumerate(x.shape) if length == 1] if axis is None else axes_of(x, axis)
    return Tensor(builder().squeeze(x.value, axes))


def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    return Tensor(builder().transpose(x.value, reversed(range(x.ndim)) if axes is None else axes_of(x, axes)))


def swapaxes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    order = list(range(x.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(x, order)


def moveaxis(x: Tensor, source: Axes, destination: Axes) -> Tensor:
    sources = axes_of(x, source)
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(axes_of(x, destination), sources, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


def broadcast_to(x: TensorLike, shape: Sequence[Size] | Size) -> Tensor:
    b = builder()
    return Tensor(b.broadcast_to(as_value(x), b.sizes(size_values(shape))))


def tile(x: TensorLike, repeats: Sequence[Size] | Size) -> Tensor:
    x = as_tensor(x)
    counts = [repeats] if isinstance(repeats, int) else list(repeats)
    x = expand_dims(x, range(len(counts) - x.ndim))
    return Tensor(builder().tile(x.value, size_values([1] * (x.ndim - len(counts)) + counts)))


def flip(x: Tensor, axis: Axes = None) -> Tensor:
    return Tensor(builder().reverse(x.value, axes_of(x, axis)))


def fliplr(x: Tensor) -> Tensor:
    return flip(x, 1)


def flipud(x: Tensor) -> Tensor:
    return flip(x, 0)


def rot90(array: Tensor, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    for _ in range(k % 4):
        array = swapaxes(flip(array, axes[1]), *axes)
    return array


def roll(x: Tensor, shift: int | Sequence[int], axis: Axes = None) -> Tensor:
    if axis is None:
        return reshape(roll(ravel(x), int(np.sum(shift)), 0), shape(x))
    shifts, axes = np.broadcast_arrays(shift, axes_of(x, axis))
    return tf_op("Roll", x.value, builder().ints(shifts), builder().ints(axes))[0]


def pad(x: Tensor, pad_width: Any, mode: str = "constant", constant_values: TensorLike | None = None) -> Tensor:
    b = builder()
    pairs = np.broadcast_to(np.array(pad_width, object), (x.ndim, 2)) if _is_plain(pad_width) else pad_width
    paddings = b.reshape(b.sizes(size_values([amount for pair in pairs for amount in pair])), [x.ndim, 2])
    if paddings.is_known and not paddings.array.any():
        return x.with_mask(None)
    if mode.upper() != "CONSTANT":
        return Tensor(b.op(tf.MirrorPad, x.value, paddings, mode=mode.upper()))
    if constant_values is None or (isinstance(constant_values, (int, float)) and constant_values == 0):
        return Tensor(b.pad(x.value, paddings))
    return Tensor(b.pad(x.value, paddings, as_value(constant_values, x.value.dtype)))


def _is_plain(nest: Any) -> bool:
    return all(map(_is_plain, nest)) if isinstance(nest, (list, tuple)) else not isinstance(nest, Tensor)


def concatenate(xs: Sequence[TensorLike], axis: int = 0) -> Tensor:
    return Tensor(builder().concat(promoted(*xs), axis))


def stack(x: Sequence[TensorLike], axis: int = 0) -> Tensor:
    return Tensor(builder().pack(promoted(*x), axis))


def append(x1: Tensor, x2: Tensor, axis: int | None = None) -> Tensor:
    return concatenate([ravel(x1), ravel(x2)]) if axis is None else concatenate([x1, x2], axis)


def hstack(xs: Sequence[Tensor]) -> Tensor:
    return concatenate(xs, int(xs[0].ndim > 1))


def vstack(xs: Sequence[Tensor]) -> Tensor:
    return concatenate(xs) if xs[0].ndim > 1 else stack(xs)


def unstack(x: Tensor, num: int | None = None, axis: int = 0) -> list[Tensor]:
    values = builder().results(tf.Unpack, x.value, axis=axis, num=num or x.static_size(axis))
    return [Tensor(value) for value in values]


def split(x: Tensor, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    axis %= x.ndim
    if isinstance(indices_or_sections, int):
        return [Tensor(value) for value in builder().split(x.value, indices_or_sections, axis)]
    bounds = [None, *indices_or_sections, None]
    return [Tensor(builder().along(x.value, axis, slice(*pair))) for pair in itertools.pairwise(bounds)]


def array_split(x: Tensor, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    if not isinstance(indices_or_sections, int):
        return split(x, indices_or_sections, axis)
    PARTS.check(indices_or_sections)
    least, longer = divmod(x.static_size(axis), indices_or_sections)
    sizes = [least + (index < longer) for index in range(indices_or_sections)]
    return [Tensor(value) for value in builder().split(x.value, sizes, axis)]


def tril(x: Tensor, k: int = 0) -> Tensor:
    return where(expand_dims(arange(x.size(-2)), 1) + k >= arange(x.size(-1)), x, zeros((), x.dtype))


def triu(x: Tensor, k: int = 0) -> Tensor:
    return where(expand_dims(arange(x.size(-2)), 1) + k <= arange(x.size(-1)), x, zeros((), x.dtype))


def diff(a: Tensor, n: int = 1, axis: int = -1) -> Tensor:
    REPETITIONS.check(n)
    for _ in range(n):
        later, earlier = (Tensor(builder().along(a.value, axis, part)) for part in (slice(1, None), slice(None, -1)))
        a = later != earlier if a.dtype == "bool" else later - earlier
    return a
