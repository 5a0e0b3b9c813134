"""The memory that LiteRT Micro needs to run a model.

Its arena has a head, in which tensors that are never alive together share bytes, and a tail of records that stay.
The head follows its greedy planner, or an offline plan in the file. The records' sizes were measured on a 64-bit
build; a 32-bit one needs less.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from litesmith.dialects.tfl.base import is_state
from litesmith.formats.tflite.builtins import BY_OP_NAME
from litesmith.formats.tflite.schema import OFFLINE_PLAN_ATTR
from litesmith.ir import Block, Call, Module, Op, Type, Value
from litesmith.ir.dtypes import I4, I16
from litesmith.ir.types import NONE
from litesmith.targets.memory_plan import Buffer, bytes_in_use, end_of, greedy_offsets, searched_offsets

_Key: TypeAlias = tuple[Block | Op, Value] | Op
"""A value with the subgraph or the loop that has a tensor for it, or an op for its scratch memory."""

ALIGNMENT = 16
TENSOR_RECORD = 24

_INTERPRETER = 512
_INPUT_OR_OUTPUT = 64
_ITS_QUANTIZATION = 32
_VARIABLE = 48
_OPERATOR = 64
_USUAL_KERNEL = 32
_KERNELS = {
    "add": 88, "average_pool_2d": 80, "batch_matmul": 96, "concatenation": 104, "conv_2d": 128,
    "depthwise_conv_2d": 128, "elu": 272, "fully_connected": 112, "max_pool_2d": 80, "mean": 72, "mul": 56, "pad": 72,
    "reduce_max": 72, "reduce_min": 72, "slice": 0, "softmax": 96, "squared_difference": 120, "strided_slice": 120,
    "sub": 72, "sum": 72, "transpose": 8, "transpose_conv": 120, "unidirectional_sequence_lstm": 800,
    "cast": 24, "gather": 16, "padv2": 72, "prelu": 72, "select_v2": 8, "split": 16, "sqrt": 8, "tanh": 16,
    **dict.fromkeys(("arg_max", "arg_min", "depth_to_space", "dynamic_update_slice", "exp", "floor", "log"), 0),
    **dict.fromkeys(("maximum", "minimum", "neg", "reverse_v2", "round", "square", "unpack"), 0),
}  # fmt: skip
_PER_CHANNEL = 8
_SOFTMAX_TABLES = 2080
_PLANNED_TENSOR, _PLANNED_BUFFER, _PREPARING = 32, 40, 1536  # While the interpreter starts.
_RECORDS_MARGIN = 1.05


def arena_bytes(module: Module) -> int:
    """An estimate of the whole arena. A size that is known only at run time counts as 1."""
    return head_bytes(module) + record_bytes(module)


def safe_arena_bytes(module: Module) -> int:
    """The estimate with a margin for its error, and with room in the head for what the runtime needs to plan it."""
    tensors = {value for op in module.walk() for value in (*op.operands, *op.results) if value.type != NONE}
    channels = max((len(value.type.quant.scales) for value in tensors if value.type.quant), default=0)
    planning = sum(_PLANNED_TENSOR + _PLANNED_BUFFER * (value.constant is None) for value in tensors)
    head = max(head_bytes(module), max(planning, _PER_CHANNEL * channels) + _PREPARING)
    return _aligned(head + math.ceil(record_bytes(module) * _RECORDS_MARGIN))


def head_bytes(module: Module) -> int:
    if plan := offline_plan(module):
        return plan.size
    return max(planned_bytes(function.body, function.body.ops()[:-1]) for function in module.functions)


def record_bytes(module: Module) -> int:
    """The tail of the arena."""
    edges = [value for function in module.entries[:1] for value in (*function.arguments, *function.body.results)]
    return (
        _INTERPRETER
        + sum(_INPUT_OR_OUTPUT + _ITS_QUANTIZATION * bool(value.type.quant) for value in edges)
        + sum(_records(function.body) for function in module.functions)
        + sum(_variables(module).values())
    )


def planned_bytes(block: Block, ops: Sequence[Op]) -> int:
    """The head of the arena that the runtime plans, if the block's ops run in this order."""
    buffers = list(_Lives.of(block, ops).buffers().values())
    return end_of(buffers, greedy_offsets(buffers))


