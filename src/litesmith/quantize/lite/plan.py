"""Decides each op's precision: what the recipe asks for, as far as the kernels and the numbers allow."""

from __future__ import annotations

import math
import re

from litesmith.dialects import tfl
from litesmith.dialects.tfl.control import ReadVariable, VarHandle
from litesmith.dialects.tfl.quantization import Dequantize, Quantize
from litesmith.errors import ConversionError, UsageError
from litesmith.ir import Module, Op, Value, dtypes
from litesmith.quantize.lite import graph
from litesmith.quantize.lite.calibrated import CalibratedModule
from litesmith.quantize.lite.cells import unrolled_cells
from litesmith.quantize.lite.exact import ops_on_coordinates, ops_on_parameters
from litesmith.quantize.lite.features import standardizing_ops
from litesmith.quantize.lite.graph import is_constant, real_operands
from litesmith.quantize.options import QuantizeOptions
from litesmith.quantize.parameters import Range
from litesmith.quantize.recipe import FLOAT, INT8, Precision, Recipe, Rule, read_recipe
from litesmith.quantize.statistics import HUGE
from litesmith.targets import Target, quantized
from litesmith.targets.quantized import Kernels


def starting_recipe(options: QuantizeOptions, target: Target) -> Recipe:
    """The recipe that the options name or describe. Raises if the target has no kernels for its mode."""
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


def bind_recipe(model: CalibratedModule, recipe: Recipe, source: Module) -> Recipe:
    """The recipe with each rule pointed at the current ops of its node, which may have been fused or split.

    Raises if a rule names no node of `source`, the model as imported.
    """
    bound: list[Rule] = []
    for rule in recipe.rules:
        if any(_matches(rule, op, name) for op, name in model.layers.items()):
            bound.append(rule)
            continue
        node = rule._replace(layer=re.sub(r"#\d+$", "", rule.layer), op="")
        heirs = [op for op in model.layers if node.matches([at.name for at in op.location.origins()], "")]
        alike = [op for op in heirs if rule._replace(layer="").matches([], op.source_name)]
        is_known = heirs or any(node.matches([op.location.name], "") for op in source.walk())
        if not (rule.layer and is_known and (alike or not rule.op or node.layer != rule.layer)):
            what = " and ".join(f"the {key} '{text}'" for key, text in (("layer", rule.layer), ("op", rule.op)) if text)
            hint = "`litesmith compare` lists the layers' names; * in a name stands for any text"
            raise ConversionError(f"nothing in the model matches {what} of the recipe", hint=hint)
        bound += [Rule(rule.precision, model.layers[op]) for op in alike or heirs]
    return recipe._replace(rules=tuple(bound))


def with_op_names(model: CalibratedModule, recipe: Recipe) -> Recipe:
    """The recipe to save. A rule for `NAME#2` gets its operator too, so that it survives a change in the node's ops."""
    ops = {name: op.source_name.upper() for op, name in model.layers.items() if name != op.location.name}
    named = (rule._replace(op=ops[rule.layer]) if rule.layer in ops else rule for rule in recipe.rules)
    return recipe._replace(rules=tuple(named))


def plan_precisions(
    model: CalibratedModule, recipe: Recipe, kernels: Kernels, *, integer_only: bool, has_wide_inputs: bool = True
) -> dict[str, str]:
    """Fills `model.precisions`. Returns why each layer that was meant to be integer cannot be.

    Without `has_wide_inputs` the inputs have 8 bits, and wider ops behind them would gain nothing.
    """
    reasons: dict[str, str] = {}
    copies = []
    decisive = ops_on_parameters(model.module) | (set() if integer_only else ops_on_coordinates(model.module))
    standardizing = standardizing_ops(model, recipe.default.bits) if recipe.default.bits and has_wide_inputs else set()
    tied = graph.tied_embeddings(model.module)
    if kernels.target.npu is not None:  # It runs no loops, so it has no use for the fused LSTM and its 16-bit cell.
        model.cells = unrolled_cells(model.module)
    for op, name in model.layers.items():
        rule = next((rule for rule in reversed(recipe.rules) if _matches(rule, op, name)), None)
        precision = rule.precision if rule else recipe.default
        if op in standardizing and rule is None:
            if not integer_only:
                reasons[name] = "it brings inputs of unlike ranges to one scale"
            precision = precision._replace(mode="int16x8" if integer_only else "dynamic")
        if op in model.cells and rule is None and precision.mode == "int8":
            precision = precision._replace(mode="int16x8")
        if op in tied and precision.mode not in ("float", "fp16"):
            precision = _of_tied_embedding(op, precision, integer_only=integer_only)
        if precision.bits == 16 and integer_only and not (op.regions or graph.can_quantize(op, 16, kernels)):
            precision = INT8
        if precision.bits and not isinstance(op, (Quantize, Dequantize, ReadVariable)):
            if reason := _why_not_integer(model, op, precision.bits, kernels, op in decisive and rule is None):
                reasons[name] = reason
                precision = precision._replace(mode="dynamic")
            elif rule is None and op.name in quantized.DATA_MOVEMENT and op not in tied:
                copies.append(op)
        model.precisions[op] = _supported(op, precision, kernels)
    model.precisions |= {op: recipe.default for op in model.module.walk() if isinstance(op, VarHandle)}
    _match_neighbours(model, copies, kernels, integer_only=integer_only)
    return reasons


