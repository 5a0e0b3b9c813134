"""What LiteRT's quantization spec asks of each op, and which of those ops a target has."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from litesmith.dialects import tfl
from litesmith.dialects.tfl import control
from litesmith.dialects.tfl.quantization import Dequantize
from litesmith.ir import Array, DType, Module, Op, Quantization, Value, dtypes
from litesmith.quantize.parameters import with_signedness
from litesmith.quantize.recipe import Precision
from litesmith.targets import Target
from litesmith.targets.operands import type_name

Use: TypeAlias = tuple[Op, int]
"""An op, and the position of one of its operands."""

Plan: TypeAlias = Callable[[Op], Precision]


def _names(text: str) -> frozenset[str]:
    return frozenset(f"tfl.{name}" for name in text.split())


MOVERS = _names(
    "batch_to_space_nd broadcast_to concatenation depth_to_space dynamic_update_slice expand_dims fill gather gather_nd"
    " mirror_pad pack pad padv2 reshape resize_nearest_neighbor reverse_sequence reverse_v2 select select_v2 slice"
    " space_to_batch_nd space_to_depth split split_v squeeze strided_slice tile transpose unpack"
)
"""Ops that only copy elements."""

SAME_SCALE = MOVERS | _names(
    "average_pool_2d max_pool_2d maximum minimum reduce_max reduce_min resize_bilinear topk_v2"
)
BOUNDED_BY_INPUT = _names("mean relu relu6 relu_0_to_1 relu_n1_to_1")
READERS = _names("arg_max arg_min rank shape")
"""Ops with no real result, which give the same answer on integers."""

_FREE_SCALE = BOUNDED_BY_INPUT | _names(
    "abs add batch_matmul conv_2d depthwise_conv_2d elu exp fully_connected gelu hard_swish leaky_relu log mul prelu"
    " rsqrt sqrt squared_difference sub sum transpose_conv"
)
_FIXED_OUTPUTS = {
    "tfl.logistic": (1 / 256, -128),
    "tfl.softmax": (1 / 256, -128),
    "tfl.tanh": (1 / 128, 0),
    "tfl.l2_normalization": (1 / 128, 0),
    "tfl.log_softmax": (16 / 256, 127),
}
RECURRENT = _names("lstm rnn unidirectional_sequence_lstm unidirectional_sequence_rnn")
_STORAGE = {8: dtypes.I8, 16: dtypes.I16}


def is_real(value: Value) -> bool:
    return value.dtype is dtypes.F32


def real_operands(op: Op) -> list[tuple[int, Value]]:
    return [(index, value) for index, value in enumerate(op.operands) if is_real(value)]


def real_results(op: Op) -> list[Value]:
    return [value for value in op.results if is_real(value)]


def definitions(module: Module) -> Iterator[Value]:
    """Every result and every region's argument, in order."""
    for op in module.walk():
        for region in op.regions:
            yield from region.arguments
        yield from op.results


def integers_behind(value: Value) -> Value | None:
    """The quantized value that `value` is the dequantized form of."""
    cast = value.made_by(Dequantize)
    return cast.x if cast is not None and cast.x.type.quant else None


def real_constant(value: Value) -> Array | None:
    """The numbers of a constant, even if it is stored as integers."""
    source = integers_behind(value) or value
    if source.constant is None or source.constant.is_elided:
        return None
    return source.type.quant.dequantize(source.array) if source.type.quant else source.array


def is_constant(value: Value) -> bool:
    data = (integers_behind(value) or value).constant
    return data is not None and not data.is_elided


def is_heavy(op: Op) -> bool:
    """Whether it multiplies matrices."""
    return isinstance(op, (tfl.Affine, tfl.BatchMatMul)) or op.name in RECURRENT


def passes_type_on(op: Op) -> bool:
    """Whether its results have the type of its one real operand."""
    return op.name in SAME_SCALE and len(real_operands(op)) == 1


def fixed_output(op: Op, storage: DType) -> Quantization | None:
    """The result type that the kernel insists on, if any."""
    if op.name not in _FIXED_OUTPUTS:
        return None
    if storage.bits == 16:
        return Quantization(storage, (1 / 32768,), (0,))
    scale, zero_point = _FIXED_OUTPUTS[op.name]
    return with_signedness(Quantization(dtypes.I8, (scale,), (zero_point,)), signed=storage.kind == "int")


def bias_position(op: tfl.Affine) -> int:
    return 3 if isinstance(op, tfl.TransposedConvolution) else 2


