"""Special functions in float64. They use other algorithms than their lowerings, and so can check those."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects.kernels.functions import apply_each
from litesmith.ir import Array

_BESSEL_NODES = 96
_BESSEL_ASYMPTOTIC_FROM = 200


def lgamma(x: Array) -> Array:
    return apply_each(lambda v: math.inf if v <= 0 and v.is_integer() else math.lgamma(v), x)


def ndtri(p: Array) -> Array:
    from statistics import NormalDist

    quantile, ends = NormalDist().inv_cdf, {0.0: -math.inf, 1.0: math.inf}
    return apply_each(lambda v: quantile(v) if 0 < v < 1 else ends.get(v, math.nan), p)


def erfinv(x: Array) -> Array:
    x = x.astype(np.float64)
    return np.where(np.abs(x) < 1e-5, x * math.sqrt(math.pi) / 2, ndtri((1 + x) / 2) / math.sqrt(2))


def digamma(x: Array) -> Array:
    x = x.astype(np.float64)
    z = np.where(x <= 0, 1 - x, x)
    far = z + 16
    series = np.log(far) - 0.5 / far - np.polyval((-1 / 240, 1 / 252, -1 / 120, 1 / 12, 0), far**-2)
    value = series - sum(1 / (z + step) for step in range(16))
    return np.where(x > 0, value, np.where(x == np.floor(x), np.nan, value - np.pi / np.tan(np.pi * (x % 1))))


def scaled_bessel(order: int, x: Array) -> Array:
    """exp(-|x|) I(x) for order 0 or 1: by its integral over a half circle, and far out by its asymptotic series."""
    size = np.abs(x.astype(np.float64))
    angles = (np.arange(_BESSEL_NODES) + 0.5) * np.pi / _BESSEL_NODES
    near = sum(np.exp(size * (math.cos(a) - 1)) * math.sin(a) ** (2 * order) for a in angles) / _BESSEL_NODES
    terms = np.cumprod([1.0] + [((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, 6)])
    far = np.polyval(terms[::-1], 1 / size) / np.sqrt(2 * np.pi * size)
    return np.asarray(np.where(size < _BESSEL_ASYMPTOTIC_FROM, near * size**order, far) * np.sign(x) ** order)
