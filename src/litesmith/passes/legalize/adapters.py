"""Removes the reshapes that remain around an op of lowered rank, where a neighbour's shape serves it as well."""

from __future__ import annotations

import math
from collections.abc import Sequence

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Outcome, Patterns, Skip, Value
from litesmith.passes.matching import is_quantized

ADAPTERS = Patterns(TflBuilder)

_COMMON_RANK = 4
"""Every kernel of these ops takes this many axes."""

_NO_AXIS = Skip("the other shape has no axis that holds the same elements")


def _axis_after(shape: Sequence[int], outer: int, lengths: Sequence[int]) -> int | None:
    """The last axis that has `outer` rows before it, and whose steps divide each of `lengths`, counted in elements."""
    fitting = (
        axis
        for axis in reversed(range(len(shape)))
        if math.prod(shape[:axis]) == outer and not any(length % math.prod(shape[axis + 1 :]) for length in lengths)
    )
    return next(fitting, None) if len(shape) <= _COMMON_RANK and all(shape) else None


def _with_length(shape: Sequence[int], axis: int, elements: int) -> list[int]:
    return [*shape[:axis], elements // math.prod(shape[axis + 1 :]), *shape[axis + 1 :]]


def _is_reshaped(value: Value) -> bool:
    return value.constant is not None or value.made_only_for_this_by(tfl.Reshape) is not None


@ADAPTERS.on(tfl.Reshape)
def concatenate_in_final_shape(op: common.Reshape, b: TflBuilder) -> Outcome:
    """reshape(concat(reshape(x), reshape(y))) -> concat(reshape(x), reshape(y))"""
    concat = op.x.made_only_for_this_by(tfl.Concat)
    if concat is None or is_quantized(op) or not all(map(_is_reshaped, concat.values)):
        return None
    old, shape = concat.axis % op.x.rank, op.result.type.static_shape
    lengths = [math.prod(part.type.static_shape[old:]) for part in concat.values]
    if (axis := _axis_after(shape, math.prod(op.x.type.static_shape[:old]), lengths)) is None:
        return _NO_AXIS
    parts = [b.reshape(part, _with_length(shape, axis, n)) for part, n in zip(concat.values, lengths, strict=True)]
    return b.rebuild(concat, parts, concat.attrs | {"axis": axis})


@ADAPTERS.on(tfl.Reshape)
def slice_in_final_shape(op: common.Reshape, b: TflBuilder) -> Outcome:
    """reshape(slice(reshape(x))) -> slice(reshape(x)), for a slice along one axis"""
    cut = op.x.made_only_for_this_by(tfl.Slice)
    if cut is None or is_quantized(op) or not _is_reshaped(cut.x):
        return None
    whole, part, shape = (value.type.static_shape for value in (cut.x, op.x, op.result))
    shortened = [axis for axis, size in enumerate(part) if size != whole[axis]]
    if len(shortened) != 1:
        return Skip("the slice does not cut exactly one axis")
    (old,) = shortened
    start, total = cut.begin.ints[old] * math.prod(whole[old + 1 :]), math.prod(whole[old:])
    if (axis := _axis_after(shape, math.prod(whole[:old]), [start, total])) is None:
        return _NO_AXIS
    begin = [start // math.prod(shape[axis + 1 :]) * (each == axis) for each in range(len(shape))]
    return b.slice(b.reshape(cut.x, _with_length(shape, axis, total)), begin, shape)


@ADAPTERS.on(tfl.Reshape)
def accumulate_in_first_shape(op: common.Reshape, b: TflBuilder) -> Outcome:
    """reshape(cumsum(reshape(x))) -> reshape(cumsum(x))"""
    scan = op.x.made_only_for_this_by(common.Scan)
    first = scan.x.made_by(tfl.Reshape) if scan else None
    if scan is None or first is None or is_quantized(op):
        return None
    old, flat, shape = scan.axis.scalar_int % op.x.rank, op.x.type.static_shape, first.x.type.static_shape
    axis = _axis_after(shape, math.prod(flat[:old]), [math.prod(flat[old + 1 :])])
    if axis is None or shape[axis] != flat[old]:
        return _NO_AXIS
    return b.reshape(b.copy_of(scan, x=first.x, axis=b.ints(axis)), op.shape)


@ADAPTERS.on(tfl.Reshape)
def cast_in_final_shape(op: common.Reshape, b: TflBuilder) -> Outcome:
    """reshape(cast(x)) -> cast(reshape(x)), where the reshape then moves fewer bytes and the cast has fewer axes"""
    cast = op.x.made_only_for_this_by(tfl.Cast)
    if cast is None or is_quantized(op) or is_quantized(cast):
        return None
    if op.result.rank >= op.x.rank or not 0 < cast.x.dtype.bits < op.x.dtype.bits:
        return Skip("the cast does not widen, or the reshape drops no axis")
    return b.cast(b.reshape(cast.x, op.shape), op.result.dtype)
