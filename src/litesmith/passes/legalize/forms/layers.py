"""Convolutions in the forms that a target has."""

from __future__ import annotations

import functools

from litesmith.dialects import common, tfl
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Outcome, Skip, dims
from litesmith.passes.legalize.form import Forms
from litesmith.passes.legalize.forms.arithmetic import ACTIVATION_OPS
from litesmith.targets.features import uses

FORMS = Forms()


@FORMS.of(tfl.Conv2D, tfl.DepthwiseConv2D, tfl.FullyConnected)
def add_a_zero_bias(op: tfl.Affine, b: TflBuilder) -> Outcome:
    if op.bias is not None:
        return Skip("it has a bias")
    return b.copy_of(op, bias=b.full([dims.static(op.filter.shape[op.output_axis])], 0, op.x.dtype))


@FORMS.of(tfl.Conv2D, tfl.DepthwiseConv2D, quantized=True)
def pad_explicitly(op: tfl.Convolution, b: TflBuilder) -> Outcome:
    if not uses(op, "negative_padding"):
        return Skip("its padding is not negative")
    return b.copy_of(op, x=b.pad(op.x, [(0, 0), *op.window.pads(op.x.shape[1:3]), (0, 0)]), padding="VALID")


@FORMS.of(tfl.BatchMatMul, quantized=True)
def broadcast_the_batches(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    batch = op.result.type.static_shape[:-2]
    return b.rebuild(op, [b.broadcast_to(value, (*batch, *value.shape[-2:])) for value in op.operands])


@FORMS.of(tfl.Conv2D)
def convolve_each_group(op: tfl.Conv2D, b: TflBuilder) -> Outcome:
    groups = dims.static(op.x.shape[3]) // dims.static(op.filter.shape[3])
    if groups == 1 or op.bias is None:
        return Skip("it has one group, or no bias")
    parts = zip(b.split(op.x, groups, 3), b.split(op.filter, groups, 0), b.split(op.bias, groups, 0), strict=True)
    return b.concat([b.rebuild(op, operands)[0] for operands in parts], 3)


@FORMS.of(tfl.Conv3D)
def convolve_each_depth(op: tfl.Conv3D, b: TflBuilder) -> Outcome:
    """A sum over the filter's depth of 2-D convolutions, whose batch holds the result's depth too."""
    if op.activation not in ("NONE", *ACTIVATION_OPS):
        return Skip("its activation has no op of its own")
    batch, depth, height, width, channels = op.x.type.static_shape
    window, shape = op.window, op.result.type.static_shape
    padding = window.static_pads((depth, height, width))[0]
    x = b.pad(b.reshape(op.x, [batch, depth, height * width, channels]), [(0, 0), padding, (0, 0), (0, 0)])
    attrs = tfl.Conv2D.attrs_for(Window(window.size[1:], window.strides[1:], window.dilations[1:], op.padding))
    zeros = b.full(shape[-1:], 0, op.x.dtype)
    terms = []
    for tap, weights in enumerate(b.unpack(op.filter)):
        start, stride = tap * window.dilations[0], window.strides[0]
        planes = b.along(x, 1, slice(start, start + (shape[1] - 1) * stride + 1, stride))
        images = b.reshape(planes, [batch * shape[1], height, width, channels])
        bias = zeros if tap or op.bias is None else op.bias
        terms.append(b.results(tfl.Conv2D, images, b.transpose(weights, (3, 0, 1, 2)), bias, types=(), **attrs)[0])
    total = functools.reduce(b.add, terms)
    return b.reshape(total if op.activation == "NONE" else b.op(ACTIVATION_OPS[op.activation], total), shape)
