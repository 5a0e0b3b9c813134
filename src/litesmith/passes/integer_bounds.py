"""The least and the greatest number that an integer tensor can hold, whatever the model's inputs are."""

from __future__ import annotations

import operator
from collections.abc import Callable

from litesmith.dialects import common
from litesmith.dialects.common.searching import Where
from litesmith.ir import Value, dtypes
from litesmith.passes.matching import is_plain

Bounds = tuple[int, int]

_MOST_STEPS = 32
_SIZES = (0, dtypes.I32.limits[1])  # No axis has 2**31 elements.
_EXTREME_AT_THE_CORNERS: dict[type[common.Binary], Callable[[int, int], int]] = {
    common.Add: operator.add,
    common.Sub: operator.sub,
    common.Mul: operator.mul,
    common.Maximum: max,
    common.Minimum: min,
}


def fits_int32(value: Value) -> bool:
    """Whether the elements are sure to be in the range of int32."""
    low, high = _bounds(value, {}, _MOST_STEPS)
    return dtypes.I32.limits[0] <= low and high <= dtypes.I32.limits[1]


def _bounds(value: Value, known: dict[Value, Bounds], steps: int) -> Bounds:
    if value not in known:
        least, greatest = (0, 1) if value.dtype is dtypes.BOOL else value.dtype.limits
        found = _from_operands(value, lambda operand: _bounds(operand, known, steps - 1)) if steps else None
        may_wrap = found is None or found[0] < least or found[1] > greatest
        known[value] = (least, greatest) if found is None or may_wrap else found
    return known[value]


def _from_operands(value: Value, bounds_of: Callable[[Value], Bounds]) -> Bounds | None:
    """The bounds if nothing wraps, or None if they are not known."""
    op = value.producer
    if op is None or not is_plain(op):
        return None
    if value.is_known:
        return (int(value.array.min()), int(value.array.max())) if value.array.size else (0, 0)
    if isinstance(op, (common.ArgExtreme, common.ShapeOf, Where)):
        return _SIZES
    if isinstance(op, common.Cast):
        return bounds_of(op.x) if op.x.dtype.is_integer or op.x.dtype is dtypes.BOOL else None
    if isinstance(op, common.FloorMod):
        low, high = bounds_of(op.y)
        return min(low + 1, 0), max(high - 1, 0)
    for kind, combine in _EXTREME_AT_THE_CORNERS.items():
        if isinstance(op, kind):
            corners = [combine(x, y) for x in bounds_of(op.x) for y in bounds_of(op.y)]
            return min(corners), max(corners)
    if isinstance(op, (common.Select, common.SelectV2)):
        sources = [op.x, op.y]
    elif isinstance(
        op,
        (
            common.Reshaping,
            common.Transpose,
            common.Gather,
            common.Slice,
            common.StridedSlice,
            common.Concat,
            common.Pack,
        ),
    ):
        sources = op.data_operands
    else:
        return None
    ends = [end for source in sources for end in bounds_of(source)]
    return min(ends), max(ends)
