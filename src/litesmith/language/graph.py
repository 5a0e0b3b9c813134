"""The graph that LiteRT-LM runs: a `decode` signature and `prefill_N` signatures, which share every weight."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.ir import Block, Dense, Function, Location, Module, Return, Type, Value, dtypes, erase_dead_ops
from litesmith.language.decoder import Decoder, Layer, Matrix, Norm, Projection, Rotary, hadamard

MASKED = -45824.0
"""What LiteRT-LM writes into the mask for a token that may not be seen. It fits in float16."""


def build_module(decoder: Decoder, prefill_lengths: Sequence[int]) -> Module:
    runs = {projection.name: _fused(projection.parts) for projection in decoder.projections}
    signatures = [_Signature(decoder, runs, length).build() for length in (*sorted(set(prefill_lengths)), 1)]
    module = Module.create(signatures)
    erase_dead_ops(signatures)  # Prefill needs no more of the last layer than its keys and values.
    return module


def cache_shapes(decoder: Decoder) -> dict[str, tuple[int, ...]]:
    """The cache's tensors, by the names that they have as inputs and as outputs.

    Each has last the axis that its product sums over: the keys their channels, and the values their tokens.
    """
    by_token = (1, decoder.kv_heads, decoder.context, decoder.head_size)
    by_channel = (1, decoder.kv_heads, decoder.head_size, decoder.context)
    sides = {"k": by_token, "v": by_channel}
    return {f"kv_cache_{side}_{index}": shape for index in range(len(decoder.layers)) for side, shape in sides.items()}


def _fused(parts: Sequence[Matrix]) -> list[Matrix]:
    """The parts, with neighbours of one type joined, since one large product is faster than several."""
    return [_joined(list(run)) for _, run in itertools.groupby(parts, lambda part: part.data.dtype)]


def _joined(parts: Sequence[Matrix]) -> Matrix:
    first = parts[0]
    if len(parts) == 1:
        return first
    data = Dense.deferred(
        first.data.dtype,
        (sum(part.rows for part in parts), first.data.shape[1]),
        lambda: np.concatenate([part.data.array() for part in parts]),
        pieces=lambda: (part.data.array() for part in parts),
    )
    if first.quant is None:
        return Matrix(data)
    scales = tuple(itertools.chain.from_iterable(part.quant.scales for part in parts if part.quant))
    zero_points = (0,) * (1 if first.quant.block_size else len(scales))
    return Matrix(data, first.quant._replace(scales=scales, zero_points=zero_points))


class _Signature:
    """Builds the function for `length` tokens. That for one token is `decode`, which alone gives logits."""

    def __init__(self, decoder: Decoder, runs: dict[str, list[Matrix]], length: int) -> None:
        self._decoder, self._runs, self._length = decoder, runs, length
        types = {
            "tokens": Type.of(dtypes.I32, (1, length)),
            "input_pos": Type.of(dtypes.I32, (length,)),
            "mask": Type.of(dtypes.F32, (1, 1, length, decoder.context)),
        } | {name: Type.of(dtypes.F32, shape) for name, shape in cache_shapes(decoder).items()}
        self._body = Block(types.values())
        self._inputs = dict(zip(types, self._body.arguments, strict=True))
        self._outputs: dict[str, Value] = {}
        self._b = tfl.TflBuilder(self._body)
        # What all layers share is built once.
        self._mask = functools.cache(self._build_mask)
        self._waves = functools.cache(self._build_waves)
        self._start = functools.cache(self._build_start)
        self._hadamard = functools.cache(lambda size: self._b.constant(hadamard(size)))

    def build(self) -> Function:
        b, decoder = self._b, self._decoder
        x = self._embed()
        for index, layer in enumerate(decoder.layers):
            mixed = self._attend(index, layer, self._project(layer.qkv, x, layer.attention_norm))
            x = b.add(x, self._normalize(layer.post_attention_norm, self._project(layer.attention_out, mixed)))
            inner = self._gate(layer, self._project(layer.mlp_in, x, layer.mlp_norm))
            x = b.add(x, self._normalize(layer.post_mlp_norm, self._project(layer.mlp_out, inner)))
        if self._length == 1:
            self._outputs["logits"] = self._capped(
                self._project(decoder.head, x, decoder.final_norm), decoder.logit_cap
            )
        b.create(Return, self._outputs.values())
        key = "decode" if self._length == 1 else f"prefill_{self._length}"
        function = Function.create(key, self._body)
        function.export_as(key, self._inputs, self._outputs)
        return function

    def _weights(self, matrix: Matrix) -> Value:
        return quantized_constant(self._b, matrix.data, matrix.quant) if matrix.quant else self._b.constant(matrix.data)

    def _embed(self) -> Value:
        b, decoder, table = self._b, self._decoder, self._decoder.embedding
        b.location = Location(table.name)
        tokens, runs, start, found = b.reshape(self._inputs["tokens"], [-1]), self._runs[table.name], 0, []
        for run in runs:
            wanted = b.sub(tokens, start) if start else tokens
            held = b.clip(wanted, 0, run.rows - 1) if runs[1:] else wanted
            type = Type.of(dtypes.F32, (self._length, table.width))
            rows = b.create(tfl.EmbeddingLookup, [held, self._weights(run)], types=[type]).result
            rows.type = type
            if runs[1:]:
                rows = b.mul(rows, b.reshape(b.cast(b.equal(held, wanted), dtypes.F32), [-1, 1]))
            found.append(rows)
            start += run.rows
        x = self._rotate(b.reshape(functools.reduce(b.add, found), [1, self._length, table.width]), table.rotation)
        scales = np.float32(decoder.embedding_scale) * (1 if table.input_scales is None else table.input_scales)
        if np.any(scales != 1):
            x = b.mul(x, b.constant(scales))
        if decoder.positions is not None:
            x = b.add(x, b.op(tfl.EmbeddingLookup, self._inputs["input_pos"], b.constant(decoder.positions)))
        return x

    def _project(self, projection: Projection, x: Value, norm: Norm | None = None) -> Value:
        b, scales = self._b, projection.input_scales
        b.location = Location(projection.name)
        if norm is not None and scales is not None:
            norm = norm._replace(gain=norm.gain * scales, bias=None if norm.bias is None else norm.bias * scales)
        elif scales is not None:
            x = b.mul(x, b.constant(scales))
        x, start, products = self._rotate(self._normalize(norm, x), projection.rotation), 0, []
        for run in self._runs[projection.name]:
            bias = None if projection.bias is None else b.constant(projection.bias[start : start + run.rows])
            products.append(b.fully_connected(x, self._weights(run), bias))
            start += run.rows
        return b.concat(products, 2)

    def _rotate(self, x: Value, size: int) -> Value:
        if size == 1:
            return x
        b = self._b
        return b.reshape(b.fully_connected(b.reshape(x, [-1, size]), self._hadamard(size)), x.shape)

    def _normalize(self, norm: Norm | None, x: Value) -> Value:
        if norm is None:
            return x
        b, last = self._b, x.rank - 1
        if norm.bias is not None:
            x = b.sub(x, b.mean(x, last, keep_dims=True))
        factor = b.rsqrt(b.add(b.mean(b.mul(x, x), last, keep_dims=True), norm.epsilon))
        y = b.mul(b.mul(x, factor), b.constant(norm.gain))
        return y if norm.bias is None else b.add(y, b.constant(norm.bias))

    def _gate(self, layer: Layer, x: Value) -> Value:
        b, activation = self._b, self._decoder.activation
        x, *values = b.split(x, 1 + layer.is_gated, 2)
        if activation == "silu":
            y = b.mul(x, b.sigmoid(x))
        else:
            y = b.relu(x) if activation == "relu" else b.op(tfl.Gelu, x, approximate=activation == "gelu_tanh")
        return b.mul(y, values[0]) if values else y

    def _capped(self, x: Value, cap: float | None) -> Value:
        return x if cap is None else self._b.mul(self._b.tanh(self._b.mul(x, 1 / cap)), cap)

    def _attend(self, index: int, layer: Layer, qkv: Value) -> Value:
        """The query heads that share a key head are rows of one product, so that the cache is never repeated."""
        b, decoder, length = self._b, self._decoder, self._length
        heads, kv_heads, size = decoder.heads, decoder.kv_heads, decoder.head_size
        all_heads = self._transposed(b.reshape(qkv, [1, length, -1, size]), (0, 2, 1, 3))
        turning = b.slice(all_heads, [0, 0, 0, 0], [1, heads + kv_heads, length, size])
        values = b.slice(all_heads, [0, heads + kv_heads, 0, 0], [1, kv_heads, length, size])
        if layer.query_norm is not None and layer.key_norm is not None:
            gains = np.repeat([layer.query_norm.gain, layer.key_norm.gain], [heads, kv_heads], 0)[:, None]
            turning = self._normalize(layer.query_norm._replace(gain=gains), turning)
        turning = self._turn(layer.rotary, turning)
        queries = b.mul(b.slice(turning, [0, 0, 0, 0], [1, heads, length, size]), layer.score_scale)
        keys = b.slice(turning, [0, heads, 0, 0], [1, kv_heads, length, size])
        keys = self._store(f"kv_cache_k_{index}", keys, 2)
        values = self._store(f"kv_cache_v_{index}", self._transposed(values, (0, 1, 3, 2)), 3)
        scores = self._times_cache(b.reshape(queries, [1, kv_heads, -1, size]), keys)
        weights = b.softmax(b.add(self._capped(scores, decoder.score_cap), self._mask(layer.window)))
        mixed = self._times_cache(weights, values)
        mixed = b.reshape(mixed, [1, heads, length, size])
        return b.reshape(self._transposed(mixed, (0, 2, 1, 3)), [1, length, heads * size])

    def _times_cache(self, x: Value, cache: Value) -> Value:
        """`x @ cache.T`. XNNPACK repacks a product's right operand on each run, so decode has the cache on the left."""
        b = self._b
        if self._length > 1:
            return b.matmul(x, cache, adj_y=True)
        return b.transpose(b.matmul(cache, x, adj_y=True), (0, 1, 3, 2))

    def _transposed(self, x: Value, order: tuple[int, ...]) -> Value:
        """Moves the axis of the tokens. For one token, no element moves."""
        if self._length == 1:
            return self._b.reshape(x, [x.shape[axis] for axis in order])
        return self._b.transpose(x, order)

    def _turn(self, rotary: Rotary | None, x: Value) -> Value:
        if rotary is None:
            return x
        b, pairs, (cos, sin) = self._b, len(rotary.frequencies), self._waves(rotary)
        rest = self._decoder.head_size - 2 * pairs
        ranges = [(pairs, pairs), (0, pairs), (2 * pairs, rest)]
        swapped = b.concat([b.slice(x, [0, 0, 0, start], [*x.shape[:3], size]) for start, size in ranges if size], 3)
        return b.add(b.mul(x, cos), b.mul(swapped, sin))

    def _store(self, name: str, new: Value, axis: int) -> Value:
        self._outputs[name] = self._b.op(tfl.DynamicUpdateSlice, self._inputs[name], new, self._start(axis))
        return self._outputs[name]

    def _build_start(self, axis: int) -> Value:
        b = self._b
        return b.mul(b.slice(self._inputs["input_pos"], [0], [1]), b.constant(np.eye(4, dtype=np.int32)[axis]))

    def _positions(self) -> Value:
        return self._b.reshape(self._b.cast(self._inputs["input_pos"], dtypes.F32), [1, 1, self._length, 1])

    def _build_waves(self, rotary: Rotary) -> tuple[Value, Value]:
        """The factors of a head's channels and of their partners. Channels that do not turn get 1 and 0."""
        b, frequencies = self._b, np.array(rotary.frequencies, np.float32)
        rest = (0, self._decoder.head_size - 2 * len(frequencies))
        angles = b.mul(self._positions(), b.constant(np.pad(np.concatenate([-frequencies, frequencies]), rest)))
        cos, sin = b.cos(angles), b.sin(angles)
        if rotary.magnitude == 1:
            return cos, sin
        magnitudes = np.pad(np.full(2 * len(frequencies), rotary.magnitude, np.float32), rest, constant_values=1)
        return b.mul(cos, b.constant(magnitudes)), b.mul(sin, b.constant(magnitudes))

    def _build_mask(self, window: int | None) -> Value:
        b, decoder, mask = self._b, self._decoder, self._inputs["mask"]
        if window is not None:
            last_seen_at = b.constant(np.arange(decoder.context, dtype=np.float32) + (window - 1))
            mask = b.minimum(mask, b.mul(b.clip(b.sub(self._positions(), last_seen_at), 0.0, 1.0), MASKED))
        return mask if self._length == 1 else b.concat([mask] * (decoder.heads // decoder.kv_heads), 2)
