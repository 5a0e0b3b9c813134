"""Makes ops at a place in a block, with their result types inferred and constants folded."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from litesmith.ir import dtypes
from litesmith.ir.attributes import UNIT
from litesmith.ir.builtin import Constant, ConstantOp, NoValue
from litesmith.ir.core import Block, Op, Value
from litesmith.ir.dense import Dense
from litesmith.ir.dtypes import DType
from litesmith.ir.folding import fold
from litesmith.ir.inference import infer
from litesmith.ir.location import NOWHERE, Location
from litesmith.ir.types import NONE, Type

OpT = TypeVar("OpT", bound=Op)
BuilderT = TypeVar("BuilderT", bound="Builder")


class Builder:
    """Inserts ops before `anchor`, or at the end of `block`. Each dialect has a subclass with shorthands."""

    of_dialect: ClassVar[dict[str, type[Builder]]] = {}
    constant_op: ClassVar[type[ConstantOp]] = Constant

    def __init_subclass__(cls, dialect: str = "") -> None:
        if dialect:
            Builder.of_dialect[dialect] = cls

    def __init__(self, block: Block, anchor: Op | None = None, location: Location = NOWHERE) -> None:
        self.block = block
        self.anchor = anchor
        self.location = location
        self.made: list[Op] = []  # Lets the rewrite driver visit what a pattern built.
        self.memo: dict[Any, Any] = {}  # For analyses. All the builders of one run of the driver share it.

    @classmethod
    def before(cls, op: Op) -> Self:
        assert op.block is not None
        return cls(op.block, op, op.location)

    @classmethod
    def after(cls, op: Op) -> Self:
        assert op.block is not None
        return cls(op.block, op.next, op.location)

    def switch_to(self, kind: type[BuilderT]) -> BuilderT:
        """A builder of another dialect at the same place."""
        other = kind(self.block, self.anchor, self.location)
        other.made, other.memo = self.made, self.memo
        return other

    def at(self, block: Block, anchor: Op | None = None) -> Self:
        """A builder of the same dialect at another place, such as the end of a new region."""
        other = self.switch_to(type(self))
        other.block, other.anchor = block, anchor
        return other

    def create(
        self,
        kind: type[OpT],
        operands: Iterable[Value | None] = (),
        attrs: dict[str, Any] | None = None,
        *,
        types: Iterable[Type] = (),
        regions: Iterable[Block] = (),
    ) -> OpT:
        """Inserts an op and infers its results, but never folds it. None stands for an absent optional operand."""
        op = kind([self.none() if v is None else v for v in operands], attrs, types, regions, self.location)
        self.insert(op)
        infer(op)
        return op

    def insert(self, op: Op) -> None:
        self.block.insert(op, self.anchor)
        self.made.append(op)

    def results(self, kind: type[Op], *operands: Value | None, types: Iterable[Type] = (), **attrs: Any) -> list[Value]:
        """The results of a new op, which are constants if it folds. Attributes go by their MLIR names."""
        op = self.create(kind, operands, attrs, types=types)
        folded = fold(op)
        if folded is None:
            return list(op.results)
        self.made.pop().erase()
        return [self.constant(dense) for dense in folded]

    def op(self, kind: type[Op], *operands: Value | None, type: Type | None = None, **attrs: Any) -> Value:
        """The first result of a new op. `type` is for ops whose operands do not decide it, such as a cast."""
        return self.results(kind, *operands, types=() if type is None else (type,), **attrs)[0]

    def copy_of(self, op: Op, **changes: Any) -> Value:
        """An op like `op` but for the operands and attributes given, by their Python names."""
        operands: list[Value | None] = list(op.operands)
        attrs = dict(op.attrs)
        for name, value in changes.items():
            if name in op.declared_attrs:
                attrs[op.declared_attrs[name].name] = value
            else:
                index = op.declared_operands[name].index  # type: ignore[union-attr]
                operands += [None] * (index + 1 - len(operands))
                operands[index] = value
        return self.rebuild(op, operands, attrs)[0]

    def rebuild(self, op: Op, operands: Sequence[Value | None], attrs: dict[str, Any] | None = None) -> list[Value]:
        """An op of the same kind and element types on other operands. Shapes are inferred anew."""
        types = [result.type.with_shape(None) for result in op.results]
        return self.results(type(op), *operands, types=types, **(op.attrs if attrs is None else attrs))

    def constant(self, data: Dense | ArrayLike, dtype: DType | None = None) -> Value:
        """Python's ints and floats become i32 and f32, unless `dtype` says otherwise."""
        if not isinstance(data, Dense):
            if dtype is None and not isinstance(data, (np.ndarray, np.generic)):
                dtype = {"i": dtypes.I32, "f": dtypes.F32}.get(np.asarray(data).dtype.kind)
            data = Dense.of(data, dtype)
        op = self.constant_op((), {"value": data}, (), (), self.location)
        self.insert(op)
        return op.results[0]

    def full(self, shape: Iterable[int], value: ArrayLike, dtype: DType) -> Value:
        return self.constant(Dense.splat(value, dtype, tuple(shape)))

    def none(self) -> Value:
        op = NoValue((), {"value": UNIT}, (NONE,), (), self.location)
        self.insert(op)
        return op.result
