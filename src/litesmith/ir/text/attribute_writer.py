"""Writes types, attributes and locations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from litesmith.ir import dtypes
from litesmith.ir.attributes import (
    UNIT,
    DenseArray,
    EnumCase,
    ShapeAttr,
    Struct,
    SymbolRef,
    TypedFloat,
    TypedInt,
    Verbatim,
    string_bytes,
)
from litesmith.ir.dense import Dense
from litesmith.ir.dtypes import DType
from litesmith.ir.location import Location
from litesmith.ir.quantization import Quantization
from litesmith.ir.text.elements import dense_text, float_text, nested, quoted
from litesmith.ir.text.scanner import WORD
from litesmith.ir.text.spellings import CONVOLUTION_ROLES, ConstBytes, FunctionRef, FunctionType
from litesmith.ir.types import Type

_SPELLING = re.compile(r"(\w+)<(\w+)>")


def name_text(name: str) -> str:
    return name if name.isascii() and WORD.fullmatch(name) else quoted(name)


class AttributeWriter:
    def __init__(self, elide_above: int | None = None) -> None:
        self._elide_above = elide_above
        self._types: dict[int, tuple[Type, str]] = {}  # By identity: hashing a type costs as much as writing it.

    def type(self, type: Type) -> str:
        known = self._types.get(id(type))
        if known is None:
            text = repr(type)
            if type.quant:
                text = f"{text[: text.index('!')]}{_quantization(type.quant, type.sizes or ())}>"
            known = self._types[id(type)] = type, text
        return known[1]

    def types(self, types: Iterable[Type]) -> str:
        return ", ".join(map(self.type, types))

    def function_type(self, inputs: Iterable[Type], results: Iterable[Type]) -> str:
        texts = [self.type(type) for type in results]
        is_bare = len(texts) == 1 and texts[0][0] != "("
        return f"({self.types(inputs)}) -> " + (texts[0] if is_bare else f"({', '.join(texts)})")

    def dictionary(self, attrs: Mapping[str, Any], spellings: Mapping[str, str] | None = None) -> str:
        entries = []
        for key in sorted(attrs):
            value = attrs[key]
            if isinstance(value, Verbatim) and value == UNIT:
                entries.append(name_text(key))
            elif value is not None:
                entries.append(f"{name_text(key)} = {self.attribute(value, spellings.get(key) if spellings else None)}")
        return "{" + ", ".join(entries) + "}"

    def attribute(self, value: Any, spelling: str | None = None, *, bare: bool = False) -> str:
        """Formats an attribute. `spelling` comes from the op's declaration; `bare` leaves out `: i64`, as lists do."""
        if spelling and (tagged := _SPELLING.fullmatch(spelling)):
            value, spelling = _respelled(value, tagged[1], tagged[2]), None
        match value:
            case bool():
                return "true" if value else "false"
            case int() | float():
                return _number(value, spelling, bare)
            case str() | bytes():
                return self._text(value)
            case Dense():
                is_elided = self._elide_above is not None and value.size > self._elide_above and not value.is_splat
                return f"{dense_text(Dense(value.dtype, value.shape) if is_elided else value)} : {value.type}"
            case tuple() | list():
                return self._record(value) or f"[{', '.join(self.attribute(v, spelling, bare=True) for v in value)}]"
            case dict():
                return self.dictionary(value)
            case Type():
                return self.type(value)
            case DType():
                return repr(value)
            case Location():
                return location_text(value)
            case np.generic():
                return self.attribute(value.item(), spelling, bare=bare)
        raise TypeError(f"{value!r} is no MLIR attribute")

    def _text(self, value: str | bytes) -> str:
        match value:
            case EnumCase():
                return f"#{value.dialect}<{value.enum} {value}>"
            case FunctionRef():
                return f"#tf_type.func<{'@' * bool(value)}{name_text(value)}, {self.dictionary(value.attrs)}>"
            case SymbolRef():
                return f"@{name_text(value)}"
            case ConstBytes():
                return f'#tfl<const_bytes : "0x{value.hex().upper()}">'
        return quoted(value)

    def _record(self, value: tuple[Any, ...] | list[Any]) -> str | None:
        """Formats the attributes that are tuples in Python but not lists in MLIR. Returns None for any other."""
        match value:
            case Verbatim(text):
                return text
            case DenseArray():
                items = (float_text(v, value.dtype) if value.dtype.is_float else str(v).lower() for v in value)
                return f"array<{value.dtype}{': ' * bool(value)}{', '.join(items)}>"
            case ShapeAttr(sizes):
                shape = "*" if sizes is None else "x".join("?" if size < 0 else str(size) for size in sizes)
                return f"#tf_type.shape<{shape}>"
            case Struct(name, fields) if name.endswith("hlo.conv"):
                return f"#{name}<{_convolution_axes(fields)}>"
            case Struct(name, fields):
                return f"#{name}<{', '.join(f'{k} = {self.attribute(v, bare=True)}' for k, v in fields.items())}>"
            case FunctionType(inputs, results):
                return self.function_type(inputs, results)
        return None


