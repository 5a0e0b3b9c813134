"""StableHLO's gather and scatter, which are each other's mirror image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects.common import requested_shape
from litesmith.dialects.stablehlo.base import HloOp, apply_region, axes_in, other_axes
from litesmith.dialects.stablehlo.shapes import int_list
from litesmith.ir import Array, Attr, Block, Declared, Dim, DType, Operand, Operands, Shape, Value, dims
from litesmith.ir.attributes import Struct

_GATHER_FIELDS = "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims start_index_map"
_SCATTER_FIELDS = (
    "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims "
    "scatter_dims_to_operand_dims"
)


class Windows(NamedTuple):
    """How windows of an operand lie in a tensor of windows: gather's result, or scatter's updates.

    That tensor has `offsets`, which run inside a window, and one axis for each axis of the indices but `vector_axis`.
    """

    offsets: tuple[int, ...]
    collapsed: tuple[int, ...]  # Axes of the operand on which a window has size 1 and no offset axis.
    batching: tuple[int, ...]  # Axes of the operand that are batch axes, paired with `index_batching`.
    index_batching: tuple[int, ...]  # The batch axes of the indices.
    indexed: tuple[int, ...]  # The axis of the operand for each entry of an index vector.
    vector_axis: int

    @staticmethod
    def of(numbers: Struct, fields: str) -> Windows:
        offsets, collapsed, batching, index_batching, indexed = (axes_in(numbers, name) for name in fields.split())
        return Windows(offsets, collapsed, batching, index_batching, indexed, numbers.fields.get("index_vector_dim", 0))

    def spanned(self, rank: int) -> list[int]:
        """The axes of the operand that the offsets run along."""
        return other_axes(rank, self.collapsed, self.batching)

    def place_of(self, index_axis: int) -> int:
        """Returns the position of an axis of the indices after the index vector's axis is removed."""
        return index_axis - (index_axis > self.vector_axis)

    def shape(self, indices: Shape, window: Sequence[Dim]) -> Shape:
        shape = [size for axis, size in enumerate(indices) if axis != self.vector_axis]
        for offset, axis in zip(self.offsets, self.spanned(len(window)), strict=True):
            shape.insert(offset, window[axis])
        return tuple(shape)

    def starts(self, indices: Array) -> dict[int, Array]:
        """Where the windows start on each indexed axis, shaped to broadcast against the tensor of windows."""
        vectors = indices[None] if self.vector_axis == indices.ndim else np.moveaxis(indices, self.vector_axis, 0)
        columns = (np.expand_dims(column.astype(np.int64), self.offsets) for column in vectors)
        return dict(zip(self.indexed, columns, strict=True))

    def coordinates(self, starts: dict[int, Array], shape: Sequence[int], rank: int) -> tuple[Array, ...]:
        """For each element of a tensor of windows of this shape, its place in the operand."""
        grid, batch_axes = np.indices(shape, sparse=True), other_axes(len(shape), self.offsets)
        along = dict(zip(self.spanned(rank), self.offsets, strict=True))
        along |= {a: batch_axes[self.place_of(b)] for a, b in zip(self.batching, self.index_batching, strict=True)}
        places = (starts.get(axis, 0) + (grid[along[axis]] if axis in along else 0) for axis in range(rank))
        return tuple(np.broadcast_to(place, shape) for place in places)


def gather_windows(numbers: Struct) -> Windows:
    return Windows.of(numbers, _GATHER_FIELDS)


