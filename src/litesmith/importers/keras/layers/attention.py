"""Attention layers."""

from __future__ import annotations

import functools
import math

from litesmith.importers.keras import ops
from litesmith.importers.keras.layer import Layer, lowering
from litesmith.importers.keras.layers.activations import masked_softmax, penalty
from litesmith.importers.keras.layers.basic import biased, kernel_and_bias
from litesmith.importers.keras.tensor import Tensor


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
    masks = [] if attention_mask is None else [attention_mask]
    for x, given, axis in ((query, query_mask, -1), (value, value_mask, -2), (key, key_mask, -2)):
        mask = given if given is not None or x is None else x.mask
        # Before Keras 2.10 this layer knew nothing of the masks that its inputs carry.
        if mask is not None and layer.version >= (2, 10):
            masks.append(ops.expand_dims(mask, axis))
    q, k, v = (
        _projected(layer.part(f"{role}_dense"), x)
        for role, x in (("query", query), ("key", value if key is None else key), ("value", value))
    )
    groups = q.static_size(-2) // k.static_size(-2)
    k, v = (ops.repeat(x, groups, -2) for x in (k, v))

    # The axes that attend go last but one, and several of them become one.
    axes = ops.axes_of(query, layer.config.get("attention_axes") or range(1, query.ndim - 1))
    places = list(range(query.ndim - len(axes), query.ndim))
    q, k, v = (ops.moveaxis(x, axes, places) for x in (q * (1 / math.sqrt(q.static_size(-1))), k, v))
    *batch, _ = ops.shape(q)
    batch, q_sizes, k_sizes = batch[: places[0]], batch[places[0] :], ops.shape(k)[places[0] : -1]
    if len(axes) > 1:
        q, k, v = (
            ops.reshape(x, [*batch, ops.product_of(ops.shape(x)[places[0] : -1]), x.size(-1)]) for x in (q, k, v)
        )
    scores = ops.matmul_transposed(q, k)
    if len(axes) > 1:
        scores = ops.reshape(scores, [*batch, *q_sizes, *k_sizes])

    visible = _by_position(layer, query, value, use_causal_mask)
    if not masks and visible is not None and layer.config.get("sliding_window") is None:
        scores = scores + penalty(visible, scores.dtype)  # No row is masked whole, so the cheapest way is exact.
    elif visible is not None:
        masks.append(visible)
    mask = functools.reduce(ops.logical_and, masks) if masks else None
    while mask is not None and 2 * len(axes) < mask.ndim < scores.ndim:
        mask = ops.expand_dims(mask, -2 * len(axes) - 1)
    is_fused = (
        layer.version >= (3, 7) and query.ndim == 3 and not (layer.config.get("dropout") or return_attention_scores)
    )
    if mask is not None and is_fused:
        weights = ops.softmax(ops.where(mask, scores, ops.MASKED_SCORE))
    else:
        mask = ops.cast(mask, "bool") if mask is not None and layer.version >= (3, 0) else mask
        weights = masked_softmax(layer, scores, mask, range(-len(axes), 0))

    if len(axes) > 1:
        mixed = ops.reshape(weights, [*batch, q.size(-2), k.size(-2)]) @ v
        mixed = ops.reshape(mixed, [*batch, *q_sizes, v.size(-1)])
    else:
        mixed = weights @ v
    mixed = ops.moveaxis(mixed, places, axes)
    if "gate_dense" in layer.spec.parts:
        mixed = mixed * ops.sigmoid(_projected(layer.part("gate_dense"), query))
    output = _projected(layer.part("output_dense"), mixed, 2).with_mask(
        query.mask if layer.version >= (2, 10) else None
    )
    return [output, weights] if return_attention_scores else output


def _projected(dense: Layer, x: Tensor, count: int = 1) -> Tensor:
    """Contracts the last `count` axes of `x` with the first of the kernel, as one matrix product."""
    kernel, bias = kernel_and_bias(dense)
    rows, depth = ops.shape(x)[:-count], math.prod(kernel.shape[:count])
    y = biased(ops.reshape(x, [*rows, depth]) @ ops.reshape(kernel, [depth, -1]), bias)
    return ops.reshape(y, [*ops.shape(y)[:-1], *kernel.shape[count:]])


def _by_position(layer: Layer, query: Tensor, value: Tensor, is_causal: bool) -> Tensor | None:
    """Which keys each query may see, by their places alone."""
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
    query, value, key = [*inputs, inputs[1]][:3]
    scores = _scores(layer, query, key)
    mask = None if value.mask is None else ops.expand_dims(value.mask, -2)
    if use_causal_mask or layer.config.get("causal"):
        causal = ops.causal_mask(scores.size(-2), scores.size(-1))
        mask = causal if mask is None else mask & causal
    if mask is None or layer.version >= (3, 16):
        weights = masked_softmax(layer, scores, mask)
    else:
        weights = ops.softmax(scores + penalty(mask, scores.dtype))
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
