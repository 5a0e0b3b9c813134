"""The fused recurrent layers. Each keeps its state in operands that the kernel overwrites."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from litesmith.dialects.kernels.functions import sigmoid
from litesmith.dialects.tfl.activation import Fusable
from litesmith.dialects.tfl.base import UpdatesState
from litesmith.ir import Array, Attr, Declared, Effect, Machine, Operand, Operands, Shape, Work


class Recurrent(Fusable, UpdatesState):
    """A fused recurrent layer. A constant state persists from call to call; a computed state is reset on each call."""

    is_sequence: ClassVar[bool] = False
    is_foldable = False
    x = Operand(0)
    parameters = Operands(1)
    time_major = Attr(False)

    def step(self, x: Array, parameters: Sequence[Any], states: Sequence[Array]) -> tuple[Array, list[Array]]:
        """The output and the next states. `parameters` are indexed like the operands."""
        raise NotImplementedError

    @property
    def effect(self) -> Effect:
        return Effect.WRITES if any(state.constant for state in self.operands[self.states]) else Effect.NONE

    def infer_shape(self) -> Shape | None:
        output_state = self.operands[self.states][0]
        return (*self.x.shape[:-1], output_state.shape[-1]) if output_state.rank == 2 else None

    def execute(self, machine: Machine, operands: Sequence[Any]) -> Any:
        given = operands[self.states]
        kept = zip(self.operands[self.states], given, machine.state.get(self, given), strict=True)
        outputs, machine.state[self] = self.run(operands, [last if v.constant else new for v, new, last in kept])
        return outputs

    def run(self, operands: Sequence[Any], states: list[Array]) -> tuple[Any, list[Array]]:
        if self.is_sequence:
            return self.along_time(operands[0], operands, states)
        return self.step(operands[0], operands, [state.reshape(len(operands[0]), -1) for state in states])

    def along_time(
        self, x: Array, parameters: Sequence[Any], states: list[Array], direction: int = 1
    ) -> tuple[Array, list[Array]]:
        rows = x if self.time_major else x.swapaxes(0, 1)
        states = [state.reshape(rows.shape[1], -1) for state in states]
        outputs = np.empty((len(rows), *states[0].shape), x.dtype)
        for time in range(len(rows))[::direction]:
            outputs[time], states = self.step(rows[time], parameters, states)
        return outputs if self.time_major else outputs.swapaxes(0, 1), states


class Bidirectional(Recurrent):
    """Two layers, of which the second walks backwards. An auxiliary input has weights of its own in both; or, if it
    has none, it is the second layer's input."""

    merge_outputs = Attr(False)

    def layers(self, operands: Sequence[Any]) -> tuple[Any, list[tuple[Sequence[Any], Sequence[Any]]]]:
        """Returns the auxiliary input, and for each direction its parameters and its auxiliary input weights."""
        raise NotImplementedError

    def infer_shape(self) -> Shape | None:
        return None

    def run(self, operands: Sequence[Any], states: list[Array]) -> tuple[Any, list[Array]]:
        auxiliary, layers = self.layers([*operands, *[None] * 9])
        count, outputs, last = len(states) // 2, [], []
        for side, (own, extra) in enumerate(layers):
            x = operands[0]
            parameters: list[Any] = [None, *own]
            if extra[-1] is not None:
                x = np.concatenate([x, auxiliary], -1)
                for index, weights in enumerate(extra, 1):
                    parameters[index] = weights if weights is None else np.hstack([parameters[index], weights])
            elif side and auxiliary is not None:
                x = auxiliary
            output, kept = self.along_time(x, parameters, states[side * count :][:count], -1 if side else 1)
            outputs.append(output)
            last += kept
        return np.concatenate(outputs, -1) if self.merge_outputs else outputs, last


