"""Forms of ops that accelerators take, which work on images of four axes."""

from __future__ import annotations

from typing import Any

from litesmith.dialects import tfl
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.ir import Dense, Op, Outcome, Quantization, Skip, dims, op_class
from litesmith.passes.legalize.form import Forms
from litesmith.passes.legalize.forms.axes import reshape_weights
from litesmith.targets.gpu_features import RANK
from litesmith.targets.quantized import BIAS_STORAGE

FORMS = Forms()


@FORMS.of(tfl.FullyConnected)
def fully_connected_as_convolution(op: tfl.FullyConnected, b: tfl.TflBuilder) -> Outcome:
    """A 1x1 convolution over an image whose width is the number of rows."""
    if op.weights_format != "DEFAULT" or op.filter.type.quant or op.x.type.quant:
        return Skip("the weights are not plain floats")
    units, depth = op.filter.type.static_shape
    image = b.reshape(op.x, (1, 1, dims.static(op.x.type.size) // depth, depth))
    attrs: dict[str, Any] = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
    attrs["fused_activation_function"] = op.attrs.get("fused_activation_function", "NONE")
    convolved = b.op(tfl.Conv2D, image, reshape_weights(b, op.filter, (units, 1, 1, depth)), op.bias, **attrs)
    return b.reshape(convolved, op.result.type.static_shape)


@FORMS.of(tfl.FullyConnected, quantized=True)
def integer_fully_connected_as_convolution(op: tfl.FullyConnected, b: tfl.TflBuilder) -> Outcome:
    """The same in integers. LiteRT Micro's dense kernel ignores all but one scale of 4-bit weights."""
    data, quant = op.filter.constant, op.filter.type.quant
    if op.weights_format != "DEFAULT" or data is None or quant is None or not op.x.type.quant:
        return Skip("it is no integer layer with constant weights")
    if any(quant.zero_points) or quant.block_size or quant.axis not in (None, 0):
        return Skip("a convolution's weights have no zero point, and a scale for each output at most")
    units, depth = data.shape
    image = b.reshape(op.x, (1, 1, dims.static(op.x.type.size) // depth, depth))
    filter = quantized_constant(b, Dense.deferred(data.dtype, (units, 1, 1, depth), data.array), quant)
    attrs: dict[str, Any] = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
    attrs["fused_activation_function"] = op.attrs.get("fused_activation_function", "NONE")
    bias = op.bias
    if bias is None:  # LiteRT's integer convolution needs one.
        scales = tuple(op.x.type.quant.scales[0] * scale for scale in quant.scales)
        sums = Quantization(BIAS_STORAGE[op.x.dtype.bits], scales, quant.zero_points, quant.axis)
        bias = quantized_constant(b, Dense.splat(0, sums.storage, (units,)), sums)
    convolved = b.op(tfl.Conv2D, image, filter, bias, type=op.result.type.with_shape(None), **attrs)
    return b.reshape(convolved, op.result.type.static_shape)


@FORMS.of(tfl.Mean, quantized=True)
def spatial_mean_as_pooling(op: Op, b: tfl.TflBuilder) -> Outcome:
    x, axes = op.operands
    if x.rank != RANK or sorted(axis % RANK for axis in axes.ints) != [1, 2]:
        return Skip("it is no mean over height and width")
    if not (x.dtype.is_float or x.type.quant) or x.type.quant != op.result.type.quant:
        return Skip("pooling takes floats, or quantized tensors whose scale it keeps")
    _, height, width, _ = x.shape
    window = Window((dims.static(height), dims.static(width)), (1, 1), (1, 1), "VALID")
    pooled = b.op(tfl.AveragePool2D, x, type=x.type.with_shape(None), **tfl.AveragePool2D.attrs_for(window))
    return pooled if op.result.rank == RANK else b.reshape(pooled, (x.shape[0], x.shape[3]))


@FORMS.of(tfl.Mean, quantized=True)
def requantize_after_mean(op: Op, b: tfl.TflBuilder) -> Outcome:
    """Takes the mean in the operand's scale, as NNAPI must, and then requantizes."""
    given, wanted = op.operands[0].type.quant, op.result.type.quant
    if given is None or wanted is None or given == wanted:
        return Skip("it keeps the scale")
    mean = b.op(tfl.Mean, *op.operands, type=op.result.type.with_quant(given), **op.attrs)
    return b.op(op_class("tfl.quantize"), mean, type=op.result.type)
