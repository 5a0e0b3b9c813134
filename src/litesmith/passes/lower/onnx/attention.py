"""Attention and rotary embeddings."""

from __future__ import annotations

import functools
import math

import numpy as np

from litesmith.dialects.onnx import attention as onnx
from litesmith.ir import dims
from litesmith.ir.dtypes import BOOL, I32
from litesmith.passes.expression import Expr, concat, stack
from litesmith.passes.lower.onnx.rules import RULES


def _with_heads(x: Expr, heads: int) -> Expr:
    """[batch, length, heads * size] as [batch, length, heads, size]."""
    return x.reshape(*x.dims(0, 2), heads, x.dim(2) // heads)


def _split_heads(x: Expr, heads: int) -> Expr:
    return x if x.rank == 4 else _with_heads(x, heads).transpose(0, 2, 1, 3)


@RULES.rule(onnx.Attention)
def lower_attention(op: onnx.Attention, query: Expr, key: Expr, value: Expr, *_: Expr | None) -> list[Expr]:
    q = _split_heads(query, op.q_num_heads)
    key, value = _split_heads(key, op.kv_num_heads), _split_heads(value, op.kv_num_heads)
    if op.past_key is not None and op.past_value is not None:
        key, value = concat([q.wrap(op.past_key), key], 2), concat([q.wrap(op.past_value), value], 2)
    batch, heads, length, size = q.dims()
    is_grouped = q.value.shape[1] != key.value.shape[1] and key.value.shape[1] != 1

    def times(rows: Expr, matrices: Expr) -> Expr:
        """The heads that share a matrix become more rows of one product, so that the matrix is not copied."""
        if not is_grouped:
            return rows @ matrices
        folded = rows.reshape(batch, key.dim(1), heads // key.dim(1) * length, rows.dim(3))
        return (folded @ matrices).reshape(batch, heads, length, matrices.dim(3))

    scale = size.cast(q.dtype).rsqrt() if op.scale is None else q.constant(op.scale)
    products = times(q if op.scale == 1 else q * scale, key.transpose(0, 1, 3, 2))
    capped = (products * (1 / op.softcap)).tanh() * op.softcap if op.softcap > 0 else products
    bias, sees_any = _bias(op, q, key.dim(2))
    masked = capped if bias is None else capped + bias
    weights = (masked if bias is None or sees_any is None else capped + sees_any.choose(bias, 0)).softmax()
    output = times(weights, value.cast(q.dtype))
    if sees_any is not None:
        output, weights = (each * sees_any.cast(q.dtype) for each in (output, weights))
    if query.rank == 3:
        output = output.transpose(0, 2, 1, 3).reshape(batch, length, heads * output.dim(3))
    return [output, key, value, (products, capped, masked, weights)[op.qk_matmul_output_mode]]


def _bias(op: onnx.Attention, q: Expr, total: Expr) -> tuple[Expr | None, Expr | None]:
    """What is added to the scores, and whether each query sees any key. Either is None where it changes nothing."""
    tests, bias = _limits(op, q, total), None
    if op.mask is not None:
        mask = q.wrap(op.mask) if op.mask.dtype is BOOL else q.wrap(op.mask).cast(q.dtype)
        if mask.value.shape[-1] != total.value.elements[0]:
            mask = mask.pad({-1: (0, total - mask.dim(-1))}, None if mask.dtype is BOOL else -math.inf)
        tests, bias = ([*tests, mask], None) if mask.dtype is BOOL else (tests, mask)
    is_seen = functools.reduce(Expr.__and__, tests) if tests else None
    if is_seen is not None:
        bias = is_seen.choose(q.constant(0) if bias is None else bias, -math.inf)
    if bias is None or bias.value.uniform == 0:
        return None, None
    if op.mask is None and op.key_lengths is None and op.reach[0] is None:
        return bias, None  # Every query sees the first key.
    if is_seen is None or (op.mask is not None and op.mask.dtype is not BOOL):
        is_seen = bias > -math.inf
    sees_any = q.wrap(q.builder.any(is_seen.value, is_seen.rank - 1, keep_dims=True))
    return bias, None if sees_any.value.is_known and sees_any.value.array.all() else sees_any


def _limits(op: onnx.Attention, q: Expr, total: Expr) -> list[Expr]:
    """The tests that a key has to pass, by its own position and the query's, to be seen."""
    keys, queries, (behind, ahead) = q.count(total), q.count(q.dim(2)).expand(1), op.reach
    tests = []
    if op.key_lengths is not None:
        ends = q.wrap(op.key_lengths).cast(I32).reshape(-1, 1, 1, 1)
        tests, queries = [keys < ends], queries + (ends - q.dim(2))
    elif op.past_key is not None:
        queries = queries + q.wrap(op.past_key).dim(2)
    if ahead is not None:
        tests.append(keys <= queries + ahead)
    if behind is not None:
        tests.append(keys >= queries - behind)
    return tests


@RULES.rule(onnx.RotaryEmbedding)
def lower_rotary_embedding(
    op: onnx.RotaryEmbedding, x: Expr, cosines: Expr, sines: Expr, positions: Expr | None = None
) -> Expr:
    """x * cos + partner(x) * signed sin. The two factors are the same for every layer, which so shares them."""
    heads = x if x.rank == 4 else _with_heads(x, op.num_heads)
    size = dims.static(heads.value.shape[3])
    half = (op.rotary_embedding_dim or size) // 2
    cos, sin = (
        (each if positions is None else each.gather(positions))[..., :half].expand(1 if x.rank == 4 else 2)
        for each in (cosines, sines)
    )
    if op.interleaved:
        cos, sin = (stack(pair, 4).reshape(*cos.dims(0, 3), 2 * half) for pair in ((cos, cos), (-sin, sin)))
        partners = heads.gather(np.where(np.arange(size) < 2 * half, np.arange(size) ^ 1, np.arange(size)), 3)
    else:
        cos, sin = concat([cos, cos], 3), concat([-sin, sin], 3)
        rest = [heads[..., 2 * half :]] if size > 2 * half else []
        partners = concat([heads[..., half : 2 * half], heads[..., :half], *rest], 3)
    unrotated = {3: (0, size - 2 * half)}
    y = heads * cos.pad(unrotated, 1) + partners * sin.pad(unrotated)  # type: ignore[arg-type]
    return y if x.rank == 4 else y.reshape(*x.dims())
