"""Simplifies loops and branches of any dialect: unused and duplicate results, invariant code, known conditions."""

from __future__ import annotations

from collections.abc import Hashable

from litesmith.dialects.common.control import Branching, Loop
from litesmith.ir import Builder, ConstantOp, Effect, Module, Op, Value, erase_dead_ops
from litesmith.ir.attributes import attribute_key
from litesmith.ir.cloning import clone
from litesmith.ir.inference import infer
from litesmith.passes.canonicalize.control.induction import runs_at_least_once, trip_count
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
    """Applies each simplification of this module once, and returns whether anything changed."""
    changed = False
    for branch in inner_first(module, Branching):
        changed |= _take_known_branch(branch) or _reduce_results(branch)
    for loop in inner_first(module, Loop):
        changed |= _remove_zero_trip_loop(loop) or reduce_variables(loop) | hoist_invariants(loop) | _sink_last_values(
            loop
        )
    return changed


def _take_known_branch(branch: Branching) -> bool:
    if not branch.selector.is_known:
        return False
    replace_op(branch, splice_block(Builder.before(branch), branch.regions[branch.pick(branch.selector.array)]))
    return True


def _reduce_results(branch: Branching) -> bool:
    """Drops the results that are unused, that repeat another, or that are the same outer value in every region."""
    first: dict[tuple[Value, ...], Value] = {}
    removable = set()
    for index, result in enumerate(branch.results):
        yielded = tuple(region.results[index] for region in branch.regions)
        if result.users and len(branch.regions) > 1 and len(set(yielded)) == 1:
            result.replace_with(yielded[0])
        elif result.users:
            result.replace_with(first.setdefault(yielded, result))
        if not result.users:
            removable.add(index)
    remove_results(branch, removable)
    return bool(removable)


def _remove_zero_trip_loop(loop: Loop) -> bool:
    if trip_count(loop) != 0 or any(op.effect is Effect.WRITES for op in loop.condition):
        return False
    replace_op(loop, loop.operands)
    return True


def reduce_variables(loop: Loop) -> bool:
    return forward_invariants(loop) | _merge_duplicates(loop) | _remove_unused(loop)


def _merge_duplicates(loop: Loop) -> bool:
    """Merges loop-carried values with the same start and update, such as TensorFlow's counter and the user's."""
    first: dict[Hashable, int] = {}
    duplicates = set()
    for index, (start, argument, returned) in enumerate(
        zip(loop.operands, loop.body.arguments, loop.body.results, strict=True)
    ):
        change: Hashable = returned
        if (op := returned.producer) and argument in op.operands and not op.regions and op.effect is Effect.NONE:
            operands = tuple(None if operand is argument else _value_key(operand) for operand in op.operands)
            change = (op.name, op.results.index(returned), attribute_key(op.attrs), operands)
        if (kept := first.setdefault((_value_key(start), change), index)) != index:
            duplicates.add(index)
            for values in (loop.condition.arguments, loop.body.arguments, loop.results):
                values[index].replace_with(values[kept])
    remove_results(loop, duplicates)
    return bool(duplicates)


def _value_key(value: Value) -> Hashable:
    return value if value.constant is None else (value.constant.key(), value.type)


def _remove_unused(loop: Loop) -> bool:
    """Removes the loop-carried values on which no result, condition or side effect depends in any iteration."""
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
        erase_dead_ops(region.ops())
    return bool(unused)


def _inputs(op: Op) -> list[Value]:
    return op.operands + op.captured()


def hoist_invariants(loop: Loop) -> bool:
    inside = defined_in(loop)
    always_iterates = runs_at_least_once(loop)
    changed = False
    for region in loop.regions:
        for op in region.ops()[:-1]:
            if op.effect is not Effect.NONE or not inside.isdisjoint(_inputs(op)):
                continue
            if always_iterates or region is loop.condition or _cannot_fail(op):
                move_before(op, loop)
                inside.difference_update(op.results)
                changed |= not isinstance(op, ConstantOp)
    return changed


def _cannot_fail(op: Op) -> bool:
    """Whether `op` is safe to run speculatively."""
    if op.regions:
        return False
    if op.is_elementwise:
        return not (op.result.dtype.is_integer and any(word in op.name for word in _FAIL_ON_SOME_INTEGERS))
    return op.name in _NEVER_FAIL or all(
        value.type.is_static and (value.dtype.is_float or value.is_known or value.content is not None)
        for value in op.operands
    )


def _sink_last_values(loop: Loop) -> bool:
    """Computes after the loop each carried value that the loop never reads and that follows from its results."""
    if not runs_at_least_once(loop):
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
        elif op and op.effect is Effect.NONE and not op.regions and inside.intersection(op.operands) <= final.keys():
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
