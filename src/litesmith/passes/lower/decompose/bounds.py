"""The error bound of each approximated function. Tests check the bounds, and the manual lists them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from litesmith.ir import Op
from litesmith.passes.expression import FormulaT
from litesmith.passes.lower.decompose import RULES

LARGEST = 1e37
"""Bounds hold for operands and results up to this size. Beyond it LiteRT's own exp, log and sqrt saturate."""


class ErrorBound(NamedTuple):
    """For float32 operands `within` a range, `|error| <= relative * max(|result|, floor)`."""

    relative: float
    floor: float = 0
    within: tuple[float, float] = (-LARGEST, LARGEST)


BOUNDS: dict[type[Op], ErrorBound] = {}


def approximation(op: type[Op], relative: float, **limits: Any) -> Callable[[FormulaT], FormulaT]:
    """Adds the decorated formula as the decomposition of `op`, with the `ErrorBound` that the other arguments give."""
    BOUNDS[op] = ErrorBound(relative, **limits)
    return RULES.formula(op)
