"""Lowers gather and scatter. The indexed axes are flattened into one, and the others are taken whole."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Block, Dim, Outcome, Skip, Value, dtypes, op_class
from litesmith.passes.lower.hlo.rules import RULES
from litesmith.passes.lower.hlo.shapes import clamped, product, size_of, sizes_of, with_unit_axes

_SCATTERS = {"add": "Add", "multiply": "Mul", "minimum": "Min", "maximum": "Max"}

Label = tuple[str, int]
"""Names an axis: `("operand", 2)`, or `("batch", 0)` for one of the indices'."""


class _Indexing(NamedTuple):
    """The index arithmetic of one gather or scatter on `x`. `picked` lists the axes that indices address."""

    b: TfBuilder
    windows: hlo.Windows
    x: Value
    indices: Value
    window: Sequence[Dim]
    picked: list[int]

    @property
    def batch_rank(self) -> int:
        return self.indices.rank - (self.windows.vector_axis < self.indices.rank)

    @property
    def stretched(self) -> list[int]:
        """The picked axes on which a window needs more than one index."""
        return [axis for axis in self.picked if self.window[axis] != 1]

    @property
    def rest(self) -> list[int]:
        return hlo.other_axes(self.x.rank, self.picked)

    @property
    def index_labels(self) -> list[Label]:
        return [*(("batch", axis) for axis in range(self.batch_rank)), *_of_operand(self.stretched)]

    @property
    def window_labels(self) -> list[Label]:
        """The axes of gather's result, or of scatter's updates."""
        labels = [("batch", axis) for axis in range(self.batch_rank)]
        for offset, axis in zip(self.windows.offsets, self.windows.spanned(self.x.rank), strict=True):
            labels.insert(offset, ("operand", axis))
        return labels

    def start(self, axis: int) -> Value:
        b, vector_axis, indices = self.b, self.windows.vector_axis, self.indices
        if vector_axis == indices.rank:
            return indices
        if indices.shape[vector_axis] == 1:
            return b.squeeze(indices, vector_axis)
        return b.along(indices, vector_axis, self.windows.indexed.index(axis))

    def last_start(self, axis: int) -> Value:
        return self.b.sub(self.b.dim(self.x, axis), self.b.size(self.window[axis], self.x))

    def flat_index(self, starts: dict[int, Value]) -> Value:
        """The index into the flattened picked axes of each element of each window."""
        b, rank, windows = self.b, len(self.index_labels), self.windows
        total = None
        for axis in self.picked:
            terms = [with_unit_axes(b, starts[axis], range(self.batch_rank), rank)] if axis in starts else []
            if axis in windows.batching:
                place = windows.place_of(windows.index_batching[windows.batching.index(axis)])
                terms.append(with_unit_axes(b, b.range(b.ints(0), b.dim(self.x, axis)), [0], rank - place))
            if axis in self.stretched:
                steps = b.range(b.ints(0), b.size(self.window[axis], self.x))
                terms.append(with_unit_axes(b, steps, [0], rank - self.index_labels.index(("operand", axis))))
            if total is not None:
                terms.append(b.mul(total, b.dim(self.x, axis)))
            total = functools.reduce(b.add, terms) if terms else b.ints(0)
        assert total is not None
        return total

    def joined(self, x: Value) -> Value:
        """`x` with the picked axes as one, in front."""
        x = self.b.transpose(x, [*self.picked, *self.rest])
        sizes, count = sizes_of(self.b, x), len(self.picked)
        return x if count == 1 else self.b.reshape(x, [product(self.b, sizes[:count]), *sizes[count:]])


def _of_operand(axes: Sequence[int]) -> list[Label]:
    return [("operand", axis) for axis in axes]


def _relabelled(b: TfBuilder, x: Value, labels: list[Label], wanted: list[Label]) -> Value:
    """Transposes `x` from `labels` to `wanted`. An axis that is in only one of the two lists has size 1."""
    x = b.squeeze(x, [axis for axis, label in enumerate(labels) if label not in wanted])
    places = [wanted.index(label) for label in labels if label in wanted]
    return with_unit_axes(b, b.transpose(x, np.argsort(places).tolist()), sorted(places), len(wanted))


