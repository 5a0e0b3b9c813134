"""The fused recurrent layers. Each keeps its state in operands that the kernel overwrites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from litesmith.ir import Array, Attr, Effect, Machine, Operand, Operands, Shape
from litesmith.ops.kernels.functions import sigmoid
from litesmith.ops.tfl.activation import Fusable


class Recurrent(Fusable):
    """A state that is a constant starts as that, and carries over from call to call. A computed one starts anew."""

    states: ClassVar[slice]
    is_sequence: ClassVar[bool] = False
    is_foldable = False
    x = Operand(0)
    parameters = Operands(1)
    time_major = Attr(False)

    def step(self, x: Array, parameters: Sequence[Any], states: Sequence[Array]) -> list[Array]:
        """The next states, of which the first is the output. `parameters` are indexed like the operands."""
        raise NotImplementedError

    @property
    def effect(self) -> Effect:
        return Effect.WRITES if any(state.constant for state in self.operands[self.states]) else Effect.NONE

    def infer_shape(self) -> Shape | None:
        output_state = self.operands[self.states][0]
        return (*self.x.shape[:-1], output_state.shape[-1]) if output_state.rank == 2 else None

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        x = operands[0] if self.is_sequence else operands[0][:, None]
        time_axis = 0 if self.is_sequence and self.time_major else 1
        kept = zip(
            self.operands[self.states],
            operands[self.states],
            machine.state.get(self, operands[self.states]),
            strict=True,
        )
        states = [
            (last if value.constant else given).reshape(x.shape[1 - time_axis], -1) for value, given, last in kept
        ]
        outputs = np.empty((*x.shape[:2], states[0].shape[1]), x.dtype)
        for row, output in zip(np.moveaxis(x, time_axis, 0), np.moveaxis(outputs, time_axis, 0), strict=True):
            states = self.step(row, operands, states)
            output[...] = states[0]
        machine.state[self] = states
        return outputs if self.is_sequence else outputs[:, 0]


class Rnn(Recurrent, name="tfl.rnn"):
    states = slice(4, 5)

    def step(self, x: Array, parameters: Sequence[Any], states: Sequence[Array]) -> list[Array]:
        weights, recurrent, bias = parameters[1:4]
        return [self.activate(x @ weights.T + states[0] @ recurrent.T + bias)]


class SequenceRnn(Rnn, name="tfl.unidirectional_sequence_rnn"):
    is_sequence = True


class Lstm(Recurrent, name="tfl.lstm"):
    """After the input come, for the gates i, f, c and o: 4 input weights, 4 recurrent ones, 3 peepholes (not for c),
    4 biases; then a projection and its bias, the output and cell states, and 4 scales of layer norms.

    Without weights for the input gate, that gate is one minus the forget gate.
    """

    states = slice(18, 20)
    cell_clip = Attr(0.0)
    proj_clip = Attr(0.0)
    diagonal_recurrent_tensors = Attr(False)

    def step(self, x: Array, parameters: Sequence[Any], states: Sequence[Array]) -> list[Array]:
        output, cell = states
        scales = parameters[20:24] or [None] * 4

        def gate(index: int, peephole: Array | None, cell: Array) -> Array:
            recurrent = parameters[5 + index]
            total = x @ parameters[1 + index].T + (output * recurrent if recurrent.ndim == 1 else output @ recurrent.T)
            total = total if peephole is None else total + peephole * cell
            if scales[index] is not None:
                variance = total.var(-1, keepdims=True)
                total = (total - total.mean(-1, keepdims=True)) / np.sqrt(variance + 1e-8) * scales[index]
            return np.asarray(total + parameters[12 + index])

        forget = sigmoid(gate(1, parameters[10], cell))
        admit = 1 - forget if parameters[1] is None else sigmoid(gate(0, parameters[9], cell))
        cell = _clipped(forget * cell + admit * self.activate(gate(2, None, cell)), self.cell_clip)
        output = sigmoid(gate(3, parameters[11], cell)) * self.activate(cell)
        if parameters[16] is not None:
            projected = output @ parameters[16].T
            output = _clipped(projected if parameters[17] is None else projected + parameters[17], self.proj_clip)
        return [output, cell]


class SequenceLstm(Lstm, name="tfl.unidirectional_sequence_lstm"):
    is_sequence = True


def _clipped(x: Array, limit: float) -> Array:
    return np.asarray(np.clip(x, -limit, limit)) if limit > 0 else x
