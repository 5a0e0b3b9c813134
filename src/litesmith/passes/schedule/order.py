"""Orders ops so that the fewest bytes are alive at once."""

from __future__ import annotations

import heapq
from typing import NamedTuple

from litesmith.ir import Block, Effect, Module, Op, Value, define_pass
from litesmith.targets.arena import planned_bytes, tensor_bytes, values_used_by

_WIDEST_BEAM = 128
_MOST_CHOICES = 16
_WORK = 20_000
"""The beam narrows as the graph grows, so that the search takes about this many steps."""


@define_pass("tfl-order-for-memory")
def order_for_memory(module: Module) -> None:
    """Reorders each function's ops, where that makes a microcontroller's arena smaller."""
    for function in module.functions:
        if function.is_defined:
            _reorder(function.body)


def _reorder(block: Block) -> None:
    ops = [op for op in block.ops()[:-1] if not (op.results and op.result.constant is not None)]
    order = _Search(block, ops).run()
    if order != ops and planned_bytes(block, order) < planned_bytes(block, ops):
        for op in order:
            op.detach()
            block.insert(op, block.terminator)


class _State(NamedTuple):
    """A set of ops that can run first, and the best way found to run it."""

    peak: int
    alive: int
    done: int  # A bit for each op.
    ready: tuple[int, ...]
    path: tuple[int, object] | None  # The last op, and the path before it.


class _Search:
    """A beam search over sets of ops that can run first. It is exact while they fit in the beam, as they mostly do."""

    def __init__(self, block: Block, ops: list[Op]) -> None:
        self.ops = ops
        numbers = {op: number for number, op in enumerate(ops)}
        self.used = [[value for value in values_used_by(op) if value.constant is None] for op in ops]
        self.users: dict[Value, int] = dict.fromkeys(block.results, 1 << len(ops))  # Outputs are never done with.
        self.needs = [0] * len(ops)
        self.successors: list[list[int]] = [[] for _ in ops]
        last_effect = None
        for number, op in enumerate(ops):
            earlier = {numbers[value.producer] for value in self.used[number] if value.producer in numbers}
            if op.effect is not Effect.NONE:
                earlier |= set() if last_effect is None else {last_effect}
                last_effect = number
            for other in earlier:
                self.needs[number] |= 1 << other
                self.successors[other].append(number)
            for value in self.used[number]:
                self.users[value] = self.users.get(value, 0) | 1 << number
        self.made = [sum(tensor_bytes(result) for result in op.results) for op in ops]
        self.inputs = sum(map(tensor_bytes, block.arguments))

    def run(self) -> list[Op]:
        ready = tuple(number for number, needs in enumerate(self.needs) if not needs)
        beam = [_State(self.inputs, self.inputs, 0, ready, None)]
        width = max(1, min(_WIDEST_BEAM, _WORK // max(1, len(self.ops))))
        for _ in self.ops:
            best: dict[int, _State] = {}
            for state in beam:
                for number in state.ready[:_MOST_CHOICES]:
                    after = self._step(state, number)
                    if after.done not in best or after.peak < best[after.done].peak:
                        best[after.done] = after
            beam = heapq.nsmallest(width, best.values(), key=lambda state: state[:3])
        order, path = [], beam[0].path
        while path is not None:
            order.append(self.ops[path[0]])
            path = path[1]  # type: ignore[assignment]
        return order[::-1]

    def _step(self, state: _State, number: int) -> _State:
        done, during = state.done | 1 << number, state.alive + self.made[number]
        touched = (*self.used[number], *self.ops[number].results)
        freed = sum(tensor_bytes(value) for value in touched if not self.users.get(value, 0) & ~done)
        unlocked = [other for other in self.successors[number] if not self.needs[other] & ~done]
        ready = sorted([other for other in state.ready if other != number] + unlocked)
        return _State(max(state.peak, during), during - freed, done, tuple(ready), (number, state.path))
