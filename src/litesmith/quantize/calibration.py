"""Runs a float model of any dialect on samples, and collects the statistics of chosen tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from litesmith.ir import Array, Module, Value
from litesmith.progress import Progress
from litesmith.quantize.statistics import Collector, Request, summarize
from litesmith.runtime.calls import Call
from litesmith.runtime.interpreter import Interpreter


def calibrate_in_interpreter(
    module: Module, requests: Mapping[Value, Request], calls: Iterable[Call], total: int | None = None
) -> dict[Value, Collector]:
    """A collector for each requested tensor that a sample reaches. Each turn of a loop counts as a batch."""
    collectors = {value: Collector(request) for value, request in requests.items()}

    def watch(value: Value, array: Array) -> None:
        if (collector := collectors.get(value)) is not None:
            collector.add(summarize(array, collector.request))

    interpreter = Interpreter(module)
    with Progress("calibrating", total) as progress:
        for call in calls:
            interpreter.run(call.inputs, call.signature, watch=watch)
            progress.advance()
    return {value: collector for value, collector in collectors.items() if collector.batches}
