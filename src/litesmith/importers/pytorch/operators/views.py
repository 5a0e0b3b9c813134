"""The operators whose results share, or may share, their storage with their operand."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from litesmith.dialects import aten
from litesmith.formats import limits
from litesmith.formats.pytorch.program import TensorMeta
from litesmith.importers.pytorch.registry import define, view
from litesmith.importers.pytorch.symbols import example_of
from litesmith.importers.pytorch.tensor import (
    GraphBuilder,
    Int,
    Tensor,
    Unsupported,
    broadcast_sizes,
    known,
    maximum,
    minimum,
)
from litesmith.ir import DType, dims

_define = functools.partial(define, is_view=True)

_define(["alias", "detach", "lift_fresh", "positive", "resolve_conj", "resolve_neg"], lambda x: x)
_define(["requires_grad"], lambda x, requires_grad=True: x)
_define(["view", "_unsafe_view"], lambda x, size: x.reshape(size))
_define(["view_as"], lambda x, other: x.reshape(other.sizes()))
_define(["unflatten"], lambda x, dim, sizes: x.unflatten(dim, sizes))
_define(["unsqueeze"], lambda x, dim: x.unsqueeze(dim))
_define(["permute"], lambda x, dims: x.permute(dims))
_define(["transpose", "swapdims"], lambda x, dim0, dim1: x.transpose(dim0, dim1))
_define(["swapaxes"], lambda x, axis0, axis1: x.transpose(axis0, axis1))
_define(["t", "numpy_T"], lambda x: x.permute(reversed(range(x.rank))))
_define(["mT"], lambda x: x.transpose(-2, -1))
_define(["select"], lambda x, dim, index: x.select(dim, index))
_define(["narrow"], lambda x, dim, start, length: x.narrow(dim, x.position(dim, start), length))
_define(["expand_as"], lambda x, other: x.expand_as(other))
_define(["broadcast_tensors"], lambda tensors: [x.expand(broadcast_sizes(*tensors)) for x in tensors])
_define(["atleast_1d.default"], lambda x: x.with_rank(1))
_define(["atleast_2d.default"], lambda x: x.with_rank(2))
_define(["atleast_3d.default"], lambda x: x if x.rank > 2 else x.with_rank(2).unsqueeze(2))


def _layout(meta: TensorMeta | None) -> list[tuple[int, int]]:
    """The size and the stride of each axis that is longer than 1, for the example inputs."""
    if meta is None:
        raise ValueError("the file has no strides for a tensor")
    axes = zip(map(example_of, meta.sizes), map(example_of, meta.strides), strict=True)
    return [(size, stride) for size, stride in axes if size != 1]


def _runs(meta: TensorMeta | None) -> list[tuple[int, int]]:
    """The layout with adjacent axes merged where they are evenly spaced. Equal runs mean equal addresses."""
    runs: list[tuple[int, int]] = []
    for size, stride in _layout(meta):
        runs.append((runs.pop()[0] * size, stride) if runs and runs[-1][1] == size * stride else (size, stride))
    return runs


def _view_or_copy(g: GraphBuilder, result: Tensor) -> Tensor:
    """`reshape` and the like copy only if they have to, which the strides of their result show."""
    return result if _runs(g.operand_meta) == _runs(g.result_metas[0]) else result.copy()


_define(["reshape"], lambda g, x, shape: _view_or_copy(g, x.reshape(shape)))
_define(["reshape_as"], lambda g, x, other: _view_or_copy(g, x.reshape(other.sizes())))
_define(["flatten"], lambda g, x, start_dim=0, end_dim=-1: _view_or_copy(g, x.flatten(start_dim, end_dim)))
_define(["ravel"], lambda g, x: _view_or_copy(g, x.flatten()))
_define(["contiguous"], lambda g, x: _view_or_copy(g, x))


@view("to", "type_as")
def to(g: GraphBuilder, x: Tensor, dtype: DType | None = None, other: Any = None, copy: bool = False) -> Tensor:
    return x.to(g.result_dtype) if copy or g.result_dtype is not x.dtype else _view_or_copy(g, x)


@view("view.dtype")
def view_dtype(x: Tensor, dtype: DType) -> Tensor:
    def reinterpreted(x: Tensor, dtype: DType) -> Tensor:
        if dtype.bits > x.dtype.bits:
            x = x.unflatten(-1, [-1, dtype.bits // x.dtype.bits])
        result = x.retyped(aten.ViewDtype, dtype)
        return result.flatten(-2) if dtype.bits < x.dtype.bits else result

    if dtype is x.dtype:
        return x
    return x.view(lambda x: reinterpreted(x, dtype), lambda base, new: reinterpreted(new, base.dtype))


@view()
def squeeze(g: GraphBuilder, x: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """An axis of dynamic size stays, as it did in the trace, even where --input has made it 1."""
    sizes = x.shape if g.operand_meta is None else g.operand_meta.sizes
    axes = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    return x.squeeze(axis for axis in axes if x.rank and sizes[axis] == 1)


@view("movedim", "moveaxis")
def movedim(x: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    sources, places = (
        [x.axis(each)] if isinstance(each, int) else list(map(x.axis, each)) for each in (source, destination)
    )
    order = [axis for axis in range(x.rank) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return x.permute(order[: x.rank])


@view("expand", "broadcast_to")
def expand(x: Tensor, size: Sequence[Int]) -> Tensor:
    return x.expand([x.size(axis) if wanted == -1 else wanted for axis, wanted in enumerate(size, -len(size))])


@view("prims::broadcast_in_dim")
def broadcast_in_dim(a: Tensor, shape: Sequence[Int], broadcast_dimensions: Sequence[int]) -> Tensor:
    sizes = dict(zip(broadcast_dimensions, a.sizes(), strict=True))
    return a.reshape([sizes.get(axis, 1) for axis in range(len(shape))]).expand(shape)


@view("slice")
def slice_(
    g: GraphBuilder, x: Tensor, dim: int = 0, start: Int | None = None, end: Int | None = None, step: int = 1
) -> Tensor:
    first: Int = 0 if start is None else start
    is_dynamic = (
        step == 1 and (isinstance(first, Tensor) or isinstance(end, Tensor)) and dims.is_nonnegative(known(first))
    )
    # Where PyTorch has proved that the bounds need no clamping, the result keeps their exact length.
    if is_dynamic and end is not None and g.result_shape()[dim] == known(end) - known(first):
        return x.narrow(dim, first, end - first)
    return x.slice(dim, start, end, step)


@view("split", "unsafe_split")
def split(g: GraphBuilder, x: Tensor, split_size: Int | Sequence[Int], dim: int = 0) -> list[Tensor]:
    if not isinstance(split_size, (int, Tensor)):
        return x.split(dim, split_size)
    whole = len(g.result_metas) - 1  # The graph has a fixed number of parts.
    return x.split(dim, [*[split_size] * whole, x.size(dim) - split_size * whole])


@view("split_with_sizes", "unsafe_split_with_sizes")
def split_with_sizes(x: Tensor, split_sizes: Sequence[Int], dim: int = 0) -> list[Tensor]:
    return x.split(dim, split_sizes)


@view("chunk", "unsafe_chunk")
def chunk(g: GraphBuilder, x: Tensor, chunks: int, dim: int = 0) -> list[Tensor]:
    return split(g, x, (x.size(dim) + (chunks - 1)) // chunks, dim)


@view()
def tensor_split(x: Tensor, sections: int | None = None, indices: Sequence[Int] = (), dim: int = 0) -> list[Tensor]:
    if sections is not None:
        limits.PARTS.check(sections)
        return x.split(dim, [(x.size(dim) + (sections - 1 - part)) // sections for part in range(sections)])
    return [x.slice(dim, start, end) for start, end in zip([None, *indices], [*indices, None], strict=True)]


_define(["hsplit"], lambda x, sections=None, indices=(): tensor_split(x, sections, indices, min(x.rank - 1, 1)))
_define(["vsplit"], lambda x, sections=None, indices=(): tensor_split(x, sections, indices, 0))
_define(["dsplit"], lambda x, sections=None, indices=(): tensor_split(x, sections, indices, 2))


@view()
def unbind(g: GraphBuilder, x: Tensor, dim: int = 0) -> list[Tensor]:
    count = len(g.result_metas)
    parts = x.results(aten.Unbind, axis=x.axis(dim), num=count)
    return [x.select(dim, index, part.value) for index, part in enumerate(parts)]


@view()
def unfold(x: Tensor, dimension: int, size: Int, step: int) -> Tensor:
    def read(x: Tensor) -> Tensor:
        axis, count = x.axis(dimension), (x.size(dimension) - size) // step + 1
        if size == step:
            return x.narrow(axis, 0, count * step).unflatten(axis, [count, size]).movedim(axis + 1, -1)
        return x.index_select(axis, (x.b.count(count) * step).unsqueeze(1) + x.b.count(size)).movedim(axis + 1, -1)

    return x.view(read) if x.rank else x.reshape([1])


@view()
def diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    def read(x: Tensor) -> Tensor:
        matrices = movedim(x, [dim1, dim2], [-2, -1])
        rows, columns = matrices.sizes(-2)
        length = maximum(minimum(rows + min(offset, 0), columns - max(offset, 0)), 0)
        first = offset if offset >= 0 else columns * -offset
        return matrices.flatten(-2).index_select(-1, x.b.count(length) * (columns + 1) + first)

    return x.view(read)


@view()
def as_strided(
    g: GraphBuilder, x: Tensor, size: Sequence[Int], stride: Sequence[Int], storage_offset: Int | None = None
) -> Tensor:
    """Reads the storage directly, so `x` has to cover the part that is read, and in an order that the file gives."""
    meta = g.operand_meta
    if meta is None or (storage_offset is not None and not isinstance(meta.offset, int)):
        raise Unsupported("the offset of its operand is not known")
    order = sorted(range(x.rank), key=lambda axis: -example_of(meta.strides[axis]))
    in_order = meta._replace(sizes=dims.permute(meta.sizes, order), strides=dims.permute(meta.strides, order))  # type: ignore[arg-type]
    start: Int = 0 if storage_offset is None else storage_offset - example_of(meta.offset)
    last = known(start) + sum((known(n) - 1) * known(step) for n, step in zip(size, stride, strict=True))
    is_beyond = isinstance(spare := x.value.type.size - 1 - last, int) and spare < 0 and 0 not in size
    is_before = isinstance(start, int) and start < 0
    if _runs(in_order) not in ([], [(math.prod(map(example_of, meta.sizes)), 1)]) or is_beyond or is_before:
        raise Unsupported("it may read storage that lies outside its operand")

    def read(x: Tensor) -> Tensor:
        positions = g.tensor(start, aten.ELEMENT_TYPES["int32"])
        for n, step in zip(size, stride, strict=True):
            positions = positions.unsqueeze(-1) + g.count(n) * step
        return x.permute(order).flatten().index_select(0, positions)

    return x.view(read)


@view()
def meshgrid(tensors: Sequence[Tensor], indexing: str = "ij") -> list[Tensor]:
    order = [1, 0, *range(2, len(tensors))] if indexing == "xy" and len(tensors) > 1 else list(range(len(tensors)))
    shape = [tensors[index].numel() for index in order]
    lines = (x.reshape([-1, *[1] * (len(order) - 1 - axis)]) for x, axis in zip(tensors, order, strict=True))
    return [line.expand(shape) for line in lines]
