"""The queues through which a host and an XLA device exchange tensors while a program runs."""

from __future__ import annotations

from litesmith.ir import Attr, Declared, Effect, Operands, Shape, Type
from litesmith.ir.attributes import ShapeAttr


class InfeedDequeueTuple(Declared, name="tf.InfeedDequeueTuple"):
    shapes = Attr[tuple[ShapeAttr, ...]](())
    own_effect = Effect.WRITES

    def infer_shape(self) -> list[Shape | None] | None:
        if len(self.shapes) != len(self.results):
            return None
        return [
            Type.of(result.dtype, shape.sizes).dims for result, shape in zip(self.results, self.shapes, strict=True)
        ]


class OutfeedEnqueueTuple(Declared, name="tf.OutfeedEnqueueTuple"):
    values = Operands()
    own_effect = Effect.WRITES
