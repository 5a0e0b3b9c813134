"""Chooses one view for each subgraph, so that compute and crossings together cost least.

This is the minimum of a sum of terms over one or two variables. A model's graph is thin, so eliminating one variable
after another finds it exactly. For a graph that is too tangled for that, a minimum cut is exact with two devices, and
with more, cuts improve the greedy plan until none can.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from litesmith.ir import Array
from litesmith.passes.partition.cuts import BinaryProblem
from litesmith.passes.partition.marks import QUANTIZED, View

MOST_TABLE_ENTRIES = 1 << 20

Plan: TypeAlias = list[int]
"""The index of each subgraph's view."""


class Problem(NamedTuple):
    """Subgraphs are numbered in the order in which they run. Of equally good views, the earlier one wins."""

    views: list[list[View]]
    costs: list[Array]  # Of each subgraph, by view.
    crossings: dict[tuple[int, int], Array]  # From a producer to a consumer, by the views of the two.

    def compute_cost(self, plan: Plan) -> float:
        return math.fsum(costs[view] for costs, view in zip(self.costs, plan, strict=True))

    def crossing_cost(self, plan: Plan) -> float:
        return math.fsum(table[plan[a], plan[b]] for (a, b), table in self.crossings.items())

    def cost(self, plan: Plan) -> float:
        return self.compute_cost(plan) + self.crossing_cost(plan)


class Solution(NamedTuple):
    plan: Plan
    is_optimal: bool  # Whether that is proven.


def solve(problem: Problem, current: Plan, most_table_entries: int = MOST_TABLE_ENTRIES) -> Solution:
    exact = _eliminate(problem, most_table_entries)
    exact = _cut_once(problem) if exact is None else exact
    if exact is not None:
        return Solution(exact, True)
    starts = (greedy_plan(problem, current), greedy_plan(problem, current, looks_far=True), current)
    return Solution(_improve(problem, min(starts, key=problem.cost)), False)


def greedy_plan(problem: Problem, current: Plan, *, looks_far: bool = False) -> Plan:
    """Upstream's choice. It looks one step back, and keeps `current` if two consumers disagree about a producer."""
    producers = defaultdict(list)
    for producer, consumer in problem.crossings:
        producers[consumer].append(producer)
    totals: list[Array] = []
    wishes: dict[tuple[int, int], Array] = {}
    for node, total in enumerate(problem.costs):
        for producer in producers[node]:
            table = (totals if looks_far else problem.costs)[producer][:, None] + problem.crossings[producer, node]
            wishes[producer, node], total = table.argmin(0), total + table.min(0)
        totals.append(total)
    chosen: dict[int, int] = {}
    for node in reversed(range(len(totals))):
        view = chosen.setdefault(node, int(totals[node].argmin()))
        for producer in producers[node]:
            wish = int(wishes[producer, node][view])
            if chosen.setdefault(producer, wish) != wish:
                return current
    return [chosen[node] for node in range(len(totals))]


def _eliminate(problem: Problem, most_entries: int) -> Plan | None:
    order = _elimination_order(problem, most_entries)
    if order is None:
        return None
    turn = {node: index for index, node in enumerate(order)}
    buckets: list[list[tuple[Sequence[int], Array]]] = [[((node,), costs)] for node, costs in enumerate(problem.costs)]
    for pair, table in problem.crossings.items():
        buckets[min(pair, key=turn.__getitem__)].append((pair, table))
    choices = []
    for node in order:
        scope = sorted({each for nodes, _ in buckets[node] for each in nodes}, key=turn.__getitem__)
        total = sum((_aligned(table, nodes, scope) for nodes, table in buckets[node]), np.zeros(()))
        buckets[node].clear()
        choices.append((node, scope[1:], total.argmin(0).astype(np.int16)))
        if scope[1:]:
            buckets[scope[1]].append((scope[1:], total.min(0)))
    plan = [0] * len(order)
    for node, others, best in reversed(choices):
        plan[node] = int(best[tuple(plan[other] for other in others)])
    return plan


