"""Replaces a loop that is a plain LSTM by the fused builtin.

In float, the kernel does a small product for each gate and step. That beats a loop only while the loop's own overhead
dominates: for one sequence at a time, and few units. Its state lives in tensors that it overwrites and that keep
their contents between calls, so FILL ops have to clear them on every call.
"""

from __future__ import annotations

import contextlib
from typing import NamedTuple, TypeVar

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.control import While
from litesmith.dialects.tfl.recurrent import SequenceLstm
from litesmith.ir import Module, Op, Shape, Unknown, Value, define_pass, erase_dead_ops
from litesmith.ir.dtypes import F32
from litesmith.passes.canonicalize.control.induction import Counter, counter, runs_at_least_once, trip_count
from litesmith.passes.canonicalize.control.regions import inner_first
from litesmith.passes.matching import is_real_constant, plain
from litesmith.passes.optimize.rnn.outputs import outputs_of
from litesmith.targets.tuning import XNNPACK

OpT = TypeVar("OpT", bound=Op)

_SWAP = (1, 0, 2)


class LstmLoop(NamedTuple):
    """A loop that starts from zeros, and of which only the last output and the sequence of outputs are used."""

    loop: While
    projection: tfl.FullyConnected  # Of all steps' inputs, before the loop.
    recurrence: tfl.FullyConnected
    gates: list[tuple[int, float]]  # For i, f, c and o: which quarter of the weights, and what is added to its bias.
    is_backward: bool
    hidden: Value  # Each step's output, in the loop's body.
    cell: Value
    last: Value  # The loop's result that is the last output.

    @property
    def arithmetic(self) -> list[Op]:
        """The ops that compute with real numbers, as opposed to moving them."""
        inner = (op for op in self.loop.body if op.is_elementwise and op.result.dtype is F32)
        return [self.projection, self.recurrence, *inner]

    def is_small(self, most_units: int) -> bool:
        batch, units = self.hidden.type.static_shape
        return batch == 1 and units <= most_units


class FusedLoop(NamedTuple):
    """What `fuse_loop` did."""

    op: Op
    made: list[Op]
    replaced: list[tuple[Value, Value]]  # Each old value, and the one that took its place.


@define_pass("tfl-fuse-lstm")
def fuse_lstms(module: Module, *, most_units: int = XNNPACK.fused_lstm_units) -> None:
    """Turns small LSTM loops that start from zeros into unidirectional_sequence_lstm."""
    for loop in inner_first(module, While):
        if (found := match_loop(loop)) and not found.is_backward and found.is_small(most_units):
            fuse_loop(found)


def match_loop(loop: While) -> LstmLoop | None:
    """The loop as an LSTM, if the fused op can stand for it. Its batch size has to be fixed."""
    for output in loop.body.arguments:
        with contextlib.suppress(Unknown):
            return _match(loop, output)
    return None


def fuse_loop(found: LstmLoop) -> FusedLoop:
    """Replaces the loop. A batch-major sequence is read and written as it is, without the loop's copies."""
    loop, b = found.loop, TflBuilder.before(found.loop)
    assert loop.block is not None
    block, x = loop.block, found.projection.x
    earlier = set(block)
    if swap := x.producer if x.producer and _swaps_batch_and_time(x.producer) else None:
        x = swap.operands[0]
    time_axis = int(swap is not None)
    op = _lstm(b, found, b.reverse(x, time_axis) if found.is_backward else x, time_major=swap is None)
    outputs = b.reverse(op.result, time_axis) if found.is_backward else op.result
    replaced = [(found.last, _last_step(b, op.result, time_axis))] if found.last.users else []
    for stack in (result for result in loop.results if result.users and result is not found.last):
        for user in list(stack.users):
            if swap and _swaps_batch_and_time(user):
                replaced.append((user.result, outputs))
            elif isinstance(user, tfl.Reshape) and stack.shape[1] == 1:
                user.set_operand(0, outputs)
        replaced.append((stack, _time_major(b, outputs) if swap else outputs))
    for old, new in replaced:
        if old.users:
            new.name = new.name or old.name
            old.replace_with(new)
    erase_dead_ops(block.ops())
    return FusedLoop(op, [each for each in block if each not in earlier and each.operands], replaced)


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


