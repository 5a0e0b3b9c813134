"""The ONNX ops that cut tensors, join them or mask them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects.common import (
    WHOLE,
    Rearranges,
    SameShape,
    Span,
    integers_of,
    normal_axis,
    requested_shape,
    sequences,
)
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.formats.limits import PARTS
from litesmith.ir import Array, Attr, Dim, DType, Operand, Operands, OptionalOperand, Shape, dims

_FAR = (1 << 31) - 1
"""No axis is this long, so such a bound means "to the end". Exporters write the limits of int32 or of int64."""


class Slice(Rearranges, OnnxOp, name="onnx.Slice"):
    x = Operand(0)
    starts = Operand(1, rank=1)
    ends = Operand(2, rank=1)
    axes = OptionalOperand(3)
    steps = OptionalOperand(4)

    @property
    def spans(self) -> dict[int, Span]:
        """What it takes of each axis that it names, in the order of its operands."""
        axes = None if self.axes is None else self.axes.ints
        steps = None if self.steps is None else integers_of(self.steps)
        return self._spans(self.x.shape, integers_of(self.starts), integers_of(self.ends), axes, steps)

    def _spans(
        self,
        shape: Shape,
        starts: Sequence[Dim],
        ends: Sequence[Dim],
        axes: Sequence[int] | None,
        steps: Sequence[Dim] | None,
    ) -> dict[int, Span]:
        axes = self.axes_of(range(len(starts)) if axes is None else axes, len(shape))
        steps = [1] * len(starts) if steps is None else steps
        if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
            raise self.invalid("requires starts, ends, axes and steps of one length, and no step of 0")
        return {axis: _span(shape[axis], *bounds) for axis, *bounds in zip(axes, starts, ends, steps, strict=True)}

    def infer_shape(self) -> Shape:
        if self.axes is not None and not self.axes.is_known:
            return dims.unknown_shape(self.x.rank)
        spans = self.spans
        return tuple(spans.get(axis, WHOLE).length(size) for axis, size in enumerate(self.x.shape))

    def evaluate(
        self, x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
    ) -> Array:
        optional = (None if each is None else each.ravel().tolist() for each in (axes, steps))
        spans = self._spans(x.shape, starts.tolist(), ends.tolist(), *optional)
        index: list[Any] = [slice(*spans.get(axis, WHOLE)[:3]) for axis in range(x.ndim)]
        return x[(*index, ...)]


def _span(size: Dim, start: Dim, end: Dim, step: Dim) -> Span:
    """ONNX's bounds as those of a Python slice."""
    is_backward = isinstance(step, int) and step < 0
    if isinstance(step, int):
        step = max(-_FAR, min(step, _FAR))
    if isinstance(start, int):
        start = max(-_FAR, min(start, _FAR))
        if is_backward and start < -1:  # Where Python would take nothing, ONNX starts at the first element.
            start = dims.maximum(start + size, 0)
    begin = None if start == 0 and step == 1 else start
    if isinstance(end, int) and (end >= _FAR or (is_backward and end <= -_FAR)):
        return Span(begin, None, step)  # ONNX Runtime reads the greatest integer as the far end in both directions.
    return Span(begin, None if end == size and step == 1 else max(end, -_FAR) if isinstance(end, int) else end, step)


class Concat(OnnxOp, name="onnx.Concat"):
    values = Operands()
    axis = Attr[int]()
    moves_data = True
    takes_symbols = True
    data_slice = slice(None)

    def verify(self) -> None:
        if len({value.dtype for value in self.values}) != 1:
            raise self.invalid(f"requires operands of one element type, but found {[x.type for x in self.values]}")

    def infer_shape(self) -> Shape:
        return joined_shape(self, [value.type.dims for value in self.values], self.axis)

    def evaluate(self, *values: Array) -> Array:
        return np.concatenate([each for each in values if each.size] or values, self.axis)


def joined_shape(op: OnnxOp, shapes: Sequence[Shape | None], axis: int) -> Shape:
    """The shape of a concatenation. As in ONNX Runtime, an empty operand need not fit the others."""
    ranked = [shape for shape in shapes if shape is not None]
    ranked = [shape for shape in ranked if 0 not in shape] or ranked
    if not ranked:
        raise dims.Unknown("the rank of a tensor is not known")
    merged, axis = list(ranked[0]), normal_axis(op, axis, len(ranked[0]))
    for shape in ranked[1:]:
        pairs = list(zip(merged, shape, strict=False))
        if len(shape) != len(merged) or any(dims.differ(*pair) for pair in pairs[:axis] + pairs[axis + 1 :]):
            raise op.invalid(f"cannot join shapes {list(merged)} and {list(shape)} along axis {axis}")
        merged = [a + b if index == axis else dims.merge(a, b) for index, (a, b) in enumerate(pairs)]
    merged[axis] = dims.unknown() if None in shapes else merged[axis]
    return tuple(merged)


