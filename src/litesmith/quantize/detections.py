"""A detector lists what it finds by score, so the least noise can swap two finds. That is no error."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from litesmith.ir import Array, Module
from litesmith.ops.common.boxes import BoxPicking

_SAME_FIND = 0.05
"""The relative distance within which two rows are one find. It is too small for a collapsed model to meet by chance."""


def is_detector(module: Module) -> bool:
    return any(isinstance(op, BoxPicking) for op in module.walk())


def in_order_of(want: Mapping[str, Array], got: Mapping[str, Array]) -> dict[str, Array]:
    """`got`, with each find in the row that it has in `want`. All outputs with a row for each find move together."""
    boxes = next((name for name, array in want.items() if array.shape[-1:] == (4,) and array.dtype.kind == "f"), None)
    if boxes is None or not want[boxes].size or not got[boxes].size:
        return dict(got)
    finds, found = want[boxes].shape[:-1], got[boxes].shape[:-1]
    names = [name for name in want if _has_rows(want[name], finds) and _has_rows(got[name], found)]
    wanted = [want[name].reshape(math.prod(finds), -1).astype(np.float64) for name in names]
    given = [got[name].reshape(math.prod(found), -1) for name in names]
    if any(a.shape[1] != b.shape[1] for a, b in zip(wanted, given, strict=True)):
        return dict(got)
    sizes = [np.linalg.norm(rows) or 1 for rows in wanted]
    order = _matching(*(np.hstack(list(map(np.divide, side, sizes))) for side in (wanted, given)))
    return {**got, **{name: rows[order].reshape(got[name].shape) for name, rows in zip(names, given, strict=True)}}


def _has_rows(array: Array, rows: tuple[int, ...]) -> bool:
    return array.shape[: len(rows)] == rows and array.size > 0 and array.dtype.kind in "biuf"


def _matching(want: Array, got: Array) -> Array:
    """A permutation of the rows of `got`. Those that match no row of `want` fill the gaps in their own order."""
    order, is_free = np.full(len(got), -1), np.ones(len(got), bool)
    for place, row in enumerate(want[: len(got)]):
        distances = np.where(is_free, np.linalg.norm(got - row, axis=1), np.inf)
        if distances[nearest := distances.argmin()] <= _SAME_FIND * np.linalg.norm(row):
            order[place], is_free[nearest] = nearest, False
    order[order < 0] = np.flatnonzero(is_free)
    return order
