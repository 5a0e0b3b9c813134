"""Lowers elementwise ops. tf broadcasts implicitly, so StableHLO's explicit broadcasts are dropped here."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Block, DType, Op, Outcome, Sym, Type, Unknown, Value, dtypes, op_class
from litesmith.passes.lower.hlo.rules import RULES

_SAME_IN_TF = {
    "abs": "Abs", "acos": "Acos", "acosh": "Acosh", "add": "AddV2", "and": "BitwiseAnd", "asin": "Asin",
    "asinh": "Asinh", "atan": "Atan", "atan2": "Atan2", "atanh": "Atanh", "ceil": "Ceil", "complex": "Complex",
    "conj": "Conj", "convert": "Cast", "cosh": "Cosh", "cosine": "Cos", "digamma": "Digamma", "divide": "Div",
    "erf": "Erf", "erf_inv": "Erfinv", "erfc": "Erfc", "exponential": "Exp", "exponential_minus_one": "Expm1",
    "floor": "Floor", "imag": "Imag", "is_finite": "IsFinite", "is_inf": "IsInf", "lgamma": "Lgamma", "log": "Log",
    "log_plus_one": "Log1p", "logistic": "Sigmoid", "maximum": "Maximum", "minimum": "Minimum", "multiply": "Mul",
    "negate": "Neg", "not": "Invert", "or": "BitwiseOr", "power": "Pow", "real": "Real", "remainder": "Mod",
    "round_nearest_even": "Round", "rsqrt": "Rsqrt", "select": "SelectV2", "sign": "Sign", "sine": "Sin",
    "sinh": "Sinh", "sqrt": "Sqrt", "square": "Square", "subtract": "Sub", "tan": "Tan", "tanh": "Tanh",
    "xor": "BitwiseXor",
}  # fmt: skip
_ON_BOOLEANS = {
    **dict.fromkeys(("and", "minimum", "multiply"), "LogicalAnd"),
    **dict.fromkeys(("or", "maximum", "add"), "LogicalOr"),
    "not": "LogicalNot",
    "xor": "NotEqual",
}
_COMPARISONS = {
    "EQ": tf.Equal,
    "NE": tf.NotEqual,
    "LT": tf.Less,
    "LE": tf.LessEqual,
    "GT": tf.Greater,
    "GE": tf.GreaterEqual,
}


def broadcast(b: TfBuilder, x: Value, shape: Value) -> Value:
    """Builds a BroadcastTo without folding it, so that its users can still take `x` and broadcast implicitly."""
    op = b.create(tf.BroadcastTo, [x, shape])
    return x if op.result.type == x.type else op.result


def unbroadcast(x: Value) -> Value:
    op = x.made_by(tf.BroadcastTo)
    return x if op is None else op.operands[0]


@RULES.on(hlo.Elementwise)
def lower_elementwise(op: hlo.Elementwise, b: TfBuilder) -> Outcome:
    if isinstance(op, hlo.Broadcasting):
        rank = max(value.rank for value in op.operands)
        return _computed(b, op, [b.reshape(value, op.aligned(value.shape, rank)) for value in op.operands])
    result = _computed(b, op, [unbroadcast(value) for value in op.operands])
    # All operands but scalars have the result's shape, so broadcast it only if all of them were broadcasts.
    shaped = [value.made_by(tf.BroadcastTo) for value in op.operands if value.type.dims != ()]
    return broadcast(b, result, shaped[0].operands[1]) if shaped and shaped[0] and all(shaped) else result


@RULES.on(hlo.Map)
def lower_map(op: hlo.Map, b: TfBuilder) -> Outcome:
    return broadcast(b, applied(b, op.regions[0], op.operands)[0], b.shape(op.operands[0]))


def applied(b: TfBuilder, region: Block, arguments: Sequence[Value]) -> list[Value]:
    """Applies a region on scalars to whole tensors, as tf ops."""
    known = dict(zip(region.arguments, arguments, strict=True))
    for op in region.ops()[:-1]:
        if op.result.constant is not None:
            known[op.result] = b.constant(op.result.constant)
        else:
            known[op.result] = _computed(b, op, [known.get(value, value) for value in op.operands])
    return [known.get(value, value) for value in region.results]


def _computed(b: TfBuilder, op: Op, operands: list[Value]) -> Value:
    name, dtype, x = op.source_name.removeprefix("broadcast_"), op.result.dtype, operands[0]
    if isinstance(op, hlo.Compare):
        if x.dtype is dtypes.BOOL and op.direction not in ("EQ", "NE"):
            operands = [b.cast(value, dtypes.I32) for value in operands]
        elif op.compare_type == "TOTALORDER" and x.dtype.is_float:
            operands = [order_key(b, value) for value in operands]
        return b.op(_COMPARISONS[op.direction], *operands)
    if isinstance(op, hlo.ReducePrecision):
        return _reduced_precision(b, op, x)
    for kept, other in zip(operands, reversed(operands), strict=True):  # JAX's softmax has a redundant max with -inf.
        if name == "maximum" and other.type.dims == () and other.uniform == -np.inf:
            return kept
    if name in _COMPOSED:
        return _COMPOSED[name](b, *operands)
    if name in ("convert", "real", "conj") and x.dtype is dtype and dtype.kind != "complex":
        return x
    if name == "convert" and x.dtype.is_float and dtype.is_integer:
        return _saturated(b, x, dtype)
    if name in ("divide", "remainder") and dtype.is_integer and _may_be_zero(operands[1]):
        is_zero = b.equal(operands[1], 0)
        safe = b.op(op_class(f"tf.{_SAME_IN_TF[name]}"), x, b.where(is_zero, 1, operands[1]))
        return b.where(is_zero, ~np.zeros((), dtype.numpy) if name == "divide" else x, safe)
    if name == "imag" and x.dtype is dtype:
        return b.zeros_like(x)
    if name == "abs" and x.dtype is not dtype:
        return b.op(op_class("tf.ComplexAbs"), x, type=Type(dtype, None))
    tf_name = (_ON_BOOLEANS.get(name) if dtype is dtypes.BOOL else None) or _SAME_IN_TF.get(name)
    if tf_name is None or not isinstance(op, hlo.Elementwise):
        raise Unknown(f"{op.name} has no counterpart among the tf ops")
    return b.op(op_class(f"tf.{tf_name}"), *operands, type=Type(dtype, None))


def _may_be_zero(divisor: Value) -> bool:
    """Whether an integer divisor may be 0. A dynamic size is not, because JAX assumes that it is at least 1."""
    if divisor.is_known:
        return not divisor.array.all()
    return divisor.content is None or not all(isinstance(n, Sym) and n.is_size for n in divisor.elements)


def order_key(b: TfBuilder, x: Value, *, canonical: bool = False) -> Value:
    """Integers in the total order of these floats. In the `canonical` order, zeros are equal and every NaN is last."""
    dtype = dtypes.I64 if x.dtype is dtypes.F64 else dtypes.I32
    bits = b.op(op_class("tf.Bitcast"), x if x.dtype is dtypes.F64 else b.cast(x, dtypes.F32), type=Type(dtype, None))
    mirrored = b.sub(dtype.limits[0], bits)
    key = b.where(b.less(bits, 0), mirrored if canonical else b.sub(mirrored, 1), bits)
    return b.where(b.not_equal(x, x), dtype.limits[1], key) if canonical else key


def _saturated(b: TfBuilder, x: Value, dtype: DType) -> Value:
    """Casts floats to integers as XLA does: saturating, with 0 for NaN. TensorFlow and LiteRT leave both undefined."""
    x = x if x.dtype is dtypes.F64 else b.cast(x, dtypes.F32)
    low, high = dtype.limits
    top = x.dtype.numpy.type(high)
    top = top if int(top) == high else np.nextafter(top, 0)
    whole = b.cast(b.clip(b.where(b.equal(x, x), x, 0), low, top), dtype)
    return whole if int(top) == high else b.where(b.greater(x, top), high, whole)


def _reduced_precision(b: TfBuilder, op: hlo.ReducePrecision, x: Value) -> Value:
    formats = {(5, 10): dtypes.F16, (8, 7): dtypes.BF16, (8, 23): dtypes.F32, (11, 52): dtypes.F64}
    narrow = formats.get((op.exponent_bits, op.mantissa_bits))
    if narrow is None:
        raise Unknown(f"no element type has {op.exponent_bits} exponent bits and {op.mantissa_bits} mantissa bits")
    return x if narrow.bits > x.dtype.bits else b.cast(b.cast(x, narrow), x.dtype)


def _round_away_from_zero(b: TfBuilder, x: Value) -> Value:
    size = b.abs(x)
    whole = b.floor(size)
    return b.mul(b.sign(x), b.add(whole, b.floor(b.mul(b.sub(size, whole), 2))))


def _leading_zeros(b: TfBuilder, x: Value) -> Value:
    """Looks up how many bits each byte needs, and keeps the highest byte that is not 0."""
    bits = x.dtype.bits
    octets = b.op(op_class("tf.Bitcast"), x, type=Type(dtypes.U8, None))
    lengths = b.constant([octet.bit_length() or -bits for octet in range(256)])
    needed = b.gather(lengths, b.cast(octets, dtypes.I32))
    if bits > 8:
        needed = b.max(b.add(needed, np.arange(0, bits, 8)), -1)
    return b.cast(b.sub(bits, b.maximum(needed, 0)), x.dtype)


def _shift(name: str, kind: str | None) -> Callable[[TfBuilder, Value, Value], Value]:
    """Returns the lowering of a shift. tf clamps the count to the width minus 1; StableHLO shifts every bit out."""

    def shift(b: TfBuilder, x: Value, count: Value) -> Value:
        bits = x.dtype.bits
        dtype = dtypes.named(f"{kind}{bits}") if kind else x.dtype
        fits = count.is_known and bool(np.all((count.array >= 0) & (count.array < bits)))
        is_out_of_range = None if fits else b.logical_or(b.less(count, 0), b.greater_equal(count, bits))
        if is_out_of_range is not None and kind == "i":
            count = b.where(is_out_of_range, bits - 1, count)
        shifted = b.cast(b.op(op_class(f"tf.{name}"), b.cast(x, dtype), b.cast(count, dtype)), x.dtype)
        return shifted if is_out_of_range is None or kind == "i" else b.where(is_out_of_range, 0, shifted)

    return shift


_COMPOSED: dict[str, Callable[..., Value]] = {
    "cbrt": lambda b, x: b.mul(b.sign(x), b.pow(b.abs(x), 1 / 3)),
    "clamp": lambda b, low, x, high: b.minimum(b.maximum(x, low), high),
    "count_leading_zeros": _leading_zeros,
    "popcnt": lambda b, x: b.cast(b.op(op_class("tf.PopulationCount"), x), x.dtype),
    "round_nearest_afz": _round_away_from_zero,
    "shift_left": _shift("LeftShift", None),
    "shift_right_arithmetic": _shift("RightShift", "i"),
    "shift_right_logical": _shift("RightShift", "ui"),
}
