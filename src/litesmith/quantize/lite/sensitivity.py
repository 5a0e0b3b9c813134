"""Sensitivity analysis: how much noise the outputs get from rounding each tensor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from litesmith.errors import ConversionError
from litesmith.ir import Array, Dense, Quantization, Value
from litesmith.progress import Progress
from litesmith.quantize.lite.build import QuantizationPlan
from litesmith.quantize.lite.graph import is_constant, propagates_type
from litesmith.quantize.lite.runner import host_cost
from litesmith.runtime.calls import Call, Outputs, run_calls
from litesmith.runtime.interpreter import Interpreter
from litesmith.verify.quantized.meters import FidelityMeter

_BUDGET = 1e10
"""For all runs together, in the nanoseconds of `host_cost`. A larger model has its tensors measured in groups."""

_INTERPRETER_COST_PER_OP = 2e4
_MOST_SAMPLES = 4


def measure_sensitivity(
    plan: QuantizationPlan,
    calls: Sequence[Call],
    meter: FidelityMeter,
    types: Mapping[Value, Quantization] | None = None,
) -> dict[Value, float]:
    """For each tensor, the noise-to-signal ratio at the outputs when it alone is rounded to its type.

    Without `types`, the tensors are the plan's 8-bit activations.
    """
    module, types = plan.model.module, types or _rounded_tensors(plan)
    steps = 0

    def count(value: Value, array: Array) -> None:
        nonlocal steps
        steps += 1

    firsts = list({call.signature: call for call in reversed(calls)}.values())
    want = run_calls(Interpreter(module), firsts, count)
    runs = int(_BUDGET / (host_cost(module) + steps * _INTERPRETER_COST_PER_OP))
    if (samples := min(_MOST_SAMPLES, runs // max(len(types), 1))) > 1:
        firsts += [call for call in calls[1:samples] if all(call is not first for first in firsts)]
        want = run_calls(Interpreter(module), firsts)
    expected = {value: estimated_noise(plan, value, quant) for value, quant in types.items()}
    groups = _groups(expected, runs)
    sensitivity: dict[Value, float] = {}
    with Progress("ranking layers", len(groups)) as progress:
        for group in groups:
            noise = _noise_with(plan, {value: types[value] for value in group}, firsts, want, meter)
            total = sum(expected[value] for value in group)
            sensitivity |= {value: noise * expected[value] / total for value in group}
            progress.advance()
    return sensitivity


def _rounded_tensors(plan: QuantizationPlan) -> dict[Value, Quantization]:
    assignment = plan.assignment
    read = {op.operands[index]: quant for (op, index), quant in assignment.read.items()}
    return {
        value: quant
        for value, quant in (read | assignment.stored).items()
        if quant.storage.bits == 8
        and not is_constant(value)
        and not (value in assignment.stored and value.producer and propagates_type(value.producer))
    }


def estimated_noise(plan: QuantizationPlan, value: Value, quant: Quantization) -> float:
    """Estimates a tensor's noise-to-signal ratio from its step. It splits a group's noise among its members."""
    if value.constant is not None:
        return float(np.mean(np.square(quant.scales)) / 12 / (np.mean(np.square(value.array)) or np.inf)) or 1e-9
    found = plan.model.measured(value)
    power = 0.0 if found is None else float(np.median(found.power)) or float(found.power.mean())
    return min(1.0, quant.scales[0] ** 2 / 12 / power) if power else 1e-9


def _groups(expected: dict[Value, float], count: int) -> list[list[Value]]:
    """About `count` groups of tensors with the same kind of producer and reader, and with similar estimated noise."""
    kinds: defaultdict[tuple[str, frozenset[str]], list[Value]] = defaultdict(list)
    for value in sorted(expected, key=expected.__getitem__):
        readers = frozenset(user.name for user in value.users)
        kinds[value.producer.name if value.producer else "", readers].append(value)
    size = -(-len(expected) // max(count, 1))
    return [values[start : start + size] for values in kinds.values() for start in range(0, len(values), size)]


def _noise_with(
    plan: QuantizationPlan,
    types: Mapping[Value, Quantization],
    calls: Sequence[Call],
    want: Outputs,
    meter: FidelityMeter,
) -> float:
    def round_off(value: Value, array: Array) -> Array | None:
        return types[value].dequantize(types[value].quantize(array)) if value in types else None

    constants = {value: data for value in types if (data := value.constant) is not None}
    try:
        for value, data in constants.items():  # The interpreter shows no constants to its watcher.
            value.constant = Dense.of(types[value].dequantize(types[value].quantize(data.array())))
        got = run_calls(Interpreter(plan.model.module), calls, round_off)
        return min(1.0, meter.measure(calls, want, got).noise)
    except ConversionError:
        return 1.0
    finally:
        for value, data in constants.items():
            value.constant = data
