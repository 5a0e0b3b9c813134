"""The quantizer's steps under the flags and options of upstream's passes."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.other.quant import Statistics
from litesmith.dialects.tfl.base import is_state
from litesmith.dialects.tfl.quantization import Dequantize, NumericVerify, Quantize, dequantize, quantize
from litesmith.dialects.tfl.recurrent import Lstm, Svdf
from litesmith.errors import UsageError
from litesmith.ir import Builder, DType, Function, Module, Op, Quantization, Value, define_pass, dtypes
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.quantize import parameters
from litesmith.quantize.lite import finish, lstm, svdf, weights
from litesmith.quantize.lite.annotate import annotate, make_signed
from litesmith.quantize.lite.assign import Assignment, assign_types, given_type
from litesmith.quantize.lite.fuse import fuse, simplify_conversions
from litesmith.quantize.lite.given_types import kernels_for
from litesmith.quantize.lite.graph import Use, is_real, quantized_source
from litesmith.quantize.parameters import Range
from litesmith.quantize.recipe import FLOAT, INT8, Precision
from litesmith.targets import find_target
from litesmith.targets.quantized import Kernels, fixed_output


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
    Statistics are always used, whatever the options say.
    """
    if activation_number_of_bits not in (8, 16):
        raise UsageError("activation-number-of-bits must be 8 or 16")
    if quantize_signed:
        make_signed(module)
    sets_inputs = not (post_training_quantize or disable_set_input_nodes_quantization_params)
    for function in module.functions:
        kernels, bits = kernels_for(function, signed=quantize_signed, bits=activation_number_of_bits)
        ranges = _take_statistics(function, kernels)
        if sets_inputs and function.is_defined and function.sym_name in ("main", *quantize_allowlist):
            ranges = _input_ranges(function.arguments, input_ranges) | ranges
        if legacy_float_scale and bits == 8:
            ranges = {value: _as_in_float32(range, kernels.storage(8)) for value, range in ranges.items()}
        if not post_training_quantize:
            _return_rounded_values(function)
        precision = Precision("int8" if bits == 8 else "int16x8", per_channel=not disable_per_channel)
        _spread_types(function, ranges, precision, kernels, adds_fixed_types=qdq_conversion_mode == "None")


def _return_rounded_values(function: Function) -> None:
    """Returns a value that is otherwise only quantized as its other readers see it, so that its op can be integer."""
    ending = function.body.last if function.is_defined else None
    for index, value in enumerate(ending.operands if ending else ()):
        casts = [user for user in value.users if user is not ending]
        if ending and len(casts) == 1 and isinstance(casts[0], Quantize) and value.producer and is_real(value):
            back = [
                user for user in casts[0].result.users if isinstance(user, Dequantize) and user.block is ending.block
            ]
            ending.set_operand(index, back[0].result if back else value)


def _as_in_float32(range: Range, storage: DType) -> Range:
    """The range of the type whose scale and zero point are worked out in float32, as TensorFlow's old quantizer did."""
    step = np.float32(parameters.from_range(*range, storage).scales[0])
    zero = np.float32(storage.limits[0]) - np.float32(min(range.low, 0)) / step
    return parameters.range_of(Quantization(storage, (float(step),), (int(zero + np.copysign(0.5, zero)),)))


def _state_types(function: Function, ranges: dict[Value, Range]) -> dict[Use, Quantization]:
    """The types that follow from the statistics of a fused layer's 16-bit state, which leaves `ranges`."""
    types: dict[Use, Quantization] = {}
    for op in function.walk():
        if isinstance(op, Lstm) and (cell := ranges.pop(op.operands[Lstm.states][1], None)):
            types[op, Lstm.states.stop - 1] = lstm.cell_type(cell.peak)
        elif isinstance(op, Svdf) and (memory := ranges.pop(op.operands[Svdf.states][0], None)):
            types |= svdf.constant_types(op, memory)
    return types


def _spread_types(
    function: Function, ranges: dict[Value, Range], precision: Precision, kernels: Kernels, *, adds_fixed_types: bool
) -> None:
    def precision_of(op: Op) -> Precision:
        return precision if adds_fixed_types or not fixed_output(op, dtypes.I8) else FLOAT

    of_states = _state_types(function, ranges) if kernels.signed else {}
    assignment = assign_types(function, precision_of, lambda value, _: ranges.get(value), kernels)
    assignment.read.update(of_states)
    for op, index in list(assignment.read):
        # Where every type is given, -tfl-quantize brings the operands of a concatenation to that of its result.
        if (
            isinstance(op, tfl.Concat)
            and not ranges
            and not given_type(op.result)
            and all(map(quantized_source, op.values))
        ):
            del assignment.read[op, index]
    # What no op gave a type to gets that of its own range: values with statistics, and constants that are returned.
    for value in function.body.results if function.is_defined and function.body.last else ():
        if is_real(value) and value.constant is not None and value.is_known and value.constant.size:
            ranges[value] = Range(float(value.array.min()), float(value.array.max()))
    read = {op.operands[index]: quant for (op, index), quant in assignment.read.items()}
    for value, range in ranges.items():
        own = parameters.for_activation(range, kernels.storage(precision.bits or 8))
        assignment.stored.setdefault(value, read.get(value, own))
    annotate(function, assignment)


