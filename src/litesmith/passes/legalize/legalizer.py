"""Replaces each op that a target rejects with the cheapest of its forms that the target accepts.

A form may build ops that the target rejects too, so the search is recursive. It ends by construction: each op of the
model is searched once, and within its expansion a form is used again on the same kind of op only if that op is smaller.
"""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from litesmith.dialects import tfl
from litesmith.errors import ConversionError
from litesmith.ir import Builder, Effect, Op, Outcome, Patterns, Skip, Unknown, Value, rewrite
from litesmith.passes.legalize.form import Form, Forms, applies_to
from litesmith.targets import Target, operands

_ADAPTERS = (tfl.Cast, tfl.Reshape)
"""Ops that a form may leave though the target rejects them, as the adapters of neighbouring ops often cancel."""


class _Step(NamedTuple):
    """One use of a form on the way down from an op of the model."""

    form: Form
    kind: tuple[type[Op], str]
    size: tuple[int, int]


class _Expansion(NamedTuple):
    """Ops that stand before an op, in their order, and compute its `results`."""

    results: list[Value]
    ops: list[Op]
    forms: list[Form]

    def erase(self) -> None:
        for op in reversed(self.ops):
            op.erase()


def legalize(
    root: Op,
    target: Target,
    forms: Forms,
    *,
    selects: Callable[[Op], bool] | None = None,
    cleanup: Patterns | None = None,
) -> Counter[str]:
    """Legalizes the ops inside `root`, and returns how often each form was used. An op with no legal form stays.

    `selects` picks the ops to replace, in place of all that the target rejects. The rules of `cleanup` run
    alongside, where they build nothing that the target rejects.
    """
    legalizer = _Legalizer(target, forms, selects)
    replacing = Patterns(tfl.TflBuilder)
    replacing.on(Op)(legalizer.replace)
    rewrite(root, (cleanup or Patterns()).unless(legalizer.object_to_cleanup) + replacing)
    for form, count in legalizer.used.items():
        if form.caveat:
            warnings.warn(form.caveat.format(target=target.name, count=count), stacklevel=2)
    return Counter({form.name: count for form, count in legalizer.used.items()})


class _Legalizer:
    def __init__(self, target: Target, forms: Forms, selects: Callable[[Op], bool] | None) -> None:
        self.used: Counter[Form] = Counter()
        self._target, self._forms = target, forms.forms
        self._is_selected = selects or self._is_illegal
        self._built: set[Op] = set()

    def replace(self, op: Op, b: tfl.TflBuilder) -> Outcome:
        """The rule that the rewrite driver calls."""
        if op in self._built or not self._is_selected(op):
            return None
        best = self._cheapest_expansion(op, (), b)
        if best is None:
            return None
        self.used.update(best.forms)
        self._built.update(best.ops)
        b.made += best.ops
        return best.results

    def object_to_cleanup(self, root: Op, made: list[Op]) -> Skip | None:
        """A cleanup may not trade ops that the target accepts for one that it rejects."""
        if any(map(self._is_illegal, made)) and not self._is_illegal(root) and not self._merges_adapters(root, made):
            return Skip("the target rejects the simpler form")
        if root in self._built:
            self._built.update(made)
        return None

    def _merges_adapters(self, root: Op, made: list[Op]) -> bool:
        """Whether one reshape takes the place of two, of which the target rejects the first as well."""
        first = root.x.made_only_for_this_by(tfl.Reshape) if isinstance(root, tfl.Reshape) else None
        rejected = [type(op) for op in made if self._is_illegal(op)]
        return first is not None and self._is_illegal(first) and rejected == [tfl.Reshape]

    def _is_illegal(self, op: Op) -> bool:
        return op.dialect == "tfl" and not self._target.accepts(op)

    def _cheapest_expansion(self, op: Op, path: tuple[_Step, ...], b: Builder) -> _Expansion | None:
        data = operands.data_type(op)
        kind = type(op), operands.type_name(data) if data else ""
        size = len(op.operands), operands.highest_rank(op)
        best, best_rank = None, None
        for form in self._forms:
            if not applies_to(form, op) or any(s.form is form and s.kind == kind and s.size <= size for s in path):
                continue
            expansion = self._expand(op, form, (*path, _Step(form, kind, size)), b)
            if expansion is None:
                continue
            rank = self._rank(expansion)
            if best_rank is None or rank < best_rank:
                best, best_rank, expansion = expansion, rank, best
            if expansion is not None:
                expansion.erase()
        return best

    def _rank(self, expansion: _Expansion) -> tuple[int, int, float]:
        """Less is better: last resorts count first, then adapters that the target rejects, and then the cost."""
        caveats = sum(bool(form.caveat) for form in expansion.forms)
        return caveats, sum(map(self._is_illegal, expansion.ops)), sum(map(self._target.cost, expansion.ops))

    def _expand(self, op: Op, form: Form, path: tuple[_Step, ...], outer: Builder) -> _Expansion | None:
        """The form with all its ops legalized; None if it does not apply, or if one of them has no legal form."""
        expansion = self._build(op, form, outer)
        if expansion is None:
            return None
        for made in list(expansion.ops):
            if not self._is_illegal(made):
                continue
            inner = self._cheapest_expansion(made, path, outer)
            if inner is not None:
                _splice(expansion, made, inner)
            elif not isinstance(made, _ADAPTERS) or isinstance(op, _ADAPTERS):
                expansion.erase()
                return None
        _prune(expansion)
        return expansion

    def _build(self, op: Op, form: Form, outer: Builder) -> _Expansion | None:
        b = tfl.TflBuilder.before(op)
        b.memo = outer.memo
        try:
            outcome = form.build(self._target, op, b)
        except (Unknown, ConversionError):  # A size is not known, or the op's declared shapes do not fit together.
            outcome = None
        results = (
            [outcome]
            if isinstance(outcome, Value)
            else []
            if outcome is None or isinstance(outcome, Skip)
            else [*outcome]
        )
        expansion = _Expansion(results, [made for made in b.made if made.block is op.block], [form])
        if not results:
            expansion.erase()
            return None
        for old, new in zip(op.results, results, strict=False):
            if new.producer in b.made and old.type.is_static and not new.type.is_static:
                new.type = new.type.with_shape(old.shape)
        _prune(expansion)
        return expansion


def _splice(expansion: _Expansion, op: Op, inner: _Expansion) -> None:
    """Puts `inner` in the place of `op`, which is one of the expansion's."""
    replacements = dict(zip(op.results, inner.results, strict=False))
    for old, new in replacements.items():
        old.replace_with(new)
    expansion.results[:] = [replacements.get(value, value) for value in expansion.results]
    position = expansion.ops.index(op)
    expansion.ops[position : position + 1] = inner.ops
    expansion.forms.extend(inner.forms)
    op.erase()


def _prune(expansion: _Expansion) -> None:
    """Erases the ops that the results do not need."""
    for op in reversed(expansion.ops):
        if op.effect is not Effect.WRITES and not any(r.users or r in expansion.results for r in op.results):
            op.erase()
    expansion.ops[:] = [op for op in expansion.ops if op.block is not None]
