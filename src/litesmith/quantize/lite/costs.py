"""What an op costs in each precision, by a fixed table, so that `auto` chooses the same on every computer."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl.quantization import Dequantize, Quantize
from litesmith.ir import Module, Op, Value
from litesmith.quantize.lite import kernels as rules

Arithmetic: TypeAlias = Literal["float", "dynamic", "int8", "int16x8"]
ARITHMETICS: tuple[Arithmetic, ...] = ("float", "dynamic", "int8", "int16x8")

NANOSECONDS = {
    "convolution": (0.022, 0.027, 0.024, 0.54),
    "dense": (0.022, 0.02, 0.02, 0.44),
    "product": (0.025, 0.025, 0.028, 0.65),
    "depthwise": (0.053, 0.053, 0.07, 2.4),
    "arithmetic": (0.16, 0.16, 0.26, 4.2),
    "reduction": (0.085, 0.085, 0.031, 4.9),
    "function": (0.41, 0.41, 0.37, 1.4),
    "softmax": (0.53, 0.53, 2.4, 6.6),
    "copy": (0.17, 0.17, 0.047, 0.5),
    "conversion": (0.08, 0.08, 0.16, 1.2),
}
"""For each multiply-add or element, in the order of `ARITHMETICS`.

Measured by benchmarks/quantization_costs.py in LiteRT 2.4 on one core of an AMD EPYC (Zen 3, AVX2).
"""

_UNKNOWN_EXTENT = 32


def size_of(value: Value) -> int:
    """In elements. A dynamic batch counts as 1, and any other dynamic size as a typical one."""
    sizes = value.type.sizes or ()
    return math.prod(size if size >= 0 else _UNKNOWN_EXTENT if axis else 1 for axis, size in enumerate(sizes))


def work_of(op: Op) -> tuple[str, int]:
    """The op's row of the table, and how many multiply-adds or elements it handles."""
    if isinstance(op, tfl.Affine) and op.filter.type.is_static:
        kind = {tfl.FullyConnected: "dense", tfl.DepthwiseConv2D: "depthwise"}.get(type(op), "convolution")
        transposes = isinstance(op, tfl.TransposedConvolution)
        channels = op.filter.type.static_shape[op.input_axis if transposes else op.output_axis]
        return kind, size_of(op.x if transposes else op.result) * size_of(op.filter) // max(channels, 1)
    if isinstance(op, tfl.BatchMatMul):
        depth = (op.x.type.sizes or (1, 1))[-2 if op.adj_x else -1]
        return "product", size_of(op.result) * (depth if depth >= 0 else _UNKNOWN_EXTENT)
    if op.regions or not op.results or not op.operands or rules.is_constant(op.result):
        return "copy", 0
    if isinstance(op, (Quantize, Dequantize)):
        return "conversion", size_of(op.result)
    if isinstance(op, (common.Reduction, tfl.Pool)):
        return "reduction", size_of(op.operands[0])
    if isinstance(op, common.AlongLastAxis):
        return "softmax", size_of(op.result)
    kind = "arithmetic" if isinstance(op, common.Binary) else "function" if op.is_elementwise else "copy"
    return kind, 0 if isinstance(op, tfl.Reshape) else size_of(op.result)


def cost_of(op: Op, arithmetic: Arithmetic) -> float:
    kind, count = work_of(op)
    return count * NANOSECONDS[kind][ARITHMETICS.index(arithmetic)]


def conversion_cost(value: Value, arithmetic: Arithmetic) -> float:
    return size_of(value) * NANOSECONDS["conversion"][ARITHMETICS.index(arithmetic)]


def arithmetic_of(op: Op) -> Arithmetic:
    """What an op of a finished module computes in."""
    # An op with no result stores what it is given, such as a variable's first value.
    tensors = [value for value in (*op.operands, *op.results) if value.constant is None or not op.results]
    if widths := {value.dtype.bits for value in tensors if value.type.quant}:
        return "int16x8" if 16 in widths else "int8"
    return "dynamic" if rules.is_heavy(op) and any(value.type.quant for value in op.operands) else "float"


def total_cost(module: Module) -> float:
    """In nanoseconds. A loop's body counts once."""
    return sum(cost_of(op, arithmetic_of(op)) for op in module.walk())
