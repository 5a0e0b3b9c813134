"""Turns every tf op that the quantizer does not handle into a Flex op."""

from __future__ import annotations

from typing import Literal

from litesmith.ir import Module, Op, Patterns, define_pass, rewrite
from litesmith.passes.legalize.foreign import can_be_foreign, make_flex

_ALWAYS_KEPT = frozenset(("Const", "Identity", "PartitionedCall", "StatefulPartitionedCall"))
_AFFINE = frozenset(("Conv2D", "Conv2DBackpropInput", "DepthwiseConv2dNative", "MatMul"))
_DEFAULT = _ALWAYS_KEPT | _AFFINE | {"BiasAdd", "FusedBatchNormV3", "Relu", "Relu6"}
_LEGACY_INTEGER = _DEFAULT | {
    "Abs", "Add", "AddV2", "ArgMax", "AvgPool", "Bucketize", "ConcatV2", "GatherV2", "MaxPool", "Maximum", "Mean",
    "Minimum", "Mul", "Pad", "PadV2", "Reshape", "Softmax", "Sub", "Transpose",
}  # fmt: skip
_UNIT_BOUNDS = {"tf.Maximum": -1, "tf.Minimum": 1}


@define_pass("quant-raise-flex-fallback", "tfl-fallback-to-flex")
def fall_back_to_flex(module: Module, *, mode: Literal["DEFAULT", "LEGACY_INTEGER"] = "DEFAULT") -> None:
    """Makes a Flex op of each tf op that can neither be quantized nor be fused into one that can."""
    names = _DEFAULT if mode == "DEFAULT" else _LEGACY_INTEGER
    rewrite(module, Patterns())  # What folds needs no kernel.
    ops = [op for op in module.walk() if can_be_foreign(op)]
    for op in ops:
        if op.name in ("tf.AddV2", *_UNIT_BOUNDS) and op.operands[0].constant is not None:
            op.set_operands(op.operands[::-1] if op.operands[1].constant is None else op.operands)
    fusable = {*filter(_adds_bias, ops), *(each for op in ops for each in _as_unit_clamp(op))}
    for op in ops:
        if op not in fusable and op.source_name not in names and not op.source_name.startswith("FakeQuant"):
            make_flex(op)


def _adds_bias(op: Op) -> bool:
    layer = op.operands[0].producer if op.name in ("tf.AddV2", "tf.Sub") else None
    is_affine = layer is not None and layer.source_name in {*_AFFINE, "Conv3D"}
    return is_affine and op.operands[1].constant is not None and op.operands[1].rank == 1


def _as_unit_clamp(op: Op) -> tuple[Op, ...]:
    inner = op.operands[0].producer if op.name in _UNIT_BOUNDS else None
    if inner is None or {op.name, inner.name} != set(_UNIT_BOUNDS):
        return ()
    return (op, inner) if all(each.operands[1].uniform == _UNIT_BOUNDS[each.name] for each in (op, inner)) else ()
