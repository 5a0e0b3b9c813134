"""Convolutions, pools and shuffles of pixels, within an NPU's limits on strides, windows and rows."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.common.resizing import Resize
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Skip, Value, dims
from litesmith.passes.legalize.form import Forms
from litesmith.passes.legalize.forms.borders import pad_by_concatenation
from litesmith.passes.matching import is_real_constant
from litesmith.targets.gpu_features import unreshaped
from litesmith.targets.npu_features import LONGEST_STRIDE, MOST_SOFTMAX_ROWS

FORMS = Forms()

_MOST_SLICES = 256


def _pads(op: tfl.Windowed) -> list[tuple[int, int]]:
    return [(0, 0), *op.window.static_pads(op.operands[0].shape[1:3]), (0, 0)]


@FORMS.of(tfl.Conv2D, tfl.DepthwiseConv2D, quantized=True)
def pad_before_convolving(op: tfl.Convolution, b: TflBuilder) -> Outcome:
    return b.copy_of(op, x=b.pad(op.x, _pads(op)), padding="VALID") if op.padding == "SAME" else Skip("it pads nothing")


@FORMS.of(tfl.Conv2D, tfl.DepthwiseConv2D, quantized=True)
def dilate_both_axes(op: tfl.Convolution, b: TflBuilder) -> Outcome:
    """An axis with one tap takes the other's dilation, which changes nothing."""
    if 1 not in op.window.size:
        return Skip("it has several taps along both axes")
    factor = op.window.dilations[op.window.size[0] == 1]
    return b.copy_of(op, dilation_h_factor=factor, dilation_w_factor=factor)


@FORMS.of(tfl.Conv2D, quantized=True)
def convolve_a_concatenation(op: tfl.Convolution, b: TflBuilder) -> Outcome:
    """Spells the PAD before a convolution as a concatenation, which no compiler merges into the convolution."""
    pad = unreshaped(op.x).made_by(tfl.Pad)
    if pad is None or not isinstance(padded := pad_by_concatenation(pad, b), Value):
        return Skip("its input is not padded")
    return b.copy_of(op, x=b.reshape(padded, op.x.shape))


