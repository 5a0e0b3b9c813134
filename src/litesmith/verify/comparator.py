"""Compares outputs with the reference's, element by element. A policy says which differences are allowed.

Results that are meant to be inexact have statistical measures and limits instead, in `verify.quantized`.
"""

from __future__ import annotations

import abc
import enum
import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from litesmith.ir import Array, Function
from litesmith.runtime.calls import Outputs
from litesmith.runtime.interpreter import find_signature
from litesmith.verify import metrics
from litesmith.verify.reference import ReferenceRun
from litesmith.verify.verdict import TOLERANCE

_FLOAT64_FACTOR = 8  # Another order of summation errs about as much as the reference does, but not exactly as much.
_EPSILONS = 4  # The error that a 16-bit float type allows, in units of its epsilon.
_WIDEST_TOLERANCE = 0.05  # Past this share of the peak, agreement would prove little.
_WIDEST_QUANTIZED_TOLERANCE = 0.25
_MOST_TIES = 0.1  # The share of an output's elements that may differ because of ties.

_Select: TypeAlias = "Callable[[Outputs | None], Array | None]"
"""Picks the output that is being compared from another run; None if it is not there in the same shape."""


class Outcome(enum.IntEnum):
    """From best to worst."""

    AGREES = 0
    UNDECIDED = 1
    DIFFERS = 2


class Comparison(NamedTuple):
    """`error` is the largest, and `tolerance` the one that applied, both as shares of an output's peak."""

    outcome: Outcome
    error: float = 0.0
    tolerance: float = TOLERANCE
    reason: str = ""


class Policy(abc.ABC):
    compares_empty_outputs: bool

    def __init__(self, tolerance: float | None = None) -> None:
        self.tolerance = TOLERANCE if tolerance is None else tolerance

    def compare(self, reference: ReferenceRun, outputs: Outputs) -> Comparison:
        """The comparison of the output that fares worst."""
        comparisons = []
        for index, (wanted, got) in enumerate(zip(reference.outputs, outputs, strict=True)):
            for name in wanted:
                found = self._compare(reference, index, name, got[name]) if name in got else self._differs("is missing")
                subject = f"output '{name}'" + (f" of call {index + 1}" if len(outputs) > 1 else "")
                comparisons.append(found._replace(reason=found.reason and f"{subject} {found.reason}"))
        return max(comparisons, key=lambda each: each[:2], default=Comparison(Outcome.AGREES))

    @abc.abstractmethod
    def _compare(self, reference: ReferenceRun, index: int, name: str, got: Array) -> Comparison:
        """Compares one output of one call."""

    def _differs(self, reason: str, error: float = np.inf) -> Comparison:
        return Comparison(Outcome.DIFFERS, error, self.tolerance, reason)

    def _within(self, tolerance: float, want: Array, got: Array, *, where_finite: bool = False) -> Comparison:
        if got.shape != want.shape:
            return self._differs(f"has the shape {list(got.shape)}, not {list(want.shape)}")
        errors = metrics.relative_errors(want, got, where_finite=where_finite)
        error = float(errors.max(initial=0.0))
        if error <= tolerance:
            return Comparison(Outcome.AGREES, error, self.tolerance)
        if not tolerance and not metrics.is_real(want):
            return self._differs(f"differs in {np.count_nonzero(errors):,} of {errors.size:,} elements", error)
        if count := np.count_nonzero(np.isinf(errors)):
            return self._differs(f"differs in which elements are finite ({count:,} of {errors.size:,})")
        return self._differs(f"is off by {error:.2g} of its peak (the tolerance is {tolerance:.2g})", error)


class RewritePolicy(Policy):
    """For two forms of a function that both run in the interpreter. Even their infinities and NaNs must agree."""

    compares_empty_outputs = True

    def __init__(self, tolerance: float | None, before: Function, after: Function) -> None:
        dtypes = {result.dtype.name for op in before.walk() for result in op.results}
        super().__init__(tolerance)
        self.tolerance = max(self.tolerance, _EPSILONS * _epsilon(dtypes))
        # A quantized result may be off by a step, since a tie may round either way.
        self._steps = {
            name: max((max(value.type.quant.scales) for value in values if value.type.quant), default=0.0)
            for name, *values in zip(before.output_names, before.body.results, after.body.results, strict=True)
        }

    def _compare(self, reference: ReferenceRun, index: int, name: str, got: Array) -> Comparison:
        want = reference.outputs[index][name]
        tolerance = self.tolerance + 1.001 * self._steps[name] / metrics.peak(want) if metrics.is_real(want) else 0
        return self._within(tolerance, want, got)


