"""The special functions of several arguments: the incomplete gamma and beta functions, and Hurwitz's zeta function.

They are evaluated in float64, and by other algorithms than their lowerings, so that they can check those.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from litesmith.dialects.common import Elementwise, binary
from litesmith.dialects.kernels import special
from litesmith.ir import Array, Operand

_NEGLIGIBLE = 1e-17
_ZETA_TERMS = 64


def _lower_gamma(a: float, x: float) -> float:
    """The sum of x^k e^-x / k! for k = a, a + 1, ..., whose terms fall from the start if x is at most a."""
    term = math.exp(a * math.log(x) - x - math.lgamma(a + 1))
    total = 0.0
    while term > _NEGLIGIBLE * total:
        total, a = total + term, a + 1
        term *= x / a
    return total


def _upper_gamma(a: float, x: float) -> float:
    """The integral from x to infinity, by Gauss-Laguerre's rule at the scale on which the integrand falls."""
    nodes, weights = np.polynomial.laguerre.laggauss(96)
    scale = x / (x - a + 1 + math.sqrt(x))
    steps = nodes * scale
    integral = scale * (weights * np.exp(nodes - steps + (a - 1) * np.log1p(steps / x))).sum()
    return float(integral * math.exp((a - 1) * math.log(x) - x - math.lgamma(a)))


def _incomplete_gamma(a: float, x: float, is_upper: bool) -> float:
    if x == 0 and not is_upper:
        return 0
    if not (0 < a < math.inf and x >= 0):
        return math.nan
    if x in (0, math.inf):
        return float((x == 0) == is_upper)
    is_far = x > a + 4
    share = _upper_gamma(a, x) if is_far else _lower_gamma(a, x)
    return share if is_far == is_upper else 1 - share


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """By the hypergeometric series, on the side of the mean where its terms fall."""
    if not (0 < a < math.inf and 0 < b < math.inf and 0 <= x <= 1):
        return math.nan
    if x in (0, 1):
        return x
    is_far = x > (a + 1) / (a + b + 2)
    a, b, x = (b, a, 1 - x) if is_far else (a, b, x)
    term = math.exp(a * math.log(x) + b * math.log1p(-x) + math.lgamma(a + b) - math.lgamma(a + 1) - math.lgamma(b))
    total = 0.0
    while term > _NEGLIGIBLE * total:
        total, term, a = total + term, term * x * (a + b) / (a + 1), a + 1
    return 1 - total if is_far else total


def _zeta(x: Array, q: Array) -> Array:
    x, q = x.astype(np.float64), q.astype(np.float64)
    is_whole, is_pole = x == np.floor(x), (q <= 0) & (q == np.floor(q))
    count = _ZETA_TERMS + math.ceil(-q[np.isfinite(q)].min(initial=0))
    far = q + count
    tail = far**-x * (far / (x - 1) + 0.5 + x / (12 * far) - x * (x + 1) * (x + 2) / (720 * far**3))
    value = np.where((q > 0) | is_whole, sum((q + step) ** -x for step in range(count)) + tail, np.nan)
    value = np.where(is_pole, np.where(x % 2 == 0, np.inf, np.nan), value)
    return np.where(x > 1, value, np.where(x == 1, np.inf, np.nan))


def _polygamma(n: Array, x: Array) -> Array:
    higher = (n % 2 * 2 - 1) * np.exp(special.lgamma(n + 1.0)) * _zeta(n + 1, x)
    return np.where((n < 0) | (n != np.floor(n)), np.nan, np.where(n == 0, special.digamma(x), higher))


def _each(function: Callable[..., float], *operands: Array | bool) -> Array:
    return np.asarray(np.vectorize(function, [np.float64])(*(np.asarray(each, np.float64) for each in operands)))


Igamma = binary(lambda a, x: _each(_incomplete_gamma, a, x, False), "tf.Igamma")
Igammac = binary(lambda a, x: _each(_incomplete_gamma, a, x, True), "tf.Igammac")
Zeta = binary(_zeta, "tf.Zeta")
Polygamma = binary(_polygamma, "tf.Polygamma")


class Betainc(Elementwise, name="tf.Betainc"):
    a = Operand(0)
    b = Operand(1)
    x = Operand(2)

    def evaluate(self, a: Array, b: Array, x: Array) -> Array:
        return _each(_incomplete_beta, a, b, x)
