"""Points each call of a subgraph at the view that the cheapest plan gives it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith.ir import Call, Function, Module, Value, define_pass
from litesmith.ir.attributes import SymbolRef
from litesmith.passes.partition.cost_models import cost_model
from litesmith.passes.partition.costs import CostModel
from litesmith.passes.partition.marks import COST, CPU, FLOAT, INTERFACE, View
from litesmith.passes.partition.plans import Plan, Problem, solve


class Choices(NamedTuple):
    """The calls of subgraphs in a module, the functions that each could call, and what that would cost."""

    calls: list[Call]
    functions: list[list[Function]]
    problem: Problem

    @property
    def current(self) -> Plan:
        names = ([function.sym_name for function in functions] for functions in self.functions)
        return [each.index(call.callee) for each, call in zip(names, self.calls, strict=True)]

    def apply(self, plan: Plan) -> None:
        for call, functions, view in zip(self.calls, self.functions, plan, strict=True):
            call.attrs["callee"] = SymbolRef(functions[view].sym_name)
            _view(functions[view]).mark(call)


@define_pass("tfl-pick-subgraphs")
def pick_subgraphs(module: Module, *, device_specs: tuple[str, ...] = (), costs: CostModel | str = "") -> None:
    """Points each call at the view that makes the whole plan cheapest. `device-specs` breaks ties."""
    choices = find_choices(module, cost_model(costs), device_specs)
    choices.apply(solve(choices.problem, choices.current).plan)


def find_choices(module: Module, model: CostModel, device_specs: Sequence[str] = ()) -> Choices:
    preferred = {device: rank for rank, device in enumerate(model.resolve(device_specs))} if device_specs else {}
    by_name = {function.sym_name: function for function in module.functions}
    by_interface = defaultdict(list)
    for function in sorted(by_name.values(), key=lambda each: preferred.get(_view(each).device, len(preferred))):
        if INTERFACE in function.attrs:
            if COST not in function.attrs:
                raise function.invalid(f"has no '{COST}': run -tfl-compute-cost first")
            by_interface[function.attrs[INTERFACE]].append(function)
    calls = [
        op
        for op in module.walk()
        if isinstance(op, Call) and op.callee in by_name and INTERFACE in by_name[op.callee].attrs
    ]
    functions = [by_interface[by_name[call.callee].attrs[INTERFACE]] for call in calls]
    views = [[_view(function) for function in each] for each in functions]
    costs = [np.array([function.attrs[COST] for function in each], float) for each in functions]
    crossings = {
        (a, b): np.array([[model.crossing_cost(source, target, tensors) for target in views[b]] for source in views[a]])
        for (a, b), tensors in _tensors_between(calls).items()
    }
    return Choices(calls, functions, Problem(views, costs, crossings))


def _tensors_between(calls: list[Call]) -> dict[tuple[int, int], list[Value]]:
    makers = {result: number for number, call in enumerate(calls) for result in call.results}
    tensors = defaultdict(list)
    for consumer, call in enumerate(calls):
        for value in call.operands:
            if value in makers:
                tensors[makers[value], consumer].append(value)
    return tensors


def _view(function: Function) -> View:
    return View.of(function) or View(CPU, FLOAT)
