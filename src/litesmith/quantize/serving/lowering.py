"""From quantized functions to the flat graph that is written."""

from __future__ import annotations

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Module, Pass, Patterns, define_pass, rewrite
from litesmith.ir.folding import fold
from litesmith.passes.canonicalize.arithmetic import drop_neutral_operand
from litesmith.passes.canonicalize.control.calls import inline
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.passes.canonicalize.cse import cse
from litesmith.quantize.serving.options import OpSet
from litesmith.quantize.serving.xla import use_xla_products

_NEUTRAL = Patterns(TfBuilder)
_NEUTRAL.on(tf.Sub, tf.AddV2)(drop_neutral_operand)


def lowering_passes(op_set: OpSet) -> list[Pass]:
    if op_set == "XLA":
        return [inline, use_xla_products, fold_parameters, cse]
    if op_set == "STABLEHLO":
        from litesmith.passes.lower.hlo.lowering import serialize_xla_calls
        from litesmith.quantize.serving.hlo_integers import expand_quantized_types
        from litesmith.quantize.serving.hlo_passes import wrap_in_calls

        return [inline, fold_parameters, expand_quantized_types, cse, wrap_in_calls, serialize_xla_calls]
    return [inline, fold_parameters, cse]


@define_pass("quant-fold-parameters")
def fold_parameters(module: Module) -> None:
    """Folds the tf ops on scales and zero points. An Identity of 8-bit weights stays, so that they stay 8-bit."""
    for op in module.walk():
        is_barrier = isinstance(op, tf.Identity) and op.x.dtype.bits == 8
        if op.dialect == "tf" and not is_barrier and (folded := fold(op)) is not None:
            replace_op(op, list(map(TfBuilder.before(op).constant, folded)))
    rewrite(module, _NEUTRAL, folding=False)
