"""Optionals, in which the branch of a `tf.cond` that ran hands its intermediate values to its gradient."""

from __future__ import annotations

from litesmith.dialects.common.state import handle_to
from litesmith.ir import Array, Attr, Declared, Operand, Operands, Shape, Type
from litesmith.ir.attributes import ShapeAttr


class MakesOptional(Declared):
    is_foldable = False

    def infer_shape(self) -> Shape:
        return ()

    def evaluate(self, *values: Array) -> Array:
        return handle_to(values)


class OptionalFromValue(MakesOptional, name="tf.OptionalFromValue"):
    values = Operands()


class OptionalNone(MakesOptional, name="tf.OptionalNone"):
    pass


class OptionalGetValue(Declared, name="tf.OptionalGetValue"):
    optional = Operand(0)
    output_shapes = Attr[tuple[ShapeAttr, ...]]()
    is_foldable = False

    def infer_shape(self) -> list[Shape | None]:
        pairs = zip(self.results, self.output_shapes, strict=False)
        return [Type.of(result.dtype, shape.sizes).dims for result, shape in pairs]

    def evaluate(self, optional: Array) -> list[Array]:
        if not optional.item():
            raise ValueError("an optional that holds nothing is read")
        return list(optional.item())
