"""Bitwise ops, from the two that are builtin: exclusive or, and the right shift."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from litesmith.dialects import tf
from litesmith.ir import dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.decompose import RULES


def _xor(x: Expr, y: Expr) -> Expr:
    return x.op(tf.BitwiseXor, y)


def _shifted(x: Expr, count: int) -> Expr:
    return x.op(tf.RightShift, x.constant(count)) if count else x


def _in_words(formula: Callable[..., Expr], *operands: Expr) -> Expr:
    """Applies a bit-by-bit formula for i32 to integers of any width."""
    dtype = operands[0].dtype
    if dtype.bits == 64:
        return formula(*(x.retyped(tf.Bitcast, dtypes.I32) for x in operands)).retyped(tf.Bitcast, dtype)
    return formula(*(x.cast(dtypes.I32) for x in operands)).cast(dtype)


def _and(x: Expr, y: Expr) -> Expr:
    for other, scalar in ((x, y), (y, x)):
        if (mask := scalar.value.uniform) and scalar.rank == 0:
            low = (mask & -mask).bit_length() - 1
            span = (mask >> low) + 1
            if span & (span - 1) == 0 and span < 1 << 31:  # The mask is one run of ones.
                field = _shifted(other, low) % span if span else _shifted(other, low)
                return field * (mask & -mask) if low else field
    # floor((x + y) / 2) is (x & y) + ((x ^ y) >> 1), and can be had without overflow.
    return (_shifted(x, 1) + _shifted(y, 1) + (x % 2) * (y % 2)) - _shifted(_xor(x, y), 1)


@RULES.formula(tf.BitwiseAnd)
def bitwise_and(x: Expr, y: Expr) -> Expr:
    return _in_words(_and, x, y)


@RULES.formula(tf.BitwiseOr)
def bitwise_or(x: Expr, y: Expr) -> Expr:
    return _in_words(lambda x, y: _xor(_xor(x, y), _and(x, y)), x, y)


@RULES.formula(tf.BitwiseXor)
def wide_xor(x: Expr, y: Expr) -> Expr | None:
    return _in_words(_xor, x, y) if x.dtype.bits == 64 else None


@RULES.formula(tf.Invert)
def invert(x: Expr) -> Expr:
    return _xor(x, x.constant(~np.zeros((), x.dtype.numpy)))


@RULES.formula(tf.PopulationCount)
def population_count(x: Expr) -> Expr:
    octets = x.retyped(tf.Bitcast, dtypes.U8) if x.dtype.bits > 8 else x.cast(dtypes.U8).expand(-1)
    return x.constant(np.bitwise_count(np.arange(256)), dtypes.I32).gather(octets).sum(-1).cast(dtypes.U8)


def _clamped(count: Expr) -> Expr:
    if count.dtype is dtypes.U64:
        return count.at_most(63).cast(dtypes.I64)
    return count.cast(dtypes.I32 if count.dtype.bits < 32 else dtypes.I64).clip(0, count.dtype.bits - 1)


@RULES.formula(tf.LeftShift)
def left_shift(x: Expr, count: Expr) -> Expr:
    wide = dtypes.I64 if x.dtype.bits == 64 else dtypes.I32
    powers = np.left_shift(1, np.arange(x.dtype.bits)).astype(wide.numpy)
    return (x.cast(wide) * x.constant(powers, wide).gather(_clamped(count))).cast(x.dtype)


@RULES.formula(tf.RightShift)
def wide_right_shift(x: Expr, count: Expr) -> Expr | None:
    if x.dtype is dtypes.U64:  # Shifting the same bits with a sign fills the top with ones, which a carry clears.
        signed, steps = x.cast(dtypes.I64), _clamped(count)
        carries = signed.constant(np.append(0, np.left_shift(1, np.arange(63, 0, -1)))).gather(steps)
        return (signed.op(tf.RightShift, steps) + (signed < 0).choose(carries, 0)).cast(x.dtype)
    if x.dtype is not dtypes.I64:
        return None
    powers = np.left_shift(1, np.arange(64).clip(max=62))
    shifted = x // x.constant(powers).gather(_clamped(count))
    return (count >= 63).choose((x < 0).choose(x.constant(-1), 0), shifted)
