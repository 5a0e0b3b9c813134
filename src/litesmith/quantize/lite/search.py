"""Searches by measurement for the repairs to keep and, in `auto`, for the layers to promote to more bits."""

from __future__ import annotations

import functools
import gc
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects import tfl
from litesmith.ir import Op, Value, Work
from litesmith.ir.work import WorkKind, typical_size
from litesmith.progress import Progress
from litesmith.quantize.lite.build import CandidateBuilder, QuantizationPlan, QuantizedModule, in_order
from litesmith.quantize.lite.graph import can_quantize, is_constant
from litesmith.quantize.lite.repair.norms import find_norms
from litesmith.quantize.lite.runner import THREADS, CandidateRunner
from litesmith.quantize.lite.sensitivity import measure_sensitivity
from litesmith.quantize.options import Repair
from litesmith.quantize.recipe import FLOAT, Precision, Recipe, Rule
from litesmith.runtime.calls import Call
from litesmith.runtime.litert import LiteRTError
from litesmith.targets.operands import Arithmetic
from litesmith.targets.quantized import DATA_MOVEMENT, is_matmul_like, weight_axes
from litesmith.verify.accuracy import Evaluation
from litesmith.verify.quantized.fidelity import Fidelity, Goal, OutputFidelity
from litesmith.verify.quantized.meters import FidelityMeter

_GAIN_FOR_MORE_OPS = 1.5
"""The decibels that a repair must bring if it makes the model slower."""

_GAIN_FOR_CLIPPING = 0.5
"""The decibels that `outliers` must bring. Candidates run on calibration samples, which favours tight ranges."""

_MARGIN = 0.5
"""The decibels by which a candidate must beat the goal, since the guard judges it on other samples."""

_MOST_SEVERITY = 0.4
"""The share of the guard's limits that a candidate may use, for the same reason."""

_CLOSE_COSTS = 1.03
_MOST_HALVINGS = 6
_ANY = Goal()
_BROKEN = Fidelity((OutputFidelity("", "values", -120.0),), 0)


def meets_goal(goal: Goal, fidelity: Fidelity) -> bool:
    """Whether a candidate meets the goal, and is well within the guard's limits."""
    return goal.is_met_by(fidelity) and fidelity.severity() <= _MOST_SEVERITY


class Candidate(NamedTuple):
    quantized: QuantizedModule
    fidelity: Fidelity
    cost: float


class _Promotion(NamedTuple):
    layers: dict[str, Precision]
    gain: float  # The noise that it is expected to remove.
    cost: float


