"""The integer form of the fused LSTM: 8-bit inputs, weights and outputs around 16-bit gates and a 16-bit cell.

A loop is fused only once it is known to become int8. Calibration, stored statistics and recipes therefore all
describe the loop, which is also the form that the LSTM takes at any other precision.
"""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.base import is_state
from litesmith.dialects.tfl.control import While
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.dialects.tfl.recurrent import Lstm, SequenceLstm
from litesmith.formats.tflite.builtins import LSTM_INTERMEDIATES
from litesmith.ir import Array, Dense, Op, Quantization, Type, Value, dtypes
from litesmith.passes.canonicalize.control.regions import inner_first
from litesmith.passes.optimize.rnn.lstm import fuse_loop, match_loop
from litesmith.quantize import parameters
from litesmith.quantize.lite.calibrated import CalibratedModule
from litesmith.quantize.lite.graph import real_constant
from litesmith.quantize.parameters import quant_of
from litesmith.targets.quantized import CELL_LIMITS, Kernels

_CELL_HEADROOM = 2.0  # One bit of sixteen, for sequences that calibration did not see.
_GATE_PRODUCT = parameters.symmetric(1.0, narrow=False)  # The type of sigmoid * tanh, before a projection.


def fuse_integer_lstms(model: CalibratedModule, kernels: Kernels, *, integer_only: bool) -> None:
    """Replaces each LSTM loop whose ops are all planned as int8 by the fused op, if the target has it.

    XNNPACK runs a large loop many times as fast as LiteRT runs the fused op, so there such a loop stays. With
    `integer_only` the model is meant for an accelerator or a microcontroller, whatever its target.
    """
    target = kernels.target
    if not (kernels.signed and target.takes(SequenceLstm.name, "qi8", "qi8")):
        return
    for loop in inner_first(model.module, While):
        if (found := match_loop(loop)) is None or any(model.bits(op) != 8 for op in found.arithmetic):
            continue
        if target.xnnpack and not (integer_only or found.is_small(target.tuning.fused_lstm_units)):
            continue
        before = [op for op in model.module.walk() if op in model.layers]
        cell, hidden = model.range(found.cell), model.statistics.get(found.hidden)
        fused = fuse_loop(found)
        if cell is not None:
            fused.op.attrs["cell_clip"] = _cell_limit(cell.peak * _CELL_HEADROOM)
        model.inherit_layer((op for op in fused.made if not is_state(op.result)), found.recurrence)
        remaining = set(model.module.walk())
        model.fused_layers[model.layers[fused.op]] = [model.layers[op] for op in before if op not in remaining]
        if hidden is not None:
            model.statistics[fused.op.result] = hidden
        model.statistics |= {new: model.statistics[old] for old, new in fused.replaced if old in model.statistics}


def make_integer(op: Lstm, x: Value, output: Quantization) -> None:
    """Makes a float LSTM read the quantized `x`, and gives its constants, its states and its result their types."""
    b, operands = tfl.TflBuilder.before(op), list(op.operands)

    def store(index: int, quant: Quantization) -> None:
        stored = quantized_constant(b, Dense.of(quant.quantize(arrays[index]), quant.storage), quant)
        stored.name = operands[index].name
        operands[index] = stored

    def store_layer(weights: int, bias: int | None, input: Quantization) -> None:
        quant = parameters.for_weights(arrays[weights])
        if bias in arrays:
            quant = parameters.with_room_for_bias(quant, input, np.abs(arrays[bias]).max(keepdims=True))
            store(bias, parameters.for_bias(input, quant))
        store(weights, quant)

    arrays: dict[int, Array] = {
        index: data for index in range(1, Lstm.states.start) if (data := real_constant(operands[index])) is not None
    }
    for gate in range(4):
        if Lstm.INPUT_WEIGHTS[gate] in arrays:
            store_layer(Lstm.INPUT_WEIGHTS[gate], Lstm.BIASES[gate], quant_of(x))
            store_layer(Lstm.RECURRENT_WEIGHTS[gate], None, output)
    for index in arrays.keys() & Lstm.PEEPHOLES:
        store(index, parameters.for_weights(arrays[index], storage=dtypes.I16))
    hidden = _GATE_PRODUCT if Lstm.PROJECTION in arrays else output
    if Lstm.PROJECTION in arrays:
        store_layer(Lstm.PROJECTION, Lstm.PROJECTION + 1, hidden)

    limit = _cell_limit(op.cell_clip or math.inf)
    types = output, cell_type(limit)
    operands[Lstm.states] = map(_zero_state, [b] * 2, operands[Lstm.states], types)
    op.set_operands([x, *operands[1:]])
    op.result.type = op.result.type.with_quant(output)
    # The gates' intermediates matter only with layer norms, but the kernel is chosen by there being five.
    inner = [Type(dtypes.F32, (0,))] * 4 + [Type(dtypes.F32, (0,)).with_quant(hidden)]
    op.attrs |= dict(zip(LSTM_INTERMEDIATES, inner, strict=True))
    # The types' own limits do these clips. LiteRT would apply the projection's without its zero point.
    op.attrs |= {"cell_clip": op.cell_clip if op.cell_clip < limit else 0.0, "proj_clip": 0.0}
    op.attrs.pop("asymmetric_quantize_inputs", None)


def cell_type(peak: float) -> Quantization:
    """The type of a cell that reaches `peak`. The kernels shift it, so its scale is a power of two."""
    return Quantization(dtypes.I16, (_cell_limit(peak) / 2**15,), (0,))


def _cell_limit(peak: float) -> float:
    """The magnitude at which the 16-bit cell saturates: the least that the kernels have at or above `peak`."""
    return next((limit for limit in CELL_LIMITS if limit >= peak), CELL_LIMITS[-1])


def _zero_state(b: tfl.TflBuilder, state: Value, quant: Quantization) -> Value:
    """The quantized form of a state. One that was cleared on every call still is; Micro has no 16-bit FILL for that."""
    shape = state.type.static_shape
    if state.constant is not None:
        return quantized_constant(b, Dense.splat(quant.zero_points[0], quant.storage, shape), quant)
    zero = quantized_constant(b, Dense.of(quant.zero_points[0], quant.storage), quant)
    reset: Op = b.create(tfl.BroadcastTo, [zero, b.ints(shape)], types=[state.type.with_quant(quant)])
    return reset.result
