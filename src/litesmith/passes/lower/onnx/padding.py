"""Pad."""

from __future__ import annotations

from typing import TypeAlias

from litesmith.dialects import tf
from litesmith.dialects.onnx import padding as onnx
from litesmith.ir import dims, dtypes
from litesmith.passes.expression import Count, Expr, concat, stack
from litesmith.passes.lower.onnx.rules import RULES

_Pairs: TypeAlias = dict[int, tuple[Count, Count]]


@RULES.rule(onnx.Pad)
def lower_pad(op: onnx.Pad, x: Expr, pads: Expr, value: Expr | None = None, axes: Expr | None = None) -> Expr:
    added, removed = _amounts(op, pads)
    if op.mode == "constant":
        filler = None if value is None or value.value.type.size == 0 else value.reshape()
        return _cropped(x.pad(added, filler), removed)
    x = _cropped(x, removed)
    amounts = [amount for pair in added.values() for amount in pair]
    if op.mode == "reflect":
        return _mirrored(x, added, "REFLECT")
    if op.mode == "edge" and all(isinstance(amount, int) and amount <= 1 for amount in amounts):
        return _mirrored(x, added, "SYMMETRIC")
    for axis, (low, high) in added.items():
        x = _extended(x, axis, low, high, op.mode)
    return x


def _amounts(op: onnx.Pad, pads: Expr) -> tuple[_Pairs, _Pairs]:
    """What is added to each axis and what is removed from it, for the axes where that may be more than nothing."""
    axes = op.padded_axes
    is_tracked = pads.value.is_known or pads.value.content is not None
    known = pads.value.elements if is_tracked else [dims.unknown_value()] * 2 * len(axes)

    def part(index: int, sign: int) -> Count:
        amount = known[index] * sign
        if isinstance(amount, int) or dims.is_nonnegative(-amount):
            return max(amount, 0) if isinstance(amount, int) else 0
        computed = pads.cast(dtypes.I32)[index]
        computed = computed if sign > 0 else -computed
        return computed if dims.is_nonnegative(amount) else computed.at_least(0)

    def pairs(sign: int) -> _Pairs:
        found = {axis: (part(index, sign), part(index + len(axes), sign)) for index, axis in enumerate(axes)}
        return {axis: pair for axis, pair in found.items() if pair != (0, 0)}

    return pairs(1), pairs(-1)


def _cropped(x: Expr, removed: _Pairs) -> Expr:
    entries = [slice(None)] * x.rank
    for axis, (low, high) in removed.items():
        entries[axis] = slice(low, -high or None if isinstance(high, int) else x.dim(axis) - high)
    return x[tuple(entries)] if removed else x


def _mirrored(x: Expr, added: _Pairs, mode: str) -> Expr:
    amounts = [x.constant(amount, dtypes.I32) for axis in range(x.rank) for amount in added.get(axis, (0, 0))]
    return x.op(tf.MirrorPad, stack(amounts).reshape(-1, 2), mode=mode) if added else x


def _extended(x: Expr, axis: int, low: Count, high: Count, mode: str) -> Expr:
    """Pads one axis in the mode "edge" or "wrap". Slices work in any layout, so they are preferred to a gather."""
    if isinstance(low, int) and isinstance(high, int):
        if mode == "edge":
            first, last = x.along(axis, slice(1)), x.along(axis, slice(-1, None))
            return concat([*_repeated(first, axis, low), x, *_repeated(last, axis, high)], axis)
        if mode == "wrap" and isinstance(length := x.value.shape[axis], int) and max(low, high) <= length:
            before, after = [x.along(axis, slice(-low, None))], [x.along(axis, slice(high))]
            return concat([*before[: bool(low)], x, *after[: bool(high)]], axis)
    size = x.dim(axis)
    places = x.count(size + low + high) - low
    return x.gather(places.clip(0, size - 1) if mode == "edge" else places % size, axis)


def _repeated(edge: Expr, axis: int, count: int) -> list[Expr]:
    multiples = [count if own == axis else 1 for own in range(edge.rank)]
    return [edge.wrap(edge.builder.tile(edge.value, multiples))] if count > 1 else [edge] * count
