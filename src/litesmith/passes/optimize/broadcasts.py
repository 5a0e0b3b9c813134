"""Sinks broadcasts below their users, which then work on fewer elements, until an op can broadcast implicitly."""

from __future__ import annotations

import math

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.quantization import Dequantize, dequantize
from litesmith.ir import Op, Outcome, Patterns, Skip, dims, dtypes
from litesmith.passes.matching import absorbable, is_quantized

BROADCASTS = Patterns(TflBuilder)

_MAX_BROADCAST_RANK = 4
_MAX_SELECT_RANK = 5
_BROADCAST_TYPES = (dtypes.F32, dtypes.I32, dtypes.I64, dtypes.BOOL)


@BROADCASTS.on(common.Unary, common.Binary)
def sink_broadcast(op: Op, b: TflBuilder) -> Outcome:
    """f(broadcast_to(x), y) -> broadcast_to(f(x, y)), where f(x, y) is smaller"""
    spread = next((found for value in op.operands if (found := absorbable(value, tfl.BroadcastTo))), None)
    if spread is None or not op.is_elementwise or op.dialect != "tfl":
        return None
    if (
        is_quantized(op)
        or op.result.dtype not in _BROADCAST_TYPES
        or (len(op.operands) > 1 and op.result.rank > _MAX_BROADCAST_RANK)
    ):
        return Skip("the kernels do not take these types or ranks")
    operands = [spread.operands[0] if value is spread.result else value for value in op.operands]
    shape = op.result.type.static_shape
    small = dims.broadcast(operands[0].type.static_shape, operands[-1].type.static_shape)
    if small is None or dims.product(small) == dims.product(shape):
        return Skip("the other operand has the full size")
    return b.broadcast_to(b.rebuild(op, operands)[0], shape)


@BROADCASTS.on(Dequantize)
def dequantize_before_broadcast(op: Dequantize, b: TflBuilder) -> Outcome:
    spread, quant = op.x.made_only_for_this_by(tfl.BroadcastTo), op.x.type.quant
    if spread is None or quant is None or not quant.is_per_tensor or spread.x.type.quant != quant:
        return None if spread is None else Skip("the tensors do not share one scale")
    return b.broadcast_to(dequantize(b, spread.x), spread.shape)


@BROADCASTS.on(common.Reduction)
def reduce_before_broadcast(op: common.Reduction, b: TflBuilder) -> Outcome:
    """sum(broadcast_to(x)) -> broadcast_to(sum(x)), over axes that the broadcast leaves as they are"""
    spread = absorbable(op.x, tfl.BroadcastTo)
    if spread is None or is_quantized(op) or op.result.dtype not in _BROADCAST_TYPES:
        return None if spread is None else Skip("the kernels do not take these types")
    x = spread.operands[0]
    if x.rank != op.x.rank or any(x.shape[axis] != op.x.shape[axis] for axis in op.reduced_axes):
        return Skip("the broadcast adds axes, or repeats what is reduced")
    return b.broadcast_to(b.copy_of(op, x=x), op.result.type.static_shape)


@BROADCASTS.on(tfl.Sum)
def multiply_instead_of_summing_copies(op: common.Reduction, b: TflBuilder) -> Outcome:
    """sum(broadcast_to(x)) -> x * the number of copies, over axes on which x has one element"""
    spread = absorbable(op.x, tfl.BroadcastTo)
    if spread is None or is_quantized(op) or op.result.dtype not in _BROADCAST_TYPES:
        return None
    shape = op.x.type.static_shape
    sizes = (1,) * (len(shape) - spread.x.rank) + spread.x.type.static_shape
    if 0 in shape or any(sizes[axis] != 1 for axis in op.reduced_axes):
        return Skip("it sums more than copies, or nothing")
    kept = [size for axis, size in enumerate(sizes) if op.keep_dims or axis not in op.reduced_axes]
    total = b.mul(b.reshape(spread.x, kept), math.prod(shape[axis] for axis in op.reduced_axes))
    return b.broadcast_to(total, op.result.type.static_shape)


@BROADCASTS.on(common.Reshaping)
def broadcast_without_unit_axes(op: common.Reshaping, b: TflBuilder) -> Outcome:
    """reshape(broadcast_to(reshape(x))) broadcasts without the axes of size 1, if it has more than kernels like"""
    spread = absorbable(op.x, tfl.BroadcastTo)
    if spread is None or op.x.rank <= _MAX_BROADCAST_RANK or not absorbable(spread.x, common.Reshaping):
        return None
    shape = op.x.type.static_shape
    sizes = (1,) * (len(shape) - spread.x.rank) + spread.x.type.static_shape
    if 1 not in shape:
        return Skip("it has no axis of size 1")
    small = b.reshape(spread.x, [size for size, full in zip(sizes, shape, strict=True) if full != 1])
    return b.reshape(b.broadcast_to(small, [size for size in shape if size != 1]), op.result.type.static_shape)


@BROADCASTS.on(tfl.Select)
def select_by_broadcasting(op: common.Select, b: TflBuilder) -> Outcome:
    """select(c, broadcast_to(x), y) -> select_v2(...), which can broadcast by itself"""
    if not any(value.made_by(tfl.BroadcastTo) for value in op.operands):
        return None
    fits = op.condition.rank == op.result.rank <= _MAX_SELECT_RANK and not is_quantized(op)
    return b.where(*op.operands) if fits else Skip("the condition picks rows, or SELECT_V2 has no such kernel")
