"""The attributes of StableHLO ops that no definition declares. An op with any other is not lowered.

`tests/passes/lower/hlo/test_attributes.py` holds the table against jaxlib's own classes of the ops.
"""

from __future__ import annotations

from litesmith.dialects.stablehlo import HloOp
from litesmith.ir import Op

UNDECLARED = frozenset((
    # They allow less precision than float32's, or ask for no more.
    "precision_config", "algorithm", "result_accuracy",
    # Promises about the operands, which the lowering does without.
    "indices_are_sorted", "unique_indices", "known_expanding_dimensions", "known_nonexpanding_dimensions",
    "is_stable",  # Our sort always is.
    "dimensions",  # Of a map, which has to list every axis.
    "version",  # Of a composite.
    # Of a custom call. Only those with a meaning of their own are lowered, and they read what they need.
    "api_version", "backend_config", "called_computations", "operand_layouts", "result_layouts",
    "output_operand_aliases", "error_message", "indices_of_shape_operands",
))  # fmt: skip


def unknown_attributes(op: Op) -> list[str]:
    """In MLIR, an attribute with a dialect's prefix or a leading `_` may be dropped at any time."""
    if not isinstance(op, HloOp):
        return []
    known = UNDECLARED.union(attr.name for attr in op.declared_attrs.values())
    return [name for name in op.attrs if name not in known and "." not in name and not name.startswith("_")]
