"""Arithmetic, comparisons, logic and mathematical functions."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from litesmith.dialects import aten
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import (
    GraphBuilder,
    Number,
    Operand,
    Tensor,
    Unsupported,
    binary,
    builder_of,
    common_type,
    divide,
    maximum,
    minimum,
    promoted,
    where,
)
from litesmith.ir import Op, dtypes

_ALIASES = {
    "asin": ["arcsin"], "acos": ["arccos"], "atan": ["arctan"], "asinh": ["arcsinh"], "acosh": ["arccosh"],
    "atanh": ["arctanh"], "sigmoid": ["special_expit"], "erf": ["special_erf"], "erfc": ["special_erfc"],
    "erfinv": ["special_erfinv"], "expm1": ["special_expm1"], "log1p": ["special_log1p"], "i0": ["special_i0"],
    "lgamma": ["special_gammaln"], "digamma": ["special_digamma", "special_psi"],
}  # fmt: skip


def _real_function(kind: type[Op]) -> Callable[[Tensor], Tensor]:
    return lambda x: x.floating().apply(kind)


def _rounding(kind: type[Op]) -> Callable[[Tensor], Tensor]:
    return lambda x: x.apply(kind) if x.dtype.is_float else x


def _test(kind: type[Op], of_integers: bool) -> Callable[[Tensor], Tensor]:
    return lambda x: x.b.filled(x.sizes(), of_integers, dtypes.BOOL) if x.dtype.kind[0] in "biu" else x.apply(kind)


def _binary(kind: type[Op], of_bools: type[Op] | None = None) -> Callable[[Operand, Operand], Tensor]:
    return lambda x, other: binary(kind, x, other, of_bools)


def _on_floats(kind: type[Op], x: Operand, other: Operand) -> Tensor:
    x, other = promoted(x, other)
    return x.floating().apply(kind, other.floating())


def _logical(kind: type[Op]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, other: x.to(dtypes.BOOL).apply(kind, other.to(dtypes.BOOL))


for _name, _kind in aten.REAL_FUNCTIONS.items():
    define([_name, *_ALIASES.get(_name, ())], _real_function(_kind))
define(["floor"], _rounding(aten.Floor))
define(["ceil"], _rounding(aten.Ceil))
define(["trunc", "fix"], _rounding(aten.Trunc))
define(["isnan"], _test(aten.Isnan, False))
define(["isinf"], _test(aten.Isinf, False))
define(["isfinite"], _test(aten.Isfinite, True))
define(["isposinf"], lambda x: x.floating().eq(math.inf))
define(["isneginf"], lambda x: x.floating().eq(-math.inf))
define(["abs", "absolute"], lambda x: abs(x))
define(["neg", "negative"], lambda x: -x)
define(["frac"], lambda x: x - x.apply(aten.Trunc))
define(["log2"], lambda x: x.log() * (1 / math.log(2)))
define(["log10"], lambda x: x.log() * (1 / math.log(10)))
define(["exp2", "special_exp2"], lambda x: binary(aten.Pow, 2, x.floating()))
define(["deg2rad"], lambda x: x * (math.pi / 180))
define(["rad2deg"], lambda x: x * (180 / math.pi))
define(["special_ndtr"], lambda x: (x * -math.sqrt(0.5)).apply(aten.REAL_FUNCTIONS["erfc"]) * 0.5)

define(["mul", "multiply"], _binary(aten.Mul, aten.LogicalAnd))
define(["true_divide"], lambda x, other: divide(x, other))
define(["remainder"], _binary(aten.Remainder))
define(["fmod"], _binary(aten.Fmod))
define(["maximum", "max.other"], _binary(aten.Maximum, aten.LogicalOr))
define(["minimum", "min.other"], _binary(aten.Minimum, aten.LogicalAnd))
define(["eq"], _binary(aten.Eq, aten.Eq))
define(["ne", "not_equal"], _binary(aten.Ne, aten.Ne))
define(["lt", "less"], _binary(aten.Lt))
define(["le", "less_equal"], _binary(aten.Le))
define(["gt", "greater"], _binary(aten.Gt))
define(["ge", "greater_equal"], _binary(aten.Ge))

define(["logical_not"], lambda x: ~x.to(dtypes.BOOL))
define(["logical_and"], _logical(aten.LogicalAnd))
define(["logical_or"], _logical(aten.LogicalOr))
define(["logical_xor"], _logical(aten.Ne))
define(["bitwise_not"], lambda x: ~x)
define(["bitwise_and", "__and__"], _binary(aten.BitwiseAnd, aten.LogicalAnd))
define(["bitwise_or", "__or__"], _binary(aten.BitwiseOr, aten.LogicalOr))
define(["bitwise_xor", "__xor__"], _binary(aten.BitwiseXor, aten.Ne))
define(["bitwise_left_shift", "__lshift__"], _binary(aten.BitwiseLeftShift))
define(["bitwise_right_shift", "__rshift__"], _binary(aten.BitwiseRightShift))


def scaled(x: Tensor, factor: Operand) -> Tensor:
    """`x * factor`, with no op for a factor of 1."""
    return x if not isinstance(factor, Tensor) and factor == 1 else x * factor


def is_nan(x: Tensor) -> Tensor:
    return _test(aten.Isnan, False)(x)


@operator()
def add(x: Operand, other: Operand, alpha: Operand = 1) -> Tensor:
    return binary(aten.Add, x, _times_alpha(x, other, alpha), aten.LogicalOr)


@operator("sub", "subtract")
def sub(x: Operand, other: Operand, alpha: Operand = 1) -> Tensor:
    return binary(aten.Sub, x, _times_alpha(x, other, alpha))


@operator()
def rsub(x: Operand, other: Operand, alpha: Operand = 1) -> Tensor:
    return sub(other, x, alpha)


def _times_alpha(x: Operand, other: Operand, alpha: Operand) -> Operand:
    if not isinstance(alpha, Tensor) and alpha == 1:
        return other
    b, dtype = builder_of(x, other), common_type(x, other)
    return b.tensor(other, dtype) * b.tensor(alpha, dtype)


@operator("div", "divide")
def div(x: Operand, other: Operand, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return divide(x, other)
    if rounding_mode == "floor":
        return floor_divide(x, other)
    if rounding_mode != "trunc":
        raise ValueError(f"there is no rounding mode '{rounding_mode}'")
    return _rounding(aten.Trunc)(binary(aten.Div, x, other))


@operator()
def floor_divide(x: Operand, other: Operand) -> Tensor:
    """Floats are divided as in Python, where 1 // 0.1 is 9: what is left of `x` without its remainder."""
    x, other = promoted(x, other)
    divisor = other.value.uniform
    if not x.dtype.is_float or (divisor and abs(math.frexp(divisor)[0]) == 0.5):  # Dividing by 2^k is exact.
        return x // other
    return where(other.eq(0), x / other, ((x - x % other) / other).apply(aten.Round))


