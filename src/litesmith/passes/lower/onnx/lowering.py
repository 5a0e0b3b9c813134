"""The steps of the lowering, in order."""

from __future__ import annotations

from litesmith.dialects.onnx.sequences import SequenceOp
from litesmith.ir import Module, rewrite
from litesmith.ir.builtin import REFUSAL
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


def lower(module: Module, explain: bool) -> None:
    settle_branches(module)
    skipped = rewrite(module, RULES).skipped
    if any(isinstance(op, SequenceOp) for op in module.walk()):
        skipped |= rewrite(module, AS_LISTS).skipped
    if explain:
        for op, reason in skipped.items():
            op.attrs[REFUSAL] = reason
