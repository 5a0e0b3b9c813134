"""Ops that cut a tensor, pad it or reverse it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from litesmith.dialects.common.base import Rearranges, SameShape
from litesmith.dialects.kernels.window import pad_with
from litesmith.ir import Array, Attr, Dense, Dim, Op, Operand, Shape, Unknown, Value, dims


def integers_of(value: Value) -> tuple[Dim, ...]:
    """The elements of an index operand, with an unknown for each one that is not known."""
    count = dims.static(value.type.size)
    if count > 2 * dims.MOST_AXES:
        raise Unknown(f"a {value.type} has more than two entries for each axis of any tensor")
    if value.content is None and not value.is_known:
        return tuple(dims.unknown_value() for _ in range(count))
    return value.elements


def pairs_of(value: Value) -> list[tuple[Dim, Dim]]:
    """As `integers_of`, for an operand with an amount before and one after each axis."""
    amounts = integers_of(value)
    return list(zip(amounts[::2], amounts[1::2], strict=False))


class Slice(Rearranges):
    x = Operand(0)
    begin = Operand(1, rank=1)
    size = Operand(2, rank=1)

    def infer_shape(self) -> Shape:
        begin, size = integers_of(self.begin), integers_of(self.size)
        shape = dims.unknown_shape(len(size)) if self.x.type.dims is None else self.x.shape
        if not len(shape) == len(begin) == len(size):
            raise self.invalid(f"requires a begin and a size for each axis of {self.x.type}")
        axes = zip(shape, begin, size, strict=True)
        return tuple(dims.as_size(n - b) if s in (-1, n - b) else dims.as_length(s) for n, b, s in axes)

    def evaluate(self, x: Array, begin: Array, size: Array) -> Array:
        spans = [
            (b, n if s == -1 else b + s, n) for n, b, s in zip(x.shape, begin.tolist(), size.tolist(), strict=True)
        ]
        if not all(0 <= start <= stop <= n for start, stop, n in spans):
            raise IndexError(f"a slice of size {size.tolist()} at {begin.tolist()} does not fit in {x.shape}")
        index: list[Any] = [slice(start, stop) for start, stop, _ in spans]
        return x[(*index, ...)]


class Span(NamedTuple):
    """The range that a strided slice takes of one axis, as a Python slice. A `dropped` axis takes one index."""

    begin: Dim | None = None
    end: Dim | None = None
    stride: Dim = 1
    dropped: bool = False

    def length(self, size: Dim) -> Dim:
        if self == WHOLE:
            return size
        try:
            stride = dims.static(self.stride)
            low, high = (0, size) if stride > 0 else (-1, size - 1)
            first, last = (low, high) if stride > 0 else (high, low)
            begin = first if self.begin is None else _clamped(self.begin, size, low, high)
            end = last if self.end is None else _clamped(self.end, size, low, high)
        except Unknown:
            return dims.unknown()
        return dims.as_size(dims.ceil_div(dims.maximum(end - begin if stride > 0 else begin - end, 0), abs(stride)))


WHOLE = Span()


def _clamped(index: Dim, size: Dim, low: int, high: Dim) -> Dim:
    if dims.is_nonnegative(index):
        return dims.minimum(index, high)
    return dims.maximum(dims.static(index) + size, low)


class StridedSlice(Rearranges):
    x = Operand(0)
    begin = Operand(1, rank=1)
    end = Operand(2, rank=1)
    strides = Operand(3, rank=1)
    begin_mask = Attr(0)
    end_mask = Attr(0)
    ellipsis_mask = Attr(0)
    new_axis_mask = Attr(0)
    shrink_axis_mask = Attr(0)

    @property
    def spans(self) -> list[Span | None]:
        """A span for each axis of the operand, with None where a new axis goes in."""
        return self._spans(self.x.rank, *map(integers_of, self.operands[1:]))

    def layout(self, rank: int, count: int) -> list[tuple[Span | None, int | None]]:
        """As `spans`, from the masks alone. Each comes with the position of its entry among `count`, if it has one.

        Of a span, only `dropped` and whether a bound is None mean anything.
        """
        marks = range(2, count + 2)
        entries: dict[Dim | None, int] = {mark: entry for entry, mark in enumerate(marks)}
        spans = self._spans(rank, marks, marks, marks)
        return [(span, span and entries.get(span.begin or span.stride)) for span in spans]

    def _spans(self, rank: int, begin: Sequence[Dim], end: Sequence[Dim], strides: Sequence[Dim]) -> list[Span | None]:
        if not len(begin) == len(end) == len(strides) or 0 in strides:
            raise self.invalid("requires begin, end and strides of one length, and no stride of 0")
        spans: list[Span | None] = []
        gap = None
        for index, (start, stop, stride) in enumerate(zip(begin, end, strides, strict=True)):
            bit = 1 << index
            if self.ellipsis_mask & bit:
                gap = index
            elif self.new_axis_mask & bit:
                spans.append(None)
            elif self.shrink_axis_mask & bit:
                spans.append(Span(start, dropped=True))
            else:
                from_start = self.begin_mask & bit or (start == 0 and stride == 1)
                spans.append(Span(None if from_start else start, None if self.end_mask & bit else stop, stride))
        missing = rank - sum(span is not None for span in spans)
        if missing < 0:
            raise self.invalid(f"has more indices than its operand has axes, which is {rank}")
        gap = len(spans) if gap is None else gap
        return spans[:gap] + [WHOLE] * missing + spans[gap:]

    def infer_shape(self) -> Shape:
        sizes = iter(self.x.shape)
        lengths = [(span, 1 if span is None else span.length(next(sizes))) for span in self.spans]
        return tuple(length for span, length in lengths if span is None or not span.dropped)

    def evaluate(self, x: Array, begin: Array, end: Array, strides: Array) -> Array:
        spans = self._spans(x.ndim, begin.tolist(), end.tolist(), strides.tolist())
        index: list[Any] = [span and (span.begin if span.dropped else slice(*span[:3])) for span in spans]
        return x[(*index, ...)]


class Padding(Op):
    """An op that adds `paddings[axis] = (before, after)` elements to each axis."""

    x = Operand(0)
    paddings = Operand(1, rank=2)
    moves_data = True

    @property
    def pairs(self) -> list[tuple[Dim, Dim]]:
        return pairs_of(self.paddings)

    def infer_shape(self) -> Shape:
        pairs = self.pairs
        shape = dims.unknown_shape(len(pairs)) if self.x.type.dims is None else self.x.shape
        if len(pairs) != len(shape):
            raise self.invalid(f"requires two paddings for each axis of {self.x.type}, but found {self.paddings.type}")
        return tuple(dims.as_size(low + dim + high) for dim, (low, high) in zip(shape, pairs, strict=True))


class Pad(Padding):
    def evaluate(self, x: Array, paddings: Array) -> Array:
        return pad_with(x, paddings.tolist(), b"" if x.dtype.hasobject else 0)

    def evaluate_splat(self, *operands: Dense) -> Any:
        return 0 if operands[0].is_splat and operands[0].uniform() == 0 else None


class PadV2(Padding):
    value = Operand(2)
    data_slice = slice(None, None, 2)

    def evaluate(self, x: Array, paddings: Array, value: Array) -> Array:
        return pad_with(x, paddings.tolist(), value.reshape(()))


class MirrorPad(Padding):
    mode = Attr[str](choices=("REFLECT", "SYMMETRIC"))

    def evaluate(self, x: Array, paddings: Array) -> Array:
        if (paddings.max(1, initial=0) > np.maximum(np.array(x.shape) - (self.mode == "REFLECT"), 0)).any():
            raise ValueError(f"paddings {paddings.tolist()} are too large to mirror a tensor of shape {x.shape}")
        return np.pad(x, paddings, "reflect" if self.mode == "REFLECT" else "symmetric")


class Reverse(SameShape, Rearranges):
    axes = Operand(1)

    def evaluate(self, x: Array, axes: Array) -> Array:
        return np.flip(x, tuple(axes.ravel().tolist()))
