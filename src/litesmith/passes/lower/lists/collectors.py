"""Cheaper forms for a list that only accumulates a loop's results, one element in each iteration."""

from __future__ import annotations

from litesmith.dialects import tf
from litesmith.dialects.common import Span
from litesmith.dialects.common.control import Loop
from litesmith.dialects.tf import TfBuilder, lists
from litesmith.ir import Op, Value, dims
from litesmith.passes.canonicalize.control.induction import Counter, counter, trip_count
from litesmith.passes.canonicalize.control.regions import add_variable, remove_results, replace_op


def simplify_collectors(loop: Loop) -> None:
    for index in reversed(range(len(loop.operands))):
        reserve = loop.operands[index].made_by(lists.TensorListReserve)
        write = loop.body.results[index].made_by(lists.TensorListSetItem)
        if reserve is None or write is None or write.source is not loop.body.arguments[index]:
            continue
        if loop.condition.arguments[index].users or not (write.source.has_one_use and write.result.has_one_use):
            continue
        position, size = counter(loop, write.index), reserve.num_elements
        if position != Counter(first=0, step=1):
            continue
        readers = list(loop.results[index].users)
        grows = write.grows and size.uniform == 0
        is_full = (size.is_known or size.content is not None) and size.elements[0] == trip_count(loop)
        only_concats = all(isinstance(op, lists.TensorListConcatV2) and not op.results[1].users for op in readers)
        if is_full and size.uniform != 1 and all(map(_takes_only_the_last, readers)):
            _keep_the_last(loop, index, write)
        elif (grows or is_full) and only_concats:
            _append(loop, index, write, write.item)
        elif grows and all(isinstance(reader, lists.TensorListStack) for reader in readers):
            _append(loop, index, write, TfBuilder.before(write).expand_dims(write.item, 0))


def _takes_only_the_last(reader: Op) -> bool:
    return isinstance(reader, lists.TensorListStack) and all(
        isinstance(user, tf.StridedSlice)
        and user.x is reader.result
        and user.x.type.dims is not None
        and user.begin.is_known
        and (span := user.spans[0]) is not None
        and span._replace(end=None) == Span(-1, dropped=True)
        for user in reader.result.users
    )


def _keep_the_last(loop: Loop, index: int, write: lists.TensorListSetItem) -> None:
    """Shrinks a list that is only read as stack(list)[-1] to one element, which each iteration overwrites."""
    b, start = TfBuilder.before(loop), loop.operands[index]
    assert isinstance(start.producer, lists.TensorListReserve)
    loop.set_operand(index, b.op(lists.TensorListReserve, start.producer.element_shape, b.ints(1), type=start.type))
    write.set_operand(1, b.ints(0))
    write.attrs[lists.TensorListSetItem.grows.name] = False
    for stack in loop.results[index].users:
        stack.attrs["num_elements"] = 1
        stack.result.type = stack.result.type.with_shape((1, *stack.result.shape[1:]))
        stack.result.name = ""


def _append(loop: Loop, index: int, write: lists.TensorListSetItem, piece: Value) -> None:
    """Replaces the list with a loop-carried tensor that starts empty, and to which each iteration appends `piece`."""
    shape = piece.type.dims
    if not shape or not all(isinstance(size, int) for size in shape[1:]):
        return
    empty = TfBuilder.before(loop).full((0, *map(dims.static, shape[1:])), 0, piece.dtype)
    place = add_variable(loop, empty, piece.type.with_shape((dims.unknown(), *shape[1:])))
    loop.body.terminator.set_operand(place, TfBuilder.before(write).concat([loop.body.arguments[place], piece], 0))
    for reader in list(loop.results[index].users):
        replace_op(reader, [loop.results[place]])
    remove_results(loop, {index})
    write.erase()