@operator("pow")
def power(x: Operand, exponent: Operand) -> Tensor:
    if isinstance(x, Tensor) and not isinstance(exponent, Tensor):
        base = x.to(common_type(x, exponent))
        # PyTorch has these special cases too, and some differ from `pow` at infinities.
        simple: dict[Number, Callable[[], Tensor]] = {
            1: base.copy,
            2: lambda: base * base,
            3: lambda: base * base * base,
        }
        if base.dtype.is_float:
            simple |= {0.5: base.sqrt, -0.5: base.rsqrt, -1: lambda: 1 / base, -2: lambda: 1 / (base * base)}
        if exponent in simple:
            return simple[exponent]()
    return binary(aten.Pow, x, exponent)


define(["square"], lambda x: power(x, 2))


@operator("round", "special_round")
def round_(x: Tensor, decimals: int = 0) -> Tensor:
    if not decimals or not x.dtype.is_float:
        return _rounding(aten.Round)(x)
    unit = 10.0 ** abs(decimals)
    return (x * unit).apply(aten.Round) / unit if decimals > 0 else (x / unit).apply(aten.Round) * unit


@operator("sign", "sgn")
def sign(x: Tensor) -> Tensor:
    if x.dtype.kind == "complex":
        raise Unsupported("its operand is complex")
    return x.ne(0).to(x.dtype) if x.dtype.kind in ("bool", "uint") else x.apply(aten.Sign)


