"""Writes an assignment into the graph, as pairs of quantize and dequantize ops."""

from __future__ import annotations

from litesmith.dialects.tfl.quantization import Dequantize, Quantize, dequantize, quantize, quantized_constant
from litesmith.ir import Block, Builder, Dense, Module, Op, Quantization, Value
from litesmith.quantize.lite.assign import Assignment, given_type
from litesmith.quantize.lite.graph import is_constant, quantized_source
from litesmith.quantize.parameters import quant_of, with_signedness


def annotate(root: Op, assignment: Assignment) -> None:
    blocks = {value: region for op in (root, *root.walk()) for region in op.regions for value in region.arguments}

    def after(value: Value) -> Builder:
        return Builder.after(value.producer) if value.producer else Builder(blocks[value], blocks[value].first)

    for value, quant in assignment.stored.items():
        if value.users and given_type(value) != quant:
            builder = after(value)
            stored = quantize(builder, value, quant, volatile=True)
            value.replace_with(dequantize(builder, stored), except_in=stored.producer)

    made: dict[tuple[Value, Quantization, Block | None], Value] = {}
    order = {op: position for position, op in enumerate(root.walk())}
    for (op, index), quant in sorted(assignment.read.items(), key=lambda item: order[item[0][0]]):
        value = op.operands[index]
        if (held := quantized_source(value)) is not None and held.type.quant == quant:
            continue
        # A constant is converted in its user's block, so that a loop does not have to carry it in.
        key = (value, quant, op.block if is_constant(value) else None)
        if key not in made:
            builder = Builder.before(op) if is_constant(value) else after(value)
            # One kernel goes from one per-tensor type to another.
            if held and not is_constant(value) and quant_of(held).is_per_tensor and quant.is_per_tensor:
                value = held if quant.storage.bits <= 16 else value
            made[key] = dequantize(builder, quantize(builder, value, quant, volatile=True))
        op.set_operand(index, made[key])


def make_signed(module: Module) -> None:
    """Turns the uint8 types that only dequantize ops read into the int8 types with the same values."""
    for op in module.walk():
        quant = op.result.type.quant if len(op.results) == 1 else None
        if not quant or any(not isinstance(user, Dequantize) for user in op.result.users):
            continue
        signed = with_signedness(quant, signed=True)
        if isinstance(op, Quantize):
            op.result.type = op.result.type.with_quant(signed)
        elif signed != quant and op.result.is_known:
            stored = Dense.of(signed.quantize(quant.dequantize(op.result.array)))
            op.result.replace_with(quantized_constant(Builder.before(op), stored, signed))
            op.erase()
