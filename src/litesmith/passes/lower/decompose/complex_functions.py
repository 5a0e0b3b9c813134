"""Elementary functions of complex numbers a + ib, on their two parts.

The inverse functions use Kahan's formulas. On a branch cut, they take the side of a positive zero.
"""

from __future__ import annotations

from collections.abc import Callable

from litesmith.dialects import tf
from litesmith.passes.expression import Expr
from litesmith.passes.lower.decompose import complex_numbers as z
from litesmith.passes.lower.decompose import functions as real
from litesmith.passes.lower.decompose.complex_numbers import Parts, of_complex

_LEAST_EXPONENT = -80  # exp(80) is still finite.


def _mirrored(function: Callable[[Expr, Expr], Parts]) -> Callable[[Expr, Expr], Parts]:
    """Turns an odd hyperbolic function into the circular one, or back, by exchanging the parts on both sides."""

    def mirrored(a: Expr, b: Expr) -> Parts:
        first, second = function(b, a)
        return second, first

    return mirrored


def _sinh(a: Expr, b: Expr) -> Parts:
    return real.sinh(a) * b.cos(), real.cosh(a) * b.sin()


def _cosh(a: Expr, b: Expr) -> Parts:
    return real.cosh(a) * b.cos(), real.sinh(a) * b.sin()


def _tanh(a: Expr, b: Expr) -> Parts:
    return z.quotient(a.tanh() * b.cos(), b.sin(), b.cos(), a.tanh() * b.sin())


def _sigmoid(a: Expr, b: Expr) -> Parts:
    c, d = z.exp(-a.at_least(_LEAST_EXPONENT), -b)
    return z.reciprocal(c + 1, d)


def _log1p(a: Expr, b: Expr) -> Parts:
    size, angle = z.log(a + 1, b)
    return (abs(a).at_least(abs(b)) < 0.5).choose(real.log1p(a * (a + 2) + b * b) * 0.5, size), angle


def _expm1(a: Expr, b: Expr) -> Parts:
    half = (b * 0.5).sin()
    return real.expm1(a) * b.cos() - half * half * 2, a.exp() * b.sin()


def _asin(a: Expr, b: Expr) -> Parts:
    (c, d), (e, f) = z.sqrt(1 - a, b), z.sqrt(1 + a, b)
    return a.op(tf.Atan2, c * e + d * f), real.asinh(c * f + d * e)


def _acos(a: Expr, b: Expr) -> Parts:
    (c, d), (e, f) = z.sqrt(1 - a, b), z.sqrt(1 + a, b)
    return c.op(tf.Atan2, e) * 2, -real.asinh(c * f + d * e)


def _acosh(a: Expr, b: Expr) -> Parts:
    (c, d), (e, f) = z.sqrt(a - 1, b), z.sqrt(a + 1, b)
    return real.asinh(c * e + d * f), d.op(tf.Atan2, e) * 2


def _atanh(a: Expr, b: Expr) -> Parts:
    (c, d), (e, f) = _log1p(a, b), _log1p(-a, b)
    return (c - e) * 0.5, (d + f) * 0.5


of_complex(tf.Sinh)(_sinh)
of_complex(tf.Sin)(_mirrored(_sinh))
of_complex(tf.Cosh)(_cosh)
of_complex(tf.Cos)(lambda a, b: _cosh(-b, a))
of_complex(tf.Tanh)(_tanh)
of_complex(tf.Tan)(_mirrored(_tanh))
of_complex(tf.Asin)(_asin)
of_complex(tf.Asinh)(_mirrored(_asin))
of_complex(tf.Acos)(_acos)
of_complex(tf.Acosh)(_acosh)
of_complex(tf.Atanh)(_atanh)
of_complex(tf.Atan)(_mirrored(_atanh))
of_complex(tf.Sigmoid)(_sigmoid)
of_complex(tf.Log1p)(_log1p)
of_complex(tf.Expm1)(_expm1)
of_complex(tf.Rsqrt)(lambda a, b: z.reciprocal(*z.sqrt(a, b)))
of_complex(tf.SquaredDifference)(lambda a, b, c, d: ((a - c) * (a - c) + (b - d) * (b - d), a.constant(0)))
of_complex(tf.MulNoNan)(lambda a, b, c, d: z.zero_where_zero(c, d, z.product(a, b, c, d)))
of_complex(tf.Xdivy)(lambda a, b, c, d: z.zero_where_zero(a, b, z.quotient(a, b, c, d)))
of_complex(tf.Xlogy)(lambda a, b, c, d: z.zero_where_zero(a, b, z.product(a, b, *z.log(c, d))))
of_complex(tf.Xlog1py)(lambda a, b, c, d: z.zero_where_zero(a, b, z.product(a, b, *_log1p(c, d))))
