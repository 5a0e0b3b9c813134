"""Makes loops and branches carry and compute less, in any dialect."""

from __future__ import annotations

from collections.abc import Hashable

from litesmith.dialects.common.control import Branching, Loop
from litesmith.ir import Block, Builder, ConstantOp, Effect, Module, Op, Value
from litesmith.ir.attributes import attribute_key
from litesmith.ir.cloning import clone
from litesmith.ir.inference import infer
from litesmith.passes.canonicalize.control.induction import surely_turns, trip_count
from litesmith.passes.canonicalize.control.regions import (
    defined_in,
    forward_invariants,
    inner_first,
    move_before,
    remove_results,
    replace_op,
    splice_block,
)

_NEVER_FAIL = {"tf.Shape", "tf.Size", "tf.Transpose", "tf.ExpandDims", "tf.ZerosLike", "tf.OnesLike", "tf.MatMul"}
_FAIL_ON_SOME_INTEGERS = ("Div", "Mod", "Pow", "div", "mod", "pow")


def simplify_regions(module: Module) -> bool:
    """One round of every simplification here. Returns whether it changed anything."""
    changed = False
    for branch in inner_first(module, Branching):
        changed |= _take_known_branch(branch) or _reduce_results(branch)
    for loop in inner_first(module, Loop):
        changed |= _skip_idle_loop(loop) or reduce_variables(loop) | hoist_invariants(loop) | _sink_last_values(loop)
    return changed


def _take_known_branch(branch: Branching) -> bool:
    if not branch.selector.is_known:
        return False
    replace_op(branch, splice_block(Builder.before(branch), branch.regions[branch.pick(branch.selector.array)]))
    return True


def _reduce_results(branch: Branching) -> bool:
    """Drops the results that are unused, that repeat another, or that are the same outer value in every region."""
    first: dict[tuple[Value, ...], Value] = {}
    needless = set()
    for index, result in enumerate(branch.results):
        yielded = tuple(region.results[index] for region in branch.regions)
        if result.users and len(branch.regions) > 1 and len(set(yielded)) == 1:
            result.replace_with(yielded[0])
        elif result.users:
            result.replace_with(first.setdefault(yielded, result))
        if not result.users:
            needless.add(index)
    remove_results(branch, needless)
    return bool(needless)


def _skip_idle_loop(loop: Loop) -> bool:
    if trip_count(loop) != 0 or any(op.effect is Effect.WRITES for op in loop.condition):
        return False
    replace_op(loop, loop.operands)
    return True


def reduce_variables(loop: Loop) -> bool:
    return forward_invariants(loop) | _merge_twins(loop) | _remove_unused(loop)


def _merge_twins(loop: Loop) -> bool:
    """Two variables that start equal and change alike, such as TensorFlow's own counter and the user's, are one."""
    first: dict[Hashable, int] = {}
    twins = set()
    for index, (start, argument, returned) in enumerate(
        zip(loop.operands, loop.body.arguments, loop.body.results, strict=True)
    ):
        change: Hashable = returned
        if (op := returned.producer) and argument in op.operands and not op.regions and op.effect is Effect.NONE:
            operands = tuple(None if operand is argument else _identity(operand) for operand in op.operands)
            change = (op.name, op.results.index(returned), attribute_key(op.attrs), operands)
        if (kept := first.setdefault((_identity(start), change), index)) != index:
            twins.add(index)
            for values in (loop.condition.arguments, loop.body.arguments, loop.results):
                values[index].replace_with(values[kept])
    remove_results(loop, twins)
    return bool(twins)


def _identity(value: Value) -> Hashable:
    return value if value.constant is None else (value.constant.key(), value.type)


def _remove_unused(loop: Loop) -> bool:
    """A variable is needed if a result, the condition or a side effect depends on it, on this turn or a later one."""
    pending = [returned for returned, result in zip(loop.body.results, loop.results, strict=True) if result.users]
    pending += [argument for argument, result in zip(loop.body.arguments, loop.results, strict=True) if result.users]
    pending += loop.condition.results[:1]
    for region in loop.regions:
        pending += (value for op in region if op.effect is Effect.WRITES for value in _inputs(op))
    index_of = {argument: index for region in loop.regions for index, argument in enumerate(region.arguments)}
    needed: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in needed:
            needed.add(value)
            if value in index_of:
                pending += (loop.body.results[index_of[value]], loop.body.arguments[index_of[value]])
            elif value.producer is not None and value.producer.parent is loop:
                pending += _inputs(value.producer)
    unused = {index for index, argument in enumerate(loop.body.arguments) if argument not in needed}
    loop.condition.terminator.set_operands(loop.condition.results[:1])
    remove_results(loop, unused)
    for region in loop.regions:
        _erase_dead_ops(region)
    return bool(unused)


def _inputs(op: Op) -> list[Value]:
    return op.operands + op.captured()


def _erase_dead_ops(block: Block) -> None:
    for op in reversed(block.ops()):
        if op.is_dead:
            op.erase()


def hoist_invariants(loop: Loop) -> bool:
    inside = defined_in(loop)
    turns = surely_turns(loop)
    changed = False
    for region in loop.regions:
        for op in region.ops()[:-1]:
            if op.effect is not Effect.NONE or not inside.isdisjoint(_inputs(op)):
                continue
            if turns or region is loop.condition or _cannot_fail(op):
                move_before(op, loop)
                inside.difference_update(op.results)
                changed |= not isinstance(op, ConstantOp)
    return changed


def _cannot_fail(op: Op) -> bool:
    """Whether it is harmless to run an op that the model might never have run."""
    if op.regions:
        return False
    if op.is_elementwise:
        return not (op.result.dtype.is_integer and any(word in op.name for word in _FAIL_ON_SOME_INTEGERS))
    return op.name in _NEVER_FAIL or all(
        value.type.is_static and (value.dtype.is_float or value.is_known or value.content is not None)
        for value in op.operands
    )


def _sink_last_values(loop: Loop) -> bool:
    """A variable that only keeps something of the last turn is worked out afterwards, from the other results."""
    if not surely_turns(loop):
        return False
    is_read = [bool(a.users or b.users) for a, b in zip(loop.condition.arguments, loop.body.arguments, strict=True)]
    final = {returned: loop.results[index] for index, returned in enumerate(loop.body.results) if is_read[index]}
    inside = defined_in(loop)
    sunk = set()
    for index, returned in enumerate(loop.body.results):
        if is_read[index]:
            continue
        op = returned.producer
        if returned in final or returned not in inside:
            loop.results[index].replace_with(final.get(returned, returned))
        elif (
            op
            and op.effect is Effect.NONE
            and not op.regions
            and all(v in final or v not in inside for v in op.operands)
        ):
            mapping = dict(final)
            copy = clone(op, mapping, same_run=False)
            Builder.after(loop).insert(copy)
            infer(copy)
            loop.results[index].replace_with(mapping[returned])
        else:
            continue
        sunk.add(index)
    remove_results(loop, sunk)
    return bool(sunk)
