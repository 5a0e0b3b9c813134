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
from litesmith.targets import Target, find_target

_WEIGHTED = ("conv_2d", "depthwise_conv_2d", "fully_connected")
_COPYING = ("concatenation", "pack", "reshape")
_TARGETS = {CPU: "litert", "GPU": "gpu", "NNAPI": "nnapi"}
_TARGET_FILE = ".toml"
_DYNAMIC_SHARE = 0.01  # An op of dynamic shape costs this much of one that has no price.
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

    def resolve(self, specs: Sequence[str]) -> list[str]:
        """The devices that the user named, in their order of preference, and the CPU."""
        return list(dict.fromkeys([*(self.name_of(spec.strip()) for spec in specs or [""]), CPU]))

    def name_of(self, spec: str) -> str:
        if spec.upper() not in self.devices:
            problem = f"there is no device '{spec}'" if spec else "no devices were given"
            raise UsageError(problem, hint=f"choose from {', '.join(self.devices)}, or describe yours in a cost file")
        return spec.upper()


class UpstreamCosts(CostModel):
    """The `[costs]` of the targets: placeholders, rounded to f32 where upstream rounds them, to give the same digits.

    A device may also be a target file, which then says what it supports too.
    """

    devices = tuple(_TARGETS)
    transfer_per_byte = 5.0
    transfer_fixed = 10.0
    conversion_per_element = 2.0

    def __init__(self) -> None:
        self._targets: dict[str, Target] = {}

    def name_of(self, spec: str) -> str:
        return spec if spec.endswith(_TARGET_FILE) and self._target(spec) else super().name_of(spec)

    def supports(self, device: str, op: Op) -> bool:
        if op.dialect != "tfl" or converts(op) or device in (CPU, "NNAPI"):
            return op.dialect == "tfl"
        if device != "GPU":
            return self._target(device).why_not(op) is None
        is_float = not any(value.type.quant for value in op.operands) and inference_type(op) == FLOAT
        return is_float and op.name in self._target(device).costs

    def op_cost(self, device: str, op: Op) -> float:
        rates = self._target(device).costs if device in _TARGETS or device.endswith(_TARGET_FILE) else {}
        rate, other = rates.get(op.name), rates.get("other", _UNLISTED_COST)
        if not rate:
            return other if rate is None else 0.0
        count = work(op)
        cost = np.float32(_DYNAMIC_SHARE * other) if count is None else np.float32(rate) * np.float32(count)
        return float(cost * np.float32(rates.get("quantized", 1) if inference_type(op) in QUANTIZED else 1))

    def _target(self, device: str) -> Target:
        if device not in self._targets:
            self._targets[device] = find_target(_TARGETS.get(device, device))
        return self._targets[device]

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
    if op.source_name in _COPYING:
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
