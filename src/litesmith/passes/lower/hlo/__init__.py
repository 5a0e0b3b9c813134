"""Lowers StableHLO and MHLO to tf ops. The rules are imported only for a module that has such ops."""

from __future__ import annotations

from litesmith.ir import Module, define_pass, rewrite

_DIALECTS = ("stablehlo", "mhlo", "chlo")


@define_pass("tf-legalize-hlo")
def legalize_hlo(module: Module, *, explain: bool = False) -> None:
    """Lowers StableHLO, MHLO and CHLO to tf ops, with calls, composites and XlaCallModules inlined."""
    if any(op.dialect in _DIALECTS or op.name == "tf.XlaCallModule" for op in module.walk()):
        from litesmith.passes.lower.hlo.lowering import lower

        lower(module, explain)


def lower_xla_ops(module: Module) -> None:
    """Lowers XlaConvV2, XlaDotV2, XlaGather and XlaScatter to ordinary tf ops."""
    if any(op.name in ("tf.XlaConvV2", "tf.XlaDotV2", "tf.XlaGather", "tf.XlaScatter") for op in module.walk()):
        from litesmith.passes.lower.hlo.xla_ops import XLA_OPS

        rewrite(module, XLA_OPS, folding=False)
        legalize_hlo(module, explain=True)


@define_pass("build-stablehlo-composite")
def build_composites(module: Module) -> None:
    """Makes a composite of the ops between the `mark_tensor` calls that PyTorch's exporters put around a module."""
    if any(op.attrs.get("call_target_name") == "mark_tensor" for op in module.walk()):
        from litesmith.passes.lower.hlo.marks import outline_marked_ops

        outline_marked_ops(module)


@define_pass("composite-lowering")
def lower_composites(module: Module) -> None:
    """Replaces each composite that names a builtin operator, such as a resize or GELU, by that operator."""
    if any(op.name.endswith("hlo.composite") or op.name == "tf.XlaCallModule" for op in module.walk()):
        from litesmith.dialects.tf.xla import deserialize_calls
        from litesmith.passes.lower.hlo.builtin_composites import BUILTIN_COMPOSITES

        deserialize_calls(module)
        build_composites(module)
        rewrite(module, BUILTIN_COMPOSITES, folding=False)
