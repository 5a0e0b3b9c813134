"""NumPy's ways to make, rearrange and search arrays, beyond those that layers are written in."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from litesmith.formats.limits import TABLE_ELEMENTS
from litesmith.importers.keras.ops.elementwise import abs, cast, floor, isclose, log10, sign, where
from litesmith.importers.keras.ops.indexing import argsort, gather
from litesmith.importers.keras.ops.numbers import as_floats
from litesmith.importers.keras.ops.reductions import all, amax, any, sum
from litesmith.importers.keras.ops.shaping import (
    arange,
    broadcast_to,
    concatenate,
    expand_dims,
    moveaxis,
    pad,
    product_of,
    ravel,
    reshape,
    shape,
    split,
    transpose,
    zeros_like,
)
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
from litesmith.ir import dtypes

empty_like = zeros_like


def eye(N: Size, M: Size | None = None, k: int = 0, dtype: str | None = None) -> Tensor:
    return cast(expand_dims(arange(N), 1) + k == arange(N if M is None else M), dtype or "float32")


def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: str | None = None,
    axis: int = 0,
) -> Any:
    TABLE_ELEMENTS.check(num)
    start, stop = as_floats(start, stop)
    intervals = max(num - endpoint, 1)
    shares = np.arange(num) / intervals
    points = moveaxis(expand_dims(start, -1) * (1 - shares) + expand_dims(stop, -1) * shares, -1, axis)
    points = cast(floor(points) if "int" in (dtype or "") else points, dtype)
    return [points, (stop - start) / intervals] if retstep else points


def logspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10,
    dtype: str | None = None,
    axis: int = 0,
) -> Tensor:
    exponents: Tensor = linspace(start, stop, num, endpoint, dtype=dtype, axis=axis)
    return base**exponents


def geomspace(
    start: TensorLike, stop: TensorLike, num: int = 50, endpoint: bool = True, dtype: str | None = None, axis: int = 0
) -> Tensor:
    points = logspace(log10(abs(start)), log10(abs(stop)), num, endpoint, 10, dtype, axis)
    return points * cast(sign(start), points.dtype)


def meshgrid(*x: TensorLike, indexing: str = "xy") -> list[Tensor]:
    vectors = [ravel(as_tensor(each)) for each in x]
    axes = list(range(len(x)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    sizes = [vectors[axis].size(0) for axis in axes]
    return [
        broadcast_to(expand_dims(vector, [other for other in axes if other != axis]), sizes)
        for vector, axis in zip(vectors, axes, strict=True)
    ]


def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    count = x.size(0) if N is None else N
    powers = arange(count) if increasing else count - 1 - arange(count)
    return expand_dims(x, -1) ** cast(powers, x.dtype)


def column_stack(xs: Sequence[TensorLike]) -> Tensor:
    return concatenate([expand_dims(x, -1) if x.ndim == 1 else x for x in map(as_tensor, xs)], 1)


def dstack(xs: Sequence[TensorLike]) -> Tensor:
    new_axes = {0: [0, 1, 2], 1: [0, 2], 2: [2]}
    return concatenate([expand_dims(x, new_axes.get(x.ndim, [])) for x in map(as_tensor, xs)], 2)


def vsplit(x: Tensor, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    return split(x, indices_or_sections, 0)


def hsplit(x: Tensor, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    return split(x, indices_or_sections, int(x.ndim > 1))


def dsplit(x: Tensor, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    return split(x, indices_or_sections, 2)


def rearrange(tensor: Tensor, pattern: str, **axes_lengths: int) -> Tensor:
    """As in einops: `b (h w) c -> b c h w` splits, permutes and merges named axes."""
    before, after = (
        [re.findall(r"\w+", group) for group in re.findall(r"\w+|\(.*?\)", side)] for side in pattern.split("->")
    )
    sizes: dict[str, Size] = dict(axes_lengths)
    for group, size in zip(before, shape(tensor), strict=True):
        for name in [name for name in group if name not in sizes][:1]:
            known = product_of([sizes[other] for other in group if other != name])
            sizes[name] = size // known if len(group) > 1 else size
    names = [name for group in before for name in group]
    moved = transpose(
        reshape(tensor, [sizes[name] for name in names]), [names.index(name) for group in after for name in group]
    )
    return reshape(moved, [product_of([sizes[name] for name in group]) for group in after])


def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    matrices = moveaxis(x, [axis1, axis2], [-2, -1])[..., max(-offset, 0) :, max(offset, 0) :]
    return tf_op("MatrixDiagPart", matrices.value)[0]


def diag(x: Tensor, k: int = 0) -> Tensor:
    if x.ndim != 1:
        return diagonal(x, k)
    above, below = max(k, 0), max(-k, 0)
    return pad(tf_op("MatrixDiag", x.value)[0], [(below, above), (above, below)])


def diagflat(x: Tensor, k: int = 0) -> Tensor:
    return diag(ravel(x), k)


def trace(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return sum(diagonal(x, offset, axis1, axis2), -1)


def scatter(indices: TensorLike, values: TensorLike, shape: Sequence[Size]) -> Tensor:
    return tf_op("ScatterNd", as_value(indices, dtypes.I32), as_value(values), builder().sizes(size_values(shape)))[0]


def slice_update(inputs: Tensor, start_indices: Sequence[Size] | Tensor, updates: TensorLike) -> Tensor:
    start = builder().sizes(size_values(start_indices))
    return tf_op("XlaDynamicUpdateSlice", inputs.value, as_value(updates, inputs.value.dtype), start)[0]


def _segments(name: str) -> Callable[..., Tensor]:
    def reduce(
        data: TensorLike, segment_ids: TensorLike, num_segments: Size | None = None, sorted: bool = False
    ) -> Tensor:
        ids = cast(segment_ids, "int32")
        if sorted:
            return tf_op(f"Segment{name}", as_value(data), ids.value)[0]
        if num_segments is None:  # Keras counts the distinct ids for a sum, and takes the largest for the others.
            num_segments = unique(ids, sorted=False).size(0) if name == "Sum" else amax(ids) + 1
        return tf_op(f"UnsortedSegment{name}", as_value(data), ids.value, as_value(num_segments))[0]

    return reduce


segment_sum, segment_prod, segment_max, segment_min = map(_segments, ("Sum", "Prod", "Max", "Min"))


def nonzero(x: Tensor) -> list[Tensor]:
    places = cast(tf_op("Where", cast(x, "bool").value)[0], "int32")
    return [places[:, axis] for axis in range(x.ndim)]


def unravel_index(indices: Tensor, shape: Sequence[int]) -> list[Tensor]:
    return [indices // product_of(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]


def searchsorted(sorted_sequence: TensorLike, values: TensorLike, side: str = "left") -> Tensor:
    rows, wanted = (reshape(Tensor(value), [1, -1]).value for value in promoted(sorted_sequence, values))
    found = tf_op({"left": "LowerBound", "right": "UpperBound"}[side], rows, wanted, dtype=dtypes.I32)[0]
    return reshape(found, shape(as_tensor(values)))


def isin(x1: TensorLike, x2: TensorLike, assume_unique: bool = False, invert: bool = False) -> Tensor:
    found = any(expand_dims(x1, -1) == ravel(as_tensor(x2)), -1)
    return ~found if invert else found


def allclose(x1: Tensor, x2: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    x1, x2 = map(Tensor, promoted(x1, x2))
    return all(isclose(x1, x2, rtol, atol, equal_nan) if x1.value.dtype.is_float else x1 == x2)


def in_top_k(targets: TensorLike, predictions: Tensor, k: int) -> Tensor:
    rows, labels = reshape(predictions, [-1, predictions.size(-1)]), cast(targets, "int32")
    return reshape(tf_op("InTopKV2", rows.value, ravel(labels).value, as_value(k))[0], shape(labels))


def argpartition(x: Tensor, kth: int, axis: int | None = -1) -> Tensor:
    """A whole sort is a partition too, and is what Keras computes on TensorFlow."""
    return argsort(x, axis)


def unique(
    x: Tensor,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: TensorLike | None = None,
) -> Any:
    slices = ravel(x) if axis is None else moveaxis(x, axis, 0)
    ranks = _ranks_of_slices(slices) if slices.ndim > 1 else slices
    keys, inverse, counts = tf_op("UniqueWithCounts", ranks.value)
    first = segment_min(arange(slices.size(0)), inverse, keys.size(0))
    if sorted:
        order = argsort(keys)
        first, counts, inverse = gather(first, order), gather(counts, order), gather(argsort(order), inverse)
    values = gather(slices, first)
    if size is not None:
        values = _in_length(values, size, 0 if fill_value is None else fill_value)
        first, counts = _in_length(first, size, 1), _in_length(counts, size, 0)
    values, inverse = (values, reshape(inverse, shape(x))) if axis is None else (moveaxis(values, 0, axis), inverse)
    extras = [first] * return_index + [inverse] * return_inverse + [counts] * return_counts
    return [values, *extras] if extras else values


def _ranks_of_slices(x: Tensor) -> Tensor:
    """For each slice along the first axis, how many slices come before it in lexical order."""
    rows = reshape(x, [x.size(0), -1])
    left, right, places = expand_dims(rows, 0), expand_dims(rows, 1), rows.size(1) - arange(rows.size(1))
    earliest = [amax(where(differs, places, 0), -1) for differs in (left < right, left > right)]
    return sum(earliest[0] > earliest[1], -1)


def _in_length(x: Tensor, length: int, fill_value: TensorLike) -> Tensor:
    padded = pad(x, [(0, length), *[(0, 0)] * (x.ndim - 1)], constant_values=fill_value)
    return reshape(padded[:length], [length, *shape(x)[1:]])
