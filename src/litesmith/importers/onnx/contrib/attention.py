"""Spells ONNX Runtime's attention ops with the standard Attention and RotaryEmbedding."""

from __future__ import annotations

from types import SimpleNamespace

from litesmith.dialects import onnx
from litesmith.dialects.onnx.attention import Attention, RotaryEmbedding
from litesmith.dialects.tf import TfBuilder
from litesmith.importers.onnx.contrib.expansion import built, contrib, operands, settings
from litesmith.importers.onnx.contrib.quantized import integer_product
from litesmith.importers.onnx.node import Node, Unsupported
from litesmith.importers.onnx.upgrades import upgrade
from litesmith.ir import Value, dims, dtypes

_SHARED = {"num_heads": 0, "scale": 0.0, "unidirectional": 0, "mask_filter_value": -10000.0}
_ALL = slice(None)


def _attend(
    node: Node, given: SimpleNamespace, qkv: list[Value], mask: Value | None, bias: Value | None, past: list[Value]
) -> list[Value]:
    """The output, and the keys and values with their past. A key that `mask` hides gets a large, finite penalty."""
    b, (query, key, _) = node.b.switch_to(TfBuilder), qkv
    if mask is not None:
        total = b.add(b.dim(key, -2), b.dim(past[0], 2)) if past else b.dim(key, -2)
        penalty = b.where(_visible_keys(b, mask, query, total), b.constant(0, query.dtype), given.mask_filter_value)
        bias = penalty if bias is None else b.add(bias, penalty)
    attrs = {"q_num_heads": given.num_heads, "kv_num_heads": given.num_heads, "scale": given.scale or None}
    return built(node, Attention, *qkv, bias, *past, is_causal=given.unidirectional, num_outputs=3, **attrs)


def _visible_keys(b: TfBuilder, mask: Value, query: Value, total: Value) -> Value:
    """A mask has a flag for each key, or is a vector of each sequence's end, perhaps followed by each one's start."""
    if mask.rank in (2, 3):
        return b.greater(b.index(mask, _ALL, *[None] * (4 - mask.rank)), 0)
    if mask.rank != 1:
        raise Unsupported(f"its mask has {mask.rank} axes")
    batch, keys = b.dim(query, 0), b.range(0, total)
    is_before_end = b.less(keys, b.reshape(b.index(mask, slice(batch)), [-1, 1, 1, 1]))
    if mask.shape[0] == query.shape[0]:
        return is_before_end
    starts = b.index(b.pad(mask, [(0, batch)]), slice(batch, b.mul(batch, 2)))
    return b.logical_and(is_before_end, b.greater_equal(keys, b.reshape(starts, [-1, 1, 1, 1])))


def _thirds(b: TfBuilder, x: Value, sizes: tuple[int, ...]) -> list[Value]:
    return b.split(x, sizes or 3, x.rank - 1)


@upgrade(*contrib("Attention", "QAttention"))
def self_attention(node: Node) -> list[Value]:
    """The op has its own projections, and stacks the keys and the values of its past."""
    given = settings(node, **_SHARED, qkv_hidden_sizes=(), do_rotary=0, past_present_share_buffer=0)
    if given.do_rotary or given.past_present_share_buffer:
        raise Unsupported("it rotates its heads, or writes into its past")
    b, sizes, extra = node.b.switch_to(TfBuilder), given.qkv_hidden_sizes, None
    if node.op_type.endswith("QAttention"):
        x, weights, bias, x_scale, scale, mask, x_zero, zero, past = operands(node, "!!!!!????")
        qkv = _thirds(b, integer_product(node, (x, x_scale, x_zero), (weights, scale, zero), bias), sizes)
    else:
        x, weights, bias, mask, past, extra = operands(node, "!!????")
        qkv = [built(node, onnx.MatMul, x, part)[0] for part in _thirds(b, weights, sizes)]
        qkv = qkv if bias is None else list(map(b.add, qkv, _thirds(b, bias, sizes)))
    y, keys, values = _attend(node, given, qkv, mask, extra, b.unpack(past) if past else [])
    return [y, b.pack([keys, values])] if any(node.outputs[1:]) else [y]


@upgrade(*contrib("MultiHeadAttention"))
def multi_head_attention(node: Node) -> list[Value]:
    """Keys and values that have an axis for their heads are cached ones, which have their bias already."""
    query, key, value, bias, mask, extra, *past = operands(node, "!???????")
    given, b, qkv = settings(node, **_SHARED), node.b.switch_to(TfBuilder), [query, key, value]
    if key is None or value is None:
        raise Unsupported("its queries, keys and values are packed into one tensor")
    if bias is not None:
        width = dims.static(query.shape[2])
        parts = _thirds(b, bias, (width, width, dims.static(bias.shape[0]) - 2 * width))
        qkv = [b.add(x, part) if x.rank == 3 else x for x, part in zip(qkv, parts, strict=True)]
    return _attend(node, given, qkv, mask, extra, list(filter(None, past)))


