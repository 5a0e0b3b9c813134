"""Chains of ops that only move data become one op, or none."""

from __future__ import annotations

from litesmith.dialects import common
from litesmith.dialects.common import TensorBuilder
from litesmith.ir import Outcome, Patterns, Skip, Value, dims
from litesmith.passes.matching import absorbable, is_plain, is_quantized

MOVEMENT = Patterns()

_MOST_MERGED_PARTS = 256  # Without a bound, merging a long chain link by link would be quadratic.


def has_literal_shape(value: Value) -> bool:
    """Whether a constant can spell the shape of `value`, with a -1 for at most one dynamic size."""
    shape = value.shape
    dynamic = sum(not isinstance(size, int) for size in shape)
    return dynamic == 0 or (dynamic == 1 and 0 not in shape)


@MOVEMENT.on(common.Reshaping)
def merge_reshapes(op: common.Reshaping, b: TensorBuilder) -> Outcome:
    """reshape(reshape(x)) -> reshape(x)"""
    inner = op.x.made_by(common.Reshaping)
    if inner is None or inner.x.type.quant != op.result.type.quant:
        return None
    if inner.x.type.dims is not None and inner.x.type == op.result.type:
        return inner.x
    if isinstance(op, common.Reshape):
        return b.copy_of(op, x=inner.x)
    return b.reshape(inner.x, op.result.shape) if has_literal_shape(op.result) else None


@MOVEMENT.on(common.Reshape)
def make_shape_constant(op: common.Reshape, b: TensorBuilder) -> Outcome:
    """A computed shape of which all sizes but one are known is a constant with a -1."""
    if op.shape.constant is not None or not has_literal_shape(op.result):
        return None
    return b.copy_of(op, shape=b.ints(op.result.type.sizes or ()))


@MOVEMENT.on(common.Transpose)
def merge_transposes(op: common.Transpose, b: TensorBuilder) -> Outcome:
    """transpose(transpose(x, p), q) -> transpose(x, p[q])"""
    permutation = op.permutation
    if op.x.type.quant != op.result.type.quant:
        return None
    if permutation == tuple(range(len(permutation))):
        return op.x
    inner = op.x.made_by(common.Transpose)
    if inner is None or inner.x.type.quant != op.x.type.quant:
        return None
    return b.transpose(inner.x, [inner.permutation[axis] for axis in permutation])


@MOVEMENT.on(common.Reshape)
def let_transpose_place_unit_axes(op: common.Reshape, b: TensorBuilder) -> Outcome:
    """reshape(transpose(x)) -> transpose(x), if the reshape only moves axes of size 1"""
    transpose = absorbable(op.x, common.Transpose)
    if transpose is None or op.result.rank != op.x.rank or is_quantized(op):
        return None
    source, shape = transpose.x.shape, op.result.shape
    if [size for size in shape if size != 1] != [size for size in op.x.shape if size != 1]:
        return None
    units = (axis for axis in transpose.permutation if source[axis] == 1)
    others = (axis for axis in transpose.permutation if source[axis] != 1)
    return b.transpose(transpose.x, [next(units if size == 1 else others) for size in shape])


@MOVEMENT.on(common.ShapeOf)
def read_shape_from_its_source(op: common.ShapeOf, b: TensorBuilder) -> Outcome:
    """shape(fill(s, x)) -> s"""
    source = op.x.producer
    if not isinstance(source, (common.Fill, common.BroadcastTo)) or source.shape.type.sizes != op.result.type.sizes:
        return None
    return b.cast(source.shape, op.result.dtype)


@MOVEMENT.on(common.Pad)
def merge_pads(op: common.Pad, b: TensorBuilder) -> Outcome:
    inner = absorbable(op.x, common.Pad)
    if inner is None or is_quantized(op):
        return None
    return b.pad(inner.x, (inner.paddings.array + op.paddings.array).tolist())


@MOVEMENT.on(common.PadV2)
def pad_with_plain_zeros(op: common.PadV2, b: TensorBuilder) -> Outcome:
    return b.pad(op.x, op.paddings) if op.value.uniform == 0 and not is_quantized(op) else None


@MOVEMENT.on(common.Slice)
def merge_slices(op: common.Slice, b: TensorBuilder) -> Outcome:
    inner = absorbable(op.x, common.Slice)
    if inner is None or is_quantized(op):
        return None
    return b.slice(inner.x, (inner.begin.array + op.begin.array).tolist(), op.result.type.static_shape)


@MOVEMENT.on(common.Concat)
def merge_concats(op: common.Concat, b: TensorBuilder) -> Outcome:
    """concat(concat(a, b), c) -> concat(a, b, c)"""
    if not is_plain(op):
        return None
    rank = op.result.rank
    parts = []
    for value in op.values:
        inner = absorbable(value, common.Concat)
        is_flat = inner is not None and value.has_one_use and inner.axis % rank == op.axis % rank
        parts += inner.values if inner and is_flat else [value]
    return b.concat(parts, op.axis) if len(op.values) < len(parts) <= _MOST_MERGED_PARTS else None


@MOVEMENT.on(common.Concat, common.Pack)
def rejoin_parts(op: common.Concat | common.Pack, b: TensorBuilder) -> Outcome:
    """concat(split(x)) -> x, and pack(unpack(x)) -> a transpose of x"""
    parting = op.values[0].made_by(common.Parting)
    if parting is None or op.values != parting.results or not is_plain(op) or is_quantized(parting):
        return None
    x = parting.x
    if isinstance(op, common.Pack) and isinstance(parting, common.Unpack):
        return b.move_axis(x, parting.axis, op.axis)
    if isinstance(op, common.Concat) and isinstance(parting, common.Splitting):
        return x if parting.axis.scalar_int % x.rank == op.axis % x.rank else Skip("the axes differ")
    return None


@MOVEMENT.on(common.Unpack)
def unpack_packed(op: common.Unpack, b: TensorBuilder) -> Outcome:
    pack = op.x.made_by(common.Pack)
    if pack is None or is_quantized(pack) or is_quantized(op) or pack.axis % op.x.rank != op.axis % op.x.rank:
        return None
    return pack.values


@MOVEMENT.on(common.StridedSlice)
def index_packed(op: common.StridedSlice, b: TensorBuilder) -> Outcome:
    """pack(a, b, c)[1] -> b"""
    pack = op.x.made_by(common.Pack)
    if pack is None or is_quantized(pack) or is_quantized(op):
        return None
    spans = op.spans
    if None in spans:
        return None
    picked = spans.pop(pack.axis)
    if picked is None or not picked.dropped or any(span != common.WHOLE for span in spans):
        return None
    index = dims.static(picked.begin or 0)
    return pack.values[index] if -len(pack.values) <= index < len(pack.values) else None
