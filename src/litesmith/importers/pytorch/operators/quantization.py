"""The `quantized_decomposed` operators of PT2E, and the fake quantization of training."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from litesmith.dialects import aten
from litesmith.importers.pytorch.operators.elementwise import clamp
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import Operand, Tensor, Unsupported
from litesmith.ir import Dense, DType, dtypes, op_class


def _names(names: str) -> Iterable[str]:
    return (f"quantized_decomposed::{name}" for name in names.split())


def _parameters(x: Tensor, scale: Operand, zero_point: Operand | None, dtype: DType) -> list[Tensor]:
    narrow = scale.value.made_by(aten.ToCopy) if isinstance(scale, Tensor) else None  # PyTorch's scales are float64.
    scales = x.b.tensor(x.wrap(narrow.x) if narrow and narrow.x.dtype is dtypes.F32 else scale, dtypes.F32)
    zeros = x.b.filled(scales.sizes(), 0, dtype) if zero_point is None else x.b.tensor(zero_point, dtypes.I32)
    if zeros.value.is_known and not np.array_equal(zeros.value.array, zeros.value.array.clip(*dtype.limits)):
        raise Unsupported(f"its zero point does not fit in {dtype.numpy_name}")
    return [scales, zeros.to(dtype).reshape(scales.sizes())]


def _quantize(
    x: Tensor, scale: Operand, zero_point: Operand, low: int, high: int, dtype: DType, axis: int = 0, block: int = 0
) -> Tensor:
    if not dtype.is_integer:
        raise Unsupported(f"LiteRT cannot compute a tensor of {dtype.numpy_name}")
    x, (scales, zeros) = x.to(dtypes.F32), _parameters(x, scale, zero_point, dtype)
    stored = x.apply(op_class("aten.quantize"), scales, zeros, axis=axis, block_size=block)
    if (low, high) == dtype.limits:
        return stored
    if stored.value.constant is not None or scales.numel() != 1:
        return clamp(stored, low, high)
    # Integer kernels saturate at the limits of their type, so a narrower range is a layer of its own.
    zero, step = zeros.to(dtypes.F32).reshape([]), scales.reshape([])
    bounds = (None if bound in dtype.limits else (bound - zero) * step for bound in (low, high))
    return _quantize(clamp(_dequantize(stored, scales, zeros, None), *bounds), scales, zeros, *dtype.limits, dtype)


def _dequantize(
    x: Tensor, scale: Operand, zero_point: Operand | None, result: DType | None, axis: int = 0, block: int = 0
) -> Tensor:
    scales, zeros = _parameters(x, scale, zero_point, x.dtype)
    return x.apply(op_class("aten.dequantize"), scales, zeros, axis=axis, block_size=block).to(result)


def _narrowed(x: Tensor, low: int, high: int) -> Tensor:
    """PyTorch keeps 4-bit weights in bytes. With their own type they take half of that in the file."""
    data, (least, most) = x.value.constant, dtypes.I4.limits
    if data is None or x.dtype is not dtypes.I8 or low < least or high > most:
        return x
    if not all(least <= piece.min(initial=0) and piece.max(initial=0) <= most for piece in data.pieces()):
        return x
    return x.wrap(x.b.constant(Dense.deferred(dtypes.I4, data.shape, data.array, cost=data.cost)))


@operator(*_names("quantize_per_tensor.default quantize_per_tensor.tensor"))
def quantize_per_tensor(
    x: Tensor, scale: Operand, zero_point: Operand, quant_min: int, quant_max: int, dtype: DType
) -> Tensor:
    return _quantize(x, scale, zero_point, quant_min, quant_max, dtype)


@operator(*_names("dequantize_per_tensor.default dequantize_per_tensor.tensor"))
def dequantize_per_tensor(
    x: Tensor,
    scale: Operand,
    zero_point: Operand,
    quant_min: int,
    quant_max: int,
    dtype: DType,
    out_dtype: DType | None = None,
) -> Tensor:
    return _dequantize(_narrowed(x, quant_min, quant_max), scale, zero_point, out_dtype)


@operator(*_names("quantize_per_channel"))
def quantize_per_channel(
    x: Tensor, scales: Tensor, zero_points: Tensor, axis: int, quant_min: int, quant_max: int, dtype: DType
) -> Tensor:
    return _quantize(x, scales, zero_points, quant_min, quant_max, dtype, axis)


@operator(*_names("dequantize_per_channel"))
def dequantize_per_channel(
    x: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    axis: int,
    quant_min: int,
    quant_max: int,
    dtype: DType,
    out_dtype: DType | None = None,
) -> Tensor:
    return _dequantize(_narrowed(x, quant_min, quant_max), scales, zero_points, out_dtype, axis)


@operator(*_names("quantize_per_channel_group"))
def quantize_per_group(
    x: Tensor, scales: Tensor, zero_points: Tensor, quant_min: int, quant_max: int, dtype: DType, group_size: int
) -> Tensor:
    return _quantize(x, scales.reshape([x.size(0), -1]), zero_points, quant_min, quant_max, dtype, 1, group_size)


@operator(*_names("dequantize_per_channel_group"))
def dequantize_per_group(
    x: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    quant_min: int,
    quant_max: int,
    dtype: DType,
    group_size: int,
    output_dtype: DType,
) -> Tensor:
    stored = _narrowed(x, quant_min, quant_max)
    return _dequantize(stored, scales.reshape([x.size(0), -1]), zero_points, output_dtype, 1, group_size)


def _fake_quantize(x: Tensor, scale: Operand, zero_point: Operand, low: int, high: int, axis: int = 0) -> Tensor:
    """Weights are rounded here and now, so that the file stores their integers."""
    dtype = next(each for each in (dtypes.I8, dtypes.U8, dtypes.I32) if each.limits[0] <= low <= high <= each.limits[1])
    return _dequantize(
        _narrowed(_quantize(x, scale, zero_point, low, high, dtype, axis), low, high), scale, zero_point, x.dtype, axis
    )


define(
    ["fake_quantize_per_tensor_affine"],
    lambda x, scale, zero_point, quant_min, quant_max: _fake_quantize(x, scale, zero_point, quant_min, quant_max),
)
define(
    ["fake_quantize_per_channel_affine"],
    lambda x, scale, zero_point, axis, quant_min, quant_max: _fake_quantize(
        x, scale, zero_point, quant_min, quant_max, axis
    ),
)


@operator(*_names("choose_qparams"))
def choose_qparams(x: Tensor, quant_min: int, quant_max: int, eps: float, dtype: DType) -> tuple[Tensor, Tensor]:
    scale, zero = x.results(op_class("aten.choose_qparams"), quant_min=quant_min, quant_max=quant_max, eps=eps)
    return scale.to(dtypes.F64), zero.to(dtypes.I64)
