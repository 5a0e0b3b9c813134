"""Finds the values that are versions of one list, and decides how that list is stored."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from litesmith.dialects import tf
from litesmith.dialects.common.control import Branching, Loop, common_shape
from litesmith.dialects.tf import lists
from litesmith.dialects.tf.tensor_arrays import WritesTensorArray
from litesmith.ir import Dim, Op, Shape, Value, dims
from litesmith.passes.canonicalize.shapes.sources import is_readable, sources_before
from litesmith.passes.lower.lists.storage import Layout

Links = dict[Value, list[Value]]


def find_links(root: Op) -> Links:
    """The graph that links each value to those that it flows to or from, through loops, branches and list updates."""
    links: Links = {}
    for op in root.walk():
        for first, *others in _versions(op):
            links.setdefault(first, []).extend(others)
            for other in others:
                links.setdefault(other, []).append(first)
    return links


def _versions(op: Op) -> Iterator[tuple[Value, ...]]:
    if isinstance(op, Loop):
        yield from zip(op.operands, op.condition.arguments, op.body.arguments, op.body.results, op.results, strict=True)
    elif isinstance(op, Branching):
        yield from zip(op.results, *(region.results for region in op.regions), strict=True)
    elif isinstance(op, (tf.PassThrough, tf.IdentityN, lists.ChangesList)):
        yield from list(zip(op.operands, op.results, strict=False))[: None if isinstance(op, tf.IdentityN) else 1]
    elif isinstance(op, (tf.ZerosLike, tf.AddN)) and op.result.dtype.is_handle:
        yield op.result, *op.operands
    elif isinstance(op, WritesTensorArray):
        yield op.flow, op.result


def linked_to(seed: Value, links: Links) -> list[Value]:
    found = {seed: None}
    pending = [seed]
    while pending:
        for value in links.get(pending.pop(), ()):
            if value not in found:
                found[value] = None
                pending.append(value)
    return list(found)


class Family(NamedTuple):
    """All the SSA values that are versions of one list."""

    values: list[Value]

    @property
    def makers(self) -> list[lists.MakesList]:
        return [value.producer for value in self.values if isinstance(value.producer, lists.MakesList)]

    @property
    def ops(self) -> list[Op]:
        return [*self.makers, *dict.fromkeys(user for value in self.values for user in value.users)]

    def is_closed(self, loop_arguments: set[Value]) -> bool:
        """Whether only list ops, control flow and gradients produce and use the list. It is no input or output."""
        known = (lists.ListOp, Loop, Branching, tf.PassThrough, tf.IdentityN, tf.ZerosLike, tf.AddN)
        return (
            all(isinstance(value.producer, known) or value in loop_arguments for value in self.values)
            and all(isinstance(op.parent if op.is_terminator else op, known) for op in self.ops)
            and all(maker.result.dtype.subtypes for maker in self.makers)
            and not self.makers[0].result.dtype.subtypes[0].dtype.is_handle
        )

    @property
    def written_shapes(self) -> list[Shape | None]:
        return [shape for op in self.ops for shape in _written_shape(op)]

    def layout(self) -> Layout | None:
        """How the list is stored, or None if the rank of its elements is not known yet."""
        declared = common_shape([lists.element_shape_of(maker.result, maker.element_shape) for maker in self.makers])
        written = self.written_shapes
        ranked = [shape for shape in (declared, *written) if shape is not None]
        if len(set(map(len, ranked))) != 1:
            return None
        rank = len(ranked[0])
        unknown = dims.unknown_shape(rank)
        observed = common_shape(written) or unknown
        element = [
            next((size for size in sizes if self._is_fixed(size)), None)
            for sizes in zip(declared or unknown, observed, strict=True)
        ]
        return Layout(self.makers[0].result.dtype.subtypes[0].dtype, tuple(element))

    def _is_fixed(self, size: Dim) -> bool:
        """Whether `size` is constant for the life of the list, because it can be read where the list is created."""
        return isinstance(size, int) or all(is_readable(size, sources_before(maker)) for maker in self.makers)


def _written_shape(op: Op) -> Iterator[Shape | None]:
    if isinstance(op, (lists.TensorListSetItem, lists.TensorListPushBack)):
        yield op.item.type.dims
    elif isinstance(
        op, (lists.TensorListFromTensor, lists.TensorListScatterV2, lists.TensorListScatterIntoExistingList)
    ):
        yield None if op.tensor.type.dims is None else op.tensor.shape[1:]
    elif isinstance(op, lists.TensorListSplit):
        yield None if op.tensor.type.dims is None else (dims.unknown(), *op.tensor.shape[1:])
