"""Ops that make tensors or move their elements, and older variants of common ops."""

from __future__ import annotations

from litesmith.dialects import tf
from litesmith.dialects.tf import variants
from litesmith.dialects.tf.ranges import Dequantize
from litesmith.ir import dtypes
from litesmith.passes.expression import Expr, concat, stack
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.scattering import segments


@RULES.rule(tf.Roll)
def roll(op: tf.Roll, x: Expr, shifts: Expr, axes: Expr) -> Expr:
    for index, axis in enumerate(op.axes.ints):
        length = x.dim(axis)
        period = length.at_least(1)
        cut = -(shifts.reshape(-1)[index] % period.cast(shifts.dtype)).cast(dtypes.I32) % period
        if not cut.value.is_known:
            x = x.gather((x.count(length) + cut) % period, axis)
        elif cut.value.scalar_int:
            x = concat([x.along(axis, slice(cut, None)), x.along(axis, slice(cut))], axis)
    return x


@RULES.formula(tf.Reverse)
def reverse(x: Expr, flags: Expr) -> Expr:
    axes = [axis for axis, flag in enumerate(flags.value.ints) if flag]
    return x.op(tf.ReverseV2, axes) if axes else x


@RULES.rule(tf.Empty)
def empty(op: tf.Empty, shape: Expr) -> Expr:
    return shape.op(tf.Fill, shape.constant(0, op.result.dtype))


@RULES.formula(tf.LinSpace)
def linear_space(start: Expr, stop: Expr, count: Expr) -> Expr:
    shares = start.count(count).cast(start.dtype) / (count - 1).at_least(1).cast(start.dtype)
    return start * (1 - shares) + stop * shares  # Both ends are exact.


@RULES.formula(tf.InvertPermutation)
def invert_permutation(x: Expr) -> Expr:
    return segments("sum", x.count(x.dim(0)), x, x.dim(0)).cast(x.dtype)


@RULES.formula(tf.UnravelIndex)
def unravel_index(indices: Expr, sizes: Expr) -> Expr:
    coordinates = []
    for size in reversed(sizes.unpack()):
        coordinates.append(indices % size)
        indices = indices // size
    return stack(coordinates[::-1])


@RULES.rule(Dequantize)
def dequantize(op: Dequantize, x: Expr, low: Expr, high: Expr) -> Expr:
    stored = x.cast(dtypes.F32)
    if op.axis >= 0:
        low, high = (each.reshape(-1, *[1] * (x.rank - 1 - op.axis)) for each in (low, high))
    least, greatest = x.dtype.limits
    if op.mode == "SCALED":
        step = (low / (least + op.narrow_range)).at_least(high / greatest) if least else high / greatest
        return (stored * step).cast(op.result.dtype)
    step = (high - low) / (greatest - least)
    if op.mode == "MIN_FIRST":
        low = step.equals(0).choose(low, (low / step).sign() * (abs(low / step) + 0.5).floor() * step)
    return ((stored - least) * step + low).cast(op.result.dtype)


@RULES.rule(variants.MaxPoolV2)
def max_pool_v2(op: variants.MaxPoolV2, x: Expr, ksize: Expr, strides: Expr) -> Expr:
    return x.op(tf.MaxPool, **op.plain(ksize.value.array, strides.value.array).attrs)


@RULES.rule(variants.Conv)
def convolution(op: variants.Conv, x: Expr, filter: Expr) -> Expr:
    plain = op.plain(filter.rank)
    return x.op(type(plain), filter, **plain.attrs)


@RULES.rule(variants.SquareBlocks)
def square_blocks(op: variants.SquareBlocks, x: Expr, amounts: Expr) -> Expr:
    return x.op(op.general, [op.block_size] * 2, amounts)
