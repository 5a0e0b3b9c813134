"""The guard for `.tflite` files: finds samples, runs both models, and on a failure finds the layers at fault."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from litesmith.errors import CheckError, ConversionError
from litesmith.execute.inputs import InputGenerator
from litesmith.execute.layers import compare_layers
from litesmith.execute.litert import LiteRTError
from litesmith.execute.progress import Progress
from litesmith.execute.trial import Call, Outputs
from litesmith.ir import Function, Module
from litesmith.quantize.findings import Fault, Findings
from litesmith.quantize.guard import measure
from litesmith.quantize.lite.bench import Bench
from litesmith.quantize.lite.build import Built, Maker
from litesmith.quantize.lite.costs import total_cost

_FAULTS_SHOWN = 5
_MOST_GENERATED = 8
_GENERATED_BUDGET = 2e8  # In the cost table's nanoseconds.
_SIZES_TRIED = 8


def examine(
    findings: Findings, maker: Maker, built: Built, path: Path | None, calls: Sequence[Call], kind: str, bench: Bench
) -> Findings:
    """`kind` says what the calls are. If there are none, inputs are generated."""
    reference = maker.original.module
    with Progress("measuring"):
        path, float_path = path or bench.write(built.module), bench.write(reference)
        findings = findings._replace(size=path.stat().st_size, float_size=float_path.stat().st_size)
        # Generated inputs lie outside the ranges that real ones gave, so they would condemn a good model.
        if not calls and not maker.original.statistics:
            calls = [
                call for function in reference.entries for call in _generate(reference, function, float_path, bench)
            ]
            kind = "generated"
        if not calls:
            return findings.without_inputs()
        want = bench.run(reference, calls, float_path)
        float_latency = bench.latency(reference, calls)
        fidelity = measure(reference, calls, want, _run_result(built.module, calls, path, bench))
        latency = bench.latency(built.module, calls)
    findings = findings._replace(latency=latency, float_latency=float_latency).judged(fidelity, kind)
    if not findings.is_refused:
        return findings
    return findings._replace(faults=_find_faults(maker, built, calls[0]), advice=_advice(maker, kind))


def _run_result(module: Module, calls: Sequence[Call], path: Path, bench: Bench) -> Outputs:
    try:
        return bench.run(module, calls, path)
    except LiteRTError as error:
        raise CheckError(
            f"the quantized model does not run, though the float one does: {error.problems[0].message}",
            hint="--quantize auto keeps in float what cannot bear integers",
        ) from error


def _generate(module: Module, function: Function, path: Path, bench: Bench) -> list[Call]:
    """Inputs of the first sizes that the model accepts."""
    generator, key = InputGenerator(function), function.signature_key
    count = min(_MOST_GENERATED, math.ceil(_GENERATED_BUDGET / (total_cost(module) + 1)))
    for sizes, _ in zip(generator.first_sizes(), range(_SIZES_TRIED), strict=False):
        calls = [Call(key, generator.generate(sizes, seed=seed)) for seed in range(count)]
        try:
            if (generator.is_static and not generator.has_parameters) or bench.run(module, calls, path):
                return calls
        except LiteRTError:
            continue
    return []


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


def _advice(maker: Maker, kind: str) -> str:
    options = maker.options
    if kind == "generated":
        return "give real inputs with --calibration, which also lets the model be repaired"
    if options.mode != "auto":
        return "try --quantize auto, which gives more bits to the layers that need them"
    if options.integer_only:
        return "drop --integer-only, or calibrate on more samples"
    return "calibrate on more samples, or raise --min-snr so that more layers are promoted"
