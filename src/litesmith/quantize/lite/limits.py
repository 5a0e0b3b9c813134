"""The scales that the integer kernels of LiteRT and LiteRT Micro can work with."""

from __future__ import annotations

import math
from collections.abc import Mapping

from litesmith.dialects import tfl
from litesmith.ir import Op, Value
from litesmith.quantize.lite import kernels as rules
from litesmith.quantize.parameters import Range, peaks

_LARGEST_RESCALE = 64
"""Kernels refuse, or abort, if they must multiply their accumulator by 256 or more to get the result's steps."""

_LARGEST_WIDE_RESCALE = 4096
"""A 16-bit sum shifts its terms left by 15 bits, and aborts unless the factor back to the result's steps is below 1."""

_LEAST_SPAN = 1e-3
"""A clamp at 6 must be under 2**31 steps, and Micro's softmax needs steps above 2**-26."""

_LARGEST_WIDE_INPUTS = {tfl.Sigmoid: 1e5, tfl.Tanh: 1e5, tfl.Softmax: 1e5, tfl.Exp: 128.0}
"""At 16 bits, the first three overflow as they rescale their input, and EXP interpolates between only 512 points."""

_RESCALERS = (tfl.Add, tfl.Sub, tfl.Sum, tfl.Abs, tfl.LeakyRelu, tfl.HardSwish)


def largest_input(op: Op, bits: int) -> float:
    """The peak of the input's range up to which the kernel is right."""
    return _LARGEST_WIDE_INPUTS.get(type(op), math.inf) if bits == 16 else math.inf


def least_span_to_write(op: Op, ranges: Mapping[Value, Range], bits: int) -> float:
    """A result that was all but zero in calibration still needs a scale that its kernel can reach."""

    def span(value: Value) -> float:
        data = rules.real_constant(value)
        return 2 * float(peaks(data, None)[0]) if data is not None else ranges.get(value, Range(0, 0)).span

    operands = [value for _, value in rules.real_operands(op)]
    least = 0.0
    if isinstance(op, (tfl.Affine, tfl.BatchMatMul)):
        least = math.prod(map(span, op.data_operands)) / 255 / _LARGEST_RESCALE / (1 << bits - 8)
    elif isinstance(op, (tfl.Mul, tfl.Prelu)):
        least = math.prod(map(span, operands)) / ((1 << bits) - 1) / _LARGEST_RESCALE
    elif isinstance(op, _RESCALERS) or op.name in rules.BOUNDED_BY_INPUT:
        least = max(map(span, operands), default=0) / (_LARGEST_RESCALE if bits == 8 else _LARGEST_WIDE_RESCALE)
    return max(least, _LEAST_SPAN) if _clamps_wide(op, bits) else least


def least_span_to_read(value: Value, bits: int) -> float:
    """What the ops that read a value, or a copy of it, need of its range."""
    least, pending = 0.0, [value]
    while pending:
        for user in pending.pop().users:
            if isinstance(user, (tfl.Softmax, tfl.LogSoftmax)):
                least = max(least, _LEAST_SPAN / (abs(user.attrs.get("beta", 1)) or 1))
            elif rules.passes_type_on(user):
                least = max(least, _LEAST_SPAN * _clamps_wide(user, bits))
                pending += rules.real_results(user)
    return least


def _clamps_wide(op: Op, bits: int) -> bool:
    is_clamp = isinstance(op, (tfl.Relu6, tfl.ReluN1To1))
    return bits == 16 and (is_clamp or op.attrs.get("fused_activation_function") in ("RELU6", "RELU_N1_TO_1"))
