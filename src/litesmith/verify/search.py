"""Searches for inputs that a model accepts, and on which its outputs would show a fault."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from litesmith.ir import Function
from litesmith.runtime.calls import Call
from litesmith.runtime.frameworks import InputsRejected, ReferenceUnavailable
from litesmith.verify.comparator import Comparison, Outcome
from litesmith.verify.coverage import OutputCoverage
from litesmith.verify.differential import DifferentialRun
from litesmith.verify.inputs import InputGenerator, Sizes, Style, first_accepted
from litesmith.verify.reference import ReferenceRun

if TYPE_CHECKING:
    from litesmith.samples.reading import Sample

_CHEAP_WORK = 2e6  # A run below this takes milliseconds, so the search makes more of them than it has to.
_SEARCH_WORK = 1e9  # Once runs that showed nothing have cost this much, no more are made.
_RUNAWAY_WORK = 1e8  # Generated scalars that drive a loop past this are given up.


class InputSearch:
    """Runs `differential` on inputs for some signatures, until each of their outputs is covered or a `Mismatch` shows.

    `guides` are simplified forms of the `functions`, which show better what the inputs are used for.
    """

    def __init__(self, differential: DifferentialRun, functions: list[Function], guides: list[Function]) -> None:
        self.passed: list[Comparison] = []
        self.runs = 0
        self.lacks_reference = False
        self._differential = differential
        self._generators = {f.signature_key: InputGenerator(f, g) for f, g in zip(functions, guides, strict=True)}
        self._coverage = OutputCoverage(guides, differential.policy.tolerance)
        self._has_loops = any(op.regions or "lstm" in op.name for guide in guides for op in guide.walk())
        self._obstacle = ""  # Why the latest run counted neither way.
        self._wasted_work = 0.0
        self._seeds = itertools.count()

    @property
    def shortfall(self) -> str:
        """Why the runs so far are inconclusive; empty if they are not."""
        return self._coverage.shortfall and (self._obstacle or self._coverage.shortfall)

    def run(self, samples: dict[str, list[Sample]], styles: Sequence[Style] = ()) -> None:
        """Uses the `samples` if some are for these signatures. Else it tries all `styles`, or as many as it needs."""
        try:
            if samples.keys() & self._generators.keys():
                self._try_samples(samples)
            else:
                self._try_generated(styles)
        except ReferenceUnavailable as error:
            self.lacks_reference, self._obstacle = True, str(error)

    def _try_samples(self, samples: dict[str, list[Sample]]) -> None:
        def call(key: str, index: int) -> Call:
            if given := samples.get(key):
                return Call(key, given[index % len(given)])
            generator = self._generators[key]
            return Call(key, generator.generate(next(generator.first_sizes()), seed=index))

        has_state = self._differential.has_state
        count = max(2 if has_state else 1, *(len(samples.get(key, ())) for key in self._generators))
        rounds = [[call(key, index) for key in self._generators] for index in range(count)]
        for calls in [list(itertools.chain(*rounds))] if has_state else rounds:
            self._attempt(calls, are_samples=True)

    def _try_generated(self, styles: Sequence[Style]) -> None:
        generators = list(self._generators.values())
        leader = next((generator for generator in generators if not generator.is_static), generators[0])
        # Parameters may be why the source rejects some inputs; otherwise only the sizes can be.
        varies_values = leader.is_static or any(generator.has_parameters for generator in generators)
        first_styles = (Style.NORMAL, Style.UNIT, Style.MILD) if varies_values else (Style.NORMAL,)
        found = first_accepted(leader.first_sizes(), first_styles, self._generate_and_run)
        if found is None:
            return
        sizes, style, reference = found
        # A loop is run at least twice, in case it leaves state behind.
        extra_runs = 2 if reference.work < _CHEAP_WORK else int(self._has_loops and leader.is_static)
        for other in [other for other in styles or Style if other is not style]:
            if self._coverage.is_complete and extra_runs <= 0 and not styles:
                break
            extra_runs -= 1
            known = bool(self.passed), self._coverage.is_complete
            self._generate_and_run(sizes, other)
            if (bool(self.passed), self._coverage.is_complete) != known:
                style = other
        if len(self.passed) == 1 and self._coverage.shortfall:  # A second run in the one style that works may vary.
            self._generate_and_run(sizes, style)
        first_accepted(leader.second_sizes(sizes), [style], self._generate_and_run)

    def _generate_and_run(self, sizes: Sizes, style: Style) -> ReferenceRun | None:
        if self._wasted_work >= _SEARCH_WORK:
            return None
        keys = list(self._generators) * (2 if self._differential.has_state else 1)
        calls = [Call(key, self._generators[key].generate(sizes, style, next(self._seeds))) for key in keys]
        return self._attempt(calls, are_samples=False)

    def _attempt(self, calls: list[Call], *, are_samples: bool) -> ReferenceRun | None:
        """The reference's run, if the source accepts these calls."""
        may_run_away = self._has_loops and not are_samples and any(g.has_scalars for g in self._generators.values())
        most_work = _RUNAWAY_WORK if may_run_away else math.inf
        reference = ReferenceRun(self._differential.source.module, calls)
        try:
            comparison = self._differential.run(reference, most_work)
        except InputsRejected as rejection:
            self._obstacle = self._obstacle or ("" if self.passed else str(rejection))
            self._wasted_work += reference.work if reference.work <= most_work else _SEARCH_WORK / 3
            return None
        self._obstacle = comparison.reason
        if comparison.outcome is Outcome.AGREES:
            self.passed.append(comparison)
            self.runs += len(calls)
            must_respond = not are_samples and reference.work < _CHEAP_WORK
            self._coverage.add(reference, must_respond=must_respond, trusts_scalars=are_samples)
        if not self._coverage.is_complete:
            self._wasted_work += reference.work
        return reference
