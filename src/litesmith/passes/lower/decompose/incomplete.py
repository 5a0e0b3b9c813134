"""The incomplete gamma and beta functions, and Hurwitz's zeta function.

A series or a continued fraction is summed from its far end, in a loop whose length follows from the largest parameter.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from litesmith.dialects.tf import incomplete as tf
from litesmith.ir import Op
from litesmith.passes.expression import Expr
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.functions import is_finite
from litesmith.passes.lower.decompose.loops import Inside, repeat
from litesmith.passes.lower.decompose.special import digamma, lgamma

_STIRLING_FROM = 4
_ZETA_FROM = 10  # Terms are added one by one until their base is this large.
_BERNOULLI = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600)  # B(2k) / (2k)!


def _largest(x: Expr) -> Expr:
    """The largest finite element, but at least 0."""
    return is_finite(x).choose(x, 0).reshape(-1).pad({0: (0, 1)}).max(0)


def _count_down(turns: Expr, start: Sequence[Expr], step: Callable[..., Sequence[Expr]]) -> list[Expr]:
    """Runs `step(inside, n, *variables)` for n from `turns` down to 1. Float32 counts no further than 2**24."""

    def turn(inside: Inside, n: Expr, *variables: Expr) -> list[Expr]:
        return [n - 1, *step(inside, n, *variables)]

    return repeat([turns.ceil().at_most(2**24), *start], lambda n, *_: n > 0.5, turn)[1:]


def _stirling_error(a: Expr) -> Expr:
    """log Γ(a) less Stirling's formula, (a - 1/2) log a - a + log(2π) / 2."""
    series = (1 / (a * a)).polynomial((1 / 12, -1 / 360, 1 / 1260, -1 / 1680)) / a
    return (a < _STIRLING_FROM).choose(lgamma(a) - (a - 0.5) * a.log() + a - 0.5 * math.log(2 * math.pi), series)


def _deviance(a: Expr, x: Expr) -> Expr:
    """a log(a / x) + x - a, without the cancellation of its terms where x is near a."""
    ratio = (a - x) / (a + x)
    square = ratio * ratio
    near = (a - x) * ratio + a * 2 * ratio * square * square.polynomial([1 / n for n in range(3, 17, 2)])
    return (abs(ratio) < 1 / 3).choose(near, a * (a / x).log() + (x - a))


@RULES.rule(tf.Igamma, tf.Igammac)
def incomplete_gamma(op: Op, a: Expr, x: Expr) -> Expr:
    """The series of the lower function where x < a + 1, and Legendre's continued fraction of the upper one beyond."""
    near, far = x.at_most(a + 1), x.at_least(a + 1)

    def step(inside: Inside, n: Expr, series: Expr, fraction: Expr) -> list[Expr]:
        return [series * near / (n + a) + 1, n * (n - a) / (inside(far) - a + n * 2 + 1 - fraction)]

    series, fraction = _count_down(_largest(a).sqrt() * 6 + 32, [near.full(1), far.full(0)], step)
    density = (-_deviance(a, x) - _stirling_error(a)).exp() * (a / (2 * math.pi)).sqrt()  # x^a e^-x / Γ(a)
    lower, upper = density * series / a, x.equals(math.inf).choose(0, density / (far - a + 1 - fraction))
    is_near, is_valid = x < a + 1, (a > 0) & (x >= 0)
    if isinstance(op, tf.Igamma):
        return x.equals(0).choose(0, is_valid.choose(is_near.choose(lower, 1 - upper), math.nan))
    return is_valid.choose(x.equals(0).choose(1, is_near.choose(1 - lower, upper)), math.nan)


@RULES.formula(tf.Betainc)
def incomplete_beta(a: Expr, b: Expr, x: Expr) -> Expr:
    """The continued fraction, on the side of the mean where it converges quickly."""
    both = a + b
    is_far = x > (a + 1) / (both + 2)
    p, q, t = is_far.choose(b, a), is_far.choose(a, b), is_far.choose(1 - x, x)

    def step(inside: Inside, n: Expr, fraction: Expr) -> list[Expr]:
        middle = n * 2 + p
        even = n * (inside(q) - n) * t / ((middle - 1) * middle)
        odd = (n - 1 + p) * (n - 1 + both) * t / ((middle - 2) * (middle - 1))
        return [1 - odd / (even / fraction + 1)]

    (fraction,) = _count_down(_largest(a.at_least(b)).sqrt() * 2 + 16, [t.full(1)], step)
    errors = _stirling_error(both) - _stirling_error(a) - _stirling_error(b)
    density = (errors - _deviance(a, both * x) - _deviance(b, both * (1 - x))).exp() * (
        a / both * b / (2 * math.pi)
    ).sqrt()
    share = t.equals(0).choose(0, density / (p * fraction))
    return ((a > 0) & (b > 0) & (t >= 0)).choose(is_far.choose(1 - share, share), math.nan)


@RULES.formula(tf.Zeta)
def zeta(x: Expr, q: Expr) -> Expr:
    """The first terms of the sum, and the rest by Euler and Maclaurin's formula."""
    count = (_largest(-q) + _ZETA_FROM).ceil()
    far = q + count
    term, tail = x / far, far / (x - 1) + 0.5
    for index, coefficient in enumerate(_BERNOULLI):
        tail = tail + term * coefficient
        term = term * ((x + (2 * index + 1)) / far) * ((x + (2 * index + 2)) / far)
    exponent = -x
    (total,) = _count_down(count, [tail * far**exponent], lambda _, n, total: [total + (n - 1 + q) ** exponent])
    value = ((q > 0) | x.equals(x.floor())).choose(total, math.nan)
    value = ((q <= 0) & q.equals(q.floor())).choose((x % 2).equals(0).choose(x.constant(math.inf), math.nan), value)
    return (x > 1).choose(value, x.equals(1).choose(x.constant(math.inf), math.nan))


@RULES.formula(tf.Polygamma)
def polygamma(n: Expr, x: Expr) -> Expr:
    higher = (n % 2 * 2 - 1) * lgamma(n + 1).exp().round() * zeta(n + 1, x)
    return ((n >= 0) & n.equals(n.floor())).choose(n.equals(0).choose(digamma(x), higher), math.nan)
