"""What the integer kernels of LiteRT and LiteRT Micro require: the quantization spec, and the limits of their scales.

A target's file says which kernels it has, for which types and ranks. The rules here hold for every target.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from litesmith.dialects import tfl
from litesmith.ir import DType, Op, Quantization, dtypes
from litesmith.ir.types import NONE
from litesmith.targets.operands import highest_rank, type_name
from litesmith.targets.target import Kernel, Target


def _names(text: str) -> frozenset[str]:
    return frozenset(f"tfl.{name}" for name in text.split())


DATA_MOVEMENT = _names(
    "batch_to_space_nd broadcast_to concatenation depth_to_space dynamic_update_slice expand_dims fill gather gather_nd"
    " mirror_pad pack pad padv2 reshape resize_nearest_neighbor reverse_sequence reverse_v2 select select_v2 slice"
    " space_to_batch_nd space_to_depth split split_v squeeze strided_slice tile transpose unpack"
)
"""Ops that only copy elements."""

SAME_SCALE = DATA_MOVEMENT | _names(
    "average_pool_2d max_pool_2d maximum minimum reduce_max reduce_min resize_bilinear topk_v2"
)
"""Ops whose real operands and results must all have one quantized type."""

BOUNDED_BY_INPUT = _names("mean relu relu6 relu_0_to_1 relu_n1_to_1")
"""Ops whose result lies within the range of their input."""

SCALE_INDEPENDENT = _names("arg_max arg_min rank shape")
"""Ops with no real result, which give the same answer on integers."""

LSTMS = _names("lstm unidirectional_sequence_lstm")
RECURRENT = LSTMS | _names("rnn unidirectional_sequence_rnn")
_FREE_SCALE = BOUNDED_BY_INPUT | _names(
    "abs add batch_matmul conv_2d depthwise_conv_2d elu exp fully_connected gelu hard_swish leaky_relu log mul prelu"
    " rsqrt sqrt squared_difference sub sum transpose_conv"
)
_FIXED_OUTPUTS = {
    "tfl.logistic": (1 / 256, -128),
    "tfl.softmax": (1 / 256, -128),
    "tfl.tanh": (1 / 128, 0),
    "tfl.l2_normalization": (1 / 128, 0),
    "tfl.log_softmax": (16 / 256, 127),
}
_STORAGE = {8: dtypes.I8, 16: dtypes.I16}

BIAS_STORAGE = {8: dtypes.I32, 16: dtypes.I64}
"""By the bits of the activations."""

LARGEST_BIAS = 2**30 - 1
"""The largest quantized bias. It leaves half of a 32-bit accumulator to the products.

It holds for 64-bit biases too: their kernels' smallest multiplier is 2**-31, which could not scale a larger one down.
"""

_LARGEST_RESCALE = 64
"""Kernels refuse, or abort, if they must multiply their accumulator by 256 or more to get the result's steps."""

_LARGEST_WIDE_RESCALE = 4096
"""A 16-bit sum shifts its terms left by 15 bits, and aborts unless the factor back to the result's steps is below 1."""

_LEAST_SPAN = 1e-3
"""A clamp at 6 must be under 2**31 steps, and Micro's softmax needs steps above 2**-26."""

_LARGEST_WIDE_INPUTS = {tfl.Sigmoid: 1e5, tfl.Tanh: 1e5, tfl.Softmax: 1e5, tfl.Exp: 128.0}
"""At 16 bits, the first three overflow as they rescale their input, and EXP interpolates between only 512 points."""

CELL_LIMITS = (8.0, 16.0, 32.0, 64.0)
"""The magnitudes that an integer LSTM's 16-bit cell may span. Its tanh takes no more, and gains nothing from less."""

_RESCALERS = (tfl.Add, tfl.Sub, tfl.Sum, tfl.Abs, tfl.LeakyRelu, tfl.HardSwish)


class Kernels(NamedTuple):
    """The quantized kernels of a target. Without `signed`, 8-bit tensors are the older uint8."""

    target: Target
    signed: bool = True

    def storage(self, bits: int) -> DType:
        return _STORAGE[bits] if self.signed or bits != 8 else dtypes.U8

    def has_integer(self, op: Op, storage: DType) -> bool:
        """Whether a kernel computes the op on activations of this storage type."""
        data, target = f"q{type_name(storage)}", self.target.runner_of(op.name)
        if op.name in LSTMS:
            return storage is dtypes.I8 and target.takes(op.name, data, data) and _has_integer_form(op)
        if op.name not in SAME_SCALE and op.name not in _FREE_SCALE and op.name not in _FIXED_OUTPUTS:
            return op.name in SCALE_INDEPENDENT and target.takes(op.name, data)
        if isinstance(op, (tfl.Concat, tfl.L2Normalization)) and op.activation != "NONE":
            return False
        return target.takes(op.name, data) and highest_rank(op) <= target.max_rank(op.name, data)

    def has_lookup_tables(self, storage: DType) -> bool:
        """Whether activations of this storage type can index a table."""
        return storage is dtypes.I8 and self.target.takes("tfl.cast", "qi8", "i32")

    def has_hybrid(self, op: Op, weights: DType = dtypes.I8) -> bool:
        """Whether a kernel takes floats beside integer weights, and quantizes the floats as it runs."""
        if not weight_axes(op) or not self.target.takes(op.name, "f32", f"q{type_name(weights)}"):
            return False
        return not isinstance(op, tfl.Conv2D) or (op.x.type.dims or (0,))[-1] == op.filter_shape[-1]

    @property
    def has_blockwise_weights(self) -> bool:
        """Whether the hybrid dense kernel reads 4-bit weights in blocks. Only the current runtime does."""
        return self.target.runtime is None

    @property
    def dequantizes_per_channel(self) -> bool:
        return "per_channel" not in self.target.kernels["tfl.dequantize"].without

    def has_per_channel(self, op: Op) -> bool:
        """Whether the kernel takes a scale for each output channel."""
        if isinstance(op, tfl.FullyConnected):
            newest = self.target.kernels.get(op.name, Kernel()).version
            is_recent = self.target.runtime is None or self.target.runtime >= (2, 17)
            return self.signed and is_recent and (newest is None or newest >= 12)
        return self.signed and (isinstance(op, tfl.Affine) or not is_matmul_like(op))


