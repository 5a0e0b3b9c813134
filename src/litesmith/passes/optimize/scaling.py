"""Applies a scale and a shift that no layer can absorb in one pass over the tensor, and not in two."""

from __future__ import annotations

from typing import Any

from litesmith.dialects import tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Outcome, Patterns, Skip, dims
from litesmith.passes.matching import absorbable, is_quantized, is_real_constant, varies_only_on, with_constant
from litesmith.passes.steps import feeds_a_step

SCALING = Patterns(TflBuilder)


@SCALING.on(tfl.Add)
def scale_and_shift_in_one_pass(add: tfl.Arithmetic, b: TflBuilder) -> Outcome:
    """x * a + c -> a 1x1 depthwise convolution: the batch norm that follows a concatenation or a residual sum"""
    for scaled, shift in with_constant(add):
        mul = absorbable(scaled, tfl.Mul) if is_real_constant(shift) and not is_quantized(add) else None
        for x, scale in with_constant(mul) if mul else ():
            is_per_channel = x.rank == 4 and all(varies_only_on(each, -1, 4) for each in (scale, shift))
            if not is_per_channel or x.shape != add.result.shape or x.shape[3] not in (*scale.shape[-1:], *shift.shape):
                return Skip("the constants are not one for each channel of an image")
            if feeds_a_step(add.result, b):
                return Skip("a step follows, which would show that the kernel rounds only once")
            channels = dims.static(x.shape[3])
            filter, bias = (b.broadcast_to(b.reshape(each, [-1]), [channels]) for each in (scale, shift))
            attrs: dict[str, Any] = {
                "padding": "VALID",
                "stride_h": 1,
                "stride_w": 1,
                "fused_activation_function": add.activation,
            }
            return b.op(tfl.DepthwiseConv2D, x, b.reshape(filter, [1, 1, 1, channels]), bias, **attrs)
    return None
