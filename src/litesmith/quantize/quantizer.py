"""The quantizer's driver: calibrate or restore, build, guard, save. A back end does each step for its output form."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from litesmith.errors import CheckError
from litesmith.formats.atomic import atomic_file
from litesmith.ir import Module
from litesmith.progress import Progress
from litesmith.quantize.backend import Backend, Executable
from litesmith.quantize.data import CalibrationData
from litesmith.quantize.findings import Findings
from litesmith.quantize.statistics_file import encode_statistics, read_statistics
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.litert import LiteRTError
from litesmith.samples.options import MOST_SAMPLES
from litesmith.samples.reading import Sample
from litesmith.verify.accuracy import Evaluation
from litesmith.verify.quantized.fidelity import Goal
from litesmith.verify.quantized.guard import GuardSamples, ModelPair, Run, guard, inputs_for, with_accuracy

_WORST_LAYERS_SHOWN = 5


class Quantizer:
    """Quantizes a back end's float model. The result is `module`, which the caller writes and then has guarded.

    `source` is the model as imported, to which stored statistics refer. The guard uses `samples`, by signature, in
    place of samples that are held out of calibration. The `evaluation` measures accuracy on labelled samples.
    """

    def __init__(
        self,
        backend: Backend,
        source: Module,
        samples: Mapping[str, Sequence[Sample]] | None = None,
        evaluation: Evaluation | None = None,
    ) -> None:
        self._backend, self._source = backend, source
        self._options = options = backend.options
        self._given = [Call(key, sample) for key, each in (samples or {}).items() for sample in each]
        if evaluation is not None and not self._given and options.calibration is None:
            self._given = evaluation.some_calls(MOST_SAMPLES)
        self._evaluation, self._data = evaluation, None
        if options.calibration is not None:
            self._data = CalibrationData(backend.float_module, options, holds_out=not self._given)
        self._gather_statistics()
        self.module = backend.build(self._data.tuning if self._data else [], evaluation)

    def narrow_weights(self, saving: int, room: int | None) -> bool:
        """Replaces `module` by one with 4-bit weights, as `Backend.narrow_weights` says. Returns whether it could."""
        narrower = self._backend.narrow_weights(saving, room, self._data.tuning if self._data else [])
        self.module = narrower or self.module
        return narrower is not None

    def describe(self) -> Findings:
        """What was done, without the guard's verdict."""
        return self._backend.describe()._replace(
            calibration_samples=self._data.count if self._data and self._backend.needs_statistics else 0,
            goal=Goal.of(self._options),
        )

    def guard(self, written: Module | None = None, file: Path | None = None) -> Findings:
        """`describe()` with the guard's verdict: on a `.tflite` `file`, or on a module that was read back."""
        backend, findings = self._backend, self.describe()
        with Progress("measuring"):
            reference, quantized = backend.load(backend.float_module), backend.load(written or self.module, file)
            result, calls = guard(self._model_pair(reference, quantized), self._guard_samples(), findings.goal)
        if self._evaluation is not None:
            accuracy = self._evaluation.measure(_refusing_on_failure(quantized))
            result, findings = with_accuracy(result, accuracy, findings.goal), findings._replace(accuracy=accuracy)
        findings = findings._replace(
            **result._asdict(), size=quantized.size, latency=quantized.latency, float_latency=reference.latency
        )
        if not findings.is_inaccurate:
            return findings
        with Progress("finding the layers at fault"):
            worst = sorted(backend.layer_noise(calls[0]), key=lambda layer: layer.snr_db)
        return findings._replace(faults=worst[:_WORST_LAYERS_SHOWN], advice=backend.advice(findings))

    def save_extras(self) -> None:
        """Writes the statistics, the recipe and the tensor dumps, if the user asked for them."""
        if self._options.save_statistics is not None and self._backend.needs_statistics:
            entries, graph = self._backend.measured_tensors()
            with atomic_file(self._options.save_statistics) as file:
                file.write(encode_statistics(entries, self._source, graph))
        self._backend.save(self._debug_calls)

    def _gather_statistics(self) -> None:
        """Stored statistics come first, and the samples fill in what they lack."""
        backend, data, path = self._backend, self._data, self._options.statistics
        missing = 0 if path is None else backend.restore(read_statistics(path, self._source))
        if data and backend.needs_statistics and (path is None or missing):
            backend.calibrate(data)
        elif data:
            data.read_through()
        elif missing and backend.needs_ranges:
            message = f"the statistics lack {missing} tensors of today's graph, whose ops stay in float"
            warnings.warn(f"{message}; add --calibration to measure them", stacklevel=2)

    def _guard_samples(self) -> GuardSamples:
        data, has_stored_ranges = self._data, self._options.statistics is not None
        if data is None:
            return GuardSamples(self._source, self._given, may_generate=not has_stored_ranges)
        zero_inputs = data.zero_inputs if self._options.is_static and not has_stored_ranges else ()
        return GuardSamples(self._source, self._given, data.held_out, data.kept, zero_inputs)

    def _model_pair(self, reference: Executable, quantized: Executable) -> ModelPair:
        backend = self._backend

        def recalibrated(calls: Sequence[Call]) -> Run:
            return _refusing_on_failure(backend.load(backend.requantize(calls)))

        has_folds = backend.needs_statistics and self._options.statistics is None and backend.can_cross_validate()
        runs = reference.run, _refusing_on_failure(quantized)
        return ModelPair(backend.float_module, *runs, backend.generated_count(), recalibrated if has_folds else None)

    def _debug_calls(self) -> list[Call]:
        reference = self._backend.load(self._backend.float_module)
        return inputs_for(self._model_pair(reference, reference), self._guard_samples())


def _refusing_on_failure(quantized: Executable) -> Run:
    def run(calls: Sequence[Call]) -> Outputs:
        try:
            return quantized.run(calls)
        except LiteRTError as error:
            raise CheckError(
                f"the quantized model does not run, though the float one does: {error.problems[0].message}",
                hint="--quantize auto keeps in float what cannot bear integers",
            ) from error

    return run
