"""Linear algebra on batches of matrices."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from litesmith.errors import ConversionError
from litesmith.formats.limits import REPETITIONS
from litesmith.importers.keras.ops.arrays import diagonal, eye
from litesmith.importers.keras.ops.elementwise import abs, cast, clip, divide_no_nan, log, rsqrt, sqrt, square, where
from litesmith.importers.keras.ops.indexing import argsort, gather, top_k
from litesmith.importers.keras.ops.loops import iterate
from litesmith.importers.keras.ops.numbers import as_floats
from litesmith.importers.keras.ops.products import matmul_transposed
from litesmith.importers.keras.ops.reductions import amax, amin, argmax, sum, vector_norm
from litesmith.importers.keras.ops.shaping import (
    Axes,
    arange,
    axes_of,
    broadcast_to,
    concatenate,
    expand_dims,
    moveaxis,
    pad,
    ravel,
    reshape,
    shape,
    split,
    squeeze,
    stack,
    swapaxes,
    triu,
)
from litesmith.importers.keras.tensor import Tensor, TensorLike, as_tensor, promoted, tf_op

ARBITRARY_SIGNS = "the sign of each vector is an accident of the algorithm, so no other can give Keras's result"
_EPSILON = float(np.finfo(np.float32).eps)
_SWEEPS = 8
"""Jacobi's method takes this many sweeps, and one more for each doubling of the number of columns."""


def _transposed(x: Tensor) -> Tensor:
    return swapaxes(x, -1, -2)


def _identity_like(x: Tensor, size: int) -> Tensor:
    """An identity matrix for each matrix of `x`."""
    return broadcast_to(eye(size, dtype=x.dtype), [*shape(x)[:-2], size, size])


def cross(
    x1: TensorLike, x2: TensorLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis, axis, axis)
    a, b = (
        [gather(x, index, along) if index < x.static_size(along) else 0 for index in range(3)]
        for x, along in ((as_tensor(x1), axisa), (as_tensor(x2), axisb))
    )
    parts = [as_tensor(a[i] * b[j] - a[j] * b[i]) for i, j in ((1, 2), (2, 0), (0, 1))]
    return parts[2] if isinstance(a[2], int) and isinstance(b[2], int) else stack(parts, axisc)


def kron(x1: TensorLike, x2: TensorLike) -> Tensor:
    x1, x2 = as_tensor(x1), as_tensor(x2)
    rank = max(x1.ndim, x2.ndim)
    x1, x2 = (expand_dims(x, range(rank - x.ndim)) for x in (x1, x2))
    product = expand_dims(x1, range(1, 2 * rank, 2)) * expand_dims(x2, range(0, 2 * rank, 2))
    return reshape(product, [x1.size(axis) * x2.size(axis) for axis in range(rank)])


def vdot(x1: TensorLike, x2: TensorLike) -> Tensor:
    product = ravel(as_tensor(x1)) * ravel(as_tensor(x2))
    return cast(sum(product), product.dtype)


def cdist(x: TensorLike, y: TensorLike) -> Tensor:
    x, y = as_floats(x, y)
    return sqrt(sum(square(expand_dims(x, -2) - expand_dims(y, -3)), -1))


def inv(x: Tensor) -> Tensor:
    return tf_op("MatrixInverse", x.value)[0]


def det(x: Tensor) -> Tensor:
    return tf_op("MatrixDeterminant", x.value)[0]


def slogdet(x: Tensor) -> list[Tensor]:
    return tf_op("LogMatrixDeterminant", x.value)


def logdet(x: Tensor) -> Tensor:
    return 2 * sum(log(diagonal(cholesky(x), 0, -2, -1)), -1)


def cholesky(x: Tensor, upper: bool = False) -> Tensor:
    (lower,) = tf_op("Cholesky", x.value)
    return _transposed(lower) if upper else lower


