"""The representation of a list as plain tensors, and the ops that read and update it.

The elements are the rows of one tensor. If they may differ in size, each row is padded with zeros to the largest,
and a second tensor holds the shape of each element, with -1 for a size that no write has determined.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects.common import Size
from litesmith.dialects.tf import Range, TfBuilder
from litesmith.ir import Dim, DType, Type, Value, dims, op_class
from litesmith.ir.dtypes import I32, I64
from litesmith.passes.canonicalize.shapes.sources import sources_before


class Layout(NamedTuple):
    """`element` has the sizes that all elements share, and None on the axes where they may differ."""

    dtype: DType
    element: tuple[Dim | None, ...]

    @property
    def is_ragged(self) -> bool:
        return None in self.element

    def element_type(self) -> Type:
        return Type(self.dtype, tuple(dims.unknown() if size is None else size for size in self.element))

    def types(self) -> list[Type]:
        """The types of the tensors that store a list of any length."""
        rows = Type(self.dtype, (dims.unknown(), *self.element_type().shape))
        return [rows, Type(I32, (dims.unknown(), len(self.element)))] if self.is_ragged else [rows]


class Stored(NamedTuple):
    """One SSA version of a list, as the tensors that store it."""

    layout: Layout
    rows: Value
    shapes: Value | None = None

    @property
    def tensors(self) -> list[Value]:
        return [self.rows] if self.shapes is None else [self.rows, self.shapes]

    @staticmethod
    def reserved(b: TfBuilder, layout: Layout, length: Value, element_shape: Value) -> Stored:
        assert b.anchor is not None
        sources = sources_before(b.anchor).values()
        declared, capacity = [], []
        for axis, size in enumerate(layout.element):
            if size is None:
                declared.append(b.ints(b.index(element_shape, axis) if element_shape.type.dims else -1))
                capacity.append(b.maximum(declared[-1], 1))
            else:
                declared.append(b.size(size, *sources))
                capacity.append(declared[-1])
        shapes = b.broadcast_to(b.pack(declared), [length, len(declared)]) if layout.is_ragged else None
        return Stored(layout, _zeros(b, [length, *capacity], layout.dtype), shapes)

    @staticmethod
    def of_rows(b: TfBuilder, layout: Layout, tensor: Value) -> Stored:
        return Stored(layout, tensor, _shapes_of_rows(b, tensor, layout) if layout.is_ragged else None)

    @staticmethod
    def of_pieces(b: TfBuilder, layout: Layout, tensor: Value, lengths: Value) -> Stored:
        """A list of the pieces of `tensor`, split along its first axis by `lengths`."""
        lengths = b.ints(lengths)
        longest = b.maximum(b.max(lengths, 0), 0)
        positions = b.add(b.expand_dims(b.cumsum(lengths, 0, exclusive=True), 1), b.range(0, longest))
        rows = b.gather(tensor, b.minimum(positions, b.sub(b.dim(tensor, 0), 1)))
        if not layout.is_ragged:
            return Stored(layout, rows)
        rest = b.index(_shapes_of_rows(b, rows, layout), slice(None), slice(1, None))
        return Stored(layout, rows, b.concat([b.expand_dims(lengths, 1), rest], 1))

    def length(self, b: TfBuilder) -> Value:
        return b.dim(self.rows, 0)

    def with_item(self, b: TfBuilder, index: Value, item: Value, *, grows: bool) -> Stored:
        row = b.expand_dims(item, 0)
        if self.shapes is None and not grows and self.rows.shape[0] == 1:
            return self._replace(rows=row)
        stored = self._enlarged(b, b.add(index, 1) if grows else None, row)
        shapes = stored.shapes and _put(b, stored.shapes, b.expand_dims(b.shape(item), 0), index)
        return Stored(self.layout, _put(b, stored.rows, row, index), shapes)

    def with_rows(self, b: TfBuilder, indices: Value, tensor: Value) -> Stored:
        indices = b.ints(indices)
        stored = self._enlarged(b, b.add(b.maximum(b.max(indices, 0), -1), 1), tensor)
        scatter, where = op_class("tf.TensorScatterUpdate"), b.expand_dims(indices, 1)
        shapes = None
        if stored.shapes is not None:
            shapes = b.op(scatter, stored.shapes, where, _shapes_of_rows(b, tensor, self.layout))
            sizes = [b.dim(stored.rows if axis else tensor, axis) for axis in range(stored.rows.rank)]
            tensor = _put(b, _zeros(b, sizes, tensor.dtype), tensor, 0)
        return Stored(self.layout, b.op(scatter, stored.rows, where, tensor), shapes)

    def plus(self, b: TfBuilder, other: Stored) -> Stored:
        """The sum of two lists of one length. An element that was never set counts as zeros."""
        rows = b.add(self._enlarged(b, None, other.rows).rows, other._enlarged(b, None, self.rows).rows)
        return Stored(self.layout, rows, self.shapes and other.shapes and b.maximum(self.shapes, other.shapes))

    def resized(self, b: TfBuilder, length: Value) -> Stored:
        return self._enlarged(b, length).truncated(b, length)

    def truncated(self, b: TfBuilder, length: Value) -> Stored:
        return Stored(self.layout, *(b.index(tensor, slice(None, length)) for tensor in self.tensors))

    def item(self, b: TfBuilder, index: Value) -> Value:
        row = b.gather(self.rows, index)
        if self.shapes is None:
            return row
        shape = b.gather(self.shapes, index)
        shape = b.where(b.less(shape, 0), self._largest(b), shape)
        return self._cut(b, row, shape)

    def stacked(self, b: TfBuilder, indices: Value | None = None) -> Value:
        """The elements at `indices`, or all, as one tensor. As in TensorFlow, they must have one shape."""
        chosen = self
        if indices is not None and not counts_up_to(indices, self.rows.shape[0]):
            chosen = Stored(self.layout, *(b.gather(tensor, indices) for tensor in self.tensors))
        return chosen.rows if self.shapes is None else self._cut(b, chosen.rows, chosen._largest(b))

    def concatenated(self, b: TfBuilder) -> list[Value]:
        """The elements joined along their first axis, and the length of each."""
        rows = self.rows
        if self.shapes is not None and None in self.layout.element[1:]:
            rows = self.stacked(b)
        if self.shapes is None or self.layout.element[0] is not None:
            count, each, *rest = rows.shape
            lengths = b.fill([count], b.size(each, rows), rows)
            return [b.reshape(rows, [count * each, *rest]), b.cast(lengths, I64)]
        lengths = b.maximum(b.index(self.shapes, slice(None), 0), 0)
        is_filled = b.less(b.range(0, b.dim(rows, 1)), b.expand_dims(lengths, 1))
        return [b.gather_nd(rows, b.op(op_class("tf.Where"), is_filled)), b.cast(lengths, I64)]

    def _largest(self, b: TfBuilder) -> Value:
        assert self.shapes is not None
        return b.maximum(b.max(self.shapes, 0), 0)

    def _cut(self, b: TfBuilder, padded: Value, shape: Value) -> Value:
        """Slices the padding off the last axes of `padded`, which hold elements of this `shape`."""
        whole = [slice(None)] * (padded.rank - len(self.layout.element))
        cuts = (slice(None, b.index(shape, a) if size is None else None) for a, size in enumerate(self.layout.element))
        return b.index(padded, *whole, *cuts)

    def _enlarged(self, b: TfBuilder, length: Value | None, rows: Value | None = None) -> Stored:
        """This list, grown to at least `length` elements that are each large enough for a row of `rows`."""
        if length is None and self.shapes is None:
            return self
        count = self.length(b) if length is None else b.maximum(self.length(b), length)
        sizes = [b.dim(self.rows, axis) for axis in range(1, self.rows.rank)]
        for axis, size in enumerate(self.layout.element):
            if size is None and rows is not None:
                sizes[axis] = b.maximum(sizes[axis], b.dim(rows, axis + 1))
        shapes = self.shapes
        if shapes is not None and length is not None:
            shapes = _put(b, b.fill([count, len(sizes)], -1), shapes, 0)
        return Stored(self.layout, _put(b, _zeros(b, [count, *sizes], self.layout.dtype), self.rows, 0), shapes)


def counts_up_to(indices: Value, length: Dim) -> bool:
    """Whether `indices` is 0, 1, ... `length` - 1."""
    if indices.is_known:
        return isinstance(length, int) and indices.ints == tuple(range(length))
    span = indices.made_by(Range)
    return span is not None and span.start.uniform == 0 and span.delta.uniform == 1 and indices.type.dims == (length,)


def _zeros(b: TfBuilder, sizes: Sequence[Size], dtype: DType) -> Value:
    return b.fill(sizes, b.constant(np.array(b"" if dtype.kind == "string" else 0, dtype.numpy), dtype))


def _put(b: TfBuilder, tensor: Value, rows: Value, first: Size) -> Value:
    starts = b.sizes([first, *[0] * (tensor.rank - 1)])
    return b.op(op_class("tf.XlaDynamicUpdateSlice"), tensor, rows, starts)


def _shapes_of_rows(b: TfBuilder, tensor: Value, layout: Layout) -> Value:
    return b.broadcast_to(b.index(b.shape(tensor), slice(1, None)), [b.dim(tensor, 0), len(layout.element)])
