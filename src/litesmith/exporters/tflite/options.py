"""An op's attributes as its operator's options."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from litesmith.formats.tflite.builtins import Builtin
from litesmith.formats.tflite.flatbuffer import Field
from litesmith.formats.tflite.schema import STORED_AS
from litesmith.ir import Dense, DType, Op, Type
from litesmith.ir.declarations import REQUIRED
from litesmith.ir.dtypes import I16, I32


def _bias_type(op: Op) -> DType | None:
    """Returns the `quantized_bias_type` option. Without it, a 16-bit kernel assumes a 64-bit bias."""
    bias = op.operands[3 if op.name == "tfl.transpose_conv" else 2 :]
    return I32 if op.result.dtype is I16 and bias and bias[0].dtype is I32 else None


_DERIVED: dict[str, Callable[[Op], object]] = {
    "output_type": lambda op: op.result.dtype,
    "out_type": lambda op: op.result.dtype,
    "idx_out_type": lambda op: op.results[1].dtype,
    "in_data_type": lambda op: op.operands[0].dtype,
    "out_data_type": lambda op: op.result.dtype,
    "quantized_bias_type": _bias_type,
    "values_count": lambda op: len(op.operands),
    "num": lambda op: len(op.results),
    "num_splits": lambda op: len(op.results),
    "pot_scale_int16": lambda op: op.attrs.get("pot_scale_int16", op.result.dtype is not I16),
    "kernel_type": lambda op: "BASIC" if op.name == "tfl.basic_lstm" else "FULL",
}
"""Options that follow from the op's operands and results."""


def options_of(op: Op, builtin: Builtin) -> dict[str, Any]:
    defaults = _defaults(type(op))  # type: ignore[arg-type]
    row = {}
    for name, field in builtin.options.fields.items():
        value = _DERIVED[name](op) if name in _DERIVED else op.attrs.get(name, defaults.get(name))
        if value is REQUIRED:
            raise op.invalid(f"requires attribute '{name}'")
        row[name] = _as_field(op, name, field, value)
    return row


@functools.cache
def _defaults(kind: type[Op]) -> dict[str, Any]:
    return {attr.name: attr.default for attr in kind.declared_attrs.values()}


def _as_field(op: Op, name: str, field: Field, value: object) -> object:
    if isinstance(value, Dense):
        return value.array().ravel().tolist()
    if isinstance(value, (DType, Type)):
        dtype = value.dtype if isinstance(value, Type) else value
        value = STORED_AS.get(dtype.name, dtype.name)
    if field.cases and value is not None and value not in field.cases:
        raise op.invalid(f"has {name} = {value}, which a .tflite file cannot hold")
    if field.code == "i" and isinstance(value, int) and not -(1 << 31) <= value < 1 << 31:
        raise op.invalid(f"has {name} = {value}, which does not fit in 32 bits")
    return value
