"""ONNX's Attention and RotaryEmbedding."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from litesmith.dialects.kernels import functions
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.window import pad_with
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, DType, Operand, OptionalOperand, Shape, Value, Work, dims, dtypes


def _split_heads(x: Array, heads: int) -> Array:
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def _merge_heads(x: Array) -> Array:
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], x.shape[1] * x.shape[3])


class Attention(OnnxOp, name="onnx.Attention"):
    """Scaled dot-product attention on [batch, heads, length, size], or on [batch, length, heads * size].

    The further results are the keys and the values with their past in front, and the scores at the step that
    `qk_matmul_output_mode` names. A query that may see no key gets zeros.
    """

    query = Operand(0)
    key = Operand(1)
    value = Operand(2)
    mask = OptionalOperand(3)
    past_key = OptionalOperand(4)
    past_value = OptionalOperand(5)
    key_lengths = OptionalOperand(6)
    q_num_heads = Attr(0)
    kv_num_heads = Attr(0)
    scale = Attr[float | None](None)
    softcap = Attr(0.0)
    is_causal = Attr(False)
    left_window_size = Attr(-1)
    right_window_size = Attr(-1)
    qk_matmul_output_mode = Attr(0, choices=(0, 1, 2, 3), what="(products, capped, masked or probabilities)")
    num_outputs = Attr(1)
    ignored_attrs = ("softmax_precision",)  # Nothing is computed in less than float32.

    @property
    def reach(self) -> tuple[int | None, int | None]:
        """How many keys before and after its own position a query sees; None for all."""
        ahead = 0 if self.is_causal else self.right_window_size
        return (None if self.left_window_size < 0 else self.left_window_size), (None if ahead < 0 else ahead)

    def by_heads(self, value: Value) -> Shape:
        """The shape of the query, the key or the value, with an axis for the heads."""
        if value.rank == 4:
            return value.shape
        heads = self.q_num_heads if value is self.query else self.kv_num_heads
        if value.rank != 3 or heads < 1 or dims.differ(value.shape[2] % heads, 0):
            raise self.invalid(f"cannot divide {value.type} into {heads} heads")
        return value.shape[0], heads, value.shape[1], value.shape[2] // heads

    def verify(self) -> None:
        if (self.past_key is None) != (self.past_value is None) or (self.past_key and self.key_lengths):
            raise self.invalid("requires a past of both keys and values or of neither, and no key lengths with one")
        pairs = ((self.query, self.key), (self.key, self.past_key), (self.value, self.past_value))
        if any(other is not None and other.dtype is not one.dtype for one, other in pairs):
            raise self.invalid("requires one element type for the query and the keys, and one for the values")
        query, key, value = map(self.by_heads, (self.query, self.key, self.value))
        if dims.differ(query[3], key[3]) or any(map(dims.differ, key[1:3], value[1:3])) or key[1] == 0:
            raise self.invalid(f"has a query, a key and a value that do not fit: {[x.type for x in self.operands[:3]]}")
        if dims.differ(query[1] % key[1], 0) or (self.mask is not None and not 1 <= self.mask.rank <= 4):
            raise self.invalid("requires as many heads of the query for each of the key, and a mask of 1 to 4 axes")

    def infer_dtype(self) -> list[DType]:
        return [self.query.dtype, self.key.dtype, self.value.dtype, self.query.dtype][: max(self.num_outputs, 1)]

    def infer_shape(self) -> list[Shape | None]:
        (batch, heads, length, _), key, value = map(self.by_heads, (self.query, self.key, self.value))
        total = key[2] + (0 if self.past_key is None else self.past_key.shape[2])
        output = (batch, heads, length, value[3]) if self.query.rank == 4 else (batch, length, heads * value[3])
        shapes = [output, (*key[:2], total, key[3]), (*value[:2], total, value[3]), (batch, heads, length, total)]
        return list(shapes[: max(self.num_outputs, 1)])

    def evaluate(self, query: Array, key: Array, value: Array, *optional: Any) -> list[Array]:
        mask, past_key, past_value, key_lengths = [*optional, *[None] * 4][:4]
        q = widened(_split_heads(query, self.q_num_heads))
        key, value = _split_heads(key, self.kv_num_heads), _split_heads(value, self.kv_num_heads)
        if past_key is not None:
            key, value = np.concatenate([past_key, key], 2), np.concatenate([past_value, value], 2)
        k, v = (np.repeat(widened(each), q.shape[1] // key.shape[1], 1) for each in (key, value))
        products = q @ k.swapaxes(2, 3) * (1 / math.sqrt(q.shape[3]) if self.scale is None else self.scale)
        capped = self.softcap * np.tanh(products / self.softcap) if self.softcap > 0 else products
        bias = self._bias(q.shape[2], k.shape[2], mask, 0 if past_key is None else past_key.shape[2], key_lengths)
        masked = capped + bias.astype(capped.dtype)
        weights = np.where((bias > -np.inf).any(-1, keepdims=True), functions.softmax(masked), 0)
        output = weights @ v if query.ndim == 4 else _merge_heads(weights @ v)
        scores = (products, capped, masked, weights)[self.qk_matmul_output_mode]
        return [output, key, value, scores][: max(self.num_outputs, 1)]

    def _bias(self, length: int, total: int, mask: Array | None, past: int, key_lengths: Array | None) -> Array:
        keys, (behind, ahead) = np.arange(total), self.reach
        ends = np.array(total) if key_lengths is None else key_lengths.reshape(-1, 1, 1, 1)
        gaps = keys - np.arange(length)[:, None] - (past if key_lengths is None else ends - length)
        is_seen = (keys < ends) & (ahead is None or gaps <= ahead) & (behind is None or -gaps <= behind)
        if mask is None:
            return np.where(is_seen, 0, -np.inf)
        bias = np.where(mask, 0, -np.inf) if mask.dtype == bool else widened(mask)
        bias = pad_with(bias, [*[(0, 0)] * (mask.ndim - 1), (0, total - mask.shape[-1])], -np.inf)
        return np.where(is_seen, bias, -np.inf)

    @property
    def work(self) -> Work:
        return Work("product", self.result, 2 * self.by_heads(self.key)[2])


class RotaryEmbedding(OnnxOp, name="onnx.RotaryEmbedding"):
    """Rotates pairs of the first `rotary_embedding_dim` features of each head, by angles that depend on the position.

    With `positions`, the cosines and sines are tables with a row for each. Without, they are [batch, length, pairs].
    """

    x = Operand(0)
    cosines = Operand(1)
    sines = Operand(2)
    positions = OptionalOperand(3)
    interleaved = Attr(False)
    num_heads = Attr(0)
    rotary_embedding_dim = Attr(0)

    def verify(self) -> None:
        if self.positions is not None and self.positions.dtype not in (dtypes.I32, dtypes.I64):
            raise self.invalid("requires integer positions")
        heads = self.num_heads if self.x.rank == 3 else 1
        if self.x.rank not in (3, 4) or heads < 1 or dims.differ(self.x.shape[-1] % heads, 0):
            raise self.invalid(f"cannot divide {self.x.type} into {self.num_heads} heads")
        tokens = (self.x.shape[0], self.x.shape[-2])
        given = self.cosines.shape[:-1] if self.positions is None else self.positions.shape
        if len(given) != 2 or any(n != 1 and dims.differ(n, own) for n, own in zip(given, tokens, strict=True)):
            raise self.invalid(f"requires angles or a position for each token of {self.x.type}")
        size = dims.static(self.x.shape[-1]) // heads
        rotated = self.rotary_embedding_dim or size
        if not 0 < rotated <= size or rotated % 2 or dims.static(self.cosines.shape[-1]) < rotated // 2:
            raise self.invalid(f"cannot rotate {rotated} of {size} features by the angles {self.cosines.type}")

    def infer_shape(self) -> Shape:
        return self.x.shape

    def evaluate(self, x: Array, cosines: Array, sines: Array, positions: Array | None = None) -> Array:
        heads = widened(_split_heads(x, self.num_heads))
        end = self.rotary_embedding_dim or heads.shape[3]
        if positions is not None and positions.min(initial=0) < 0:
            raise IndexError("a position is negative")
        cos, sin = (
            (each if positions is None else each[positions])[:, None, :, : end // 2] for each in (cosines, sines)
        )
        first, second = (
            (slice(0, end, 2), slice(1, end, 2)) if self.interleaved else (slice(end // 2), slice(end // 2, end))
        )
        y = heads.copy()
        y[..., first] = cos * heads[..., first] - sin * heads[..., second]
        y[..., second] = sin * heads[..., first] + cos * heads[..., second]
        return y if x.ndim == 4 else _merge_heads(y)
