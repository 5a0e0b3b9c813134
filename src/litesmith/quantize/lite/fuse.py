"""Turns `quantize(op(dequantize(x)))` into `op(x)`, so that the op computes on integers."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.control import CustomTf
from litesmith.dialects.tfl.quantization import Quantize, dequantize, quantize, quantized_constant
from litesmith.dialects.tfl.recurrent import Lstm, Svdf
from litesmith.ir import Builder, Dense, Module, Op, Outcome, Patterns, Quantization, Value, dtypes, rewrite
from litesmith.quantize.lite import graph, lstm, svdf
from litesmith.quantize.lite.assign import given_type
from litesmith.quantize.lite.graph import CarriedValue, PrecisionOf, is_constant, real_operands, real_results
from litesmith.quantize.parameters import quant_of, stored_as
from litesmith.targets.quantized import RECURRENT, SAME_SCALE, Kernels, bias_position, fixed_output, weight_axes

CONVERSIONS = Patterns(Builder)


@CONVERSIONS.on(Quantize)
def quantize_constant(op: Quantize, b: Builder) -> Outcome:
    quant = op.result.type.quant
    if quant is None or (held := graph.quantized_source(op.x) or op.x).constant is None:
        return None
    real = Dense.of(held.type.quant.dequantize(held.array)) if held.type.quant else held.constant
    stored = quantized_constant(b, stored_as(real, quant), quant)
    stored.name = held.name
    return stored


@CONVERSIONS.on(Quantize)
def skip_float_between_integers(op: Quantize, b: Builder) -> Outcome:
    """quantize(dequantize(x)) -> x, or one requantization."""
    held, quant = graph.quantized_source(op.x) or op.x, op.result.type.quant
    source = held.type.quant
    if source is None or quant is None or source == quant:
        return held if source and quant else None
    if held is op.x or not (source.is_per_tensor and quant.is_per_tensor):
        return None
    if source.storage.bits == 16 and quant.storage is dtypes.U8:  # No kernel does that in one step.
        held = quantize(b, held, quant._replace(storage=dtypes.I8, zero_points=(quant.zero_points[0] - 128,)))
    return quantize(b, held, quant, volatile=op.is_volatile)


def simplify_conversions(module: Module) -> None:
    rewrite(module, CONVERSIONS, folding=False)


def fuse(module: Module, precision_of: PrecisionOf, kernels: Kernels) -> None:
    """Makes each op integer or hybrid as planned. One that still has a float operand stays float."""
    rewrite(module, CONVERSIONS.without(skip_float_between_integers), folding=False)
    for op in module.walk():
        mode = precision_of(op)
        if mode.bits and isinstance(op, Lstm):
            _make_integer_lstm(op, kernels)
        elif mode.bits and isinstance(op, Svdf):
            svdf.make_integer(op)
        elif mode.bits and isinstance(op, CustomTf):
            _hand_integers_to(op)
        elif mode.bits and not op.regions and real_operands(op):
            _make_integer(op, kernels)
        elif mode.mode == "dynamic":
            _make_hybrid(op, kernels)
    for carried in list(graph.carried_values(module)):
        _carry_integers(carried)
    simplify_conversions(module)


def _make_integer(op: Op, kernels: Kernels) -> None:
    held = {index: graph.quantized_source(value) for index, value in real_operands(op)}
    data = next((held[index] for index, value in real_operands(op) if not is_constant(value)), None)
    data = data or next(iter(held.values()))
    if isinstance(op, tfl.Affine):
        data = graph.quantized_source(op.x)
    if data is None or data.type.quant is None or not data.type.quant.is_per_tensor:
        return
    wanted = {result: given_type(result) for result in real_results(op) if result.users}
    if None in wanted.values() or any(value.type.quant for value in op.operands):
        return
    if not kernels.has_integer(op, data.dtype):
        if kernels.has_lookup_tables(data.dtype) and graph.is_tabulable(op) and op.result.users:
            _look_up(op, data, wanted.get(op.result))
        return
    operands = {index: value for index, value in held.items() if value is not None}
    if len(operands) < len(held) or not _kernel_takes(op, operands, data):
        return
    required = fixed_output(op, data.dtype)
    if op.name in SAME_SCALE:
        given = next(iter(wanted.values()), None)
        required = given if len(operands) > 1 and given and given.storage is data.dtype else data.type.quant
        builder = Builder.before(op)
        operands = {
            index: value if value.type.quant == required else quantize(builder, value, required)
            for index, value in operands.items()
        }
    elif required is None and any(quant and quant.storage is not data.dtype for quant in wanted.values()):
        return
    for index, value in operands.items():
        op.set_operand(index, value)
    for result in real_results(op):
        result.type = result.type.with_quant(required or wanted.get(result) or data.type.quant)


def _make_integer_lstm(op: Lstm, kernels: Kernels) -> None:
    x, output = graph.quantized_source(op.operands[0]), given_type(op.result)
    if x and output and quant_of(x).is_per_tensor and output.storage is x.dtype and kernels.has_integer(op, x.dtype):
        lstm.make_integer(op, x, output)


def _hand_integers_to(op: CustomTf) -> None:
    """Gives integers to an op whose attributes say that its kernel takes them. One kind still returns floats."""
    returns_integers = op.attrs.get("_tfl_quant_trait") == "fully_quantizable"
    returns_floats = op.attrs.get("_output_quantized") and op.attrs.get("_support_output_type_float_in_quantized_op")
    held = {index: source for index, value in real_operands(op) if (source := graph.quantized_source(value))}
    results = real_results(op) if returns_integers else []
    wanted = {result: quant for result in results if (quant := given_type(result))}
    if (returns_integers or returns_floats) and len(held) == len(real_operands(op)) and len(wanted) == len(results):
        for index, value in held.items():
            op.set_operand(index, value)
        for result, quant in wanted.items():
            result.type = result.type.with_quant(quant)


def _kernel_takes(op: Op, operands: dict[int, Value], data: Value) -> bool:
    """Whether the operands' types suit the kernel. Only weights and biases may differ in storage, or be per channel."""
    axes = weight_axes(op)
    for index, value in operands.items():
        quant = quant_of(value)
        if index in axes:
            if quant.axis not in (None, axes[index]) or quant.storage.bits > data.dtype.bits:
                return False
        elif isinstance(op, tfl.Affine) and index == bias_position(op):
            # A bias that is computed at run time has no kernel to make it 32 bits wide.
            if isinstance(value.producer, Quantize):
                return False
        elif isinstance(op, tfl.Prelu) and index == 1 and data.dtype.bits == 16:
            if quant.storage is not dtypes.I8:  # The 16-bit kernel reads its slopes as int8, whatever they are.
                return False
        elif quant.storage is not data.dtype or not quant.is_per_tensor:
            return False
    return True


