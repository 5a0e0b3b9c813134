"""Lowers tf's branches and loops to tfl's. The ops inside their regions are left to the general lowering."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects.common.control import Branching, Loop
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf import control as tf
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl import control as tfl
from litesmith.ir import Block, Module, Op, Patterns, Type, Value, define_pass, rewrite
from litesmith.ir.dtypes import I32
from litesmith.passes.canonicalize.control.functional import functional_to_regions
from litesmith.passes.canonicalize.control.loop_bounds import LOOP_BOUNDS, expand_to_bool
from litesmith.passes.canonicalize.control.regions import inner_first, replace_op, splice_block, take_regions


@define_pass("tfl-legalize-tf-while", "tfl-legalize-control-flow")
def legalize_control_flow(module: Module) -> None:
    """Turns tf's While, If and Case into tfl.while and tfl.if."""
    functional_to_regions(module)
    for op in inner_first(module, Op):
        b = TfBuilder.before(op)
        if isinstance(op, tf.WhileRegion):
            _guard_first_axes(op)
            op.condition.terminator.set_operands(op.condition.results[:1])
            replace_op(op, _create(b, tfl.While, op.operands, op, take_regions(op, tfl.Yield)))
        elif isinstance(op, tf.IfRegion):
            replace_op(op, _create(b, tfl.If, op.operands, op, take_regions(op, tfl.Yield)))
        elif isinstance(op, tf.CaseRegion):
            replace_op(op, _nested_ifs(b, op, take_regions(op, tfl.Yield)))


def lower_conditions(module: Module) -> None:
    """Lowers the test of each condition that is no boolean scalar, for a module that gets no general lowering."""
    if any(isinstance(op, tf.ToBool) for op in module.walk()):
        rules = (pattern._replace(builder=TflBuilder) for pattern in LOOP_BOUNDS.only(expand_to_bool).patterns)
        rewrite(module, Patterns(patterns=rules), folding=False)


def _create(b: TfBuilder, kind: type[Op], operands: Sequence[Value], like: Op, regions: list[Block]) -> list[Value]:
    op = b.create(kind, operands, types=[result.type for result in like.results], regions=regions)
    results = list(op.results)
    if isinstance(op, tfl.If) and _may_differ_in_shape(op):
        _keep_dynamic(op)
    return results


def _may_differ_in_shape(branch: Branching) -> bool:
    pairs = list(zip(*(region.results for region in branch.regions), strict=True))
    if any(first.type.shape_conflicts(second.type.dims) for first, second in pairs):
        return False  # The shapes always differ, so the kernel never finds them equal.
    pairs += (
        pair for op in branch.walk() if isinstance(op, Loop) for pair in zip(op.operands, op.results, strict=True)
    )
    return any(first.type.dims is None or first.type.dims != second.type.dims for first, second in pairs)


def _keep_dynamic(branch: Branching) -> None:
    """Adds an unused result whose shape differs between the regions, which keeps the op's results dynamic.

    Once LiteRT's IF has found all shapes equal, it writes to freed memory on a later call in which they differ.
    """
    branch.results.append(Value(Type.of(I32, [None]), branch))
    for size, region in enumerate(branch.regions, 1):
        marker = TfBuilder.before(region.terminator).ints([0] * size)
        region.terminator.set_operands([*region.results, marker])


def _nested_ifs(b: TfBuilder, case: Branching, regions: list[Block]) -> list[Value]:
    """Lowers a Case to a chain of ifs. An index that is out of range takes the last region, as in TensorFlow."""
    rest = regions[-1]
    for index in reversed(range(len(regions) - 1)):
        inside = b.at(Block())
        chosen = _create(inside, tfl.If, [inside.equal(case.selector, index)], case, [regions[index], rest])
        inside.create(tfl.Yield, chosen)
        rest = inside.block
    return splice_block(b, rest)


def _guard_first_axes(loop: Loop) -> None:
    """Adds a leading axis of size 1 to each carried value that may go from 0 rows to 1, or back, in iteration 1.

    LiteRT's WHILE mistakes that change for a scalar that becomes a vector, and then keeps the initial shape.
    """
    for index, (start, inner, returned) in enumerate(
        zip(loop.operands, loop.body.arguments, loop.body.results, strict=True)
    ):
        if not (inner.type.dims and start.type.dims and returned.type.dims) or inner.dtype.is_handle:
            continue
        first, growth = start.shape[0], returned.shape[0] - inner.shape[0]
        if inner.shape[0] == first or growth == 0:
            continue
        if isinstance(first, int) and (first > 1 or (isinstance(growth, int) and 2 * first + growth != 1)):
            continue
        loop.set_operand(index, TfBuilder.before(loop).expand_dims(start, 0))
        for region in loop.regions:
            _unwrap(region.arguments[index], TfBuilder(region, region.first, loop.location))
        _unwrap(loop.results[index], TfBuilder.after(loop))
        end = loop.body.terminator
        end.set_operand(index, TfBuilder.before(end).expand_dims(end.operands[index], 0))


def _unwrap(value: Value, b: TfBuilder) -> None:
    name, value.name = value.name, ""
    value.type = value.type.with_shape(None if value.type.dims is None else (1, *value.shape))
    if value.users:
        plain = b.squeeze(value, 0)
        plain.name = name
        value.replace_with(plain, except_in=plain.producer)


def flatten_control_nodes(module: Module) -> None:
    """Puts the ops of each control node in its place. A runtime keeps their order, which is all that the tokens ask."""
    for op in inner_first(module, tfl.ControlNode):  # The last comes first, so its token has no users left.
        replace_op(op, splice_block(TfBuilder.before(op), op.regions[0]))
