"""Minimizes a sum of terms over bits, as a minimum cut (Kolmogorov and Zabih's construction; Dinic's maximum flow)."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

_SLACK = 1e-12  # Of a term's size: what rounding may leave of a difference that is really zero.


class BinaryProblem:
    def __init__(self, count: int) -> None:
        self._source, self._sink = count, count + 1
        self._bias = [0.0] * count  # How much more a 1 costs than a 0.
        self._spare: list[dict[int, float]] = [{} for _ in range(count + 2)]

    def add_single(self, bit: int, if_zero: float, if_one: float) -> None:
        self._bias[bit] += if_one - if_zero

    def add_pair(self, first: int, second: int, table: Sequence[Sequence[float]]) -> bool:
        """Returns whether a cut can express the term. One that rewards unequal bits is only approximated."""
        (a, b), (c, d) = table
        self.add_single(first, a, c)
        self.add_single(second, c, d)
        excess = b + c - a - d
        self._connect(first, second, max(excess, 0.0))
        return excess >= -_SLACK * (a + b + c + d)

    def minimize(self) -> list[int]:
        for bit, bias in enumerate(self._bias):
            self._connect(*((self._source, bit) if bias > 0 else (bit, self._sink)), abs(bias))
        while self._sink in (levels := self._levels()):
            self._saturate(levels)
        return [int(bit not in levels) for bit in range(len(self._bias))]

    def _connect(self, tail: int, head: int, capacity: float) -> None:
        self._spare[tail][head] = self._spare[tail].get(head, 0.0) + capacity
        self._spare[head].setdefault(tail, 0.0)

    def _levels(self) -> dict[int, int]:
        levels, reached = {self._source: 0}, [self._source]
        for tail in reached:
            for head, spare in self._spare[tail].items():
                if spare > 0 and head not in levels:
                    levels[head] = levels[tail] + 1
                    reached.append(head)
        return levels

    def _saturate(self, levels: dict[int, int]) -> None:
        """Sends flow along shortest paths until none is left."""
        spare = self._spare
        ahead = {
            tail: [head for head in spare[tail] if levels.get(head) == level + 1] for tail, level in levels.items()
        }
        path = [self._source]
        while path:
            tail = path[-1]
            if tail == self._sink:
                edges = list(itertools.pairwise(path))
                flow = min(spare[a][b] for a, b in edges)
                for a, b in edges:
                    spare[a][b] -= flow
                    spare[b][a] += flow
                del path[1:]
            elif not ahead[tail]:
                path.pop()
                if path:
                    ahead[path[-1]].pop()
            elif spare[tail][ahead[tail][-1]] > 0:
                path.append(ahead[tail][-1])
            else:
                ahead[tail].pop()
