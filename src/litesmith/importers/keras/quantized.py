"""The weights of layers after `model.quantize()`. They stay integers in the converted model, which computes in float.

Keras divides integers by their scales, except where a scale serves a group of weights: there it subtracts the group's
zero point and multiplies.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from litesmith.dialects.tfl.quantization import dequantize, quantized_constant
from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.tensor import Tensor, builder
from litesmith.importers.keras.weight_roles import Role, weight_roles
from litesmith.ir import Array, Dense, DType, Quantization, dtypes

_PACKS_COLUMNS = (3, 14)
"""From this release a 4-bit kernel is a matrix packed along its columns; before, along its first summed axis."""
_FROM_FLOAT = "convert the model as it was before model.quantize(), and pass --quantize"


class _Matrix(NamedTuple):
    """The weights `(codes - zeros) * steps`, with a row for each output and a step for each `group` of a row."""

    codes: Array
    storage: DType
    steps: Array
    zeros: Array | None = None
    group: int = 0


def quantized_kernel_and_bias(layer: Layer, shape: Sequence[int], kept: Sequence[int]) -> list[Any]:
    """Returns the kernel and the bias. The kernel's axes `kept` reach the result, and the others are contracted."""
    codes, *rest = (weight.array() for weight in layer.spec.weights)
    bias = ops.cast(rest.pop(0), layer.dtype) if Role("bias", True) in (weight_roles(layer.spec) or ()) else None
    (scales, *groups), summed = rest, [axis for axis in range(len(shape)) if axis not in kept]
    is_packed = layer.spec.quantization != "int8"
    if is_packed and layer.version >= _PACKS_COLUMNS:
        kernel = ops.reshape(_kernel(_from_packed_columns(layer, codes, scales, groups)), shape)
        return [ops.cast(kernel, layer.dtype), bias]
    if is_packed:
        codes = np.moveaxis(_unpacked(np.moveaxis(codes, summed[0], -1), shape[summed[0]]), -1, summed[0])
    if codes.shape != tuple(shape) or groups:
        raise _unknown_layout(layer)
    moved = codes.transpose(*summed, *kept)
    matrix = _Matrix(moved.reshape(-1, scales.size).T, dtypes.I4 if is_packed else dtypes.I8, 1 / scales.ravel())
    kernel = ops.transpose(ops.reshape(_kernel(matrix), moved.shape), np.argsort([*summed, *kept]).tolist())
    return [ops.cast(kernel, layer.dtype), bias]


def note_quantized_projections(attention: Layer, query: Tensor) -> None:
    """Detects the quantization of an attention layer's projections from the query kernel; no setting records it."""
    if (first := attention.part("query_dense")).is_quantized:
        shape = first.spec.weights[0].shape
        mode = "int8" if len(shape) == 3 and shape[0] == query.shape[-1] else "int4"
        for part in attention.spec.parts.values():
            part.config["dtype"] = f"{mode}_from_{attention.dtype}"


def quantized_rows(layer: Layer, indices: Tensor) -> Tensor:
    """Looks up an embedding. Only the rows that are asked for become floats."""
    codes, scales, *groups = layer.spec.weights[: _table_size(layer)]
    b, width = builder(), layer.config["output_dim"]
    rows = ops.cast(ops.gather(Tensor(b.constant(codes)), indices), layer.dtype)
    if layer.spec.quantization != "int8":
        high = ops.floor(rows * (1 / 16))
        low = rows - high * 16
        pairs = ops.stack([low - ops.floor(low * (1 / 8)) * 16, high], -1)
        rows = ops.reshape(pairs, [*ops.shape(indices), 2 * codes.shape[1]])[..., :width]
    steps = ops.gather(ops.cast(scales.array(), layer.dtype), indices)
    if not groups:
        return rows / ops.expand_dims(steps, -1)
    zeros, group_of = ops.cast(ops.gather(groups[0].array(), indices), layer.dtype), groups[1].array().astype(np.int32)
    return (rows - ops.gather(zeros, group_of, -1)) * ops.gather(steps, group_of, -1)


def quantized_reverse_kernel(layer: Layer) -> Tensor:
    """Returns the kernel by which a ReversibleEmbedding computes logits."""
    stored, count = [weight.array() for weight in layer.spec.weights], _table_size(layer)
    codes, scales, *zeros = [array.T for array in stored[count:]] or stored[: min(count, 3)]
    if layer.spec.quantization == "int8":
        matrix = _Matrix(codes, dtypes.I8, 1 / scales)
    else:
        codes = _unpacked(codes, layer.config["output_dim"])
        matrix = _grouped(layer, codes, scales, zeros[0], stored[3]) if zeros else _Matrix(codes, dtypes.I4, 1 / scales)
    return ops.cast(_kernel(matrix), layer.dtype)


def _table_size(layer: Layer) -> int:
    """Returns how many weights store an embedding table: integers, scales, and perhaps zero points and groups."""
    return 4 if len(layer.spec.weights[1].shape) == 2 else 2


def _from_packed_columns(layer: Layer, packed: Array, scales: Array, groups: list[Array]) -> _Matrix:
    columns = scales.shape[-1]
    if packed.shape[1:] != ((columns + 1) // 2,) or len(groups) not in (0, 2) or scales.ndim != 1 + bool(groups):
        raise _unknown_layout(layer)
    codes = _unpacked(packed, columns).T
    return _grouped(layer, codes, scales.T, groups[0].T, groups[1]) if groups else _Matrix(codes, dtypes.I4, 1 / scales)


def _unpacked(packed: Array, length: int) -> Array:
    """Unpacks two signed 4-bit numbers from each byte of the last axis, the low half first."""
    return np.stack([(packed << 4) >> 4, packed >> 4], -1).reshape(*packed.shape[:-1], -1)[..., :length]


def _grouped(layer: Layer, codes: Array, steps: Array, zeros: Array, group_of: Array) -> _Matrix:
    group = max(int(np.count_nonzero(group_of == 0)), 1)
    if not np.array_equal(group_of, np.arange(codes.shape[1]) // group):
        raise _unknown_layout(layer)
    return _Matrix(codes, dtypes.I4, steps, zeros, group)


def _kernel(matrix: _Matrix) -> Tensor:
    """The weights with a column for each output, as Keras has them."""
    if matrix.zeros is None:
        quant = Quantization(matrix.storage, tuple(matrix.steps.tolist()), (0,) * len(matrix.steps), 1)
        return _dequantized(matrix.codes.T, quant)
    # No LiteRT kernel takes groups with zero points, so explicit ops dequantize them.
    rows, depth = matrix.codes.shape
    padded = np.pad(matrix.codes, [(0, 0), (0, -depth % matrix.group)]).reshape(-1, matrix.group)
    codes = _dequantized(padded, Quantization(matrix.storage, (1.0,), (0,)))
    zeros, steps = (each.reshape(-1, 1).astype(np.float32) for each in (matrix.zeros, matrix.steps))
    weights = ops.reshape((codes - zeros) * steps, [rows, -1])
    return ops.transpose(weights[:, :depth] if depth % matrix.group else weights)


def _dequantized(codes: Array, quant: Quantization) -> Tensor:
    b = builder()
    return Tensor(dequantize(b, quantized_constant(b, Dense.of(np.ascontiguousarray(codes), quant.storage), quant)))


def _unknown_layout(layer: Layer) -> ConversionError:
    shapes = ", ".join(str(list(weight.shape)) for weight in layer.spec.weights)
    return ConversionError(f"its quantized weights are laid out in an unknown way ({shapes})", hint=_FROM_FLOAT)