def _elimination_order(problem: Problem, most_entries: int) -> list[int] | None:
    """An order of elimination that takes the node with the smallest table first; None if a table is too large."""
    neighbours: list[set[int]] = [set() for _ in problem.costs]
    for a, b in problem.crossings:
        neighbours[a].add(b)
        neighbours[b].add(a)

    def entries(node: int) -> int:
        if len(neighbours[node]) >= most_entries.bit_length():
            return most_entries + 1
        return math.prod(len(problem.costs[each]) for each in (node, *neighbours[node]))

    heap = sorted((entries(node), node) for node in range(len(neighbours)))
    order: dict[int, None] = {}
    while heap:
        size, node = heapq.heappop(heap)
        if node in order or size != entries(node):
            continue
        if size > most_entries:
            return None
        order[node] = None
        for other in neighbours[node]:
            neighbours[other] |= neighbours[node] - {other}
            neighbours[other].remove(node)
            heapq.heappush(heap, (entries(other), other))
    return list(order)


def _aligned(table: Array, nodes: Sequence[int], scope: list[int]) -> Array:
    """The table with an axis for each node of `scope`."""
    axes = [scope.index(node) for node in nodes]
    return np.expand_dims(table.transpose(np.argsort(axes)), [a for a in range(len(scope)) if a not in axes])


def _cut_once(problem: Problem) -> Plan | None:
    """Solves a problem of two devices by a minimum cut. A view is two bits: its device, and whether it is quantized."""
    devices = list(dict.fromkeys(view.device for views in problem.views for view in views))
    kinds = {view.inference_type for views in problem.views for view in views}.intersection(QUANTIZED)
    if len(devices) > 2 or len(kinds) > 1:
        return None
    for first in devices:  # Which device is called 0 decides whether a subgraph's own costs can be cut.
        bits = [[(int(v.device != first), int(v.inference_type in QUANTIZED)) for v in vs] for vs in problem.views]
        if (solved := _solve_bits(problem, bits)) is not None:
            return solved
    return None


def _solve_bits(problem: Problem, bits: list[list[tuple[int, int]]]) -> Plan | None:
    forbidden = 2 * sum(float(table.max()) for table in (*problem.costs, *problem.crossings.values())) + 1
    binary = BinaryProblem(2 * len(bits))
    for node, (codes, costs) in enumerate(zip(bits, problem.costs, strict=True)):
        # A missing view costs more for each bit that separates it from the nearest one that exists.
        table = [
            [
                min(cost + forbidden * ((d != x) + (q != y)) for (d, q), cost in zip(codes, costs, strict=True))
                for y in (0, 1)
            ]
            for x in (0, 1)
        ]
        if not binary.add_pair(2 * node, 2 * node + 1, table):
            return None
    for (a, b), crossing in problem.crossings.items():
        differences = np.array([(u[0] != v[0], u[1] != v[1]) for u, v in itertools.product(bits[a], bits[b])], float)
        prices = np.linalg.lstsq(differences, crossing.ravel())[0]
        if not np.allclose(differences @ prices, crossing.ravel()):
            return None
        for bit, price in enumerate(np.maximum(prices, 0).tolist()):
            binary.add_pair(2 * a + bit, 2 * b + bit, [[0, price], [price, 0]])
    values = binary.minimize()
    found = [(values[2 * node], values[2 * node + 1]) for node in range(len(bits))]
    return [
        min((view for view, each in enumerate(codes) if each == code), key=costs.__getitem__)
        for code, codes, costs in zip(found, bits, problem.costs, strict=True)
    ]


def _improve(problem: Problem, plan: Plan) -> Plan:
    """Improves a plan by alpha expansion: for each view, a cut decides which subgraphs switch to it."""
    offers = list(dict.fromkeys(view for views in problem.views for view in views))
    cost, refused = problem.cost(plan), 0
    for offer in itertools.cycle(offers):
        if refused == len(offers):
            break
        pairs = [[now, vs.index(offer) if offer in vs else now] for now, vs in zip(plan, problem.views, strict=True)]
        binary = BinaryProblem(len(plan))
        for node, pair in enumerate(pairs):
            binary.add_single(node, *problem.costs[node][pair])
        for (a, b), table in problem.crossings.items():
            binary.add_pair(a, b, table[np.ix_(pairs[a], pairs[b])].tolist())
        candidate = [pair[switches] for pair, switches in zip(pairs, binary.minimize(), strict=True)]
        refused += 1
        if problem.cost(candidate) < cost:
            plan, cost, refused = candidate, problem.cost(candidate), 0
    return plan
