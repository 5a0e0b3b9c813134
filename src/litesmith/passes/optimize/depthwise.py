"""Splits a depthwise filter that is too large for the target's fast kernels into a sum of dilated ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

from litesmith.dialects import tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Outcome, Patterns, Skip, Value, Work, dims
from litesmith.passes.matching import is_quantized, is_real_constant
from litesmith.targets import Target

_MOST_PIECES = 8

_Pieces: TypeAlias = list[tuple[range, range]]
"""The rows and columns of the filter that each piece holds."""


def depthwise_splits(target: Target) -> Patterns:
    patterns, most_taps = Patterns(TflBuilder), max(target.tuning.depthwise_taps, default=0)

    @patterns.on(tfl.DepthwiseConv2D)
    def split_large_depthwise(conv: tfl.DepthwiseConv2D, b: TflBuilder) -> Outcome:
        """A 7x7 filter -> the sum of three dilated ones, which between them hold each tap once"""
        height, width = map(dims.static, conv.window.size)
        if not 0 < most_taps < height * width or is_quantized(conv) or not is_real_constant(conv.filter):
            return None
        if (
            conv.padding != "SAME"
            or conv.window.strides != (1, 1)
            or conv.depth_multiplier != 1
            or not height * width % 2
        ):
            return Skip("only an odd, SAME kernel of stride 1 splits without padding ops")

        @functools.cache
        def cost(taps: int) -> float:
            works = Work("depthwise", conv.result, taps), Work("arithmetic", conv.result)
            return sum(target.cost_of_work(work, "float") for work in works)

        pieces = _cheapest_pieces(height, width, most_taps, cost)
        return _sum_of_pieces(b, conv, pieces) if pieces else Skip("it would take too many pieces")

    return patterns


def _partitions(size: int) -> list[list[range]]:
    """The ways to divide the taps of an odd axis into centred, evenly spaced parts, as dilated SAME filters have."""
    alternating = [range(0, size, 2), range(1, size, 2)]
    return [[range(size)], alternating, *(_rings(size, count) for count in (size // 2, *range(1, size // 2)))]


def _rings(size: int, count: int) -> list[range]:
    """The outermost taps in `count` pairs, and the rest in one run."""
    return [*(range(tap, size - tap, size - 1 - 2 * tap) for tap in range(count)), range(count, size - count)]


def _cheapest_pieces(height: int, width: int, most_taps: int, cost: Callable[[int], float]) -> _Pieces | None:
    """Divides the rows into bands, then the columns of each band. `cost` prices a piece by its taps."""

    def total(pieces: _Pieces) -> float:
        return math.fsum(cost(len(rows) * len(columns)) for rows, columns in pieces)

    def across(rows: range) -> _Pieces | None:
        fitting = (parts for parts in _partitions(width) if len(rows) * max(map(len, parts)) <= most_taps)
        return min(([(rows, columns) for columns in parts if columns] for parts in fitting), key=total, default=None)

    bands = ([across(rows) for rows in parts if rows] for parts in _partitions(height))
    plans = ([piece for band in plan for piece in band or ()] for plan in bands if all(plan))
    return min((plan for plan in plans if len(plan) <= _MOST_PIECES), key=total, default=None)


def _sum_of_pieces(b: TflBuilder, conv: tfl.DepthwiseConv2D, pieces: _Pieces) -> Value:
    zeros = b.full([dims.static(conv.filter.shape[3])], 0, conv.filter.dtype)
    first, *middle, last = (
        b.copy_of(
            conv,
            filter=b.index(
                conv.filter, slice(None), *(slice(taps.start, taps.stop, taps.step) for taps in (rows, columns))
            ),
            bias=zeros if index else conv.bias,
            activation="NONE",
            dilation_h_factor=conv.dilation_h_factor * rows.step,
            dilation_w_factor=conv.dilation_w_factor * columns.step,
        )
        for index, (rows, columns) in enumerate(pieces)
    )
    return b.op(tfl.Add, functools.reduce(b.add, middle, first), last, fused_activation_function=conv.activation)
