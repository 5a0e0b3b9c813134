"""A table-driven FlatBuffers codec.

The `flatbuffers` package builds back to front, one Python call for each field. This encoder goes front to back with one
`struct` call for each table, so the tables come first in the file and weights can be streamed after them.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Row: TypeAlias = Mapping[str, Any]
"""The fields of one table, by name. One that is missing or None has its default."""

_LEAST_POOLED = 8
_OFFSET = struct.Struct("<I")


class Field(NamedTuple):
    """A field's type. `code` is the `struct` letter of a scalar, or of a vector's elements."""

    kind: Literal["scalar", "vector", "bytes", "string", "table", "tables", "union"]
    code: str = "I"
    default: Any = None
    cases: tuple[str, ...] = ()  # An enum's names, by number.
    table: Table | None = None


class Table:
    """A table's type. The order of the fields gives their numbers."""

    __slots__ = ("fields", "numbers")

    def __init__(self, **fields: Field) -> None:
        self.fields = fields
        self.numbers = {name: number for number, name in enumerate(fields)}


def scalar(code: str, default: float = 0) -> Field:
    return Field("scalar", code, default)


def enum(*cases: str, default: str = "", code: str = "b") -> Field:
    return Field("scalar", code, default or cases[0], cases)


def vector(code: str) -> Field:
    return Field("vector", code)


def table(of: Table) -> Field:
    return Field("table", table=of)


def tables(of: Table) -> Field:
    return Field("tables", table=of)


BOOL = scalar("?", False)
INT = scalar("i")
UINT = scalar("I")
LONG = scalar("q")
ULONG = scalar("Q")
FLOAT = scalar("f", 0.0)
INTS = vector("i")
LONGS = vector("q")
FLOATS = vector("f")
BYTES = Field("bytes", "B")
STRING = Field("string", "B")
TAG = scalar("B")
UNION = Field("union")
"""Follows its `TAG`. To encode one, give a `(Table, Row)` pair."""


class Slot:
    """A placeholder for a field that is patched later. The encoder records its position."""

    __slots__ = ("position",)
    position: int


class _Layout(NamedTuple):
    """How a table with a given set of fields is laid out. Such tables share one vtable."""

    vtable: int
    packer: struct.Struct
    members: list[tuple[str, Field, int]]
    alignment: int


def encode(root: Table, row: Row, identifier: bytes) -> bytearray:
    encoder = _Encoder(bytearray(4) + identifier)
    _OFFSET.pack_into(encoder.out, 0, encoder.table(root, row))
    encoder.write_pool()
    return encoder.out


def _packed(code: str, values: Sequence[float]) -> bytes:
    return struct.pack(f"<I{len(values)}{code}", len(values), *values)


class _Encoder:
    def __init__(self, out: bytearray) -> None:
        self.out = out
        self.layouts: dict[tuple[Table, tuple[str, ...]], _Layout] = {}
        self._pool: dict[
            tuple[str, bytes], list[int]
        ] = {}  # Each long vector, and the offsets that are to point to it.

    def table(self, table: Table, row: Row) -> int:
        fields = table.fields
        present = tuple([name for name, value in row.items() if value is not None and value != fields[name].default])
        layout = self.layouts.get((table, present)) or self._lay_out(table, present)
        start = self._align(layout.alignment)
        scalars: list[float] = [start - layout.vtable]
        children = []
        for name, field, offset in layout.members:
            value = row[name]
            if type(value) is Slot:
                value.position = start + offset
                scalars.append(0)
            elif field.kind == "scalar":
                scalars.append(field.cases.index(value) if field.cases else value)
            else:
                children.append((start + offset, field, value))
                scalars.append(0)
        self.out += layout.packer.pack(*scalars)
        for position, field, value in children:
            if field.kind == "vector" and len(value) >= _LEAST_POOLED:
                self._pool.setdefault((field.code, _packed(field.code, value)), []).append(position)
            else:
                _OFFSET.pack_into(self.out, position, self._child(field, value) - position)
        return start

    def write_pool(self) -> None:
        """Appends each distinct long vector once. Many tensors have the same zero points, and some the same scales."""
        for (code, data), positions in self._pool.items():
            start = self._vector(code, data)
            for position in positions:
                _OFFSET.pack_into(self.out, position, start - position)

    def _vector(self, code: str, data: bytes) -> int:
        start = self._align(8 if code in "qQ" else 4)
        self.out += data
        return start

    def _child(self, field: Field, value: Any) -> int:
        if field.kind == "vector":
            start = self._vector(field.code, _packed(field.code, value))
        elif field.kind in ("string", "bytes"):
            data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
            start = self._align(4)
            self.out += _OFFSET.pack(len(data)) + data + b"\0"
        elif field.table is None:
            start = self.table(*value)
        elif field.kind == "table":
            start = self.table(field.table, value)
        else:
            start = self._align(4)
            self.out += _OFFSET.pack(len(value)) + bytes(4 * len(value))
            for position, row in zip(range(start + 4, len(self.out), 4), value, strict=True):
                _OFFSET.pack_into(self.out, position, self.table(field.table, row) - position)
        return start

    def _align(self, alignment: int) -> int:
        """Pads the output so that the data after the next 4-byte length or vtable offset is aligned."""
        self.out += bytes(-(len(self.out) + 4) % alignment)
        return len(self.out)

    def _lay_out(self, table: Table, present: tuple[str, ...]) -> _Layout:
        codes = {name: field.code if (field := table.fields[name]).kind == "scalar" else "I" for name in present}
        offsets = [0] * (1 + max((table.numbers[name] for name in present), default=-1))
        members, size, letters = [], 4, "<i"
        for name in sorted(present, key=lambda name: -struct.calcsize(codes[name])):
            offsets[table.numbers[name]] = size
            members.append((name, table.fields[name], size))
            size += struct.calcsize(codes[name])
            letters += codes[name]
        vtable = self._align(2)
        self.out += struct.pack(f"<{2 + len(offsets)}H", 4 + 2 * len(offsets), size, *offsets)
        layout = _Layout(vtable, struct.Struct(letters), members, 8 if "q" in letters.lower() else 4)
        self.layouts[table, present] = layout
        return layout


