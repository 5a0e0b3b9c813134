"""Finds layer norms, as the optimizer spells them."""

from __future__ import annotations

from typing import NamedTuple

from litesmith.dialects import tfl
from litesmith.ir import Module, Op, Unknown, Value, dims
from litesmith.passes.matching import absorbable, is_plain, plain, with_constant


class Norm(NamedTuple):
    """`result = deviation * rsqrt(variance + epsilon)`, where `variance` is the mean square of the last axis."""

    x: Value  # Before its mean is taken off, if it is.
    mean: Value | None
    deviation: Value
    variance: Value
    epsilon: float
    inverse: Value
    result: Value
    ops: list[Op]


def find_norms(module: Module) -> list[Norm]:
    norms = []
    for op in module.walk():
        try:
            if isinstance(op, tfl.Rsqrt) and (norm := _norm_around(op)):
                norms.append(norm)
        except Unknown:
            continue
    return norms


def _row_mean(value: Value) -> Value | None:
    mean = plain(value, tfl.Mean)
    return mean.x if mean and mean.keep_dims and mean.reduced_axes == (mean.x.rank - 1,) else None


def _norm_around(root: Op) -> Norm | None:
    variance, epsilon, ops = root.operands[0], 0.0, [root]
    if add := absorbable(variance, tfl.Add):
        variance, constant = next(with_constant(add), (variance, None))
        if constant is None or constant.uniform is None:
            return None
        epsilon, ops = constant.uniform, [*ops, add]
    if relu := absorbable(variance, tfl.Relu):
        variance, ops = relu.x, [*ops, relu]
    squares = _row_mean(variance)
    square = absorbable(squares, tfl.Mul) if squares and variance.has_one_use else None
    scaling = root.result.only_user
    if square is None or square.x is not square.y or not isinstance(scaling, tfl.Mul) or not is_plain(scaling):
        return None
    x, mean, deviation = square.x, None, square.x
    if deviation not in scaling.operands or variance.producer is None:
        return None
    ops += [variance.producer, square, scaling]
    if (sub := plain(deviation, tfl.Sub)) and _row_mean(sub.y) is sub.x and sub.y.producer is not None:
        x, mean, ops = sub.x, sub.y, [*ops, sub, sub.y.producer]
    dims.static(x.shape[-1])
    return Norm(x, mean, deviation, variance, epsilon, root.result, scaling.result, ops)
