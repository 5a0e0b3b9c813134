"""Bias correction: subtracts from each bias the mean output error of the rounded weights."""

from __future__ import annotations

from collections.abc import Mapping

from litesmith.dialects import common, tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Array, Module, dtypes
from litesmith.quantize import parameters
from litesmith.quantize.serving import units


def correct_biases(module: Module, input_means: Mapping[str, Array], *, per_channel: bool) -> None:
    """`input_means` has the mean of each input channel, by the name of the unit's function."""
    for unit in units.quantizable_units(module):
        product, bias, mean = unit.layer.product, unit.bias, input_means.get(unit.function.sym_name)
        is_dense = isinstance(product, common.BatchMatMul) and not (product.adj_x or product.adj_y or unit.layer.shape)
        is_plain = isinstance(product, (tf.Conv2D, tf.Conv3D)) or (is_dense and unit.weights.rank == 2)
        if not is_plain or mean is None or bias is None or not (bias.is_known and unit.weights.is_known):
            continue
        weights = unit.weights.array
        if len(mean) == weights.shape[-2]:  # Not so in a grouped convolution.
            quant = parameters.for_weights(weights, weights.ndim - 1 if per_channel else None)
            error = (quant.dequantize(quant.quantize(weights)) - weights).reshape(-1, *weights.shape[-2:]).sum(0)
            corrected = TfBuilder.before(unit.call).constant(bias.array - mean @ error, dtypes.F32)
            unit.call.set_operand(units.BIAS_INDEX, corrected)
