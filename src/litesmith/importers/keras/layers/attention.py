"""Attention layers."""

from __future__ import annotations

import functools
import math

import numpy as np

from litesmith.importers.keras import ops
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.layers.activations import masked_softmax, penalized_softmax, penalty
from litesmith.importers.keras.layers.basic import biased, kernel_and_bias, refuse_training
from litesmith.importers.keras.quantized import note_quantized_projections, quantized_kernel_and_bias
from litesmith.importers.keras.registry import lowering
from litesmith.importers.keras.tensor import Size, Tensor


@lowering("MultiHeadAttention", "GroupedQueryAttention", "GroupQueryAttention")
def multi_head_attention(
    layer: Layer,
    query: Tensor,
    value: Tensor,
    key: Tensor | None = None,
    query_mask: Tensor | None = None,
    value_mask: Tensor | None = None,
    key_mask: Tensor | None = None,
    attention_mask: Tensor | None = None,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
) -> Tensor | list[Tensor]:
    if layer.config.get("dropout"):
        refuse_training(layer)
    note_quantized_projections(layer, query)
    output_mask = query.mask if layer.version >= (2, 10) else None
    key = value if key is None else key
    masks = _step_masks(layer, [query, value, key], [query_mask, value_mask, key_mask])
    masks += [] if attention_mask is None else [attention_mask]
    q, k, v = (_projected(layer, role, x) for role, x in (("query", query), ("key", key), ("value", value)))
    k, v = (ops.repeat(x, q.static_size(-2) // k.static_size(-2), -2) for x in (k, v))

    # The attention axes move next to last, and are flattened into one for the two products.
    axes = ops.axes_of(query, layer.config.get("attention_axes") or range(1, query.ndim - 1))
    first = query.ndim - len(axes)
    q, k, v = (ops.moveaxis(x, axes, range(first, query.ndim)) for x in (q * (1 / math.sqrt(q.static_size(-1))), k, v))
    q_sizes, k_sizes = ops.shape(q)[first:-1], ops.shape(k)[first:-1]

    def regrouped(x: Tensor, *sizes: Size) -> Tensor:
        return x if len(axes) == 1 else ops.reshape(x, [*ops.shape(x)[:first], *sizes])

    q, k, v = (regrouped(x, ops.product_of(ops.shape(x)[first:-1]), x.size(-1)) for x in (q, k, v))
    scores = regrouped(ops.matmul_transposed(q, k), *q_sizes, *k_sizes)
    visible = _by_position(layer, query, value, use_causal_mask)
    if not masks and visible is not None and layer.config.get("sliding_window") is None:
        scores += penalty(visible, scores.dtype)  # No row is fully masked, so adding the penalty is exact.
    elif visible is not None:
        masks.append(visible)
    weights = _attention_weights(layer, scores, masks, len(axes), return_attention_scores)
    mixed = regrouped(regrouped(weights, q.size(-2), k.size(-2)) @ v, *q_sizes, v.size(-1))
    mixed = ops.moveaxis(mixed, range(first, query.ndim), axes)
    if "gate_dense" in layer.spec.parts:
        mixed *= ops.sigmoid(_projected(layer, "gate", query))
    output = _projected(layer, "output", mixed, query.shape[-1]).with_mask(output_mask)
    return [output, weights] if return_attention_scores else output


def _step_masks(layer: Layer, inputs: list[Tensor], given: list[Tensor | None]) -> list[Tensor]:
    """The masks of the query, the value and the key, shaped to broadcast against the scores."""
    if layer.version < (2, 10):
        return []
    query, value, key = (x.mask if mask is None else mask for x, mask in zip(inputs, given, strict=True))
    if layer.version < (3, 0) and layer.casts_first_input:
        query = None  # Keras 2 looks for the mask on the tensor that it has just cast.
    if layer.version >= (3, 8) and layer.spec.kind == "MultiHeadAttention":
        # Keras clears the masks on the input tensors themselves, so later layers do not see them.
        query = inputs[0].mask
        for x in inputs:
            x.mask = None
    masks = ((query, -1), (value, -2), (None if key is value else key, -2))
    return [ops.expand_dims(mask, axis) for mask, axis in masks if mask is not None]


def _attention_weights(layer: Layer, scores: Tensor, masks: list[Tensor], count: int, are_returned: bool) -> Tensor:
    """The softmax over the last `count` axes."""
    axes = range(-count, 0)
    if not masks:
        return ops.softmax(scores, axes)
    mask = functools.reduce(ops.logical_and, masks)
    while 2 * count < mask.ndim < scores.ndim:
        mask = ops.expand_dims(mask, -2 * count - 1)
    # Keras's fused attention gives a fully masked row uniform weights.
    if layer.version >= (3, 7) and scores.ndim == 4 and not (layer.config.get("dropout") or are_returned):
        return ops.softmax(ops.where(mask, scores, ops.MASKED_SCORE))
    return masked_softmax(layer, scores, ops.cast(mask, "bool") if layer.version >= (3, 0) else mask, axes)


def _projected(layer: Layer, role: str, x: Tensor, features: int | None = None) -> Tensor:
    """`x` through one of the layer's projections, as one matrix product. `features` are those of the query."""
    dense, count = layer.part(f"{role}_dense"), 2 if role == "output" else 1  # Heads and their depth, or features.
    if dense.is_quantized:
        shape = [*(x.static_size(axis) for axis in range(-count, 0)), *_projected_sizes(layer, role, features)]
        kernel, bias = quantized_kernel_and_bias(dense, shape, range(count, len(shape)))
    else:
        kernel, bias = kernel_and_bias(dense)
    rows, depth = ops.shape(x)[:-count], math.prod(kernel.shape[:count])
    y = biased(ops.reshape(x, [*rows, depth]) @ ops.reshape(kernel, [depth, -1]), bias)
    return ops.reshape(y, [*ops.shape(y)[:-1], *kernel.shape[count:]])


def _projected_sizes(layer: Layer, role: str, features: int | None) -> list[int]:
    config = layer.config
    if role == "output":
        return [int(size) for size in np.ravel(config.get("output_shape") or [features or 0])]
    if layer.spec.kind == "MultiHeadAttention":
        return [config["num_heads"], config["key_dim" if role in ("query", "key") else "value_dim"]]
    return [config["num_key_value_heads" if role in ("key", "value") else "num_query_heads"], config["head_dim"]]


def _by_position(layer: Layer, query: Tensor, value: Tensor, is_causal: bool) -> Tensor | None:
    """Returns the positional mask: which keys each query may attend to. None means all."""
    causal = ops.causal_mask(query.size(1), value.size(1)) if is_causal else None
    window: int | None = layer.config.get("sliding_window")
    if window is None:
        return causal
    near = ops.less(ops.abs(ops.expand_dims(ops.arange(query.size(1)), 1) - ops.arange(value.size(1))), window)
    return near if causal is None else near & causal


@lowering("Attention", "AdditiveAttention")
def attention(
    layer: Layer, inputs: list[Tensor], return_attention_scores: bool = False, use_causal_mask: bool = False
) -> Tensor | list[Tensor]:
    if layer.config.get("dropout"):
        refuse_training(layer)
    query, value, key = [*inputs, inputs[1]][:3]
    scores = _scores(layer, query, key)
    mask = None if value.mask is None else ops.expand_dims(value.mask, -2)
    if use_causal_mask or layer.config.get("causal"):
        causal = ops.causal_mask(scores.size(-2), scores.size(-1))
        mask = causal if mask is None else mask & causal
    if mask is None or layer.version >= (3, 16):
        weights = masked_softmax(layer, scores, mask)
    else:
        weights = penalized_softmax(scores, mask)
    output = weights @ value
    if query.mask is not None:
        output = (output * ops.cast(ops.expand_dims(query.mask, -1), output.dtype)).with_mask(query.mask)
    return [output, weights] if return_attention_scores else output


def _scores(layer: Layer, query: Tensor, key: Tensor) -> Tensor:
    is_concat = layer.config.get("score_mode") == "concat"
    scale, weight = layer.weights_if(layer.config.get("use_scale"), is_concat)

    def scaled(x: Tensor) -> Tensor:
        return x if scale is None else ops.multiply(x, scale)

    if layer.spec.kind == "Attention" and not is_concat:
        return scaled(ops.matmul_transposed(query, key))
    pairs = ops.expand_dims(query, -2) + ops.expand_dims(key, -3)
    return (
        ops.multiply(weight, ops.sum(ops.tanh(scaled(pairs)), -1))
        if is_concat
        else ops.sum(scaled(ops.tanh(pairs)), -1)
    )
