"""Puts each op in a form that an NPU takes. One that has no such form stays, for the CPU."""

from __future__ import annotations

from litesmith.dialects import tfl
from litesmith.dialects.tfl.base import is_state
from litesmith.ir import Module, Op, Patterns
from litesmith.passes.canonicalize.cse import merge_equal_ops
from litesmith.passes.legalize.forms import FORMS, finite, matrices, windows
from litesmith.passes.legalize.legalizer import legalize
from litesmith.passes.matching import is_quantized
from litesmith.targets import Target
from litesmith.targets.quantized import DATA_MOVEMENT

NPU_FORMS = FORMS.exact() + windows.FORMS + matrices.FORMS + finite.FORMS
"""The added ones hold for finite numbers, which is all that a quantized model has, or pay only on an NPU."""


def legalize_for_npu(
    module: Module, target: Target, cleanup: Patterns | None = None, *, is_final: bool = False
) -> None:
    """Runs before quantization, where the new tensors of a form get ranges of their own, and again after it.

    With `is_final`, no op is left for the second run.
    """
    npu = target.npu
    assert npu is not None

    def is_selected(op: Op) -> bool:
        if op.dialect != "tfl" or npu.accepts(op) or any(map(is_state, op.results)):
            return False
        return is_final or not _waits_for_integers(op, target)

    legalize(module, npu, NPU_FORMS, selects=is_selected, cleanup=cleanup)
    merge_equal_ops(module)


def _waits_for_integers(op: Op, target: Target) -> bool:
    """Whether a float op has forms that are exact in integers. Left whole, it also lets the repairs see through it."""
    is_exact = isinstance(op, tfl.Mean) or (op.name in DATA_MOVEMENT and not isinstance(op, (tfl.Select, tfl.SelectV2)))
    return is_exact and not is_quantized(op) and target.runner_of(op.name).takes(op.name, "qi8")
