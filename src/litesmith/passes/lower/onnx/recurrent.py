"""Recurrent layers, as a product for all steps' inputs and then a plain loop. Later passes fuse or unroll it."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects.onnx import recurrent as onnx
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.loops import scan
from litesmith.ir import Value, dims, dtypes
from litesmith.passes.expression import Expr, stack
from litesmith.passes.lower.onnx.rules import RULES


class _Cell:
    """One direction of a layer. Its parameters are prepared outside the loop."""

    def __init__(self, op: onnx.Recurrent, x: Expr, side: int) -> None:
        self._op, self._activations, self.units = op, op.activations_of(side), dims.static(op.units)
        weights, recurrence = (
            _of_direction(x.wrap(each), side).transpose(1, 0) for each in (op.weights, op.recurrence)
        )
        holes = op.peepholes if isinstance(op, onnx.LSTM) else None
        self._peepholes = None if holes is None else x.wrap(holes)[side].reshape(3, self.units).unpack()
        self.projected, self._recurrent_bias = x @ weights, None
        if op.bias is not None:
            bias, recurrent_bias = x.wrap(op.bias)[side].reshape(2, op.gates * self.units).unpack()
            if isinstance(op, onnx.GRU) and op.linear_before_reset:
                self._recurrent_bias = recurrent_bias
            else:
                bias += recurrent_bias
            self.projected += bias
        self._recurrences = [recurrence]
        if isinstance(op, onnx.GRU) and not op.linear_before_reset:
            self._recurrences = _split(recurrence, [2 * self.units, self.units])

    def step(self, projected: Expr, *states: Expr) -> list[Expr]:
        if isinstance(self._op, onnx.LSTM):
            return self._lstm(self._op, projected, *states)
        if isinstance(self._op, onnx.GRU):
            return self._gru(self._op, projected, *states)
        return [self._gate(0, projected + states[0] @ self._recurrences[0])]

    def _activated(self, which: int, x: Expr) -> Expr:
        return x.op(self._activations[which].kind, **self._activations[which].attrs)

    def _gate(self, which: int, x: Expr) -> Expr:
        return self._activated(which, x if self._op.clip is None else x.clip(-self._op.clip, self._op.clip))

    def _lstm(self, op: onnx.LSTM, projected: Expr, h: Expr, c: Expr) -> list[Expr]:
        *gates, candidate = _split(projected + h @ self._recurrences[0], 4)

        def gate(index: int, cell: Expr) -> Expr:
            return self._gate(
                0, gates[index] if self._peepholes is None else gates[index] + cell * self._peepholes[index]
            )

        inward = gate(0, c)
        c = (1 - inward if op.input_forget else gate(2, c)) * c + inward * self._gate(1, candidate)
        return [gate(1, c) * self._activated(2, c), c]

    def _gru(self, op: onnx.GRU, projected: Expr, h: Expr) -> list[Expr]:
        sizes = [2 * self.units, self.units]
        (gates, candidate), remembered = _split(projected, sizes), h @ self._recurrences[0]
        if op.linear_before_reset:
            remembered = remembered if self._recurrent_bias is None else remembered + self._recurrent_bias
            remembered, kept = _split(remembered, sizes)
        update, reset = _split(self._gate(0, gates + remembered), 2)
        kept = reset * kept if op.linear_before_reset else (reset * h) @ self._recurrences[1]
        candidate = self._gate(1, candidate + kept)
        return [candidate + update * (h - candidate)]


def _of_direction(weights: Expr, side: int) -> Expr:
    """`weights[side]`. It is a reshape where it can be, since that also folds into quantized weights."""
    return weights.reshape(*weights.dims(1)) if weights.value.shape[0] == 1 else weights[side]


def _split(x: Expr, parts: int | Sequence[int]) -> list[Expr]:
    return list(map(x.wrap, x.builder.split(x.value, parts, 1)))


@RULES.rule(onnx.Recurrent)
def lower_recurrent_layer(op: onnx.Recurrent, x: Expr, *_: Expr | None) -> list[Expr]:
    x = x.transpose(1, 0, 2) if op.layout else x
    lengths = None if op.lengths is None or _are_whole(op.lengths, x) else x.wrap(op.lengths).cast(dtypes.I32).expand(1)
    masks = [] if lengths is None else [x.count(x.dim(0)).reshape(-1, 1, 1) < lengths]
    directions = [_run(op, x, side, masks) for side in range(len(op.reversals))]
    outputs, *states = ([each[index] for each in directions] for index in range(1 + op.states))
    if lengths is not None:
        states = [[(lengths > 0).choose(each, 0) for each in state] for state in states]
    if op.layout:
        return [_joined([each.transpose(1, 0, 2) for each in outputs], 2), *(_joined(state, 1) for state in states)]
    return [_joined(outputs, 1), *(_joined(state, 0) for state in states)]


def _are_whole(lengths: Value, x: Expr) -> bool:
    """Whether every sequence provably has all the steps."""
    is_tracked = lengths.is_known or lengths.content is not None
    return is_tracked and set(lengths.elements) == {x.value.shape[0]}


def _joined(directions: list[Expr], axis: int) -> Expr:
    return directions[0].expand(axis) if len(directions) == 1 else stack(directions, axis)


def _run(op: onnx.Recurrent, x: Expr, side: int, masks: list[Expr]) -> list[Expr]:
    """The outputs of one direction, and its last states."""
    cell = _Cell(op, x, side)

    def step(inside: TfBuilder, rows: list[Value], carried: list[Value]) -> tuple[list[Value], list[Value]]:
        (projected, *mask), old = ([Expr(inside, value) for value in each] for each in (rows, carried))
        new = cell.step(projected, *old)
        output = mask[0].choose(new[0], 0) if mask else new[0]
        new = [mask[0].choose(now, before) for now, before in zip(new, old, strict=True)] if mask else new
        return [output.value], [state.value for state in new]

    def start(given: Value | None) -> Value:
        shape = [x.dim(1), x.constant(cell.units, dtypes.I32)]
        if given is None or given.uniform == 0:
            return x.full(0, shape).value
        # A given state has its own batch symbol. The loop is optimized only if that provably equals the input's.
        state = x.wrap(given).along(int(op.layout), side)
        return (state if state.value.shape[0] == x.value.shape[1] else state.broadcast_to(*shape)).value

    states = [start(op.initial_h), *([start(op.initial_c)] if isinstance(op, onnx.LSTM) else [])]
    sequences = [each.value for each in (cell.projected, *masks)]
    outputs, finals = scan(x.builder.switch_to(TfBuilder), step, sequences, states, reverse=op.reversals[side])
    return list(map(x.wrap, [*outputs, *finals]))
