"""The StableHLO ops that make tensors or move their elements. A `dynamic_` op takes sizes as an operand."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects.common import (
    Rearranges,
    SameShape,
    ScalarResult,
    ShapeFromOperand,
    normal_axis,
)
from litesmith.dialects.common.bits import reinterpreted
from litesmith.dialects.common.slicing import integers_of
from litesmith.dialects.kernels.window import spread_and_pad
from litesmith.dialects.stablehlo.base import HloOp
from litesmith.ir import Array, Attr, Declared, Dim, Operand, Operands, Shape, Value, dims, dtypes


def int_list(name: str = "") -> Attr[tuple[int, ...]]:
    """An attribute that lists integers. Absent, it is empty."""
    return Attr[tuple[int, ...]]((), name=name, spelling="array<i64>")


class DataMovement(Rearranges, HloOp):
    x = Operand(0)


class Reshape(DataMovement, name="stablehlo.reshape"):
    def verify(self) -> None:
        if self.results and dims.differ(self.x.type.size, self.result.type.size):
            raise self.invalid(f"cannot reshape {self.x.type} to {self.result.type}")

    def evaluate(self, x: Array) -> Array:
        return x.reshape(self.result.type.sizes or ())


class DynamicReshape(ShapeFromOperand, DataMovement, name="stablehlo.dynamic_reshape"):
    shape = Operand(1, rank=1)

    def evaluate(self, x: Array, shape: Array) -> Array:
        return x.reshape(shape.tolist())


class Transpose(DataMovement, name="stablehlo.transpose"):
    permutation = int_list()

    def infer_shape(self) -> Shape:
        if sorted(self.permutation) != list(range(self.x.rank)):
            raise self.invalid(f"requires a permutation of the axes of {self.x.type}, but found {self.permutation}")
        return dims.permute(self.x.shape, self.permutation)

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.permutation)


class AxisBroadcast(DataMovement):
    """A broadcast_in_dim: axis `i` of the operand becomes axis `axes[i]` of the result, and grows if its size is 1."""

    axes = int_list("broadcast_dimensions")

    def verify(self) -> None:
        if len(set(self.axes)) != self.x.rank or any(not 0 <= a < r.rank for r in self.results for a in self.axes):
            raise self.invalid(f"requires an axis of the result for each axis of {self.x.type}, but found {self.axes}")

    def spread(self, x: Array, shape: Sequence[int]) -> Array:
        new_axes = tuple(axis for axis in range(len(shape)) if axis not in self.axes)
        return np.broadcast_to(np.expand_dims(x.transpose(np.argsort(self.axes)), new_axes), shape)


class BroadcastInDim(AxisBroadcast, name="stablehlo.broadcast_in_dim"):
    def evaluate(self, x: Array) -> Array:
        sizes = dict(zip(self.axes, x.shape, strict=True))
        return self.spread(x, [sizes[axis] if n < 0 else n for axis, n in enumerate(self.result.type.sizes or ())])


class DynamicBroadcastInDim(ShapeFromOperand, AxisBroadcast, name="stablehlo.dynamic_broadcast_in_dim"):
    shape = Operand(1, rank=1)

    def evaluate(self, x: Array, shape: Array) -> Array:
        return self.spread(x, shape.tolist())


class Broadcast(DataMovement, name="stablehlo.broadcast"):
    sizes = int_list("broadcast_sizes")

    def infer_shape(self) -> Shape:
        return (*self.sizes, *self.x.shape)

    def evaluate(self, x: Array) -> Array:
        return np.broadcast_to(x, (*self.sizes, *x.shape))


class Reverse(SameShape, DataMovement, name="stablehlo.reverse"):
    axes = int_list("dimensions")

    def evaluate(self, x: Array) -> Array:
        return np.flip(x, tuple(self.axes))


class Concatenate(HloOp, name="stablehlo.concatenate"):
    values = Operands()
    axis = Attr[int](name="dimension")
    moves_data = True
    takes_symbols = True

    @property
    def data_operands(self) -> list[Value]:
        return self.values

    def infer_shape(self) -> Shape:
        axis = normal_axis(self, self.axis, self.values[0].rank)
        columns = zip(*(value.shape for value in self.values), strict=False)
        return tuple(
            sum(sizes) if i == axis else functools.reduce(dims.merge, sizes) for i, sizes in enumerate(columns)
        )

    def evaluate(self, *values: Array) -> Array:
        return np.concatenate(values, self.axis)


class Slice(DataMovement, name="stablehlo.slice"):
    starts, limits, strides = int_list("start_indices"), int_list("limit_indices"), int_list()

    @property
    def spans(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.starts, self.limits, self.strides))

    def infer_shape(self) -> Shape:
        fits = all(0 <= s.start <= s.stop and s.step > 0 for s in self.spans) and len(self.spans) == self.x.rank
        if not fits or any(
            isinstance(n, int) and n < limit for n, limit in zip(self.x.shape, self.limits, strict=True)
        ):
            raise self.invalid(f"requires a range inside each axis of {self.x.type}")
        return tuple(len(range(span.start, span.stop, span.step)) for span in self.spans)

    def evaluate(self, x: Array) -> Array:
        return np.asarray(x[self.spans], x.dtype)


class RealDynamicSlice(DataMovement, name="stablehlo.real_dynamic_slice"):
    starts, limits, strides = Operand(1, rank=1), Operand(2, rank=1), Operand(3, rank=1)

    def infer_shape(self) -> Shape:
        spans = zip(integers_of(self.starts), integers_of(self.limits), self.strides.ints, strict=True)
        return tuple(dims.as_size(dims.ceil_div(limit - start, stride)) for start, limit, stride in spans)

    def evaluate(self, x: Array, starts: Array, limits: Array, strides: Array) -> Array:
        return np.asarray(x[tuple(map(slice, starts.tolist(), limits.tolist(), strides.tolist()))])


def _window(shape: Sequence[int], starts: Sequence[Array], sizes: Sequence[int]) -> tuple[Any, ...]:
    """Returns the index of a dynamic slice, with its start clamped so that it fits."""
    begins = [min(max(start.item(), 0), n - size) for n, start, size in zip(shape, starts, sizes, strict=True)]
    return (*(slice(begin, begin + size) for begin, size in zip(begins, sizes, strict=True)), ...)


class DynamicSlice(DataMovement, name="stablehlo.dynamic_slice"):
    starts = Operands(1)
    sizes = int_list("slice_sizes")

    def infer_shape(self) -> Shape:
        if not len(self.starts) == len(self.sizes) == self.x.rank:
            raise self.invalid(f"requires a start and a size for each axis of {self.x.type}")
        return tuple(self.sizes)

    def evaluate(self, x: Array, *starts: Array) -> Array:
        return np.asarray(x[_window(x.shape, starts, self.sizes)])


class DynamicUpdateSlice(SameShape, HloOp, name="stablehlo.dynamic_update_slice"):
    update = Operand(1)
    starts = Operands(2)

    def evaluate(self, x: Array, update: Array, *starts: Array) -> Array:
        result = x.copy()
        result[_window(x.shape, starts, update.shape)] = update
        return result


def padded_shape(shape: Shape, low: Sequence[Dim], high: Sequence[Dim], interior: Sequence[Dim]) -> Shape:
    axes = zip(shape, low, high, interior, strict=True)
    return tuple(dims.as_size(before + n + (0 if n == 0 else n - 1) * gap + after) for n, before, after, gap in axes)


class Pad(HloOp, name="stablehlo.pad"):
    x = Operand(0)
    value = Operand(1)
    low, high, interior = int_list("edge_padding_low"), int_list("edge_padding_high"), int_list("interior_padding")

    def infer_shape(self) -> Shape:
        if not len(self.low) == len(self.high) == len(self.interior) == self.x.rank:
            raise self.invalid(f"requires three paddings for each axis of {self.x.type}")
        return padded_shape(self.x.shape, self.low, self.high, self.interior)

    def evaluate(self, x: Array, value: Array) -> Array:
        return spread_and_pad(x, value, list(zip(self.low, self.high, strict=True)), self.interior)


class DynamicPad(HloOp, name="stablehlo.dynamic_pad"):
    x = Operand(0)
    value = Operand(1)
    low, high, interior = Operand(2, rank=1), Operand(3, rank=1), Operand(4, rank=1)

    def infer_shape(self) -> Shape:
        return padded_shape(self.x.shape, *map(integers_of, (self.low, self.high, self.interior)))

    def evaluate(self, x: Array, value: Array, low: Array, high: Array, interior: Array) -> Array:
        return spread_and_pad(x, value, np.stack([low, high], 1).tolist(), interior.tolist())


class IotaBase(Declared, HloOp):
    axis = Attr[int](name="iota_dimension")

    def count(self, shape: Sequence[int]) -> Array:
        return np.broadcast_to(np.indices(shape, sparse=True)[self.axis].astype(self.result.dtype.numpy), shape)


class Iota(IotaBase, name="stablehlo.iota"):
    def evaluate(self) -> Array:
        return self.count(self.result.type.static_shape)


class DynamicIota(ShapeFromOperand, IotaBase, name="stablehlo.dynamic_iota"):
    shape = Operand(0, rank=1)

    def evaluate(self, shape: Array) -> Array:
        return self.count(shape.tolist())


class GetDimensionSize(ScalarResult, HloOp, name="stablehlo.get_dimension_size"):
    x = Operand(0)
    axis = Attr[int](name="dimension")
    result_dtype = dtypes.I32

    def infer_content(self) -> Array:
        return np.array(self.x.shape[self.axis], object)

    def evaluate(self, x: Array) -> int:
        return int(x.shape[self.axis])


class BitcastConvert(Declared, HloOp, name="stablehlo.bitcast_convert"):
    """Reinterprets bits. A narrower type adds a last axis, and a wider one removes it."""

    x = Operand(0)

    def evaluate(self, x: Array) -> Array:
        return reinterpreted(x, self.result.dtype)


class ConstantLike(SameShape, HloOp, name="chlo.constant_like"):
    value = Attr[float]()

    def evaluate(self, x: Array) -> Array:
        return np.full_like(x, self.value)
