"""How much noise in each output of each projection changes the model's predictions.

With labels that are drawn from the model's own distribution, the mean square of the loss's gradient is the Fisher
information. Noise of variance `v` in an output then adds `v * information / 2` to the KL divergence. One backward pass
so measures every layer, where trying the layers one by one would take a forward pass each.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from litesmith.ir import Array
from litesmith.language import reference
from litesmith.language.calibration import draw
from litesmith.language.decoder import Decoder, Layer, Norm, Projection
from litesmith.progress import Progress

_STEP = 0.02
"""For the activation's slope, by a central difference."""

_HEAD_LOGITS = 1 << 25


class Sensitivity(NamedTuple):
    outputs: dict[str, Array]
    """For each projection, the information of each output."""

    lookups: Array
    """For each token, the information of one element of its embedding, times the token's frequency."""


def measure_sensitivity(decoder: Decoder, tokens: Array) -> Sensitivity:
    backward, inputs = _Backward(decoder, tokens.size), [reference.embed(decoder, tokens)]
    with Progress("measuring sensitivity", 2 * len(decoder.layers)) as progress:
        for layer in progress.counting(decoder.layers):
            inputs.append(reference.run_layer(decoder, layer, inputs[-1]))
        gradient = backward.head(inputs.pop())
        for layer in progress.counting(reversed(decoder.layers)):
            gradient = backward.layer(layer, inputs.pop(), gradient)
    # The head's information is each token's expected frequency, which so few tokens could not give by counting.
    frequencies = backward.information[decoder.head.name]
    lookups = np.mean(np.square(gradient)) * decoder.embedding_scale**2 * frequencies / (frequencies.sum() or 1)
    return Sensitivity(backward.information, lookups)


class _Backward:
    """Each method takes a step's input and the gradient of its output, and returns the gradient of its input."""

    def __init__(self, decoder: Decoder, count: int) -> None:
        self._decoder, self._count = decoder, count
        self.information: dict[str, Array] = {}

    def head(self, x: Array) -> Array:
        decoder, random, gradients = self._decoder, np.random.default_rng(0), []
        rows, information = x.reshape(-1, x.shape[-1]), np.zeros(decoder.head.rows, np.float32)
        for chunk in np.array_split(rows, -(-len(rows) * decoder.head.rows // _HEAD_LOGITS)):
            logits = reference.run_head(decoder, chunk)
            slopes = 1 if decoder.logit_cap is None else 1 - np.square(logits / decoder.logit_cap)
            chances = reference.softmax_in_place(logits)
            information += (chances * (1 - chances) * slopes**2).sum(0)
            chances[np.arange(len(chunk)), draw(chances, random)] -= 1
            gradients.append(self._project(decoder.head, chances * slopes))
        self.information[decoder.head.name] = information / self._count
        return _norm(decoder.final_norm, x, np.concatenate(gradients).reshape(x.shape))

    def layer(self, layer: Layer, x: Array, gradient: Array) -> Array:
        decoder, project, normalize = self._decoder, reference.project, reference.normalize
        qkv = project(layer.qkv, normalize(layer.attention_norm, x))
        mixed, trace = reference.attend(decoder, layer, qkv)
        attended = project(layer.attention_out, mixed)
        middle = x + normalize(layer.post_attention_norm, attended)
        inner = project(layer.mlp_in, normalize(layer.mlp_norm, middle))
        branch = gradient
        if layer.post_mlp_norm is not None:
            branch = _norm(layer.post_mlp_norm, project(layer.mlp_out, reference.gate(decoder, layer, inner)), branch)
        branch = self._gate(layer, inner, self._project(layer.mlp_out, branch))
        gradient = gradient + _norm(layer.mlp_norm, middle, self._project(layer.mlp_in, branch))
        branch = self._project(layer.attention_out, _norm(layer.post_attention_norm, attended, gradient))
        branch = self._project(layer.qkv, self._attention(layer, qkv, trace, branch))
        return np.asarray(gradient + _norm(layer.attention_norm, x, branch))

    def _project(self, projection: Projection, gradient: Array) -> Array:
        rows = gradient.reshape(-1, projection.rows)
        self.information[projection.name] = np.einsum("ij,ij->j", rows, rows) / self._count
        total = sum(rows[:, span] @ part.data.array() for span, part in projection.spans())
        return np.reshape(total, (*gradient.shape[:-1], -1))

    def _gate(self, layer: Layer, x: Array, gradient: Array) -> Array:
        gates, values, activation = (
            x[..., : layer.mlp_out.width],
            x[..., layer.mlp_out.width :],
            self._decoder.activation,
        )
        above, below = reference.activate(activation, gates + _STEP), reference.activate(activation, gates - _STEP)
        through = gradient * (above - below) / (2 * _STEP)
        return np.concatenate([through * values, gradient * (above + below) / 2], -1) if layer.is_gated else through

    def _attention(self, layer: Layer, qkv: Array, trace: reference.AttentionTrace, gradient: Array) -> Array:
        batch, count, _ = qkv.shape
        queries, keys, _ = reference.split_heads(self._decoder, qkv)
        mixed = gradient.reshape(batch, count, self._decoder.heads, -1).transpose(0, 2, 1, 3)
        mixed = mixed.reshape(trace.queries.shape)
        weights = mixed @ trace.values.mT
        scores = trace.weights * (weights - np.vecdot(weights, trace.weights)[..., None]) * trace.cap_slopes
        turned_queries, backwards = (scores @ trace.keys).reshape(queries.shape) * layer.score_scale, -np.arange(count)
        heads = [
            _norm(layer.query_norm, queries, reference.turn(layer.rotary, turned_queries, backwards)),
            _norm(layer.key_norm, keys, reference.turn(layer.rotary, scores.mT @ trace.queries, backwards)),
            trace.weights.mT @ mixed,
        ]
        return np.concatenate(heads, 1).transpose(0, 2, 1, 3).reshape(qkv.shape)


def _norm(norm: Norm | None, x: Array, gradient: Array) -> Array:
    if norm is None:
        return gradient
    unit, factor = reference.standardize(norm, x)
    gradient = gradient * norm.gain
    gradient = (gradient - unit * np.vecdot(gradient, unit)[..., None] / x.shape[-1]) * factor
    return np.asarray(gradient if norm.bias is None else gradient - gradient.mean(-1, keepdims=True))
