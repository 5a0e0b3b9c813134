"""Inverses, determinants and systems of equations of small real or complex matrices, with a few ops for each row."""

from __future__ import annotations

import functools

import numpy as np

from litesmith.dialects.tf import DivNoNan
from litesmith.dialects.tf import matrices as tf
from litesmith.ir import Unknown, dims, dtypes
from litesmith.passes.expression import Expr, concat, stack
from litesmith.passes.lower.decompose.complex_numbers import RULES, conjugate, magnitude

MOST_ROWS = 64


def _order(x: Expr) -> int:
    order = dims.static(x.value.shape[-1])
    if not 0 < order <= MOST_ROWS:
        raise Unknown(f"its matrices have {order} rows, and only those with 1 to {MOST_ROWS} are unrolled")
    return order


def _adjoint(x: Expr, is_wanted: bool = True) -> Expr:
    return conjugate(x).move_axis(-1, -2) if is_wanted else x


def _is_row(x: Expr, row: int) -> Expr:
    return x.constant(np.arange(dims.static(x.value.shape[-2]))[:, None] == row, dtypes.BOOL)


def _eliminate(rows: Expr, order: int) -> tuple[Expr, list[Expr]]:
    """Gauss-Jordan with partial pivoting on [batch, order, width]. Also gives the factors of the determinant."""
    factors = []
    for k in range(order):
        if k < order - 1:
            best = (magnitude(rows[:, k:, k]).argmax(1) + k).reshape(-1, 1)
            places = rows.count(order)
            swapped = places.equals(k).choose(best, places.equals(best).choose(k, places))
            rows = rows.gather(swapped, 1, batch_dims=1)
            factors.append(best.equals(k).choose(rows.constant(1), -1).reshape(-1))
        row, column = rows[:, k : k + 1], rows[:, :, k : k + 1]
        pivot = row[:, :, k : k + 1]
        # Without a right-hand side only the determinant is wanted, and that of a singular matrix is 0, not NaN.
        row = row.op(DivNoNan, pivot) if rows.value.shape[-1] == order else row / pivot
        rows = _is_row(rows, k).choose(row, rows - column * row)
        factors.append(pivot.reshape(-1))
    return rows, factors


def _solve(x: Expr, rhs: Expr) -> Expr:
    order = _order(x)
    rows = concat([x.reshape(x.size(0, -2), order, order), rhs.reshape(rhs.size(0, -2), order, rhs.dim(-1))], -1)
    return _eliminate(rows, order)[0][:, :, order:].reshape(*rhs.dims())


@RULES.rule(tf.MatrixInverse)
def inverse(op: tf.MatrixInverse, x: Expr) -> Expr:
    return _solve(_adjoint(x, op.adjoint), x.constant(np.eye(_order(x))).broadcast_to(*x.dims()))


@RULES.rule(tf.MatrixSolve)
def solve(op: tf.Solve, x: Expr, rhs: Expr) -> Expr:
    return _solve(_adjoint(x, op.adjoint), rhs)


def _determinant_factors(x: Expr) -> list[Expr]:
    order = _order(x)
    return _eliminate(x.reshape(x.size(0, -2), order, order), order)[1]


@RULES.formula(tf.MatrixDeterminant)
def determinant(x: Expr) -> Expr:
    return functools.reduce(Expr.__mul__, _determinant_factors(x)).reshape(*x.dims(0, -2))


@RULES.formula(tf.LogMatrixDeterminant)
def log_determinant(x: Expr) -> list[Expr]:
    factors = stack(_determinant_factors(x))
    sign = factors.sign().prod(0)
    return [each.reshape(*x.dims(0, -2)) for each in (sign, magnitude(factors).log().sum(0).cast(x.dtype))]


@RULES.rule(tf.MatrixTriangularSolve)
def triangular_solve(op: tf.MatrixTriangularSolve, x: Expr, rhs: Expr) -> Expr:
    order, x, is_lower = _order(x), _adjoint(x, op.adjoint), op.lower != op.adjoint
    places = np.arange(order)[:, None]
    for k in range(order) if is_lower else reversed(range(order)):
        column = x[..., k : k + 1]
        row = rhs[..., k : k + 1, :] / column[..., k : k + 1, :]
        is_later = x.constant(places > k if is_lower else places < k, dtypes.BOOL)
        rhs = is_later.choose(rhs - column * row, x.constant(places == k, dtypes.BOOL).choose(row, rhs))
    return rhs


@RULES.formula(tf.Cholesky)
def cholesky(x: Expr) -> Expr:
    order, columns = _order(x), []
    for k in range(order):
        column = x[..., k : k + 1]
        is_below = x.constant(np.arange(order)[:, None] >= k, dtypes.BOOL)
        columns.append(column := is_below.choose(column / column[..., k : k + 1, :].sqrt(), 0))
        x = x - column * _adjoint(column)
    return concat(columns, -1)


@RULES.formula(tf.Cross)
def cross(x: Expr, y: Expr) -> Expr:
    once, twice = [1, 2, 0], [2, 0, 1]
    return x.gather(once, -1) * y.gather(twice, -1) - x.gather(twice, -1) * y.gather(once, -1)
