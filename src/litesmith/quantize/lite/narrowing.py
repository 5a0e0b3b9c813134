"""Chooses the layers whose weights go from 8 bits to 4, where a file has to be smaller."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from litesmith.dialects import tfl
from litesmith.ir import Dense, Op, Quantization, Value, dtypes
from litesmith.ir.work import typical_size
from litesmith.quantize import parameters
from litesmith.quantize.lite.build import CandidateBuilder, QuantizationPlan, in_order
from litesmith.quantize.lite.runner import CandidateRunner
from litesmith.quantize.lite.sensitivity import estimated_noise, measure_sensitivity
from litesmith.quantize.lite.weights import choose_weight_types
from litesmith.quantize.options import Repair
from litesmith.quantize.recipe import Recipe, Rule
from litesmith.runtime.calls import Call, evenly
from litesmith.verify.quantized.meters import FidelityMeter

_MOST_SAMPLES = 16
_WEIGHT_REPAIRS: set[Repair] = {"rounding", "bias"}
"""They gain so much at 4 bits that they are made even if they did not pay at 8."""


class _Weights(NamedTuple):
    """One constant, with a rule for each layer that reads it."""

    rules: list[Rule]
    saving: int  # In bytes.
    noise: float  # At the outputs, when it alone has 4 bits.
    footprint: int  # The bytes in use while a kernel has it unpacked to 8 bits.


class Narrowing:
    """The weights of a recipe that could have 4 bits, ranked by the noise that they add for each byte saved."""

    def __init__(self, builder: CandidateBuilder, recipe: Recipe, calls: Sequence[Call], runner: CandidateRunner):
        repairs = _WEIGHT_REPAIRS - set(builder.options.skip_repairs) if builder.model.statistics else set()
        self._recipe = recipe._replace(repairs=in_order({*repairs, *(recipe.repairs or ())}))
        self._saved = 0
        plan = builder.plan(recipe)
        readers = _readers_of_weights(plan, builder)
        types = {op.filter: _narrow_type(plan, op) for ops in readers for op in ops}
        if types and (calls := evenly(calls, _MOST_SAMPLES)):
            meter = FidelityMeter(builder.model.module, calls, runner.run(builder.model.module, calls))
            noise = measure_sensitivity(plan, calls, meter, types)
        else:
            noise = {value: estimated_noise(plan, value, quant) for value, quant in types.items()}
        self._ranked = sorted(
            (_described(plan, ops, noise) for ops in readers), key=lambda each: each.noise / each.saving
        )

    def next_recipe(self, saving: int, room: int | None) -> Recipe | None:
        """A recipe that saves `saving` bytes more than the last one, or all that it can; None if that is nothing.

        It takes only layers that run in `room` bytes.
        """
        chosen: list[_Weights] = []
        missing = self._saved + saving
        for each in self._ranked:
            if missing > 0 and (room is None or each.footprint <= room):
                chosen.append(each)
                missing -= each.saving
        for each in sorted(chosen, key=lambda each: -each.noise):  # The last one may have made others needless.
            if missing + each.saving <= 0:
                chosen.remove(each)
                missing += each.saving
        if missing >= saving:
            return None
        self._saved += saving - missing
        return self._recipe._replace(rules=(*self._recipe.rules, *(rule for each in chosen for rule in each.rules)))


def _readers_of_weights(plan: QuantizationPlan, builder: CandidateBuilder) -> list[list[tfl.Affine]]:
    """For each 8-bit constant, the layers that read it, if all of them can take it in 4 bits."""
    model = plan.model
    types = plan.assignment.read | choose_weight_types(model.module, model.precision, builder.kernels)
    readers: defaultdict[Dense, list[tuple[Op, int]]] = defaultdict(list)
    for op in model.module.walk():
        for index, value in enumerate(op.operands):
            if value.constant is not None:
                readers[value.constant].append((op, index))

    def can_narrow(op: Op, index: int) -> bool:
        quant, target = types.get((op, index)), builder.kernels.target
        if index != 1 or quant is None or quant.storage is not dtypes.I8 or op not in model.layers:
            return False
        if bits := model.bits(op):
            return target.takes(op.name, f"qi{bits}", "qi4")
        return not isinstance(op, tfl.DepthwiseConv2D) and target.takes("tfl.dequantize", "qi4")

    return [
        [op for op, _ in uses if isinstance(op, tfl.Affine)]
        for data, uses in readers.items()
        if data.size > 1 and all(isinstance(op, tfl.Affine) and can_narrow(op, index) for op, index in uses)
    ]


def _narrow_type(plan: QuantizationPlan, op: tfl.Affine) -> Quantization:
    axis = op.output_axis if plan.model.precision(op).per_channel else None
    return parameters.for_clipped_weights(op.filter.array, axis, dtypes.I4)


def _described(plan: QuantizationPlan, ops: list[tfl.Affine], noise: dict[Value, float]) -> _Weights:
    rules = [Rule(plan.model.precision(op)._replace(weight_bits=4), plan.model.layers[op]) for op in ops]
    count = typical_size(ops[0].filter)
    footprint = count + max(typical_size(op.x) + typical_size(op.result) for op in ops)
    return _Weights(rules, count // 2, sum(noise[value] for value in {op.filter: None for op in ops}), footprint)
