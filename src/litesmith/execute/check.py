"""The check: runs the source and the converted model on the same inputs, until it can say whether they agree."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from litesmith.errors import ConversionError
from litesmith.execute.evidence import Evidence
from litesmith.execute.inputs import InputGenerator, Sizes, Style
from litesmith.execute.interpreter import ExecutionError
from litesmith.execute.trial import Call, Finding, Judgement, Outputs, Trial
from litesmith.execute.verdict import Verdict
from litesmith.ir import Effect, Function, Module

if TYPE_CHECKING:
    from litesmith.execute.runners import Runner
    from litesmith.execute.samples import Sample

Witness: TypeAlias = "Callable[[Sequence[Call]], Outputs | None]"
"""Runs the source in its own runtime, if it can. Integer kernels round in ways that the reference only comes near."""

_T = TypeVar("_T")

_CHEAP_WORK = 2e6  # A trial below this takes milliseconds, so the check makes more of them than it has to.
_SEARCH_WORK = 1_000_000_000  # Once failed attempts have cost this much, no more are made.
_RUNAWAY_WORK = 1e8  # Made-up parameters that drive a loop past this are given up.


def check(
    source: Module,
    result: Module,
    runner: Runner,
    *,
    samples: dict[str, list[Sample]] | None = None,
    tolerance: float | None = None,
    witness: Witness | None = None,
) -> tuple[Verdict, Trial | None]:
    """Holds `runner`, which runs the converted model, against `source`. A failure comes with its trial.

    Signatures that have no `samples` get generated inputs; `result`, the converted IR, only guides their choice.
    """
    checker = _Checker(source, result, runner, samples or {}, tolerance, witness)
    try:
        gaps = [gap for functions in checker.groups() if (gap := checker.check_group(functions))]
        if not checker.passed:
            checker.require_loading()
    except _Fault as fault:
        judgement = fault.judgement
        return Verdict("failed", judgement.reason, judgement.error, judgement.tolerance, checker.runs), fault.trial
    worst = max(checker.passed, key=lambda each: each.error, default=Judgement(Finding.AGREES))
    verdict = Verdict("passed", "", worst.error, worst.tolerance, checker.runs)
    if not gaps:
        return verdict, None
    hint = f"give {'other' if samples else 'real'} inputs with --sample X.npz" if checker.can_run_source else None
    return verdict._replace(status="inconclusive", reason=gaps[0], hint=hint), None


def is_stateful(module: Module) -> bool:
    """Whether a call may change what the next one computes."""
    return any(
        op.own_effect is Effect.WRITES and not op.regions and any(v.dtype.kind == "resource" for v in op.operands)
        for function in module.functions
        if not function.is_initializer
        for op in function.walk()
    )


class _Fault(Exception):
    def __init__(self, judgement: Judgement, trial: Trial | None) -> None:
        self.judgement, self.trial = judgement, trial


class _Unfit(Exception):
    """The source does not take these inputs, or makes nothing of them."""


class _Hopeless(Exception):
    """No other inputs would help."""


class _Checker:
    def __init__(
        self,
        source: Module,
        result: Module,
        runner: Runner,
        samples: dict[str, list[Sample]],
        tolerance: float | None,
        witness: Witness | None,
    ) -> None:
        self._witness = witness
        self.passed: list[Judgement] = []
        self.runs = 0
        self.can_run_source = True
        self._source, self._runner, self._samples, self._tolerance = source, runner, samples, tolerance
        self._guides = {function.signature_key: function for function in result.entries}
        self._generators = {
            f.signature_key: InputGenerator(f, self._guides.get(f.signature_key)) for f in source.entries
        }
        self._is_stateful = is_stateful(source)
        self._has_loops = any(op.regions or "lstm" in op.name for f in result.functions for op in f.walk())
        self._overlaps = True  # Until the source rejects some inputs, the runner starts without waiting for it.
        self._needs_reset = False
        self._wasted_work = 0
        self._doubt = ""
        self._seeds = itertools.count()

    def groups(self) -> list[list[Function]]:
        """Signatures that share state are tried together, and others one by one."""
        return [self._source.entries] if self._is_stateful else [[function] for function in self._source.entries]

    def check_group(self, functions: list[Function]) -> str:
        """Raises on a fault. Returns why the check is inconclusive for these signatures, if it is."""
        evidence = Evidence([self._guides.get(function.signature_key, function) for function in functions])
        self._doubt = ""
        try:
            if any(function.signature_key in self._samples for function in functions):
                self._try_samples(functions, evidence)
            else:
                self._try_generated(functions, evidence)
        except _Hopeless as hopeless:
            self.can_run_source = False
            return str(hopeless)
        return evidence.gap and (self._doubt or evidence.gap)

    def require_loading(self) -> None:
        """Even with no inputs to run on, a file has to load. Dynamic sizes may rightly fail at their default of 1."""
        if all(generator.is_static for generator in self._generators.values()):
            try:
                self._fresh_runner().prepare()
            except ConversionError as error:
                raise _Fault(_crash(error), None) from error

    def _try_samples(self, functions: list[Function], evidence: Evidence) -> None:
        count = max(len(self._samples.get(function.signature_key, ())) for function in functions)

        def call(function: Function, index: int) -> Call:
            key = function.signature_key
            if given := self._samples.get(key):
                return Call(key, given[index % len(given)])
            generator = self._generators[key]
            return Call(key, generator.generate(next(generator.first_sizes()), seed=index))

        rounds = [[call(f, index) for f in functions] for index in range(max(count, 2) if self._is_stateful else count)]
        for calls in [list(itertools.chain(*rounds))] if self._is_stateful else rounds:
            try:
                if trial := self._attempt(calls):
                    evidence.add(trial, trusts_scalars=True)
            except _Unfit:
                continue

    def _try_generated(self, functions: list[Function], evidence: Evidence) -> None:
        generators = [self._generators[function.signature_key] for function in functions]
        leader = next((generator for generator in generators if not generator.is_static), generators[0])
        has_scalars = any(generator.has_scalars for generator in generators)
        has_parameters = any(generator.has_parameters for generator in generators)

        def attempt(sizes: Sizes, style: Style) -> Trial | None:
            return self._attempt(
                self._generate(functions, sizes, style),
                mildest=(lambda: self._generate(functions, sizes, Style.MILD)) if has_parameters else None,
                most_work=_RUNAWAY_WORK if self._has_loops and has_scalars else float("inf"),
            )

        # Parameters may be why the source rejects some inputs; otherwise only the sizes can be.
        openers = (Style.NORMAL, Style.UNIT, Style.MILD) if has_parameters or leader.is_static else (Style.NORMAL,)
        found = self._first_fit(leader.first_sizes(), openers, attempt)
        if found is None:
            return
        sizes, style, trial = found
        is_cheap = trial is not None and trial.work < _CHEAP_WORK
        if trial is not None:
            evidence.add(trial, must_respond=is_cheap)
        # A second run on one runner also shows state that leaks from a loop.
        spare = 2 if is_cheap else int(self._has_loops and leader.is_static)
        for other in self._within_budget(other for other in Style if other is not style):
            if evidence.is_sharp and spare <= 0:
                break
            spare -= 1
            try:
                trial = attempt(sizes, other)
            except _Unfit:
                continue
            if trial is not None:
                was_sharp = evidence.is_sharp
                evidence.add(trial, must_respond=is_cheap)
                style = other if evidence.is_sharp and not was_sharp else style
                self._wasted_work += 0 if evidence.is_sharp else trial.work
        found = self._first_fit(leader.second_sizes(sizes), (style,), attempt)
        if found is not None and found[2] is not None:
            evidence.add(found[2], must_respond=is_cheap)

    def _first_fit(
        self, candidates: Iterable[Sizes], styles: Sequence[Style], attempt: Callable[[Sizes, Style], Trial | None]
    ) -> tuple[Sizes, Style, Trial | None] | None:
        for sizes, style in self._within_budget(itertools.product(candidates, styles)):
            try:
                return sizes, style, attempt(sizes, style)
            except _Unfit:
                continue
        return None

    def _within_budget(self, items: Iterable[_T]) -> Iterator[_T]:
        return itertools.takewhile(lambda _: self._wasted_work < _SEARCH_WORK, items)

    def _generate(self, functions: list[Function], sizes: Sizes, style: Style) -> list[Call]:
        keys = [function.signature_key for function in functions] * (2 if self._is_stateful else 1)
        return [Call(key, self._generators[key].generate(sizes, style, next(self._seeds))) for key in keys]

    def _attempt(
        self, calls: list[Call], *, mildest: Callable[[], list[Call]] | None = None, most_work: float = float("inf")
    ) -> Trial | None:
        """The trial if the two models agree on it, and None if it decides nothing."""
        trial = Trial(self._source, calls, self._tolerance)
        overlaps = self._overlaps
        if overlaps:
            self._fresh_runner().start(calls)
        try:
            self._run_reference(trial, most_work)
        except (_Unfit, _Hopeless):
            self._needs_reset, self._overlaps = self._needs_reset or overlaps, False
            raise
        if not overlaps:
            self._fresh_runner().start(calls)
        self._needs_reset = self._is_stateful
        try:
            judgement = self._judge(trial, self._runner.finish(trial.work))
        except ConversionError as error:
            self._needs_reset = True
            # The runtime may be stricter about made-up integers than the reference, such as with a zero divisor.
            if mildest is None or not self._accepts(mildest(), most_work):
                raise _Fault(_crash(error), trial) from error
            judgement = Judgement(Finding.UNDECIDED, reason=error.problems[0].message)
        if judgement.finding is Finding.DIFFERS:
            raise _Fault(judgement, trial)
        if judgement.finding is Finding.UNDECIDED:
            self._doubt = judgement.reason
            self._wasted_work += 4 * trial.work
            return None
        self.passed.append(judgement)
        self.runs += len(calls)
        return trial

    def _judge(self, trial: Trial, outputs: Outputs) -> Judgement:
        witnessed = self._witness(trial.calls) if self._witness else None
        return (witnessed and trial.judge_against(witnessed, outputs)) or trial.judge(outputs)

    def _accepts(self, calls: list[Call], most_work: float) -> bool:
        try:
            return self._attempt(calls, most_work=most_work) is not None
        except _Unfit:
            return False

    def _run_reference(self, trial: Trial, most_work: float) -> None:
        try:
            trial.run_reference(most_work)
        except ExecutionError as error:
            node = f" at node '{error.op.location.name}'" if error.op and error.op.location.name else ""
            doubt = f"the reference stopped{node}: {error.problems[0].message}"
            if isinstance(error.__cause__, NotImplementedError):
                raise _Hopeless(doubt) from error
        except MemoryError:
            doubt = "the reference ran out of memory"
        else:
            if any(array.size for outputs in trial.outputs for array in outputs.values()):
                return
            doubt = "the outputs are empty"
        self._doubt = self._doubt or doubt
        self._wasted_work += trial.work if trial.work <= most_work else _SEARCH_WORK // 3
        raise _Unfit

    def _fresh_runner(self) -> Runner:
        if self._needs_reset:
            self._runner.reset()
            self._needs_reset = False
        return self._runner


def _crash(error: ConversionError) -> Judgement:
    return Judgement(Finding.DIFFERS, float("inf"), reason=error.problems[0].message)