class DamagedError(ValueError):
    """The bytes are no well-formed flatbuffer."""


class View:
    """A table in a buffer, read a field at a time. Every read is checked against the buffer's bounds."""

    __slots__ = ("_data", "_offsets", "_start", "table")

    def __init__(self, data: memoryview, start: int, table: Table) -> None:
        self._data = data
        self._start = start
        self.table = table
        vtable = start - self._unpack("<i", start)[0]
        self._offsets = self._unpack(f"<{max(0, self._unpack('<H', vtable)[0] - 4) // 2}H", vtable + 4)

    @staticmethod
    def root(data: memoryview, table: Table) -> View:
        return View(data, int.from_bytes(data[:4], "little"), table)

    @staticmethod
    def empty(table: Table) -> View:
        """A table whose fields all have their defaults."""
        return View.root(memoryview(encode(table, {}, b"")), table)

    def __getitem__(self, name: str) -> Any:
        """A scalar, an enum's case, a string, a tuple, bytes (not copied), a view or a list of views."""
        field = self.table.fields[name]
        if field.kind == "scalar":
            position = self.position(name)
            if position is None:
                return field.default
            (value,) = self._unpack("<" + field.code, position)
            if field.cases and not 0 <= value < len(field.cases):
                raise DamagedError(f"the field {name} has the unknown value {value}")
            return field.cases[value] if field.cases else value
        if field.kind == "table":
            assert field.table is not None
            return self.member(name, field.table)
        start, count = self.span(name)
        if field.kind == "vector":
            return tuple(np.frombuffer(self._data, "<" + field.code, count, start).tolist())
        if field.table is not None:
            return [View(self._data, self._follow(start + 4 * index), field.table) for index in range(count)]
        data = self._data[start : start + count]
        return str(data, "utf-8", "surrogateescape") if field.kind == "string" else data

    @property
    def has_unknown_fields(self) -> bool:
        """Whether the table sets a field that a later schema has added."""
        return any(self._offsets[len(self.table.fields) :])

    def span(self, name: str) -> tuple[int, int]:
        """Where a vector's elements start in the buffer, and how many there are."""
        position = self.position(name)
        if position is None:
            return 0, 0
        start = self._follow(position) + 4
        (count,) = self._unpack("<I", start - 4)
        if start + count * struct.calcsize(self.table.fields[name].code) > len(self._data):
            raise DamagedError("data runs past the end of the file")
        return start, count

    def member(self, name: str, table: Table) -> View | None:
        """Returns the table in a field, read as the type `table`."""
        position = self.position(name)
        return None if position is None else View(self._data, self._follow(position), table)

    def position(self, name: str) -> int | None:
        """Where a field is in the buffer; None if it is left out."""
        number = self.table.numbers[name]
        return self._start + self._offsets[number] if number < len(self._offsets) and self._offsets[number] else None

    def _follow(self, position: int) -> int:
        return position + int(self._unpack("<I", position)[0])

    def _unpack(self, layout: str, position: int) -> Sequence[Any]:
        if not 0 <= position <= len(self._data) - struct.calcsize(layout):
            raise DamagedError("an offset points outside the file")
        return struct.unpack_from(layout, self._data, position)
