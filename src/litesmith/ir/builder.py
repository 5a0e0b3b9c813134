"""Creates ops at an insertion point, inferring their result types and folding constants."""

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
        self.memo: dict[Any, Any] = {}  # A cache for analyses, shared by all builders in one run of the rewrite driver.

    @classmethod
    def before(cls, op: Op) -> Self:
        assert op.block is not None
        return cls(op.block, op, op.location)

    @classmethod
    def after(cls, op: Op) -> Self:
        assert op.block is not None
        return cls(op.block, op.next, op.location)

    def switch_to(self, kind: type[BuilderT]) -> BuilderT:
        """Returns a builder of another dialect at the same insertion point."""
        other = kind(self.block, self.anchor, self.location)
        other.made, other.memo = self.made, self.memo
        return other

    def at(self, block: Block, anchor: Op | None = None) -> Self:
        """Returns a builder of the same dialect at another insertion point."""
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
        """Creates an op and returns its results, or constants if it folds. Attributes use their MLIR names."""
        op = self.create(kind, operands, attrs, types=types)
        folded = fold(op)
        if folded is None:
            return list(op.results)
        self.made.pop().erase()
        return [self.constant(dense) for dense in folded]

    def op(self, kind: type[Op], *operands: Value | None, type: Type | None = None, **attrs: Any) -> Value:
        """Creates an op and returns its first result. Pass `type` where it cannot be inferred, as for a cast."""
        return self.results(kind, *operands, types=() if type is None else (type,), **attrs)[0]

    def copy_of(self, op: Op, **changes: Any) -> Value:
        """Returns the result of a copy of `op`, with the given operands and attributes (by Python name) replaced."""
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
        """Returns the results of a copy of `op` on other operands. Element types are kept and shapes inferred."""
        types = [result.type.with_shape(None) for result in op.results]
        return self.results(type(op), *operands, types=types, **(op.attrs if attrs is None else attrs))

    def constant(self, data: Dense | ArrayLike, dtype: DType | None = None) -> Value:
        """Creates a constant. Python's ints and floats become i32 and f32, unless `dtype` is given."""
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
