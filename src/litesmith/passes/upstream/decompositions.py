"""Upstream's decompositions of common ops. A conversion uses none of them, because the builtins are faster."""

from __future__ import annotations

import functools

from litesmith.dialects import common, tf
from litesmith.ir import Module, Op, define_pass, dims, rewrite
from litesmith.passes.expression import Expr, Formulas, concat, stack
from litesmith.passes.legalize.forms.blocks import batch_to_space, space_to_batch
from litesmith.passes.lower.composites import COMPOSITES, reciprocal_as_division, size_as_product
from litesmith.passes.lower.decompose.rules import DECOMPOSITIONS
from litesmith.passes.lower.einsum import EINSUM
from litesmith.passes.lower.normalization import NORMALIZATION, batch_norm_as_arithmetic

_RULES = Formulas()
_UNROLLING = Formulas()


@define_pass("test-tf-lower-tf")
def lower_tf(module: Module) -> None:
    """Replaces every tf op that has a decomposition with simpler tf ops."""
    borrowed = COMPOSITES.only(reciprocal_as_division, size_as_product) + NORMALIZATION.only(batch_norm_as_arithmetic)
    rewrite(module, _RULES + borrowed + EINSUM + DECOMPOSITIONS)


@define_pass("tf-unroll-batch-matmul")
def unroll_batch_matmul(module: Module) -> None:
    """Unrolls each batched matrix product of static shape into one MatMul for each matrix."""
    rewrite(module, _UNROLLING)


@_RULES.formula(tf.Selu)
def selu_by_cases(x: Expr) -> Expr:
    scale = tf.SELU_SCALE
    return (x > 0).choose(x * scale, (x.exp() - 1) * (scale * tf.SELU_ALPHA))


@_RULES.formula(tf.Square)
def square(x: Expr) -> Expr:
    return x * x


@_RULES.formula(tf.SquaredDifference)
def squared_difference(x: Expr, y: Expr) -> Expr:
    return square(x - y)


@_RULES.formula(tf.Round, tf.Rint)
def round_half_to_even(x: Expr) -> Expr:
    if x.dtype.is_integer:
        return x
    below = x.floor()
    fraction, is_odd = x - below, (below - (x * 0.5).floor() * 2).equals(1)
    return ((fraction > 0.5) | (fraction.equals(0.5) & is_odd)).choose(below + 1, below)


@_RULES.formula(tf.Fill)
def fill(shape: Expr, value: Expr) -> Expr:
    return value.op(tf.BroadcastTo, shape)


@_RULES.rule(tf.ZerosLike, tf.OnesLike)
def constant_like(op: Op, x: Expr) -> Expr | None:
    return x.constant(isinstance(op, tf.OnesLike)).op(tf.BroadcastTo, x.op(tf.ShapeOf)) if x.dtype.bits else None


@_RULES.formula(tf.Pad)
def pad(x: Expr, paddings: Expr) -> Expr | None:
    return x.op(tf.PadV2, paddings, x.constant(0)) if x.dtype.bits else None


@_RULES.formula(tf.AddN)
def add_in_pairs(*terms: Expr) -> Expr | None:
    if not terms[0].dtype.bits:
        return None
    while len(terms) > 1:
        terms = tuple(functools.reduce(Expr.__add__, terms[i : i + 2]) for i in range(0, len(terms), 2))
    return terms[0]


@_RULES.rule(tf.Pack)
def pack(op: common.Pack, *values: Expr) -> Expr:
    return concat([value.expand(op.axis) for value in values], op.axis)


_RULES.formula(tf.SpaceToBatchND)(space_to_batch)
_RULES.formula(tf.BatchToSpaceND)(batch_to_space)


@_UNROLLING.rule(tf.BatchMatMul, tf.BatchMatMulV2, tf.BatchMatMulV3)
def unroll(op: common.BatchMatMul, x: Expr, y: Expr) -> Expr | None:
    shape = op.result.type.static_shape
    count = dims.static(dims.product(shape[:-2]))
    if not count or x.dtype is not op.result.dtype or y.dtype is not x.dtype:
        return None

    def matrices(z: Expr) -> list[Expr]:
        sides = z.value.type.static_shape[-2:]
        if z.value.type.size == sides[0] * sides[1]:
            return [z.reshape(*sides)] * count
        return z.broadcast_to(*shape[:-2], *sides).reshape(count, *sides).unpack()

    pairs = zip(matrices(x), matrices(y), strict=True)
    products = [a.op(tf.MatMul, b, transpose_a=op.adj_x, transpose_b=op.adj_y) for a, b in pairs]
    return (stack(products) if count > 1 else products[0]).reshape(*shape)
