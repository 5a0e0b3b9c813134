"""Reductions, scans, sorting and Fourier transforms."""

from __future__ import annotations

import functools

from litesmith.dialects import common, tf
from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.tf import searching, signals
from litesmith.ir import Dense, Op, Outcome, Value, dims, dtypes
from litesmith.ir.attributes import EnumCase
from litesmith.passes.to_hlo.builder import RULES, HloLowering

_COMBINERS: dict[type[Op], type[Op]] = {
    tf.Sum: hlo.Add, tf.Prod: hlo.Multiply, tf.Max: hlo.Maximum, tf.Min: hlo.Minimum, tf.AllOf: hlo.And,
    tf.AnyOf: hlo.Or, tf.Cumsum: hlo.Add, tf.Cumprod: hlo.Multiply,
}  # fmt: skip


def widened(b: HloLowering, x: Value) -> Value:
    """`x` in the type that its sums are taken in: float32 for the narrower floats."""
    return b.cast(x, dtypes.F32) if x.dtype.is_float and x.dtype.bits < 32 else x


def neutral(b: HloLowering, kind: type[Op], x: Value) -> Value:
    """The scalar that a reduction of `x` by this binary op starts from."""
    if kind in (hlo.Maximum, hlo.Minimum):
        return b.extreme(x.dtype, largest=kind is hlo.Minimum)
    return b.constant(kind in (hlo.Multiply, hlo.And), x.dtype)


def slide(b: HloLowering, kind: type[Op], x: Value, **attrs: object) -> Value:
    """Reduces each window of `x` by a binary op."""
    return b.create(hlo.ReduceWindow, [x, neutral(b, kind, x)], attrs, regions=[b.combiner(kind, x.dtype)]).result


@RULES.on(tf.Sum, tf.Prod, tf.Max, tf.Min, tf.AllOf, tf.AnyOf)
def lower_reduction(op: common.Reduction, b: HloLowering) -> Outcome:
    kind, x, axes = _COMBINERS[type(op)], widened(b, op.x), op.reduced_axes
    reduce = b.create(hlo.Reduce, [x, neutral(b, kind, x)], {"dimensions": axes}, regions=[b.combiner(kind, x.dtype)])
    total = b.cast(reduce.result, op.result.dtype)
    if not op.keep_dims:
        return total
    kept = hlo.other_axes(x.rank, axes)
    return b.spread(total, kept, op.result.shape, lambda: b.sizes(op.result.shape, x))


@RULES.on(tf.Mean)
def mean_by_sum(op: common.Reduction, b: HloLowering) -> Outcome:
    x, axes = b.cast(op.x, dtypes.I64) if op.x.dtype.is_integer else widened(b, op.x), op.reduced_axes
    count = functools.reduce(b.mul, (b.dim(x, axis) for axis in axes), b.ints(1))
    return b.cast(b.div(b.sum(x, axes, op.keep_dims), b.cast(count, x.dtype)), op.result.dtype)


@RULES.on(tf.ArgMax, tf.ArgMin)
def reduce_values_with_places(op: common.ArgExtreme, b: HloLowering) -> Outcome:
    """Reduces the values together with their indices, keeping the first extreme."""
    is_max, axis = isinstance(op, common.ArgMax), op.axis.scalar_int % op.x.rank

    def better(b: HloLowering, x: Value, i: Value, y: Value, j: Value) -> list[Value]:
        is_earlier_tie = b.emit(hlo.And, b.compare("EQ", x, y), b.compare("LT", i, j))
        wins = b.emit(hlo.Or, b.compare("GT" if is_max else "LT", x, y), is_earlier_tie)
        return [b.emit(hlo.Select, wins, x, y), b.emit(hlo.Select, wins, i, j)]

    operands = [op.x, b.iota(op.x, axis), b.extreme(op.x.dtype, largest=not is_max), b.ints(0)]
    region = b.region([op.x.dtype, dtypes.I32] * 2, better)
    return b.cast(b.create(hlo.Reduce, operands, {"dimensions": (axis,)}, regions=[region]).results[1], op.result.dtype)


@RULES.on(tf.Cumsum, tf.Cumprod)
def scan_by_windows(op: common.Scan, b: HloLowering) -> Outcome:
    """A window as long as the axis, over the axis padded on one side. Compilers recognise it as a scan."""
    x, axis = widened(b, op.x), op.axis.scalar_int % op.x.rank
    if not (length := dims.static(x.shape[axis])):
        return op.x
    edges = (length, -1) if op.exclusive else (length - 1, 0)
    padding = [edges[:: -1 if op.reverse else 1] if own == axis else (0, 0) for own in range(x.rank)]
    size = tuple(length if own == axis else 1 for own in range(x.rank))
    totals = slide(b, _COMBINERS[type(op)], x, window_dimensions=size, padding=Dense.of(padding, dtypes.I64))
    return b.cast(totals, op.x.dtype)


@RULES.on(tf.Softmax, tf.LogSoftmax)
def softmax_by_reductions(op: common.AlongLastAxis, b: HloLowering) -> Outcome:
    shifted = b.sub(op.x, b.max(op.x, -1, keep_dims=True))
    powers = b.exp(shifted)
    total = b.sum(powers, -1, keep_dims=True)
    return b.div(powers, total) if isinstance(op, common.Softmax) else b.sub(shifted, b.log(total))


@RULES.on(searching.TopKV2)
def top_k_by_sorting(op: Op, b: HloLowering) -> Outcome:
    x, k = op.operands
    region = b.region([x.dtype] * 2 + [dtypes.I32] * 2, lambda b, first, second, *_: b.compare("GT", first, second))
    attrs = {"dimension": x.rank - 1, "is_stable": True}
    rows = b.create(hlo.Sort, [x, b.iota(x, x.rank - 1)], attrs, regions=[region]).results
    count = k.scalar_int if k.is_known else b.ints(k)
    return [b.cast(b.along(row, -1, slice(None, count)), old.dtype) for row, old in zip(rows, op.results, strict=True)]


def _transform(b: HloLowering, op: Op, x: Value, kind: str, lengths: tuple[int, ...]) -> Value:
    return b.emit(hlo.Fft, x, type=op.result.type, fft_type=EnumCase(kind, "stablehlo", "fft_type"), fft_length=lengths)


@RULES.on(signals.Fft)
def lower_complex_transform(op: signals.Fft, b: HloLowering) -> Outcome:
    lengths = tuple(map(dims.static, op.x.shape[-op.axes :]))
    return _transform(b, op, op.x, "IFFT" if op.is_inverse else "FFT", lengths)


@RULES.on(signals.Rfft, signals.Irfft)
def lower_real_transform(op: signals.Rfft | signals.Irfft, b: HloLowering) -> Outcome:
    """Crops the operand to the transform's lengths, or pads it, which TensorFlow's op does by itself."""
    x, lengths, is_inverse = op.operands[0], op.operands[1].ints, isinstance(op, signals.Irfft)
    wanted = (*lengths[:-1], lengths[-1] // 2 + 1) if is_inverse else lengths
    for axis, length in enumerate(wanted, x.rank - len(wanted)):
        if (lacking := length - dims.static(x.shape[axis])) < 0:
            x = b.along(x, axis, slice(None, length))
        else:
            x = b.pad(x, [(0, lacking * (own == axis)) for own in range(x.rank)])
    return _transform(b, op, x, "IRFFT" if is_inverse else "RFFT", lengths)
