"""Copies of ops, blocks and whole modules. Constants' data is shared, never copied."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from litesmith.ir.builder import Builder
from litesmith.ir.core import Block, Op, Value
from litesmith.ir.inference import infer, infer_block

OpT = TypeVar("OpT", bound=Op)


def clone(op: OpT, mapping: dict[Value, Value] | None = None, *, same_run: bool = True) -> OpT:
    """A copy of `op` in no block. `mapping` replaces operands, and learns the copy's values.

    A copy that will see other operands than the original must pass `same_run=False`: it then forgets which
    dynamic sizes were equal, and what small tensors held.
    """
    mapping = {} if mapping is None else mapping
    regions = [clone_block(region, mapping, same_run=same_run) for region in op.regions]
    operands = [mapping.get(value, value) for value in op.operands]
    copy = type(op)(operands, dict(op.attrs), [result.type for result in op.results], regions, op.location)
    _map_values(op.results, copy.results, mapping, same_run)
    return copy


def clone_block(block: Block, mapping: dict[Value, Value] | None = None, *, same_run: bool = True) -> Block:
    mapping = {} if mapping is None else mapping
    copy = Block(argument.type for argument in block.arguments)
    _map_values(block.arguments, copy.arguments, mapping, same_run)
    for op in block.ops():
        copy.insert(clone(op, mapping, same_run=same_run))
    return copy


def inline_block(builder: Builder, block: Block, arguments: Sequence[Value]) -> list[Value]:
    """Copies the ops of `block` to the builder's place, and returns what its terminator would have."""
    mapping = dict(zip(block.arguments, arguments, strict=True))
    for op in block.ops()[:-1]:
        copy = clone(op, mapping, same_run=False)
        builder.insert(copy)
        for region in copy.regions:
            infer_block(region)
        infer(copy)
    return [mapping.get(value, value) for value in block.results]


def _map_values(originals: list[Value], copies: list[Value], mapping: dict[Value, Value], same_run: bool) -> None:
    for original, copy in zip(originals, copies, strict=True):
        mapping[original] = copy
        copy.name = original.name
        if same_run:
            copy.content = original.content
        else:
            copy.type = copy.type.with_fresh_symbols()
