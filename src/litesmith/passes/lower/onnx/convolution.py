"""Convolutions and Col2Im."""

from __future__ import annotations

import functools
from typing import Any

from litesmith.dialects import tf
from litesmith.dialects.common import shape_of_rank
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.onnx import convolution as onnx
from litesmith.dialects.tf.scattering import ScatterNd
from litesmith.ir import Skip, dims, dtypes
from litesmith.passes.expression import Expr, Replacement, stack
from litesmith.passes.lower.dilation import pad_or_crop
from litesmith.passes.lower.onnx.images import (
    amounts_of,
    from_planes,
    margins_of,
    named_padding,
    padded,
    planar,
    size_from,
    to_planes,
)
from litesmith.passes.lower.onnx.rules import RULES

_TOO_MANY_AXES = Skip("LiteRT convolves along at most three axes")


def _window_first(filter: Expr, axes: int) -> Expr:
    filter = filter.transpose(*range(2, axes + 2), 1, 0)
    return filter.expand(0) if axes == 1 else filter


def _attrs(window: Window) -> dict[str, Any]:
    return {"strides": (1, *window.strides, 1), "dilations": (1, *window.dilations, 1), "padding": window.padding}


@RULES.rule(onnx.Conv)
def lower_convolution(op: onnx.Conv, x: Expr, filter: Expr, bias: Expr | None = None) -> Replacement:
    window, axes = op.window, len(op.window_size)
    if axes > 3:
        return _TOO_MANY_AXES
    image = to_planes(x, axes)
    spatial = shape_of_rank(image.value, max(axes, 2) + 2)[1:-1]
    margins = margins_of(op, window := planar(window), spatial)
    named = window if op.auto_pad == "SAME_UPPER" else named_padding(window, margins, spatial)
    if named is None:
        image, named = padded(image, amounts_of(op, window, margins, image)), window._replace(padding="VALID")
    y = image.op(tf.Conv3D if axes == 3 else tf.Conv2D, _window_first(filter, axes), **_attrs(named))
    return from_planes(y if bias is None else y + bias, axes)


@RULES.rule(onnx.ConvTranspose)
def lower_transposed_convolution(
    op: onnx.ConvTranspose, x: Expr, filter: Expr, bias: Expr | None = None
) -> Replacement:
    """A SAME transposed convolution where that fits, and else a crop of the VALID one."""
    axes = len(op.window_size)
    if axes > 3:
        return _TOO_MANY_AXES
    image, window = to_planes(x, axes), planar(op.window)
    batch, *spatial, _ = image.value.shape
    crops = [(dims.static(low), dims.static(high)) for low, high in op.crops(op.window, spatial[-axes:])]
    crops = [(0, 0)] * (axes == 1) + crops
    reach = onnx.reach(window, spatial)
    sizes = [full - low - high for full, (low, high) in zip(reach, crops, strict=True)]
    same = window._replace(padding="SAME")
    if same.output(sizes) == tuple(spatial) and [low for low, _ in same.pads(sizes)] == [low for low, _ in crops]:
        window, crops = same, [(0, 0)] * len(crops)
    else:
        # The kernel itself adds up to a stride of zeros behind, less one.
        extras = [min(max(-high, 0), stride - 1) for (_, high), stride in zip(crops, window.strides, strict=True)]
        sizes = [full + extra for full, extra in zip(reach, extras, strict=True)]
        crops = [(low, high + extra) for (low, high), extra in zip(crops, extras, strict=True)]
        window = window._replace(padding="VALID")
    shape = stack([size_from(image, size) for size in (batch, *sizes, dims.static(op.channels[1]))])
    kind = tf.Conv3DBackpropInputV2 if axes == 3 else tf.Conv2DBackpropInput
    y = shape.op(kind, _window_first(filter, axes), image, **_attrs(window))
    y = padded(y, [(0, max(-high, 0)) for _, high in crops])
    y = y if bias is None else y + bias  # Before the crop, so that it joins the layer.
    cuts = [(0, 0), *((-low, -max(high, 0)) for low, high in crops), (0, 0)]
    return from_planes(y.wrap(pad_or_crop(y.builder, y.value, cuts)), axes)


@RULES.rule(onnx.Col2Im)
def lower_col2im(op: onnx.Col2Im, x: Expr, image_shape: Expr, block_shape: Expr) -> Expr:
    """Adds each element to its pixel of the padded image, for all images and channels at once."""
    window = op.window_of(block_shape.value.ints)
    axes, image_shape = len(window.size), image_shape.cast(dtypes.I32)
    pads, pixels, lengths = window.static_pads(window.size), image_shape.constant(0), []
    for axis, (taps, stride, dilation) in enumerate(zip(block_shape.value.ints, *window[1:3], strict=True)):
        lengths.append(image_shape[axis] + sum(pads[axis]))
        starts = x.count((lengths[-1] - ((taps - 1) * dilation + 1)) // stride + 1) * stride
        offsets = (x.count(taps) * dilation).reshape(-1, *[1] * (2 * axes - 1 - axis))
        pixels = pixels * lengths[-1] + offsets + starts.reshape(-1, *[1] * (axes - 1 - axis))
    batch, channels = x.dim(0), x.dim(1) // dims.static(dims.product(window.size))
    rows = x.reshape(batch * channels, x.size(1) // channels).transpose(1, 0)
    shape = stack([functools.reduce(Expr.__mul__, lengths), batch * channels])
    image = pixels.reshape(-1, 1).op(ScatterNd, rows, shape).transpose(1, 0).reshape(batch, channels, *lengths)
    return x.wrap(pad_or_crop(x.builder, image.value, [(0, 0), (0, 0), *((-low, -high) for low, high in pads)]))
