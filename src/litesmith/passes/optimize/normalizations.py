"""Recognises softmax, L2 normalization and layer norm that the model computes with plain arithmetic."""

from __future__ import annotations

import math
from typing import TypeVar

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Outcome, Patterns, Skip, Value
from litesmith.passes.matching import (
    NOT_PLAIN,
    absorbable,
    is_close,
    is_plain,
    is_quantized,
    keeps_shape,
    plain,
    why_not_replace,
    with_constant,
)

NORMALIZATIONS = Patterns(TflBuilder)

_KERNEL_EPSILON = 1e-12
OTHER_AXES = Skip("it does not reduce just the last axis of the same tensor, and keep that axis")

ReductionT = TypeVar("ReductionT", bound=common.Reduction)


def of_each_row(value: Value, kind: type[ReductionT]) -> Value | None:
    """`x`, if `value` reduces the last axis of `x` with `keep_dims`, and otherwise only axes of size 1."""
    op = plain(value, kind)
    if op is None or not op.keep_dims or op.x.rank - 1 not in op.reduced_axes:
        return None
    return op.x if all(op.x.shape[axis] == 1 for axis in op.reduced_axes[:-1]) else None


@NORMALIZATIONS.on(tfl.Div)
def recognise_softmax(op: common.Binary, b: TflBuilder) -> Outcome:
    """exp(x) / sum(exp(x)) -> softmax(x)"""
    exp = plain(op.x, tfl.Exp)
    if exp is None or not op.y.made_by(tfl.Sum):
        return None
    return NOT_PLAIN if not is_plain(op) else b.softmax(exp.x) if of_each_row(op.y, tfl.Sum) is op.x else OTHER_AXES


@NORMALIZATIONS.on(tfl.Softmax, tfl.LogSoftmax)
def drop_shift_before_softmax(op: common.AlongLastAxis, b: TflBuilder) -> Outcome:
    """softmax(x - max(x)) -> softmax(x)"""
    shift = plain(op.x, tfl.Sub)
    return (
        None if shift is None else b.copy_of(op, x=shift.x) if of_each_row(shift.y, tfl.Max) is shift.x else OTHER_AXES
    )


@NORMALIZATIONS.on(tfl.Softmax, tfl.LogSoftmax)
def drop_offset_before_softmax(op: common.AlongLastAxis, b: TflBuilder) -> Outcome:
    """softmax(x + c) -> softmax(x), for a small scalar c. A large one rounds x away, which attention masks rely on."""
    add = plain(op.x, tfl.Add)
    for x, offset in with_constant(add) if add else ():
        if add and isinstance(offset.uniform, float) and abs(offset.uniform) <= 1 and keeps_shape(add, x):
            return b.copy_of(op, x=x)
    return None if add is None else Skip("the offset is not one small number")


@NORMALIZATIONS.on(tfl.Log)
def recognise_log_softmax(op: common.Unary, b: TflBuilder) -> Outcome:
    softmax = absorbable(op.x, tfl.Softmax)
    if softmax is None or not is_plain(op):
        return None if softmax is None else NOT_PLAIN
    return b.log_softmax(softmax.x) if softmax.beta == 1 else Skip("the softmax has a temperature")


@NORMALIZATIONS.on(tfl.ArgMax, tfl.ArgMin)
def drop_softmax_before_arg_max(op: common.ArgExtreme, b: TflBuilder) -> Outcome:
    """argmax(softmax(x)) -> argmax(x). ArgMin keeps its softmax, whose smallest results may all round to 0."""
    softmax = plain(op.x, tfl.Softmax) if isinstance(op, tfl.ArgMax) else None
    keeps_order = (softmax is not None and softmax.beta > 0) or plain(op.x, tfl.LogSoftmax) is not None
    if op.x.producer is None or not keeps_order:
        return None
    is_last = op.axis.scalar_int in (-1, op.x.rank - 1)
    return b.copy_of(op, x=op.x.producer.operands[0]) if is_last else Skip("the axes differ")


def _squared(value: Value) -> Value | None:
    if square := plain(value, tfl.Square):
        return square.x
    mul = plain(value, tfl.Mul)
    return mul.x if mul and mul.x is mul.y else None


@NORMALIZATIONS.on(tfl.Mul, tfl.Div)
def recognise_l2_normalization(op: common.Binary, b: TflBuilder) -> Outcome:
    """x * rsqrt(max(sum(x * x), epsilon)) -> l2_normalization(x), with x scaled to match the kernel's epsilon"""
    miss = None
    for x, norm in op.allowed_orders():
        root = plain(norm, tfl.Rsqrt if op.is_commutative else tfl.Sqrt)
        floor = plain(root.x, tfl.Maximum) if root and is_plain(op) else None
        for total, epsilon in with_constant(floor) if floor else ():
            squares = of_each_row(total, tfl.Sum)
            if squares is None or _squared(squares) is not x or not keeps_shape(op, x) or x.rank > 4:
                miss = Skip("it is not the norm of each row of x, in at most four axes")
                continue
            if not isinstance(epsilon.uniform, float) or not 1e-16 <= epsilon.uniform <= 1:
                return Skip("epsilon is too far from the kernel's")
            if is_close(epsilon.uniform, _KERNEL_EPSILON):
                return b.op(tfl.L2Normalization, x)
            # The result does not depend on the scale of x, so scaling x only moves the epsilon.
            return b.op(tfl.L2Normalization, b.mul(x, math.sqrt(_KERNEL_EPSILON / epsilon.uniform)))
    return miss


