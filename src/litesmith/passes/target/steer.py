"""Rewrites a model into what its target has."""

from __future__ import annotations

import warnings

from litesmith.ir import Module, define_pass, rewrite
from litesmith.ir.inference import infer_block
from litesmith.passes.simplify import merge_equal_ops
from litesmith.targets import Target, find_target


@define_pass("tfl-substitute-ops")
def substitute_ops(module: Module, *, target: Target | str = "litert") -> None:
    """Spells each op that the target lacks with ops that it has. What cannot be is left for -tfl-runtime-verify."""
    target = find_target(target)
    if not any(op.dialect == "tfl" and target.why_not(op) for op in module.walk()):
        return
    # Few models get this far, so the rules are imported late.
    from litesmith.passes.fit.rules import patterns_for
    from litesmith.passes.target import formulas, layers, movement, searches

    substitutes = layers.LAYERS + formulas.FORMULAS + movement.MOVEMENT + searches.SEARCHES + formulas.IN_FLOAT
    fired = rewrite(module, patterns_for(target) + substitutes.for_target(target)).fired  # Each may need the other.
    if count := fired[formulas.store_in_float.__name__]:
        warnings.warn(
            f"{target.name} cannot dequantize {count} of the weights, so they are stored as floats", stacklevel=2
        )
    if count := fired[formulas.compute_in_float.__name__]:
        warnings.warn(f"{target.name} has no integer kernel for {count} of the ops, so they run in float", stacklevel=2)
    merge_equal_ops(module)


@define_pass("fix-batch-size")
def fix_batch_size(module: Module, *, target: Target | str = "micro") -> None:
    """For a target that needs fixed sizes, makes each input's first dimension 1 if it is open."""
    target = find_target(target)
    if target.dynamic_shapes:
        return
    for function in module.entries:
        fixed = []
        for name, value in zip(function.input_names, function.arguments, strict=True):
            if value.type.sizes and value.type.sizes[0] < 0:
                value.type = value.type.with_shape((1, *value.shape[1:]))
                fixed.append(f"'{name}'")
        if fixed:
            infer_block(function.body)
            warnings.warn(
                f"{target.name} needs fixed sizes, so the batch size of {', '.join(fixed)} is now 1; "
                "choose another with --input",
                stacklevel=2,
            )
