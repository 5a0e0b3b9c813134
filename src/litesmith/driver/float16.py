"""The pass that fits a model to a target that computes in float16. It runs the model, so it is the driver's."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from litesmith.ir import Module, Op, Pass
from litesmith.passes.legalize.float16 import LARGEST
from litesmith.passes.legalize.float16.masks import bound_masks
from litesmith.passes.legalize.float16.rescaling import rescale, rescale_with_room
from litesmith.passes.legalize.stages import substitute_ops
from litesmith.runtime.calls import Call, evenly
from litesmith.runtime.interpreter import ExecutionError
from litesmith.samples.reading import read_calls
from litesmith.targets import Target, find_target
from litesmith.verify.float16 import first_overflows, measure, overflow_reaches_outputs
from litesmith.verify.inputs import InputGenerator, Sizes

if TYPE_CHECKING:
    from litesmith.driver.options import Options
    from litesmith.samples.reading import Sample

_MOST_CALLS = 8
_MOST_NAMED = 3


def float16_pass(options: Options, source: Module, samples: dict[str, list[Sample]]) -> Pass:
    """It measures on the `samples`, else on calibration data that can be read twice, else on generated inputs."""
    target = find_target(options.target)
    calls = [Call(key, each) for key, given in samples.items() for each in evenly(given, _MOST_CALLS)]
    calibration = options.quantize.calibration if options.quantize else None
    if not calls and calibration is not None and not hasattr(calibration, "__next__"):
        read = itertools.islice(read_calls(calibration, source.entries), _MOST_CALLS)
        calls = [Call(key, {name: x.copy() for name, x in inputs.items()}) for key, inputs in read]
    fit = Pass("fit-float16", fit_float16)
    return fit.with_options(target=target.before_quantization() if options.quantize else target, calls=calls)


def fit_float16(module: Module, *, target: Target, calls: Sequence[Call] = ()) -> None:
    """Removes the overflows that can be removed exactly, and warns of others that reach an output."""
    unsampled = [f for f in module.entries if all(call.signature != f.signature_key for call in calls)]
    calls = [*calls, *(Call(f.signature_key, InputGenerator(f).generate(Sizes())) for f in unsampled)]
    try:
        profile = measure(module, calls)
        for rewrite in (bound_masks, rescale_with_room, rescale):
            if [function for function in module.entries if rewrite(function, profile)]:
                substitute_ops(module, target=target)
                profile = measure(module, calls)
        if (left := first_overflows(module, profile)) and overflow_reaches_outputs(module, calls):
            warnings.warn(_describe(left, target, is_generated=bool(unsampled)), stacklevel=2)
    except ExecutionError as error:
        reason = error.problems[0].message
        warnings.warn(
            f"the model was not tried for float16 overflow: {reason}; give inputs with --sample", stacklevel=2
        )


def _describe(overflows: list[tuple[Op, float]], target: Target, *, is_generated: bool) -> str:
    places = [f"{peak:.3g} at {_place(op)}" for op, peak in overflows[:_MOST_NAMED]]
    more = f" and at {len(overflows) - _MOST_NAMED} more" if len(overflows) > _MOST_NAMED else ""
    return (
        f"{target.name} computes in float16, which ends at {LARGEST:,.0f}, but on "
        f"{'generated inputs' if is_generated else 'the samples'} the model reaches {', '.join(places)}{more}, "
        "and that changes its outputs; have the delegate compute in float32 (docs/gpu.md)"
    )


def _place(op: Op) -> str:
    if op.is_terminator:
        return "an output"
    kind = op.location.source_op or op.source_name
    return f"node '{op.location.name}' ({kind})" if op.location.name else kind
