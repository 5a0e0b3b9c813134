"""What a runtime or a device can run."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple, TypeAlias

from litesmith.ir import DType, Op, Type, Unknown, Work
from litesmith.ir.types import NONE
from litesmith.ir.work import WorkKind
from litesmith.targets import operands
from litesmith.targets.features import FEATURES, uses
from litesmith.targets.operands import ARITHMETICS, Arithmetic, arithmetic_of, type_name
from litesmith.targets.tuning import PLAIN, XNNPACK, Tuning
from litesmith.targets.versions import Release, version_of

DeviceName: TypeAlias = Literal["gpu", "micro", "vela"]
"""The runtimes, besides LiteRT's CPU kernels, that the check can use. `driver/on_target.py` says which is which."""

ANY_TYPE = "*"
NO_LIMIT = 64
_NANOSECONDS_PER_OP = 50.0  # Nominal. Of two forms with little work, it favours the one with fewer ops.
_INTEGERS: tuple[Arithmetic, ...] = ("int8", "int16x8")
_NOTHING: Mapping[str, int] = MappingProxyType({})


class Kernel(NamedTuple):
    """What one operator takes. Types are spelt as `type_name` does; None means any."""

    types: Mapping[str, tuple[str, ...]] | None = None  # Of the data -> those of the weights or result, or all.
    rank: Mapping[str, int] = _NOTHING  # By the data's type, or for `ANY_TYPE`.
    broadcast_rank: Mapping[str, int] = _NOTHING  # Where the operands differ in shape.
    indices: tuple[str, ...] = ("i32",)
    constant_indices: bool = False
    least_rank: int = 0
    most_inputs: int | None = None
    version: int | None = None  # The highest version of the operator.
    without: tuple[str, ...] = ()  # Keys of `FEATURES`.


