"""Matrix products, convolutions, pools and batch norm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.kernels.general_products import ConvolutionAxes, DotAxes, GeneralConvolution
from litesmith.dialects.kernels.window import Pads, Window
from litesmith.dialects.tf import gradients, windows
from litesmith.dialects.tf.window_gradients import MaxPoolGrad
from litesmith.ir import Dense, Dim, Outcome, Skip, Value, dims, dtypes
from litesmith.passes.to_hlo.builder import RULES, HloLowering
from litesmith.passes.to_hlo.reductions import slide, widened


@RULES.on(tf.BiasAdd)
def lower_bias(op: tf.BiasAdd, b: HloLowering) -> Outcome:
    return b.emit(hlo.Add, op.x, b.spread_like(op.bias, [op.channel_axis % op.x.rank], op.x))


@RULES.on(tf.MatMul, tf.BatchMatMul, tf.BatchMatMulV2, tf.BatchMatMulV3)
def lower_matmul(op: common.BatchMatMul, b: HloLowering) -> Outcome:
    if op.x.dtype.kind == "complex" and (op.adj_x or op.adj_y) and not isinstance(op, tf.MatMul):
        return None
    x, y = (b.cast(value, op.result.dtype) for value in op.operands)
    if x.rank == y.rank == 2 and not (op.adj_x or op.adj_y):
        return b.emit(hlo.Dot, x, y)
    batch = op.result.shape[:-2] if y.rank > 2 else ()  # One matrix serves all of `x` without a broadcast.
    if batch:
        x, y = b.in_one_batch([x, y], batch)
    shared = tuple(range(len(batch)))
    axes = DotAxes((x.rank - 1 - op.adj_x,), (y.rank - 2 + op.adj_y,), shared, shared)
    return b.emit(hlo.DotGeneral, x, y, **hlo.dot_attrs(axes))


def _image_order(op: tf.Windowed) -> list[int]:
    """The axes of the op's images as batch, space and channels."""
    return [0, *op.spatial(range(op.rank)), op.channel_axis % op.rank]


def _on_every_axis(op: tf.Windowed, pads: Sequence[tuple[Dim, Dim]]) -> list[tuple[Dim, Dim]]:
    by_axis = dict(zip(op.spatial(range(op.rank)), pads, strict=True))
    return [by_axis.get(axis, (0, 0)) for axis in range(op.rank)]


def _is_static(pads: Sequence[tuple[Dim, Dim]]) -> bool:
    return all(isinstance(amount, int) for pair in pads for amount in pair)


@RULES.on(tf.Convolution)
def lower_convolution(op: tf.Convolution, b: HloLowering) -> Outcome:
    x, window, order = op.x, op.window, _image_order(op)
    kernel = b.reshape(op.filter, (*window.size, 1, op.result.shape[op.channel_axis])) if op.is_depthwise else op.filter
    padding = window.padding
    if not _is_static(pads := window.pads(op.spatial(x.shape))):
        x, padding = b.pad(x, _on_every_axis(op, pads)), "VALID"
    axes, ones = ConvolutionAxes.from_orders(order, range(op.rank), order), (1,) * len(window.size)
    geometry = GeneralConvolution(axes, window.strides, padding, ones, window.dilations)
    return b.emit(hlo.Convolution, x, kernel, **hlo.convolution_attrs(geometry, x.shape, kernel.shape))


@RULES.on(tf.TransposedConvolution)
def lower_transposed_convolution(op: tf.TransposedConvolution, b: HloLowering) -> Outcome:
    """Spaces the input out by the strides, and convolves it with the mirrored filter, inputs and outputs swapped."""
    window, order, count = op.window, _image_order(op), op.rank - 2
    if op.result.shape[op.channel_axis] != op.filter.shape[-2]:
        return Skip("it is a grouped convolution")
    wanted, given = (tuple(map(dims.static, op.spatial(value.shape))) for value in (op.result, op.x))
    spans = zip(
        window.static_pads(wanted), map(dims.static, window.extents), window.strides, wanted, given, strict=True
    )
    pads: Pads = tuple((extent - 1 - low, n + low - (m - 1) * stride - 1) for (low, _), extent, stride, n, m in spans)
    axes = ConvolutionAxes.from_orders(order, [*range(count), count + 1, count], order)
    geometry = GeneralConvolution(axes, (1,) * count, pads, window.strides, window.dilations)
    attrs = hlo.convolution_attrs(geometry, op.x.shape, op.filter.shape)
    return b.emit(hlo.Convolution, op.x, b.reverse(op.filter, range(count)), **attrs)


def _window_attrs(size: Sequence[int], strides: Sequence[int], pads: Sequence[tuple[Dim, Dim]]) -> dict[str, object]:
    attrs: dict[str, object] = {"window_dimensions": tuple(size), "window_strides": tuple(strides)}
    return attrs | ({"padding": Dense.of(np.array(pads), dtypes.I64)} if any(map(any, pads)) else {})


