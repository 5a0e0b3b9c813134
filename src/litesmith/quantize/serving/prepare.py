"""Rewrites that bring a graph into the shapes that lifting looks for."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects.other.quant import DequantizeCast, QuantizeCast
from litesmith.dialects.tf import TfBuilder, fake_quant
from litesmith.ir import Dense, Module, Op, Outcome, Patterns, Skip, Value, define_pass, dims, dtypes, rewrite
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.passes.lower.dilation import DILATION
from litesmith.passes.lower.normalization import NORMALIZATION
from litesmith.passes.matching import is_real_constant, keeps_shape, varies_only_on, with_constant
from litesmith.quantize.serving.layers import Layer, layer_at
from litesmith.quantize.serving.units import rounded

_LAYERS = Patterns(TfBuilder)
_FAKE_QUANT = Patterns(TfBuilder)
_CLAMPS = Patterns(TfBuilder)
_WIDEN = Patterns(TfBuilder)


@define_pass("quant-prepare-lifting", "tf-quant-prepare-lifting")
def prepare_lifting(module: Module) -> None:
    """Folds batch norms, scales and shifts into the layer before them, and spells its bias as BiasAdd."""
    rewrite(module, CANONICAL + DILATION + NORMALIZATION + _LAYERS)


@define_pass("quant-convert-fake-quant-to-qdq", "tf-quant-convert-fake-quant-to-qdq")
def fake_quant_to_casts(module: Module) -> None:
    """Does what -tf-to-quant does, and clamps each activation of fewer than 8 bits, as the integer ops do not."""
    fake_quant_to_narrow_casts(module)
    rewrite(module, _CLAMPS)


@define_pass("tf-to-quant")
def fake_quant_to_narrow_casts(module: Module) -> None:
    """Turns the ops of quantization-aware training into quantize and dequantize casts of the same range."""
    rewrite(module, _FAKE_QUANT)


@define_pass("quant-cast-bf16-ops-to-f32", "tf-quant-cast-bf16-ops-to-f32")
def widen_bfloat16(module: Module) -> None:
    """Computes layers, pools and arithmetic on bfloat16 in float32, with no rounding between them."""
    rewrite(module, _WIDEN)


def _product(value: Value) -> Op | None:
    """The convolution or matrix product that makes `value` for one user only."""
    layer = layer_at(value.producer, is_real_constant, bare=True) if value.producer and value.has_one_use else None
    return layer.product if layer and not layer.is_gather else None


def _biased(value: Value) -> tf.BiasAdd | None:
    op = value.made_by(tf.BiasAdd) if value.has_one_use else None
    return op if op and not op.channels_first and is_real_constant(op.bias) and _product(op.x) else None


def _per_channel(b: TfBuilder, op: Op, x: Value, constant: Value) -> Value | None:
    """A constant that `op` applies to `x`, as a vector along the last axis."""
    if (
        not is_real_constant(constant)
        or not x.rank
        or not keeps_shape(op, x)
        or not varies_only_on(constant, -1, x.rank)
    ):
        return None
    return b.broadcast_to(b.reshape(constant, [-1]), [dims.static(x.shape[-1])])


@_LAYERS.on(tf.AddV2, tf.Add, tf.Sub)
def shift_as_bias(op: common.Binary, b: TfBuilder) -> Outcome:
    """layer(x) + c -> bias_add(layer(x), c), and layer(x) - c likewise"""
    for x, constant in with_constant(op):
        if _ends_a_layer(x) and x.rank > 1 and (vector := _per_channel(b, op, x, constant)):
            return b.op(tf.BiasAdd, x, b.neg(vector) if isinstance(op, tf.Sub) else vector, data_format="NHWC")
    return None


@_LAYERS.on(tf.BiasAdd)
def merge_biases(op: tf.BiasAdd, b: TfBuilder) -> Outcome:
    inner = _biased(op.x)
    if inner is None or op.channels_first or not is_real_constant(op.bias):
        return None
    return b.copy_of(inner, bias=b.add(inner.bias, op.bias))


@_LAYERS.on(tf.Mul)
def fold_scale_into_layer(op: common.Binary, b: TfBuilder) -> Outcome:
    """(product(x, w) + bias) * c -> product(x, w * c) + bias * c"""
    for x, constant in with_constant(op):
        biased = _biased(x)
        product = _product(biased.x if biased else x)
        layer = Layer((product,)) if product else None
        if layer is None or not is_real_constant(weights := layer.product.operands[1]):
            continue
        vector, axis = _per_channel(b, op, x, constant), layer.channel_axis(weights.rank)
        if vector is None or axis is None:
            return Skip("the factor is neither one value nor one for each channel")
        if not np.abs(vector.array).max(initial=0) < 1e15:
            return Skip("the scaled weights might not be finite")
        spread = weights.shape[-2:] if layer.is_depthwise else (-1, *[1] * (weights.rank - 1 - axis))
        (scaled,) = b.rebuild(layer.product, [layer.product.operands[0], b.mul(weights, b.reshape(vector, spread))])
        if scaled.producer is not None:
            scaled.producer.location = layer.product.location  # Users know the layer by this name.
        return b.copy_of(biased, x=scaled, bias=b.mul(biased.bias, vector)) if biased else scaled
    return None


def _ends_a_layer(value: Value) -> bool:
    return bool(_product(value) or _biased(value))


@_LAYERS.on(tf.BiasAdd, tf.AddV2, tf.Add, tf.Sub, tf.Mul, tf.Relu, tf.Relu6)
def step_before_reshape(op: Op, b: TfBuilder) -> Outcome:
    """step(reshape(layer(x))) -> reshape(step(layer(x))), if the reshape keeps the channels"""
    x, *others = sorted(op.operands, key=is_real_constant) if getattr(op, "is_commutative", False) else op.operands
    reshape = x.made_by(common.Reshaping) if x.has_one_use else None
    if reshape is None or getattr(op, "channels_first", False) or not _ends_a_layer(reshape.x):
        return None
    if not x.rank or reshape.x.shape[-1:] != x.shape[-1:]:
        return Skip("the reshape changes the channels")
    vectors = [_per_channel(b, op, x, constant) for constant in others]
    if None in vectors:
        return Skip("the operand is not a constant with one value for each channel")
    return b.rebuild(reshape, [*b.rebuild(op, [reshape.x, *vectors]), *reshape.operands[1:]])


@_LAYERS.on(common.BatchMatMul)
def transpose_weights_once(op: common.BatchMatMul, b: TfBuilder) -> Outcome:
    if not (op.adj_y and is_real_constant(op.y)):
        return None
    return b.copy_of(op, y=b.move_axis(op.y, -1, -2), adj_y=False)


@_FAKE_QUANT.on(fake_quant.SimulatedQuantization)
def fake_quant_as_casts(op: fake_quant.SimulatedQuantization, b: TfBuilder) -> Outcome:
    if op.x.dtype is not dtypes.F32:
        return None
    quant = op.quantization
    if op.x.is_known:  # Ties fall as they did in training.
        return rounded(b, b.constant(Dense.of(op.evaluate(*(value.array for value in op.operands)), dtypes.F32)), quant)
    if not quant.is_per_tensor:
        return Skip("only weights may have a range for each channel")
    if op.result.users and all(isinstance(user, QuantizeCast) for user in op.result.users):
        return Skip("its result is cast to integers already")
    return rounded(b, op.x, quant)


@_CLAMPS.on(DequantizeCast)
def clamp_before_narrow_cast(op: DequantizeCast, b: TfBuilder) -> Outcome:
    cast = op.x.made_by(QuantizeCast)
    if cast is None or (x := cast.x).is_known:
        return None
    if (quant := cast.result.type.quant) is None or not quant.narrowed or not quant.is_per_tensor:
        return None
    return rounded(b, b.clip(x, *quant.dequantize(np.array(quant.narrowed)).tolist()), quant._replace(narrowed=None))


@_WIDEN.on(tf.Filtering, tf.Pool, tf.BiasAdd, tf.Einsum, tf.GatherV2, common.BatchMatMul, common.Unary, common.Binary)
def compute_in_float32(op: Op, b: TfBuilder) -> Outcome:
    if op.dialect != "tf" or op.result.dtype is not dtypes.BF16 or isinstance(op, tf.Cast):
        return None

    def widened(value: Value) -> Value:
        narrowing = value.made_by(tf.Cast)
        is_ours = narrowing is not None and narrowing.operands[0].dtype is dtypes.F32 and value.constant is None
        return narrowing.operands[0] if narrowing and is_ours else b.cast(value, dtypes.F32)

    operands = [widened(value) if value.dtype is dtypes.BF16 else value for value in op.operands]
    return b.cast(b.op(type(op), *operands, type=op.result.type.with_dtype(dtypes.F32), **op.attrs), dtypes.BF16)
