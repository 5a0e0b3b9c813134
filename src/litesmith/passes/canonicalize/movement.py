"""Merges chains of data-movement ops into one op, or removes them."""

from __future__ import annotations

import itertools

from litesmith.dialects import common
from litesmith.dialects.common import TensorBuilder
from litesmith.ir import Dim, Outcome, Patterns, Shape, Skip, Value, dims
from litesmith.passes.matching import NOT_PLAIN, QUANTIZED, absorbable, inverse, is_plain, is_quantized

MOVEMENT = Patterns()

_MAX_CONCAT_OPERANDS = 256  # Without a bound, merging a long chain link by link would be quadratic.
RESCALES = Skip("the quantization changes on the way")
DYNAMIC_SHAPE = Skip("the shape has several dynamic sizes")


def has_literal_shape(value: Value) -> bool:
    """Whether the shape of `value` can be written as a constant, with -1 for at most one dynamic size."""
    shape = value.shape
    dynamic = sum(not isinstance(size, int) for size in shape)
    return dynamic == 0 or (dynamic == 1 and 0 not in shape)


@MOVEMENT.on(common.Reshaping)
def merge_reshapes(op: common.Reshaping, b: TensorBuilder) -> Outcome:
    """reshape(reshape(x)) -> reshape(x)"""
    inner = op.x.made_by(common.Reshaping)
    if inner is None or inner.x.type.quant != op.result.type.quant:
        return None if inner is None else RESCALES
    if inner.x.type.dims is not None and inner.x.type == op.result.type:
        return inner.x
    if isinstance(op, common.Reshape):
        return b.copy_of(op, x=inner.x)
    return b.reshape(inner.x, op.result.shape) if has_literal_shape(op.result) else DYNAMIC_SHAPE


@MOVEMENT.on(common.Reshape)
def make_shape_constant(op: common.Reshape, b: TensorBuilder) -> Outcome:
    """Replaces a computed shape that has at most one dynamic size with a constant that has a -1."""
    if op.shape.constant is not None:
        return None
    return b.copy_of(op, shape=b.ints(op.result.type.sizes or ())) if has_literal_shape(op.result) else DYNAMIC_SHAPE


@MOVEMENT.on(common.Transpose)
def merge_transposes(op: common.Transpose, b: TensorBuilder) -> Outcome:
    """transpose(transpose(x, p), q) -> transpose(x, p[q])"""
    permutation = op.permutation
    if op.x.type.quant != op.result.type.quant:
        return RESCALES
    if permutation == tuple(range(len(permutation))):
        return op.x
    inner = op.x.made_by(common.Transpose)
    if inner is None or inner.x.type.quant != op.x.type.quant:
        return None if inner is None else RESCALES
    return b.transpose(inner.x, [inner.permutation[axis] for axis in permutation])


@MOVEMENT.on(common.Transpose)
def cancel_transposes_across_reshape(op: common.Transpose, b: TensorBuilder) -> Outcome:
    """transpose(reshape(transpose(x))) -> reshape(x), as between a channels-last image and its row of tokens"""
    reshape = op.x.made_by(common.Reshape)
    first = reshape.x.made_by(common.Transpose) if reshape else None
    if reshape is None or first is None:
        return None
    if first.x.type.quant != op.result.type.quant:
        return RESCALES
    old, new = reshape.x.shape, op.x.shape
    before = _runs_in_order(old, new, inverse(first.permutation))
    if before is None or before != _runs_in_order(new, old, op.permutation) or 0 in old:
        return Skip("the elements end in another order")
    return b.copy_of(reshape, x=first.x, shape=b.gather(reshape.shape, op.permutation))


def _runs_in_order(shape: Shape, other: Shape, order: tuple[int, ...]) -> list[Dim] | None:
    """A reshape between two shapes regroups runs of axes, each of which is known by the size of all before it.

    Returns the runs in this order of the axes of `shape`, or None if that breaks one up.
    """
    bounds = {dims.product(other[:axis]) for axis in range(len(other))}
    run: dict[int, Dim] = {}
    for axis in range(len(shape)):
        run[axis] = before if (before := dims.product(shape[:axis])) in bounds else run.get(axis - 1, 1)
    groups = [
        (key, list(axes)) for key, axes in itertools.groupby((a for a in order if shape[a] != 1), run.__getitem__)
    ]
    runs = [key for key, _ in groups]
    return runs if len(set(runs)) == len(runs) and all(axes == sorted(axes) for _, axes in groups) else None


@MOVEMENT.on(common.Reshape)
def fold_reshape_into_transpose(op: common.Reshape, b: TensorBuilder) -> Outcome:
    """reshape(transpose(x)) -> transpose(x), if the reshape only moves axes of size 1"""
    transpose = absorbable(op.x, common.Transpose)
    if transpose is None or op.result.rank != op.x.rank:
        return None
    source, shape = transpose.x.shape, op.result.shape
    if [size for size in shape if size != 1] != [size for size in op.x.shape if size != 1] or is_quantized(op):
        return Skip("the reshape does more than move axes of size 1")
    units = (axis for axis in transpose.permutation if source[axis] == 1)
    others = (axis for axis in transpose.permutation if source[axis] != 1)
    return b.transpose(transpose.x, [next(units if size == 1 else others) for size in shape])


