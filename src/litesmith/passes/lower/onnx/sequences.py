"""Sequences. One whose items are known at compile time vanishes, and any other becomes a tf list."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import onnx
from litesmith.dialects.common import normal_axis
from litesmith.dialects.common.state import held_type
from litesmith.dialects.onnx import sequences
from litesmith.dialects.tf import TfBuilder, lists
from litesmith.dialects.tf.control import WhileRegion, Yield
from litesmith.ir import Block, Outcome, Patterns, Skip, Type, Unknown, Value, dims, dtypes
from litesmith.passes.lower.onnx.rules import RULES

AS_LISTS = Patterns(TfBuilder)
"""The rules for the sequences that `RULES` have left."""

_IN_THE_MIDDLE = Skip("it changes a sequence of dynamic length elsewhere than at its end")


def _items(sequence: Value) -> list[Value]:
    if not isinstance(op := sequence.producer, (sequences.SequenceConstruct, sequences.SequenceEmpty)):
        raise Unknown("the length of a sequence is known only at run time")
    return list(op.operands)


def _sequence(b: TfBuilder, items: list[Value], like: Value) -> Value:
    if items:
        return b.op(sequences.SequenceConstruct, *items)
    return b.op(sequences.SequenceEmpty, dtype=held_type(like).dtype)


@RULES.on(sequences.SplitToSequence)
def split_into_known_items(op: sequences.SplitToSequence, b: TfBuilder) -> Outcome:
    lengths = op.lengths
    if not lengths or op.drops_axis:
        return _sequence(b, b.unpack(op.x, op.axis % op.x.rank) if lengths else [], op.result)
    sizes = op.split if op.split is not None and op.split.rank else b.constant(np.array(lengths), dtypes.I64)
    return _sequence(b, b.results(onnx.Split, op.x, sizes, axis=op.axis, num_outputs=len(lengths)), op.result)


@RULES.on(sequences.ChangesSequence)
def change_known_items(op: sequences.ChangesSequence, b: TfBuilder) -> Outcome:
    added = [op.item] if isinstance(op, sequences.SequenceInsert) else []
    return _sequence(b, op.changed(_items(op.sequence), op.known_position, *added), op.result)


@RULES.on(sequences.SequenceAt)
def pick_known_item(op: sequences.SequenceAt, b: TfBuilder) -> Outcome:
    items, position = _items(op.sequence), op.position.scalar_int
    return items[position] if -len(items) <= position < len(items) else Skip("its position lies outside the sequence")


@RULES.on(sequences.SequenceLength)
def count_known_items(op: sequences.SequenceLength, b: TfBuilder) -> Outcome:
    return b.constant(len(_items(op.sequence)), dtypes.I64)


@RULES.on(sequences.ConcatFromSequence)
def join_known_items(op: sequences.ConcatFromSequence, b: TfBuilder) -> Outcome:
    if not (items := _items(op.sequence)):
        return Skip("its sequence is empty")
    return b.pack(items, op.axis % op.result.rank) if op.new_axis else b.op(onnx.Concat, *items, axis=op.axis)


@AS_LISTS.on(sequences.SequenceEmpty, sequences.SequenceConstruct)
def make_list(op: sequences.MakesSequence, b: TfBuilder) -> Outcome:
    made = b.op(lists.TensorListReserve, b.ints(-1), b.ints(len(op.operands)), type=op.result.type)
    for index, item in enumerate(op.operands):
        made = b.op(lists.TensorListSetItem, made, b.ints(index), item)
    return made


@AS_LISTS.on(sequences.SplitToSequence)
def split_into_list(op: sequences.SplitToSequence, b: TfBuilder) -> Outcome:
    axis = normal_axis(op, op.axis, op.x.rank)
    if op.split is None or (op.split.rank == 0 and op.split.uniform == 1):
        rows = b.move_axis(op.x, axis, 0)
        rows = rows if op.drops_axis else b.expand_dims(rows, axis + 1)
        return b.op(lists.TensorListFromTensor, rows, b.ints(-1), type=op.result.type)
    if axis:
        return Skip("it makes a dynamic number of parts along another axis than the first")
    lengths = b.ints(op.split)
    if not lengths.rank:
        lengths = b.minimum(b.sub(b.dim(op.x, 0), b.range(0, b.dim(op.x, 0), lengths)), lengths)
    return b.op(lists.TensorListSplit, op.x, b.ints(-1), lengths, type=op.result.type)


@AS_LISTS.on(sequences.SequenceInsert)
def append_to_list(op: sequences.SequenceInsert, b: TfBuilder) -> Outcome:
    return _IN_THE_MIDDLE if op.position else b.op(lists.TensorListPushBack, op.sequence, op.item)


@AS_LISTS.on(sequences.SequenceErase)
def shorten_list(op: sequences.SequenceErase, b: TfBuilder) -> Outcome:
    if op.position is not None and op.position.uniform != -1:
        return _IN_THE_MIDDLE
    return b.op(lists.TensorListResize, op.sequence, b.sub(b.op(lists.TensorListLength, op.sequence), 1))


@AS_LISTS.on(sequences.SequenceAt)
def read_list(op: sequences.SequenceAt, b: TfBuilder) -> Outcome:
    position = b.ints(b.reshape(op.position, ()))
    position = b.where(b.less(position, 0), b.add(position, b.op(lists.TensorListLength, op.sequence)), position)
    return b.op(lists.TensorListGetItem, op.sequence, position, b.ints(-1))


@AS_LISTS.on(sequences.SequenceLength)
def measure_list(op: sequences.SequenceLength, b: TfBuilder) -> Outcome:
    return b.cast(b.op(lists.TensorListLength, op.sequence), dtypes.I64)


@AS_LISTS.on(sequences.ConcatFromSequence)
def join_list(op: sequences.ConcatFromSequence, b: TfBuilder) -> Outcome:
    rank, dtype = op.result.rank, op.result.dtype
    axis = op.axis % rank
    if op.new_axis:
        stack = b.op(lists.TensorListStack, op.sequence, b.ints(-1), type=Type(dtype, dims.unknown_shape(rank)))
        return b.move_axis(stack, 0, axis)
    if axis == 0:
        return b.op(lists.TensorListConcatV2, op.sequence, b.ints(-1), b.constant([], dtypes.I64))
    # The items may differ in length, and lists join those only along their first axis. So a loop joins them.
    joined = Type(dtype, dims.unknown_shape(rank))
    length = b.op(lists.TensorListLength, op.sequence)
    condition, body = Block([length.type, joined]), Block([length.type, joined])

    def item(builder: TfBuilder, index: Value) -> Value:
        return builder.op(lists.TensorListGetItem, op.sequence, index, b.ints(-1), type=joined.with_fresh_symbols())

    b.at(condition).create(Yield, [b.at(condition).less(condition.arguments[0], length)])
    inside, (index, total) = b.at(body), body.arguments
    inside.create(Yield, [inside.add(index, 1), inside.concat([total, item(inside, index)], axis)])
    return b.create(WhileRegion, [b.ints(1), item(b, b.ints(0))], regions=[condition, body]).results[1]
