"""Fourier transforms, as tf's on complex numbers, which never reach the file; and windows and mel filters."""

from __future__ import annotations

import functools
import math

from litesmith.dialects import tf
from litesmith.dialects.onnx import signals as onnx
from litesmith.dialects.tf import signals
from litesmith.ir import Unknown, dims, op_class
from litesmith.ir.dtypes import F32, I32
from litesmith.passes.expression import Expr, stack
from litesmith.passes.lower.onnx.rules import RULES


def _transformed(parts: list[Expr], length: int, *, inverse: bool = False, onesided: bool) -> list[Expr]:
    """The transform along the last axis, which is first cut or padded to `length`. A real signal has one part."""
    if onesided and not inverse and len(parts) == 1:
        spectrum = parts[0].op(signals.RFFT, [length])
        return [spectrum.op(signals.Real), spectrum.op(signals.Imag)]
    if not (inverse and onesided) and parts[0].value.shape[-1] != length:
        parts = [part.pad({-1: (0, (length - part.dim(-1)).at_least(0))})[..., :length] for part in parts]
        parts = [part.reshape(*part.dims(0, -1), length) for part in parts]
    z = parts[0].op(signals.Complex, parts[1] if len(parts) == 2 else parts[0].full(0))
    if inverse and onesided:
        return [z.op(op_class("tf.IRFFT"), [length])]
    z = z.op(op_class("tf.IFFT" if inverse else "tf.FFT"))
    return [z.op(part)[..., : length // 2 + 1] if onesided else z.op(part) for part in (signals.Real, signals.Imag)]


def _static_length(length: dims.Dim) -> int:
    if not isinstance(length, int):
        raise Unknown("the length of the transform is known only at run time")
    return length


@RULES.rule(onnx.DFT)
def lower_dft(op: onnx.DFT, x: Expr, *_: Expr | None) -> Expr:
    axis, length = op.signal_axis, _static_length(op.signal_length)
    rows = [part.move_axis(axis, -1) for part in x.cast(F32).unpack(-1)]
    parts = _transformed(rows, length, inverse=op.inverse, onesided=op.onesided)
    return stack([part.move_axis(-1, axis) for part in parts], -1).cast(x.dtype)


@RULES.rule(onnx.STFT)
def lower_stft(op: onnx.STFT, x: Expr, step: Expr, window: Expr | None = None, _: Expr | None = None) -> Expr:
    length, step = _static_length(op.frame_length), step.cast(I32).reshape()
    places = (x.count((x.dim(1) - length) // step + 1) * step).expand(1) + x.count(length)
    frames = [part.gather(places, 1) for part in ([x.cast(F32)] if x.rank == 2 else x.cast(F32).unpack(-1))]
    frames = frames if window is None else [part * window.cast(F32) for part in frames]
    return stack(_transformed(frames, length, onesided=op.onesided), -1).cast(x.dtype)


@RULES.rule(onnx.CosineWindow)
def lower_window(op: onnx.CosineWindow, size: Expr) -> Expr:
    size = size.cast(I32).reshape()
    angles = size.count(size).cast(F32) * (2 * math.pi / (size - int(not op.periodic)).cast(F32))
    terms = ((angles * k).cos() * weight for k, weight in enumerate(op.coefficients) if k)
    return (functools.reduce(Expr.__add__, terms) + op.coefficients[0]).cast(op.output_datatype)


@RULES.rule(onnx.MelWeightMatrix)
def lower_mel_filters(op: onnx.MelWeightMatrix, *operands: Expr) -> Expr:
    bands, length, sample_rate, lowest, highest = (operand.reshape().cast(F32) for operand in operands)
    low, high = ((edge / 700).op(tf.Log1p) for edge in (lowest, highest))
    hertz = (low + bands.count(bands + 2).cast(F32) * (high - low) / (bands + 2)).op(tf.Expm1) * 700
    corners = ((length + 1) * hertz / sample_rate).floor()
    bins = length.count(length.cast(I32) // 2 + 1).cast(F32).expand(1)
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    slopes = (bins < peak).choose(peak - left, right - peak).at_least(1)
    return (1 - abs(bins - peak) / slopes).at_least(0).cast(op.output_datatype)