class Split(OnnxOp, name="onnx.Split"):
    """Without `sizes` the parts are equal, but for the last, which may be shorter."""

    x = Operand(0)
    sizes = OptionalOperand(1)
    axis = Attr(0)
    count = Attr[int](name="num_outputs")
    moves_data = True
    takes_symbols = True

    @property
    def lengths(self) -> Shape:
        size = self.x.shape[normal_axis(self, self.axis, self.x.rank)]
        if self.sizes is None or self.sizes.type.size == 0:
            return self._even_lengths(size)
        return requested_shape(self.sizes)

    def _even_lengths(self, size: Dim) -> Shape:
        most = dims.ceil_div(size, self.count)
        return (*[most] * (self.count - 1), size - most * (self.count - 1))

    def verify(self) -> None:
        if self.count < 1:
            raise self.invalid(f"cannot have {self.count} results")

    def infer_dtype(self) -> list[DType]:
        PARTS.check(self.count)
        return [self.x.dtype] * self.count

    def infer_shape(self) -> list[Shape | None]:
        PARTS.check(self.count)
        lengths, shape, axis = self.lengths, self.x.shape, self.axis % self.x.rank
        is_negative = any(isinstance(length, int) and length < 0 for length in lengths)
        if len(lengths) != self.count or is_negative or dims.differ(sum(lengths), shape[axis]):
            raise self.invalid(f"cannot split axis {axis} of {self.x.type} into {self.count} parts of {list(lengths)}")
        return [(*shape[:axis], length, *shape[axis + 1 :]) for length in lengths]

    def evaluate(self, x: Array, sizes: Array | None = None) -> list[Array]:
        is_even = sizes is None or not sizes.size
        lengths = self._even_lengths(x.shape[self.axis]) if sizes is None or is_even else sizes.tolist()
        return split_into(x, list(map(dims.static, lengths)), self.axis)


def split_into(x: Array, lengths: Sequence[int], axis: int) -> list[Array]:
    if sum(lengths) != x.shape[axis] or min(lengths, default=0) < 0:
        raise ValueError(f"sizes {list(lengths)} do not add up to {x.shape[axis]}")
    return np.split(x, list(itertools.accumulate(lengths)), axis)[:-1]


class CenterCropPad(OnnxOp, name="onnx.CenterCropPad"):
    x = Operand(0)
    shape = Operand(1, rank=1)
    axes = Attr[tuple[int, ...] | None](None)

    def changed_axes(self, rank: int) -> list[int]:
        return self.axes_of(range(rank) if self.axes is None else self.axes, rank)

    def infer_shape(self) -> Shape:
        axes, sizes = self.changed_axes(self.x.rank), requested_shape(self.shape)
        if len(axes) != len(sizes):
            raise self.invalid(f"requires a size for each of the axes {axes}, but found {len(sizes)}")
        wanted = dict(zip(axes, sizes, strict=True))
        return tuple(wanted.get(axis, size) for axis, size in enumerate(self.x.shape))

    def evaluate(self, x: Array, shape: Array) -> Array:
        for axis, size in zip(self.changed_axes(x.ndim), shape.tolist(), strict=True):
            gap = abs(size - x.shape[axis])
            if size < x.shape[axis]:
                x = x.take(range(gap // 2, gap // 2 + size), axis)
            else:
                x = np.pad(x, [(gap // 2, gap - gap // 2) if each == axis else (0, 0) for each in range(x.ndim)])
        return x


class Trilu(SameShape, OnnxOp, name="onnx.Trilu"):
    k = OptionalOperand(1)
    upper = Attr(True)

    def verify(self) -> None:
        if self.x.rank < 2:
            raise self.invalid(f"requires an operand of rank 2 or more, but found {self.x.type}")

    def evaluate(self, x: Array, k: Array | None = None) -> Array:
        diagonal = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
        limit = 0 if k is None else k.item()
        return np.where(diagonal >= limit if self.upper else diagonal <= limit, x, np.zeros((), x.dtype))


class ReverseSequence(sequences.ReverseSequence, OnnxOp, name="onnx.ReverseSequence"):
    seq_dim = Attr(0, name="time_axis", choices=(0, 1))
    batch_dim = Attr(1, name="batch_axis", choices=(0, 1))
