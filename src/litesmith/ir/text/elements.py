"""The elements of constants, and floats, as MLIR spells them."""

from __future__ import annotations

import codecs
import math
import re
from typing import Any

import numpy as np

from litesmith.ir import dtypes
from litesmith.ir.attributes import string_bytes
from litesmith.ir.dense import Dense
from litesmith.ir.dtypes import Array, DType
from litesmith.ir.text.spellings import TENSOR_PROTO_PREFIX

_MOST_IN_DECIMAL = 100
_MOST_IMPLIED = 1 << 26  # A TensorProto's list may stop early, and then repeats its last value.
_UNPRINTABLE = re.compile(rb"[^ !#-\[\]-~]")
_PROTO_CONTENT = re.compile(rb'tensor_content: "((?:[^"\\]|\\.)*+)"')
_PROTO_VALUE = re.compile(rb"\b(?:int|int64|uint32|uint64|float|double)_val: (\S+)")


def quoted(text: str | bytes) -> str:
    raw = string_bytes(text)
    return '"' + _UNPRINTABLE.sub(lambda m: b"\\\\" if m[0] == b"\\" else b"\\%02X" % m[0][0], raw).decode() + '"'


def float_text(value: float, dtype: DType) -> str:
    """Formats a float with six digits if that is exact, else in full. Without a decimal point it is shown as bits."""
    with np.errstate(over="ignore"):
        stored = dtype.numpy.type(value)
        value = float(stored)
        if math.isfinite(value):
            short = f"{value:.5e}"
            if dtype.numpy.type(float(short)) == stored:
                return short.replace("e", "0e")
            digits = 17 if dtype is dtypes.F64 else 9
            mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
            full = (
                f"{value:.{digits}g}" if -3 <= int(exponent) < digits else f"{mantissa.rstrip('0')}E{int(exponent):+}"
            )
            if "." in full:
                return full
    return "0x" + np.asarray(stored).tobytes()[::-1].hex().upper()


def number(token: str, dtype: DType) -> Any:
    """The value of one literal. Raises `ValueError` if the type cannot hold it."""
    is_hex = "0x" in token
    if dtype.kind in ("float", "complex"):
        if not is_hex:
            return float(token)
        part = np.finfo(dtype.numpy).dtype if dtype.kind == "complex" else dtype.numpy
        if not 0 <= (bits := int(token, 16)) < 1 << 8 * part.itemsize:
            raise ValueError(f"{token} does not fit {dtype}")
        return float(np.frombuffer(bits.to_bytes(part.itemsize, "little"), part)[0])
    if token in ("true", "false"):
        return token == "true"
    if not is_hex and not token.lstrip("-").isdigit():
        raise ValueError(f"expected an integer of type {dtype}, but found {token}")
    value = int(token, 16 if is_hex else 10)
    if not dtype.is_integer:
        return value
    low, high = dtype.limits
    if not low <= value < 1 << dtype.bits:
        raise ValueError(f"{token} does not fit {dtype}")
    return value - (1 << dtype.bits) if value > high else value  # MLIR's `i8` has no sign: 255 is -1.


def from_literals(values: list[Any], dtype: DType) -> Array:
    with np.errstate(over="ignore"):
        if dtype.kind == "complex":
            return np.array(values, np.float64).view(np.complex128).astype(dtype.numpy)
        return np.array(values, dtype.numpy)


def from_bytes(raw: bytes, dtype: DType, shape: tuple[int, ...]) -> Dense:
    """A constant from little-endian bytes, which hold all the elements or one."""
    size = math.prod(shape)
    flat: Array
    if dtype is dtypes.BOOL:
        flat = np.frombuffer(raw, np.uint8)
        is_packed = len(raw) == (size + 7) // 8 != size
        flat = (np.unpackbits(flat, count=size, bitorder="little") if is_packed else flat) != 0
    elif len(raw) % dtype.numpy.itemsize:
        raise ValueError(f"{len(raw)} bytes are no whole number of {dtype} elements")
    else:
        flat = np.frombuffer(raw, dtype.numpy)
    if dtype.bits < 8:
        flat = flat << (8 - dtype.bits) >> (8 - dtype.bits)
    return from_flat(flat, dtype, shape)


