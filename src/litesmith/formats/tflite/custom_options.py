"""The options of custom and Flex operators, which are FlexBuffers."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

from flatbuffers import flexbuffers

from litesmith.formats.tflite.flatbuffer import DamagedError


class _RawString(str):
    """The library writes strings as UTF-8, and a serialized NodeDef is not that."""

    __slots__ = ()

    def encode(self, encoding: str = "", errors: str = "") -> bytes:
        return super().encode("latin-1")


def flex_options(op: str, node_def: bytes) -> bytes:
    builder = flexbuffers.Builder()
    with builder.Vector():
        builder.String(op)
        builder.String(_RawString(node_def, "latin-1"))
    return bytes(builder.Finish())


def node_def_in(options: bytes) -> bytes:
    try:
        return bytes(flexbuffers.GetRoot(options).AsVector[1].AsStringBytes)
    except (LookupError, TypeError, ValueError) as error:
        raise DamagedError("the options of a Flex op are no pair of strings") from error


def map_options(attrs: Mapping[str, object]) -> bytes:
    """A map of numbers, strings and lists of those."""
    return bytes(flexbuffers.Dumps(dict(attrs)))


def map_in(options: bytes) -> dict[str, Any]:
    try:
        return dict(flexbuffers.GetRoot(options).AsMap.Value)
    except (LookupError, TypeError, ValueError, struct.error) as error:
        raise DamagedError("the options of a custom op are no map") from error