def cholesky_inverse(x: Tensor, upper: bool = False) -> Tensor:
    inverse = solve_triangular(x if upper else _transposed(x), _identity_like(x, x.static_size(-1)))
    return matmul_transposed(inverse, inverse)


def _solved(name: str, a: TensorLike, b: TensorLike, **attrs: bool) -> Tensor:
    a, b = map(Tensor, promoted(a, b))
    if b.ndim == a.ndim - 1:
        return squeeze(_solved(name, a, expand_dims(b, -1), **attrs), -1)
    return tf_op(name, a.value, b.value, dtype=None, **attrs)[0]


def solve(a: TensorLike, b: TensorLike) -> Tensor:
    return _solved("MatrixSolve", a, b)


def solve_triangular(a: TensorLike, b: TensorLike, lower: bool = False) -> Tensor:
    return _solved("MatrixTriangularSolve", a, b, lower=lower)


def matrix_power(x: Tensor, n: int) -> Tensor:
    if n <= 0:
        return matrix_power(inv(x), -n) if n else _identity_like(x, x.static_size(-1))
    REPETITIONS.check(n.bit_length())
    y = x.with_mask(None)
    for bit in bin(n)[3:]:
        y = y @ y @ x if bit == "1" else y @ y
    return y


def qr(x: Tensor, mode: str = "reduced") -> list[Tensor]:
    """By Householder's reflections, with LAPACK's choice of signs."""
    height, steps = x.static_size(-2), min(x.static_size(-2), x.static_size(-1))
    rows = expand_dims(arange(height), 1)

    def reflect(k: Tensor, q: Tensor, r: Tensor) -> list[Tensor]:
        column = expand_dims(gather(r, k, -1), -1)
        head, tail = expand_dims(gather(column, k, -2), -1), where(rows > k, column, 0)
        rest = sum(square(tail), -2, True)
        length = sqrt(square(head) + rest)
        normal = where(rows == k, head + where(head < 0, -length, length), tail)
        mirror = _transposed(normal) * where(rest > 0, divide_no_nan(2.0, sum(square(normal), -2, True)), 0)
        return [q - (q @ normal) * mirror, r - normal * (mirror @ r)]

    q, r = iterate(reflect, [arange(steps)], [_identity_like(x, height), x])
    return [q[..., :steps], triu(r[..., :steps, :])] if mode == "reduced" else [q, triu(r)]


def lu_factor(x: Tensor) -> list[Tensor]:
    """The two triangular factors in one matrix, and the row of the factors that each row of `x` became."""
    size = x.static_size(-1)
    places = arange(size)

    def eliminate(k: Tensor, lu: Tensor, sources: Tensor) -> list[Tensor]:
        best = argmax(where(places >= k, abs(gather(lu, k, 2)), -1), 1, True)
        swap = where(places == k, best, where(places == best, k, places))
        lu, is_below = gather(lu, swap, 1, 1), expand_dims(places > k, 1)
        row = expand_dims(gather(lu, k, 1), 1)
        factors = expand_dims(gather(lu, k, 2) / gather(row, k, 2), 2)
        reduced = where(places == k, factors, lu - factors * where(places > k, row, 0))
        return [where(is_below, reduced, lu), gather(sources, swap, 1, 1)]

    matrices = reshape(x, [-1, size, size])
    lu, sources = iterate(eliminate, [places], [matrices, broadcast_to(places, shape(matrices)[:2])])
    return [reshape(lu, shape(x)), reshape(argsort(sources), shape(x)[:-1])]


class _Singular(NamedTuple):
    """A decomposition in no particular order: the matrix is `transposed(left) @ (values * right)`."""

    left: Tensor
    values: Tensor
    """A column."""
    right: Tensor


