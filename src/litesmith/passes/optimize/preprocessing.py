"""Recognises the arithmetic that brings a model's input features to one scale, and pruned or clustered weights.

Folding such arithmetic into weights is exact in float, but harms them once they are quantized. All weights of an output
channel share one step size, so those of a feature with a small factor round to zero, and clusters are spread apart.
"""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.ir import Array, Function, Value
from litesmith.passes.matching import is_real_constant, keeps_shape, plain, with_constant

MOST_SPREAD = 4.0
"""The ratio of two factors, or of an offset to a unit signal, up to which rounding loses at most two bits."""

_LEAST_PRUNED_SHARE = 0.25
_MOST_CLUSTERS = 64
_MOST_DISTINCT_SHARE = 0.75
_SAMPLED_CHANNELS = 16


def as_scale_and_shift(value: Value, *, with_shifts: bool = True) -> tuple[Value, Array, Array]:
    """(x, scale, shift), for the longest chain that makes `value` as `x * scale + shift` along the last axis."""
    scale, shift = np.ones(1), np.zeros(1)
    while (op := plain(value, tfl.Arithmetic)) and (found := next(with_constant(op), None)):
        x, constant = found
        is_vector = is_real_constant(constant) and constant.type.size == (constant.shape or (1,))[-1]
        if not (is_vector and keeps_shape(op, x) and (with_shifts or isinstance(op, (tfl.Mul, tfl.Div)))):
            break
        value, data = x, constant.array.astype(np.float64).ravel()
        with np.errstate(all="ignore"):
            if isinstance(op, (tfl.Mul, tfl.Div)):
                scale = scale * data if isinstance(op, tfl.Mul) else scale / data
            else:
                shift = shift + scale * (-data if isinstance(op, tfl.Sub) else data)
    return value, scale, shift


def is_standardized(value: Value) -> bool:
    """Whether `value` is `x * scale + shift`, with factors of unlike size or with a large shift."""
    _, scale, shift = as_scale_and_shift(value)
    return are_unlike(scale, MOST_SPREAD) or bool(np.abs(shift).max(initial=0) > MOST_SPREAD)


def are_unlike(factors: Array, ratio: float) -> bool:
    """Whether one of the factors is more than `ratio` times another that is not zero."""
    sizes = np.abs(factors[factors != 0])
    return sizes.size > 0 and bool(sizes.max() > ratio * sizes.min())


def is_from_input(value: Value) -> bool:
    """Whether an input of the model reaches `value` through elementwise ops and copies alone."""
    pending, seen = [value], {value}
    while pending:
        source = pending.pop()
        if (op := source.producer) is None:
            function = next(iter(source.users)).enclosing(Function)
            if function is not None and source in function.arguments:
                return True
            continue
        varying = {each for each in op.data_operands if each.constant is None}
        is_copy = op.moves_data or isinstance(op, common.Cast)
        if is_copy or (op.is_elementwise and len(varying) == 1):
            pending += varying - seen
            seen |= varying
    return False


def is_pruned(weights: Array) -> bool:
    return bool(np.count_nonzero(weights) <= (1 - _LEAST_PRUNED_SHARE) * weights.size)


def is_compressed(weights: Array, output_axis: int) -> bool:
    """Whether the weights are pruned or clustered. Sums of them would be neither."""
    return is_pruned(weights) or is_clustered(weights, output_axis)


def is_clustered(weights: Array, output_axis: int) -> bool:
    """Whether the weights of each output channel repeat a few values, not counting the zeros of pruning."""
    channels = np.moveaxis(weights, output_axis, 0)
    rows = [row[row != 0] for row in channels[:: max(1, len(channels) // _SAMPLED_CHANNELS)]]
    # Short rows seldom repeat a value, but unless a batch norm has scaled them apart they all have the same ones.
    return bool(rows) and (_repeat_values(rows) or _repeat_values([np.concatenate(rows)]))


def _repeat_values(rows: list[Array]) -> bool:
    distinct, total = [len(np.unique(row)) for row in rows], sum(map(len, rows))
    return total > 0 and max(distinct) <= _MOST_CLUSTERS and sum(distinct) <= _MOST_DISTINCT_SHARE * total
