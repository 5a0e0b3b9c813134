"""The range that each tensor's integers will cover."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from litesmith.dialects import tfl
from litesmith.ir import Op, Value
from litesmith.quantize.lite import graph
from litesmith.quantize.lite.calibrated import CalibratedModule
from litesmith.quantize.lite.graph import real_operands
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
from litesmith.targets.quantized import least_input_span, least_result_span

_HEADROOM = 1.25
"""At 16 bits, a third of a bit is a small price for not clipping on samples that calibration did not see."""

_STEP_HEADROOM = 4.0
"""A tensor of one unrolled step has had few values from which to take its range."""


class FinalRanges:
    """The range of each value at each width, after the range repairs and the kernels' limits."""

    def __init__(self, model: CalibratedModule, repairs: Collection[Repair]) -> None:
        self.applied: set[Repair] = set()
        self._model, self._repairs = model, repairs
        widths = {precision.bits for precision in model.precisions.values() if precision.bits}
        self._ranges = {bits: self._at(bits) for bits in widths}

    def __call__(self, value: Value, bits: int) -> Range | None:
        return self._ranges[bits].get(value)

    def _at(self, bits: int) -> dict[Value, Range]:
        model = self._model
        useful = useful_ranges(model.module, bits) if "ignored-ranges" in self._repairs else {}
        gated = feeding_gates(model.module) if useful and bits == 8 else set()
        ranges: dict[Value, Range] = {}
        for value in graph.definitions(model.module):
            op, found = value.producer, model.statistics.get(value)
            if value in model.chosen_ranges:
                ranges[value] = model.chosen_ranges[value]
            elif found is not None:
                headroom = _STEP_HEADROOM if op in model.cells else _HEADROOM
                range = found.range.times(headroom) if bits == 16 else found.range
                if bits == 8 and value not in model.equalized:
                    if "headroom" in self._repairs and op is not None:
                        range = self._note("headroom", range, with_headroom(found))
                    if "outliers" in self._repairs:
                        range = self._note("outliers", range, without_outliers(value, found) or range)
                if useful and bits == 8:
                    range = self._note("ignored-ranges", range, range.within(above_what_relu_drops(model, value)))
                if value in gated and (cut := without_outliers(value, found, feeds_gate=True)):
                    range = self._note("ignored-ranges", range, cut)
                range = self._note("ignored-ranges", range, range.within(useful.get(value, EVERYTHING)))
                least = max((least_input_span(user, bits) for user in graph.readers_through_copies(value)), default=0.0)
                if op is not None and model.bits(op) == bits:
                    least = max(least, _least_span_to_write(op, ranges, bits))
                ranges[value] = range if range.span >= least else Range(range.low, min(range.low, 0) + least)
            elif op is not None and graph.propagates_type(op) and (source := real_operands(op)[0][1]) in ranges:
                ranges[value] = ranges[source]
        return ranges

    def _note(self, repair: Repair, old: Range, new: Range) -> Range:
        if new != old:
            self.applied.add(repair)
        return new


def _least_span_to_write(op: Op, ranges: Mapping[Value, Range], bits: int) -> float:
    """The narrowest range for the op's result. One that was all but zero in calibration has to be widened to it."""

    def span(value: Value) -> float:
        data = graph.real_constant(value)
        return 2 * float(peaks(data, None)[0]) if data is not None else ranges.get(value, Range(0, 0)).span

    is_product = isinstance(op, (tfl.Affine, tfl.BatchMatMul))
    operands = op.data_operands if is_product else [value for _, value in real_operands(op)]
    return least_result_span(op, [span(value) for value in operands], bits)
