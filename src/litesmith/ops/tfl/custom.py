"""Operators that are not built into the runtime."""

from __future__ import annotations

from litesmith.ir import Attr
from litesmith.ir.builtin import UnknownOp

FLEX_PREFIX = "Flex"


class Custom(UnknownOp, name="tfl.custom"):
    """Runs the kernel that the application registers as `custom_code`, or a TensorFlow kernel through Flex."""

    custom_code = Attr[str]()
    custom_option = Attr(b"", spelling="tfl<const_bytes>")

    @property
    def is_flex(self) -> bool:
        return self.custom_code.startswith(FLEX_PREFIX)