def _of_tied_embedding(op: Op, precision: Precision, *, integer_only: bool) -> Precision:
    """The precision of an op on a tied table: 8-bit rows, with one scale if the lookup has to be integer."""
    precision = precision._replace(
        weight_bits=8, block_size=None, per_channel=precision.per_channel and not integer_only
    )
    if isinstance(op, tfl.Gather) and precision.bits:
        return precision._replace(mode="int8" if integer_only else "weights")
    return precision


def _matches(rule: Rule, op: Op, name: str) -> bool:
    if "*" not in rule.layer and "#" in rule.layer:
        return rule.matches([name], op.source_name)
    return rule.matches([name, op.location.name], op.source_name)


def _why_not_integer(model: CalibratedModule, op: Op, bits: int, kernels: Kernels, is_decisive: bool) -> str | None:
    if op.regions or op.name == "tfl.assign_variable":
        return None
    if not graph.can_quantize(op, bits, kernels):
        usable = "usable " if kernels.target.takes(op.name, f"qi{bits}") else ""
        return f"{kernels.target.name} has no {usable}{bits}-bit kernel for {op.source_name.upper()}"
    if not model.unmeasured.isdisjoint((*op.operands, *op.results)):
        return "the stored statistics have no range for it"
    if is_decisive:
        return "an index, a size or a comparison depends on its exact value"
    if isinstance(op, tfl.Affine) and op.bias is not None and not is_constant(op.bias):
        return "its bias is computed at run time"
    ranges = [model.range(value) for value in (*op.operands, *op.results) if graph.is_real(value)]
    if any(range and range.peak >= HUGE for range in ranges):
        return "it meets infinite or huge values"
    if (largest := quantized.largest_input(op, bits)) < math.inf and _shared_peak(model, op.operands[0]) > largest:
        return f"the range of its input is too wide for the {bits}-bit kernel"
    return None


def _shared_peak(model: CalibratedModule, value: Value) -> float:
    """The largest magnitude of a value and of the earlier values that share its scale."""
    peak = 0.0
    while True:
        peak, op = max(peak, (model.range(value) or Range(0, 0)).peak), value.producer
        sources = [each for _, each in real_operands(op) if not is_constant(each)] if op else []
        if op is None or op.name not in quantized.SAME_SCALE or len(sources) != 1:
            return peak
        value = sources[0]


def _supported(op: Op, precision: Precision, kernels: Kernels) -> Precision:
    """The nearest precision that the op has: `weights` if it has no fast hybrid kernel, float if it has no weights."""
    if precision.mode not in ("dynamic", "weights"):
        return precision
    if not quantized.weight_axes(op) and not isinstance(op, tfl.Gather):
        return FLOAT
    # XNNPACK has no hybrid depthwise convolution, so its float one is faster.
    is_hybrid = kernels.has_hybrid(op, dtypes.I4 if precision.weight_bits == 4 else dtypes.I8)
    is_slow = isinstance(op, (tfl.DepthwiseConv2D, tfl.TransposeConv)) or _is_too_thin(op, kernels.target)
    return precision if is_hybrid and not is_slow else precision._replace(mode="weights")


def _is_too_thin(op: Op, target: Target) -> bool:
    """Whether a convolution would spend half of its 8-bit products on padding, as on an image's three channels."""
    channels = (op.filter.type.sizes or (-1,))[-1] if isinstance(op, tfl.Conv2D) else -1
    return 0 < 2 * channels <= target.tuning.charged_channels(channels)


def _match_neighbours(model: CalibratedModule, copies: list[Op], kernels: Kernels, *, integer_only: bool) -> None:
    """Gives each data-movement op the width of its source or of its widest reader, whichever is less."""
    owners = {value: op for op in model.layers for region in op.regions for value in region.arguments}
    given: dict[Op, int] = {}

    def width(op: Op | None) -> int:
        return model.bits(op) or 32

    def width_of_source(value: Value) -> int:
        source = owners.get(value, value.producer)
        if held := graph.quantized_source(value):
            return max(8, held.dtype.bits)
        return given[source] if source is not None and source in given else width(source)

    for op in copies:
        given[op] = max((width_of_source(v) for _, v in real_operands(op) if not is_constant(v)), default=32)
    for op in reversed(copies):
        readers = (
            user for result in op.results for user in result.users if user.name not in quantized.SCALE_INDEPENDENT
        )
        widths = (
            8 if isinstance(user, Quantize) else width(user.parent if user.is_terminator else user) for user in readers
        )
        needed = max(widths, default=8)
        bits = min(given[op], needed)
        if bits == 32 and not integer_only:
            model.precisions[op] = _supported(op, model.precision(op)._replace(mode="weights"), kernels)
        elif bits < 32 and graph.can_quantize(op, bits, kernels):
            model.precisions[op] = model.precision(op)._replace(mode="int8" if bits == 8 else "int16x8")
