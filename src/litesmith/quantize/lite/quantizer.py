"""A whole quantization: calibrate, choose, build, and at last guard the written file."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import Dequantize, Quantize
from litesmith.errors import ConversionError, Problem, UsageError
from litesmith.formats.atomic import atomic_file
from litesmith.ir import Module, Op
from litesmith.ir.cloning import clone
from litesmith.ir.work import typical_size
from litesmith.quantize.data import CalibrationData
from litesmith.quantize.findings import Findings
from litesmith.quantize.lite import compose
from litesmith.quantize.lite.bench import Bench, host_cost
from litesmith.quantize.lite.build import Built, Maker, in_order
from litesmith.quantize.lite.draft import Draft, name_layers
from litesmith.quantize.lite.examine import examine
from litesmith.quantize.lite.graph import is_real, weight_count
from litesmith.quantize.lite.plan import bind_recipe
from litesmith.quantize.lite.search import Candidate, Search, is_enough
from litesmith.quantize.lite.stored import files_to_save, gather_statistics, starting_recipe
from litesmith.quantize.options import REPAIRS, QuantizeOptions, Repair
from litesmith.quantize.recipe import Recipe
from litesmith.runtime.calls import Call
from litesmith.runtime.litert import LiteRT
from litesmith.samples.reading import Sample
from litesmith.samples.selection import evenly
from litesmith.targets import Target
from litesmith.targets.operands import arithmetic_of
from litesmith.targets.quantized import Kernels
from litesmith.verify.quantized.fidelity import Goal
from litesmith.verify.quantized.guard import GuardSamples

DEFAULT_GOAL = Goal(snr_db=25.0)
INTEGER_GOAL = Goal(snr_db=20.0)
"""What `auto` works towards if the user sets no goal. Without float, the last decibels take slow 16-bit products."""

_TUNING_BUDGET = 6e8  # For each candidate, in the cost table's nanoseconds.
_LEAST_TUNING_SAMPLES = 4
_FEW_NUMBERS = 32  # An output of so few takes twice the samples to tell its offset from its signal.
_MANY_WEIGHTS = 1 << 23
"""Past this, trials take seconds: `outliers` is skipped, `bias` is trusted, and the slow `rounding` comes last."""

_GOOD_ENOUGH = Goal(snr_db=30.0)
"""A large model that reaches this is spared the trial of `rounding`, unless the user has set a goal."""


class Outcome:
    """A quantized module that has yet to be written, and then guarded."""

    def __init__(self, maker: Maker, built: Built, samples: GuardSamples, files: dict[Path, bytes]) -> None:
        self.module = built.module
        self._maker, self._built, self._samples, self._files = maker, built, samples, files

    def unguarded(self) -> Findings:
        built, options = self._built, self._maker.options
        counted = [op for op in built.module.walk() if _computes(op)]
        return Findings(
            options.mode or built.recipe.default.mode,
            dict(Counter(map(arithmetic_of, counted)).most_common()),
            built.recipe.repairs or (),
            tuple((built.layers[op], reason) for op, reason in _left_in_float(built, asked_too=False).items()),
            self._samples.data.count if self._samples.data else 0,
            is_unchanged=_is_unchanged(built.module),
            goal=Goal(options.min_snr, options.min_agreement),
        )

    def guard(self, path: Path | None, runtime: LiteRT) -> Findings:
        """Runs the file against the float model. With no `path`, a file is written for the purpose."""
        with Bench(runtime) as bench:
            return examine(self.unguarded(), self._maker, self._built, path, self._samples, bench)

    def save_extras(self) -> None:
        """Writes the recipe and the statistics, if they were asked for."""
        for path, content in self._files.items():
            with atomic_file(path) as file:
                file.write(content)


def quantize(
    module: Module,
    options: QuantizeOptions,
    target: Target,
    runtime: LiteRT,
    samples: Mapping[str, Sequence[Sample]] | None = None,
    source: Module | None = None,
) -> Outcome:
    """Leaves `module` as it is. The guard uses `samples`, by signature, in place of samples held out of calibration.

    `source` is the model as imported, to which stored statistics and recipes refer.
    """
    options.check()
    source = source or module
    recipe = starting_recipe(options, target)
    is_static = any(precision.bits for precision in (recipe.default, *(rule.precision for rule in recipe.rules)))
    module = clone(module)
    compose.prepare(
        module, target, for_integers=is_static or options.calibration is not None or options.statistics is not None
    )
    draft = Draft(module, {}, name_layers(module))
    recipe = bind_recipe(draft, recipe, source)
    maker = Maker(draft, Kernels(target), options)
    given = [Call(key, sample) for key, each in (samples or {}).items() for sample in each]
    data = None if options.calibration is None else CalibrationData(module, options, holds_out=not given)
    with Bench(runtime) as bench:
        gather_statistics(draft, source, options, data, recipe, bench)
        built = _choose(maker, recipe, data.tuning if data else [], bench)
    if options.integer_only and (floats := _left_in_float(built, asked_too=True)):
        hint = "drop --integer-only to let it run in float"
        raise ConversionError(
            [Problem(f"an op cannot be integer: {why}", op.location, hint) for op, why in floats.items()]
        )
    if _is_unchanged(built.module):
        is_search = options.mode == "auto" and options.recipe is None and weight_count(module)
        why = (
            "only float meets the goal; lower it with --min-snr"
            if is_search
            else "no layer is large enough, or has a kernel for it"
        )
        warnings.warn(f"{options.mode or 'the recipe'} quantized nothing: {why}", stacklevel=2)
    return Outcome(
        maker,
        built,
        GuardSamples(given, data, source, options.range_source),
        files_to_save(draft, source, built.recipe, options),
    )


def _choose(maker: Maker, recipe: Recipe, calls: list[Call], bench: Bench) -> Built:
    options, module = maker.options, maker.original.module
    is_replay = recipe.repairs is not None
    wanted = set(REPAIRS if recipe.repairs is None else recipe.repairs) - set(options.skip_repairs)
    if not maker.original.statistics:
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
        return maker.build(recipe)
    is_narrow = any(typical_size(y) <= _FEW_NUMBERS for function in module.entries for y in function.body.results)
    count = max(_LEAST_TUNING_SAMPLES * (1 + is_narrow), int(_TUNING_BUDGET / (host_cost(module) + 1)))
    calls = [
        call for function in module.entries for call in evenly(_of_signature(calls, function.signature_key), count)
    ]
    # Headroom is for unseen samples, so those at hand cannot judge it.
    trusted: list[Repair] = ["headroom", "bias"] if is_large else ["headroom"]
    search = Search(maker, bench, calls, trusted)
    best = _reach_goal(search, recipe, options) if searches else search.drop_idle_repairs(search.try_out(recipe))
    if rounds_last and (
        Goal(options.min_snr, options.min_agreement).is_set or not is_enough(_GOOD_ENOUGH, best.fidelity)
    ):
        best = search.add_if_better(best, "rounding")
    return best.built


def _reach_goal(search: Search, recipe: Recipe, options: QuantizeOptions) -> Candidate:
    goal = Goal(options.min_snr, options.min_agreement)
    if goal.is_set:
        return search.reach(goal, recipe)
    goal = INTEGER_GOAL if options.integer_only else DEFAULT_GOAL
    best = search.reach(goal, recipe)
    if not is_enough(goal, best.fidelity):
        reached = "; ".join(output.describe(goal) for output in best.fidelity.outputs)
        warnings.warn(f"auto aims at {goal}, and reached only this: {reached}", stacklevel=2)
    return best


def _of_signature(calls: list[Call], key: str) -> list[Call]:
    return [call for call in calls if call.signature == key]


def _is_unchanged(module: Module) -> bool:
    """Whether no op reads or computes anything in fewer bits. Conversions at the model's edges do not count."""
    for op in module.walk():
        if isinstance(op, Dequantize) and op.operands[0].constant is not None:
            return False
        if _computes(op) and any(value.type.quant for value in (*op.operands, *op.results)):
            return False
    return True


def _computes(op: Op) -> bool:
    """Whether it does something with real numbers, other than converting them or handing them on."""
    if (
        op.is_terminator
        or op.regions
        or not op.operands
        or isinstance(op, (Quantize, Dequantize, tfl.Cast, tfl.ShapeOf))
    ):
        return False
    return any(is_real(value) or value.type.quant for value in (*op.operands, *op.results))


def _left_in_float(built: Built, *, asked_too: bool) -> dict[Op, str]:
    """The ops that were meant to be integer and are not, each with the reason; or else all that are not."""
    found = {}
    for op in built.module.walk():
        if _computes(op) and op in built.layers and arithmetic_of(op) in ("float", "dynamic"):
            reason = built.reasons.get(
                built.layers[op], "its neighbours or the recipe keep it in float" if asked_too else None
            )
            if reason:
                found[op] = reason
    return found
