"""Stores weights that are mostly zeros in LiteRT's sparse encoding.

XNNPACK fails on the result of DENSIFY, or computes wrong numbers from it, in a hybrid layer and in an int8 dense layer.
The first therefore gets its weights as floats, and the second becomes a 1x1 convolution.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from typing import TypeGuard

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.arrays import Densify, SparseConstant
from litesmith.dialects.tfl.quantization import Dequantize, dequantize, quantized_constant
from litesmith.dialects.tfl.recurrent import Lstm
from litesmith.formats.tflite.sparsity import Layout, encoded_bytes, layouts_of
from litesmith.ir import Array, Dense, Function, Module, Op, Quantization, Value, define_pass, dtypes, erase_dead_ops
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.targets import Target, find_target
from litesmith.targets.operands import arithmetic_of, is_per_channel, type_name
from litesmith.targets.quantized import Kernels

_OVERHEAD = 200  # The bytes of a DENSIFY operator, its result and the tables that describe an encoding.
_KERNEL_WORTH = 1.1  # How much larger than the smallest encoding one may be that a kernel reads as it is.
_MOST_DELEGATED_RANK = 6
_DELEGATED_ACTIVATIONS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")
_MOST_HYBRID_BLOCKS = 255  # The hybrid kernel counts the blocks of a row in a byte.


@define_pass("tfl-sparsify")
def sparsify(module: Module, *, target: Target | str = "litert") -> None:
    """Encodes each layer's weights sparsely where that makes the file smaller. No simplification may follow.

    A DENSIFY operator expands them on the first call, unless the layer's own kernel reads the encoding.
    """
    target = find_target(target)
    if not target.has(Densify.name):
        warnings.warn(f"{target.name} cannot read sparse weights, so they are stored dense", stacklevel=2)
        return
    uses: defaultdict[Dense, list[tuple[Op, int]]] = defaultdict(list)
    for op in module.walk():
        for index, value in enumerate(op.operands):
            if value.constant is not None and _has_encoding(value, value.constant):
                uses[value.constant].append((op, index))
    for data, readers in uses.items():
        is_possible = all(_may_expand(op, index, target) for op, index in readers)
        if is_possible and (sizes := _sizes(data.array(), [op for op, _ in readers])):
            smallest = min(sizes, key=sizes.__getitem__)
            for op, index in readers:
                direct = _layout_of_kernel(op, target)
                if direct in sizes and sizes[direct] - _OVERHEAD <= _KERNEL_WORTH * sizes[smallest]:
                    op.set_operand(index, _sparse(TflBuilder.before(op), op.operands[index], direct))
                else:
                    _expand_for(op, index, smallest)
    erase_dead_ops(module.body.ops())


def _has_encoding(value: Value, data: Dense) -> bool:
    quant = value.type.quant
    has_type = value.dtype in (dtypes.F32, dtypes.F16, dtypes.I8) and not (quant and quant.block_size)
    return has_type and not data.is_elided and len(data.shape) > 1 and data.size * value.dtype.bits > 8 * _OVERHEAD


def _may_expand(op: Op, index: int, target: Target) -> bool:
    """Whether the operand is a layer's weights, and the layer can wait for them until the first call.

    The integer LSTM reads them while the model loads. A loop or a branch frees its memory after each call.
    """
    if not isinstance(op.parent, Function):
        return False
    if isinstance(op, Dequantize):
        return all(_is_delegated(user) and user.operands[1] is op.result for user in op.result.users)
    if isinstance(op, tfl.Gather):
        return index == 0
    arithmetic = arithmetic_of(op)
    if isinstance(op, Lstm):
        return arithmetic in ("float", "dynamic") and index in (*Lstm.INPUT_WEIGHTS, *Lstm.RECURRENT_WEIGHTS)
    if index != 1 or not isinstance(op, (tfl.Affine, tfl.BatchMatMul)):
        return False
    if arithmetic == "dynamic":
        return _is_delegated(op) and (Kernels(target).dequantizes_per_channel or not is_per_channel(op.operands[1]))
    return not _is_int8_dense(op) or _has_convolution_form(op)


def _is_delegated(op: Op) -> bool:
    """Whether XNNPACK is sure to take a float layer.

    It takes the DENSIFY before a DEQUANTIZE for itself even if it leaves the layer, which then reads garbage.
    """
    if not isinstance(op, (tfl.FullyConnected, tfl.Conv2D, tfl.DepthwiseConv2D, tfl.TransposeConv)):
        return False
    settings = [op.bias, *op.operands[:1] * isinstance(op, tfl.TransposeConv)]
    stored = (cast.x if (cast := value.made_by(Dequantize)) else value for value in settings if value)
    has_rank = op.x.type.dims is not None and 1 <= op.x.rank <= _MOST_DELEGATED_RANK
    return has_rank and op.activation in _DELEGATED_ACTIVATIONS and all(value.constant for value in stored)


def _sizes(weights: Array, readers: list[Op]) -> dict[Layout, int]:
    """The bytes of each encoding that is smaller than the dense weights. Each reader has indices of its own."""
    kept = weights != 0
    if weights.itemsize * (kept.size - np.count_nonzero(kept)) <= _OVERHEAD:
        return {}
    sizes, added = {}, sum(3 if _is_int8_dense(op) else 1 for op in readers)  # A convolution needs two reshapes.
    for layout in layouts_of(weights.shape):
        values, indices = encoded_bytes(kept, layout, weights.itemsize)
        sizes[layout] = values + len(readers) * indices + added * _OVERHEAD
    return {layout: size for layout, size in sizes.items() if size < weights.nbytes}


def _layout_of_kernel(op: Op, target: Target) -> Layout | None:
    """The encoding that the op's kernel multiplies by without expanding it, if there is one."""
    if not isinstance(op, tfl.FullyConnected) or op.bias is None or (arithmetic := arithmetic_of(op)) == "int16x8":
        return None
    quant, block = op.filter.type.quant, target.tuning.sparse_blocks.get(type_name(op.filter.type))
    if block is None or (quant and (any(quant.zero_points) or (is_per_channel(op.filter) and target.runtime))):
        return None
    if arithmetic == "dynamic" and op.filter.type.static_shape[1] > _MOST_HYBRID_BLOCKS * block:
        return None
    return Layout(axis=1, block_axis=1, block_size=block)


