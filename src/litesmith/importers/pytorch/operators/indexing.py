"""Reading and writing at tensors of indices and at masks, and searching."""

from __future__ import annotations

import math
from collections.abc import Sequence

from litesmith.dialects import aten
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import (
    Int,
    Operand,
    Tensor,
    Unsupported,
    broadcast_sizes,
    maximum,
    promoted,
    where,
)
from litesmith.ir import dtypes

_REDUCTIONS = {
    "sum": "add",
    "add": "add",
    "mean": "add",
    "prod": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}


@operator()
def embedding(weight: Tensor, indices: Tensor, padding_idx: int = -1, sparse: bool = False) -> Tensor:
    """`padding_idx` and `sparse` only concern the gradient."""
    return weight.index_select(0, indices)


@operator()
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return x.index_select(dim, index.with_rank(1)) if x.rank else x


@operator()
def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    picked = x.with_rank(1).apply(aten.Gather, index.with_rank(1), axis=x.axis(dim))
    return picked if index.rank else picked.reshape([])


@operator()
def take_along_dim(x: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return gather(x.flatten(), 0, indices.flatten())
    sizes, axis = broadcast_sizes(x, indices), x.axis(dim)
    x, indices = (each.expand([*sizes[:axis], each.size(axis), *sizes[axis + 1 :]]) for each in (x, indices))
    return gather(x, axis, indices)


@operator()
def nonzero(x: Tensor) -> Tensor:
    return x.with_rank(1).to(dtypes.BOOL).apply(aten.Nonzero).narrow(1, 0, x.rank)


@operator("nonzero_numpy", "where.default")
def coordinates(x: Tensor | None = None, condition: Tensor | None = None) -> list[Tensor]:
    mask = condition if x is None else x
    assert mask is not None
    found = nonzero(mask.with_rank(1))
    return [found.select(1, axis) for axis in range(max(mask.rank, 1))]


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (dtypes.BOOL, dtypes.U8)


def _by_axis(indices: Sequence[Tensor | None]) -> dict[int, Tensor]:
    """The indices of each axis that has any. A mask stands for the coordinates of its true elements."""
    spread: list[Tensor | None] = []
    for index in indices:
        if index is not None and _is_mask(index) and not index.rank:
            raise Unsupported("its mask has no axes")
        spread += coordinates(index) if _is_mask(index) else [index]
    return {axis: index for axis, index in enumerate(spread) if index is not None}


def _are_adjacent(axes: Sequence[int]) -> bool:
    return axes[-1] - axes[0] == len(axes) - 1


@operator("index", "_unsafe_index")
def index_(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """As in NumPy, the picked axes take the place of adjacent indexed ones, and else come first."""
    given = _by_axis(indices)
    axes = list(given)
    if not _are_adjacent(axes):
        x, axes = x.permute([*axes, *(axis for axis in range(x.rank) if axis not in given)]), [0]
    return x.apply(aten.Index, *given.values(), dim=axes[0])


@operator("index_put", "_unsafe_index_put")
def index_put(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    values = values.to(x.dtype)
    *skipped, last = indices
    if last is not None and _is_mask(last) and all(index is None for index in skipped):
        rest = x.rank - len(skipped) - last.rank
        if all(size == 1 for size in values.shape[: max(values.rank - rest, 0)]):  # One value serves every pick.
            mask = last.reshape([*last.sizes(), *[1] * rest])
            values = values.squeeze(range(values.rank - rest))
            return where(mask, x + values if accumulate else values, x)
    given = _by_axis(indices)
    axes, picked = list(given), broadcast_sizes(*given.values())
    others = [axis for axis in range(x.rank) if axis not in given]
    before = axes[0] if _are_adjacent(axes) else 0
    kept = [x.size(axis) for axis in others]
    values = values.squeeze(range(values.rank - len(kept) - len(picked))).expand(
        [*kept[:before], *picked, *kept[before:]]
    )
    places = range(before, before + len(picked))
    values = values.permute([*places, *(axis for axis in range(values.rank) if axis not in places)])
    result = x.permute(axes + others).apply(aten.IndexPut, values, *given.values(), accumulate=bool(accumulate))
    return result.permute((axes + others).index(axis) for axis in range(x.rank))


def _put_along(x: Tensor, dim: int, index: Tensor, values: Tensor, accumulate: bool = False) -> Tensor:
    indices = [*[None] * x.axis(dim), index.with_rank(1)]
    return index_put(x.with_rank(1), indices, values, accumulate).reshape(x.sizes())


define(["index_copy"], lambda x, dim, index, source: _put_along(x, dim, index, source))
define(["index_add"], lambda x, dim, index, source, alpha=1: _put_along(x, dim, index, source * alpha, True))
define(["index_fill"], lambda x, dim, index, value: _put_along(x, dim, index, x.b.tensor(value, x.dtype)))
define(["take"], lambda x, index: index_(x.flatten(), [index]))
define(["argwhere"], nonzero)


@operator()
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    sizes = broadcast_sizes(x, mask)
    return index_(x.expand(sizes).flatten(), [mask.expand(sizes).flatten()])


@operator()
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    sizes = broadcast_sizes(x, mask)
    flags = mask.expand(sizes).flatten().to(dtypes.I32)
    counts = flags.wrap(flags.b.cumsum(flags.value, 0))
    return where(mask, source.flatten().pad({0: (1, 0)}).index_select(0, counts).reshape(sizes), x)


@operator()
def scatter(
    x: Tensor, dim: int, index: Tensor, src: Operand | None = None, value: Operand = 0, reduce: str | None = None
) -> Tensor:
    if not x.rank:
        return scatter(x.with_rank(1), 0, index, src, value, reduce).reshape([])
    index, updates = index.with_rank(1), x.b.tensor(value if src is None else src, x.dtype)
    for axis in range(updates.rank):  # The source may be larger than the index.
        updates = updates.narrow(axis, 0, index.size(axis))
    how = "none" if reduce is None else _REDUCTIONS[reduce]
    return x.apply(aten.Scatter, index, updates.expand_as(index), axis=x.axis(dim), reduction=how)


define(["scatter_add"], lambda x, dim, index, src: scatter(x, dim, index, src, reduce="sum"))


@operator()
def scatter_reduce(x: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool = True) -> Tensor:
    def counts() -> Tensor:
        return scatter(x.b.filled(x.sizes(), include_self, dtypes.I32), dim, index, 1, reduce="sum")

    start = x
    if not include_self:
        low, high = x.dtype.limits if x.dtype.is_integer else (-math.inf, math.inf)
        start = x.b.filled(x.sizes(), {"prod": 1, "amax": low, "amin": high}.get(reduce, 0), x.dtype)
    result = scatter(start, dim, index, src, reduce=reduce)
    if reduce == "mean":
        divisor = maximum(counts(), 1).to(x.dtype)
        result = result // divisor if x.dtype.is_integer else result / divisor
    return result if include_self else where(counts() > 0, result, x)


@operator("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Tensor | None, ...]:
    """`mode` is 0 for the sum, 1 for the mean and 2 for the maximum. The other results serve the gradient."""
    b, count = weight.b, offsets.size(0) - include_last_offset
    bags = searchsorted(offsets, b.count(indices.size(0), offsets.dtype), out_int32=True, right=True) - 1
    if padding_idx is not None and padding_idx >= 0:
        bags = where(indices.eq(padding_idx), count, bags)  # They go to one more bag, which is dropped.
    rows = weight.index_select(0, indices)
    rows = rows if per_sample_weights is None else rows * per_sample_weights.unsqueeze(1)
    zeros, how = b.filled([count + 1, weight.size(1)], 0, weight.dtype), ("sum", "mean", "amax")[mode]
    result = scatter_reduce(zeros, 0, bags.unsqueeze(1).expand_as(rows), rows, how, include_self=mode == 0)
    return result.narrow(0, 0, count), None, None, None


@operator()
def one_hot(x: Tensor, num_classes: Int = -1) -> Tensor:
    depth = x.amax(range(x.rank)) + 1 if num_classes == -1 else num_classes
    return x.unsqueeze(-1).eq(x.b.count(depth, x.dtype)).to(dtypes.I64)


@operator()
def searchsorted(
    sorted_sequence: Tensor, x: Operand, out_int32: bool = False, right: bool = False, side: str | None = None
) -> Tensor:
    rows, values = promoted(sorted_sequence, x)
    count = rows.numel(0, -1)
    kind = aten.SearchsortedRight if right or side == "right" else aten.Searchsorted
    found = rows.reshape([count, rows.size(-1)]).apply(kind, values.reshape([count, -1]))
    return found.reshape(values.sizes()).to(dtypes.I32 if out_int32 else dtypes.I64)


@operator()
def bucketize(x: Operand, boundaries: Tensor, out_int32: bool = False, right: bool = False) -> Tensor:
    return searchsorted(boundaries, x, out_int32, right)


@operator("isin.Tensor_Tensor")
def isin(elements: Tensor, test_elements: Tensor, assume_unique: bool = False, invert: bool = False) -> Tensor:
    found = elements.unsqueeze(-1).eq(test_elements.flatten()).any([-1])
    return ~found if invert else found
