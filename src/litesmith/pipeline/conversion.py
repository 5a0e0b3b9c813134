"""A whole conversion: import, rewrite, quantize, write, check, and only then put the file in its place."""

from __future__ import annotations

import contextlib
import os
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from litesmith.errors import CheckError, LitesmithError, Problem
from litesmith.execute.progress import Progress
from litesmith.execute.verdict import SKIPPED, Verdict
from litesmith.importers import load
from litesmith.ir import Module, Pass, run_passes
from litesmith.pipeline import stages, writers
from litesmith.report.conversion import Measurements, Report
from litesmith.report.describe import op_counts, signatures_of

if TYPE_CHECKING:
    from litesmith.execute.litert import LiteRT
    from litesmith.ir.passes import Observer
    from litesmith.pipeline.options import Options
    from litesmith.pipeline.verification import Verifier


class Conversion(NamedTuple):
    report: Report
    module: Module
    """The model as it was written."""

    failure: CheckError | None
    """Why the file would have been refused, had `keep_failed` not been set."""


def convert(
    model: str | os.PathLike[str],
    output: Path,
    options: Options,
    *,
    runtime: LiteRT | None = None,
    observers: Sequence[Observer] = (),
) -> Conversion:
    """Converts the file or folder `model`. The caller may have started the `runtime` early; it is closed here."""
    options.validate()
    try:
        with contextlib.ExitStack() as stack:
            scratch = stack.enter_context(writers.staged(output, options.to))
            if runtime is None and options.needs_litert:
                from litesmith.execute.litert import LiteRT

                runtime = LiteRT()
            if runtime is not None:
                stack.enter_context(runtime)  # It lets go of the file before the file is renamed.
            return _Job(os.fspath(model), output, scratch, options, runtime, observers).run()
    except LitesmithError as error:
        if any(problem.at and problem.at.name for problem in error.problems):
            error.file = error.file or os.fspath(model)
        raise


def passes_for(options: Options) -> list[Pass]:
    return list(stages.to_tfl(options) if options.is_for_litert else stages.to_tf(options))


class _Job:
    def __init__(
        self,
        model: str,
        output: Path,
        scratch: Path,
        options: Options,
        runtime: LiteRT | None,
        observers: Sequence[Observer],
    ) -> None:
        self._model, self._output, self._scratch = model, output, scratch
        self._options, self._runtime, self._observers = options, runtime, observers
        self._problems: list[Problem] = []

    def run(self) -> Conversion:
        options, started = self._options, time.perf_counter()
        passes = passes_for(options)
        with Progress("reading"):
            module = load(self._model, options.selection)
        source_ops = op_counts(module)
        verifier = None
        if options.verify:
            from litesmith.pipeline.verification import Verifier

            verifier = Verifier(module, passes, options)
        self._run_passes(module, passes)
        self._write(module, self._scratch)
        verdict = self._check(verifier, module, self._scratch)
        measurements: Measurements | None = None
        report = Report(
            self._model,
            os.fspath(self._output),
            writers.size_of(self._scratch),
            signatures_of(module),
            source_ops,
            op_counts(module),
            verdict,
            measurements,
            time.perf_counter() - started,
        )
        return Conversion(report, module, CheckError(self._problems, file=self._model) if self._problems else None)

    def _run_passes(self, module: Module, passes: Sequence[Pass]) -> None:
        with Progress("converting", len(passes)) as progress:
            run_passes(module, passes, [*self._observers, lambda *_: progress.advance()])

    def _write(self, module: Module, path: Path) -> None:
        with Progress("writing"):
            writers.write(module, path, self._options.to, shown_as=self._output)

    def _check(self, verifier: Verifier | None, module: Module, path: Path) -> Verdict:
        if verifier is None:
            return SKIPPED
        with Progress("checking"):
            if self._runtime is not None:
                verdict, problem = verifier.check_file(module, path, self._runtime)
            else:
                verdict, problem = verifier.check_module(load(path))
        if problem is not None:
            self._refuse([problem])
        elif verdict.status == "inconclusive":
            advice = "" if verifier.samples else "; give real inputs with --sample X.npz"
            warnings.warn(f"the result is unchecked: {verdict.reason}{advice}", stacklevel=2)
        return verdict

    def _refuse(self, problems: Sequence[Problem]) -> None:
        if problems and not self._options.keep_failed:
            raise CheckError(problems)
        self._problems += problems
