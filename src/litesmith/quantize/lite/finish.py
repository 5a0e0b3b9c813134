"""The last steps: removes unused conversions, and gives a signature's inputs and outputs their types."""

from __future__ import annotations

from collections.abc import Callable

from litesmith.dialects.tfl.quantization import Dequantize, Quantize, dequantize, quantize
from litesmith.errors import ConversionError
from litesmith.ir import Builder, DType, Function, Module, Outcome, Patterns, Quantization, Value, dtypes, rewrite
from litesmith.passes.lower.fake_quant import QUANTIZED_CONSTANTS
from litesmith.quantize import parameters
from litesmith.quantize.lite.assign import given_type
from litesmith.quantize.lite.fuse import simplify_conversions
from litesmith.quantize.lite.graph import is_real, quantized_source
from litesmith.quantize.lite.sharing import widest
from litesmith.quantize.parameters import Range
from litesmith.targets.quantized import RECURRENT, is_matmul_like

IO_TYPES = {"float32": dtypes.F32, "int8": dtypes.I8, "uint8": dtypes.U8, "int16": dtypes.I16}

LEFTOVERS = Patterns(Builder)


@LEFTOVERS.on(Dequantize)
def skip_volatile_conversion(op: Dequantize, b: Builder) -> Outcome:
    """dequantize(quantize(x)) -> x, where a pass put the pair in for an op that then stayed float."""
    cast = op.x.made_by(Quantize)
    if cast is None or not cast.is_volatile:
        return None
    return dequantize(b, cast.x) if cast.x.type.quant else cast.x


@LEFTOVERS.on(Quantize)
def requantize_in_producer(op: Quantize, b: Builder) -> Outcome:
    """quantize(conv(...)) -> conv(...) with the later type, unless the earlier one clips more."""
    producer, old, new = op.x.producer, op.x.type.quant, op.result.type.quant
    if producer is None or old is None or new is None or not op.x.has_one_use or old.storage is not new.storage:
        return None
    held, wanted = parameters.range_of(old), parameters.range_of(new)
    # An LSTM's state has the type of its result.
    if producer.name in RECURRENT or not (
        is_matmul_like(producer) and new.is_per_tensor and wanted.within(held) == wanted
    ):
        return None
    return b.create(type(producer), producer.operands, dict(producer.attrs), types=[op.result.type]).result


def remove_leftovers(module: Module) -> None:
    rewrite(module, LEFTOVERS + QUANTIZED_CONSTANTS, folding=False)


def expose_integers(function: Function) -> None:
    """Removes the conversions at a function's edges, so that it takes and returns what it computes with."""
    for argument in function.arguments:
        if is_real(argument) and (quant := given_type(argument)):
            argument.type = argument.type.with_quant(quant)
    for index, result in enumerate(function.body.results):
        if result.has_one_use and (held := quantized_source(result)):
            function.body.terminator.set_operand(index, held)


def set_io_types(
    module: Module, inputs: DType, outputs: DType, ranges: Callable[[Value], Range | None] = lambda value: None
) -> None:
    """Gives the float inputs and outputs these types. `ranges` serves those that no integer op touches."""
    for function in module.entries:
        measured = list(map(ranges, function.body.results))  # A copy of an input has its range only until that changes.
        for name, argument in zip(function.input_names, function.arguments, strict=True):
            if inputs.is_integer and is_real(argument):
                inner = [user.result.type.quant for user in argument.users if isinstance(user, Quantize)]
                quant = _io_type(f"input '{name}'", inputs, inner, ranges(argument))
                argument.type = argument.type.with_quant(quant)
                real = dequantize(Builder(function.body, function.body.first), argument)
                argument.replace_with(real, except_in=real.producer)
        ending = function.body.terminator
        for index, (name, result) in enumerate(zip(function.output_names, ending.operands, strict=True)):
            if outputs.is_integer and is_real(result):
                held = quantized_source(result)
                range = measured[index] or (ranges(held) if held else None)  # A 16-bit type has headroom too.
                quant = _io_type(f"output '{name}'", outputs, [held.type.quant] if held else [], range)
                ending.set_operand(index, quantize(Builder.before(ending), result, quant))
    simplify_conversions(module)


def _io_type(what: str, storage: DType, inner: list[Quantization | None], measured: Range | None) -> Quantization:
    types = {quant for quant in inner if quant is not None and quant.is_per_tensor}
    if len(types) == 1 and (quant := next(iter(types))).storage.bits == storage.bits:
        return parameters.with_signedness(quant, signed=storage.kind == "int")
    range = measured or widest([*map(parameters.range_of, types)])
    if range is None:
        raise ConversionError(f"the {what} cannot be {storage.numpy_name}: it has no range", hint="add --calibration")
    return parameters.for_activation(range, storage)
