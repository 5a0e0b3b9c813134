"""Moves the work that a loop does on each row of a sequence out of the loop, where it is done on all rows at once.

In a recurrent network that is the input projection: one large product replaces a small one on every step.
"""

from __future__ import annotations

from typing import NamedTuple

from litesmith.dialects import common, tf
from litesmith.dialects.common.control import Loop
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Module, Op, Outcome, Patterns, Skip, Value, define_pass, dims, rewrite
from litesmith.passes.canonicalize.control.induction import counter

HOISTS = Patterns(TfBuilder)

_NO_ROW = Skip("its input is not a row of a sequence that a loop walks along")


@define_pass("tf-hoist-input-projection")
def hoist_input_projections(module: Module) -> None:
    """Computes before a loop, for all steps at once, the products that depend only on each step's input."""
    rewrite(module, HOISTS)


class Row(NamedTuple):
    """`sequence[position]`, in a loop that walks along a sequence from outside."""

    loop: Loop
    sequence: Value
    position: Value

    def outside(self, b: TfBuilder) -> TfBuilder:
        assert self.loop.block is not None
        return b.at(self.loop.block, self.loop)

    def hoisted(self, b: TfBuilder, value: Value) -> Value | None:
        """`value`, usable before the loop; None if it is not loop-invariant."""
        if not _is_inside(value, self.loop):
            return value
        return self.outside(b).constant(value.constant) if value.constant else None


def _is_inside(value: Value, loop: Loop) -> bool:
    return value in loop.body.arguments or (value.producer is not None and value.producer.block is loop.body)


def _row(value: Value, user: Op) -> Row | None:
    gather, loop = value.made_by(tf.GatherV2), user.parent
    if gather is None or not isinstance(loop, Loop) or user.block is not loop.body or gather.block is not loop.body:
        return None
    sequence, index = gather.operands[:2]
    # A constant is a table, of which a loop may read only a little, and whose product would swell the file.
    if gather.axis or gather.batch_dims or sequence.constant or _is_inside(sequence, loop):
        return None
    position = counter(loop, index)
    return Row(loop, sequence, index) if position and abs(position.step) == 1 else None


@HOISTS.on(common.BatchMatMul)
def project_all_rows(op: common.BatchMatMul, b: TfBuilder) -> Outcome:
    """xs[t] @ w -> (xs @ w)[t]"""
    row = _row(op.x, op)
    if row is None or op.adj_x or op.y.rank != 2 or not op.x.dtype.is_float:
        return None if row else _NO_ROW
    if (weights := row.hoisted(b, op.y)) is None:
        return Skip("the weights are not loop-invariant")
    return b.gather(row.outside(b).matmul(row.sequence, weights, adj_y=op.adj_y), row.position)


@HOISTS.on(common.BatchMatMul)
def split_joint_product(op: common.BatchMatMul, b: TfBuilder) -> Outcome:
    """concat(xs[t], h) @ w -> xs[t] @ w[:n] + h @ w[n:], as TensorFlow 1's cells need."""
    joined = op.x.made_only_for_this_by(tf.ConcatV2)
    if joined is None or op.adj_x or op.adj_y or op.y.constant is None or op.y.rank != 2:
        return None
    first, *rest = joined.values
    if not rest or joined.axis % op.x.rank != op.x.rank - 1 or _row(first, op) is None or not first.dtype.is_float:
        return _NO_ROW
    depth = dims.static(first.shape[-1])
    projected = b.matmul(first, b.index(op.y, slice(None, depth)))
    return b.add(projected, b.matmul(b.concat(rest, -1), b.index(op.y, slice(depth, None))))


@HOISTS.on(tf.Conv2D)
def convolve_all_rows(op: tf.Conv2D, b: TfBuilder) -> Outcome:
    """conv(xs[t], w) -> conv(xs as one batch, w)[t]"""
    row = _row(op.x, op)
    if row is None or (weights := row.hoisted(b, op.filter)) is None:
        return None if row else _NO_ROW
    outside = row.outside(b)
    steps, batch, *image = row.sequence.shape
    convolved = outside.copy_of(op, x=outside.reshape(row.sequence, [steps * batch, *image]), filter=weights)
    return b.gather(outside.reshape(convolved, [steps, batch, *convolved.shape[1:]], row.sequence), row.position)


@HOISTS.on(tf.BiasAdd, common.Add)
def add_bias_to_all_rows(op: Op, b: TfBuilder) -> Outcome:
    """xs[t] + bias -> (xs + bias)[t], also with another addend between, so that the bias joins the projection."""
    total, bias = op.operands
    if bias.constant is None or not bias.dtype.is_float or not total.has_one_use:
        return None
    if op.attrs.get("data_format") == "NCHW" or bias.rank > 2 or dims.product(bias.shape[:-1]) != 1:
        return Skip("the constant is not a vector along the last axis")
    inner = total.made_by(common.Add)
    terms = inner.operands if inner else [total]
    for term in terms:
        row = _row(term, op)
        if row and term.has_one_use and row.sequence.has_one_use and bias.rank <= term.rank:
            outside = row.outside(b)
            biased = b.gather(outside.add(row.sequence, outside.constant(bias.constant)), row.position)
            return b.add(*(biased if each is term else each for each in terms)) if inner else biased
    return None
