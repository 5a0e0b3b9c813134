"""Lowers the tf ops that have a tfl counterpart. Shapes, axes and permutations become i32, as the kernels need."""

from __future__ import annotations

from typing import Any

from litesmith.dialects import common, tf, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Patterns, Skip, dtypes
from litesmith.passes.matching import is_weight

DIRECT_LOWERINGS = Patterns(TflBuilder)

SUMS = Patterns(TflBuilder)
"""These go before the expansion that serves the sums which ADD_N does not take."""

# For each kind of op, the indices of the operands that hold sizes or axes.
_DIRECT: dict[type[Op], tuple[int, ...]] = {
    **dict.fromkeys(
        (
            *(common.Abs, common.Neg, common.Sign, common.Square, common.Sqrt, common.Rsqrt, common.Exp, common.Log),
            *(common.Sin, common.Cos, common.Floor, common.Ceil, common.Round, common.Tanh, common.Sigmoid),
            *(common.Relu, common.Relu6, common.Elu, common.LeakyRelu, common.LogicalNot, common.ZerosLike),
            *(common.Add, common.Sub, common.Mul, common.Div, common.FloorDiv, common.FloorMod, common.Pow),
            *(common.Maximum, common.Minimum, common.SquaredDifference, common.LogicalAnd, common.LogicalOr),
            *(common.Equal, common.NotEqual, common.Less, common.LessEqual, common.Greater, common.GreaterEqual),
            *(common.Cast, common.Select, common.SelectV2, common.ShapeOf, common.Rank, common.Range, common.Squeeze),
            *(common.Unpack, common.GatherNd, common.Softmax, common.LogSoftmax),
        ),
        (),
    ),
    **dict.fromkeys(
        (
            *(common.Reshape, common.ExpandDims, common.Transpose, common.Tile, common.Reverse),
            *(common.Pad, common.PadV2, common.MirrorPad, common.OneHot, common.ResizeNearest, common.Cumsum),
            *(common.Sum, common.Prod, common.Mean, common.Max, common.Min, common.AllOf, common.AnyOf),
            *(common.ArgMax, common.ArgMin),
        ),
        (1,),
    ),
    **dict.fromkeys((common.Fill, common.Split), (0,)),
    **dict.fromkeys((common.Slice, common.SplitV, common.SpaceToBatchND, common.BatchToSpaceND), (1, 2)),
}
_KIND_OF = {op: kind for kind in _DIRECT for op in kind.__subclasses__() if op.dialect == "tf"}


def _attrs_for(lowered: type[Op], op: Op) -> dict[str, Any]:
    return {attr.name: getattr(op, name) for name, attr in lowered.declared_attrs.items() if name in op.declared_attrs}


@DIRECT_LOWERINGS.on(*_KIND_OF)
def lower_directly(op: Op, b: TflBuilder) -> Outcome:
    kind = next(_KIND_OF[base] for base in type(op).__mro__ if base in _KIND_OF)
    lowered = common.op_in_dialect(kind, "tfl")
    operands = [b.ints(value) if index in _DIRECT[kind] else value for index, value in enumerate(op.operands)]
    attrs = _attrs_for(lowered, op) if not isinstance(op, common.Parting) else _parting_attrs(lowered, op)
    return b.results(lowered, *operands, types=[result.type for result in op.results], **attrs)


def _parting_attrs(lowered: type[Op], op: common.Parting) -> dict[str, Any]:
    """The attributes of a split or an unpack. The count comes from the results, as MLIR text may omit it."""
    axis = {"axis": op.axis} if isinstance(op, common.Unpack) else {}
    return {lowered.declared_attrs["count"].name: len(op.results), **axis}


@SUMS.on(tf.AddN)
def lower_long_sum(op: common.AddN, b: TflBuilder) -> Outcome:
    is_builtin = op.result.dtype in (dtypes.F32, dtypes.I32) and len(op.values) > 2 and op.result.type.is_static
    return b.op(tfl.AddN, *op.values) if is_builtin else None


@DIRECT_LOWERINGS.on(tf.BroadcastTo)
def lower_broadcast(op: common.BroadcastTo, b: TflBuilder) -> Outcome:
    """The kernel takes a shape of i64 too, so an input needs no cast."""
    return b.op(tfl.BroadcastTo, op.x, op.shape if op.shape.producer is None else b.ints(op.shape), type=op.result.type)


@DIRECT_LOWERINGS.on(tf.ConcatV2, tf.Pack)
def lower_join(op: common.Concat | common.Pack, b: TflBuilder) -> Outcome:
    return (b.pack if isinstance(op, common.Pack) else b.concat)(op.values, op.axis)


@DIRECT_LOWERINGS.on(tf.Gather, tf.GatherV2)
def lower_gather(op: common.Gather, b: TflBuilder) -> Outcome:
    axis = op.axis if op.axis >= 0 or op.params.type.dims is None else op.axis + op.params.rank
    batch_dims = op.batch_dims if op.batch_dims >= 0 else op.batch_dims + op.indices.rank
    return b.gather(op.params, op.indices, axis, batch_dims)


@DIRECT_LOWERINGS.on(tf.ResizeBilinear)
def lower_bilinear_resize(op: tf.ResizeBilinear, b: TflBuilder) -> Outcome:
    return b.op(tfl.ResizeBilinear, b.cast(op.x, dtypes.F32), op.size, **_attrs_for(tfl.ResizeBilinear, op))


@DIRECT_LOWERINGS.on(tf.SpaceToDepth, tf.DepthToSpace)
def lower_depth_shuffle(op: common.DepthShuffle, b: TflBuilder) -> Outcome:
    lowered = tfl.SpaceToDepth if isinstance(op, common.SpaceToDepth) else tfl.DepthToSpace
    if op.data_format == "NHWC":
        return b.op(lowered, op.x, block_size=op.block_size)
    return b.transpose(b.op(lowered, b.transpose(op.x, [0, 2, 3, 1]), block_size=op.block_size), [0, 3, 1, 2])


@DIRECT_LOWERINGS.on(tf.MatMul, tf.BatchMatMul, tf.BatchMatMulV2, tf.BatchMatMulV3)
def lower_matmul(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    if op.x.dtype.kind == "complex" and (op.adj_x or op.adj_y):
        return Skip("the product conjugates a complex operand")
    if isinstance(op, tf.MatMul) and op.x.dtype.is_float and is_weight(op.y):
        x = b.transpose(op.x, [1, 0]) if op.adj_x else op.x
        return b.op(tfl.FullyConnected, x, op.y if op.adj_y else b.transpose(op.y, [1, 0]), None)
    x, y = (b.cast(value, op.result.dtype) for value in op.operands)
    return b.matmul(x, y, adj_x=op.adj_x, adj_y=op.adj_y)


@DIRECT_LOWERINGS.on(tf.StridedSlice)
def lower_strided_slice(op: common.StridedSlice, b: TflBuilder) -> Outcome:
    """Bounds of i64 of which nothing is known are narrowed when the kernels are fitted."""
    is_open = op.begin.dtype is dtypes.I64 and all(
        bound.content is None and not bound.is_known for bound in op.operands[1:]
    )
    return b.op(
        tfl.StridedSlice,
        op.x,
        *(op.operands[1:] if is_open else map(b.saturated, op.operands[1:])),
        **_attrs_for(tfl.StridedSlice, op),
    )