def _singular(x: Tensor) -> _Singular:
    """By one-sided Jacobi: pairs of columns are rotated until all are orthogonal. A step turns disjoint pairs."""
    height, width = x.static_size(-2), x.static_size(-1)
    if height < width:
        return _Singular(*reversed(_singular(_transposed(x))))
    half = (width + 1) // 2
    # A round-robin tournament: the first vector stays, and the others move on around it.
    moves = [0, half, *range(1, half - 1), *range(half + 1, 2 * half), half - 1] if half > 1 else [0, 1]

    def rotate(_: Tensor, vectors: Tensor) -> list[Tensor]:
        p, q = split(vectors, 2, -2)
        a, b = p[..., :height], q[..., :height]
        gap, overlap = sum(square(b) - square(a), -1, True), 2 * sum(a * b, -1, True)
        spread = abs(gap) + sqrt(square(gap) + square(overlap))
        tangent = clip(divide_no_nan(where(gap < 0, -overlap, overlap), spread), -1, 1)
        turned = [(p - tangent * q), (q + tangent * p)]
        return [gather(concatenate([each * rsqrt(1 + square(tangent)) for each in turned], -2), moves, -2)]

    peak = amax(abs(x), (-2, -1), True)  # Scaling keeps fourth powers in range.
    vectors = concatenate([_transposed(divide_no_nan(x, peak)), _identity_like(x, width)], -1)
    vectors = pad(vectors, [*[(0, 0)] * (x.ndim - 2), (0, 2 * half - width), (0, 0)])
    # Each whole sweep brings the vectors back to their places, so the padding is the last one again.
    (vectors,) = iterate(rotate, [arange((2 * half - 1) * (_SWEEPS + width.bit_length()))], [vectors])
    scaled, right = vectors[..., :width, :height], vectors[..., :width, height:]
    lengths = sqrt(sum(square(scaled), -1, True))
    return _Singular(divide_no_nan(scaled, lengths), lengths * peak, right)


def svd(x: Tensor, full_matrices: bool = True, compute_uv: bool = True) -> Tensor:
    if compute_uv:
        raise ConversionError(
            f"singular vectors are not supported: {ARBITRARY_SIGNS}",
            hint="pass compute_uv=False for the values alone, or use pinv or lstsq",
        )
    values = squeeze(_singular(x).values, -1)
    return top_k(values, values.size(-1))[0]


def _longer_side(x: Tensor) -> int:
    return max(x.static_size(-2), x.static_size(-1))


def pinv(x: Tensor, rcond: float | None = None) -> Tensor:
    left, values, right = _singular(x)
    cutoff = amax(values, -2, True) * (10 * _longer_side(x) * _EPSILON if rcond is None else rcond)
    return _transposed(right) @ (left * where(values > cutoff, divide_no_nan(1.0, values), 0))


def lstsq(a: TensorLike, b: TensorLike, rcond: float | None = None) -> Tensor:
    a = as_tensor(a)
    return pinv(a, _longer_side(a) * _EPSILON if rcond is None else _EPSILON if rcond < 0 else rcond) @ b


def matrix_rank(x: Tensor, tol: float | None = None) -> Tensor:
    values = squeeze(_singular(x).values, -1)
    return sum(values > (amax(values, -1, True) * (_longer_side(x) * _EPSILON) if tol is None else tol), -1)


def norm(x: Tensor, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    (x,), axes = as_floats(x), axes_of(x, axis)
    if len(axes) == 1 or ord is None or ord in ("fro", "euclidean"):
        return vector_norm(x, 2 if ord is None or ord in ("fro", "euclidean") else float(ord), axes, keepdims)
    matrices = moveaxis(x, axes, [-2, -1])
    if ord == "nuc":
        y = sum(svd(matrices, compute_uv=False), -1)
    elif ord in (2, -2):
        y = (amax if ord == 2 else amin)(svd(matrices, compute_uv=False), -1)
    else:
        sums = sum(abs(matrices), {1: -2, -1: -2, math.inf: -1, -math.inf: -1}[float(ord)])
        y = (amax if float(ord) > 0 else amin)(sums, -1)
    return expand_dims(y, axes) if keepdims else y