def _has_integer_form(lstm: Op) -> bool:
    """Whether a float LSTM has tanh, constant weights, states that start at zero, and no layer norms.

    Those would need the ranges of the gates, which the fused op does not show.
    """
    weights, states, norms = lstm.operands[1:18], lstm.operands[18:20], lstm.operands[20:]
    fills = (state.made_by(tfl.Fill) for state in states if state.constant is None)
    return (
        lstm.attrs.get("fused_activation_function") == "TANH"
        and not lstm.attrs.get("diagonal_recurrent_tensors")
        and all(value.constant is not None or value.type == NONE for value in weights)
        and all(fill is not None and fill.result.type.is_static and fill.operands[1].uniform == 0 for fill in fills)
        and all(value.type == NONE for value in norms)
    )


def is_matmul_like(op: Op) -> bool:
    """Whether the op is a convolution, a dense or recurrent layer, or a matrix product."""
    return isinstance(op, (tfl.Affine, tfl.BatchMatMul)) or op.name in RECURRENT


def weight_axes(op: Op) -> dict[int, int]:
    """The positions of the operands that are weights if they are constant, each with its axis of output channels."""
    if isinstance(op, tfl.Affine):
        return {1: op.output_axis}
    if isinstance(op, tfl.BatchMatMul) and op.y.type.dims:
        return {1: op.y.rank - 1 - op.adj_y}
    if op.name in RECURRENT:
        matrices = (1, 2) if op.name.endswith("rnn") else (*range(1, 9), 16)
        return {index: 0 for index, value in enumerate(op.operands) if index in matrices and value.dtype is dtypes.F32}
    return {1: 0} if op.name == "tfl.embedding_lookup" else {}


def bias_position(op: tfl.Affine) -> int:
    return 3 if isinstance(op, tfl.TransposedConvolution) else 2


def fixed_output(op: Op, storage: DType) -> Quantization | None:
    """The result type that the kernel requires, if it has a fixed one."""
    if op.name not in _FIXED_OUTPUTS:
        return None
    if storage.bits == 16:
        return Quantization(storage, (1 / 32768,), (0,))
    scale, zero_point = _FIXED_OUTPUTS[op.name]
    is_signed = storage.kind == "int"
    return Quantization(dtypes.I8 if is_signed else dtypes.U8, (scale,), (zero_point + 128 * (not is_signed),))


def largest_input(op: Op, bits: int) -> float:
    """The largest input magnitude for which the kernel is correct."""
    return _LARGEST_WIDE_INPUTS.get(type(op), math.inf) if bits == 16 else math.inf


def least_result_span(op: Op, operand_spans: Sequence[float], bits: int) -> float:
    """The narrowest result range that the kernel can rescale to, given the ranges of its operands but the bias."""
    least = 0.0
    if isinstance(op, (tfl.Affine, tfl.BatchMatMul)):
        least = math.prod(operand_spans) / 255 / _LARGEST_RESCALE / (1 << bits - 8)
    elif isinstance(op, (tfl.Mul, tfl.Prelu)):
        least = math.prod(operand_spans) / ((1 << bits) - 1) / _LARGEST_RESCALE
    elif isinstance(op, _RESCALERS) or op.name in BOUNDED_BY_INPUT:
        least = max(operand_spans, default=0) / (_LARGEST_RESCALE if bits == 8 else _LARGEST_WIDE_RESCALE)
    return max(least, _LEAST_SPAN) if _clamps_wide(op, bits) else least


def least_input_span(op: Op, bits: int) -> float:
    """The narrowest input range that the kernel can work with."""
    if isinstance(op, (tfl.Softmax, tfl.LogSoftmax)):
        return _LEAST_SPAN / float(abs(op.attrs.get("beta", 1)) or 1)
    return _LEAST_SPAN if op.name in SAME_SCALE and _clamps_wide(op, bits) else 0.0


def _clamps_wide(op: Op, bits: int) -> bool:
    is_clamp = isinstance(op, (tfl.Relu6, tfl.ReluN1To1))
    return bits == 16 and (is_clamp or op.attrs.get("fused_activation_function") in ("RELU6", "RELU_N1_TO_1"))
