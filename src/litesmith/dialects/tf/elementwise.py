"""The elementwise tf ops."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import (
    Binary,
    binary,
    bits,
    named,
    unary,
)
from litesmith.dialects.common.state import handle_to
from litesmith.dialects.kernels import functions, special
from litesmith.ir import Array, Attr, Operand, dtypes

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _zero_where_zero(operand: int, function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda x, y: np.where((x, y)[operand] == 0, 0, function(x, y))


Abs = named("tf.Abs", common.Abs)
Neg = named("tf.Neg", common.Neg)
Sign = named("tf.Sign", common.Sign)
Square = named("tf.Square", common.Square)
Sqrt = named("tf.Sqrt", common.Sqrt)
Rsqrt = named("tf.Rsqrt", common.Rsqrt)
Exp = named("tf.Exp", common.Exp)
Log = named("tf.Log", common.Log)
Sin = named("tf.Sin", common.Sin)
Cos = named("tf.Cos", common.Cos)
Floor = named("tf.Floor", common.Floor)
Ceil = named("tf.Ceil", common.Ceil)
Round = named("tf.Round", common.Round)
Tanh = named("tf.Tanh", common.Tanh)
Sigmoid = named("tf.Sigmoid", common.Sigmoid)
Relu = named("tf.Relu", common.Relu)
Relu6 = named("tf.Relu6", common.Relu6)
Elu = named("tf.Elu", common.Elu)
LeakyRelu = named("tf.LeakyRelu", common.LeakyRelu)
LogicalNot = named("tf.LogicalNot", common.LogicalNot)
Cast = named("tf.Cast", common.Cast)
Rint = named("tf.Rint", common.Round)
OnesLike = unary(np.ones_like, "tf.OnesLike")
Reciprocal = unary(lambda x: functions.divide(np.ones_like(x), x), "tf.Reciprocal")
Inv = named("tf.Inv", Reciprocal)
Erf = unary(functions.erf, "tf.Erf")
Erfc = unary(functions.erfc, "tf.Erfc")

AddV2 = named("tf.AddV2", common.Add)
Add = named("tf.Add", common.Add)
Sub = named("tf.Sub", common.Sub)
Mul = named("tf.Mul", common.Mul)
Div = named("tf.Div", common.Div)
FloorDiv = named("tf.FloorDiv", common.FloorDiv)
FloorMod = named("tf.FloorMod", common.FloorMod)
Pow = named("tf.Pow", common.Pow)
Maximum = named("tf.Maximum", common.Maximum)
Minimum = named("tf.Minimum", common.Minimum)
SquaredDifference = named("tf.SquaredDifference", common.SquaredDifference)
LogicalAnd = named("tf.LogicalAnd", common.LogicalAnd)
LogicalOr = named("tf.LogicalOr", common.LogicalOr)
Equal = named("tf.Equal", common.Equal)
NotEqual = named("tf.NotEqual", common.NotEqual)
Less = named("tf.Less", common.Less)
LessEqual = named("tf.LessEqual", common.LessEqual)
Greater = named("tf.Greater", common.Greater)
GreaterEqual = named("tf.GreaterEqual", common.GreaterEqual)
Select = named("tf.Select", common.Select)
SelectV2 = named("tf.SelectV2", common.SelectV2)
RealDiv = named("tf.RealDiv", common.Div)
TruncateDiv = binary(lambda x, y: functions.divide(x, y) if x.dtype.kind in "iu" else np.trunc(x / y), "tf.TruncateDiv")
TruncateMod = binary(functions.truncated_remainder, "tf.TruncateMod")
Mod = named("tf.Mod", TruncateMod)

Tan = unary(np.tan, "tf.Tan")
Asin = unary(np.arcsin, "tf.Asin")
Acos = unary(np.arccos, "tf.Acos")
Atan = unary(np.arctan, "tf.Atan")
Atan2 = binary(np.arctan2, "tf.Atan2")
Sinh = unary(np.sinh, "tf.Sinh")
Cosh = unary(np.cosh, "tf.Cosh")
Asinh = unary(np.arcsinh, "tf.Asinh")
Acosh = unary(np.arccosh, "tf.Acosh")
Atanh = unary(np.arctanh, "tf.Atanh")
Log1p = unary(np.log1p, "tf.Log1p")
Expm1 = unary(np.expm1, "tf.Expm1")

Softplus = unary(lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))), "tf.Softplus")
Softsign = unary(lambda x: x / (1 + np.abs(x)), "tf.Softsign")
Selu = unary(lambda x: SELU_SCALE * np.where(x < 0, SELU_ALPHA * functions.elu(x), x), "tf.Selu")

Erfinv = unary(special.erfinv, "tf.Erfinv")
Ndtri = unary(special.ndtri, "tf.Ndtri")
Lgamma = unary(special.lgamma, "tf.Lgamma")
Digamma = unary(special.digamma, "tf.Digamma")
BesselI0e = unary(functools.partial(special.scaled_bessel, 0), "tf.BesselI0e")
BesselI1e = unary(functools.partial(special.scaled_bessel, 1), "tf.BesselI1e")
BesselI0 = unary(lambda x: special.scaled_bessel(0, x) * np.exp(np.abs(x), dtype=np.float64), "tf.BesselI0")
BesselI1 = unary(lambda x: special.scaled_bessel(1, x) * np.exp(np.abs(x), dtype=np.float64), "tf.BesselI1")

IsNan = unary(np.isnan, "tf.IsNan", result_dtype=dtypes.BOOL)
IsInf = unary(np.isinf, "tf.IsInf", result_dtype=dtypes.BOOL)
IsFinite = unary(np.isfinite, "tf.IsFinite", result_dtype=dtypes.BOOL)

DivNoNan = binary(_zero_where_zero(1, np.divide), "tf.DivNoNan")
MulNoNan = binary(_zero_where_zero(1, np.multiply), "tf.MulNoNan")
Xdivy = binary(_zero_where_zero(0, np.divide), "tf.Xdivy")
Xlogy = binary(_zero_where_zero(0, lambda x, y: x * np.log(y)), "tf.Xlogy")
Xlog1py = binary(_zero_where_zero(0, lambda x, y: x * np.log1p(y)), "tf.Xlog1py")

TanhGrad = binary(lambda y, dy: dy * (1 - y * y), "tf.TanhGrad")
SigmoidGrad = binary(lambda y, dy: dy * y * (1 - y), "tf.SigmoidGrad")
SqrtGrad = binary(lambda y, dy: dy * 0.5 / y, "tf.SqrtGrad")
RsqrtGrad = binary(lambda y, dy: y * y * y * dy / -2, "tf.RsqrtGrad")
ReluGrad = binary(lambda dy, x: np.where(x > 0, dy, 0), "tf.ReluGrad")

Invert = unary(np.invert, "tf.Invert")
BitwiseAnd = binary(np.bitwise_and, "tf.BitwiseAnd", is_commutative=True)
BitwiseOr = binary(np.bitwise_or, "tf.BitwiseOr", is_commutative=True)
BitwiseXor = named("tf.BitwiseXor", bits.BitwiseXor)
LeftShift = binary(lambda x, count: x << bits.shift_count(x, count), "tf.LeftShift")
RightShift = named("tf.RightShift", bits.RightShift)
PopulationCount = unary(
    lambda x: np.bitwise_count(x.astype(f"u{x.itemsize}")), "tf.PopulationCount", result_dtype=dtypes.U8
)
Bitcast = named("tf.Bitcast", bits.Bitcast)


class ZerosLike(common.ZerosLike, name="tf.ZerosLike"):  # type: ignore[misc, valid-type, call-arg]
    """The gradient of a loop also applies it to lists."""

    def evaluate(self, x: Array) -> Any:
        return handle_to(x.item().zeros()) if self.result.dtype.is_handle else super().evaluate(x)


class AddN(common.AddN, name="tf.AddN"):
    """The gradient of a loop also applies it to lists."""

    def evaluate(self, *values: Array) -> Any:
        if self.result.dtype.is_handle:
            return handle_to(functools.reduce(lambda total, each: total.plus(each), (each.item() for each in values)))
        return super().evaluate(*values)


class ClipByValue(common.Elementwise, name="tf.ClipByValue"):
    x = Operand(0)
    low = Operand(1)
    high = Operand(2)

    def evaluate(self, x: Array, low: Array, high: Array) -> Any:
        return np.maximum(np.minimum(x, high), low)


class ApproximateEqual(Binary, name="tf.ApproximateEqual"):
    tolerance = Attr(1e-5)
    result_dtype = dtypes.BOOL

    def evaluate(self, x: Array, y: Array) -> Array:
        return np.asarray(np.abs(x - y) < self.tolerance)
