"""Elementwise ops. StableHLO does not broadcast, so each operand is brought to the result's shape first."""

from __future__ import annotations

from litesmith.dialects import common, tf
from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.tf import gradients, signals
from litesmith.ir import Op, Outcome, Skip, Value, op_class
from litesmith.passes.to_hlo.builder import RULES, HloLowering

_COUNTERPARTS: dict[type[Op], type[Op]] = {
    tf.Abs: hlo.Abs, tf.Neg: hlo.Negate, tf.Sign: hlo.Sign, tf.Sqrt: hlo.Sqrt, tf.Rsqrt: hlo.Rsqrt,
    tf.Exp: hlo.Exponential, tf.Expm1: hlo.ExponentialMinusOne, tf.Log: hlo.Log, tf.Log1p: hlo.LogPlusOne,
    tf.Sin: hlo.Sine, tf.Cos: hlo.Cosine, tf.Tan: hlo.Tan, tf.Tanh: hlo.Tanh, tf.Sigmoid: hlo.Logistic,
    tf.Floor: hlo.Floor, tf.Ceil: hlo.Ceil, tf.Round: hlo.RoundNearestEven, tf.Rint: hlo.RoundNearestEven,
    tf.IsFinite: hlo.IsFinite, tf.LogicalNot: hlo.Not, tf.Invert: hlo.Not, tf.Cast: hlo.Convert,
    tf.AddV2: hlo.Add, tf.Add: hlo.Add, tf.Sub: hlo.Subtract, tf.Mul: hlo.Multiply, tf.Div: hlo.Divide,
    tf.RealDiv: hlo.Divide, tf.TruncateMod: hlo.Remainder, tf.Mod: hlo.Remainder, tf.Pow: hlo.Power,
    tf.Maximum: hlo.Maximum, tf.Minimum: hlo.Minimum, tf.Atan2: hlo.Atan2, tf.LogicalAnd: hlo.And,
    tf.LogicalOr: hlo.Or, tf.BitwiseAnd: hlo.And, tf.BitwiseOr: hlo.Or, tf.BitwiseXor: hlo.Xor,
    signals.Real: hlo.Real, signals.Imag: hlo.Imag, signals.ComplexAbs: hlo.Abs, signals.Complex: hlo.Complex,
}  # fmt: skip
# XLA expands these itself, more exactly than the decompositions for LiteRT do.
_COUNTERPARTS |= {
    op_class(f"tf.{name}"): hlo.CHLO_FUNCTIONS[name.lower()]
    for name in ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh", "Erf", "Erfc", "Lgamma", "Digamma"]
}
_DIRECTIONS: dict[type[Op], str] = {
    tf.Equal: "EQ", tf.NotEqual: "NE", tf.Less: "LT", tf.LessEqual: "LE", tf.Greater: "GT", tf.GreaterEqual: "GE",
}  # fmt: skip
_ROUNDINGS = (hlo.Floor, hlo.Ceil, hlo.RoundNearestEven)


def _operands(op: Op, b: HloLowering) -> list[Value]:
    return b.in_one_shape(op.operands, op.result.shape)


@RULES.on(*_COUNTERPARTS)
def lower_to_counterpart(op: Op, b: HloLowering) -> Outcome:
    kind, x = _COUNTERPARTS[type(op)], op.operands[0]
    if (kind in _ROUNDINGS and x.dtype.is_integer) or (kind is hlo.Abs and x.dtype.kind == "uint"):
        return x
    if kind is hlo.Sign and x.dtype.kind == "uint":
        return b.minimum(x, 1)
    return b.emit(kind, *_operands(op, b), type=op.result.type)


@RULES.on(*_DIRECTIONS)
def lower_comparison(op: common.Binary, b: HloLowering) -> Outcome:
    return b.compare(_DIRECTIONS[type(op)], *_operands(op, b))


@RULES.on(tf.SelectV2)
def lower_select(op: common.SelectV2, b: HloLowering) -> Outcome:
    condition, x, y = _operands(op, b)
    return b.emit(hlo.Select, condition if op.condition.rank else op.condition, x, y)


@RULES.on(tf.Select)
def lower_select_of_rows(op: common.Select, b: HloLowering) -> Outcome:
    condition = op.condition
    if 0 < condition.rank < len(op.x.shape):
        condition = b.spread_like(condition, range(condition.rank), op.x)
    return b.emit(hlo.Select, condition, op.x, op.y, type=op.result.type.with_shape(op.y.shape))


