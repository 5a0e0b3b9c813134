"""The guard: compares a quantized model with the float one on enough samples, and gives a verdict."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from litesmith.errors import ConversionError, Problem
from litesmith.ir import Array, Function, Module
from litesmith.runtime.calls import Call, Outputs, by_signature, digest, evenly, peak
from litesmith.samples.expectations import Expectations
from litesmith.verify.accuracy import CHANCE, Accuracy
from litesmith.verify.inputs import InputGenerator, Sizes, Style, first_accepted
from litesmith.verify.quantized.fidelity import MOST_TOP1_LOSS, Fidelity, Goal
from litesmith.verify.quantized.meters import measure
from litesmith.verify.quantized.plausibility import SampleProblem, scaling_problems

Status: TypeAlias = Literal["passed", "inconclusive", "missed-goal", "collapsed", "wrong-samples"]

Run: TypeAlias = "Callable[[Sequence[Call]], Outputs]"
"""Runs calls in order, from a fresh state."""

LEAST_SAMPLES = 16
"""Fewer different samples than this cannot earn "passed"."""

_SLACK = 3.0
"""With generated inputs or too few samples, the limits on agreement are this many times as wide."""

_FIRST_ROUND = 32
_CLEARLY_GOOD, _CLEARLY_BAD = 0.1, 4.0
"""If the severity after the first round lies between these, the guard runs all of its samples."""

_FOLDS = 4
_FEW_FOR_CALIBRATION = 56
"""A model that was calibrated on fewer samples does noticeably better on those than on others."""

_MOST_BYTES_FOR_FOLDS = 1 << 24
_MOST_OUTPUT_BYTES = 1 << 28
_SIZES_TRIED = 8


class ModelPair(NamedTuple):
    """The float model and its quantized form, as a back end runs them."""

    module: Module  # In float.
    run_float: Run
    run_quantized: Run
    generated_count: int  # How many inputs to generate for each signature, if the user gave none.
    recalibrated: Callable[[Sequence[Call]], Run] | None = None
    """Quantizes the model in the same way on other samples. None if that would be slow, or change nothing."""


class GuardSamples(NamedTuple):
    """The samples that the user gave."""

    source: Module  # The model as it was imported, which shows how it expects samples to be scaled.
    given: Sequence[Call] = ()  # With --sample.
    held_out: Sequence[Call] = ()  # Of the calibration data, but not calibrated on.
    calibration: Sequence[Call] = ()
    zero_inputs: Sequence[str] = ()  # Inputs that got their range from samples that were all zero.
    may_generate: bool = True  # False if the ranges come from real inputs, which generated ones would exceed.


class GuardResult(NamedTuple):
    status: Status
    evidence: str  # Which samples were used, or why there were none.
    fidelity: Fidelity | None = None
    is_generated: bool = False
    caveat: str = ""  # Why measures within the limits did not earn "passed".
    doubts: tuple[Problem, ...] = ()  # What is wrong with the calibration samples.


class _Measurement(NamedTuple):
    calls: list[Call]
    fidelity: Fidelity
    sample_count: int  # Of different samples. Each row of a batch is one.
    is_generated: bool
    description: str = ""


def guard(models: ModelPair, samples: GuardSamples, goal: Goal) -> tuple[GuardResult, list[Call]]:
    """The verdict on a quantized model, and the calls that it rests on."""
    expectations = Expectations(samples.source)
    measurement = None
    if samples.given or samples.calibration:
        measurement = _on_real_samples(models, samples)
    elif samples.may_generate:
        measurement = _on_generated_inputs(models, expectations)
    if measurement is None:
        return GuardResult("inconclusive", "it has no inputs to run on; add --sample"), []
    result = _apply_limits(measurement, goal, models.module)
    for problem, is_certain in _sample_problems(models.module, samples, expectations):
        if is_certain:
            result = result._replace(status="wrong-samples", doubts=(*result.doubts, problem))
        else:
            warnings.warn(f"{problem.message}; {problem.hint}", stacklevel=2)
            if result.status == "passed":
                result = result._replace(status="inconclusive", caveat="the samples may be scaled wrongly")
    return result, measurement.calls


def with_accuracy(result: GuardResult, accuracy: Accuracy, goal: Goal) -> GuardResult:
    """The verdict, once the accuracy on labelled samples is known too. That can only make it stricter."""
    (least, most), limit = accuracy.drop_interval, goal.accuracy_drop
    if result.status not in ("passed", "inconclusive"):
        return result
    if least > MOST_TOP1_LOSS:
        return result._replace(status="collapsed")
    if limit is not None and accuracy.drop > limit:
        return result._replace(status="missed-goal")
    if result.status == "passed" and limit is not None and (most > limit or accuracy.is_chance):
        caveat = f"{accuracy.samples:,} labelled samples cannot rule out a drop of {most:.1f} points"
        return result._replace(status="inconclusive", caveat=CHANCE if accuracy.is_chance else caveat)
    return result


def inputs_for(models: ModelPair, samples: GuardSamples) -> list[Call]:
    """Calls to debug a model with, from the same source as the guard's."""
    calls = list(samples.given or samples.held_out or samples.calibration)
    return _accepted(models, Expectations(samples.source))[0] if samples.may_generate and not calls else calls


