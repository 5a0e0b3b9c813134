"""Builds a while loop from expressions, for work whose length is known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith.dialects.tf.control import WhileRegion, Yield
from litesmith.ir import Block
from litesmith.passes.expression import Expr

Inside = Callable[[Expr], Expr]
"""Rebinds an expression from outside the loop, so that ops on it are built in the loop's body."""


def repeat(start: Sequence[Expr], condition_of: Callable[..., Expr], step: Callable[..., Sequence[Expr]]) -> list[Expr]:
    """Runs `step(inside, *variables)` while `condition_of(*variables)`. The variables keep their shapes."""
    builder = start[0].builder
    condition, body = (Block(each.value.type for each in start) for _ in range(2))
    in_condition, in_body = builder.at(condition), builder.at(body)
    in_condition.create(Yield, [condition_of(*(Expr(in_condition, value) for value in condition.arguments)).value])
    results = step(lambda outer: Expr(in_body, outer.value), *(Expr(in_body, value) for value in body.arguments))
    in_body.create(Yield, [each.value for each in results])
    loop = builder.create(WhileRegion, [each.value for each in start], regions=[condition, body])
    return [Expr(builder, result) for result in loop.results]
