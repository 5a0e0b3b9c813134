"""One run of the reference, and the judgement of another implementation's outputs against it.

Outputs within the tolerance pass at once. Only otherwise is the reference run again, in ways that show what rounding
alone can do to it: in double precision, and with each inexact tensor nudged by a few units of its last place.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from litesmith.dialects.common.detection import DetectionPostProcess
from litesmith.dialects.common.randomness import Random
from litesmith.ir import Array, Module, Op, Value
from litesmith.runtime.calls import Call, Outputs, run_calls
from litesmith.runtime.interpreter import ExecutionError, Interpreter, Watcher, find_signature
from litesmith.verify import metrics
from litesmith.verify.verdict import TOLERANCE

if TYPE_CHECKING:
    pass

_GAP_FACTOR = 8  # Another order of summation errs about as much as the reference does, but not exactly as much.
_WIDEST_TOLERANCE = 0.05  # Past this share of the peak, agreement would prove little.
_WIDEST_QUANTIZED_TOLERANCE = 0.25
_MOST_TIES = 0.1  # The share of an output's elements that may be excused as ties.
_NUDGE = 64  # Times a value's own rounding error: about 16 units of the last place.
_WORK_PER_OP = 2000  # What running an op costs, in elements.


class Finding(enum.IntEnum):
    """From best to worst."""

    AGREES = 0
    UNDECIDED = 1
    DIFFERS = 2


class Judgement(NamedTuple):
    finding: Finding
    error: float = 0.0
    tolerance: float = TOLERANCE
    reason: str = ""


class ReferenceRun:
    """Calls that are made in order on a fresh model, and what the source computes for them."""

    def __init__(self, source: Module, calls: Sequence[Call], tolerance: float | None = None) -> None:
        self.source = source
        self.calls = calls
        self.tolerance = TOLERANCE if tolerance is None else tolerance
        self.outputs: Outputs = []
        """The expected outputs: those of the source's own runtime if it ran, and else the interpreter's."""
        self._interpreted: Outputs = []
        self._runtime_precision = 0.0
        self.work = 0
        """Roughly how many elements the reference computed: a cost that, unlike time, is the same on every run."""

    def run_reference(self, most_work: float = np.inf) -> None:
        def count(_: Value, array: Array) -> None:
            self.work += array.size + _WORK_PER_OP
            if self.work > most_work:
                raise ExecutionError("these inputs take it too long")

        self.outputs = self._interpreted = run_calls(Interpreter(self.source), self.calls, count)

    def expect(self, outputs: Outputs, precision: float = 0.0) -> None:
        """Takes the outputs of the source's own runtime as the truth. The interpreter then only measures rounding."""
        self._runtime_precision = precision
        self.outputs = []
        for call, given in zip(self.calls, outputs, strict=True):
            function = find_signature(self.source, call.signature)
            declared = zip(function.output_names, function.body.results, strict=True)
            self.outputs.append({name: _in_declared_width(given[name], value) for name, value in declared})

    def judge(self, outputs: Outputs) -> Judgement:
        """The worst of the judgements on each output."""
        judgements = [
            self._judge_output(index, name, got.get(name))
            for index, (wanted, got) in enumerate(zip(self.outputs, outputs, strict=True))
            for name in wanted
        ]
        return max(judgements, key=lambda each: each[:2], default=Judgement(Finding.AGREES))

    def _judge_output(self, index: int, name: str, got: Array | None) -> Judgement:
        want = self.outputs[index][name]
        subject = f"output '{name}'" + (f" of call {index + 1}" if len(self.calls) > 1 else "")
        if got is None:
            return Judgement(Finding.DIFFERS, np.inf, self.tolerance, f"{subject} is missing")
        is_real = _is_real(want) and _is_real(got)
        if got.dtype != want.dtype and not is_real and not (got.dtype.kind in "OS" and want.dtype.kind in "OS"):
            return Judgement(Finding.DIFFERS, np.inf, self.tolerance, f"{subject} is {got.dtype}, not {want.dtype}")

        def picked(outputs: Outputs | None) -> Array | None:
            return outputs[index][name] if outputs and outputs[index][name].shape == want.shape else None

        # Each probe is compared with the interpreter's plain run, so that a wrong import cannot excuse itself.
        plain = picked(self._interpreted)
        if self._redrawn and _differ(self._interpreted[index][name], self._redrawn[index][name]):
            return Judgement(Finding.UNDECIDED, 0.0, self.tolerance, f"{subject} is random")
        if got.shape != want.shape:
            error, fault = np.inf, f"{subject} has the shape {list(got.shape)}, not {list(want.shape)}"
        else:
            if plain is not None and (littered := picked(self._with_leftovers)) is not None:
                got = np.where(littered == plain, got, want)
            errors = _errors(want, got)
            error = float(errors.max(initial=0.0))
            is_exact = not is_real and not self._is_quantized
            if error <= (0 if is_exact else self.tolerance):
                return Judgement(Finding.AGREES, error, self.tolerance)
            if plain is not None and (excused := self._excuse(plain, errors, is_exact, picked)):
                return excused._replace(reason=excused.reason and f"{subject} {excused.reason}")
            fault = f"{subject} {_describe(errors, is_exact, self.tolerance)}"
        doubt = "" if plain is None else self._doubt(plain, picked, shapes_differ=got.shape != want.shape)
        finding, reason = (Finding.UNDECIDED, f"{subject} {doubt}") if doubt else (Finding.DIFFERS, fault)
        return Judgement(finding, error, self.tolerance, reason)

    def _excuse(
        self, plain: Array, errors: Array, is_exact: bool, picked: Callable[[Outputs | None], Array | None]
    ) -> Judgement | None:
        """A judgement other than a fault, if the model's own precision accounts for the errors."""
        error = float(errors.max())
        double = picked(self._in_double)
        if not is_exact and double is not None:
            gap = float(_errors(plain, double).max())
            widened = max(_GAP_FACTOR * gap, 4 * self._coarsest_step)
            if error <= widened <= _WIDEST_TOLERANCE:
                return Judgement(Finding.AGREES, error, widened)
        probes = (double, *map(picked, self._nudged), picked(self._in_runtime_precision))
        others = [other for other in probes if other is not None]
        if not others:
            return None
        spread = functools.reduce(np.maximum, (_errors(plain, other) for other in others))
        reach = 3 * float(spread.max())
        if (
            self._is_quantized or (self._runtime_precision and not is_exact)
        ) and error <= reach <= _WIDEST_QUANTIZED_TOLERANCE:
            return Judgement(Finding.AGREES, error, reach)
        is_wrong = errors > (0 if is_exact else self.tolerance)
        is_tie = spread > 0 if is_exact else errors <= 1.5 * spread
        if is_tie[is_wrong].all() and is_wrong.mean() <= _MOST_TIES:
            return Judgement(Finding.AGREES, float(errors[~is_wrong].max()), self.tolerance)
        if (is_wrong.sum() <= 2 * is_tie.sum()) if is_exact else (error <= reach):
            return Judgement(Finding.UNDECIDED, error, self.tolerance, "changes as much with rounding alone")
        return None

    def _doubt(self, plain: Array, picked: Callable[[Outputs | None], Array | None], shapes_differ: bool) -> str:
        """Why a difference in this output proves nothing; empty if it does."""
        if any(
            (other := picked(outputs)) is None or metrics.relative_error(plain, other) > 0
            for outputs in self._without_nan
        ):
            return "comes from values that are not finite"
        if shapes_differ and any(other is not None and picked(other) is None for other in self._nudged):
            return "changes its shape with rounding alone"
        return ""

    def _probe(self, watch: Watcher | None, *, float64: bool = False) -> Outputs | None:
        try:
            return run_calls(Interpreter(self.source, float64=float64), self.calls, watch)
        except ExecutionError:
            return None

    @functools.cached_property
    def _in_double(self) -> Outputs | None:
        return self._probe(None, float64=True)

    @functools.cached_property
    def _nudged(self) -> list[Outputs | None]:
        """Two runs with opposite nudges, so that a tie falls each way once."""
        return [self._probe(_nudging(sign), float64=True) for sign in (1, -1)]

    @functools.cached_property
    def _in_runtime_precision(self) -> Outputs | None:
        """A run with the rounding noise of a framework that computes in a narrower type than the imported graph."""
        random = np.random.default_rng(0)

        def blur(value: Value, array: Array) -> Array | None:
            if not value.dtype.is_float or (value.producer is not None and value.producer.moves_data):
                return None
            return np.asarray(array * (1 + self._runtime_precision * random.uniform(-1, 1, array.shape)))

        return self._probe(blur, float64=True) if self._runtime_precision else None

    @functools.cached_property
    def _without_nan(self) -> list[Outputs | None]:
        """Runs with numbers in place of each NaN. Runtimes treat NaN as they please: a clamp may swallow it."""

        def replacing(number: float) -> Watcher:
            return lambda value, array: np.where(np.isnan(array), number, array) if value.dtype.is_float else None

        return [self._probe(replacing(number)) for number in (-1000.0, 1000.0)]

    @functools.cached_property
    def _with_leftovers(self) -> Outputs | None:
        """A run with other numbers in the rows past a detector's count, which LiteRT's kernel does not write."""
        unused: dict[Op, Array] = {}

        def litter(value: Value, array: Array) -> Array | None:
            op = value.producer
            if not isinstance(op, DetectionPostProcess) or value is op.results[-1]:
                return None
            if value is op.result:
                unused[op] = np.asarray(~array.any(-1))
            return np.where(unused[op][..., None] if value is op.result else unused[op], 1.625, array)

        has_detector = any(isinstance(op, DetectionPostProcess) for op in self.source.walk())
        return self._probe(litter) if self._interpreted and has_detector else None

    @functools.cached_property
    def _redrawn(self) -> Outputs | None:
        """Another run, if the model draws random numbers."""
        return (
            self._probe(None)
            if self._interpreted and any(isinstance(op, Random) for op in self.source.walk())
            else None
        )

    @functools.cached_property
    def _is_quantized(self) -> bool:
        return any("quant" in op.name.lower() or any(r.type.quant for r in op.results) for op in self.source.walk())

    @functools.cached_property
    def _coarsest_step(self) -> float:
        """The relative precision of the narrowest float type that the model computes in, if that is under 32 bits."""
        computed = {r.dtype.name for op in self.source.walk() for r in op.results if r.constant is None}
        return max(self._runtime_precision, 2.0**-7 if "bf16" in computed else 2.0**-10 if "f16" in computed else 0.0)


