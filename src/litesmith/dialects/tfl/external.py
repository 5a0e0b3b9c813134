"""Constants whose data lies in another file."""

from __future__ import annotations

from typing import Any

from litesmith.ir import Attr, Declared
from litesmith.ir.attributes import Struct


class ExternalConstant(Declared, name="tfl.external_const"):
    """`length` bytes at `offset` in the file `group_name`, which only the runtime opens."""

    buffer = Attr[Struct](name="external_buffer")
    is_foldable = False

    @staticmethod
    def attrs_for(group_name: str, offset: int, length: int, packing: str) -> dict[str, Any]:
        fields = {"group_name": group_name, "offset": offset, "length": length, "packing": packing}
        return {"external_buffer": Struct("tfl.external_buffer", fields)}

    def verify(self) -> None:
        fields = self.buffer.fields if isinstance(self.buffer, Struct) else {}
        span = fields.get("offset"), fields.get("length")
        names = fields.get("group_name"), fields.get("packing", "")
        if not (all(isinstance(n, int) and 0 <= n < 1 << 64 for n in span) and all(isinstance(s, str) for s in names)):
            raise self.invalid("requires an external_buffer with a group_name, an offset and a length")
