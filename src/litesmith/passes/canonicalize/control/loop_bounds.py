"""Rewrites that expose a loop's bounds, or that use the known range of its induction variables."""

from __future__ import annotations

from litesmith.dialects import common, tf
from litesmith.dialects.common.control import Loop
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.control import ToBool
from litesmith.ir import Op, Outcome, Patterns, Skip, dims
from litesmith.passes.canonicalize.control.induction import range_of

LOOP_BOUNDS = Patterns(TfBuilder)


@LOOP_BOUNDS.on(ToBool)
def expand_to_bool(op: ToBool, b: TfBuilder) -> Outcome:
    if op.x.rank:
        return b.greater(b.size(op.x.type.size, op.x), 0)
    if op.x.dtype.kind == "string":
        return b.not_equal(op.x, b"")
    return op.x if op.x.dtype.kind == "bool" else b.not_equal(op.x, 0)


@LOOP_BOUNDS.on(tf.LogicalAnd)
def merge_limits(op: Op, b: TfBuilder) -> Outcome:
    """i < m and i < n -> i < min(m, n), so that the minimum can be hoisted."""
    first, second = (value.made_by(tf.Less) for value in op.operands)
    if first is None or second is None or first.x is not second.x or not first.x.dtype.is_integer:
        return None if first is None or second is None else Skip("the two do not limit the same integer")
    return first.result if first.y is second.y else b.less(first.x, b.minimum(first.y, second.y))


@LOOP_BOUNDS.on(tf.StridedSlice)
def pick_from_clamped_indices(op: common.StridedSlice, b: TfBuilder) -> Outcome:
    """min(indices, bounds)[k] -> min(indices[k], bounds[k]) and concat(a, b)[0] -> a, to expose a counter."""
    inner = op.x.producer
    if not (isinstance(op.parent, Loop) and op.x.dtype.is_integer and op.x.rank == 1) or op.result.rank:
        return None
    position = op.begin.scalar_int
    if isinstance(inner, (tf.Maximum, tf.Minimum)) and all(value.type == op.x.type for value in inner.operands):
        return b.rebuild(inner, [b.index(value, position) for value in inner.operands])
    if isinstance(inner, tf.ConcatV2) and all(value.shape == (1,) for value in inner.values):
        return b.reshape(inner.values[position], ())
    return Skip("the indices are no clamp of equal vectors, and no concat of single elements")


@LOOP_BOUNDS.on(tf.Maximum, tf.Minimum, tf.Less, tf.GreaterEqual)
def drop_redundant_bound(op: Op, b: TfBuilder) -> Outcome:
    """Removes the wrapping and clamping that JAX puts around an index, if the index provably stays in range."""
    loop = op.parent
    index, bound = op.operands
    if not isinstance(loop, Loop) or op.block is not loop.body or bound.type.dims != ():
        return None
    if (span := range_of(loop, index)) is None:
        return None
    least, most = span
    if not dims.is_nonnegative(bound.elements[0] - most if isinstance(op, tf.Minimum) else least - bound.elements[0]):
        return Skip("the counter may pass the bound")
    return index if isinstance(op, (tf.Maximum, tf.Minimum)) else b.constant(isinstance(op, tf.GreaterEqual))
