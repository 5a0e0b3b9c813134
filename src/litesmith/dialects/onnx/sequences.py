"""ONNX's sequences: immutable lists of tensors of one element type. At run time one is a handle to a tuple."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import ClassVar, TypeVar

import numpy as np

from litesmith.dialects.common import ScalarResult, normal_axis, requested_shape
from litesmith.dialects.common.control import common_shape
from litesmith.dialects.common.state import handle_to, held_type
from litesmith.dialects.onnx.base import OnnxOp, sequence_of
from litesmith.dialects.onnx.control import If, Iteration
from litesmith.dialects.onnx.shapes import Identity
from litesmith.dialects.onnx.slicing import joined_shape, split_into
from litesmith.formats.limits import PARTS
from litesmith.ir import (
    Array,
    Attr,
    Dim,
    DType,
    Op,
    Operand,
    Operands,
    OptionalOperand,
    Shape,
    Unknown,
    Value,
    dims,
    dtypes,
)

T = TypeVar("T")


class SequenceOp(OnnxOp):
    is_foldable = False


class MakesSequence(ScalarResult, SequenceOp):
    def infer_dtype(self) -> DType:
        return sequence_of(self.operands[0].dtype).dtype


class SequenceEmpty(MakesSequence, name="onnx.SequenceEmpty"):
    dtype = Attr[DType](dtypes.F32)

    def infer_dtype(self) -> DType:
        return sequence_of(self.dtype).dtype

    def evaluate(self) -> Array:
        return handle_to(())


class SequenceConstruct(MakesSequence, name="onnx.SequenceConstruct"):
    items = Operands()

    def verify(self) -> None:
        if len({item.dtype for item in self.items}) != 1:
            raise self.invalid("requires one or more operands of one element type")

    def evaluate(self, *items: Array) -> Array:
        return handle_to(items)


class SplitToSequence(MakesSequence, name="onnx.SplitToSequence"):
    """`split` is a list of lengths, or the length of all but the last part. Without it each part is one slice."""

    x = Operand(0)
    split = OptionalOperand(1)
    axis = Attr(0)
    keepdims = Attr(True)

    @property
    def drops_axis(self) -> bool:
        return self.split is None and not self.keepdims

    @property
    def lengths(self) -> Shape:
        """The length of each part. Raises `Unknown` if their number is not known."""
        if self.split is not None and self.split.rank:
            return requested_shape(self.split)
        size = dims.static(self.x.shape[normal_axis(self, self.axis, self.x.rank)])
        return self._chunks(size, 1 if self.split is None else self.split.scalar_int)

    def _chunks(self, size: int, length: int) -> tuple[int, ...]:
        if length < 1:
            raise self.invalid(f"cannot make parts of length {length}")
        PARTS.check(size // length)
        return tuple(min(length, size - start) for start in range(0, size, length))

    def part_shape(self, length: Dim) -> Shape:
        axis = normal_axis(self, self.axis, self.x.rank)
        return (*self.x.shape[:axis], *[length] * (not self.drops_axis), *self.x.shape[axis + 1 :])

    def evaluate(self, x: Array, split: Array | None = None) -> Array:
        if split is None:
            rows = np.moveaxis(x, self.axis, 0)
            return handle_to(
                tuple(np.expand_dims(row, self.axis) if self.keepdims else np.asarray(row) for row in rows)
            )
        lengths = split.tolist() if split.ndim else self._chunks(x.shape[self.axis], split.item())
        return handle_to(tuple(split_into(x, lengths, self.axis)))


class ReadsSequence(SequenceOp):
    sequence = Operand(0)

    def verify(self) -> None:
        if not self.sequence.dtype.subtypes:
            raise self.invalid(f"requires a sequence, but found {self.sequence.type}")

    def infer_dtype(self) -> DType:
        return held_type(self.sequence).dtype


class ChangesSequence(ScalarResult, ReadsSequence):
    position: ClassVar[OptionalOperand]

    @property
    def known_position(self) -> int | None:
        return None if self.position is None else self.position.scalar_int

    def infer_dtype(self) -> DType:
        return self.sequence.dtype

    def changed(self, items: list[T], position: int | None, *added: T) -> list[T]:
        """`items` after the change. They may be arrays, values or shapes."""
        raise NotImplementedError

    def place(self, position: int, length: int, *, may_be_end: bool = False) -> int:
        if not -length <= position < length + may_be_end:
            raise self.invalid(f"has the position {position}, which lies outside a sequence of {length}")
        return position + length if position < 0 else position


class SequenceInsert(ChangesSequence, name="onnx.SequenceInsert"):
    item = Operand(1)
    position = OptionalOperand(2)

    def verify(self) -> None:
        super().verify()
        if self.item.dtype != held_type(self.sequence).dtype:
            raise self.invalid(f"cannot put a {self.item.type} into a {self.sequence.dtype}")

    def changed(self, items: list[T], position: int | None, *added: T) -> list[T]:
        place = len(items) if position is None else self.place(position, len(items), may_be_end=True)
        return [*items[:place], *added, *items[place:]]

    def evaluate(self, sequence: Array, item: Array, position: Array | None = None) -> Array:
        return handle_to(
            tuple(self.changed(list(sequence.item()), None if position is None else position.item(), item))
        )


class SequenceErase(ChangesSequence, name="onnx.SequenceErase"):
    position = OptionalOperand(1)

    def changed(self, items: list[T], position: int | None, *added: T) -> list[T]:
        place = self.place(-1 if position is None else position, len(items))
        return items[:place] + items[place + 1 :]

    def evaluate(self, sequence: Array, position: Array | None = None) -> Array:
        return handle_to(tuple(self.changed(list(sequence.item()), None if position is None else position.item())))


class SequenceAt(ReadsSequence, name="onnx.SequenceAt"):
    position = Operand(1)

    def infer_shape(self) -> Shape | None:
        with contextlib.suppress(Unknown, IndexError):
            return item_shapes(self.sequence)[self.position.scalar_int]
        return any_item_shape(self)

    def evaluate(self, sequence: Array, position: Array) -> Array:
        return np.asarray(sequence.item()[position.item()])


class SequenceLength(ScalarResult, ReadsSequence, name="onnx.SequenceLength"):
    def infer_dtype(self) -> DType:
        return dtypes.I64

    def infer_content(self) -> Array:
        return np.array(len(item_shapes(self.sequence)), object)

    def evaluate(self, sequence: Array) -> int:
        return len(sequence.item())


class ConcatFromSequence(ReadsSequence, name="onnx.ConcatFromSequence"):
    axis = Attr[int]()
    new_axis = Attr(False)

    def infer_shape(self) -> Shape | None:
        try:
            shapes = item_shapes(self.sequence)
        except Unknown:
            shapes = [any_item_shape(self), None]  # The None leaves the length unknown.
        if self.new_axis:
            shapes = [None if shape is None else self._with_new_axis(shape) for shape in shapes]
        return joined_shape(self, shapes, self.axis)

    def _with_new_axis(self, shape: Shape) -> Shape:
        axis = normal_axis(self, self.axis, len(shape) + 1)
        return (*shape[:axis], 1, *shape[axis:])

    def evaluate(self, sequence: Array) -> Array:
        return np.asarray((np.stack if self.new_axis else np.concatenate)(sequence.item(), self.axis))


def item_shapes(sequence: Value) -> list[Shape | None]:
    """The shape of each item. Raises `Unknown` unless straight-line code with known positions makes the sequence."""
    changes = []
    while isinstance(op := sequence.producer, (ChangesSequence, Identity)):
        changes += [op] if isinstance(op, ChangesSequence) else []
        sequence = op.operands[0]
    shapes: list[Shape | None]
    if isinstance(op, SplitToSequence):
        shapes = list(map(op.part_shape, op.lengths))
    elif isinstance(op, MakesSequence):
        shapes = [item.type.dims for item in op.operands]
    else:
        raise Unknown("the length of a sequence is known only at run time")
    for change in reversed(changes):
        added = [change.item.type.dims] if isinstance(change, SequenceInsert) else []
        shapes = change.changed(shapes, change.known_position, *added)
    return shapes


def any_item_shape(reader: ReadsSequence) -> Shape | None:
    """What the shapes of all tensors that can get into a sequence share. Dynamic sizes may differ between items."""
    shapes: list[Shape | None] = []
    seen: set[Value] = set()
    pending: list[tuple[Value, Op]] = [(reader.sequence, reader)]
    while pending:
        sequence, user = pending.pop()
        if sequence in seen:
            continue
        seen.add(sequence)
        op = sequence.producer
        if isinstance(op, SplitToSequence):
            shapes.append(op.part_shape(1 if op.split is None else dims.unknown()))
        elif isinstance(op, MakesSequence):
            shapes += [item.type.dims for item in op.operands]
        else:
            shapes += [op.item.type.dims] if isinstance(op, SequenceInsert) else []
            pending += _earlier_versions(sequence, user)
    shape = common_shape(shapes)
    return shape and tuple(size if isinstance(size, int) else dims.unknown() for size in shape)


def _earlier_versions(sequence: Value, user: Op) -> Iterator[tuple[Value, Op]]:
    """The sequences that flow into this one, each with the op that hands it on."""
    op = sequence.producer
    if isinstance(op, (ChangesSequence, Identity)):
        yield op.operands[0], op
    elif isinstance(op, If):
        yield from ((region.results[op.results.index(sequence)], region.terminator) for region in op.regions)
    else:
        loop = op or user.parent
        while op is None and loop is not None and sequence not in loop.regions[0].arguments:
            loop = loop.parent
        if not isinstance(loop, Iteration):
            raise Unknown("it is not known what a sequence holds")
        index = (loop.variables if op is None else loop.results).index(sequence)
        yield loop.starts[index], loop
        yield loop.yielded[index], loop.body.terminator
