"""Swaps a dense layer with a linear op that follows it and has few results, so that the layer sees fewer rows."""

from __future__ import annotations

from typing import NamedTuple

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Outcome, Patterns, Skip, Value, dims
from litesmith.passes.matching import absorbable, is_plain, is_quantized, is_real_constant

REORDERING = Patterns(TflBuilder)

_LEAST_SAVING = 4  # The new products are thin, and run slower for each multiplication.


def _layer_on_rows(value: Value) -> tfl.FullyConnected | None:
    """The float layer that makes each row of `value` from the same row of its input, and dies with its one user."""
    layer = absorbable(value, tfl.FullyConnected)
    return layer if layer and layer.x.shape[:-1] == value.shape[:-1] and value.dtype.is_float else None


def _averages_rows(op: common.Reduction) -> bool:
    axes = op.reduced_axes
    return is_plain(op) and op.x.rank - 1 not in axes and any(op.x.shape[axis] != 1 for axis in axes)


@REORDERING.on(tfl.Mean)
def average_before_layer(op: common.Reduction, b: TflBuilder) -> Outcome:
    """mean(layer(x)) -> layer(mean(x))"""
    layer = _layer_on_rows(op.x)
    if layer is None or not _averages_rows(op):
        return None
    y = b.copy_of(layer, x=b.mean(layer.x, op.reduced_axes, keep_dims=True))
    return y if op.keep_dims else b.squeeze(y, op.reduced_axes)


@REORDERING.on(tfl.Mean)
def average_before_residual_sum(op: common.Reduction, b: TflBuilder) -> Outcome:
    """mean(x + layer(y)) -> mean(x) + mean(layer(y)), where the second mean can move on"""
    add = absorbable(op.x, tfl.Add)
    if add is None or not _averages_rows(op) or not any(map(_layer_on_rows, add.operands)):
        return None
    if any(term.shape != op.x.shape for term in add.operands):
        return Skip("a term is broadcast")
    return b.add(b.copy_of(op, x=add.x), b.copy_of(op, x=add.y))


class _Projection(NamedTuple):
    """`layer(tokens)`, split into heads: [batch, heads, tokens, depth]."""

    layer: tfl.FullyConnected
    heads: int
    tokens: int
    depth: int


def _projection(value: Value) -> _Projection | None:
    transpose = absorbable(value, common.Transpose)
    reshape = absorbable(transpose.x, common.Reshaping) if transpose and transpose.permutation == (0, 2, 1, 3) else None
    layer = _layer_on_rows(reshape.x) if reshape else None
    if layer is None or layer.x.rank != 3 or not is_real_constant(layer.filter):
        return None
    batch, heads, tokens, depth = value.shape
    if layer.result.shape != (batch, tokens, heads * depth):
        return None
    return _Projection(layer, *map(dims.static, (heads, tokens, depth)))


@REORDERING.on(tfl.BatchMatMul)
def attend_before_projecting(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    """q @ heads(x @ w).T -> (q @ w.T) @ x.T, and p @ heads(x @ w) -> (p @ x) @ w: for a few queries of many tokens"""
    found = None if op.adj_x or is_quantized(op) else _projection(op.y)
    if found is None or op.x.shape[:-2] != op.y.shape[:2]:
        return None
    layer, heads, tokens, depth = found
    batch, queries, channels = op.x.shape[0], dims.static(op.x.shape[2]), dims.static(layer.x.shape[2])
    if _LEAST_SAVING * queries * (depth + tokens) > tokens * depth:
        return Skip("there are too many queries to gain by it")
    weights = b.reshape(layer.filter, [1, heads, depth, channels])

    def against_tokens(rows: Value, size: int) -> Value:
        product = b.matmul(b.reshape(rows, [batch, heads * queries, rows.shape[3]]), layer.x, adj_y=op.adj_y)
        return b.reshape(product, [batch, heads, queries, size])

    if op.adj_y:
        y = against_tokens(b.matmul(op.x, weights), tokens)
    else:
        y = b.matmul(against_tokens(op.x, channels), weights, adj_y=True)
    if layer.bias is None:
        return y
    bias = b.reshape(layer.bias, [1, heads, 1, depth])
    return b.add(y, b.sum(b.mul(op.x, bias), 3, True) if op.adj_y else b.mul(b.sum(op.x, 3, True), bias))
