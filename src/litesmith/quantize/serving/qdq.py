"""Spells ops on quantized types as float ops between tfl.dequantize and tfl.quantize."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import stablehlo
from litesmith.dialects.other.quant import StorageCast
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tfl.quantization import dequantize, quantize, quantized_constant
from litesmith.ir import Array, Builder, ConstantOp, Module, Op, Quantization, Value, dtypes
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.quantize.parameters import quant_of


def spell_as_floats(module: Module) -> None:
    """Rewrites each op on quantized types. An int32 accumulator is not rounded, since it holds the exact sum."""
    reals: dict[Value, Value] = {}

    def real(b: Builder, value: Value) -> Value:
        if value.type.quant is None:
            return value
        return reals[value] if value in reals else dequantize(b, value)

    for op in module.walk():
        if op.dialect == "tfl" or op.is_terminator or not any(v.type.quant for v in (*op.operands, *op.results)):
            continue
        b = TfBuilder.before(op)
        if isinstance(op, ConstantOp):
            stored = quantized_constant(b, op.value, quant_of(op.result))
            if stored.dtype.bits > 16:
                reals[stored] = b.constant(_without_rounding(op.value.array(), quant_of(op.result)))
            replace_op(op, [stored])
            continue
        results = _in_floats(b, op, [real(b, value) for value in op.operands])
        stored_results = [
            quantize(b, new, old.type.quant) if old.type.quant else new
            for old, new in zip(op.results, results, strict=True)
        ]
        # A broadcast constant stays a constant, so that it can become a bias.
        is_exact = op.moves_data and op.operands[0] in reals
        reals.update(
            (s, r)
            for s, r in zip(stored_results, results, strict=True)
            if s is not r and (s.dtype.bits > 16 or is_exact)
        )
        replace_op(op, stored_results)


def _in_floats(b: TfBuilder, op: Op, operands: list[Value]) -> list[Value]:
    if isinstance(op, (stablehlo.UniformQuantize, stablehlo.UniformDequantize)):
        return operands
    if isinstance(op, StorageCast):
        return [_across_storage(b, op, operands[0])]
    if op.regions:
        raise op.invalid("has a region on quantized types, which cannot be lowered")
    types = [result.type.with_dtype(dtypes.F32) if result.type.quant else result.type for result in op.results]
    return b.create(type(op), operands, dict(op.attrs), types=types).results


def _across_storage(b: TfBuilder, op: StorageCast, x: Value) -> Value:
    quant = op.result.type.quant or op.x.type.quant
    assert quant is not None
    shape = () if quant.axis is None else (-1, *[1] * (x.rank - 1 - quant.axis))
    scales, zero_points = np.reshape(quant.scales, shape), np.reshape(quant.zero_points, shape)
    if op.result.type.quant:
        return b.mul(b.sub(b.cast(x, dtypes.F32), zero_points), scales)
    return b.cast(b.round(b.add(b.div(x, scales), zero_points)), op.result.dtype)


def _without_rounding(stored: Array, quant: Quantization) -> Array:
    """The real values of a constant. A bound of 6 is restored exactly, so that ReLU6 can be matched."""
    real = quant.dequantize(stored)
    is_six = real.size and np.array_equal(quant.quantize(np.full(real.shape, 6.0)), stored)
    return np.full_like(real, 6) if is_six else real
