"""Dense layers, embeddings, masks, wrappers, and the layers that do nothing at inference."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from litesmith.dialects import tf
from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.config import leaves, map_nested
from litesmith.importers.keras.layer import Layer, TrainingModeError
from litesmith.importers.keras.layers.activations import activated
from litesmith.importers.keras.quantized import quantized_kernel_and_bias, quantized_reverse_kernel, quantized_rows
from litesmith.importers.keras.registry import lowering
from litesmith.importers.keras.tensor import Size, Tensor, builder


def biased(x: Tensor, bias: Tensor | None) -> Tensor:
    """Adds a bias along the last axis."""
    return x if bias is None else Tensor(builder().op(tf.BiasAdd, x.value, ops.ravel(bias).value))


def kernel_and_bias(layer: Layer) -> list[Any]:
    has_bias = layer.config.get("bias_axes") if layer.spec.kind == "EinsumDense" else layer.config.get("use_bias", True)
    return layer.weights_if(True, has_bias)


def masked_in_keras3(layer: Layer, y: Tensor, x: Tensor) -> Tensor:
    """`y` with the mask of `x`, for the layers that drop it in Keras 2."""
    return y.with_mask(x.mask if layer.version >= (3, 0) else None)


@lowering("InputLayer", "ActivityRegularization", "Identity")
def identity(layer: Layer, x: Any) -> Any:
    return map_nested(ops.copy, x) if layer.spec.kind == "Identity" and layer.version < (3, 0) else x


@lowering("Dropout", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D", "AlphaDropout")
@lowering("GaussianDropout", "GaussianNoise", "StochasticDepth")
def noise(layer: Layer, x: Any) -> Any:
    if any(layer.config.get(key) for key in ("rate", "stddev", "drop_path_rate")):
        refuse_training(layer)
    return x


def refuse_training(layer: Layer) -> None:
    if layer.training:
        raise TrainingModeError(layer)


@lowering("Dense", keeps_mask=True)
def dense(layer: Layer, x: Tensor) -> Tensor:
    if layer.is_quantized:
        kernel, bias = quantized_kernel_and_bias(layer, [x.static_size(-1), layer.config["units"]], [1])
    else:
        kernel, bias = kernel_and_bias(layer)
    return activated(layer, biased(x @ kernel, bias))


@lowering("TernaryDense", keeps_mask=True)
def ternary_dense(layer: Layer, x: Tensor) -> Tensor:
    kernel, bias = kernel_and_bias(layer)
    threshold, magnitude = layer.config.get("threshold"), ops.mean(ops.abs(kernel))
    signs = ops.where(ops.abs(kernel) > (0.5 * magnitude if threshold is None else threshold), ops.sign(kernel), 0)
    return activated(layer, biased(x @ (signs * magnitude if threshold is None else signs), bias))


@lowering("EinsumDense")
def einsum_dense(layer: Layer, x: Tensor) -> Tensor:
    kernel, bias = (
        quantized_kernel_and_bias(layer, *_einsum_axes(layer, x)) if layer.is_quantized else kernel_and_bias(layer)
    )
    y = ops.einsum(layer.config["equation"], x, kernel)
    return activated(layer, y if bias is None else y + bias)


def _einsum_axes(layer: Layer, x: Tensor) -> tuple[list[int], list[int]]:
    """The shape of the kernel, and those of its axes that reach the result, in the result's order."""
    given, labels, result = re.split(",|->", layer.config["equation"])
    sizes: dict[str, Any] = {}
    for term, shape in ((result, [None, *np.ravel(layer.config["output_shape"]).tolist()]), (given, x.shape)):
        step = 1 if term.endswith("...") else -1
        sizes |= dict(zip(term.strip(".")[::step], shape[::step], strict=False))
    return [sizes[label] for label in labels], [labels.index(label) for label in result if label in labels]


@lowering("Embedding", "ReversibleEmbedding")
def embedding(layer: Layer, x: Tensor, reverse: bool = False) -> Tensor:
    if not reverse:
        rows = quantized_rows(layer, x) if layer.is_quantized else ops.gather(layer.weights[0], x)
        return rows.with_mask(x != 0 if layer.config.get("mask_zero") else None)
    if layer.is_quantized:
        logits = x @ quantized_reverse_kernel(layer)
    else:
        logits = x @ (layer.weights[1] if len(layer.weights) > 1 else ops.transpose(layer.weights[0]))
    cap: float | None = layer.config.get("logit_soft_cap")
    return logits if cap is None else ops.tanh(logits / cap) * cap


@lowering("Masking")
def masking(layer: Layer, x: Tensor) -> Tensor:
    mask_value = layer.config.get("mask_value", 0.0)
    mask = ops.any(x != mask_value, -1)
    return (x if mask_value == 0 else ops.where(ops.expand_dims(mask, -1), x, 0)).with_mask(mask)


@lowering("SpectralNormalization")
def spectral_normalization(layer: Layer, x: Tensor) -> Any:
    """Calls the wrapped layer, whose kernel was already normalized in training."""
    if layer.training:
        raise TrainingModeError(layer, "each call changes its weights")
    return layer.part("layer")(x)


@lowering("TimeDistributed")
def time_distributed(layer: Layer, inputs: Any) -> Any:
    """Applies the wrapped layer with the time axis folded into the batch."""
    if layer.part("layer").is_quantized:
        raise ConversionError(
            "Keras runs a quantized layer inside TimeDistributed without its scales, so the model's results are wrong",
            hint="apply the layer directly: it works on the last axis at any rank",
        )
    first = leaves(inputs)[0]
    batch, steps = first.size(0), first.size(1)

    def unfolded(y: Tensor) -> Tensor:
        mask = first.mask if y.mask is None else unfolded(y.mask) if layer.version < (3, 0) else first.mask
        return unfold_steps(y, batch, steps).with_mask(mask if layer.version < (3, 16) else None)

    outputs = layer.part("layer")(map_nested(_folded_with_mask, inputs))
    return map_nested(unfolded, outputs)


def _folded_with_mask(x: Tensor) -> Tensor:
    # A mask with one entry for each step does not apply inside a step.
    return fold_steps(x).with_mask(fold_steps(x.mask) if x.mask is not None and x.mask.ndim > 2 else None)


def fold_steps(x: Tensor) -> Tensor:
    return ops.reshape(x, [-1, *ops.shape(x)[2:]])


def unfold_steps(x: Tensor, batch: Size, steps: Size) -> Tensor:
    return ops.reshape(x, [batch, steps, *ops.shape(x)[1:]])


@lowering("Pipeline")
def pipeline(layer: Layer, x: Any) -> Any:
    for member in layer.spec.members:
        x = layer.inner(member, member.name)(x)
    return x


@lowering("LayerScale")
def layer_scale(layer: Layer, x: Tensor) -> Tensor:
    """LayerScale from `keras.applications`, which also defines the next layer."""
    (gamma,) = layer.weights
    return x * gamma


@lowering("CustomScaleLayer")
def scaled_sum(layer: Layer, inputs: list[Tensor]) -> Tensor:
    return inputs[0] + ops.multiply(inputs[1], layer.config["scale"])
