"""Spells the ops on quantized tensors as float ops between DequantizeLinear and QuantizeLinear."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects import onnx
from litesmith.dialects.onnx.activations import LeakyRelu
from litesmith.dialects.onnx.convolution import Conv
from litesmith.dialects.onnx.normalization import Softmax
from litesmith.dialects.onnx.pooling import AveragePool, GlobalAveragePool
from litesmith.dialects.onnx.quantization import DequantizeLinear, DynamicQuantizeLinear, MatMulInteger, QuantizeLinear
from litesmith.dialects.onnx.recurrent import LSTM
from litesmith.importers.onnx.contrib.expansion import built, contrib, operands, settings
from litesmith.importers.onnx.network_upgrades import over_trailing_axes
from litesmith.importers.onnx.node import Node, Unsupported
from litesmith.importers.onnx.upgrades import upgrade
from litesmith.ir import Array, Dense, DType, Op, Value, dims, dtypes

_FLOAT_OPS: dict[str, type[Op]] = {
    "QLinearAdd": onnx.Add,
    "QLinearMul": onnx.Mul,
    "QLinearSigmoid": onnx.Sigmoid,
    "QLinearLeakyRelu": LeakyRelu,
    "QLinearAveragePool": AveragePool,
    "QLinearGlobalAveragePool": GlobalAveragePool,
}
_SIGNED = {2: dtypes.I2, 4: dtypes.I4, 8: dtypes.I8}


def _real(node: Node, x: Value, scale: Value, zero_point: Value | None, **attrs: Any) -> Value:
    return built(node, DequantizeLinear, x, scale, zero_point, output_dtype=1, **attrs)[0]


def _stored(node: Node, y: Value, scale: Value, zero_point: Value | None, dtype: DType) -> list[Value]:
    return built(node, QuantizeLinear, y, scale, zero_point or node.b.constant(0, dtype))


def _real_bias(node: Node, bias: Value, *scales: Value) -> Value:
    """An int32 bias, whose scale is that of the products."""
    x_scale, scale = (node.b.op(onnx.Cast, each, to=dtypes.F32) for each in scales)
    return node.b.op(onnx.Mul, node.b.op(onnx.Cast, bias, to=dtypes.F32), node.b.op(onnx.Mul, x_scale, scale))


@upgrade(*contrib("QuantizeLinear", "DequantizeLinear"))
def use_the_standard_op(node: Node) -> None:
    node.op_type = node.op_type.rpartition(".")[2]


@upgrade("QLinearConv")
def qlinear_conv(node: Node) -> list[Value]:
    x, x_scale, x_zero, filter, scale, zero, y_scale, y_zero, bias = operands(node, "!!!!!!!!?")
    if dims.differ(zero.type.size, scale.type.size):
        shape = node.b.op(onnx.ShapeOf, max(zero, scale, key=lambda each: dims.static(each.type.size)))
        scale, zero = (node.b.op(onnx.Expand, each, shape) for each in (scale, zero))
    image, weights = _real(node, x, x_scale, x_zero), _real(node, filter, scale, zero, axis=0)
    (y,) = built(node, Conv, image, weights, bias and _real_bias(node, bias, x_scale, scale), **node.attrs)
    return _stored(node, y, y_scale, y_zero, x.dtype)


@upgrade("QLinearMatMul")
def qlinear_matmul(node: Node) -> list[Value]:
    given, _ = operands(node, "!!!!!!!!"), settings(node)
    (y,) = built(node, onnx.MatMul, _real(node, *given[:3], axis=-2), _real(node, *given[3:6], axis=-1))
    return _stored(node, y, given[6], given[7], given[0].dtype)


@upgrade(*contrib("QGemm"))
def quantized_gemm(node: Node) -> list[Value]:
    x, x_scale, x_zero, matrix, scale, zero, bias, y_scale, y_zero = operands(node, "!!!!!!???")
    given = settings(node, alpha=1.0, transA=0, transB=0)
    rows, weights = _real(node, x, x_scale, x_zero), _real(node, matrix, scale, zero, axis=int(not given.transB))
    bias = bias and _real_bias(node, bias, x_scale, scale)
    results = built(node, onnx.Gemm, rows, weights, bias, beta=given.alpha, **vars(given))
    return results if y_scale is None else _stored(node, results[0], y_scale, y_zero, x.dtype)


@upgrade(*contrib(*_FLOAT_OPS))
def qlinear_function(node: Node) -> list[Value]:
    kind = _FLOAT_OPS[node.op_type.rpartition(".")[2]]
    *given, y_scale, y_zero = operands(node, "!!?" * (2 if issubclass(kind, onnx.Binary) else 1) + "!?")
    if node.attrs.pop("channels_last", 0):
        raise Unsupported("it is channels last, as in a model that ONNX Runtime has optimized for one processor")
    reals = (_real(node, *given[start : start + 3]) for start in range(0, len(given), 3))
    return _stored(node, built(node, kind, *reals, **node.attrs)[0], y_scale, y_zero, given[0].dtype)


@upgrade(*contrib("QLinearSoftmax"))
def qlinear_softmax(node: Node) -> list[Value]:
    (x, scale, zero, y_scale, y_zero), given = operands(node, "!!?!!"), settings(node, axis=-1, opset=13)
    y = _real(node, x, scale, zero)
    y = (
        over_trailing_axes(node.b, Softmax, y, given.axis)
        if given.opset < 13
        else built(node, Softmax, y, axis=given.axis)[0]
    )
    return _stored(node, y, y_scale, y_zero, x.dtype)


@upgrade(*contrib("QLinearConcat"))
def qlinear_concat(node: Node) -> list[Value]:
    y_scale, y_zero, *given = operands(node, "!!" + "!!!" * max(len(node.operands) // 3, 1))
    reals = (_real(node, *given[start : start + 3]) for start in range(0, len(given), 3))
    return _stored(node, built(node, onnx.Concat, *reals, **node.attrs)[0], y_scale, y_zero, y_zero.dtype)


@upgrade(*contrib("QLinearWhere"))
def qlinear_where(node: Node) -> list[Value]:
    condition, *given, y_scale, y_zero = operands(node, "!" * 9)
    (y,) = built(node, onnx.Where, condition, _real(node, *given[:3]), _real(node, *given[3:]), **node.attrs)
    return _stored(node, y, y_scale, y_zero, y_zero.dtype)


def integer_product(
    node: Node, x: Sequence[Value | None], weights: Sequence[Value | None], bias: Value | None
) -> Value:
    """The float product of two matrices, each given as its integers, its scale and its zero point."""
    b, (sums,) = node.b, built(node, MatMulInteger, x[0], weights[0], x[2], weights[2])
    scales = b.op(onnx.Mul, x[1], weights[1])
    y = b.op(onnx.Mul, b.op(onnx.Cast, sums, to=scales.dtype), scales)
    return y if bias is None else b.op(onnx.Add, y, bias)


@upgrade(*contrib("MatMulIntegerToFloat"))
def integer_matmul_to_float(node: Node) -> list[Value]:
    given, _ = operands(node, "!!!!???"), settings(node)
    return [integer_product(node, given[0:6:2], given[1:6:2], given[6])]


@upgrade(*contrib("DynamicQuantizeMatMul"))
def dynamically_quantized_matmul(node: Node) -> list[Value]:
    (x, *weights, bias), _ = operands(node, "!!!??"), settings(node)
    return [integer_product(node, built(node, DynamicQuantizeLinear, x), weights, bias)]


@upgrade(*contrib("DynamicQuantizeLSTM"))
def dynamically_quantized_lstm(node: Node) -> list[Value]:
    """An LSTM for each direction, since each has its own scales. The matrices are stored transposed."""
    x, weights, recurrence, bias, lengths, *states, scale, zero, own_scale, own_zero = operands(node, "!!!?????!!!!")
    b, direction = node.b, node.attrs.pop("direction", "forward")
    directions = ("forward", "reverse") if direction == "bidirectional" else (direction,)
    if len(directions) > 1 and any(name.startswith("activation") for name in node.attrs):
        raise Unsupported("it runs in both directions with activations of its own")
    layers = []
    for side, name in enumerate(directions):
        matrices = []
        for stored in ((weights, scale, zero), (recurrence, own_scale, own_zero)):
            matrix, *parameters = (b.op(onnx.Gather, each, b.ints(side)) for each in stored)
            real = _real(node, b.op(onnx.Transpose, matrix, perm=(1, 0)), *parameters, axis=0, dynamic=True)
            matrices.append(b.op(onnx.Unsqueeze, real, b.ints([0])))
        own_bias, *own_states = (each and b.op(onnx.Gather, each, b.ints([side])) for each in (bias, *states))
        layers.append(built(node, LSTM, x, *matrices, own_bias, lengths, *own_states, direction=name, **node.attrs))
    return [b.op(onnx.Concat, *parts, axis=int(index == 0)) for index, parts in enumerate(zip(*layers, strict=True))]


def _unpacked(node: Node, packed: Value, bits: int, shape: tuple[int, ...]) -> Value:
    """A constant of unsigned numbers, lowest bits first, as signed ones. Each row may end in unused bits."""
    data, rows = packed.constant, dims.static(dims.product(shape[:-1]))
    if data is None or data.dtype is not dtypes.U8 or bits not in _SIGNED:
        raise Unsupported("its integers are not a constant of 2, 4 or 8 bits each")
    if not rows or data.size != rows * -(-shape[-1] * bits // 8):
        raise Unsupported("its integers do not have the size that its attributes ask for")

    def numbers() -> Array:
        codes = data.array().reshape(rows, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
        return (codes.reshape(rows, -1)[:, : shape[-1]] - (1 << bits - 1)).view(np.int8)

    return node.b.constant(Dense.deferred(_SIGNED[bits], shape, numbers))


@upgrade(*contrib("MatMulNBits"))
def blockwise_matmul(node: Node) -> list[Value]:
    x, packed, scales, zeros, groups, bias = operands(node, "!!!???")
    given, b = settings(node, K=0, N=0, bits=4, block_size=0, accuracy_level=0, weight_prepacked=0), node.b
    if groups is not None or given.weight_prepacked or min(given.K, given.block_size) < 1:
        raise Unsupported("its weights are reordered, packed for one processor, or in no blocks")
    shape = (given.N, -(-given.K // given.block_size))
    codes = _unpacked(node, packed, given.bits, (given.N, shape[1] * given.block_size))
    if zeros is not None and zeros.dtype.is_float:
        zeros = b.op(onnx.Sub, b.op(onnx.Reshape, zeros, b.ints(shape)), b.constant(1 << given.bits - 1, zeros.dtype))
    elif zeros is not None:
        zeros = _unpacked(node, zeros, given.bits, shape)
    if given.K % given.block_size:
        codes = b.op(onnx.Slice, codes, b.ints([0]), b.ints([given.K]), b.ints([1]))
    attrs = {"block_size": given.block_size, "dynamic": given.accuracy_level == 4}
    (weights,) = built(node, DequantizeLinear, codes, b.op(onnx.Reshape, scales, b.ints(shape)), zeros, **attrs)
    (y,) = built(node, onnx.MatMul, x, b.op(onnx.Transpose, weights, perm=(1, 0)))
    return [y if bias is None else b.op(onnx.Add, y, bias)]


@upgrade(*contrib("GatherBlockQuantized"))
def blockwise_embedding(node: Node) -> list[Value]:
    """Only the rows that are asked for become floats."""
    table, indices, scales, zeros = operands(node, "!!!?")
    given, b = settings(node, bits=4, block_size=128, gather_axis=0, quantize_axis=1), node.b
    rank = len(table.type.dims or ())
    if rank < 2 or given.gather_axis % rank or given.quantize_axis % rank != rank - 1:
        raise Unsupported("it does not pick rows of a table whose blocks lie along its last axis")
    if table.dtype is dtypes.U8:
        *rows, width = table.type.static_shape
        table = _unpacked(node, table, given.bits, (*rows, width * 8 // max(given.bits, 1)))
        zeros = zeros and _unpacked(node, zeros, given.bits, scales.type.static_shape)
    zeros = zeros and b.op(onnx.Cast, zeros, to=dtypes.I8 if zeros.dtype.kind == "int" else dtypes.U8)
    rows = [each and b.op(onnx.Gather, each, indices) for each in (table, scales, zeros)]
    return built(node, DequantizeLinear, *rows, axis=-1, block_size=given.block_size)
