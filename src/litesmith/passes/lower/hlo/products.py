"""Products, convolutions and transforms."""

from __future__ import annotations

import string
from typing import Any, NamedTuple

import numpy as np

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects import tf
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Outcome, Skip, Type, Value, dims, op_class
from litesmith.passes.lower.hlo.rules import RULES
from litesmith.passes.lower.hlo.shapes import padded, padded_dynamically, size_of, sizes_of, with_unit_axes


def _factors(op: hlo.Product, b: TfBuilder) -> list[Value]:
    """The operands, cast to the result's type, which may be wider and is the type of the accumulation."""
    return [b.cast(value, op.result.dtype) for value in (op.lhs, op.rhs)]


@RULES.on(hlo.Contraction)
def lower_dot(op: hlo.Contraction, b: TfBuilder) -> Outcome:
    lhs, rhs = _factors(op, b)
    (lhs_batch, lhs_depth), (rhs_batch, rhs_depth) = op.roles("lhs", lhs.rank), op.roles("rhs", rhs.rank)
    count = len(lhs_batch)
    if len(lhs_depth) == 1 and lhs_batch == rhs_batch == tuple(range(count)) and rhs.rank == count + 2:
        adj_x, adj_y = lhs_depth[0] != lhs.rank - 1, rhs_depth[0] == rhs.rank - 1
        if lhs.rank == rhs.rank == 2:
            return b.op(tf.MatMul, lhs, rhs, transpose_a=adj_x, transpose_b=adj_y)
        if lhs.rank == rhs.rank or (lhs.rank > 2 and not count and not adj_x):
            return b.matmul(lhs, rhs, adj_x=adj_x, adj_y=adj_y)
    left, right = string.ascii_lowercase[: lhs.rank], list(string.ascii_uppercase[: rhs.rank])
    for first, second in zip(lhs_batch + lhs_depth, rhs_batch + rhs_depth, strict=True):
        right[second] = left[first]
    kept = [left[axis] for axis in (*lhs_batch, *hlo.other_axes(lhs.rank, lhs_batch, lhs_depth))]
    return b.einsum(f"{left},{''.join(right)}->{''.join(kept + [c for c in right if c.isupper()])}", lhs, rhs)


@RULES.on(hlo.Einsum)
def lower_einsum(op: hlo.Einsum, b: TfBuilder) -> Outcome:
    return b.einsum(op.equation, *_factors(op, b))


