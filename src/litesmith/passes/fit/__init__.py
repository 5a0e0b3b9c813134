"""Fits ranks and element types to what the kernels take."""

from __future__ import annotations

from litesmith.formats.tflite.schema import DESCRIPTION_ATTR
from litesmith.ir import Module, Op, define_pass, dtypes
from litesmith.passes.simplify import CANONICAL, merge_equal_ops
from litesmith.targets import Target, find_target

WIDENED = {
    dtypes.F16: dtypes.F32,
    dtypes.BF16: dtypes.F32,
    dtypes.F64: dtypes.F32,
    dtypes.C128: dtypes.C64,
}
"""The type that each other float type is computed in."""

_SHOW_SPECIAL_VALUES = frozenset(
    ("tfl.equal", "tfl.not_equal", "tfl.less", "tfl.greater", "tfl.floor", "tfl.ceil", "tfl.cast")
)


@define_pass("tf-compute-in-float32")
def compute_in_float32(module: Module) -> None:
    """Makes tf ops compute in float32 whatever their float type. Inputs, outputs and decisions keep theirs."""
    if any(op.dialect == "tf" and any(v.dtype in WIDENED for v in (*op.operands, *op.results)) for op in module.walk()):
        from litesmith.passes.fit.precision import retype_floats

        retype_floats(module)


@define_pass("tfl-fit-kernels")
def fit_kernels(module: Module, *, target: Target | str = "litert") -> None:
    """Reshapes and casts around each op whose rank or element type the target's kernel does not take.

    It also mends what kernels do to a NaN that the model tests for. For a `.tflite` file, that is what the ops mean.
    """
    target = find_target(target)
    if DESCRIPTION_ATTR not in module.attrs and any(op.name in _SHOW_SPECIAL_VALUES for op in module.walk()):
        from litesmith.passes.fit.special_values import keep_special_values

        keep_special_values(module)

    def is_misfit(op: Op) -> bool:
        return target.has(op.name) and op.name not in ("tfl.quantize", "tfl.dequantize") and not target.accepts(op)

    if any(map(is_misfit, module.walk())):
        from litesmith.passes.legalize.all_forms import FORMS
        from litesmith.passes.legalize.legalizer import legalize

        legalize(module, target, FORMS, selects=is_misfit, cleanup=CANONICAL)
        merge_equal_ops(module)
