"""The recipe and the statistics that a quantization starts from, and the files in which it saves them."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np

from litesmith.errors import ConversionError, UsageError
from litesmith.ir import Dense, Module, Value
from litesmith.quantize.data import CalibrationData
from litesmith.quantize.lite import measure
from litesmith.quantize.lite.bench import Bench
from litesmith.quantize.lite.draft import Draft
from litesmith.quantize.lite.graph import is_real
from litesmith.quantize.lite.plan import with_op_names
from litesmith.quantize.lite.restore import graph_digest, restore_statistics
from litesmith.quantize.options import QuantizeOptions
from litesmith.quantize.recipe import Precision, Recipe, read_recipe
from litesmith.quantize.statistics import TensorStatistics
from litesmith.quantize.statistics_file import Entry, Origin, encode_statistics, read_statistics
from litesmith.targets import Target


def starting_recipe(options: QuantizeOptions, target: Target) -> Recipe:
    recipe = None if options.recipe is None else read_recipe(options.recipe)
    if recipe is None or options.mode not in (None, "auto", recipe.default.mode):
        mode = "int8" if options.mode is None or options.mode == "auto" else options.mode
        default = Precision(mode, options.weight_bits, options.block_size, options.per_channel)
        recipe = recipe._replace(default=default) if recipe else Recipe(default)
    stored = {"fp16": "f16", "weights": f"qi{recipe.default.weight_bits}"}.get(recipe.default.mode)
    lacks_hybrid = recipe.default.mode == "dynamic" and not target.takes("tfl.fully_connected", "f32", "qi8")
    if lacks_hybrid or (stored and not target.takes("tfl.dequantize", stored)):
        raise UsageError(f"{target.name} has no kernels for the mode {recipe.default.mode}", hint="use --quantize int8")
    return recipe


def gather_statistics(
    draft: Draft, source: Module, options: QuantizeOptions, data: CalibrationData | None, recipe: Recipe, bench: Bench
) -> None:
    """Fills `draft.statistics` from the stored file, and from the samples for whatever that lacks."""
    module = draft.module
    needs_none = recipe.default.mode == "fp16" and not recipe.rules and options.save_statistics is None
    if options.statistics is not None or (data and not needs_none):
        _load_weights(module)
    if options.statistics is not None:
        draft.statistics, draft.unmeasured = restore_statistics(module, read_statistics(options.statistics, source))
        needs_none = needs_none or not draft.unmeasured
    if data and needs_none:
        data.read_through()
    elif data:
        draft.statistics, draft.unmeasured = _calibrate(module, options, data, bench) | draft.statistics, set()
    elif draft.unmeasured and any(each.bits for each in (recipe.default, *(rule.precision for rule in recipe.rules))):
        message = f"the statistics lack {len(draft.unmeasured)} tensors of today's graph, whose ops stay in float"
        warnings.warn(f"{message}; add --calibration to measure them", stacklevel=2)


def _calibrate(
    module: Module, options: QuantizeOptions, data: CalibrationData, bench: Bench
) -> dict[Value, TensorStatistics]:
    collectors = measure.calibrate(module, data.stream(), data.expected_count(), options.calibration_method, bench)
    fed = {call.signature for call in data.tuning}
    if unfed := [function for function in module.entries if function.signature_key not in fed]:
        key, names = unfed[0].signature_key, ", ".join(unfed[0].input_names)
        hint = f"add samples of its inputs ({names}), or leave it out with --signature"
        raise ConversionError(f"no calibration sample is for the signature '{key}'", hint=hint)
    return {value: collector.statistics(options.percentile) for value, collector in collectors.items()}


def _load_weights(module: Module) -> None:
    """Each candidate reads them several times, so they are computed once."""
    loaded: dict[Dense, Dense] = {}
    for op in module.walk():
        if op.results and (data := op.result.constant) is not None and is_real(op.result) and not data.is_splat:
            if data not in loaded:
                loaded[data] = Dense.of(np.ascontiguousarray(data.array()).reshape(data.shape))
            op.attrs["value"] = op.result.constant = loaded[data]


def files_to_save(draft: Draft, source: Module, recipe: Recipe, options: QuantizeOptions) -> dict[Path, bytes]:
    """The contents of the recipe and statistics files that the user asked for."""
    files = {}
    if options.save_recipe is not None:
        files[Path(options.save_recipe)] = with_op_names(draft, recipe).encode()
    if options.save_statistics is not None:
        keys = measure.tensors_to_measure(draft.module).items()
        entries = [Entry(key, Origin.of(v), draft.statistics[v]) for key, v in keys if v in draft.statistics]
        graph = "" if draft.unmeasured else graph_digest(draft.module)  # A file with gaps has to be matched again.
        files[Path(options.save_statistics)] = encode_statistics(entries, source, graph)
    return files
