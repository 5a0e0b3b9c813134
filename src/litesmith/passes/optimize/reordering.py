"""Swaps a layer with a linear op beside it, so that the layer sees fewer rows or the other op fewer channels."""

from __future__ import annotations

from typing import NamedTuple

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Outcome, Patterns, Skip, Value, dims
from litesmith.passes.matching import absorbable, is_plain, is_quantized, is_real_constant

AVERAGES = Patterns(TflBuilder)
POOLING = Patterns(TflBuilder)
ATTENTION = Patterns(TflBuilder)

_LEAST_SAVING = 4  # The new products have few rows, so each multiplication takes longer than the target's price.
_NO_LINEAR_LAYER = Skip("its input is not from a linear layer on single rows that nothing else reads")


def _layer_on_rows(value: Value) -> tfl.Affine | None:
    """The float dense layer or 1x1 convolution that makes `value`, if it has no activation and no other reader."""
    layer = absorbable(value, tfl.Affine)
    if isinstance(layer, tfl.FullyConnected):
        return layer if layer.x.shape[:-1] == value.shape[:-1] and value.dtype.is_float else None
    return layer if isinstance(layer, tfl.Conv2D) and layer.is_pointwise else None


def _averages_rows(op: tfl.Pool | common.Reduction) -> bool:
    """Whether `op` leaves fewer rows, and does not mix the channels."""
    if isinstance(op, tfl.Pool):
        return is_plain(op) and op.window.strides != (1, 1)
    axes = op.reduced_axes
    return is_plain(op) and op.x.rank - 1 not in axes and any(op.x.shape[axis] != 1 for axis in axes)


@AVERAGES.on(tfl.AveragePool2D, tfl.Mean)
def average_before_layer(op: tfl.Pool | common.Reduction, b: TflBuilder) -> Outcome:
    """average(layer(x)) -> layer(average(x))"""
    if (layer := _layer_on_rows(op.x)) is None:
        return _NO_LINEAR_LAYER
    if not _averages_rows(op):
        return Skip("it is not a plain average of rows")
    if isinstance(op, tfl.Pool):
        return b.copy_of(layer, x=b.copy_of(op, x=layer.x))
    y = b.copy_of(layer, x=b.copy_of(op, x=layer.x, keep_dims=True))
    return y if op.keep_dims else b.squeeze(y, op.reduced_axes)


@AVERAGES.on(tfl.Conv2D)
def narrow_before_pooling(conv: tfl.Conv2D, b: TflBuilder) -> Outcome:
    """conv(average_pool(x)) -> average_pool(conv(x)), for a 1x1 convolution that leaves fewer channels"""
    pool = absorbable(conv.x, tfl.AveragePool2D)
    if pool is None or not conv.is_pointwise or is_quantized(conv):
        return None
    if pool.x.shape != pool.result.shape or dims.static(conv.result.shape[3]) >= dims.static(conv.x.shape[3]):
        return Skip("the pool shrinks the image, or the layer does not narrow it")
    return b.copy_of(pool, x=b.copy_of(conv, x=pool.x, activation="NONE"), activation=conv.activation)


@POOLING.on(tfl.AveragePool2D, tfl.Mean)
def pool_before_convolution(op: tfl.Pool | common.Reduction, b: TflBuilder) -> Outcome:
    """The case of `average_before_layer` that every mode gets. Stored statistics describe graphs in this order."""
    is_pooling = op.x.made_by(tfl.Conv2D) and (isinstance(op, tfl.Pool) or op.reduced_axes == (1, 2))
    return average_before_layer(op, b) if is_pooling else None


@AVERAGES.on(tfl.Mean)
def average_before_residual_sum(op: common.Reduction, b: TflBuilder) -> Outcome:
    """mean(x + layer(y)) -> mean(x) + mean(layer(y)), after which the second mean can move before the layer"""
    add = absorbable(op.x, tfl.Add)
    if add is None or not _averages_rows(op):
        return None
    if not any(map(_layer_on_rows, add.operands)):
        return _NO_LINEAR_LAYER
    if any(term.shape != op.x.shape for term in add.operands):
        return Skip("a term is broadcast")
    return b.add(b.copy_of(op, x=add.x), b.copy_of(op, x=add.y))


class _Projection(NamedTuple):
    """`layer(tokens)`, split into heads: [batch, heads, tokens, depth]."""

    layer: tfl.Affine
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


@ATTENTION.on(tfl.BatchMatMul)
def attend_before_projecting(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    """q @ heads(x @ w).T -> (q @ w.T) @ x.T, and p @ heads(x @ w) -> (p @ x) @ w: for a few queries of many tokens"""
    found = None if op.adj_x or is_quantized(op) else _projection(op.y)
    if found is None:
        return None
    if op.x.shape[:-2] != op.y.shape[:2]:
        return Skip("the queries are broadcast")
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
