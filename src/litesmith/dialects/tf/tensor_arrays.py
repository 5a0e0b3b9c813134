"""TensorFlow 1's TensorArrays: lists that change in place. A `flow` scalar passes from op to op to order them."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import ScalarResult
from litesmith.dialects.common.state import handle_to
from litesmith.dialects.tf.lists import Items, split_rows
from litesmith.ir import Array, Attr, DType, Effect, Op, Operand, Shape, Type, dims
from litesmith.ir.attributes import ShapeAttr
from litesmith.ir.dtypes import F32, I32, I64, RESOURCE

_ANY_SHAPE = ShapeAttr(None)
_FLOW = np.zeros((), np.float32)


class _Storage:
    __slots__ = ("grows", "items")

    def __init__(self, items: Items, grows: bool) -> None:
        self.items = items
        self.grows = grows


class TensorArrayOp(Op):
    # The flow orders the writes, so one whose flow nothing takes is dead, as it is in TensorFlow.
    own_effect = Effect.READS


class TensorArrayV3(TensorArrayOp, name="tf.TensorArrayV3"):
    size = Operand(0)
    dtype = Attr[DType]()
    element_shape = Attr(_ANY_SHAPE)
    dynamic_size = Attr(False)
    result_names = ("handle", "flow")
    result_dtype = (RESOURCE, F32)

    def infer_shape(self) -> list[Shape | None]:
        return [None, ()]

    def evaluate(self, size: Array) -> list[Array]:
        items = Items((), self.element_shape.sizes).resized(size.item())
        return [handle_to(_Storage(items, self.dynamic_size)), _FLOW]


class UsesTensorArray(TensorArrayOp):
    handle = Operand(0)
    flow = Operand(-1)


class WritesTensorArray(UsesTensorArray):
    result_dtype = F32

    def infer_shape(self) -> Shape:
        return ()


class TensorArrayWriteV3(WritesTensorArray, name="tf.TensorArrayWriteV3"):
    index = Operand(1)
    value = Operand(2)

    def evaluate(self, handle: Array, index: Array, value: Array, flow: Array) -> Array:
        storage: _Storage = handle.item()
        storage.items = storage.items.put([index.item()], [value], grow=storage.grows)
        return flow


class TensorArrayScatterV3(WritesTensorArray, name="tf.TensorArrayScatterV3"):
    indices = Operand(1)
    value = Operand(2)

    def evaluate(self, handle: Array, indices: Array, value: Array, flow: Array) -> Array:
        storage: _Storage = handle.item()
        storage.items = storage.items.put(indices.tolist(), value, grow=storage.grows)
        return flow


class TensorArraySplitV3(WritesTensorArray, name="tf.TensorArraySplitV3"):
    value = Operand(1)
    lengths = Operand(2)

    def evaluate(self, handle: Array, value: Array, lengths: Array, flow: Array) -> Array:
        storage: _Storage = handle.item()
        storage.items = storage.items.put(range(len(lengths)), split_rows(value, lengths), grow=storage.grows)
        return flow


class TensorArrayReadV3(UsesTensorArray, name="tf.TensorArrayReadV3"):
    """Reads one element. Its result type must be given, like those of the next two ops."""

    index = Operand(1)

    def evaluate(self, handle: Array, index: Array, flow: Array) -> Array:
        items: Items = handle.item().items
        return items.pick([index.item()], self.result.dtype)[0]


class TensorArrayGatherV3(UsesTensorArray, name="tf.TensorArrayGatherV3"):
    indices = Operand(1)
    element_shape = Attr(_ANY_SHAPE)

    def infer_shape(self) -> Shape:
        return (self.indices.type.size, *Type.of(F32, self.element_shape.sizes).shape)

    def evaluate(self, handle: Array, indices: Array, flow: Array) -> Array:
        items: Items = handle.item().items
        return items.given(np.array(self.element_shape.sizes)).stack(indices.tolist(), self.result.dtype)


class TensorArrayConcatV3(UsesTensorArray, name="tf.TensorArrayConcatV3"):
    element_shape_except0 = Attr(_ANY_SHAPE)
    result_names = ("value", "lengths")

    def infer_shape(self) -> list[Shape | None]:
        rest = Type.of(I64, self.element_shape_except0.sizes).dims
        return [None if rest is None else (dims.unknown(), *rest), (dims.unknown(),)]

    def evaluate(self, handle: Array, flow: Array) -> list[Array]:
        items: Items = handle.item().items
        rest = self.element_shape_except0.sizes
        return items.given(np.array(-1 if rest is None else (-1, *rest))).concatenated(self.result.dtype)


class TensorArraySizeV3(ScalarResult, UsesTensorArray, name="tf.TensorArraySizeV3"):
    result_dtype = I32

    def evaluate(self, handle: Array, flow: Array) -> Array:
        return np.array(len(handle.item().items.elements))


class TensorArrayCloseV3(TensorArrayOp, name="tf.TensorArrayCloseV3"):
    handle = Operand(0)
    result_dtype = ()

    def evaluate(self, handle: Array) -> list[Array]:
        return []
