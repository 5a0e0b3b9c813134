"""The tfl ops that create tensors, or reshape, slice, pad, join and resize them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import (
    SameShape,
    named,
    randomness,
    requested_shape,
    sequences,
)
from litesmith.dialects.tfl.activation import Fusable
from litesmith.dialects.tfl.base import i32_attr, is_state
from litesmith.ir import Array, Attr, Dim, Effect, Op, Operand, Shape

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
Tile = named("tfl.tile", common.Tile)
Range = named("tfl.range", common.Range)
Slice = named("tfl.slice", common.Slice)
Pad = named("tfl.pad", common.Pad)
ResizeBilinear = named("tfl.resize_bilinear", common.ResizeBilinear)
MirrorPad = named(
    "tfl.mirror_pad", common.MirrorPad, mode=Attr(spelling="tfl<mirror_pad_attr>", choices=("REFLECT", "SYMMETRIC"))
)
Pack = named("tfl.pack", common.Pack, axis=i32_attr(0), values_count=i32_attr())
Unpack = named("tfl.unpack", common.Unpack, axis=i32_attr(0), count=i32_attr(name="num"))
Split = named("tfl.split", common.Split, count=i32_attr(name="num_splits"))
SplitV = named("tfl.split_v", common.SplitV, count=i32_attr(name="num_splits"))
SpaceToDepth = named("tfl.space_to_depth", common.SpaceToDepth, block_size=i32_attr(), data_format="NHWC")
DepthToSpace = named("tfl.depth_to_space", common.DepthToSpace, block_size=i32_attr(), data_format="NHWC")

RandomUniform = named("tfl.random_uniform", randomness.RandomUniform)
RandomNormal = named("tfl.random_standard_normal", randomness.RandomNormal)
Multinomial = named("tfl.multinomial", randomness.Multinomial)

BroadcastArgs = named("tfl.broadcast_args", sequences.BroadcastArgs)
ReverseSequence = named(
    "tfl.reverse_sequence", sequences.ReverseSequence, seq_dim=Attr(spelling="i32"), batch_dim=Attr(0, spelling="i32")
)


class _MayClearState(Op):
    """An op that clears a recurrent op's state has to run on every call, so it is neither folded nor merged."""

    @property
    def is_foldable(self) -> bool:  # type: ignore[override]
        return not (self.results and is_state(self.result))

    @property
    def effect(self) -> Effect:
        return Effect.NONE if self.is_foldable else Effect.READS


class Fill(_MayClearState, common.Fill, name="tfl.fill"):
    pass


class BroadcastTo(_MayClearState, common.BroadcastTo, name="tfl.broadcast_to"):
    pass


class StridedSlice(common.StridedSlice, name="tfl.strided_slice"):
    begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask = (i32_attr(0) for _ in range(5))
    offset = Attr(False)  # Whether `end` counts from `begin`.

    def _spans(
        self, rank: int, begin: Sequence[Dim], end: Sequence[Dim], strides: Sequence[Dim]
    ) -> list[common.Span | None]:
        if self.offset:
            end = [start + length for start, length in zip(begin, end, strict=False)]
        return super()._spans(rank, begin, end, strides)


class Concat(Fusable, common.Concat, name="tfl.concatenation"):
    axis_attr = i32_attr(name="axis")

    @property
    def axis(self) -> int:
        return self.axis_attr

    def evaluate(self, *values: Array) -> Array:
        return self.activate(np.concatenate(values, self.axis))


class MatrixDiag(Op, name="tfl.matrix_diag"):
    diagonal = Operand(0)

    def infer_shape(self) -> Shape:
        return (*self.diagonal.shape, *self.diagonal.shape[-1:])

    def evaluate(self, diagonal: Array) -> Array:
        return np.where(np.eye(diagonal.shape[-1], dtype=bool), diagonal[..., None], 0)


class MatrixSetDiag(SameShape, name="tfl.matrix_set_diag"):
    diagonal = Operand(1)
    moves_data = True
    data_slice = slice(None)

    def evaluate(self, x: Array, diagonal: Array) -> Array:
        result, places = x.copy(), np.arange(diagonal.shape[-1])
        result[..., places, places] = diagonal
        return result


class Densify(common.ReturnsOperand, common.Reshaping, name="tfl.densify"):
    """Expands a sparse constant. It is the identity, since the IR holds every constant dense."""


class SparseConstant(common.ReturnsOperand, common.Reshaping, name="tfl.pseudo_sparse"):
    """Its constant operand, stored in a sparse encoding. It is a tensor of the file, and no operator."""

    axis, block_axis, block_size = (i32_attr() for _ in range(3))


class Dilate(Op, name="tfl.dilate"):
    """Inserts `value` between the elements of `x`."""

    x = Operand(0)
    dilations = Operand(1, rank=1)
    value = Operand(2)

    def infer_shape(self) -> Shape:
        return tuple((n - 1) * d + 1 for n, d in zip(self.x.shape, requested_shape(self.dilations), strict=True))

    def evaluate(self, x: Array, dilations: Array, value: Array) -> Array:
        result = np.full(np.maximum((np.array(x.shape) - 1) * dilations + 1, 0), value, x.dtype)
        result[tuple(slice(None, None, step) for step in dilations.tolist())] = x
        return result
