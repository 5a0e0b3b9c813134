"""The gradients of activations, norms, resizes, slices, pads and broadcasts."""

from __future__ import annotations

from litesmith.dialects import tf
from litesmith.dialects.common.slicing import integers_of
from litesmith.dialects.tf import gradients
from litesmith.dialects.tf.searching import Where
from litesmith.ir import Op, Value, dims, dtypes
from litesmith.passes.expression import Expr, stack
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.scattering import segments, tally

# Activations.


@RULES.rule(tf.TanhGrad, tf.SigmoidGrad, tf.SqrtGrad, tf.RsqrtGrad, gradients.ReciprocalGrad)
def gradient(op: Op, y: Expr, dy: Expr) -> Expr:
    """Reuses the op's own `evaluate`, which is plain arithmetic and so works on expressions as on arrays."""
    result: Expr = op.evaluate(y, dy)
    return result


@RULES.formula(tf.ReluGrad)
def relu_gradient(dy: Expr, x: Expr) -> Expr:
    return (x > 0).choose(dy, 0)


@RULES.formula(gradients.Relu6Grad)
def relu6_gradient(dy: Expr, x: Expr) -> Expr:
    return ((x > 0) & (x < 6)).choose(dy, 0)


@RULES.rule(gradients.LeakyReluGrad)
def leaky_relu_gradient(op: gradients.LeakyReluGrad, dy: Expr, x: Expr) -> Expr:
    return (x > 0).choose(dy, dy * op.alpha)


@RULES.formula(gradients.EluGrad)
def elu_gradient(dy: Expr, y: Expr) -> Expr:
    return dy * (y.at_most(0) + 1)


@RULES.formula(gradients.SeluGrad)
def selu_gradient(dy: Expr, y: Expr) -> Expr:
    return dy * (y < 0).choose(y + tf.SELU_SCALE * tf.SELU_ALPHA, tf.SELU_SCALE)


@RULES.formula(gradients.SoftplusGrad)
def softplus_gradient(dy: Expr, x: Expr) -> Expr:
    return dy * x.op(tf.Sigmoid)


@RULES.formula(gradients.SoftsignGrad)
def softsign_gradient(dy: Expr, x: Expr) -> Expr:
    return dy / (abs(x) + 1).op(tf.Square)


@RULES.rule(gradients.FakeQuantGradient)
def fake_quant_gradient(op: gradients.FakeQuantGradient, dy: Expr, x: Expr, *ends: Expr) -> list[Expr]:
    is_fixed = isinstance(op, gradients.FakeQuantWithMinMaxArgsGradient)
    low, high = (x.constant(getattr(op, end)) for end in ("min", "max")) if is_fixed else ends
    intervals, is_empty = op.quantizer.intervals, low.equals(high)
    step = is_empty.choose(1, (high - low) / intervals)
    zero = (0.5 - low / step).floor().clip(0, intervals)
    outside = [~is_empty & (x < -zero * step), ~is_empty & (x > (intervals - zero) * step)]
    to_ends = [side.choose(dy, 0).sum(range(x.rank - end.rank)) for side, end in zip(outside, ends, strict=False)]
    return [(outside[0] | outside[1]).choose(0, dy), *to_ends]


# Norms.


@RULES.rule(gradients.FusedBatchNormGrad)
def batch_norm_gradient(
    op: gradients.FusedBatchNormGrad, dy: Expr, x: Expr, scale: Expr, mean: Expr, variance: Expr, *reserved: Expr
) -> list[Expr]:
    def spread(vector: Expr) -> Expr:
        return vector.reshape(-1, *[1] * (len(op.data_format) - 2)) if op.channels_first else vector

    axes = [axis for axis, letter in enumerate(op.data_format) if letter != "C"]
    dy, inverse = dy.cast(scale.dtype), (variance + op.epsilon).rsqrt()
    normal = (x.cast(scale.dtype) - spread(mean)) * spread(inverse)
    to_scale, to_offset = (dy * normal).sum(axes), dy.sum(axes)
    if op.is_training:
        count = (x.size(2) * x.dim(0) if op.channels_first else x.size(0, -1)).cast(scale.dtype)
        dy = dy - spread(to_offset / count) - normal * spread(to_scale / count)
    return [(dy * spread(scale * inverse)).cast(x.dtype), to_scale, to_offset, *[scale.constant([])] * 2]


