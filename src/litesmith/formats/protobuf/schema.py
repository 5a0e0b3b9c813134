"""Protobuf messages that are built from a table, in a pool of their own.

So they can share a process with a framework's, and need no generated code. Fields that a table leaves out are kept
as unknown fields.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from litesmith.formats.memory import require_memory
from litesmith.formats.protobuf.wire import damaged

Message: TypeAlias = Any
"""The classes exist only at run time."""

_PARSED_BYTES_PER_BYTE = 4


class Schema:
    """The messages of one format.

    In `table`, a semicolon separates messages, each of which is a name and fields. A field is `number=name:type`.
    `*` after the type repeats it; `?` puts it in the message's one `oneof`, which is named `kind`.
    """

    def __init__(self, name: str, table: str, enums: Mapping[str, Mapping[str, int]] | None = None) -> None:
        self._name, self._table, self._enums = name, table, enums or {}
        self._class_of = functools.cache(self._build_class)

    def new(self, kind: str, /, **fields: object) -> Message:
        """Creates a message. Nested messages may be given as dicts."""
        return self._class_of(kind)(**fields)

    def parse(self, kind: str, data: bytes) -> Message:
        try:
            return self._class_of(kind).FromString(data)
        except DecodeError:
            require_memory(_PARSED_BYTES_PER_BYTE * len(data))
            raise damaged() from None

    def _build_class(self, kind: str) -> Message:
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"litesmith.{self._name}.{kind}"))

    @functools.cached_property
    def _pool(self) -> descriptor_pool.DescriptorPool:
        file = descriptor_pb2.FileDescriptorProto(
            name=f"litesmith/{self._name}.proto", package=f"litesmith.{self._name}", syntax="proto3"
        )
        for enum_name, values in self._enums.items():
            enum = file.enum_type.add(name=enum_name)
            for name, number in values.items():
                enum.value.add(name=name, number=number)
        for definition in self._table.split(";"):
            name, *fields = definition.split()
            message = file.message_type.add(name=name)
            if "?" in definition:
                message.oneof_decl.add(name="kind")
            for field in fields:
                self._add_field(message, field)
        pool = descriptor_pool.DescriptorPool()
        pool.AddSerializedFile(file.SerializeToString())
        return pool

    def _add_field(self, message: descriptor_pb2.DescriptorProto, spelling: str) -> None:
        number, name, kind = spelling.rstrip("*?").replace("=", ":").split(":")
        field = message.field.add(name=name, number=int(number))
        field.label = field.LABEL_REPEATED if spelling[-1] == "*" else field.LABEL_OPTIONAL
        if spelling[-1] == "?":
            field.oneof_index = 0
        if kind.islower():
            field.type = getattr(field, f"TYPE_{kind.upper()}")
        else:
            field.type = field.TYPE_ENUM if kind in self._enums else field.TYPE_MESSAGE
            field.type_name = f".litesmith.{self._name}.{kind}"
