"""Ops that combine elements along axes, and the normalisations that are made of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Protocol

from litesmith.dialects import tf
from litesmith.errors import ConversionError
from litesmith.importers.keras.ops.elementwise import (
    abs,
    cast,
    exp,
    isfinite,
    log,
    maximum,
    minimum,
    rsqrt,
    sqrt,
    square,
    where,
)
from litesmith.importers.keras.ops.indexing import one_hot
from litesmith.importers.keras.ops.shaping import Axes, axes_of, expand_dims, ravel, reshape, squeeze
from litesmith.importers.keras.tensor import Size, Tensor, TensorLike, as_tensor, builder, promoted, tf_op
from litesmith.ir import Op, Value

EPSILON = 1e-7
"""What `keras.config.epsilon()` is, unless a program changes it."""


class _Reduce(Protocol):
    def __call__(self, x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor: ...


def _reduction(kind: type[Op], prepare: Callable[[Tensor], Tensor]) -> _Reduce:
    def reduce(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        b = builder()
        return Tensor(b.op(kind, prepare(as_tensor(x)).value, b.ints(axes_of(as_tensor(x), axis)), keep_dims=keepdims))

    return reduce


def _counting(kind: type[Op]) -> _Reduce:
    """Returns a reduction that accumulates small integers in 32 bits, as Keras does."""

    def reduce(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        dtype = as_tensor(x).value.dtype
        wide = "int32" if not dtype.is_float and dtype.bits < 32 else None
        total = _reduction(kind, lambda x: cast(x, wide))(x, axis, keepdims)
        return cast(total, "uint32") if wide and dtype.kind == "uint" else total

    return reduce


def _as_float(x: Tensor) -> Tensor:
    return Tensor(promoted(x, at_least_float=True)[0])


sum, _prod = (_counting(kind) for kind in (tf.Sum, tf.Prod))
amax, amin = (_reduction(kind, as_tensor) for kind in (tf.Max, tf.Min))
all, any = (_reduction(kind, lambda x: cast(x, "bool")) for kind in (tf.AllOf, tf.AnyOf))
mean = _reduction(tf.Mean, _as_float)


def prod(x: Tensor, axis: Axes = None, keepdims: bool = False, dtype: str | None = None) -> Tensor:
    return _prod(cast(x, dtype), axis, keepdims)


def max(x: Tensor, axis: Axes = None, keepdims: bool = False, initial: float | None = None) -> Tensor:
    return amax(x, axis, keepdims) if initial is None else maximum(amax(x, axis, keepdims), initial)


def min(x: Tensor, axis: Axes = None, keepdims: bool = False, initial: float | None = None) -> Tensor:
    return amin(x, axis, keepdims) if initial is None else minimum(amin(x, axis, keepdims), initial)


def ptp(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return amax(x, axis, keepdims) - amin(x, axis, keepdims)


def count_nonzero(x: Tensor, axis: Axes = None) -> Tensor:
    return sum(x != 0, axis)


def average(x: Tensor, weights: TensorLike | None = None, axis: Axes = None) -> Tensor:
    if weights is None:
        return mean(x, axis)
    weights = as_tensor(weights)
    if weights.ndim != x.ndim:
        return sum(x * along_axes(weights, x, axis), axis) / sum(weights)
    return sum(x * weights, axis) / sum(weights, axis)


def var(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return mean(square(x - mean(x, axis, True)), axis, keepdims)


def std(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return sqrt(var(x, axis, keepdims))


def moments(x: Tensor, axes: Axes, keepdims: bool = False, synchronized: bool = False) -> list[Tensor]:
    return [mean(x, axes, keepdims), var(x, axes, keepdims)]


def logsumexp(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    peak = amax(x, axis, True)
    peak = where(isfinite(peak), peak, 0)  # A row of -inf must give -inf, and not NaN.
    total = log(sum(exp(x - peak), axis, True)) + peak
    return total if keepdims else squeeze(total, axes_of(x, axis))


def argmax(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return _extreme_index(builder().argmax, x, axis, keepdims)


def argmin(x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return _extreme_index(builder().argmin, x, axis, keepdims)


def _extreme_index(find: Callable[..., Value], x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    index = Tensor(find(ravel(x).value, 0) if axis is None else find(x.value, axis % x.ndim))
    return expand_dims(index, axes_of(x, axis)) if keepdims else index


def cumsum(x: Tensor, axis: int | None = None, dtype: str | None = None) -> Tensor:
    return _running("Cumsum", x, axis, dtype)


def cumprod(x: Tensor, axis: int | None = None, dtype: str | None = None) -> Tensor:
    return _running("Cumprod", x, axis, dtype)


def _running(name: str, x: Tensor, axis: int | None, dtype: str | None) -> Tensor:
    x = cast(ravel(x) if axis is None else x, dtype or ("int32" if x.dtype == "bool" else None))
    return tf_op(name, x.value, builder().ints((axis or 0) % x.ndim))[0]


def digitize(x: Tensor, bins: TensorLike) -> Tensor:
    return sum(expand_dims(x, -1) >= bins, -1)


def multi_hot(
    inputs: Tensor, num_classes: Size, axis: int = -1, dtype: str | None = None, sparse: bool = False
) -> Tensor:
    return cast(amax(one_hot(inputs, num_classes, axis), int(inputs.ndim > 1)), dtype)


def vector_norm(x: Tensor, ord: float, axis: Axes = None, keepdims: bool = False) -> Tensor:
    if ord == 2:
        return sqrt(sum(square(abs(x) if x.value.dtype.kind == "complex" else x), axis, keepdims))
    if math.isinf(ord):
        return (amax if ord > 0 else amin)(abs(x), axis, keepdims)
    if ord in (0, 1):
        return sum(abs(x) if ord else cast(x != 0, x.dtype), axis, keepdims)
    return sum(abs(x) ** ord, axis, keepdims) ** (1 / ord)


def l2_normalize(x: Tensor, axis: Axes = None, epsilon: float = 1e-12) -> Tensor:
    """As TensorFlow's: `epsilon` bounds the sum of squares."""
    return x * rsqrt(maximum(sum(square(x), axis, True), epsilon))


