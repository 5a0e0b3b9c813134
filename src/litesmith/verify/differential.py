"""Runs the same calls on the source and on the model under test, side by side."""

from __future__ import annotations

import math

from litesmith.errors import ConversionError
from litesmith.runtime.calls import is_stateful
from litesmith.runtime.frameworks import InputsRejected, ReferenceUnavailable, SourceRuntime
from litesmith.runtime.runners import InterpreterRunner, Runner
from litesmith.verify.comparator import Comparison, Outcome, Policy
from litesmith.verify.reference import ReferenceRun


class Mismatch(Exception):
    """The model under test is wrong. `reference` is the run that showed it, if the model loaded at all."""

    def __init__(self, comparison: Comparison, reference: ReferenceRun | None) -> None:
        self.comparison, self.reference = comparison, reference


class DifferentialRun:
    """Compares `runner` with the reference: the source's own `runtime` if there is one, and else `source`.

    The runner of a model with no state is not reset between runs, which exposes state that it should not have.
    """

    def __init__(
        self, source: InterpreterRunner, runner: Runner, policy: Policy, runtime: SourceRuntime | None = None
    ) -> None:
        self.source, self._runner, self.policy, self._runtime = source, runner, policy, runtime
        self.has_state = is_stateful(source.module)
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

    def run(self, reference: ReferenceRun, most_work: float = math.inf) -> Comparison:
        """Makes the calls of `reference` on both sides. The comparison agrees, or is undecided.

        Raises `Mismatch` if they differ, and `InputsRejected` or `ReferenceUnavailable` if the source does not run.
        """
        if self._overlaps:
            self._fresh_runner().start(reference.calls)
        try:
            self._run_reference(reference, most_work)
        except (InputsRejected, ReferenceUnavailable):
            self._needs_reset, self._overlaps = self._needs_reset or self._overlaps, False
            raise
        if not self._overlaps:
            self._fresh_runner().start(reference.calls)
        self._needs_reset = self.has_state
        try:
            outputs = self._runner.finish(reference.work)
        except ConversionError as error:
            if self._may_reject:
                self._needs_reset = True
                raise InputsRejected(error.problems[0].message) from error
            raise Mismatch(_failure(error), reference) from error
        comparison = self.policy.compare(reference, outputs)
        if comparison.outcome is Outcome.DIFFERS:
            raise Mismatch(comparison, reference)
        return comparison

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

    def _run_reference(self, reference: ReferenceRun, most_work: float) -> None:
        """Runs the interpreter first, since it stops at inputs that would crash or hang a framework."""
        try:
            reference.interpret(self.source, most_work)
        except ReferenceUnavailable:
            if self._runtime is None:
                raise
        if self._runtime is not None:
            try:
                reference.run_framework(self._runtime)
            except (InputsRejected, ReferenceUnavailable) as error:
                self._runtime_refusal = self._runtime_refusal or f"{self._runtime.name} cannot run the source: {error}"
                self._has_runtime_rejected |= isinstance(error, InputsRejected)
                raise type(error)(self._runtime_refusal) from error
            self._has_runtime_answered = True
        if reference.is_empty and not self.policy.compares_empty_outputs:
            raise InputsRejected("the outputs are empty")


def _failure(error: ConversionError) -> Comparison:
    return Comparison(Outcome.DIFFERS, math.inf, reason=error.problems[0].message)
