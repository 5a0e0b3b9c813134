"""Calibrates a tfl module in LiteRT, or in the interpreter if it has loops or branches, whose tensors LiteRT hides."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Collection, Iterable

from litesmith.dialects import tfl
from litesmith.dialects.tfl.base import is_state
from litesmith.ir import Module, Value, run_passes
from litesmith.ir.cloning import clone
from litesmith.passes.optimize.speed import split_depthwise, winograd
from litesmith.progress import Progress
from litesmith.quantize.calibration import calibrate_in_interpreter
from litesmith.quantize.lite.graph import definitions, is_constant, is_real, propagates_type, real_operands
from litesmith.quantize.lite.runner import THREADS, CandidateRunner, host_cost
from litesmith.quantize.options import Method
from litesmith.quantize.statistics import Collector, Request, summarize_run
from litesmith.runtime.calls import Call, is_stateful
from litesmith.runtime.litert import LiteRT

_MOST_CHANNELS = 1 << 14
_SLOW_MODEL = 2e7  # Nanoseconds a sample. Such a model gets the speed rewrites and a second process.


def tensors_to_measure(module: Module) -> dict[str, Value]:
    """The tensors that need statistics, keyed by position and name. A copy needs them only if a layer reads it."""
    return {
        f"{index}:{value.name}": value
        for index, value in enumerate(definitions(module))
        if is_real(value)
        and not (is_constant(value) or is_state(value))
        and (
            value.producer is None or not propagates_type(value.producer) or _feeds_weights(value) or _is_lookup(value)
        )
    }


def requests_for(module: Module, method: Method = "min-max") -> dict[Value, Request]:
    values = tensors_to_measure(module).values()
    return {value: Request(channels_of(value), _feeds_weights(value), method) for value in values}


def calibrate(
    module: Module, calls: Iterable[Call], total: int | None, method: Method, runner: CandidateRunner
) -> dict[Value, Collector]:
    requests = requests_for(module, method)
    if any(op.regions for function in module.entries for op in function.walk()):
        return calibrate_in_interpreter(module, requests, calls, total)
    collectors = {value: Collector(request) for value, request in requests.items()}
    is_slow = host_cost(module) > _SLOW_MODEL
    is_slow_and_stateless = is_slow and not is_stateful(module)
    is_long = is_slow_and_stateless and THREADS > 1
    with contextlib.ExitStack() as stack, Progress("calibrating", total) as progress:
        # Summarizing is single-threaded, so two processes are faster than twice the threads.
        runtimes = [runner.runtime, *([stack.enter_context(LiteRT())] if is_long else [])]
        # The search and the guard need the outputs for these samples too.
        repeatable = module.entries if is_slow_and_stateless else ()
        remembered = {f.signature_key: dict(zip(f.output_names, f.body.results, strict=True)) for f in repeatable}
        also = (value for outputs in remembered.values() for value in outputs.values())
        exposed, names = _with_outputs(module, {*requests, *also})
        if is_slow:
            run_passes(exposed, [split_depthwise, winograd])
        path = runner.write(exposed)
        for runtime in runtimes:
            runtime.load(path, threads=THREADS // 2 if is_long else 1)
        running: deque[tuple[LiteRT, Call]] = deque()

        def collect(until: int) -> None:
            while len(running) > until:
                runtime, call = running.popleft()
                batches, outputs = runtime.finish()
                for value, name in names[call.signature].items():
                    if name in batches:
                        collectors[value].add(batches[name])
                if outputs:
                    runner.remember(module, call, outputs)
                progress.advance()

        for call, runtime in zip(calls, itertools.cycle(runtimes)):
            own = names[call.signature]
            asked = {name: requests[value] for value, name in own.items() if value in requests}
            copied = {name: own[value] for name, value in remembered.get(call.signature, {}).items()}
            runtime.start(call.inputs, call.signature, functools.partial(summarize_run, asked, copied))
            running.append((runtime, call))
            collect(until=2 * len(runtimes))
        collect(until=0)
    runner.discard(path)
    return {value: collector for value, collector in collectors.items() if collector.batches}


def _with_outputs(module: Module, wanted: Collection[Value]) -> tuple[Module, dict[str, dict[Value, str]]]:
    """A copy that outputs the wanted tensors; and for each signature, the output name of each."""
    copies: dict[Value, Value] = {}
    exposed = clone(module, copies)
    names = {}
    for function, copy in zip(module.entries, exposed.entries, strict=True):
        values = (*function.arguments, *(result for op in function.body for result in op.results))
        own = names[function.signature_key] = {value: str(i) for i, value in enumerate(values) if value in wanted}
        if own:
            copy.export_as(function.signature_key, function.input_names, own.values())
            copy.body.terminator.set_operands(copies[value] for value in own)
    return exposed, names


def _feeds_weights(value: Value) -> bool:
    return any(isinstance(user, tfl.Affine) and user.x is value for user in value.users)


def _is_lookup(value: Value) -> bool:
    return value.producer is not None and is_constant(real_operands(value.producer)[0][1])


def channels_of(value: Value) -> int:
    """The number of channels in the value's statistics: its last dimension, or 1 if that is unknown or huge."""
    last = (value.type.sizes or (1,))[-1]
    return last if 0 < last <= _MOST_CHANNELS else 1
