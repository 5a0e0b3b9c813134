"""Runs one set of calls on both the source and the converted model, side by side."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from litesmith.errors import ConversionError
from litesmith.execute.interpreter import ExecutionError
from litesmith.execute.trial import Call, Finding, Judgement, Outputs, Trial

if TYPE_CHECKING:
    from litesmith.execute.runners import Runner
    from litesmith.ir import Module

Witness: TypeAlias = "Callable[[Sequence[Call]], Outputs | None]"
"""Runs the source in its own runtime, if it can. Integer kernels round in ways that the reference only comes near."""


class Fault(Exception):
    """The converted model is wrong."""

    def __init__(self, judgement: Judgement, trial: Trial | None) -> None:
        self.judgement, self.trial = judgement, trial


class Unfit(Exception):
    """The source does not take these inputs, or makes nothing of them."""

    def __init__(self, reason: str, work: int) -> None:
        self.reason, self.work = reason, work


class Hopeless(Exception):
    """The reference cannot run the source on any inputs."""


class Contest:
    """A model with no state keeps its runner from trial to trial, which shows state that it should not have."""

    def __init__(
        self, source: Module, runner: Runner, tolerance: float | None, witness: Witness | None, *, has_state: bool
    ) -> None:
        self._source, self._runner, self._tolerance, self._witness = source, runner, tolerance, witness
        self._has_state = has_state
        self._overlaps = True  # Until the source rejects some inputs, the runner starts without waiting for it.
        self._needs_reset = False

    def run(self, calls: Sequence[Call], most_work: float = math.inf) -> tuple[Trial, Judgement]:
        """The trial, on which the two agree or which decides nothing. Any other outcome is raised."""
        trial = Trial(self._source, calls, self._tolerance)
        if self._overlaps:
            self._fresh_runner().start(calls)
        try:
            _run_reference(trial, most_work)
        except (Unfit, Hopeless):
            self._needs_reset, self._overlaps = self._needs_reset or self._overlaps, False
            raise
        if not self._overlaps:
            self._fresh_runner().start(calls)
        self._needs_reset = self._has_state
        try:
            outputs = self._runner.finish(trial.work)
        except ConversionError as error:
            raise Fault(_failure(error), trial) from error
        witnessed = self._witness(calls) if self._witness else None
        judgement = (witnessed and trial.judge_against(witnessed, outputs)) or trial.judge(outputs)
        if judgement.finding is Finding.DIFFERS:
            raise Fault(judgement, trial)
        return trial, judgement

    def require_loading(self) -> None:
        try:
            self._fresh_runner().prepare()
        except ConversionError as error:
            raise Fault(_failure(error), None) from error

    def _fresh_runner(self) -> Runner:
        if self._needs_reset:
            self._runner.reset()
            self._needs_reset = False
        return self._runner


def _run_reference(trial: Trial, most_work: float) -> None:
    try:
        trial.run_reference(most_work)
    except ExecutionError as error:
        node = f" at node '{error.op.location.name}'" if error.op and error.op.location.name else ""
        reason = f"the reference stopped{node}: {error.problems[0].message}"
        is_hopeless = isinstance(error.__cause__, NotImplementedError)
        raise (Hopeless(reason) if is_hopeless else Unfit(reason, trial.work)) from error
    except MemoryError as error:
        raise Unfit("the reference ran out of memory", trial.work) from error
    if not any(array.size for outputs in trial.outputs for array in outputs.values()):
        raise Unfit("the outputs are empty", trial.work)


def _failure(error: ConversionError) -> Judgement:
    return Judgement(Finding.DIFFERS, math.inf, reason=error.problems[0].message)
