"""Base classes, traits and shape helpers for the op definitions of every dialect."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar, cast

from litesmith.ir import Array, Dense, DType, Op, Operand, Shape, Value, dims

OpT = TypeVar("OpT", bound=Op)

_dialect_ops: dict[tuple[type[Op], str], type[Op]] = {}


def named(name: str, base: type[OpT], *mixins: type[Op], **members: Any) -> type[OpT]:
    """Defines the op `name` as `base`, with these class attributes."""
    return cast(type[OpT], type(name.partition(".")[2], (*mixins, base), members, name=name))


def op_in_dialect(kind: type[Op], dialect: str) -> type[Op]:
    """Returns the subclass of `kind` in this dialect. If there are several, it is the one defined first."""
    if (kind, dialect) not in _dialect_ops:
        _dialect_ops[kind, dialect] = next(op for op in kind.__subclasses__() if op.dialect == dialect)
    return _dialect_ops[kind, dialect]


def normal_axis(op: Op, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise op.invalid(f"requires an axis in the range [{-rank}, {rank}), but found {axis}")
    return axis % rank


def require_equal(what: str, *found: object) -> None:
    """Raises unless all values are equal. TensorFlow rejects such operands, where NumPy would broadcast them."""
    if any(each != found[0] for each in found):
        raise ValueError(f"{what} differ: {', '.join(map(str, found))}")


def shape_of_rank(value: Value, rank: int) -> Shape:
    """Returns the shape of an operand whose rank the op fixes, even if its type is unranked."""
    shape = value.type.dims
    return shape if shape is not None and len(shape) == rank else dims.unknown_shape(rank)


def requested_shape(sizes: Value) -> Shape:
    """Returns the shape that an operand of sizes requests. If only its length is known, all sizes are unknown."""
    rank = dims.static(sizes.type.size)
    if rank > dims.MOST_AXES or (sizes.content is None and not sizes.is_known):
        return dims.unknown_shape(rank)
    return tuple(map(dims.as_size, sizes.elements))


def requested_shape_of_rank(sizes: Value, rank: int) -> Shape:
    """As `requested_shape`, for an op that fixes the number of sizes even if the operand's type does not."""
    return requested_shape(sizes) if sizes.type.dims == (rank,) else dims.unknown_shape(rank)


def broadcast_shapes(op: Op, shapes: Iterable[Shape]) -> Shape:
    total: Shape = ()
    for shape in shapes:
        joined = dims.broadcast(total, shape)
        if joined is None:
            found = ", ".join(str(value.type) for value in op.operands)
            raise op.invalid(f"operands don't have broadcast-compatible shapes: {found}")
        total = joined
    return total


class TypedByAttr(Op):
    """An op whose element type comes from its declared result, or else from the attribute `dtype_attr`."""

    dtype_attr: ClassVar[str]
    default_dtype: ClassVar[DType | None] = None

    def infer_dtype(self) -> DType:
        dtype = self.result.dtype if self.results else self.attrs.get(self.dtype_attr, self.default_dtype)
        if not isinstance(dtype, DType):
            raise self.invalid(f"requires attribute '{self.dtype_attr}'")
        return dtype


class SameShape(Op):
    """An op whose result has the shape of its first operand."""

    x = Operand(0)

    def infer_shape(self) -> Shape | None:
        return self.x.type.dims


class ReturnsOperand(SameShape):
    """An op that evaluates to its operand."""

    def evaluate(self, x: Array) -> Array:
        return x


class ScalarResult(Op):
    def infer_shape(self) -> Shape:
        return ()


class ShapeFromOperand(Op):
    """An op whose operand `shape` lists the sizes of its result."""

    shape: ClassVar[Operand]

    def infer_shape(self) -> Shape:
        return requested_shape(self.shape)


class Rearranges(Op):
    """An op whose result holds elements of its first operand, and nothing else."""

    moves_data = True
    takes_symbols = True

    def evaluate_splat(self, *operands: Dense) -> Any:
        return operands[0].array().flat[0] if operands[0].is_splat else None
