"""The elementwise ops that tf and tfl share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, cast

import numpy as np

from litesmith.dialects.common.base import TypedByAttr, broadcast_shapes, require_equal
from litesmith.dialects.kernels import functions
from litesmith.ir import Array, Attr, DType, Op, Operand, Operands, Shape, Unknown, Value, Work, dims, dtypes


class Elementwise(Op):
    """An op whose operands broadcast against each other."""

    is_elementwise = True
    data_slice = slice(None)

    def infer_shape(self) -> Shape | None:
        return broadcast_shapes(self, [value.shape for value in self.operands])


class Unary(Elementwise):
    x = Operand(0)
    function: ClassVar[Callable[..., Any]]

    def infer_shape(self) -> Shape | None:
        return self.operands[0].type.dims

    def evaluate(self, x: Array) -> Any:
        return type(self).function(x)


class Binary(Elementwise):
    x = Operand(0)
    y = Operand(1)
    function: ClassVar[Callable[..., Any]]
    is_commutative: ClassVar[bool] = False

    def verify(self) -> None:
        x, y = self.x.type, self.y.type
        if x.dtype is not y.dtype and not (x.quant or y.quant) and "opaque" not in (x.dtype.kind, y.dtype.kind):
            raise self.invalid(f"requires the same element type for both operands, but found {x} and {y}")

    def evaluate(self, x: Array, y: Array) -> Any:
        return type(self).function(x, y)

    def either_order(self) -> tuple[tuple[Value, Value], tuple[Value, Value]]:
        return (self.x, self.y), (self.y, self.x)

    def allowed_orders(self) -> tuple[tuple[Value, Value], ...]:
        """The operands as they are and, if the op commutes, swapped."""
        return self.either_order() if self.is_commutative else ((self.x, self.y),)

    @property
    def work(self) -> Work:
        return Work("arithmetic", self.result)


def unary(function: Callable[..., Any], name: str = "", **members: Any) -> type[Unary]:
    """Defines a unary op from a NumPy function. Without a `name` it is a base class that each dialect names."""
    return cast(type[Unary], type("Unary", (Unary,), {"function": staticmethod(function), **members}, name=name))


def binary(function: Callable[..., Any], name: str = "", **members: Any) -> type[Binary]:
    return cast(type[Binary], type("Binary", (Binary,), {"function": staticmethod(function), **members}, name=name))


class Abs(Unary):
    function = np.abs


Neg = unary(np.negative, takes_symbols=True)
Sign = unary(np.sign)
Square = unary(lambda x: x * x)
Sqrt = unary(np.sqrt)
Rsqrt = unary(lambda x: 1 / np.sqrt(x))
Exp = unary(np.exp)
Log = unary(np.log)
Sin = unary(np.sin)
Cos = unary(np.cos)
Floor = unary(np.floor)
Ceil = unary(np.ceil)
Round = unary(lambda x: x if x.dtype.kind in "iu" else np.rint(x))
Tanh = unary(np.tanh)
Sigmoid = unary(functions.sigmoid)
Relu = unary(lambda x: np.maximum(x, 0))
Relu6 = unary(lambda x: np.clip(x, 0, 6))
Elu = unary(functions.elu)
LogicalNot = unary(np.logical_not)
ZerosLike = unary(lambda x: np.full_like(x, b"" if x.dtype.hasobject else 0))

Add = binary(np.add, is_commutative=True, takes_symbols=True)
Sub = binary(np.subtract, takes_symbols=True)
Mul = binary(np.multiply, is_commutative=True, takes_symbols=True)
Div = binary(functions.divide)
FloorDiv = binary(functions.floor_divide, takes_symbols=True)
FloorMod = binary(functions.floor_remainder, takes_symbols=True)
Pow = binary(np.power)
Maximum = binary(functions.maximum, is_commutative=True, takes_symbols=True)
Minimum = binary(functions.minimum, is_commutative=True, takes_symbols=True)
SquaredDifference = binary(
    lambda x, y: (x - y) * np.conj(x - y) if x.dtype.kind == "c" else np.square(x - y), is_commutative=True
)
LogicalAnd = binary(np.logical_and, is_commutative=True)
LogicalOr = binary(np.logical_or, is_commutative=True)
Equal = binary(np.equal, is_commutative=True, result_dtype=dtypes.BOOL)
NotEqual = binary(np.not_equal, is_commutative=True, result_dtype=dtypes.BOOL)
Less = binary(np.less, result_dtype=dtypes.BOOL)
LessEqual = binary(np.less_equal, result_dtype=dtypes.BOOL)
Greater = binary(np.greater, result_dtype=dtypes.BOOL)
GreaterEqual = binary(np.greater_equal, result_dtype=dtypes.BOOL)


class LeakyRelu(Unary):
    alpha = Attr(0.2)

    def evaluate(self, x: Array) -> Array:
        return np.where(x > 0, x, x * self.alpha)


class Cast(TypedByAttr, Unary):
    dtype_attr = "DstT"
    takes_symbols = True

    def evaluate(self, x: Array) -> Array:
        dtype = self.result.dtype
        if x.dtype.hasobject:
            if dtype.bits < self.x.dtype.bits and not all(map(dims.wraps_like_int32, x.flat)):
                raise Unknown("the narrower type cannot compute this size")
            return x
        return (x.real if x.dtype.kind == "c" and dtype.kind not in ("complex", "bool") else x).astype(dtype.numpy)

    @property
    def work(self) -> Work:
        return Work("conversion", self.result)


class AddN(Elementwise):
    values = Operands()

    def evaluate(self, *values: Array) -> Any:
        require_equal("the shapes of the operands", *(value.shape for value in values))
        return sum(values[1:], values[0])


class SelectV2(Elementwise):
    condition = Operand(0)
    x = Operand(1)
    y = Operand(2)

    def infer_dtype(self) -> DType:
        return self.x.dtype

    def evaluate(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)


class Select(Op):
    """The older select: `x` and `y` have one shape, and a condition of rank 1 picks whole rows."""

    condition = Operand(0)
    x = Operand(1)
    y = Operand(2)
    data_slice = slice(1, None)

    def infer_shape(self) -> Shape:
        return tuple(map(dims.merge, self.x.shape, self.y.shape))

    def evaluate(self, condition: Array, x: Array, y: Array) -> Array:
        require_equal("the shapes of the operands", x.shape, y.shape, condition.shape + x.shape[condition.ndim :])
        return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)
