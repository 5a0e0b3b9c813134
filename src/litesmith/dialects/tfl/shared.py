"""The tfl names of the ops in `ops.common`, and their close relatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import binary, named, unary
from litesmith.dialects.kernels import functions
from litesmith.dialects.tfl.activation import Fusable
from litesmith.ir import Array, Attr, ConstantOp, Dim, Effect, Op


def _i32(default: int | None = None, name: str = "") -> Attr[int]:
    return Attr(name=name, spelling="i32") if default is None else Attr(default, name=name, spelling="i32")


class PseudoConst(ConstantOp, name="tfl.pseudo_const"):
    pass


class Arithmetic(Fusable, common.Binary):
    """Add, sub, mul or div."""

    def evaluate(self, x: Array, y: Array) -> Any:
        return self.activate(type(self).function(x, y))


Sigmoid = named("tfl.logistic", common.Sigmoid)
Abs = named("tfl.abs", common.Abs)
Neg = named("tfl.neg", common.Neg)
Sign = named("tfl.sign", common.Sign)
Square = named("tfl.square", common.Square)
Sqrt = named("tfl.sqrt", common.Sqrt)
Rsqrt = named("tfl.rsqrt", common.Rsqrt)
Exp = named("tfl.exp", common.Exp)
Log = named("tfl.log", common.Log)
Sin = named("tfl.sin", common.Sin)
Cos = named("tfl.cos", common.Cos)
Floor = named("tfl.floor", common.Floor)
Ceil = named("tfl.ceil", common.Ceil)
Round = named("tfl.round", common.Round)
Tanh = named("tfl.tanh", common.Tanh)
Relu = named("tfl.relu", common.Relu)
Relu6 = named("tfl.relu6", common.Relu6)
Elu = named("tfl.elu", common.Elu)
LeakyRelu = named("tfl.leaky_relu", common.LeakyRelu)
LogicalNot = named("tfl.logical_not", common.LogicalNot)
ZerosLike = named("tfl.zeros_like", common.ZerosLike)
Cast = named("tfl.cast", common.Cast, takes_quantized=True)
ReluN1To1 = unary(lambda x: np.clip(x, -1, 1), "tfl.relu_n1_to_1")
Relu0To1 = unary(lambda x: np.clip(x, 0, 1), "tfl.relu_0_to_1")
HardSwish = unary(functions.hard_swish, "tfl.hard_swish")

Add = named("tfl.add", common.Add, Arithmetic)
Sub = named("tfl.sub", common.Sub, Arithmetic)
Mul = named("tfl.mul", common.Mul, Arithmetic)
Div = named("tfl.div", common.Div, Arithmetic)
FloorDiv = named("tfl.floor_div", common.FloorDiv)
FloorMod = named("tfl.floor_mod", common.FloorMod)
Pow = named("tfl.pow", common.Pow)
Maximum = named("tfl.maximum", common.Maximum)
Minimum = named("tfl.minimum", common.Minimum)
SquaredDifference = named("tfl.squared_difference", common.SquaredDifference)
LogicalAnd = named("tfl.logical_and", common.LogicalAnd)
LogicalOr = named("tfl.logical_or", common.LogicalOr)
Equal = named("tfl.equal", common.Equal)
NotEqual = named("tfl.not_equal", common.NotEqual)
Less = named("tfl.less", common.Less)
LessEqual = named("tfl.less_equal", common.LessEqual)
Greater = named("tfl.greater", common.Greater)
GreaterEqual = named("tfl.greater_equal", common.GreaterEqual)
AddN = named("tfl.add_n", common.AddN)
Select = named("tfl.select", common.Select)
SelectV2 = named("tfl.select_v2", common.SelectV2)
Prelu = binary(lambda x, alpha: np.where(x >= 0, x, x * alpha), "tfl.prelu")

ShapeOf = named("tfl.shape", common.ShapeOf)
PadV2 = named("tfl.padv2", common.PadV2)
Reverse = named("tfl.reverse_v2", common.Reverse)
SpaceToBatchND = named("tfl.space_to_batch_nd", common.SpaceToBatchND)
BatchToSpaceND = named("tfl.batch_to_space_nd", common.BatchToSpaceND)
ResizeNearest = named("tfl.resize_nearest_neighbor", common.ResizeNearest)
Rank = named("tfl.rank", common.Rank)
Reshape = named("tfl.reshape", common.Reshape)
ExpandDims = named("tfl.expand_dims", common.ExpandDims)
Squeeze = named("tfl.squeeze", common.Squeeze)
Transpose = named("tfl.transpose", common.Transpose)
BroadcastTo = named("tfl.broadcast_to", common.BroadcastTo)
Tile = named("tfl.tile", common.Tile)
Range = named("tfl.range", common.Range)
Slice = named("tfl.slice", common.Slice)
Pad = named("tfl.pad", common.Pad)
GatherNd = named("tfl.gather_nd", common.GatherNd)
ResizeBilinear = named("tfl.resize_bilinear", common.ResizeBilinear)
MirrorPad = named(
    "tfl.mirror_pad", common.MirrorPad, mode=Attr(spelling="tfl<mirror_pad_attr>", choices=("REFLECT", "SYMMETRIC"))
)
Pack = named("tfl.pack", common.Pack, axis=_i32(0), values_count=_i32())
Unpack = named("tfl.unpack", common.Unpack, axis=_i32(0), count=_i32(name="num"))
Split = named("tfl.split", common.Split, count=_i32(name="num_splits"))
SplitV = named("tfl.split_v", common.SplitV, count=_i32(name="num_splits"))
OneHot = named("tfl.one_hot", common.OneHot, axis=_i32(-1))
SpaceToDepth = named("tfl.space_to_depth", common.SpaceToDepth, block_size=_i32(), data_format="NHWC")
DepthToSpace = named("tfl.depth_to_space", common.DepthToSpace, block_size=_i32(), data_format="NHWC")

Prod = named("tfl.reduce_prod", common.Prod)
Max = named("tfl.reduce_max", common.Max)
Min = named("tfl.reduce_min", common.Min)
AllOf = named("tfl.reduce_all", common.AllOf)
AnyOf = named("tfl.reduce_any", common.AnyOf)
Sum = named("tfl.sum", common.Sum)
Mean = named("tfl.mean", common.Mean)
ArgMax = named("tfl.arg_max", common.ArgMax)
ArgMin = named("tfl.arg_min", common.ArgMin)
Cumsum = named("tfl.cumsum", common.Cumsum)
Softmax = named("tfl.softmax", common.Softmax)
LogSoftmax = named("tfl.log_softmax", common.LogSoftmax)
BatchMatMul = named("tfl.batch_matmul", common.BatchMatMul, asymmetric_quantize_inputs=Attr(False))


class Overwriting(Op):
    """An op whose kernel overwrites the operands `states`."""

    states: ClassVar[slice]


class Fill(common.Fill, name="tfl.fill"):
    """One that gives a recurrent layer its state resets it on every call, so it is neither folded nor merged."""

    @property
    def is_foldable(self) -> bool:  # type: ignore[override]
        users = self.result.users if self.results else ()
        return not any(isinstance(user, Overwriting) and self.result in user.operands[user.states] for user in users)

    @property
    def effect(self) -> Effect:
        return Effect.NONE if self.is_foldable else Effect.READS


class Gelu(common.Unary, name="tfl.gelu"):
    approximate = Attr(False)

    def evaluate(self, x: Array) -> Array:
        return functions.gelu(x, self.approximate)


class L2Normalization(Fusable, common.AlongLastAxis, name="tfl.l2_normalization"):
    def evaluate(self, x: Array) -> Array:
        return self.activate(x / np.maximum(np.sqrt((x * x).sum(-1, keepdims=True)), 1e-6))


class StridedSlice(common.StridedSlice, name="tfl.strided_slice"):
    begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask = (_i32(0) for _ in range(5))
    offset = Attr(False)  # Whether `end` counts from `begin`.

    def _spans(
        self, rank: int, begin: Sequence[Dim], end: Sequence[Dim], strides: Sequence[Dim]
    ) -> list[common.Span | None]:
        if self.offset:
            end = [start + length for start, length in zip(begin, end, strict=False)]
        return super()._spans(rank, begin, end, strides)


class Concat(Fusable, common.Concat, name="tfl.concatenation"):
    axis_attr = _i32(name="axis")

    @property
    def axis(self) -> int:
        return self.axis_attr

    def evaluate(self, *values: Array) -> Array:
        return self.activate(np.concatenate(values, self.axis))


class Gather(common.Gather, name="tfl.gather"):
    axis_attr = _i32(0, name="axis")
    batch_dims = _i32(0)

    @property
    def axis(self) -> int:
        return self.axis_attr

    def evaluate(self, params: Array, indices: Array) -> Array:
        return self.gather(params, indices, self.axis)
