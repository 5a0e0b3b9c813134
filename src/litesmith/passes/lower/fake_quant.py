"""Lowers the ops of quantization-aware training to tfl, keeping their ranges exactly."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tf import fake_quant as tf
from litesmith.dialects.tfl.quantization import Dequantize, dequantize, quantize, quantized_constant
from litesmith.ir import Dense, Op, Outcome, Patterns, Quantization, Skip, Unknown, Value, dims, dtypes

_FAKE_QUANT = Patterns(tfl.TflBuilder)
QUANTIZED_CONSTANTS = Patterns(tfl.TflBuilder)

_TINY = 1e-30


@_FAKE_QUANT.on(tf.SimulatedQuantization)
def fake_quant_as_types(op: tf.SimulatedQuantization, b: tfl.TflBuilder) -> Outcome:
    """fake_quant(x) -> dequantize(quantize(x)), and a constant is stored as integers."""
    if op.x.dtype is not dtypes.F32:
        return None
    quant, x = op.quantization, op.x
    if x.is_known:
        stored = quant.quantize(op.evaluate(*(operand.array for operand in op.operands)))
        return dequantize(b, quantized_constant(b, Dense.of(stored), quant))
    if quant.narrowed:
        if not quant.is_per_tensor:
            return None
        # The kernel clamps to the storage type only.
        least, most = quant.dequantize(np.array(quant.narrowed)).tolist()
        x = b.maximum(x if quant.narrowed[1] == 127 else b.minimum(x, most), least)
    return dequantize(b, quantize(b, x, quant._replace(narrowed=None)))


@_FAKE_QUANT.on(tf.FakeQuant)
def fake_quant_as_arithmetic(op: tf.FakeQuant, b: tfl.TflBuilder) -> Outcome:
    """Expands a fake quantization whose range is computed at run time, or that has more than 256 levels."""
    low, high = b.alike(op.x, op.min, op.max)[1:] if isinstance(op, tf.FakeQuantWithMinMaxArgs) else op.operands[1:]
    span = b.sub(high, low)
    step, inverse = b.div(span, op.intervals), b.div(op.intervals, b.maximum(span, _TINY))
    zero = b.clip(b.floor(b.sub(0.5, b.div(low, b.maximum(step, _TINY)))), 0, op.intervals)
    clamped = b.clip(op.x, b.mul(b.neg(zero), step), b.mul(b.sub(op.intervals, zero), step))
    return b.mul(b.floor(b.add(b.mul(clamped, inverse), 0.5)), step)


@_FAKE_QUANT.on(tf.QuantizeAndDequantizeV2)
def quantize_and_dequantize_as_arithmetic(op: tf.QuantizeAndDequantizeV2, b: tfl.TflBuilder) -> Outcome:
    first, last = op.limits(op.bits.scalar_int if isinstance(op, tf.QuantizeAndDequantizeV3) else op.num_bits)
    x, axis = op.x, op.channel_axis
    low, high = op.min, op.max
    if not op.range_given:
        others = [other for other in range(x.rank) if other != axis]
        low, high = b.min(x, others), b.max(x, others)
    if axis is not None:
        low, high = (b.reshape(end, [-1, *[1] * (x.rank - 1 - axis)]) for end in (low, high))
    inverse = b.div(last, b.maximum(high, _TINY))
    if first:
        inverse = b.minimum(inverse, b.div(first, b.minimum(low, -_TINY)))
    steps = b.mul(x, inverse)
    steps = b.round(steps) if op.ties_to_even else b.floor(b.add(steps, 0.5))
    return b.div(b.clip(steps, first, last) if op.range_given else steps, inverse)


@QUANTIZED_CONSTANTS.on(tfl.Transpose, tfl.Reshape, tfl.ExpandDims, tfl.Squeeze)
def rearrange_quantized_constant(op: Op, b: tfl.TflBuilder) -> Outcome:
    """transpose(dequantize(integers)) -> dequantize(transposed integers), so that a layer sees its weights' type."""
    cast = op.operands[0].made_by(Dequantize)
    held = cast.x if cast else op.operands[0]
    if held.constant is None or held.type.quant is None:
        return None
    quant = _follow_axis(op, held, held.type.quant)
    if quant is None or op.result.type.quant not in (None, quant):
        return Skip("the scales do not survive")
    stored = op.evaluate(held.array, *(operand.array for operand in op.operands[1:]))
    moved = quantized_constant(b, Dense.of(stored, quant.storage), quant)
    return dequantize(b, moved) if cast else moved


def _follow_axis(op: Op, x: Value, quant: Quantization) -> Quantization | None:
    if quant.block_size:
        raise Unknown("blocks cannot be rearranged")
    if quant.axis is None:
        return quant
    if isinstance(op, tfl.Transpose):
        return quant._replace(axis=op.permutation.index(quant.axis))
    old, new = x.type.static_shape, op.result.type.static_shape
    for axis, size in enumerate(new):
        # Channels may merge with the axes before them, as the multiplier of a depthwise filter does.
        if dims.product(new[axis + 1 :]) == dims.product(old[quant.axis + 1 :]) and size % old[quant.axis] == 0:
            repeats = size // old[quant.axis]
            return quant._replace(axis=axis, scales=quant.scales * repeats, zero_points=quant.zero_points * repeats)
    return None


LOWER_FAKE_QUANT = _FAKE_QUANT + QUANTIZED_CONSTANTS
