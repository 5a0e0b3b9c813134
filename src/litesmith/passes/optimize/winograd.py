"""Trades multiplications for additions in large 3x3 convolutions, by Winograd's F(2, 3) along the width.

Two neighbouring outputs of a 3-tap filter need four products where the plain sum takes six. XNNPACK runs its
convolutions at the processor's peak, so fewer products is the only way left to make them faster.
"""

from __future__ import annotations

import functools

import numpy as np

from litesmith.ir import ConstantOp, Module, Outcome, Patterns, dims, rewrite
from litesmith.ops import tfl
from litesmith.ops.tfl import TflBuilder
from litesmith.passes.matching import is_quantized, is_real_constant

WINOGRAD = Patterns(TflBuilder)

_OF_PIXELS = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
_OF_TAPS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])

_FEWEST_CHANNELS = 64  # With fewer, the additions cost what the products save.
_FEWEST_PIXELS = 196  # A filter grows by a third, which is worth it only where it is used this often,
_MOST_GROWTH = 0.05  # and only up to this share of the model's size.


def use_winograd(module: Module) -> None:
    """Rewrites the convolutions that gain most for the bytes that they add: those on the largest images."""
    constants = {op.result.constant for op in module.walk() if isinstance(op, ConstantOp)}
    budget = _MOST_GROWTH * sum(constant.size for constant in constants if constant)
    candidates = [op for op in module.walk() if isinstance(op, tfl.Conv2D) and _gains(op)]
    chosen = set()
    for conv in sorted(candidates, key=_pixels, reverse=True):
        if (growth := dims.static(conv.filter.type.size) / 3) <= budget:
            budget -= growth
            chosen.add(conv)
    if chosen:
        patterns = Patterns(TflBuilder)
        patterns.on(tfl.Conv2D)(lambda conv, b: convolve_pairs_of_pixels(conv, b) if conv in chosen else None)
        rewrite(module, patterns, folding=False)


def _pixels(conv: tfl.Conv2D) -> int:
    return dims.static(conv.x.shape[1] * conv.x.shape[2])


def _gains(conv: tfl.Conv2D) -> bool:
    """Whether it is a large, plain 3x3 convolution of an image whose width is even."""
    if conv.window != ((3, 3), (1, 1), (1, 1), "SAME") or is_quantized(conv) or not is_real_constant(conv.filter):
        return False
    outputs, _, _, channels = conv.filter.type.static_shape
    _, height, width, depth = conv.x.type.sizes or (-1,) * 4
    is_large = min(channels, outputs) >= _FEWEST_CHANNELS and height > 0 and height * width >= _FEWEST_PIXELS
    return is_large and width % 2 == 0 and depth == channels


@WINOGRAD.on(tfl.Conv2D)
def convolve_pairs_of_pixels(conv: tfl.Conv2D, b: TflBuilder) -> Outcome:
    """A 3x3 convolution -> four 3x1 convolutions of half the width, between sums of pixels and sums of products"""
    if not _gains(conv):
        return None
    outputs, _, _, channels = conv.filter.type.static_shape
    dtype = conv.filter.dtype
    columns = b.split(conv.filter, 3, 2)
    products = []
    for index, (of_pixels, of_taps) in enumerate(zip(_OF_PIXELS, _OF_TAPS, strict=True)):
        signs = b.constant(np.repeat(of_pixels.reshape(1, 1, 4, 1), channels, 3), dtype)
        pixels = b.op(
            tfl.DepthwiseConv2D, conv.x, signs, b.full([channels], 0, dtype), padding="SAME", stride_h=1, stride_w=2
        )
        filter = functools.reduce(b.add, (b.mul(column, w) for column, w in zip(columns, of_taps, strict=True) if w))
        bias = conv.bias if index == 1 else b.full([outputs], 0, dtype)  # The one product that both outputs add.
        products.append(b.copy_of(conv, x=pixels, filter=filter, bias=bias, activation="NONE"))
    first, second, third, fourth = products
    even = b.op(tfl.Add, b.add(first, second), third, fused_activation_function=conv.activation)
    odd = b.op(tfl.Sub, b.sub(second, third), fourth, fused_activation_function=conv.activation)
    return b.reshape(b.concat([even, odd], 3), conv.result.shape)
