"""Works around the kernels of LiteRT that fail on a tensor with no elements."""

from __future__ import annotations

from litesmith.dialects import common, tfl
from litesmith.dialects.common.control import Loop
from litesmith.dialects.common.scattering import DynamicUpdateSlice
from litesmith.ir import Module, Op, Sym, Value, dims
from litesmith.ir.core import replace_uses
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.passes.legalize import is_sized_while_running

_MOST_SLICES = 8  # More are the steps of an unrolled sequence, and a slice for each would be slow.


def allow_empty_tensors(module: Module) -> None:
    for op in module.walk():
        if isinstance(op, Loop) and op.dialect == "tfl":
            for index in range(len(op.operands)):
                _give_room_for_a_row(op, index)
        elif isinstance(op, common.Reverse) and op.dialect == "tfl":
            _reverse_by_slicing(op)
        elif isinstance(op, common.Unpack) and op.dialect == "tfl":
            _unpack_by_slicing(op)
    for function in module.entries:
        for index in range(len(function.body.results)):
            _copy_into_the_arena(function.body.terminator, index)


def _may_be_zero(size: dims.Dim) -> bool:
    if isinstance(size, Sym) and size.atom is not None and size.atom.kind == "max":
        return all(map(_may_be_zero, size.atom.args))
    return not dims.is_nonnegative(size - 1)


def _give_room_for_a_row(loop: Loop, index: int) -> None:
    """Gives a loop's output at least one row. LiteRT prepares the body even for no turns, and a row must fit."""
    start, inner, result = loop.operands[index], loop.body.arguments[index], loop.results[index]
    if not start.type.dims or not _may_be_zero(start.shape[0]) or not (writes := _writes(loop, index)):
        return
    b = tfl.TflBuilder.before(loop)
    length, fill = b.dim(start, 0), start.made_by(common.Fill)
    if fill is not None:
        roomy = b.fill(b.maximum(fill.shape, [1] + [0] * (start.rank - 1)), fill.value)
    else:
        roomy = b.pad(start, [(0, b.maximum(b.sub(1, length), 0)), *[(0, 0)] * (start.rank - 1)])
    rows = dims.maximum(start.shape[0], 1)
    loop.set_operand(index, roomy)
    whole, roomy.type = result.type, start.type
    for value in (roomy, inner, loop.condition.arguments[index], result, *(write.result for write in writes)):
        value.type = value.type.with_shape((rows, *(value.type.dims or start.shape)[1:]))
    if users := list(result.users):
        cut = tfl.TflBuilder.after(loop).index(result, slice(None, length))
        cut.type, cut.name, result.name = whole, result.name, ""
        replace_uses(result, cut, users)


def _writes(loop: Loop, index: int) -> list[Op]:
    """The updates that make the next turn's value of a variable, if the loop does nothing else with it."""
    value: Value = loop.body.arguments[index]
    writes: list[Op] = []
    while value.has_one_use and isinstance(write := value.only_user, DynamicUpdateSlice) and write.x is value:
        writes.append(write)
        value = write.result
    is_all = value.has_one_use and value is loop.body.results[index] and not loop.condition.arguments[index].users
    return writes if is_all else []


def _reverse_by_slicing(op: common.Reverse) -> None:
    """Reverses by a strided slice, because REVERSE_V2 crashes the process on an empty tensor."""
    if op.x.type.dims is None or not op.axes.is_known or not any(map(_may_be_zero, op.x.shape)):
        return
    axes = {axis % op.x.rank for axis in op.axes.ints}
    b, reverse, shape = tfl.TflBuilder.before(op), op.x, op.x.shape
    if op.x.rank <= 5:
        reverse = b.index(op.x, *(slice(None, None, -1 if axis in axes else 1) for axis in range(op.x.rank)))
    else:  # A slice takes no more axes.
        for axis in sorted(axes):
            grouped = b.reshape(
                reverse, [dims.product(shape[:axis]), shape[axis], dims.product(shape[axis + 1 :])], op.x
            )
            reverse = b.reshape(b.index(grouped, slice(None), slice(None, None, -1)), b.shape(op.x))
    reverse.type = op.result.type
    replace_op(op, [reverse])


def _unpack_by_slicing(op: common.Unpack) -> None:
    """Unpacks by slices, because UNPACK rejects an empty tensor, such as the boxes of an image with none."""
    if op.x.type.dims and op.x.rank <= 5 and len(op.results) <= _MOST_SLICES and any(map(_may_be_zero, op.x.shape)):
        b, axis = tfl.TflBuilder.before(op), op.axis % op.x.rank
        whole = [slice(None)] * (op.x.rank - 1)
        parts = [b.index(op.x, *whole[:axis], index, *whole[axis:]) for index in range(len(op.results))]
        for part, result in zip(parts, op.results, strict=True):
            part.type = result.type
        replace_op(op, parts)


def _copy_into_the_arena(end: Op, index: int) -> None:
    """Copies an output. LiteRT's Python API cannot read an empty one that a kernel allocated while it ran."""
    value = end.operands[index]
    op = value.producer
    if op is None or not is_sized_while_running(op) or value.type.is_static or value.type.dims is None:
        return
    has_constant_bounds = isinstance(op, (common.Slice, common.StridedSlice)) and all(
        x.is_known for x in op.operands[1:]
    )
    if any(map(_may_be_zero, value.shape)) and value.dtype.bits and not has_constant_bounds:
        b = tfl.TflBuilder.before(end)
        copy = b.create(tfl.Transpose, [value, b.ints(range(value.rank))], types=[value.type]).result
        copy.name, value.name = value.name, ""
        end.set_operand(index, copy)
