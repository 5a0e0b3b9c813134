"""Activation functions."""

from __future__ import annotations

import math

from litesmith.importers.keras.ops.elementwise import (
    abs,
    cast,
    clip,
    erf,
    exp,
    expm1,
    log,
    maximum,
    sqrt,
    square,
    tanh,
    where,
)
from litesmith.importers.keras.ops.indexing import sort
from litesmith.importers.keras.ops.reductions import along_axes, amax, cumsum, sum
from litesmith.importers.keras.ops.shaping import Axes, arange, axes_of, moveaxis, split
from litesmith.importers.keras.tensor import Tensor, builder, tf_op


def relu(x: Tensor, negative_slope: float = 0.0, max_value: float | None = None, threshold: float = 0.0) -> Tensor:
    if negative_slope and max_value is None and not threshold:
        return leaky_relu(x, negative_slope)
    if threshold:
        above = where(x > threshold, x, 0)
        above = above if max_value is None else clip(above, 0, max_value)
    elif max_value == 6:
        above = relu6(x)
    else:
        above = clip(Tensor(builder().relu(x.value)), None, max_value)
    return above - negative_slope * relu(threshold - x) if negative_slope else above


def relu6(x: Tensor) -> Tensor:
    return Tensor(builder().relu6(x.value))


def leaky_relu(x: Tensor, negative_slope: float = 0.2) -> Tensor:
    return Tensor(builder().leaky_relu(x.value, negative_slope))


def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    plain = Tensor(builder().elu(x.value))
    return plain if alpha == 1 else leaky_relu(plain, alpha)


def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return elu(x) if alpha == 1 else relu(x) + alpha * (elu if alpha > 0 else expm1)(clip(x, None, 0) / alpha)


def selu(x: Tensor) -> Tensor:
    return tf_op("Selu", x.value)[0]


def gelu(x: Tensor, approximate: bool = True) -> Tensor:
    if approximate:
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def sigmoid(x: Tensor) -> Tensor:
    return Tensor(builder().sigmoid(x.value))


def hard_sigmoid(x: Tensor) -> Tensor:
    return relu6(x + 3) * (1 / 6)


def sparse_sigmoid(x: Tensor) -> Tensor:
    return clip(0.5 * x + 0.5, 0, 1)


def log_sigmoid(x: Tensor) -> Tensor:
    return -softplus(-x)


def silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


def hard_silu(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x)


swish, hard_swish = silu, hard_silu


def mish(x: Tensor) -> Tensor:
    return x * tanh(softplus(x))


def softplus(x: Tensor) -> Tensor:
    return tf_op("Softplus", x.value)[0]


def softsign(x: Tensor) -> Tensor:
    return x / (abs(x) + 1)


def squareplus(x: Tensor, b: float = 4) -> Tensor:
    return (x + sqrt(square(x) + b)) * 0.5


def sparse_plus(x: Tensor) -> Tensor:
    return where(x < 1, square(relu(x + 1)) * 0.25, x)


def hard_tanh(x: Tensor) -> Tensor:
    return clip(x, -1, 1)


def tanh_shrink(x: Tensor) -> Tensor:
    return x - tanh(x)


def soft_shrink(x: Tensor, threshold: float = 0.5) -> Tensor:
    return x - clip(x, -threshold, threshold)


def hard_shrink(x: Tensor, threshold: float = 0.5) -> Tensor:
    return where(abs(x) > threshold, x, 0)


def threshold(x: Tensor, threshold: float, default_value: float) -> Tensor:
    return where(x > threshold, x, default_value)


def glu(x: Tensor, axis: int = -1) -> Tensor:
    values, gates = split(x, 2, axis)
    return values * sigmoid(gates)


def softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    axes = axes_of(x, axis)
    if axes == [x.ndim - 1]:
        return Tensor(builder().softmax(x.value))
    if len(axes) == 1:
        return moveaxis(softmax(moveaxis(x, axes, -1)), -1, axes)
    powers = exp(x - amax(x, axes, True))
    return powers / sum(powers, axes, True)


def log_softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    if axes_of(x, axis) == [x.ndim - 1]:
        return Tensor(builder().log_softmax(x.value))
    peak = amax(x, axis, True)
    return x - (log(sum(exp(x - peak), axis, True)) + peak)


def sparsemax(x: Tensor, axis: int = -1) -> Tensor:
    """The threshold is the largest of (the sum of the k largest - 1) / k."""
    counts = along_axes(cast(arange(x.size(axis)) + 1, x.dtype), x, axis)
    return maximum(x - amax((cumsum(-sort(-x, axis), axis) - 1) / counts, axis, True), 0)
