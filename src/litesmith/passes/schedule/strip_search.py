"""Chooses the stages that are computed in strips, from estimates of their memory and their time.

More strips lower a stage's peak, but each adds records to the arena and computes its halo again. So for each limit on
the peak, a shortest path through the schedule finds the stages that add least of those two.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from litesmith.ir import Array, Value, Work
from litesmith.passes.schedule.rows import Rows
from litesmith.passes.schedule.strips import Schedule, Stage, Step
from litesmith.targets.arena import TENSOR_RECORD, op_records, operator_records, scratch_bytes, tensor_bytes, type_bytes
from litesmith.targets.memory_plan import Buffer, bytes_in_use
from litesmith.targets.operands import arithmetic_of

_COUNTS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64)
_MOST_OPS = 64
"""In one stage."""

_MOST_SLOWDOWN = 4
"""A stage may take this many times as long as its ops did."""

_LIMITS = 0.98 ** np.arange(250)
"""The limits on the peak that are tried, as shares of the peak without strips."""

_RECORD_WEIGHTS = (0.2, 2.0, 200.0)
"""What it counts for to add a share of the peak in records, against adding that share of the time."""


class Split(NamedTuple):
    """Some stages with their estimates: the head of the arena with the records that they add, and the time added."""

    stages: tuple[Stage, ...]
    size: float
    cost: float


class _Edges(NamedTuple):
    """The stages that end at one op, field by field. A count of 1 is the op as it is."""

    first: Array
    axis: Array
    strips: Array
    in_place: Array
    peak: Array
    records: Array
    cost: Array


def find_splits(schedule: Schedule, *, in_place: bool) -> list[Split]:
    """Ways to split the schedule, the fastest first. Each needs less memory than those before it.

    With `in_place`, a stage may write its strips into its outputs, where that lowers its peak.
    """
    estimator = _Estimator(schedule, in_place)
    edges = [estimator.edges_to(last) for last in range(len(schedule.ops))]
    peak, time = max(estimator.peaks, default=0), sum(estimator.costs)
    if not peak or not time:
        return []
    limits = np.repeat(peak * _LIMITS[peak * _LIMITS >= estimator.floor * _LIMITS[1]], len(_RECORD_WEIGHTS))
    weights = np.resize(_RECORD_WEIGHTS, len(limits))[:, None] / peak
    totals, choices = np.zeros((len(limits), len(edges) + 1)), []
    for last, each in enumerate(edges):
        paths = totals[:, each.first.astype(int)] + each.cost / time + weights * each.records
        paths[each.peak > limits[:, None]] = np.inf
        totals[:, last + 1] = paths.min(1)
        choices.append(paths.argmin(1))
    found = {_traced(edges, path) for path in np.stack(choices, 1)[np.isfinite(totals[:, -1])].tolist()}
    splits: list[Split] = []
    for split in sorted(found, key=lambda split: (split.cost, split.size, split.stages)):
        if split.stages and (not splits or split.size < splits[-1].size):
            splits.append(split)
    return splits


def _traced(edges: list[_Edges], choices: list[int]) -> Split:
    stages, peak, records, cost, last = [], 0.0, 0.0, 0.0, len(edges) - 1
    while last >= 0:
        edge = _Edges(*(field[choices[last]] for field in edges[last]))
        if edge.strips > 1:
            stages.append(Stage(int(edge.first), last, int(edge.axis), int(edge.strips), bool(edge.in_place)))
        peak, records, cost = max(peak, float(edge.peak)), records + float(edge.records), cost + float(edge.cost)
        last = int(edge.first) - 1
    return Split(tuple(reversed(stages)), peak + records, cost)


class _Estimator:
    def __init__(self, schedule: Schedule, in_place: bool) -> None:
        self._schedule, self._in_place, ops = schedule, in_place, schedule.ops
        born = dict.fromkeys(schedule.block.arguments, 0) | {v: at + 1 for at, op in enumerate(ops) for v in op.results}
        lives = [Buffer(tensor_bytes(value), at, schedule.last_use.get(value, at - 1)) for value, at in born.items()]
        self._held = bytes_in_use([*(life for life in lives if life.last >= life.first), Buffer(0, 0, len(ops))])
        """Before each op, and after the last."""

        made = (sum(map(tensor_bytes, op.results)) + scratch_bytes(op) for op in ops)
        self.peaks = [held + size for held, size in zip(self._held, made, strict=False)]
        self.costs = [schedule.target.cost(op) for op in ops]
        fixed = (peak for at, peak in enumerate(self.peaks) if not self._can_split(at))
        self.floor = max(self._held[0], self._held[-1], *fixed)
        """No split has a lower peak."""

    def edges_to(self, last: int) -> _Edges:
        found = [np.array([[last], [0], [1], [0], [self.peaks[last]], [0], [0]], np.float64)]
        if max(self.peaks[max(0, last - _MOST_OPS) : last + 1]) > self.floor:
            for axis, size in self._axes(last):
                found += self._stages(last, axis, [count for count in _COUNTS if count <= size])
        return _Edges(*np.concatenate(found, 1))

    def _axes(self, at: int) -> list[tuple[int, int]]:
        """The axes along which the op's result can have several strips, with their sizes."""
        sizes = [result.type.sizes or () for result in self._schedule.ops[at].results]
        return [(axis, size) for axis, size in enumerate(sizes[0] if sizes else ()) if size > 1]

    def _can_split(self, at: int) -> bool:
        return any(next(self._schedule.steps_before(at, axis, [2]), None) for axis, _ in self._axes(at))

    def _stages(self, last: int, axis: int, counts: list[int]) -> Iterator[Array]:
        """For each first op, the columns of `_Edges` for the counts that lower the peak."""
        starts, tally = np.cumsum([0, *counts[:-1]]), _Tally(self._schedule, sum(counts))
        peak_before = cost_before = records_before = 0.0
        steps = itertools.islice(self._schedule.steps_before(last, axis, counts), _MOST_OPS)
        for first, step in zip(range(last, -1, -1), steps, strict=False):
            tally.add(step, self.costs[first])
            peak_before, cost_before = max(peak_before, self.peaks[first]), cost_before + self.costs[first]
            records_before += op_records(step.rule.op)
            if peak_before <= max(self.floor, self._held[first], self._held[last + 1]):
                continue
            records, cost = (np.add.reduceat(each, starts) for each in tally.with_slices_of_inputs())
            limit = np.full(len(counts), peak_before)
            for in_place, peak, joins in self._joinings(tally, first, last, np.array(counts), starts):
                fields = first, axis, counts, in_place, peak, records + joins - records_before, cost - cost_before
                yield np.stack(np.broadcast_arrays(*fields))[:, (peak < limit) & (cost <= _MOST_SLOWDOWN * cost_before)]
                limit = np.minimum(limit, peak)

    def _joinings(
        self, tally: _Tally, first: int, last: int, counts: Array, starts: Array
    ) -> Iterator[tuple[bool, Array, Array]]:
        """For each way to put the strips together: whether it is in place, the stage's peak, and its records."""
        outputs, sizes = tally.outputs, [type_bytes(value.type) for value in tally.outputs]
        computing = self._held[first] + np.maximum.reduceat(tally.done + tally.inner, starts)
        records = len(outputs) * operator_records("concatenation") * np.ceil((counts - 1) / 9)
        yield False, np.maximum(computing, self._held[last + 1] + max(sizes)), records
        if self._in_place and all(self._schedule.target.takes("tfl.dynamic_update_slice", y.type) for y in outputs):
            records = len(outputs) * (operator_records("dynamic_update_slice") + TENSOR_RECORD) * counts
            yield True, self._held[first] + sum(sizes) + np.maximum.reduceat(tally.inner, starts), records


