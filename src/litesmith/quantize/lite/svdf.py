"""The integer form of the SVD filter layer: 8-bit inputs, outputs and feature weights around a 16-bit memory."""

from __future__ import annotations

from litesmith.dialects.tfl.recurrent import Svdf
from litesmith.ir import Quantization, dtypes
from litesmith.quantize import parameters
from litesmith.quantize.lite.assign import given_type
from litesmith.quantize.lite.graph import Use, is_constant, quantized_source, real_constant, real_operands
from litesmith.quantize.parameters import Range

_LARGEST_TIME_WEIGHT = 512
"""Ten bits, so that the sum over the memory stays within its 32."""

_STORAGE = (dtypes.I8, dtypes.I8, dtypes.I16, dtypes.I32, dtypes.I16)


def constant_types(op: Svdf, memory: Range) -> dict[Use, Quantization]:
    """The types of the weights, the bias and the state, given the range of the state. They have to be constants."""
    features, times = (real_constant(value) for value in op.operands[1:3])
    if features is None or times is None or not all(is_constant(value) for _, value in real_operands(op)[1:]):
        return {}
    step = parameters.for_weights(times, storage=dtypes.I16).scales[0] * dtypes.I16.limits[1] / _LARGEST_TIME_WEIGHT
    over_time = Quantization(dtypes.I16, (step,), (0,), None, (-_LARGEST_TIME_WEIGHT, _LARGEST_TIME_WEIGHT))
    state = parameters.symmetric(memory.peak, dtypes.I16)
    types = {1: parameters.for_weights(features), 2: over_time, 3: parameters.for_bias(state, over_time), 4: state}
    return {(op, index): types[index] for index, _ in real_operands(op)[1:]}


def make_integer(op: Svdf) -> None:
    """Makes the layer compute on integers, if its operands and its result have the types that the kernel takes."""
    held, output = {index: quantized_source(value) for index, value in real_operands(op)}, given_type(op.result)
    operands = {index: value for index, value in held.items() if value and value.dtype is _STORAGE[index]}
    # The kernel insists on RELU, but leaves it to the result's range.
    is_rectified = output is not None and output.storage is dtypes.I8 and output.zero_points == (dtypes.I8.limits[0],)
    if len(operands) == len(held) and output and is_rectified and op.activation == "RELU":
        for index, value in operands.items():
            op.set_operand(index, value)
        op.result.type = op.result.type.with_quant(output)
