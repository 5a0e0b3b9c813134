"""Equivalent forms of ops: other ops that compute the same. The legalizer chooses among them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Patterns
from litesmith.ir.rewrite import RuleT
from litesmith.passes.matching import is_quantized
from litesmith.targets import Target

TargetRuleT = TypeVar("TargetRuleT", bound=Callable[[Target, Any, TflBuilder], Outcome])


class Form(NamedTuple):
    name: str
    roots: tuple[type[Op], ...]
    build: Callable[[Target, Any, TflBuilder], Outcome]
    takes_quantized: bool = False
    caveat: str = ""
    """What the user gives up by it, as a warning with `{target}` and `{count}`. Such a form is the last resort."""


class Forms:
    """An ordered set of forms. Of two that cost the same, the earlier is chosen. Sets compose with `+`."""

    def __init__(self, forms: Iterable[Form] = ()) -> None:
        self.forms = list(forms)

    def of(self, *roots: type[Op], quantized: bool = False, caveat: str = "") -> Callable[[RuleT], RuleT]:
        """Adds a form, written as a rewrite rule is. `quantized` says that it is right for quantized ops too.

        The form need not ask what the target accepts: what it builds is legalized in turn.
        """

        def add(rule: RuleT) -> RuleT:
            self.forms.append(Form(rule.__name__, roots, lambda _, op, b: rule(op, b), quantized, caveat))
            return rule

        return add

    def for_target(self, *roots: type[Op], caveat: str = "") -> Callable[[TargetRuleT], TargetRuleT]:
        """Adds a form of plain and quantized ops that takes the target first, to fit a rank or a type to its limits."""

        def add(rule: TargetRuleT) -> TargetRuleT:
            self.forms.append(Form(rule.__name__, roots, rule, True, caveat))
            return rule

        return add

    def only(self, *rules: Callable[..., Outcome]) -> Forms:
        names = [rule.__name__ for rule in rules]
        return Forms(form for form in self.forms if form.name in names)

    def exact(self) -> Forms:
        """Those that give nothing up."""
        return Forms(form for form in self.forms if not form.caveat)

    def as_patterns(self, target: Target) -> Patterns:
        """The forms as rewrites that always fire. The caller sees to it that none builds what another undoes."""
        patterns = Patterns(TflBuilder)
        for form in self.forms:

            def rule(op: Op, b: TflBuilder, form: Form = form) -> Outcome:
                return form.build(target, op, b) if applies_to(form, op) else None

            rule.__name__ = form.name
            patterns.on(*form.roots)(rule)
        return patterns

    def __add__(self, other: Forms) -> Forms:
        return Forms([*self.forms, *other.forms])


def applies_to(form: Form, op: Op) -> bool:
    return isinstance(op, form.roots) and (form.takes_quantized or not is_quantized(op))
