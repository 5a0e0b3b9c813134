"""Gives each op its first device."""

from __future__ import annotations

import re

from litesmith.errors import UsageError
from litesmith.ir import Module, Op, define_pass
from litesmith.ir.attributes import UNIT
from litesmith.passes.partition.cost_models import cost_model
from litesmith.passes.partition.costs import CostModel
from litesmith.passes.partition.marks import CPU, SKIP, View, converts, inference_type, runs


@define_pass("tfl-tac-filter")
def filter_ops(module: Module, *, skip_functions: str = "", include_functions: str = "", skip_ops: str = "") -> None:
    """Keeps ops from being placed, by regular expressions on the names of their functions or their own."""
    skipped, included, named = map(_compile, (skip_functions, include_functions, skip_ops))
    for function in module.functions:
        skips_all = skipped.search(function.sym_name) and not included.search(function.sym_name)
        for op in filter(_is_placed, function.walk()):
            names = (op.location.name, *(result.name for result in op.results))
            if skips_all or any(name and named.search(name) for name in names):
                op.attrs[SKIP] = UNIT


@define_pass("tfl-target-annotation")
def annotate(module: Module, *, device_specs: tuple[str, ...] = (), costs: CostModel | str = "") -> None:
    """Marks each op with the first device that supports it, and with its inference type."""
    model = cost_model(costs)
    devices = model.resolve(device_specs)
    for function in module.functions:
        for op in filter(_is_placed, function.walk()):
            if SKIP not in op.attrs:
                device = next((device for device in devices if model.supports(device, op)), CPU)
                View(device, inference_type(op)).mark(op)


def _is_placed(op: Op) -> bool:
    return runs(op) and not converts(op)


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern or "(?!)")
    except re.error as error:
        raise UsageError(f"'{pattern}' is not a regular expression: {error}") from None
