"""Which rows of its operands an op reads for some rows of its result, and the op that computes only those.

A row is an index along any one axis. The arithmetic works on arrays, with an element for each strip.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl.quantization import Dequantize, Quantize
from litesmith.ir import Array, Dense, Effect, Op, Unknown, Value, dims, dtypes
from litesmith.ir.types import NONE
from litesmith.targets.operands import arithmetic_of


class Rows(NamedTuple):
    """For each strip, the rows from `start` up to `stop`."""

    start: Array
    stop: Array

    @property
    def lengths(self) -> Array:
        return self.stop - self.start

    def hull(self, other: Rows) -> Rows:
        return Rows(np.minimum(self.start, other.start), np.maximum(self.stop, other.stop))

    def differ(self, other: Rows) -> Array:
        differs: Array = (self.start != other.start) | (self.stop != other.stop)
        return differs

    def within(self, size: int) -> Rows:
        """Clipped to a tensor, but never to nothing."""
        start = np.minimum(np.maximum(self.start, 0), size - 1)
        return Rows(start, np.maximum(np.minimum(self.stop, size), start + 1))

    def of(self, strip: int) -> range:
        return range(int(self.start[strip]), int(self.stop[strip]))


class StripBuilder(tfl.TflBuilder):
    """Builds ops of given shapes. It folds nothing, and shares its constants, each of which costs a record."""

    def shared_ints(self, values: Sequence[Any]) -> Value:
        data = np.array(values, np.int32)
        key = data.shape, data.tobytes()
        if key not in self.memo:
            self.memo[key] = self.constant(Dense.of(data, dtypes.I32))
        shared: Value = self.memo[key]
        return shared

    def shaped(
        self, kind: type[Op], operands: Sequence[Value], like: Value, shape: Sequence[int], **attrs: Any
    ) -> Value:
        """The result of a new op, which has the element type of `like`."""
        return self.create(kind, operands, attrs, types=[like.type.with_shape(shape)]).result

    def cropped(self, x: Value, begin: Sequence[int], shape: Sequence[int]) -> Value:
        if tuple(shape) == x.shape:
            return x
        return self.shaped(tfl.Slice, [x, self.shared_ints(begin), self.shared_ints(shape)], x, shape)

    def padded(self, x: Value, pairs: Sequence[tuple[int, int]], *value: Value) -> Value:
        shape = [low + size + high for size, (low, high) in zip(x.type.static_shape, pairs, strict=True)]
        if tuple(shape) == x.shape:
            return x
        return self.shaped(tfl.PadV2 if value else tfl.Pad, [x, self.shared_ints(pairs), *value], x, shape)


def with_rows(value: Value, axis: int, count: int) -> list[int]:
    """The value's shape with another number of rows."""
    return [count if own == axis else size for own, size in enumerate(value.type.static_shape)]


class RowRule:
    """How an op is computed for some rows along `axis` of its result. In this base, each row reads the same row.

    `axes` has the axis of each operand that is cut, by position. The other operands are read whole.
    """

    def __init__(self, op: Op, axis: int, axes: dict[int, int]) -> None:
        self.op, self.axis, self.axes = op, axis, axes
        position, own = next(iter(axes.items()))
        self.size = op.operands[position].type.static_shape[own]

    def rows_for(self, wanted: Rows) -> tuple[Rows, Rows]:
        """The rows to read, and those that come out. Any that come out beyond the `wanted` ones may be wrong."""
        return wanted, wanted

    def pads_first(self, made: Rows) -> Array | bool:
        """Whether `build` makes a padded copy of the operand."""
        return False

    def build(self, b: StripBuilder, operands: list[Value], read: range, made: range) -> Value:
        return self._copy(b, operands, made)

    def _shape(self, made: range) -> list[int]:
        return with_rows(self.op.result, self.axis, len(made))

    def _copy(self, b: StripBuilder, operands: Sequence[Value], made: range, **changes: Any) -> Value:
        return b.shaped(type(self.op), operands, self.op.result, self._shape(made), **(self.op.attrs | changes))


class _Reshape(RowRule):
    def build(self, b: StripBuilder, operands: list[Value], read: range, made: range) -> Value:
        shape = self._shape(made)
        return b.shaped(tfl.Reshape, [operands[0], b.shared_ints(shape)], self.op.result, shape)


class _Crop(RowRule):
    def __init__(self, op: Op, axis: int, begin: Sequence[int]) -> None:
        super().__init__(op, axis, {0: axis})
        self._offset, self._begin = begin[axis], [0 if own == axis else at for own, at in enumerate(begin)]

    def rows_for(self, wanted: Rows) -> tuple[Rows, Rows]:
        return Rows(wanted.start + self._offset, wanted.stop + self._offset), wanted

    def build(self, b: StripBuilder, operands: list[Value], read: range, made: range) -> Value:
        return b.cropped(operands[0], self._begin, self._shape(made))