def normalize(x: Tensor, axis: Axes = -1, order: float = 2, epsilon: float | None = None) -> Tensor:
    epsilon = EPSILON if epsilon is None else epsilon
    return l2_normalize(x, axis, epsilon**2) if order == 2 else x / maximum(vector_norm(x, order, axis, True), epsilon)


def along_axes(weight: TensorLike, x: Tensor, axis: Axes) -> Tensor:
    """Reshapes a weight that spans some axes of `x`, so that it broadcasts against `x`."""
    weight, axes = as_tensor(weight), sorted(axes_of(x, axis))
    if weight.ndim != len(axes):
        return weight
    sizes = dict(zip(axes, weight.shape, strict=True))
    return reshape(weight, [sizes.get(each, 1) for each in range(axes[0], x.ndim)])


def scaled(x: Tensor, gamma: TensorLike | None, beta: TensorLike | None, axis: Axes) -> Tensor:
    x = x if gamma is None else x * along_axes(gamma, x, axis)
    return x if beta is None else x + along_axes(beta, x, axis)


def _require_floats(x: Tensor) -> None:
    if not x.value.dtype.is_float:
        raise ConversionError(f"normalizing {x.dtype} numbers is not supported", hint="cast them to float32 first")


def layer_normalization(
    x: Tensor,
    gamma: TensorLike | None = None,
    beta: TensorLike | None = None,
    axis: Axes = -1,
    epsilon: float | None = None,
    rms_scaling: bool = False,
) -> Tensor:
    _require_floats(x)
    centered = x - mean(x, axis, True)
    inverse = rsqrt(mean(square(centered), axis, True) + (EPSILON if epsilon is None else epsilon))
    return scaled(x * inverse, gamma, None, axis) if rms_scaling else scaled(centered * inverse, gamma, beta, axis)


def rms_normalization(
    x: Tensor, scale: TensorLike | None = None, axis: Axes = -1, epsilon: float | None = None
) -> Tensor:
    _require_floats(x)
    normalized = x * rsqrt(mean(square(x), axis, True) + (EPSILON if epsilon is None else epsilon))
    return normalized if scale is None else normalized * scale


def batch_normalization(
    x: Tensor,
    mean: TensorLike,
    variance: TensorLike,
    axis: Axes,
    offset: TensorLike | None = None,
    scale: TensorLike | None = None,
    epsilon: float = 1e-3,
) -> Tensor:
    factor = rsqrt(as_tensor(variance) + epsilon)
    factor = factor if scale is None else factor * scale
    return scaled(x, factor, (0.0 if offset is None else offset) - factor * mean, axis)
