"""Lowers PyTorch's operators to tf and onnx ops. The rules are imported only for a module that has such ops."""

from __future__ import annotations

from litesmith.ir import Module, define_pass


@define_pass("tf-legalize-aten")
def legalize_aten(module: Module, *, explain: bool = False) -> None:
    """Lowers aten ops to tf ops, and layers such as convolutions to onnx ops, for -tf-legalize-onnx."""
    if any(op.dialect == "aten" for op in module.walk()):
        from litesmith.passes.lower.aten.lowering import lower

        lower(module, explain)
