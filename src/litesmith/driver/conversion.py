"""A whole conversion: import, rewrite, quantize, write, check, and only then put the file in its place."""

from __future__ import annotations

import contextlib
import functools
import os
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from litesmith.driver import stages, writers
from litesmith.driver.checks import Checks
from litesmith.driver.pass_flags import for_source
from litesmith.driver.sources import Imported, read, with_samples_open
from litesmith.driver.vocabulary_file import vocabulary_beside
from litesmith.errors import ConversionError, LitesmithError, Problem, UsageError
from litesmith.formats.tflite.schema import OFFLINE_PLAN_ATTR, SPARSE_ATTR
from litesmith.importers.selection import VOCABULARIES
from litesmith.ir import Module, Pass, run_passes
from litesmith.ir.cloning import clone
from litesmith.passes.legalize.stages import fix_batch_size
from litesmith.progress import Progress
from litesmith.quantize.serving.to_lite import has_quantized_ops
from litesmith.report.conversion import Report
from litesmith.report.describe import footprint_of, op_counts, signatures_of
from litesmith.targets import Target, find_target

if TYPE_CHECKING:
    from litesmith.driver.budgets import Narrow
    from litesmith.driver.options import Options
    from litesmith.driver.tuning import Tuner
    from litesmith.importers.adapters import Adapters
    from litesmith.ir.passes import Observer
    from litesmith.quantize import QuantizeOptions
    from litesmith.quantize.backend import Backend
    from litesmith.quantize.findings import Findings
    from litesmith.report.budgets import Budgets
    from litesmith.runtime.devices import Device
    from litesmith.runtime.litert import LiteRT
    from litesmith.samples.reading import Sample, SampleSource
    from litesmith.verify.accuracy import Accuracy, Evaluation
    from litesmith.verify.quantized.guard import Run


class Conversion(NamedTuple):
    report: Report
    module: Module
    """The model as it was written."""

    float_module: Module
    """The model before quantization, if there was any."""

    samples: dict[str, list[Sample]]
    calibration: SampleSource | None
    """The calibration data, ready to be read again."""

    vocabularies: str | None = None
    """The lookups of strings that a cut has left to the app, as JSON."""


def convert(
    model: str | os.PathLike[str] | Imported,
    output: Path,
    options: Options,
    *,
    runtime: LiteRT | None = None,
    observers: Sequence[Observer] = (),
) -> Conversion:
    """Converts a model into `output`. The caller may have started the `runtime` early; it is closed here."""
    options.validate()
    if options.language.is_in_use and not isinstance(model, Imported):
        return _convert_language_model(model, output, options)
    target = find_target(options.target)
    if target.npu is not None and options.is_for_litert:
        from litesmith.driver.npus import check_options

        check_options(options, target)
    if options.max_ram is not None and not target.static_arena:
        hint = "use --target micro, or a target file that extends it"
        raise UsageError(f"--max-ram is for a target with a static arena, which {target.name} has not", hint=hint)
    name = model.name if isinstance(model, Imported) else os.fspath(model)
    started = time.perf_counter()
    try:
        with contextlib.ExitStack() as stack:
            scratch = stack.enter_context(writers.staged(output, options.to, options.max_ram))
            if runtime is None and options.needs_litert:
                from litesmith.runtime.litert import LiteRT

                runtime = LiteRT()
            if runtime is not None:
                stack.enter_context(runtime)  # It lets go of the file before the file is renamed.
            device = None
            if target.device is not None and options.verify and options.to in ("tflite", "cc"):
                from litesmith.driver.on_target import start_device

                device = stack.enter_context(contextlib.closing(start_device(target.device, **target.device_settings)))
            with Progress("reading"):
                source = model if isinstance(model, Imported) else read(model, options.selection)
            vocabularies = source.module.attrs.pop(VOCABULARIES, None)
            source.module.attrs.pop(OFFLINE_PLAN_ATTR, None)  # Only `--max-ram` asks for one.
            beside = stack.enter_context(vocabulary_beside(output, vocabularies))
            if options.is_for_litert:
                # This changes what the model takes, so the check starts after it.
                fix_batch_size(source.module, target=target)
                options = options._replace(sparse=options.sparse or SPARSE_ATTR in source.module.attrs)
            job = stack.enter_context(contextlib.closing(_Job(source, output, options, target, runtime, observers)))
            conversion = job.write_to(scratch, device)
    except LitesmithError as error:
        if any(problem.at and problem.at.name for problem in error.problems):
            error.file = error.file or name
        raise
    companions = [*conversion.report.companions, *beside]
    report = conversion.report._replace(seconds=time.perf_counter() - started, companions=companions)
    return conversion._replace(report=report, vocabularies=vocabularies)


