"""Decides how much to search: which repairs are tried, on how many samples, and towards which goal."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from litesmith.errors import UsageError
from litesmith.ir.work import typical_size
from litesmith.quantize.lite.build import CandidateBuilder, QuantizedModule, in_order
from litesmith.quantize.lite.graph import weight_count
from litesmith.quantize.lite.runner import CandidateRunner, host_cost
from litesmith.quantize.lite.search import Candidate, Search, meets_goal
from litesmith.quantize.options import REPAIRS, Repair
from litesmith.quantize.recipe import Recipe
from litesmith.runtime.calls import Call, evenly
from litesmith.verify.accuracy import Evaluation
from litesmith.verify.quantized.fidelity import Goal
from litesmith.verify.quantized.guard import LEAST_SAMPLES

DEFAULT_GOAL = Goal(snr_db=25.0)
INTEGER_GOAL = Goal(snr_db=20.0)
"""What `auto` works towards if the user sets no goal. Without float, more would need slow 16-bit products."""

_TUNING_BUDGET = 6e8  # For each candidate, in the nanoseconds of `host_cost`.
_LEAST_TUNING_SAMPLES = 4
_FEW_NUMBERS = 32  # An output this small needs twice the samples to separate its offset from its signal.
_MANY_WEIGHTS = 1 << 23
"""Above this a candidate takes seconds, so `outliers` is skipped, `bias` kept untested, and `rounding` tried last."""

_GOOD_ENOUGH = Goal(snr_db=30.0)
"""A large model that reaches this is spared the trial of `rounding`, unless the user has set a goal."""


def build_best(
    builder: CandidateBuilder,
    recipe: Recipe,
    calls: Sequence[Call],
    runner: CandidateRunner,
    evaluation: Evaluation | None = None,
) -> QuantizedModule:
    """Builds the recipe. What it leaves open is chosen by comparing candidates on `calls`."""
    options, module = builder.options, builder.model.module
    is_replay = recipe.repairs is not None
    wanted = set(REPAIRS if recipe.repairs is None else recipe.repairs) - set(options.skip_repairs)
    if not builder.model.statistics:
        if is_replay and wanted:
            raise UsageError("the recipe's repairs need statistics", hint="add --calibration or --statistics")
        wanted = set()
    is_large = not is_replay and recipe.default.weight_bits == 8 and weight_count(module) > _MANY_WEIGHTS
    rounds_last = is_large and "rounding" in wanted and bool(calls)
    if is_large:
        wanted -= {"rounding", "outliers"}
    recipe = recipe._replace(repairs=in_order(wanted))
    searches = options.mode == "auto" and options.recipe is None
    if is_replay or not calls or not (wanted or searches):
        return builder.build(recipe)
    is_narrow = any(typical_size(y) <= _FEW_NUMBERS for function in module.entries for y in function.body.results)
    # Ranking two candidates takes fewer samples than telling whether one meets a goal.
    least = LEAST_SAMPLES if searches else _LEAST_TUNING_SAMPLES * (1 + is_narrow)
    count = max(least, int(_TUNING_BUDGET / (host_cost(module) + 1)))
    by_signature = ([call for call in calls if call.signature == function.signature_key] for function in module.entries)
    calls = [call for own in by_signature for call in evenly(own, count)]
    # Headroom helps only on unseen samples, so calibration samples cannot show its gain.
    trusted: list[Repair] = ["headroom", "bias"] if is_large else ["headroom"]
    goal = Goal.of(options)
    search = Search(
        builder, runner, calls, trusted, evaluation if searches and goal.accuracy_drop is not None else None
    )
    best = _reach_goal(search, recipe, goal, builder) if searches else search.prune_repairs(search.evaluate(recipe))
    if rounds_last and (goal.is_set or not meets_goal(_GOOD_ENOUGH, best.fidelity)):
        best = search.add_if_better(best, "rounding")
    return best.quantized


def _reach_goal(search: Search, recipe: Recipe, given: Goal, builder: CandidateBuilder) -> Candidate:
    """On a microcontroller, whose memory one float tensor can quadruple, float is the last resort."""
    integer_only = builder.options.integer_only
    prefers_integers = builder.avoids_float or builder.kernels.target.static_arena
    goal = given if given.is_set else INTEGER_GOAL if prefers_integers else DEFAULT_GOAL
    best = search.reach(goal, recipe, may_use_float=not prefers_integers)
    if prefers_integers and not integer_only and not meets_goal(given, best.fidelity):
        best = search.reach(goal, recipe, may_use_float=True)
    if not given.is_set and not meets_goal(goal, best.fidelity):
        reached = "; ".join(output.describe(goal) for output in best.fidelity.outputs)
        warnings.warn(f"auto aims at {goal}, and reached only this: {reached}", stacklevel=2)
    return best
