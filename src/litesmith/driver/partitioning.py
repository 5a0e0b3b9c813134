"""A whole placement: split a model among devices, pick the cheapest plan, write it with its metadata, and check it."""

from __future__ import annotations

import contextlib
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from litesmith.driver import writers
from litesmith.driver.options import Options
from litesmith.driver.verification import Verifier, samples_by_signature
from litesmith.errors import CheckError, ConversionError
from litesmith.exporters.tflite import operator_table
from litesmith.formats.atomic import atomic_file
from litesmith.formats.tflite import schema
from litesmith.formats.tflite.runtime_metadata import (
    METADATA_NAME,
    UNSUPPORTED,
    PlacedOperator,
    encode_runtime_metadata,
)
from litesmith.importers import load
from litesmith.ir import Function, Module, Op, Pass, Patterns, rewrite, run_passes
from litesmith.ir.cloning import clone
from litesmith.passes.canonicalize.control.calls import inline, remove_unused_functions
from litesmith.passes.partition.annotation import annotate, filter_ops
from litesmith.passes.partition.costs import CostModel, TargetCosts
from litesmith.passes.partition.marks import CPU, INTERFACE, SKIP, View, converts, runs
from litesmith.passes.partition.measured import MeasuredCosts
from litesmith.passes.partition.picking import Choices, find_choices, pick_subgraphs
from litesmith.passes.partition.plans import Plan, greedy_plan, solve
from litesmith.passes.partition.subgraphs import fold_constants, raise_subgraphs
from litesmith.passes.partition.views import add_views, compute_costs
from litesmith.report.placement import Partition, Placement
from litesmith.runtime.litert import LiteRT
from litesmith.samples.opening import open_samples
from litesmith.verify.verdict import SKIPPED, Verdict


class PlaceOptions(NamedTuple):
    devices: Sequence[str]
    costs: str = ""
    per_op: bool = False
    keep_on_cpu: str = ""
    metadata_file: Path | None = None
    check: Options = Options()
    """The options of the check."""


def place(model: Path, output: Path | None, options: PlaceOptions) -> tuple[Placement, Module]:
    """The plan, and the model with each op marked by its device. Without an `output` nothing is written."""
    costs = MeasuredCosts(options.costs) if options.costs else TargetCosts()
    devices = costs.resolve(options.devices)
    module = load(model)
    _require_tfl(module, model)
    before, picking, after = _passes(devices, costs, options)
    verifier = None
    if output and options.check.verify:
        samples = {}
        if options.check.sample is not None:
            source = open_samples(options.check.sample, options.check.data, module, model)
            samples = samples_by_signature(source, module)
        verifier = Verifier(clone(module), [*before, picking, *after], samples, options.check, file=model)
    _keep_on_cpu(module, options.keep_on_cpu)
    run_passes(module, before)
    choices = find_choices(module, costs, devices)
    problem, current = choices.problem, choices.current
    plan, is_optimal = solve(problem, current)
    on_cpu = [next(i for i, view in enumerate(views) if view.device == CPU) for views in problem.views]
    partitions = _partitions(choices, plan)
    choices.apply(plan)
    run_passes(module, after)
    rewrite(module, Patterns(), folding=False)  # Clears away the constants that the subgraphs had copies of.
    metadata = _runtime_metadata(module, devices, costs)
    module.attrs[schema.METADATA_ATTR] = {**module.attrs.get(schema.METADATA_ATTR, {}), METADATA_NAME: metadata}
    with contextlib.ExitStack() as stack:
        if options.metadata_file:
            stack.enter_context(atomic_file(options.metadata_file)).write(metadata)
        verdict = _write(module, output, verifier, model) if output else SKIPPED
    placement = Placement(
        str(model),
        str(output) if output else None,
        devices,
        options.costs or None,
        partitions,
        problem.compute_cost(plan),
        problem.crossing_cost(plan),
        is_optimal,
        problem.cost(greedy_plan(problem, current)),
        problem.cost(on_cpu),
        verdict,
    )
    return placement, module


def _passes(devices: list[str], costs: CostModel, options: PlaceOptions) -> tuple[list[Pass], Pass, list[Pass]]:
    """The passes before the choice of a plan, the pass that chooses, and the passes after it."""
    shared = {"device_specs": tuple(devices), "costs": costs}
    before = [
        inline,
        annotate.with_options(**shared),
        raise_subgraphs.with_options(single_ops=options.per_op),
        fold_constants.with_options(fold_all_constants=True),  # So that rewrites can change weights' shapes for free.
        add_views.with_options(**shared, keep_rounding=True),
        compute_costs.with_options(costs=costs),
    ]
    return before, pick_subgraphs.with_options(**shared), [remove_unused_functions, inline]


def _require_tfl(module: Module, model: Path) -> None:
    for function in module.functions:
        for op in function.walk():
            if runs(op) and op.dialect != "tfl":
                hint = "`litesmith convert` makes a .tflite file of it first"
                raise ConversionError(f"the model is not converted: it has a {op.name}", file=str(model), hint=hint)


def _keep_on_cpu(module: Module, pattern: str) -> None:
    if pattern:
        filter_ops(module, skip_ops=pattern)
        if not any(SKIP in op.attrs for op in module.walk()):
            warnings.warn(f"no op has a name that matches '{pattern}'", stacklevel=2)


def _partitions(choices: Choices, plan: Plan) -> list[Partition]:
    problem = choices.problem
    return [
        Partition(
            functions[chosen].attrs[INTERFACE],
            *views[chosen],
            _op_counts(functions[chosen]),
            float(costs[chosen]),
            {str(view): float(cost) for view, cost in zip(views, costs, strict=True) if view != views[chosen]},
        )
        for functions, views, costs, chosen in zip(choices.functions, problem.views, problem.costs, plan, strict=True)
    ]


def _op_counts(function: Function) -> dict[str, int]:
    return dict(Counter(op.source_name for op in function.walk() if runs(op) and not converts(op)).most_common())


def _runtime_metadata(module: Module, devices: list[str], costs: CostModel) -> bytes:
    def placed(number: int, op: Op) -> PlacedOperator:
        view = View.of(op)
        prices = [
            0.0 if converts(op) else costs.op_cost(device, op) if costs.supports(device, op) else UNSUPPORTED
            for device in devices
        ]
        return PlacedOperator(number, devices.index(view.device if view else CPU), prices)

    return encode_runtime_metadata(
        devices, [[placed(*entry) for entry in operators.items()] for operators in operator_table(module)]
    )


def _write(module: Module, output: Path, verifier: Verifier | None, model: Path) -> Verdict:
    with writers.staged(output, "tflite") as scratch:
        writers.write(module, scratch, "tflite", shown_as=output)
        if verifier is None:
            return SKIPPED
        with LiteRT() as runtime, contextlib.closing(verifier):
            verdict, problem = verifier.check_file(module, scratch, runtime)
        if problem is not None:
            raise CheckError([problem], file=str(model))
    if verdict.status == "inconclusive":
        warnings.warn(f"the result is unchecked: {verdict.reason}", stacklevel=2)
    return verdict
