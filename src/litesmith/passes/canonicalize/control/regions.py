"""Utilities that edit regions and loops."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from litesmith.dialects.common.control import Loop
from litesmith.ir import Block, Builder, Op, Type, Value
from litesmith.ir.inference import infer

OpT = TypeVar("OpT", bound=Op)


def splice_block(builder: Builder, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
    """Moves the ops of `block` to the builder's insertion point, and returns the operands of its terminator."""
    is_refined = any(old.type != new.type or new.is_known for old, new in zip(block.arguments, arguments, strict=True))
    for old, new in zip(block.arguments, arguments, strict=True):
        old.replace_with(new)
    results = list(block.results)
    block.terminator.erase()
    for op in block.ops():
        op.detach()
        builder.insert(op)
        if is_refined:
            infer(op)
    return results


def take_regions(op: Op, terminator: type[Op]) -> list[Block]:
    """Detaches the regions of `op` and returns them, each with a terminator of this kind in place of its own."""
    regions, op.regions = op.regions, []
    for region in regions:
        results = list(region.results)
        region.terminator.erase()
        region.insert(terminator(results, location=op.location))
    return regions


def move_before(op: Op, anchor: Op) -> None:
    op.detach()
    Builder.before(anchor).insert(op)


def replace_op(op: Op, values: Sequence[Value]) -> None:
    """Replaces the results of `op` with `values` and erases it. An unnamed value takes the result's name."""
    for old, new in zip(op.results, values, strict=False):
        new.name = new.name or old.name
        old.replace_with(new)
    op.erase()


def inner_first(root: Op, kind: type[OpT]) -> Iterator[OpT]:
    """Yields the ops of one kind in `root`, innermost first. Skips any that is erased during the iteration."""
    return (op for op in [op for op in root.walk() if isinstance(op, kind)][::-1] if op.block is not None)


def defined_in(op: Op) -> set[Value]:
    """The values that exist only inside the regions of `op`."""
    values = {argument for region in op.regions for argument in region.arguments}
    for inner in op.walk():
        values.update(inner.results, *(region.arguments for region in inner.regions))
    return values


def without_identity(value: Value) -> Value:
    while (op := value.producer) is not None and op.name in ("tf.Identity", "tf.IdentityN"):
        value = op.operands[op.results.index(value)]
    return value


def add_variable(loop: Loop, start: Value, type: Type) -> int:
    """Adds a loop-carried value that the body yields unchanged, and returns its index."""
    loop.set_operands([*loop.operands, start])
    loop.results.append(Value(type.with_fresh_symbols(), loop))
    loop.condition.add_argument(type)
    loop.body.terminator.set_operands([*loop.body.results, loop.body.add_argument(type)])
    return len(loop.operands) - 1


def remove_results(op: Op, indices: Collection[int]) -> None:
    """Removes results of a branch, or loop-carried values of a loop. They must have no other uses."""

    def kept(values: Iterable[Value]) -> list[Value]:
        return [value for index, value in enumerate(values) if index not in indices]

    op.results = kept(op.results)
    for region in [op.body] if isinstance(op, Loop) else op.regions:
        region.terminator.set_operands(kept(region.results))
    if isinstance(op, Loop):
        op.set_operands(kept(op.operands))
        for region in op.regions:
            region.arguments = kept(region.arguments)


def forward_invariants(loop: Loop) -> bool:
    """Replaces each loop-carried value that never changes with its initial value."""
    invariant = set()
    for index, (start, returned) in enumerate(zip(loop.operands, loop.body.results, strict=True)):
        if without_identity(returned) in (loop.body.arguments[index], start):
            invariant.add(index)
            for value in (loop.condition.arguments[index], loop.body.arguments[index], loop.results[index]):
                value.replace_with(start)
    remove_results(loop, invariant)
    return bool(invariant)
