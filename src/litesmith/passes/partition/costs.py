"""What each device can run, and at what cost: upstream's placeholder figures, or the user's measurements."""

from __future__ import annotations

import abc
import math
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from litesmith.dialects import tfl
from litesmith.errors import UsageError
from litesmith.ir import Op, Value
from litesmith.passes.legalize.forms import FORMS
from litesmith.passes.legalize.legalizer import legalize
from litesmith.passes.partition.marks import CPU, QUANTIZED, UNKNOWN, View, converts, inference_type, runs
from litesmith.targets import Target, find_target

_WEIGHTED = (tfl.Conv2D, tfl.DepthwiseConv2D, tfl.FullyConnected)
_COPYING = ("concatenation", "pack", "reshape")
_EXACT_FORMS = FORMS.exact()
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

    def adapt(self, root: Op, device: str) -> None:  # noqa: B027
        """Rewrites the ops inside `root` into forms that the device takes."""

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


class TargetCosts(CostModel):
    """Each device is a target, which says what it accepts. A target file is a device too.

    The prices are the targets' `[costs]`, rounded to f32 where upstream rounds them, to give the same digits.
    """

    targets: ClassVar[dict[str, str]] = {CPU: "litert", "GPU": "gpu", "NNAPI": "nnapi"}
    devices = tuple(targets)
    transfer_per_byte = 5.0
    transfer_fixed = 10.0
    conversion_per_element = 2.0

    def __init__(self) -> None:
        self._read: dict[str, Target] = {}

    def name_of(self, spec: str) -> str:
        return spec if spec.endswith(_TARGET_FILE) and self.target(spec) else super().name_of(spec)

    def supports(self, device: str, op: Op) -> bool:
        return op.dialect == "tfl" and (device == CPU or converts(op) or self.target(device).accepts(op))

    def op_cost(self, device: str, op: Op) -> float:
        rates = self.target(device).costs if device in self.targets or device.endswith(_TARGET_FILE) else {}
        rate, other = rates.get(op.name), rates.get("other", _UNLISTED_COST)
        if not rate:
            return other if rate is None else 0.0
        count = priced_count(op)
        cost = np.float32(_DYNAMIC_SHARE * other) if count is None else np.float32(rate) * np.float32(count)
        return float(cost * np.float32(rates.get("quantized", 1) if inference_type(op) in QUANTIZED else 1))

    def adapt(self, root: Op, device: str) -> None:
        if device != CPU:
            legalize(
                root, self.target(device), _EXACT_FORMS, selects=lambda op: runs(op) and not self.supports(device, op)
            )

    def target(self, device: str) -> Target:
        if device not in self._read:
            self._read[device] = find_target(self.targets.get(device, device))
        return self._read[device]


def priced_count(op: Op) -> int | None:
    """The op's work as `[costs]` and cost files count it, with 2 for a multiply-add; None if a shape is dynamic."""
    if op.source_name in _COPYING:
        return elements(op.operands)
    outputs = elements(op.results[:1])
    if not isinstance(op, _WEIGHTED) or not outputs:
        return outputs
    return 2 * op.work.typical_count + outputs * (op.bias is not None) if op.filter.type.is_static else None


def elements(values: Sequence[Value]) -> int | None:
    if not all(value.type.is_static for value in values):
        return None
    return sum(math.prod(value.type.static_shape) for value in values)
