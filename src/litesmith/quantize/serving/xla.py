"""The op set `xla`: products of widened integers become XLA's products of the narrow ones, less an offset."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects.kernels.general_products import ConvolutionAxes
from litesmith.dialects.nodedef.axes import encode_axes
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.xla_products import XlaConvV2, XlaDotV2
from litesmith.ir import Dense, Module, Op, Outcome, Patterns, Skip, Sym, Type, Value, define_pass, dims, rewrite
from litesmith.ir.dtypes import F32, I8, I32
from litesmith.quantize.serving.emitter import viewed
from litesmith.quantize.serving.layers import dot_axes

_XLA = Patterns(TfBuilder)


@define_pass("quant-replace-cast-hacks-with-tf-xla-ops", "tf-quant-replace-cast-hacks-with-tf-xla-ops")
def use_xla_products(module: Module) -> None:
    """Turns products of int8 tensors that were cast to a wider type into XlaConvV2 and XlaDotV2. Inline first."""
    rewrite(module, _XLA, folding=False)


class _Narrow(NamedTuple):
    """An operand that is `data - zero_point`. The zero point is None if it is 0."""

    data: Value
    zero_point: Value | None


def channel_sums(weights: Dense, axes: Sequence[int]) -> Dense:
    """The sums of int8 weights over some axes, as int32, with no wide copy of them."""
    shape = tuple(size for axis, size in enumerate(weights.shape) if axis not in axes)
    if weights.is_splat:
        return Dense.splat(weights.uniform() * math.prod(weights.shape[axis] for axis in axes), I32, shape)
    return Dense.of(weights.array().sum(tuple(axes), np.int32))


@_XLA.on(tf.Conv2D)
def convolve_narrow(op: tf.Convolution, b: TfBuilder) -> Outcome:
    return _convolve(op, op.operands, b)


@_XLA.on(tf.Cast)
def convolve_narrow_by_way_of_floats(op: common.Cast, b: TfBuilder) -> Outcome:
    """For the convolutions that have no integer kernel in TensorFlow."""
    conv = op.x.made_by(tf.Convolution)
    casts = [value.made_by(tf.Cast) for value in conv.operands] if conv and conv.result.dtype is F32 else []
    if conv is None or op.result.dtype is not I32 or not casts or None in casts:
        return None
    return _convolve(conv, [cast.x for cast in casts if cast], b)


@_XLA.on(common.BatchMatMul, tf.Einsum)
def multiply_narrow(op: Op, b: TfBuilder) -> Outcome:
    """sum((x - zx) * (w - zw)) = sum(x * w) - zx * sum(w) - zw * sum(x - zx)"""
    x, w = map(_narrow, op.operands) if len(op.operands) == 2 else (None, None)
    if x is None or w is None or op.dialect != "tf":
        return None
    if any(side.zero_point and side.zero_point.rank for side in (x, w)):
        return Skip("a zero point is not one number")
    axes, order = dot_axes(op)
    attrs = {"dimension_numbers": encode_axes(axes, "XlaDotDimensions"), "precision_config": ""}
    total = b.create(XlaDotV2, [x.data, w.data], attrs, types=[Type(I32, None)]).result
    batch, rows = len(axes.lhs_batch), len(axes.lhs_free(x.data.rank))
    columns = axes.rhs_free(w.data.rank)
    if x.zero_point:
        sums = _sums(b, w.data, axes.rhs_contracting, axes.rhs_batch + columns)
        total = b.sub(total, b.mul(_with_unit_axes(b, sums, batch, rows), x.zero_point))
    if w.zero_point:
        sums = _sums(b, op.operands[0], axes.lhs_contracting, axes.lhs_batch + axes.lhs_free(x.data.rank))
        total = b.sub(total, b.mul(_with_unit_axes(b, sums, batch + rows, len(columns)), w.zero_point))
    return b.transpose(total, order) if order else total


def _convolve(op: tf.Convolution, operands: Sequence[Value], b: TfBuilder) -> Outcome:
    """sum((x - zx) * w) = sum(x * w) - zx * sum(w), once the padding holds zx"""
    x, w = map(_narrow, operands)
    if x is None or w is None:
        return None
    if op.channels_first or w.zero_point or w.data.constant is None or (x.zero_point and x.zero_point.rank):
        return Skip("it needs channels last, one zero point for the input, and constant weights without any")
    weights, image, window = w.data.constant, x.data, op.window
    if op.is_depthwise:
        weights = viewed(weights, I8, (*weights.shape[:-2], 1, math.prod(weights.shape[-2:])))
    pads = window.pads(image.shape[1:-1])
    if x.zero_point or any(isinstance(amount, Sym) for pair in pads for amount in pair):
        filler = b.cast(x.zero_point, I8) if x.zero_point else None
        image, pads = b.pad(image, [(0, 0), *pads, (0, 0)], filler), ((0, 0),) * len(pads)
    groups = dims.static(image.shape[-1]) // weights.shape[-2]
    geometry = [*map(b.ints, (window.strides, pads, (1,) * len(pads), window.dilations)), b.ints(groups)]
    axes = ConvolutionAxes.channels_last(op.rank)
    attrs = {"dimension_numbers": encode_axes(axes, "XlaConvolutionDimensions"), "precision_config": ""}
    total = b.create(XlaConvV2, [image, b.constant(weights), *geometry], attrs, types=[Type(I32, None)]).result
    if x.zero_point is None:
        return total
    sums = b.constant(channel_sums(weights, range(op.rank - 1)))
    return b.sub(total, b.mul(_with_unit_axes(b, sums, 0, op.rank - 1), x.zero_point))


def _narrow(value: Value) -> _Narrow | None:
    difference = value.made_by(tf.Sub)
    cast = (difference.x if difference else value).made_by(tf.Cast)
    if cast is None or value.dtype is not I32 or cast.x.dtype is not I8:
        return None
    data, zero_point = cast.x, difference.y if difference else None
    while identity := data.made_by(tf.Identity):
        data = identity.x
    reshape = zero_point and zero_point.made_by(tf.Reshape)
    is_zero = zero_point and (reshape.x if reshape else zero_point).uniform == 0
    return _Narrow(data, None if is_zero else zero_point)


def _sums(b: TfBuilder, value: Value, axes: tuple[int, ...], kept: tuple[int, ...]) -> Value:
    """The sums over `axes`, with the other axes in the order of `kept`."""
    sums = b.constant(channel_sums(value.constant, axes)) if value.constant else b.sum(b.cast(value, I32), axes)
    return b.transpose(sums, map(sorted(kept).index, kept))


def _with_unit_axes(b: TfBuilder, value: Value, position: int, count: int) -> Value:
    for _ in range(count):
        value = b.expand_dims(value, position)
    return value
