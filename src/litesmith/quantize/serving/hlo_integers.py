"""Spells StableHLO on quantized types as arithmetic on plain ones, which is all that TensorFlow can compile."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import stablehlo
from litesmith.dialects.stablehlo import Add, Clamp, Divide, Multiply, RoundNearestEven, Subtract
from litesmith.ir import ConstantOp, DType, Module, Op, Quantization, Type, Value, define_pass
from litesmith.ir.dtypes import F32, I8, I32
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.quantize import parameters
from litesmith.quantize.serving.hlo_builder import QuantizedHloBuilder
from litesmith.quantize.serving.xla import channel_sums


@define_pass("stablehlo-legalize-quant-to-math")
def expand_quantized_types(module: Module) -> None:
    """Replaces each quantized type by the integers that store it, and each op on one by arithmetic. Inline first."""
    blocks = [region for op in module.walk() for region in op.regions]
    values = [value for block in blocks for value in (*block.arguments, *(r for op in block for r in op.results))]
    quants = {value: value.type.quant for value in values if value.type.quant}
    for value in quants:
        value.type = Type(value.dtype, value.type.dims)
    for op in module.walk():
        if (
            op.dialect == "stablehlo"
            and not quants.keys().isdisjoint((*op.operands, *op.results))
            and not _stays(op, quants)
        ):
            results = _Expander(QuantizedHloBuilder.before(op), quants).expand(op)
            quants.update((new, quants[old]) for old, new in zip(op.results, results, strict=True) if old in quants)
            replace_op(op, results)


def _stays(op: Op, quants: dict[Value, Quantization]) -> bool:
    """Whether the op means the same on the stored integers."""
    if isinstance(op, (ConstantOp, stablehlo.GetDimensionSize)) or op.is_terminator:
        return True
    grids = {(q.scales, q.zero_points) if (q := quants.get(v)) else None for v in (*op.data_operands, *op.results)}
    if len(grids) > 1:
        return False
    is_wide_sum = isinstance(op, Add) and op.result.dtype is I32 and not any(quants[op.result].zero_points)
    return op.moves_data or is_wide_sum or isinstance(op, (stablehlo.Maximum, stablehlo.Minimum))


class _Expander:
    def __init__(self, builder: QuantizedHloBuilder, quants: dict[Value, Quantization]) -> None:
        self.b = builder
        self.quants = quants

    def expand(self, op: Op) -> list[Value]:
        b, quants = self.b, self.quants
        if isinstance(op, (stablehlo.UniformQuantize, stablehlo.UniformDequantize)):
            return [self.converted(op.operands[0], quants.get(op.operands[0]), quants.get(op.result))]
        if isinstance(op, (stablehlo.Convolution, stablehlo.DotGeneral)) and (wide := self._accumulator_type(op)):
            return [self.converted(self._accumulate(op), wide, quants.get(op.result))]
        operands = [self.converted(value, quants.get(value), None) for value in op.operands]
        types = [result.type.with_dtype(F32) if result in quants else result.type for result in op.results]
        if op.regions:
            raise op.invalid("has a region on quantized types, which cannot be expanded")
        real = b.create(type(op), operands, dict(op.attrs), types=types).results
        return [self.converted(new, None, quants.get(old)) for old, new in zip(op.results, real, strict=True)]

    def converted(self, x: Value, source: Quantization | None, target: Quantization | None) -> Value:
        """From one type to another, where None stands for real numbers."""
        b = self.b
        if (source and target and _is_same_grid(source, target)) or source == target:
            return x
        if source:
            x = self._centered(x, source, F32)
            is_one_step = target is not None and target.is_per_tensor
            scales = np.divide(source.scales, target.scales) if target and is_one_step else source.scales
            x = b.combine(Multiply, x, scales, source.axis)
        if target is None:
            return x
        if not (source and target.is_per_tensor):
            x = b.combine(Divide, x, target.scales, target.axis)
        if any(target.zero_points):
            x = b.combine(Add, x, target.zero_points, target.axis)
        low, high = (b.constant(end, F32) for end in np.clip(target.limits, -(2**31), 2**31 - 128))  # Which f32 holds.
        return b.convert(b.make(RoundNearestEven, b.make(Clamp, low, x, high)), target.storage)

    def _accumulator_type(self, op: stablehlo.Convolution | stablehlo.DotGeneral) -> Quantization | None:
        """None unless both operands are quantized, with scales that the sum does not mix."""
        left, right = self.quants.get(op.lhs), self.quants.get(op.rhs)
        if left is None or right is None or not left.is_per_tensor or max(left.storage.bits, right.storage.bits) > 8:
            return None
        summed, places = _roles(op)
        if right.axis in summed or right.block_size:
            return None
        return parameters.for_bias(left, right)._replace(axis=None if right.axis is None else places[right.axis])

    def _accumulate(self, op: stablehlo.Convolution | stablehlo.DotGeneral) -> Value:
        b, left, right = self.b, self.quants[op.lhs], self.quants[op.rhs]
        x, attrs, (summed, places) = op.lhs, dict(op.attrs), _roles(op)
        (zero,), weights = left.zero_points, op.rhs.constant
        is_simple = weights and len(places) == 1 and x.dtype is op.rhs.dtype is I8 and not any(right.zero_points)
        if weights is None or not is_simple or max(attrs.get("lhs_dilation") or (1,)) > 1:
            return b.make(
                type(op), self._centered(x, left, I32), self._centered(op.rhs, right, I32), dtype=I32, **attrs
            )
        if zero and isinstance(op, stablehlo.Convolution) and any(map(any, op.edges)):
            edges = np.zeros((x.rank, 2), int)
            edges[op.layout("input")[1:-1]] = op.edges
            low, high = map(tuple, edges.T.tolist())
            pads = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": (0,) * x.rank}
            x = b.create(stablehlo.Pad, [x, b.constant(zero, I8)], pads).result
            del attrs["padding"]
        total = b.make(type(op), x, op.rhs, dtype=I32, **attrs)
        if not zero:
            return total
        return b.combine(Subtract, total, channel_sums(weights, summed).array() * zero, *places.values())

    def _centered(self, x: Value, quant: Quantization, dtype: DType) -> Value:
        x = self.b.convert(x, dtype)
        return self.b.combine(Subtract, x, quant.zero_points, quant.axis) if any(quant.zero_points) else x


def _is_same_grid(a: Quantization, b: Quantization) -> bool:
    if (a.storage, a.axis, a.zero_points, a.limits) != (b.storage, b.axis, b.zero_points, b.limits):
        return False
    return bool(np.allclose(a.scales, b.scales, rtol=1e-6, atol=0))


def _roles(op: stablehlo.Convolution | stablehlo.DotGeneral) -> tuple[tuple[int, ...], dict[int, int]]:
    """The axes of the right operand that are summed over, and where in the result each of its others goes."""
    if isinstance(op, stablehlo.Convolution):
        *summed, outputs = op.layout("kernel")
        return tuple(summed), {outputs: op.layout("output")[-1]}
    batch, contracted = op.roles("rhs", op.rhs.rank)
    free = stablehlo.other_axes(op.rhs.rank, batch, contracted)
    places = dict(zip(free, range(op.result.rank - len(free), op.result.rank), strict=True))
    return contracted, places | {axis: place for place, axis in enumerate(batch)}
