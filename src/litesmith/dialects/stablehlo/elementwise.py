"""The elementwise ops of StableHLO, whose operands have one shape, and of CHLO."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, cast

import numpy as np

from litesmith.dialects.common import broadcast_shapes, named
from litesmith.dialects.kernels import functions, special
from litesmith.dialects.stablehlo.base import HloOp, apply_region, same_shape
from litesmith.ir import Array, Attr, Declared, DType, Operand, Operands, Shape, dims, dtypes


class Elementwise(HloOp):
    is_elementwise = True
    function: ClassVar[Callable[..., Any]]
    data_slice = slice(None)

    def infer_dtype(self) -> DType | list[DType]:
        return super().infer_dtype() if self.result_dtype else self.operands[-1].dtype

    def infer_shape(self) -> Shape:
        shape = same_shape(self.operands)
        if any(value.type.dims and value.type.shape_conflicts(shape) for value in self.operands):
            raise self.invalid(f"requires operands of one shape, but found {[value.type for value in self.operands]}")
        return shape

    def evaluate(self, *operands: Array) -> Any:
        return type(self).function(*operands)


class Unary(Elementwise):
    x = Operand(0)


class Binary(Elementwise):
    x = Operand(0)
    y = Operand(1)


def _unary(name: str, function: Callable[..., Any], **members: Any) -> type[Unary]:
    return named(name, Unary, function=staticmethod(function), **members)


def _binary(name: str, function: Callable[..., Any], **members: Any) -> type[Binary]:
    return named(name, Binary, function=staticmethod(function), **members)


def _bits(x: Array, signed: bool) -> Array:
    return x.view(f"{'i' if signed else 'u'}{x.itemsize}")


def _shift_right(x: Array, count: Array, signed: bool) -> Array:
    """Shifts right. In NumPy as in StableHLO, a count that is negative or too large shifts out all bits."""
    return np.asarray(_bits(x, signed) >> _bits(count, signed)).view(x.dtype)


def _leading_zeros(x: Array) -> Array:
    return np.asarray(sum((_bits(x, False) >> shift == 0 for shift in range(8 * x.itemsize)), np.zeros_like(x, int)))


def _divide(x: Array, y: Array) -> Array:
    """Divides, rounding integers towards zero. Symbolic sizes are not negative, so they use floor division."""
    if x.dtype.hasobject and not all(map(dims.is_nonnegative, (*x.flat, *y.flat))):
        raise ValueError("the sign of a size is not known")
    if x.dtype.kind in "iu":  # In XLA a division by zero sets every bit.
        return np.where(
            y == 0, np.invert(np.zeros((), x.dtype)), functions.divide(x, np.where(y == 0, 1, y).astype(y.dtype))
        )
    return np.asarray(x // y) if x.dtype.hasobject else functions.divide(x, y)


def _remainder(x: Array, y: Array) -> Array:
    return np.where(y == 0, x, np.fmod(x, y)) if x.dtype.kind in "iu" else np.asarray(np.fmod(x, y))


def _power(x: Array, y: Array) -> Array:
    if x.dtype.kind != "i":
        return np.asarray(x**y)
    return np.where((y < 0) & (np.abs(x) != 1), 0, x ** np.abs(y))


Abs = _unary("stablehlo.abs", np.abs)
Negate = _unary("stablehlo.negate", np.negative, takes_symbols=True)
Sign = _unary("stablehlo.sign", np.sign)
Floor = _unary("stablehlo.floor", np.floor)
Ceil = _unary("stablehlo.ceil", np.ceil)
RoundNearestEven = _unary("stablehlo.round_nearest_even", np.rint)
RoundNearestAfz = _unary("stablehlo.round_nearest_afz", lambda x: np.trunc(x) + np.trunc(2 * (x - np.trunc(x))))
Sqrt = _unary("stablehlo.sqrt", np.sqrt)
Rsqrt = _unary("stablehlo.rsqrt", lambda x: 1 / np.sqrt(x))
Cbrt = _unary("stablehlo.cbrt", np.cbrt)
Exponential = _unary("stablehlo.exponential", np.exp)
ExponentialMinusOne = _unary("stablehlo.exponential_minus_one", np.expm1)
Log = _unary("stablehlo.log", np.log)
LogPlusOne = _unary("stablehlo.log_plus_one", np.log1p)
Logistic = _unary("stablehlo.logistic", functions.sigmoid)
Sine = _unary("stablehlo.sine", np.sin)
Cosine = _unary("stablehlo.cosine", np.cos)
Tan = _unary("stablehlo.tan", np.tan)
Tanh = _unary("stablehlo.tanh", np.tanh)
IsFinite = _unary("stablehlo.is_finite", np.isfinite, result_dtype=dtypes.BOOL)
Not = _unary("stablehlo.not", np.invert)
Popcnt = _unary("stablehlo.popcnt", lambda x: np.bitwise_count(_bits(x, False)))
CountLeadingZeros = _unary("stablehlo.count_leading_zeros", _leading_zeros)
Real = _unary("stablehlo.real", np.real)
Imag = _unary("stablehlo.imag", np.imag)
# The interpreter dequantizes their operands and quantizes their results.
UniformQuantize = _unary("stablehlo.uniform_quantize", np.asarray, is_foldable=False)
UniformDequantize = _unary("stablehlo.uniform_dequantize", np.asarray, result_dtype=dtypes.F32, is_foldable=False)

Add = _binary("stablehlo.add", np.add, takes_symbols=True)
Subtract = _binary("stablehlo.subtract", np.subtract, takes_symbols=True)
Multiply = _binary("stablehlo.multiply", np.multiply, takes_symbols=True)
Divide = _binary("stablehlo.divide", _divide, takes_symbols=True)
Remainder = _binary("stablehlo.remainder", _remainder)
Power = _binary("stablehlo.power", _power)
Maximum = _binary("stablehlo.maximum", functions.maximum, takes_symbols=True)
Minimum = _binary("stablehlo.minimum", functions.minimum, takes_symbols=True)
Atan2 = _binary("stablehlo.atan2", np.arctan2)
And = _binary("stablehlo.and", np.bitwise_and)
Or = _binary("stablehlo.or", np.bitwise_or)
Xor = _binary("stablehlo.xor", np.bitwise_xor)
ShiftLeft = _binary("stablehlo.shift_left", np.left_shift)
ShiftRightArithmetic = _binary("stablehlo.shift_right_arithmetic", lambda x, y: _shift_right(x, y, True))
ShiftRightLogical = _binary("stablehlo.shift_right_logical", lambda x, y: _shift_right(x, y, False))
Complex = _binary("stablehlo.complex", lambda x, y: x + 1j * y)

CHLO_FUNCTIONS: dict[str, type[Unary]] = {
    name: _unary(f"chlo.{name}", function, result_dtype=dtypes.BOOL if name.startswith("is_") else None)
    for name, function in cast(dict[str, Callable[..., Any]], {
        "acos": np.arccos, "acosh": np.arccosh, "asin": np.arcsin, "asinh": np.arcsinh, "atan": np.arctan,
        "atanh": np.arctanh, "conj": np.conj, "cosh": np.cosh, "digamma": special.digamma, "erf": functions.erf,
        "erf_inv": special.erfinv, "erfc": functions.erfc, "is_inf": np.isinf, "lgamma": special.lgamma,
        "sinh": np.sinh, "square": np.square, "tan": np.tan,
    }).items()
}  # fmt: skip
MhloErf = named("mhlo.erf", CHLO_FUNCTIONS["erf"])


class Convert(Unary, name="stablehlo.convert"):
    takes_symbols = True

    def evaluate(self, *operands: Array) -> Array:
        (x,), dtype = operands, self.result.dtype
        if x.dtype.hasobject:
            return x
        x = x.real if x.dtype.kind == "c" and dtype.kind != "complex" else x
        if not dtype.is_integer or x.dtype.kind in "iub":
            return x.astype(dtype.numpy)
        # XLA saturates, and makes 0 of a NaN.
        real, (low, high) = np.nan_to_num(x.astype(np.float64)), dtype.limits
        return np.where(
            real >= high, dtype.numpy.type(high), np.where(real >= high, 0, real).clip(low).astype(dtype.numpy)
        )


class Compare(Binary, name="stablehlo.compare"):
    direction = Attr[str](name="comparison_direction", choices=("EQ", "NE", "LT", "LE", "GT", "GE"))
    compare_type = Attr("")
    result_dtype = dtypes.BOOL

    def evaluate(self, *operands: Array) -> Any:
        if self.compare_type == "TOTALORDER":  # -NaN < -inf < -0 < 0 < inf < NaN
            signed = [_bits(np.asarray(x), True) for x in operands]
            operands = tuple(np.where(x < 0, x ^ np.iinfo(x.dtype).max, x) for x in signed)
        return getattr(operands[0], f"__{self.direction.lower()}__")(operands[1])


class Select(Elementwise, name="stablehlo.select"):
    condition = Operand(0)
    x = Operand(1)
    y = Operand(2)
    function = staticmethod(np.where)


class Clamp(Elementwise, name="stablehlo.clamp"):
    low = Operand(0)
    x = Operand(1)
    high = Operand(2)
    function = staticmethod(lambda low, x, high: np.minimum(np.maximum(x, low), high))


class ReducePrecision(Unary, name="stablehlo.reduce_precision"):
    exponent_bits = Attr[int](spelling="i32")
    mantissa_bits = Attr[int](spelling="i32")

    def evaluate(self, *operands: Array) -> Any:
        fraction, exponent = np.frexp(operands[0].astype(np.float64))
        rounded = np.ldexp(np.rint(np.ldexp(fraction, self.mantissa_bits + 1)), exponent - self.mantissa_bits - 1)
        limit = np.ldexp(1.0, 1 << (self.exponent_bits - 1))
        return np.where(np.abs(rounded) >= limit, rounded * np.inf, rounded * (np.abs(rounded) >= 4 / limit))


class Map(Declared, HloOp, name="stablehlo.map"):
    values = Operands()

    def evaluate(self, *values: Array) -> list[Array]:
        return apply_region(self.regions[0], values)


class Broadcasting(Elementwise):
    """A `chlo.broadcast_` op. `broadcast_dimensions` are the places of the axes of the operand of lower rank."""

    broadcast_dimensions = Attr[tuple[int, ...] | None](None, spelling="array<i64>")

    def aligned(self, shape: Shape, rank: int) -> Shape:
        if self.broadcast_dimensions is None or len(shape) in (0, rank):
            return shape
        sizes = dict(zip(self.broadcast_dimensions, shape, strict=True))
        return tuple(sizes.get(axis, 1) for axis in range(rank))

    def infer_shape(self) -> Shape:
        rank = max(value.rank for value in self.operands)
        return broadcast_shapes(self, [self.aligned(value.shape, rank) for value in self.operands])

    def evaluate(self, *operands: Array) -> Any:
        rank = max(x.ndim for x in operands)
        return super().evaluate(*(x.reshape(tuple(map(dims.static, self.aligned(x.shape, rank)))) for x in operands))


for _kind in (
    Add, And, Atan2, Compare, Complex, Divide, Maximum, Minimum, Multiply, Or, Power, Remainder, Select, ShiftLeft,
    ShiftRightArithmetic, ShiftRightLogical, Subtract, Xor,
):  # fmt: skip
    named(_kind.name.replace("stablehlo.", "chlo.broadcast_"), _kind, Broadcasting, is_elementwise=False)
