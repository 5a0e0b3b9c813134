"""TensorFlow 1's fused LSTM and GRU kernels."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects.kernels.functions import sigmoid
from litesmith.ir import Array, Attr, DType, Op, Operand, Operands, Shape


class FusedCell(Op):
    """A fused RNN cell. All results have the type of `x`, with the state's size on the last axis."""

    x = Operand(0)
    state = Operand(1, rank=2)

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype] * len(self.result_names)

    def infer_shape(self) -> Shape:
        return (*self.x.shape[:-1], self.state.shape[-1])


class LSTMBlockCell(FusedCell, name="tf.LSTMBlockCell"):
    """One LSTM step. `parameters` are the last cell and output, the weights, the i, f, o peepholes, and the bias."""

    gate_order: ClassVar[str] = "icfo"
    parameters = Operands(1)
    forget_bias = Attr(1.0)
    cell_clip = Attr(3.0)
    use_peephole = Attr(False)
    result_names = ("i", "cs", "f", "o", "ci", "co", "h")

    def evaluate(self, *operands: Array) -> list[Array]:
        x, cell, output, weights, *peepholes, bias = operands
        gates = dict(zip(self.gate_order, np.split(np.hstack([x, output]) @ weights + bias, 4, 1), strict=True))
        peep_i, peep_f, peep_o = peepholes if self.use_peephole else np.zeros(3, x.dtype)
        admit = sigmoid(gates["i"] + cell * peep_i)
        forget = sigmoid(gates["f"] + self.forget_bias + cell * peep_f)
        candidate = np.tanh(gates["c"])
        cell = candidate * admit + cell * forget
        cell = np.clip(cell, -self.cell_clip, self.cell_clip) if self.cell_clip > 0 else cell
        emit = sigmoid(gates["o"] + cell * peep_o)
        return [admit, cell, forget, emit, candidate, np.tanh(cell), emit * np.tanh(cell)]


class BlockLSTM(LSTMBlockCell, name="tf.BlockLSTM"):
    """Runs the cell along the first axis of `x`. The results are zeros from step `length` on."""

    length = Operand(0)
    x = Operand(1, rank=3)
    state = Operand(2, rank=2)
    parameters = Operands(2)

    def evaluate(self, *operands: Array) -> list[Array]:
        length, x, cell, output, *weights = operands
        results = np.zeros((len(self.result_names), *x.shape[:2], cell.shape[1]), x.dtype)
        for time in range(length.item()):
            results[:, time] = super().evaluate(x[time], cell, output, *weights)
            cell, output = results[1, time], results[-1, time]
        return list(results)


class BlockLSTMV2(BlockLSTM, name="tf.BlockLSTMV2"):
    gate_order = "ifco"
    forget_bias = Attr(0.0)
    cell_clip = Attr(0.0)


class GRUBlockCell(FusedCell, name="tf.GRUBlockCell"):
    parameters = Operands(2)
    result_names = ("r", "u", "c", "h")

    def evaluate(self, *operands: Array) -> list[Array]:
        x, state, gate_weights, weights, gate_bias, bias = operands
        reset, update = np.split(sigmoid(np.hstack([x, state]) @ gate_weights + gate_bias), 2, 1)
        candidate = np.tanh(np.hstack([x, reset * state]) @ weights + bias)
        return [reset, update, candidate, update * state + (1 - update) * candidate]
