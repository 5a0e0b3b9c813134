"""Expands TensorFlow 1's fused LSTM and GRU cells into arithmetic and loops, which later passes optimize."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects.tf import TfBuilder, recurrent
from litesmith.dialects.tf.loops import scan
from litesmith.ir import Outcome, Patterns, Value

CELLS = Patterns(TfBuilder)


@CELLS.on(recurrent.LSTMBlockCell)
def expand_lstm(op: recurrent.LSTMBlockCell, b: TfBuilder) -> Outcome:
    if not isinstance(op, recurrent.BlockLSTM):
        return _lstm_step(op, b, op.x, op.parameters[:2])
    used = [index for index, result in enumerate(op.results) if result.users]

    def step(b: TfBuilder, rows: list[Value], states: list[Value]) -> tuple[list[Value], list[Value]]:
        results = _lstm_step(op, b, rows[0], states)
        return [results[index] for index in used], [results[1], results[-1]]

    stacks, _ = scan(b, step, [op.x], op.parameters[:2])
    is_whole = (op.length.is_known or op.length.content is not None) and op.length.elements == op.x.shape[:1]
    if not is_whole:
        is_live = b.reshape(b.less(b.range(0, b.dim(op.x, 0)), b.ints(op.length)), [-1, 1, 1])
        stacks = [b.where(is_live, stack, 0) for stack in stacks]
    by_index = dict(zip(used, stacks, strict=True))
    return [by_index.get(index, stacks[0]) for index in range(len(op.results))]


def _lstm_step(op: recurrent.LSTMBlockCell, b: TfBuilder, x: Value, states: Sequence[Value]) -> list[Value]:
    (cell, output), (weights, *peepholes, bias) = states, op.parameters[2:]
    total = b.add(b.matmul(b.concat([x, output], 1), weights), bias)
    gates = dict(zip(op.gate_order, b.split(total, 4, 1), strict=True))
    gates["f"] = b.add(gates["f"], op.forget_bias)

    def gate(name: str, cell: Value) -> Value:
        peephole = peepholes["ifo".index(name)]
        return b.sigmoid(b.add(gates[name], b.mul(cell, peephole)) if op.use_peephole else gates[name])

    input_gate, forget_gate, candidate = gate("i", cell), gate("f", cell), b.tanh(gates["c"])
    cell = b.add(b.mul(candidate, input_gate), b.mul(cell, forget_gate))
    cell = b.clip(cell, -op.cell_clip, op.cell_clip) if op.cell_clip > 0 else cell
    output_gate, squashed = gate("o", cell), b.tanh(cell)
    return [input_gate, cell, forget_gate, output_gate, candidate, squashed, b.mul(output_gate, squashed)]


@CELLS.on(recurrent.GRUBlockCell)
def expand_gru(op: recurrent.GRUBlockCell, b: TfBuilder) -> Outcome:
    gate_weights, weights, gate_bias, bias = op.parameters
    reset, update = b.split(b.sigmoid(b.add(b.matmul(b.concat([op.x, op.state], 1), gate_weights), gate_bias)), 2, 1)
    candidate = b.tanh(b.add(b.matmul(b.concat([op.x, b.mul(reset, op.state)], 1), weights), bias))
    return [reset, update, candidate, b.add(b.mul(update, b.sub(op.state, candidate)), candidate)]
