"""Ops that join tensors along an axis, or split them."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from litesmith.dialects.common.base import normal_axis, requested_shape
from litesmith.formats.limits import PARTS
from litesmith.ir import Array, Attr, Dim, DType, Op, Operand, Operands, Shape, Value, dims


class Joining(Op):
    moves_data = True
    takes_symbols = True
    values = Operands()

    @property
    def data_operands(self) -> list[Value]:
        return self.values

    def _merged_shape(self, skipped_axis: int | None = None) -> list[Dim]:
        """Returns the merged shape of all operands, ignoring one axis."""
        shapes = [value.type.dims for value in self.values if value.type.dims is not None] or [self.values[0].shape]
        merged = [functools.reduce(dims.merge, sizes) for sizes in zip(*shapes, strict=False)]
        skipped = None if skipped_axis is None else normal_axis(self, skipped_axis, len(shapes[0]))
        for shape in shapes:
            if len(shape) != len(merged) or any(
                dims.differ(a, b) for axis, (a, b) in enumerate(zip(shape, merged, strict=True)) if axis != skipped
            ):
                raise self.invalid(f"cannot join {', '.join(str(value.type) for value in self.values)}")
        return merged


class Concat(Joining):
    @property
    def axis(self) -> int:
        raise NotImplementedError

    def infer_shape(self) -> Shape:
        shape = self._merged_shape(self.axis)
        sizes = (dims.unknown() if value.type.dims is None else value.shape[self.axis] for value in self.values)
        shape[self.axis] = sum(sizes, 0)
        return tuple(shape)


class Pack(Joining):
    axis = Attr(0)

    def infer_shape(self) -> Shape:
        shape = self._merged_shape()
        shape.insert(normal_axis(self, self.axis, len(shape) + 1), len(self.values))
        return tuple(shape)

    def evaluate(self, *values: Array) -> Array:
        return np.stack(values, self.axis)


class Parting(Op):
    moves_data = True
    takes_symbols = True
    x = Operand(0)
    count = Attr[int]()

    @property
    def data_operands(self) -> list[Value]:
        return [self.x]

    @property
    def part_count(self) -> int:
        count = len(self.results) or self.count
        PARTS.check(count)
        return count

    def verify(self) -> None:
        if self.count < 0:
            raise self.invalid(f"cannot have {self.count} results")

    def infer_dtype(self) -> list[DType]:
        PARTS.check(self.count)
        return [self.x.dtype] * self.count


class Unpack(Parting):
    axis = Attr(0)
    count = Attr[int](name="num")

    def infer_shape(self) -> list[Shape | None]:
        shape = list(self.x.shape)
        count = self.part_count
        if dims.differ(shape.pop(normal_axis(self, self.axis, len(shape))), count):
            raise self.invalid(f"cannot unpack axis {self.axis} of {self.x.type} into {count} results")
        return [tuple(shape)] * count

    def evaluate(self, x: Array) -> list[Array]:
        rows = np.moveaxis(x, self.axis, 0)
        return [rows[index, ...] for index in range(len(rows))]


class Splitting(Parting):
    axis = Operand(0)

    def lengths(self, size: Dim, count: int) -> list[Dim]:
        raise NotImplementedError

    def infer_shape(self) -> list[Shape | None]:
        shape, count = self.x.shape, self.part_count
        if not self.axis.is_known:
            return [dims.unknown_shape(len(shape)) for _ in range(count)]
        axis = normal_axis(self, self.axis.scalar_int, len(shape))
        lengths = self.lengths(shape[axis], count)
        total = sum(lengths, 0)
        if isinstance(total, int) and dims.differ(total, shape[axis]):
            raise self.invalid(f"cannot split axis {axis} of {self.x.type} into {count} parts of sizes {lengths}")
        return [(*shape[:axis], length, *shape[axis + 1 :]) for length in lengths]


class Split(Splitting):
    x = Operand(1)

    def lengths(self, size: Dim, count: int) -> list[Dim]:
        return [size // count for _ in range(count)]

    def evaluate(self, axis: Array, x: Array) -> list[Array]:
        return np.split(x, len(self.results), axis.item())


class SplitV(Splitting):
    sizes = Operand(1)
    axis = Operand(2)

    def lengths(self, size: Dim, count: int) -> list[Dim]:
        wanted = requested_shape(self.sizes)
        if -1 not in wanted and sum(wanted) != size:  # A size that is computed at run time may be the -1.
            wanted = tuple(map(dims.as_length, wanted))
        return _with_rest(wanted, size)

    def evaluate(self, x: Array, sizes: Array, axis: Array) -> list[Array]:
        *ends, total = itertools.accumulate(map(dims.static, _with_rest(sizes.tolist(), x.shape[axis.item()])))
        if total != x.shape[axis.item()] or max(ends, default=0) > total:
            raise ValueError(f"sizes {sizes.tolist()} do not add up to {x.shape[axis.item()]}")
        return np.split(x, ends, axis.item())


def _with_rest(lengths: Shape, size: Dim) -> list[Dim]:
    return [size - sum(lengths, 1) if length == -1 else length for length in lengths]
