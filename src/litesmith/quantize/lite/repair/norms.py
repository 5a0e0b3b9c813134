"""A form of layer norm that survives integers.

As it is usually spelt, it stores the squares, which have twice the digits, and takes the root of a variance that
may differ a thousandfold between tokens.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from litesmith.ir import Module, Op, Unknown, Value, dims
from litesmith.ops import tfl
from litesmith.passes.matching import absorbable, is_plain, plain, with_constant
from litesmith.quantize.lite.draft import Draft
from litesmith.quantize.parameters import Range
from litesmith.quantize.statistics import TensorStatistics

_VARIANCES_PER_LEVEL = 32
"""The ratio that the 16-bit RSQRT covers well: it interpolates between 256 points."""

_MOST_LEVELS = 4
_HEADROOM = 2


class Norm(NamedTuple):
    """`result = deviation * rsqrt(variance + epsilon)`, where `variance` is the mean square of the last axis."""

    x: Value  # Before its mean is taken off, if it is.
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
    x = deviation = square.x
    if deviation not in scaling.operands or variance.producer is None:
        return None
    ops += [variance.producer, square, scaling]
    if (sub := plain(deviation, tfl.Sub)) and _row_mean(sub.y) is sub.x and sub.y.producer:
        x, ops = sub.x, [*ops, sub, sub.y.producer]
    dims.static(x.shape[-1])
    return Norm(x, deviation, variance, epsilon, root.result, scaling.result, ops)


def harden_norms(draft: Draft) -> bool:
    changed = False
    for norm in find_norms(draft.module):
        variances = draft.range(norm.variance)
        if variances and norm.deviation.rank <= 4 and all(draft.bits(op) == 16 for op in norm.ops):
            _harden_wide(draft, norm, variances)
            changed = True
    return changed


def _harden_wide(draft: Draft, norm: Norm, variances: Range) -> None:
    """The squares are summed in a product's accumulator, at several scales.

    RSQRT errs upwards both where its input is clipped and where that is too small for its table, so the least of
    the answers is the right one.
    """
    root = norm.inverse.producer
    assert root is not None
    b = tfl.TflBuilder.before(root)
    depth = dims.static(norm.deviation.shape[-1])
    least, most = (depth * (end + norm.epsilon) for end in variances)
    least, most = max(least / _HEADROOM, most / _VARIANCES_PER_LEVEL**_MOST_LEVELS, 1e-30), max(most * _HEADROOM, 1e-20)
    levels = max(1, math.ceil(math.log(most / least, _VARIANCES_PER_LEVEL)))

    def ranged(value: Value, high: float) -> Value:
        draft.chosen_ranges[value] = Range(0, high)
        draft.statistics[value] = TensorStatistics.spanning(Range(0, high))
        return value

    row = b.expand_dims(norm.deviation, -2)
    answers = []
    for level in range(1, levels + 1):
        top = least * (most / least) ** (level / levels)
        total = ranged(b.matmul(row, row, adj_y=True), top)
        if depth * norm.epsilon > top / 65536:
            total = ranged(b.add(total, depth * norm.epsilon), top)
        answers.append(ranged(b.rsqrt(total), least**-0.5))
    inverse = answers[0]
    for answer in answers[1:]:
        inverse = ranged(b.minimum(inverse, answer), least**-0.5)
    inverse = ranged(b.mul(b.squeeze(inverse, inverse.rank - 1), math.sqrt(depth)), (depth / least) ** 0.5)
    draft.adopt(b.made, root)
    norm.inverse.replace_with(inverse)
    for op in norm.ops:
        if op.is_dead:
            op.erase()
