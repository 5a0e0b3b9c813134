"""Branches and loops."""

from __future__ import annotations

import functools

from litesmith.dialects.onnx import control
from litesmith.dialects.tf import TfBuilder, lists
from litesmith.dialects.tf.control import IfRegion, WhileRegion, Yield
from litesmith.dialects.tf.loops import scan
from litesmith.ir import Block, Outcome, Skip, Type, Value, dtypes
from litesmith.ir.cloning import inline_block
from litesmith.passes.canonicalize.control.regions import splice_block, take_regions
from litesmith.passes.lower.onnx.rules import RULES

_UNRANKED = Skip("the rank of a tensor in its body is not known, or changes from turn to turn")


@RULES.on(control.If)
def lower_if(op: control.If, b: TfBuilder) -> Outcome:
    if op.selector.is_known:
        return splice_block(b, op.reachable_regions[0])
    selector, types = b.reshape(op.selector, ()), [result.type for result in op.results]
    return b.create(IfRegion, [selector], types=types, regions=take_regions(op, Yield)).results


@RULES.on(control.Loop)
def lower_loop(op: control.Loop, b: TfBuilder) -> Outcome:
    """A while loop over a counter, a condition, the variables, and a list for each kind of row."""
    if any(row.type.dims is None for row in op.rows):
        return _UNRANKED
    is_counted, rows, variables = op.is_counted, op.rows, op.variables
    limit = op.limit and b.saturated(b.reshape(op.limit, ()))
    goes_on = b.constant(True) if op.condition is None else b.reshape(op.condition, ())
    length = b.maximum(limit, 0) if limit and is_counted else b.ints(0)
    empty = [b.op(lists.TensorListReserve, b.ints(-1), length, type=lists.list_type(row.type)) for row in rows]
    types = [Type(dtypes.I32, ()), Type(dtypes.BOOL, ()), *(value.type for value in (*variables, *empty))]

    condition = Block(types)
    inside, (turn, holds) = b.at(condition), condition.arguments[:2]
    tests = [inside.less(turn, limit)] if limit else []
    inside.create(Yield, [functools.reduce(inside.logical_and, tests + [holds] * (not is_counted))])

    body = Block(types)
    inside, (turn, _, *carried) = b.at(body), body.arguments
    number, flag = (argument.type.static_shape for argument in op.body.arguments[:2])
    controls = [inside.reshape(inside.cast(turn, dtypes.I64), number), inside.full(flag, True, dtypes.BOOL)]
    holds, *yielded = splice_block(inside, op.body, [*controls, *carried[: len(variables)]])
    for index in range(len(variables), len(yielded)):
        write = (carried[index], turn, yielded[index])
        yielded[index] = inside.op(lists.TensorListSetItem, *write, resize_if_index_out_of_bounds=not is_counted)
    inside.create(Yield, [inside.add(turn, 1), inside.reshape(holds, ()), *yielded])

    loop = b.create(WhileRegion, [b.ints(0), goes_on, *op.starts, *empty], regions=[condition, body])
    results = loop.results[2:]
    for index in range(len(variables), len(results)):
        type = op.results[index].type
        results[index] = b.op(lists.TensorListStack, results[index], b.ints((type.sizes or ())[1:]), type=type)
    return results


@RULES.on(control.Scan)
def lower_scan(op: control.Scan, b: TfBuilder) -> Outcome:
    if any(value.type.dims is None for value in (*op.body.arguments, *op.body.results)):
        return _UNRANKED
    count = len(op.starts)
    runs_backwards = all(back for _, back in op.input_orders)

    def step(inside: TfBuilder, rows: list[Value], variables: list[Value]) -> tuple[list[Value], list[Value]]:
        yielded = inline_block(inside, op.body, [*variables, *rows])
        return yielded[count:], yielded[:count]

    def ordered(x: Value, back: int) -> Value:
        return x if bool(back) == runs_backwards else b.reverse(x, 0)

    scanned = zip(op.values[count:], op.input_orders, strict=True)
    sequences = [ordered(b.move_axis(x, axis, 0), back) for x, (axis, back) in scanned]
    stacks, last = scan(b, step, sequences, op.starts, reverse=runs_backwards)
    stacked = zip(stacks, op.output_orders, strict=True)
    return [*last, *(b.move_axis(ordered(x, back), 0, axis) for x, (axis, back) in stacked)]
