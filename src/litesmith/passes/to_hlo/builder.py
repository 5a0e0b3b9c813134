"""The set of lowerings to StableHLO, and the builder that they get."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.common import Size
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Block, DType, Op, Patterns, Shape, Type, Value, dtypes
from litesmith.ir.attributes import EnumCase


class HloLowering(TfBuilder):
    """Builds StableHLO ops, and tf ops too, which are lowered in their turn. Those fold where sizes are static."""

    def emit(self, kind: type[Op], *operands: Value, type: Type | None = None, **attrs: Any) -> Value:
        """Creates a StableHLO op. It is never folded, so that a broadcast constant stays small."""
        return self.create(kind, operands, attrs, types=() if type is None else (type,)).result

    def dim(self, x: Value, axis: int) -> Value:
        size = x.shape[axis]
        return self.ints(size) if isinstance(size, int) else self.emit(hlo.GetDimensionSize, x, dimension=axis % x.rank)

    def compare(self, direction: str, x: Value, y: Value) -> Value:
        return self.emit(
            hlo.Compare, x, y, comparison_direction=EnumCase(direction, "stablehlo", "comparison_direction")
        )

    def spread(self, x: Value, axes: Sequence[int], shape: Shape, sizes: Callable[[], Value]) -> Value:
        """Broadcasts `x` to `shape`, in which its axes become `axes`. `sizes` is called only if a shape is dynamic."""
        type = x.type.with_shape(shape)
        if x.type.dims == shape:
            return x
        if not (type.is_static and x.type.is_static):
            return self.emit(hlo.DynamicBroadcastInDim, x, sizes(), type=type, broadcast_dimensions=tuple(axes))
        if x.constant is not None and x.is_known and x.type.size == 1:
            return self.full(type.static_shape, x.array.reshape(()), x.dtype)
        return self.emit(hlo.BroadcastInDim, x, type=type, broadcast_dimensions=tuple(axes))

    def spread_like(self, x: Value, axes: Sequence[int], like: Value) -> Value:
        return self.spread(x, axes, like.shape, lambda: self.shape(like))

    def in_one_shape(self, values: Sequence[Value], shape: Shape) -> list[Value]:
        """Broadcasts the operands of an elementwise op to the shape of its result, as NumPy would."""
        rank = len(shape)
        sizes = functools.cache(lambda: self.sizes([self._joint_size(values, axis) for axis in range(-rank, 0)]))
        return [self.spread(x, range(rank - x.rank, rank), shape, sizes) for x in values]

    def in_one_batch(self, matrices: Sequence[Value], batch: Shape) -> list[Value]:
        """Broadcasts the factors of a matrix product to the batch axes of its result."""
        rank = len(batch) + 2

        def spread(x: Value) -> Value:
            def sizes() -> Value:
                return self.sizes([*(self._joint_size(matrices, axis) for axis in range(-rank, -2)), *x.shape[-2:]], x)

            return self.spread(x, range(rank - x.rank, rank), (*batch, *x.shape[-2:]), sizes)

        return list(map(spread, matrices))

    def _joint_size(self, values: Sequence[Value], axis: int) -> Size:
        sources = {x.shape[axis]: x for x in values if x.rank >= -axis and x.shape[axis] != 1}
        if fixed := [size for size in sources if isinstance(size, int)] or [1] * (not sources):
            return fixed[0]
        sizes = (self.dim(x, axis) for x in sources.values())
        return functools.reduce(lambda a, b: self.where(self.equal(a, 1), b, a), sizes)

    def iota(self, like: Value, axis: int, dtype: DType = dtypes.I32) -> Value:
        """The index along `axis` of each element of `like`."""
        type = like.type.with_dtype(dtype)
        if type.is_static:
            return self.emit(hlo.Iota, type=type, iota_dimension=axis)
        return self.emit(hlo.DynamicIota, self.shape(like), type=type, iota_dimension=axis)

    def extreme(self, dtype: DType, *, largest: bool) -> Value:
        """The scalar that no element of this type lies beyond."""
        limits = (-math.inf, math.inf) if dtype.is_float else (0, 1) if dtype is dtypes.BOOL else dtype.limits
        return self.constant(limits[largest], dtype)

    def region(self, arguments: Sequence[DType], build: Callable[..., Value | Sequence[Value]]) -> Block:
        """A region on scalars of these types. `build` takes a builder inside it, and the scalars."""
        block = Block(Type(dtype, ()) for dtype in arguments)
        inside = HloLowering(block, None, self.location)
        results = build(inside, *block.arguments)
        inside.create(hlo.Return, [results] if isinstance(results, Value) else results)
        return block

    def combiner(self, kind: type[Op], dtype: DType) -> Block:
        """The region of a reduction by one binary op."""
        return self.region([dtype, dtype], lambda b, x, y: b.emit(kind, x, y))


RULES = Patterns(HloLowering)
