"""Replaces a loop that is a plain LSTM by the fused builtin, where that is faster.

The kernel does a small product for each gate and step. That beats a loop only while the loop's own overhead
dominates: for one sequence at a time, and few units. Its state lives in tensors that it overwrites and that keep
their contents between calls, so FILL ops have to clear them on every call.
"""

from __future__ import annotations

from typing import NamedTuple, TypeVar

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.control import While
from litesmith.dialects.tfl.recurrent import SequenceLstm
from litesmith.ir import Module, Op, Unknown, Value, define_pass
from litesmith.ir.dtypes import F32
from litesmith.passes.canonicalize.control.induction import Counter, counter, runs_at_least_once, trip_count
from litesmith.passes.canonicalize.control.regions import inner_first, replace_op
from litesmith.passes.matching import is_real_constant, plain
from litesmith.passes.optimize.rnn.outputs import outputs_of
from litesmith.targets.tuning import XNNPACK

OpT = TypeVar("OpT", bound=Op)


@define_pass("tfl-fuse-lstm")
def fuse_lstms(module: Module, *, most_units: int = XNNPACK.fused_lstm_units) -> None:
    """Turns small LSTM loops that start from zeros into unidirectional_sequence_lstm. No folding may follow."""
    for loop in inner_first(module, While):
        for output in loop.body.arguments:
            try:
                cell = _match(loop, output)
                if cell.units <= most_units:
                    _fuse(loop, cell, output)
                    break
            except Unknown:
                continue


class _Cell(NamedTuple):
    projection: tfl.FullyConnected
    recurrence: tfl.FullyConnected
    gates: list[tuple[int, float]]  # For i, f, c and o: which quarter of the weights, and what is added to its bias.
    time: Value
    units: int


def _require(condition: object) -> None:
    if not condition:
        raise Unknown("the loop is no plain LSTM")


def _producer(value: Value, kind: type[OpT]) -> OpT:
    if (op := plain(value, kind)) is None:
        raise Unknown("the loop is no plain LSTM")
    return op


def _ordered(op: common.Binary, kind: type[Op]) -> tuple[Value, Value]:
    """The operand of a commutative op that `kind` makes, and the other."""
    return (op.x, op.y) if op.x.made_by(kind) else (op.y, op.x)


def _match(loop: While, output: Value) -> _Cell:
    """Matches h = sigmoid(o) * tanh(c), c = sigmoid(f) * c + sigmoid(i) * tanh(g), with gates projected[t] + h @ u."""
    returned = dict(zip(loop.body.arguments, loop.body.results, strict=True))
    output_gate, activated = _ordered(_producer(returned[output], tfl.Mul), tfl.Sigmoid)
    new_cell = _producer(activated, tfl.Tanh).x
    terms = [_ordered(_producer(term, tfl.Mul), tfl.Sigmoid) for term in _producer(new_cell, tfl.Add).operands]
    (input_gate, candidate), (forget, cell) = sorted(terms, key=lambda term: term[1] in returned)
    _require(returned.get(cell) is new_cell)
    inputs = [_producer(input_gate, tfl.Sigmoid).x, _producer(forget, tfl.Sigmoid).x, _producer(candidate, tfl.Tanh).x]
    parts = [_without_shift(value) for value in (*inputs, _producer(output_gate, tfl.Sigmoid).x)]
    totals, quarters = zip(*(_quarter(part) for part, _ in parts), strict=True)
    _require(len(set(totals)) == 1)
    row, recurrent = _ordered(_producer(totals[0], tfl.Add), tfl.Gather)
    gather, recurrence = _producer(row, tfl.Gather), _producer(recurrent, tfl.FullyConnected)
    projection = _producer(gather.operands[0], tfl.FullyConnected)
    units = output.type.static_shape[-1]
    _require(output.type == cell.type and output.shape == (1, units) and output.dtype is F32 and recurrence.x is output)
    _require(gather.axis == 0 and projection.parent is not loop and projection.result.shape[1:] == (1, 4 * units))
    _require(projection.keep_num_dims and recurrent.shape == (1, 4 * units))
    _require(all(is_real_constant(v) for op in (projection, recurrence) for v in (op.filter, op.bias) if v))
    _require(all(loop.operands[loop.body.arguments.index(state)].uniform == 0 for state in (output, cell)))
    _require(
        counter(loop, gather.indices) == Counter(first=0, step=1) and trip_count(loop) == projection.result.shape[0]
    )
    _require(not loop.effect)
    gates = [(quarter, shift) for quarter, (_, shift) in zip(quarters, parts, strict=True)]
    return _Cell(projection, recurrence, gates, gather.indices, units)


def _quarter(part: Value) -> tuple[Value, int]:
    """The row of which `part` is a quarter, and which one it is."""
    cut = plain(part, common.Split) or _producer(part, common.Slice)
    units = part.type.static_shape[-1]
    start = cut.results.index(part) * units if isinstance(cut, common.Split) else cut.begin.ints[-1]
    _require(part.shape == (1, units) and cut.x.shape == (1, 4 * units) and start % units == 0)
    return cut.x, start // units


def _without_shift(value: Value) -> tuple[Value, float]:
    add = plain(value, tfl.Add)
    return (add.x, add.y.uniform) if add and add.y.uniform is not None and add.x.type == value.type else (value, 0.0)


def _fuse(loop: While, cell: _Cell, output: Value) -> None:
    last = loop.body.arguments.index(output)
    step = loop.body.results[last]
    stacks = {
        each.variable
        for each in outputs_of(loop)
        if each.position is cell.time
        and (reshape := each.row.made_by(common.Reshaping)) is not None
        and reshape.x is step
        and loop.operands[each.variable].shape == (cell.projection.result.shape[0], 1, cell.units)
    }
    used = {index for index, result in enumerate(loop.results) if result.users}
    _require(used <= stacks | ({last} if runs_at_least_once(loop) else set()))
    b = TflBuilder.before(loop)
    outputs = _lstm(b, cell)
    final = b.index(outputs, -1) if last in used else outputs
    replace_op(loop, [final if index == last else outputs for index in range(len(loop.results))])


def _lstm(b: TflBuilder, cell: _Cell) -> Value:
    def quarters(value: Value) -> list[Value]:
        return [b.index(value, slice(part * cell.units, (part + 1) * cell.units)) for part, _ in cell.gates]

    bias = b.full([4 * cell.units], 0, F32)
    for layer in (cell.projection, cell.recurrence):
        bias = b.add(bias, layer.bias) if layer.bias else bias
    biases = [b.add(part, shift) for part, (_, shift) in zip(quarters(bias), cell.gates, strict=True)]
    states = [b.create(tfl.Fill, [b.ints([1, cell.units]), b.constant(0.0)]).result for _ in range(2)]
    weights = [*quarters(cell.projection.filter), *quarters(cell.recurrence.filter)]
    operands = [cell.projection.x, *weights, None, None, None, *biases, None, None, *states, None, None, None, None]
    return b.op(SequenceLstm, *operands, fused_activation_function="TANH", time_major=True)
