"""Arithmetic without divisions and selections, for numbers that are finite, as those of a quantized model are."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Skip, Value
from litesmith.passes.legalize.form import Forms
from litesmith.passes.matching import is_plain

FORMS = Forms()

_DEPTH = 8
_LEAST_SQUARED_NORM = 1e-12  # As in the kernel of L2_NORMALIZATION.
_NOT_POSITIVE = Skip("its operand is not known to be positive")


def lower_bound(value: Value, depth: int = _DEPTH) -> float:
    """A number that no element is below. It is the least positive float for the result of an exponential."""
    op = value.producer
    if value.is_known:
        return float(value.array.min(initial=np.inf))
    if op is None or not depth or not value.dtype.is_float:
        return -np.inf
    floor = 0.0 if op.attrs.get("fused_activation_function") in ("RELU", "RELU6") else -np.inf
    if isinstance(op, (tfl.Exp, tfl.Sigmoid, tfl.Softmax)):
        return float(np.finfo(np.float32).tiny)
    if isinstance(op, (tfl.Abs, tfl.Square, tfl.SquaredDifference, tfl.Relu, tfl.Relu6, tfl.Rsqrt)):
        return 0.0
    if isinstance(op, (tfl.Add, tfl.Mul, tfl.Maximum)) and op.attrs.get("fused_activation_function", "NONE") == "NONE":
        x, y = (lower_bound(each, depth - 1) for each in op.operands)
        if isinstance(op, tfl.Mul):
            return x * y if min(x, y) >= 0 else 0.0 if op.x is op.y else -np.inf
        return x + y if isinstance(op, tfl.Add) else max(x, y)
    if isinstance(op, (tfl.Sqrt, tfl.Sum)):
        inner = lower_bound(op.operands[0], depth - 1)
        return -np.inf if inner < 0 else inner**0.5 if isinstance(op, tfl.Sqrt) else inner
    if isinstance(op, (tfl.Mean, tfl.Max, common.Reshaping, common.Transpose)):
        return lower_bound(op.operands[0], depth - 1)
    return floor


@FORMS.of(tfl.Sqrt)
def multiply_by_inverse_root(op: Op, b: TflBuilder) -> Outcome:
    (x,) = op.operands
    return b.mul(x, b.rsqrt(x)) if lower_bound(x) > 0 else _NOT_POSITIVE


@FORMS.of(tfl.Div)
def divide_by_inverse_roots(op: tfl.Arithmetic, b: TflBuilder) -> Outcome:
    """x / y -> x * rsqrt(y) * rsqrt(y), or x * rsqrt(v) where y is sqrt(v)."""
    if not op.y.dtype.is_float:
        return Skip("it divides integers")
    if op.y.is_known:
        return b.op(tfl.Mul, op.x, b.div(1, op.y), **op.attrs) if op.y.array.all() else Skip("it divides by zero")
    if (square := _square_of(b, op.y)) is not None:
        return b.op(tfl.Mul, op.x, b.rsqrt(square), **op.attrs)
    if lower_bound(op.y) <= 0:
        return _NOT_POSITIVE
    root = b.rsqrt(op.y)
    return b.op(tfl.Mul, root if op.x.uniform == 1 and not op.x.rank else b.mul(op.x, root), root, **op.attrs)


def _square_of(b: TflBuilder, y: Value) -> Value | None:
    """The `v` of y = sqrt(v), also where the root has been spelt v * rsqrt(v), or is kept above a constant."""
    op = y.producer
    if isinstance(op, tfl.Sqrt):
        return op.operands[0]
    if isinstance(op, tfl.Mul) and is_plain(op) and (root := op.y.made_by(tfl.Rsqrt)):
        return op.x if root.operands[0] is op.x else None
    if isinstance(op, tfl.Maximum) and (op.y.uniform or 0) ** 2 > np.finfo(np.float32).tiny and op.y.uniform > 0:
        return (inner := _square_of(b, op.x)) and b.maximum(inner, b.mul(op.y, op.y))
    return None


@FORMS.of(tfl.L2Normalization)
def normalize_by_inverse_root(op: tfl.L2Normalization, b: TflBuilder) -> Outcome:
    squares = b.maximum(b.sum(b.mul(op.x, op.x), op.x.rank - 1, True), _LEAST_SQUARED_NORM)
    return b.op(tfl.Mul, op.x, b.rsqrt(squares), fused_activation_function=op.activation)


@FORMS.of(tfl.SelectV2)
def select_by_constant_masks(op: common.SelectV2, b: TflBuilder) -> Outcome:
    """where(c, x, y) -> x * c + y * (1 - c)"""
    if not op.condition.is_known or not op.x.dtype.is_float:
        return Skip("its condition is no constant, or its branches are no floats")
    terms = []
    for branch, mask in ((op.x, op.condition.array), (op.y, ~op.condition.array)):
        if branch.is_known:
            terms.append(b.constant(np.where(mask, branch.array, 0), branch.dtype))
        else:
            terms.append(b.mul(branch, b.constant(mask, branch.dtype)))
    return b.broadcast_to(b.add(*terms), op.result.type.static_shape)


@FORMS.of(tfl.LeakyRelu)
def leak_by_prelu(op: common.LeakyRelu, b: TflBuilder) -> Outcome:
    slopes = (*[1] * (op.x.rank - 2), *op.x.type.static_shape[-1:])
    return b.op(tfl.Prelu, op.x, b.full(slopes, op.alpha, op.x.dtype))
