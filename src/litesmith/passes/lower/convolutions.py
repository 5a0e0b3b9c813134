"""Lowers convolutions and pools to tfl, which has only channels-last images and SAME or VALID padding."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects import tf, tfl
from litesmith.dialects.common import TensorBuilder
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Outcome, Patterns, Skip, Value, dims
from litesmith.passes.expression import Expr
from litesmith.passes.lower.dilation import pad_or_crop

PREPARE_CONVOLUTIONS = Patterns(TfBuilder)
CONVOLUTIONS = Patterns(TflBuilder)

_ACROSS_CHANNELS = Skip("it strides, dilates or pads along the batch or the channels")


def _is_spatial(op: tf.Filtering) -> bool:
    pads = [sum(op.explicit_paddings[2 * axis : 2 * axis + 2]) for axis in (0, op.channel_axis % op.rank)]
    return not any(pads) and all(v[axis] == 1 for v in (op.strides, op.dilations) for axis in (0, op.channel_axis))


def _channels_last(b: TensorBuilder, op: tf.Windowed, x: Value) -> Value:
    return b.transpose(x, [0, *range(2, op.rank), 1]) if op.channels_first else x


def _restore_layout(b: TensorBuilder, op: tf.Windowed, y: Value) -> Value:
    return b.transpose(y, [0, op.rank - 1, *range(1, op.rank - 1)]) if op.channels_first else y


def _pad_explicitly(b: TensorBuilder, x: Value, window: Window, value: Any = None) -> tuple[Value, Window]:
    if isinstance(window.padding, str):
        return x, window
    return b.pad(x, [(0, 0), *window.padding, (0, 0)], value), window._replace(padding="VALID")


@CONVOLUTIONS.on(tf.Conv2D, tf.DepthwiseConv2dNative, tf.Conv3D)
def lower_convolution(op: tf.Convolution, b: TensorBuilder) -> Outcome:
    if not _is_spatial(op):
        return _ACROSS_CHANNELS
    if not op.filter.type.is_static:
        if op.rank == 4:
            return Skip("the filter's shape is not known, and the kernel needs a bias of its size")
        y = b.op(tfl.Conv3D, _channels_last(b, op, op.x), op.filter, None, **tfl.Conv3D.attrs_for(op.window))
        return _restore_layout(b, op, y)
    *size, depth, outputs = op.filter.type.static_shape
    x, window = _pad_explicitly(b, _channels_last(b, op, op.x), op.window)
    channels = dims.merge(depth, x.shape[-1]) if x.type.dims else depth
    groups = dims.static(channels) // (1 if op.is_depthwise else depth)
    outputs *= depth if op.is_depthwise else 1
    bias = b.full([outputs], 0, x.dtype)
    if op.rank == 5:
        parts = zip(b.split(x, groups, 4), b.split(op.filter, groups, 4), b.split(bias, groups, 0), strict=True)
        y = b.concat([b.op(tfl.Conv3D, *part, **tfl.Conv3D.attrs_for(window)) for part in parts], 4)
    elif op.is_depthwise or (depth == 1 and groups > 1):
        filter = b.reshape(op.filter, [1, *size, outputs])
        attrs = tfl.DepthwiseConv2D.attrs_for(window)
        y = b.op(tfl.DepthwiseConv2D, x, filter, bias, depth_multiplier=outputs // groups, **attrs)
    else:
        y = b.op(tfl.Conv2D, x, b.transpose(op.filter, [3, 0, 1, 2]), bias, **tfl.Conv2D.attrs_for(window))
    return _restore_layout(b, op, y)


def _groups(op: tf.TransposedConvolution) -> int:
    """It is taken to be grouped only if its number of channels is known."""
    depth = op.filter.shape[-2]
    channels = dims.merge(depth, op.infer_shape()[op.channel_axis])
    return dims.static(channels if op.is_depthwise else channels // depth)


@PREPARE_CONVOLUTIONS.on(tf.TransposedConvolution)
def transposed_as_forward_convolution(op: tf.TransposedConvolution, b: TfBuilder) -> Outcome:
    """Rewrites a transposed convolution as a convolution of the zero-dilated input with the mirrored filter.

    At stride 1 no zeros are inserted, so this is always faster. At other strides it is used only for groups and
    dilations, which TRANSPOSE_CONV lacks.
    """
    window, groups = op.window, _groups(op)
    is_strided = set(window.strides) != {1}
    if not _is_spatial(op) or (is_strided and groups == 1 and set(window.dilations) == {1}):
        return None
    *size, _, _ = op.filter.type.static_shape
    count, axes = len(size), op.spatial(range(op.rank))
    depth = 1 if op.is_depthwise else op.filter.shape[-2]
    filter = b.reshape(b.reverse(op.filter, range(count)), [*size, depth, groups, -1])
    filter = b.reshape(b.transpose(filter, [*range(count), count + 2, count + 1, count]), [*size, -1, groups * depth])

    x, margins = op.x, [(0, 0)] * op.rank
    wanted = op.spatial(op.result.shape)
    attrs: dict[str, Any] = {"strides": (1,) * op.rank, "dilations": op.dilations, "data_format": op.data_format}
    forward = tf.Conv3D if op.rank == 5 else tf.Conv2D
    if is_strided and not all(isinstance(size, int) for size in (*wanted, *op.spatial(x.shape))):
        return b.op(forward, _spread_at_run_time(op, Expr(b, x)).value, filter, padding="VALID", **attrs)
    for axis, n, stride, extent, (low, high) in zip(
        axes, wanted, window.strides, window.extents, window.static_pads(wanted), strict=True
    ):
        after = extent - 1 - high
        if stride > 1:
            shape = list(x.shape)
            shape[axis] *= stride
            gaps = [(0, stride - 1 if other == axis + 1 else 0) for other in range(op.rank + 1)]
            x, after = b.reshape(b.pad(b.expand_dims(x, axis + 1), gaps), shape, x), n + low - shape[axis]
        margins[axis] = (dims.static(extent - 1 - low), dims.static(after))
    if op.rank == 5 or min(map(min, margins)) < 0:
        return b.op(forward, pad_or_crop(b, x, margins), filter, padding="VALID", **attrs)
    paddings = tuple(amount for pair in margins for amount in pair)
    return b.op(tf.Conv2D, x, filter, padding="EXPLICIT", explicit_paddings=paddings, **attrs)


def _spread_at_run_time(op: tf.TransposedConvolution, x: Expr) -> Expr:
    """The input with zeros between and around its elements, where the amounts around it depend on dynamic sizes."""
    window, sizes = op.window, x.wrap(x.builder.ints(op.sizes))
    for index, axis in enumerate(op.spatial(range(op.rank))):
        stride, reach = window.strides[index], dims.static(window.extents[index]) - 1
        count, wanted = x.dim(axis), sizes[axis if sizes.value.shape == (op.rank,) else index]
        if window.padding == "SAME":
            margin = ((count - 1) * stride + (reach + 1) - wanted).at_least(0) // 2
        else:
            margin = count.constant(0 if isinstance(window.padding, str) else window.padding[index][0])
        spread = x.expand(axis + 1).pad({axis + 1: (0, stride - 1)})
        x = spread.reshape(*x.dims(0, axis), count * stride, *x.dims(axis + 1))
        x = x.cut_out(axis, margin - reach, wanted + reach)
    return x


@CONVOLUTIONS.on(tf.TransposedConvolution)
def lower_transposed_convolution(op: tf.TransposedConvolution, b: TflBuilder) -> Outcome:
    if not _is_spatial(op):
        return _ACROSS_CHANNELS
    window, x = op.window, _channels_last(b, op, op.x)
    if not op.is_depthwise and dims.differ(x.shape[-1], op.filter.shape[-1]):
        return Skip("the filter does not fit the input's channels")
    if _groups(op) != 1 or set(window.dilations) != {1}:
        return Skip("it is grouped or dilated, and its padding depends on sizes that are not known")
    channels = op.filter.type.static_shape[-2]
    sizes = b.ints(op.sizes)
    is_as_wanted = sizes.shape == (4,) and op.rank == 4 and not op.channels_first and isinstance(window.padding, str)
    if op.result.type.is_static and not is_as_wanted:
        sizes = b.ints([op.result.shape[0], *op.spatial(op.result.shape), channels])
    elif sizes.shape == (op.rank - 2,):
        sizes = b.concat([b.index(b.shape(x), slice(1)), sizes, [channels]], 0)
    elif op.channels_first:
        sizes = b.gather(sizes, [0, *range(2, op.rank), 1])
    # Explicit padding is a crop of the VALID result.
    crops = [(0, 0), *window.padding, (0, 0)] if not isinstance(window.padding, str) else []
    if crops:
        sizes, window = b.add(sizes, np.sum(crops, 1)), window._replace(padding="VALID")
    kind: type[tfl.TransposedConvolution] = tfl.Conv3DTranspose if op.rank == 5 else tfl.TransposeConv
    filter = op.filter if op.rank == 5 else b.transpose(op.filter, [2, 0, 1, 3])
    y = b.op(kind, sizes, filter, x, None, **kind.attrs_for(window))
    return _restore_layout(b, op, pad_or_crop(b, y, [(-low, -high) for low, high in crops]) if crops else y)


@CONVOLUTIONS.on(tf.MaxPool, tf.AvgPool)
def lower_pool(op: tf.Pool, b: TflBuilder) -> Outcome:
    is_max = isinstance(op, tf.MaxPool)
    if not op.is_spatial:
        return _pool_channels(op, b) if is_max else _ACROSS_CHANNELS
    dtype = op.x.dtype
    lowest = dtype.limits[0] if dtype.is_integer else -np.inf
    x, window = _pad_explicitly(b, _channels_last(b, op, op.x), op.window, lowest)
    kind = tfl.MaxPool2D if is_max else tfl.AveragePool2D
    type = op.result.type
    if op.channels_first and type.dims:
        type = type.with_shape(dims.permute(type.dims, (0, 2, 3, 1)))
    return _restore_layout(b, op, b.op(kind, x, type=type, **kind.attrs_for(window)))


def _pool_channels(op: tf.Pool, b: TflBuilder) -> Outcome:
    """Lowers a max pool over the channels (maxout) to a reshape and a reduction."""
    run = op.ksize[-1]
    if op.channels_first or op.ksize != op.strides or op.ksize != (1, 1, 1, run) or dims.static(op.x.shape[-1]) % run:
        return _ACROSS_CHANNELS
    return b.max(b.reshape(op.x, [*op.result.shape, run]), 4)
