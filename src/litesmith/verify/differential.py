"""Runs the same calls on the source and on the converted model, side by side."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from litesmith.errors import ConversionError
from litesmith.runtime.frameworks import InputsRejected, ReferenceUnavailable, SourceRuntime
from litesmith.runtime.interpreter import ExecutionError
from litesmith.verify.reference_run import Finding, Judgement, ReferenceRun

if TYPE_CHECKING:
    from litesmith.ir import Module
    from litesmith.runtime.calls import Call
    from litesmith.runtime.runners import Runner


class Mismatch(Exception):
    """The converted model is wrong."""

    def __init__(self, judgement: Judgement, trial: ReferenceRun | None) -> None:
        self.judgement, self.trial = judgement, trial


class DifferentialRun:
    """Compares a runner with the source, trial by trial.

    The reference is the source's own `runtime` if there is one, and else the interpreter on the imported `source`.
    A model with no state keeps its runner from trial to trial, which exposes state that it should not have.
    """

    def __init__(
        self, source: Module, runner: Runner, tolerance: float | None, runtime: SourceRuntime | None, *, has_state: bool
    ) -> None:
        self._source, self._runner, self._tolerance, self._runtime = source, runner, tolerance, runtime
        self._has_state = has_state
        self._overlaps = True  # Until the source rejects some inputs, the runner starts without waiting for it.
        self._needs_reset = False
        self._has_runtime_answered = self._has_runtime_rejected = False
        self._runtime_refusal = ""
        self._may_reject = False

    def drop_runtime(self) -> None:
        """Goes on with the interpreter alone. The runner may then reject inputs, as the source's runtime did."""
        self._runtime, self._may_reject = None, self._has_runtime_rejected

    @property
    def runtime_failure(self) -> str:
        """Why the source's runtime ran none of the calls that it was given; empty if it ran some, or got none."""
        return "" if self._has_runtime_answered else self._runtime_refusal

    def new_trial(self, calls: Sequence[Call]) -> ReferenceRun:
        return ReferenceRun(self._source, calls, self._tolerance)

    def run(self, trial: ReferenceRun, most_work: float = math.inf) -> Judgement:
        """A judgement that the two agree, or one that decides nothing.

        Raises `Mismatch` if they differ, and `InputsRejected` or `ReferenceUnavailable` if the source does not run.
        """
        if self._overlaps:
            self._fresh_runner().start(trial.calls)
        try:
            self._run_reference(trial, most_work)
        except (InputsRejected, ReferenceUnavailable):
            self._needs_reset, self._overlaps = self._needs_reset or self._overlaps, False
            raise
        if not self._overlaps:
            self._fresh_runner().start(trial.calls)
        self._needs_reset = self._has_state
        try:
            outputs = self._runner.finish(trial.work)
        except ConversionError as error:
            if self._may_reject:
                self._needs_reset = True
                raise InputsRejected(error.problems[0].message) from error
            raise Mismatch(_failure(error), trial) from error
        judgement = trial.judge(outputs)
        if judgement.finding is Finding.DIFFERS:
            raise Mismatch(judgement, trial)
        return judgement

    def require_loading(self) -> None:
        try:
            self._fresh_runner().prepare()
        except ConversionError as error:
            raise Mismatch(_failure(error), None) from error

    def _fresh_runner(self) -> Runner:
        if self._needs_reset:
            self._runner.reset()
            self._needs_reset = False
        return self._runner

    def _run_reference(self, trial: ReferenceRun, most_work: float) -> None:
        """The interpreter goes first. It stops at inputs that would crash a framework or keep it in a loop."""
        try:
            _interpret(trial, most_work)
        except ReferenceUnavailable:
            if self._runtime is None:
                raise
        if self._runtime is not None:
            try:
                trial.expect(self._runtime.run(trial.calls), self._runtime.precision)
            except (InputsRejected, ReferenceUnavailable) as error:
                self._runtime_refusal = self._runtime_refusal or f"{self._runtime.name} cannot run the source: {error}"
                self._has_runtime_rejected |= isinstance(error, InputsRejected)
                raise type(error)(self._runtime_refusal) from error
            self._has_runtime_answered = True
        if not any(array.size for outputs in trial.outputs for array in outputs.values()):
            raise InputsRejected("the outputs are empty")


def _interpret(trial: ReferenceRun, most_work: float) -> None:
    try:
        trial.run_reference(most_work)
    except ExecutionError as error:
        node = f" at node '{error.op.location.name}'" if error.op and error.op.location.name else ""
        reason = f"the reference stopped{node}: {error.problems[0].message}"
        lacks_an_op = isinstance(error.__cause__, NotImplementedError)
        raise (ReferenceUnavailable if lacks_an_op else InputsRejected)(reason) from error
    except MemoryError as error:
        raise InputsRejected("the reference ran out of memory") from error


def _failure(error: ConversionError) -> Judgement:
    return Judgement(Finding.DIFFERS, math.inf, reason=error.problems[0].message)
