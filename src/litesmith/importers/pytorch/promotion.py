"""PyTorch's rules for the element type in which an operator computes."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from litesmith.ir import DType, dtypes

_CATEGORIES = {"bool": 0, "uint": 1, "int": 1, "float": 2, "complex": 3}

DEFAULTS = {"bool": dtypes.BOOL, "int": dtypes.I64, "float": dtypes.F32, "complex": dtypes.C64}
"""The type that a Python number of each kind has as a tensor."""


def promote(a: DType, b: DType) -> DType:
    """`torch.promote_types`: the narrowest type of the higher category that holds both."""
    low, high = sorted((a, b), key=lambda dtype: (_CATEGORIES[dtype.kind], dtype.bits, dtype.kind == "uint"))
    if high.kind == "complex" and low is dtypes.F64:
        return dtypes.C128
    if high.kind == "uint" and low.kind == "int":
        return dtypes.named(f"i{min(2 * high.bits, 64)}")
    return dtypes.F32 if low.is_float and low is not high and low.bits == high.bits == 16 else high


def result_type(*groups: Iterable[DType]) -> DType:
    """`torch.result_type`, given the types of the tensors with axes, of those without, and of the Python numbers.

    A later group counts only if it is of a higher category, such as a float beside integers.
    """
    return functools.reduce(
        lambda lower, higher: _combine(higher, lower),
        (functools.reduce(promote, group) for group in map(list, reversed(groups)) if group),
    )


def _combine(higher: DType, lower: DType) -> DType:
    if _CATEGORIES[lower.kind] <= _CATEGORIES[higher.kind]:
        return higher
    return promote(higher, dtypes.C64) if higher.is_float else lower
