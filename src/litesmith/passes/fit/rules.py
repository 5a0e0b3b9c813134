"""The rules that fit ops to one target."""

from __future__ import annotations

import functools
from collections.abc import Callable

from litesmith.ir import Op, Outcome, Patterns
from litesmith.ops.tfl import TflBuilder
from litesmith.passes.fit import element_types, integers, ranks
from litesmith.targets import Target, operands

Rule = Callable[[Op, TflBuilder], Outcome]


def patterns_for(target: Target) -> Patterns:
    """Each rule fires only on an op that the target has, but not for its rank or its types."""
    patterns = Patterns(TflBuilder)

    def add(roots: tuple[type[Op], ...], rule: Rule, applies: Callable[[Op], bool]) -> None:
        @patterns.on(*roots)
        @functools.wraps(rule)
        def guarded(op: Op, b: TflBuilder) -> Outcome:
            return rule(op, b) if op.dialect == "tfl" and target.has(op.name) and applies(op) else None

    def lacks_type(op: Op) -> bool:
        data = operands.data_type(op)
        return data is not None and not data.quant and not target.takes(op.name, data, operands.second_type(op))

    def for_target(rule: Callable[[Target, Op, TflBuilder], Outcome]) -> Rule:
        return functools.wraps(rule)(functools.partial(rule, target))

    add((Op,), for_target(element_types.fit_indices), lambda op: True)
    add((Op,), for_target(element_types.compute_in_another_type), lacks_type)
    for pattern in integers.RULES.patterns:
        add(pattern.roots, pattern.rule, lambda op: lacks_type(op) and integers.has_arithmetic_for(target, op))
    add((Op,), for_target(element_types.narrow_to_int32), lacks_type)
    add((Op,), for_target(ranks.lower_the_rank), lambda op: True)
    return patterns