class OfflinePlan(NamedTuple):
    """The offset of each tensor in the head. The runtime puts scratch memory and handles into the gaps."""

    offsets: dict[Value, int]
    size: int


def offline_plan(module: Module) -> OfflinePlan | None:
    """The plan that the module's file holds: one if the module asks for it, and it beats the runtime's own.

    Models with subgraphs get no plan.
    """
    if OFFLINE_PLAN_ATTR not in module.attrs or len(module.functions) != 1:
        return None
    body = module.functions[0].body
    if any(op.regions or isinstance(op, Call) for op in body):
        return None
    apart = _Lives.of(body, body.ops()[:-1]).buffers()
    shared, owners = _in_place(apart)
    found = dict(zip(shared, searched_offsets(tuple(shared.values())), strict=True))
    fixed = [found[owners[key]] if _tensor_of(key) else None for key in apart]
    buffers = list(apart.values())
    size = end_of(buffers, offsets := greedy_offsets(buffers, fixed))
    if size >= end_of(buffers, greedy_offsets(buffers)):
        return None
    return OfflinePlan({value: at for key, at in zip(apart, offsets, strict=True) if (value := _tensor_of(key))}, size)


def _tensor_of(key: _Key) -> Value | None:
    """The value, if a plan may place it. Handles and states are the runtime's own."""
    return key[1] if isinstance(key, tuple) and key[1].dtype.bits and not is_state(key[1]) else None


def _in_place(apart: dict[_Key, Buffer]) -> tuple[dict[_Key, Buffer], dict[_Key, _Key]]:
    """The buffers that are left when results take their operands' bytes, and for each key the one that it uses.

    Only the kernels of RESHAPE and DYNAMIC_UPDATE_SLICE provide for that. The second must be its operand's last reader.
    """
    shared: dict[_Key, Buffer] = {}
    owners: dict[_Key, _Key] = {}
    placed: dict[Value, _Key] = {}
    for key, buffer in apart.items():
        owner, value = key, _tensor_of(key)
        if value and (op := value.producer) and op.operands and (source := placed.get(op.operands[0])):
            is_last = shared[source].last == buffer.first and source not in map(placed.get, op.operands[1:])
            if op.name == "tfl.reshape" or (op.name == "tfl.dynamic_update_slice" and is_last):
                owner = source
        known = shared.get(owner, buffer)
        shared[owner], owners[key] = known._replace(last=max(known.last, buffer.last)), owner
        if value:
            placed[value] = owner
    return shared, owners


def fullest_step(module: Module) -> list[tuple[Value | Op, int]]:
    """The tensors, and the op with scratch memory, that are in the head when it holds most; the largest first."""
    body = module.entries[0].body
    buffers = _Lives.of(body, body.ops()[:-1]).buffers()
    if offline_plan(module):
        buffers, _ = _in_place(buffers)
    in_use = bytes_in_use(list(buffers.values()))
    step = in_use.index(max(in_use))
    held = [(key, buffer.size) for key, buffer in buffers.items() if buffer.first <= step <= buffer.last]
    return sorted(((key[1] if isinstance(key, tuple) else key, size) for key, size in held), key=lambda each: -each[1])


def tensor_bytes(value: Value) -> int:
    return 0 if value.constant is not None or value.type == NONE else _aligned(type_bytes(value.type))


def values_used_by(op: Op) -> list[Value]:
    return list(dict.fromkeys(op.operands + op.captured()))


def _passed_in(op: Op) -> list[Value]:
    """What the op's regions use from around it. In the file, each subgraph has an input of its own for that."""
    return [value for value in dict.fromkeys(op.captured()) if value.constant is None and value.dtype.bits]