class _Pad(RowRule):
    def __init__(self, op: common.Padding, axis: int) -> None:
        super().__init__(op, axis, {0: axis})
        self._pairs = [(dims.static(low), dims.static(high)) for low, high in op.pairs]
        self._low = self._pairs[axis][0]

    def rows_for(self, wanted: Rows) -> tuple[Rows, Rows]:
        read = Rows(wanted.start - self._low, wanted.stop - self._low).within(self.size)
        return read, wanted.hull(Rows(read.start + self._low, read.stop + self._low))

    def build(self, b: StripBuilder, operands: list[Value], read: range, made: range) -> Value:
        pairs = list(self._pairs)
        pairs[self.axis] = read.start + self._low - made.start, made.stop - read.stop - self._low
        return b.padded(operands[0], pairs, *operands[2:])


class _Window(RowRule):
    """A convolution or a pool. Its strips are VALID, on rows that are padded where the whole op would pad them."""

    def __init__(self, op: tfl.Windowed, axis: int) -> None:
        super().__init__(op, axis, {0: axis})
        self._pairs = [(0, 0), *op.window.static_pads(op.operands[0].shape[1:3]), (0, 0)]
        self._extent, self._stride = dims.static(op.window.extents[axis - 1]), op.window.strides[axis - 1]
        self._pads_across = any(self._pairs[3 - axis])

    def _reach(self, made: Any) -> Rows:
        low = self._pairs[self.axis][0]
        return Rows(made.start * self._stride - low, (made.stop - 1) * self._stride + self._extent - low)

    def rows_for(self, wanted: Rows) -> tuple[Rows, Rows]:
        return self._reach(wanted).within(self.size), wanted

    def pads_first(self, made: Rows) -> Array | bool:
        reach = self._reach(made)
        return self._pads_across or (reach.start < 0) | (reach.stop > self.size)

    def build(self, b: StripBuilder, operands: list[Value], read: range, made: range) -> Value:
        reach, pairs = self._reach(made), list(self._pairs)
        pairs[self.axis] = int(read.start - reach.start), int(reach.stop - read.stop)
        return self._copy(b, [b.padded(operands[0], pairs), *operands[1:]], made, padding="VALID")


