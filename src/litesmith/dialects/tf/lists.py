"""TensorLists: immutable lists of tensors, which may differ in shape. An element that was never set reads as zeros."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects.common import ScalarResult
from litesmith.dialects.common.state import handle_to, held_type
from litesmith.ir import Array, Attr, Declared, DType, Op, Operand, Shape, Type, Unknown, Value, dims
from litesmith.ir.dtypes import I32, I64, VARIANT

Sizes = tuple[int, ...] | None
"""A partly known shape at run time: -1 is an unknown size, and None an unknown rank."""


class Items(NamedTuple):
    """A list at run time."""

    elements: tuple[Array | None, ...]
    sizes: Sizes

    def given(self, element_shape: Array) -> Items:
        return self._replace(sizes=merge_sizes(self.sizes, sizes_from(element_shape)))

    def pick(self, indices: Sequence[int], dtype: DType) -> list[Array]:
        if any(not 0 <= index < len(self.elements) for index in indices):
            raise IndexError(f"an index is out of range for a list of {len(self.elements)} elements")
        picked = [self.elements[index] for index in indices]
        return [np.zeros(self.element_shape(), dtype.numpy) if element is None else element for element in picked]

    def stack(self, indices: Sequence[int], dtype: DType) -> Array:
        if not indices:
            return np.zeros((0, *self.element_shape()), dtype.numpy)
        return np.stack(self.pick(indices, dtype))

    def element_shape(self) -> tuple[int, ...]:
        sizes = self.sizes
        if sizes is None or -1 in sizes:
            sizes = next((element.shape for element in self.elements if element is not None), None)
        if sizes is None:
            raise ValueError("a list with no element set is read, and its element shape is not known")
        return sizes

    def resized(self, length: int) -> Items:
        return self._replace(elements=self.elements[:length] + (None,) * (length - len(self.elements)))

    def put(self, indices: Sequence[int], values: Sequence[Array] | Array, *, grow: bool) -> Items:
        needed = max(indices, default=-1) + 1
        if min(indices, default=0) < 0 or (needed > len(self.elements) and not grow):
            raise IndexError(f"an index is out of range for a list of {len(self.elements)} elements")
        elements = list(self.resized(max(needed, len(self.elements))).elements)
        for index, value in zip(indices, values, strict=True):
            elements[index] = np.asarray(value)
        return self._replace(elements=tuple(elements))

    def zeros(self) -> Items:
        return self._replace(elements=tuple(None if each is None else np.zeros_like(each) for each in self.elements))

    def plus(self, other: Items) -> Items:
        pairs = zip(self.elements, other.elements, strict=True)
        sums = (b if a is None else a if b is None else np.asarray(a + b) for a, b in pairs)
        return Items(tuple(sums), merge_sizes(self.sizes, other.sizes))

    def concatenated(self, dtype: DType) -> list[Array]:
        """The elements joined along their first axis, and the length of each."""
        if not self.elements:
            return [np.zeros((0, *(self.sizes or (0,))[1:]), dtype.numpy), np.zeros(0, np.int64)]
        pieces = self.pick(range(len(self.elements)), dtype)
        return [np.concatenate(pieces), np.array([len(piece) for piece in pieces])]


def sizes_from(element_shape: Array) -> Sizes:
    return None if element_shape.ndim == 0 else tuple(element_shape.tolist())


def merge_sizes(a: Sizes, b: Sizes) -> Sizes:
    return b if a is None else a if b is None else tuple(map(max, a, b))


def split_rows(tensor: Array, lengths: Array) -> tuple[Array, ...]:
    return tuple(np.split(tensor, np.cumsum(lengths))[:-1])


def list_type(element: Type) -> Type:
    return Type(VARIANT.holding(element.with_fresh_symbols()), ())


def _promised_shape(element_shape: Value) -> Shape | None:
    """Returns the shape that an `element_shape` operand guarantees. Each -1 becomes a fresh symbol."""
    try:
        if element_shape.rank == 0:
            return None
        if element_shape.content is None and not element_shape.is_known:
            return dims.unknown_shape(dims.static(element_shape.shape[0]))
        return tuple(dims.unknown() if size == -1 else dims.as_size(size) for size in element_shape.elements)
    except Unknown:
        return None


class ListOp(Op):
    """An op that makes, reads or changes a list."""

    is_foldable = False


class MakesList(ListOp, Declared):
    """An op that creates a list. Its result type must be given; see `list_type`."""

    element_shape = Operand(0)

    def infer_shape(self) -> Shape:
        return ()


class EmptyTensorList(MakesList, name="tf.EmptyTensorList"):
    max_num_elements = Operand(1)

    def evaluate(self, element_shape: Array, max_num_elements: Array) -> Array:
        return handle_to(Items((), sizes_from(element_shape)))


class TensorListReserve(MakesList, name="tf.TensorListReserve"):
    num_elements = Operand(1)

    def evaluate(self, element_shape: Array, num_elements: Array) -> Array:
        return handle_to(Items((), sizes_from(element_shape)).resized(num_elements.item()))


class TensorListFromTensor(MakesList, name="tf.TensorListFromTensor"):
    tensor = Operand(0)
    element_shape = Operand(1)

    def evaluate(self, tensor: Array, element_shape: Array) -> Array:
        return handle_to(Items(tuple(map(np.asarray, tensor)), tensor.shape[1:]))


class TensorListSplit(MakesList, name="tf.TensorListSplit"):
    tensor = Operand(0)
    element_shape = Operand(1)
    lengths = Operand(2)

    def evaluate(self, tensor: Array, element_shape: Array, lengths: Array) -> Array:
        return handle_to(Items(split_rows(tensor, lengths), sizes_from(element_shape)))


class TensorListScatterV2(MakesList, name="tf.TensorListScatterV2"):
    tensor = Operand(0)
    indices = Operand(1)
    element_shape = Operand(2)
    num_elements = Operand(3)

    def evaluate(self, tensor: Array, indices: Array, element_shape: Array, num_elements: Array) -> Array:
        empty = Items((), sizes_from(element_shape)).resized(max(num_elements.item(), 0))
        return handle_to(empty.put(indices.tolist(), tensor, grow=True))


class ChangesList(ListOp):
    """An op whose first result is a modified copy of the list `source`."""

    source = Operand(0)

    def infer_shape(self) -> Shape | list[Shape | None]:
        return ()


class TensorListSetItem(ChangesList, name="tf.TensorListSetItem"):
    index = Operand(1)
    item = Operand(2)
    grows = Attr(False, name="resize_if_index_out_of_bounds")

    def evaluate(self, source: Array, index: Array, item: Array) -> Array:
        return handle_to(source.item().put([index.item()], [item], grow=self.grows))


class TensorListPushBack(ChangesList, name="tf.TensorListPushBack"):
    item = Operand(1)

    def evaluate(self, source: Array, item: Array) -> Array:
        items: Items = source.item()
        return handle_to(items.put([len(items.elements)], [item], grow=True))


class TensorListScatterIntoExistingList(ChangesList, name="tf.TensorListScatterIntoExistingList"):
    tensor = Operand(1)
    indices = Operand(2)

    def evaluate(self, source: Array, tensor: Array, indices: Array) -> Array:
        return handle_to(source.item().put(indices.tolist(), tensor, grow=True))


class TensorListResize(ChangesList, name="tf.TensorListResize"):
    size = Operand(1)

    def evaluate(self, source: Array, size: Array) -> Array:
        return handle_to(source.item().resized(size.item()))


class TensorListPopBack(ChangesList, name="tf.TensorListPopBack"):
    result_names = ("output_handle", "tensor")
    element_shape = Operand(1)

    def infer_dtype(self) -> list[DType]:
        return [self.source.dtype, held_type(self.source).dtype]

    def infer_shape(self) -> list[Shape | None]:
        return [(), element_shape_of(self.source, self.element_shape)]

    def evaluate(self, source: Array, element_shape: Array) -> list[Array]:
        items: Items = source.item()
        last = len(items.elements) - 1
        return [handle_to(items.resized(last)), *items.given(element_shape).pick([last], self.results[1].dtype)]


class ReadsList(ListOp):
    source = Operand(0)

    def infer_dtype(self) -> DType | list[DType]:
        return held_type(self.source).dtype


class TensorListGetItem(ReadsList, name="tf.TensorListGetItem"):
    index = Operand(1)
    element_shape = Operand(2)

    def infer_shape(self) -> Shape | None:
        return element_shape_of(self.source, self.element_shape)

    def evaluate(self, source: Array, index: Array, element_shape: Array) -> Array:
        items: Items = source.item()
        return items.given(element_shape).pick([index.item()], self.result.dtype)[0]


class TensorListGather(ReadsList, name="tf.TensorListGather"):
    indices = Operand(1)
    element_shape = Operand(2)

    def infer_shape(self) -> Shape | None:
        element = element_shape_of(self.source, self.element_shape)
        return None if element is None else (self.indices.type.size, *element)

    def evaluate(self, source: Array, indices: Array, element_shape: Array) -> Array:
        items: Items = source.item()
        return items.given(element_shape).stack(indices.tolist(), self.result.dtype)


class TensorListStack(ReadsList, name="tf.TensorListStack"):
    element_shape = Operand(1)
    num_elements = Attr(-1)

    def infer_shape(self) -> Shape | None:
        element = element_shape_of(self.source, self.element_shape)
        return None if element is None else (dims.unknown() if self.num_elements < 0 else self.num_elements, *element)

    def evaluate(self, source: Array, element_shape: Array) -> Array:
        items: Items = source.item()
        return items.given(element_shape).stack(range(len(items.elements)), self.result.dtype)


class TensorListConcatV2(ReadsList, name="tf.TensorListConcatV2"):
    element_shape = Operand(1)
    leading_dims = Operand(2)
    result_names = ("tensor", "lengths")

    def infer_dtype(self) -> list[DType]:
        return [held_type(self.source).dtype, I64]

    def infer_shape(self) -> list[Shape | None]:
        element = element_shape_of(self.source, self.element_shape)
        return [None if element is None else (dims.unknown(), *element[1:]), (dims.unknown(),)]

    def evaluate(self, source: Array, element_shape: Array, leading_dims: Array) -> list[Array]:
        items: Items = source.item()
        return items.given(element_shape).concatenated(self.result.dtype)


class TensorListLength(ScalarResult, ReadsList, name="tf.TensorListLength"):
    def infer_dtype(self) -> DType:
        return I32

    def evaluate(self, source: Array) -> Array:
        return np.array(len(source.item().elements))


class TensorListElementShape(ReadsList, name="tf.TensorListElementShape"):
    def infer_dtype(self) -> DType:
        return I32

    def evaluate(self, source: Array) -> Array:
        sizes = source.item().sizes
        return np.array(-1 if sizes is None else sizes)


def element_shape_of(source: Value, element_shape: Value) -> Shape | None:
    """Returns the shape of every element, from the list's type and from an `element_shape` operand."""
    promised = _promised_shape(element_shape)
    held = held_type(source).with_fresh_symbols().dims if source.dtype.subtypes else None
    if promised is None or held is None or len(promised) != len(held):
        return held if promised is None else promised
    return tuple(map(dims.merge, promised, held))