class _Tally:
    """What each strip of a stage holds and costs, as the stage grows backwards from its last op."""

    def __init__(self, schedule: Schedule, strips: int) -> None:
        self._target = schedule.target
        self.done = np.zeros(strips)  # The bytes of the outputs' earlier strips.
        self.inner = np.zeros(strips)  # The most bytes of its own tensors.
        self._records, self._cost = np.zeros(strips), np.zeros(strips)
        self.outputs: list[Value] = []
        self._reads: dict[Value, list[tuple[Rows, Array]]] = {}  # With their bytes, for results yet to be added.

    def add(self, step: Step, cost: float) -> None:
        rule, read, made, share = step
        op, result = rule.op, rule.op.result
        part = made.lengths / result.type.static_shape[rule.axis]
        reads = self._reads.pop(result, [])
        if share is not None:
            row = type_bytes(result.type) / result.type.static_shape[rule.axis]
            reads.append((share, share.lengths * row))
            self.done = self.done + share.start * row
            self.inner = self.inner + share.lengths * row * bool(self.outputs)
            self._cost += share.lengths * row * self._copy_cost(result)
            self.outputs.append(result)
        cropped: Array | float = 0.0
        for rows, size in reads:
            cropped = np.maximum(cropped, size * (is_cropped := rows.differ(made)))
            self._records += is_cropped * (operator_records("slice") + TENSOR_RECORD)
            self._cost += is_cropped * size * self._copy_cost(result)
        later = sum(self._reads[value][-1][1] for value in self._reads)
        operands = {
            op.operands[index]: read.lengths / rule.size * type_bytes(op.operands[index].type) for index in rule.axes
        }
        taken, pads = sum(operands.values()), rule.pads_first(made)
        # Accumulators shrink with the strip, but unpacked weights do not.
        scratch = scratch_bytes(op) * (1 if any(value.dtype.bits == 4 for value in op.operands) else part)
        size = type_bytes(result.type) * part
        own = np.maximum(size + np.maximum(taken + scratch, cropped), 2 * taken * pads)
        self.inner = np.maximum(self.inner, later + own)
        self._records += op_records(op) + pads * operator_records("pad")
        self._cost += cost * part + pads * taken * self._copy_cost(next(iter(operands)))
        for value, size in operands.items():
            self._reads.setdefault(value, []).append((read, size))

    def with_slices_of_inputs(self) -> tuple[Array, Array]:
        """The records and the nanoseconds of each strip, if the stage starts here."""
        reads = [size * self._copy_cost(value) for value, each in self._reads.items() for _, size in each]
        return self._records + len(reads) * (operator_records("slice") + TENSOR_RECORD), self._cost + sum(reads)

    def _copy_cost(self, value: Value) -> float:
        """For each byte."""
        arithmetic = arithmetic_of(value.producer) if value.type.quant and value.producer else "float"
        return self._target.cost_of_work(Work("copy", value), arithmetic) / type_bytes(value.type)
