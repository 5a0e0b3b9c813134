"""The elementwise functions that networks seldom use: complex parts, bits of floats, divisors and special functions."""

from __future__ import annotations

import math

from litesmith.errors import ConversionError
from litesmith.importers.keras.ops.elementwise import (
    abs,
    cast,
    copy,
    cos,
    exp2,
    isinf,
    isnan,
    logaddexp,
    maximum,
    minimum,
    sin,
    where,
)
from litesmith.importers.keras.ops.loops import iterate
from litesmith.importers.keras.ops.shaping import arange, ones_like, reshape, shape, stack, swapaxes, zeros_like
from litesmith.importers.keras.tensor import Tensor, TensorLike, as_tensor, dtype_named, promoted, tf_op


def as_floats(*operands: TensorLike) -> list[Tensor]:
    """The operands in one type, which is float32 if none of them has fractions."""
    return list(map(Tensor, promoted(*operands, at_least_float=True)))


def is_complex(x: Tensor) -> bool:
    return x.value.dtype.kind == "complex"


def complex_of(real: TensorLike, imag: TensorLike) -> Tensor:
    return tf_op("Complex", *promoted(real, imag, at_least_float=True))[0]


def real(x: Tensor) -> Tensor:
    return tf_op("Real", x.value)[0] if is_complex(x) else copy(x)


def imag(x: Tensor) -> Tensor:
    return tf_op("Imag", x.value)[0] if is_complex(x) else zeros_like(x)


def conjugate(x: Tensor) -> Tensor:
    return tf_op("Conj", x.value)[0] if is_complex(x) else copy(x)


def angle(x: Tensor) -> Tensor:
    return tf_op("Angle", x.value)[0] if is_complex(x) else cast(x < 0, as_floats(x)[0].dtype) * math.pi


def isreal(x: Tensor) -> Tensor:
    return imag(x) == 0 if is_complex(x) else ones_like(x, "bool")


def polar(abs_: TensorLike, angle: TensorLike) -> Tensor:
    return complex_of(cos(angle) * abs_, sin(angle) * abs_)


def view_as_complex(x: Tensor) -> Tensor:
    return complex_of(x[..., 0], x[..., 1])


def view_as_real(x: Tensor) -> Tensor:
    return stack([real(x), imag(x)], -1)


def view(x: Tensor, dtype: str | None = None) -> Tensor:
    """The bits of `x` as another type. The last axis grows or shrinks to hold them."""
    old, new = x.value.dtype, dtype_named(dtype or x.dtype)
    if old.bits == new.bits:
        return copy(x) if old is new else tf_op("Bitcast", x.value, dtype=new)[0]
    sizes = [*shape(x)[:-1], x.size(-1) * old.bits // new.bits]
    grouped = reshape(x, [*sizes, new.bits // old.bits]) if old.bits < new.bits else x
    return reshape(tf_op("Bitcast", grouped.value, dtype=new)[0], sizes)


def signbit(x: Tensor) -> Tensor:
    return (view(cast(x, "float32"), "int32") if x.value.dtype.is_float else cast(x, "float32")) < 0


def copysign(x1: TensorLike, x2: TensorLike) -> Tensor:
    x1, x2 = as_floats(x1, x2)
    return where(signbit(x2), -abs(x1), abs(x1))


def nextafter(x1: TensorLike, x2: TensorLike) -> Tensor:
    x1, x2 = as_floats(x1, x2)
    if x1.dtype != "float32":
        raise ConversionError(f"nextafter is supported in float32 only, and not in {x1.dtype}")
    away = view(x1, "int32") + where((x2 > x1) == (x1 > 0), 1, -1)
    least = where(x2 < 0, 1 - (1 << 31), 1)
    stepped = view(where(x1 == 0, least, away), "float32")
    return where(isnan(x1) | isnan(x2), math.nan, where(x1 == x2, x2, stepped))


def ldexp(x1: TensorLike, x2: TensorLike) -> Tensor:
    (x1,) = as_floats(x1)
    return where((x1 == 0) | isinf(x1), x1, x1 * exp2(cast(x2, x1.dtype)))


def isposinf(x: Tensor) -> Tensor:
    return x == math.inf


def isneginf(x: Tensor) -> Tensor:
    return x == -math.inf


def fmax(x1: TensorLike, x2: TensorLike) -> Tensor:
    return _unless_nan(x1, x2, maximum(x1, x2))


def fmin(x1: TensorLike, x2: TensorLike) -> Tensor:
    return _unless_nan(x1, x2, minimum(x1, x2))


def _unless_nan(x1: TensorLike, x2: TensorLike, y: Tensor) -> Tensor:
    return where(isnan(x1), x2, where(isnan(x2), x1, y)) if y.value.dtype.is_float else y


def float_power(x1: TensorLike, x2: TensorLike) -> Tensor:
    base, exponent = as_floats(x1, x2)
    return base**exponent


def logaddexp2(x1: TensorLike, x2: TensorLike) -> Tensor:
    return logaddexp(*(x * math.log(2) for x in as_floats(x1, x2))) / math.log(2)


def sinc(x: Tensor) -> Tensor:
    return where(x == 0, 1.0, sin(x * math.pi) / (x * math.pi))


def i0(x: Tensor) -> Tensor:
    return tf_op("BesselI0", as_floats(x)[0].value)[0]


def gammainc(x1: TensorLike, x2: TensorLike) -> Tensor:
    return tf_op("Igamma", *promoted(x1, x2, at_least_float=True))[0]


def gcd(x1: TensorLike, x2: TensorLike) -> Tensor:
    """By Euclid's algorithm, which takes fewer than 1.5 steps for each bit."""
    first, second = (abs(Tensor(value)) for value in promoted(x1, x2))

    def step(_: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        is_done = b == 0
        return [where(is_done, a, b), a % where(is_done, 1, b)]

    return iterate(step, [arange(first.value.dtype.bits * 3 // 2)], [maximum(first, second), minimum(first, second)])[0]


def lcm(x1: TensorLike, x2: TensorLike) -> Tensor:
    return abs(x1) * (abs(as_tensor(x2)) // maximum(gcd(x1, x2), 1))


def fake_quant_with_min_max_vars(
    inputs: Tensor,
    min_vals: TensorLike,
    max_vals: TensorLike,
    num_bits: int = 8,
    narrow_range: bool = False,
    axis: int | None = None,
) -> Tensor:
    name = "FakeQuantWithMinMaxVars" + ("" if axis is None else "PerChannel")
    limits = (reshape(cast(limit, "float32"), [] if axis is None else [-1]).value for limit in (min_vals, max_vals))
    axis = -1 if axis is None else axis
    x = swapaxes(cast(inputs, "float32"), axis, -1)
    return swapaxes(tf_op(name, x.value, *limits, num_bits=num_bits, narrow_range=narrow_range)[0], axis, -1)
