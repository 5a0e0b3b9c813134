"""Quantiles, counts, correlations, and the reductions that skip NaN."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from litesmith.importers.keras.ops.arrays import linspace, searchsorted, segment_sum
from litesmith.importers.keras.ops.elementwise import (
    cast,
    ceil,
    clip,
    floor,
    isnan,
    maximum,
    minimum,
    round,
    sqrt,
    square,
    where,
)
from litesmith.importers.keras.ops.indexing import gather, sort
from litesmith.importers.keras.ops.numbers import as_floats
from litesmith.importers.keras.ops.products import matmul_transposed
from litesmith.importers.keras.ops.reductions import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    cumprod,
    cumsum,
    mean,
    prod,
    sum,
)
from litesmith.importers.keras.ops.shaping import (
    Axes,
    arange,
    axes_of,
    diff,
    expand_dims,
    moveaxis,
    ones_like,
    pad,
    product_of,
    ravel,
    reshape,
    shape,
    transpose,
)
from litesmith.importers.keras.ops.windows import conv
from litesmith.importers.keras.tensor import Tensor, TensorLike, as_tensor


def _without_nan(x: Tensor, stand_in: float) -> Tensor:
    return where(isnan(x), stand_in, x) if x.value.dtype.is_float else x


def _extreme(find: Callable[..., Tensor], stand_in: float, of_nothing: float) -> Callable[..., Tensor]:
    """Returns a reduction that reads NaN as `stand_in`, and gives `of_nothing` where all elements are NaN."""

    def reduce(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        y = find(_without_nan(x, stand_in), axis, keepdims)
        return where(all(isnan(x), axis, keepdims), of_nothing, y) if x.value.dtype.is_float else y

    return reduce


nanmax, nanmin = _extreme(amax, -math.inf, math.nan), _extreme(amin, math.inf, math.nan)
nanargmax, nanargmin = _extreme(argmax, -math.inf, -1), _extreme(argmin, math.inf, -1)


def nansum(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return sum(_without_nan(x, 0), axis, keepdims)


def nanprod(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return prod(_without_nan(x, 1), axis, keepdims)


def nancumsum(x: Tensor, axis: int | None = None, dtype: str | None = None) -> Tensor:
    return cumsum(_without_nan(x, 0), axis, dtype)


def nancumprod(x: Tensor, axis: int | None = None, dtype: str | None = None) -> Tensor:
    return cumprod(_without_nan(x, 1), axis, dtype)


def nanmean(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return nansum(as_floats(x)[0], axis, keepdims) / sum(~isnan(x), axis, keepdims)


def nanvar(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    squares = where(isnan(x), 0, square(x - nanmean(x, axis, True)))
    return sum(squares, axis, keepdims) / sum(~isnan(x), axis, keepdims)


def nanstd(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return sqrt(nanvar(x, axis, keepdims))


def _quantiles(*, per: int, skips_nan: bool) -> Callable[..., Tensor]:
    """Returns a quantile function whose `q` runs from 0 to `per`."""

    def reduce(x: Tensor, q: TensorLike, axis: Axes = None, method: str = "linear", keepdims: bool = False) -> Tensor:
        axes, (x,), shares = axes_of(x, axis), as_floats(x), cast(q, "float32") / per
        others = [each for each in range(x.ndim) if each not in axes]
        rows = reshape(transpose(x, others + axes), [-1, product_of([x.size(each) for each in axes])])
        counts = sum(~isnan(rows), 1, True) if skips_nan else as_tensor(rows.size(1))
        # Rounding a position magnifies its error, so it is computed in the type that Keras computes it in.
        fractions = cast(ravel(shares), "float32" if skips_nan or method == "linear" else "float64")
        y = _interpolated(sort(_without_nan(rows, math.inf)), maximum(counts - 1, 0), fractions, method)
        y = where((all if skips_nan else any)(isnan(rows), 1, True), math.nan, y)
        kept = [1 if each in axes else x.size(each) for each in (range(x.ndim) if keepdims else others)]
        return reshape(transpose(y), [*shape(shares), *kept])

    return reduce


def _interpolated(rows: Tensor, last: Tensor, shares: Tensor, method: str) -> Tensor:
    """Reads sorted rows at `shares` of the way to the index `last`, which is one number or one for each row."""
    position = shares * last

    def at(place: Tensor) -> Tensor:
        return gather(rows, clip(cast(place, "int32"), 0, last), 1, int(last.ndim > 0))

    if method not in ("linear", "midpoint"):
        return at({"lower": floor, "higher": ceil, "nearest": round}[method](position))  # type: ignore[operator]
    low, high = at(floor(position)), at(ceil(position))
    weight = position - floor(position) if method == "linear" else 0.5
    return where(low == high, low, low * (1 - weight) + high * weight)


quantile, percentile = (_quantiles(per=per, skips_nan=False) for per in (1, 100))
nanquantile, nanpercentile = (_quantiles(per=per, skips_nan=True) for per in (1, 100))


def median(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return quantile(x, 0.5, axis, keepdims=keepdims)


def nanmedian(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return nanquantile(x, 0.5, axis, keepdims=keepdims)


def bincount(x: Tensor, weights: TensorLike | None = None, minlength: int = 0, sparse: bool = False) -> Tensor:
    ids = cast(x, "int32")
    bins, amounts = maximum(amax(ids) + 1, minlength), ones_like(ids) if weights is None else as_tensor(weights)
    if x.ndim == 1:
        return segment_sum(amounts, ids, bins)
    places = ids + expand_dims(arange(x.size(0)) * bins, 1)
    return reshape(segment_sum(ravel(amounts), ravel(places), x.size(0) * bins), [x.size(0), bins])


def histogram(x: Tensor, bins: int = 10, range: Sequence[float] | None = None) -> list[Tensor]:
    low, high = range or (amin(x), amax(x))
    edges = linspace(low, high, bins + 1)
    places = searchsorted(edges[1:-1], x, "right")
    return [segment_sum(cast((x >= low) & (x <= high), x.dtype), places, bins), edges]


def trapezoid(y: Tensor, x: TensorLike | None = None, dx: float = 1.0, axis: int = -1) -> Tensor:
    heights = moveaxis(y, axis, -1)
    widths: TensorLike = dx
    if x is not None:
        points = as_tensor(x)
        widths = diff(moveaxis(points, axis if points.ndim > 1 else -1, -1))
    return sum((heights[..., 1:] + heights[..., :-1]) * 0.5 * widths, -1)


def cov(x: Tensor) -> Tensor:
    rows = reshape(x, [-1, x.size(-1)])
    centered = rows - mean(rows, -1, True)
    y = matmul_transposed(centered, centered) / (x.size(-1) - 1)
    return reshape(y, []) if x.ndim == 1 or x.shape[0] == 1 else y


def corrcoef(x: Tensor) -> Tensor:
    centered = x - mean(x, -1, True)
    units = reshape(centered / sqrt(sum(square(centered), -1, True)), [-1, x.size(-1)])
    y = clip(matmul_transposed(units, units), -1, 1)
    return reshape(y, []) if x.ndim == 1 else y


def correlate(x1: TensorLike, x2: TensorLike, mode: str = "valid") -> Tensor:
    signal, kernel = as_floats(x1, x2)
    n, m = signal.size(0), kernel.static_size(0)
    padded = reshape(pad(signal, [(m - 1, m - 1)]), [1, -1, 1])
    full = ravel(conv(padded, reshape(kernel, [m, 1, 1])))
    shorter, longer = minimum(n, m), maximum(n, m)
    if mode == "same":
        start = (shorter - 1 + cast(as_tensor(n) < m, "int32")) // 2
        return full[start : start + longer]
    return {"full": full, "valid": full[shorter - 1 : longer]}[mode]
