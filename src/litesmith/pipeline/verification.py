"""The check's place in a conversion: what it runs, and what a failure tells the user."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from litesmith.errors import Problem
from litesmith.execute.check import check
from litesmith.execute.interpreter import find_signature
from litesmith.execute.litert import LiteRT, LiteRTError
from litesmith.execute.runners import InterpreterRunner, LiteRTRunner, outputs_by_name
from litesmith.execute.verdict import Verdict
from litesmith.ir import Module, Pass
from litesmith.pipeline.writers import is_tflite_file

if TYPE_CHECKING:
    from litesmith.execute.samples import Sample, SampleSource
    from litesmith.execute.trial import Call, Outputs, Trial
    from litesmith.pipeline.options import Options

MOST_SAMPLES = 100
"""A data set that is given as the sample is read only this far."""


class Conclusion(NamedTuple):
    """A verdict, and the problem that it is if the file must be refused for it."""

    verdict: Verdict
    problem: Problem | None = None


class Verifier:
    """Checks converted forms of a model against `module`, the model as it was imported."""

    def __init__(
        self,
        module: Module,
        passes: Sequence[Pass],
        samples: dict[str, list[Sample]],
        options: Options,
        file: Path | None = None,
    ) -> None:
        is_whole = not (options.inputs or options.outputs)
        self._source_file = file if file and is_whole and is_tflite_file(file) else None
        self._source = module
        self._passes, self._samples, self._options = passes, samples, options

    def check_file(self, module: Module, path: Path, runtime: LiteRT) -> Conclusion:
        """Runs the `.tflite` file that was written from `module` in LiteRT."""
        if foreign := sorted({str(op.attrs["custom_code"]) for op in module.walk() if op.name == "tfl.custom"}):
            return self._conclude(
                Verdict("inconclusive", f"the file was not run, as LiteRT here has no kernel for {', '.join(foreign)}")
            )
        runtime.load(path)
        verdict, trial = check(
            self._source,
            module,
            LiteRTRunner(runtime),
            samples=self._samples,
            tolerance=self._options.tolerance,
            witness=self._run_source_file,
        )
        return self._conclude(verdict, trial, (runtime, path))

    def check_module(self, module: Module) -> Conclusion:
        """Interprets a result that was read back from its file."""
        runner = InterpreterRunner(module)
        return self._conclude(
            *check(self._source, module, runner, samples=self._samples, tolerance=self._options.tolerance)
        )

    def _run_source_file(self, calls: Sequence[Call]) -> Outputs | None:
        if self._source_file is None:
            return None
        with LiteRT() as runtime, contextlib.suppress(LiteRTError):
            runtime.load(self._source_file)
            return [
                outputs_by_name(runtime.run(inputs, key), find_signature(self._source, key)) for key, inputs in calls
            ]
        return None

    def _conclude(
        self, verdict: Verdict, trial: Trial | None = None, file: tuple[LiteRT, Path] | None = None
    ) -> Conclusion:
        if verdict.status == "inconclusive" and self._options.require_check:
            return Conclusion(verdict, Problem(f"the check is inconclusive: {verdict.reason}", hint=verdict.hint))
        if verdict.status != "failed":
            return Conclusion(verdict)
        message = f"the converted model failed its check: {verdict.reason}"
        if trial is None:
            return Conclusion(verdict, Problem(message, hint="this is a bug in litesmith or in LiteRT"))
        from litesmith.execute.bisection import find_culprit

        culprit = find_culprit(trial, self._passes, file)
        if culprit.pass_name is not None:
            hint = f"the difference first appears in the pass '{culprit.pass_name}'; this is a bug in litesmith"
        else:
            where = "how the file was written, or in LiteRT's kernels" if file else "how the file was written"
            hint = f"every pass keeps the numbers, so the fault is in {where}"
        return Conclusion(verdict, Problem(message, culprit.at, hint))


def samples_by_signature(source: SampleSource, module: Module) -> dict[str, list[Sample]]:
    """The user's samples, for each signature whose inputs they name."""
    from litesmith.execute.samples import read_calls

    samples: dict[str, list[Sample]] = {}
    for key, inputs in read_calls(source, module.entries, stacked=False):
        kept = samples.setdefault(key, [])
        if len(kept) < MOST_SAMPLES:
            kept.append({name: array.copy() for name, array in inputs.items()})  # A generator may reuse its buffer.
        elif len(samples) == len(module.entries) or not isinstance(source, (str, os.PathLike)):
            break
    return samples
