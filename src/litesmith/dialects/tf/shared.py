"""The tf names of the ops in `ops.common`, and their close relatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import binary, named, unary
from litesmith.dialects.kernels import functions
from litesmith.ir import Array, Attr, DType, Operand, Operands, Shape, dtypes

Abs = named("tf.Abs", common.Abs)
Neg = named("tf.Neg", common.Neg)
Sign = named("tf.Sign", common.Sign)
Square = named("tf.Square", common.Square)
Sqrt = named("tf.Sqrt", common.Sqrt)
Rsqrt = named("tf.Rsqrt", common.Rsqrt)
Exp = named("tf.Exp", common.Exp)
Log = named("tf.Log", common.Log)
Sin = named("tf.Sin", common.Sin)
Cos = named("tf.Cos", common.Cos)
Floor = named("tf.Floor", common.Floor)
Ceil = named("tf.Ceil", common.Ceil)
Round = named("tf.Round", common.Round)
Tanh = named("tf.Tanh", common.Tanh)
Sigmoid = named("tf.Sigmoid", common.Sigmoid)
Relu = named("tf.Relu", common.Relu)
Relu6 = named("tf.Relu6", common.Relu6)
Elu = named("tf.Elu", common.Elu)
LeakyRelu = named("tf.LeakyRelu", common.LeakyRelu)
LogicalNot = named("tf.LogicalNot", common.LogicalNot)
ZerosLike = named("tf.ZerosLike", common.ZerosLike)
Cast = named("tf.Cast", common.Cast)
Rint = named("tf.Rint", common.Round)
OnesLike = unary(np.ones_like, "tf.OnesLike")
Reciprocal = unary(lambda x: functions.divide(np.ones_like(x), x), "tf.Reciprocal")
Inv = named("tf.Inv", Reciprocal)
Erf = unary(functions.erf, "tf.Erf")
Erfc = unary(functions.erfc, "tf.Erfc")

AddV2 = named("tf.AddV2", common.Add)
Add = named("tf.Add", common.Add)
Sub = named("tf.Sub", common.Sub)
Mul = named("tf.Mul", common.Mul)
Div = named("tf.Div", common.Div)
FloorDiv = named("tf.FloorDiv", common.FloorDiv)
FloorMod = named("tf.FloorMod", common.FloorMod)
Pow = named("tf.Pow", common.Pow)
Maximum = named("tf.Maximum", common.Maximum)
Minimum = named("tf.Minimum", common.Minimum)
SquaredDifference = named("tf.SquaredDifference", common.SquaredDifference)
LogicalAnd = named("tf.LogicalAnd", common.LogicalAnd)
LogicalOr = named("tf.LogicalOr", common.LogicalOr)
Equal = named("tf.Equal", common.Equal)
NotEqual = named("tf.NotEqual", common.NotEqual)
Less = named("tf.Less", common.Less)
LessEqual = named("tf.LessEqual", common.LessEqual)
Greater = named("tf.Greater", common.Greater)
GreaterEqual = named("tf.GreaterEqual", common.GreaterEqual)
AddN = named("tf.AddN", common.AddN)
Select = named("tf.Select", common.Select)
SelectV2 = named("tf.SelectV2", common.SelectV2)
RealDiv = named("tf.RealDiv", common.Div)
TruncateDiv = binary(lambda x, y: functions.divide(x, y) if x.dtype.kind in "iu" else np.trunc(x / y), "tf.TruncateDiv")
TruncateMod = binary(functions.truncated_remainder, "tf.TruncateMod")
Mod = named("tf.Mod", TruncateMod)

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

Sum = named("tf.Sum", common.Sum)
Prod = named("tf.Prod", common.Prod)
Mean = named("tf.Mean", common.Mean)
Max = named("tf.Max", common.Max)
Min = named("tf.Min", common.Min)
ArgMax = named("tf.ArgMax", common.ArgMax)
ArgMin = named("tf.ArgMin", common.ArgMin)
Cumsum = named("tf.Cumsum", common.Cumsum)
Softmax = named("tf.Softmax", common.Softmax)
LogSoftmax = named("tf.LogSoftmax", common.LogSoftmax)
AllOf = named("tf.All", common.AllOf)
AnyOf = named("tf.Any", common.AnyOf)


class ClipByValue(common.Elementwise, name="tf.ClipByValue"):
    x = Operand(0)
    low = Operand(1)
    high = Operand(2)

    def evaluate(self, x: Array, low: Array, high: Array) -> Any:
        return np.maximum(np.minimum(x, high), low)


class SizeOf(common.TypedByAttr, name="tf.Size"):
    x = Operand(0)
    dtype_attr, default_dtype = "out_type", dtypes.I32

    def infer_shape(self) -> Shape:
        return ()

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
    def infer_dtype(self) -> DType:
        return dtypes.F32
