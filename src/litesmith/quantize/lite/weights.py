"""Smaller weights for ops that compute in float: integers of 8 or 4 bits, or float16."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import dequantize, quantized_constant
from litesmith.ir import Block, Dense, Module, Op, Quantization, Value, dtypes
from litesmith.passes.optimize.preprocessing import is_standardized
from litesmith.quantize import parameters
from litesmith.quantize.lite.graph import PrecisionOf, Use, is_real, real_operands, tied_embeddings
from litesmith.quantize.recipe import Precision
from litesmith.targets.quantized import RECURRENT, Kernels, weight_axes

LEAST_WEIGHTS = 1024
"""Fewer elements than this are not worth their scales, or the error."""

_LEAST_HALVED = 64
_HALF_PEAKS = (2.0**-10, 65504.0)  # Below the first, float16 has too few digits left; above the second it overflows.
_STORAGE = {8: dtypes.I8, 4: dtypes.I4}


def choose_weight_types(
    module: Module, precision_of: PrecisionOf, kernels: Kernels, least: int = LEAST_WEIGHTS
) -> dict[Use, Quantization]:
    """The types of the constant weights of each op that is planned as `weights` or `dynamic`."""
    types: dict[Use, Quantization] = {}
    tied = tied_embeddings(module)
    for op in module.walk():
        precision = precision_of(op)
        if precision.mode not in ("weights", "dynamic"):
            continue
        axes = {0: 0} if isinstance(op, tfl.Gather) else weight_axes(op)
        constants = {index: op.operands[index] for index in axes if _is_float_constant(op.operands[index])}
        if any(value.type.size >= least for value in constants.values()):
            for index, value in constants.items():
                if quant := _weight_type(op, value, axes[index], precision, kernels, is_tied=op in tied):
                    types[op, index] = quant
    return types


def _is_float_constant(value: Value) -> bool:
    return is_real(value) and value.constant is not None and not value.constant.is_elided


def _weight_type(
    op: Op, value: Value, axis: int, precision: Precision, kernels: Kernels, *, is_tied: bool
) -> Quantization | None:
    data, storage, block = value.array, _STORAGE[precision.weight_bits], precision.block_size
    if isinstance(op, tfl.DepthwiseConv2D) or op.name in RECURRENT:
        storage = dtypes.I8  # These have few weights, and lose too much at 4 bits.
    if block and isinstance(op, tfl.FullyConnected) and data.shape[-1] % block == 0:
        quant = parameters.for_blocks(data, block, storage)
    elif isinstance(op, tfl.Gather):
        has_rows = op.axis == 0 and not op.batch_dims and (is_tied or data.size >= 16 * len(data))
        quant = parameters.for_weights(data, 0 if has_rows and precision.per_channel else None)
    else:
        is_hybrid = precision.mode == "dynamic" and kernels.has_hybrid(op, storage)
        per_channel = precision.per_channel and (
            kernels.has_per_channel(op) if is_hybrid else kernels.dequantizes_per_channel
        )
        quant = parameters.for_weights(data, axis if per_channel else None, storage)
    return quant if np.isfinite(quant.scales).all() else None


def store_scales_apart(types: dict[Use, Quantization], kernels: Kernels) -> None:
    """Emits explicit scaling ops for weights whose type DEQUANTIZE cannot read, and removes those from `types`."""
    for (op, index), quant in list(types.items()):
        data = op.operands[index].constant
        if data is None:
            continue
        if isinstance(op, tfl.Gather):
            _gather_integers(op, data, quant)
        elif quant.block_size and quant.storage is dtypes.I4 and kernels.has_blockwise_weights:
            # Only the hybrid kernel reads blocks, so they go to it whatever the mode.
            op.set_operand(
                index, quantized_constant(tfl.TflBuilder.before(op), parameters.stored_as(data, quant), quant)
            )
        elif quant.block_size:
            op.set_operand(index, _multiply_blocks(tfl.TflBuilder.before(op), data, quant))
        else:
            continue
        del types[op, index]


def _unscaled(b: tfl.TflBuilder, stored: Dense) -> Value:
    return quantized_constant(b, stored, Quantization(stored.dtype, (1.0,), (0,)))


def _gather_integers(op: tfl.Gather, table: Dense, quant: Quantization) -> None:
    """Gathers from the integer table, and dequantizes only the gathered rows."""
    b, stored, indices = tfl.TflBuilder.before(op), parameters.stored_as(table, quant), op.operands[1]
    held = quantized_constant(b, stored, quant) if quant.is_per_tensor else _unscaled(b, stored)
    rows = dequantize(b, b.gather(held, indices, op.axis, op.batch_dims))
    if not quant.is_per_tensor:
        scales = np.array(quant.scales, np.float32).reshape(-1, *[1] * (len(table.shape) - 1))
        rows = b.mul(rows, b.gather(b.constant(scales), indices))
    rows.name, rows.type = op.result.name, op.result.type
    op.result.replace_with(rows)
    op.erase()


def _multiply_blocks(b: tfl.TflBuilder, data: Dense, quant: Quantization) -> Value:
    stored, count = parameters.stored_as(data, quant), len(quant.scales)
    blocks = Dense.deferred(stored.dtype, (count, data.size // count), stored.array)
    scales = dequantize(b, b.constant(np.array(quant.scales, np.float16).reshape(-1, 1)))
    return b.reshape(b.mul(dequantize(b, _unscaled(b, blocks)), scales), data.shape)


def store_as_halves(module: Module, precision_of: PrecisionOf, least: int = _LEAST_HALVED) -> None:
    """Stores the float constants of each op that is planned as `fp16` in half the space, if they fit."""
    halves: dict[Value, Dense | None] = {}
    widened: dict[tuple[Value, Block | None], Value] = {}
    for op in module.walk():
        if precision_of(op).mode != "fp16" or _standardizes(op):
            continue
        for index, value in real_operands(op):
            if value not in halves:
                is_worth_it = _is_float_constant(value) and value.type.size >= least
                halves[value] = _halved(value.constant) if is_worth_it and value.constant else None
            if (half := halves[value]) is not None:
                if (value, op.block) not in widened:
                    b = tfl.TflBuilder.before(op)
                    widened[value, op.block] = dequantize(b, b.constant(half))
                op.set_operand(index, widened[value, op.block])


def _standardizes(op: Op) -> bool:
    """Whether the op standardizes input features. Its constants need more digits and range than float16 has."""
    if not isinstance(op, tfl.Arithmetic):
        return False
    return any(is_standardized(value) for each in (op, *op.result.users) for value in each.results)


def _halved(data: Dense) -> Dense | None:
    if not _HALF_PEAKS[0] <= parameters.peaks(data.array(), None)[0] <= _HALF_PEAKS[1]:
        return None
    return Dense.deferred(dtypes.F16, data.shape, data.array, cost=data.cost + 1)
