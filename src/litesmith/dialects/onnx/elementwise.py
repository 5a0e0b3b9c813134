"""The elementwise ONNX ops: arithmetic, comparison, logic, bits and casts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from litesmith.dialects.common import broadcast_shapes, named
from litesmith.dialects.kernels import functions
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, Dim, DType, Operand, Operands, OptionalOperand, Shape, Unknown, Work, dims, dtypes
from litesmith.ir.types import NONE

_BOOLEANS, _FLOATS, _INTEGERS = ("bool",), ("float",), ("int", "uint")
_NUMBERS = (*_FLOATS, *_INTEGERS, "complex")


class Elementwise(OnnxOp):
    """An op whose operands broadcast against each other. `function` is its meaning."""

    is_elementwise = True
    data_slice = slice(None)
    function: ClassVar[Callable[..., Any]]
    takes: ClassVar[tuple[str, ...]] = ()  # The kinds of element type that it is defined for, if not for all.

    def verify(self) -> None:
        if self.takes and self.operands[0].dtype.kind not in self.takes:
            raise self.invalid(f"is not defined for {self.operands[0].type}")

    def infer_shape(self) -> Shape:
        return broadcast_shapes(self, [value.shape for value in self.operands if value.type != NONE])

    def evaluate(self, *operands: Any) -> Any:
        return type(self).function(*operands)


class Unary(Elementwise):
    x = Operand(0)


class Alike(Elementwise):
    """An op whose operands have one element type."""

    def verify(self) -> None:
        if len({value.dtype for value in self.operands if value.type != NONE}) != 1:
            raise self.invalid(f"requires operands of one element type, but found {[x.type for x in self.operands]}")
        super().verify()

    @property
    def work(self) -> Work:
        return Work("arithmetic", self.result)


class Binary(Alike):
    x = Operand(0)
    y = Operand(1)


class Variadic(Alike):
    """Combines any number of operands with `function`."""

    values = Operands()

    def evaluate(self, *values: Array) -> Any:
        return functools.reduce(type(self).function, values)


def unary(name: str, function: Callable[..., Any], **members: Any) -> type[Unary]:
    return named(f"onnx.{name}", Unary, function=staticmethod(function), **members)


def binary(name: str, function: Callable[..., Any], **members: Any) -> type[Binary]:
    return named(f"onnx.{name}", Binary, function=staticmethod(function), **members)


Abs = unary("Abs", np.abs, takes=_NUMBERS)
Neg = unary("Neg", np.negative, takes_symbols=True, takes=_NUMBERS)
Sign = unary("Sign", np.sign, takes=_NUMBERS)
Floor = unary("Floor", np.floor, takes=_NUMBERS)
Ceil = unary("Ceil", np.ceil, takes=_NUMBERS)
Round = unary("Round", np.rint, takes=_NUMBERS)
Reciprocal = unary("Reciprocal", lambda x: 1 / x, takes=_FLOATS)
Sqrt = unary("Sqrt", np.sqrt, takes=_FLOATS)
Exp = unary("Exp", np.exp, takes=_FLOATS)
Expm1 = unary("Expm1", np.expm1, takes=_FLOATS)
Log = unary("Log", np.log, takes=_FLOATS)
Log1p = unary("Log1p", np.log1p, takes=_FLOATS)
Erf = unary("Erf", functions.erf, takes=_FLOATS)
Sin = unary("Sin", np.sin, takes=_FLOATS)
Cos = unary("Cos", np.cos, takes=_FLOATS)
Tan = unary("Tan", np.tan, takes=_FLOATS)
Asin = unary("Asin", np.arcsin, takes=_FLOATS)
Acos = unary("Acos", np.arccos, takes=_FLOATS)
Atan = unary("Atan", np.arctan, takes=_FLOATS)
Sinh = unary("Sinh", np.sinh, takes=_FLOATS)
Cosh = unary("Cosh", np.cosh, takes=_FLOATS)
Tanh = unary("Tanh", np.tanh, takes=_FLOATS)
Asinh = unary("Asinh", np.arcsinh, takes=_FLOATS)
Acosh = unary("Acosh", np.arccosh, takes=_FLOATS)
Atanh = unary("Atanh", np.arctanh, takes=_FLOATS)
Sigmoid = unary("Sigmoid", functions.sigmoid, takes=_FLOATS)
Relu = unary("Relu", lambda x: np.maximum(x, 0), takes=_NUMBERS)
IsNaN = unary("IsNaN", np.isnan, result_dtype=dtypes.BOOL, takes=_FLOATS)
Not = unary("Not", np.logical_not, takes=_BOOLEANS)
BitwiseNot = unary("BitwiseNot", np.invert, takes=_INTEGERS)

Add = binary("Add", np.add, takes_symbols=True, takes=_NUMBERS)
Sub = binary("Sub", np.subtract, takes_symbols=True, takes=_NUMBERS)
Mul = binary("Mul", np.multiply, takes_symbols=True, takes=_NUMBERS)
And = binary("And", np.logical_and, takes=_BOOLEANS)
Or = binary("Or", np.logical_or, takes=_BOOLEANS)
Xor = binary("Xor", np.logical_xor, takes=_BOOLEANS)
BitwiseAnd = binary("BitwiseAnd", np.bitwise_and, takes=_INTEGERS)
BitwiseOr = binary("BitwiseOr", np.bitwise_or, takes=_INTEGERS)
BitwiseXor = binary("BitwiseXor", np.bitwise_xor, takes=_INTEGERS)

Sum = named("onnx.Sum", Variadic, function=np.add)
Max = named("onnx.Max", Variadic, function=staticmethod(functions.maximum), takes_symbols=True)
Min = named("onnx.Min", Variadic, function=staticmethod(functions.minimum), takes_symbols=True)


class Mean(Variadic, name="onnx.Mean"):
    def evaluate(self, *values: Array) -> Any:
        return functools.reduce(np.add, values) / len(values)


class Division(Binary):
    """An op that rounds a quotient of integers. On sizes, which are not negative, every way to round is the same."""

    takes = _NUMBERS
    takes_symbols = True

    def require_sizes(self, *operands: Array) -> None:
        if not all(dims.is_nonnegative(each) for operand in operands for each in operand.flat):
            raise Unknown("a number in a division may be negative")


class Div(Division, name="onnx.Div"):
    def evaluate(self, x: Array, y: Array) -> Any:
        if not x.dtype.hasobject:
            return functions.divide(x, y)
        self.require_sizes(x, y)
        return x // y


class Mod(Division, name="onnx.Mod"):
    fmod = Attr(False)

    def evaluate(self, x: Array, y: Array) -> Any:
        if not x.dtype.hasobject:
            return (functions.truncated_remainder if self.fmod else functions.floor_remainder)(x, y)
        self.require_sizes(x, y)
        return x % y


class Pow(Elementwise, name="onnx.Pow"):
    """The exponent may have another element type than the base, whose type the result has."""

    x = Operand(0)
    y = Operand(1)

    def evaluate(self, x: Array, y: Array) -> Any:
        if x.dtype.kind == "f" and x.dtype == y.dtype:
            return np.power(x, y)
        if x.dtype.kind in "iu" and y.dtype.kind in "iu" and (y >= 0).all():
            return np.power(x, y.astype(x.dtype))
        return np.power(x.astype(np.float64), y.astype(np.float64))


class Comparison(Binary):
    """Compares sizes at compile time too, where the answer is the same whatever they are."""

    result_dtype = dtypes.BOOL

    def infer_content(self) -> Array | None:
        operands = self.operands
        if all(x.is_known for x in operands) or not all(x.is_known or x.content is not None for x in operands):
            return None
        x, y = (np.array(value.elements, object).reshape(value.type.static_shape) for value in operands)
        return np.asarray(np.frompyfunc(self._compare, 2, 1)(x, y), bool)

    def _compare(self, x: Dim, y: Dim) -> bool:
        gap = x - y
        signs = [
            sign
            for sign, is_ruled_out in (
                (-1, dims.is_nonnegative(gap)),
                (0, dims.is_nonnegative(gap - 1) or dims.is_nonnegative(-gap - 1)),
                (1, dims.is_nonnegative(-gap)),
            )
            if not is_ruled_out
        ]
        answers = {bool(type(self).function(sign, 0)) for sign in signs}
        if len(answers) != 1:
            raise Unknown("the answer depends on a dynamic size")
        return answers.pop()


Equal = named("onnx.Equal", Comparison, function=np.equal)
Less = named("onnx.Less", Comparison, function=np.less)
LessOrEqual = named("onnx.LessOrEqual", Comparison, function=np.less_equal)
Greater = named("onnx.Greater", Comparison, function=np.greater)
GreaterOrEqual = named("onnx.GreaterOrEqual", Comparison, function=np.greater_equal)


class IsInf(Unary, name="onnx.IsInf"):
    detect_negative = Attr(True)
    detect_positive = Attr(True)
    takes = _FLOATS
    result_dtype = dtypes.BOOL

    def evaluate(self, x: Array) -> Any:
        return np.isinf(x) & np.where(x < 0, self.detect_negative, self.detect_positive)


class BitShift(Binary, name="onnx.BitShift"):
    """A count that is negative, or not less than the width, shifts out every bit, as in NumPy."""

    direction = Attr[str](choices=("LEFT", "RIGHT"))
    takes = _INTEGERS

    def evaluate(self, x: Array, y: Array) -> Any:
        return x << y if self.direction == "LEFT" else x >> y


class Clip(Alike, name="onnx.Clip"):
    x = Operand(0)
    low = OptionalOperand(1)
    high = OptionalOperand(2)

    def infer_shape(self) -> Shape:
        return self.x.shape

    def evaluate(self, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
        x = x if low is None else np.maximum(x, low.reshape(()))
        return x if high is None else np.minimum(x, high.reshape(()))


class Where(Elementwise, name="onnx.Where"):
    condition = Operand(0)
    x = Operand(1)
    y = Operand(2)
    data_slice = slice(1, None)
    takes_symbols = True

    def verify(self) -> None:
        if self.condition.dtype is not dtypes.BOOL or self.x.dtype != self.y.dtype:
            raise self.invalid("requires a boolean condition, and two operands of one element type")

    def evaluate(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)


class Cast(Unary, name="onnx.Cast"):
    to = Attr[DType]()
    saturate = Attr(True)
    ignored_attrs = ("round_mode",)  # It is for float8e8m0 alone.
    takes_symbols = True

    def infer_dtype(self) -> DType:
        return self.to

    def evaluate(self, x: Array) -> Array:
        if self.to.bits < 8 or (x.size and isinstance(x.flat[0], bytes)):
            raise NotImplementedError("a cast of strings, or to fewer than 8 bits, has no NumPy meaning")
        if x.dtype.hasobject:
            if self.to.bits < self.x.dtype.bits and not all(map(dims.wraps_like_int32, x.flat)):
                raise Unknown("the narrower type cannot compute this size")
            return x
        if self.saturate and (largest := LARGEST_FLOAT8.get(self.to)):
            x = np.clip(x.astype(np.float32), -largest, largest)
        return x.astype(self.to.numpy)

    @property
    def work(self) -> Work:
        return Work("conversion", self.result)


LARGEST_FLOAT8 = {dtypes.F8E4M3: 448.0, dtypes.F8E5M2: 57344.0}


class BitCast(Unary, name="onnx.BitCast"):
    to = Attr[DType]()

    def verify(self) -> None:
        if self.to.bits != self.x.dtype.bits or self.to.bits < 8:
            raise self.invalid(f"requires two types of one width, but found {self.x.dtype} and {self.to}")

    def infer_dtype(self) -> DType:
        return self.to

    def evaluate(self, x: Array) -> Array:
        return x.view(self.to.numpy)
