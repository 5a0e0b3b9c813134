"""Convolutions and pools of one to three spatial axes. All of them compute channels last."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from litesmith.dialects import tf
from litesmith.formats.limits import TABLE_ELEMENTS
from litesmith.importers.keras.ops.indexing import gather
from litesmith.importers.keras.ops.reductions import along_axes, amax, sum
from litesmith.importers.keras.ops.shaping import expand_dims, moveaxis, pad, per_axis, squeeze
from litesmith.importers.keras.tensor import Size, Tensor, TensorLike, as_tensor, builder, size_values, tf_op
from litesmith.ir import Op, op_class
from litesmith.ir.verifier import verify_op

PerAxis = int | Sequence[int]


def channels_last(compute: Callable[[Tensor], Tensor], x: Tensor, data_format: str | None) -> Tensor:
    """Runs `compute`, which wants channels last, on a batch of either layout."""
    return moveaxis(compute(moveaxis(x, 1, -1)), -1, 1) if data_format == "channels_first" else compute(x)


def _slide(kind: type[Op], x: Tensor, operands: Callable[[Tensor], list[Tensor]], padding: str, **steps: Any) -> Tensor:
    """Makes a windowed op on a channels-last batch. One spatial axis becomes an image of height 1."""
    rank = x.ndim - 2
    attrs = {name: (1, *[1] * (rank == 1), *per_axis(value, rank), 1) for name, value in steps.items()}
    values = [operand.value for operand in operands(expand_dims(x, 1) if rank == 1 else x)]
    op = builder().create(kind, values, attrs | {"padding": padding.upper()})
    verify_op(op)
    return squeeze(Tensor(op.result), 1) if rank == 1 else Tensor(op.result)


def _filter(kernel: TensorLike) -> Tensor:
    kernel = as_tensor(kernel)
    return expand_dims(kernel, 0) if kernel.ndim == 3 else kernel


def conv(
    inputs: Tensor,
    kernel: TensorLike,
    strides: PerAxis = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: PerAxis = 1,
    *,
    depthwise: bool = False,
) -> Tensor:
    kind = tf.DepthwiseConv2dNative if depthwise else tf.Conv3D if inputs.ndim == 5 else tf.Conv2D
    weights = _filter(kernel)

    def convolve(x: Tensor) -> Tensor:
        mode = padding
        if padding == "causal":
            reach = per_axis(dilation_rate, 1)[0] * (weights.static_size(1) - 1)
            x, mode = pad(x, [(0, 0), (reach, 0), (0, 0)]), "valid"
        return _slide(kind, x, lambda image: [image, weights], mode, strides=strides, dilations=dilation_rate)

    return channels_last(convolve, inputs, data_format)


depthwise_conv = functools.partial(conv, depthwise=True)


def separable_conv(
    inputs: Tensor,
    depthwise_kernel: TensorLike,
    pointwise_kernel: TensorLike,
    strides: PerAxis = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: PerAxis = 1,
) -> Tensor:
    def convolve(x: Tensor) -> Tensor:
        return conv(depthwise_conv(x, depthwise_kernel, strides, padding, None, dilation_rate), pointwise_kernel)

    return channels_last(convolve, inputs, data_format)


def conv_transpose(
    inputs: Tensor,
    kernel: TensorLike,
    strides: PerAxis = 1,
    padding: str = "valid",
    output_padding: PerAxis | None = None,
    data_format: str | None = None,
    dilation_rate: PerAxis = 1,
) -> Tensor:
    kernel, rank = as_tensor(kernel), inputs.ndim - 2

    def output_size(size: Size, axis: int) -> Size:
        stride = per_axis(strides, rank)[axis]
        extent = (kernel.static_size(axis) - 1) * per_axis(dilation_rate, rank)[axis] + 1
        if output_padding is None:
            extra = 0 if padding == "same" else max(extent - stride, 0)
        else:
            extra = (extent % 2 if padding == "same" else extent) + per_axis(output_padding, rank)[axis] - stride
        return size * stride + extra if extra else size * stride

    def operands(image: Tensor) -> list[Tensor]:
        spatial = [output_size(image.size(axis - rank - 1), axis) for axis in range(rank)]
        sizes = size_values([image.size(0), *[1] * (rank == 1), *spatial, kernel.static_size(-2)])
        return [Tensor(builder().sizes(sizes)), _filter(kernel), image]

    kind = tf.Conv3DBackpropInputV2 if rank == 3 else tf.Conv2DBackpropInput
    return channels_last(
        lambda x: _slide(kind, x, operands, padding, strides=strides, dilations=dilation_rate), inputs, data_format
    )


def _pool(
    name: str,
    inputs: Tensor,
    pool_size: PerAxis,
    strides: PerAxis | None = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    kind = op_class(f"tf.{name}3D" if inputs.ndim == 5 else f"tf.{name}")
    steps = {"ksize": pool_size, "strides": strides or pool_size}
    return channels_last(lambda x: _slide(kind, x, lambda image: [image], padding, **steps), inputs, data_format)


max_pool, average_pool = (functools.partial(_pool, name) for name in ("MaxPool", "AvgPool"))


def _adaptive_pool(name: str, inputs: Tensor, output_size: PerAxis, data_format: str | None = None) -> Tensor:
    def pool(x: Tensor) -> Tensor:
        sizes = [(x.static_size(axis), count) for axis, count in enumerate(per_axis(output_size, x.ndim - 2), 1)]
        if not any(size % count for size, count in sizes):
            return _pool(name, x, [size // count for size, count in sizes])
        for axis, (size, count) in enumerate(sizes, 1):
            TABLE_ELEMENTS.check(size + 2 * count)
            starts, stops = np.arange(count) * size // count, -(np.arange(1, count + 1) * -size // count)
            places = starts[:, None] + np.arange((stops - starts).max())
            # A short window repeats its last element, which a maximum ignores and an average gives no weight.
            windows = gather(x, np.minimum(places, stops[:, None] - 1).astype(np.int32), axis)
            shares = along_axes((places < stops[:, None]) / (stops - starts)[:, None], windows, [axis, axis + 1])
            x = amax(windows, axis + 1) if name == "MaxPool" else sum(windows * shares, axis + 1)
        return x

    return channels_last(pool, inputs, data_format)


adaptive_max_pool, adaptive_average_pool = (functools.partial(_adaptive_pool, name) for name in ("MaxPool", "AvgPool"))


def depth_to_space(x: Tensor, block_size: int, data_format: str | None = None) -> Tensor:
    return channels_last(lambda x: tf_op("DepthToSpace", x.value, block_size=block_size)[0], x, data_format)


def space_to_depth(x: Tensor, block_size: int, data_format: str | None = None) -> Tensor:
    return channels_last(lambda x: tf_op("SpaceToDepth", x.value, block_size=block_size)[0], x, data_format)


def image_patches(images: Tensor, size: PerAxis, strides: PerAxis, rates: PerAxis, padding: str) -> Tensor:
    """Each patch of a channels-last batch, flattened into the channels."""
    kind = op_class("tf.ExtractImagePatches")
    return _slide(kind, images, lambda image: [image], padding, ksizes=size, strides=strides, rates=rates)