@RULES.rule(gradients.LRNGrad)
def local_response_gradient(op: gradients.LRNGrad, dy: Expr, x: Expr, y: Expr) -> Expr:
    neighbours = (abs(x.count(x.dim(3)).expand(1) - x.count(x.dim(3))) <= op.radius).cast(x.dtype)
    norm = ((x * x) @ neighbours) * op.alpha + op.bias
    return dy * norm**-op.beta - x * ((dy * y / norm) @ neighbours) * (2 * op.alpha * op.beta)


# Resizes.


@RULES.rule(gradients.ResizeGradient)
def resize_gradient(op: gradients.ResizeGradient, dy: Expr, original: Expr, *placement: Expr) -> Expr:
    """A product with the matrix of each axis, which folds to a constant where the sizes are static."""
    sizes = [original[0], original[1]] if op.forward is tf.ResizeNearestNeighbor else original.dims(1, 3)
    dy = dy.cast(dtypes.F32)
    for side, old in enumerate(sizes):
        new, pixels = dy.dim(side + 1), dy.count(old)
        identity = pixels.expand(1).equals(pixels).cast(dy.dtype).reshape(1, old, 1, old)
        on_this_side = [
            stack([each[side], each.constant(neutral)]) for each, neutral in zip(placement, (1, 0), strict=False)
        ]
        matrix = identity.op(op.forward, stack([new, new.constant(1)]), *on_this_side, **op.forward_attrs)
        dy = (dy.move_axis(side + 1, -1) @ matrix.reshape(new, old)).move_axis(-1, side + 1)
    return dy.cast(op.result.dtype)


# Slices, pads and joins.


@RULES.rule(gradients.StridedSliceGrad)
def slice_gradient(
    op: gradients.StridedSliceGrad, shape: Expr, begin: Expr, end: Expr, strides: Expr, dy: Expr
) -> Expr:
    shape, begin, strides = shape.cast(dtypes.I32), begin.saturated(), strides.saturated()
    layout = op.forward.layout(len(integers_of(op.shape)), len(integers_of(op.begin)))
    sizes = iter(dy.dims())
    lengths = [dy.constant(1, dtypes.I32) if span and span.dropped else next(sizes) for span, _ in layout]
    axes = [(span, entry, length) for (span, entry), length in zip(layout, lengths, strict=True) if span is not None]
    dy, margins = dy.reshape(*(length for _, _, length in axes)), {}
    for axis, (span, entry, length) in enumerate(axes):
        if entry is None:
            continue
        size = shape[axis]
        stride = size.constant(1) if span.dropped else strides[entry]
        if stride.value.uniform == 1 and op.result.shape[axis] == dy.value.shape[axis]:
            continue
        backwards = (stride < 0).cast(dtypes.I32)
        if span.begin is None:
            first = (size - 1) * backwards
        else:
            first = (begin[entry] < 0).choose(begin[entry] + size, begin[entry]).clip(-backwards, size - backwards)
        if stride.value.uniform == 1:
            margins[axis] = (first, size - first - length)
        else:  # Places that the slice skips read a row of zeros.
            distances = size.count(size) - first
            rows = distances // stride
            is_taken = (rows * stride).equals(distances) & (rows >= 0) & (rows < length)
            dy = dy.pad({axis: (0, 1)}).gather(is_taken.choose(rows, length), axis)
    return dy.pad(dict(margins))


@RULES.rule(gradients.MirrorPadGrad)
def mirror_pad_gradient(op: gradients.MirrorPadGrad, dy: Expr, paddings: Expr) -> Expr:
    edge, paddings = int(op.mode == "REFLECT"), paddings.cast(dtypes.I32)
    for axis in range(dy.rank):
        low, high = paddings[axis, 0], paddings[axis, 1]
        if low.value.uniform == high.value.uniform == 0:
            continue
        size = dy.dim(axis) - low - high
        places, padded = size.count(size), dy.pad({axis: (0, 1)})
        dy = dy.along(axis, slice(low, low + size))
        # The distance of each element's mirror image from the edge; places without one read the row of zeros.
        for amount, distances, images in (
            (low, places - edge, low - 1 + edge - places),
            (high, size - 1 - edge - places, low + 2 * size - 1 - edge - places),
        ):
            if amount.value.uniform != 0:
                dy = dy + padded.gather(
                    ((distances >= 0) & (distances < amount)).choose(images, low + size + high), axis
                )
    return dy