@FORMS.of(tfl.Conv2D, tfl.DepthwiseConv2D, tfl.MaxPool2D, tfl.AveragePool2D, quantized=True)
def stride_by_slicing(op: tfl.Windowed, b: TflBuilder) -> Outcome:
    """Slides the window in shorter strides, and keeps every few results."""
    if op.padding != "VALID" or max(op.window.strides) <= LONGEST_STRIDE:
        return Skip("it pads, or its strides are short")
    short = [max(n for n in range(1, LONGEST_STRIDE + 1) if stride % n == 0) for stride in op.window.strides]
    steps = (slice(None, None, stride // own) for stride, own in zip(op.window.strides, short, strict=True))
    return b.index(b.copy_of(op, stride_h=short[0], stride_w=short[1]), slice(None), *steps, slice(None))


@FORMS.of(tfl.MaxPool2D, quantized=True)
def repeat_the_border(op: tfl.Pool, b: TflBuilder) -> Outcome:
    """Pads with copies of the outermost pixels, which every window that reaches past them holds anyway."""
    if op.padding != "SAME":
        return Skip("it pads nothing")
    x = op.x
    for axis, (before, after) in enumerate(_pads(op)):
        first, last = (_rows(b, x, axis, start, 1) for start in (0, dims.static(x.shape[axis]) - 1))
        x = b.concat([*[first] * before, x, *[last] * after], axis)
    return b.copy_of(op, x=x, padding="VALID")


@FORMS.of(tfl.AveragePool2D)
def average_with_zeros(op: tfl.Pool, b: TflBuilder) -> Outcome:
    """Pads with zeros, and then makes up for them in the windows that hold some."""
    if op.padding != "SAME" or op.activation != "NONE":
        return Skip("it pads nothing, or has an activation")
    ones = np.ones((1, *op.x.type.static_shape[1:3], 1), np.float32)
    valid = op.window._replace(padding="VALID")
    shares = tfl.AveragePool2D((), tfl.AveragePool2D.attrs_for(valid)).evaluate(op.window.pad(ones))
    return b.mul(b.copy_of(op, x=b.pad(op.x, _pads(op)), padding="VALID"), b.constant(1 / shares, op.x.dtype))


@FORMS.of(tfl.MaxPool2D, tfl.AveragePool2D, quantized=True)
def pool_a_whole_image(op: tfl.Pool, b: TflBuilder) -> Outcome:
    if op.padding != "VALID" or op.activation != "NONE" or op.window.size != op.x.shape[1:3]:
        return Skip("its window is not the whole image, or it has an activation")
    kind = tfl.Mean if isinstance(op, tfl.AveragePool2D) else tfl.Max
    return b.op(kind, op.x, b.ints([1, 2]), keep_dims=True, type=op.result.type)


@FORMS.of(tfl.TransposeConv)
def convolve_each_phase(op: tfl.TransposeConv, b: TflBuilder) -> Outcome:
    """A convolution with channels for each pixel of a stride's block, which are then put side by side."""
    if not is_real_constant(op.filter) or (op.bias is not None and not is_real_constant(op.bias)):
        return Skip("its weights are not float constants")
    (down, across), (outputs, height, width, depth) = op.window.strides, op.filter.type.static_shape
    taps = -(-height // down), -(-width // across)
    whole = np.pad(op.filter.array, [(0, 0), (0, -height % down), (0, -width % across), (0, 0)])
    phases = whole.reshape(outputs, taps[0], down, taps[1], across, depth)[:, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3, 5)
    bias = np.tile(np.zeros(outputs) if op.bias is None else op.bias.array, down * across)
    shape = op.result.type.static_shape
    crops = [before for before, _ in op.window.static_pads(shape[1:3])]
    axes = zip(taps, crops, shape[1:3], op.window.strides, op.x.type.static_shape[1:3], strict=True)
    pads = [(tap - 1, max(-(-(crop + new) // stride) - old, 0)) for tap, crop, new, stride, old in axes]
    attrs = tfl.Conv2D.attrs_for(Window(taps, (1, 1), (1, 1), "VALID"))
    attrs["fused_activation_function"] = op.activation
    weights = b.constant(phases.reshape(-1, *taps, depth)), b.constant(bias, op.x.dtype)
    blocks = b.op(tfl.Conv2D, b.pad(op.x, [(0, 0), *pads, (0, 0)]), *weights, **attrs)
    image = _spread(b, blocks, down, across)
    return image if image.shape == shape else b.slice(image, [0, *crops, 0], shape)


@FORMS.of(tfl.DepthToSpace, quantized=True)
def spread_by_slices(op: Op, b: TflBuilder) -> Outcome:
    return _spread(b, op.operands[0], op.attrs["block_size"], op.attrs["block_size"])


@FORMS.of(tfl.SpaceToDepth, quantized=True)
def gather_blocks_by_slices(op: Op, b: TflBuilder) -> Outcome:
    (batch, height, width, depth), size = op.result.type.static_shape, op.attrs["block_size"]
    rows = b.reshape(op.operands[0], [batch, height, size * width, depth // size])
    return b.concat([_rows(b, rows, 2, row * width, width) for row in range(size)], 3)


def _spread(b: TflBuilder, x: Value, down: int, across: int) -> Value:
    """Makes a block of pixels of each pixel's channels."""
    batch, height, width, depth = x.type.static_shape
    if down > 1:
        x = b.concat([_rows(b, x, 3, row * depth // down, depth // down) for row in range(down)], 2)
    return b.reshape(x, [batch, height * down, width * across, depth // down // across])


@FORMS.of(tfl.ResizeNearest, quantized=True)
def resize_by_gathering(op: Resize, b: TflBuilder) -> Outcome:
    x, (_, height, width, _) = op.x, op.x.type.static_shape
    places = op.evaluate(np.indices((height, width), np.int32).transpose(1, 2, 0)[None], op.size.array)[0]
    for axis, taken in ((2, places[0, :, 1]), (1, places[:, 0, 0])):
        x = x if taken.tolist() == list(range(dims.static(x.shape[axis]))) else b.gather(x, taken, axis)
    return x


@FORMS.of(tfl.Gather, quantized=True)
def gather_by_repeating(op: tfl.Gather, b: TflBuilder) -> Outcome:
    """Indices such as 0, 0, 1, 1, 2, 2 are a tile of a new axis."""
    shape, axis = op.params.type.static_shape, op.axis % op.params.rank
    copies = op.indices.array.size // max(shape[axis], 1)
    if op.batch_dims or not np.array_equal(op.indices.array.ravel(), np.arange(shape[axis]).repeat(copies)):
        return Skip("it does not repeat each row equally often")
    rows = b.reshape(op.params, [math.prod(shape[: axis + 1]), 1, math.prod(shape[axis + 1 :])])
    return b.reshape(b.tile(rows, [1, copies, 1]), op.result.shape)


@FORMS.of(tfl.Gather, quantized=True)
def gather_by_slices(op: tfl.Gather, b: TflBuilder) -> Outcome:
    """A slice for each run of consecutive indices."""
    places, axis = op.indices.array.ravel(), op.axis % op.params.rank
    if op.batch_dims or not places.size or places.min() < 0 or places.max() >= dims.static(op.params.shape[axis]):
        return Skip("it is batched, or an index is out of range")
    runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
    if len(runs) > _MOST_SLICES:
        return Skip("it would take too many slices")
    parts = [_rows(b, op.params, axis, int(run[0]), len(run)) for run in runs]
    return b.reshape(b.concat(parts, axis), op.result.shape)


@FORMS.of(tfl.Softmax, quantized=True)
def softmax_in_parts(op: common.Softmax, b: TflBuilder) -> Outcome:
    count = math.prod(op.x.type.static_shape[:-1])
    if count <= MOST_SOFTMAX_ROWS:
        return Skip("it has few rows")
    rows, starts = b.reshape(op.x, [count, op.x.shape[-1]]), range(0, count, MOST_SOFTMAX_ROWS)
    parts = [b.copy_of(op, x=_rows(b, rows, 0, start, min(MOST_SOFTMAX_ROWS, count - start))) for start in starts]
    return b.reshape(b.concat(parts, 0), op.result.shape)


def _rows(b: TflBuilder, x: Value, axis: int, start: int, count: int) -> Value:
    shape = x.type.static_shape
    return b.slice(x, [start * (own == axis) for own in range(x.rank)], (*shape[:axis], count, *shape[axis + 1 :]))
