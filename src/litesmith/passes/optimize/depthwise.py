"""Splits large depthwise kernels. XNNPACK has fast kernels for up to 25 taps, and a far slower one beyond."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

from litesmith.dialects import tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Outcome, Patterns, Skip, dims
from litesmith.passes.matching import is_quantized, is_real_constant

CHEAPEST_SPLIT = Patterns(TflBuilder)
FEWEST_PIECES = Patterns(TflBuilder)
"""For models whose weights will be rounded: each piece then needs scales and an op to expand them."""

_KERNEL_TAPS = (4, 9, 25)  # A piece takes as long as the smallest of XNNPACK's kernels that holds it,
_TAPS_FOR_A_SUM = 4  # and this much more to be added to the others.
_MOST_TAPS = _KERNEL_TAPS[-1]
_MOST_PIECES = 8

_Pieces: TypeAlias = list[tuple[range, range]]
_Partitions: TypeAlias = Callable[[int], list[list[range]]]


def _partitions(size: int) -> list[list[range]]:
    """Ways to share out the taps of an odd axis. Each part is centred and evenly spaced: a dilated SAME kernel."""
    return [[range(size)], [range(0, size, 2), range(1, size, 2)], _rings(size, size // 2)]


def _all_partitions(size: int) -> list[list[range]]:
    return _partitions(size) + [_rings(size, count) for count in range(1, size // 2)]


def _rings(size: int, count: int) -> list[range]:
    """The outermost taps in `count` pairs, and the rest in one run."""
    return [*(range(tap, size - tap, size - 1 - 2 * tap) for tap in range(count)), range(count, size - count)]


def _time(pieces: _Pieces) -> int:
    return sum(
        _TAPS_FOR_A_SUM + min(taps for taps in _KERNEL_TAPS if taps >= len(rows) * len(columns))
        for rows, columns in pieces
    )


def _best_pieces(height: int, width: int, partitions: _Partitions, cost: Callable[[_Pieces], int]) -> _Pieces | None:
    def across(rows: range) -> _Pieces | None:
        fitting = (parts for parts in partitions(width) if len(rows) * max(map(len, parts)) <= _MOST_TAPS)
        return min(([(rows, columns) for columns in parts if columns] for parts in fitting), key=cost, default=None)

    bands = ([across(rows) for rows in parts if rows] for parts in partitions(height))
    plans = ([piece for band in plan for piece in band or ()] for plan in bands if all(plan))
    return min((plan for plan in plans if len(plan) <= _MOST_PIECES), key=cost, default=None)


@CHEAPEST_SPLIT.on(tfl.DepthwiseConv2D)
def split_depthwise_kernel_for_speed(conv: tfl.DepthwiseConv2D, b: TflBuilder) -> Outcome:
    return _split(conv, b, _all_partitions, _time)


@FEWEST_PIECES.on(tfl.DepthwiseConv2D)
def split_large_depthwise_kernel(conv: tfl.DepthwiseConv2D, b: TflBuilder) -> Outcome:
    return _split(conv, b, _partitions, len)


def _split(
    conv: tfl.DepthwiseConv2D, b: TflBuilder, partitions: _Partitions, cost: Callable[[_Pieces], int]
) -> Outcome:
    """A 7x7 kernel -> the sum of three dilated ones, which between them hold each tap once"""
    height, width = map(dims.static, conv.window.size)
    if height * width <= _MOST_TAPS or is_quantized(conv) or not is_real_constant(conv.filter):
        return None
    if conv.padding != "SAME" or conv.window.strides != (1, 1) or conv.depth_multiplier != 1 or not height * width % 2:
        return Skip("only an odd, SAME kernel of stride 1 splits without padding ops")
    pieces = _best_pieces(height, width, partitions, cost)
    if pieces is None:
        return Skip("the sums would cost what the split saves")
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
