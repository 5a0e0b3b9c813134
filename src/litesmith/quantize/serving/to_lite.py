"""Converts models that are quantized already, as uniform ops or as StableHLO, to integer tfl ops.

Their ops are first rewritten as float ops between dequantize and quantize ops, as in a quantization-aware graph. Those
are lowered and fused like any others, and then made integer again. Few models need this, so its code loads late.
"""

from __future__ import annotations

from litesmith.dialects.tfl.quantization import DECLARED_QUANTIZATION
from litesmith.ir import CallOp, Module, Op, define_pass, rewrite
from litesmith.ir.cloning import clone
from litesmith.targets import Target, find_target


def has_quantized_ops(source: Module) -> bool:
    """Whether a model has uniform quantized ops or quantized StableHLO, also inside serialized calls."""
    if any(op.name == "tf.XlaCallModule" and op.attrs.get("module") for op in source.walk()):
        from litesmith.dialects.tf.xla import deserialize_calls

        deserialize_calls(source := clone(source))
    return any(_is_quantized(op) or _calls_dequantize(op) for op in source.walk())


@define_pass("compose-uniform-quantized-type")
def compose_quantized_types(module: Module) -> None:
    """Gives quantized types to the layers that compute between calls of `uniform_quantize` and `uniform_dequantize`."""
    if any(map(_calls_dequantize, module.walk())):
        from litesmith.quantize.serving.composing import COMPOSING

        rewrite(module, COMPOSING, folding=False)


@define_pass("stablehlo-quantized-ops-to-tfl-qdq")
def open_quantized_ops(module: Module) -> None:
    """Spells uniform quantized ops and quantized StableHLO as float ops between tfl.dequantize and tfl.quantize."""
    if any(map(_is_quantized, module.walk())):
        from litesmith.quantize.serving.qdq import spell_as_floats
        from litesmith.quantize.serving.uniform_to_hlo import lower_uniform_ops

        lower_uniform_ops(module)
        spell_as_floats(module)


@define_pass("tfl-fuse-opened-quantized-ops")
def close_quantized_ops(module: Module) -> None:
    """Makes integer ops again of those that -stablehlo-quantized-ops-to-tfl-qdq opened, once they are lowered."""
    from litesmith.quantize.lite import passes

    passes.prepare_quantize(module, quantize_signed=True, post_training_quantize=True)
    passes.quantize_ops(module)
    passes.post_quantize(module, emit_quant_adaptor_ops=True)


@define_pass("tfl-fuse-declared-quantization")
def fuse_declared_quantization(module: Module, *, target: Target | str = "litert") -> None:
    """Makes integer ops of those that an ONNX or PyTorch model has quantized itself, once they are lowered."""
    if kind := module.attrs.pop(DECLARED_QUANTIZATION, None):
        from litesmith.quantize.lite.declared import compute_in_integers

        compute_in_integers(module, find_target(target), dynamic=kind == "dynamic")


@define_pass("uniform-quantized-stablehlo-to-tfl")
def quantized_stablehlo_to_tfl(module: Module) -> None:
    """Lowers StableHLO on quantized types to integer tfl ops."""
    from litesmith.passes.canonicalize.control.calls import inline
    from litesmith.passes.lower.hlo import legalize_hlo
    from litesmith.passes.lower.tf_to_tfl import legalize_tf
    from litesmith.passes.optimize.rounds import optimize

    closing = [close_quantized_ops] * has_quantized_ops(module)
    for step in (inline, open_quantized_ops, legalize_hlo, legalize_tf, optimize, *closing):
        step(module)


def _calls_dequantize(op: Op) -> bool:
    return isinstance(op, CallOp) and "uniform_dequantize" in op.callee


def _is_quantized(op: Op) -> bool:
    if op.dialect == "tf":
        return op.name.startswith("tf.Uniform") and "uantize" in op.name
    return op.dialect in ("stablehlo", "mhlo") and any(value.type.quant for value in (*op.operands, *op.results))