def _respelled(value: Any, dialect: str, tag: str) -> Any:
    is_list = type(value) in (tuple, list)
    if dialect == "array":
        return DenseArray(value, dtypes.named(tag)) if is_list else value
    if tag == "const_bytes" and isinstance(value, (str, bytes)):
        return ConstBytes(string_bytes(value))
    if is_list:
        return tuple(_respelled(item, dialect, tag) for item in value)
    return EnumCase(value, dialect, tag) if isinstance(value, str) else value


def _number(value: float, spelling: str | None, bare: bool) -> str:
    if spelling:
        dtype = dtypes.named(spelling)
    elif isinstance(value, (TypedInt, TypedFloat)):
        dtype = value.dtype
    else:
        dtype = dtypes.I64 if isinstance(value, int) else dtypes.F32
    text = float_text(value, dtype) if dtype.is_float else str(int(value))
    return text if bare and dtype is dtypes.I64 else f"{text} : {dtype}"


def _convolution_axes(fields: dict[str, Any]) -> str:
    layouts = []
    for operand, letters in CONVOLUTION_ROLES:
        roles = {axis: str(index) for index, axis in enumerate(fields.get(f"{operand}_spatial_dimensions", ()))}
        roles |= {fields.get(f"{operand}_{role}_dimension", 0): letter for letter, role in letters.items()}
        layouts.append(f"[{', '.join(roles.get(axis, '?') for axis in range(max(roles) + 1))}]")
    return "{}x{}->{}".format(*layouts)


def _quantization(quant: Quantization, sizes: tuple[int, ...]) -> str:
    """Formats a quantized type exactly as MLIR does. Block sizes are derived from the tensor's `sizes`."""
    storage = str(quant._replace(scales=(1.0,), zero_points=(0,))).partition(f":{quant.expressed}")[0]
    pairs = [
        float_text(scale, dtypes.F64) + (f":{zero_point}" if zero_point else "")
        for scale, zero_point in zip(quant.scales, quant.zero_points, strict=True)
    ]
    if quant.block_size:
        blocks = ", ".join(f"{axis}:{size}" for axis, size in enumerate([1] * (len(sizes) - 1) + [quant.block_size]))
        grid = (*sizes[:-1], -(-sizes[-1] // quant.block_size))
        return f"{storage}:{quant.expressed}:{{{blocks}}}, {nested(pairs, grid, '{}')}>"
    if quant.axis is not None:
        return f"{storage}:{quant.expressed}:{quant.axis}, {{{','.join(pairs)}}}>"
    return f"{storage}:{quant.expressed}, {pairs[0]}>"


def location_text(location: Location) -> str:
    parts = [_origin(origin) for origin in location.origins()]
    return f"loc({parts[0]})" if len(parts) == 1 else f"loc(fused[{', '.join(parts)}])"


def _origin(location: Location) -> str:
    text = ""
    for frame in reversed(location.frames):
        place = f"{quoted(frame.file)}:{max(frame.line, 0)}:{max(frame.column, 0)}"
        text = f"callsite({place} at {text})" if text else place
    if location.name:
        text = quoted(location.name) + (f"({text})" if text else "")
    text = text or "unknown"
    return f"fused[{quoted(location.source_op + ':')}, {text}]" if location.source_op else text
