"""The types and the data of a subgraph's tensors."""

from __future__ import annotations

import math
from typing import TypeVar

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.limits import CONSTANT_BYTES, check_shape
from litesmith.formats.mapped import MappedFile
from litesmith.formats.tflite import schema
from litesmith.formats.tflite.flatbuffer import DamagedError, View
from litesmith.formats.tflite.sparsity import densify
from litesmith.formats.tflite.tensor_data import unpack_bits, unpack_strings
from litesmith.ir import Array, Dense, DType, Quantization, Type, dtypes
from litesmith.ir.dense import SMALL

T = TypeVar("T")


def entry(items: list[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise DamagedError(f"it refers to {what} {index}, and has {len(items)}")
    return items[index]


class Buffers:
    def __init__(self, file: MappedFile, views: list[View]) -> None:
        self.file = file
        self._views = views

    def span(self, index: int) -> tuple[int, int]:
        """The offset and the size of a buffer's data in the file."""
        if index == 0:
            return 0, 0
        buffer = entry(self._views, index, "buffer")
        return self.checked(buffer["offset"], buffer["size"]) if buffer["offset"] > 1 else buffer.span("data")

    def checked(self, offset: int, size: int) -> tuple[int, int]:
        if offset + size > len(self.file.data):
            raise DamagedError("data runs past the end of the file")
        return offset, size

    def read(self, offset: int, size: int) -> bytes:
        return self.file.data[offset : offset + size]


class Tensors:
    def __init__(self, views: list[View], buffers: Buffers) -> None:
        self._views = views
        self._buffers = buffers
        # Older writers omit `has_rank`, so in their files a scalar and an unranked tensor look the same.
        self.tells_rank = any(view["has_rank"] for view in views)

    def __getitem__(self, index: int) -> View:
        return entry(self._views, index, "tensor")

    def type(self, index: int, *, scalar_if_unsure: bool = False) -> Type:
        tensor = self[index]
        sizes = tensor["shape_signature"] or tensor["shape"]
        is_ranked = sizes or tensor["has_rank"] or (scalar_if_unsure and not self.tells_rank)
        return Type.of(self._dtype(tensor), sizes if is_ranked else None, self._quantization(tensor))

    def data(self, index: int) -> Dense | None:
        """A constant's elements, or those that a variable tensor starts with. Large ones stay in the file."""
        tensor = self[index]
        if tensor["external_buffer"]:
            raise ConversionError(
                f"the tensor '{tensor['name']}' keeps its data in another file",
                hint="export the model with its weights inside it",
            )
        if self._buffers.span(tensor["buffer"])[1]:
            return self._stored(tensor)
        if not tensor["is_variable"] and 0 not in tensor["shape"]:
            return None
        dtype, shape, quant = self._dtype(tensor), _constant_shape(tensor), self._quantization(tensor)
        CONSTANT_BYTES.check(math.prod(shape) * max(dtype.bits, 8) // 8)
        zero = quant.zero_points[0] if quant else 0
        if quant and not dtype.limits[0] <= zero <= dtype.limits[1]:
            raise DamagedError(f"the zero point {zero} of the tensor '{tensor['name']}' does not fit {dtype}")
        return Dense.splat(b"" if dtype is dtypes.STRING else zero, dtype, shape)

    def _stored(self, tensor: View) -> Dense:
        dtype, shape = self._dtype(tensor), _constant_shape(tensor)
        offset, size = self._buffers.span(tensor["buffer"])
        file, count, sparsity = self._buffers.file, math.prod(shape), tensor["sparsity"]
        if dtype.is_handle:
            raise ConversionError(f"the tensor '{tensor['name']}' is a constant {dtype}, which cannot be read")
        if dtype is dtypes.STRING:
            strings = unpack_strings(memoryview(self._buffers.read(offset, size)), count)
            return Dense.of(np.array(strings, object).reshape(shape), dtype)
        if sparsity is not None:
            CONSTANT_BYTES.check(count * dtype.numpy.itemsize)
            count = size * 8 // dtype.bits
        needed = (count * dtype.bits + 7) // 8
        if size < needed:
            raise DamagedError(f"the tensor '{tensor['name']}' needs {needed} bytes, and has {size}")

        def read() -> Array:
            if dtype.bits >= 8:
                return file.array(dtype.numpy, offset, needed)
            packed = file.array(np.dtype(np.uint8), offset, needed)
            return unpack_bits(packed.data, dtype.bits, count, signed=dtype.kind == "int")

        if sparsity is not None:
            return Dense.of(densify(read(), shape, sparsity), dtype)
        if count <= SMALL:
            return Dense.of(read().reshape(shape).copy(), dtype)
        pieces = (lambda: file.pieces(dtype.numpy, offset, needed)) if dtype.bits >= 8 else None
        return Dense.deferred(dtype, shape, read, pieces=pieces)

    def _dtype(self, tensor: View) -> DType:
        dtype = dtypes.named(tensor["type"])
        held = (
            Type.of(dtypes.named(subtype["type"]), subtype["shape"] if subtype["has_rank"] else None)
            for subtype in tensor["variant_tensors"]
        )
        return dtype.holding(*held) if dtype.is_handle else dtype

    def _quantization(self, tensor: View) -> Quantization | None:
        parameters, storage = tensor["quantization"], dtypes.named(tensor["type"])
        if parameters is None or not storage.is_integer:
            return None
        if parameters["details_type"]:
            return self._blockwise(tensor, parameters, storage)
        scales, zero_points, shape = parameters["scale"], parameters["zero_point"], tensor["shape"]
        if not any(scales):
            return None
        if len(zero_points) <= 1:
            zero_points = (zero_points or (0,)) * len(scales)
        if len(scales) == len(zero_points) == 1:
            return Quantization(storage, scales, zero_points)
        axis = parameters["quantized_dimension"] if len(shape) > 1 else 0  # Some writers give a bias its filter's axis.
        if shape[axis : axis + 1] != (len(scales),) or len(zero_points) != len(scales) or axis < 0:
            raise DamagedError(f"the tensor '{tensor['name']}' has {len(scales)} scales for the shape {list(shape)}")
        return Quantization(storage, scales, zero_points, axis)

    def _blockwise(self, tensor: View, parameters: View, storage: DType) -> Quantization:
        details = parameters.member("details", schema.BLOCKWISE)
        if parameters["details_type"] != schema.BLOCKWISE_TAG or details is None:
            raise ConversionError(f"the tensor '{tensor['name']}' has a kind of quantization that cannot be read")
        scales = self._numbers(details["scales"])
        has_zero_points = details["zero_points"] != schema.ABSENT
        zero_points = self._numbers(details["zero_points"]) if has_zero_points else (0,) * len(scales)
        shape, block_size = tensor["shape"], details["block_size"]
        is_divided = block_size > 0 and shape and shape[-1] % block_size == 0
        if not is_divided or len(scales) * block_size != math.prod(shape) or len(zero_points) != len(scales):
            raise DamagedError(f"the blocks of the tensor '{tensor['name']}' do not cover it")
        return Quantization(storage, scales, tuple(map(int, zero_points)), block_size=block_size)

    def _numbers(self, index: int) -> tuple[float, ...]:
        tensor = self[index]
        dense = self._stored(tensor)
        if not (dense.size and (dense.dtype.is_float or dense.dtype.is_integer) and np.isfinite(dense.array()).all()):
            raise DamagedError(f"the tensor '{tensor['name']}' holds no scales or zero points")
        return tuple(dense.array().ravel().tolist())


def _constant_shape(tensor: View) -> tuple[int, ...]:
    shape: tuple[int, ...] = tensor["shape"]
    check_shape(shape, f"the tensor '{tensor['name']}'")
    return shape