class _Lives:
    """The first and the last step at which each tensor of the file, and each op's scratch memory, is in use."""

    def __init__(self) -> None:
        self.step = 0
        self.sizes: dict[_Key, int] = {}
        self.spans: dict[_Key, tuple[int, int]] = {}

    @staticmethod
    def of(block: Block, ops: Sequence[Op]) -> _Lives:
        lives = _Lives()
        lives.follow(block, ops)
        lives.step += 1  # The application reads the outputs after the last op.
        lives._touch(block, block.results)
        return lives

    def buffers(self) -> dict[_Key, Buffer]:
        return {key: Buffer(size, *self.spans[key]) for key, size in self.sizes.items() if size}

    def follow(self, block: Block, ops: Sequence[Op], passed_in: Sequence[Value] = (), *, loops: bool = False) -> None:
        """The body of a loop hands what was passed in on to the next turn, and the loop gives it back."""
        self._touch(block, [*block.arguments, *passed_in])
        for op in ops:
            if op.name not in BY_OP_NAME:
                continue
            self.step += 1
            captured, is_loop = _passed_in(op), op.name == "tfl.while"
            self._touch(block, op.results)
            self._touch(op, captured * is_loop)
            for region in op.regions:
                self.follow(region, region.ops()[:-1], captured, loops=is_loop and region is op.regions[-1])
            self._touch(block, [*values_used_by(op), *op.results])
            self._touch(op, captured * is_loop)
            self.sizes[op], self.spans[op] = scratch_bytes(op), (self.step, self.step)
        self._touch(block, [*block.results, *(passed_in if loops else ())])

    def _touch(self, owner: Block | Op, values: Sequence[Value]) -> None:
        for value in values:
            key = owner, value
            self.sizes[key] = tensor_bytes(value)
            self.spans[key] = self.spans.get(key, (self.step,))[0], self.step


def scratch_bytes(op: Op) -> int:
    """What the op's kernel needs in the head while it runs."""
    if not op.results or not op.result.type.quant:
        return 0
    if op.name in ("tfl.transpose_conv", "tfl.mean", "tfl.sum"):  # They accumulate in wide integers.
        width = 8 if op.name == "tfl.transpose_conv" and op.result.dtype is I16 else 4
        return _aligned(_count(op.result.type) * width)
    return _aligned(sum(_count(value.type) for value in op.operands if value.dtype is I4))  # Unpacked for each run.


def _records(block: Block) -> int:
    ops = [op for op in block if op.name in BY_OP_NAME]
    tensors = {*block.arguments, *(value for op in ops for value in (*op.operands, *op.results) if value.type != NONE)}
    return TENSOR_RECORD * len(tensors) + sum(_kernel(op) + sum(map(_records, op.regions)) for op in ops)


def operator_records(name: str) -> int:
    """The records of an operator such as `slice` and of its result, without any that depend on its operands."""
    return _OPERATOR + _KERNELS.get(name, _USUAL_KERNEL) + TENSOR_RECORD


def op_records(op: Op) -> int:
    """The records that one more copy of the op would add."""
    return _kernel(op) + TENSOR_RECORD * len(op.results)


def _kernel(op: Op) -> int:
    size = _OPERATOR + _KERNELS.get(op.source_name, _USUAL_KERNEL)
    weights = op.operands[1].type.quant if op.name == "tfl.fully_connected" else None
    if op.name in ("tfl.conv_2d", "tfl.depthwise_conv_2d", "tfl.transpose_conv") or (weights and weights.axis == 0):
        size += _PER_CHANNEL * abs((op.result.type.sizes or (1,))[-1])
    if op.name == "tfl.softmax" and op.result.dtype is I16:
        size += _SOFTMAX_TABLES
    if op.name == "tfl.batch_matmul":  # It keeps a transposed copy of each operand that is not laid out its way.
        copied = zip(op.operands, (op.attrs.get("adj_x"), not op.attrs.get("adj_y")), strict=True)
        size += sum(_aligned(type_bytes(value.type)) for value, is_copied in copied if is_copied)
    size += (
        TENSOR_RECORD * len(_passed_in(op)) * 2 * (op.name == "tfl.while")
    )  # The condition's inputs, and the results.
    return size + sum(_aligned(type_bytes(op.operands[index].type)) for index in BY_OP_NAME[op.name].state)


def _variables(module: Module) -> dict[object, int]:
    sizes: dict[object, int] = {}
    for op in module.walk():
        if op.name == "tfl.assign_variable":
            handle, value = op.operands
            key = handle.producer.attrs.get("shared_name") if handle.producer else handle
            sizes[key] = _VARIABLE + _aligned(type_bytes(value.type))
    return sizes


def _count(type: Type) -> int:
    return abs(math.prod(type.sizes or ()))


def type_bytes(type: Type) -> int:
    return _count(type) * (max(type.dtype.bits, 8) // 8 if type.dtype.bits else 4)


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT
