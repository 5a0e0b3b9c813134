"""Padding, cropping and reversing, in terms of concatenations, slices and gathers."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.common import scattering
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.ir import Dense, Outcome, Skip, Value, dims
from litesmith.passes.legalize.form import Forms

FORMS = Forms()


@FORMS.of(tfl.Pad, tfl.PadV2, quantized=True)
def pad_by_concatenation(op: common.Padding, b: TflBuilder) -> Outcome:
    x, quant = op.x, op.x.type.quant
    if any(value.type.quant != quant for value in (*op.operands[2:], op.result)):
        return Skip("its operands and its result are quantized differently")

    def border(shape: tuple[int, ...]) -> Value:
        if isinstance(op, tfl.PadV2) and not op.value.is_known:
            return b.broadcast_to(b.reshape(op.value, [1]), shape)
        number = op.value.array.item() if isinstance(op, tfl.PadV2) else quant.zero_points[0] if quant else 0
        stored = Dense.splat(number, x.dtype, shape)
        return quantized_constant(b, stored, quant) if quant else b.constant(stored)

    for axis, pair in enumerate(op.paddings.array.tolist()):
        shape = x.type.static_shape
        before, after = ([border((*shape[:axis], size, *shape[axis + 1 :]))] if size else [] for size in pair)
        x = b.concat([*before, x, *after], axis)
    return x


@FORMS.of(tfl.MirrorPad, quantized=True)
def mirror_by_gathering(op: common.MirrorPad, b: TflBuilder) -> Outcome:
    x = op.x
    for axis, pair in enumerate(op.paddings.array.tolist()):
        if any(pair):
            places = np.arange(dims.static(x.shape[axis]), dtype=np.int32)
            x = b.gather(x, np.pad(places, pair, "reflect" if op.mode == "REFLECT" else "symmetric"), axis)
    return x


@FORMS.of(tfl.Reverse, quantized=True)
def reverse_by_gathering(op: common.Reverse, b: TflBuilder) -> Outcome:
    x = op.x
    for axis in op.axes.ints:
        x = b.gather(x, np.arange(dims.static(x.shape[axis]), dtype=np.int32)[::-1], axis % x.rank)
    return x


@FORMS.of(tfl.StridedSlice, quantized=True)
def stride_by_gathering(op: tfl.StridedSlice, b: TflBuilder) -> Outcome:
    x, spans = op.x, [span for span in op.spans if span is not None]
    if not dims.static(op.result.type.size):
        return Skip("the slice is empty")
    for axis, (span, size) in enumerate(zip(spans, x.type.static_shape, strict=True)):
        begin, end, stride = (None if bound is None else dims.static(bound) for bound in span[:3])
        taken = range(size)[begin:][:1] if span.dropped else range(size)[begin:end:stride]
        if taken != range(size):
            x = b.gather(x, np.array(taken, np.int32), axis)
    return b.reshape(x, op.result.shape)


@FORMS.of(tfl.DynamicUpdateSlice, quantized=True)
def update_by_concatenation(op: scattering.DynamicUpdateSlice, b: TflBuilder) -> Outcome:
    """Grows the update to the whole tensor, one axis at a time, with the slices that lie on either side of it."""
    shape, size, grown = op.x.type.static_shape, list(op.update.type.static_shape), op.update
    begin = [min(max(start, 0), whole - part) for start, whole, part in zip(op.start.ints, shape, size, strict=True)]
    for axis, whole in enumerate(shape):
        sides = (0, begin[axis]), (begin[axis] + size[axis], whole - begin[axis] - size[axis])
        parts = []
        for side in sides:
            begin[axis], size[axis] = side
            parts.append([b.slice(op.x, begin, size)] if size[axis] else [])
        grown, begin[axis], size[axis] = b.concat([*parts[0], grown, *parts[1]], axis), 0, whole
    return grown


@FORMS.of(tfl.Cumsum)
def accumulate_forwards(op: common.Scan, b: TflBuilder) -> Outcome:
    """Reverses around a reverse sum, and shifts the terms of an exclusive one."""
    if not (op.reverse or op.exclusive):
        return Skip("it is a plain sum")
    axis = op.axis.scalar_int % op.x.rank
    x = b.reverse(op.x, axis) if op.reverse else op.x
    if op.exclusive:
        shifted = b.pad(x, [(int(own == axis), 0) for own in range(x.rank)])
        x = b.slice(shifted, [0] * x.rank, x.type.static_shape)
    sums = b.cumsum(x, axis)
    return b.reverse(sums, axis) if op.reverse else sums


@FORMS.of(tfl.TransposeConv, quantized=True)
def crop_explicitly(op: tfl.TransposeConv, b: TflBuilder) -> Outcome:
    """Computes the whole result, as VALID does, and slices off what SAME crops."""
    if op.padding != "SAME":
        return Skip("it crops nothing")
    batch, *image, channels = op.result.type.static_shape
    pads = op.window.static_pads(image)
    whole = b.ints([batch, *(size + sum(pair) for size, pair in zip(image, pads, strict=True)), channels])
    uncropped = b.copy_of(op, sizes=whole, padding="VALID")
    return b.slice(uncropped, [0, *(before for before, _ in pads), 0], op.result.type.static_shape)
