"""Lowers StableHLO and MHLO to tf ops. The rules are imported only for a module that has such ops."""

from __future__ import annotations

from litesmith.ir import Module, define_pass

_DIALECTS = ("stablehlo", "mhlo", "chlo")


@define_pass("tf-legalize-hlo")
def legalize_hlo(module: Module, *, explain: bool = False) -> None:
    """Lowers StableHLO, MHLO and CHLO to tf ops, with calls, composites and XlaCallModules inlined."""
    if any(op.dialect in _DIALECTS or op.name == "tf.XlaCallModule" for op in module.walk()):
        from litesmith.passes.lower.hlo.lowering import lower

        lower(module, explain)