def from_flat(flat: Array, dtype: DType, shape: tuple[int, ...]) -> Dense:
    if flat.size == 1:
        return Dense.splat(flat, dtype, shape)
    if flat.size != math.prod(shape):
        raise ValueError(f"found {flat.size} elements, but the type has {math.prod(shape)}")
    return Dense.of(flat.reshape(shape), dtype)


def from_tensor_proto(raw: bytes, dtype: DType, shape: tuple[int, ...]) -> Dense | None:
    """A constant from a TensorProto in text, if that holds plain numbers."""
    if not raw.startswith(TENSOR_PROTO_PREFIX) or not (dtype.is_integer or dtype in (dtypes.F32, dtypes.F64)):
        return None
    if content := _PROTO_CONTENT.search(raw):
        return from_bytes(codecs.escape_decode(content[1])[0], dtype, shape)
    values = [number(token.decode(), dtype) for token in _PROTO_VALUE.findall(raw)] or [0]
    flat, missing = from_literals(values, dtype), math.prod(shape) - len(values)
    if len(values) == 1 or missing <= 0:
        return from_flat(flat, dtype, shape)
    if missing > _MOST_IMPLIED:
        raise ValueError(f"found {len(values)} elements, but the type has {math.prod(shape)}")
    return from_flat(np.pad(flat, (0, missing), "edge"), dtype, shape)


def dense_text(dense: Dense) -> str:
    """Formats a dense attribute, without its type."""
    if dense.is_elided:
        return "dense_resource<__elided__>"
    dtype, array = dense.dtype, dense.array()
    if dtype.is_integer and dtype.name.startswith("!tf_type."):
        return _tensor_proto_text(dense, array)
    if not dense.size:
        return "dense<>"
    if dense.is_splat or _is_uniform(array):
        return f"dense<{_element_text(array.item(0), dtype)}>"
    if dense.size > _MOST_IN_DECIMAL and dtype.bits >= 8 and dtype is not dtypes.BOOL:
        return f'dense<"0x{array.tobytes().hex().upper()}">'
    return f"dense<{nested([_element_text(item, dtype) for item in array.ravel().tolist()], dense.shape, '[]')}>"


def nested(items: list[str], shape: tuple[int, ...], brackets: str) -> str:
    for size in reversed(shape):
        items = [brackets[0] + ", ".join(items[at : at + size]) + brackets[1] for at in range(0, len(items), size)]
    return items[0]


def _is_uniform(array: Array) -> bool:
    """Whether all elements have the same bits. `==` would not do: 0.0 equals -0.0, and NaN equals nothing."""
    if array.dtype.hasobject:
        return len(set(array.flat)) == 1
    first = array.flat[:1].tobytes()
    return array.flat[-1:].tobytes() == first and array.tobytes() == first * array.size


def _element_text(item: Any, dtype: DType) -> str:
    if dtype.kind == "float":
        return float_text(item, dtype)
    if dtype.kind == "complex":
        part = dtypes.F32 if dtype is dtypes.C64 else dtypes.F64
        return f"({float_text(item.real, part)},{float_text(item.imag, part)})"
    return quoted(item) if dtype.kind == "string" else str(item).lower()


def _tensor_proto_text(dense: Dense, array: Array) -> str:
    """Formats a constant as a TensorProto, since MLIR has no literals for TensorFlow's own integer types."""
    sizes = "".join(f"dim {{ size: {size} }} " for size in dense.shape)
    content = "".join(f"\\{byte:03o}" for byte in array.tobytes())
    name = dense.dtype.name.removeprefix("!tf_type.").upper()
    proto = f'dtype: DT_{name} tensor_shape {{ {sizes}}} tensor_content: "{content}"'
    return f'#tf_type<tensor_proto : "0x{(TENSOR_PROTO_PREFIX + proto.encode()).hex().upper()}">'
