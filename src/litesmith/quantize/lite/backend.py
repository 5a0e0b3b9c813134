"""The quantizer's back end for `.tflite` files."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from litesmith.errors import ConversionError, Problem
from litesmith.formats.atomic import atomic_file
from litesmith.ir import Dense, Module, Value
from litesmith.ir.cloning import clone
from litesmith.quantize.backend import Backend, Executable
from litesmith.quantize.data import CalibrationData
from litesmith.quantize.findings import Findings, LayerNoise
from litesmith.quantize.lite import calibration, compose
from litesmith.quantize.lite.build import CandidateBuilder
from litesmith.quantize.lite.calibrated import CalibratedModule, name_layers
from litesmith.quantize.lite.graph import is_real, weight_count
from litesmith.quantize.lite.narrowing import Narrowing
from litesmith.quantize.lite.plan import bind_recipe, starting_recipe, with_op_names
from litesmith.quantize.lite.restore import graph_digest, restore_statistics
from litesmith.quantize.lite.runner import CandidateRunner, host_cost
from litesmith.quantize.lite.tuning import build_best
from litesmith.quantize.options import QuantizeOptions
from litesmith.quantize.statistics import TensorStatistics
from litesmith.quantize.statistics_file import Entry, Origin, StatisticsFile
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.litert import LiteRT
from litesmith.targets import Target
from litesmith.targets.operands import arithmetic_of
from litesmith.targets.quantized import Kernels
from litesmith.verify.accuracy import Evaluation
from litesmith.verify.layers import compare_layers

_MOST_GENERATED = 16
_GENERATED_BUDGET = 2e8  # In the nanoseconds of `host_cost`.
_MOST_COST_FOR_FOLDS = 2e7
_MOST_WEIGHTS_FOR_FOLDS = 1 << 21


class LiteBackend(Backend):
    """Quantizes a copy of a tfl module. `source` is the model as imported, to which a recipe's names refer."""

    def __init__(
        self, module: Module, source: Module, options: QuantizeOptions, target: Target, runtime: LiteRT
    ) -> None:
        options.check()
        recipe = starting_recipe(options, target)
        self.options, self.float_module = options, clone(module)
        self.needs_ranges = any(each.bits for each in (recipe.default, *(rule.precision for rule in recipe.rules)))
        self.needs_statistics = recipe.default.mode != "fp16" or bool(recipe.rules or options.save_statistics)
        is_calibrated = options.calibration is not None or options.statistics is not None
        compose.prepare(self.float_module, target, for_integers=self.needs_ranges or is_calibrated)
        self._model = CalibratedModule(self.float_module, {}, name_layers(self.float_module))
        self._recipe = bind_recipe(self._model, recipe, source)
        self._builder = CandidateBuilder(self._model, Kernels(target), options)
        self._runner = CandidateRunner(runtime)
        self._narrowing: Narrowing | None = None
        if is_calibrated and self.needs_statistics:
            _load_weights(self.float_module)

    def restore(self, file: StatisticsFile) -> int:
        self._model.statistics, self._model.unmeasured = restore_statistics(self.float_module, file)
        return len(self._model.unmeasured)

    def calibrate(self, data: CalibrationData) -> None:
        measured = self._measure(self.float_module, data.stream(), data.expected_count())
        self._model.statistics, self._model.unmeasured = measured | self._model.statistics, set()
        fed = {call.signature for call in data.tuning}
        if unfed := [function for function in self.float_module.entries if function.signature_key not in fed]:
            key, names = unfed[0].signature_key, ", ".join(unfed[0].input_names)
            hint = f"add samples of its inputs ({names}), or leave it out with --signature"
            raise ConversionError(f"no calibration sample is for the signature '{key}'", hint=hint)

    def build(self, calls: Sequence[Call], evaluation: Evaluation | None = None) -> Module:
        options = self.options
        self._quantized = quantized = build_best(self._builder, self._recipe, calls, self._runner, evaluation)
        if options.integer_only and (floats := quantized.float_ops("its neighbours or the recipe keep it in float")):
            hint = "drop --integer-only to let it run in float"
            raise ConversionError(
                [Problem(f"an op cannot be integer: {why}", op.location, hint) for op, why in floats.items()]
            )
        if quantized.is_unchanged():
            why = "no layer is large enough, or has a kernel for it"
            if options.mode == "auto" and options.recipe is None and weight_count(self.float_module):
                why = "only float meets the goal; lower it with --min-snr"
            warnings.warn(f"{options.mode or 'the recipe'} quantized nothing: {why}", stacklevel=2)
        return quantized.module

    def narrow_weights(self, saving: int, room: int | None, calls: Sequence[Call]) -> Module | None:
        self._narrowing = self._narrowing or Narrowing(self._builder, self._quantized.recipe, calls, self._runner)
        if (recipe := self._narrowing.next_recipe(saving, room)) is None:
            return None
        self._quantized = self._builder.build(recipe)
        return self._quantized.module

    def describe(self) -> Findings:
        quantized = self._quantized
        return Findings(
            self.options.mode or quantized.recipe.default.mode,
            dict(Counter(map(arithmetic_of, quantized.compute_ops())).most_common()),
            quantized.recipe.repairs or (),
            tuple((quantized.layers[op], reason) for op, reason in quantized.float_ops().items()),
            is_unchanged=quantized.is_unchanged(),
        )

    def load(self, module: Module, file: Path | None = None) -> Executable:
        return _TimedFile(module, file or self._runner.write(module), self._runner)

    def generated_count(self) -> int:
        return min(_MOST_GENERATED, math.ceil(_GENERATED_BUDGET / (host_cost(self.float_module) + 1)))

    def can_cross_validate(self) -> bool:
        module = self.float_module
        is_small = host_cost(module) <= _MOST_COST_FOR_FOLDS and weight_count(module) <= _MOST_WEIGHTS_FOR_FOLDS
        # Loops and branches calibrate in the slow interpreter.
        return is_small and not any(op.regions for function in module.entries for op in function.body)

    def requantize(self, calls: Sequence[Call]) -> Module:
        model = self._model.copy()
        model.statistics = self._measure(model.module, calls, len(calls))
        return self._builder._replace(model=model).build(self._quantized.recipe).module

    def layer_noise(self, call: Call) -> list[LayerNoise]:
        quantized = self._quantized
        try:
            repaired = self._builder.plan(quantized.recipe).model.module  # Its channels are scaled as the result's are.
            layers = compare_layers(repaired, quantized.module, [call.inputs], call.signature)
        except ConversionError:
            return []
        return [
            LayerNoise(quantized.layers.get(op, layer.value.name), op.source_name.upper(), layer.own.snr_db)
            for layer in layers
            if (op := layer.value.producer) is not None and math.isfinite(layer.own.snr_db)
        ]

    def advice(self, findings: Findings) -> str:
        if self._narrowing is not None:
            return "allow more with --max-flash, so that fewer layers get 4-bit weights"
        if findings.is_generated:
            return "give real inputs with --calibration, which also lets the model be repaired"
        if self.options.mode != "auto":
            return "try --quantize auto, which gives more bits to the layers that need them"
        if self.options.integer_only:
            return "drop --integer-only, or calibrate on more samples"
        return "calibrate on more samples, or raise --min-snr so that more layers are promoted"

    def measured_tensors(self) -> tuple[list[Entry], str]:
        model, tensors = self._model, calibration.tensors_to_measure(self.float_module).items()
        entries = [Entry(key, Origin.of(v), model.statistics[v]) for key, v in tensors if v in model.statistics]
        return entries, "" if model.unmeasured else graph_digest(model.module)  # A file with gaps is matched again.

    def save(self, debug_calls: Callable[[], list[Call]]) -> None:
        if self.options.save_recipe is not None:
            with atomic_file(self.options.save_recipe) as file:
                file.write(with_op_names(self._model, self._quantized.recipe).encode())

    def close(self) -> None:
        self._runner.close()

    def _measure(self, module: Module, calls: Iterable[Call], total: int | None) -> dict[Value, TensorStatistics]:
        collectors = calibration.calibrate(module, calls, total, self.options.calibration_method, self._runner)
        return {value: collector.statistics(self.options.percentile) for value, collector in collectors.items()}


class _TimedFile(Executable):
    """Runs a `.tflite` file in LiteRT, and times it after its first run."""

    def __init__(self, module: Module, path: Path, runner: CandidateRunner) -> None:
        self._module, self._path, self._runner = module, path, runner
        self.size = path.stat().st_size

    def run(self, calls: Sequence[Call]) -> Outputs:
        outputs = self._runner.run(self._module, calls, self._path)
        if self.latency is None:
            self.latency = self._runner.latency(self._module, calls)
        return outputs


def _load_weights(module: Module) -> None:
    """Each candidate reads them several times, so they are computed once."""
    loaded: dict[Dense, Dense] = {}
    for op in module.walk():
        if op.results and (data := op.result.constant) is not None and is_real(op.result) and not data.is_splat:
            if data not in loaded:
                loaded[data] = Dense.of(np.ascontiguousarray(data.array()).reshape(data.shape))
            op.attrs["value"] = op.result.constant = loaded[data]