class RuntimePolicy(Policy):
    """For a model in a runtime, whose kernels round in their own way and treat NaN as they like.

    An output within the tolerance passes at once. Only otherwise do the probes measure what rounding can do to it.
    They are compared with the interpreter's own run, so that an importer's mistake cannot pass for rounding.
    """

    compares_empty_outputs = False

    def _compare(self, reference: ReferenceRun, index: int, name: str, got: Array) -> Comparison:
        want, probes = reference.outputs[index][name], reference.probes
        is_real = metrics.is_real(want) and metrics.is_real(got)
        if got.dtype != want.dtype and not is_real and not (got.dtype.kind in "OS" and want.dtype.kind in "OS"):
            return self._differs(f"is {got.dtype}, not {want.dtype}")

        def select(outputs: Outputs | None) -> Array | None:
            return outputs[index][name] if outputs and outputs[index][name].shape == want.shape else None

        interpreted = reference.interpreted
        repeated = probes.repeated if interpreted else None
        if repeated and metrics.relative_error(interpreted[index][name], repeated[index][name]):
            return Comparison(Outcome.UNDECIDED, 0.0, self.tolerance, "is random")
        is_exact = not is_real and not probes.is_quantized
        tolerance = 0 if is_exact else self.tolerance
        found = self._within(tolerance, want, got, where_finite=True)
        if found.outcome is Outcome.AGREES or (plain := select(interpreted)) is None:
            return found
        if got.shape == want.shape:
            if (overwritten := select(probes.with_unwritten_rows)) is not None:
                got = np.where(overwritten == plain, got, want)
                if (found := self._within(tolerance, want, got, where_finite=True)).outcome is Outcome.AGREES:
                    return found
            errors = metrics.relative_errors(want, got, where_finite=True)
            step = _step_of(find_signature(reference.source, reference.calls[index].signature), name)
            if explained := self._explain_by_rounding(reference, select, plain, errors, is_exact, step):
                return explained
        if any((other := select(run)) is None or metrics.relative_error(plain, other) for run in probes.without_nan):
            return found._replace(outcome=Outcome.UNDECIDED, reason="comes from values that are not finite")
        if got.shape != want.shape and any(run is not None and select(run) is None for run in probes.perturbed):
            return found._replace(outcome=Outcome.UNDECIDED, reason="changes its shape with rounding alone")
        return found

    def _explain_by_rounding(
        self, reference: ReferenceRun, select: _Select, plain: Array, errors: Array, is_exact: bool, step: float
    ) -> Comparison | None:
        """A pass or an undecided comparison, if the model's own precision accounts for the errors; else None."""
        probes, error = reference.probes, float(errors.max())
        deviations = functools.partial(metrics.relative_errors, plain, where_finite=True)
        double = select(probes.in_float64)
        if not is_exact and double is not None:
            computed = {r.dtype.name for op in reference.source.walk() for r in op.results if r.constant is None}
            epsilon = max(probes.precision, _epsilon(computed))
            widened = max(_FLOAT64_FACTOR * float(deviations(double).max()), _EPSILONS * epsilon)
            if error <= widened <= _WIDEST_TOLERANCE:
                return Comparison(Outcome.AGREES, error, widened)
        runs = (double, *map(select, probes.perturbed), select(probes.in_framework_precision))
        if not (spreads := [deviations(run) for run in runs if run is not None]):
            return None
        # The probes move only some integers by a step, and so may miss every element of a small output.
        spread = np.maximum(functools.reduce(np.maximum, spreads), step and step / metrics.peak(plain))
        widened = 3 * float(spread.max())
        is_coarse = probes.is_quantized or (probes.precision and not is_exact)
        if is_coarse and error <= widened <= _WIDEST_QUANTIZED_TOLERANCE:
            return Comparison(Outcome.AGREES, error, widened)
        is_wrong = errors > (0 if is_exact else self.tolerance)
        is_tie = spread > 0 if is_exact else errors <= 1.5 * spread
        if is_tie[is_wrong].all() and is_wrong.mean() <= _MOST_TIES:
            return Comparison(Outcome.AGREES, float(errors[~is_wrong].max()), self.tolerance)
        if (is_wrong.sum() <= 2 * is_tie.sum()) if is_exact else (error <= widened):
            return Comparison(Outcome.UNDECIDED, error, self.tolerance, "changes as much with rounding alone")
        return None


def _step_of(function: Function, name: str) -> float:
    """The distance between the values that a quantized or dequantized output can have; 0 for any other output."""
    value = function.body.results[function.output_names.index(name)]
    if value.type.quant:
        return 1.0
    op = value.producer
    quant = op.operands[0].type.quant if op is not None and op.name == "tfl.dequantize" else None
    return max(quant.scales) if quant else 0.0


def _epsilon(dtypes: set[str]) -> float:
    """The machine epsilon of the narrowest float type among these, if that has 16 bits; else 0."""
    return 2.0**-7 if "bf16" in dtypes else 2.0**-10 if "f16" in dtypes else 0.0
