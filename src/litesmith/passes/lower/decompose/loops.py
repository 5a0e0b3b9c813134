"""A loop, for work whose length is known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from litesmith.dialects.tf.control import WhileRegion, Yield
from litesmith.ir import Block
from litesmith.passes.expression import Expr

Inside = Callable[[Expr], Expr]
"""Takes an expression from around the loop into it, so that ops on it are made in the loop."""


def repeat(start: Sequence[Expr], go_on: Callable[..., Expr], step: Callable[..., Sequence[Expr]]) -> list[Expr]:
    """Runs `step(inside, *variables)` while `go_on(*variables)`. The variables keep their shapes."""
    builder = start[0].builder
    condition, body = (Block(each.value.type for each in start) for _ in range(2))
    testing, working = builder.at(condition), builder.at(body)
    testing.create(Yield, [go_on(*(Expr(testing, value) for value in condition.arguments)).value])
    results = step(lambda outer: Expr(working, outer.value), *(Expr(working, value) for value in body.arguments))
    working.create(Yield, [each.value for each in results])
    loop = builder.create(WhileRegion, [each.value for each in start], regions=[condition, body])
    return [Expr(builder, result) for result in loop.results]