def _convert_language_model(model: str | os.PathLike[str], output: Path, options: Options) -> Conversion:
    try:
        from litesmith.driver.language import convert_language_model
    except ModuleNotFoundError as error:
        raise UsageError(f"a language model needs {error.name}", hint="pip install 'litesmith[llm]'") from error
    report, module = convert_language_model(model, output, options)
    return Conversion(report, module, module, {}, None)


def passes_for(options: Options, source: Module | None = None, tuner: Tuner | None = None) -> list[Pass]:
    """The passes that convert `source`. Before it has been read: all that may be needed."""
    if not options.is_for_litert:
        return stages.to_stablehlo(options) if options.is_float_stablehlo else stages.to_tf(options)
    if source is None:
        return stages.to_tfl(options, from_quantized=True)
    return for_source(source, stages.to_tfl(options, from_quantized=has_quantized_ops(source), timer=tuner))


class _Job:
    def __init__(
        self,
        source: Imported,
        output: Path,
        options: Options,
        target: Target,
        runtime: LiteRT | None,
        observers: Sequence[Observer],
    ) -> None:
        adapters: list[Adapters] = []
        if options.channels_last:
            from litesmith.importers.channels_last import channels_last_adapters

            adapters.append(channels_last_adapters(options.channels_last))
        if options.app.task is None:
            options, self._photo_note = with_samples_open(options, source)
        else:
            from litesmith.driver.task_fitting import fit_to_task

            options, self._photo_note, outermost = fit_to_task(source, options)
            adapters.append(outermost)
        self._name, self._module, self._source_path = source.name, source.module, source.path
        # The passes change the module in place. The check and the quantizer also need it as it was imported.
        self._source_module = clone(source.module) if options.verify or options.quantize else source.module
        self._output, self._options, self._runtime, self._observers = output, options, runtime, observers
        self._target, self._tuner = target, None
        if options.tune or options.timings is not None:
            from litesmith.driver.tuning import Tuner

            self._tuner = Tuner(target, runtime if options.tune else None, options.timings)
        self._passes = passes_for(options, source.module, self._tuner)
        self._budgets: Budgets | None = None
        self._samples: dict[str, list[Sample]] = {}
        if options.sample is not None:
            from litesmith.driver.verification import samples_by_signature

            self._samples = samples_by_signature(options.sample, self._module)
        if options.is_for_litert and target.float16:
            from litesmith.driver.float16 import float16_pass

            self._passes.append(float16_pass(options, self._module, self._samples))
        verifier = None
        if options.verify:
            from litesmith.driver.verification import Verifier

            verifier = Verifier(
                self._source_module, self._passes, self._samples, options, source.path, source.open_runtime, adapters
            )
        self._checks = Checks(verifier, runtime, self._samples, options)

    def close(self) -> None:
        self._checks.close()

    def write_to(self, path: Path, device: Device | None) -> Conversion:
        source_ops = op_counts(self._module)
        self._run_passes(self._module, self._passes)
        if self._options.app.task is not None:
            from litesmith.tasks.task import require_one_subgraph

            require_one_subgraph(self._module)
        if self._options.quantize is None:
            if self._options.is_for_litert and self._target.npu is not None:
                from litesmith.driver.npus import require_integers

                require_integers(self._module, self._target)
            self._module = self._within_budgets(self._module, device)
            self._write(self._module, path)
            verdict, result, measurements = self._checks.of_result(self._module, path), self._module, None
            accuracy = self._float_accuracy(path)
        else:
            verdict = self._checks.of_float_form(self._module)
            result, measurements = self._quantize(self._options.quantize, path, device)
            accuracy = measurements.accuracy
        target_check = None if device is None else self._checks.on_device(device, result, path)
        if self._tuner is not None and self._options.save_timings is not None:
            self._tuner.save(self._options.save_timings)
        footprint = footprint_of(result, self._target) if self._options.is_for_litert else {}
        if self._budgets is not None and self._budgets.arena is not None:
            footprint["arena"] = self._budgets.arena
        npu = None
        if self._options.is_for_litert and self._target.npu is not None:
            from litesmith.driver.npus import npu_use

            npu = npu_use(result, self._target, device.compilation if device else None)
        report = Report(
            source=self._name,
            output=os.fspath(self._output),
            companions=writers.companions_of(self._output, self._options.to),
            size=writers.size_of(path),
            target=self._options.target,
            signatures=signatures_of(result),
            source_ops=source_ops,
            ops=op_counts(result),
            footprint=footprint,
            check=verdict,
            quantization=measurements,
            problems=self._checks.problems,
            photos=self._photo_note,
            accuracy=accuracy,
            tuning="" if self._tuner is None else self._tuner.summary(),
            target_check=target_check,
            budgets=self._budgets,
            npu=npu,
        )
        calibration = self._options.quantize.calibration if self._options.quantize else None
        return Conversion(report, result, self._module, self._samples, calibration)

    def _run_passes(self, module: Module, passes: Sequence[Pass]) -> None:
        with Progress("converting", len(passes)) as progress:
            run_passes(module, passes, [*self._observers, lambda *_: progress.advance()])

    def _write(self, module: Module, path: Path) -> None:
        with Progress("writing"):
            writers.write(module, path, self._options.to, shown_as=self._output)

    def _quantize(self, options: QuantizeOptions, path: Path, device: Device | None) -> tuple[Module, Findings]:
        """Quantizes the module, writes it to `path`, and guards what was written."""
        from litesmith.quantize.quantizer import Quantizer

        with contextlib.closing(self._backend(options)) as backend:
            evaluation = self._evaluation(backend.float_module, lambda: backend.load(backend.float_module).run)
            quantizer, to = Quantizer(backend, self._source_module, self._samples, evaluation), self._options.to

            def narrow(saving: int, room: int | None) -> Module | None:
                return self._finished(quantizer.module) if quantizer.narrow_weights(saving, room) else None

            module = self._within_budgets(self._finished(quantizer.module), device, narrow)
            self._write(module, path)
            if not self._options.verify:
                findings = quantizer.describe()
            elif to in ("tflite", "cc"):
                findings = quantizer.guard(file=path)._replace(float_size=self._float_size())
            else:
                findings = quantizer.guard(writers.read_back(module, path, to))
            self._checks.refuse(findings.problems)
            if self._options.require_check and findings.status == "inconclusive":
                message = f"the guard is inconclusive: {findings.evidence}"
                self._checks.refuse([Problem(message, hint=findings.caveat or "give real inputs with --sample")])
            quantizer.save_extras()
        return module, findings._replace(size=findings.size or writers.size_of(path))

    def _finished(self, quantized: Module) -> Module:
        if self._options.is_for_litert:
            self._run_passes(quantized, for_source(self._source_module, stages.after_quantization(self._options)))
        return quantized

    def _within_budgets(self, module: Module, device: Device | None, narrow: Narrow | None = None) -> Module:
        if self._options.max_ram is None and self._options.max_flash is None:
            return module
        from litesmith.driver.budgets import meet_budgets

        with Progress("fitting the budgets"):
            module, self._budgets = meet_budgets(module, self._options, device, narrow)
        return module

    def _evaluation(self, module: Module, load: Callable[[], Run]) -> Evaluation | None:
        """What `--eval` asks for. `load` makes the float `module` ready to run."""
        if self._options.labelled is None:
            return None
        from litesmith.samples.labelled import Labelled
        from litesmith.verify.accuracy import Evaluation

        assert isinstance(self._options.labelled, Labelled)
        return Evaluation(module, self._options.labelled, self._options.eval_output, load())

    def _float_accuracy(self, path: Path) -> Accuracy | None:
        if self._options.labelled is None or self._runtime is None:
            return None
        from litesmith.quantize.lite.runner import CandidateRunner

        with contextlib.closing(CandidateRunner(self._runtime)) as runner:
            evaluation = self._evaluation(self._module, lambda: functools.partial(runner.run, self._module, path=path))
        return None if evaluation is None else evaluation.in_float

    def _backend(self, options: QuantizeOptions) -> Backend:
        if not self._options.is_for_litert:
            from litesmith.quantize.serving.backend import ServingBackend

            return ServingBackend(self._module, options, self._options.serving_options)
        from litesmith.quantize.lite.backend import LiteBackend

        assert self._runtime is not None
        return LiteBackend(self._module, self._source_module, options, self._target, self._runtime)

    def _float_size(self) -> int | None:
        """The bytes of the `.tflite` file that the user has without quantization; None if there can be none."""
        if self._source_path is not None and writers.is_tflite_file(self._source_path):
            return writers.size_of(self._source_path)
        module = clone(self._source_module)
        try:
            with Progress("measuring the float file"), warnings.catch_warnings(action="ignore"):
                run_passes(module, passes_for(self._options._replace(quantize=None), module))
                with writers.temporary_file() as path:
                    writers.write(module, path, "tflite", shown_as=path)
                    return writers.size_of(path)
        except ConversionError:
            return None