class Rnn(Recurrent, name="tfl.rnn"):
    states = slice(4, 5)

    def step(self, x: Array, parameters: Sequence[Any], states: Sequence[Array]) -> tuple[Array, list[Array]]:
        weights, recurrent, bias = parameters[1:4]
        output = self.activate(x @ weights.T + states[0] @ recurrent.T + bias)
        return output, [output]


class SequenceRnn(Rnn, name="tfl.unidirectional_sequence_rnn"):
    is_sequence = True


class BidirectionalRnn(Bidirectional, Rnn, name="tfl.bidirectional_sequence_rnn"):
    states = slice(4, 9, 4)

    def layers(self, operands: Sequence[Any]) -> tuple[Any, list[tuple[Sequence[Any], Sequence[Any]]]]:
        return operands[9], [(operands[1:4], operands[10:11]), (operands[5:8], operands[11:12])]


class Svdf(Recurrent, name="tfl.svdf"):
    """An SVD filter layer. Each filter weighs its recent responses to the input, and `rank` filters sum to a unit."""

    states = slice(4, 5)
    rank = Attr[int](spelling="i32")

    def infer_shape(self) -> Shape:
        return self.x.shape[0], self.operands[1].shape[0] // self.rank

    def step(self, x: Array, parameters: Sequence[Any], states: Sequence[Array]) -> tuple[Array, list[Array]]:
        features, times, bias = parameters[1:4]
        memory = np.dstack([states[0].reshape(-1, *times.shape)[..., 1:], x @ features.T])
        total = (memory * times).reshape(len(x), len(times) // self.rank, -1).sum(-1)
        return self.activate(total if bias is None else total + bias), [memory]


class Lstm(Recurrent, name="tfl.lstm"):
    """After the input come, for the gates i, f, c and o: 4 input weights, 4 recurrent ones, 3 peepholes (not for c),
    4 biases; then a projection and its bias, the output and cell states, and 4 scales of layer norms.

    Without weights for the input gate, that gate is one minus the forget gate.
    """

    INPUT_WEIGHTS, RECURRENT_WEIGHTS, PEEPHOLES, BIASES = range(1, 5), range(5, 9), range(9, 12), range(12, 16)
    PROJECTION = 16
    states = slice(18, 20)
    cell_clip = Attr(0.0)
    proj_clip = Attr(0.0)
    diagonal_recurrent_tensors = Attr(False)

    def step(self, x: Array, parameters: Sequence[Any], states: Sequence[Array]) -> tuple[Array, list[Array]]:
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
        return output, [output, cell]


class SequenceLstm(Lstm, name="tfl.unidirectional_sequence_lstm"):
    is_sequence = True

    @property
    def work(self) -> Work:
        matrices = [value for value in self.operands[1:9] if value.type.dims is not None]
        return Work("dense", self.result, sum(value.type.size for value in matrices) // self.result.shape[-1])


class BidirectionalLstm(Bidirectional, Lstm, name="tfl.bidirectional_sequence_lstm"):
    states = slice(35, 39)

    def layers(self, operands: Sequence[Any]) -> tuple[Any, list[tuple[Sequence[Any], Sequence[Any]]]]:
        return operands[39], [(operands[1:18], operands[40:44]), (operands[18:35], operands[44:48])]


class BasicLstm(Declared, name="tfl.basic_lstm"):
    """One step, with the states as plain operands. The last two results are the kernel's scratch tensors."""

    parameters = Operands()

    def evaluate(self, x: Array, output: Array, weights: Array, bias: Array, cell: Array) -> list[Array]:
        joined = np.concatenate([x, output], -1)
        total = joined @ weights.T + bias
        admit, candidate, forget, emit = np.split(total, 4, -1)
        cell = sigmoid(admit) * np.tanh(candidate) + sigmoid(forget) * cell
        return [sigmoid(emit) * np.tanh(cell), cell, joined, total]


def _clipped(x: Array, limit: float) -> Array:
    return np.asarray(np.clip(x, -limit, limit)) if limit > 0 else x
