"""Forms of ops that a GPU or NNAPI takes, or takes better."""

from __future__ import annotations

import itertools
from typing import Any

from litesmith.ir import Dense, Module, Op, Outcome, Patterns, Skip, Value, define_pass, dims, op_class, rewrite
from litesmith.ops import tfl

_RANK = 4  # A GPU's textures have four axes.

_FOR_BOTH = Patterns(tfl.TflBuilder)
_GPU_ONLY = Patterns(tfl.TflBuilder)
_NNAPI_ONLY = Patterns(tfl.TflBuilder)


@_FOR_BOTH.on(tfl.Pack)
def pack_as_concatenation(op: Op, b: tfl.TflBuilder) -> Outcome:
    """pack(xs, axis) -> reshape(concatenation(xs, axis))"""
    parts, shape = op.operands, op.result.type.static_shape
    if not all(part.type.is_static and part.type.quant == op.result.type.quant for part in parts):
        return Skip("the operands are dynamic, or are quantized unlike the result")
    axis = op.attrs.get("axis", 0) % len(shape)
    if axis == parts[0].rank:  # No operand has that axis yet.
        parts = [b.reshape(part, (*part.shape, 1)) for part in parts]
    return b.reshape(b.concat(parts, axis), shape)


@_FOR_BOTH.on(tfl.SquaredDifference)
def squared_difference_as_product(op: Op, b: tfl.TflBuilder) -> Outcome:
    """squared_difference(x, y) -> (x - y) * (x - y)"""
    if op.result.type.quant:
        return Skip("the range of the difference is not known")
    difference = b.sub(*op.operands)
    return b.mul(difference, difference)


@_GPU_ONLY.on(tfl.Split, tfl.SplitV)
def split_as_slices(op: Op, b: tfl.TflBuilder) -> Outcome:
    x, given = (op.operands[1], op.operands[0]) if isinstance(op, tfl.Split) else (op.operands[0], op.operands[2])
    cut_axes = [axis for axis, size in enumerate(x.shape) if dims.differ(size, op.result.shape[axis])]
    if not given.is_known and len(cut_axes) != 1:
        return Skip("the axis is not known")
    axis = given.scalar_int % x.rank if given.is_known else cut_axes[0]
    sizes = [dims.static(result.shape[axis]) for result in op.results]

    def along_axis(value: int, elsewhere: int) -> list[int]:
        return [value if index == axis else elsewhere for index in range(x.rank)]

    starts = itertools.accumulate(sizes, initial=0)
    return [b.slice(x, along_axis(start, 0), along_axis(size, -1)) for start, size in zip(starts, sizes, strict=False)]


@_GPU_ONLY.on(tfl.Sub)
def sub_as_add(op: Op, b: tfl.TflBuilder) -> Outcome:
    """x - y -> x + y * -1"""
    if not op.result.dtype.is_float:
        return Skip("the operands are not floats")
    return b.op(tfl.Add, op.operands[0], b.mul(op.operands[1], -1), **op.attrs)


@_GPU_ONLY.on(tfl.Conv2D)
def give_convolution_a_bias(op: tfl.Conv2D, b: tfl.TflBuilder) -> Outcome:
    if op.bias is not None or not op.result.dtype.is_float:
        return None
    return b.copy_of(op, bias=b.full([dims.static(op.filter.shape[0])], 0, op.result.dtype))


@_GPU_ONLY.on(tfl.Slice)
def slice_in_four_axes(op: Op, b: tfl.TflBuilder) -> Outcome:
    x, begin, size = op.operands
    if (added := _RANK - x.rank) <= 0:
        return None
    sliced = b.slice(_in_four_axes(b, x), [0] * added + list(begin.ints), [1] * added + list(size.ints))
    return b.reshape(sliced, op.result.type.static_shape)


@_GPU_ONLY.on(tfl.Concat)
def concatenation_in_four_axes(op: tfl.Concat, b: tfl.TflBuilder) -> Outcome:
    shape = op.result.type.static_shape
    if len(shape) >= _RANK:
        return None
    axis = op.attrs["axis"] % len(shape) + _RANK - len(shape)
    return b.reshape(b.rebuild(op, [_in_four_axes(b, x) for x in op.operands], op.attrs | {"axis": axis})[0], shape)