def _match(loop: While, output: Value) -> LstmLoop:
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
    _require(output.rank == 2 and output.type == cell.type and output.dtype is F32 and recurrence.x is output)
    (batch, units), steps = output.type.static_shape, projection.result.shape[0]
    _require(gather.axis == 0 and projection.parent is not loop and projection.result.shape[1:] == (batch, 4 * units))
    _require(projection.keep_num_dims and recurrent.shape == (batch, 4 * units))
    _require(all(is_real_constant(v) for op in (projection, recurrence) for v in (op.filter, op.bias) if v))
    _require(all(loop.operands[loop.body.arguments.index(state)].uniform == 0 for state in (output, cell)))
    time = counter(loop, gather.indices)
    _require(time in (Counter(0, 1), Counter(steps - 1, -1)) and trip_count(loop) == steps and not loop.effect)
    last = loop.results[loop.body.arguments.index(output)]
    stacks = [
        loop.results[each.variable]
        for each in outputs_of(loop)
        if counter(loop, each.position) == time
        and (reshape := each.row.made_by(common.Reshaping)) is not None
        and reshape.x is returned[output]
        and loop.operands[each.variable].shape == (steps, batch, units)
    ]
    _require(all(result is last or result in stacks for result in loop.results if result.users))
    _require(not last.users or runs_at_least_once(loop))
    gates = [(quarter, shift) for quarter, (_, shift) in zip(quarters, parts, strict=True)]
    return LstmLoop(loop, projection, recurrence, gates, time != Counter(0, 1), returned[output], new_cell, last)


def _quarter(part: Value) -> tuple[Value, int]:
    """The row of which `part` is a quarter, and which one it is."""
    cut = plain(part, common.Split) or _producer(part, common.Slice)
    units = part.type.static_shape[-1]
    start = cut.results.index(part) * units if isinstance(cut, common.Split) else cut.begin.ints[-1]
    _require(cut.x.shape == (*part.shape[:-1], 4 * units) and start % units == 0)
    return cut.x, start // units


def _without_shift(value: Value) -> tuple[Value, float]:
    add = plain(value, tfl.Add)
    return (add.x, add.y.uniform) if add and add.y.uniform is not None and add.x.type == value.type else (value, 0.0)


def _swaps_batch_and_time(op: Op) -> bool:
    """Whether `op` swaps the first two of three axes, as a reshape can if one of them has size 1."""
    if isinstance(op, common.Transpose):
        return op.perm.is_known and op.permutation == _SWAP
    shape = op.x.type.dims if isinstance(op, common.Reshaping) else None
    return shape is not None and len(shape) == 3 and 1 in shape[:2] and op.result.type.dims == _swapped(shape)


def _swapped(shape: Shape) -> Shape:
    return tuple(shape[axis] for axis in _SWAP)


def _last_step(b: TflBuilder, outputs: Value, axis: int) -> Value:
    """GATHER needs less arena than STRIDED_SLICE, but cannot count from the end."""
    steps = outputs.shape[axis]
    return b.gather(outputs, steps - 1, axis) if isinstance(steps, int) else b.along(outputs, axis, -1)


def _time_major(b: TflBuilder, outputs: Value) -> Value:
    return b.reshape(outputs, _swapped(outputs.shape)) if 1 in outputs.shape[:2] else b.transpose(outputs, _SWAP)


def _lstm(b: TflBuilder, found: LstmLoop, x: Value, *, time_major: bool) -> Op:
    batch, units = found.hidden.type.static_shape

    def quarters(value: Value) -> list[Value]:
        return [b.index(value, slice(part * units, (part + 1) * units)) for part, _ in found.gates]

    bias = b.full([4 * units], 0, F32)
    for layer in (found.projection, found.recurrence):
        bias = b.add(bias, layer.bias) if layer.bias else bias
    biases = [b.add(part, shift) for part, (_, shift) in zip(quarters(bias), found.gates, strict=True)]
    states = [b.create(tfl.Fill, [b.ints([batch, units]), b.constant(0.0)]).result for _ in range(2)]
    weights = [*quarters(found.projection.filter), *quarters(found.recurrence.filter)]
    operands = [x, *weights, None, None, None, *biases, None, None, *states, None, None, None, None]
    made = b.op(SequenceLstm, *operands, fused_activation_function="TANH", time_major=time_major).producer
    assert made is not None
    return made
