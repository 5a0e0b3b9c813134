"""The steps of the lowering, in order."""

from __future__ import annotations

import functools

from litesmith.dialects.common.quantization import Dequantizing, Quantizing
from litesmith.dialects.onnx.sequences import SequenceOp
from litesmith.ir import Builder, Module, Op, Outcome, Patterns, Skip, rewrite
from litesmith.ir.builtin import REFUSAL
from litesmith.ir.rewrite import Pattern
from litesmith.passes.lower.onnx import (  # noqa: F401 - these load every rule
    activations,
    attention,
    blocks,
    boxes,
    control,
    convolution,
    elementwise,
    indexing,
    losses,
    normalization,
    padding,
    pooling,
    products,
    quantization,
    randomness,
    recurrent,
    reductions,
    resize,
    sampling,
    searching,
    shapes,
    signals,
    slicing,
    trees,
)
from litesmith.passes.lower.onnx.branches import settle_branches
from litesmith.passes.lower.onnx.rules import RULES
from litesmith.passes.lower.onnx.sequences import AS_LISTS


def lower(module: Module, explain: bool, keep_integers: bool) -> None:
    settle_branches(module)
    if keep_integers and any(isinstance(op, (Quantizing, Dequantizing)) for op in module.walk()):
        from litesmith.passes.lower.onnx.quantized_types import give_quantized_types

        give_quantized_types(module)
    skipped = rewrite(module, _within_int32(RULES)).skipped
    if any(isinstance(op, SequenceOp) for op in module.walk()):
        skipped |= rewrite(module, AS_LISTS).skipped
    if explain:
        for op, reason in skipped.items():
            op.attrs[REFUSAL] = reason


def _within_int32(rules: Patterns) -> Patterns:
    """The rules, each of which skips an op that has a size or an amount beyond the int32 in which it builds those."""

    def guard(pattern: Pattern) -> Pattern:
        @functools.wraps(pattern.rule)
        def rule(op: Op, b: Builder) -> Outcome:
            try:
                return pattern.rule(op, b)
            except OverflowError:
                return Skip("it has a size that is too large for LiteRT, which keeps sizes in int32")

        return pattern._replace(rule=rule)

    return Patterns(None, map(guard, rules.patterns))
