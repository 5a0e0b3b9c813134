"""PyTorch's element types, and the ops that mean what an op of another dialect means."""

from __future__ import annotations

from typing import TypeVar

from litesmith.dialects.common import named, op_in_dialect
from litesmith.ir import Op, dtypes

OpT = TypeVar("OpT", bound=Op)

ELEMENT_TYPES = {
    dtype.numpy_name: dtype
    for dtype in (
        dtypes.BOOL, dtypes.I8, dtypes.I16, dtypes.I32, dtypes.I64, dtypes.U8, dtypes.U16, dtypes.U32, dtypes.U64,
        dtypes.F16, dtypes.BF16, dtypes.F32, dtypes.F64, dtypes.F8E4M3, dtypes.F8E5M2, dtypes.C64, dtypes.C128,
    )
}  # fmt: skip
"""By their names in `torch`, which are NumPy's too."""

EQUIVALENTS: dict[type[Op], type[Op]] = {}
"""For each op that `shared` defines: the tf or onnx op that takes the same operands and attributes."""


def shared(name: str, definition: type[OpT]) -> type[OpT]:
    """Defines `aten.NAME` by a common, tf or onnx definition. It is lowered by giving it that op's name."""
    op = named(f"aten.{name}", definition)
    EQUIVALENTS[op] = definition if definition.name else op_in_dialect(definition, "tf")
    return op