@MOVEMENT.on(common.ShapeOf)
def read_shape_from_its_source(op: common.ShapeOf, b: TensorBuilder) -> Outcome:
    """shape(fill(s, x)) -> s"""
    source = op.x.producer
    if not isinstance(source, (common.Fill, common.BroadcastTo)):
        return None
    is_alike = source.shape.type.sizes == op.result.type.sizes
    return b.cast(source.shape, op.result.dtype) if is_alike else Skip("the two shape vectors differ in type")


@MOVEMENT.on(common.ShapeOf)
def read_shape_before_transpose(op: common.ShapeOf, b: TensorBuilder) -> Outcome:
    """shape(transpose(x, p)) -> shape(x)[p]"""
    transpose = op.x.made_by(common.Transpose)
    if transpose is None:
        return None
    if not all(isinstance(user, common.ShapeOf) for user in op.x.users):
        return Skip("the transposed elements are needed too")
    return b.gather(b.copy_of(op, x=transpose.x), transpose.permutation)


@MOVEMENT.on(common.Pad)
def merge_pads(op: common.Pad, b: TensorBuilder) -> Outcome:
    inner = absorbable(op.x, common.Pad)
    if inner is None or is_quantized(op):
        return None if inner is None else QUANTIZED
    return b.pad(inner.x, (inner.paddings.array + op.paddings.array).tolist())


@MOVEMENT.on(common.PadV2)
def pad_with_plain_zeros(op: common.PadV2, b: TensorBuilder) -> Outcome:
    return None if op.value.uniform != 0 else QUANTIZED if is_quantized(op) else b.pad(op.x, op.paddings)


@MOVEMENT.on(common.Slice)
def merge_slices(op: common.Slice, b: TensorBuilder) -> Outcome:
    inner = absorbable(op.x, common.Slice)
    if inner is None or is_quantized(op):
        return None if inner is None else QUANTIZED
    return b.slice(inner.x, (inner.begin.array + op.begin.array).tolist(), op.result.type.static_shape)


@MOVEMENT.on(common.Concat)
def merge_concats(op: common.Concat, b: TensorBuilder) -> Outcome:
    """concat(concat(a, b), c) -> concat(a, b, c)"""
    if not is_plain(op):
        return NOT_PLAIN
    rank = op.result.rank
    parts = []
    for value in op.values:
        inner = absorbable(value, common.Concat)
        is_flat = inner is not None and value.has_one_use and inner.axis % rank == op.axis % rank
        parts += inner.values if inner and is_flat else [value]
    if len(parts) > _MAX_CONCAT_OPERANDS:
        return Skip("it would have too many operands")
    return b.concat(parts, op.axis) if len(parts) > len(op.values) else None


@MOVEMENT.on(common.Concat, common.Pack)
def rejoin_parts(op: common.Concat | common.Pack, b: TensorBuilder) -> Outcome:
    """concat(split(x)) -> x, concat(unpack(x)) -> reshape(x), and pack(unpack(x)) -> transpose(x)"""
    if not isinstance(parting := op.values[0].producer, (common.Splitting, common.Unpack)):
        return None
    if op.values != parting.results or not is_plain(op) or is_quantized(parting):
        return Skip("it does not join just those parts, unchanged and in order")
    x = parting.x
    if isinstance(op, common.Pack):
        return b.move_axis(x, parting.axis, op.axis) if isinstance(parting, common.Unpack) else None
    axis = parting.axis if isinstance(parting, common.Unpack) else parting.axis.scalar_int
    if axis % x.rank != op.axis % op.result.rank:
        return Skip("the axes differ")
    return b.reshape(x, op.result.shape) if isinstance(parting, common.Unpack) else x


@MOVEMENT.on(common.Unpack)
def unpack_packed(op: common.Unpack, b: TensorBuilder) -> Outcome:
    pack = op.x.made_by(common.Pack)
    if pack is None or is_quantized(pack) or is_quantized(op):
        return None if pack is None else QUANTIZED
    return pack.values if pack.axis % op.x.rank == op.axis % op.x.rank else Skip("the axes differ")


@MOVEMENT.on(common.StridedSlice)
def index_packed(op: common.StridedSlice, b: TensorBuilder) -> Outcome:
    """pack(a, b, c)[1] -> b"""
    pack = op.x.made_by(common.Pack)
    if pack is None or is_quantized(pack) or is_quantized(op):
        return None if pack is None else QUANTIZED
    spans = op.spans
    picked = None if None in spans else spans.pop(pack.axis)
    if picked is None or not picked.dropped or any(span != common.WHOLE for span in spans):
        return Skip("it does not index just the packed axis")
    index = dims.static(picked.begin or 0)
    return pack.values[index] if -len(pack.values) <= index < len(pack.values) else Skip("the index is out of range")