@operator()
def signbit(x: Tensor) -> Tensor:
    return (x < 0) | (1 / x < 0) if x.dtype.is_float else x < 0


@operator()
def copysign(g: GraphBuilder, x: Tensor, other: Operand) -> Tensor:
    size = abs(x.to(g.result_dtype))
    return where(signbit(g.tensor(other, g.result_dtype)), -size, size)


@operator("clamp", "clip")
def clamp(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    x = x.to(common_type(x, *(bound for bound in (min, max) if bound is not None)))
    x = x if min is None else maximum(x, _within(x, min))
    return x if max is None else minimum(x, _within(x, max))


def _within(x: Tensor, bound: Operand) -> Operand:
    """A bound beyond the range of an integer type would wrap."""
    if isinstance(bound, int) and x.dtype.is_integer:
        return min(max(bound, x.dtype.limits[0]), x.dtype.limits[1])
    return bound


define(["clamp_min"], lambda x, min: clamp(x, min))
define(["clamp_max"], lambda x, max: clamp(x, None, max))
define(["fmax"], lambda x, other: where(is_nan(other) | (x > other), x, other))
define(["fmin"], lambda x, other: where(is_nan(other) | (x < other), x, other))
define(["atan2", "arctan2"], lambda x, other: _on_floats(aten.Atan2, x, other))
define(["xlogy", "special_xlogy"], lambda x, other: _on_floats(aten.Xlogy, x, other))
define(["addcmul"], lambda x, tensor1, tensor2, value=1: x + scaled(tensor1, value) * tensor2)
define(["addcdiv"], lambda x, tensor1, tensor2, value=1: x + scaled(tensor1, value) / tensor2)
define(["lerp"], lambda x, end, weight: x + (end - x) * weight)
define(["heaviside"], lambda x, values: where(x.eq(0), values, (x > 0).to(x.dtype)))
define(["ldexp"], lambda x, other: x * binary(aten.Pow, 2, other.floating()))


@operator("where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar")
def where_(g: GraphBuilder, condition: Tensor, x: Operand, other: Operand) -> Tensor:
    return where(condition, g.tensor(x, g.result_dtype), g.tensor(other, g.result_dtype))


@operator()
def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return where(mask, x.b.tensor(value, x.dtype), x)


@operator()
def hypot(x: Tensor, other: Tensor) -> Tensor:
    large, small = maximum(abs(x), abs(other)), minimum(abs(x), abs(other))
    ratio = where(large.eq(small), 1, small / large)  # The squares themselves could overflow.
    result: Tensor = large * (ratio * ratio + 1).sqrt()
    return result


@operator()
def logaddexp(x: Tensor, other: Tensor) -> Tensor:
    gap = where(x.eq(other), 0, abs(x - other))  # Equal infinities have no difference.
    result: Tensor = maximum(x, other) + (-gap).exp().log1p()
    return result


@operator("logit", "special_logit")
def logit(x: Tensor, eps: float | None = None) -> Tensor:
    x = x.floating() if eps is None else clamp(x.floating(), eps, 1 - eps)
    return (x / (1 - x)).log()


@operator("sinc", "special_sinc")
def sinc(x: Tensor) -> Tensor:
    angle = x * math.pi
    return where(x.eq(0), 1, angle.apply(aten.REAL_FUNCTIONS["sin"]) / angle)


def largest_float(x: Tensor) -> float:
    """The largest finite number of the type in which `x` is computed. That is never wider than float32."""
    return 3.3895313892515355e38 if x.dtype is dtypes.BF16 else float(np.finfo(f"f{min(x.dtype.bits // 8, 4)}").max)


@operator()
def nan_to_num(x: Tensor, nan: float | None = None, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    if not x.dtype.is_float:
        return x
    finite = where(x.eq(math.inf), largest_float(x) if posinf is None else posinf, x)
    finite = where(x.eq(-math.inf), -largest_float(x) if neginf is None else neginf, finite)
    return where(is_nan(x), nan or 0.0, finite)


@operator()
def isclose(x: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    gap = abs(x.floating() - other.floating())
    close = x.eq(other) | (gap.apply(aten.Isfinite) & (gap <= abs(other.floating()) * rtol + atol))
    return close | (is_nan(x) & is_nan(other)) if equal_nan else close