def _in_declared_width(array: Array, value: Value) -> Array:
    """Keras on JAX gives int32 where the same model on TensorFlow gives int64."""
    is_narrower = value.dtype.is_integer and array.dtype.kind == "i" and np.can_cast(array.dtype, value.dtype.numpy)
    return array.astype(value.dtype.numpy) if is_narrower else array


def _differ(a: Array, b: Array) -> bool:
    return a.shape != b.shape or metrics.relative_error(a, b) > 0


def _is_real(array: Array) -> bool:
    return array.dtype.kind in "fcV"  # NumPy gives bfloat16 the kind V.


def _errors(want: Array, got: Array) -> Array:
    """Each element's error as a share of the peak. Where the reference is not finite, any answer will do."""
    errors = metrics.distances(want, got)
    if want.dtype.kind in "OS":
        return errors
    return np.asarray((np.where(np.isfinite(want), errors, 0.0) if _is_real(want) else errors) / metrics.peak(want))


def _describe(errors: Array, is_exact: bool, tolerance: float) -> str:
    if is_exact:
        return f"differs in {np.count_nonzero(errors):,} of {errors.size:,} elements"
    if np.isinf(errors).any():
        return f"differs in which elements are finite ({np.count_nonzero(np.isinf(errors)):,} of {errors.size:,})"
    return f"is off by {errors.max():.2g} of its peak (the tolerance is {tolerance:.2g})"


