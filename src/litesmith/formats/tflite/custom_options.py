"""The options of custom and Flex operators, which are FlexBuffers."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

from flatbuffers import flexbuffers

from litesmith.formats.tflite.flatbuffer import DamagedError


class _RawString(str):
    """A string that the library writes even if it is not valid UTF-8, as a serialized NodeDef is not."""

    __slots__ = ()

    def encode(self, encoding: str = "", errors: str = "") -> bytes:
        return super().encode(errors="surrogateescape")


def flex_options(op: str, node_def: bytes) -> bytes:
    builder = flexbuffers.Builder()
    with builder.Vector():
        builder.String(op)
        builder.String(_RawString(node_def, "ascii", "surrogateescape"))
    return bytes(builder.Finish())


def node_def_in(options: bytes) -> bytes:
    try:
        return bytes(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes)
    except (LookupError, TypeError, ValueError) as error:
        raise DamagedError("the options of a Flex op are no pair of strings") from error


def map_options(attrs: Mapping[str, object]) -> bytes:
    """A map of numbers, strings and lists of those."""
    return bytes(flexbuffers.Dumps({key: _with_raw_strings(value) for key, value in attrs.items()}))


def _with_raw_strings(value: object) -> object:
    if isinstance(value, list):
        return list(map(_with_raw_strings, value))
    return _RawString(value) if isinstance(value, str) else value


def map_in(options: bytes) -> dict[str, Any]:
    try:
        return dict(flexbuffers.GetRoot(options).AsMap.Value)
    except (LookupError, TypeError, ValueError, struct.error) as error:
        raise DamagedError("the options of a custom op are no map") from error
