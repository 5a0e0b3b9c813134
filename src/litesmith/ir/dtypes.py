"""Element types. Each has one instance, so `is` compares them; only handles with subtypes need `==`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from litesmith.ir.types import Type

Array: TypeAlias = "np.ndarray[Any, Any]"
Kind: TypeAlias = Literal["bool", "int", "uint", "float", "complex", "string", "resource", "variant", "opaque"]

_by_name: dict[str, DType] = {}
_by_numpy_name: dict[str, DType] = {}


class DType:
    """An element type, named as MLIR spells it."""

    __slots__ = ("_numpy", "bits", "is_float", "is_integer", "kind", "name", "numpy_name", "subtypes")

    def __init__(self, name: str, kind: Kind, bits: int, numpy_name: str, subtypes: tuple[Type, ...] = ()) -> None:
        self.name = name
        self.kind = kind
        self.bits = bits
        self.numpy_name = numpy_name
        self.subtypes = subtypes
        self.is_float = kind == "float"
        self.is_integer = kind in ("int", "uint")
        self._numpy: np.dtype[Any] | None = None

    @property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy type. Integers under 8 bits take a byte each, and strings are objects of type `bytes`."""
        if self._numpy is None:
            if self.numpy_name.startswith(("bfloat", "float8", "float4")):
                import ml_dtypes  # Slow to import, and few models need it.

                self._numpy = np.dtype(getattr(ml_dtypes, self.numpy_name))
            else:
                self._numpy = np.dtype(self.numpy_name)
        return self._numpy

    @property
    def is_handle(self) -> bool:
        return self.kind in ("resource", "variant")

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        half = 1 << (self.bits - 1)
        return (-half, half - 1) if self.kind == "int" else (0, 2 * half - 1)

    def holding(self, *subtypes: Type) -> DType:
        """Returns this handle type with its subtypes: `RESOURCE.holding(tensor<4xf32>)`."""
        return DType(self.name, self.kind, self.bits, self.numpy_name, subtypes) if subtypes else named(self.name)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, DType) and (self.name, self.subtypes) == (other.name, other.subtypes)
        )

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"{self.name}<{', '.join(map(str, self.subtypes))}>" if self.subtypes else self.name


def _define(name: str, kind: Kind, bits: int, numpy_name: str) -> DType:
    dtype = _by_name[name] = DType(name, kind, bits, numpy_name)
    _by_numpy_name.setdefault(numpy_name, dtype)
    return dtype


def named(name: str) -> DType:
    """Returns the type with this MLIR spelling. An unknown spelling gives an opaque type, which only passes through."""
    return _by_name.get(name) or _define(name, "opaque", 0, "object")


@functools.cache
def from_numpy(dtype: np.dtype[Any]) -> DType:
    return STRING if dtype.kind in "OSU" else _by_numpy_name[dtype.name]


BOOL = _define("i1", "bool", 8, "bool")
I8 = _define("i8", "int", 8, "int8")
I16 = _define("i16", "int", 16, "int16")
I32 = _define("i32", "int", 32, "int32")
I64 = _define("i64", "int", 64, "int64")
U8 = _define("ui8", "uint", 8, "uint8")
U16 = _define("ui16", "uint", 16, "uint16")
U32 = _define("ui32", "uint", 32, "uint32")
U64 = _define("ui64", "uint", 64, "uint64")
I2 = _define("i2", "int", 2, "int8")
I4 = _define("i4", "int", 4, "int8")
U4 = _define("ui4", "uint", 4, "uint8")
F16 = _define("f16", "float", 16, "float16")
BF16 = _define("bf16", "float", 16, "bfloat16")
F32 = _define("f32", "float", 32, "float32")
F64 = _define("f64", "float", 64, "float64")
F8E4M3 = _define("f8E4M3FN", "float", 8, "float8_e4m3fn")
F8E5M2 = _define("f8E5M2", "float", 8, "float8_e5m2")
C64 = _define("complex<f32>", "complex", 64, "complex64")
C128 = _define("complex<f64>", "complex", 128, "complex128")
STRING = _define("!tf_type.string", "string", 0, "object")
RESOURCE = _define("!tf_type.resource", "resource", 0, "object")
VARIANT = _define("!tf_type.variant", "variant", 0, "object")
QINT8 = _define("!tf_type.qint8", "int", 8, "int8")
QUINT8 = _define("!tf_type.quint8", "uint", 8, "uint8")
QINT16 = _define("!tf_type.qint16", "int", 16, "int16")
QUINT16 = _define("!tf_type.quint16", "uint", 16, "uint16")
QINT32 = _define("!tf_type.qint32", "int", 32, "int32")

WIDENED = {F16: F32, BF16: F32, F64: F32, C128: C64}
"""The type in which LiteRT computes each float type that it has no kernels for."""
