"""Rules that spell an op with others. They fire only where the target lacks the op, and has what they build."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from litesmith.ir import ConstantOp, Op, Outcome, Patterns
from litesmith.ir.builtin import NoValue
from litesmith.ir.rewrite import RuleT
from litesmith.ops.tfl import TflBuilder
from litesmith.passes.matching import is_quantized
from litesmith.targets import Target


class _Substitute(NamedTuple):
    roots: tuple[type[Op], ...]
    rule: Callable[[Any, TflBuilder], Outcome]
    takes_quantized: bool
    is_final: bool


class Substitutes:
    """An ordered set of rules, written as for `Patterns`. The first that suits the target wins."""

    def __init__(self, rules: Iterable[_Substitute] = ()) -> None:
        self._rules = list(rules)

    def on(self, *roots: type[Op], quantized: bool = False, final: bool = False) -> Callable[[RuleT], RuleT]:
        """`quantized` says that the rule is right for quantized ops too.

        What a `final` rule builds is not substituted in turn, which keeps two rules from undoing each other.
        """

        def add(rule: RuleT) -> RuleT:
            self._rules.append(_Substitute(roots, rule, quantized, final))
            return rule

        return add

    def __add__(self, other: Substitutes) -> Substitutes:
        return Substitutes([*self._rules, *other._rules])

    def for_target(self, target: Target) -> Patterns:
        patterns = Patterns(TflBuilder)
        replaceable = tuple(root for each in self._rules for root in each.roots if root.name)
        for each in self._rules:
            patterns.on(*each.roots)(_guarded(each, target, () if each.is_final else replaceable))
        return patterns


def _guarded(
    substitute: _Substitute, target: Target, replaceable: tuple[type[Op], ...]
) -> Callable[[Op, TflBuilder], Outcome]:
    @functools.wraps(substitute.rule)
    def rule(op: Op, b: TflBuilder) -> Outcome:
        lack = target.why_not(op) if op.dialect == "tfl" else None
        if lack is None or (is_quantized(op) and not substitute.takes_quantized):
            return None
        outcome = substitute.rule(op, b)
        for made in b.made:
            if made.block is None or isinstance(made, (ConstantOp, NoValue)):
                continue
            if made.name == op.name and target.why_not(made) == lack and is_quantized(made) == is_quantized(op):
                return None
            if not (target.has(made.name) or isinstance(made, replaceable)):
                return None
        return outcome

    return rule
