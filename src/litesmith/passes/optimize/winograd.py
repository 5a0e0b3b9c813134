"""Trades multiplications for additions in large 3x3 convolutions, by Winograd's algorithms along the height.

Two neighbouring outputs of a 3-tap filter need four products where the plain sum takes six, and four need six where it
takes twelve. XNNPACK runs its convolutions at the processor's peak, so fewer products is the only way to gain on them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Array, ConstantOp, Module, Outcome, Patterns, Value, dims
from litesmith.passes.matching import is_quantized, is_real_constant
from litesmith.passes.optimize.preprocessing import is_clustered, is_pruned

_FEWEST_CHANNELS = 64  # With fewer, the additions cost what the products save.
_LEAST_WORTH = 196  # The multiplications that each added weight must save.


class _Algorithm(NamedTuple):
    """F(m, 3). Product `i` multiplies `of_rows[i] @ rows` by `of_taps[i] @ taps`.

    Every output adds product 1 exactly once, so that product carries the bias.
    """

    of_rows: Array
    of_taps: Array
    outputs: Callable[[TflBuilder, Sequence[Value]], list[Value]]

    @property
    def tile(self) -> int:
        return len(self.of_rows) - 2


def _two_outputs(b: TflBuilder, products: Sequence[Value]) -> list[Value]:
    first, at_one, at_minus_one, last = products
    return [b.add(b.add(first, at_one), at_minus_one), b.sub(b.sub(at_one, at_minus_one), last)]


def _four_outputs(b: TflBuilder, products: Sequence[Value]) -> list[Value]:
    first, at_one, at_minus_one, at_two, at_minus_two, last = products
    even_one, odd_one = b.add(at_one, at_minus_one), b.sub(at_one, at_minus_one)
    even_two, odd_two = b.add(at_two, at_minus_two), b.sub(at_two, at_minus_two)
    return [
        b.add(b.add(first, even_one), even_two),
        b.add(odd_one, b.mul(odd_two, 2.0)),
        b.add(even_one, b.mul(even_two, 4.0)),
        b.add(b.add(odd_one, last), b.mul(odd_two, 8.0)),
    ]


_F23 = _Algorithm(
    np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]]),
    np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    _two_outputs,
)
_F43 = _Algorithm(
    np.array(
        [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ]
    ),
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
    _four_outputs,
)


def winograd_convolutions(module: Module, weight_growth: float) -> Patterns | None:
    """The rewrite of those convolutions that save most for each added weight, or None if there are none.

    All of them together may add the share `weight_growth` to the model's weights.
    """
    constants = {op.result.constant for op in module.walk() if isinstance(op, ConstantOp)}
    budget = weight_growth * sum(constant.size for constant in constants if constant)
    upgrades = [each for op in module.walk() if isinstance(op, tfl.Conv2D) for each in _upgrades(op)]
    chosen: dict[tfl.Conv2D, _Algorithm] = {}
    for worth, growth, conv, algorithm in sorted(upgrades, key=lambda upgrade: upgrade[0], reverse=True):
        if worth >= _LEAST_WORTH and growth <= budget and (conv in chosen or not _is_compressed(conv)):
            budget -= growth
            chosen[conv] = algorithm
    patterns = Patterns(TflBuilder)

    @patterns.on(tfl.Conv2D)
    def convolve_by_winograd(conv: tfl.Conv2D, b: TflBuilder) -> Outcome:
        return _convolve_tiles(b, conv, chosen[conv]) if conv in chosen else None

    return patterns if chosen else None


def _is_compressed(conv: tfl.Conv2D) -> bool:
    """Whether the filter is pruned or clustered. Sums of its taps would be neither."""
    return is_pruned(weights := conv.filter.array) or is_clustered(weights, conv.output_axis)


def _upgrades(conv: tfl.Conv2D) -> list[tuple[float, float, tfl.Conv2D, _Algorithm]]:
    """For each step to a larger tile: the multiplications saved per added weight, the added weights, and the step."""
    if conv.window != ((3, 3), (1, 1), (1, 1), "SAME") or is_quantized(conv) or not is_real_constant(conv.filter):
        return []
    outputs, _, _, channels = conv.filter.type.static_shape
    _, height, width, depth = conv.x.type.sizes or (-1,) * 4
    if min(channels, outputs) < _FEWEST_CHANNELS or min(height, width) <= 0 or depth != channels:
        return []
    size, pixels = dims.static(conv.filter.type.size), height * width
    # F(2, 3) saves a third of the products for a third more weights; F(4, 3) another sixth for two thirds more.
    upgrades = [(pixels, size / 3, conv, _F23), (pixels / 4, size * 2 / 3, conv, _F43)]
    return [upgrade for upgrade in upgrades if height % upgrade[-1].tile == 0]


def _convolve_tiles(b: TflBuilder, conv: tfl.Conv2D, algorithm: _Algorithm) -> Value:
    """A 3x3 convolution -> 1x3 convolutions of one row for each tile, between sums of rows and sums of products"""
    outputs, _, _, channels = conv.filter.type.static_shape
    dtype, taps = conv.filter.dtype, b.split(conv.filter, 3, 1)
    products = []
    for index, (of_rows, of_taps) in enumerate(zip(algorithm.of_rows, algorithm.of_taps, strict=True)):
        if of_rows[0] == of_rows[-1] == 0:
            of_rows = of_rows[1:-1]  # Within the tile, so SAME pads nothing.
        factors = b.constant(np.repeat(of_rows.reshape(1, -1, 1, 1), channels, 3), dtype)
        zeros = b.full([channels], 0, dtype)
        rows = b.op(tfl.DepthwiseConv2D, conv.x, factors, zeros, padding="SAME", stride_h=algorithm.tile, stride_w=1)
        filter = functools.reduce(b.add, (b.mul(tap, w) for tap, w in zip(taps, of_taps, strict=True) if w))
        bias = conv.bias if index == 1 else b.full([outputs], 0, dtype)
        products.append(b.copy_of(conv, x=rows, filter=filter, bias=bias, activation="NONE"))
    sums = (y.producer for y in algorithm.outputs(b, products))
    tile = [b.copy_of(op, activation=conv.activation) for op in sums if op is not None]
    return b.reshape(b.concat(tile, 2), conv.result.shape)
