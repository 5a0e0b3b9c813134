"""Splits large depthwise kernels. XNNPACK has fast kernels for up to 25 taps, and a far slower one beyond."""

from __future__ import annotations

import functools

from litesmith.ir import Outcome, Patterns, Skip, dims
from litesmith.ops import tfl
from litesmith.ops.tfl import TflBuilder
from litesmith.passes.matching import is_quantized, is_real_constant

DEPTHWISE_SPLIT = Patterns(TflBuilder)

_MOST_TAPS = 25
_MOST_PIECES = 8


def _partitions(size: int) -> list[list[range]]:
    """Ways to share out the taps of an odd axis. Each part is centred and evenly spaced: a dilated SAME kernel."""
    mirrored = [range(tap, size - tap, max(size - 1 - 2 * tap, 1)) for tap in range(size // 2 + 1)]
    return [[range(size)], [range(0, size, 2), range(1, size, 2)], mirrored]


def _pieces(height: int, width: int) -> list[tuple[range, range]] | None:
    def across(rows: range) -> list[range] | None:
        fitting = (parts for parts in _partitions(width) if len(rows) * max(map(len, parts)) <= _MOST_TAPS)
        return min(fitting, key=len, default=None)

    plans = [
        [(rows, columns) for rows in parts for columns in across(rows) or () if rows and columns]
        for parts in _partitions(height)
        if all(map(across, parts))
    ]
    return min(plans, key=len, default=None)


@DEPTHWISE_SPLIT.on(tfl.DepthwiseConv2D)
def split_large_depthwise_kernel(conv: tfl.DepthwiseConv2D, b: TflBuilder) -> Outcome:
    """A 7x7 kernel -> the sum of three dilated ones, which between them hold each tap once"""
    height, width = map(dims.static, conv.window.size)
    if height * width <= _MOST_TAPS or is_quantized(conv) or not is_real_constant(conv.filter):
        return None
    if conv.padding != "SAME" or conv.window.strides != (1, 1) or conv.depth_multiplier != 1 or not height * width % 2:
        return Skip("only an odd, SAME kernel of stride 1 splits without padding ops")
    pieces = _pieces(height, width)
    if pieces is None or len(pieces) > _MOST_PIECES:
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
