"""The elementwise aten ops."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects.aten.base import shared
from litesmith.dialects.common import Unary, unary
from litesmith.dialects.kernels import functions
from litesmith.ir import Array, Attr

ToCopy = shared("_to_copy", common.Cast)
Where = shared("where", common.SelectV2)
ZerosLike = shared("zeros_like", common.ZerosLike)

Abs = shared("abs", common.Abs)
Neg = shared("neg", common.Neg)
Sign = shared("sign", common.Sign)
Square = shared("square", common.Square)
Floor = shared("floor", common.Floor)
Ceil = shared("ceil", common.Ceil)
Round = shared("round", common.Round)
Trunc = unary(np.trunc, "aten.trunc")
Isnan = shared("isnan", tf.IsNan)
Isinf = shared("isinf", tf.IsInf)
Isfinite = shared("isfinite", tf.IsFinite)

REAL_FUNCTIONS = {
    name: shared(name, definition)
    for name, definition in {
        "sqrt": common.Sqrt, "rsqrt": common.Rsqrt, "reciprocal": tf.Reciprocal, "exp": common.Exp, "expm1": tf.Expm1,
        "log": common.Log, "log1p": tf.Log1p, "sin": common.Sin, "cos": common.Cos, "tan": tf.Tan, "asin": tf.Asin,
        "acos": tf.Acos, "atan": tf.Atan, "sinh": tf.Sinh, "cosh": tf.Cosh, "tanh": common.Tanh, "asinh": tf.Asinh,
        "acosh": tf.Acosh, "atanh": tf.Atanh, "sigmoid": common.Sigmoid, "erf": tf.Erf, "erfc": tf.Erfc,
        "erfinv": tf.Erfinv, "lgamma": tf.Lgamma, "digamma": tf.Digamma, "i0": tf.BesselI0, "selu": tf.Selu,
        "special_i0e": tf.BesselI0e, "special_i1": tf.BesselI1, "special_i1e": tf.BesselI1e, "special_ndtri": tf.Ndtri,
    }.items()
}  # fmt: skip
"""The functions of one float, by name."""

Relu = shared("relu", common.Relu)
Relu6 = shared("relu6", common.Relu6)
Elu = shared("elu", common.Elu)
LeakyRelu = shared("leaky_relu", common.LeakyRelu)
Softplus = shared("softplus", tf.Softplus)
Silu = unary(lambda x: x * functions.sigmoid(x), "aten.silu")
Hardswish = unary(functions.hard_swish, "aten.hardswish")
Hardsigmoid = unary(lambda x: np.clip(x + 3, 0, 6) / 6, "aten.hardsigmoid")


class Gelu(Unary, name="aten.gelu"):
    approximate = Attr("none", choices=("none", "tanh"))

    def evaluate(self, x: Array) -> Array:
        return functions.gelu(x, self.approximate == "tanh")


Add = shared("add", common.Add)
Sub = shared("sub", common.Sub)
Mul = shared("mul", common.Mul)
Div = shared("div", common.Div)
Pow = shared("pow", common.Pow)
FloorDivide = shared("floor_divide", common.FloorDiv)
Remainder = shared("remainder", common.FloorMod)
Fmod = shared("fmod", tf.TruncateMod)
Maximum = shared("maximum", common.Maximum)
Minimum = shared("minimum", common.Minimum)
MseLoss = shared("mse_loss", common.SquaredDifference)
Atan2 = shared("atan2", tf.Atan2)
Xlogy = shared("xlogy", tf.Xlogy)

Eq = shared("eq", common.Equal)
Ne = shared("ne", common.NotEqual)
Lt = shared("lt", common.Less)
Le = shared("le", common.LessEqual)
Gt = shared("gt", common.Greater)
Ge = shared("ge", common.GreaterEqual)

LogicalNot = shared("logical_not", common.LogicalNot)
LogicalAnd = shared("logical_and", common.LogicalAnd)
LogicalOr = shared("logical_or", common.LogicalOr)
BitwiseNot = shared("bitwise_not", tf.Invert)
BitwiseAnd = shared("bitwise_and", tf.BitwiseAnd)
BitwiseOr = shared("bitwise_or", tf.BitwiseOr)
BitwiseXor = shared("bitwise_xor", tf.BitwiseXor)
BitwiseLeftShift = shared("bitwise_left_shift", tf.LeftShift)
BitwiseRightShift = shared("bitwise_right_shift", tf.RightShift)
ViewDtype = shared("view_dtype", tf.Bitcast)
