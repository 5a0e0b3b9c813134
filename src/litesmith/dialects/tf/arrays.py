"""The tf ops that create tensors, or reshape, slice, pad, join, gather and resize them."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import (
    Rearranges,
    SameShape,
    ScalarResult,
    ShapeFromOperand,
    TypedByAttr,
    named,
    requested_shape,
    sequences,
)
from litesmith.ir import Array, Attr, DType, Op, Operand, Operands, Shape, dims, dtypes

ShapeOf = named("tf.Shape", common.ShapeOf)
Rank = named("tf.Rank", common.Rank)
Reshape = named("tf.Reshape", common.Reshape)
ExpandDims = named("tf.ExpandDims", common.ExpandDims)
Squeeze = named("tf.Squeeze", common.Squeeze)
Transpose = named("tf.Transpose", common.Transpose)
BroadcastTo = named("tf.BroadcastTo", common.BroadcastTo)
Tile = named("tf.Tile", common.Tile)
Fill = named("tf.Fill", common.Fill)
Range = named("tf.Range", common.Range)
Slice = named("tf.Slice", common.Slice)
StridedSlice = named("tf.StridedSlice", common.StridedSlice)
Pad = named("tf.Pad", common.Pad)
PadV2 = named("tf.PadV2", common.PadV2)
MirrorPad = named("tf.MirrorPad", common.MirrorPad)
Pack = named("tf.Pack", common.Pack)
Unpack = named("tf.Unpack", common.Unpack)
GatherNd = named("tf.GatherNd", common.GatherNd)
OneHot = named("tf.OneHot", common.OneHot)
SpaceToBatchND = named("tf.SpaceToBatchND", common.SpaceToBatchND)
BatchToSpaceND = named("tf.BatchToSpaceND", common.BatchToSpaceND)
SpaceToDepth = named("tf.SpaceToDepth", common.SpaceToDepth)
DepthToSpace = named("tf.DepthToSpace", common.DepthToSpace)
ReverseV2 = named("tf.ReverseV2", common.Reverse)
ResizeNearestNeighbor = named("tf.ResizeNearestNeighbor", common.ResizeNearest)
Split = named("tf.Split", common.Split, count=Attr(name="num_split"))
SplitV = named("tf.SplitV", common.SplitV, count=Attr(name="num_split"))

ReverseSequence = named("tf.ReverseSequence", sequences.ReverseSequence)
BroadcastArgs = named("tf.BroadcastArgs", sequences.BroadcastArgs)


class SizeOf(ScalarResult, common.TypedByAttr, name="tf.Size"):
    x = Operand(0)
    dtype_attr, default_dtype = "out_type", dtypes.I32

    def infer_content(self) -> Array:
        return np.array(self.x.type.size, object)

    def evaluate(self, x: Array) -> int:
        return x.size


class ConcatV2(common.Concat, name="tf.ConcatV2"):
    values = Operands(0, -1)
    axis_operand = Operand(-1)

    @property
    def axis(self) -> int:
        return self.axis_operand.scalar_int

    def evaluate(self, *operands: Array) -> Array:
        return np.concatenate(operands[:-1], operands[-1].item())


class Concat(ConcatV2, name="tf.Concat"):
    axis_operand = Operand(0)
    values = Operands(1)

    def evaluate(self, *operands: Array) -> Array:
        return np.concatenate(operands[1:], operands[0].item())


class GatherV2(common.Gather, name="tf.GatherV2"):
    axis_operand = Operand(2)

    @property
    def axis(self) -> int:
        return self.axis_operand.scalar_int

    def evaluate(self, params: Array, indices: Array, axis: Array) -> Array:
        return self.gather(params, indices, axis.item())


class Gather(common.Gather, name="tf.Gather"):
    @property
    def axis(self) -> int:
        return 0

    def evaluate(self, params: Array, indices: Array) -> Array:
        return self.gather(params, indices, 0)


class ResizeBilinear(common.ResizeBilinear, name="tf.ResizeBilinear"):
    result_dtype = dtypes.F32


class Roll(SameShape, Rearranges, name="tf.Roll"):
    shifts = Operand(1)
    axes = Operand(2)

    def evaluate(self, x: Array, shifts: Array, axes: Array) -> Array:
        return np.roll(x, shifts.ravel().tolist(), axes.ravel().tolist())


class Reverse(SameShape, Rearranges, name="tf.Reverse"):
    flags = Operand(1, rank=1)

    def evaluate(self, x: Array, flags: Array) -> Array:
        return np.flip(x, tuple(np.flatnonzero(flags).tolist()))


class Empty(ShapeFromOperand, TypedByAttr, name="tf.Empty"):
    shape = Operand(0, rank=1)
    dtype_attr = "dtype"

    def evaluate(self, shape: Array) -> Array:
        return np.zeros(shape.tolist(), self.result.dtype.numpy)


class LinSpace(Op, name="tf.LinSpace"):
    start = Operand(0)
    stop = Operand(1)
    count = Operand(2)

    def infer_shape(self) -> Shape:
        return requested_shape(self.count)

    def evaluate(self, start: Array, stop: Array, count: Array) -> Array:
        return np.asarray(np.linspace(start, stop, count.item()))


class InvertPermutation(SameShape, name="tf.InvertPermutation"):
    x = Operand(0, rank=1)

    def evaluate(self, x: Array) -> Array:
        inverse = np.argsort(x)
        if (x[inverse] != np.arange(len(x))).any():
            raise ValueError("the operand is no permutation")
        return inverse


class UnravelIndex(Op, name="tf.UnravelIndex"):
    indices = Operand(0)
    sizes = Operand(1, rank=1)

    def infer_shape(self) -> Shape:
        return (*self.sizes.shape, *self.indices.shape)

    def evaluate(self, indices: Array, sizes: Array) -> Array:
        return np.array(np.unravel_index(indices, sizes.tolist()))


class ShapeN(Op, name="tf.ShapeN"):
    values = Operands()

    def infer_dtype(self) -> list[DType]:
        return [self.attrs.get("out_type", dtypes.I32)] * len(self.operands)

    def infer_shape(self) -> list[Shape | None]:
        return [dims.unknown_shape(1) if value.type.dims is None else (value.rank,) for value in self.operands]

    def evaluate(self, *values: Array) -> list[Array]:
        return [np.array(value.shape, np.int64) for value in values]
