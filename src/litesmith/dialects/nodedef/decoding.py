"""Protobuf messages to the IR's attributes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.limits import CONSTANT_BYTES, check_shape
from litesmith.formats.tensorflow import data_types
from litesmith.formats.tensorflow.op_signatures import Argument, Signature
from litesmith.formats.tensorflow.protos import Message
from litesmith.ir import Array, Dense, DType, dtypes
from litesmith.ir.attributes import ShapeAttr, SymbolRef

VALUE_LISTS = {
    dtypes.F32: "float_val",
    dtypes.F64: "double_val",
    dtypes.I64: "int64_val",
    dtypes.U32: "uint32_val",
    dtypes.U64: "uint64_val",
    dtypes.BOOL: "bool_val",
}


def decode_dtype(data_type: int) -> DType:
    number = data_type % data_types.REFERENCE
    is_known = number < len(data_types.MLIR_NAMES)
    return dtypes.named(data_types.MLIR_NAMES[number] if is_known else f"!tf_type.type{number}")


def decode_shape(shape: Message) -> ShapeAttr:
    return ShapeAttr(None if shape.unknown_rank else tuple([max(dim.size, -1) for dim in shape.dim]))


def decode_tensor(tensor: Message) -> Dense:
    """Decodes a TensorProto. A short list repeats its last value, and a handle becomes an elided constant."""
    dtype, shape = decode_dtype(tensor.dtype), tuple([dim.size for dim in tensor.tensor_shape.dim])
    check_shape(shape)
    size = math.prod(shape)
    if not dtype.bits and dtype is not dtypes.STRING:
        return Dense(dtype, shape)
    if content := tensor.tensor_content:
        if dtype is dtypes.STRING or len(content) != size * dtype.numpy.itemsize:
            raise ConversionError(f"a constant of shape {list(shape)} and type {dtype} holds {len(content)} bytes")
        return Dense.of(np.frombuffer(content, dtype.numpy).reshape(shape), dtype)
    values = _listed_values(tensor, dtype)[:size]
    if len(values) == size:
        return Dense.of(values.reshape(shape), dtype)
    if len(values) <= 1:
        return Dense.splat(values[0] if len(values) else b"" if dtype is dtypes.STRING else 0, dtype, shape)
    CONSTANT_BYTES.check(size * dtype.numpy.itemsize)
    return Dense.deferred(dtype, shape, lambda: np.concatenate([values, values[-1:].repeat(size - len(values))]))


def decode_attr(value: Message) -> Any:
    """Decodes an `AttrValue` to a value of `litesmith.ir.attributes`."""
    kind = value.WhichOneof("kind")
    if kind == "placeholder":
        raise ConversionError("a function is a template over its attributes, which litesmith does not instantiate")
    if kind not in ("list", None):
        return _DECODERS[kind](getattr(value, kind))
    return tuple([_DECODERS[field.name](item) for field, items in value.list.ListFields() for item in items])


def argument_dtypes(signature: Signature, argument: Argument, attrs: Mapping[str, Any]) -> list[DType]:
    """The type of each tensor that one of an op's arguments stands for."""
    dtype: object
    if argument.data_type:
        dtype = decode_dtype(argument.data_type)
    elif (dtype := attrs.get(argument.type_attr)) is None and argument.type_attr in signature.defaults:
        dtype = decode_dtype(signature.defaults[argument.type_attr])
    if signature.attr_kinds.get(argument.type_attr) == "list(type)":
        listed = () if dtype is None else dtype
        if isinstance(listed, tuple) and all(isinstance(item, DType) for item in listed):
            return list(listed)
        raise ConversionError(f"the attribute '{argument.type_attr}' is no list of types")
    if not isinstance(dtype, DType):
        raise ConversionError(f"the attribute '{argument.type_attr}' is missing, or is no type")
    if not argument.count_attr:
        return [dtype]
    count = attrs.get(argument.count_attr, signature.defaults.get(argument.count_attr))
    if not isinstance(count, int) or not 0 <= count < 1 << 20:
        raise ConversionError(f"the attribute '{argument.count_attr}' is missing, or is no count")
    return [dtype] * count


def _listed_values(tensor: Message, dtype: DType) -> Array:
    if dtype is dtypes.STRING:
        return np.array(tensor.string_val[:], object)
    if dtype.kind == "complex":
        pairs = np.array(tensor.scomplex_val[:] or tensor.dcomplex_val[:], np.finfo(dtype.numpy).dtype)
        return pairs[: len(pairs) // 2 * 2].view(dtype.numpy)
    if dtype.is_float and dtype.bits == 16:
        return np.array(tensor.half_val[:], np.int32).astype(np.uint16).view(dtype.numpy)
    if dtype.is_float and dtype.bits == 8:
        return np.frombuffer(tensor.float8_val, dtype.numpy)
    if dtype in VALUE_LISTS:
        return np.array(getattr(tensor, VALUE_LISTS[dtype])[:], dtype.numpy)
    return np.array(tensor.int_val[:], np.int32).astype(dtype.numpy, copy=False)


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "s": lambda data: data.decode(errors="surrogateescape"),
    "i": int,
    "f": float,
    "b": bool,
    "type": decode_dtype,
    "shape": decode_shape,
    "tensor": decode_tensor,
    "func": lambda function: SymbolRef(function.name),
}
