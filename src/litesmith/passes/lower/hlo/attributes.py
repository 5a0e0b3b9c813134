"""The undeclared attributes of StableHLO ops that are safe to ignore. An op with any other is not lowered.

`tests/passes/lower/hlo/test_attributes.py` checks the table against jaxlib's own classes of the ops.
"""

from __future__ import annotations

from litesmith.dialects.stablehlo import HloOp
from litesmith.ir import Op

UNDECLARED = frozenset((
    # These never ask for more precision than float32 has.
    "precision_config", "algorithm", "result_accuracy",
    # Promises about the operands, which the lowering does not rely on.
    "indices_are_sorted", "unique_indices", "known_expanding_dimensions", "known_nonexpanding_dimensions",
    "is_stable",  # The lowered sort is always stable.
    "dimensions",  # Of a map, which has to list every axis.
    "version",  # Of a composite.
    "layout",  # Of an infeed, in the device's memory.
    # Of a custom call. Only known targets are lowered, and each of those reads the attributes that it needs.
    "api_version", "backend_config", "called_computations", "operand_layouts", "result_layouts",
    "output_operand_aliases", "error_message", "indices_of_shape_operands",
))  # fmt: skip


def unknown_attributes(op: Op) -> list[str]:
    """The attributes of `op` that are neither declared nor ignorable. MLIR lets `x.y` and `_x` be discarded."""
    if not isinstance(op, HloOp):
        return []
    known = UNDECLARED.union(attr.name for attr in op.declared_attrs.values())
    return [name for name in op.attrs if name not in known and "." not in name and not name.startswith("_")]
