"""Tells whether a pass kept what each function computes, by interpreting it before and after on the same inputs."""

from __future__ import annotations

import enum
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from litesmith.dialects.common.randomness import Random
from litesmith.ir import Array, Function, Module, Unknown, Value
from litesmith.ir.text.printer import print_op
from litesmith.ir.types import NONE
from litesmith.runtime.calls import Outputs
from litesmith.runtime.interpreter import ExecutionError, UnsupportedOpError, as_real, as_stored
from litesmith.runtime.runners import InterpreterRunner
from litesmith.verify.comparator import RewritePolicy
from litesmith.verify.differential import DifferentialRun, Mismatch
from litesmith.verify.inputs import Style
from litesmith.verify.search import InputSearch

_SYMBOL = re.compile(r'@("[^"]*"|[\w$.]+)')
_MOST_ELEMENTS = 1 << 25
_MOST_LOOP_STEPS = 2000
_STYLES = (Style.NORMAL, Style.WIDE, Style.UNIT, Style.MILD)


class Equivalence(enum.Enum):
    UNCHANGED = "unchanged"
    SAME = "same"
    DIFFERS = "differs"
    UNCHECKED = "unchecked"


class FunctionComparison(NamedTuple):
    function: Function  # As it was before.
    verdict: Equivalence
    reason: str = ""


def comparable_functions(before: Module, after: Module) -> list[str]:
    """The public functions that both modules have. Private ones are covered through their callers."""
    kept = {function.sym_name for function in after.functions if function.regions}
    return [f.sym_name for f in before.functions if f.regions and f.sym_visibility == "public" and f.sym_name in kept]


def compare_function(before: Module, after: Module, name: str, tolerance: float | None = None) -> FunctionComparison:
    old, new = before.function(name), after.function(name)
    assert old is not None and new is not None
    if _text_with_callees(before, old) == _text_with_callees(after, new):
        return FunctionComparison(old, Equivalence.UNCHANGED)
    if obstacle := _obstacle(old, new):
        return FunctionComparison(old, Equivalence.UNCHECKED, obstacle)
    source, runner = _FunctionRunner(before, old, old, new), _FunctionRunner(after, new, old, new)
    search = InputSearch(DifferentialRun(source, runner, RewritePolicy(tolerance, old, new)), [old], [old])
    try:
        search.run({}, _STYLES)
    except Mismatch as mismatch:
        verdict = Equivalence.UNCHECKED if isinstance(mismatch.__cause__, UnsupportedOpError) else Equivalence.DIFFERS
        return FunctionComparison(old, verdict, mismatch.comparison.reason)
    if not search.passed:
        return FunctionComparison(old, Equivalence.UNCHECKED, search.shortfall)
    return FunctionComparison(old, Equivalence.SAME)


def _text_with_callees(module: Module, function: Function) -> list[str]:
    texts, reached = [], [function]
    for each in reached:
        texts.append(print_op(each))
        callees = (module.function(name.strip('"')) for name in _SYMBOL.findall(texts[-1]))
        reached += [callee for callee in dict.fromkeys(callees) if callee and callee not in reached]
    return texts


def _obstacle(old: Function, new: Function) -> str | None:
    """Why the two cannot be compared; None if they can."""
    if (len(old.arguments), len(old.body.results)) != (len(new.arguments), len(new.body.results)):
        return "the pass changed its signature"
    if not old.body.results:
        return "it has no results"
    if len(set(old.output_names)) < len(old.body.results):
        return "two of its results have the same name"
    if any(isinstance(op, Random) for op in old.walk()):
        return "it draws random numbers"
    for value in (*old.arguments, *old.body.results):
        if value.dtype.is_handle or (value.dtype.kind == "opaque" and value.type.dims is not None):
            return f"it takes or returns a {value.type}"
    for value in (*old.arguments, *(result for op in old.walk() for result in op.results)):
        if math.prod(size for size in value.type.sizes or () if size > 0) > _MOST_ELEMENTS:
            return f"a {value.type} is too large"
    return None


class _FunctionRunner(InterpreterRunner):
    """Runs `function`, which is `old` or `new`, on inputs for `old`. Its outputs are real numbers, under `old`'s names.

    A tensor whose shape contradicts its declared type is an error.
    """

    most_steps = _MOST_LOOP_STEPS

    def __init__(self, module: Module, function: Function, old: Function, new: Function) -> None:
        super().__init__(module)
        self._function, self._old, self._new = function, old, new

    def finish(self, work: int | None = None) -> Outputs:
        return [self._call(call.inputs.values()) for call in self._calls]

    def _call(self, arrays: Iterable[Array]) -> dict[str, Array]:
        forms = map(_in_both_forms, arrays, self._old.arguments, self._new.arguments)
        arguments = [pair[self._function is self._new] for pair in forms]
        try:
            results = self._interpreter.call(self._function, arguments, watch=self._check_shape)
        except Unknown as error:  # It returns a constant whose data was elided.
            raise ExecutionError(str(error)) from error
        reals = map(as_real, self._function.body.results, map(np.asarray, results))
        return dict(zip(self._old.output_names, reals, strict=True))

    def _check_shape(self, value: Value, array: Array) -> Array | None:
        if value.type.shape_conflicts(array.shape):
            raise ExecutionError(f"it gives the shape {list(array.shape)} for a {value.type}")
        return self.watch(value, array) if self.watch else None


def _in_both_forms(array: Array, old: Value, new: Value) -> tuple[Array | None, Array | None]:
    """The same numbers for an argument before and after a pass, which may have quantized it."""
    if old.type == NONE:
        return None, None
    if old.type.quant == new.type.quant:
        return array, array
    stored = as_stored(new, as_real(old, array))
    return array if old.type.quant else as_real(new, stored), stored
