"""Decides whether a speed rewrite is kept: it must add no quantization error, and must lower the target's cost."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from litesmith.ir import Builder, Op, Outcome, Patterns, Skip, Value
from litesmith.ir.work import typical_size
from litesmith.targets import Target
from litesmith.targets.operands import Arithmetic

Quantization: TypeAlias = Literal["none", "fp16", "weights", "dynamic", "int8", "int16x8", "auto"]


class Exactness(NamedTuple):
    """The `--quantize` modes in which a rewrite adds no rounding error, and why it would in the others."""

    modes: tuple[Quantization, ...]
    otherwise: str


SPLITS_A_SUM = Exactness(("none", "fp16", "weights", "dynamic"), "each part of the sum would be rounded to integers")
REGROUPS_WEIGHTS = Exactness(("none", "fp16"), "the weights would lose their own scale for each output channel")
TRANSFORMS_WEIGHTS = Exactness(("none",), "the transform would amplify the rounding of the weights")

_ARITHMETIC: dict[Quantization, Arithmetic] = {
    "dynamic": "dynamic",
    "int8": "int8",
    "int16x8": "int16x8",
    "auto": "int8",
}


class Deployment(NamedTuple):
    """Where a model will run, and the mode in which it will be quantized after the rewrites."""

    target: Target
    quantize: Quantization = "none"

    @property
    def arithmetic(self) -> Arithmetic:
        return _ARITHMETIC.get(self.quantize, "float")

    def profitable(self, patterns: Patterns, exactness: Exactness | None = None) -> Patterns:
        """`patterns`, with each rule's result rejected unless it is as accurate and cheaper here."""
        return Patterns(None, (each._replace(rule=self._checked(each.rule, exactness)) for each in patterns.patterns))

    def _checked(self, rule: Callable[[Any, Any], Outcome], exactness: Exactness | None) -> Callable[..., Outcome]:
        @functools.wraps(rule)
        def checked(op: Op, b: Builder) -> Outcome:
            if exactness is not None and self.quantize not in exactness.modes:
                return Skip(exactness.otherwise)
            outcome = rule(op, b)
            return (isinstance(outcome, Value) and self._objection(_removed_with(op), b.made)) or outcome

        return checked

    def _objection(self, old: Sequence[Op], new: Sequence[Op]) -> Skip | None:
        target = self.target
        if sum(not target.accepts(op) for op in new) > sum(not target.accepts(op) for op in old):
            return Skip("the target does not take the new ops")
        if target.static_arena and _largest_join(new) > _largest_join(old):
            return Skip("the arena could grow")
        before, after = (sum(target.cost(op, self.arithmetic) for op in ops) for ops in (old, new))
        return None if after < before else Skip("it would not lower the target's cost")


def _removed_with(root: Op) -> list[Op]:
    """`root`, and the ops whose results only it needs."""
    removed = [root]
    for op in removed:
        for producer in dict.fromkeys(value.producer for value in op.operands):
            if producer is None or producer in removed:
                continue
            if all(user in removed for result in producer.results for user in result.users):
                removed.append(producer)
    return removed


def _largest_join(ops: Iterable[Op]) -> int:
    """The most elements that one op reads from several computed tensors. All of them must be live at once."""
    inputs = ({value for value in op.data_operands if not value.is_known} for op in ops)
    return max((sum(map(typical_size, values)) for values in inputs if len(values) > 1), default=0)
