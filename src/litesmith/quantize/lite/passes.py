"""The quantizer's steps under the flags and options of upstream's passes."""

from __future__ import annotations

from litesmith.errors import UsageError
from litesmith.ir import Builder, Module, Op, Value, define_pass
from litesmith.ops.other.quant import Statistics
from litesmith.ops.tfl.quantization import Quantize, dequantize, quantize
from litesmith.quantize import parameters
from litesmith.quantize.lite import finish, weights
from litesmith.quantize.lite.annotate import annotate, make_signed
from litesmith.quantize.lite.assign import Assignment, assign_types
from litesmith.quantize.lite.fuse import fuse, simplify_conversions
from litesmith.quantize.lite.kernels import Kernels, is_real
from litesmith.quantize.parameters import Range
from litesmith.quantize.recipe import FLOAT, INT8, Precision
from litesmith.targets import find_target


def _kernels(*, signed: bool = True) -> Kernels:
    return Kernels(find_target("litert"), signed)


@define_pass("tfl-prepare-quantize")
def prepare_quantize(
    module: Module,
    *,
    quantize_signed: bool = False,
    post_training_quantize: bool = False,
    disable_per_channel: bool = False,
    activation_number_of_bits: int = 8,
    input_ranges: tuple[str, ...] = (),
    quantize_allowlist: tuple[str, ...] = (),
    disable_set_input_nodes_quantization_params: bool = False,
    legacy_float_scale: bool = False,
    qdq_conversion_mode: str = "None",
) -> None:
    """Turns statistics into quantize and dequantize pairs, and spreads their types by each op's constraints.

    `input-ranges` is `min|max` for each input of `main` and of the allowed functions; the default is `-1|1`.
    Statistics are always used, and scales are always worked out in double precision, whatever the options say.
    """
    if activation_number_of_bits not in (8, 16):
        raise UsageError("activation-number-of-bits must be 8 or 16")
    kernels, bits = _kernels(signed=quantize_signed), activation_number_of_bits
    if quantize_signed:
        make_signed(module)
    ranges = _take_statistics(module, kernels)
    if not (post_training_quantize or disable_set_input_nodes_quantization_params):
        for function in module.functions:
            if function.regions and function.sym_name in ("main", *quantize_allowlist):
                ranges = _input_ranges(function.arguments, input_ranges) | ranges
    precision = Precision("int8" if bits == 8 else "int16x8", per_channel=not disable_per_channel)
    assignment = assign_types(module, lambda op: precision, lambda value, _: ranges.get(value), kernels)
    read = {op.operands[index]: quant for (op, index), quant in assignment.read.items()}
    for value, range in ranges.items():
        assignment.stored.setdefault(value, read.get(value) or parameters.for_activation(range, kernels.storage(bits)))
    annotate(module, assignment)


def _take_statistics(module: Module, kernels: Kernels) -> dict[Value, Range]:
    """Removes the statistics ops. Those for each index of an axis become their pair at once."""
    ranges: dict[Value, Range] = {}
    for op in module.walk():
        if not isinstance(op, Statistics):
            continue
        result = op.x
        if op.axis_stats is None:
            ranges[op.x] = Range(*op.layer_stats.array().tolist())
        else:
            lows, highs = op.axis_stats.array().T
            quant, b = parameters.from_range(lows, highs, kernels.storage(8), axis=op.axis), Builder.before(op)
            result = dequantize(b, quantize(b, op.x, quant, volatile=True))
        op.result.replace_with(result)
        op.erase()
    return ranges


def _input_ranges(arguments: list[Value], texts: tuple[str, ...]) -> dict[Value, Range]:
    try:
        ranges = [Range(*map(float, text.split("|"))) for text in texts] + [Range(-1, 1)] * len(arguments)
    except (TypeError, ValueError) as error:
        raise UsageError("input-ranges must be min|max for each input, with commas between") from error
    return {
        value: range
        for value, range in zip(arguments, ranges, strict=False)
        if is_real(value) and not any(isinstance(user, Quantize) for user in value.users)
    }


@define_pass("tfl-default-quant")
def default_quant(
    module: Module, *, default_min: float = -1.0, default_max: float = 1.0, is_signed: bool = False
) -> None:
    """Gives one range to each float value that has no quantized type. It is for trying a model out."""
    default = Range(default_min, default_max)
    annotate(module, assign_types(module, lambda op: INT8, lambda *_: None, _kernels(signed=is_signed), default))


@define_pass("tfl-prepare-quantize-dynamic-range")
def prepare_dynamic_range(
    module: Module,
    *,
    min_elements_for_weights: int = weights.LEAST_WEIGHTS,
    enable_float16_quantization: bool = False,
    enable_dynamic_range_per_channel_quantization: bool = True,
) -> None:
    """Marks constant weights as symmetric int8, or stores constants as float16."""
    if enable_float16_quantization:
        weights.store_as_halves(module, lambda op: Precision("fp16"), least=1)
        return
    precision, kernels = Precision("dynamic", per_channel=enable_dynamic_range_per_channel_quantization), _kernels()
    types = weights.choose_weight_types(module, lambda op: precision, kernels, min_elements_for_weights)
    weights.store_scales_apart(types, kernels)
    annotate(module, Assignment({}, types, []))


@define_pass("tfl-quantize")
def quantize_ops(
    module: Module,
    *,
    enable_dynamic_range_quantization: bool = False,
    enable_weight_only_quantization: bool = False,
    ops_blocklist: tuple[str, ...] = (),
    locs_blocklist: tuple[str, ...] = (),
    legacy_quantize: bool = False,
    qdq_conversion_mode: str = "None",
) -> None:
    """Makes each op between dequantize and quantize ops compute on the integers, and quantizes constants."""
    precision = Precision("dynamic") if enable_dynamic_range_quantization else INT8

    def plan(op: Op) -> Precision:
        is_blocked = op.name in ops_blocklist or any(at.name in locs_blocklist for at in op.location.origins())
        return FLOAT if is_blocked or enable_weight_only_quantization else precision

    fuse(module, plan, _kernels())


@define_pass("tfl-post-quantize")
def post_quantize(module: Module, *, emit_quant_adaptor_ops: bool = False) -> None:
    """Removes the pairs that no integer op took, and the conversions at the edges of each function."""
    finish.remove_leftovers(module)
    if not emit_quant_adaptor_ops:
        for function in module.entries if module.function("main") is None else module.functions:
            if function.regions and function.sym_visibility == "public":
                finish.expose_integers(function)
    simplify_conversions(module)


@define_pass("tfl-modify-io-nodes")
def modify_io_nodes(module: Module, *, test_io_types: tuple[str, ...] = ("float32", "float32")) -> None:
    """Sets the type of the float inputs and that of the float outputs: float32, int8, uint8 or int16."""
    if len(test_io_types) != 2 or not set(test_io_types) <= finish.EDGE_TYPES.keys():
        raise UsageError(f"test-io-types must be two of {', '.join(finish.EDGE_TYPES)}")
    finish.set_edge_types(module, *(finish.EDGE_TYPES[name] for name in test_io_types))
