"""Moves a slice or a stride up through the ops that feed it, so that they compute only what is read.

A classifier reads one token of its last layer, and a strided 1x1 convolution a quarter of its input's pixels.
"""

from __future__ import annotations

from typing import TypeAlias

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Patterns, Skip, Unknown, Value, dims
from litesmith.passes.matching import is_quantized

SLICE_PROPAGATION = Patterns(TflBuilder)

Cut: TypeAlias = dict[int, range]
"""The indices that are read along some axes of a tensor. The other axes are read whole."""

_NO_SAVING = Skip("no layer would do less work")


@SLICE_PROPAGATION.on(tfl.StridedSlice, tfl.Slice)
def move_slice_up(op: common.StridedSlice | common.Slice, b: TflBuilder) -> Outcome:
    """layer(x)[part] -> layer(x[part]), through every op that does not mix elements along the sliced axes"""
    if isinstance(op, common.Slice):
        spans: list[common.Span | None] = [
            common.WHOLE if size == whole else common.Span(begin, begin + size)
            for begin, size, whole in zip(op.begin.ints, op.result.shape, op.x.shape, strict=True)
        ]
    else:
        spans = op.spans
    if is_quantized(op) or any(span is None or span.stride != 1 for span in spans):
        return None
    if len(op.x.users) != 1:
        return Skip("another op reads the whole tensor")
    cut = {
        axis: _indices(span, dims.static(op.x.shape[axis]))
        for axis, span in enumerate(spans)
        if span and span != common.WHOLE
    }
    cut = {axis: indices for axis, indices in cut.items() if len(indices) != op.x.shape[axis]}
    part = _compute_part(b, op.x, cut) if cut and all(cut.values()) else None
    return b.squeeze(part, [axis for axis, span in enumerate(spans) if span and span.dropped]) if part else _NO_SAVING


def _indices(span: common.Span, size: int) -> range:
    begin = dims.static(span.begin or 0)
    if span.dropped:
        return range(size)[begin:][:1]
    return range(size)[begin : None if span.end is None else dims.static(span.end)]


@SLICE_PROPAGATION.on(tfl.Conv2D)
def move_stride_up(conv: tfl.Conv2D, b: TflBuilder) -> Outcome:
    """conv1x1(layer(x), stride) -> conv1x1(layer(x[::stride])). Several such readers share the new ops after CSE."""
    size, strides = conv.window[:2]
    if size != (1, 1) or strides == (1, 1):
        return None
    if not all(
        isinstance(user, tfl.Conv2D)
        and user.window[:2] == ((1, 1), strides)
        and user.x is conv.x
        and not is_quantized(user)
        for user in conv.x.users
    ):
        return Skip("another op reads the whole tensor")
    cut = {axis: range(0, dims.static(conv.x.shape[axis]), stride) for axis, stride in enumerate(strides, 1)}
    part = _compute_part(b, conv.x, cut)
    return b.copy_of(conv, x=part, stride_h=1, stride_w=1) if part else _NO_SAVING


def _is_subsampling(value: Value, cut: Cut) -> bool:
    """Whether the cut takes every n-th pixel of an image, as a stride does."""
    return (
        value.rank == 4
        and value.dtype.is_float
        and set(cut) <= {1, 2}
        and all(indices == range(0, dims.static(value.shape[axis]), indices.step) for axis, indices in cut.items())
    )


def _compute_part(b: TflBuilder, value: Value, cut: Cut) -> Value | None:
    """`value[cut]`, computed from parts of earlier values; None unless that saves the work of some layer."""
    cuts: dict[Value, Cut | None] = {value: cut}  # None where two users want different parts.
    waiting: dict[Value, set[Op]] = {}
    plan: list[tuple[Op, list[Cut]]] = []
    ready = [value]
    for result in ready:
        op, wanted = result.producer, cuts[result]
        if op is None or not wanted or op.block is not b.block or (demands := _operand_cuts(op, wanted)) is None:
            continue
        plan.append((op, demands))
        for operand, demand in zip(op.operands, demands, strict=True):
            if operand.constant is None:
                cuts[operand] = demand if cuts.get(operand, demand) == demand else None
        for operand in dict.fromkeys(op.operands):
            if operand.constant is None:
                waiting.setdefault(operand, set(operand.users)).discard(op)
                if not waiting[operand]:
                    ready.append(operand)
    if not any(isinstance(op, (tfl.Affine, tfl.BatchMatMul)) for op, _ in plan):
        return None
    parts: dict[Value, Value] = {}
    for op, demands in reversed(plan):
        operands = [parts.get(v) or _slice_of(b, v, demand) for v, demand in zip(op.operands, demands, strict=True)]
        parts[op.result] = _rebuilt(b, op, operands, cuts[op.result] or {}, is_whole=not demands[0])
    return parts[value]


