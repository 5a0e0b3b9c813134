"""Fits a microcontroller's arena into a budget: by an offline plan, and if that is not enough, by strips."""

from __future__ import annotations

import functools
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
    is_measured: bool  # Else `size` is an estimate with a margin.


def fit_arena(
    module: Module, budget: int, target: Target, measure: Callable[[Module], int | None] | None = None
) -> Fitted:
    """A copy of the module: the fastest that is found within `budget`, or else the smallest.

    `measure` gives the arena that a module needs in the real runtime, or None if it cannot tell. The smallest splits
    are tried whatever the budget is, so a size that was once reported as the least is always reached.
    """

    @functools.cache
    def built(stages: tuple[Stage, ...]) -> Fitted:
        copy = clone(module)
        copy.attrs[OFFLINE_PLAN_ATTR] = True
        Schedule(copy.entries[0].body, target).split(stages)
        measured = measure(copy) if measure else None
        return Fitted(copy, stages, measured or safe_arena_bytes(copy), measured is not None)

    if built(()).size <= budget:
        return built(())
    smallest = [built(())]
    for in_place in (False, True):  # Only recent runtimes have DYNAMIC_UPDATE_SLICE, so that comes last.
        splits = find_splits(Schedule(module.entries[0].body, target), in_place=in_place)
        limit, tries = budget * _OPTIMISM - record_bytes(module), 0
        for split in splits:
            if split.size <= limit and tries < _MOST_TRIES:
                if (fitted := built(split.stages)).size <= budget:
                    return fitted
                limit, tries = split.size - (fitted.size - budget) / 2, tries + 1
        smallest += [built(split.stages) for split in splits[-_SMALLEST_TRIED:]]
        if (least := min(smallest, key=lambda fitted: max(fitted.size, budget))).size <= budget:
            break
    return least