def _rotated(node: Node, x: Value, tables: list[Value], positions: Value, heads: int, interleaved: int) -> Value:
    width = 2 * dims.static(tables[0].shape[1])
    attrs = {"num_heads": heads, "interleaved": interleaved, "rotary_embedding_dim": width}
    return built(node, RotaryEmbedding, x, *tables, positions, **attrs)[0]


@upgrade(*contrib("RotaryEmbedding"))
def rotary_embedding(node: Node) -> list[Value]:
    """A single position is that of the first token."""
    (x, positions, *tables), b = operands(node, "!!!!"), node.b.switch_to(TfBuilder)
    given = settings(node, interleaved=0, num_heads=0, rotary_embedding_dim=0, scale=1.0, is_packed_batching=0)
    if given.scale != 1 or given.is_packed_batching:
        raise Unsupported("it has a scale, or packs its sequences into one")
    if positions.rank < 2:
        steps = b.cast(b.range(0, b.dim(x, -2)), positions.dtype)
        positions = b.add(b.reshape(positions, [1, 1]), steps)
    if width := given.rotary_embedding_dim:
        tables = [b.index(table, _ALL, slice(width // 2)) for table in tables]
    heads = given.num_heads or dims.static(x.shape[-1] // (2 * tables[0].shape[1]))
    return [_rotated(node, x, tables, positions, heads, given.interleaved)]


@upgrade(*contrib("GroupQueryAttention"))
def grouped_query_attention(node: Node) -> list[Value]:
    """Causal attention with a cache, into which each sequence's new keys and values go at its own length."""
    query, key, value, *past, last, total, cosines, sines, positions, bias = operands(node, "!????!!????")
    given = settings(
        node,
        **dict.fromkeys(("num_heads", "kv_num_heads", "scale", "softcap", "do_rotary", "rotary_interleaved"), 0),
        **dict.fromkeys(("local_window_size", "smooth_softmax"), -1),
    )
    if given.smooth_softmax == 1 or min(given.num_heads, given.kv_num_heads) < 1:
        raise Unsupported("it smooths its softmax, or has no heads")
    b, heads, shared = node.b.switch_to(TfBuilder), given.num_heads, given.kv_num_heads
    if key is None or value is None:
        size = dims.static(query.shape[2]) // (heads + 2 * shared)
        query, key, value = _thirds(b, query, (heads * size, shared * size, shared * size))
    length, total = b.dim(query, 1), b.reshape(total, [])
    # The first call has no past, and its shorter sequences are padded behind.
    ends = b.where(b.equal(total, length), length, b.add(b.reshape(last, [-1, 1]), 1))
    starts = b.sub(ends, length)
    if given.do_rotary:
        positions = positions or b.add(starts, b.range(0, length))
        query = _rotated(node, query, [cosines, sines], positions, heads, given.rotary_interleaved)
        key = _rotated(node, key, [cosines, sines], positions, shared, given.rotary_interleaved)
    present = [_cache(b, old, new, shared, starts, total) for old, new in zip(past, (key, value), strict=True)]
    attrs = {"q_num_heads": heads, "scale": given.scale or None, "softcap": given.softcap, "is_causal": 1}
    window = given.local_window_size - 1 if given.local_window_size > 0 else None
    lengths = b.cast(b.reshape(ends, [-1]), dtypes.I64)
    (y,) = built(node, Attention, query, *present, bias, None, None, lengths, left_window_size=window, **attrs)
    return [y, *present]


def _cache(b: TfBuilder, past: Value | None, new: Value, heads: int, starts: Value, total: Value) -> Value:
    """The past of each sequence up to its start, then the new rows, and zeros up to the cache's length."""
    batch, length = b.dim(new, 0), b.dim(new, 1)
    new = b.transpose(b.reshape(new, [batch, length, heads, dims.static(new.shape[2]) // heads]), (0, 2, 1, 3))
    if past is None:
        return new
    capacity = b.dim(past, 2)
    places = b.range(0, b.maximum(total, capacity))
    sources = b.where(b.less(places, starts), places, b.add(b.minimum(b.sub(places, starts), length), capacity))
    rows = b.concat([past, b.pad(new, [(0, 0), (0, 0), (0, 1), (0, 0)])], 2)
    return b.gather(rows, sources, axis=2, batch_dims=1)
