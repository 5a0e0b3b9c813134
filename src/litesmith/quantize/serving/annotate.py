"""Chooses the quantized type of each tensor that a unit takes or gives, and marks it with a pair of casts."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.other.quant import Cast, Statistics
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Array, Builder, Dense, Module, Op, Quantization, Value, define_pass, dtypes
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.cloning import clone
from litesmith.quantize import parameters
from litesmith.quantize.serving import units
from litesmith.quantize.serving.options import OpSet, Scheme
from litesmith.quantize.serving.units import BIAS_INDEX, Unit, constant_behind, quantized_source, real_form, rounded

Granularity: TypeAlias = Literal["tensor", "convolutions", "all"]
"""Which weights get a scale for each channel."""

# Ops that work as well on stored integers. TensorFlow has no pool for the uniform op set's types.
_MOVES = frozenset((
    "tf.Identity", "tf.Reshape", "tf.Squeeze", "tf.ExpandDims",
    "stablehlo.reshape", "stablehlo.transpose", "stablehlo.slice", "stablehlo.broadcast_in_dim",
))  # fmt: skip
_MOVES_OF_PLAIN_INTEGERS = _MOVES | {"tf.Transpose", "tf.MaxPool"}


def granularity(per_channel: bool, of_dense_layers: bool) -> Granularity:
    return "tensor" if not per_channel else "all" if of_dense_layers else "convolutions"


@define_pass("quant-preprocess-op", "tf-quant-preprocess-op")
def flatten_depthwise_weights(module: Module) -> None:
    """Passes depthwise weights as [H, W, 1, C*M], with the channels on one axis. A copy of the function undoes it."""
    for unit in units.quantizable_units(module):
        constant = constant_behind(unit.weights)
        if not unit.layer.is_depthwise or constant is None or unit.layer.product.operands[1].producer is not None:
            continue
        b, shape = TfBuilder.before(unit.call), constant.type.static_shape
        flat = b.reshape(constant, (*shape[:2], 1, shape[2] * shape[3]))
        if (source := quantized_source(unit.weights)) and (quant := source.type.quant):
            flat = rounded(b, flat, _over_flat_channels(quant, shape))
        unit.call.set_operand(1, flat)
        function = clone(unit.function)
        function.attrs["sym_name"] = module.unused_name(unit.function.sym_name)
        unit.call.attrs["f"] = SymbolRef(function.sym_name)
        module.body.insert(function, unit.function.next)
        weights, inside = function.arguments[1], TfBuilder(function.body, function.body.first)
        weights.type = flat.type
        restored = inside.create(tf.Reshape, [weights, inside.ints(shape)])
        weights.replace_with(restored.result, except_in=restored)


@define_pass("quant-prepare-quantize", "tf-quant-prepare-quantize")
def annotate_static(
    module: Module,
    *,
    enable_per_channel_quantization: bool = False,
    per_channel_dense: bool = False,
    target_opset: OpSet = "TF",
) -> None:
    """Turns statistics into pairs of casts, and gives the weights and the bias of each unit their types."""
    chosen = granularity(enable_per_channel_quantization, per_channel_dense)
    annotate_activations(module, target_opset)
    for unit in units.quantizable_units(module):
        annotate_unit(unit, chosen)


@define_pass("quant-prepare-quantize-drq", "tf-quant-prepare-quantize-drq")
def annotate_weights_only(
    module: Module, *, enable_per_channel_quantization: bool = False, per_channel_dense: bool = False
) -> None:
    """Gives the constant weights of each unit a symmetric 8-bit type."""
    for unit in units.quantizable_units(module):
        annotate_weights(unit, granularity(enable_per_channel_quantization, per_channel_dense))


def annotate_activations(module: Module, op_set: OpSet) -> None:
    """Gives activations their types. One that was only moved since it was quantized keeps its type."""
    moves = _MOVES if op_set == "UNIFORM_QUANTIZED" else _MOVES_OF_PLAIN_INTEGERS
    for function in filter(units.is_composite, module.functions):
        for op in function.walk():
            if isinstance(op, Statistics):
                op.result.replace_with(op.x)
                op.erase()
    for op in units.outer_ops(module):
        if isinstance(op, Cast) and (quant := op.result.type.quant):
            op.result.type = op.result.type.with_quant(parameters.with_signedness(quant, signed=True))
        elif isinstance(op, Statistics):
            b = Builder.before(op)
            if constant_behind(op.x):
                result = op.x
            elif stored := _moved_as_integers(b, op.x, moves):
                result = real_form(b, stored)
            else:
                result = rounded(b, op.x, parameters.from_range(*op.layer_stats.array().tolist()), volatile=True)
            op.result.replace_with(result)
            op.erase()
    for unit in units.quantizable_units(module):
        x = unit.call.operands[0]
        if not quantized_source(x) and (stored := _moved_as_integers(b := Builder.before(unit.call), x, moves)):
            unit.call.set_operand(0, real_form(b, stored))


def annotate_unit(unit: Unit, chosen: Granularity, scheme: Scheme = "ptq", *, symmetric: bool = True) -> None:
    """Gives a unit's weights and bias their types. Weights that are multiplied as floats need not be `symmetric`."""
    if unit.layer.is_gather or scheme != "ptq":
        annotate_weights(unit, chosen, symmetric=symmetric or scheme != "weight_only" or unit.layer.is_gather)
        return
    source = quantized_source(unit.call.operands[0])
    x = source.type.quant if source else None
    bias = unit.bias and constant_behind(unit.bias)
    if x is None or not x.is_per_tensor or x.storage is not dtypes.I8:
        unit.leave_in_float("its input has no 8-bit range")
    elif unit.bias and not bias:
        unit.leave_in_float("its bias is not constant")
    elif (weights := annotate_weights(unit, chosen, (x, bias.array) if bias else None)) and bias:
        quant = parameters.for_bias(x, weights)
        quant = quant._replace(axis=quant.axis if quant.axis is None else bias.rank - 1)
        unit.call.set_operand(BIAS_INDEX, rounded(Builder.before(unit.call), bias, quant, volatile=True))


