"""The steps of the lowering, in order."""

from __future__ import annotations

from litesmith.ir import Module, rewrite
from litesmith.ir.builtin import REFUSAL
from litesmith.passes.lower.onnx import (  # noqa: F401 - these load every rule
    elementwise,
    indexing,
    losses,
    products,
    randomness,
    reductions,
    searching,
    shapes,
    slicing,
)
from litesmith.passes.lower.onnx.rules import RULES


def lower(module: Module, explain: bool) -> None:
    skipped = rewrite(module, RULES).skipped
    if explain:
        for op, reason in skipped.items():
            op.attrs[REFUSAL] = reason
