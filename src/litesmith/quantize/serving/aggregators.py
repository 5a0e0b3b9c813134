"""Calibration in the graph: aggregator ops measure the units' tensors, and then become statistics."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypeAlias, get_args

from litesmith.dialects.tf.probes import CustomAggregator
from litesmith.ir import Builder, Dense, Module, Op, Value, define_pass, dtypes, op_class
from litesmith.quantize.calibration import calibrate_in_interpreter
from litesmith.quantize.histogram import DEFAULT_BINS, uses_histogram
from litesmith.quantize.options import METHODS
from litesmith.quantize.serving import units
from litesmith.quantize.statistics import Collector, Request
from litesmith.runtime.calls import Call

TestCase: TypeAlias = Literal[
    "MIN_MAX",
    "AVERAGE_MIN_MAX",
    "HISTOGRAM_PERCENTILE",
    "HISTOGRAM_MSE_BRUTEFORCE",
    "HISTOGRAM_MSE_MAX_FREQUENCY",
    "HISTOGRAM_MSE_SYMMETRIC",
]
TEST_CASES: tuple[TestCase, ...] = get_args(TestCase)
"""Upstream's names for `METHODS`, which it numbers from 1."""


@define_pass("quant-insert-custom-aggregation-ops", "tf-quant-insert-custom-aggregation-ops")
def insert_aggregators(module: Module, *, test_case: TestCase = "MIN_MAX", percentile: float = 99.999) -> None:
    """Puts an aggregator on each float tensor that a quantizable call takes or gives, and that has no range yet."""
    number = TEST_CASES.index(test_case) + 1
    is_percentile = test_case == "HISTOGRAM_PERCENTILE"
    attrs = {
        "calibration_method": number,
        "num_bins": DEFAULT_BINS if uses_histogram(METHODS[number - 1]) else 0,
        "min_percentile": round(100 - percentile, 9) if is_percentile else 0.0,
        "max_percentile": percentile if is_percentile else 0.0,
    }
    for unit in reversed(units.quantizable_units(module)):  # So a tensor is named for the unit that takes it.
        if unit.layer.is_gather:
            continue
        name, call = unit.function.sym_name, unit.call
        for index, value in enumerate(list(call.operands)):
            if _lacks_range(value) and not units.quantized_source(value) and not units.constant_behind(value):
                _measure(value, attrs | {"id": f"{name}_arg_{index}_calibration_method_{number}"}, call)
        if _lacks_range(call.result):
            _measure(call.result, attrs | {"id": f"{name}_calibration_method_{number}"}, call)


@define_pass(
    "quant-convert-tf-custom-aggregator-op-to-quant-stats",
    "tf-quant-convert-tf-custom-aggregator-op-to-quant-stats",
)
def aggregators_to_statistics(module: Module) -> None:
    """Turns each aggregator that has `min` and `max` into a statistics op, and removes the others."""
    for op in aggregators_of(module):
        result = op.x
        if op.min is not None and op.max is not None:
            attrs = {"layerStats": Dense.of([op.min, op.max], dtypes.F32)}
            result = Builder.before(op).create(op_class("quantfork.stats"), [op.x], attrs).result
        op.result.replace_with(result)
        if op.is_dead:
            op.erase()


def aggregators_of(module: Module) -> list[CustomAggregator]:
    return [op for op in module.walk() if isinstance(op, CustomAggregator)]


def calibrate(module: Module, calls: Iterable[Call], total: int | None = None) -> dict[str, Collector]:
    """Runs the samples, and gives each aggregator that they reach its range. Returns what was seen, by id."""
    aggregators = aggregators_of(module)
    requests = {
        op.x: Request(channels_of(op.x), method=METHODS[max(op.calibration_method, 1) - 1]) for op in aggregators
    }
    collectors = calibrate_in_interpreter(module, requests, calls, total)
    reached = [op for op in aggregators if op.x in collectors]
    for op in reached:
        op.attrs["min"], op.attrs["max"] = collectors[op.x].range(op.min_percentile, op.max_percentile)
    return {op.id: collectors[op.x] for op in reached}


def channels_of(value: Value) -> int:
    return max((value.type.sizes or (1,))[-1], 1)


def _lacks_range(value: Value) -> bool:
    is_measured = isinstance(value.producer, CustomAggregator) or (
        value.producer and "layerStats" in value.producer.attrs
    )
    is_typed = value.users and all(
        user.name.endswith((".qcast", ".stats")) or isinstance(user, CustomAggregator) for user in value.users
    )
    return value.dtype is dtypes.F32 and not is_measured and not is_typed


def _measure(value: Value, attrs: dict[str, object], call: Op) -> None:
    """The aggregator stands where the tensor is made, so that it serves every user."""
    builder = Builder.after(value.producer) if value.producer else _at_argument(value, call)
    aggregator = builder.create(CustomAggregator, [value], attrs)
    value.replace_with(aggregator.result, except_in=aggregator)


def _at_argument(argument: Value, user: Op) -> Builder:
    op: Op | None = user
    while op is not None and op.block is not None:
        if argument in op.block.arguments:
            return Builder(op.block, op.block.first, user.location)
        op = op.parent
    raise AssertionError("an operand is defined outside its function")
