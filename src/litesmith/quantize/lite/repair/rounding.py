"""Makes up for the rounding of weights: in the weights that are still to be rounded, and in the bias."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from litesmith.ir import Array, Dense, Quantization
from litesmith.ops import tfl
from litesmith.ops.tfl.quantization import dequantize, quantized_constant
from litesmith.quantize.lite.draft import Draft
from litesmith.quantize.lite.kernels import Use, bias_position
from litesmith.quantize.options import Repair
from litesmith.quantize.statistics import TensorStatistics

_BLOCK = 64
"""Errors are passed on among this many input channels: few enough for the kept rows to tell how they correlate."""

_DAMPING = 0.1
_LEAST_ROWS = 16


def refine_weights(draft: Draft, types: Mapping[Use, Quantization], repairs: Collection[Repair]) -> set[Repair]:
    """Makes the repairs `rounding` and `bias`, if they are asked for. Returns those that changed something."""
    applied: set[Repair] = set()
    for (op, index), quant in types.items() if {"rounding", "bias"} & set(repairs) else ():
        if not (index == 1 and isinstance(op, tfl.Affine) and op.filter.constant and op.x in draft.statistics):
            continue
        found, weights, b = draft.statistics[op.x], op.filter.array, tfl.TflBuilder.before(op)
        has_rows = found.rows is not None and len(found.rows) >= _LEAST_ROWS
        if "rounding" in repairs and has_rows and op.input_axis == -1 and weights.shape[-1] == found.mean.size > 1:
            stored = _round_with_feedback(weights, quant, np.asarray(found.rows))
            applied.add("rounding")
        else:
            stored = quant.quantize(weights)
        if "bias" in repairs and _correct_bias(op, quant.dequantize(stored) - weights, found):
            applied.add("bias")
        if quant.block_size:
            op.set_operand(1, b.constant(quant.dequantize(stored)))
        else:
            op.set_operand(1, dequantize(b, quantized_constant(b, Dense.of(stored, quant.storage), quant)))
    return applied


def _correct_bias(op: tfl.Affine, error: Array, found: TensorStatistics) -> bool:
    """Rounded weights shift each output's mean by an amount that the inputs' means tell."""
    if op.bias is None or op.bias.constant is None or isinstance(op, tfl.TransposedConvolution):
        return False
    if isinstance(op, tfl.DepthwiseConv2D):
        shift = error.sum((0, 1, 2)) * np.repeat(found.mean, error.shape[-1] // found.mean.size)
    elif op.input_axis == -1 and error.shape[-1] == found.mean.size:
        shift = (error.reshape(-1, found.mean.size) @ found.mean.astype(np.float32)).reshape(len(error), -1).sum(1)
    else:
        return False
    op.set_operand(bias_position(op), tfl.TflBuilder.before(op).constant((op.bias.array - shift).astype(np.float32)))
    return True


def _round_with_feedback(weights: Array, quant: Quantization, rows: Array) -> Array:
    """Rounds one input channel at a time, and moves its error into the channels that it correlates with.

    This is GPTQ in its LDL form, on a block-diagonal Gram matrix, with all blocks in step.
    """
    channels = weights.shape[-1]
    width = min(_BLOCK, channels)

    def in_blocks(matrix: Array, fill: float) -> Array:
        columns = matrix.reshape(-1, channels).T
        blocks = np.full((-(-channels // width) * width, columns.shape[1]), fill, np.float32)
        blocks[:channels] = columns
        return blocks.reshape(-1, width, columns.shape[1])

    inputs = in_blocks(rows, 0).astype(np.float64)
    gram = inputs @ inputs.transpose(0, 2, 1)
    diagonal = np.einsum("bii->bi", gram)
    diagonal += _DAMPING * (diagonal + diagonal.mean(1, keepdims=True)) + 1e-30
    lower = np.linalg.cholesky(gram[:, ::-1, ::-1])
    feedback = (lower / np.einsum("bii->bi", lower)[:, None])[:, ::-1, ::-1].transpose(0, 2, 1)
    feedback = np.ascontiguousarray(feedback, np.float32)

    steps = quant.dequantize(np.ones(weights.shape, np.int8))
    errors, steps = in_blocks(weights, 0), in_blocks(steps, 1)  # A weight turns into its error once it is rounded.
    stored = np.empty(errors.shape, np.int8)
    for column in range(width):
        wanted = errors[:, column] + (feedback[:, column, None, :column] @ errors[:, :column])[:, 0]
        stored[:, column] = rounded = np.rint(wanted / steps[:, column]).clip(*quant.limits)
        errors[:, column] -= rounded * steps[:, column]
    return np.ascontiguousarray(stored.reshape(-1, stored.shape[-1])[:channels].T).reshape(weights.shape)
