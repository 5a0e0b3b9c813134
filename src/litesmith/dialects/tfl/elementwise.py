"""The elementwise tfl ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import (
    binary,
    bits,
    named,
    spectra,
    unary,
)
from litesmith.dialects.kernels import functions
from litesmith.dialects.tfl.activation import Fusable
from litesmith.ir import Array, Attr


class Arithmetic(Fusable, common.Binary):
    """Add, sub, mul or div."""

    def evaluate(self, x: Array, y: Array) -> Any:
        return self.activate(type(self).function(x, y))


Sigmoid = named("tfl.logistic", common.Sigmoid)
Abs = named("tfl.abs", common.Abs)
Neg = named("tfl.neg", common.Neg)
Sign = named("tfl.sign", common.Sign)
Square = named("tfl.square", common.Square)
Sqrt = named("tfl.sqrt", common.Sqrt)
Rsqrt = named("tfl.rsqrt", common.Rsqrt)
Exp = named("tfl.exp", common.Exp)
Log = named("tfl.log", common.Log)
Sin = named("tfl.sin", common.Sin)
Cos = named("tfl.cos", common.Cos)
Floor = named("tfl.floor", common.Floor)
Ceil = named("tfl.ceil", common.Ceil)
Round = named("tfl.round", common.Round)
Tanh = named("tfl.tanh", common.Tanh)
Relu = named("tfl.relu", common.Relu)
Relu6 = named("tfl.relu6", common.Relu6)
Elu = named("tfl.elu", common.Elu)
LeakyRelu = named("tfl.leaky_relu", common.LeakyRelu)
LogicalNot = named("tfl.logical_not", common.LogicalNot)
ZerosLike = named("tfl.zeros_like", common.ZerosLike)
Cast = named("tfl.cast", common.Cast, takes_quantized=True)
ReluN1To1 = unary(lambda x: np.clip(x, -1, 1), "tfl.relu_n1_to_1")
Relu0To1 = unary(lambda x: np.clip(x, 0, 1), "tfl.relu_0_to_1")
HardSwish = unary(functions.hard_swish, "tfl.hard_swish")

Add = named("tfl.add", common.Add, Arithmetic)
Sub = named("tfl.sub", common.Sub, Arithmetic)
Mul = named("tfl.mul", common.Mul, Arithmetic)
Div = named("tfl.div", common.Div, Arithmetic)
FloorDiv = named("tfl.floor_div", common.FloorDiv)
FloorMod = named("tfl.floor_mod", common.FloorMod)
Pow = named("tfl.pow", common.Pow)
Maximum = named("tfl.maximum", common.Maximum)
Minimum = named("tfl.minimum", common.Minimum)
SquaredDifference = named("tfl.squared_difference", common.SquaredDifference)
LogicalAnd = named("tfl.logical_and", common.LogicalAnd)
LogicalOr = named("tfl.logical_or", common.LogicalOr)
Equal = named("tfl.equal", common.Equal)
NotEqual = named("tfl.not_equal", common.NotEqual)
Less = named("tfl.less", common.Less)
LessEqual = named("tfl.less_equal", common.LessEqual)
Greater = named("tfl.greater", common.Greater)
GreaterEqual = named("tfl.greater_equal", common.GreaterEqual)
AddN = named("tfl.add_n", common.AddN)
Select = named("tfl.select", common.Select)
SelectV2 = named("tfl.select_v2", common.SelectV2)
Prelu = binary(lambda x, alpha: np.where(x >= 0, x, x * alpha), "tfl.prelu")

Atan2 = binary(np.arctan2, "tfl.atan2")
Bitcast = named("tfl.bitcast", bits.Bitcast)
BitwiseXor = named("tfl.bitwise_xor", bits.BitwiseXor)
RightShift = named("tfl.right_shift", bits.RightShift)

Real = named("tfl.real", spectra.Real)
Imag = named("tfl.imag", spectra.Imag)
ComplexAbs = named("tfl.complex_abs", spectra.ComplexAbs)


class Gelu(common.Unary, name="tfl.gelu"):
    approximate = Attr(False)

    def evaluate(self, x: Array) -> Array:
        return functions.gelu(x, self.approximate)
