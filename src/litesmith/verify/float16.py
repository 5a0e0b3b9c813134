"""Measures which tensors of a float32 model overflow float16, and whether that reaches the outputs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.ir import Array, Builder, Module, Op, Value
from litesmith.ir.cloning import clone
from litesmith.ir.dtypes import F32
from litesmith.passes.legalize.float16 import LARGEST, Magnitudes, Profile
from litesmith.runtime.calls import Call, run_calls
from litesmith.runtime.interpreter import Interpreter
from litesmith.verify import metrics

_HARMFUL_ERROR = 1e-2  # A share of an output's peak. Rounding to float16 often costs a tenth of it.


def measure(module: Module, calls: Sequence[Call]) -> Profile:
    """The magnitudes of every float32 tensor and constant."""
    profile: dict[Value, Magnitudes] = {}

    def record(value: Value, array: Array) -> None:
        if value.dtype is F32:
            old, new = profile.get(value, Magnitudes()), _magnitudes(array)
            peaks = max(old.peak, new.peak), max(old.unmasked_peak, new.unmasked_peak)
            profile[value] = Magnitudes(*peaks, old.is_binary and new.is_binary)

    for constant in _constants(module):
        record(constant, constant.array)
    run_calls(Interpreter(module), calls, record)
    return profile


def first_overflows(module: Module, profile: Profile) -> list[tuple[Op, float]]:
    """The ops at which an overflow begins, in their order, each with the magnitude that it reads or makes."""

    def peak(values: Sequence[Value]) -> float:
        return max((profile[x].peak for x in values if x in profile), default=0.0)

    found = []
    for op in module.walk():
        inherited = peak([x for x in op.operands if x.constant is None and x.producer is not None])
        if op.operands and inherited <= LARGEST < (own := peak([*op.operands, *op.results])):
            found.append((op, own))
    return found


def overflow_reaches_outputs(module: Module, calls: Sequence[Call]) -> bool:
    """Whether the outputs change if numbers beyond float16 become infinite. A sigmoid, for one, does not mind."""
    narrowed = clone(module)
    for constant in _constants(narrowed):
        if _magnitudes(constant.array).peak > LARGEST and constant.producer is not None:
            constant.replace_with(Builder.before(constant.producer).constant(_overflowed(constant.array)))
    outputs = run_calls(Interpreter(narrowed), calls, lambda value, x: _overflowed(x) if value.dtype is F32 else x)
    return any(
        metrics.relative_errors(want[name], got[name], where_finite=True).max(initial=0) > _HARMFUL_ERROR
        for want, got in zip(run_calls(Interpreter(module), calls), outputs, strict=True)
        for name in want
    )


def _constants(module: Module) -> list[Value]:
    return [x for op in module.walk() for x in op.results if x.dtype is F32 and x.constant is not None and x.users]


def _magnitudes(array: Array) -> Magnitudes:
    low, high = float(array.min(initial=0)), float(array.max(initial=0))
    if low >= -LARGEST and high <= LARGEST:
        return Magnitudes(max(-low, high), max(-low, high), (low, high) in ((0, 0), (0, 1)) and not (array % 1).any())
    finite = array[np.isfinite(array)]
    peak, unmasked_peak = (float(abs(x).max(initial=0)) for x in (finite, finite[finite >= -LARGEST]))
    return Magnitudes(peak, unmasked_peak, False)


def _overflowed(array: Array) -> Array:
    return np.where(abs(array) > LARGEST, np.copysign(np.float32(np.inf), array), array)