def _operand_cuts(op: Op, cut: Cut) -> list[Cut] | None:
    """The part of each operand that gives this part of the result; None if `op` mixes along a cut axis."""
    if len(op.results) != 1 or op.dialect != "tfl" or is_quantized(op):
        return None
    try:
        rank, first = op.result.rank, _first_operand_cut(op, cut)
        if op.is_elementwise:
            return [_broadcast_cut(value, cut, rank) for value in op.operands]
        if isinstance(op, tfl.BatchMatMul) and set(cut) == {rank - 2} and not op.adj_x and op.x is not op.y:
            return [{op.x.rank - 2: cut[rank - 2]}, {}]
    except Unknown:
        return None
    return None if first is None else [first, *({} for _ in op.operands[1:])]


def _broadcast_cut(value: Value, cut: Cut, rank: int) -> Cut:
    offset = rank - value.rank
    return {a - offset: part for a, part in cut.items() if a >= offset and dims.static(value.shape[a - offset]) != 1}


def _first_operand_cut(op: Op, cut: Cut) -> Cut | None:
    last = op.result.rank - 1
    if isinstance(op, tfl.Convolution) and op.result.rank == 4 and op.window.strides == (1, 1):
        if op.is_pointwise and last not in cut and (len(op.x.users) == 1 or not _is_subsampling(op.result, cut)):
            return cut
        return {} if _is_subsampling(op.result, cut) else None  # The convolution takes the stride itself.
    if isinstance(op, tfl.FullyConnected):
        return cut if last not in cut and op.x.shape[:-1] == op.result.shape[:-1] else None
    if isinstance(op, common.AlongLastAxis):
        return cut if last not in cut else None
    if isinstance(op, common.Reduction):
        return cut if op.keep_dims and not set(cut) & set(op.reduced_axes) else None
    if isinstance(op, common.Transpose):
        return {op.permutation[axis]: part for axis, part in cut.items()}
    if isinstance(op, common.Reshaping) and op.x.type.is_static and op.result.type.is_static:
        old, new = op.x.shape, op.result.shape
        places = {(dims.product(old[:axis]), size): axis for axis, size in enumerate(old)}
        keys = {(dims.product(new[:axis]), new[axis]): part for axis, part in cut.items()}
        return {places[key]: part for key, part in keys.items()} if places.keys() >= keys.keys() else None
    return None


def _rebuilt(b: TflBuilder, op: Op, operands: list[Value], cut: Cut, *, is_whole: bool) -> Value:
    if isinstance(op, common.Reshaping):
        return b.reshape(operands[0], [len(cut[a]) if a in cut else size for a, size in enumerate(op.result.shape)])
    if isinstance(op, tfl.Convolution) and is_whole:
        padded = b.pad(op.x, [(0, 0), *op.window.static_pads(op.x.shape[1:3]), (0, 0)])
        stride_h, stride_w = (cut[axis].step if axis in cut else 1 for axis in (1, 2))
        return b.copy_of(op, x=padded, padding="VALID", stride_h=stride_h, stride_w=stride_w)
    return b.rebuild(op, operands)[0]


def _slice_of(b: TflBuilder, value: Value, cut: Cut) -> Value:
    if not cut:
        return value
    parts = [cut.get(axis) for axis in range(value.rank)]
    if all(part.step == 1 for part in cut.values()):
        return b.slice(
            value, [part.start if part else 0 for part in parts], [len(part) if part else -1 for part in parts]
        )
    if value.constant is None and _is_subsampling(value, cut) and isinstance(channels := value.shape[3], int):
        # Delegates take no slice with a stride, and no pool of a single pixel.
        stride_h, stride_w = (part.step if part else 1 for part in parts[1:3])
        ones, zeros = b.full([1, 1, 1, channels], 1, value.dtype), b.full([channels], 0, value.dtype)
        return b.op(tfl.DepthwiseConv2D, value, ones, zeros, padding="VALID", stride_h=stride_h, stride_w=stride_w)
    return b.index(value, *(slice(part.start, part.stop, part.step) if part else slice(None) for part in parts))