class Search:
    def __init__(
        self,
        builder: CandidateBuilder,
        runner: CandidateRunner,
        calls: Sequence[Call],
        trusted: Collection[Repair],
        evaluation: Evaluation | None = None,
    ) -> None:
        """Runs the float model on `calls`. The `trusted` repairs are kept without a trial."""
        self._builder, self._runner, self._calls, self._trusted = builder, runner, calls, trusted
        self._evaluation = evaluation
        self._target = builder.kernels.target
        # It runs while the first candidate is quantized, which takes one core.
        self._want = runner.start(builder.model.module, calls, threads=max(1, THREADS - 1))

    @functools.cached_property
    def _meter(self) -> FidelityMeter:
        return FidelityMeter(self._builder.model.module, self._calls, self._want())

    def evaluate(self, recipe: Recipe) -> Candidate:
        if not gc.isenabled():  # As in the command line. A discarded candidate is a cycle that holds weights.
            gc.collect()
        quantized, want = self._builder.build(recipe), self._want()
        try:
            fidelity = self._meter.measure(self._calls, want, self._runner.run(quantized.module, self._calls))
            if self._evaluation is not None and fidelity.severity() <= _MOST_SEVERITY:  # Else it fails anyway.
                accuracy = self._evaluation.measure(functools.partial(self._runner.run, quantized.module))
                fidelity = fidelity._replace(accuracy_drop=accuracy.drop)
        except LiteRTError:
            fidelity = _BROKEN
        return Candidate(quantized, fidelity, self._target.total_cost(quantized.module))

    def add_if_better(self, best: Candidate, repair: Repair) -> Candidate:
        recipe = best.quantized.recipe
        with Progress("trying repairs"):
            other = self.evaluate(recipe._replace(repairs=in_order({repair, *(recipe.repairs or ())})))
        return other if other.fidelity.score > best.fidelity.score else best

    def prune_repairs(self, best: Candidate, goal: Goal = _ANY) -> Candidate:
        """Drops each repair that does not pay. Starting from all of them keeps those that help only together."""
        applied = [repair for repair in best.quantized.recipe.repairs or () if repair not in self._trusted]
        with Progress("trying repairs", len(applied)) as progress:
            for repair in reversed(applied):
                kept = in_order(set(best.quantized.recipe.repairs or ()) - {repair})
                other = self.evaluate(best.quantized.recipe._replace(repairs=kept))
                needed = _GAIN_FOR_MORE_OPS if other.cost < best.cost else 0
                needed = max(needed, _GAIN_FOR_CLIPPING if repair == "outliers" else 0)
                is_allowed = meets_goal(goal, other.fidelity) or not meets_goal(goal, best.fidelity)
                if other.fidelity.score + needed >= best.fidelity.score and is_allowed:
                    best = other
                progress.advance()
        return best

    def reach(self, goal: Goal, recipe: Recipe, *, may_use_float: bool) -> Candidate:
        """The cheapest candidate that meets the goal, or else the closest."""
        strict = goal._replace(snr_db=goal.snr_db and goal.snr_db + _MARGIN)
        with Progress("searching"):
            best = start = self.evaluate(recipe)
            tries_dynamic = may_use_float and not meets_goal(strict, start.fidelity)
            dynamic = self._dynamic(recipe, strict) if tries_dynamic else None
        if dynamic is not None and dynamic.cost <= start.cost * _CLOSE_COSTS:
            best = dynamic  # Promoting layers would only make int8 slower still.
        elif not meets_goal(strict, start.fidelity):
            best = self._promote(start, recipe, strict, may_use_float)
            if dynamic is not None and (dynamic.cost <= best.cost or not meets_goal(strict, best.fidelity)):
                best = dynamic
        return self.prune_repairs(best, strict)

    def _dynamic(self, recipe: Recipe, goal: Goal) -> Candidate | None:
        """The candidate in the mode `dynamic`, if that is allowed and meets the goal."""
        if self._target.static_arena or self._builder.options.io_types != ("float32", "float32"):
            return None
        found = self.evaluate(recipe._replace(default=recipe.default._replace(mode="dynamic")))
        return found if meets_goal(goal, found.fidelity) else None

    def _promote(self, start: Candidate, recipe: Recipe, goal: Goal, may_use_float: bool) -> Candidate:
        """Ranks promotions by gain for cost, and bisects for the shortest prefix that meets the goal."""
        plan = self._builder.plan(recipe, rewrites_norms=False)  # A norm's form depends on its promotion.
        promotions = self._promotions(plan, measure_sensitivity(plan, self._calls, self._meter), may_use_float)
        left = np.append(np.cumsum([each.gain for each in promotions][::-1])[::-1], 0)

        def with_first(count: int) -> Candidate:
            layers = dict(itertools.chain.from_iterable(each.layers.items() for each in promotions[:count]))
            layers |= {part: layers[name] for name in layers for part in plan.model.fused_layers.get(name, ())}
            rules = [Rule(layers[name], name) for name in self._builder.model.layers.values() if name in layers]
            return self.evaluate(recipe._replace(rules=(*recipe.rules, *rules)))

        allowed = 10 ** (-(goal.snr_db or 20) / 10)
        (too_few, failed), best = (0, start), start
        with Progress("promoting layers"):
            while too_few < len(promotions):
                allowed = min(allowed, left[too_few]) / 2
                # After a miss, take at least a third of the rest, in case the ranking is wrong.
                least = too_few + 1 + (len(promotions) - too_few - 1) // 3 * (too_few > 0)
                enough = max(least, int(np.argmax(left <= allowed)))
                found = with_first(enough)
                if meets_goal(goal, found.fidelity):
                    break
                (too_few, failed), best = (enough, found), max(best, found, key=lambda each: each.fidelity.score)
                allowed /= 2
            else:
                return best
            for _ in range(_MOST_HALVINGS):
                is_close = found.cost <= failed.cost * _CLOSE_COSTS and promotions[enough - 1].gain > 0
                if enough - too_few == 1 or is_close:
                    break
                middle = with_first(count := (too_few + enough) // 2)
                if meets_goal(goal, middle.fidelity):
                    enough, found = count, middle
                else:
                    too_few, failed = count, middle
        return found

    def _promotions(
        self, plan: QuantizationPlan, sensitivity: dict[Value, float], may_use_float: bool
    ) -> list[_Promotion]:
        model = plan.model
        # The ops of a norm gain from 16 bits only together.
        units = {op: norm.ops for norm in find_norms(model.module) for op in norm.ops}
        found = []
        for value, noise in sensitivity.items():
            ops = {each: None for op in _ops_around(value) if model.bits(op) == 8 for each in units.get(op, [op])}
            light = [op for op in ops if not is_matmul_like(op)]
            # Beside a layer with weights, promoting the other side lets `equalize` even out the channels.
            can_rescale = light and all(isinstance(op, tfl.Affine) for op in ops if op not in light)
            share = 1.0 if len(light) == len(ops) else _unevenness(plan, value) if can_rescale else 0.0
            found += [
                self._promotion(plan, light, noise * share, may_use_float),
                self._promotion(plan, [*ops], noise * (1 - share), may_use_float),
            ]
        ranked = sorted((each for each in found if each.layers and each.gain), key=lambda each: each.cost / each.gain)
        rest = [op for op in model.layers if op.block is not None and model.bits(op) == 8]
        ranked.append(self._promotion(plan, rest, 0, may_use_float))
        if may_use_float:
            # Next come float products on 8-bit weights, the most fragile inputs first. Float weights come last.
            heavy = list(filter(weight_axes, rest))
            heavy.sort(key=lambda op: -sensitivity.get(op.data_operands[0], 0) / (1 + self._target.cost(op, "float")))
            ranked += [_Promotion({model.layers[op]: Precision("weights")}, 0, 0) for op in heavy]
            heavy.sort(key=lambda op: typical_size(op.operands[1]))
            ranked += [_Promotion({model.layers[op]: FLOAT}, 0, 0) for op in heavy]
            ranked.append(_Promotion({model.layers[op]: FLOAT for op in rest}, 0, 0))
        return _without_repeats(ranked)

    def _promotion(self, plan: QuantizationPlan, ops: list[Op], gain: float, may_use_float: bool) -> _Promotion:
        layers, total = {}, 0.0
        for op in ops:
            is_loop = bool(op.regions) or plan.model.layers[op] in plan.model.fused_layers
            choices: list[Arithmetic] = ["int16x8"] if is_loop or can_quantize(op, 16, self._builder.kernels) else []
            if may_use_float:
                has_weights = any(is_constant(op.operands[index]) for index in weight_axes(op))
                is_hybrid = has_weights and self._builder.kernels.has_hybrid(op)
                if is_hybrid or not has_weights or not choices:
                    choices = ["dynamic" if is_hybrid or isinstance(op, tfl.Gather) else "float"]
            if choices:
                layers[plan.model.layers[op]] = Precision(choices[0])
                total += max(0.0, self._target.cost(op, choices[0]) - self._target.cost(op, "int8"))
                change: WorkKind = "arithmetic" if choices[0] == "int16x8" else "conversion"  # As QUANTIZE's work is.
                total += sum(self._target.cost_of_work(Work(change, value), choices[0]) for value in op.results)
        return _Promotion(layers, gain, total)


def _without_repeats(promotions: list[_Promotion]) -> list[_Promotion]:
    """Drops each promotion that earlier ones cover, and adds its gain to the last one kept."""
    made: dict[str, Precision] = {}
    kept: list[_Promotion] = []
    for each in promotions:
        if not each.layers.items() <= made.items():
            made |= each.layers
            kept.append(each)
        elif kept:
            kept[-1] = kept[-1]._replace(gain=kept[-1].gain + each.gain)
    return kept


def _ops_around(value: Value) -> Iterator[Op]:
    """The ops that write or read a tensor, or a copy of it."""
    if value.producer is not None:
        yield value.producer
    pending = [value]
    while pending:
        for user in pending.pop().users:
            yield user.parent if user.is_terminator and user.parent is not None else user
            if user.name in DATA_MOVEMENT:
                pending += user.results


def _unevenness(plan: QuantizationPlan, value: Value) -> float:
    """The share of a tensor's rounding noise that would go if each channel had a scale of its own."""
    found = plan.model.statistics.get(value)
    if found is None or not found.range.span:
        return 0.0
    return 1 - float(np.mean((np.maximum(found.highs.max(0), -found.lows.min(0)) / found.range.peak) ** 2))
