"""Moves a model from float16, bfloat16 or float64 to float32, the one float type that all kernels take."""

from __future__ import annotations

from litesmith.ir import Module, define_pass
from litesmith.ir.dtypes import WIDENED


@define_pass("tf-compute-in-float32")
def compute_in_float32(module: Module) -> None:
    """Makes tf ops compute in float32 whatever their float type. Inputs, outputs and decisions keep theirs."""
    if any(op.dialect == "tf" and any(v.dtype in WIDENED for v in (*op.operands, *op.results)) for op in module.walk()):
        from litesmith.passes.lower.precision.retyping import retype_floats

        retype_floats(module)
