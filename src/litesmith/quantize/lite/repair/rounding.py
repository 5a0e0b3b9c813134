"""Compensates for the rounding of weights: by error feedback into later weights (GPTQ), and by bias correction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import dequantize, quantized_constant
from litesmith.ir import Array, Dense, Quantization
from litesmith.passes.optimize.preprocessing import is_clustered
from litesmith.quantize.lite.calibrated import CalibratedModule
from litesmith.quantize.lite.graph import Use, tied_weights
from litesmith.quantize.options import Repair
from litesmith.quantize.statistics import TensorStatistics
from litesmith.targets.quantized import bias_position

_BLOCK = 64
"""Errors are passed on among this many input channels: few enough for the kept rows to tell how they correlate."""

_TAP_CORRELATION = 0.9
"""Between neighbouring pixels. Smooth errors also survive the pooling that follows, so they count for more."""

_DAMPING = 0.05
_LEAST_ROWS = 16


def refine_weights(
    model: CalibratedModule, types: Mapping[Use, Quantization], repairs: Collection[Repair]
) -> set[Repair]:
    """Makes the repairs `rounding` and `bias`, if they are asked for. Returns those that changed something."""
    applied: set[Repair] = set()
    readers: defaultdict[tuple[Dense, Quantization], list[tfl.Affine]] = defaultdict(list)
    for (op, index), quant in types.items() if {"rounding", "bias"} & set(repairs) else ():
        if index == 1 and isinstance(op, tfl.Affine) and op.filter.constant and op.x in model.statistics:
            readers[op.filter.constant, quant].append(op)
    tied = tied_weights(model.module)
    for (data, quant), layers in readers.items():
        weights = data.array()
        # Any other reader of tied weights rounds them plainly, and must get the same integers.
        if "rounding" in repairs and len(layers) >= len(tied.get(data, ())) and _may_move(layers[0], weights):
            stored = _round_with_feedback(weights, quant, _input_rows(model, layers))
            applied.add("rounding")
        else:
            stored = quant.quantize(weights)
        real, integers = quant.dequantize(stored), Dense.of(stored, quant.storage)
        for op in layers:
            b = tfl.TflBuilder.before(op)
            if "bias" in repairs and _correct_bias(op, real - weights, model.statistics[op.x]):
                applied.add("bias")
            op.set_operand(
                1, b.constant(real) if quant.block_size else dequantize(b, quantized_constant(b, integers, quant))
            )
    return applied


def _may_move(op: tfl.Affine, weights: Array) -> bool:
    """Whether a weight may round to another integer than its nearest. Clustered ones have to round alike."""
    is_supported = isinstance(op, (tfl.FullyConnected, tfl.Conv2D, tfl.DepthwiseConv2D))
    return is_supported and not is_clustered(weights, op.output_axis)


def _input_rows(model: CalibratedModule, layers: list[tfl.Affine]) -> Array | None:
    """The kept rows of all the layers' inputs, if there are enough, and the layers mix their channels."""
    kept = [(op, model.statistics[op.x].rows) for op in layers if op.input_axis == -1]
    rows = [rows for op, rows in kept if rows is not None and rows.shape[1] == op.filter.shape[-1]]
    return np.concatenate(rows) if sum(map(len, rows)) >= _LEAST_ROWS else None


def _correct_bias(op: tfl.Affine, error: Array, found: TensorStatistics) -> bool:
    """Subtracts from the bias the mean output error of the rounded weights. Returns whether it could."""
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


def _round_with_feedback(weights: Array, quant: Quantization, rows: Array | None) -> Array:
    """Rounds one weight at a time, and moves its error into those whose inputs correlate with its own.

    This is GPTQ in its LDL form. The Gram matrix is the Kronecker product of one over the filter's taps, which is
    assumed, and one over blocks of channels, which `rows` give. All blocks and output channels go in step.
    A weight of zero stays zero, since it may have been pruned.
    """
    outputs, *window, channels = weights.shape
    width = 1 if rows is None else min(_BLOCK, channels)

    def in_blocks(tensor: Array, fill: float) -> Array:
        """[rows, ..., channels] -> [taps, blocks, width, rows]"""
        columns = tensor.reshape(len(tensor), -1, channels).transpose(1, 2, 0)
        blocks = np.full((len(columns), -(-channels // width) * width, len(tensor)), fill, np.float32)
        blocks[:, :channels] = columns
        return blocks.reshape(len(columns), -1, width, len(tensor))

    inputs = np.ones((1, 1, 1)) if rows is None else in_blocks(rows, 0)[0].astype(np.float64)
    places = np.argwhere(np.ones(window or 1))
    across_taps = error_feedback(_TAP_CORRELATION ** np.linalg.norm(places[:, None] - places, axis=-1)[None])[0]
    across_channels = error_feedback(inputs @ inputs.transpose(0, 2, 1))

    errors = in_blocks(weights, 0)  # A weight turns into its error once it is rounded.
    if quant.axis == 0:
        steps = np.broadcast_to(np.array(quant.scales, np.float32), errors.shape)
    else:
        steps = in_blocks(quant.dequantize(np.ones(weights.shape, np.int8)), 1)
    stored = np.empty(errors.shape, np.int8)
    for tap in range(len(errors)):
        left = errors[tap] + np.tensordot(across_taps[tap, :tap], errors[:tap], 1)
        for column in range(width):
            wanted = left[:, column] + (across_channels[:, column, None, :column] @ left[:, :column])[:, 0]
            rounded = np.rint(wanted / steps[tap, :, column]).clip(*quant.limits) * (errors[tap, :, column] != 0)
            stored[tap, :, column] = rounded
            left[:, column] -= rounded * steps[tap, :, column]
        errors[tap] -= stored[tap] * steps[tap]
    return stored.reshape(len(stored), -1, outputs)[:, :channels].transpose(2, 0, 1).reshape(weights.shape)


def error_feedback(grams: Array, damping: float = _DAMPING) -> Array:
    """For each Gram matrix: in row `i`, how much of each earlier weight's error weight `i` should take on."""
    diagonal = np.einsum("bii->bi", grams)
    diagonal += damping * (diagonal + diagonal.mean(1, keepdims=True)) + 1e-30
    lower = np.linalg.cholesky(grams[:, ::-1, ::-1])
    unit = lower / np.einsum("bii->bi", lower)[:, None]
    return np.ascontiguousarray(unit[:, ::-1, ::-1].transpose(0, 2, 1), np.float32)
