"""The memory that LiteRT Micro needs to run a model.

Its arena has a head, in which tensors that are never alive together share bytes, and a tail of records that stay.
The head follows its greedy planner. The records' sizes were measured on a 64-bit build; a 32-bit one needs less.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

import numpy as np

from litesmith.formats.tflite.builtins import BY_OP_NAME
from litesmith.ir import Block, Module, Op, Type, Value
from litesmith.ir.dtypes import I4, I16
from litesmith.ir.types import NONE

ALIGNMENT = 16

_INTERPRETER = 512
_TENSOR = 24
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


def arena_bytes(module: Module) -> int:
    """An estimate of the whole arena. A size that is known only at run time counts as 1."""
    bodies = [function.body for function in module.functions]
    edges = [value for function in module.entries[:1] for value in (*function.arguments, *function.body.results)]
    return (
        max(planned_bytes(body, body.ops()[:-1]) for body in bodies)
        + _INTERPRETER
        + sum(_INPUT_OR_OUTPUT + _ITS_QUANTIZATION * bool(value.type.quant) for value in edges)
        + sum(map(_records, bodies))
        + sum(_variables(module).values())
    )


def planned_bytes(block: Block, ops: Sequence[Op]) -> int:
    """The head of the arena, if the block's ops run in this order."""
    lives = _Lives()
    lives.follow(block, ops)
    spans = [(size, *lives.spans[key]) for key, size in reversed(lives.sizes.items()) if size]
    sizes, firsts, lasts = np.array(sorted(spans, key=lambda span: -span[0]), np.int64).reshape(-1, 3).T
    offsets = np.zeros_like(sizes)
    for index, size in enumerate(sizes):
        (others,) = np.nonzero((firsts[:index] <= lasts[index]) & (lasts[:index] >= firsts[index]))
        for start, length in sorted(zip(offsets[others].tolist(), sizes[others].tolist(), strict=True)):
            if start - offsets[index] >= size:
                break
            offsets[index] = max(offsets[index], start + length)
    return int((offsets + sizes).max(initial=0))


def tensor_bytes(value: Value) -> int:
    return 0 if value.constant is not None or value.type == NONE else _aligned(_bytes(value.type))


def values_used_by(op: Op) -> list[Value]:
    return list(dict.fromkeys(op.operands + op.captured()))


def _passed_in(op: Op) -> list[Value]:
    """What the op's regions use from around it. In the file, each subgraph has an input of its own for that."""
    return [value for value in dict.fromkeys(op.captured()) if value.constant is None and value.dtype.bits]


class _Lives:
    """The first and the last step at which each tensor of the file, and each op's scratch memory, is in use."""

    def __init__(self) -> None:
        self.step = 0
        self.sizes: dict[Hashable, int] = {}
        self.spans: dict[Hashable, tuple[int, int]] = {}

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
            self.sizes[op], self.spans[op] = _aligned(_scratch(op)), (self.step, self.step)
        self._touch(block, [*block.results, *(passed_in if loops else ())])

    def _touch(self, owner: Block | Op, values: Sequence[Value]) -> None:
        for value in values:
            key = owner, value
            self.sizes[key] = tensor_bytes(value)
            self.spans[key] = self.spans.get(key, (self.step,))[0], self.step


def _scratch(op: Op) -> int:
    if not op.results or not op.result.type.quant:
        return 0
    if op.name in ("tfl.transpose_conv", "tfl.mean", "tfl.sum"):  # They accumulate in wide integers.
        return _count(op.result.type) * (8 if op.name == "tfl.transpose_conv" and op.result.dtype is I16 else 4)
    return sum(_count(value.type) for value in op.operands if value.dtype is I4)  # Unpacked for each run.


def _records(block: Block) -> int:
    ops = [op for op in block if op.name in BY_OP_NAME]
    tensors = {*block.arguments, *(value for op in ops for value in (*op.operands, *op.results) if value.type != NONE)}
    return _TENSOR * len(tensors) + sum(_kernel(op) + sum(map(_records, op.regions)) for op in ops)


def _kernel(op: Op) -> int:
    size = _OPERATOR + _KERNELS.get(op.source_name, _USUAL_KERNEL)
    weights = op.operands[1].type.quant if op.name == "tfl.fully_connected" else None
    if op.name in ("tfl.conv_2d", "tfl.depthwise_conv_2d", "tfl.transpose_conv") or (weights and weights.axis == 0):
        size += _PER_CHANNEL * abs((op.result.type.sizes or (1,))[-1])
    if op.name == "tfl.softmax" and op.result.dtype is I16:
        size += _SOFTMAX_TABLES
    if op.name == "tfl.batch_matmul":  # It keeps a transposed copy of each operand that is not laid out its way.
        copied = zip(op.operands, (op.attrs.get("adj_x"), not op.attrs.get("adj_y")), strict=True)
        size += sum(_aligned(_bytes(value.type)) for value, is_copied in copied if is_copied)
    size += _TENSOR * len(_passed_in(op)) * 2 * (op.name == "tfl.while")  # The condition's inputs, and the results.
    return size + sum(_aligned(_bytes(op.operands[index].type)) for index in BY_OP_NAME[op.name].state)


def _variables(module: Module) -> dict[object, int]:
    sizes: dict[object, int] = {}
    for op in module.walk():
        if op.name == "tfl.assign_variable":
            handle, value = op.operands
            key = handle.producer.attrs.get("shared_name") if handle.producer else handle
            sizes[key] = _VARIABLE + _aligned(_bytes(value.type))
    return sizes


def _count(type: Type) -> int:
    return abs(math.prod(type.sizes or ()))


def _bytes(type: Type) -> int:
    return _count(type) * (max(type.dtype.bits, 8) // 8 if type.dtype.bits else 4)


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT
