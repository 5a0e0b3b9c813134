"""Rewrites strided slices into the forms that delegates and older kernels compute correctly."""

from __future__ import annotations

from litesmith.dialects import common, tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Outcome, Patterns
from litesmith.passes.matching import MISDECLARED, is_misdeclared

SLICES = Patterns(TfBuilder)


@SLICES.on(tf.StridedSlice)
def expand_slice_masks(op: common.StridedSlice, b: TfBuilder) -> Outcome:
    """x[..., None, 1:] -> expand_dims(x[:, :, 1:])"""
    (count,), rank = op.begin.type.static_shape, op.x.rank
    is_short = count < rank and all(value.is_known for value in op.operands[1:])
    # TensorFlow ignores the masks of an axis that it drops, and LiteRT does not.
    if not (op.ellipsis_mask or op.new_axis_mask or is_short or op.shrink_axis_mask & (op.begin_mask | op.end_mask)):
        return None
    spans = op.spans
    entries = [index for index in range(count) if not (op.new_axis_mask | op.ellipsis_mask) >> index & 1]
    gap = sum(1 << index < op.ellipsis_mask for index in entries) if op.ellipsis_mask else len(entries)
    picks = entries[:gap] + [count] * (rank - len(entries)) + entries[gap:]  # Entry `count` takes a whole axis.

    def picked(mask: int, whole: int) -> int:
        mask = mask & ~(1 << count) | whole << count
        return sum((mask >> entry & 1) << axis for axis, entry in enumerate(picks))

    result, is_cut = op.x, any(span not in (None, common.WHOLE) for span in spans)
    if is_misdeclared(op) and (None in spans or not is_cut):
        return MISDECLARED
    if is_cut:
        bounds = zip(op.operands[1:], (0, 0, 1), strict=True)
        result = b.op(
            tf.StridedSlice,
            op.x,
            *(b.gather(b.concat([bound, [whole]], 0), picks) for bound, whole in bounds),
            type=None if None in spans else op.result.type,
            begin_mask=picked(op.begin_mask & ~op.shrink_axis_mask, 1),
            end_mask=picked(op.end_mask & ~op.shrink_axis_mask, 1),
            ellipsis_mask=0,
            new_axis_mask=0,
            shrink_axis_mask=picked(op.shrink_axis_mask, 0),
        )
    for axis, span in enumerate(span for span in spans if span is None or not span.dropped):
        if span is None:
            result = b.expand_dims(result, axis)
    return result


@SLICES.on(tf.StridedSlice)
def keep_empty_slice_from_xnnpack(op: common.StridedSlice, b: TfBuilder) -> Outcome:
    """x[i:0] -> x[i:0:2], also empty. XNNPACK misreads an end of 0 as the far end, but rejects any stride."""
    if op.ellipsis_mask or op.new_axis_mask or 0 not in op.end.ints or is_misdeclared(op):
        return None
    ends_at_0 = [span is not None and (span.end, span.stride) == (0, 1) for span in op.spans]
    strides = [2 if is_empty else stride for stride, is_empty in zip(op.strides.ints, ends_at_0, strict=False)]
    return b.copy_of(op, strides=b.constant(strides, op.strides.dtype)) if any(ends_at_0) else None
