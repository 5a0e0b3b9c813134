"""The picker against brute force, and against upstream's greedy choice."""

import itertools
import random

import numpy as np
import pytest

from litesmith.ir import Type, Value, dtypes
from litesmith.passes.partition.marks import FLOAT, INT8, View
from litesmith.passes.partition.plans import Problem, greedy_plan, solve
from litesmith.passes.upstream.tac import UpstreamCosts

CPU, GPU, NNAPI = (View(device, FLOAT) for device in ("CPU", "GPU", "NNAPI"))
CPU_INT8, NNAPI_INT8 = View("CPU", INT8), View("NNAPI", INT8)


def random_problem(seed, offered, count=7, density=0.45):
    dice = random.Random(seed)
    views = [dice.sample(offered, dice.randint(1, len(offered))) for _ in range(count)]
    costs = [np.array([dice.uniform(0, 2000) for _ in each]) for each in views]
    crossings = {}
    for a, b in itertools.combinations(range(count), 2):
        if dice.random() < density:
            tensors = [Value(Type(dtypes.F32, (dice.randint(1, 40),)))]
            table = [[UpstreamCosts().crossing_cost(u, v, tensors) for v in views[b]] for u in views[a]]
            crossings[a, b] = np.array(table)
    return Problem(views, costs, crossings)


def brute_force(problem):
    return min(map(problem.cost, itertools.product(*(range(len(each)) for each in problem.views))))


@pytest.mark.parametrize("offered", [[CPU, GPU], [CPU, GPU, NNAPI], [CPU, CPU_INT8, NNAPI, NNAPI_INT8]])
def test_the_plan_costs_what_brute_force_finds(offered):
    for seed in range(40):
        problem = random_problem(seed, offered)
        plan, is_optimal = solve(problem, [0] * 7)
        assert is_optimal and problem.cost(plan) == pytest.approx(brute_force(problem))


@pytest.mark.parametrize("offered", [[CPU, GPU], [CPU, CPU_INT8, GPU]])
def test_with_two_devices_a_cut_is_exact_however_tangled_the_graph(offered):
    for seed in range(60):
        problem = random_problem(seed, offered, density=0.6)
        plan, is_optimal = solve(problem, [0] * 7, most_table_entries=0)
        assert is_optimal and problem.cost(plan) == pytest.approx(brute_force(problem))


def test_with_more_devices_a_tangled_graph_gets_no_worse_a_plan_than_the_greedy_ones():
    wins = 0
    for seed in range(40):
        problem, current = random_problem(seed, [CPU, CPU_INT8, GPU, NNAPI], count=12), [0] * 12
        plan, is_optimal = solve(problem, current, most_table_entries=0)
        greedy = min(problem.cost(greedy_plan(problem, current, looks_far=far)) for far in (False, True))
        assert not is_optimal and problem.cost(plan) <= greedy
        wins += problem.cost(plan) < greedy
    assert wins > 20


def test_greedy_looks_only_one_step_back():
    """A chain whose first link needs the CPU: the GPU gains 1 on each of the others, and costs 10 to reach."""
    toll = np.array([[0.0, 10], [10, 0]])
    costs = [np.array([0.0, 100]), np.array([1.0, 0]), np.array([1.0, 0])]
    problem = Problem([[CPU, GPU]] * 3, costs, {(0, 1): toll, (1, 2): toll})
    assert problem.cost(greedy_plan(problem, [0, 0, 0])) == 10
    assert solve(problem, [0, 0, 0]).plan == [0, 0, 0]


def test_a_long_chain_needs_no_recursion():
    count, toll = 5000, np.array([[0.0, 10], [10, 0]])
    problem = Problem([[CPU, GPU]] * count, [np.array([1.0, 0])] * count, {(n, n + 1): toll for n in range(count - 1)})
    assert solve(problem, [0] * count).plan == [1] * count