@RULES.formula(gradients.ConcatOffset)
def concat_offsets(axis: Expr, *shapes: Expr) -> list[Expr]:
    rank = shapes[0].dim(0)
    on_axis = rank.count(rank).equals(axis.cast(dtypes.I32) % rank).cast(shapes[0].dtype)
    offsets = [shapes[0].full(0)]
    for shape in shapes[:-1]:
        offsets.append(offsets[-1] + shape * on_axis)
    return offsets


@RULES.rule(gradients.SparseSegmentsGradient)
def sparse_segments_gradient(
    op: gradients.SparseSegmentsGradient, dy: Expr, indices: Expr, ids: Expr, count: Expr
) -> Expr | list[Expr]:
    if op.power:
        sizes = tally(ids, dy.dim(0)).at_least(1).cast(dy.dtype).reshape(-1, *[1] * (dy.rank - 1))
        dy = dy / (sizes if op.power == 1 else sizes.sqrt())
    totals = segments("sum", dy.gather(ids), indices, count)
    if not isinstance(op, gradients.SparseSegmentRowsGradient):
        return totals
    rows = (tally(indices, count) > 0).op(Where).reshape(-1)
    return [totals.gather(rows), rows.cast(indices.dtype)]


# Broadcasts.


def _undone_broadcast(op: Op) -> Value | None:
    """The shape that `op` sums a gradient to, if it is a sum over BroadcastGradientArgs whose ranks are known."""
    if not isinstance(op, tf.Sum) or (arguments := op.axes.made_by(gradients.BroadcastGradientArgs)) is None:
        return None
    if not op.keep_dims and not all(isinstance(user, tf.Reshape) and user.x is op.result for user in op.result.users):
        return None
    if op.x.type.dims is None or not all(shape.type.is_static for shape in arguments.operands):
        return None
    is_whole = op.x.rank == max(dims.static(shape.type.size) for shape in arguments.operands)
    return arguments.operands[arguments.results.index(op.axes)] if is_whole else None


@RULES.rule(tf.Sum)
def sum_to_shape(op: Op, dy: Expr, axes: Expr) -> Expr | None:
    """sum(dy, broadcast_gradient_args(shape, _)) -> sums over constant axes.

    A dynamic size may be 1 or that of `dy`. That axis is split into [copies, size], and the copies are summed.
    """
    if (shape := _undone_broadcast(op)) is None:
        return None
    wanted = integers_of(shape)
    skipped = dy.rank - len(wanted)
    if summed := [axis for axis, size in enumerate((1,) * skipped + wanted) if size == 1]:
        dy = dy.sum(summed, keep_dims=True)
    for axis, size in enumerate(wanted, skipped):
        if not isinstance(size, int) and size != dy.value.shape[axis] != 1:
            length = dy.wrap(shape)[axis - skipped].cast(dtypes.I32)
            copies = dy.dim(axis) // length.at_least(1)
            dy = dy.reshape(*dy.dims(0, axis), copies, length, *dy.dims(axis + 1)).sum(axis)
    return dy


@RULES.rule(gradients.BroadcastGradientArgs)
def broadcast_gradient_axes(op: gradients.BroadcastGradientArgs, x: Expr, y: Expr) -> list[Expr] | None:
    if any(_undone_broadcast(user) for result in op.results for user in result.users):
        return None  # `sum_to_shape` does better, and goes first.
    rank, ranks_differ = x.dim(0).at_least(y.dim(0)), x.dim(0).differs(y.dim(0))
    x, y = (shape.pad({0: (rank - shape.dim(0), 0)}, 1) for shape in (x, y))
    differ = ranks_differ | ~x.equals(y).all(0)
    return [(shape.equals(1) & differ).op(Where).reshape(-1).cast(shape.dtype) for shape in (x, y)]
