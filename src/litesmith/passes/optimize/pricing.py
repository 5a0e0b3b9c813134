"""Decides whether a speed rewrite is kept: by the target's costs, or by timing both forms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from litesmith.ir import Op, Patterns, Skip
from litesmith.ir.work import typical_size
from litesmith.targets import Target

Timer: TypeAlias = Callable[[Sequence[Op], Sequence[Op]], tuple[float, float] | None]
"""Gives the nanoseconds of two forms of a block, each as its ops in order; None if it has no timing for them."""

_LEAST_MEASURED_GAIN = 0.02  # Less could be noise.


class Pricing(NamedTuple):
    target: Target
    timer: Timer | None = None

    def if_profitable(self, patterns: Patterns) -> Patterns:
        """`patterns`, with each rule's result rejected unless the target runs it at a lower cost."""
        return patterns.unless(self._objection)

    def measured_saving(self, root: Op, made: Sequence[Op]) -> float | None:
        """The nanoseconds that the ops `made` save in place of `root`, if the timer has them."""
        timed = self.timer and self.timer(_removed_with(root), _needed(made))
        return timed and timed[0] * (1 - _LEAST_MEASURED_GAIN) - timed[1]

    def _objection(self, root: Op, made: list[Op]) -> Skip | None:
        target, old, new = self.target, _removed_with(root), _needed(made)
        if sum(not target.accepts(op) for op in new) > sum(not target.accepts(op) for op in old):
            return Skip("the target does not take the new ops")
        if target.static_arena and _largest_join(new) > _largest_join(old):
            return Skip("the arena could grow")
        if (saving := self.measured_saving(root, made)) is not None:
            return None if saving > 0 else Skip("it did not run faster")
        is_cheaper = sum(map(target.cost, new)) < sum(map(target.cost, old))
        return None if is_cheaper else Skip("it would not lower the target's cost")


def _removed_with(root: Op) -> list[Op]:
    """The ops whose results only `root` needs, and then `root`."""
    removed = [root]
    for op in removed:
        for producer in filter(None, (value.producer for value in op.operands)):
            if producer not in removed and all(user in removed for each in producer.results for user in each.users):
                removed.append(producer)
    return removed[::-1]


def _needed(made: Sequence[Op]) -> list[Op]:
    """The last of the ops that a rule has made, which gives its result, and those that it depends on."""
    needed = set(made[-1:])
    for op in reversed(made):
        if op in needed:
            needed.update(filter(None, (value.producer for value in op.operands)))
    return [op for op in made if op in needed]


def _largest_join(ops: Iterable[Op]) -> int:
    """The most elements that one op reads from several computed tensors. All of them must be live at once."""
    inputs = ({value for value in op.data_operands if not value.is_known} for op in ops)
    return max((sum(map(typical_size, values)) for values in inputs if len(values) > 1), default=0)