def _sparse(b: TflBuilder, weights: Value, layout: Layout) -> Value:
    return b.create(SparseConstant, [weights], layout._asdict(), types=[weights.type]).result


def _expanded(b: TflBuilder, weights: Value, layout: Layout) -> Value:
    return b.create(Densify, [_sparse(b, weights, layout)], types=[weights.type]).result


def _expand_for(op: Op, index: int, layout: Layout) -> None:
    b, arithmetic = TflBuilder.before(op), arithmetic_of(op)
    if _is_int8_dense(op):
        replace_op(op, [_as_convolution(b, op, layout)])
    elif isinstance(op, Lstm) or arithmetic != "dynamic":  # XNNPACK takes no LSTM.
        op.set_operand(index, _expanded(b, op.operands[index], layout))
    else:
        op.set_operand(index, dequantize(b, _expanded(b, op.operands[index], layout)))
        op.attrs.pop("asymmetric_quantize_inputs", None)


def _is_int8_dense(op: Op) -> TypeGuard[tfl.FullyConnected]:
    return isinstance(op, tfl.FullyConnected) and arithmetic_of(op) == "int8"


def _has_convolution_form(dense: tfl.FullyConnected) -> bool:
    quant, sizes = dense.filter.type.quant, dense.result.type.sizes
    has_types = quant is not None and not any(quant.zero_points) and dense.x.dtype is dense.result.dtype is dtypes.I8
    return has_types and sizes is not None and sizes.count(-1) <= 1


def _as_convolution(b: TflBuilder, dense: tfl.FullyConnected, layout: Layout) -> Value:
    (units, depth), quant, x_quant = dense.filter.type.static_shape, dense.filter.type.quant, dense.x.type.quant
    assert quant is not None and x_quant is not None and dense.result.type.sizes is not None
    filter = quantized_constant(b, Dense.of(dense.filter.array.reshape(units, 1, 1, depth)), quant)
    filter.name = dense.filter.name
    filter = _expanded(b, filter, layout._replace(axis=3 * layout.axis, block_axis=3 * layout.block_axis))
    bias = dense.bias or quantized_constant(b, Dense.splat(0, dtypes.I32, (units,)), _bias_type(x_quant, quant))
    attrs = {"padding": "VALID", "stride_h": 1, "stride_w": 1, "fused_activation_function": dense.activation}
    x = b.create(tfl.Reshape, [dense.x, b.ints((1, -1, 1, depth))], types=[dense.x.type.with_shape(None)]).result
    rows = b.create(tfl.Conv2D, [x, filter, bias], attrs, types=[dense.result.type.with_shape(None)]).result
    return b.create(tfl.Reshape, [rows, b.ints(dense.result.type.sizes)], types=[dense.result.type]).result


def _bias_type(x: Quantization, weights: Quantization) -> Quantization:
    scales = tuple(x.scales[0] * scale for scale in weights.scales)
    return Quantization(dtypes.I32, scales, weights.zero_points, weights.axis)
