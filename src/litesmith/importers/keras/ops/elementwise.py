"""Arithmetic, comparison and logic."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from litesmith.importers.keras import tensor
from litesmith.importers.keras.tensor import Tensor, TensorLike, as_tensor, as_value, builder, promoted, tf_op
from litesmith.ir import dtypes


def _plain(name: str) -> Callable[[TensorLike], Tensor]:
    return lambda x: tf_op(name, as_value(x))[0]


def _real(name: str) -> Callable[[TensorLike], Tensor]:
    return lambda x: tf_op(name, *promoted(x, at_least_float=True))[0]


def _pairwise(name: str) -> Callable[[TensorLike, TensorLike], Tensor]:
    return lambda x1, x2: tf_op(name, *promoted(x1, x2))[0]


def _logical(name: str) -> Callable[[TensorLike, TensorLike], Tensor]:
    return lambda x1, x2: tf_op(name, as_value(x1, dtypes.BOOL), as_value(x2, dtypes.BOOL))[0]


def abs(x: TensorLike) -> Tensor:
    kind = as_value(x).dtype.kind
    return copy(x) if kind in ("bool", "uint") else _plain("ComplexAbs" if kind == "complex" else "Abs")(x)


negative, sign, square, bitwise_invert = map(_plain, ("Neg", "Sign", "Square", "Invert"))
exp, expm1, log, log1p, sqrt, rsqrt = map(_real, ("Exp", "Expm1", "Log", "Log1p", "Sqrt", "Rsqrt"))
sin, cos, tan, sinh, cosh, tanh = map(_real, ("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh"))
arcsin, arccos, arctan = map(_real, ("Asin", "Acos", "Atan"))
arcsinh, arccosh, arctanh = map(_real, ("Asinh", "Acosh", "Atanh"))
floor, ceil, erf, erfc, erfinv, lgamma = map(_real, ("Floor", "Ceil", "Erf", "Erfc", "Erfinv", "Lgamma"))
isnan, isinf, isfinite = map(_real, ("IsNan", "IsInf", "IsFinite"))
add, subtract, multiply, power = map(_pairwise, ("AddV2", "Sub", "Mul", "Pow"))
floor_divide, mod, fmod, divide_no_nan = map(_pairwise, ("FloorDiv", "FloorMod", "Mod", "DivNoNan"))
maximum, minimum, arctan2 = map(_pairwise, ("Maximum", "Minimum", "Atan2"))
equal, not_equal, less, less_equal = map(_pairwise, ("Equal", "NotEqual", "Less", "LessEqual"))
greater, greater_equal = map(_pairwise, ("Greater", "GreaterEqual"))
bitwise_and, bitwise_or, bitwise_xor = map(_pairwise, ("BitwiseAnd", "BitwiseOr", "BitwiseXor"))
left_shift, right_shift = map(_pairwise, ("LeftShift", "RightShift"))
logical_and, logical_or, logical_xor = map(_logical, ("LogicalAnd", "LogicalOr", "NotEqual"))
absolute, fabs, divide, true_divide = abs, abs, tensor.divide, tensor.divide
bitwise_not, bitwise_left_shift, bitwise_right_shift = bitwise_invert, left_shift, right_shift


def cast(x: TensorLike, dtype: str | None) -> Tensor:
    return Tensor(as_value(x, tensor.dtype_named(dtype) if dtype else None))


def saturate_cast(x: Tensor, dtype: str) -> Tensor:
    target, source = tensor.dtype_named(dtype), x.value.dtype
    if not target.is_integer:
        return cast(x, dtype)
    low, high = target.limits
    if source.is_integer:
        return cast(clip(x, max(low, source.limits[0]), min(high, source.limits[1])), dtype)
    nearest = source.numpy.type(high)
    return cast(clip(x, low, nearest if int(nearest) <= high else np.nextafter(nearest, 0)), dtype)


def convert_to_tensor(x: TensorLike, dtype: str | None = None, sparse: None = None, ragged: None = None) -> Tensor:
    return cast(x, dtype)


def copy(x: TensorLike) -> Tensor:
    return cast(x, None)


array, stop_gradient = convert_to_tensor, copy


def logical_not(x: TensorLike) -> Tensor:
    return ~cast(x, "bool")


def where(condition: TensorLike, x1: TensorLike, x2: TensorLike) -> Tensor:
    return Tensor(builder().where(as_value(condition, dtypes.BOOL), *promoted(x1, x2)))


def select(condlist: list[Tensor], choicelist: list[TensorLike], default: TensorLike = 0) -> Tensor:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return as_tensor(default)


def clip(x: TensorLike, x_min: TensorLike | None, x_max: TensorLike | None) -> Tensor:
    capped = as_tensor(x) if x_max is None else minimum(x, x_max)
    return capped if x_min is None else maximum(capped, x_min)


def round(x: Tensor, decimals: int = 0) -> Tensor:
    if x.value.dtype.is_integer:
        return x if decimals >= 0 else cast(round(cast(x, "float32") / 10**-decimals), x.dtype) * 10**-decimals
    return _plain("Round")(x * 10.0**decimals) / 10.0**decimals if decimals else _plain("Round")(x)


def trunc(x: Tensor) -> Tensor:
    return where(x < 0, ceil(x), floor(x)) if x.value.dtype.is_float else x


def reciprocal(x: TensorLike) -> Tensor:
    return divide(1, x)


def exp2(x: TensorLike) -> Tensor:
    return power(2.0, x)


def log2(x: TensorLike) -> Tensor:
    return log(x) / math.log(2)


def log10(x: TensorLike) -> Tensor:
    return log(x) / math.log(10)


def cbrt(x: Tensor) -> Tensor:
    return sign(x) * abs(x) ** (1 / 3)


def deg2rad(x: Tensor) -> Tensor:
    return x * (math.pi / 180)


def rad2deg(x: Tensor) -> Tensor:
    return x * (180 / math.pi)


def hypot(x1: Tensor, x2: Tensor) -> Tensor:
    first, second = map(Tensor, promoted(x1, x2, at_least_float=True))
    return sqrt(square(first) + square(second))


def logaddexp(x1: Tensor, x2: Tensor) -> Tensor:
    gap = subtract(x1, x2)  # NaN for two equal infinities.
    return where(isnan(gap), add(x1, x2), maximum(x1, x2) + log1p(exp(-abs(gap))))


def heaviside(x1: Tensor, x2: TensorLike) -> Tensor:
    return where(x1 < 0, 0.0, where(x1 > 0, 1.0, x2))


def isclose(x1: Tensor, x2: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    # With the tolerance on this side, an infinite `x2` gives NaN, and so is close to nothing.
    close = (abs(subtract(x1, x2)) - rtol * abs(x2) <= atol) | equal(x1, x2)
    return close | (isnan(x1) & isnan(x2)) if equal_nan else close


def nan_to_num(x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    if not x.value.dtype.is_float:
        return x
    largest = np.finfo(x.dtype).max
    x = where(x == math.inf, largest if posinf is None else posinf, where(isnan(x), nan, x))
    return where(x == -math.inf, -largest if neginf is None else neginf, x)
