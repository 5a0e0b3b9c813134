"""Elementary functions and activations, in forms that neither overflow early nor cancel near zero."""

from __future__ import annotations

import math

from litesmith.dialects import tf
from litesmith.passes.expression import Expr
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.bounds import BOUNDS, ErrorBound, approximation


@approximation(tf.Log1p, 5e-6)
def log1p(x: Expr) -> Expr:
    return (abs(x) < 1 / 8).choose(x * x.polynomial((1, -1 / 2, 1 / 3, -1 / 4, 1 / 5, -1 / 6)), (x + 1).log())


@approximation(tf.Expm1, 6e-6)
def expm1(x: Expr) -> Expr:
    return (x * 0.5).tanh() * (x.exp() + 1)


@approximation(tf.Softplus, 3e-7, floor=1)
def softplus(x: Expr) -> Expr:
    """max(x, 0) + log(1 + e), with e = exp(-|x|). Clipping the log to [e / (1 + e), e] preserves a tiny e."""
    small = (-abs(x)).exp()
    one_more = small + 1
    return x.at_least(0) + one_more.log().clip(small / one_more, small)


@RULES.formula(tf.Softsign)
def softsign(x: Expr) -> Expr:
    return x / (abs(x) + 1)


@RULES.formula(tf.Selu)
def selu(x: Expr) -> Expr:
    return x.wrap(x.builder.leaky_relu(x.elu().value, tf.SELU_ALPHA)) * tf.SELU_SCALE


# Trigonometric and hyperbolic functions.


@approximation(tf.Tan, 4e-6, within=(-1.5, 1.5))
def tan(x: Expr) -> Expr:
    return x.sin() / x.cos()


@approximation(tf.Atan, 1e-6)
def atan(x: Expr) -> Expr:
    return x.op(tf.Atan2, x.constant(1))


@approximation(tf.Asin, 1e-6)
def asin(x: Expr) -> Expr:
    return x.op(tf.Atan2, ((1 - x) * (1 + x)).sqrt())


@approximation(tf.Acos, 1e-6)
def acos(x: Expr) -> Expr:
    return ((1 - x) * (1 + x)).sqrt().op(tf.Atan2, x)


def atan2(y: Expr, x: Expr) -> Expr:
    """For targets without the builtin: the angle in the first octant, mirrored into place."""
    low, high = abs(y).at_most(abs(x)), abs(y).at_least(abs(x))
    ratio = low.equals(high).choose(high.sign(), low / high)
    angle = ratio * (ratio * ratio).polynomial(_ATAN)
    angle = (abs(y) > abs(x)).choose(math.pi / 2 - angle, angle)
    angle = (x < 0).choose(math.pi - angle, angle)
    return (y < 0).choose(-angle, angle)


BOUNDS[tf.Atan2] = ErrorBound(1e-6)
_ATAN = (
    0.999999901,
    -0.333319907,
    0.199697218,
    -0.140194655,
    0.0991424143,
    -0.0594855381,
    0.0242517104,
    -0.00469305824,
)


@approximation(tf.Cosh, 6e-6)
def cosh(x: Expr) -> Expr:
    root = (abs(x) * 0.5).exp()  # exp(x) itself overflows before cosh does.
    return (root * 0.5) * root + (0.5 / root) / root


@approximation(tf.Sinh, 6e-6)
def sinh(x: Expr) -> Expr:
    return x.tanh() * cosh(x)


@approximation(tf.Asinh, 2e-6)
def asinh(x: Expr) -> Expr:
    size, square = abs(x), x * x
    series = x * square.polynomial((1, -1 / 6, 3 / 40, -15 / 336, 105 / 3456))
    return (size < 0.25).choose(series, x.sign() * (size.log() + ((1 / square + 1).sqrt() + 1).log()))


@approximation(tf.Acosh, 5e-6)
def acosh(x: Expr) -> Expr:
    above = x - 1
    return log1p(above + above.sqrt() * (x + 1).sqrt())


@approximation(tf.Atanh, 2e-6)
def atanh(x: Expr) -> Expr:
    return (abs(x) < 1 / 8).choose(x * (x * x).polynomial((1, 1 / 3, 1 / 5, 1 / 7)), ((1 + x) / (1 - x)).log() * 0.5)


# Tests for NaN and infinity, and the ops that avoid them.


@RULES.formula(tf.IsNan)
def is_nan(x: Expr) -> Expr:
    return x.differs(x)


@RULES.formula(tf.IsInf)
def is_inf(x: Expr) -> Expr:
    return abs(x).equals(math.inf)


@RULES.formula(tf.IsFinite)
def is_finite(x: Expr) -> Expr:
    return abs(x) < math.inf


@RULES.rule(tf.ApproximateEqual)
def approximately_equal(op: tf.ApproximateEqual, x: Expr, y: Expr) -> Expr:
    return abs(x - y) < op.tolerance


def zero_where_zero(test: Expr, otherwise: Expr) -> Expr:
    if test.value.is_known and test.value.array.all():
        return otherwise
    return test.equals(0).choose(0, otherwise)


@RULES.formula(tf.DivNoNan)
def div_no_nan(x: Expr, y: Expr) -> Expr:
    return zero_where_zero(y, x / y)


@RULES.formula(tf.MulNoNan)
def mul_no_nan(x: Expr, y: Expr) -> Expr:
    return zero_where_zero(y, x * y)


@RULES.formula(tf.Xdivy)
def xdivy(x: Expr, y: Expr) -> Expr:
    return zero_where_zero(x, x / y)


@RULES.formula(tf.Xlogy)
def xlogy(x: Expr, y: Expr) -> Expr:
    return zero_where_zero(x, x * y.log())


@RULES.formula(tf.Xlog1py)
def xlog1py(x: Expr, y: Expr) -> Expr:
    return zero_where_zero(x, x * log1p(y))
