"""The guard for `.tflite` files: runs both models in LiteRT, and on a failure finds the layers at fault."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from pathlib import Path

from litesmith.errors import CheckError, ConversionError
from litesmith.ir import Module
from litesmith.progress import Progress
from litesmith.quantize.findings import Fault, Findings
from litesmith.quantize.lite import measure
from litesmith.quantize.lite.bench import Bench, host_cost
from litesmith.quantize.lite.build import Built, Maker
from litesmith.quantize.lite.graph import weight_count
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.litert import LiteRTError
from litesmith.verify.layers import compare_layers
from litesmith.verify.quantized.guard import GuardSamples, ModelPair, Run, guard

_FAULTS_SHOWN = 5
_MOST_GENERATED = 16
_GENERATED_BUDGET = 2e8  # In the cost table's nanoseconds.

_MOST_FOR_FOLDS = 2e7, 1 << 21
"""The cost of a call and the count of weights up to which a model is quantized again for each fold."""


def examine(
    findings: Findings, maker: Maker, built: Built, path: Path | None, samples: GuardSamples, bench: Bench
) -> Findings:
    reference, options = maker.original.module, maker.options
    cost = host_cost(reference)
    is_calibrated = maker.original.statistics and options.statistics is None
    is_small = cost <= _MOST_FOR_FOLDS[0] and weight_count(reference) <= _MOST_FOR_FOLDS[1]
    # Loops and branches calibrate in the slow interpreter.
    has_folds = is_calibrated and is_small and not any(op.regions for each in reference.entries for op in each.body)
    with Progress("measuring"):
        in_float = _Runner(reference, bench.write(reference), bench)
        quantized = _Runner(built.module, path or bench.write(built.module), bench)
        models = ModelPair(
            reference,
            in_float.run,
            quantized.run_or_refuse,
            generated_count=min(_MOST_GENERATED, math.ceil(_GENERATED_BUDGET / (cost + 1))),
            recalibrated=functools.partial(_recalibrated, maker, built, bench) if has_folds else None,
        )
        result, calls = guard(models, samples, findings.goal)
    findings = findings.with_guard(result)._replace(
        size=quantized.path.stat().st_size,
        latency=quantized.latency,
        float_latency=in_float.latency,
    )
    if not findings.is_too_coarse:
        return findings
    return findings._replace(faults=_find_faults(maker, built, calls[0]), advice=_advice(maker, findings))


class _Runner:
    """Runs a written module, and times its first run."""

    def __init__(self, module: Module, path: Path, bench: Bench) -> None:
        self._module, self.path, self._bench = module, path, bench
        self.latency: float | None = None

    def run(self, calls: Sequence[Call]) -> Outputs:
        outputs = self._bench.run(self._module, calls, self.path)
        if self.latency is None:
            self.latency = self._bench.latency(self._module, calls)
        return outputs

    def run_or_refuse(self, calls: Sequence[Call]) -> Outputs:
        try:
            return self.run(calls)
        except LiteRTError as error:
            raise CheckError(
                f"the quantized model does not run, though the float one does: {error.problems[0].message}",
                hint="--quantize auto keeps in float what cannot bear integers",
            ) from error


def _recalibrated(maker: Maker, built: Built, bench: Bench, calls: Sequence[Call]) -> Run:
    """The model that the same recipe gives with other samples."""
    draft, options = maker.original.copy(), maker.options
    collectors = measure.calibrate(draft.module, calls, len(calls), options.calibration_method, bench)
    draft.statistics = {value: collector.statistics(options.percentile) for value, collector in collectors.items()}
    module = maker._replace(original=draft).build(built.recipe).module
    return _Runner(module, bench.write(module), bench).run_or_refuse


def _find_faults(maker: Maker, built: Built, call: Call) -> list[Fault]:
    """Holds each layer against the repaired float graph, whose tensors have the same scales."""
    try:
        with Progress("finding the layers at fault"):
            layers = compare_layers(
                maker.decide(built.recipe).draft.module, built.module, [call.inputs], call.signature
            )
    except ConversionError:
        return []
    worst = sorted((layer for layer in layers if math.isfinite(layer.own.snr_db)), key=lambda layer: layer.own.snr_db)
    return [
        Fault(built.layers.get(op, layer.value.name), op.source_name.upper(), layer.own.snr_db)
        for layer in worst
        if (op := layer.value.producer) is not None
    ][:_FAULTS_SHOWN]


def _advice(maker: Maker, findings: Findings) -> str:
    options = maker.options
    if findings.is_generated:
        return "give real inputs with --calibration, which also lets the model be repaired"
    if options.mode != "auto":
        return "try --quantize auto, which gives more bits to the layers that need them"
    if options.integer_only:
        return "drop --integer-only, or calibrate on more samples"
    return "calibrate on more samples, or raise --min-snr so that more layers are promoted"