@_GPU_ONLY.on(tfl.FullyConnected)
def fully_connected_as_convolution(op: tfl.FullyConnected, b: tfl.TflBuilder) -> Outcome:
    """The rows become the width of an image, and the filter a 1x1 kernel."""
    if op.weights_format != "DEFAULT" or op.filter.type.quant or op.x.type.quant:
        return Skip("the weights are not plain floats")
    units, depth = op.filter.type.static_shape
    image = b.reshape(op.x, (1, 1, dims.static(op.x.type.size) // depth, depth))
    attrs: dict[str, Any] = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
    attrs["fused_activation_function"] = op.attrs.get("fused_activation_function", "NONE")
    convolved = b.op(tfl.Conv2D, image, _reshape_weights(b, op.filter, (units, 1, 1, depth)), op.bias, **attrs)
    return b.reshape(convolved, op.result.type.static_shape)


@_NNAPI_ONLY.on(tfl.Mean)
def spatial_mean_as_pooling(op: Op, b: tfl.TflBuilder) -> Outcome:
    x, axes = op.operands
    if x.rank != _RANK or sorted(axis % _RANK for axis in axes.ints) != [1, 2]:
        return None
    if not (x.dtype.is_float or x.type.quant) or x.type.quant != op.result.type.quant:
        return Skip("pooling takes floats, or quantized tensors whose scale it keeps")
    _, height, width, _ = x.shape
    window: dict[str, Any] = {
        "filter_height": dims.static(height),
        "filter_width": dims.static(width),
        "stride_h": 1,
        "stride_w": 1,
    }
    pooled = b.op(tfl.AveragePool2D, x, type=x.type.with_shape(None), padding="VALID", **window)
    return pooled if op.result.rank == _RANK else b.reshape(pooled, (x.shape[0], x.shape[3]))


@_NNAPI_ONLY.on(tfl.Mean)
def requantize_after_mean(op: Op, b: tfl.TflBuilder) -> Outcome:
    """NNAPI's mean keeps its operand's scale."""
    given, wanted = op.operands[0].type.quant, op.result.type.quant
    if given is None or wanted is None or given == wanted:
        return None
    mean = b.op(tfl.Mean, *op.operands, type=op.result.type.with_quant(given), **op.attrs)
    return b.op(op_class("tfl.quantize"), mean, type=op.result.type)


FOR_GPU = _FOR_BOTH + _GPU_ONLY
FOR_NNAPI = _FOR_BOTH + _NNAPI_ONLY


@define_pass("tfl-device-transform-gpu")
def transform_for_gpu(module: Module) -> None:
    """Rewrites ops into the forms that a GPU takes."""
    rewrite(module, FOR_GPU)


@define_pass("tfl-device-transform-nnapi")
def transform_for_nnapi(module: Module) -> None:
    """Rewrites ops into the forms that NNAPI takes."""
    rewrite(module, FOR_NNAPI)


def _in_four_axes(b: tfl.TflBuilder, x: Value) -> Value:
    return b.reshape(x, (1,) * (_RANK - x.rank) + x.type.static_shape)


def _reshape_weights(b: tfl.TflBuilder, weights: Value, shape: tuple[int, ...]) -> Value:
    """Weights that are stored small, behind a dequantize, stay so, and are not reshaped on every run."""
    dequantize = weights.producer
    if dequantize is not None and dequantize.name == "tfl.dequantize":
        stored = dequantize.operands[0]
        data, quant = stored.constant, stored.type.quant
        if (
            data is not None
            and stored.producer
            and (quant is None or (quant.axis in (None, 0) and not quant.block_size))
        ):
            reshaped = Dense.deferred(data.dtype, shape, data.array)
            constant = b.create(type(stored.producer), (), {"value": reshaped}, types=[stored.type.with_shape(shape)])
            return b.create(type(dequantize), constant.results, types=[weights.type.with_shape(shape)]).result
    return b.reshape(weights, shape)
