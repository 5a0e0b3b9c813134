"""The attributes in which the placement passes record devices, arithmetic and costs."""

from __future__ import annotations

from typing import NamedTuple

from litesmith.ir import CallOp, ConstantOp, Op, Value, dtypes
from litesmith.ir.builtin import NoValue

DEVICE = "tac.device"
INFERENCE_TYPE = "tac.inference_type"
INTERFACE = "tac.interface_name"
COST = "tac.cost"
SKIP = "tac.skip_target_annotation"

CPU = "CPU"
FLOAT, HYBRID, INT8, UINT8, UNKNOWN = "FLOAT", "HYBRID", "QUANTIZED_INT8", "QUANTIZED_UINT8", "UNKNOWN"
QUANTIZED = (INT8, UINT8)


class View(NamedTuple):
    """Where an op or a subgraph runs, and in which arithmetic."""

    device: str
    inference_type: str

    @staticmethod
    def of(op: Op) -> View | None:
        return View(op.attrs[DEVICE], op.attrs.get(INFERENCE_TYPE, FLOAT)) if DEVICE in op.attrs else None

    def mark(self, op: Op) -> None:
        op.attrs[DEVICE], op.attrs[INFERENCE_TYPE] = self

    def __str__(self) -> str:
        return f"{self.device}_{self.inference_type}"


def is_constant(op: Op) -> bool:
    return isinstance(op, (ConstantOp, NoValue)) or op.name in ("stablehlo.constant", "tfl.pseudo_sparse_const")


def runs(op: Op) -> bool:
    """Whether the op is an operator of the model, and not data or structure."""
    return not (is_constant(op) or op.is_terminator or isinstance(op, CallOp) or op.name.endswith(".stats"))


def converts(op: Op) -> bool:
    return op.name in ("tfl.quantize", "tfl.dequantize")


def inference_type(op: Op) -> str:
    kinds = {_kind(value) for value in op.operands} - {None}
    if kinds >= {INT8, UINT8}:
        return UNKNOWN
    return HYBRID if len(kinds) == 2 else next(iter(kinds), None) or FLOAT


def _kind(value: Value) -> str | None:
    if value.type.quant:
        return {dtypes.I8: INT8, dtypes.U8: UINT8}.get(value.dtype)
    return FLOAT if value.dtype is dtypes.F32 else None
