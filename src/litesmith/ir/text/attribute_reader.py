"""Reads attributes and locations."""

from __future__ import annotations

import re
from typing import Any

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
)
from litesmith.ir.dense import Dense
from litesmith.ir.location import NOWHERE, Frame, Location
from litesmith.ir.text import elements
from litesmith.ir.text.scanner import Malformed
from litesmith.ir.text.spellings import CONVOLUTION_ROLES, ConstBytes, FunctionRef
from litesmith.ir.text.type_reader import TypeReader
from litesmith.ir.types import OpaqueType, Type

_NUMBER = re.compile(r"-?(?:0x[0-9a-fA-F]+|\d+(?:\.\d*(?:[eE][-+]?\d+)?)?)")
_ELEMENT = re.compile(_NUMBER.pattern + "|true|false")
_FLAT_ROW = re.compile(rf"\[\s*+(?:{_ELEMENT.pattern})(?:\s*+,\s*+(?:{_ELEMENT.pattern}))*+\s*\]")
_FLAT_DICTIONARY = re.compile(r'\{(?:[^{}"/]{1,200}+|"[^"\\]{0,200}+"){0,40}+\}')
_SYMBOL = re.compile(r"[\w$.-]+")
_NESTED_SYMBOLS = re.compile(r"(?:::@[\w$.-]+)+")
_DIALECT_ATTRIBUTE = re.compile(r"#([\w$.-]+)")
_ENUM_CASE = re.compile(r"<\s*(\w+)\s+(\w+)\s*>")
_TAGGED_BYTES = re.compile(r'<\s*(const_bytes|tensor_proto)\s*:\s*"0x([0-9a-fA-F]*+)"\s*>')
_TEXT_AS_BYTES = re.compile(r"<\s*const_bytes\s*:")
_SHAPE = re.compile(r"<\s*(\*|(?:(?:\d+|\?)x?)*+)\s*>")
_AXIS_ROLE = re.compile(r"\d+|[bfio?]")
_LINE_AND_COLUMN = re.compile(r":\s*(\d{1,18})(?::(\d{1,18}))?(?:\s+to\s+\d*:\d+)?")
_RESOURCE = re.compile(r'"?([\w$.-]+)"?\s*:\s*"0x[0-9a-fA-F]{8}([0-9a-fA-F]*+)"')  # The first word is an alignment.


