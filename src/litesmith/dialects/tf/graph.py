"""The tf ops that compute nothing: constants, inputs, and ops that pass their operand on."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import Rearranges, ReturnsOperand, TypedByAttr, named
from litesmith.ir import Array, Attr, ConstantOp, DType, Effect, Op, Operands, Shape, Type
from litesmith.ir.attributes import ShapeAttr


class Const(ConstantOp, name="tf.Const"):
    pass


class Placeholder(TypedByAttr, name="tf.Placeholder"):
    own_effect = Effect.READS
    dtype_attr = "dtype"
    shape = Attr(ShapeAttr(None))

    def infer_shape(self) -> Shape | None:
        return Type.of(self.infer_dtype(), self.shape.sizes).dims


class PassThrough(ReturnsOperand, Rearranges):
    """An op whose result, at inference, is its operand."""

    takes_quantized = True


Identity = named("tf.Identity", PassThrough)
StopGradient = named("tf.StopGradient", PassThrough)
PreventGradient = named("tf.PreventGradient", PassThrough)
Snapshot = named("tf.Snapshot", PassThrough)
DeepCopy = named("tf.DeepCopy", PassThrough)
GuaranteeConst = named("tf.GuaranteeConst", PassThrough)
CheckNumerics = named("tf.CheckNumerics", PassThrough)
CheckNumericsV2 = named("tf.CheckNumericsV2", PassThrough)
XlaSharding = named("tf.XlaSharding", PassThrough)
PlaceholderWithDefault = named("tf.PlaceholderWithDefault", PassThrough)


class EnsureShape(PassThrough, name="tf.EnsureShape"):
    shape = Attr(ShapeAttr(None))

    def infer_shape(self) -> Shape | None:
        sizes, known = self.shape.sizes, self.x.type.dims
        if sizes is None or known is None:
            return known if sizes is None else Type.of(self.x.dtype, sizes).dims
        ensured = tuple(dim if size < 0 else size for dim, size in zip(known, sizes, strict=False))
        if len(sizes) != len(known) or self.x.type.shape_conflicts(ensured):
            raise self.invalid(f"requires the shape {list(sizes)}, but found {self.x.type}")
        return ensured

    def evaluate(self, x: Array) -> Array:
        if Type.of(self.result.dtype, self.shape.sizes).shape_conflicts(x.shape):
            raise ValueError(f"the shape {x.shape} is not {self.shape.sizes}")
        return x


class IdentityN(Op, name="tf.IdentityN"):
    values = Operands()
    data_slice = slice(None)

    def infer_dtype(self) -> list[DType]:
        return [value.dtype for value in self.operands]

    def infer_shape(self) -> list[Shape | None]:
        return [value.type.dims for value in self.operands]

    def evaluate(self, *values: Array) -> list[Array]:
        return list(values)


class Resultless(Op):
    """An op that only orders, checks or prints. A converted model leaves it out."""

    own_effect = Effect.WRITES
    values = Operands()
    result_dtype = ()

    def evaluate(self, *values: Array) -> list[Array]:
        return []


NoOp = named("tf.NoOp", Resultless)
PrintV2 = named("tf.PrintV2", Resultless)


class Assert(Resultless, name="tf.Assert"):
    def evaluate(self, *values: Array) -> list[Array]:
        if not np.all(values[0]):
            raise ValueError("an assertion of the model failed")
        return []
