"""Finds the pass, and the node, at which a conversion went wrong."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from litesmith.errors import ConversionError
from litesmith.ir import Array, Location, Module, Pass, Value, run_passes
from litesmith.ir.cloning import clone
from litesmith.runtime.calls import run_calls
from litesmith.runtime.interpreter import ExecutionError, Interpreter, UnsupportedOpError, as_real
from litesmith.runtime.litert import LiteRT
from litesmith.verify import metrics
from litesmith.verify.comparator import Outcome, Policy
from litesmith.verify.reference import ReferenceRun


class Culprit(NamedTuple):
    """The first pass whose output is wrong, or None if all are right; and the first node that differs, if known."""

    pass_name: str | None
    at: Location | None
    is_importer: bool = False
    """The imported graph already differs from the source's own runtime."""


def find_culprit(
    reference: ReferenceRun, policy: Policy, passes: Sequence[Pass], file: tuple[LiteRT, Path] | None = None
) -> Culprit:
    """Replays `passes` on the source of a failed run. If they are right, `file` is searched for the node."""
    if _is_wrong(reference, policy, reference.source):
        return Culprit(None, None, is_importer=True)
    module = clone(reference.source)
    stages = [reference.source]
    run_passes(module, passes, [lambda _, changed, __: stages.append(clone(changed))])
    first_wrong = bisect.bisect_left(stages, True, lo=1, key=lambda stage: _is_wrong(reference, policy, stage))
    if first_wrong < len(stages):
        before, _ = _trace(reference, stages[first_wrong - 1])
        after, stopped_at = _trace(reference, stages[first_wrong])
        others = {name: as_real(value, array) for name, (value, array) in before.items()}
        return Culprit(passes[first_wrong - 1].name, _first_difference(after, others, policy.tolerance) or stopped_at)
    return Culprit(None, _first_difference_in_file(reference, policy, module, *file) if file else None)


def _is_wrong(reference: ReferenceRun, policy: Policy, stage: Module) -> bool:
    try:
        return policy.compare(reference, run_calls(Interpreter(stage), reference.calls)).outcome is Outcome.DIFFERS
    except ExecutionError as error:
        return not isinstance(error, UnsupportedOpError)


def _trace(reference: ReferenceRun, module: Module) -> tuple[dict[str, tuple[Value, Array]], Location | None]:
    """The named tensors in the order of their first computation, and where the run stopped if it failed."""
    tensors: dict[str, tuple[Value, Array]] = {}

    def record(value: Value, array: Array) -> None:
        if value.name and value.producer is not None:
            tensors[value.name] = value, array

    try:
        run_calls(Interpreter(module), reference.calls, record)
    except ExecutionError as error:
        return tensors, error.op.location if error.op else None
    return tensors, None


def _first_difference(
    tensors: Mapping[str, tuple[Value, Array]], others: Mapping[str, Array], tolerance: float
) -> Location | None:
    for name, (value, array) in tensors.items():
        other = others.get(name)
        if other is not None and metrics.relative_error(other, as_real(value, array)) > tolerance:
            assert value.producer is not None
            return Location(name, value.producer.location.frames, value.producer.source_name)
    return None


def _first_difference_in_file(
    reference: ReferenceRun, policy: Policy, module: Module, runtime: LiteRT, path: Path
) -> Location | None:
    tensors, _ = _trace(reference, module)
    runtime.close()
    runtime.load(path, all_tensors=True)
    stored: dict[str, Array] = {}
    try:
        for call in reference.calls:
            stored |= runtime.tensors(call.inputs, call.signature, tensors)
    except ConversionError:
        return None
    others = {name: as_real(tensors[name][0], array) for name, array in stored.items()}
    return _first_difference(tensors, others, policy.tolerance)
