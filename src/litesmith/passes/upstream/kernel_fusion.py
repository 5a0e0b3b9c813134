"""Fuses a contraction or a batch norm with what follows it, into the ops that TensorFlow has single kernels for."""

from __future__ import annotations

from typing import Any

from litesmith.dialects import common, tf
from litesmith.dialects.tf import TfBuilder, fused
from litesmith.ir import Module, Op, Outcome, Patterns, Skip, Value, define_pass, rewrite
from litesmith.ir.attributes import DenseArray
from litesmith.ir.dtypes import BF16, F32, F64, I32

CONTRACTIONS = Patterns(TfBuilder)
BATCH_NORMS = Patterns(TfBuilder)

_ACTIVATIONS = (tf.Relu, tf.Relu6, tf.Elu)


@define_pass("tf-fused-kernel-matcher")
def fuse_contractions(module: Module) -> None:
    """Fuses Conv2D or MatMul, BiasAdd and an activation into _FusedConv2D or _FusedMatMul."""
    rewrite(module, CONTRACTIONS, folding=False)


@define_pass("tf-gpu-op-fusion")
def fuse_batch_norms(module: Module) -> None:
    """Fuses FusedBatchNormV3, an addition and Relu into _FusedBatchNormEx."""
    rewrite(module, BATCH_NORMS, folding=False)


@CONTRACTIONS.on(*_ACTIVATIONS)
def fuse_bias_and_activation(op: Op, b: TfBuilder) -> Outcome:
    bias_add = op.operands[0].made_only_for_this_by(tf.BiasAdd)
    return _fuse(bias_add, op, b) if bias_add else None


@CONTRACTIONS.on(tf.BiasAdd)
def fuse_bias(op: tf.BiasAdd, b: TfBuilder) -> Outcome:
    """Fuses the bias alone, unless an activation follows that `fuse_bias_and_activation` will fuse too."""
    user = op.result.only_user
    if isinstance(user, _ACTIVATIONS) and _why_not(op, user) is None:
        return None
    return _fuse(op, None, b)


def _why_not(bias_add: tf.BiasAdd, activation: Op | None) -> Skip | None:
    product = bias_add.x.producer
    if not isinstance(product, (tf.Conv2D, tf.MatMul)):
        return Skip("the bias is not added to a convolution or a matrix product")
    if not product.result.has_one_use:
        return Skip("the result without the bias is needed too")
    ops = [op for op in (product, bias_add, activation) if op]
    if len({op.attrs.get("device", "") for op in ops} - {""}) > 1:
        return Skip("the ops are on different devices")
    if "GPU" in product.attrs.get("device", "") and not (
        isinstance(product, tf.Conv2D) and isinstance(activation, tf.Relu)
    ):
        return Skip("a GPU has a fused kernel only for Conv2D, BiasAdd and Relu")
    if isinstance(product, tf.Conv2D):
        if product.data_format != bias_add.data_format:
            return Skip("the two ops differ in data format")
        return None if product.x.dtype in (F32, F64) else Skip("_FusedConv2D takes only f32 and f64")
    if product.attrs.get("grad_a") or product.attrs.get("grad_b"):
        return Skip("the product is part of a gradient")
    return None if product.x.dtype in (F32, BF16) else Skip("_FusedMatMul takes only f32 and bf16")


def _fuse(bias_add: tf.BiasAdd, activation: Op | None, b: TfBuilder) -> Outcome:
    if reason := _why_not(bias_add, activation):
        return reason
    product = bias_add.x.producer
    assert product is not None
    attrs: dict[str, Any] = {name: value for name, value in product.attrs.items() if not name.startswith("grad_")}
    attrs |= {"fused_ops": ("BiasAdd", activation.source_name) if activation else ("BiasAdd",), "epsilon": 0.0}
    kind: type[Op] = fused.FusedMatMul
    if isinstance(product, tf.Conv2D):
        kind = fused.FusedConv2D
        attrs |= {"num_args": 1, "TArgs": (bias_add.bias.dtype,), "operandSegmentSizes": DenseArray((1, 1, 1, 0), I32)}
    return b.op(kind, *product.operands, bias_add.bias, **attrs)


@BATCH_NORMS.on(tf.Relu)
def fuse_relu_into_batch_norm(op: common.Unary, b: TfBuilder) -> Outcome:
    """relu(batch_norm(x) [+ side]) -> one op"""
    return _fuse_batch_norm(op.x, "Relu", b) if op.x.has_one_use else None


@BATCH_NORMS.on(tf.AddV2)
def fuse_side_input_into_batch_norm(op: Op, b: TfBuilder) -> Outcome:
    """Fuses only the addition, where the sum is used both with and without its Relu."""
    if op.result.has_one_use or not any(isinstance(user, tf.Relu) for user in op.result.users):
        return None
    return _fuse_batch_norm(op.result, "Identity", b)


def _fuse_batch_norm(value: Value, activation: str, b: TfBuilder) -> Outcome:
    total = value.made_by(tf.AddV2)
    for y, *side in (total.operands, total.operands[::-1]) if total else ([value],):
        norm = y.producer
        if norm is None or type(norm) is not tf.FusedBatchNormV3 or y is not norm.result:
            continue
        if norm.is_training or not y.has_one_use or any(statistic.users for statistic in norm.results[1:]):
            return Skip("the batch norm is training, or its results are needed elsewhere")
        if side and (y.type.dims is None or side[0].type != y.type):
            return Skip("the side input may differ from the batch norm's result in shape")
        types = [result.type for result in norm.results]
        return b.results(
            fused.FusedBatchNormEx, *norm.operands, *side, types=types, activation_mode=activation, **norm.attrs
        )[0]
    return None
