"""The range that each tensor's integers will cover."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from litesmith.ir import Op, Value
from litesmith.ops import tfl
from litesmith.quantize.lite import kernels as rules
from litesmith.quantize.lite.draft import Draft
from litesmith.quantize.lite.repair.clipping import (
    EVERYTHING,
    above_what_relu_drops,
    feeding_gates,
    useful_ranges,
    with_headroom,
    without_outliers,
)
from litesmith.quantize.options import Repair
from litesmith.quantize.parameters import Range, peaks

_HEADROOM = 1.25
"""At 16 bits, a third of a bit is a small price for not clipping on samples that calibration did not see."""

_LARGEST_RESCALE = 64
"""Kernels refuse, or abort, if they must multiply their accumulator by 256 or more to get the result's steps."""


class FinalRanges:
    """Call it with a value and a number of bits."""

    def __init__(self, draft: Draft, repairs: Collection[Repair]) -> None:
        self.applied: set[Repair] = set()
        self._draft, self._repairs = draft, repairs
        widths = {precision.bits for precision in draft.precisions.values() if precision.bits}
        self._ranges = {bits: self._at(bits) for bits in widths}

    def __call__(self, value: Value, bits: int) -> Range | None:
        return self._ranges[bits].get(value)

    def _at(self, bits: int) -> dict[Value, Range]:
        draft = self._draft
        useful = useful_ranges(draft.module, bits) if "ignored-ranges" in self._repairs else {}
        gated = feeding_gates(draft.module) if useful and bits == 8 else set()
        ranges: dict[Value, Range] = {}
        for value in rules.definitions(draft.module):
            op, found = value.producer, draft.statistics.get(value)
            if value in draft.chosen_ranges:
                ranges[value] = draft.chosen_ranges[value]
            elif found is not None:
                range = found.range.times(_HEADROOM) if bits == 16 else found.range
                if bits == 8 and value not in draft.equalized:
                    if "headroom" in self._repairs and op is not None:
                        range = self._note("headroom", range, with_headroom(found))
                    if "outliers" in self._repairs:
                        range = self._note("outliers", range, without_outliers(value, found) or range)
                if useful and bits == 8:
                    range = self._note("ignored-ranges", range, range.within(above_what_relu_drops(draft, value)))
                if value in gated and (cut := without_outliers(value, found, feeds_gate=True)):
                    range = self._note("ignored-ranges", range, cut)
                range = self._note("ignored-ranges", range, range.within(useful.get(value, EVERYTHING)))
                least = _least_span(op, ranges, bits) if op is not None and draft.bits(op) == bits else 0
                ranges[value] = range if range.span >= least else Range(range.low, min(range.low, 0) + least)
            elif op is not None and rules.passes_type_on(op) and (source := rules.real_operands(op)[0][1]) in ranges:
                ranges[value] = ranges[source]
        return ranges

    def _note(self, repair: Repair, old: Range, new: Range) -> Range:
        if new != old:
            self.applied.add(repair)
        return new


def _least_span(op: Op, ranges: dict[Value, Range], bits: int) -> float:
    """A tensor that was all but zero in calibration still needs a scale that its kernel can reach."""

    def span(value: Value) -> float:
        data = rules.real_constant(value)
        return 2 * float(peaks(data, None)[0]) if data is not None else ranges.get(value, Range(0, 0)).span

    operands = [value for _, value in rules.real_operands(op)]
    if isinstance(op, (tfl.Affine, tfl.BatchMatMul)):
        return math.prod(map(span, op.data_operands)) / 255 / _LARGEST_RESCALE / (1 << bits - 8)
    if isinstance(op, (tfl.Mul, tfl.Prelu)):
        return math.prod(map(span, operands)) / ((1 << bits) - 1) / _LARGEST_RESCALE
    if isinstance(op, (tfl.Add, tfl.Sub, tfl.Sum, tfl.Abs, tfl.LeakyRelu)) or op.name in rules.BOUNDED_BY_INPUT:
        return float(np.max([span(value) for value in operands], initial=0)) / _LARGEST_RESCALE / (1 << bits - 8)
    return 0