@RULES.on(hlo.Gathering)
def lower_gather(op: hlo.Gathering, b: TfBuilder) -> Outcome:
    windows, window, x = op.windows, op.window, op.x
    if not windows.indexed:
        return Skip("its index vectors are empty")
    # A window that fills its axis can only start at 0.
    moving = [axis for axis in windows.indexed if window[axis] != x.shape[axis]] or [windows.indexed[0]]
    picked = sorted([*windows.batching, *moving])
    if any(window[axis] != x.shape[axis] for axis in hlo.other_axes(x.rank, picked)):
        x = b.slice(x, [0] * x.rank, [-1 if a in picked or n == x.shape[a] else n for a, n in enumerate(window)])
    indexing = _Indexing(b, windows, x, op.indices, window, picked)
    index = indexing.flat_index({axis: clamped(b, indexing.start(axis), indexing.last_start(axis)) for axis in moving})
    source, axis = (x, picked[0]) if len(picked) == 1 else (indexing.joined(x), 0)
    rest = _of_operand(indexing.rest)
    labels = [*rest[:axis], *indexing.index_labels, *rest[axis:]]
    return _relabelled(b, b.gather(source, index, axis), labels, indexing.window_labels)


@RULES.on(hlo.TorchIndexSelect)
def lower_index_select(op: hlo.TorchIndexSelect, b: TfBuilder) -> Outcome:
    return b.gather(op.x, op.indices, op.axis, op.batch_dims)


@RULES.on(hlo.Scatter)
def lower_scatter(op: hlo.Scatter, b: TfBuilder) -> Outcome:
    windows, combiner = op.windows, _combiner(op.regions[0])
    if combiner is None or len(op.operands) != 3 or not windows.indexed:
        return Skip("it does not set, add, subtract, multiply or take the extreme of one operand at given indices")
    x, indices, updates = op.operands
    spans = {a: updates.shape[offset] for a, offset in zip(windows.spanned(x.rank), windows.offsets, strict=True)}
    window = [spans.get(axis, 1) for axis in range(x.rank)]
    addressed = (*windows.indexed, *windows.batching)
    picked = [axis for axis in range(x.rank) if axis in addressed or window[axis] != x.shape[axis]]
    indexing = _Indexing(b, windows, x, indices, window, picked)

    given = {axis: indexing.start(axis) for axis in windows.indexed}
    starts = {axis: clamped(b, start, indexing.last_start(axis)) for axis, start in given.items()}
    fits = functools.reduce(
        b.logical_and, [b.equal(b.cast(starts[a], dtypes.I64), b.cast(given[a], dtypes.I64)) for a in given]
    )
    index, rows = indexing.flat_index(starts), indexing.joined(x)
    may_miss = fits.uniform is not True
    if may_miss:  # An out-of-bounds window is written to an extra row, which is dropped below.
        index = b.where(with_unit_axes(b, fits, range(fits.rank), index.rank), index, b.dim(rows, 0))
        rows = b.pad(rows, [(0, 1), *[(0, 0)] * (rows.rank - 1)])
    updates = _relabelled(b, updates, indexing.window_labels, [*indexing.index_labels, *_of_operand(indexing.rest)])
    if not index.rank:
        index, updates = b.expand_dims(index, 0), b.expand_dims(updates, 0)
    if combiner == "Mul":
        rows = b.mul(rows, b.op(op_class("tf.UnsortedSegmentProd"), updates, index, b.dim(rows, 0)))
    else:
        rows = b.op(op_class(f"tf.TensorScatter{combiner}"), rows, b.expand_dims(index, -1), updates)
    order = [*picked, *indexing.rest]
    rows = b.index(rows, slice(None, -1)) if may_miss else rows
    return b.transpose(b.reshape(rows, [size_of(b, x, axis) for axis in order]), np.argsort(order).tolist())


def _combiner(region: Block) -> str | None:
    """How the region combines an element with its update, as the suffix of a tf.TensorScatter op."""
    if region.results == region.arguments[1:]:
        return "Update"
    op = hlo.sole_op(region)
    if isinstance(op, hlo.Subtract):
        return "Sub" if op.operands == region.arguments else None
    return None if op is None else _SCATTERS.get(op.source_name)
