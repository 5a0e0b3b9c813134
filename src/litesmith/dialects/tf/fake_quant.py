"""The ops of quantization-aware training, which round floats to the values that integers could hold."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith.dialects.common import SameShape
from litesmith.ir import Array, Attr, Operand, Quantization, Unknown, dtypes


class Grid(NamedTuple):
    """The values `step * n`, for `n` from `first` to `last`. Each field is a scalar, or a vector for the channels."""

    step: Array
    inverse: Array  # TensorFlow rounds this separately from `step`, which matters for values near a tie.
    first: Array
    last: Array


class SimulatedQuantization(SameShape):
    """Simulated quantization: clamps `x` to a grid, and rounds it to the nearest point."""

    num_bits = Attr(8)
    narrow_range = Attr(False)
    is_foldable = False  # Folded weights would lose the type that they were trained for.

    @property
    def channel_axis(self) -> int | None:
        return None

    @property
    def ties_to_even(self) -> bool:
        """Whether ties round to even. Otherwise they round up."""
        return False

    def grid(self, *operands: Array) -> Grid:
        """The grid, from the operands after `x`."""
        raise NotImplementedError

    @property
    def quantization(self) -> Quantization:
        """The int8 type with the same values. Raises `Unknown` if the range is no constant, or needs more bits."""
        step, _, first, last = (np.ravel(field) for field in self.grid(*(v.array for v in self.operands[1:])))
        levels = int((last - first).max()) + 1
        if levels > 256 or not (step > 0).all() or not np.isfinite(step).all():
            raise Unknown("the range has no 8-bit type")
        least = -(levels // 2)
        zero_points = np.broadcast_to(least - first, step.shape).astype(int)
        axis = None if self.channel_axis is None else self.channel_axis % self.x.rank
        narrowed = None if levels == 256 else (least, least + levels - 1)
        return Quantization(dtypes.I8, tuple(step.tolist()), tuple(zero_points.tolist()), axis, narrowed)

    def evaluate(self, x: Array, *operands: Array) -> Array:
        return self.snap(x, self.grid(*operands))

    def snap(self, x: Array, grid: Grid) -> Array:
        axis = self.channel_axis
        shape = () if axis is None else (-1, *[1] * (x.ndim - 1 - axis % x.ndim))
        step, inverse, first, last = (np.reshape(field, shape) for field in grid)
        steps = np.clip(x, first * step, last * step) * inverse
        return np.asarray((np.rint(steps) if self.ties_to_even else np.floor(steps + 0.5)) * step)


class FakeQuant(SimulatedQuantization):
    """Simulated quantization whose range is nudged so that zero is exactly representable."""

    def verify(self) -> None:
        if not 2 <= self.num_bits <= 16:
            raise self.invalid("requires num_bits to be between 2 and 16, inclusive")

    @property
    def intervals(self) -> int:
        return (1 << self.num_bits) - 1 - self.narrow_range

    def grid(self, *operands: Array) -> Grid:
        low, high = (np.asarray(end, np.float32) for end in operands)
        is_empty = low == high
        span = np.where(is_empty, np.float32(1), high - low)
        step = span / self.intervals
        zero = np.clip(np.floor(self.narrow_range - low / step + 0.5) - self.narrow_range, 0, self.intervals)
        return Grid(np.where(is_empty, np.float32(0), step), self.intervals / span, -zero, self.intervals - zero)


class FakeQuantWithMinMaxArgs(FakeQuant, name="tf.FakeQuantWithMinMaxArgs"):
    min = Attr(-6.0)
    max = Attr(6.0)

    def verify(self) -> None:
        if self.min >= self.max:
            raise self.invalid(f"range is invalid: [{self.min:f},{self.max:f}]")
        super().verify()

    def grid(self, *operands: Array) -> Grid:
        return super().grid(np.array(self.min), np.array(self.max))


class FakeQuantWithMinMaxVars(FakeQuant, name="tf.FakeQuantWithMinMaxVars"):
    min = Operand(1)
    max = Operand(2)


class FakeQuantPerChannel(FakeQuant, name="tf.FakeQuantWithMinMaxVarsPerChannel"):
    min = Operand(1, rank=1)
    max = Operand(2, rank=1)

    @property
    def channel_axis(self) -> int:
        return -1


class QuantizeAndDequantizeV2(SimulatedQuantization, name="tf.QuantizeAndDequantizeV2"):
    """Simulated symmetric quantization, with the smallest step that covers the given range or that of `x`."""

    min = Operand(1)
    max = Operand(2)
    signed_input = Attr(True)
    range_given = Attr(False)
    round_mode = Attr("HALF_TO_EVEN", choices=("HALF_TO_EVEN", "HALF_UP"))
    axis = Attr(-1)

    @property
    def channel_axis(self) -> int | None:
        return None if self.axis == -1 else self.axis

    @property
    def ties_to_even(self) -> bool:
        return self.round_mode == "HALF_TO_EVEN"

    def limits(self, bits: int) -> tuple[int, int]:
        half = 1 << (bits - 1)
        return (self.narrow_range - half, half - 1) if self.signed_input else (0, 2 * half - 1)

    def grid(self, *operands: Array) -> Grid:
        if not self.range_given:
            raise Unknown("the range is measured at run time")
        return self._covering(*operands)

    def evaluate(self, x: Array, *operands: Array) -> Array:
        if self.range_given:
            return self.snap(x, self._covering(*operands))
        others = tuple(axis for axis in range(x.ndim) if axis != self.channel_axis)
        grid = self._covering(x.min(others), x.max(others), *operands[2:])
        return self.snap(x, grid._replace(first=np.full_like(grid.first, -np.inf)))

    def _covering(self, *operands: Array) -> Grid:
        low, high = (np.asarray(end, np.float32) for end in operands[:2])
        first, last = self.limits(operands[2].item() if operands[2:] else self.num_bits)
        largest = np.finfo(np.float32).max
        with np.errstate(all="ignore"):
            below, above = (np.where(n * end > 0, n / end, largest) for n, end in ((first, low), (last, high)))
            step = np.where(below < above, low / first, high / last)
        return Grid(step, np.minimum(below, above), np.full_like(step, first), np.full_like(step, last))


class QuantizeAndDequantizeV3(QuantizeAndDequantizeV2, name="tf.QuantizeAndDequantizeV3"):
    bits = Operand(3)
    range_given = Attr(True)


class QuantizeAndDequantizeV4(QuantizeAndDequantizeV2, name="tf.QuantizeAndDequantizeV4"):
    pass