class _Geometry(NamedTuple):
    """A convolution's steps on each spatial axis. `spacing` is the input's dilation."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    spacing: tuple[int, ...]
    edges: tuple[tuple[int, int], ...]


@RULES.on(hlo.Convolving)
def lower_convolution(op: hlo.Convolving, b: TfBuilder) -> Outcome:
    rank = op.spatial_rank
    if rank > 3:
        return Skip("it has more than three spatial axes")
    lhs, rhs = _factors(op, b)
    x = b.transpose(lhs, op.layout("input"))
    spacing, edges = op.per_axis(op.lhs_dilation), op.edges
    if isinstance(op, hlo.DynamicConv) and not op.padding.is_known:
        x = padded(b, x, None, [(0, 0)] * x.rank, [0, *(step - 1 for step in spacing), 0])
        x = padded_dynamically(b, x, None, b.pad(b.reshape(b.ints(op.padding), [rank, 2]), [(1, 1), (0, 0)]))
        spacing, edges = (1,) * rank, [(0, 0)] * rank

    added = max(2 - rank, 0)  # tf convolves over two axes or three.
    steps = (op.per_axis(op.window_strides), op.per_axis(op.rhs_dilation), spacing)
    strides, dilations, spacing = ((*each, *[1] * added) for each in steps)
    pairs = tuple((dims.static(low), dims.static(high)) for low, high in edges) + ((0, 0),) * added
    geometry = _Geometry(strides, dilations, spacing, pairs)
    x = with_unit_axes(b, x, [*range(rank + 1), rank + 1 + added], rank + 2 + added)
    if max(spacing) > 1 and max(*strides, *dilations, op.feature_group_count, op.batch_group_count) == 1:
        y = _transposed(b, x, _kernel(op, b, rhs, mirrored=True), geometry)
    else:
        kernel, count = _kernel(op, b, rhs, mirrored=False), op.batch_group_count
        groups = zip(b.split(x, count, 0), b.split(kernel, count, -1), strict=True)
        y = b.concat([_convolved(b, part, weights, geometry, op.feature_group_count) for part, weights in groups], -1)
    return b.transpose(b.squeeze(y, range(rank + 1, rank + 1 + added)), np.argsort(op.layout("output")).tolist())


def _kernel(op: hlo.Convolving, b: TfBuilder, rhs: Value, *, mirrored: bool) -> Value:
    """The kernel as [*window, inputs, outputs], with 2 or 3 spatial axes. `mirrored` reverses it and swaps I and O."""
    *spatial, inputs, outputs = op.layout("kernel")
    order, rank = [*spatial, outputs, inputs] if mirrored else [*spatial, inputs, outputs], max(len(spatial), 2)
    if flipped := [axis for index, axis in enumerate(spatial) if (index in op.reversed_axes) != mirrored]:
        rhs = b.reverse(rhs, flipped)
    if op.feature_group_count > 1 and rhs.shape[inputs] == 1 and [*spatial, outputs] == sorted([*spatial, outputs]):
        kernel = b.reshape(rhs, dims.permute(rhs.shape, order))  # Only the axis of size 1 moves.
    else:
        kernel = b.transpose(rhs, order)
    return with_unit_axes(b, kernel, [*range(len(spatial)), rank, rank + 1], rank + 2)


def _convolved(b: TfBuilder, x: Value, kernel: Value, geometry: _Geometry, groups: int) -> Value:
    strides, dilations, spacing, edges = geometry
    *size, depth, outputs = kernel.shape
    attrs: dict[str, Any] = {"strides": (1, *strides, 1), "dilations": (1, *dilations, 1), "padding": "VALID"}
    all_edges, is_padded = [(0, 0), *edges, (0, 0)], any(map(any, edges))
    if max(spacing) == 1 and is_padded and edges == Window(tuple(size), strides, dilations, "SAME").pads(x.shape[1:-1]):
        attrs["padding"] = "SAME"
    elif max(spacing) == 1 and is_padded and x.rank == 4:
        x = padded(b, x, None, [(min(low, 0), min(high, 0)) for low, high in all_edges])
        attrs |= {"padding": "EXPLICIT", "explicit_paddings": tuple(max(n, 0) for edge in all_edges for n in edge)}
    else:
        x = padded(b, x, None, all_edges, [0, *(step - 1 for step in spacing), 0])
    if x.rank == 4 and groups > 1 and depth == 1:
        weights = b.reshape(kernel, [*size, groups, outputs // groups])
        return b.create(tf.DepthwiseConv2dNative, [x, weights], attrs).result
    return b.create(tf.Conv2D if x.rank == 4 else tf.Conv3D, [x, kernel], attrs).result


def _transposed(b: TfBuilder, x: Value, kernel: Value, geometry: _Geometry) -> Value:
    """Lowers a convolution of a dilated input to a transposed convolution with the mirrored kernel."""
    *size, outputs, _ = kernel.type.static_shape
    rank, axes = len(size), list(zip(size, geometry.spacing, strict=True))
    lows = [k - 1 - max(k - step, 0) // 2 for k, step in axes]
    is_same = geometry.edges == tuple((low, k + step - 2 - low) for low, (k, step) in zip(lows, axes, strict=True))
    margins = [(low - k + 1, high - k + 1) for (low, high), k in zip(geometry.edges, size, strict=True)]
    is_same &= any(map(any, margins))
    spatial = [b.add(b.mul(b.dim(x, i), step), 0 if is_same else k - step) for i, (k, step) in enumerate(axes, 1)]
    y = b.op(
        tf.Conv2DBackpropInput if rank == 2 else tf.Conv3DBackpropInputV2,
        b.sizes([size_of(b, x, 0), *spatial, outputs]),
        kernel,
        x,
        strides=(1, *geometry.spacing, 1),
        padding="SAME" if is_same else "VALID",
    )
    return y if is_same else padded(b, y, None, [(0, 0), *margins, (0, 0)])


@RULES.on(hlo.BatchNormInference)
def lower_batch_norm(op: hlo.BatchNormInference, b: TfBuilder) -> Outcome:
    factor = b.mul(op.scale, b.rsqrt(b.add(op.variance, op.epsilon)))
    shift = b.sub(op.offset, b.mul(op.mean, factor))
    factor, shift = (with_unit_axes(b, each, [0], op.x.rank - op.axis) for each in (factor, shift))
    return b.add(b.mul(op.x, factor), shift)


@RULES.on(hlo.BatchNormTraining)
def lower_training_batch_norm(op: hlo.BatchNormTraining, b: TfBuilder) -> Outcome:
    axes = hlo.other_axes(op.x.rank, [op.axis])
    mean = b.mean(op.x, axes)
    variance = b.mean(b.squared_difference(op.x, with_unit_axes(b, mean, [0], op.x.rank - op.axis)), axes)
    return [b.create(hlo.BatchNormInference, [*op.operands, mean, variance], dict(op.attrs)).result, mean, variance]


@RULES.on(hlo.BatchNormGrad)
def lower_batch_norm_gradient(op: hlo.BatchNormGrad, b: TfBuilder) -> Outcome:
    x, dy = (b.move_axis(value, op.axis, -1) for value in (op.x, op.gradient))
    dy, rows = (b.reshape(value, [-1, 1, 1, size_of(b, x, x.rank - 1)]) for value in (dy, x))
    kind = op_class("tf.FusedBatchNormGrad")
    dx, *others = b.results(kind, dy, rows, op.scale, op.mean, op.variance, epsilon=op.epsilon, is_training=True)
    return [b.move_axis(b.reshape(dx, sizes_of(b, x)), -1, op.axis), *others[:2]]


@RULES.on(hlo.Fft)
def lower_fft(op: hlo.Fft, b: TfBuilder) -> Outcome:
    rank = len(op.lengths)
    lengths = [b.ints(op.lengths)] if "R" in op.kind else []
    kind = op_class(f"tf.{op.kind}{rank}D" if rank > 1 else f"tf.{op.kind}")
    return b.op(kind, op.x, *lengths, type=Type(op.result.dtype, None))
