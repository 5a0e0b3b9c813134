"""Lowers ONNX to tf ops. The rules are imported only for a module that has such ops."""

from __future__ import annotations

from litesmith.ir import Module, define_pass


@define_pass("tf-legalize-onnx")
def legalize_onnx(module: Module, *, explain: bool = False, keep_integers: bool = False) -> None:
    """Lowers ONNX ops to tf ops. With `keep_integers`, quantized tensors get tfl's types and not plain arithmetic."""
    if any(op.dialect == "onnx" for op in module.walk()):
        from litesmith.passes.lower.onnx.lowering import lower

        lower(module, explain, keep_integers)
