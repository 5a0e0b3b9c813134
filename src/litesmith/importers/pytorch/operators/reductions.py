"""Reductions, scans, statistics, norms of vectors, and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from litesmith.dialects import aten
from litesmith.importers.pytorch.operators.elementwise import is_nan, power
from litesmith.importers.pytorch.operators.views import diagonal
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import (
    GraphBuilder,
    Int,
    Tensor,
    Unsupported,
    binary,
    broadcast_sizes,
    maximum,
    product,
    promoted,
    where,
)
from litesmith.ir import DType, Op, dtypes

Axes: TypeAlias = int | Sequence[int] | None


def axes_of(x: Tensor, dim: Axes) -> Sequence[int]:
    """No axis at all stands for every one."""
    return [dim] if isinstance(dim, int) else dim or range(x.rank)


def _count(x: Tensor, dim: Axes) -> Int:
    return product(map(x.size, axes_of(x, dim)))


@operator("sum")
def sum_(g: GraphBuilder, x: Tensor, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None) -> Tensor:
    if g.result_dtype is dtypes.BOOL:
        return x.to(dtypes.BOOL).any(axes_of(x, dim), keepdim)
    # A count of booleans fits in 32 bits, for which more runtimes have kernels.
    wide = dtypes.I32 if x.dtype is dtypes.BOOL and g.result_dtype is dtypes.I64 else g.result_dtype
    return x.to(wide).sum(axes_of(x, dim), keepdim).to(g.result_dtype)


@operator()
def prod(g: GraphBuilder, x: Tensor, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None) -> Tensor:
    return x.to(g.result_dtype).prod(axes_of(x, dim), keepdim)


@operator()
def mean(x: Tensor, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None) -> Tensor:
    return x.to(dtype).mean(axes_of(x, dim), keepdim)


@operator()
def nansum(g: GraphBuilder, x: Tensor, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None) -> Tensor:
    return sum_(g, where(is_nan(x), x.b.tensor(0, x.dtype), x), dim, keepdim)


@operator()
def nanmean(g: GraphBuilder, x: Tensor, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None) -> Tensor:
    return nansum(g, x, dim, keepdim) / sum_(g, ~is_nan(x), dim, keepdim)


@operator("amax", "max.default")
def amax(x: Tensor, dim: Axes = (), keepdim: bool = False) -> Tensor:
    return (x.any if x.dtype is dtypes.BOOL else x.amax)(axes_of(x, dim), keepdim)


@operator("amin", "min.default")
def amin(x: Tensor, dim: Axes = (), keepdim: bool = False) -> Tensor:
    return (x.all if x.dtype is dtypes.BOOL else x.amin)(axes_of(x, dim), keepdim)


def _logical(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduction(g: GraphBuilder, x: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
        return reduce(x.to(dtypes.BOOL), [] if dim == [] else axes_of(x, dim), keepdim).to(g.result_dtype)

    return reduction


def _position(kind: type[Op]) -> Callable[..., Tensor]:
    def reduction(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        if dim is None or not x.rank:
            return reduction(x.flatten(), 0).reshape([1] * x.rank * keepdim)
        found = _ordered(x).retyped(kind, dtypes.I64, x.b.ints(x.axis(dim)))
        return found.unsqueeze(dim) if keepdim else found

    return reduction


def _ordered(x: Tensor) -> Tensor:
    """`x` in a type that can be compared and negated."""
    return x.to(dtypes.I32) if x.dtype is dtypes.BOOL or (x.dtype.is_integer and x.dtype.bits < 32) else x


argmax, argmin = _position(aten.Argmax), _position(aten.Argmin)
define(["argmax"], argmax)
define(["argmin"], argmin)
define(["all"], _logical(Tensor.all))
define(["any"], _logical(Tensor.any))
define(["max.dim"], lambda x, dim, keepdim=False: (amax(x, dim, keepdim), argmax(x, dim, keepdim)))
define(["min.dim"], lambda x, dim, keepdim=False: (amin(x, dim, keepdim), argmin(x, dim, keepdim)))
define(["aminmax"], lambda x, dim=None, keepdim=False: (amin(x, dim, keepdim), amax(x, dim, keepdim)))
define(["count_nonzero"], lambda g, x, dim=None: sum_(g, x.to(dtypes.BOOL), dim))
define(["trace"], lambda g, x: sum_(g, diagonal(x)))


def _scan(kind: type[Op]) -> Callable[..., Tensor]:
    def scan(g: GraphBuilder, x: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
        x = x.to(dtypes.I32 if x.dtype is dtypes.BOOL and g.result_dtype is dtypes.I64 else g.result_dtype)
        return (x.apply(kind, g.ints(x.axis(dim))) if x.rank else x).to(g.result_dtype)

    return scan


define(["cumsum"], _scan(aten.Cumsum))
define(["cumprod"], _scan(aten.Cumprod))
define(["logcumsumexp"], _scan(aten.Logcumsumexp))


@operator("logsumexp", "special_logsumexp")
def logsumexp(x: Tensor, dim: Axes, keepdim: bool = False) -> Tensor:
    x, axes = x.floating(), axes_of(x, dim)
    peak = x.amax(axes, True)
    peak = where(abs(peak).eq(math.inf), 0, peak)
    total = (x - peak).exp().sum(axes, True).log() + peak
    return total if keepdim or not x.rank else total.squeeze(axes)


@operator()
def var_mean(
    x: Tensor, dim: Axes = None, unbiased: bool = True, keepdim: bool = False, correction: float | None = None
) -> tuple[Tensor, Tensor]:
    axes, centre = axes_of(x, dim), x.mean(axes_of(x, dim), True)
    correction = int(unbiased) if correction is None else correction
    deviation = x - centre
    deviation = abs(deviation) if x.dtype.kind == "complex" else deviation
    squares = deviation * deviation
    if correction:
        variance = squares.sum(axes, keepdim) / maximum(_count(x, dim) - correction, 0)
    else:
        variance = squares.mean(axes, keepdim)
    return variance, centre if keepdim or not x.rank else centre.squeeze(axes)


def _statistic(pick: Callable[[Tensor, Tensor], object]) -> Callable[..., object]:
    return lambda x, dim=None, unbiased=True, keepdim=False, correction=None: pick(
        *var_mean(x, dim, unbiased, keepdim, correction)
    )


define(["var"], _statistic(lambda variance, _: variance))
define(["std"], _statistic(lambda variance, _: variance.sqrt()))
define(["std_mean"], _statistic(lambda variance, centre: (variance.sqrt(), centre)))


@operator("linalg_vector_norm")
def vector_norm(
    x: Tensor, ord: float = 2, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    x, axes = x.to(dtype), axes_of(x, dim)
    if ord == 2 and x.dtype.is_float:
        return (x * x).sum(axes, keepdim).sqrt()
    size = abs(x)
    if math.isinf(ord):
        return (size.amax if ord > 0 else size.amin)(axes, keepdim)
    if ord == 0:
        return size.ne(0).to(size.dtype).sum(axes, keepdim)
    return power(power(size, ord).sum(axes, keepdim), 1 / ord)


@operator()
def norm(x: Tensor, p: float | None = 2, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None) -> Tensor:
    return vector_norm(x, 2 if p is None else p, dim, keepdim, dtype)


@operator("linalg_matrix_norm")
def matrix_norm(
    x: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    if ord == "fro":
        return vector_norm(x, 2, dim, keepdim, dtype)
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise Unsupported("this norm needs singular values")
    summed, compared = dim if abs(ord) == 1 else dim[::-1]
    largest = (amax if ord > 0 else amin)(abs(x.to(dtype)).sum([summed], True), compared, True)
    return largest if keepdim else largest.squeeze(dim)


@operator()
def linalg_norm(
    x: Tensor, ord: float | str | None = None, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    axes = axes_of(x, dim)
    if ord is not None and (isinstance(ord, str) or len(axes) == 2):
        return matrix_norm(x, ord, list(axes), keepdim, dtype)
    return vector_norm(x, 2 if ord is None else ord, dim, keepdim, dtype)


define(["frobenius_norm"], lambda x, dim, keepdim=False: vector_norm(x, 2, dim, keepdim))
define(["dist"], lambda x, other, p=2: vector_norm(x - other, p))
define(["cdist", "_cdist_forward"], lambda x1, x2, p=2, compute_mode=None: _distances(x1, x2, p))
define(["pairwise_distance"], lambda x1, x2, p=2, eps=1e-6, keepdim=False: vector_norm(x1 - x2 + eps, p, -1, keepdim))


def _distances(x1: Tensor, x2: Tensor, p: float) -> Tensor:
    return vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)


@operator()
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    sizes = broadcast_sizes(x1, x2)
    x1, x2 = (x.with_rank(len(sizes)) for x in promoted(x1, x2))
    if x1.shape != x2.shape and x1.shape[dim] != x2.shape[dim]:
        x1, x2 = x1.expand(sizes), x2.expand(sizes)
    first, second = (x / maximum(vector_norm(x, 2, dim, True), eps) for x in (x1, x2))
    result: Tensor = (first * second).sum([dim])
    return result


@operator()
def topk(x: Tensor, k: Int, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Tensor, Tensor]:
    """Of equal elements, the first comes first."""
    if not x.rank:
        return x, x.b.tensor(0, dtypes.I64)

    def turned(keys: Tensor) -> Tensor:
        return keys if largest else -keys if keys.dtype.is_float else -1 - keys

    values, indices = turned(_ordered(x).movedim(dim, -1)).results(aten.Topk, x.b.tensor(k, dtypes.I32))
    return turned(values).movedim(-1, dim).to(x.dtype), indices.movedim(-1, dim).to(dtypes.I64)


@operator()
def sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = False) -> tuple[Tensor, Tensor]:
    return topk(x, x.size(dim), dim, descending)


define(["argsort"], lambda x, dim=-1, descending=False, stable=False: sort(x, dim, descending)[1])


@operator()
def kthvalue(x: Tensor, k: Int, dim: int = -1, keepdim: bool = False) -> list[Tensor]:
    found = topk(x, k, dim, largest=False)
    return [each.narrow(dim, k - 1, 1) if keepdim else each.select(dim, -1) for each in found] if x.rank else [*found]


@operator("median.dim")
def median(x: Tensor, dim: int, keepdim: bool = False) -> list[Tensor]:
    return kthvalue(x, (x.size(dim) + 1) // 2, dim, keepdim)


define(["median.default"], lambda x: median(x.flatten(), 0)[0])


def _reduced_loss(losses: Tensor, reduction: int) -> Tensor:
    """`reduction` is 0 for none, 1 for the mean and 2 for the sum."""
    return (losses, losses.mean(range(losses.rank)), losses.sum(range(losses.rank)))[reduction]


define(["mse_loss"], lambda x, target, reduction=1: _reduced_loss(binary(aten.MseLoss, x, target), reduction))
define(["l1_loss"], lambda x, target, reduction=1: _reduced_loss(abs(x - target), reduction))