def _take_statistics(function: Function, kernels: Kernels) -> dict[Value, Range]:
    """Removes the statistics ops. Those for each index of an axis become their pair at once."""
    ranges: dict[Value, Range] = {}
    for op in function.walk():
        if not isinstance(op, Statistics):
            continue
        result = op.x
        if op.axis_stats is None:
            low, high = op.layer_stats.array().tolist()
            margin = parameters.NARROWEST_RANGE if high - low < parameters.NARROWEST_RANGE else 0
            ranges[op.x] = Range(low - margin, high + margin)
            if op.x.constant is not None and not is_state(op.result):  # Its statistics outrank its own numbers.
                quant, b = parameters.for_activation(ranges.pop(op.x), kernels.storage(8)), Builder.before(op)
                result = dequantize(b, quantize(b, op.x, quant, volatile=True))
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
    for op in module.walk():
        if isinstance(op, Statistics):  # Activations stay in float.
            replace_op(op, [op.x])
    if enable_float16_quantization:
        weights.store_as_halves(module, lambda op: Precision("fp16"), least=1)
        return

    def precision_of(op: Op) -> Precision:
        # `convert` gives a table a scale for each row, but needs more ops than a pair for that.
        return Precision(
            "dynamic", per_channel=enable_dynamic_range_per_channel_quantization and op.name != "tfl.gather"
        )

    types = weights.choose_weight_types(module, precision_of, _kernels(), min_elements_for_weights)
    annotate(module, Assignment({}, types, []))


@define_pass("tfl-quantize")
def quantize_ops(
    module: Module,
    *,
    enable_dynamic_range_quantization: bool = False,
    enable_weight_only_quantization: bool = False,
    ops_blocklist: tuple[str, ...] = (),
    locs_blocklist: tuple[str, ...] = (),
    numeric_verify: bool = False,
    legacy_quantize: bool = False,
    qdq_conversion_mode: str = "None",
) -> None:
    """Makes each op between dequantize and quantize ops compute on the integers, and quantizes constants.

    With `numeric-verify`, each such op is also computed in float, and `tfl.NumericVerify` gives the difference.
    """
    precision = Precision("dynamic") if enable_dynamic_range_quantization else INT8

    def precision_of(op: Op) -> Precision:
        is_blocked = op.name in ops_blocklist or any(at.name in locs_blocklist for at in op.location.origins())
        return FLOAT if is_blocked or enable_weight_only_quantization else precision

    floats = [op for op in module.walk() if op.operands and len(op.results) == 1 and is_real(op.result)]
    fuse(module, precision_of, _kernels())
    for op in floats if numeric_verify else ():
        if op.block is not None and op.result.type.quant and not op.regions:
            b = Builder.after(op)
            operands = [dequantize(b, value) if value.type.quant else value for value in op.operands]
            reference = b.create(type(op), operands, dict(op.attrs), types=[op.result.type.with_dtype(dtypes.F32)])
            b.create(NumericVerify, [op.result, reference.result])


@define_pass("tfl-post-quantize")
def post_quantize(module: Module, *, emit_quant_adaptor_ops: bool = False) -> None:
    """Removes the pairs that no integer op took, and the conversions at the edges of each function."""
    if not emit_quant_adaptor_ops:
        for function in module.functions:
            if function.is_defined and function.sym_visibility == "public":
                finish.expose_integers(function)
    simplify_conversions(module)
    finish.remove_leftovers(module)


@define_pass("tfl-post-quantize-remove-qdq")
def remove_pairs(module: Module) -> None:
    """Removes the quantize and dequantize pairs that a pass put in and no integer op took."""
    finish.remove_leftovers(module)


@define_pass("tfl-modify-io-nodes")
def modify_io_nodes(module: Module, *, test_io_types: tuple[str, ...] = ("float32", "float32")) -> None:
    """Sets the type of the float inputs and that of the float outputs: float32, int8, uint8 or int16."""
    if len(test_io_types) != 2 or not set(test_io_types) <= finish.IO_TYPES.keys():
        raise UsageError(f"test-io-types must be two of {', '.join(finish.IO_TYPES)}")
    inputs, outputs = (finish.IO_TYPES[name] for name in test_io_types)
    finish.set_io_types(module, inputs, outputs)
