"""Which tensors must share a quantized type, and which type each such group gets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from litesmith.ir import Quantization, Value
from litesmith.quantize import parameters
from litesmith.quantize.parameters import Range
from litesmith.targets.quantized import Kernels

Ranges: TypeAlias = "Callable[[Value, int], Range | None]"
"""The range that a value needs at a number of bits, if it is known."""


class Group:
    """Tensors that share one type. Groups merge by union-find, and only the `leader`'s fields are current."""

    __slots__ = ("_leader", "bits", "is_symmetric", "neighbours", "pinned", "range")

    def __init__(self, bits: int, range: Range | None, pinned: Quantization | None = None) -> None:
        self._leader: Group | None = None
        self.bits = bits
        self.range = range
        self.pinned = pinned  # By the model, or by a kernel.
        self.neighbours: list[Quantization] = []  # Types that would save a requantization.
        self.is_symmetric = False

    @property
    def leader(self) -> Group:
        leader = self
        while leader._leader is not None:
            leader = leader._leader
        if leader is not self:
            self._leader = leader
        return leader

    def absorb(self, other: Group) -> None:
        """Merges `other` into this group. Both must be leaders, and `other` must not be pinned."""
        other._leader = self
        self.range = widest([self.range, other.range])
        self.neighbours += other.neighbours
        self.is_symmetric |= other.is_symmetric

    def resolve(self, kernels: Kernels, default: Range | None) -> Quantization | None:
        if self.pinned is None:
            needed = self.range or widest([*map(parameters.range_of, self.neighbours)]) or default
            if needed is None:
                return None
            fitting = (quant for quant in self.neighbours if _can_reuse(quant, needed))
            self.pinned = next(fitting, None) or self._from_range(needed, kernels)
        return self.pinned

    def _from_range(self, range: Range, kernels: Kernels) -> Quantization:
        if self.is_symmetric and kernels.signed:
            return parameters.symmetric(range.peak, kernels.storage(self.bits), narrow=False)
        return parameters.for_activation(range, kernels.storage(self.bits))


def widest(ranges: Sequence[Range | None]) -> Range | None:
    known = [range for range in ranges if range is not None]
    return Range(min(range.low for range in known), max(range.high for range in known)) if known else None


def _can_reuse(quant: Quantization, needed: Range) -> bool:
    """Whether a type holds the range, give or take a step, and spends at least half of its levels on it."""
    held, step = parameters.range_of(quant), quant.scales[0]
    return held.low - step <= needed.low and needed.high <= held.high + step and held.span <= 2 * needed.span