def _apply_limits(measurement: _Measurement, goal: Goal, module: Module) -> GuardResult:
    _, fidelity, sample_count, is_generated, description = measurement
    if not fidelity.outputs:
        return GuardResult("inconclusive", f"the float model's outputs are zero, or detect nothing, on {description}")
    result = GuardResult("passed", description, fidelity, is_generated)
    caveat = ""
    if is_generated:
        caveat = "give real ones with --sample"
    elif sample_count < LEAST_SAMPLES:
        caveat = f"a pass takes {LEAST_SAMPLES} different samples"
    if fidelity.severity(_SLACK if caveat else 1) > 1:
        return result._replace(status="collapsed")
    if not goal.is_met_by(fidelity):
        return result._replace(status="missed-goal")
    caveat = caveat or _unmeasured(measurement, goal, module)
    return result._replace(status="inconclusive", caveat=caveat) if caveat else result


def _unmeasured(measurement: _Measurement, goal: Goal, module: Module) -> str:
    """What could not be measured; empty if everything was."""
    called = {call.signature for call in measurement.calls}
    for function in module.entries:
        if function.arguments and function.body.results and function.signature_key not in called:
            return f"none is for the signature '{function.signature_key}'"
    if measurement.fidelity.unmeasured:
        return f"the float model's '{measurement.fidelity.unmeasured[0]}' is zero or empty on all of them"
    if goal.agreement is not None and measurement.fidelity.agreement is None:
        return "no output has answers for --min-agreement to count"
    return ""


def _measured(
    module: Module, calls: list[Call], want: Outputs, got: Outputs, *, is_generated: bool = False
) -> _Measurement:
    fidelity = measure(module, calls, want, got, is_generated=is_generated)
    batches = {digest(call): _batch_size(call, outputs) for call, outputs in zip(calls, want, strict=True)}
    return _Measurement(calls, fidelity, sum(batches.values()), is_generated)


def _batch_size(call: Call, outputs: Mapping[str, Array]) -> int:
    """The length of the first axis, if the tensors among the inputs and outputs agree on it; else 1."""
    inputs = {len(array) for array in call.inputs.values() if array.ndim >= 2}
    return inputs.pop() if len(inputs) == 1 and inputs == {len(y) for y in outputs.values() if y.ndim} else 1


def _sample_problems(module: Module, samples: GuardSamples, expectations: Expectations) -> Iterator[SampleProblem]:
    yield from scaling_problems(samples.calibration, module, expectations)
    for name in samples.zero_inputs:
        message = f"the input '{name}' is zero in every calibration sample, so it has no range for other values"
        yield SampleProblem(Problem(message, hint="give samples of it as it will be in use"), is_certain=True)
    for problem in scaling_problems(samples.given, module, expectations):
        yield problem._replace(is_certain=False)  # They did not calibrate the file.


def _on_real_samples(models: ModelPair, samples: GuardSamples) -> _Measurement:
    """Measures on the user's samples, preferring those that calibration has not seen."""
    if samples.given:
        measurement = _until_clear(models, [], samples.given)
        return measurement._replace(description=_counted(len(measurement.calls), "given"))
    held_out, kept = list(samples.held_out), samples.calibration
    groups = list(by_signature(kept, kept).values())
    size = sum(array.nbytes for call in kept for array in call.inputs.values())
    is_few = len(kept) < _FEW_FOR_CALIBRATION and size <= _MOST_BYTES_FOR_FOLDS
    if models.recalibrated and is_few and min(map(len, groups)) >= 2 * _FOLDS:
        return _by_folds(models, held_out, groups)
    measurement = _until_clear(models, held_out, kept)
    if not (others := len(measurement.calls) - len(held_out)):
        return measurement._replace(description=_counted(len(held_out), "held-out"))
    unseen = f"{len(held_out)} held-out and " if held_out else ""
    return measurement._replace(description=unseen + _counted(others, "calibration"))


