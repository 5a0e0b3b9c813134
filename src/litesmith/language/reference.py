"""A float `Decoder` in NumPy, a layer at a time. The check, calibration and the guard all run this."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from litesmith.dialects.kernels import functions
from litesmith.ir import Array
from litesmith.language.decoder import Activation, Decoder, Layer, Norm, Projection, Rotary

Project: TypeAlias = Callable[[Projection, Array], Array]
"""Applies a projection. A caller may pass its own, to see the inputs."""


class Cache(NamedTuple):
    """One layer's keys and values, as [batch, kv heads, tokens, head size]."""

    keys: Array
    values: Array


class AttentionTrace(NamedTuple):
    """What the derivative of attention needs. Queries and scores are grouped by their key head."""

    queries: Array
    keys: Array
    values: Array
    cap_slopes: Array | float
    weights: Array


def project(projection: Projection, x: Array) -> Array:
    rows = x.reshape(-1, x.shape[-1])
    y = np.empty((len(rows), projection.rows), np.float32)
    for span, part in projection.spans():
        np.matmul(rows, part.data.array().T, out=y[:, span])
    if projection.bias is not None:
        y += projection.bias
    return y.reshape(*x.shape[:-1], -1)


def logits(decoder: Decoder, tokens: Array) -> Array:
    """One full pass, with no cache: [batch, tokens] -> [batch, tokens, vocabulary]."""
    x = embed(decoder, tokens)
    for layer in decoder.layers:
        x = run_layer(decoder, layer, x)
    return run_head(decoder, x)


def embed(decoder: Decoder, tokens: Array, start: int = 0) -> Array:
    x = np.empty((*tokens.shape, decoder.embedding.width), np.float32)
    for span, part in decoder.embedding.spans():
        if (here := (tokens >= span.start) & (tokens < span.stop)).any():
            x[here] = part.data.array()[tokens[here] - span.start]
    x *= decoder.embedding_scale
    return x if decoder.positions is None else x + decoder.positions[start : start + tokens.shape[1]]


def run_layer(
    decoder: Decoder, layer: Layer, x: Array, apply: Project = project, cache: Cache | None = None, start: int = 0
) -> Array:
    """`x` is [batch, tokens, width], at the positions from `start` on."""
    mixed, _ = attend(decoder, layer, apply(layer.qkv, normalize(layer.attention_norm, x)), cache, start)
    x = x + normalize(layer.post_attention_norm, apply(layer.attention_out, mixed))
    inner = gate(decoder, layer, apply(layer.mlp_in, normalize(layer.mlp_norm, x)))
    return np.asarray(x + normalize(layer.post_mlp_norm, apply(layer.mlp_out, inner)))


def run_head(decoder: Decoder, x: Array, apply: Project = project) -> Array:
    y = apply(decoder.head, normalize(decoder.final_norm, x))
    return y if decoder.logit_cap is None else decoder.logit_cap * np.tanh(y / decoder.logit_cap)


def normalize(norm: Norm | None, x: Array) -> Array:
    if norm is None:
        return x
    y = standardize(norm, x)[0] * norm.gain
    return np.asarray(y if norm.bias is None else y + norm.bias)


def standardize(norm: Norm, x: Array) -> tuple[Array, Array]:
    """The normalized values before the gain, and the factor that scaled each row."""
    if norm.bias is not None:
        x = x - x.mean(-1, keepdims=True)
    factor = (np.vecdot(x, x)[..., None] / x.shape[-1] + norm.epsilon) ** -0.5
    return x * factor, factor


def gate(decoder: Decoder, layer: Layer, x: Array) -> Array:
    inner = layer.mlp_out.width
    y = activate(decoder.activation, x[..., :inner])
    if layer.is_gated:
        y *= x[..., inner:]
    return y


def activate(activation: Activation, x: Array) -> Array:
    if activation == "relu":
        return np.asarray(np.maximum(x, 0))
    if activation == "gelu":
        return functions.gelu(x, False)
    # Both of the others are x * (1 + tanh(u)) / 2.
    y = x * 0.5 if activation == "silu" else x * (0.7978845608 + 0.0356774081 * x * x)
    np.tanh(y, out=y)
    y += 1
    y *= x
    y *= 0.5
    return y


def split_heads(decoder: Decoder, qkv: Array) -> list[Array]:
    """The queries, keys and values, each as [batch, heads, tokens, head size]."""
    heads = qkv.reshape(*qkv.shape[:2], -1, decoder.head_size).transpose(0, 2, 1, 3)
    return np.split(heads, [decoder.heads, decoder.heads + decoder.kv_heads], axis=1)


def turn(rotary: Rotary | None, x: Array, positions: Array) -> Array:
    """Applies the rotary embedding. Negated positions give its transpose."""
    if rotary is None:
        return x
    angles = positions[:, None].astype(np.float32) * np.array(rotary.frequencies, np.float32)
    cos, sin, pairs = np.cos(angles) * rotary.magnitude, np.sin(angles) * rotary.magnitude, angles.shape[1]
    first, second, rest = x[..., :pairs], x[..., pairs : 2 * pairs], x[..., 2 * pairs :]
    return np.concatenate([first * cos - second * sin, second * cos + first * sin, rest], -1)


def attend(
    decoder: Decoder, layer: Layer, qkv: Array, cache: Cache | None = None, start: int = 0
) -> tuple[Array, AttentionTrace]:
    batch, count, _ = qkv.shape
    positions, stop = np.arange(start, start + count), start + count
    queries, keys, values = split_heads(decoder, qkv)
    queries = turn(layer.rotary, normalize(layer.query_norm, queries), positions) * layer.score_scale
    keys = turn(layer.rotary, normalize(layer.key_norm, keys), positions)
    if cache is not None:
        cache.keys[:, :, start:stop], cache.values[:, :, start:stop] = keys, values
        keys, values = cache.keys[:, :, :stop], cache.values[:, :, :stop]
    queries = queries.reshape(batch, decoder.kv_heads, -1, decoder.head_size)
    scores = queries @ keys.mT
    cap_slopes: Array | float = 1.0
    if decoder.score_cap is not None:
        capped = np.tanh(scores / decoder.score_cap)
        scores, cap_slopes = capped * decoder.score_cap, 1 - capped * capped
    age = np.tile(positions, decoder.heads // decoder.kv_heads)[:, None] - np.arange(stop)
    scores += np.where((age >= 0) & (age < (layer.window or stop)), np.float32(0), np.float32(-np.inf))
    weights = softmax_in_place(scores)
    mixed = (weights @ values).reshape(batch, decoder.heads, count, -1).transpose(0, 2, 1, 3)
    return mixed.reshape(batch, count, -1), AttentionTrace(queries, keys, values, cap_slopes, weights)


def softmax_in_place(x: Array) -> Array:
    x -= x.max(-1, keepdims=True)
    np.exp(x, out=x)
    x /= x.sum(-1, keepdims=True)
    return x