class _SameWindow(_Window):
    """A window whose strips keep SAME padding, and so give wrong rows at their inner edges.

    A pool needs this, as it ignores its padding. A strided convolution saves a padded copy of its large operand.
    A strip gets the whole op's padding if it starts at a multiple of the stride, and ends a multiple before the end.
    """

    def rows_for(self, wanted: Rows) -> tuple[Rows, Rows]:
        (start, stop), stride = self._reach(wanted).within(self.size), self._stride
        read = Rows(start - start % stride, stop + (self.size - stop) % stride)
        return read, Rows(read.start // stride, -(-read.stop // stride))

    def pads_first(self, made: Rows) -> bool:
        return False

    def build(self, b: StripBuilder, operands: list[Value], read: range, made: range) -> Value:
        return self._copy(b, operands, made)


class _Blocks(RowRule):
    """SPACE_TO_DEPTH: each row comes from a block of rows."""

    def rows_for(self, wanted: Rows) -> tuple[Rows, Rows]:
        block = self.op.attrs["block_size"]
        return Rows(wanted.start * block, wanted.stop * block), wanted


class _Upsampling(RowRule):
    """An op in which row `i` of the operand reaches `extent` rows of the result, from `i * factor - low` on."""

    def __init__(self, op: Op, axis: int, position: int, factor: int, extent: int, low: int = 0) -> None:
        super().__init__(op, axis, {position: axis})
        self._factor, self._extent, self._low = factor, extent, low
        self._surplus = op.result.type.static_shape[axis] - self.size * factor

    def rows_for(self, wanted: Rows) -> tuple[Rows, Rows]:
        factor = self._factor
        start = np.minimum((wanted.start + self._low - self._extent) // factor + 1, wanted.start // factor)
        stop = np.maximum((wanted.stop - 1 + self._low) // factor + 1, -((self._surplus - wanted.stop) // factor))
        start, stop = Rows(start, stop).within(self.size)
        return Rows(start, stop), Rows(start * factor, stop * factor + self._surplus)

    def build(self, b: StripBuilder, operands: list[Value], read: range, made: range) -> Value:
        if isinstance(self.op, tfl.TransposeConv):
            operands = [b.shared_ints(self._shape(made)), *operands[1:]]
        elif isinstance(self.op, common.Resize):
            operands = [operands[0], b.shared_ints(self._shape(made)[1:3])]
        return self._copy(b, operands, made)


def row_rule(op: Op, axis: int) -> RowRule | None:
    """The rule for rows along an axis of the op's result; None if they cannot be computed apart with equal results."""
    if len(op.results) != 1 or op.regions or op.effect is not Effect.NONE or arithmetic_of(op) == "dynamic":
        return None
    if not all(value.type.is_static and value.type.size for value in (*op.operands, op.result) if value.type != NONE):
        return None
    try:
        return _spatial_rule(op, axis) or _moving_rule(op, axis) or _aligned_rule(op, axis)
    except Unknown:
        return None


def _spatial_rule(op: Op, axis: int) -> RowRule | None:
    if op.result.rank != 4 or axis not in (1, 2):
        return None
    if isinstance(op, (tfl.Conv2D, tfl.DepthwiseConv2D, tfl.Pool)):
        is_padded = any(map(any, op.window.pads(op.x.shape[1:3])))
        keeps_padding = is_padded and (isinstance(op, tfl.Pool) or op.window.strides[axis - 1] > 1)
        return (_SameWindow if keeps_padding else _Window)(op, axis)
    if isinstance(op, tfl.TransposeConv):
        low, _ = op.window.static_pads(op.result.shape[1:3])[axis - 1]
        return _Upsampling(op, axis, 2, op.window.strides[axis - 1], dims.static(op.window.size[axis - 1]), low)
    if isinstance(op, tfl.SpaceToDepth):
        return _Blocks(op, axis, {0: axis})
    if not isinstance(op, (tfl.DepthToSpace, common.Resize)):
        return None
    factor, rest = divmod(op.result.type.static_shape[axis], op.operands[0].type.static_shape[axis])
    # The kernels round the ratio of the sizes, and only for a power of two does that not move the samples.
    if isinstance(op, common.Resize) and (rest or factor.bit_count() != 1 or op.align_corners):
        return None
    halo = factor * isinstance(op, tfl.ResizeBilinear)
    return _Upsampling(op, axis, 0, factor, factor + 2 * halo, halo)


def _moving_rule(op: Op, axis: int) -> RowRule | None:
    if isinstance(op, (tfl.Pad, tfl.PadV2)):
        return _Pad(op, axis)
    if isinstance(op, tfl.Slice):
        return _Crop(op, axis, op.begin.ints)
    if isinstance(op, tfl.StridedSlice):
        spans = [span for span in op.spans if span is not None and span.stride == 1 and not span.dropped]
        if len(spans) == op.x.rank == op.result.rank:
            sizes = op.x.type.static_shape
            return _Crop(op, axis, [slice(s.begin, None).indices(n)[0] for s, n in zip(spans, sizes, strict=True)])
    if isinstance(op, (tfl.Reshape, tfl.ExpandDims, tfl.Squeeze)) and (own := _kept_axis(op, axis)) is not None:
        return _Reshape(op, axis, {0: own})
    return None


def _aligned_rule(op: Op, axis: int) -> RowRule | None:
    rank, axes = op.result.rank, {}
    is_elementwise = op.is_elementwise or isinstance(op, (Quantize, Dequantize))
    if is_elementwise or (isinstance(op, tfl.Concat) and op.axis % rank != axis):
        every = {index: axis - rank + value.rank for index, value in enumerate(op.operands)}
        axes = {index: own for index, own in every.items() if own >= 0 and op.operands[index].shape[own] != 1}
    elif isinstance(op, tfl.Transpose):
        axes = {0: op.operands[1].ints[axis] % rank}
    elif isinstance(op, common.Reduction):
        kept = [own for own in range(op.x.rank) if op.keep_dims or own not in op.reduced_axes]
        axes = {} if kept[axis] in op.reduced_axes else {0: kept[axis]}
    elif axis == rank - 1:
        return None
    elif isinstance(op, (common.AlongLastAxis, tfl.ArgMax, tfl.ArgMin)):
        axes = {0: axis} if len(op.operands) == 1 or axis < op.operands[1].scalar_int % op.operands[0].rank else {}
    elif isinstance(op, tfl.FullyConnected) and op.x.shape[-1] == op.filter.shape[1]:
        axes = {} if (own := _kept_axis(op, axis)) in (None, op.x.rank - 1) else {0: own or 0}
    return RowRule(op, axis, axes) if axes else None


def _kept_axis(op: Op, axis: int) -> int | None:
    """The axis of the first operand that a reshape to the result's shape turns into `axis`, if there is one."""
    before, after = op.operands[0].type.static_shape, op.result.type.static_shape
    wanted = math.prod(after[:axis]), after[axis]
    return next((own for own, size in enumerate(before) if (math.prod(before[:own]), size) == wanted), None)
