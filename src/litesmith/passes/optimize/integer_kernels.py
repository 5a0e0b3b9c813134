"""Rewrites of quantized layers that reach faster kernels. They multiply and add the same integers."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.ir import Dense, Module, Op, Outcome, Patterns, Skip, define_pass, dims, dtypes, rewrite
from litesmith.targets import Target, find_target

_MOST_WORK = 0.8  # Of the folded convolution's, as a share. Its rows are reshaped too.


@define_pass("tfl-speed-up-integers")
def speed_up_integers(module: Module, *, target: Target | str = "litert", from_tflite: bool = False) -> None:
    """Gives 8-bit and 16-bit layers the forms that the target's kernels run fastest."""
    found = find_target(target)

    def is_rejected(root: Op, made: list[Op]) -> Skip | None:
        return None if all(map(found.accepts, made)) else Skip("the target does not take the new ops")

    if not from_tflite:
        rewrite(module, integer_forms(found).unless(is_rejected), folding=False)


def integer_forms(target: Target) -> Patterns:
    patterns, tuning = Patterns(TflBuilder), target.tuning

    @patterns.on(tfl.Conv2D)
    def fold_stride_into_channels(conv: tfl.Conv2D, b: TflBuilder) -> Outcome:
        """With a stride of s across, s neighbouring pixels become one. An image's 3 channels are padded to 8 apiece."""
        data, quant, window = conv.filter.constant, conv.filter.type.quant, conv.window
        if conv.x.dtype is not dtypes.I8 or data is None or quant is None or window.strides[1] == 1:
            return None
        (outputs, rows, taps, channels), stride = data.shape, window.strides[1]
        batch, height, width, depth = conv.x.shape[0], *map(dims.static, conv.x.shape[1:])
        if any(quant.zero_points) or quant.axis not in (None, 0) or depth != channels or window.dilations[1] != 1:
            return Skip("the weights have a zero point, groups or gaps")
        if width % stride:
            return Skip("the width is no multiple of the stride")
        # Zero taps round each side's padding up to whole new pixels, which is again what SAME gives.
        before = -window.static_pads((height, width))[1][0] % stride
        folded = -(-(before + taps) // stride)
        if folded * tuning.charged_channels(stride * depth) > _MOST_WORK * taps * tuning.charged_channels(depth):
            return Skip("it would not save work")
        taps_after = folded * stride - before - taps
        stored = np.pad(data.array(), [(0, 0), (0, 0), (before, taps_after), (0, 0)]).reshape(outputs, rows, folded, -1)
        filter = quantized_constant(b, Dense.of(stored, data.dtype), quant)
        return b.copy_of(
            conv, x=b.reshape(conv.x, [batch, height, width // stride, stride * depth]), filter=filter, stride_w=1
        )

    @patterns.on(tfl.FullyConnected, tfl.Conv2D)
    def sum_in_32_bits(layer: tfl.Affine, b: TflBuilder) -> Outcome:
        """A 16-bit layer's bias of 64 bits -> one of 32, which has a SIMD kernel, if no input can overflow that"""
        bias = layer.bias
        if bias is None or bias.dtype is not dtypes.I64 or bias.constant is None or layer.filter.constant is None:
            return None
        quant, result = bias.type.quant, layer.result.type.quant
        if quant is None or result is None or layer.filter.dtype is not dtypes.I8:
            return None
        if (outputs := layer.filter.constant.shape[0]) < tuning.least_outputs_for_32_bit_sums:
            return Skip("with so few outputs, packing the input costs more than it saves")
        weights = np.abs(layer.filter.array.reshape(outputs, -1).astype(np.int16)).sum(1, np.int64)
        if (weights * 2**15 + np.abs(bias.array)).max() >= 2**31 or max(quant.scales) >= result.scales[0]:
            return Skip("the sum could overflow, or its rescaling")
        narrow = quantized_constant(b, Dense.of(bias.array.astype(np.int32)), quant._replace(storage=dtypes.I32))
        return b.copy_of(layer, bias=narrow)

    return patterns
