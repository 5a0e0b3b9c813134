"""What each device can run, and at what cost: upstream's placeholder figures, or the user's measurements."""

from __future__ import annotations

import abc
import math
from collections.abc import Iterable, Sequence

import numpy as np

from litesmith.errors import UsageError
from litesmith.ir import Op, Patterns, Value
from litesmith.ir.types import NONE
from litesmith.passes.placement import rewrites
from litesmith.passes.placement.marks import CPU, FLOAT, QUANTIZED, UNKNOWN, View, converts, inference_type, runs

_WEIGHTED = ("conv_2d", "depthwise_conv_2d", "fully_connected")
_ARITHMETIC = (*_WEIGHTED, "add", "mul")
_COPYING = ("concatenation", "reshape")
_FREE_ON_GPU = (
    "abs", "average_pool_2d", "cos", "custom", "div", "exp", "hard_swish", "log", "logistic", "max_pool_2d", "maximum",
    "mean", "minimum", "mirror_pad", "pad", "pow", "prelu", "relu", "relu6", "rsqrt", "sin", "slice", "softmax",
    "space_to_depth", "sqrt", "square", "squared_difference", "strided_slice", "tanh", "transpose", "transpose_conv",
)  # fmt: skip
_CPU_RATES = dict.fromkeys(_ARITHMETIC, 1.0) | dict.fromkeys((*_COPYING, "pack"), 0.5)
_GPU_RATES = dict.fromkeys((*_ARITHMETIC, *_COPYING), 0.2) | dict.fromkeys(_FREE_ON_GPU, 0.0)
_QUANTIZED_FACTOR = np.float32(0.3)
_NNAPI_ADVANTAGE = 5
_DYNAMIC_COST = 10_000.0
_UNLISTED_COST = 1_000_000.0


class CostModel(abc.ABC):
    devices: Sequence[str]
    transfer_per_byte: float
    transfer_fixed: float
    conversion_per_element: float

    @abc.abstractmethod
    def supports(self, device: str, op: Op) -> bool: ...

    @abc.abstractmethod
    def op_cost(self, device: str, op: Op) -> float: ...

    def rewrites(self, device: str) -> Patterns | None:
        """What turns ops into forms that the device likes."""
        return None

    def ops_cost(self, device: str, ops: Iterable[Op]) -> float:
        return sum(self.op_cost(device, op) for op in ops if runs(op) and not converts(op))

    def crossing_cost(self, source: View, destination: View, tensors: Sequence[Value]) -> float:
        """Of handing tensors from one subgraph to another. Those of dynamic shape count as empty."""
        sizes = [(elements([value]) or 0, value.dtype.bits if value.dtype.kind != "bool" else 1) for value in tensors]
        cost = 0.0
        if source.device != destination.device:
            cost += self.transfer_per_byte * sum(size * bits for size, bits in sizes) / 8 + self.transfer_fixed
        types = {source.inference_type, destination.inference_type}
        if len(types) == 2 and UNKNOWN in types:
            cost += _UNLISTED_COST
        elif len(types) == 2 and types.intersection(QUANTIZED):
            cost += self.conversion_per_element * sum(size for size, _ in sizes)
        return cost

    def resolve(self, specs: Iterable[str]) -> list[str]:
        """The devices that the user named, in their order of preference, and the CPU."""
        names = [spec.strip().upper() for spec in specs]
        for name in names or [""]:
            if name not in self.devices:
                problem = f"there is no device '{name}'" if name else "no devices were given"
                raise UsageError(
                    problem, hint=f"choose from {', '.join(self.devices)}, or describe yours in a cost file"
                )
        return list(dict.fromkeys([*names, CPU]))


class UpstreamCosts(CostModel):
    """Placeholders, not measurements. They are rounded to f32 where upstream rounds them, to give the same digits."""

    devices = (CPU, "GPU", "NNAPI")
    transfer_per_byte = 5.0
    transfer_fixed = 10.0
    conversion_per_element = 2.0

    def supports(self, device: str, op: Op) -> bool:
        if device != "GPU":
            return op.dialect == "tfl"
        is_float = not any(value.type.quant for value in op.operands) and inference_type(op) == FLOAT
        return converts(op) or (op.dialect == "tfl" and op.source_name in _GPU_RATES and is_float)

    def op_cost(self, device: str, op: Op) -> float:
        if device == "NNAPI":
            return self.op_cost(CPU, op) / _NNAPI_ADVANTAGE
        rate = {CPU: _CPU_RATES, "GPU": _GPU_RATES}.get(device, {}).get(op.source_name)
        if not rate:
            return _UNLISTED_COST if rate is None else 0.0
        count = work(op)
        cost = np.float32(_DYNAMIC_COST) if count is None else np.float32(rate) * np.float32(count)
        return float(cost * _QUANTIZED_FACTOR if device == CPU and inference_type(op) in QUANTIZED else cost)

    def rewrites(self, device: str) -> Patterns | None:
        return {"GPU": rewrites.FOR_GPU, "NNAPI": rewrites.FOR_NNAPI}.get(device)


def cost_model(file: str) -> CostModel:
    """The costs in `file`; without one, upstream's."""
    if not file:
        return UpstreamCosts()
    from litesmith.passes.placement.measured import MeasuredCosts

    return MeasuredCosts(file)


def work(op: Op) -> int | None:
    """What an op's cost is proportional to; None if a shape is dynamic."""
    if op.source_name in (*_COPYING, "pack"):
        return elements(op.operands)
    outputs = elements(op.results[:1])
    if op.source_name not in _WEIGHTED or not outputs:
        return outputs
    weights = elements(op.operands[1:2])
    has_bias = len(op.operands) > 2 and op.operands[2].type != NONE
    return weights and 2 * weights * (outputs // op.result.type.static_shape[-1]) + outputs * has_bias


def elements(values: Sequence[Value]) -> int | None:
    if not all(value.type.is_static for value in values):
        return None
    return sum(math.prod(value.type.static_shape) for value in values)
