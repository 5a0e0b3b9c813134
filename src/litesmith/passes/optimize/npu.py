"""Rewrites of quantized ops that save an NPU cycles. They change shapes and scales, and no stored weight."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.ir import Dense, Module, Outcome, Patterns, Skip, Value, Work, define_pass, rewrite
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.passes.matching import with_constant
from litesmith.targets import Target, find_target

FEWER_PASSES = Patterns(TflBuilder)

_FOLDED_SLOWDOWN = 1.75  # Narrow rows fill the NPU's blocks less well.
_COPY_SLOWDOWN = 3  # Vela's copy for a reshape, against other ops that move data.


@define_pass("tfl-speed-up-for-npu")
def speed_up_for_npu(module: Module, *, target: Target | str = "ethos-u55") -> None:
    """Saves the NPU passes over tensors, and folds 1-D dilations that are beyond its own."""
    target = find_target(target)
    reshapes = Patterns(patterns=CANONICAL.for_root(tfl.Reshape))
    rewrite(module, FEWER_PASSES + dilation_folds(target.npu or target) + reshapes, folding=False)


@FEWER_PASSES.on(tfl.Max, tfl.Min, tfl.Sum)
def skip_axes_of_one(op: common.Reduction, b: TflBuilder) -> Outcome:
    """max(x, [0, 2]) -> reshape(max(x, [2])), where axis 0 has size 1

    The optimizer lists such axes to save a reshape, but Vela makes a pass over the whole tensor for each.
    """
    axes = [axis for axis in op.reduced_axes if op.x.shape[axis] != 1]
    if not 0 < len(axes) < len(op.reduced_axes):
        return Skip("it reduces no axis of size 1 beside another")
    return b.reshape(b.rebuild(op, [op.x, b.ints(axes)])[0], op.result.shape)


@FEWER_PASSES.on(tfl.Mul)
def scale_the_weights_steps(op: tfl.Arithmetic, b: TflBuilder) -> Outcome:
    """relu6(layer(x)) * c -> layer(x) with c in its scales, where the result's type saturates as RELU6 does.

    That is the hard sigmoid of MobileNetV3. In float the factor cannot pass the activation.
    """
    x, constant = next(with_constant(op), (op.x, None))
    layer, quant = x.made_only_for_this_by(tfl.Affine), op.result.type.quant
    if layer is None or layer.activation != "RELU6" or constant is None or not (quant and constant.type.quant):
        return None
    factors = constant.type.quant.dequantize(constant.array)
    if factors.size != 1 or (factor := float(factors.item())) <= 0 or x.shape != op.result.shape:
        return Skip("the factor is not one positive number")
    low, high = quant.dequantize(np.array(quant.storage.limits))
    if low < 0 or high > 6 * factor + quant.scales[0] / 2:
        return Skip("the result's type reaches past the activation's bounds")
    scaled = {}
    for name, value in (("filter", layer.filter), ("bias", layer.bias)):
        if value is not None:
            if value.constant is None or (own := value.type.quant) is None:
                return None
            scales = tuple((np.array(own.scales) * factor).astype(np.float32).tolist())
            scaled[name] = quantized_constant(b, value.constant, own._replace(scales=scales))
    result = b.copy_of(layer, activation=op.activation, **scaled)
    result.type = op.result.type
    return result


def dilation_folds(npu: Target) -> Patterns:
    patterns = Patterns(TflBuilder)

    @patterns.on(tfl.Conv2D, tfl.DepthwiseConv2D)
    def fold_dilation(op: tfl.Convolution, b: TflBuilder) -> Outcome:
        """With a dilation of d, folds a sequence into rows of d steps, so that the taps lie in neighbouring rows.

        The NPU would multiply by a filter that is filled out with zeros.
        """
        window, (batch, height, width, depth) = op.window, op.x.type.static_shape
        axis = int(height == 1)
        dilation, taps = window.dilations[axis], op.filter.type.static_shape[1 + axis]
        if npu.native_dilation is None or dilation <= npu.native_dilation or taps == 1:
            return None
        if 1 not in (height, width) or window.size[1 - axis] != 1 or set(window.strides) != {1}:
            return Skip("it has two axes, or a stride")
        if op.filter.constant is None or op.filter.producer is None:
            return Skip("its weights are computed at run time")
        x, before, after = _unpadded(op, axis)
        size, (_, *image, outputs) = x.type.static_shape[1 + axis], op.result.type.static_shape
        is_ragged = bool(size % dilation or before % dilation or after % dilation)
        filled = (taps - 1) * dilation // math.gcd(dilation, npu.native_dilation) + 1
        saving = npu.cost_of_work(op.work, "int8") * (filled / taps - _FOLDED_SLOWDOWN)
        is_copied = is_ragged or x.producer is None or not x.has_one_use  # Else Vela reshapes it in place.
        if saving <= is_copied * _COPY_SLOWDOWN * npu.cost_of_work(Work("copy", x), "int8"):
            return Skip("it would not save cycles")
        if is_ragged:
            after += -(before + size + after) % dilation
            x = b.pad(b.reshape(x, [batch, 1, size, depth]), [(0, 0), (0, 0), (before, after), (0, 0)])
            before = after = 0
        rows = b.reshape(x, [batch, -1, dilation, depth])
        # The NPU pads as it reads, but only if the PAD comes last.
        rows = b.pad(rows, [(0, 0), (before // dilation, after // dilation), (0, 0), (0, 0)])
        data = op.filter.constant
        upright = Dense.deferred(data.dtype, (data.shape[0], taps, 1, data.shape[3]), data.array)
        types = [op.filter.type.with_shape(upright.shape)]
        filter = b.create(type(op.filter.producer), (), {"value": upright}, types=types).result
        folded = b.copy_of(op, x=rows, filter=filter, padding="VALID", dilation_h_factor=1, dilation_w_factor=1)
        steps = b.reshape(folded, [batch, 1, -1, outputs])
        if steps.shape[2] != image[axis]:
            steps = b.slice(steps, [0] * 4, [batch, 1, image[axis], outputs])
        return b.reshape(steps, op.result.shape)

    return patterns


def _unpadded(op: tfl.Convolution, axis: int) -> tuple[Value, int, int]:
    """The convolution's input before a PAD along the axis, and all the zeros that it reads before and after that."""
    before, after = op.window.static_pads(op.x.shape[1:3])[axis]
    pad = op.x.made_by(tfl.Pad)
    if pad is None or pad.x.type.quant != op.x.type.quant:
        return op.x, before, after
    pairs = pad.paddings.array
    own = pairs[1 + axis].tolist()
    return (pad.x, before + own[0], after + own[1]) if pairs.sum() == sum(own) else (op.x, before, after)