def _pads_of(op: tf.Pool | MaxPoolGrad, x: Value) -> list[tuple[Dim, Dim]]:
    if op.padding == "EXPLICIT":
        return _on_every_axis(op, op.window.pads(op.spatial(x.shape)))
    return list(Window(op.ksize, op.strides, (1,) * op.rank, op.padding).pads(x.shape))


def _pooled(b: HloLowering, op: tf.Pool, x: Value, *, is_max: bool) -> Value:
    if not _is_static(pads := _pads_of(op, x)):
        x, pads = b.pad(x, pads, b.extreme(x.dtype, largest=False) if is_max else None), []
    return slide(b, hlo.Maximum if is_max else hlo.Add, x, **_window_attrs(op.ksize, op.strides, pads))


@RULES.on(tf.MaxPool, windows.MaxPool3D)
def lower_max_pool(op: tf.Pool, b: HloLowering) -> Outcome:
    return _pooled(b, op, op.x, is_max=True)


@RULES.on(MaxPoolGrad)
def lower_max_pool_gradient(op: MaxPoolGrad, b: HloLowering) -> Outcome:
    """MaxPool3DGrad is decomposed instead: it serves every maximum of a window, and not only the first."""
    dtype = op.x.dtype
    if not _is_static(pads := _pads_of(op, op.x)):
        return None
    regions = [b.region([dtype, dtype], lambda b, x, y: b.compare("GE", x, y)), b.combiner(hlo.Add, dtype)]
    operands, attrs = [op.x, op.gradient, b.constant(0, dtype)], _window_attrs(op.ksize, op.strides, pads)
    return b.create(hlo.SelectAndScatter, operands, attrs, regions=regions).results


@RULES.on(tf.AvgPool, windows.AvgPool3D)
def lower_average_pool(op: tf.Pool, b: HloLowering) -> Outcome:
    """Divides each window's sum by the number of its elements that are not padding."""
    x = widened(b, op.x)
    count: Value | int = math.prod(op.ksize)
    if op.padding != "VALID":
        shape = [size if width > 1 else 1 for size, width in zip(x.shape, op.ksize, strict=True)]
        count = _pooled(b, op, b.fill(shape, b.constant(1, x.dtype), x), is_max=False)
    return b.cast(b.div(_pooled(b, op, x, is_max=False), count), op.x.dtype)


@RULES.on(tf.FusedBatchNorm)
def lower_batch_norm(op: tf.FusedBatchNorm, b: HloLowering) -> Outcome:
    x = b.cast(op.x, op.scale.dtype)
    attrs: dict[str, Any] = {"epsilon": op.epsilon, "feature_index": op.channel_axis % x.rank}
    if op.is_training:
        y, mean, variance = b.create(hlo.BatchNormTraining, [x, op.scale, op.offset], attrs).results
        count = b.cast(b.size(dims.product([x.shape[0], *op.spatial(x.shape)]), x), x.dtype)
        running = [mean, b.mul(variance, b.div(count, b.maximum(b.sub(count, 1), 1)))]
        if (factor := op.exponential_avg_factor) != 1:
            pairs = zip((op.mean, op.variance), running, strict=True)
            running = [b.add(b.mul(old, 1 - factor), b.mul(new, factor)) for old, new in pairs]
    else:
        y = b.emit(hlo.BatchNormInference, x, *op.operands[1:], **attrs)
        mean, variance = running = [op.mean, op.variance]
    unused = b.full(op.workspace_shape, 0, op.scale.dtype)
    return [b.cast(y, op.x.dtype), *running, mean, variance, unused]


@RULES.on(gradients.FusedBatchNormGrad)
def lower_batch_norm_gradient(op: gradients.FusedBatchNormGrad, b: HloLowering) -> Outcome:
    dy, x = (b.cast(value, op.scale.dtype) for value in (op.gradient, op.x))
    axis = op.channel_axis % x.rank
    if op.is_training:
        attrs = {"epsilon": op.epsilon, "feature_index": axis}
        dx, *others = b.create(hlo.BatchNormGrad, [x, op.scale, op.mean, op.variance, dy], attrs).results
    else:
        inverse, axes = b.rsqrt(b.add(op.variance, op.epsilon)), hlo.other_axes(x.rank, [axis])
        dx = b.mul(dy, b.spread_like(b.mul(op.scale, inverse), [axis], dy))
        centered = b.sub(x, b.spread_like(op.mean, [axis], x))
        others = [b.mul(b.sum(b.mul(dy, centered), axes), inverse), b.sum(dy, axes)]
    return [b.cast(dx, op.x.dtype), *others, *[b.full([0], 0, op.scale.dtype)] * 2]
