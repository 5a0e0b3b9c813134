"""Computes a run of ops one strip of rows at a time, so that the tensors between them never exist whole.

Each strip takes its rows of the run's inputs with a halo, the further rows that its windows reach. It goes through
copies of the ops, which share their weights, and the strips of each output are put together. Every element is
computed from the same numbers as before.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.base import is_state
from litesmith.ir import Block, Op, Value
from litesmith.ir.types import NONE
from litesmith.passes.schedule.rows import RowRule, Rows, StripBuilder, row_rule, with_rows
from litesmith.targets import Target


class Stage(NamedTuple):
    """The ops `first` to `last` of a schedule, computed in strips along an `axis` of the last one's result."""

    first: int
    last: int
    axis: int
    strips: int
    in_place: bool = False
    """Whether each strip is written into the whole output. Concatenating them takes twice its bytes."""


class Step(NamedTuple):
    """What each strip does for one op."""

    rule: RowRule
    read: Rows
    made: Rows
    share: Rows | None  # The rows that each strip contributes, if the result is used after the stage.


class Schedule:
    """The ops of a block that run, in their order."""

    def __init__(self, block: Block, target: Target) -> None:
        self.block, self.target = block, target
        self.ops = [op for op in block.ops()[:-1] if not op.results or is_computed(op.result)]
        uses = ((value, at) for at, op in enumerate([*self.ops, block.terminator]) for value in _used_by(op))
        self.last_use = dict(uses)
        self._rule = functools.cache(self._rule_on_target)

    def steps_before(self, last: int, axis: int, counts: Sequence[int]) -> Iterator[Step]:
        """The steps of a stage from its `last` op backwards, for as long as the ops can join it.

        The rows are those of every strip for each of the `counts`, end to end.
        """
        strip, count = np.concatenate([np.arange(n) for n in counts]), np.repeat(counts, counts)
        rank = self.ops[last].result.rank
        needs: dict[Value, tuple[int, Rows]] = {}
        whole: set[Value] = set()
        for op in self.ops[last::-1]:
            if len(op.results) != 1 or op.result in whole:
                return
            is_output = self.last_use.get(op.result, 0) > last
            if op.result not in needs and not (is_output and len(op.result.type.dims or ()) == rank):
                return
            own, wanted = needs.pop(op.result, (axis, None))
            if (rule := self._rule(op, own)) is None:
                return
            share = None
            if is_output:
                size = op.result.type.static_shape[own]
                share = Rows(strip * size // count, (strip + 1) * size // count)
                wanted = share.within(size).hull(wanted or share.within(size))
            assert wanted is not None
            read, made = rule.rows_for(wanted)
            whole.update(value for index, value in enumerate(op.operands) if index not in rule.axes)
            for index, cut in rule.axes.items():
                known, rows = needs.get(op.operands[index], (cut, read))
                needs[op.operands[index]] = cut, rows.hull(read)
                if known != cut:
                    whole.add(op.operands[index])
            yield Step(rule, read, made, share)

    def split(self, stages: Sequence[Stage]) -> None:
        """Rewrites the block. The stages must not overlap, and the schedule is of no use afterwards."""
        planned = [(stage, self._steps_of(stage)) for stage in sorted(stages)]
        constants: dict[object, Value] = {}
        for stage, steps in planned:
            b = StripBuilder.before(steps[-1].rule.op)
            b.memo = constants
            _build(b, steps, stage, self.target.kernels["tfl.concatenation"].most_inputs or stage.strips)

    def _steps_of(self, stage: Stage) -> list[Step]:
        steps = self.steps_before(stage.last, stage.axis, [stage.strips])
        return [next(steps) for _ in range(stage.first, stage.last + 1)][::-1]

    def _rule_on_target(self, op: Op, axis: int) -> RowRule | None:
        rule = row_rule(op, axis)
        cut = () if rule is None else (op.result, *(op.operands[index] for index in rule.axes))
        return rule if all(map(self._can_cut, cut)) else None

    def _can_cut(self, value: Value) -> bool:
        if is_state(value) or (value.type.quant and not value.type.quant.is_per_tensor):
            return False
        return all(
            self.target.takes(name, value.type) and value.rank <= self.target.max_rank(name, value.type)
            for name in ("tfl.slice", "tfl.concatenation", "tfl.pad", "tfl.reshape")
        )


def is_computed(value: Value) -> bool:
    return value.constant is None and value.type != NONE


def _used_by(op: Op) -> list[Value]:
    return op.operands + op.captured()


def _build(b: StripBuilder, steps: list[Step], stage: Stage, most_inputs: int) -> None:
    shares: dict[Value, list[Value]] = {step.rule.op.result: [] for step in steps if step.share is not None}
    for strip in range(stage.strips):
        pieces = _Pieces(b)
        for rule, read, made, share in steps:
            op, b.location = rule.op, rule.op.location
            operands = [
                pieces.rows(value, rule.axes[index], read.of(strip)) if index in rule.axes else value
                for index, value in enumerate(op.operands)
            ]
            pieces.made[op.result] = rule.build(b, operands, read.of(strip), made.of(strip)), made.of(strip).start
            if share is not None and share.of(strip):
                parts, part = shares[op.result], pieces.rows(op.result, rule.axis, share.of(strip))
                if stage.in_place:
                    part = _written(b, parts.pop() if parts else None, part, rule, share.of(strip))
                parts.append(part)
    for step in steps:
        if (result := step.rule.op.result) in shares:
            b.location = step.rule.op.location
            joined = _concatenated(b, shares[result], step.rule.axis, most_inputs)
            joined.name = result.name
            result.replace_with(joined)
    for step in reversed(steps):
        operands = step.rule.op.operands
        step.rule.op.erase()
        for value in operands:
            if not value.users and not is_computed(value) and value.producer is not None:
                value.producer.erase()


class _Pieces:
    """The rows of each tensor that one strip has."""

    def __init__(self, b: StripBuilder) -> None:
        self._b = b
        self.made: dict[Value, tuple[Value, int]] = {}  # With the first row. Any other tensor exists whole.
        self._cut: dict[tuple[Value, int, range], Value] = {}

    def rows(self, value: Value, axis: int, rows: range) -> Value:
        if (value, axis, rows) not in self._cut:
            piece, start = self.made.get(value, (value, 0))
            begin = [rows.start - start if own == axis else 0 for own in range(value.rank)]
            self._cut[value, axis, rows] = self._b.cropped(piece, begin, with_rows(value, axis, len(rows)))
        return self._cut[value, axis, rows]


def _written(b: StripBuilder, whole: Value | None, part: Value, rule: RowRule, rows: range) -> Value:
    """The output with one more strip in it. The first strip is padded to the output's size."""
    shape = rule.op.result.type.static_shape
    if whole is None:
        return b.padded(part, [(0, size - own) for size, own in zip(shape, part.type.static_shape, strict=True)])
    begin = b.shared_ints([rows.start if own == rule.axis else 0 for own in range(len(shape))])
    return b.shaped(tfl.DynamicUpdateSlice, [whole, part, begin], whole, shape)


def _concatenated(b: StripBuilder, parts: list[Value], axis: int, most: int) -> Value:
    while len(parts) > most:
        parts = [_concatenated(b, parts[start : start + most], axis, most) for start in range(0, len(parts), most)]
    if len(parts) == 1:
        return parts[0]
    shape = with_rows(parts[0], axis, sum(part.type.static_shape[axis] for part in parts))
    return b.shaped(tfl.Concat, parts, parts[0], shape, axis=axis, fused_activation_function="NONE")
