"""Fits a microcontroller's arena into a budget: by an offline plan, and if that is not enough, by strips."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from litesmith.formats.tflite.schema import OFFLINE_PLAN_ATTR
from litesmith.ir import Module
from litesmith.ir.cloning import clone
from litesmith.passes.schedule.strip_search import find_splits
from litesmith.passes.schedule.strips import Schedule, Stage
from litesmith.targets import Target
from litesmith.targets.arena import record_bytes, safe_arena_bytes

_OPTIMISM = 1.04
"""A split is built and planned if its estimate is within this factor of the budget."""

_MOST_TRIES = 8
_SMALLEST_TRIED = 3


class Fitted(NamedTuple):
    module: Module
    stages: tuple[Stage, ...]
    size: int  # An arena of this many bytes is enough.


def fit_arena(module: Module, budget: int, target: Target, measure: Callable[[Module], int | None]) -> Fitted:
    """A copy of the module: the fastest that is found within `budget`, or else the smallest.

    `measure` gives the arena that a module needs in the real runtime, or None if it cannot tell. The smallest splits
    are tried whatever the budget is, so a size that was once reported as the least is always reached.
    """
    tried: dict[tuple[Stage, ...], Fitted] = {}

    def attempt(stages: tuple[Stage, ...]) -> Fitted:
        if stages not in tried:
            copy = clone(module)
            copy.attrs[OFFLINE_PLAN_ATTR] = True
            Schedule(copy.entries[0].body, target).split(stages)
            size = safe_arena_bytes(copy)
            tried[stages] = Fitted(copy, stages, max(size, measure(copy) or 0) if size <= budget else size)
        return tried[stages]

    if (fitted := attempt(())).size <= budget:
        return fitted
    splits, records = find_splits(Schedule(module.entries[0].body, target)), record_bytes(module)
    limit = budget * _OPTIMISM - records
    for split in splits:
        if split.size <= limit and len(tried) <= _MOST_TRIES:
            if (fitted := attempt(split.stages)).size <= budget:
                return fitted
            limit = split.size - (fitted.size - budget) / 2
    for split in splits[-_SMALLEST_TRIED:]:
        if (fitted := attempt(split.stages)).size <= budget:
            return fitted
    least = min((tried[stages] for stages in ((), *(s.stages for s in splits[-_SMALLEST_TRIED:]))), key=lambda f: f.size)
    return least._replace(size=max(least.size, measure(least.module) or 0))
