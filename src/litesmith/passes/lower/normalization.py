"""Batch norm as arithmetic, which then folds into the layer before it."""

from __future__ import annotations

from litesmith.dialects import common, tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Outcome, Patterns, Skip, Value, dims
from litesmith.passes.matching import splat_value

NORMALIZATION = Patterns(TfBuilder)


def _standardized(b: TfBuilder, x: Value, axes: list[int], epsilon: float) -> tuple[Value, Value, Value]:
    """Returns `x` normalized over `axes`, its mean and its variance."""
    mean = b.mean(x, axes, keep_dims=True)
    deviation = b.sub(x, mean)
    variance = b.mean(b.mul(deviation, deviation), axes, keep_dims=True)
    return b.mul(deviation, b.rsqrt(b.add(variance, epsilon))), mean, variance


@NORMALIZATION.on(tf.FusedBatchNorm)
def recognise_layer_norm(op: tf.FusedBatchNorm, b: TfBuilder) -> Outcome:
    """Recognises Keras 2's layer norm, which is a training batch norm of the input as [1, rows, width, 1]."""
    reshape = op.x.made_by(common.Reshape)
    if reshape is None or not (op.is_training and op.channels_first) or any(result.users for result in op.results[1:]):
        return None
    rows, width = reshape.x, dims.product(op.x.shape[2:])
    axes = next((range(a, rows.rank) for a in range(rows.rank)[::-1] if dims.product(rows.shape[a:]) == width), None)
    if op.x.shape[0] != 1 or axes is None or (splat_value(op.scale), splat_value(op.offset)) != (1, 0):
        return None
    normal, _, _ = _standardized(b, b.cast(rows, op.scale.dtype), list(axes), op.epsilon)
    return b.copy_of(reshape, x=b.cast(normal, rows.dtype))


@NORMALIZATION.on(tf.FusedBatchNorm)
def batch_norm_as_arithmetic(op: tf.FusedBatchNorm, b: TfBuilder) -> Outcome:
    """m = scale * rsqrt(variance + epsilon); x * m + (offset - mean * m)"""
    if op.x.type.dims and op.scale.type.dims and dims.differ(op.x.shape[op.channel_axis], op.scale.shape[0]):
        return Skip("it does not have one scale for each channel")

    def spread(vector: Value) -> Value:
        return b.reshape(vector, [-1, *[1] * (len(op.data_format) - 2)]) if op.channels_first else vector

    # The last three results are for the gradient: the statistics that were used, and memory that only a GPU needs.
    x, unused = b.cast(op.x, op.scale.dtype), b.constant(0, op.scale.dtype)
    if not op.is_training:
        multiplier = b.mul(op.scale, b.rsqrt(b.add(op.variance, op.epsilon)))
        y = b.add(b.mul(x, spread(multiplier)), spread(b.sub(op.offset, b.mul(op.mean, multiplier))))
        return [b.cast(y, op.x.dtype), op.mean, op.variance, op.mean, op.variance, unused]
    axes = [axis for axis, letter in enumerate(op.data_format) if letter != "C"]
    normal, mean, variance = _standardized(b, x, axes, op.epsilon)
    y = b.cast(b.add(b.mul(normal, spread(op.scale)), spread(op.offset)), op.x.dtype)
    if not any(result.users for result in op.results[1:]):
        return y
    count = b.cast(b.prod(b.gather(b.shape(x), axes), 0), x.dtype)
    mean, variance = b.reshape(mean, [-1]), b.reshape(variance, [-1])
    batch = [mean, b.mul(variance, b.div(count, b.maximum(b.sub(count, 1), 1)))]
    if (factor := op.exponential_avg_factor) != 1:
        batch = [
            b.add(old, b.mul(b.sub(new, old), factor)) for old, new in zip((op.mean, op.variance), batch, strict=True)
        ]
    return [y, *batch, mean, variance, unused]