def _nudging(sign: int) -> Watcher:
    random = np.random.default_rng(0)

    def nudge(value: Value, array: Array) -> Array | None:
        if value.dtype.is_float and any(map(_is_hybrid, value.users)):
            return np.asarray(array + sign * metrics.peak(array) / 254 * random.uniform(-1, 1, array.shape))
        if value.producer is None or value.producer.moves_data:
            return None
        if quant := value.type.quant:  # Integer kernels round their own way, and land a step aside now and then.
            steps = sign * random.choice((-1, 0, 0, 0, 0, 0, 1), array.shape)
            return np.asarray(np.clip(array + steps, *quant.limits), array.dtype)
        if not value.dtype.is_float:
            return None
        # Exact values, such as whole numbers, have no rounding error and stay as they are.
        rounding = np.nan_to_num(array.astype(value.dtype.numpy).astype(np.float64) - array, posinf=0, neginf=0)
        size = _NUDGE if value.dtype.bits >= 32 else 2
        return np.asarray(array + sign * size * rounding * random.choice((-1, 1), array.shape))

    return nudge


def _is_hybrid(op: Op) -> bool:
    """Whether it takes floats and integer weights. LiteRT then rounds the floats to 8 bits as it runs."""
    return any(operand.type.quant and operand.constant is not None for operand in op.operands)