def weight_axes(op: Op) -> dict[int, int]:
    """The positions of the operands that are weights if they are constant, each with its axis of output channels."""
    if isinstance(op, tfl.Affine):
        return {1: op.output_axis}
    if isinstance(op, tfl.BatchMatMul) and op.y.type.dims:
        return {1: op.y.rank - 1 - op.adj_y}
    if op.name in RECURRENT:
        matrices = (1, 2) if op.name.endswith("rnn") else (*range(1, 9), 16)
        return {index: 0 for index, _ in real_operands(op) if index in matrices}
    return {1: 0} if op.name == "tfl.embedding_lookup" else {}


def is_tabulable(op: Op) -> bool:
    """Whether it is a function of one real number, so that a table of 256 entries can stand for it."""
    varying = {value for value in op.operands if not is_constant(value)}
    return (
        op.is_elementwise
        and len(varying) == 1
        and all(map(is_real, op.operands))
        and op.result.dtype in (dtypes.F32, dtypes.BOOL)
        and all(value in varying or value.type.size == 1 for value in op.operands)
        and op.result.type.dims == next(iter(varying)).type.dims
    )


class Carrier(NamedTuple):
    """A loop's variable, a branch's result or a model's variable: what is handed in, and where it comes out."""

    owner: Op
    uses: list[Use]
    values: list[Value]


def carriers(root: Op) -> Iterator[Carrier]:
    """Those of real numbers."""
    variables: dict[object, Carrier] = {}
    escaped = set()
    for op in root.walk():
        if isinstance(op, control.While):
            for index, _ in real_operands(op):
                values = [op.body.arguments[index], op.condition.arguments[index], op.results[index]]
                yield Carrier(op, [(op, index), (op.body.terminator, index)], values)
        elif isinstance(op, control.If):
            for index, result in enumerate(op.results):
                if is_real(result):
                    yield Carrier(op, [(region.terminator, index) for region in op.regions], [result])
        elif isinstance(op, control.VarHandle):
            carrier = variables.setdefault(op.key, Carrier(op, [], []))
            for user in op.result.users:
                if isinstance(user, control.AssignVariable) and is_real(user.value):
                    carrier.uses.append((user, 1))
                elif isinstance(user, control.ReadVariable) and is_real(user.result):
                    carrier.values.append(user.result)
                else:
                    escaped.add(op.key)
            if op.initial_value is not None:
                escaped.add(op.key)
    yield from (carrier for key, carrier in variables.items() if key not in escaped and carrier.values)


class Kernels(NamedTuple):
    """The quantized kernels of a target. Without `signed`, 8-bit tensors are the older uint8."""

    target: Target
    signed: bool = True

    def storage(self, bits: int) -> DType:
        return _STORAGE[bits] if self.signed or bits != 8 else dtypes.U8

    def has_integer(self, op: Op, storage: DType) -> bool:
        if op.name not in SAME_SCALE and op.name not in _FREE_SCALE and op.name not in _FIXED_OUTPUTS:
            return op.name in READERS and self.target.takes(op.name, f"q{type_name(storage)}")
        if (
            isinstance(op, tfl.Fusable)
            and op.activation != "NONE"
            and isinstance(op, (tfl.Concat, tfl.L2Normalization))
        ):
            return False
        data = f"q{type_name(storage)}"
        rank = max(len(value.type.dims or ()) for value in (*op.operands, *op.results))
        return self.target.takes(op.name, data) and rank <= self.target.max_rank(op.name, data)

    def has_table(self, op: Op, storage: DType) -> bool:
        return storage is dtypes.I8 and is_tabulable(op) and self.target.takes("tfl.cast", "qi8", "i32")

    def computes(self, op: Op, bits: int) -> bool:
        return self.has_integer(op, self.storage(bits)) or self.has_table(op, self.storage(bits))

    def has_hybrid(self, op: Op, weights: DType = dtypes.I8) -> bool:
        """Whether a kernel takes floats beside integer weights, and quantizes the floats as it runs."""
        if not weight_axes(op) or not self.target.takes(op.name, "f32", f"q{type_name(weights)}"):
            return False
        return not isinstance(op, tfl.Conv2D) or (op.x.type.dims or (0,))[-1] == op.filter_shape[-1]

    @property
    def dequantizes_per_channel(self) -> bool:
        return "per_channel" not in self.target.kernels["tfl.dequantize"].without

    def has_per_channel(self, op: Op) -> bool:
        """Whether the kernel takes a scale for each output channel."""
        if isinstance(op, tfl.FullyConnected):
            return self.signed and (self.target.runtime is None or self.target.runtime >= (2, 17))
        return self.signed and (isinstance(op, tfl.Affine) or not is_heavy(op))
