"""Base classes and helpers of the StableHLO ops. MHLO has the same ops under its own prefix."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from litesmith.dialects.common import ReturnsOperand, named
from litesmith.ir import Array, Block, Builder, ConstantOp, Dense, Op, Shape, Terminator, Value, dims
from litesmith.ir.attributes import Struct


class HloOp(Op):
    """Defining `stablehlo.x` defines its subclass `mhlo.x` too, so a rule for the first serves both."""

    def __init_subclass__(cls, name: str = "") -> None:
        super().__init_subclass__(name)
        if name.startswith("stablehlo."):
            named(name.replace("stablehlo", "mhlo"), cls)


class Constant(ConstantOp, HloOp, name="stablehlo.constant"):
    pass


class Return(Terminator, HloOp, name="stablehlo.return"):
    pass


class HloBuilder(Builder, dialect="stablehlo"):
    constant_op = Constant


class MhloBuilder(Builder, dialect="mhlo"):
    constant_op = Constant.__subclasses__()[0]


def axes_in(numbers: Struct, field: str) -> tuple[int, ...]:
    """Returns a list of axes from dimension numbers. A missing field is an empty list."""
    return tuple(numbers.fields.get(field, ()))


def other_axes(rank: int, *taken: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in axes for axes in taken)]


def pairs_in(padding: Dense | None, rank: int) -> list[tuple[int, int]]:
    return [(0, 0)] * rank if padding is None else [(low, high) for low, high in padding.array().tolist()]


def same_shape(values: Sequence[Value]) -> Shape:
    """The shape that these operands all have at run time. Scalars beside larger operands do not count."""
    shapes = [value.type.dims for value in values if value.type.dims] or [value.shape for value in values]
    return tuple(functools.reduce(dims.merge, sizes) for sizes in zip(*shapes, strict=False))


def apply_region(region: Block, arguments: Sequence[Array]) -> list[Array]:
    """Runs a region that is written for scalars on whole arrays."""
    known = dict(zip(region.arguments, arguments, strict=True))

    def read(value: Value) -> Array:
        array = known.get(value)
        return value.array if array is None else array

    for op in region.ops()[:-1]:
        if op.result.constant is None:
            if not (op.is_elementwise or isinstance(op, ReturnsOperand)):
                raise NotImplementedError(f"{op.name} in the region of a reduction has no NumPy meaning")
            result = np.asarray(op.evaluate(*map(read, op.operands)))
            known[op.result] = result if result.dtype == np.float64 else result.astype(op.result.dtype.numpy)
    shape = np.broadcast_shapes(*(argument.shape for argument in arguments))
    return [np.broadcast_to(read(value), shape) for value in region.results]


def sole_op(region: Block) -> Op | None:
    """The op that combines a region's two arguments, if the region does nothing else."""
    op = region.results[0].producer if len(region.results) == 1 else None
    return op if op is not None and len(op.operands) == 2 and set(op.operands) == set(region.arguments) else None