def _product_with(value: Value, factor: Value) -> tuple[Value, int] | None:
    """(y, 1) if `value` is `factor * y`, and (y, -1) if it is `factor * -y`."""
    mul = absorbable(value, tfl.Mul)
    for other, shared in mul.either_order() if mul else ():
        if shared is factor:
            negation = plain(other, tfl.Neg)
            return (negation.x, -1) if negation else (other, 1)
    return None


@NORMALIZATIONS.on(tfl.Add, tfl.Sub)
def centre_before_scaling(op: common.Binary, b: TflBuilder) -> Outcome:
    """x * k + (beta - mean(x) * k) -> (x - mean(x)) * k + beta: one op less, and no cancellation error"""
    miss = None
    for scaled, shift in op.allowed_orders():
        mul = absorbable(scaled, tfl.Mul) if is_plain(op) else None
        if mul is None or shift.constant is not None:
            continue
        # The ways to write the shift as beta + sign * product.
        readings: list[tuple[Value | None, int, Value]] = [(None, 1 if op.is_commutative else -1, shift)]
        if op.is_commutative and (inner := absorbable(shift, tfl.Sub)):
            readings.append((inner.x, -1, inner.y))
        if op.is_commutative and (inner := absorbable(shift, tfl.Add)):
            readings += [(beta, 1, product) for beta, product in inner.either_order()]
        for x, k in mul.either_order():
            for beta, sign, product in readings:
                found = _product_with(product, k)
                if found and (mean := plain(found[0], tfl.Mean)) and mean.x is x:
                    if sign * found[1] == -1:
                        centred = b.mul(b.sub(x, mean.result), k)
                        return centred if beta is None else b.add(centred, beta)
                    miss = Skip("the mean is added, not subtracted")
    return miss


@NORMALIZATIONS.on(tfl.Sub)
def drop_mean_of_deviations(op: common.Binary, b: TflBuilder) -> Outcome:
    """v - mean(x - mean(x))^2 -> v: the mean deviation is only a rounding error, and its square is negligible"""
    squared = _squared(op.y)
    outer = plain(squared, tfl.Mean) if squared and is_plain(op) else None
    deviation = plain(outer.x, tfl.Sub) if outer else None
    inner = plain(deviation.y, tfl.Mean) if deviation else None
    if not (outer and deviation and inner and inner.x is deviation.x and op.x.dtype.is_float):
        return None
    is_same = inner.keep_dims and inner.reduced_axes == outer.reduced_axes
    return (why_not_replace(op, op.x) or op.x) if is_same else Skip("the axes differ")


@NORMALIZATIONS.on(tfl.Relu)
def drop_relu_of_square(op: common.Unary, b: TflBuilder) -> Outcome:
    """relu(mean(d * d)) -> mean(d * d), and relu(squared_difference(x, y)) -> squared_difference(x, y)"""
    mean = plain(op.x, tfl.Mean)
    if not (_squared(mean.x) if mean else plain(op.x, tfl.SquaredDifference)):
        return None
    return op.x if is_plain(op) and op.x.dtype.is_float else Skip("integers may overflow to negative numbers")


@NORMALIZATIONS.on(tfl.SquaredDifference)
def square_the_deviation(op: common.Binary, b: TflBuilder) -> Outcome:
    """squared_difference(x, mean) -> d * d, where d = x - mean is needed anyway"""
    is_needed = any(
        isinstance(user, tfl.Sub) and user.operands == op.operands and is_plain(user) for user in op.y.users
    )
    if not is_needed or is_quantized(op) or not op.x.dtype.is_float:
        return Skip("the model does not compute the same difference in floats anyway")
    deviation = b.sub(op.x, op.y)
    return b.mul(deviation, deviation)


@NORMALIZATIONS.on(tfl.Mul)
def scale_by_constant_last(op: common.Binary, b: TflBuilder) -> Outcome:
    """d * (rsqrt(v) * gamma) -> (d * rsqrt(v)) * gamma, so that gamma can fold into the next weights"""
    miss = None
    for x, k in op.either_order():
        inner = absorbable(k, tfl.Mul) if is_plain(op) and x is not k and x.constant is None else None
        for root, gamma in with_constant(inner) if inner else ():
            if plain(root, tfl.Rsqrt) and root.shape[-1:] == (1,) and k.shape == op.result.shape:
                return b.mul(b.mul(x, root), gamma)
            miss = Skip("the factor is not one rsqrt for each row")
    return miss
