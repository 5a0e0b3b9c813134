"""The base classes of the ONNX ops, ONNX's element types, and the builder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from litesmith.dialects.common import normal_axis
from litesmith.errors import ConversionError
from litesmith.formats.limits import check_shape
from litesmith.ir import Block, Builder, ConstantOp, DType, Op, OptionalOperand, Type, Value, dtypes
from litesmith.ir.inference import infer
from litesmith.ir.types import NONE
from litesmith.ir.verifier import verify_form, verify_op

OpT = TypeVar("OpT", bound=Op)

ELEMENT_TYPES = {
    1: dtypes.F32, 2: dtypes.U8, 3: dtypes.I8, 4: dtypes.U16, 5: dtypes.I16, 6: dtypes.I32, 7: dtypes.I64,
    8: dtypes.STRING, 9: dtypes.BOOL, 10: dtypes.F16, 11: dtypes.F64, 12: dtypes.U32, 13: dtypes.U64, 14: dtypes.C64,
    15: dtypes.C128, 16: dtypes.BF16, 17: dtypes.F8E4M3, 19: dtypes.F8E5M2, 21: dtypes.U4, 22: dtypes.I4, 26: dtypes.I2,
}  # fmt: skip
_OTHER_TYPES = {18: "float8e4m3fnuz", 20: "float8e5m2fnuz", 23: "float4e2m1", 24: "float8e8m0", 25: "uint2"}


def element_type(number: int) -> DType:
    """The element type that ONNX gives this number."""
    if number not in ELEMENT_TYPES:
        name = _OTHER_TYPES.get(number, f"number {number}")
        raise ConversionError(f"litesmith has no element type {name}", hint="export the model in a wider type")
    return ELEMENT_TYPES[number]


def check_sizes(type: Type, what: str) -> None:
    sizes = [size for size in type.sizes or () if size > 0]
    check_shape(sizes, what)
    if max(sizes, default=0) > dtypes.I32.limits[1]:
        raise ConversionError(f"{what} is a {type}, which is too large for LiteRT: it keeps sizes in int32")


def sequence_of(dtype: DType) -> Type:
    """The type of a sequence of tensors."""
    return Type(dtypes.VARIANT.holding(Type(dtype, None)), ())


class OnnxOp(Op):
    """An ONNX op. It has all the results that it can have, and a node names those that it wants.

    The importer refuses an attribute that is neither declared nor in `ignored_attrs`. It reads an `Attr[DType]` from
    ONNX's number and a bool from 0 or 1, and sets an attribute `num_outputs` to the number of the node's outputs.
    """

    ignored_attrs: ClassVar[tuple[str, ...]] = ()

    def axes_of(self, axes: Iterable[int], rank: int) -> list[int]:
        """The axes counted from the front. None may repeat."""
        normal = [normal_axis(self, axis, rank) for axis in axes]
        if len(set(normal)) < len(normal):
            raise self.invalid(f"requires distinct axes, but found {normal}")
        return normal

    def require_integers(self, *sizes: Value | None) -> None:
        for value in sizes:
            if value is not None and not value.dtype.is_integer:
                raise self.invalid(f"requires integers as sizes, but found {value.type}")


class Constant(ConstantOp, OnnxOp, name="onnx.Constant"):
    pass


class OnnxBuilder(Builder, dialect="onnx"):
    """Builds ONNX ops. `b.op(onnx.Add, x, y)` infers and folds, and attributes are keywords."""

    constant_op = Constant
    may_never_run = False  # Set in a branch or a loop.

    def ints(self, values: int | Sequence[int]) -> Value:
        """An i64 constant, as ONNX takes axes and sizes."""
        return self.constant(np.array(values, np.int64))

    def inside(self, region: Block) -> OnnxBuilder:
        """A builder at the end of a branch or of a loop's body."""
        inner = self.at(region)
        inner.may_never_run = True
        return inner

    def verified(
        self, kind: type[OpT], operands: Iterable[Value | None], attrs: dict[str, Any], regions: Iterable[Block] = ()
    ) -> OpT:
        """As `create`, for an op that a file describes. Shapes need not fit in a region that may never run."""
        op = kind([self.none() if value is None else value for value in operands], attrs, (), regions, self.location)
        self.insert(op)
        verify_form(op)
        optional = {each.index for each in kind.declared_operands.values() if isinstance(each, OptionalOperand)}
        if absent := [i for i, value in enumerate(op.operands) if value.type == NONE and i not in optional]:
            raise op.invalid(f"requires operand #{absent[0]}")
        try:
            verify_op(op)
            infer(op)
        except ConversionError:
            if op.regions or not self.may_never_run:
                raise
            dtype = op.infer_dtype()
            op.results = [Value(Type(each, None), op) for each in (dtype if isinstance(dtype, list) else [dtype])]
        for result in op.results:
            check_sizes(result.type, "its result")
        return op