def _look_up(op: Op, x: Value, quant: Quantization | None) -> None:
    """Replaces a function that has no integer kernel by a table of its 256 values. A comparison has no `quant`."""
    reals = quant_of(x).dequantize(np.arange(-128, 128))
    constants = (graph.real_constant(value) for value in op.operands)
    with np.errstate(all="ignore"):
        values = op.evaluate(*(reals if constant is None else constant.reshape(()) for constant in constants))
        stored = Dense.of(quant.quantize(np.nan_to_num(values)) if quant else values)
    b = tfl.TflBuilder.before(op)
    table = quantized_constant(b, stored, quant) if quant else b.constant(stored)
    found = b.gather(table, b.add(b.cast(x, dtypes.I32), 128))
    found.name = op.result.name
    op.result.replace_with(dequantize(b, found) if quant else found)
    op.erase()


def _make_hybrid(op: Op, kernels: Kernels) -> None:
    held = {index: graph.quantized_source(op.operands[index]) for index in weight_axes(op)}
    weights = {index: value for index, value in held.items() if value is not None and value.constant is not None}
    if not weights or len(weights) < len(held):
        return
    for index, value in weights.items():
        quant = quant_of(value)
        axes = (None, weight_axes(op)[index]) if kernels.has_per_channel(op) else (None,)
        if any(quant.zero_points) or quant.axis not in axes or not kernels.has_hybrid(op, quant.storage):
            return
    for index, value in weights.items():
        op.set_operand(index, value)
    if isinstance(op, (tfl.FullyConnected, tfl.BatchMatMul)) or op.name in RECURRENT:
        op.attrs["asymmetric_quantize_inputs"] = True


def _carry_integers(carried: CarriedValue) -> None:
    """Makes a carried value integer, if all its writers and readers use one quantized type."""
    held = [graph.quantized_source(op.operands[index]) for op, index in carried.uses]
    quant = held[0].type.quant if held and held[0] else None
    if quant is None or any(value is None or value.type.quant != quant for value in held):
        return
    if any(value.users and given_type(value) != quant for value in carried.values):
        return
    for (op, index), value in zip(carried.uses, held, strict=True):
        assert value is not None
        op.set_operand(index, value)
    for value in carried.values:
        value.type = value.type.with_quant(quant)