class Gathering(HloOp):
    x = Operand(0)
    indices = Operand(1)
    numbers = Attr[Struct](name="dimension_numbers")
    moves_data = True

    @property
    def windows(self) -> Windows:
        return gather_windows(self.numbers)

    @property
    def window(self) -> Shape:
        raise NotImplementedError

    def infer_shape(self) -> Shape:
        windows, window = self.windows, self.window
        if len(window) != self.x.rank or len(windows.offsets) != len(windows.spanned(len(window))):
            raise self.invalid(
                f"requires a slice size for each axis of {self.x.type}, and an offset for each that stays"
            )
        return windows.shape(self.indices.shape, window)

    def gather(self, x: Array, indices: Array, window: Sequence[int]) -> Array:
        """Gathers windows of `x`. Start indices are clamped so that each window fits."""
        windows = self.windows
        starts = {axis: np.clip(at, 0, x.shape[axis] - window[axis]) for axis, at in windows.starts(indices).items()}
        shape = [dims.static(size) for size in windows.shape(indices.shape, window)]
        return np.asarray(x[windows.coordinates(starts, shape, x.ndim)])


class Gather(Gathering, name="stablehlo.gather"):
    slice_sizes = int_list()

    @property
    def window(self) -> Shape:
        return tuple(self.slice_sizes)

    def evaluate(self, x: Array, indices: Array) -> Array:
        return self.gather(x, indices, self.slice_sizes)


class DynamicGather(Gathering, name="stablehlo.dynamic_gather"):
    slice_sizes = Operand(2, rank=1)

    @property
    def window(self) -> Shape:
        return requested_shape(self.slice_sizes)

    def evaluate(self, x: Array, indices: Array, slice_sizes: Array) -> Array:
        return self.gather(x, indices, slice_sizes.tolist())


class TorchIndexSelect(Declared, HloOp, name="stablehlo.torch_index_select"):
    x = Operand(0)
    indices = Operand(1)
    axis = Attr[int](name="dim")
    batch_dims = Attr(0)

    def evaluate(self, x: Array, indices: Array) -> Array:
        batch = x.shape[: self.batch_dims]
        parts = [x[at].take(indices[at], self.axis % x.ndim - len(batch)) for at in np.ndindex(batch)]
        return np.reshape(parts, (*batch, *parts[0].shape))


class Scatter(HloOp, name="stablehlo.scatter"):
    """Scatters windows, skipping those out of bounds. The operands are inputs, indices, and one update per input."""

    values = Operands()
    numbers = Attr[Struct](name="scatter_dimension_numbers")

    @property
    def windows(self) -> Windows:
        return Windows.of(self.numbers, _SCATTER_FIELDS)

    @property
    def inputs(self) -> list[Value]:
        return self.operands[: len(self.operands) // 2]

    def infer_dtype(self) -> list[DType]:
        return [value.dtype for value in self.inputs]

    def infer_shape(self) -> list[Shape | None]:
        return [value.type.dims for value in self.inputs]

    def evaluate(self, *operands: Array) -> list[Array]:
        return self.scatter(self.regions[0], operands)

    def scatter(self, combiner: Block, operands: Sequence[Array]) -> list[Array]:
        count, windows = len(operands) // 2, self.windows
        shape, updates = operands[0].shape, operands[count + 1 :]
        window = {a: updates[0].shape[b] for a, b in zip(windows.spanned(len(shape)), windows.offsets, strict=True)}
        starts, inside = windows.starts(operands[count]), np.ones(updates[0].shape, bool)
        for axis, at in starts.items():
            inside &= (at >= 0) & (at <= shape[axis] - window.get(axis, 1))
        places = [each[inside] for each in windows.coordinates(starts, inside.shape, len(shape))]
        targets = np.ravel_multi_index(places, shape) if shape else np.zeros(inside.sum(), int)
        results, pending = [x.flatten() for x in operands[:count]], [update[inside] for update in updates]
        while len(targets):  # Each round takes the first update that is left for each element.
            now, first = np.unique(targets, return_index=True)
            combined = apply_region(combiner, [*(x[now] for x in results), *(each[first] for each in pending)])
            for result, values in zip(results, combined, strict=True):
                result[now] = values
            targets, pending = np.delete(targets, first), [np.delete(each, first) for each in pending]
        return [result.reshape(shape) for result in results]
