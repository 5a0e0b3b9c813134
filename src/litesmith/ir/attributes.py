"""Attribute values. Most are plain Python:

| MLIR | Python |
|---|---|
| `true`, `1 : i64`, `1.0 : f32`, `"text"` | `bool`, `int`, `float`, `str` (with `surrogateescape`) or `bytes` |
| `[...]`, `{...}` | `tuple`, `dict` |
| `f32`, `tensor<2xf32>`, `dense<...>` | `DType`, `Type`, `Dense` |

The classes here cover the rest. Those that extend a Python type only remember their spelling.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from litesmith.ir.dense import Dense
from litesmith.ir.dtypes import DType


class TypedInt(int):
    """An integer that is not `i64`."""

    dtype: DType

    def __new__(cls, value: int, dtype: DType) -> TypedInt:
        self = super().__new__(cls, value)
        self.dtype = dtype
        return self


class TypedFloat(float):
    """A float that is not `f32`."""

    dtype: DType

    def __new__(cls, value: float, dtype: DType) -> TypedFloat:
        self = super().__new__(cls, value)
        self.dtype = dtype
        return self


class DenseArray(tuple[Any, ...]):
    """`array<i32: 1, 2>`"""

    dtype: DType

    def __new__(cls, values: Iterable[Any], dtype: DType) -> DenseArray:
        self = super().__new__(cls, values)
        self.dtype = dtype
        return self


class EnumCase(str):
    """`#tfl<mirror_pad_attr REFLECT>`, which equals `"REFLECT"`."""

    dialect: str
    enum: str

    def __new__(cls, case: str, dialect: str, enum: str) -> EnumCase:
        self = super().__new__(cls, case)
        self.dialect, self.enum = dialect, enum
        return self


class SymbolRef(str):
    """`@name`"""

    __slots__ = ()


class ShapeAttr(NamedTuple):
    """`#tf_type.shape<1x?>`: -1 is an unknown size, and None an unknown rank."""

    sizes: tuple[int, ...] | None


class Struct(NamedTuple):
    """`#stablehlo.gather<offset_dims = [1], index_vector_dim = 1>`, whose `name` is `stablehlo.gather`."""

    name: str
    fields: dict[str, Any]


class Verbatim(NamedTuple):
    """An attribute that litesmith does not interpret. It is printed as it was read."""

    text: str


UNIT = Verbatim("unit")


def string_bytes(value: str | bytes) -> bytes:
    """Returns the bytes of a string attribute, which need not be valid UTF-8."""
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def attribute_key(value: Any) -> Hashable:
    """Returns a hashable key that is equal for attributes that are known to be equal."""
    if isinstance(value, (str, int)):
        return value
    if isinstance(value, Dense):
        return value.key()
    if isinstance(value, dict):
        return frozenset((name, attribute_key(item)) for name, item in value.items())
    if isinstance(value, (tuple, list)):
        return tuple(map(attribute_key, value))
    key: Hashable = value.hex() if isinstance(value, float) else value  # Tells -0.0 from 0.0.
    return key
