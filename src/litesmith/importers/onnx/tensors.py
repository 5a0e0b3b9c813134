"""Turns ONNX's tensors into constants, whose data stays in its file until it is read."""

from __future__ import annotations

import functools
import math
from pathlib import Path

import numpy as np

from litesmith.dialects.onnx import element_type
from litesmith.errors import ConversionError
from litesmith.formats.limits import CONSTANT_BYTES, check_shape
from litesmith.formats.mapped import MappedFile, Span
from litesmith.formats.onnx.external import ExternalData
from litesmith.formats.onnx.protos import Message
from litesmith.ir import Array, Dense, DType, dtypes
from litesmith.ir.dense import SMALL

_EXTERNAL = 1


class TensorReader:
    """Reads the tensors of one model."""

    def __init__(self, file: MappedFile, path: Path) -> None:
        self._file = file
        self._external = ExternalData(path)

    def dense(self, tensor: Message) -> Dense:
        dtype, shape = element_type(tensor.data_type), _shape(tensor, tensor.name)
        if dtype is dtypes.STRING:
            if len(tensor.string_data) != math.prod(shape):
                raise _misfit(tensor.name)
            return Dense.of(np.array(tensor.string_data, object).reshape(shape), dtype)
        size = -(-math.prod(shape) * dtype.bits // 8)
        span = self._external.span(tensor, size) if tensor.data_location == _EXTERNAL else self._span(tensor, dtype)
        if span.size != size or span.start + size > len(span.file.data):
            raise _misfit(tensor.name)
        read = functools.partial(_elements, span, dtype, shape)
        if math.prod(shape) <= SMALL:
            return Dense.of(read().copy(), dtype)
        pieces = functools.partial(span.file.pieces, dtype.numpy, span.start, size) if dtype.bits >= 8 else None
        return Dense.deferred(dtype, shape, read, cost=0, pieces=pieces)

    def sparse(self, tensor: Message) -> Dense:
        values, indices = self.dense(tensor.values), self.dense(tensor.indices).array()
        name, shape = tensor.values.name, _shape(tensor, tensor.values.name)
        limits = shape if indices.ndim == 2 else (math.prod(shape),)
        if indices.dtype.kind != "i" or indices.shape not in ((values.size,), (values.size, len(shape))):
            raise _misfit(name)
        places = indices.reshape(values.size, len(limits))
        if ((places < 0) | (places >= limits)).any():
            raise _misfit(name)
        CONSTANT_BYTES.check(math.prod(shape) * values.dtype.numpy.itemsize)

        def expanded() -> Array:
            array = np.zeros(limits, values.dtype.numpy)
            array[tuple(places.T)] = values.array().ravel()
            return array

        return Dense.deferred(values.dtype, shape, expanded)

    def _span(self, tensor: Message, dtype: DType) -> Span:
        if len(tensor.mapped) == 2:
            return Span(self._file, *tensor.mapped)
        return Span.whole(MappedFile(tensor.raw_data or _listed_bytes(tensor, dtype)))


def _shape(tensor: Message, name: str) -> tuple[int, ...]:
    check_shape(tensor.dims, f"the tensor '{name}'")
    return tuple(tensor.dims)


def _listed_bytes(tensor: Message, dtype: DType) -> bytes:
    """The `raw_data` of a tensor that lists its elements in a typed field. Narrow floats are listed as their bits."""
    if dtype in (dtypes.F32, dtypes.C64):
        return np.array(tensor.float_data, np.float32).tobytes()
    if dtype in (dtypes.F64, dtypes.C128):
        return np.array(tensor.double_data, np.float64).tobytes()
    if dtype is dtypes.I64:
        return np.array(tensor.int64_data, np.int64).tobytes()
    words = tensor.uint64_data if dtype in (dtypes.U32, dtypes.U64) else tensor.int32_data
    return np.array(words, np.uint64 if dtype is dtypes.U64 else np.int64).astype(f"u{dtype.numpy.itemsize}").tobytes()


def _elements(span: Span, dtype: DType, shape: tuple[int, ...]) -> Array:
    if dtype.bits >= 8:
        array = span.file.array(dtype.numpy, span.start, span.size).reshape(shape)
        return array.view(np.uint8) != 0 if dtype is dtypes.BOOL else array
    # The first element is in the lowest bits. Moving each to the top and back extends its sign.
    packed, spare = span.file.array(np.dtype(np.uint8), span.start, span.size), 8 - dtype.bits
    raised = packed[:, None] << np.arange(spare, -1, -dtype.bits, dtype=np.uint8)
    return np.asarray(raised.view(dtype.numpy) >> spare).ravel()[: math.prod(shape)].reshape(shape)


def _misfit(name: str) -> ConversionError:
    which = f"the tensor '{name}'" if name else "a tensor"
    return ConversionError(f"the file is damaged: the data of {which} does not fit its type and shape")
