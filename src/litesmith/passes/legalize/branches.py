"""Keeps LiteRT from failing in a branch that is not taken.

IF prepares both branches for the current shapes, though a model often branches because only one of them fits. But
preparation stops at the first op whose result is sized while it runs, and goes on only once that op has run.
"""

from __future__ import annotations

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl.control import If
from litesmith.ir import Block, Module, Op, Value
from litesmith.ir.core import replace_uses
from litesmith.ir.work import typical_size


def defer_preparing_branches(module: Module) -> None:
    """Starts each branch that may not fit its inputs by reshaping one of them to a shape that it gets from outside."""
    for branch in [op for op in module.walk() if isinstance(op, If)]:
        shapes: dict[Value, Value] = {}
        for region in branch.regions:
            dynamic = [x for x in region.captured() if x.type.dims and not x.type.is_static and x.dtype.bits]
            if not dynamic or _is_deferred(region) or not any(map(_may_not_fit, region.walk())):
                continue
            x = min(dynamic, key=typical_size)
            if x not in shapes:
                shapes[x] = tfl.TflBuilder.before(branch).shape(x)
            users = [op for op in region.walk() if x in op.operands]
            b = tfl.TflBuilder(region, region.first, branch.location)
            replace_uses(x, b.create(tfl.Reshape, [x, shapes[x]], types=[x.type]).result, users)


def _is_deferred(region: Block) -> bool:
    first = region.first
    return isinstance(first, common.Reshape) and not first.shape.is_known and first.x.type == first.result.type


def _may_not_fit(op: Op) -> bool:
    shapes = {x.type.dims for x in op.operands if x.type.dims != ()}
    if op.is_terminator or all(x.type.is_static for x in op.operands):
        return False
    return len(shapes) > 1 if op.is_elementwise else not isinstance(op, (common.ShapeOf, common.Transpose))
