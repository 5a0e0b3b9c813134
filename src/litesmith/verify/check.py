"""The check: tries inputs on the source and on the converted model, until it can say whether they agree."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from litesmith.ir import Function, Module
from litesmith.runtime.calls import Call, is_stateful
from litesmith.runtime.frameworks import InputsRejected, ReferenceUnavailable, SourceRuntime
from litesmith.verify.coverage import OutputCoverage
from litesmith.verify.differential import DifferentialRun, Mismatch
from litesmith.verify.input_uses import reads_inputs
from litesmith.verify.inputs import InputGenerator, Sizes, Style
from litesmith.verify.reference_run import Finding, Judgement, ReferenceRun
from litesmith.verify.verdict import AS_IMPORTED, Verdict

if TYPE_CHECKING:
    from litesmith.runtime.runners import Runner
    from litesmith.samples.reading import Sample

_CHEAP_WORK = 2e6  # A trial below this takes milliseconds, so the check makes more of them than it has to.
_SEARCH_WORK = 1e9  # Once attempts that showed nothing have cost this much, no more are made.
_RUNAWAY_WORK = 1e8  # Made-up parameters that drive a loop past this are given up.


def check(
    source: Module,
    result: Module,
    runner: Runner,
    *,
    samples: dict[str, list[Sample]] | None = None,
    tolerance: float | None = None,
    runtime: SourceRuntime | None = None,
) -> tuple[Verdict, ReferenceRun | None]:
    """Holds `runner`, which runs the converted model, against `source`. A failure comes with its trial.

    Signatures that have no `samples` get generated inputs; `result`, the converted IR, only guides their choice.
    With a `runtime`, that is the reference. If it cannot run the source at all, the interpreter takes its place, and
    the verdict's `runtime_failure` says why.
    """
    if _ignores_its_inputs(source, result):
        hint = "export the model for inference with its real outputs, or choose inner ones with --output"
        return Verdict("failed", "no input has a say in any output, so the result has no ops", hint=hint), None
    has_state = is_stateful(source)
    differential = DifferentialRun(source, runner, tolerance, runtime, has_state=has_state)
    # Signatures that share state are tried together, and others one by one.
    groups = [source.entries] if has_state else [[function] for function in source.entries]
    searches: list[_Search] = []

    def search_all() -> None:
        searches[:] = [_Search(differential, functions, result, has_state) for functions in groups]
        for search in searches:
            search.run(samples or {})

    failed_trial, runtime_failure = None, ""
    try:
        search_all()
        if runtime_failure := differential.runtime_failure:
            differential.drop_runtime()
            search_all()
        # Even with nothing to run it on, a file has to load; but dynamic sizes may rightly fail at their default of 1.
        is_static = all(value.type.is_static for function in source.entries for value in function.arguments)
        if is_static and not any(search.passed for search in searches):
            differential.require_loading()
        verdict = _conclude(searches, has_samples=bool(samples))
    except Mismatch as mismatch:
        _, error, widest, reason = mismatch.judgement
        verdict, failed_trial = Verdict("failed", reason, error, widest), mismatch.trial
    reference = runtime.name if runtime and not runtime_failure else AS_IMPORTED
    runs = sum(search.runs for search in searches)
    return verdict._replace(runs=runs, reference=reference, runtime_failure=runtime_failure), failed_trial


def _conclude(searches: list[_Search], *, has_samples: bool) -> Verdict:
    passed = [judgement for search in searches for judgement in search.passed]
    worst = max(passed, key=lambda each: each.error, default=Judgement(Finding.AGREES))
    if unsettled := next((search for search in searches if search.gap), None):
        advice = f"give {'other' if has_samples else 'real'} inputs with --sample X.npz"
        hint = None if unsettled.lacks_reference else advice
        return Verdict("inconclusive", unsettled.gap, worst.error, worst.tolerance, hint=hint)
    return Verdict("passed", "", worst.error, worst.tolerance)


def _ignores_its_inputs(source: Module, result: Module) -> bool:
    """Whether the model takes inputs and only returns constants, as when a placeholder function was exported."""
    has_ops = any(op.operands and not op.is_terminator for function in result.entries for op in function.body)
    return not has_ops and any(f.arguments for f in source.entries) and not any(map(reads_inputs, source.entries))


class _Search:
    """Looks for inputs on which some signatures show what they compute."""

    def __init__(
        self, differential: DifferentialRun, functions: list[Function], result: Module, has_state: bool
    ) -> None:
        self.passed: list[Judgement] = []
        self.runs = 0
        self.lacks_reference = False
        converted = {function.signature_key: function for function in result.entries}
        guides = [converted.get(function.signature_key, function) for function in functions]
        self._differential, self._has_state = differential, has_state
        self._generators = {f.signature_key: InputGenerator(f, g) for f, g in zip(functions, guides, strict=True)}
        self._evidence = OutputCoverage(guides)
        self._has_loops = any(op.regions or "lstm" in op.name for guide in guides for op in guide.walk())
        self._doubt = ""
        self._wasted_work = 0.0
        self._seeds = itertools.count()

    @property
    def gap(self) -> str:
        """Why the check of these signatures is inconclusive; empty if it is not."""
        return self._evidence.gap and (self._doubt or self._evidence.gap)

    def run(self, samples: dict[str, list[Sample]]) -> None:
        try:
            if samples.keys() & self._generators.keys():
                self._try_samples(samples)
            else:
                self._try_generated()
        except ReferenceUnavailable as error:
            self.lacks_reference, self._doubt = True, str(error)

    def _try_samples(self, samples: dict[str, list[Sample]]) -> None:
        def call(key: str, index: int) -> Call:
            if given := samples.get(key):
                return Call(key, given[index % len(given)])
            generator = self._generators[key]
            return Call(key, generator.generate(next(generator.first_sizes()), seed=index))

        count = max(2 if self._has_state else 1, *(len(samples.get(key, ())) for key in self._generators))
        rounds = [[call(key, index) for key in self._generators] for index in range(count)]
        for calls in [list(itertools.chain(*rounds))] if self._has_state else rounds:
            self._attempt(calls, are_samples=True)

    def _try_generated(self) -> None:
        generators = list(self._generators.values())
        leader = next((generator for generator in generators if not generator.is_static), generators[0])
        # Parameters may be why the source rejects some inputs; otherwise only the sizes can be.
        varies_values = leader.is_static or any(generator.has_parameters for generator in generators)
        openers = (Style.NORMAL, Style.UNIT, Style.MILD) if varies_values else (Style.NORMAL,)
        found = self._first_fit(leader.first_sizes(), openers)
        if found is None:
            return
        sizes, style, trial = found
        # A loop is run at least twice, in case it leaves state behind.
        spare = 2 if trial.work < _CHEAP_WORK else int(self._has_loops and leader.is_static)
        for other in [other for other in Style if other is not style]:
            if self._evidence.is_sharp and spare <= 0:
                break
            spare -= 1
            known = bool(self.passed), self._evidence.is_sharp
            self._first_fit([sizes], [other])
            if (bool(self.passed), self._evidence.is_sharp) != known:
                style = other
        if len(self.passed) == 1 and self._evidence.gap:  # One distribution suits it; does it respond to that one?
            self._first_fit([sizes], [style])
        self._first_fit(leader.second_sizes(sizes), [style])

    def _first_fit(
        self, candidates: Iterable[Sizes], styles: Sequence[Style]
    ) -> tuple[Sizes, Style, ReferenceRun] | None:
        """Tries each in turn, until the source accepts one."""
        keys = list(self._generators) * (2 if self._has_state else 1)
        for sizes, style in itertools.product(candidates, styles):
            if self._wasted_work >= _SEARCH_WORK:
                break
            calls = [Call(key, self._generators[key].generate(sizes, style, next(self._seeds))) for key in keys]
            if trial := self._attempt(calls, are_samples=False):
                return sizes, style, trial
        return None

    def _attempt(self, calls: list[Call], *, are_samples: bool) -> ReferenceRun | None:
        """The trial, if the source accepts these calls."""
        may_run_away = self._has_loops and not are_samples and any(g.has_scalars for g in self._generators.values())
        most_work = _RUNAWAY_WORK if may_run_away else math.inf
        trial = self._differential.new_trial(calls)
        try:
            judgement = self._differential.run(trial, most_work)
        except InputsRejected as rejection:
            self._doubt = self._doubt or ("" if self.passed else str(rejection))
            self._wasted_work += trial.work if trial.work <= most_work else _SEARCH_WORK / 3
            return None
        self._doubt = judgement.reason
        if judgement.finding is Finding.AGREES:
            self.passed.append(judgement)
            self.runs += len(calls)
            must_respond = not are_samples and trial.work < _CHEAP_WORK
            self._evidence.add(trial, must_respond=must_respond, trusts_scalars=are_samples)
        if not self._evidence.is_sharp:
            self._wasted_work += trial.work
        return trial
