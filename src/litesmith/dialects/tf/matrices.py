"""The tf ops on diagonals and bands of matrices, and linear algebra."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from litesmith.dialects.common import SameShape, broadcast_shapes, named, require_equal
from litesmith.ir import Array, Attr, Dim, DType, Op, Operand, OptionalOperand, Shape, dims

_ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")


class Band(NamedTuple):
    """The diagonals `low` to `high`, packed in rows from the highest down. `align` says how short ones are padded."""

    low: int
    high: int
    align: str

    @property
    def width(self) -> int:
        return self.high - self.low + 1

    def length(self, rows: Dim, columns: Dim) -> Dim:
        """Returns the length of the longest diagonal."""
        return dims.minimum(rows + min(self.high, 0), columns - max(self.low, 0))

    def leans_right(self, diagonal: int) -> bool:
        return self.align.split("_")[diagonal < 0] == "RIGHT"

    def packed_shape(self, shape: Shape) -> Shape:
        *batch, rows, columns = shape
        return (*batch, *([self.width] if self.width > 1 else []), self.length(rows, columns))

    def places(self, rows: int, columns: int) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
        """For each diagonal, its index in the matrices and its index in the packed form."""
        for diagonal in range(self.low, self.high + 1):
            steps = np.arange(dims.static(Band(diagonal, diagonal, self.align).length(rows, columns)))
            gap = dims.static(self.length(rows, columns)) - len(steps) if self.leans_right(diagonal) else 0
            row = [self.high - diagonal] if self.width > 1 else []
            yield (..., steps + max(-diagonal, 0), steps + max(diagonal, 0)), (..., *row, steps + gap)


class OnDiagonals(Op):
    """An op on a band of diagonals. The first version of each has no `k`, and uses the main diagonal."""

    x = Operand(0)
    k = OptionalOperand(1)
    align = Attr("LEFT_LEFT", choices=_ALIGNMENTS)

    @property
    def band(self) -> Band:
        return self.band_of(None if self.k is None else self.k.array)

    def band_of(self, k: Array | None) -> Band:
        return Band(0, 0, self.align) if k is None else Band(k.item(0), k.item(-1), self.align)


class DiagonalsOf(OnDiagonals):
    padding = OptionalOperand(2)

    def infer_shape(self) -> Shape:
        return self.band.packed_shape(self.x.shape)

    def evaluate(self, x: Array, k: Array | None = None, padding: Array | int = 0) -> Array:
        band = self.band_of(k)
        packed = np.full(list(map(dims.static, band.packed_shape(x.shape))), padding, x.dtype)
        for inside, outside in band.places(*x.shape[-2:]):
            packed[outside] = x[inside]
        return packed


class SetDiagonals(SameShape, OnDiagonals):
    packed = Operand(1)
    k = OptionalOperand(2)

    def evaluate(self, x: Array, packed: Array, k: Array | None = None) -> Array:
        return _with_diagonals(x.copy(), packed, self.band_of(k))


class FromDiagonals(OnDiagonals):
    rows = OptionalOperand(2)
    columns = OptionalOperand(3)
    padding = OptionalOperand(4)

    def infer_shape(self) -> Shape:
        wanted = [-1 if size is None else size.elements[0] for size in (self.rows, self.columns)]
        return _unpacked_shape(self.x.shape, self.band, list(map(dims.as_size, wanted)))

    def evaluate(self, packed: Array, k: Array | None = None, *rest: Array) -> Array:
        rows, columns, padding = [value.item() for value in rest] or (-1, -1, 0)
        shape = _unpacked_shape(packed.shape, self.band_of(k), (rows, columns))
        return _with_diagonals(np.full(list(map(dims.static, shape)), padding, packed.dtype), packed, self.band_of(k))


def _unpacked_shape(packed: Shape, band: Band, wanted: Sequence[Dim]) -> Shape:
    least = [packed[-1] - min(band.high, 0), packed[-1] + max(band.low, 0)]
    if tuple(wanted) == (-1, -1):
        least = [dims.maximum(*least)] * 2
    sizes = (fallback if size == -1 else size for size, fallback in zip(wanted, least, strict=True))
    return (*packed[: -1 - (band.width > 1)], *sizes)


def _with_diagonals(matrices: Array, packed: Array, band: Band) -> Array:
    for inside, outside in band.places(*matrices.shape[-2:]):
        matrices[inside] = packed[outside]
    return matrices


for _name, _kind in (("Diag", FromDiagonals), ("DiagPart", DiagonalsOf), ("SetDiag", SetDiagonals)):
    named(f"tf.Matrix{_name}", _kind)
    named(f"tf.Matrix{_name}V2", _kind)
    named(f"tf.Matrix{_name}V3", _kind, align=Attr("RIGHT_LEFT", choices=_ALIGNMENTS))


class Diag(Op, name="tf.Diag"):
    x = Operand(0)

    def infer_shape(self) -> Shape:
        return self.x.shape * 2

    def evaluate(self, x: Array) -> Array:
        return np.diag(x.ravel()).reshape(x.shape * 2)


class DiagPart(Op, name="tf.DiagPart"):
    x = Operand(0)

    def infer_shape(self) -> Shape:
        return self.x.shape[: self.x.rank // 2]

    def evaluate(self, x: Array) -> Array:
        shape = x.shape[: x.ndim // 2]
        if x.shape != shape * 2:
            raise ValueError(f"the two halves of the shape {x.shape} differ")
        return x.reshape(np.prod(shape), -1).diagonal().reshape(shape)


class MatrixBandPart(SameShape, name="tf.MatrixBandPart"):
    """Keeps `lower` and `upper` diagonals beside the main one. A negative count keeps all on that side."""

    lower = Operand(1)
    upper = Operand(2)

    def evaluate(self, x: Array, lower: Array, upper: Array) -> Array:
        x = x if lower < 0 else np.triu(x, -lower.item())
        return x if upper < 0 else np.tril(x, upper.item())


class Cross(SameShape, name="tf.Cross"):
    y = Operand(1)

    def evaluate(self, x: Array, y: Array) -> Array:
        require_equal("the shapes of the operands", x.shape, y.shape)
        return np.cross(x, y)


class Cholesky(SameShape, name="tf.Cholesky"):
    def evaluate(self, x: Array) -> Array:
        return np.linalg.cholesky(x)


class MatrixInverse(SameShape, name="tf.MatrixInverse"):
    adjoint = Attr(False)

    def evaluate(self, x: Array) -> Array:
        return np.linalg.inv(x.mT.conj() if self.adjoint else x)


class Solve(Op):
    x = Operand(0)
    rhs = Operand(1)
    adjoint = Attr(False)

    def infer_shape(self) -> Shape:
        return (*broadcast_shapes(self, [self.x.shape[:-2], self.rhs.shape[:-2]]), *self.rhs.shape[-2:])

    def evaluate(self, x: Array, rhs: Array) -> Array:
        return np.linalg.solve(x.mT.conj() if self.adjoint else x, rhs)


MatrixSolve = named("tf.MatrixSolve", Solve)


class MatrixTriangularSolve(Solve, name="tf.MatrixTriangularSolve"):
    lower = Attr(True)

    def evaluate(self, x: Array, rhs: Array) -> Array:
        return super().evaluate(np.tril(x) if self.lower else np.triu(x), rhs)


class PerMatrix(Op):
    x = Operand(0)

    def infer_shape(self) -> Shape:
        return self.x.shape[:-2]


class MatrixDeterminant(PerMatrix, name="tf.MatrixDeterminant"):
    def evaluate(self, x: Array) -> Array:
        return np.asarray(np.linalg.det(x))


class LogMatrixDeterminant(PerMatrix, name="tf.LogMatrixDeterminant"):
    result_names = ("sign", "log_abs_determinant")

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype] * 2

    def evaluate(self, x: Array) -> list[Array]:
        return list(np.linalg.slogdet(x))
