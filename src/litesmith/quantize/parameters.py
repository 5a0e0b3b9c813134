"""Scales and zero points, from ranges and from weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from litesmith.ir import Array, Dense, DType, Quantization, Value, dtypes
from litesmith.targets.quantized import LARGEST_BIAS

NARROWEST_RANGE = 1e-6


class Range(NamedTuple):
    low: float
    high: float

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)

    @property
    def span(self) -> float:
        """The width, once the range holds zero."""
        return max(self.high, 0.0) - min(self.low, 0.0)

    def within(self, other: Range) -> Range:
        return Range(*(min(max(end, other.low), other.high) for end in self))

    def times(self, factor: float) -> Range:
        return Range(self.low * factor, self.high * factor)


def quant_of(value: Value) -> Quantization:
    """The type of a value that is known to be quantized."""
    assert value.type.quant is not None
    return value.type.quant


def range_of(quant: Quantization) -> Range:
    """The real numbers that a type can hold."""
    scales, zero_points = np.array(quant.scales), np.array(quant.zero_points)
    least, most = quant.limits
    return Range(float(((least - zero_points) * scales).min()), float(((most - zero_points) * scales).max()))


def from_range(
    low: ArrayLike, high: ArrayLike, storage: DType = dtypes.I8, *, narrow: bool = False, axis: int | None = None
) -> Quantization:
    """The type that spends all its levels on `[low, high]`, widened to hold zero. With `axis`, both are vectors."""
    least, most = storage.limits
    least += narrow
    lows, highs = np.minimum(_vector(low), 0), np.maximum(_vector(high), 0)
    is_narrow = highs - lows < NARROWEST_RANGE
    lows, highs = np.where(is_narrow, -NARROWEST_RANGE / 2, lows), np.where(is_narrow, NARROWEST_RANGE / 2, highs)
    scales = (highs - lows) / (most - least)
    exact = least - lows / scales
    zero_points = np.clip(np.trunc(exact + np.copysign(0.5, exact)), least, most).astype(np.int64)
    narrowed = (least, most) if narrow else None
    return Quantization(storage, tuple(scales.tolist()), tuple(zero_points.tolist()), axis, narrowed)


def symmetric(
    peak: ArrayLike, storage: DType = dtypes.I8, *, narrow: bool = True, axis: int | None = None
) -> Quantization:
    """The signed type with zero point 0 that reaches `peak` on both sides."""
    most = storage.limits[1]
    scales = np.maximum(_vector(peak), NARROWEST_RANGE / 2) / most
    return Quantization(storage, tuple(scales.tolist()), (0,) * len(scales), axis, (-most, most) if narrow else None)


def for_activation(range: Range, storage: DType = dtypes.I8) -> Quantization:
    """The type for an activation's range. It is symmetric at 16 bits, whose kernels take no zero point."""
    return symmetric(range.peak, storage, narrow=False) if storage.bits == 16 else from_range(*range, storage)


def for_weights(weights: Array, axis: int | None = None, storage: DType = dtypes.I8) -> Quantization:
    """Symmetric, with a scale for each index of `axis`, or with one scale."""
    return symmetric(peaks(weights, axis), storage, axis=axis)


def for_clipped_weights(weights: Array, axis: int | None, storage: DType) -> Quantization:
    """As `for_weights`, with the scales of least squared error. With few bits, it pays to clip the largest weights."""
    rows = weights.reshape(1, -1) if axis is None else np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1)
    choices = np.linspace(1, 0.4, 13)[:, None] * peaks(rows, 0)
    quants = (symmetric(peak, storage, axis=0) for peak in choices)
    errors = [np.square(quant.dequantize(quant.quantize(rows)) - rows, dtype=np.float64).sum(1) for quant in quants]
    return symmetric(choices[np.argmin(errors, 0), np.arange(len(rows))], storage, axis=axis)


def for_blocks(weights: Array, block_size: int, storage: DType) -> Quantization:
    """Symmetric, with a scale for each run of the last axis."""
    blocks = symmetric(peaks(weights.reshape(-1, block_size), 0), storage)
    return blocks._replace(scales=tuple(storable_block_scales(blocks.scales).tolist()), block_size=block_size)


def storable_block_scales(scales: ArrayLike) -> Array:
    """The scales, rounded up to what both float16 and bfloat16 can hold: files have the one, and XNNPACK the other."""
    fractions, exponents = np.frexp(np.maximum(scales, 2.0**-24))
    return np.asarray(np.ceil(np.ldexp(np.ceil(fractions * 256) / 256, exponents) * 2**24) / 2**24)


def for_bias(x: Quantization, weights: Quantization, storage: DType = dtypes.I32) -> Quantization:
    """The scale of the accumulator that the bias is added to."""
    scales = tuple(x.scales[0] * scale for scale in weights.scales)
    return Quantization(storage, scales, (0,) * len(scales), None if weights.axis is None else 0)


def with_room_for_bias(weights: Quantization, x: Quantization, bias: Array) -> Quantization:
    """`weights`, with the scale enlarged in each channel whose bias would not fit in 32 bits."""
    needed = np.abs(_vector(bias)) / (LARGEST_BIAS * x.scales[0])
    scales = np.maximum(weights.scales, needed if len(needed) == len(weights.scales) else needed.max(initial=0))
    return weights._replace(scales=tuple(scales.tolist()))


def with_signedness(quant: Quantization, *, signed: bool) -> Quantization:
    """The 8-bit type with the same real numbers. Other types are left as they are."""
    storage, shift = (dtypes.I8, -128) if signed else (dtypes.U8, 128)
    if quant.storage.bits != 8 or quant.storage is storage:
        return quant
    narrowed = quant.narrowed and (quant.narrowed[0] + shift, quant.narrowed[1] + shift)
    return quant._replace(storage=storage, zero_points=tuple(z + shift for z in quant.zero_points), narrowed=narrowed)


def stored_as(real: Dense, quant: Quantization) -> Dense:
    """The integers for a float constant. They are computed when they are read."""
    if real.is_elided:
        return Dense(quant.storage, real.shape)
    if real.is_splat and real.size and len({*zip(quant.scales, quant.zero_points, strict=True)}) == 1:
        one = quant._replace(scales=quant.scales[:1], zero_points=quant.zero_points[:1], axis=None, block_size=None)
        return Dense.splat(one.quantize(np.asarray(real.uniform())), quant.storage, real.shape)
    return Dense.deferred(quant.storage, real.shape, lambda: quant.quantize(real.array()), cost=real.cost + 1)


def peaks(array: Array, axis: int | None) -> Array:
    """The greatest magnitude at each index of `axis`, or of all."""
    others = None if axis is None else tuple(other for other in range(array.ndim) if other != axis % array.ndim)
    return _vector(np.maximum(array.max(others, initial=0), -array.min(others, initial=0)))


def _vector(values: ArrayLike) -> Array:
    return np.asarray(values, np.float64).reshape(-1)
