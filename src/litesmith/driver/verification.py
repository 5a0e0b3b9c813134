"""Runs the check as a step of a conversion, and turns a failure into a message for the user."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from litesmith.dialects.tfl.custom import STOCK, Custom
from litesmith.driver.options import Options
from litesmith.driver.writers import is_tflite_file
from litesmith.errors import Problem, UsageError
from litesmith.importers import Format, detect, load, locate
from litesmith.ir import Module, Op, Pass
from litesmith.runtime.frameworks import SourceRuntime, signature_names
from litesmith.runtime.litert import LiteRT
from litesmith.runtime.runners import InterpreterRunner, LiteRTRunner, Runner
from litesmith.samples.options import MOST_SAMPLES
from litesmith.verify.check import check
from litesmith.verify.comparator import RuntimePolicy
from litesmith.verify.reference import ReferenceRun
from litesmith.verify.verdict import Verdict

if TYPE_CHECKING:
    from litesmith.importers.adapters import Adapters
    from litesmith.samples.reading import Sample, SampleSource


class Conclusion(NamedTuple):
    """A verdict, with the problem to report if the file must be refused."""

    verdict: Verdict
    problem: Problem | None = None


class Verifier:
    """Checks converted forms of a model against its source. `module` is the model as it was imported from `file`.

    The reference is the source's own runtime for a live object, for a `.tflite` file, and with `--against-source`.
    It runs between the `adapters` that were added to `module`, innermost first.
    """

    def __init__(
        self,
        module: Module,
        passes: Sequence[Pass],
        samples: dict[str, list[Sample]],
        options: Options,
        file: Path | None = None,
        open_runtime: Callable[[Module], SourceRuntime | None] | None = None,
        adapters: Sequence[Adapters] = (),
    ) -> None:
        self._source, self._passes, self._samples, self._options = module, passes, samples, options
        self._needs_runtime = open_runtime is not None or options.against_source
        self._runtime: SourceRuntime | None = None
        if open_runtime is not None:
            self._runtime = open_runtime(module) if _is_like_its_source(module) else None
        elif file is not None:
            self._runtime = _file_runtime(file, module, options)
        if self._runtime is not None:
            from litesmith.runtime.frameworks.adapted import AdaptedRuntime

            self._runtime = functools.reduce(AdaptedRuntime, adapters, self._runtime)
        if options.against_source and self._runtime is None:
            raise UsageError(
                "--against-source needs a model that its framework runs as it is converted",
                hint="leave the flag out for a model that is cut, whose functions stand in for custom ops, "
                "or that draws seeded classes for several rows",
            )

    def close(self) -> None:
        if self._runtime is not None:
            self._runtime.close()

    def check_file(self, module: Module, path: Path, litert: LiteRT) -> Conclusion:
        """Runs the `.tflite` file that was written from `module` in LiteRT."""
        custom = [op for op in module.walk() if isinstance(op, Custom)]
        if foreign := sorted({op.custom_code for op in custom if not op.has_stock_kernel}):
            reason = f"the file was not run, as LiteRT here has no kernel for {', '.join(foreign)}"
            return self._conclude(Verdict("inconclusive", reason))
        litert.load_in_stages(path)
        return self._check(module, LiteRTRunner(litert), (litert, path))

    def check_module(self, module: Module) -> Conclusion:
        """Interprets a result that was read back from its file."""
        return self._check(module, InterpreterRunner(module))

    def _check(self, module: Module, runner: Runner, file: tuple[LiteRT, Path] | None = None) -> Conclusion:
        verdict, failed_run = check(self._source, module, runner, self._samples, self._options.tolerance, self._runtime)
        verdict = verdict._replace(ran_on="LiteRT's CPU kernels" if file else "the interpreter")
        if verdict.runtime_failure and self._needs_runtime and verdict.status != "failed":
            verdict = verdict._replace(status="inconclusive", reason=verdict.runtime_failure, hint=None)
        return self._conclude(verdict, failed_run, file)

    def _conclude(
        self, verdict: Verdict, failed_run: ReferenceRun | None = None, file: tuple[LiteRT, Path] | None = None
    ) -> Conclusion:
        is_required = self._options.require_check or (self._options.against_source and verdict.runtime_failure)
        if verdict.status == "inconclusive" and is_required:
            return Conclusion(verdict, Problem(f"the check is inconclusive: {verdict.reason}", hint=verdict.hint))
        if verdict.status != "failed":
            return Conclusion(verdict)
        message = f"the converted model failed its check: {verdict.reason}"
        if failed_run is None:
            return Conclusion(verdict, Problem(message, hint=verdict.hint or "this is a bug in litesmith or in LiteRT"))
        from litesmith.verify.bisection import find_culprit

        culprit = find_culprit(failed_run, RuntimePolicy(self._options.tolerance), self._passes, file)
        if culprit.is_importer:
            advice = (self._runtime or SourceRuntime).advice
            hint = f"the model as imported already differs from {verdict.reference}; {advice}"
        elif culprit.pass_name is not None:
            hint = f"the difference first appears in the pass '{culprit.pass_name}'; this is a bug in litesmith"
        else:
            where = "how the file was written, or in LiteRT's kernels" if file else "how the file was written"
            hint = f"every pass keeps the numbers, so the fault is in {where}"
        return Conclusion(verdict, Problem(message, culprit.at, hint))


def _file_runtime(file: Path, module: Module, options: Options) -> SourceRuntime | None:
    if not (options.against_source or is_tflite_file(file)):
        return None
    from litesmith.runtime.frameworks.files import ChildRuntime, LiteRTRuntime

    found = locate(file)
    format = detect(found)
    if format is Format.TFLITE:
        return None if options.inputs or options.outputs else LiteRTRuntime(found, module)
    is_cut = bool(options.outputs) and format in (Format.KERAS, Format.ONNX, Format.STABLEHLO)
    if format is Format.PT2 and (options.inputs or options.outputs or len(module.entries) > 1):
        is_cut = len(module.entries) > 1 or signature_names(module) != signature_names(load(found))
    return None if is_cut or not _is_like_its_source(module) else ChildRuntime(found, module)


def _is_like_its_source(module: Module) -> bool:
    """Whether the framework's results are the ones to expect."""
    return not _has_stand_ins(module) and not any(map(_depends_on_threads, module.walk()))


def _depends_on_threads(op: Op) -> bool:
    """Whether it draws classes for several rows, whose random numbers TensorFlow splits by its number of threads."""
    return op.name == "tf.StatelessMultinomial" and op.result.shape[0] != 1


def _has_stand_ins(module: Module) -> bool:
    """Whether the importer put a custom op in place of a function, whose body the framework would run instead."""
    return any(isinstance(op, Custom) or op.source_name in STOCK for op in module.walk())


def samples_by_signature(source: SampleSource, module: Module) -> dict[str, list[Sample]]:
    """The user's samples, for each signature whose inputs they name."""
    from litesmith.samples.reading import read_calls

    samples: dict[str, list[Sample]] = {}
    for key, inputs in read_calls(source, module.entries, stacked=False):
        kept = samples.setdefault(key, [])
        if len(kept) < MOST_SAMPLES:
            kept.append({name: array.copy() for name, array in inputs.items()})  # A generator may reuse its buffer.
        elif len(samples) == len(module.entries) or not isinstance(source, (str, os.PathLike)):
            break
    return samples