class AttributeReader(TypeReader):
    def __init__(self, text: str, file: str, first_line: int) -> None:
        super().__init__(text, file, first_line)
        self._dictionaries: dict[str, dict[str, Any]] = {}
        start = text.find("{-#")
        self._resources = {found[1]: found for found in _RESOURCE.finditer(text, start)} if start >= 0 else {}

    def dictionary(self) -> dict[str, Any]:
        """Reads `{name = value, flag}`, if that is next. Most repeat an earlier op's, so they are cached by text."""
        if not self.sees("{") or self.sees("{-#"):
            return {}
        start = self.position
        flat = _FLAT_DICTIONARY.match(self.text, start)
        if flat and flat[0] in self._dictionaries:
            self.move_to(flat.end())
            return dict(self._dictionaries[flat[0]])
        entries = self.enclosed("{}", self._entry)
        attrs = dict(entries)
        if len(attrs) != len(entries):
            raise Malformed("duplicate key in a dictionary of attributes", start)
        if flat and "dense_resource" not in flat[0]:  # Two elided constants are not known to be equal.
            self._dictionaries[flat[0]] = dict(attrs)
        return attrs

    def _entry(self) -> tuple[str, Any]:
        return self.name(), self.attribute() if self.take("=") else UNIT

    def symbol(self) -> SymbolRef:
        self.expect("@")
        return SymbolRef(self.string() if self.sees('"') else self.require(_SYMBOL, "a symbol's name")[0])

    def attribute(self) -> Any:
        start = self.position
        try:
            return self._attribute()
        except (ValueError, OverflowError) as error:
            raise Malformed(str(error), start) from None

    def _attribute(self) -> Any:
        start = self.position
        if found := self.match(_NUMBER):
            return self._number(found[0])
        match self.text[start : start + 1]:
            case '"':
                return self._text()
            case "[":
                return tuple(self.enclosed("[]", self.attribute))
            case "{":
                return self.dictionary()
            case "(":
                return self.function_type()
            case "#":
                return self._dialect_attribute()
            case "@":
                symbol = self.symbol()
                nested = self.match(_NESTED_SYMBOLS)
                return Verbatim(self.text[start : nested.end()]) if nested else symbol
        if self.sees_type():
            type = self.type()
            return type.dtype if isinstance(type, OpaqueType) else type
        return self._named_attribute()

    def _named_attribute(self) -> Any:
        start = self.position
        match word := self.next_word():
            case "true" | "false":
                return self.take(word) and word == "true"
            case "loc":
                return self.location()
            case "array":
                return self._array()
            case "dense" | "dense_resource":
                return self._dense()
            case "unit" | "sparse" | "affine_map" | "affine_set" | "strided":
                self.take(word)
                return self._verbatim(word + self.angled())
        raise Malformed("expected an attribute's value", start)

    def _verbatim(self, text: str) -> Verbatim:
        return Verbatim(f"{text} : {self.type()}" if self.take(":") else text)

    def _text(self) -> str:
        text = self.string()
        if self.take(":"):
            self.type()
        return text

    def _number(self, token: str) -> Any:
        dtype = self.type().dtype if self.take(":") else dtypes.F64 if "." in token else dtypes.I64
        if dtype.kind == "opaque" and "." in token:
            return Verbatim(f"{token} : {dtype}")
        value = elements.number(token, dtype)
        if dtype.is_float:
            value = float(elements.from_literals([value], dtype)[0])
            return value if dtype is dtypes.F32 else TypedFloat(value, dtype)
        if dtype is dtypes.BOOL:
            return bool(value)
        return value if dtype is dtypes.I64 else TypedInt(value, dtype)

    def _array(self) -> DenseArray:
        self.expect("array", "<")
        dtype = self.type().dtype
        tokens = self.separated(self._element_token) if self.take(":") else []
        self.expect(">")
        return DenseArray([elements.number(token, dtype) for token in tokens], dtype)

    def _element_token(self) -> str:
        return self.require(_ELEMENT, "a number")[0]

    def _dense(self) -> Dense | Verbatim:
        """Reads `dense<...> : type`. The elements are parsed after the type, which says what they mean."""
        keyword = self.word()
        start = self.position
        body = self.angled()
        self.expect(":")
        type = self.type()
        if not type.is_static:
            raise Malformed(f"a constant needs a static shape, not {type}", start)
        if type.dtype.numpy.hasobject and type.dtype is not dtypes.STRING:
            return Verbatim(f"{keyword}{body} : {type}")
        if keyword == "dense_resource":
            blob = self._resources.get(body[1:-1].strip('" '))
            if blob is None:
                return Dense(type.dtype, type.static_shape)
            return elements.from_bytes(bytes.fromhex(blob[2]), type.dtype, type.static_shape)
        resume, self.position = self.position, start
        self.expect("<")
        dense = self._elements(type)
        self.expect(">")
        self.position = resume
        return dense

    def _elements(self, type: Type) -> Dense:
        dtype, shape = type.dtype, type.static_shape
        if self.sees('"0x') and dtype is not dtypes.STRING:
            return elements.from_bytes(bytes.fromhex(self.string()[2:]), dtype, shape)
        literals: list[Any] = []
        found = () if self.sees(">") else self._literals(literals, dtype)
        if found and found != shape and (type.size or literals):
            raise ValueError(f"the elements have the shape {list(found)}, but the type has {list(shape)}")
        return elements.from_flat(elements.from_literals(literals, dtype), dtype, shape)

    def _literals(self, into: list[Any], dtype: dtypes.DType) -> tuple[int, ...]:
        """Reads one element or nested lists of them, and gives their shape."""
        if dtype.kind not in ("string", "complex") and (row := self.match(_FLAT_ROW)):
            tokens = row[0][1:-1].split(",")
            into += [elements.number(token.strip(), dtype) for token in tokens]
            return (len(tokens),)
        if self.sees("["):
            shapes = self.enclosed("[]", lambda: self._literals(into, dtype))
            if len(set(shapes)) > 1:
                raise ValueError("the rows of a constant differ in length")
            return (len(shapes), *(shapes[0] if shapes else ()))
        if dtype is dtypes.STRING:
            into.append(self.string_bytes())
        elif dtype.kind == "complex":
            real, imaginary = self.enclosed("()", self._element_token)
            into += [elements.number(real, dtype), elements.number(imaginary, dtype)]
        else:
            into.append(elements.number(self._element_token(), dtype))
        return ()

    def _dialect_attribute(self) -> Any:
        start = self.position
        name = self.require(_DIALECT_ATTRIBUTE, "an attribute's name")[1]
        if not self.sees("<"):
            return Verbatim(f"#{name}") if "." in name else self.alias(f"#{name}", self.attribute, start)
        if "." not in name and (case := self.match(_ENUM_CASE)):
            return EnumCase(case[2], name, case[1])
        if tagged := self.match(_TAGGED_BYTES):
            return self._tagged_bytes(name, tagged)
        if self.match(_TEXT_AS_BYTES):
            raw = ConstBytes(self.string_bytes())
            self.expect(">")
            return raw
        if name == "tf_type.shape":
            sizes = self.require(_SHAPE, "a shape such as <2x?>")[1]
            return ShapeAttr(
                None if sizes == "*" else tuple(map(int, sizes.replace("?", "-1").replace("x", " ").split()))
            )
        body = self.position
        try:
            return self._structured(name)
        except Malformed:
            if name.endswith("hlo.conv"):
                raise
            self.position = body
            return self._verbatim(f"#{name}{self.angled()}")

    def _tagged_bytes(self, dialect: str, tagged: re.Match[str]) -> Any:
        raw = bytes.fromhex("0" * (len(tagged[2]) % 2) + tagged[2])
        if tagged[1] == "const_bytes":
            return ConstBytes(raw)
        self.expect(":")
        type = self.type()
        dense = elements.from_tensor_proto(raw, type.dtype, type.static_shape) if type.is_static else None
        return dense or Verbatim(f"#{dialect}{tagged[0]} : {type}")

    def _structured(self, name: str) -> Struct | FunctionRef:
        self.expect("<")
        value: Struct | FunctionRef
        if name == "tf_type.func":
            symbol = self.symbol() if self.sees("@") else self.string()
            self.expect(",")
            value = FunctionRef(symbol, self.dictionary())
        elif name.endswith("hlo.conv") and not self.take_word("raw"):
            value = Struct(name, self.convolution_axes())
        else:
            value = Struct(name, self.fields())
        self.expect(">")
        return value

    def fields(self) -> dict[str, Any]:
        """`a = 1, b = [2], c = WORD`, up to a `>`."""
        fields = {}
        while not self.sees(">"):
            key = self.word()
            self.expect("=")
            is_keyword = self.next_word().isupper()
            fields[key] = Verbatim(self.word()) if is_keyword else self.attribute()
            if not self.take(","):
                break
        return fields

    def convolution_axes(self) -> dict[str, Any]:
        """`[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`"""
        fields: dict[str, Any] = {}
        for (operand, letters), separator in zip(CONVOLUTION_ROLES, ("x", "->", ""), strict=True):
            start = self.position
            roles = self.enclosed("[]", lambda: self.require(_AXIS_ROLE, "an axis's letter or number")[0])
            spatial = [str(index) for index in range(len(roles) - roles.count("?") - 2)]
            if sorted(role for role in roles if role != "?") != sorted([*letters, *spatial]):
                raise Malformed(f"expected each of {', '.join([*letters, *spatial])} once", start)
            fields |= {f"{operand}_{role}_dimension": roles.index(letter) for letter, role in letters.items()}
            fields[f"{operand}_spatial_dimensions"] = tuple(map(roles.index, spatial))
            self.expect(separator)
        return fields

    def location(self) -> Location | None:
        """`loc(...)`, if that is next."""
        if not self.take("loc("):
            return None
        location = self._location()
        self.expect(")")
        return location

    def _location(self) -> Location:
        start = self.position
        if self.sees("#"):
            aliased = self._dialect_attribute()
            if not isinstance(aliased, Location):
                raise Malformed("expected a location", start)
            return aliased
        if self.take_word("unknown"):
            return NOWHERE
        if self.take_word("callsite"):
            self.expect("(")
            callee = self._location()
            self.expect("at")
            caller = self._location()
            self.expect(")")
            return Location(callee.name, callee.frames + caller.frames, callee.source_op)
        if self.take_word("fused"):
            self.angled()
            return _fuse(self.enclosed("[]", self._location))
        name = self.string()
        if place := self.match(_LINE_AND_COLUMN):
            return Location(frames=(Frame(name, int(place[1]), int(place[2] or 0)),))
        frames = self.enclosed("()", self._location)[0].frames if self.sees("(") and not self.sees("()") else ()
        return Location(name, frames)


def _fuse(parts: list[Location]) -> Location:
    """Fuses locations. TensorFlow's importer writes a single node as `fused["Conv2D:", "the/node"]`."""
    if len(parts) == 2 and parts[0].name.endswith(":"):
        return Location(parts[1].name, parts[1].frames, parts[0].name[:-1])
    return parts[0].fused_with(*parts[1:]) if parts else NOWHERE
