"""Operators that copy elements into a new arrangement: joining, repeating, padding, rolling and shuffling."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith.dialects import aten
from litesmith.formats import limits
from litesmith.importers.pytorch import tensor
from litesmith.importers.pytorch.operators.views import as_strided, diagonal
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import (
    GraphBuilder,
    Int,
    Operand,
    Tensor,
    Unsupported,
    known,
    maximum,
    minimum,
    product,
    unwrapped,
    where,
)
from litesmith.ir import dims, dtypes


@operator("cat", "concat", "concatenate")
def cat(g: GraphBuilder, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    parts = [x for x in tensors if x.shape != (0,)] or tensors[:1]  # An empty vector joins with anything.
    parts = [x for x in parts if x.shape[dim] != 0] or parts[:1]
    return tensor.cat([x.to(g.result_dtype) for x in parts], dim)


@operator()
def stack(g: GraphBuilder, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return tensor.stack([x.to(g.result_dtype) for x in tensors], dim)


define(["hstack"], lambda g, tensors: cat(g, [x.with_rank(1) for x in tensors], int(tensors[0].rank > 1)))
define(["vstack", "row_stack"], lambda g, tensors: cat(g, [x.with_rank(2) for x in tensors]))
define(["dstack"], lambda g, tensors: cat(g, [x if x.rank > 2 else x.with_rank(2).unsqueeze(2) for x in tensors], 2))
define(["column_stack"], lambda g, tensors: cat(g, [x if x.rank > 1 else x.reshape([-1, 1]) for x in tensors], 1))
define(["flip"], lambda x, dims: x.wrap(x.b.reverse(x.value, map(x.axis, dims))) if dims and x.rank else x)
define(["fliplr"], lambda x: x.wrap(x.b.reverse(x.value, 1)))
define(["flipud"], lambda x: x.wrap(x.b.reverse(x.value, 0)))


@operator()
def rot90(x: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    for _ in range(k % 4):
        x = x.wrap(x.b.reverse(x.value, x.axis(dims[1]))).transpose(*dims)
    return x


@operator()
def repeat(x: Tensor, repeats: Sequence[Int]) -> Tensor:
    x = x.with_rank(len(repeats))
    return x if all(count == 1 for count in repeats) else x.wrap(x.b.tile(x.value, unwrapped(repeats)))


define(["tile"], lambda x, dims: repeat(x, [1] * (x.rank - len(dims)) + dims))


@operator("repeat_interleave.self_int", "repeat_interleave.self_Tensor")
def repeat_interleave(x: Tensor, repeats: Int, dim: int | None = None, output_size: Int | None = None) -> Tensor:
    x, axis = (x.flatten(), 0) if dim is None else (x, x.axis(dim))
    if isinstance(repeats, Tensor) and not repeats.is_number:
        return x.index_select(axis, repeated_indices(repeats.flatten().expand([x.size(axis)]), output_size))
    return repeat(x.unsqueeze(axis + 1), [1] * (axis + 1) + [repeats] + [1] * (x.rank - axis - 1)).flatten(
        axis, axis + 1
    )


@operator("repeat_interleave.Tensor")
def repeated_indices(repeats: Tensor, output_size: Int | None = None) -> Tensor:
    counts = repeats.to(dtypes.I32)
    ends = counts.wrap(counts.b.cumsum(counts.value, 0))
    places = counts.b.count(counts.sum([0]) if output_size is None else output_size)
    return (ends <= places.unsqueeze(1)).to(dtypes.I32).sum([1]).to(repeats.dtype)


@operator()
def roll(x: Tensor, shifts: Sequence[Int], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return roll(x.flatten(), shifts, [0]).reshape(x.sizes())
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.size(dim)
        if size != 0 and (moved := shift % size) != 0:
            x = tensor.cat([x.narrow(dim, size - moved, moved), x.narrow(dim, 0, size - moved)], dim)
    return x


def _without_negative(x: Tensor, pad: Sequence[Int]) -> tuple[Tensor, dict[int, tuple[Int, Int]]]:
    """Crops what negative amounts take off, and returns the rest of the amounts by axis."""
    pairs = {}
    for dim, amounts in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        added = [n if dims.is_nonnegative(known(n)) else maximum(n, 0) for n in amounts]
        cuts = [0 if kept is n else kept - n for kept, n in zip(added, amounts, strict=True)]
        if cuts != [0, 0]:
            x = x.narrow(-dim, cuts[0], x.size(-dim) - cuts[0] - cuts[1])
        pairs[x.axis(-dim)] = (added[0], added[1])
    return x, pairs


@operator()
def constant_pad_nd(x: Tensor, pad: Sequence[Int], value: Operand = 0) -> Tensor:
    x, pairs = _without_negative(x, pad)
    return x.pad(pairs, value)


def _pad_by_indices(x: Tensor, pad: Sequence[Int], source: Callable[[Tensor, Int], Tensor]) -> Tensor:
    """Pads with elements of `x`. `source(position, size)` is the one that belongs at a position outside it."""
    for dim, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        if (before, after) != (0, 0):
            x = x.index_select(-dim, source(x.b.count(x.size(-dim) + before + after) - before, x.size(-dim)))
    return x


@operator("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def reflection_pad(x: Tensor, padding: Sequence[Int]) -> Tensor:
    if not all(dims.is_nonnegative(known(amount)) for amount in padding):
        return _pad_by_indices(x, padding, lambda place, size: size - 1 - abs(size - 1 - abs(place)))
    _, pairs = _without_negative(x, padding)
    amounts = [amount for axis in range(x.rank) for amount in pairs.get(axis, (0, 0))]
    return x.apply(aten.ReflectionPad, x.b.reshape(x.b.sizes(unwrapped(amounts)), [x.rank, 2]), mode="REFLECT")


@operator("replication_pad1d", "replication_pad2d", "replication_pad3d")
def replication_pad(x: Tensor, padding: Sequence[Int]) -> Tensor:
    return _pad_by_indices(x, padding, lambda place, size: minimum(maximum(place, 0), size - 1))


@operator("_pad_circular")
def circular_pad(x: Tensor, pad: Sequence[Int]) -> Tensor:
    x, pairs = _without_negative(x, pad)
    return _pad_by_indices(x, [amount for pair in pairs.values() for amount in pair], lambda place, size: place % size)


@operator("pad")
def pad_(x: Tensor, pad: Sequence[Int], mode: str = "constant", value: float | None = None) -> Tensor:
    if mode == "constant":
        return constant_pad_nd(x, pad, value or 0)
    return {"reflect": reflection_pad, "replicate": replication_pad, "circular": circular_pad}[mode](x, pad)


def _band(x: Tensor) -> Tensor:
    """For each element of the matrices, how far it lies above the diagonal."""
    return x.places(-1) - x.places(-2)


define(["tril"], lambda x, diagonal=0: where(_band(x) <= diagonal, x, x.b.tensor(0, x.dtype)))
define(["triu"], lambda x, diagonal=0: where(_band(x) >= diagonal, x, x.b.tensor(0, x.dtype)))


@operator()
def diag_embed(x: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    rows = x.pad({-1: (max(-offset, 0), max(offset, 0))}).unsqueeze(-1)
    places = x.b.count(rows.size(-2))
    matrices = where((places - places.unsqueeze(1)).eq(offset), rows, x.b.tensor(0, x.dtype))
    first, second = matrices.axis(dim1), matrices.axis(dim2)
    others = iter(range(x.rank - 1))
    return matrices.permute(
        -2 if axis == first else -1 if axis == second else next(others) for axis in range(x.rank + 1)
    )


@operator()
def diag(x: Tensor, diagonal_: int = 0) -> Tensor:
    return diag_embed(x, diagonal_) if x.rank == 1 else diagonal(x, diagonal_)


@operator()
def pixel_shuffle(x: Tensor, upscale_factor: int) -> Tensor:
    *batch, channels, height, width = x.sizes()
    r, depth = upscale_factor, channels // upscale_factor**2
    blocks = x.reshape([product(batch), depth, r, r, height, width]).permute([0, 1, 4, 2, 5, 3])
    return blocks.reshape([*batch, depth, height * r, width * r])


@operator()
def pixel_unshuffle(x: Tensor, downscale_factor: int) -> Tensor:
    *batch, channels, height, width = x.sizes()
    r = downscale_factor
    blocks = x.reshape([product(batch), channels, height // r, r, width // r, r]).permute([0, 1, 3, 5, 2, 4])
    return blocks.reshape([*batch, channels * r * r, height // r, width // r])


@operator("channel_shuffle", "native_channel_shuffle")
def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    return x.index_select(1, x.b.count(x.size(1)).reshape([groups, -1]).transpose(0, 1).flatten())


def _window_places(b: GraphBuilder, padded: Int, size: int, dilation: int, stride: int) -> Tensor:
    """The position of each tap of each window along one axis, as [taps, windows]."""
    windows = (padded - dilation * (size - 1) - 1) // stride + 1
    return (b.count(size) * dilation).unsqueeze(1) + b.count(windows) * stride


def _patch_places(b: GraphBuilder, padded: Sequence[Int], *settings: Sequence[int]) -> Tensor:
    """The position in the flattened image of each tap of each patch, as [taps, patches]."""
    rows, columns = (_window_places(b, *axis) for axis in zip(padded, *settings, strict=True))
    places = (rows * padded[1]).unsqueeze(1).unsqueeze(3) + columns.unsqueeze(1)
    return places.reshape([rows.size(0) * columns.size(0), -1])


@operator()
def im2col(
    x: Tensor, kernel_size: Sequence[int], dilation: Sequence[int], padding: Sequence[int], stride: Sequence[int]
) -> Tensor:
    padded = x.pad({-2: (padding[0], padding[0]), -1: (padding[1], padding[1])})
    places = _patch_places(x.b, padded.sizes(-2), kernel_size, dilation, stride)
    return padded.flatten(-2).index_select(-1, places).flatten(-3, -2)


@operator()
def col2im(
    x: Tensor,
    output_size: Sequence[Int],
    kernel_size: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
) -> Tensor:
    padded = [size + 2 * amount for size, amount in zip(output_size, padding, strict=True)]
    places = _patch_places(x.b, padded, kernel_size, dilation, stride)
    taps = x.unflatten(-2, [-1, places.size(0)]).flatten(-2)
    image = overlap_add(taps, places.flatten(), product(padded)).unflatten(-1, padded)
    return image.narrow(-2, padding[0], output_size[0]).narrow(-1, padding[1], output_size[1])


def overlap_add(x: Tensor, places: Tensor, length: Int) -> Tensor:
    """Sums the elements along the last axis into a new one of this length, each at its entry of `places`."""
    zeros = x.b.filled([length, *x.sizes(0, -1)], 0, x.dtype)
    return zeros.apply(aten.IndexPut, x.movedim(-1, 0), places, accumulate=True).movedim(0, -1)


@operator()
def diff(x: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None) -> Tensor:
    limits.REPETITIONS.check(n)
    if not n:
        return x
    x = tensor.cat(tensor.promoted(*(part for part in (prepend, x, append) if part is not None)), dim)
    for _ in range(n):
        later, earlier = x.slice(dim, 1, None), x.slice(dim, None, -1)
        x = later.ne(earlier) if x.dtype is dtypes.BOOL else later - earlier
    return x


def _scattered(x: Tensor, src: Tensor, part: Callable[[Tensor], Tensor]) -> Tensor:
    result = x.copy()
    part(result).write(src.to(x.dtype))
    return result


@operator()
def slice_scatter(
    x: Tensor, src: Tensor, dim: int = 0, start: Int | None = None, end: Int | None = None, step: int = 1
) -> Tensor:
    return _scattered(x, src, lambda x: x.slice(dim, start, end, step))


@operator()
def select_scatter(x: Tensor, src: Tensor, dim: int, index: Int) -> Tensor:
    return _scattered(x, src, lambda x: x.select(dim, index))


@operator()
def diagonal_scatter(x: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return _scattered(x, src, lambda x: diagonal(x, offset, dim1, dim2))


@operator()
def as_strided_scatter(
    g: GraphBuilder,
    x: Tensor,
    src: Tensor,
    size: Sequence[Int],
    stride: Sequence[Int],
    storage_offset: Int | None = None,
) -> Tensor:
    return _scattered(x, src, lambda x: as_strided(g, x, size, stride, storage_offset))


@operator()
def fill_diagonal(x: Tensor, fill_value: Operand, wrap: bool = False) -> Tensor:
    if wrap or x.rank != 2:
        raise Unsupported("litesmith fills the diagonal of one matrix only, without wrapping")
    return where(_band(x).eq(0), x.b.tensor(fill_value, x.dtype), x)