@RULES.on(tf.ClipByValue)
def lower_clip(op: tf.ClipByValue, b: HloLowering) -> Outcome:
    """Where the bounds cross, TensorFlow gives the lower and `clamp` the upper, so the upper is raised first."""
    bounds = op.low, b.maximum(op.low, op.high)
    low, high = (b.in_one_shape([bound, op.x], op.result.shape)[0] if bound.rank else bound for bound in bounds)
    return b.emit(hlo.Clamp, low, op.x, high)


@RULES.on(tf.Relu6)
def relu6_as_clamp(op: common.Unary, b: HloLowering) -> Outcome:
    return b.emit(hlo.Clamp, b.constant(0, op.x.dtype), op.x, b.constant(6, op.x.dtype), type=op.result.type)


@RULES.on(tf.Relu)
def relu_as_maximum(op: common.Unary, b: HloLowering) -> Outcome:
    return b.maximum(op.x, 0)


@RULES.on(tf.LeakyRelu)
def leaky_relu_as_select(op: common.LeakyRelu, b: HloLowering) -> Outcome:
    return b.where(b.greater(op.x, 0), op.x, b.mul(op.x, op.alpha))


@RULES.on(tf.Elu)
def elu_as_select(op: common.Unary, b: HloLowering) -> Outcome:
    return b.where(b.greater(op.x, 0), op.x, b.op(tf.Expm1, op.x))


@RULES.on(gradients.EluGrad)
def elu_gradient_as_select(op: common.Binary, b: HloLowering) -> Outcome:
    """TensorFlow does not broadcast its operands."""
    return b.emit(hlo.Select, b.greater(op.y, 0), op.x, b.emit(hlo.Multiply, op.x, b.add(op.y, 1)))


@RULES.on(tf.Softplus)
def softplus_by_log1p(op: common.Unary, b: HloLowering) -> Outcome:
    return b.add(b.maximum(op.x, 0), b.op(tf.Log1p, b.exp(b.neg(b.abs(op.x)))))


@RULES.on(tf.Square)
def square_as_product(op: common.Unary, b: HloLowering) -> Outcome:
    return b.mul(op.x, op.x)


@RULES.on(tf.SquaredDifference)
def square_the_difference(op: common.Binary, b: HloLowering) -> Outcome:
    return None if op.x.dtype.kind == "complex" else b.square(b.sub(op.x, op.y))


@RULES.on(tf.ZerosLike, tf.OnesLike)
def constant_in_the_same_shape(op: common.Unary, b: HloLowering) -> Outcome:
    return b.spread_like(b.constant(isinstance(op, tf.OnesLike), op.x.dtype), (), op.x)


@RULES.on(tf.FloorDiv)
def integer_floor_division(op: common.Binary, b: HloLowering) -> Outcome:
    """Divides towards zero, and takes 1 off an inexact quotient of operands that differ in sign."""
    if not op.x.dtype.is_integer:
        return None
    quotient = b.div(op.x, op.y)
    if op.x.dtype.kind == "uint":
        return quotient
    is_inexact = b.not_equal(b.mul(quotient, op.y), op.x)
    is_above = b.logical_and(is_inexact, b.not_equal(b.less(op.x, 0), b.less(op.y, 0)))
    return b.where(is_above, b.sub(quotient, 1), quotient)


@RULES.on(tf.FloorMod)
def floored_remainder(op: common.Binary, b: HloLowering) -> Outcome:
    """Adds the divisor to a truncated remainder that has the other sign."""
    rest = b.op(tf.TruncateMod, op.x, op.y)
    if op.x.dtype.kind == "uint":
        return rest
    has_other_sign = b.logical_and(b.not_equal(rest, 0), b.not_equal(b.less(op.y, 0), b.less(rest, 0)))
    return b.where(has_other_sign, b.add(op.y, rest), rest)


@RULES.on(tf.LeftShift, tf.RightShift)
def lower_shift(op: common.Binary, b: HloLowering) -> Outcome:
    """TensorFlow clamps the count to the type's width, where StableHLO would shift every bit out."""
    right = hlo.ShiftRightLogical if op.x.dtype.kind == "uint" else hlo.ShiftRightArithmetic
    operands = b.in_one_shape([op.x, b.clip(op.y, 0, op.x.dtype.bits - 1)], op.result.shape)
    return b.emit(hlo.ShiftLeft if isinstance(op, tf.LeftShift) else right, *operands)


@RULES.on(tf.Bitcast)
def lower_bitcast(op: Op, b: HloLowering) -> Outcome:
    if "complex" in (op.operands[0].dtype.kind, op.result.dtype.kind):
        return Skip("StableHLO does not reinterpret complex numbers as real ones")
    return b.emit(hlo.BitcastConvert, *op.operands, type=op.result.type)
