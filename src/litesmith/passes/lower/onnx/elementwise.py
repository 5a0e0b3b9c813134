"""Constants, arithmetic, comparison, logic, bits and casts."""

from __future__ import annotations

import functools

import numpy as np

from litesmith.dialects import onnx, tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Op, Outcome, Skip, Value, dtypes, op_class
from litesmith.passes.expression import Expr, Replacement
from litesmith.passes.lower.onnx.rules import RULES
from litesmith.passes.lower.onnx.signs import is_nonnegative

_SAME_NAME = """
    Abs Neg Sign Floor Ceil Round Reciprocal Sqrt Exp Expm1 Log Log1p Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh
    Asinh Acosh Atanh Sigmoid Relu Sub Mul BitwiseAnd BitwiseOr BitwiseXor Equal Less Greater
"""
_TF_OPS: dict[type[Op], type[Op]] = {
    **{op_class(f"onnx.{name}"): op_class(f"tf.{name}") for name in _SAME_NAME.split()},
    onnx.Add: tf.AddV2,
    onnx.IsNaN: tf.IsNan,
    onnx.Not: tf.LogicalNot,
    onnx.And: tf.LogicalAnd,
    onnx.Or: tf.LogicalOr,
    onnx.Xor: tf.NotEqual,
    onnx.BitwiseNot: tf.Invert,
    onnx.LessOrEqual: tf.LessEqual,
    onnx.GreaterOrEqual: tf.GreaterEqual,
    onnx.Where: tf.SelectV2,
}
_COMBINED_BY = {onnx.Sum: Expr.__add__, onnx.Max: Expr.at_least, onnx.Min: Expr.at_most}


@RULES.on(onnx.Constant)
def lower_constant(op: onnx.Constant, b: TfBuilder) -> Outcome:
    return b.constant(op.value)


@RULES.on(onnx.Where)
def pick_among_sizes(op: onnx.Where, b: TfBuilder) -> Outcome:
    """where(known, x, y) -> x or y, if the result is provably that. PyTorch's `expand` replaces each -1 in this way."""
    if op.result.content is None:
        return None
    same = (x for x in (op.x, op.y) if x.content is not None and x.type == op.result.type)
    return next((x for x in same if x.elements == op.result.elements), None)


@RULES.on(*_TF_OPS)
def lower_one_to_one(op: Op, b: TfBuilder) -> Outcome:
    return b.op(_TF_OPS[type(op)], *op.operands)


@RULES.rule(*_COMBINED_BY)
def lower_variadic(op: onnx.Variadic, *values: Expr) -> Expr:
    return functools.reduce(_COMBINED_BY[type(op)], values)


@RULES.formula(onnx.Mean)
def lower_mean(*values: Expr) -> Expr:
    return functools.reduce(Expr.__add__, values) / len(values)


def _are_sizes(*values: Expr) -> bool:
    return all(x.dtype.is_integer and is_nonnegative(x.value) for x in values)


@RULES.formula(onnx.Div)
def lower_div(x: Expr, y: Expr) -> Expr:
    if (variance := _variance_under_root(y.value)) is not None:
        return x * y.wrap(variance).rsqrt()
    return x // y if _are_sizes(x, y) else x / y


def _variance_under_root(divisor: Value) -> Value | None:
    """`v`, if this is sqrt(v) with v = mean(...) + epsilon, as a layer norm is exported before opset 17.

    The optimizer and the quantizer know a layer norm by its RSQRT.
    """
    root = divisor.made_only_for_this_by(tf.Sqrt)
    total = root.x.made_by(tf.AddV2) if root else None
    return total.result if total and total.x.made_by(tf.Mean) and total.y.uniform else None


@RULES.rule(onnx.Mod)
def lower_mod(op: onnx.Mod, x: Expr, y: Expr) -> Expr:
    return x.op(tf.TruncateMod, y) if op.fmod and not _are_sizes(x, y) else x % y


@RULES.formula(onnx.Pow)
def lower_pow(x: Expr, y: Expr) -> Expr:
    if x.dtype.is_float or y.dtype.is_integer:
        return x ** y.cast(x.dtype)
    is_whole = y.equals(y.floor()) & (y >= 0)
    exact = x ** is_whole.choose(y, 0).cast(x.dtype)  # Float32 would round a large power.
    return is_whole.choose(exact, (x.cast(dtypes.F32) ** y.cast(dtypes.F32)).cast(x.dtype))


@RULES.rule(onnx.IsInf)
def lower_is_inf(op: onnx.IsInf, x: Expr) -> Expr:
    if op.detect_negative == op.detect_positive:
        return x.op(tf.IsInf) if op.detect_positive else x.full(False, dtype=dtypes.BOOL)
    return x.equals(np.inf if op.detect_positive else -np.inf)


@RULES.rule(onnx.BitShift)
def lower_bit_shift(op: onnx.BitShift, x: Expr, count: Expr) -> Expr:
    is_inside = (count >= 0) & (count < x.dtype.bits) if x.dtype.kind == "int" else count < x.dtype.bits
    if op.direction == "RIGHT" and x.dtype.kind == "int":
        return x.op(tf.RightShift, is_inside.choose(count, x.dtype.bits - 1))
    shifted = x.op(tf.LeftShift if op.direction == "LEFT" else tf.RightShift, count)
    return shifted if is_inside.value.uniform else is_inside.choose(shifted, 0)


@RULES.formula(onnx.Clip)
def lower_clip(x: Expr, low: Expr | None = None, high: Expr | None = None) -> Expr:
    x = x if low is None else x.at_least(low.reshape())
    return x if high is None else x.at_most(high.reshape())


@RULES.rule(onnx.Cast)
def lower_cast(op: onnx.Cast, x: Expr) -> Replacement:
    if x.dtype is op.to:
        return x
    if dtypes.STRING in (x.dtype, op.to) or op.to.bits < 8 or op.to in onnx.LARGEST_FLOAT8:
        return Skip(f"LiteRT cannot cast {x.dtype} to {op.to}")
    return x.cast(op.to)


@RULES.rule(onnx.BitCast)
def lower_bit_cast(op: onnx.BitCast, x: Expr) -> Expr:
    return x.cast(op.to) if dtypes.BOOL in (x.dtype, op.to) else x.retyped(tf.Bitcast, op.to)