class Target(NamedTuple):
    """A runtime or a device. Ops are named as in the IR: `tfl.add`."""

    name: str
    kernels: Mapping[str, Kernel]
    runtime: Release | None = None  # No op may need a later one.
    rank: int = NO_LIMIT
    dynamic_shapes: bool = True
    flex: bool = True  # Whether the Flex delegate can be linked in.
    custom_ops: tuple[str, ...] = ()  # Those that the runtime has kernels for.
    xnnpack: bool = False
    resizes_subgraphs: bool = True  # Whether its delegate notices that a loop's or a branch's sizes have changed.
    static_arena: bool = False  # Whether all memory is planned ahead, in one block.
    nanoseconds: Mapping[WorkKind, tuple[float, ...]] = MappingProxyType({})  # For a step, by `ARITHMETICS`.
    costs: Mapping[str, float] = MappingProxyType({})  # For placement, in upstream's unit.
    device: DeviceName | None = None  # Where the check also runs the file.
    prefers: str | None = None  # A stricter target, whose forms are used wherever it has some.
    shared_outputs: bool = True  # Whether an output may also be an input, another output, or an op's operand.
    float16: bool = False  # Whether it computes float32 models in float16.
    npu: Target | None = None  # An integer accelerator that takes over each op that it accepts. The rest is the CPU's.
    native_dilation: int | None = None  # An NPU fills a filter with zeros to reach a larger one.
    device_settings: Mapping[str, str] = MappingProxyType({})

    @property
    def tuning(self) -> Tuning:
        return XNNPACK if self.xnnpack else PLAIN

    def before_quantization(self) -> Target:
        """The same, but taking any QUANTIZE and DEQUANTIZE, which the quantizer has yet to absorb, and any outputs."""
        kernels = {**self.kernels, "tfl.quantize": Kernel(), "tfl.dequantize": Kernel()}
        return self._replace(kernels=kernels, shared_outputs=True, npu=self.npu and self.npu._with_floats())

    def _with_floats(self) -> Target:
        """The same, but also taking each float op that it will take once that is quantized."""

        def widened(kernel: Kernel) -> Kernel:
            if kernel.types is None or (seconds := kernel.types.get("qi8")) is None:
                return kernel
            return kernel._replace(types={**kernel.types, "f32": seconds and (*seconds, "f32")})

        return self._replace(kernels={op: widened(each) for op, each in self.kernels.items()}).before_quantization()

    def runner_of(self, op: str) -> Target:
        """The NPU if it has the operator, and else this target."""
        return self.npu if self.npu is not None and self.npu.has(op) else self

    def has(self, op: str) -> bool:
        return op in self.kernels

    def takes(self, op: str, data: Type | DType | str, second: Type | DType | str | None = None) -> bool:
        """Whether `op` has a kernel for this type of data, and of weights or result if that is given."""
        kernel = self.kernels.get(op)
        if kernel is None or kernel.types is None:
            return kernel is not None
        seconds = kernel.types.get(_spelt(data))
        return seconds is not None and (not seconds or second is None or _spelt(second) in seconds)

    def max_rank(self, op: str, data: Type | DType | str = "f32", *, broadcast: bool = False) -> int:
        """The highest rank of the op's operands and results."""
        kernel, name = self.kernels.get(op, Kernel()), _spelt(data)
        tables = (kernel.rank, kernel.broadcast_rank) if broadcast else (kernel.rank,)
        return min(self.rank, *(table.get(name, table.get(ANY_TYPE, NO_LIMIT)) for table in tables))

    def accepts(self, op: Op) -> bool:
        return self.why_not(op) is None

    def cost(self, op: Op, arithmetic: Arithmetic | None = None) -> float:
        """An estimate of the op's nanoseconds, in `arithmetic` or else as it is. It is the same on every computer."""
        if not op.operands or op.is_terminator:
            return 0.0
        if op.name == "tfl.dequantize" and op.operands[0].constant is not None and not self.static_arena:
            return 0.0  # It runs once. A static arena reuses the result's memory, so there it runs in every call.
        if self.npu is not None and self.npu.has(op.name) and (arithmetic or arithmetic_of(op)) in _INTEGERS:
            return self.npu.cost(op, arithmetic)
        try:
            work = op.work
        except Unknown:
            return _NANOSECONDS_PER_OP
        return _NANOSECONDS_PER_OP + self.cost_of_work(work, arithmetic or arithmetic_of(op))

    def total_cost(self, root: Op) -> float:
        """The nanoseconds of all ops inside `root`. A loop's body counts once."""
        return sum(map(self.cost, root.walk()))

    def cost_of_work(self, work: Work, arithmetic: Arithmetic) -> float:
        if work.kind == "depthwise" and isinstance(work.depth, int) and arithmetic != "int16x8":  # Not XNNPACK's.
            work = work._replace(depth=self.tuning.charged_taps(work.depth))
        return work.typical_count * self.nanoseconds[work.kind][ARITHMETICS.index(arithmetic)]

    def why_not(self, op: Op) -> str | None:
        """Why this target cannot run a tfl op, as a whole sentence; or None if it can."""
        if op.is_terminator or (op.results and (op.result.constant is not None or op.result.type == NONE)):
            return None
        if self.npu is not None and self.npu.accepts(op):
            return None
        kernel = self.kernels.get(op.name)
        if kernel is None:
            return f"{self.name} has no {operator_name(op)} operator"
        lack = self._lack_of_type(op, kernel) or self._lack_of_shape(op, kernel) or self._lack_of_feature(op, kernel)
        if lack:
            return f"{operator_name(op)} on {self.name} does not take {lack}"
        if kernel.version is not None and (number := version_of(op).number) > kernel.version:
            return f"{self.name} lacks version {number} of {operator_name(op)}, and has only up to {kernel.version}"
        if self.runtime is not None and (version := version_of(op)).runtime > self.runtime:
            needed = ".".join(map(str, version.runtime[:2]))
            return f"{self.name} lacks version {version.number} of {operator_name(op)}, which came with {needed}"
        return None

    def _lack_of_type(self, op: Op, kernel: Kernel) -> str | None:
        data, second = operands.data_type(op), operands.second_type(op)
        if data is not None and kernel.types is not None and not self.takes(op.name, data, second):
            if second is not None and (seconds := kernel.types.get(type_name(data))):
                return f"{type_name(data)} with {type_name(second)}, only with {', '.join(seconds)}"
            return f"{type_name(data)}, only {', '.join(kernel.types)}"
        indices = operands.index_type(op)
        if indices is not None and type_name(indices) not in kernel.indices:
            return f"{type_name(indices)} indices or sizes, only {', '.join(kernel.indices)}"
        return None

    def _lack_of_shape(self, op: Op, kernel: Kernel) -> str | None:
        if not self.dynamic_shapes:
            for value in op.results:
                if not value.type.is_static and not value.dtype.is_handle:
                    return f"sizes that are known only at run time, as in {value.type}"
        if kernel.constant_indices and not operands.has_constant_indices(op):
            return "indices or sizes that are computed at run time"
        if kernel.least_rank and (rank := operands.highest_rank(op)) < kernel.least_rank:
            return f"rank {rank}, only {kernel.least_rank} or more"
        if kernel.rank or kernel.broadcast_rank or self.rank < NO_LIMIT:
            data, rank = operands.data_type(op) or "f32", operands.highest_rank(op)
            if rank > (most := self.max_rank(op.name, data)):
                return f"rank {rank}, only up to {most}"
            if rank > (most := self.max_rank(op.name, data, broadcast=True)) and operands.broadcasts(op):
                return f"a broadcast of rank {rank}, only up to {most}" if most else FEATURES["broadcast"].what
        return None

    def _lack_of_feature(self, op: Op, kernel: Kernel) -> str | None:
        if kernel.most_inputs is not None and len(op.operands) > kernel.most_inputs:
            return f"{len(op.operands)} inputs, only up to {kernel.most_inputs}"
        return next((FEATURES[feature].what for feature in kernel.without if uses(op, feature)), None)


def operator_name(op: Op) -> str:
    """As LiteRT's own messages spell it: `CONV_2D`."""
    return op.source_name.upper()


def _spelt(type: Type | DType | str) -> str:
    return type if isinstance(type, str) else type_name(type)
