"""The casts that mark where a float tensor is rounded to a quantized type."""

from __future__ import annotations

from litesmith.ir import Builder, Quantization, Type, Value, dtypes, op_class
from litesmith.ir.attributes import UNIT

VOLATILE = "volatile"
"""Marks a cast that calibration added, and the model did not ask for. It goes if no integer op takes it."""


def rounded(b: Builder, x: Value, quant: Quantization, *, volatile: bool = False) -> Value:
    stored = _cast(b, "qcast", x, x.type.with_quant(quant), {VOLATILE: UNIT} if volatile else {})
    return real_form(b, stored)


def real_form(b: Builder, stored: Value) -> Value:
    return _cast(b, "dcast", stored, stored.type.with_dtype(dtypes.F32), {})


def retyped(b: Builder, x: Value, type: Type) -> Value:
    """The same integers, with a quantized type or without."""
    return _cast(b, "scast", x, type, {})


def _cast(b: Builder, name: str, x: Value, type: Type, attrs: dict[str, object]) -> Value:
    return b.create(op_class(f"quantfork.{name}"), [x], attrs, types=[type]).result