def _until_clear(models: ModelPair, first: list[Call], others: Sequence[Call]) -> _Measurement:
    """Runs `first` and some of `others`; then the rest of them, unless the verdict is clear or memory would run out."""
    groups = by_signature(others, others).values()
    some = [call for group in groups for call in evenly(group, max(0, _FIRST_ROUND - len(first)) // len(groups) or 1)]
    calls = first + (some if len(first) < _FIRST_ROUND else [])
    want, got = models.run_float(calls), models.run_quantized(calls)
    measurement = _measured(models.module, calls, want, got)
    size = sum(array.nbytes for outputs in want for array in outputs.values())
    room = _MOST_OUTPUT_BYTES * len(calls) // max(size, 1) - len(calls)
    used = set(map(id, calls))
    rest = evenly([call for call in others if id(call) not in used], max(room, 0))
    is_close = _CLEARLY_GOOD <= measurement.fidelity.severity() <= _CLEARLY_BAD
    if not rest or not (is_close or measurement.fidelity.unmeasured or measurement.sample_count < LEAST_SAMPLES):
        return measurement
    want, got = [*want, *models.run_float(rest)], [*got, *models.run_quantized(rest)]
    return _measured(models.module, calls + rest, want, got)


def _by_folds(models: ModelPair, held_out: list[Call], groups: list[list[Call]]) -> _Measurement:
    """Cross-validates: held-out samples run on the file, and each other one on a model calibrated without it.

    One outlier can set the file's ranges, and the fold without it would then measure a quite different model. So each
    signature's sample of the greatest magnitude is in every fold's calibration, and runs on the file.
    """
    assert models.recalibrated is not None
    extremes = [max(group, key=peak) for group in groups]
    groups = [[call for call in group if call is not own] for group, own in zip(groups, extremes, strict=True)]
    held_out = held_out + extremes
    calls, want, got = list(held_out), [*models.run_float(held_out)], [*models.run_quantized(held_out)]
    for fold in range(_FOLDS):
        tested = [call for group in groups for call in group[fold::_FOLDS]]
        others = [call for group in groups for index, call in enumerate(group) if index % _FOLDS != fold]
        calls += tested
        want += models.run_float(tested)
        got += models.recalibrated(others + held_out)(tested)
    description = f"{len(calls)} samples, cross-validated"
    return _measured(models.module, calls, want, got)._replace(description=description)


def _on_generated_inputs(models: ModelPair, expectations: Expectations) -> _Measurement | None:
    calls, want = _accepted(models, expectations)
    if not calls:
        return None
    got = [outputs for group in by_signature(calls, calls).values() for outputs in models.run_quantized(group)]
    measurement = _measured(models.module, calls, want, got, is_generated=True)
    return measurement._replace(description=_counted(len(calls), "generated"))


def _accepted(models: ModelPair, expectations: Expectations) -> tuple[list[Call], Outputs]:
    """For each signature, generated calls of the first sizes that the float model accepts; and its outputs."""
    found = [run for function in models.module.entries if (run := _generate_and_run(function, models, expectations))]
    return [call for calls, _ in found for call in calls], [outputs for _, want in found for outputs in want]


def _generate_and_run(
    function: Function, models: ModelPair, expectations: Expectations
) -> tuple[list[Call], Outputs] | None:
    """An input that the model standardizes gets the mean and spread that the model expects."""
    generator, key = InputGenerator(function), function.signature_key
    floats = zip(function.input_names, function.arguments, strict=True)
    affines = {name: expectations.standardization(key, name) for name, value in floats if value.dtype.kind == "float"}

    def attempt(sizes: Sizes, style: Style) -> tuple[list[Call], Outputs] | None:
        samples = [generator.generate(sizes, style, seed) for seed in range(models.generated_count)]
        for sample, (name, affine) in itertools.product(samples, affines.items()):
            if affine is not None and sample[name].size > 1 and affine.suits(sample[name]) and sample[name].min() < 0:
                sample[name] = affine.undo(sample[name])
        calls = [Call(key, sample) for sample in samples]
        try:
            return calls, models.run_float(calls)
        except ConversionError:
            return None

    found = first_accepted(itertools.islice(generator.first_sizes(), _SIZES_TRIED), [Style.NORMAL], attempt)
    return found and found[2]


def _counted(count: int, kind: str) -> str:
    return f"{count} {kind} sample{'s' * (count != 1)}"
