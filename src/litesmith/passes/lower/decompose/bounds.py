"""The error bound of each approximated function. Tests check the bounds, and the manual lists them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from litesmith.ir import Op
from litesmith.passes.expression import FormulaT

LARGEST = 1e37
"""Bounds hold for operands and results up to this size. Beyond it LiteRT's own exp, log and sqrt saturate."""


class SearchSorted(NamedTuple):
    """For float32 operands `within` a range, `|error| <= relative * max(|result|, floor)`."""

    relative: float
    floor: float
    within: tuple[float, float]


BOUNDS: dict[type[Op], SearchSorted] = {}


def error_bound(
    op: type[Op], relative: float, *, floor: float = 0, within: tuple[float, float] = (-LARGEST, LARGEST)
) -> Callable[[FormulaT], FormulaT]:
    BOUNDS[op] = SearchSorted(relative, floor, within)
    return lambda formula: formula
