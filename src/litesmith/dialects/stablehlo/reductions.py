"""The StableHLO ops whose region says how to combine or order elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from litesmith.dialects.common import SameShape, normal_axis
from litesmith.dialects.common.searching import top_k
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.window import Window, spread_and_pad
from litesmith.dialects.stablehlo import elementwise
from litesmith.dialects.stablehlo.base import HloOp, apply_region, other_axes, pairs_in, same_shape, sole_op
from litesmith.dialects.stablehlo.shapes import int_list, padded_shape
from litesmith.ir import Array, Attr, Block, Dense, DType, Operand, Operands, Shape, Value, dims, dtypes


class Reducing(HloOp):
    """A reduction with a region. The operands are the inputs, and then an initial value for each."""

    values = Operands()

    @property
    def inputs(self) -> list[Value]:
        return self.operands[: len(self.operands) // 2]

    @property
    def initial(self) -> list[Value]:
        return self.operands[len(self.operands) // 2 :]

    @property
    def body(self) -> Block:
        return self.regions[0]

    def verify(self) -> None:
        count = len(self.inputs)
        if len(self.regions) != 1 or not len(self.operands) == len(self.body.arguments) == 2 * len(self.body.results):
            raise self.invalid(f"requires a first value, two arguments of its region and a result for {count} inputs")

    def infer_dtype(self) -> list[DType]:
        return [value.dtype for value in self.body.results]

    def reduce_last_axis(self, rows: Sequence[Array], initial: Sequence[Array]) -> list[Array]:
        """Reduces by pairwise combination of neighbours, which preserves their order and keeps sums accurate."""
        if isinstance(sole_op(self.body), elementwise.Add) and rows[0].dtype.kind not in "iubc":
            return [rows[0].sum(-1, np.float64) + initial[0]]
        firsts = [np.broadcast_to(first, (*row.shape[:-1], 1)) for first, row in zip(initial, rows, strict=True)]
        rows = [np.concatenate(pair, -1) for pair in zip(firsts, rows, strict=True)]
        while (length := rows[0].shape[-1]) > 1:
            even = length - length % 2
            merged = apply_region(self.body, [row[..., start:even:2] for start in (0, 1) for row in rows])
            rows = [np.concatenate([new, row[..., even:]], -1) for new, row in zip(merged, rows, strict=True)]
        return [row[..., 0] for row in rows]


class Reduce(Reducing, name="stablehlo.reduce"):
    axes = int_list("dimensions")

    def infer_shape(self) -> list[Shape | None]:
        shape = same_shape(self.inputs)
        kept = other_axes(len(shape), [normal_axis(self, axis, len(shape)) for axis in self.axes])
        return [dims.permute(shape, kept)] * len(self.inputs)

    def evaluate(self, *operands: Array) -> list[Array]:
        count, shape = len(operands) // 2, operands[0].shape
        kept = other_axes(len(shape), self.axes)
        flat = [*(shape[axis] for axis in kept), math.prod(shape[axis] for axis in self.axes)]
        rows = [x.transpose([*kept, *sorted(self.axes)]).reshape(flat) for x in operands[:count]]
        return self.reduce_last_axis(rows, operands[count:])


class ReduceWindow(Reducing, name="stablehlo.reduce_window"):
    size = int_list("window_dimensions")
    window_strides, base_dilations, window_dilations = int_list(), int_list(), int_list()
    padding = Attr[Dense | None](None)

    @property
    def window(self) -> Window:
        """The window, relative to the padded and dilated input."""
        ones = (1,) * len(self.size)
        return Window(
            tuple(self.size), tuple(self.window_strides) or ones, tuple(self.window_dilations) or ones, "VALID"
        )

    @property
    def edges(self) -> list[tuple[int, int]]:
        return pairs_in(self.padding, len(self.size))

    @property
    def gaps(self) -> list[int]:
        return [step - 1 for step in self.base_dilations] or [0] * len(self.size)

    def infer_shape(self) -> list[Shape | None]:
        shape, steps = same_shape(self.inputs), self.window[:3]
        if any(len(each) != len(shape) for each in (*steps, self.edges, self.gaps)) or 0 in self.window.strides:
            raise self.invalid(f"requires a window size and a positive stride for each axis of {self.inputs[0].type}")
        grown = padded_shape(shape, [low for low, _ in self.edges], [high for _, high in self.edges], self.gaps)
        return [tuple(max(n, 0) if isinstance(n, int) else n for n in self.window.output(grown))] * len(self.inputs)

    def evaluate(self, *operands: Array) -> list[Array]:
        count = len(operands) // 2
        return slide(self.body, operands[:count], operands[count:], self.window, self.edges, self.gaps)


def slide(
    body: Block,
    inputs: Sequence[Array],
    initial: Sequence[Array],
    window: Window,
    edges: Sequence[Sequence[int]],
    gaps: Sequence[int],
) -> list[Array]:
    grown = [spread_and_pad(x, first, edges, gaps) for x, first in zip(inputs, initial, strict=True)]
    shape = [max(dims.static(size), 0) for size in window.output(grown[0].shape)]
    if isinstance(sole_op(body), elementwise.Add) and inputs[0].dtype.kind not in "iubc":
        return [sum((widened(grown[0][part[1:]]) for _, part in window.taps(shape)), widened(initial[0]))]
    totals = list(initial)
    for _, part in window.taps(shape):
        totals = apply_region(body, [*totals, *(x[part[1:]] for x in grown)])
    return totals


class SelectAndScatter(SameShape, HloOp, name="stablehlo.select_and_scatter"):
    """The first region picks an element of each window of `x`. The second combines `source` into its place."""

    source, initial = Operand(1), Operand(2)
    size, window_strides = int_list("window_dimensions"), int_list()
    padding = Attr[Dense | None](None)

    @property
    def window(self) -> Window:
        ones = (1,) * len(self.size)
        return Window(tuple(self.size), tuple(self.window_strides) or ones, ones, "VALID")

    @property
    def edges(self) -> list[tuple[int, int]]:
        return pairs_in(self.padding, len(self.size))

    def evaluate(self, x: Array, source: Array, initial: Array) -> Array:
        places = spread_and_pad(np.arange(x.size).reshape(x.shape), -1, self.edges, [0] * x.ndim)
        picked, flat = np.full(source.shape, -1), x.ravel()
        for _, part in self.window.taps(source.shape):
            other = places[part[1:]]
            (stays,) = apply_region(self.regions[0], [flat[picked], flat[other]])
            picked = np.where((other < 0) | (stays & (picked >= 0)), picked, other)
        result = np.full(x.size, initial, x.dtype)
        for _, part in self.window.taps(source.shape):  # One tap reads no place twice.
            is_hit = (places[part[1:]] == picked) & (picked >= 0)
            (result[picked[is_hit]],) = apply_region(self.regions[1], [result[picked[is_hit]], source[is_hit]])
        return result.reshape(x.shape)


class Sort(HloOp, name="stablehlo.sort"):
    """The region takes two elements of each operand in turn, and says whether the first belongs before the second."""

    values = Operands()
    axis = Attr(-1, name="dimension")

    def infer_dtype(self) -> list[DType]:
        return [value.dtype for value in self.values]

    def infer_shape(self) -> list[Shape | None]:
        return [same_shape(self.values)] * len(self.values)

    def evaluate(self, *values: Array) -> list[Array]:
        """Sorts stably with a bitonic network, so that each round is one vectorized run of the comparator."""
        rows = [np.moveaxis(x, self.axis, -1) for x in values]
        places = np.arange(rows[0].shape[-1])
        order = np.array(np.broadcast_to(places, rows[0].shape))

        def precedes(first: Array, second: Array) -> Array:
            pairs = [np.take_along_axis(row, index, -1) for row in rows for index in (first, second)]
            return apply_region(self.regions[0], pairs)[0]

        for level in range((len(places) - 1).bit_length()):
            for flip in ((2 << level) - 1, *(1 << bit for bit in reversed(range(level)))):
                low = places[(places < places ^ flip) & (places ^ flip < len(places))]
                a, b = order[..., low], order[..., low ^ flip]
                a_first, b_first = precedes(a, b), precedes(b, a)
                swap = np.where(a_first == b_first, b < a, b_first)
                order[..., low], order[..., low ^ flip] = np.where(swap, b, a), np.where(swap, a, b)
        return [np.moveaxis(np.take_along_axis(row, order, -1), -1, self.axis) for row in rows]


class TopK(HloOp, name="chlo.top_k"):
    x = Operand(0)
    k = Attr[int]()

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype, dtypes.I32]

    def infer_shape(self) -> list[Shape | None]:
        return [(*self.x.shape[:-1], self.k)] * 2

    def evaluate(self, x: Array) -> list[Array]:
        return top_k(x, self.k)
