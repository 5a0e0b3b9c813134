"""Elementwise functions that NumPy lacks."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from litesmith.ir import Array, dims

# A least-squares fit of log(erfc(z) / t) + z*z in t = 1 / (1 + z/2), as good as float32 over erfc's whole range.
_ERFC_FIT = (
    -0.126067286,
    0.882715138,
    -2.56864245,
    3.9306541,
    -3.28098269,
    1.51081672,
    -0.652015876,
    0.210736109,
    0.356876974,
    1.00147343,
    -1.26556414,
)
_ERF_SERIES = tuple(2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(6, -1, -1))
_EXACT_SIZE = 4096  # Python's own erf is exact, but takes one element at a time.


def widened(x: Array) -> Array:
    """`x` in a type that BLAS takes and that holds its sums: at least float32, and float64 for integers."""
    if x.dtype.kind in "iub":
        return x.astype(np.float64)
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


def erfc(x: Array) -> Array:
    if x.dtype == np.float64 or x.size <= _EXACT_SIZE:
        return apply_each(math.erfc, x).astype(x.dtype)
    z = np.abs(widened(x))
    t = 1 / (1 + z / 2)
    tail = t * np.exp(_polynomial(_ERFC_FIT, t) - z * z)
    return np.asarray(np.where(x < 0, 2 - tail, tail))


def erf(x: Array) -> Array:
    if x.dtype == np.float64 or x.size <= _EXACT_SIZE:
        return apply_each(math.erf, x).astype(x.dtype)
    x = widened(x)
    return np.where(np.abs(x) < 0.5, x * _polynomial(_ERF_SERIES, x * x), 1 - erfc(x))


def gelu(x: Array, approximate: bool) -> Array:
    inner = (
        1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)) if approximate else erfc(-x * math.sqrt(0.5))
    )
    return np.asarray(0.5 * x * inner)


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def elu(x: Array) -> Array:
    return np.where(x < 0, np.expm1(x), x)


def hard_swish(x: Array) -> Array:
    return np.asarray(x * np.clip(x + 3, 0, 6) / 6)


def divide(a: Array, b: Array) -> Array:
    """True division of floats; integers are rounded towards zero, as in C."""
    return np.asarray((a - truncated_remainder(a, b)) // b if a.dtype.kind in "iu" else a / b)


def floor_divide(a: Array, b: Array) -> Array:
    """Floor division as TensorFlow does it: the floor of the rounded quotient. In NumPy, 1 // 0.1 is 9."""
    return np.asarray(a // _divisor(b) if a.dtype.kind in "iuO" else np.floor(a / b))


def truncated_remainder(a: Array, b: Array) -> Array:
    return np.asarray(np.fmod(a, _divisor(b)))


def floor_remainder(a: Array, b: Array) -> Array:
    return np.asarray(np.remainder(a, _divisor(b)))


def _divisor(b: Array) -> Array:
    """Returns `b`, but raises on an integer zero, as TensorFlow and LiteRT do. NumPy would give 0."""
    if b.dtype.kind in "iu" and not b.all():
        raise ZeroDivisionError("integer division by zero")
    return b


def maximum(a: Array, b: Array) -> Array:
    return np.asarray(np.frompyfunc(dims.maximum, 2, 1)(a, b) if a.dtype.hasobject else np.maximum(a, b))


def minimum(a: Array, b: Array) -> Array:
    return np.asarray(np.frompyfunc(dims.minimum, 2, 1)(a, b) if a.dtype.hasobject else np.minimum(a, b))


def softmax(x: Array) -> Array:
    powers = np.exp(_below_peak(x))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def log_softmax(x: Array) -> Array:
    shifted = _below_peak(x)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def _below_peak(x: Array) -> Array:
    x = widened(x)
    return np.asarray(x - x.max(-1, keepdims=True, initial=-np.inf))


def apply_each(function: Callable[[float], float], x: Array) -> Array:
    """Applies a scalar function to each element. The result is float64."""
    return np.fromiter(map(function, x.astype(np.float64).ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    total = np.full_like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        total *= x
        total += coefficient
    return total