def annotate_weights(
    unit: Unit, chosen: Granularity, biased: tuple[Quantization, Array] | None = None, *, symmetric: bool = True
) -> Quantization | None:
    """The type of the unit's second operand; None if it has to stay in float. Types that the model gave are kept."""
    constant, source = constant_behind(unit.weights), quantized_source(unit.weights)
    axis = _channel_axis(unit, constant) if constant else None
    if source and (given := source.type.quant):
        if len(given.scales) == 1:
            source.type = source.type.with_quant(given := given._replace(axis=None))
        if given.storage is dtypes.I8 and given.axis in (None, axis) and not given.block_size:
            return given
        unit.leave_in_float("its weights' ranges are not along the channels")
        return None
    if constant is None or constant.constant is None:
        unit.leave_in_float("its weights are not constant")
        return None
    axis = axis if _splits(unit, chosen) else None
    low, high = _extremes(constant.constant, axis)
    if not np.isfinite([low, high]).all():
        unit.leave_in_float("its weights are not finite")
        return None
    peaks = np.maximum(-low, high)
    quant = parameters.symmetric(peaks, axis=axis) if symmetric else parameters.from_range(low, high, axis=axis)
    quant = parameters.with_room_for_bias(quant, *biased) if biased else quant
    unit.call.set_operand(unit.layer.weight_index, rounded(Builder.before(unit.call), constant, quant, volatile=True))
    return quant


def _splits(unit: Unit, chosen: Granularity) -> bool:
    """Whether the weights get a scale for each channel. The `dimension_specs` of a call override the pass."""
    method = unit.call.attrs.get(units.METHOD, "")
    if "dimension_specs" in method or unit.scheme == "weight_only":
        return "dimension_specs" in method
    return chosen == "all" or (chosen == "convolutions" and unit.layer.is_convolution)


def _channel_axis(unit: Unit, weights: Value) -> int | None:
    """The axis of the weights' scales. A gathered table has one for each row."""
    if unit.layer.is_gather:
        axis = unit.call.operands[2]
        return 0 if axis.is_known and axis.ints == (0,) and weights.rank > 1 else None
    is_flat = not unit.layer.is_depthwise or unit.layer.product.operands[1].producer is not None
    return unit.layer.channel_axis(weights.rank) if is_flat else None


def _extremes(weights: Dense, axis: int | None) -> tuple[Array, Array]:
    if weights.is_splat:
        same = np.full(1 if axis is None else weights.shape[axis], weights.uniform())
        return same, same
    array, others = weights.array(), tuple(other for other in range(len(weights.shape)) if other != axis)
    return array.min(others, initial=0), array.max(others, initial=0)


def _over_flat_channels(quant: Quantization, shape: tuple[int, ...]) -> Quantization:
    if quant.axis not in (2, 3):
        return quant

    def spread(values: tuple[float, ...]) -> list[float]:
        return list(np.broadcast_to(np.reshape(values, (-1, 1) if quant.axis == 2 else -1), shape[2:]).ravel().tolist())

    return quant._replace(
        scales=tuple(spread(quant.scales)), zero_points=tuple(map(int, spread(quant.zero_points))), axis=3
    )


def _moved_as_integers(b: Builder, value: Value, moves: frozenset[str]) -> Value | None:
    """`value` as a quantized tensor, if it comes from one by ops that only move data."""
    chain: list[Op] = []
    while (op := value.producer) is not None and op.name in moves:
        chain.append(op)
        value = op.operands[0]
    stored = quantized_source(value)
    if stored is None or stored.type.quant is None or not stored.type.quant.is_per_tensor:
        return None
    for op in reversed(chain):
        types = [op.result.type.with_quant(stored.type.quant)] if stored.type.quant else []
        stored = b.create(type(op), [stored, *op.operands[1:]], dict(op.attrs), types=types).result
    return stored
