"""Tells whether a pass kept what each function computes, by interpreting it before and after on the same inputs."""

from __future__ import annotations

import enum
import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from litesmith.dialects.common.randomness import Random
from litesmith.errors import LitesmithError
from litesmith.ir import Array, Function, Module, Unknown, Value
from litesmith.ir.text.printer import print_op
from litesmith.ir.types import NONE
from litesmith.runtime.interpreter import Interpreter, as_real
from litesmith.verify import metrics
from litesmith.verify.inputs import InputGenerator, Sizes, Style
from litesmith.verify.verdict import TOLERANCE

_SYMBOL = re.compile(r'@("[^"]*"|[\w$.]+)')
_MOST_ELEMENTS = 1 << 25
_MOST_LOOP_STEPS = 2000
_STYLES = (Style.NORMAL, Style.WIDE, Style.UNIT, Style.MILD)
_RUNS_WANTED = 2
_SIZES_TRIED = 6
_ROUNDINGS = 8  # How many roundings of a narrow float a rewrite may add or save.


class Equivalence(enum.Enum):
    UNCHANGED = "unchanged"
    SAME = "same"
    DIFFERS = "differs"
    UNCHECKED = "unchecked"


class FunctionComparison(NamedTuple):
    function: Function  # As it was before.
    verdict: Equivalence
    reason: str = ""


def compare_modules(before: Module, after: Module, tolerance: float = TOLERANCE) -> Iterator[FunctionComparison]:
    """One comparison for each public function that both have. Private ones are covered through their callers."""
    for name in comparable_functions(before, after):
        yield compare_function(before, after, name, tolerance)


def comparable_functions(before: Module, after: Module) -> list[str]:
    kept = {function.sym_name for function in after.functions if function.regions}
    return [f.sym_name for f in before.functions if f.regions and f.sym_visibility == "public" and f.sym_name in kept]


def compare_function(before: Module, after: Module, name: str, tolerance: float = TOLERANCE) -> FunctionComparison:
    old, new = before.function(name), after.function(name)
    assert old is not None and new is not None
    if _text_with_callees(before, old) == _text_with_callees(after, new):
        return FunctionComparison(old, Equivalence.UNCHANGED)
    return FunctionComparison(old, *_compare(before, old, after, new, tolerance))


def _text_with_callees(module: Module, function: Function) -> list[str]:
    texts, reached = [], [function]
    for each in reached:
        texts.append(print_op(each))
        callees = (module.function(name.strip('"')) for name in _SYMBOL.findall(texts[-1]))
        reached += [callee for callee in dict.fromkeys(callees) if callee and callee not in reached]
    return texts


def _compare(before: Module, old: Function, after: Module, new: Function, tolerance: float) -> tuple[Equivalence, str]:
    if obstacle := _obstacle(old, new):
        return Equivalence.UNCHECKED, obstacle
    runs, obstacle = 0, "no inputs could be made for it"
    generator = InputGenerator(old)
    sizes = list(itertools.islice(generator.first_sizes(), _SIZES_TRIED))
    valid: Sizes | None = None
    for seed, style in enumerate(_STYLES):
        for size in [*itertools.islice(generator.second_sizes(valid), 2), valid] if valid else sizes:
            arrays = list(generator.generate(size, style, seed).values())
            inputs = [_restored(x, a, b) for x, a, b in zip(arrays, old.arguments, new.arguments, strict=True)]
            try:
                wanted = _run(before, old, [pair[0] for pair in inputs])
            except (LitesmithError, Unknown) as error:
                obstacle = _cause(error)
                continue
            try:
                got = _run(after, new, [pair[1] for pair in inputs])
            except (LitesmithError, Unknown) as error:
                cannot_run = "has no NumPy meaning" in str(error)
                return Equivalence.UNCHECKED if cannot_run else Equivalence.DIFFERS, _cause(error)
            if difference := _difference(old, new, wanted, got, tolerance):
                return Equivalence.DIFFERS, difference
            valid = valid or size
            runs += all(np.isfinite(x).all() for x in wanted if x.dtype.kind == "f") or style is _STYLES[-1]
            break
        if runs == _RUNS_WANTED:
            break
    return (Equivalence.SAME, "") if valid else (Equivalence.UNCHECKED, obstacle)


def _obstacle(old: Function, new: Function) -> str | None:
    if (len(old.arguments), len(old.body.results)) != (len(new.arguments), len(new.body.results)):
        return "the pass changed its signature"
    if not old.body.results:
        return "it has no results"
    if any(isinstance(op, Random) for op in old.walk()):
        return "it draws random numbers"
    for value in (*old.arguments, *old.body.results):
        if value.dtype.is_handle or (value.dtype.kind == "opaque" and value.type.dims is not None):
            return f"it takes or returns a {value.type}"
    for value in (*old.arguments, *(result for op in old.walk() for result in op.results)):
        if math.prod(size for size in value.type.sizes or () if size > 0) > _MOST_ELEMENTS:
            return f"a {value.type} is too large"
    return None


def _restored(array: Array, old: Value, new: Value) -> tuple[Array | None, Array | None]:
    """The same numbers for both forms of an argument, which a pass may have quantized."""
    if old.type == NONE:
        return None, None
    if old.type.quant == new.type.quant:
        return array, array
    if new.type.quant is None:
        return array, as_real(old, array)
    stored = new.type.quant.quantize(as_real(old, array))
    return array if old.type.quant else as_real(new, stored), stored


def _run(module: Module, function: Function, arguments: list[Array | None]) -> list[Array]:
    def hold_to_its_type(value: Value, array: Array) -> None:
        if value.type.shape_conflicts(array.shape):
            raise Unknown(f"it gives the shape {list(array.shape)} for a {value.type}")

    results = Interpreter(module, most_steps=_MOST_LOOP_STEPS).call(function, arguments, watch=hold_to_its_type)
    return [as_real(value, np.asarray(array)) for value, array in zip(function.body.results, results, strict=True)]


def _cause(error: Exception) -> str:
    return error.problems[0].message if isinstance(error, LitesmithError) else str(error)


def _difference(old: Function, new: Function, wanted: list[Array], got: list[Array], tolerance: float) -> str | None:
    tolerance = max(tolerance, _ROUNDINGS * _coarsest_float(old))
    for index, (want, have) in enumerate(zip(wanted, got, strict=True)):
        if want.shape != have.shape:
            return f"result {index} has the shape {list(have.shape)}, not {list(want.shape)}"
        is_exact = want.dtype.kind in "biuOSU"
        quants = (function.body.results[index].type.quant for function in (old, new))
        step = max((max(quant.scales) for quant in quants if quant), default=0.0)  # A tie may round either way.
        error = float(metrics.distances(want, have).max(initial=0.0))
        if error > (0 if is_exact else tolerance * metrics.peak(want) + 1.001 * step):
            return f"result {index} is off by {metrics.relative_error(want, have):.3g} of its peak"
    return None


def _coarsest_float(function: Function) -> float:
    names = {result.dtype.name for op in function.walk() for result in op.results}
    return 2**-8 if "bf16" in names else 2**-11 if "f16" in names else 0.0
