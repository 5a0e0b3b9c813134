"""Forwards values written to a list to the ops that read them, so that the list needs no storage."""

from __future__ import annotations

from litesmith.dialects.tf import Range, TfBuilder, lists
from litesmith.ir import Dim, Outcome, Patterns, Skip, Value
from litesmith.ir.dtypes import I64
from litesmith.passes.lower.lists.storage import counts_up_to

SHORTCUTS = Patterns(TfBuilder)

_NOT_WRITTEN = Skip("it may read an element that no known write has set")


@SHORTCUTS.on(lists.TensorListScatterIntoExistingList, lists.TensorListScatterV2)
def scatter_of_every_row(
    op: lists.TensorListScatterIntoExistingList | lists.TensorListScatterV2, b: TfBuilder
) -> Outcome:
    """scatter(a new list, range(n), tensor) -> from_tensor(tensor)"""
    maker = op if isinstance(op, lists.TensorListScatterV2) else op.source.made_by(lists.TensorListReserve)
    if maker is None:
        return None
    if not counts_up_to(op.indices, rows := op.tensor.shape[0]) or maker.num_elements.elements[0] not in (-1, 0, rows):
        return Skip("it does not fill the whole list in order")
    return b.op(lists.TensorListFromTensor, op.tensor, maker.element_shape, type=maker.result.type)


@SHORTCUTS.on(lists.TensorListGather)
def gather_of_every_element(op: lists.TensorListGather, b: TfBuilder) -> Outcome:
    """gather(list, range(length(list))) -> stack(list)"""
    span = op.indices.made_by(Range)
    length = span.limit.made_by(lists.TensorListLength) if span else None
    if span and length and length.source is op.source and (span.start.uniform, span.delta.uniform) == (0, 1):
        return b.op(lists.TensorListStack, op.source, op.element_shape, type=op.result.type)
    return None if span is None else Skip("the range is not that of the whole list")


@SHORTCUTS.on(lists.TensorListGetItem)
def read_written_item(op: lists.TensorListGetItem, b: TfBuilder) -> Outcome:
    """get(set(list, i, x), i) -> x, and get(from_tensor(tensor), i) -> tensor[i]"""
    source = op.source
    while write := source.made_by(lists.TensorListSetItem):
        if write.index is op.index or write.index.scalar_int == op.index.scalar_int:
            return write.item
        source = write.source
    origin = source.made_by(lists.TensorListFromTensor)
    return b.gather(origin.tensor, op.index) if origin else _NOT_WRITTEN


@SHORTCUTS.on(lists.TensorListStack, lists.TensorListGather)
def stack_written_items(op: lists.TensorListStack | lists.TensorListGather, b: TfBuilder) -> Outcome:
    items = _written_items(op.source)
    if items and isinstance(op, lists.TensorListGather):
        items = [items[index] for index in op.indices.ints] if set(op.indices.ints) <= set(range(len(items))) else []
    return b.pack(items) if items else _NOT_WRITTEN


@SHORTCUTS.on(lists.TensorListConcatV2)
def join_written_items(op: lists.TensorListConcatV2, b: TfBuilder) -> Outcome:
    items = _written_items(op.source)
    return [b.concat(items, 0), b.cast(b.pack([b.dim(item, 0) for item in items]), I64)] if items else _NOT_WRITTEN


def _written_items(version: Value) -> list[Value]:
    """The elements of a list if all of them were written at constant indices, and otherwise an empty list."""
    written: dict[Dim, Value] = {}
    while write := version.made_by(lists.TensorListSetItem):
        written.setdefault(write.index.scalar_int, write.item)
        version = write.source
    reserve = version.made_by(lists.TensorListReserve)
    if reserve is None or reserve.num_elements.scalar_int > len(written) or set(written) != set(range(len(written))):
        return []
    return [written[index] for index in range(len(written))]
